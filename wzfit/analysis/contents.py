"""What a sample's source turns out to hold. Nothing here needs TensorFlow, so that a bad file is refused at once."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import wzfit
from wzfit.analysis.background import is_zfit_pdf
from wzfit.analysis.options import Options
from wzfit.events import Events
from wzfit.selection import Piece, Selected, Selection, pieces_of
from wzfit.selection.reading import events_by_energy, needs_selection

if TYPE_CHECKING:
    from wzfit.model.model import Model


@dataclass(frozen=True, eq=False)
class SampleContents:
    """A sample without a simulation has ``events``, one for each energy, or ``models``. One with it has ``pieces``.

    ``lacks_efficiency`` marks a detector's events whose efficiency no simulation gives.
    """

    sqrt_s: float
    selection: Selection
    events: Sequence[Events] = ()
    pieces: Sequence[Piece] = ()
    models: Sequence[Model] = ()
    lacks_efficiency: bool = False


def contents_of(source: Any, options: Options, is_simulated: bool) -> SampleContents:
    sources = [] if source is None else list(source) if isinstance(source, list | tuple) else [source]
    selection, reading = Selection.of(options.cuts, options.split_by), options.reading
    if not sources:
        given = {"sqrt_s": reading.sqrt_s, "final_state": is_simulated or options.model.get("final_state")}
        if missing := [name for name, value in given.items() if not value]:
            raise ValueError(f"A sample without events needs {' and '.join(missing)}.")
        return SampleContents(reading.sqrt_s or 0.0, selection)
    first = sources[0]
    if len(sources) == 1 and isinstance(first, Selected):
        if reading.sqrt_s not in (None, first.sqrt_s):
            raise ValueError(f"The events have sqrt_s = {first.sqrt_s:g} GeV, but {reading.sqrt_s:g} was given.")
        if (options.cuts or options.split_by is not None) and selection != first.selection:
            raise ValueError("These events were selected with other cuts. Give the cuts to wzfit.select alone.")
        if is_simulated:
            return SampleContents(first.sqrt_s, first.selection, pieces=first.pieces)
        return SampleContents(first.sqrt_s, first.selection, [first.to_events()], lacks_efficiency=True)
    if is_simulated:
        if isinstance(first, Events):
            raise ValueError("With a simulation, give the files or the table itself, and not what wzfit.read gave.")
        pieces = pieces_of(source, reading)
        return SampleContents(pieces[0].sqrt_s, selection, pieces=pieces)
    if all(isinstance(one, str | os.PathLike) for one in sources):
        events, is_detector = events_by_energy(sources, reading, selection), needs_selection(sources, reading)
        return SampleContents(events[0].sqrt_s, selection, events, lacks_efficiency=is_detector)
    if options.cuts:
        raise ValueError(f"cuts names the category {next(iter(options.cuts))!r}, which only files can be cut by.")
    if len(sources) == 1 and isinstance(first, Events):
        return SampleContents(first.sqrt_s, selection, [first])
    models = [model for one in sources for model in _models_of(one)]
    if len({model.sqrt_s for model in models}) > 1:
        raise ValueError("A sample has one sqrt_s. Give each energy its own.")
    return SampleContents(models[0].sqrt_s, selection, models=models)


def _models_of(source: Any) -> list[Model]:
    if isinstance(source, wzfit.Model):
        return [source]
    if is_zfit_pdf(source) and isinstance(source, wzfit.FourFermionPDF):
        return source.models
    raise TypeError(
        f"A sample takes one result of wzfit.read, files, or models and PDFs; got {type(source).__name__}. Read a "
        "table with wzfit.read first."
    )
