"""What a command's FILES and options describe."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import wzfit
from wzfit.cli import options

if TYPE_CHECKING:
    from wzfit.analysis.analysis import Analysis
    from wzfit.events import Events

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
_OF_EACH_SAMPLE = (*_READING, "jet_mass_scale", "luminosity", "n_events", "header_inputs")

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
    click.option(
        "--ignore-run-card", is_flag=True, default=None, help="Read a file whose run card states what is not modelled."
    ),
    click.option("--trust", multiple=True, metavar="INPUT", help="Take this as given, though the momenta disagree."),
)


class _Counter:
    """Reports how many events have been read."""

    def __init__(self) -> None:
        self._n_read = 0

    def __call__(self, more: int) -> None:
        from wzfit.backend.batches import report

        self._n_read += more
        report("Reading events", self._n_read, None)


def events_of(path: Path, keywords: dict[str, Any]) -> Events:
    """Read a file with those of the ``keywords`` that concern reading."""
    reading = {name: keywords[name] for name in (*_READING, "jet_mass_scale", "machine") if name in keywords}
    only = keywords.get("final_state")
    if only and only.lower().split()[:1] != ["l"]:  # "l v j j" stands for several final states.
        reading["final_state"] = only
    return wzfit.read([path], progress=_Counter(), **reading)


def without_reading(keywords: dict[str, Any]) -> dict[str, Any]:
    """Leave out the keywords that ``events_of`` has used up."""
    return {name: value for name, value in keywords.items() if name not in (*_READING, "jet_mass_scale")}


class Source:
    """An analysis file, event files, or with no files the model that the options describe.

    ``inputs`` are all the files that will be read.
    """

    def __init__(self, files: list[Path], given: dict[str, Any]) -> None:
        from wzfit.cli.analysis_file import AnalysisFile

        self._keywords = options.model_options(**given)
        self._floating = self._keywords.pop("floating", None)
        self._uncertainties = self._keywords.pop("uncertainties", None)
        self.inputs, self._file, self._sample = files, None, None
        if any(path.suffix.lower() == ".toml" for path in files):
            if len(files) > 1:
                raise ValueError("An analysis file stands alone. Name the event files in it.")
            if misplaced := [name for name in _OF_EACH_SAMPLE if name in self._keywords]:
                raise ValueError(f"With an analysis file, {misplaced[0]} is not an option. Write it in the file.")
            self._file = AnalysisFile(files[0])
            self.inputs = self._file.inputs
        elif files:
            if "jet_mass_scale" in self._keywords:  # With event files, the reader corrects the masses of their jets.
                self._keywords["read_jet_mass_scale"] = self._keywords.pop("jet_mass_scale")
            self._sample = wzfit.Sample(files, by_energy=True, progress=_Counter(), **self._keywords)
        else:
            self._sample = wzfit.Sample(**self._keywords)

    def read(self) -> None:
        """Read the event files now. That needs no TensorFlow, so a bad file is refused at once."""
        if self._file:
            self._file.read()
        elif self._sample:
            _ = self._sample.contents

    def analysis(self) -> Analysis:
        """The command's options hold over those of a file."""
        if self._file:
            return wzfit.Analysis.of(self._file.analysis(), self._floating, self._uncertainties, **self._keywords)
        return wzfit.Analysis.of(self._sample, self._floating, self._uncertainties)
