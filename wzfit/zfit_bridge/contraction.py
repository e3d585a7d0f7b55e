"""The bridge into a TensorFlow graph: look a table up by content at run time, then contract it differentiably."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from scipy.interpolate import RegularGridInterpolator

from wzfit.integrate.expansion import Window
from wzfit.model.density import Density, flat
from wzfit.model.interpolation import ModelShape
from wzfit.storage.cache import cache, fingerprint
from wzfit.variables.acceptance import Box

Rows = Callable[..., tuple[np.ndarray, np.ndarray]]  # a flat table of one density, and a factor for each of its rows

_PROJECTION_BINS = {1: 100, 2: 30}  # along each axis, by the number of axes


def differential(shape: ModelShape, values: tf.Tensor, events: tf.Tensor) -> tf.Tensor:
    """dσ/dφ times the acceptance, for (n, observables)."""

    def rows(knot: Density, window: Window, events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        digest, nominal = fingerprint(events), shape.nominal
        table = flat(shape.on_own_nodes(knot).event_table(events, window, digest=digest))
        return table, cache.get((nominal.measurement, digest), lambda: _acceptance_of(nominal, events, table))

    return _contract(shape, values, None, rows, events.shape[0], events)


def cross_section(shape: ModelShape, values: tf.Tensor, box: tf.Tensor) -> tf.Tensor:
    """σ inside the acceptance and ``box``, which is (observables, 2). Its shape is (1,)."""
    return _contract(shape, values, box, lambda knot, window: (shape.rate_table(knot, window), np.ones(1)), 1)


def projection(shape: ModelShape, values: tf.Tensor, box: tf.Tensor, names: Sequence[str], at: tf.Tensor) -> tf.Tensor:
    """dσ/d(names) at (n, names), integrated over the other observables inside ``box``."""
    if len(names) not in _PROJECTION_BINS:
        raise ValueError(f"wzfit projects on one or two observables, not on {len(names)}. Histogram a sample instead.")

    def rows(inside: Density, window: Window, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        limits = dict(zip(inside.measurement.acceptance.observables, inside.measurement.acceptance.box, strict=True))
        edges = {name: np.linspace(*limits[name], _PROJECTION_BINS[len(names)] + 1) for name in names}
        centres = [(axis[1:] + axis[:-1]) / 2 for axis in edges.values()]
        heights = flat(inside.histogram_table(edges, window)) / np.prod([axis[1] - axis[0] for axis in edges.values()])
        interpolate = RegularGridInterpolator(centres, heights.reshape(*map(len, centres), -1))
        lower, upper = np.array([limits[name] for name in names]).T
        nearest = np.clip(at, [axis[0] for axis in centres], [axis[-1] for axis in centres])
        return interpolate(nearest), np.all((at >= lower) & (at <= upper), axis=1).astype(float)

    return _contract(shape, values, box, rows, at.shape[0], at)


def sample(shape: ModelShape, values: tf.Tensor, box: tf.Tensor, n: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    def generate(values: np.ndarray, box: np.ndarray, n: np.ndarray, seed: np.ndarray) -> list[np.ndarray]:
        return [np.ascontiguousarray(shape.within(_box(box)).sample(int(n), values, np.random.default_rng(seed)))]

    (events,) = _call_back(generate, [values, box, n, seed], n_results=1)
    events.set_shape([None, len(shape.limits)])
    return events


def _contract(
    shape: ModelShape, values: tf.Tensor, box: tf.Tensor | None, rows: Rows, n: int | None, *given: Any
) -> tf.Tensor:
    """``rows`` takes a knot's density inside ``box``, the window, and what is ``given``."""
    expansion, n_knots = shape.expansion, 1 + 2 * len(shape.nuisances)

    def look_up(values: np.ndarray, box: np.ndarray, *given: np.ndarray) -> list[np.ndarray]:
        window, centres = expansion.window(values[: shape.n_physics]), shape.centres(values)
        found = [part for knot in shape.within(_box(box)).knots(centres) for part in rows(knot, window, *given)]
        return [*(np.array(a, float) for a in (expansion.ranges(window), expansion.sizes(window), centres)), *found]

    box = np.array(list(shape.limits.values())) if box is None else box
    ranges, sizes, centres, *found = results = _call_back(look_up, [values, box, *given], n_results=3 + 2 * n_knots)
    for result, size in zip(results, [[2, 2], [2], [len(shape.nuisances)], *[[n, None], [n]] * n_knots], strict=True):
        result.set_shape(size)
    basis = expansion.basis(values, ranges, sizes)
    at_knots = [factor * tf.linalg.matvec(table, basis) for table, factor in zip(found[::2], found[1::2], strict=True)]
    return shape.interpolated(values, centres, at_knots)


def _call_back(function: Callable[..., list[np.ndarray]], arguments: list[Any], n_results: int) -> list[tf.Tensor]:
    if tf.executing_eagerly():
        return [tf.constant(result) for result in function(*map(np.asarray, arguments))]

    def loudly(*arguments: np.ndarray) -> list[np.ndarray]:
        try:
            return function(*arguments)
        except Exception as error:  # zfit takes a ValueError for a NaN, and can then report a valid fit
            raise RuntimeError(str(error)) from error

    results = tf.numpy_function(
        loudly, list(map(tf.stop_gradient, arguments)), [tf.float64] * n_results, stateful=False
    )
    return list(map(tf.stop_gradient, tf.nest.flatten(results)))


def _acceptance_of(density: Density, events: np.ndarray, table: np.ndarray) -> np.ndarray:
    weights = density.measurement.acceptance.weight(list(events.T))
    rejected, unsolved = int(np.sum(weights == 0)), int(np.sum((weights > 0) & ~table.any(axis=1)))
    if rejected or unsolved:
        warnings.warn(
            f"Of {len(events)} events, {unsolved} have no solution under this model and {rejected} lie outside its "
            "acceptance. Their density is zero, so unless a background explains them they tell a fit nothing. "
            "Events.to_data drops and counts them.",
            stacklevel=2,
        )
    return weights


def _box(limits: np.ndarray) -> Box:
    return tuple(map(tuple, limits.tolist()))
