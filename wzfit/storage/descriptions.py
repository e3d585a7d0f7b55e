"""A canonical description of a value: the same in every process, and different for values that may act differently.

wzfit's own classes and functions are described by their names and state, so a description means something only
together with a digest of wzfit's source. Nothing is known about anyone else's code, so that has no description.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import types
from typing import Any

import numpy as np
import xxhash

_PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes, range)
_STATELESS_BASES = ("builtins.object", "abc.ABC", "typing.Generic", "typing.Protocol")


class _Foreign(Exception):
    """The value holds something that cannot be described."""


def digest_of(value: object) -> str | None:
    """32 hexadecimal digits, or None if the value holds something foreign, such as a user's function."""
    try:
        return xxhash.xxh3_128_hexdigest(repr(_described(value)).encode())
    except (_Foreign, RecursionError):
        return None


def is_ours(module: str | None) -> bool:
    """Whether a module of this name is part of wzfit."""
    return f"{module}.".startswith("wzfit.")


def _described(value: Any) -> object:
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind is np.ndarray or isinstance(value, np.generic):
        if value.dtype.kind not in "biufcU":
            raise _Foreign
        return kind.__name__, value.dtype.str, value.shape, xxhash.xxh3_128_hexdigest(value.tobytes())
    if kind in (set, frozenset):
        return kind.__name__, sorted(repr(_described(item)) for item in value)
    return _name(kind) if is_ours(kind.__module__) else kind.__name__, [_described(part) for part in _parts(value)]


def _parts(value: Any) -> list[object]:
    kind = type(value)
    if kind in (tuple, list):
        return list(value)
    if kind in (dict, types.MappingProxyType):
        return list(value.items())
    if kind is slice:  # Python 3.14 keeps slices among a function's constants.
        return [value.start, value.stop, value.step]
    if kind is functools.partial:
        return [value.func, value.args, value.keywords]
    if kind is types.MethodType:
        return [value.__func__, value.__self__]
    if kind is types.FunctionType and is_ours(module := value.__globals__.get("__name__")):
        return [module, value.__code__, value.__defaults__, value.__kwdefaults__, value.__closure__]
    if kind is types.CodeType:
        return [value.co_qualname, value.co_firstlineno, value.co_code, value.co_names, value.co_consts]
    if kind is types.CellType and value != types.CellType():  # which is an empty one
        return [value.cell_contents]
    if isinstance(value, type):
        return [_name(value)]
    if is_ours(kind.__module__):
        return _state(value)
    raise _Foreign


def _state(instance: Any) -> list[object]:
    kind = type(instance)
    if isinstance(instance, enum.Enum):
        return [instance.name]
    if isinstance(instance, tuple):
        return list(instance)
    for base in kind.__mro__:
        has_slots = vars(base).get("__slots__") and not dataclasses.is_dataclass(base)
        if has_slots or not (is_ours(base.__module__) or f"{base.__module__}.{base.__name__}" in _STATELESS_BASES):
            raise _Foreign
    names = {*getattr(instance, "__dict__", ()), *getattr(instance, "__dataclass_fields__", ())}
    derived = {name for name in names if isinstance(getattr(kind, name, None), functools.cached_property)}
    return [(name, getattr(instance, name, None)) for name in sorted(names - derived)]


def _name(kind: type) -> str:
    """A class that is made inside a function may differ from one call to the next."""
    if not is_ours(kind.__module__) or "<locals>" in kind.__qualname__:
        raise _Foreign
    return f"{kind.__module__}.{kind.__qualname__}"
