"""Files too large for memory: they are read piece by piece, and only an excerpt of their events is kept."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from wzfit.events.channel import take
from wzfit.events.collection import Events
from wzfit.events.merging import REPEATED, Part, merge
from wzfit.events.reader import (
    by_energy,
    is_detector_source,
    parts_of,
    read_by_energy,
    reading_of,
    sources_of,
    usable_events,
)
from wzfit.events.readers.formats import n_rows
from wzfit.events.reading import Reading
from wzfit.events.repeats import lots
from wzfit.events.weights import is_unweighted

PIECE = 200_000  # rows of a ROOT or Parquet file; any other file is one piece
KEPT = 150_000
_BYTES_OF_AN_EVENT = 200  # in a text file, at least

Mapper = Callable[[str, Callable[[Any], Any], Sequence[Any]], Iterable[Any]]  # a task's name, a function, its items


@dataclass(frozen=True, eq=False)
class Piece:
    """What one process reads at once. ``sqrt_s`` picks among the runs in it, and ``before`` counts earlier events."""

    path: Path
    reading: Reading
    size: float
    sqrt_s: float | None = None
    before: int = 0

    def parts(self) -> list[Part]:
        """One for each energy."""
        runs = by_energy(parts_of(self.path, self.reading))
        return [Part(str(self.path), merge(own), own[0].weight_column) for own in runs]

    def events(self) -> Events:
        events = next(part.events for part in self.parts() if part.events.sqrt_s == self.sqrt_s)
        return replace(events, channels=tuple(replace(c, index=c.index + self.before) for c in events.channels))


@dataclass(frozen=True, eq=False, repr=False)
class Excerpt(Events):
    """Its ``channels`` hold a random part of the events in ``pieces``. All else is about the whole."""

    pieces: tuple[Piece, ...] = ()


def large_pieces(source: Any, **options: Any) -> list[Piece]:
    """The pieces of these files, for the options of ``read``; none if they are better read whole."""
    reading, paths = reading_of(source, **options), sources_of(source)
    if reading.max_events or is_detector_source(paths, reading.tree):
        return []
    pieces, reading = [], copy.replace(reading, progress=_ignore)
    for path in map(Path.absolute, paths):
        if rows := n_rows(path, reading):
            ends = np.linspace(0, rows, 1 + math.ceil(rows / PIECE)).astype(int).tolist()
            pieces += [
                Piece(path, copy.replace(reading, first_row=a, max_events=b - a), b - a) for a, b in pairwise(ends)
            ]
        else:
            pieces.append(Piece(path, reading, path.stat().st_size / _BYTES_OF_AN_EVENT))
    return pieces if len(pieces) > 1 and sum(piece.size for piece in pieces) > 3 * KEPT else []


def excerpts(source: Any, mapper: Mapper, **options: Any) -> list[Events]:
    """As ``read_by_energy``, but large files give an ``Excerpt``.

    They are read whole after all if their pieces repeat each other's events, or if generators' weights need scaling.
    """
    pieces = large_pieces(source, **options)
    total = sum(piece.size for piece in pieces)
    wanted = [(piece, math.ceil(KEPT * piece.size / total)) for piece in pieces]
    thinned = [part for parts in mapper("Reading events", _thinned, wanted) for part in parts]
    found = list(map(_excerpt, by_energy(thinned)))
    complete = [events for events in found if events is not None]
    if not complete or len(complete) < len(found):
        return read_by_energy(source, **options)
    return sorted(complete, key=lambda events: events.sqrt_s)


@dataclass(frozen=True)
class _Thinned(Part):
    piece: Piece
    n_before_thinning: int


def _thinned(wanted: tuple[Piece, int]) -> list[_Thinned]:
    """About so many events of each energy, with more of a rare channel."""
    piece, n = wanted
    found = []
    for part in piece.parts():
        channels = (
            take(channel, lots(channel) < max(n / len(part.events), (20 + n / 30) / len(channel)))
            for channel in part.events.channels
        )
        some = part.with_events(channels=tuple(filter(len, channels)))
        found.append(_Thinned(**vars(some), piece=piece, n_before_thinning=len(part.events)))
    return found


def _excerpt(parts: Sequence[_Thinned]) -> Events | None:
    if any(len(part.events) and not (part.weight_column or is_unweighted(part.weights)) for part in parts):
        return None
    files = [_of_one_file(list(own)) for _, own in groupby(parts, lambda part: part.name)]
    events = usable_events(files, parts[0].piece.reading)
    if events.skipped.get(REPEATED, 0) > sum(part.events.skipped.get(REPEATED, 0) for part in parts):
        return None
    if len(events) == sum(part.n_before_thinning for part in parts):
        return events
    before = accumulate((part.events.n_read for part in parts[:-1]), initial=0)
    placed = (replace(p.piece, sqrt_s=p.events.sqrt_s, before=n) for p, n in zip(parts, before, strict=True))
    return Excerpt(**vars(events), pieces=tuple(placed))


def _of_one_file(parts: list[Part]) -> Part:
    notes = dict.fromkeys(note for part in parts for note in part.events.notes)
    return replace(parts[0], events=replace(merge(parts), notes=tuple(notes)))


def _ignore(_: int) -> None:
    pass
