"""The nodes of one event's integral: a lattice in the unit cube, shifted by an amount of the event's own.

Every node sees what is cheap and sharp: the radiation, the Jacobian and the two W propagators. A sublattice also gets
the amplitude, which is costly but smooth. The shifts make errors average out over a sample: this is the
randomised lattice rule of Cranley and Patterson, SIAM J. Numer. Anal. 13 (1976) 904.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wzfit.backend.arrays import Array, fraction
from wzfit.effects.beams import Beams
from wzfit.effects.chain import Chain
from wzfit.generator.weighted import BATCH
from wzfit.integrate.lattice import Coordinates, copy_shifts, lattice
from wzfit.variables.base import TUNED_ENERGIES, ByEnergy, VariableSet
from wzfit.variables.observable import Kind

_IRRATIONALS = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53])
_BAND_EDGES = 168, 200, 260  # GeV, between the energies at which the rules were tuned
_LARGEST_PIECE = 128  # events; a small channel pays for a whole piece
_SIZES = [size for k in range(21) for size in (2**k, 3 * 2**k) if BATCH % size == 0 or size % BATCH == 0]


@dataclass(frozen=True)
class Rule:
    """``outer`` pairs (x1, x2) with ``inner`` free numbers each. One pair in ``stride`` gets amplitudes."""

    outer: int
    inner: int
    stride: int

    @classmethod
    def of(cls, variables: VariableSet, beams: Beams, chain: Chain, accuracy: float) -> Rule:
        nodes = variables.nodes
        band = int(np.searchsorted(_BAND_EDGES, beams.rough_sqrt_s))
        outer, inner, stride = nodes.outer[band], nodes.inner, nodes.stride[band]
        effort = accuracy * chain.dilution * chain.effort * beams.effort
        if not (beams.isr or chain.dimensions or beams.dimensions):
            return cls(1, nodes.born if variables.discrete else _size(nodes.born * effort * outer / nodes.outer[1]), 1)
        if chain.dimensions and not (variables.discrete or variables.exact):
            # Smeared outer nodes all differ, so they no longer make up for each other's coarse inner nodes.
            outer, inner = outer * inner / 8, 8
        amplitudes = _size(max(outer * inner / stride * effort, 64 if inner > 1 else 32), multiple_of=inner)
        return cls(amplitudes // inner * stride, inner, stride)

    @property
    def amplitudes(self) -> int:
        return self.outer // self.stride * self.inner

    @property
    def group(self) -> int:
        """Amplitudes that the kernel sums at once. It is the same for most rules, which thereby share that kernel."""
        return math.gcd(self.amplitudes, 64)

    @property
    def batch(self) -> int:
        """Events in a call of the kernels."""
        return max(BATCH // self.amplitudes, 1)

    @cached_property
    def piece(self) -> int:
        """Events whose nodes are placed at once, which are few enough to stay in the processor's cache."""
        most = min(2 * BATCH // self.outer, 4 * BATCH // (self.outer * self.inner), _LARGEST_PIECE)
        return max(n for n in range(1, max(most, 1) + 1) if self.batch % n == 0)

    def points(self, variables: VariableSet, n_more: int, shifts: Array) -> tuple[list[Array], list[Array]]:
        """Outer coordinates, two for the radiation and ``n_more`` others; then the free numbers.

        Their shapes are (events, 1, outer) and (events, inner, outer).
        """
        n_free = 0 if variables.discrete else variables.n_free
        nodes = lattice(self.outer, self.inner, self.stride, self._coordinates(variables, n_more))
        shifted = [fraction(coordinate + shifts[:, i, None, None]) for i, coordinate in enumerate(nodes)]
        return [shifted[0], *shifted[1 + n_free :]], shifted[1 : 1 + n_free] or midpoints(self.inner, 1)

    def copy_shifts(self, variables: VariableSet, n_more: int) -> np.ndarray:
        """What each further copy of the lattice adds to an event's shifts."""
        shifts = copy_shifts(self.outer, self.inner, self.stride, self._coordinates(variables, n_more))
        return np.pad(shifts, [(0, 0), (0, len(_IRRATIONALS) - shifts.shape[1])])

    def _coordinates(self, variables: VariableSet, n_more: int) -> Coordinates:
        """The first free number spans two solutions, and the second one peak. Both are thus halved in each solution."""
        second = self.inner // 2 if self.outer > 1 and self.inner > 2 else self.inner
        free = [] if variables.discrete else [(self.inner, 1.0), (second, 1.0)][: variables.n_free]
        return (1, 1.0), *free, (1, 0.3), *[(1, 0.5 if n_more < 3 else 0.1)] * n_more


def band_energy(beams: Beams) -> float:
    """The √s that shapes the kernels. Nearby energies share it, and so compile once."""
    sqrt_s = beams.rough_sqrt_s
    return sqrt_s if sqrt_s > 400 else TUNED_ENERGIES[np.searchsorted(_BAND_EDGES, sqrt_s)]


def at_energy(values: ByEnergy, beams: Beams) -> float:
    return math.exp(np.interp(math.log(beams.rough_sqrt_s), np.log(TUNED_ENERGIES), np.log(values)))


def midpoints(n: int, dimensions: int) -> list[np.ndarray]:
    """Evenly spread numbers, each of shape (n, 1)."""
    index = np.arange(n, dtype=float)[:, None]
    return [(index * (1 - 2 * k) + k * n // 2 + 0.5) % n / n for k in range(dimensions)]


def shifts_of(variables: VariableSet, observables: np.ndarray, seed: int) -> np.ndarray:
    """(events, 16) numbers in [0, 1) that look random, yet depend on the event alone, and not on its azimuths.

    They vary slowly enough that the rounding of another file format leaves the nodes in place.
    """
    columns = [i for i, observable in enumerate(variables.typed) if observable.kind is not Kind.AZIMUTH]
    mixed = sum(observables[i][:, None] * _IRRATIONALS[i] for i in columns)
    offsets, rates = np.random.default_rng(seed).random((2, len(_IRRATIONALS)))
    return fraction(mixed * (10 * (_IRRATIONALS + rates)) + offsets)


def _size(wanted: float, multiple_of: int = 1) -> int:
    return min((size for size in _SIZES if size % multiple_of == 0), key=lambda size: abs(math.log(size / wanted)))
