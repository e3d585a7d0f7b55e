"""What a command's FILES and options describe. Files are read before TensorFlow is, so a bad one is refused at once."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import wzfit
from wzfit.cli import console, options

if TYPE_CHECKING:
    from wzfit.analysis.analysis import Analysis

_READING = (
    "sqrt_s",
    "max_events",
    "jets",
    "tree",
    "columns",
    "crossing_angle",
    "electron_beam",
    "ignore_run_card",
    "trust",
)

reading_options = options.together(
    click.option("--sqrt-s", type=float, metavar="GEV", help="The collision energy, if the file does not state it."),
    click.option("--final-state", help="Fit this channel alone; also says what the events of a table are."),
    click.option("--max-events", type=click.IntRange(1), metavar="N", help="Read only the first N events."),
    click.option("--jets", type=click.Choice(["auto", "partons"]), help="Say that massless jets are partons."),
    click.option("--tree", help="The tree of a ROOT file, if it has several."),
    click.option(
        "--column",
        "columns",
        metavar="OURS=YOURS",
        multiple=True,
        callback=options.pairs(str, "lep=muon"),
        help="Your name for a column or an object.",
    ),
    click.option("--crossing-angle", type=float, metavar="RAD", help="The full angle, if the file has no beams."),
    click.option("--electron-beam", type=click.Choice(["+z", "-z"]), help="Its direction in a table; +z by default."),
    click.option("--ignore-run-card", is_flag=True, help="Read a file whose run card states what is not modelled."),
    click.option("--trust", multiple=True, metavar="INPUT", help="Take this as given, though the momenta disagree."),
)


def reading_of(given: dict[str, Any]) -> dict[str, Any]:
    """Take the keywords of ``wzfit.read`` that were given out of a command's options."""
    reading = {name: given.pop(name, None) for name in _READING}
    for name in ("sqrt_s", "jet_mass_scale"):
        if name in given["numbers"] and reading.get(name) is None:
            reading[name] = given["numbers"].pop(name)
    reading = {name: x for name, x in reading.items() if x or isinstance(x, float)}
    reading |= {"machine": given["machine"]} if given["machine"] else {}  # the model needs it too
    only = given.get("final_state")
    return reading | ({"final_state": only} if only and only.lower().split()[0] != "l" else {})


def read(reader: Callable[..., Any], files: list[Path], reading: dict[str, Any]) -> Any:
    n_read = 0

    def count(more: int) -> None:
        nonlocal n_read
        n_read += more
        listen("Reading events", n_read, None)

    with console.progress() as listen:
        return reader(files, progress=count, **reading)


class Source:
    """An analysis file, event files, or with no files the model that the options describe."""

    def __init__(self, files: list[Path], given: dict[str, Any]) -> None:
        from wzfit.cli.analysis_file import AnalysisFile
        from wzfit.events.large_files import large_pieces
        from wzfit.events.reader import sources_of
        from wzfit.events.reading import Reading
        from wzfit.selection.reading import needs_selection, read_by_energy

        self._given, self.inputs, self._file = dict(given), files, None
        self._own = {name: self._given.pop(name, None) for name in ("luminosity", "n_events", "header_inputs")}
        self._events: list[Any] = []
        self._unread: tuple[list[Path], dict[str, Any]] | None = None  # large files wait for the workers
        if any(path.suffix.lower() == ".toml" for path in files):
            reading = reading_of(self._given)
            reading.pop("final_state", None)
            if len(files) > 1:
                raise ValueError("An analysis file stands alone. Name the event files in it.")
            if misplaced := [name for name, value in (reading | self._own).items() if value]:
                raise ValueError(f"With an analysis file, {misplaced[0]} is not an option. Write it in the file.")
            self._file = AnalysisFile(files[0])
            self.inputs = self._file.inputs
        elif files and self._own["luminosity"] and needs_selection(files, Reading(tree=given["tree"])):
            raise ValueError("With a luminosity, a detector file needs its simulation. Write an analysis file.")
        elif files:
            if self._own["luminosity"] and given["max_events"]:
                raise ValueError("--max-events cuts the events short of their luminosity. Leave one of them out.")
            reading = reading_of(self._given)
            if large_pieces(sources_of(files), Reading(**reading)):
                self._unread = files, reading
            else:
                self._take(read(read_by_energy, files, reading))

    def _take(self, events: list[Any]) -> None:
        if self._own["luminosity"] and len(events) > 1:
            raise ValueError("These files have several energies. Give each its luminosity in an analysis file.")
        self._events = events

    def analysis(self) -> Analysis:
        """The command's options hold over those of a file."""
        from wzfit.events.reading import Reading
        from wzfit.selection.reading import events_by_energy

        if self._unread:
            self._take(events_by_energy(self._unread[0], Reading(**self._unread[1])))
        given = dict(self._given)
        floating, uncertainties = given.pop("floating"), given.pop("uncertainties")
        chosen, own = options.model_options(**given), dict(self._own)
        if self._file:
            return wzfit.Analysis.of(self._file.analysis(), floating, uncertainties, **chosen)
        with_header = own.pop("header_inputs")
        samples = [wzfit.Sample(e, **own, **(e.header if with_header else {}) | chosen) for e in self._events]
        return wzfit.Analysis.of(samples or wzfit.Sample(**own, **chosen), floating, uncertainties)
