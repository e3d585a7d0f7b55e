"""``wzfit fit`` and ``wzfit scan``."""

from __future__ import annotations

from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import wzfit
from wzfit.cli import console, options

if TYPE_CHECKING:
    from wzfit.analysis.result import FitResult

_EXAMPLE = "madgraph_cc03_190.lhe.gz"

_fit_options = options.together(
    click.argument("files", nargs=-1, type=click.Path(path_type=Path)),
    click.option("--example", is_flag=True, help="Use the 1,600 MadGraph events that come with wzfit."),
    click.option("--sqrt-s", type=float, metavar="GEV", help="The collision energy, if the file does not state it."),
    click.option("--final-state", help="Fit this channel alone; also says what the events of a table are."),
    click.option("--max-events", type=click.IntRange(1), metavar="N", help="Read only the first N events."),
    click.option(
        "--jets", type=click.Choice(["auto", "partons"]), default="auto", help="Say that massless jets are partons."
    ),
    click.option("--tree", help="The tree of a ROOT file, if it has several."),
    click.option(
        "--column",
        "columns",
        metavar="OURS=YOURS",
        multiple=True,
        callback=options.pairs(str, "lep=muon"),
        help="Your name for a column or an object.",
    ),
    click.option("--header-inputs", is_flag=True, help="Take masses, widths and constants from the file's header."),
    options.model,
    options.fitting,
    click.option("--goodness/--no-goodness", default=True, help="Test the goodness of fit; on by default."),
    options.as_json,
)


@click.command()
@_fit_options
@options.output("--plot", help="Draw the data of the first channel against the fit, into this file.")
def fit(as_json: bool, plot: Path | None, **given: Any) -> None:
    """Fit the events in FILES, all channels at once."""

    def finish(result: FitResult) -> tuple[str, dict[str, Any]]:
        if plot:
            wzfit.plot.projections(result).savefig(plot)
        return "", {}

    _run(finish, as_json, **given)


@click.command()
@_fit_options
@click.option("--points", type=click.IntRange(3, 1000), default=9, show_default=True)
@click.option("--range", "limits", type=options.interval, metavar="LOW:HIGH", help="By default three errors each way.")
@options.output("--plot", "--output", "-o", default="scan.png", show_default=True, help="Where the figure goes.")
def scan(as_json: bool, points: int, limits: tuple[float, float] | None, plot: Path, **given: Any) -> None:
    """Fit FILES, then draw the likelihood curve and parabola of the first floating parameter."""

    def finish(result: FitResult) -> tuple[str, dict[str, Any]]:
        curve = result.scan(given["floating"].replace(",", " ").split()[0], points, limits)
        wzfit.plot.scan(curve).savefig(plot, dpi=120)
        rows = [f"{x:10.4f} {y:10.3f}" for x, y in zip(curve.points, curve.log_likelihood, strict=True)]
        summary = f"Parabola: {curve.name} = {curve.value:.4f} ± {curve.error:.4f}. The figure is {plot}."
        record = {"points": curve.points.tolist(), "log_likelihood": curve.log_likelihood.tolist()}
        record |= {"name": curve.name, "value": curve.value, "error": curve.error, "plot": str(plot)}
        return "\n".join(["\n", f"{curve.name:>10} {'Δ ln L':>10}", *rows, summary]), {"scan": record}

    _run(finish, as_json, **given)


def _run(
    finish: Callable[[FitResult], tuple[str, dict[str, Any]]],
    as_json: bool,
    *,
    floating: str,
    header_inputs: bool,
    goodness: bool,
    scheduler: str | None,
    cache_gib: float | None,
    **given: Any,
) -> None:
    sqrt_s = given.pop("sqrt_s") or given["numbers"].pop("sqrt_s", None)
    reading = {name: given.pop(name) for name in ("files", "example", "max_events", "jets", "tree", "columns")}
    events = _read(sqrt_s=sqrt_s, final_state=given["final_state"], **reading)
    with console.working(scheduler, cache_gib):
        chosen = options.model_options(**given)
        if header_inputs:
            chosen = dict(events.header) | chosen
        result = wzfit.fit(events, floating, goodness=goodness, **chosen)
        text, record = finish(result)
    console.show(f"{result}{text}", result.to_dict() | record, as_json)
    if not result.valid:
        raise SystemExit(3)


def _read(files: tuple[Path, ...], example: bool, **settings: Any) -> Any:
    """Before TensorFlow is imported, so that a bad file is refused at once."""
    if bool(files) == example:
        raise click.UsageError("Give one or more event files, or --example.")
    n_read = 0

    def count(more: int) -> None:
        nonlocal n_read
        n_read += more
        listen("Reading events", n_read, None)

    with console.plain_errors(), console.progress() as listen:
        return wzfit.read(list(files) or str(resources.files("wzfit") / "data" / _EXAMPLE), progress=count, **settings)
