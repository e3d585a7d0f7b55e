"""Splits a category into channels, by the values of a variable or by bins of it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import Literal

import numpy as np

from wzfit.selection.category import Category
from wzfit.selection.cuts import is_text

Edges = Mapping[str, Sequence[float] | None]
SplitBy = str | Edges | Sequence[str | Edges] | Literal[False] | None
MAX_VALUES = 50  # A variable with more values than this is continuous, and needs edges.


@dataclass(frozen=True)
class Split:
    """One channel for each value of ``variable``, or for each interval that the ``edges`` cut the real line into."""

    variable: str
    edges: tuple[float, ...] | None = None

    def parts(self, events: Category) -> Iterator[tuple[str, Category]]:
        """Each part that has events, with its label."""
        values = events.variables[self.variable]
        if is_text(values) and self.edges:
            raise ValueError(f"{self.variable!r} holds text, so split_by takes its name without edges.")
        if not is_text(values) and np.isnan(values).any():
            raise ValueError(f"Cannot split by {self.variable!r}, which is NaN in some {events.kind} events.")
        if self.edges:
            name, edges = self.variable, [_label(edge) for edge in self.edges]
            inner = [f"{lower} ≤ {name} < {upper}" for lower, upper in pairwise(edges)]
            labels = [f"{name} < {edges[0]}", *inner, f"{name} ≥ {edges[-1]}"]
            part_of = np.searchsorted(self.edges, values, side="right")
        else:
            distinct, part_of = np.unique(values, return_inverse=True)
            if len(distinct) > MAX_VALUES:
                raise ValueError(
                    f"{self.variable!r} has more than {MAX_VALUES} different values. Give the edges of its bins, as in "
                    f"split_by={{{self.variable!r}: [0, 1]}}, or split nothing with split_by=False."
                )
            labels = [f"{self.variable} = {_label(value)}" for value in distinct.tolist()]
        for label in dict.fromkeys(labels):
            if (inside := (np.array(labels) == label)[part_of]).any():
                yield label, events[inside]


def _label(value: str | float) -> str:
    """A number has the same label in single and in double precision, and as a whole number."""
    if isinstance(value, str):
        return value
    return str(int(value)) if float(value).is_integer() else f"{value:.6g}"


def splits_of(given: SplitBy) -> tuple[Split, ...]:
    """The splits that ``select`` describes for ``split_by``."""
    if given is None or given is False:
        return ()
    if isinstance(given, str):
        return (Split(given),)
    if isinstance(given, Mapping):
        return tuple(Split(name, _edges(name, edges)) for name, edges in given.items())
    if isinstance(given, list | tuple):
        return tuple(split for one in given for split in splits_of(one))
    raise ValueError(f"split_by must be a name, or a dict such as {{'charge_l': [0]}}; got {given!r}.")


def _edges(name: str, given: Sequence[float] | None) -> tuple[float, ...] | None:
    if given is None:
        return None
    edges = list(given) if isinstance(given, list | tuple | np.ndarray) else []
    are_numbers = all(isinstance(edge, Real) and not isinstance(edge, bool) for edge in edges)
    if not (edges and are_numbers and np.isfinite(edges).all() and (np.diff(edges) > 0).all()):
        raise ValueError(f"split_by needs a list of finite, rising edges for {name}; got {given!r}.")
    return tuple(map(float, edges))


def split_channels(categories: dict[str, Category], splits: Sequence[Split]) -> dict[str, Category]:
    """Apply each split to the categories that have its variable."""
    channels = categories
    for split in splits:
        if not any(split.variable in events.variables for events in categories.values()):
            known = dict.fromkeys(name for events in categories.values() for name in events.variables)
            raise ValueError(f"Cannot split by {split.variable!r}. The variables are {', '.join(known)}.")
        whole, channels = channels, {}
        for name, events in whole.items():
            if split.variable in events.variables:
                channels |= {f"{name}, {label}": part for label, part in split.parts(events)}
            else:
                channels[name] = events
    return channels
