"""A control variate for an event's integral ∫ f: the product g of the two W propagators, which is cheap and sharp.

Only some nodes get an amplitude. Their sum Σ f is multiplied by (∫ g)/(Σ g), where ∫ g comes from all nodes or from a
closed form. These kernels are apart from the placement's, which then does not depend on the grid of masses.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from wzfit.backend.arrays import Array
from wzfit.backend.kernels import in_pieces, kernel, materialised
from wzfit.integrate.rule import Rule
from wzfit.physics.electroweak import off_shellness
from wzfit.physics.process import Process
from wzfit.physics.tabulation import Grid
from wzfit.physics.vectors import Energies, collision
from wzfit.variables.base import Peak, VariableSet

_MOST_UNROLLED = 8  # inner nodes; XLA adds a few terms as it makes them, which a reduction does not
_BROADENING = 1.1  # of the peaks that guide the nodes, which serve a whole window of masses


class Resonance(NamedTuple):
    """The mass and width of the two resonant pairs at each point of the grid."""

    masses: Array
    widths: Array
    peak: Peak  # guides the nodes

    @classmethod
    def of(cls, process: Process, grid: Grid) -> Resonance:
        mass, width = process.resonance(grid.central_mass, grid.central_width)
        return cls(*process.resonance(grid.masses, grid.widths), Peak(mass**2, _BROADENING * mass * width))


class ControlVariate(NamedTuple):
    sums: Array  # (events, 2, grid points): ∫ g, and Σ g on the nodes that get an amplitude
    excess: Array  # (events, outer): an outer node's share in the former minus that in the latter, mid-grid

    @classmethod
    def none(cls, n_events: int, rule: Rule) -> ControlVariate:
        return cls(np.ones((n_events, 2, 1)), np.zeros((n_events, rule.outer)))


class Pairs(NamedTuple):
    """The weight and the two squared pair masses of nodes, each of shape (events, inner, outer)."""

    weights: Array
    s1: Array
    s2: Array

    def propagators(self, masses: Array, widths: Array) -> Array:
        """Summed over the inner nodes, with shape (events, grid points, outer)."""
        weights, s1, s2 = (a[:, :, None] for a in self)
        terms = weights / off_shellness(s1, s2, masses[:, None], widths[:, None])
        if terms.shape[1] > _MOST_UNROLLED:
            return tf.reduce_sum(materialised(terms), 1)
        return materialised(sum(tf.unstack(terms, axis=1)))


class OuterNodes(NamedTuple):
    """All that a node fixes before its free numbers. The weights have shape (events, 1, outer)."""

    observables: list[Array]
    energies: Energies
    weights: Array


@lru_cache(maxsize=64)
def control_variate(stride: int, exact: VariableSet | None) -> Callable[..., ControlVariate]:
    """The kernel. ∫ g is the sum over the whole lattice, or is ``exact`` in the free numbers at every outer node."""

    @kernel
    def compiled(pairs: Pairs, outer: OuterNodes, masses: Array, widths: Array) -> ControlVariate:
        n_outer, middle = pairs.weights.shape[-1], masses.shape[0] // 2
        has_amplitude = (np.arange(n_outer) < n_outer // stride) * 1.0

        def piece(*flat: Array) -> tuple[Array, Array]:
            some, nodes = tf.nest.pack_sequence_as((pairs, outer), flat)
            terms = better = some.propagators(masses, widths)
            if exact:
                peak = Peak((masses * masses)[:, None], (masses * widths)[:, None])
                better = materialised(
                    nodes.weights * exact.estimate(nodes.observables, collision(nodes.energies), peak)
                )
            whole, part = tf.reduce_sum(better, -1), tf.linalg.matvec(terms, has_amplitude)
            shares = (a[:, middle] / (total[:, middle, None] + 1e-300) for a, total in ((better, whole), (terms, part)))
            return tf.stack([whole, part], 1), next(shares) - next(shares) * has_amplitude

        row_bytes = (160 if exact else 24) * n_outer * masses.shape[0]
        return ControlVariate(*in_pieces(piece, tf.nest.flatten((pairs, outer)), row_bytes))

    return compiled
