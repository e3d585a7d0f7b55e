"""Compiling with XLA, and the hints that make its code fast."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from wzfit.backend import internals
from wzfit.backend.graphs import Graph, traced
from wzfit.backend.programs import Program, can_keep_machine_code
from wzfit.storage.results import Slot

type Pair = tuple[tf.Tensor, tf.Tensor]

_PIECE_BYTES = 4 * 2**20


def materialised[Nested](values: Nested) -> Nested:
    """Make XLA compute these once and keep them, where it would repeat the work for each use."""
    flat = tf.nest.flatten(values)
    kept = (internals.optimization_barrier(value) if tf.is_symbolic_tensor(value) else value for value in flat)
    return tf.nest.pack_sequence_as(values, list(kept))


def in_pieces(function: Callable[..., Pair], arrays: Sequence[tf.Tensor], row_bytes: int) -> Pair:
    """Apply ``function`` to a few rows of the arrays at a time, when it needs ``row_bytes`` of memory for each row.

    Large temporaries would miss the cache, and the system would map their pages afresh at each call.
    """
    n = arrays[0].shape[0]
    rows = max(k for k in range(1, n + 1) if n % k == 0 and (k == 1 or k * row_bytes <= _PIECE_BYTES))
    if rows == n:
        return function(*arrays)
    pieces = [tf.reshape(a, [n // rows, rows, *a.shape[1:]]) for a in arrays]
    results = tf.map_fn(lambda piece: function(*piece), pieces, fn_output_signature=(tf.float64, tf.float64))
    return tf.nest.map_structure(lambda result: tf.reshape(result, [n, *result.shape[2:]]), results)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile with XLA, once for each shape of the arguments. They are arrays, or tuples of them.

    The results are NumPy arrays. The traced graph and the machine code are kept on disk for other processes
    (docs/cache.md). ``tf.function`` spends a millisecond on nested arguments, under the interpreter lock, so they are
    flattened here.
    """
    compiled: dict[tuple[Any, ...], Callable[..., Any]] = {}
    lock = threading.Lock()

    def call(*arguments: Any) -> Any:
        flat = list(map(np.asarray, tf.nest.flatten(arguments)))
        signature = tuple([(a.shape, a.dtype) for a in flat])
        with lock:
            if signature not in compiled:
                kept = can_keep_machine_code() and _kept_on_disk(function, arguments, flat)
                compiled[signature] = kept or _in_this_process(traced(function, arguments, flat))
        return compiled[signature](*flat)

    return call


def _in_this_process(concrete: Any) -> Callable[..., Any]:
    return lambda *flat: tf.nest.map_structure(lambda a: a if a is None else a.numpy(), concrete(*flat))


def _kept_on_disk(function: Callable[..., Any], arguments: Any, flat: list[np.ndarray]) -> Callable[..., Any] | None:
    """A description of the function leads to its graph, which saves tracing; the graph leads to the machine code."""
    signature = tf.nest.pack_sequence_as(arguments, [f"{a.dtype.name}{list(a.shape)}" for a in flat])
    slot = Slot.of("graph", (function, signature))
    saved = slot.load()
    concrete: Any = None if saved else traced(function, arguments, flat)
    if not saved and (concrete.captured_inputs or not concrete.outputs):
        return None
    try:
        graph = Graph.from_parts(saved) if saved else Graph.of(concrete)
        program = Program.of(graph, flat)
    except (ValueError, tf.errors.OpError):  # as when a shape depends on the value of an argument
        return None
    if not saved and (parts := graph.parts()):
        slot.save(parts)
    return lambda *flat: graph.packed(program(*flat))
