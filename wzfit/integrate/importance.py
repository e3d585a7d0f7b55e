"""Importance sampling of (x1, x2): the nodes follow a rough estimate of the event's integrand on a coarse grid."""

from __future__ import annotations

import math
from functools import reduce
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy.integrate import cumulative_trapezoid

from wzfit.backend.arrays import Array, maximum, sqrt, where
from wzfit.backend.kernels import materialised
from wzfit.effects.beams import Beams
from wzfit.integrate.rule import band_energy

_SOFT_LOSSES = (1e-3, 4e-3, 0.011, 0.022)
_HARD_TAIL = (0.15, 0.35, 0.7, 2.0, 12.0)  # -ln x beyond the W-pair threshold


class Axis(NamedTuple):
    knots: Array
    steps: Array
    integrals: Array  # column k is the trapezoidal rule up to knot k

    @classmethod
    def of(cls, knots: np.ndarray) -> Axis:
        return cls(knots, np.diff(knots), cumulative_trapezoid(np.eye(len(knots)), knots, initial=0))

    @property
    def widths(self) -> Array:
        return self.integrals[:, -1]

    def invert(self, density: Array, u: Array) -> tuple[Array, Array, Array, Array]:
        """Invert the integral of a piecewise linear density, (events, 1 or nodes, knots), at (events, nodes).

        Gives the position, the normalised density there, the cell, and how far into the cell the position lies.
        """
        if density.shape[1] == 1:
            below = materialised(tf.einsum("eak,kj->eaj", density, self.integrals))
            total = below[..., -1]
            # Whole numbers are compared twice as fast. A node that rounding puts in the next cell is at its very edge.
            levels, level = materialised([tf.cast(a * 2**30, tf.int32) for a in (below / total[..., None], u)])
            cell = materialised(sum(tf.cast(a <= level, tf.int32) for a in tf.unstack(levels, axis=-1)[1:-1]))
            start = _at(below, cell)
        else:  # a matrix product with so few columns is slow
            *inside, total = accumulate(tf.unstack((density[..., 1:] + density[..., :-1]) * (self.steps / 2), axis=-1))
            total = materialised(total)
            start = materialised(reduce(lambda found, a: where(a <= u * total, a, found), inside, 0.0))
            cell = materialised(tf.cast(sum(where(a <= u * total, 1.0, 0.0) for a in inside), tf.int32))
        step, knot = materialised([tf.gather(a, cell) for a in (self.steps, self.knots)])
        left, right = _at(density, cell), _at(density, cell + 1)
        area = (u * total - start) / step
        here = sqrt(maximum(left * left + 2 * (right - left) * area, 0.0))
        rise = 2 * area / (left + here)
        return knot + rise * step, here / total, cell, rise


def _at(values: Array, cell: Array) -> Array:
    """The entries (events, nodes) of (events, 1 or nodes, knots). One flat index is XLA's quickest way to them."""
    n_events, n_rows, n_knots = values.shape
    offsets = n_knots * tf.reshape(tf.range(n_events * n_rows), [n_events, n_rows])
    return materialised(tf.gather(tf.reshape(values, [-1]), materialised(offsets + cell)))


class ImportanceMap(NamedTuple):
    """A grid in the coordinates of ``Radiation``, spaced about as a W's peak is wide."""

    loss: Axis
    ratio: Axis

    @classmethod
    def of(cls, beams: Beams, step: float, rays: int) -> ImportanceMap:
        h = beams.numbers.structure.h
        threshold, typical = (max(2 * math.log(e / 160), 0.15) for e in (beams.rough_sqrt_s, band_energy(beams)))
        body = np.linspace(_SOFT_LOSSES[-1], threshold, 1 + math.ceil(typical / step))[1:]
        losses = -np.expm1(-np.array([*_SOFT_LOSSES, *body, *(threshold + np.array(_HARD_TAIL))]))
        rays = round(rays * max(1.0, typical / 0.6) ** 0.6)
        powers = losses ** (2 * h)
        loss = np.concatenate([-powers[::-1], [0.0], powers])
        return cls(Axis.of(loss), Axis.of((np.linspace(0, 1, rays) ** 2) ** h))

    @property
    def knots(self) -> list[Array]:
        """Both coordinates of the whole grid, flat and filled up to whole vectors of the processor."""
        grid = tf.meshgrid(self.loss.knots, self.ratio.knots)
        return materialised([tf.pad(tf.reshape(a, [-1]), [[0, -a.shape.num_elements() % 32]]) for a in grid])

    def place(self, found: Array, defensive: float, u_loss: Array, u_ratio: Array) -> tuple[Array, Array, Array]:
        """Both coordinates and the Jacobian of nodes whose density follows ``found``, given at the ``knots``.

        The density is bilinear between the knots, and flatter than ``found`` so as to feed the tails. The part
        ``defensive`` of it follows the radiation alone, in case the estimate misses a peak.
        """
        widths = self.ratio.widths[:, None] * self.loss.widths
        mass = materialised(tf.reshape(found[:, : widths.shape.num_elements()], [-1, *widths.shape]) * widths)
        rows = tf.reduce_sum(mass, 1, keepdims=True)
        scale = materialised(1 / (tf.reduce_sum(rows, 2, keepdims=True) + 1e-200))
        floor = materialised(defensive * widths / 2 + 3e-5 / widths.shape[1])
        flattening = materialised(1 / sqrt(sqrt(rows * scale + tf.reduce_sum(floor, 0))))
        density = materialised((mass * scale + floor) * flattening * materialised(1 / widths))
        marginal = tf.einsum("esh,s->eh", density, self.ratio.widths)
        loss, density_loss, cell, rise = self.loss.invert(marginal[:, None, :], u_loss)
        columns = tf.transpose(density, [0, 2, 1])
        left, right = (tf.gather(columns, cell + i, batch_dims=1) for i in (0, 1))
        ratio, density_ratio, _, _ = self.ratio.invert(materialised(left + (right - left) * rise[..., None]), u_ratio)
        return loss, ratio, 1 / (density_loss * density_ratio)
