"""The traced graph of a kernel, in a form that is the same in every process."""

from __future__ import annotations

import importlib
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from wzfit.backend import internals
from wzfit.storage import disk
from wzfit.storage.descriptions import digest_of, is_ours
from wzfit.storage.environment import platform_digest

MAIN = "wzfit_0"  # the name of the kernel's own function; those of its loops follow


def traced(function: Callable[..., Any], arguments: Any, flat: Sequence[Any]) -> Any:
    """The concrete function that takes the flattened ``arguments``, and compiles itself when first called."""
    return tf.function(
        lambda *flat: function(*tf.nest.pack_sequence_as(arguments, flat)), jit_compile=True, autograph=False
    ).get_concrete_function(*(tf.TensorSpec(a.shape, a.dtype) for a in flat))


@dataclass(frozen=True)
class Graph:
    """``functions`` is a serialised GraphDef with a library alone. ``results`` nests the index of each output."""

    functions: bytes
    results: Any

    @classmethod
    def of(cls, concrete: Any) -> Graph:
        """The graph as one call of a StableHLO module, which XLA reads in a quarter of the time."""
        shapes = [a.shape.as_list() for a in concrete.inputs]
        digest = str(digest_of((_functions(concrete), shapes, platform_digest())))
        if not (parts := disk.load("graph", digest)):
            module, inputs = internals.stablehlo(concrete), concrete.inputs
            call = traced(lambda *flat: internals.call_stablehlo(module, flat, concrete.outputs), inputs, inputs)
            parts = {"functions.pb": _functions(call)}
            disk.save("graph", digest, parts)
        indices = iter(range(len(concrete.outputs)))
        results = tf.nest.map_structure(lambda r: None if r is None else next(indices), concrete.structured_outputs)
        return cls(parts["functions.pb"], results)

    @classmethod
    def from_parts(cls, parts: disk.Parts) -> Graph:
        """The inverse of ``parts``."""
        return cls(parts["functions.pb"], _decoded(json.loads(parts["results.json"])))

    def parts(self) -> disk.Parts | None:
        """What to save; None if the results are nested in anything but tuples, lists and wzfit's named tuples."""
        try:
            return {"functions.pb": self.functions, "results.json": json.dumps(_encoded(self.results)).encode()}
        except TypeError:
            return None

    def packed(self, outputs: Sequence[Any]) -> Any:
        """The outputs, nested as the function returned them."""

        def nested(part: Any) -> Any:
            if isinstance(part, tuple | list):
                return getattr(part, "_make", type(part))(map(nested, part))
            return None if part is None else outputs[part]

        return nested(self.results)


def _functions(concrete: Any) -> bytes:
    """TensorFlow numbers the functions of a process as it traces them, so they are numbered afresh."""
    definition, inner = tf.compat.v1.GraphDef(), concrete.graph.as_graph_def().library.function
    functions = definition.library.function
    functions.append(concrete.function_def)
    functions.extend(sorted(inner, key=lambda function: _in_tracing_order(function.signature.name)))
    names = {function.signature.name: f"wzfit_{i}" for i, function in enumerate(functions)}
    old_names = re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))))
    for function in functions:
        _rename(function, lambda text: old_names.sub(lambda match: names[match[0]], text))
    return definition.SerializeToString(deterministic=True)


def _in_tracing_order(name: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", name)[::-1]]


def _rename(function: Any, renamed: Callable[[str], str]) -> None:
    """The name of a loop's function is also part of the names of some of its arguments."""
    function.signature.name = renamed(function.signature.name)
    for argument in function.signature.input_arg:
        argument.name = renamed(argument.name)
    for output in list(function.ret):
        function.ret[output] = renamed(function.ret[output])
    for node in function.node_def:
        node.ClearField("experimental_debug_info")
        node.op, node.name = renamed(node.op), renamed(node.name)
        node.input[:] = [renamed(name) for name in node.input]
        for attribute in node.attr.values():
            for called in [attribute.func] if attribute.HasField("func") else attribute.list.func:
                called.name = renamed(called.name)


def _encoded(results: Any) -> Any:
    kind = type(results)
    if results is None or kind is int:
        return results
    is_named = isinstance(results, tuple) and is_ours(kind.__module__) and kind.__qualname__.isidentifier()
    if not (is_named or kind in (tuple, list)):
        raise TypeError(kind)
    return [kind.__module__, kind.__qualname__, [_encoded(item) for item in results]]


def _decoded(results: Any) -> Any:
    if not isinstance(results, list):
        return results
    module, name, items = results
    if is_ours(module):
        return getattr(importlib.import_module(module), name)._make(map(_decoded, items))
    return (list if name == "list" else tuple)(map(_decoded, items))
