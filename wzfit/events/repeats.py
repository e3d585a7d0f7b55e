"""Finds events that are given more than once, in any format and with any order of the jets.

Two events are the same if they have the same charged leptons, and if the leptons' energies and all directions fall into
the same cells of a grid. The cells are wide enough for the rounding of another format, and shifted grids catch the
copies that straddle a border. Sorting the cells' hashes takes O(n log n).

In a coarsely rounded table different events share cells by chance. So matches count only if there are far more than
chance gives, as estimated from how often single particles match. Where there are not, the same test is made
for the matches that also hold on a hundred times finer grid, which finds even one copy among 10⁸ events.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from wzfit.events.channel import Channel
from wzfit.events.collection import Events
from wzfit.events.kinematics import cos_and_phi

CELL, FINE_CELL = 0.004, 0.00004  # in cos θ, φ and ln E
SHIFTS = (0.137, 0.470, 0.803)  # in cells, and away from round numbers
CORRELATION = 1e4  # allows for kinematics, which makes all particles match more often than independent ones would
FALSE_ALARMS = 1e-3  # if the correlation were that large
_MIXER = np.int64(0x5851F42D4C957F2D)  # the multiplier of Knuth's 64-bit congruential generator
_BUCKET_BITS = 5  # A register sorts one of 32 buckets at a time.
_ENTRY = np.dtype([("cell", "i8"), ("number", "i8"), ("fine_cell", "i4"), ("weight", "f4")])
_MATCH = np.dtype([("copy", _ENTRY), ("original", _ENTRY)])

Coordinates = list[np.ndarray]  # those of one particle in each event
Kind = tuple[int, ...]  # Only events of one kind can be copies of each other.
Fingerprints = dict[Kind, np.ndarray]  # entries with the shape (grids, events)


def count_shared(a: Events, b: Events) -> int:
    """Count the events of ``b`` that are also in ``a``."""
    originals = find_originals([*a.channels, *b.channels])
    return int(np.sum(originals[len(a) :] < len(a)))


def find_originals(channels: Sequence[Channel], one_source: bool = False) -> np.ndarray:
    """For each event of the channels, laid end to end, find the position of its first copy, which may be itself.

    Within ``one_source`` copies are rounded alike, so that one grid is enough.
    """
    originals = np.arange(sum(map(len, channels)))
    for positions, particles in _by_kind(channels).values():
        entries = _entries(particles, positions, np.ones(len(positions)), one_source)
        matches = _beyond_chance(
            np.concatenate([_matches(grid) for grid in entries]), entries.shape[1], particles, positions
        )
        originals[matches["copy"]["number"]] = matches["original"]["number"]
    while (originals[originals] != originals).any():
        originals = originals[originals]
    return originals


def fingerprints(channels: Sequence[Channel], one_source: bool) -> Fingerprints:
    """Reduce the events to the few numbers that a ``Register`` needs."""
    found = {}
    for kind, (positions, particles) in _by_kind(channels).items():
        numbers = np.concatenate([channel.index for channel in channels])[positions]
        weights = np.concatenate([channel.weights for channel in channels])[positions]
        found[kind] = _entries(particles, numbers, weights, one_source)
    return found


class Register:
    """Finds the repeats among more events than fit in memory, by keeping their fingerprints in a folder.

    The fingerprints go into buckets by the first bits of their cell's hash, so all copies meet in one bucket.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._n_events: Counter[Kind] = Counter()
        self._files: dict[Kind, set[Path]] = defaultdict(set)

    def add(self, new: Fingerprints, n_before: int) -> None:
        """Enter the events of one piece, whose numbers follow those of ``n_before`` earlier events."""
        for kind, grids in new.items():
            self._n_events[kind] += grids.shape[1]
            for grid, entries in enumerate(grids):
                buckets = (entries["cell"] >> (64 - _BUCKET_BITS)).astype(np.int8)
                for bucket in np.unique(buckets):
                    own = entries[buckets == bucket]
                    own["number"] += n_before
                    path = self._folder / "_".join(map(str, (*kind, grid, bucket)))
                    self._files[kind].add(path)
                    with path.open("ab") as file:
                        file.write(own.tobytes())

    def repeats(self, sample: Sequence[Channel]) -> np.ndarray:
        """Return the ``number`` and the ``weight`` of each ``copy`` and of its ``original``, in order of the copies.

        ``sample`` is a random part of the events, which shows how often particles match by chance.
        """
        found = [np.zeros(0, _MATCH)]
        for kind, (positions, particles) in _by_kind(sample).items():
            numbers = np.concatenate([channel.index for channel in sample])[positions]
            matches = np.concatenate([_matches(np.fromfile(path, _ENTRY)) for path in self._files[kind]])
            found.append(_beyond_chance(matches, self._n_events[kind], particles, numbers))
        return _one_for_each_copy(np.concatenate(found))


def random_numbers(channel: Channel) -> np.ndarray:
    """Give each event a number in [0, 1) that looks random, but is the same for most copies of the event."""
    coordinates = [x for particle in _particles(channel) for x in particle] or [channel.index * CELL]
    hashes = _cells(coordinates, CELL, SHIFTS[0])
    return ((hashes ^ hashes >> 32) * _MIXER).view(np.uint64) / 2.0**64


def _by_kind(channels: Sequence[Channel]) -> dict[Kind, tuple[np.ndarray, list[Coordinates]]]:
    """For each kind, collect the events' positions in the channels, laid end to end, and their particles."""
    groups = defaultdict(list)
    for start, channel in zip(np.cumsum([0, *map(len, channels)]), channels, strict=False):
        if particles := _particles(channel):
            state = channel.final_state
            kind = (*sorted(state.particles[i] for i in state.leptons), *map(len, particles))
            groups[kind].append((start + np.arange(len(channel)), particles))
    return {
        kind: (
            np.concatenate([positions for positions, _ in members]),
            [
                [np.concatenate(pieces) for pieces in zip(*same_particle, strict=True)]
                for same_particle in zip(*(particles for _, particles in members), strict=True)
            ],
        )
        for kind, members in groups.items()
    }


