"""The compiled kernel that sums weighted rates over points, for a grid of W masses and widths.

A rate is 1/|D(s1) D(s2)|², which varies fast with M_W and Γ_W, times a numerator that varies slowly. The amplitude
is evaluated at a few "slow" points of the grid, and the numerator is interpolated from there.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from wzfit.backend.arrays import Array, gather, stack, where
from wzfit.backend.kernels import in_pieces, kernel, materialised
from wzfit.physics.corrections import coulomb
from wzfit.physics.electroweak import off_shellness
from wzfit.physics.process import Process, ProcessNumbers
from wzfit.physics.vectors import Energies, Vector

_MOST_ORDERS = 8


class Grid(NamedTuple):
    masses: Array
    widths: Array
    slow_masses: Array
    slow_widths: Array
    interpolation: Array  # (points, slow points), of the numerator
    central_mass: Array  # these two guide the nodes
    central_width: Array


class Points(NamedTuple):
    """Weighted points of phase space in the laboratory."""

    components: Array  # (18, points): both beam energies, then (E, px, py, pz) of the four fermions
    weights: Array
    isr_scores: tuple[Array, ...] = ()  # ``Beams.isr_score`` of each point as the one entry, if it is known

    @classmethod
    def of(cls, beam_energies: Energies, momenta: Sequence[Vector], weights: Array, *isr_scores: Array) -> Points:
        """Points whose weight is zero get harmless momenta, so that no NaN reaches a sum."""
        values = [*beam_energies, *(component for p in momenta for component in p.components)]
        harmless = (6.0, 6.0, 3.0, 1.0, 2.0, 2.0, 3.0, -1.0, -2.0, -2.0, 3.0, 2.0, 1.0, -2.0, 3.0, -2.0, -1.0, 2.0)
        rows = stack([where(weights != 0, value, other) for value, other in zip(values, harmless, strict=True)])
        scores = tuple(where(weights != 0, score, 0.0) for score in isr_scores)
        if rows.ndim == 2:
            return cls(rows, weights, scores)
        return cls(tf.reshape(rows, [18, -1]), *tf.nest.map_structure(lambda a: tf.reshape(a, [-1]), (weights, scores)))

    @property
    def isr_score(self) -> Array | None:
        return self.isr_scores[0] if self.isr_scores else None

    def reordered(self, order: Sequence[int]) -> Points:
        """With the momentum of position ``order[i]`` at position i."""
        rows = [0, 1, *(2 + 4 * position + k for position in order for k in range(4))]
        return self._replace(components=gather(self.components, rows))

    @property
    def beam_energies(self) -> Energies:
        return self.components[0], self.components[1]

    @property
    def momenta(self) -> list[Vector]:
        return [Vector(*(self.components[2 + 4 * i + k] for k in range(4))) for i in range(4)]


class Tabulated(NamedTuple):
    sums: Array  # (groups, grid points, monomials)
    terms: Array  # (groups, group size): weight × rate of each point, in the middle of the grid


def pair_masses(pair_order: Sequence[int], momenta: Sequence[Vector]) -> tuple[Array, Array]:
    """The squared masses of the two resonant pairs."""
    a, b, c, d = (momenta[i] for i in pair_order)
    return 2 * a.dot(b), 2 * c.dot(d)


def rates_at(
    process: Process, points: Points, m_w: Array, gamma_w: Array, numbers: ProcessNumbers | None = None
) -> Array:
    """The whole rate of each point at one mass and width, with shape (flavour classes, monomials, points)."""
    momenta, energies = points.momenta, points.beam_energies
    rates = process.rates(energies, momenta, m_w, gamma_w, numbers or process.numbers)
    factor = process.factor(momenta, points.isr_score)
    if not process.has_coulomb:
        return stack([stack(parts[0]) for parts in rates]) * factor
    delta = coulomb(4 * energies[0] * energies[1], *pair_masses(process.pair_order, momenta), m_w, gamma_w)
    return stack([stack(parts[0]) + delta * stack(parts[-1]) for parts in rates]) * factor


def tabulate(
    process: Process, points: Points, grid: Grid, group_size: int, orders: Sequence[tuple[int, ...]] = ((0, 1, 2, 3),)
) -> Tabulated:
    """Σ weight × rate over each run of ``group_size`` points.

    The rate is summed over ``orders``: permutations of the momenta, each of which must keep the resonant pairs.
    """
    if not process.factors:  # so that one kernel serves with and without ISR
        points = points._replace(isr_scores=())
    compiled, numbers, table = _prepared(process, group_size, tuple(orders))
    return compiled(points, grid, numbers, table, np.int32(len(orders)))


@lru_cache(maxsize=256)
def _prepared(process: Process, group_size: int, orders: tuple[tuple[int, ...], ...]) -> tuple[Any, ...]:
    table = np.resize(np.array(orders, np.int32), (_MOST_ORDERS, 4))
    return _tabulator(process.shape, group_size), process.numbers, table


@lru_cache(maxsize=64)
def _tabulator(process: Process, group_size: int) -> Callable[..., Tabulated]:
    n_monomials = len(process.monomials)
    n_parts = 2 if process.has_coulomb and process.diagrams != "CC03" else 1

    @kernel
    def tabulator(points: Points, grid: Grid, numbers: ProcessNumbers, orders: Array, n_orders: Array) -> Tabulated:
        n_fast, n_slow = grid.interpolation.shape
        slow = grid.slow_masses[:, None], grid.slow_widths[:, None]

        def piece(groups: Array) -> tuple[Array, Array]:
            start, size = groups[0] * group_size, groups.shape[0] * group_size

            def rows(first: Array, n: int) -> list[Array]:
                return tf.unstack(materialised(tf.slice(points.components, [first, start], [n, size])))

            def add_order(i: Array, sums: list[Array], _: list[Array]) -> tuple[Array, ...]:
                momenta = [Vector(*rows(2 + 4 * orders[i, position], 4)) for position in range(4)]
                factor = materialised(process.factor(momenta, scores[0] if scores else None))
                for parts in process.rates((electron, positron), momenta, *slow, numbers):
                    rates = (rate * factor if process.factors else rate for part in parts for rate in part)
                    sums = [total + rate for total, rate in zip(sums, rates, strict=True)]
                return i + 1, sums, list(pair_masses(process.pair_order, momenta))

            electron, positron = rows(0, 2)
            weights, *scores = (tf.slice(a, [start], [size]) for a in (points.weights, *points.isr_scores))
            zeros = [tf.zeros([n_slow, size], tf.float64)] * (n_parts * n_monomials), [0 * electron] * 2
            _, rates, masses = tf.while_loop(lambda i, *_: i < n_orders, add_order, (0, *zeros))
            sums = _sums(process, grid, group_size, rates, weights, 4 * electron * positron, *masses)
            return sums, tf.reshape(weights * rates[0][n_slow // 2], [-1, group_size])

        arrays = 40 + 3 * n_parts * (n_fast + n_monomials * n_slow)
        return Tabulated(*in_pieces(piece, [tf.range(points.weights.shape[0] // group_size)], 8 * group_size * arrays))

    return tabulator


def _sums(
    process: Process, grid: Grid, group_size: int, rates: list[Array], weights: Array, s: Array, s1: Array, s2: Array
) -> Array:
    """From ``rates``, an array of (slow points, points) for each part and monomial, to the sums on the whole grid."""
    n_fast, n_slow = grid.interpolation.shape
    n_monomials = len(process.monomials)
    fast, slow = (grid.masses[:, None], grid.widths[:, None]), (grid.slow_masses[:, None], grid.slow_widths[:, None])
    slow_inverse = off_shellness(s1, s2, *process.resonance(*slow))
    numerators = [rate * slow_inverse * weights for rate in rates]
    factors = [1 / off_shellness(s1, s2, *process.resonance(*fast))]
    if process.has_coulomb:
        delta = coulomb(s, s1, s2, *fast)
        factors = [factors[0], factors[0] * delta] if len(rates) > n_monomials else [factors[0] * (1 + delta)]

    if n_monomials == 1:  # a product of such small matrices is slow
        terms = sum(
            factor * sum(grid.interpolation[:, k, None] * numerator[k] for k in range(n_slow))
            for factor, numerator in zip(factors, materialised(numerators), strict=True)
        )
        return tf.transpose(tf.reduce_sum(tf.reshape(materialised(terms), [n_fast, -1, group_size]), -1))[..., None]

    def grouped(values: Array) -> Array:
        """(rows, points) to (groups, rows, group_size)."""
        return materialised(
            tf.transpose(tf.reshape(materialised(values), [values.shape[0], -1, group_size]), [1, 0, 2])
        )

    table = 0
    for part, factor in enumerate(factors):
        own = tf.concat(numerators[part * n_monomials : (part + 1) * n_monomials], 0)
        table += tf.matmul(grouped(factor), grouped(own), transpose_b=True)
    return tf.reduce_sum(tf.reshape(table, [-1, n_fast, n_monomials, n_slow]) * grid.interpolation[:, None, :], axis=-1)
