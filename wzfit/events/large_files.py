"""Reads large flat tables and generators' files in pieces, with the result and the refusals of reading them whole.

A piece of a sorted file is no fair sample of that file. So a piece checks only its single events, and hands some rows
to the statistical tests, which are made once for each file. Repeats are sought among the fingerprints of all pieces.
"""

from __future__ import annotations

import copy
import math
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np

from wzfit.backend import batches
from wzfit.events import excerpt
from wzfit.events.checks import MAX_TESTED, check
from wzfit.events.collection import Events
from wzfit.events.energies import agreed_energy, is_same_energy
from wzfit.events.energy_check import reach_of
from wzfit.events.merging import Part, concatenate, conflicting_weights, without_copies
from wzfit.events.raw import BadEventError, EmptySourceError, RawEvents
from wzfit.events.reader import by_energy, check_usable, events_from, noting_empty, parts_of
from wzfit.events.readers.formats import load, n_rows
from wzfit.events.reading import TRUSTABLE, Reading
from wzfit.events.repeats import Fingerprints, Register, fingerprints
from wzfit.events.weights import SAME_WEIGHT, is_unweighted

PIECE = 200_000  # rows of a ROOT or Parquet file; any other file is one piece
_BYTES_OF_AN_EVENT = 200  # in a text file, at least
_PER_EVENT = ("index", "ids", "from_w", "weights", "momenta")  # the arrays of a table's RawEvents


@dataclass(frozen=True, eq=False)
class FilePiece:
    """A file, or a range of its rows, that holds about ``size`` events and is one of ``n_pieces`` of that file."""

    path: Path
    reading: Reading
    size: float
    n_pieces: int = 1

    def read(self) -> tuple[list[Part], RawEvents | None]:
        """Return a part for each collision energy, and the rows that the file's statistical tests still need."""
        if self.n_pieces == 1:
            runs = by_energy(parts_of(self.path, self.reading))
            return [Part(str(self.path), concatenate(own), own[0].weight_column) for own in runs], None
        try:
            (raw,) = load(self.path, self.reading)
            sqrt_s, tested = agreed_energy(raw.sqrt_s, self.reading.sqrt_s, self.reading), self._rows_to_test(raw)
            # The weights of a piece may add up to anything.
            checked = replace(raw, weights=np.abs(raw.weights) + 1, maybe_real_jets=False)
            check(checked, sqrt_s, copy.replace(self.reading, trust=TRUSTABLE))
        except BadEventError as error:
            number, rest = error.args
            raise BadEventError(self.reading.first_row + number, rest) from error
        checked.weights = raw.weights[checked.index - 1]
        events = events_from(checked, sqrt_s, self.reading.jet_mass_scale)
        return [Part(str(self.path), events, raw.weight_column)], tested

    def _rows_to_test(self, raw: RawEvents) -> RawEvents:
        """Take evenly spaced rows, and the event that needs the highest collision energy."""
        spaced = np.arange(0, len(raw.index), math.ceil(len(raw.index) * self.n_pieces / (0.9 * MAX_TESTED)))
        rows = np.union1d(spaced, [reach_of(raw.momenta).argmax()])
        some = replace(raw, **{name: getattr(raw, name)[rows] for name in _PER_EVENT}, notes=[])
        some.index += self.reading.first_row
        some.observables = {name: values[rows] for name, values in raw.observables.items()}
        some.weights[:] = raw.weights.sum() / len(rows)
        return some


@dataclass(frozen=True, eq=False)
class FileSegment:
    """The events of one energy in a piece. They follow ``n_before`` others, and ``repeats`` numbers those to drop."""

    piece: FilePiece
    sqrt_s: float
    n_before: int
    repeats: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=int))

    def events(self) -> Events:
        events = next(part.events for part in self.piece.read()[0] if part.events.sqrt_s == self.sqrt_s)
        channels = tuple(replace(channel, index=channel.index + self.n_before) for channel in events.channels)
        return without_copies(replace(events, channels=channels), self.repeats)


def large_pieces(paths: Sequence[Path], reading: Reading) -> list[FilePiece]:
    """Divide the files into pieces. There are none if the files are better read whole."""
    if reading.max_events:
        return []
    pieces, reading = [], copy.replace(reading, progress=Reading().progress)
    for path in map(Path.absolute, paths):
        if rows := n_rows(path, reading):
            ends = np.linspace(0, rows, 1 + math.ceil(rows / PIECE)).astype(int).tolist()
            pieces += [
                FilePiece(path, copy.replace(reading, first_row=a, max_events=b - a), b - a, len(ends) - 1)
                for a, b in pairwise(ends)
            ]
        else:
            pieces.append(FilePiece(path, reading, path.stat().st_size / _BYTES_OF_AN_EVENT))
    return pieces if len(pieces) > 1 and excerpt.is_large(sum(piece.size for piece in pieces)) else []


def excerpts(pieces: Sequence[FilePiece]) -> list[Events] | None:
    """Read the pieces into an ``Excerpt`` for each collision energy.

    Returns None where only the whole files can decide: if generators' weights have to be put on one scale, or if the
    pieces of one file cannot all be understood in the same way.
    """
    scan = partial(
        _scan,
        excerpt.KEPT / sum(piece.size for piece in pieces),
        len({piece.path for piece in pieces}) == 1 and pieces[0].n_pieces > 1,
    )
    energies: list[_Energy] = []
    empty: list[EmptySourceError] = []
    with tempfile.TemporaryDirectory(prefix="wzfit-") as folder:
        for _, scans in groupby(batches.anywhere("Reading events", scan, pieces), lambda scan: scan.piece.path):
            of_file = []
            for scanned in scans:
                for part, shares, prints in _popped(scanned.parts):
                    _energy_for(part, energies, folder).add(scanned.piece, part, shares, prints)
                of_file.append(scanned)
            if isinstance(of_file[0].error, EmptySourceError):
                empty.append(of_file[0].error)
            elif not _passes_as_a_whole(of_file):
                return None
        return [energy.excerpt(empty) for energy in energies] or None


