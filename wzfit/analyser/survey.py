"""Finds where in the plane of (x1, x2) an event's integrand lives, and moves the nodes there."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from wzfit.physics.arrays import Array, maximum, sqrt, stored
from wzfit.physics.beams import Beams

_SOFT_LOSSES = (1e-3, 4e-3, 0.011, 0.022)
_HARD_TAIL = (0.15, 0.35, 0.7, 2.0, 12.0)  # -ln x beyond the W-pair threshold


class Survey(NamedTuple):
    """The knots of a grid in the coordinates of ``Radiation``, spaced about as a W's peak is wide."""

    hardness: Array
    share: Array

    @classmethod
    def of(cls, beams: Beams, step: float, rays: int) -> Survey:
        h = beams.structure_function.h
        threshold = max(2 * math.log(beams.sqrt_s / 160), 0.15)
        body = np.linspace(_SOFT_LOSSES[-1], threshold, 1 + math.ceil(threshold / step))[1:]
        losses = -np.expm1(-np.array([*_SOFT_LOSSES, *body, *(threshold + np.array(_HARD_TAIL))]))
        rays = round(rays * max(1.0, threshold / 0.6) ** 0.6)
        powers = losses ** (2 * h)
        return cls(np.concatenate([-powers[::-1], [0.0], powers]), (np.linspace(0, 1, rays) ** 2.5) ** h)

    def place(self, found: Array, doubt: float, u_hardness: Array, u_share: Array) -> tuple[Array, Array, Array]:
        """Hardness, share and Jacobian of nodes whose density follows ``found``, of shape (events, share, hardness).

        The density is bilinear between the knots, and flatter than ``found`` so as to feed the tails. A share ``doubt``
        follows the radiation alone.
        """
        widths = _trapezoid(self.share)[:, None] * _trapezoid(self.hardness)
        mass = found * widths
        mass = mass / (tf.reduce_sum(mass, [1, 2], keepdims=True) + 1e-200) + doubt * widths / 2 + 3e-5 / mass.shape[2]
        rows = tf.reduce_sum(mass, 1, keepdims=True)
        density = stored(mass / (sqrt(sqrt(rows)) * widths))
        marginal = tf.einsum("esh,s->eh", density, _trapezoid(self.share))
        hardness, density_h, cell, rise = _invert(self.hardness, marginal[:, None, :], u_hardness)
        columns = tf.transpose(density, [0, 2, 1])
        left, right = (tf.gather(columns, cell + i, batch_dims=1) for i in (0, 1))
        conditional = stored(left + (right - left) * rise[..., None])
        share, density_s, _, _ = _invert(self.share, conditional, u_share)
        return hardness, share, 1 / (density_h * density_s)


def _trapezoid(knots: Array) -> Array:
    padded = tf.concat([knots[:1], knots, knots[-1:]], 0)
    return (padded[2:] - padded[:-2]) / 2


def _invert(knots: Array, density: Array, u: Array) -> tuple[Array, Array, Array, Array]:
    """Invert the integral of a piecewise linear density, (events, 1 or nodes, knots), at (events, nodes).

    Gives the position, the normalised density there, the cell, and how far into the cell the position lies.
    """
    steps = knots[1:] - knots[:-1]
    n = knots.shape[0]
    # Column k of this matrix is the trapezoidal rule up to knot k.
    before = np.triu(np.ones((n - 1, n)), 1) * steps[:, None] / 2
    cumulative = tf.einsum("eak,kj->eaj", density, tf.pad(before, [[0, 1], [0, 0]]) + tf.pad(before, [[1, 0], [0, 0]]))
    total = cumulative[..., -1]
    target = u * total
    cell = tf.reduce_sum(tf.cast(cumulative[..., 1:-1] <= target[..., None], tf.int32), -1)

    def at(values: Array, index: Array) -> Array:
        if values.shape[1] == 1:
            return tf.gather(values[:, 0], index, batch_dims=1)
        return tf.gather(values, index, batch_dims=2)

    step, left = tf.gather(steps, cell), at(density, cell)
    area = (target - at(cumulative, cell)) / step
    here = sqrt(maximum(left * left + 2 * (at(density, cell + 1) - left) * area, 0.0))
    rise = 2 * area / (left + here)
    return tf.gather(knots, cell) + rise * step, here / total, cell, rise
