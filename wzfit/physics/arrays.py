"""Elementwise functions that take TensorFlow tensors or NumPy arrays alike.

The physics is written once with these. XLA compiles it for the integrals; NumPy runs it on small inputs, where a
compilation would cost more than it saves.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

Array = Any  # a float64 tensor, a NumPy array or a Python number
Nested = TypeVar("Nested")

_PIECE_BYTES = 4 * 2**20


def is_tensor(value: Array) -> bool:
    """``tf.is_tensor`` checks a protocol, which takes longer than most operations on an array."""
    return isinstance(value, tf.Tensor | tf.Variable)


def _either(with_tensorflow: Callable[..., Array], with_numpy: Callable[..., Array]) -> Callable[..., Array]:
    def function(*arguments: Array) -> Array:
        if not any(map(is_tensor, arguments)):
            return with_numpy(*arguments)
        # TensorFlow would take a Python float for a float32.
        return with_tensorflow(*(np.float64(a) if isinstance(a, float) else a for a in arguments))

    return function


sqrt = _either(tf.sqrt, np.sqrt)
exp = _either(tf.exp, np.exp)
log = _either(tf.math.log, np.log)
cos = _either(tf.cos, np.cos)
sin = _either(tf.sin, np.sin)
floor = _either(tf.floor, np.floor)
arccos = _either(tf.acos, np.arccos)
arctan2 = _either(tf.atan2, np.arctan2)
maximum = _either(tf.maximum, np.maximum)
minimum = _either(tf.minimum, np.minimum)
where = _either(tf.where, np.where)
gather = _either(tf.gather, lambda table, index: np.asarray(table)[index])


def stack(arrays: Sequence[Array]) -> Array:
    if not any(map(is_tensor, arrays)):
        return np.array(arrays)
    return tf.stack([a if is_tensor(a) else tf.constant(np.asarray(a)) for a in arrays])


def fraction(x: Array) -> Array:
    return x - floor(x)


def clip(x: Array, lower: Array, upper: Array) -> Array:
    return minimum(maximum(x, lower), upper)


def polynomial(x: Array, coefficients: list[float]) -> Array:
    """Σ c_k x^k."""
    value: Array = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        value = value * x + coefficient
    return value


def arctan(y: Array, x: Array) -> Array:
    """``arctan2`` to 1e-10. XLA does not vectorise its own, which takes four times as long."""
    if not (is_tensor(y) or is_tensor(x)):
        return np.arctan2(y, x)
    steep = abs(y) > abs(x)
    larger, smaller = maximum(abs(x), abs(y)), minimum(abs(x), abs(y))
    tangent = smaller / (larger + sqrt(x * x + y * y))  # of half the angle to the nearer axis
    angle = tangent * polynomial(tangent * tangent, [2 * (-1) ** k / (2 * k + 1) for k in range(12)])
    angle = where(steep, math.pi / 2 - angle, angle)
    angle = where(x < 0, math.pi - angle, angle)
    return where(y < 0, -angle, angle)


def on_circle(turns: Array) -> tuple[Array, Array]:
    """cos and sin of 2π turns - π for turns in [0, 1], to 1e-15. Vectorised, like ``arctan``."""
    quarter = (turns - 0.5) * (math.pi / 2)
    square = quarter * quarter
    cosine = polynomial(square, [(-1) ** k / math.factorial(2 * k) for k in range(9)])
    sine = quarter * polynomial(square, [(-1) ** k / math.factorial(2 * k + 1) for k in range(8)])
    for _ in range(2):
        cosine, sine = cosine * cosine - sine * sine, 2 * sine * cosine
    return cosine, sine


def bell(z: Array) -> Array:
    """exp(-z²/2) to 1e-11, and never zero. Vectorised, like ``arctan``."""
    exponent = -minimum(z * z / 2, 600.0)
    if not is_tensor(z):
        return np.exp(exponent)
    value = polynomial(exponent, [2.0 ** (-12 * k) / math.factorial(k) for k in range(11)])
    for _ in range(12):
        value = value * value
    return value


def stored(values: Nested) -> Nested:
    """Make XLA compute these once and keep them, where it would repeat the work for each use."""
    flat = tf.nest.flatten(values)
    kept = (xla.optimization_barrier(value)[0] if tf.is_symbolic_tensor(value) else value for value in flat)
    return tf.nest.pack_sequence_as(values, list(kept))


def in_pieces(function: Callable[..., tf.Tensor], arrays: Sequence[tf.Tensor], row_bytes: int) -> tf.Tensor:
    """Apply ``function`` to a few rows of the arrays at a time, when it needs ``row_bytes`` of memory for each row.

    Large temporaries would miss the cache, and the system would map their pages afresh at each call.
    """
    n = arrays[0].shape[0]
    rows = max(k for k in range(1, n + 1) if n % k == 0 and (k == 1 or k * row_bytes <= _PIECE_BYTES))
    if rows == n:
        return function(*arrays)
    pieces = [tf.reshape(a, [n // rows, rows, *a.shape[1:]]) for a in arrays]
    result = tf.map_fn(lambda piece: function(*piece), pieces, fn_output_signature=tf.float64)
    return tf.reshape(result, [n, *result.shape[2:]])


def tensors(values: Nested) -> Nested:
    """Convert once what a kernel takes many times."""
    return tf.nest.map_structure(lambda value: tf.constant(np.asarray(value)), values)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile with XLA, once for each shape of the arguments. They are arrays, or tuples of them.

    ``tf.function`` spends a millisecond on nested arguments, under the interpreter lock, so they are flattened here.
    """
    compiled: dict[tuple[Any, ...], Callable[..., Any]] = {}
    lock = threading.Lock()

    def call(*arguments: Any) -> Any:
        flat = [a if isinstance(a, tf.Tensor) else tf.constant(np.asarray(a)) for a in tf.nest.flatten(arguments)]
        shapes = tuple(a.shape for a in flat)
        with lock:
            if shapes not in compiled:
                traced = tf.function(
                    lambda *flat: function(*tf.nest.pack_sequence_as(arguments, flat)),
                    jit_compile=True,
                    autograph=False,
                )
                compiled[shapes] = traced.get_concrete_function(*flat)
        return compiled[shapes](*flat)

    return call