@dataclass(frozen=True)
class _Scan:
    """What a worker returns of a piece. ``error`` is one that another part of the files may excuse."""

    piece: FilePiece
    parts: list[tuple[Part, excerpt.Shares, Fingerprints]] = field(default_factory=list)
    rows_to_test: RawEvents | None = None
    needs_scaling: bool = False
    error: ValueError | None = None


def _scan(kept_share: float, one_source: bool, piece: FilePiece) -> _Scan:
    try:
        parts, rows_to_test = piece.read()
    except BadEventError as error:
        raise ValueError(f"{piece.path}: {error}") from error
    except ValueError as error:
        if piece.n_pieces == 1 and not isinstance(error, EmptySourceError):
            raise
        return _Scan(piece, error=error)
    found = []
    for part in parts:
        some, shares = excerpt.thinned(part.events, kept_share * piece.size)
        found.append((replace(part, events=some), shares, fingerprints(part.events.channels, one_source)))
    weighted = any(len(part.events) and not (part.weight_column or is_unweighted(part.weights)) for part in parts)
    return _Scan(piece, found, rows_to_test, weighted)


def _popped[Item](items: list[Item]) -> Iterator[Item]:
    """Hand over the items and forget them, so that their memory is freed."""
    while items:
        yield items.pop(0)


def _passes_as_a_whole(scans: Sequence[_Scan]) -> bool:
    """Make the statistical tests of one file. Returns whether its pieces can stand for it."""
    piece, errors = scans[0].piece, [scan.error for scan in scans if scan.error]
    if len(errors) == len(scans):
        raise ValueError(f"{piece.path}: {errors[0]}") from errors[0]
    samples = [scan.rows_to_test for scan in scans if scan.rows_to_test]
    if errors or any(scan.needs_scaling for scan in scans) or len({(s.real_jets, s.sqrt_s) for s in samples}) > 1:
        return False
    if samples:
        arrays = {name: np.concatenate([getattr(sample, name) for sample in samples]) for name in _PER_EVENT}
        raw = replace(samples[0], **arrays)  # type: ignore[arg-type]
        raw.observables = {name: np.concatenate([s.observables[name] for s in samples]) for name in raw.observables}
        try:
            check(raw, agreed_energy(raw.sqrt_s, piece.reading.sqrt_s, piece.reading), piece.reading)
        except ValueError as error:
            raise ValueError(f"{piece.path}: {error}") from error
    return True


@dataclass
class _Energy:
    """Gathers the pieces of one collision energy."""

    register: Register
    parts: list[Part] = field(default_factory=list)
    shares: list[excerpt.Shares] = field(default_factory=list)
    segments: list[FileSegment] = field(default_factory=list)
    n_read: int = 0

    def add(self, piece: FilePiece, part: Part, shares: excerpt.Shares, prints: Fingerprints) -> None:
        self.register.add(prints, self.n_read)
        self.parts.append(part)
        self.shares.append(shares)
        self.segments.append(FileSegment(piece, part.events.sqrt_s, self.n_read))
        self.n_read += part.events.n_read

    def excerpt(self, empty: Sequence[EmptySourceError]) -> Events:
        shares = excerpt.common_shares(self.shares)
        files = [_of_one_file(list(own)) for _, own in groupby(self.parts, lambda part: part.name)]
        events = excerpt.with_shares(concatenate([*files[:-1], noting_empty(files[-1], empty)]), shares)
        matches = self.register.repeats(events.channels)
        _check_weights_of_copies(matches, files)
        repeats = matches["copy"]["number"]
        of_each = np.split(repeats, np.searchsorted(repeats, [s.n_before for s in self.segments[1:]], side="right"))
        segments = [replace(segment, repeats=own.copy()) for segment, own in zip(self.segments, of_each, strict=True)]
        names, reading = ", ".join(file.name for file in files), segments[0].piece.reading
        return excerpt.excerpt_of(check_usable(without_copies(events, repeats), names, reading), shares, segments)


def _energy_for(part: Part, energies: list[_Energy], folder: str) -> _Energy:
    for energy in energies:
        if is_same_energy(energy.segments[0].sqrt_s, part.events.sqrt_s):
            return energy
    energies.append(_Energy(Register(Path(tempfile.mkdtemp(dir=folder)))))
    return energies[-1]


def _of_one_file(parts: list[Part]) -> Part:
    notes = dict.fromkeys(note for part in parts for note in part.events.notes)
    return replace(parts[0], events=replace(concatenate(parts), notes=tuple(notes)))


def _check_weights_of_copies(matches: np.ndarray, files: Sequence[Part]) -> None:
    """Copies within one file must have the same weight."""
    differing = matches[~np.isclose(matches["copy"]["weight"], matches["original"]["weight"], SAME_WEIGHT, 0)]
    starts = np.cumsum([0, *(file.events.n_read for file in files)])
    copies, originals = differing["copy"]["number"], differing["original"]["number"]
    file_of_copy = np.searchsorted(starts, copies) - 1
    for row in np.flatnonzero(originals > starts[file_of_copy])[:1]:
        k = file_of_copy[row]
        raise conflicting_weights(files[k].name, copies[row] - starts[k], originals[row] - starts[k])
