"""``wzfit combine`` and ``export``, which work on saved results."""

from __future__ import annotations

from pathlib import Path

import click

import wzfit
from wzfit.cli import console, options, outputs
from wzfit.storage.files import check_output

_folder = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("results", nargs=-1, required=True, type=options.existing_file)
@options.as_json
@options.output("--save", help="Write the combined result to this JSON file.")
@options.output("--report", help="Write the combined result, its figures and its inputs to this HTML file.")
@options.overwrite
def combine(results: tuple[Path, ...], as_json: bool, save: Path | None, report: Path | None, overwrite: bool) -> None:
    """Join saved RESULTS of different events, and test whether they agree."""
    if len(results) < 2:
        raise click.UsageError("Give two saved results or more.")
    with console.plain_errors():
        outputs.check([save, report], results)
        for path in filter(None, (save, report)):
            check_output(path, overwrite)
    with console.working():
        result = wzfit.combine(results)
        console.show(result, result.to_dict(), as_json)
        if save:
            result.save(save, overwrite)
        if report:
            wzfit.report(result, report, overwrite)
    if not result.valid:
        raise SystemExit(3)


@click.command()
@click.argument("result", type=options.existing_file)
@click.option("--hepdata", type=_folder, callback=options.new_file, help="Write a HEPData submission into this folder.")
@options.output("--wcxf", help="Write the best fit of the Warsaw coefficients to this JSON or YAML file.")
@click.option("--smefit", type=_folder, callback=options.new_file, help="Write a data set for SMEFiT into this folder.")
@click.option("--name", default="wzfit", show_default=True, help="The name of SMEFiT's data set.")
@click.option(
    "--operator",
    "operators",
    metavar="OURS=THEIRS",
    multiple=True,
    callback=options.pairs(str, "C_Hl1=Opl1"),
    help="SMEFiT's operator for a coefficient other than C_W, C_HWB and C_HD.",
)
@options.overwrite
def export(
    result: Path,
    hepdata: Path | None,
    wcxf: Path | None,
    smefit: Path | None,
    name: str,
    operators: dict[str, str],
    overwrite: bool,
) -> None:
    """Write a saved RESULT for HEPData, as WCxf, or for SMEFiT."""
    if not (hepdata or wcxf or smefit):
        raise click.UsageError("Give --hepdata, --wcxf or --smefit.")
    with console.plain_errors():
        outputs.check([wcxf, smefit / f"{name}.json" if smefit and smefit.is_dir() else None], [result])
    with console.working():
        opened = wzfit.read_result(result)
        if wcxf:
            wzfit.export.wcxf(opened, wcxf, overwrite=overwrite)
        if smefit:
            wzfit.export.smefit(opened, smefit, name, operators, overwrite)
        if hepdata:
            wzfit.export.hepdata(opened, hepdata, overwrite)
