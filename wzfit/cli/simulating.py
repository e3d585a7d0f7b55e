"""``wzfit generate``, ``toys`` and ``forecast``."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

import wzfit
from wzfit.cli import console, options, outputs, sources

_seed = click.option("--seed", type=click.IntRange(0), default=0, show_default=True)


def _collision(required: bool) -> options.Decorator:
    return options.together(
        click.option("--events", "n_events", type=click.IntRange(1), required=required, metavar="N", help="How many."),
        click.option("--sqrt-s", type=float, required=required, metavar="GEV", help="The collision energy."),
        click.option("--final-state", required=required, help='Such as "mu- vm~ j j".'),
    )


_experiment = options.together(
    click.argument("analysis", required=False, type=options.existing_file),
    _collision(required=False),
    click.option("--luminosity", type=float, metavar="PB", help="In 1/pb, in place of --events."),
    options.model,
    options.parameters,
    options.resources,
    options.as_json,
)


@click.command()
@_collision(required=True)
@_seed
@options.model
@options.as_json
@options.output("--output", "-o", required=True, help="The LHE file to write: NAME.lhe, or NAME.lhe.gz.")
@options.overwrite
def generate(n_events: int, seed: int, overwrite: bool, as_json: bool, output: Path, **given: Any) -> None:
    """Write unweighted events of any four-fermion final state."""
    with console.working():
        model = wzfit.Model.of(**options.model_options(**given))
        made = wzfit.generate(model, output, n_events=n_events, seed=seed, overwrite=overwrite)
    text = f"Wrote {n_events:,} events to {output}. σ = {made.cross_section:.5g} ± {made.cross_section_error:.2g} pb."
    record = {"file": str(output), "events": n_events, "seed": seed, "efficiency": made.efficiency}
    record |= {"cross_section": made.cross_section, "cross_section_error": made.cross_section_error}
    console.show(text + _electron_note([model]), record | {"inputs": model.describe()}, as_json)


@click.command()
@click.option("--n-toys", type=click.IntRange(1), required=True, metavar="N")
@_experiment
@_seed
@click.option(
    "--fit-with",
    metavar="NAME=VALUE",
    multiple=True,
    callback=options.pairs(options.number_or_word, "isr=false"),
    help="An option in which the fitted model differs, such as isr=false.",
)
@options.output("--output", "-o", help="Save the study to this JSON Lines file as it goes, or resume it.")
@options.overwrite
@options.figure("--plot", help="Draw the pulls into this file.")
def toys(
    n_toys: int,
    seed: int,
    overwrite: bool,
    as_json: bool,
    scheduler: str | None,
    cache_gib: float | None,
    fit_with: dict[str, Any],
    output: Path | None,
    plot: Path | None,
    **given: Any,
) -> None:
    """Generate and fit toy experiments of an ANALYSIS file or of one model, and report their pulls."""
    source = _source(given, [output, plot])
    with console.working(scheduler, cache_gib, before_tensorflow=source.read):
        analysis = source.analysis()
        study = wzfit.toys(analysis, n_toys=n_toys, seed=seed, fit_with=fit_with, path=output, overwrite=overwrite)
        models = [prediction.model for prediction in analysis.experiment.predictions]
        console.show(f"{study}{_electron_note(models)}", study.to_dict(), as_json)
        if plot:
            outputs.save_figure(wzfit.plot.pulls(study), plot)


@click.command()
@_experiment
def forecast(as_json: bool, scheduler: str | None, cache_gib: float | None, **given: Any) -> None:
    """Give the errors that an ANALYSIS file or one model can expect, without toys."""
    source = _source(given, [])
    with console.working(scheduler, cache_gib, before_tensorflow=source.read):
        expected = wzfit.forecast(source.analysis())
    console.show(expected, expected.to_dict(), as_json)


def _source(given: dict[str, Any], written: list[Path | None]) -> sources.Source:
    path = given.pop("analysis")
    if path and path.suffix.lower() != ".toml":
        raise click.UsageError(f"{path} is not an analysis file, whose name ends in .toml.")
    if not path and not (given["sqrt_s"] and given["final_state"] and (given["n_events"] or given["luminosity"])):
        raise click.UsageError("Give an analysis file, or --sqrt-s, --final-state and --events or --luminosity.")
    with console.plain_errors():
        source = sources.Source([path] if path else [], given)
        outputs.check(written, [*source.inputs, given["detector"]])
    return source


def _electron_note(models: list[Any]) -> str:
    from wzfit.analysis.analytic import electron_notes

    return "".join(f"\n{note}" for note in electron_notes(models))
