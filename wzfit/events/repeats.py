"""Finds events that are given more than once, in any format and with any order of the jets.

Two events are the same if they have the same charged leptons, and if the leptons' energies and all directions fall into
the same cells of a grid. The cells are wide enough for the rounding of another format, and shifted grids catch the
copies that straddle a border. Sorting the cells' hashes takes O(n log n).

In a coarsely rounded table different events share cells by chance. So matches count only if there are far more than
chance gives, as estimated from how often single particles match.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from wzfit.events.channel import Channel
from wzfit.events.collection import Events
from wzfit.events.kinematics import cos_and_phi

CELL = 0.004  # in cos θ, φ and ln E
SHIFTS = (0.137, 0.470, 0.803)  # in cells, and away from round numbers
CORRELATION = 1e4  # allows for kinematics, which makes all particles match more often than independent ones would
FALSE_ALARMS = 1e-3  # if the correlation were that large
_MIXER = np.int64(0x5851F42D4C957F2D)  # the multiplier of Knuth's 64-bit congruential generator

Particle = list[np.ndarray]  # its coordinates in each event


def count_shared(a: Events, b: Events) -> int:
    """How many events of ``b`` are also in ``a``."""
    originals = find_originals([*a.channels, *b.channels])
    return int(np.sum(originals[len(a) :] < len(a)))


def find_originals(channels: Sequence[Channel], one_source: bool = False) -> np.ndarray:
    """For each event of the channels, laid end to end, the position of its first copy; its own if there is none.

    Within ``one_source`` copies are rounded alike, so that one grid is enough.
    """
    starts = np.cumsum([0, *map(len, channels)])
    originals = np.arange(starts[-1])
    groups = defaultdict(list)
    for start, channel in zip(starts, channels, strict=False):
        if particles := _particles(channel):
            state = channel.final_state
            kind = (*sorted(state.particles[i] for i in state.leptons), *map(len, particles))
            groups[kind].append((start + np.arange(len(channel)), particles))
    for members in groups.values():
        positions = np.concatenate([positions for positions, _ in members])
        particles = [
            [np.concatenate(pieces) for pieces in zip(*same_particle, strict=True)]
            for same_particle in zip(*(particles for _, particles in members), strict=True)
        ]
        originals[positions] = positions[_first_copies(particles, SHIFTS[:1] if one_source else SHIFTS)]
    return originals


def lots(channel: Channel) -> np.ndarray:
    """A number in [0, 1) for each event, which looks random and is the same for most copies of an event."""
    coordinates = [x for particle in _particles(channel) for x in particle] or [channel.index * CELL]
    hashes = _cells(coordinates, SHIFTS[0])
    return ((hashes ^ hashes >> 32) * _MIXER).view(np.uint64) / 2.0**64


def _particles(channel: Channel) -> list[Particle]:
    """Leptons by their PDG ids, then jets in an order that depends on their directions alone."""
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
    """The comparisons of a selection sort, which for a few columns is faster than sorting each row."""
    return ((i, j) for i in range(n) for j in range(i + 1, n))


def _first_copies(particles: list[Particle], shifts: Sequence[float]) -> np.ndarray:
    own = np.arange(len(particles[0][0]))
    first = own
    for shift in shifts:
        cells = _cells([x for particle in particles for x in particle], shift)
        if not np.diff(np.sort(cells)).all():
            _, starts, groups = np.unique(cells, return_index=True, return_inverse=True)
            first = np.minimum(first, starts[groups])
    while (first[first] != first).any():
        first = first[first]
    distinct = first == own
    return own if distinct.all() or _could_be_chance(particles, distinct) else first


def _cells(coordinates: list[np.ndarray], shift: float) -> np.ndarray:
    """A hash of each event's cell."""
    hashes = np.zeros(len(coordinates[0]), dtype=np.int64)
    for x in coordinates:
        hashes += np.floor(x / CELL + shift).astype(np.int64)
        hashes *= _MIXER
    return hashes


def _could_be_chance(particles: list[Particle], distinct: np.ndarray) -> bool:
    from scipy.special import gammainc

    n = int(distinct.sum())
    expected = CORRELATION * n * (n - 1) / 2
    for particle in particles:
        counts = np.unique(_cells([x[distinct] for x in particle], SHIFTS[0]), return_counts=True)[1]
        matching_share = float(counts @ (counts - 1)) / max(n * (n - 1), 1)
        expected *= max(matching_share, (CELL / 2) ** len(particle))
    return bool(gammainc(len(distinct) - n, expected) > FALSE_ALARMS)  # the Poisson chance of so many matches