def _particles(channel: Channel) -> list[Coordinates]:
    """List the leptons by their PDG ids, and then the jets in an order that depends on their directions alone."""
    state, columns = channel.final_state, channel.observables
    momenta = channel.momenta if channel.measured is None else channel.measured
    leptons = []
    if momenta is not None:
        lepton_momenta = (momenta[:, i] for i in sorted(state.leptons, key=state.particles.__getitem__))
        leptons = [[*cos_and_phi(p), np.log(p[:, 0])] for p in lepton_momenta]
    if "cos_j1" in columns:
        jets = [[columns[f"cos_j{k}"], columns[f"phi_j{k}"]] for k in range(1, len(state.jets) + 1)]
    elif momenta is not None:
        jets = [list(cos_and_phi(momenta[:, i])) for i in state.jets]
    else:
        return [[columns["cos_theta"]], *([columns[f"cos_{k}"], columns[f"phi_{k}"]] for k in (1, 2))]
    for i, j in _exchanges(len(jets)):
        swap = jets[i][0] + 0.0317 * jets[i][1] > jets[j][0] + 0.0317 * jets[j][1]
        pairs = list(zip(jets[i], jets[j], strict=True))
        jets[i], jets[j] = [np.where(swap, b, a) for a, b in pairs], [np.where(swap, a, b) for a, b in pairs]
    return leptons + jets


def _exchanges(n: int) -> Iterator[tuple[int, int]]:
    """Give the comparisons of a selection sort, which for a few columns is faster than sorting each row."""
    return ((i, j) for i in range(n) for j in range(i + 1, n))


def _entries(particles: list[Coordinates], numbers: np.ndarray, weights: np.ndarray, one_source: bool) -> np.ndarray:
    coordinates, shifts = [x for particle in particles for x in particle], SHIFTS[:1] if one_source else SHIFTS
    entries = np.empty((len(shifts), len(numbers)), _ENTRY)
    entries["cell"] = [_cells(coordinates, CELL, shift) for shift in shifts]
    entries["fine_cell"] = _cells(coordinates, FINE_CELL, SHIFTS[0]) >> 32
    entries["number"], entries["weight"] = numbers, weights
    return entries


def _cells(coordinates: Coordinates, width: float, shift: float) -> np.ndarray:
    """Hash the cell that each event falls into."""
    hashes = np.zeros(len(coordinates[0]), dtype=np.int64)
    for x in coordinates:
        hashes += np.floor(x / width + shift).astype(np.int64)
        hashes *= _MIXER
    return hashes


def _matches(entries: np.ndarray) -> np.ndarray:
    """Pair each entry of one grid with the first one in its cell."""
    if np.diff(np.sort(entries["cell"])).all():
        return np.zeros(0, _MATCH)
    entries = entries[np.argsort(entries["number"])]
    _, starts, groups = np.unique(entries["cell"], return_index=True, return_inverse=True)
    is_copy = starts[groups] != np.arange(len(entries))
    matches = np.empty(np.count_nonzero(is_copy), _MATCH)
    matches["copy"], matches["original"] = entries[is_copy], entries[starts[groups][is_copy]]
    return matches


def _one_for_each_copy(matches: np.ndarray) -> np.ndarray:
    """Where several grids have found a copy, keep its match with the earliest original."""
    matches = matches[np.argsort(matches["original"]["number"])]
    return matches[np.unique(matches["copy"]["number"], return_index=True)[1]]


def _beyond_chance(matches: np.ndarray, n_events: int, sample: list[Coordinates], numbers: np.ndarray) -> np.ndarray:
    """Keep the matches among ``n_events`` that chance does not explain. ``sample`` has the events with ``numbers``."""
    if not len(matches):
        return matches
    matches = _one_for_each_copy(matches)
    is_distinct = ~np.isin(numbers, matches["copy"]["number"])
    distinct = [[x[is_distinct] for x in particle] for particle in sample]
    exact = matches[matches["copy"]["fine_cell"] == matches["original"]["fine_cell"]]
    for found, width in (matches, CELL), (exact, FINE_CELL):
        if len(found) and not _could_be_chance(len(found), n_events - len(matches), distinct, width):
            return found
    return matches[:0]


def _could_be_chance(n_matches: int, n_distinct: int, sample: list[Coordinates], width: float) -> bool:
    from scipy.special import gammainc

    n = len(sample[0][0])
    expected = CORRELATION * n_distinct * (n_distinct - 1) / 2
    for particle in sample:
        counts = np.unique(_cells(particle, width, SHIFTS[0]), return_counts=True)[1]
        matching_share = float(counts @ (counts - 1)) / max(n * (n - 1), 1)
        expected *= max(matching_share, (width / 2) ** len(particle), _rounding_share(particle, width))
    return bool(gammainc(n_matches, expected) > FALSE_ALARMS)  # the Poisson chance of so many matches


def _rounding_share(particle: Coordinates, width: float) -> float:
    """Estimate how often two particles match, from each coordinate alone.

    A sample may be too small for any two particles to match in a fine cell, but coarse rounding shows in this product.
    """
    share = 1.0
    for x in particle:
        counts = np.unique(_cells([x], width, SHIFTS[0]), return_counts=True)[1]
        share *= float(counts @ (counts - 1)) / max(len(x) * (len(x) - 1), 1)
    return share
