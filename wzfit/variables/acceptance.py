"""Which measured events are kept: a box, and a user's functions of the observables."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Function = Callable[[dict[str, np.ndarray]], Any]
Box = tuple[tuple[float, float], ...]  # A box holds the lower and upper limit of each observable.


@dataclass(frozen=True)
class Acceptance:
    """The methods take one array for each observable. ``selection`` and ``efficiency`` get them by name."""

    observables: tuple[str, ...]
    box: Box
    selection: Function | None = None
    efficiency: Function | None = None

    def in_box(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        inside = [
            (column >= lower) & (column <= upper) for column, (lower, upper) in zip(columns, self.box, strict=True)
        ]
        return np.logical_and.reduce(inside)

    def selected(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        if self.selection is None:
            return np.ones(len(columns[0]), dtype=bool)
        passed = self._call("selection", columns)
        if passed.dtype != bool:
            raise ValueError(f"selection must return true or false, not {passed.dtype}. For a weight, use efficiency=.")
        return passed

    def factor(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Return what multiplies the density: selection times efficiency, whatever the box."""
        factor = self.selected(columns).astype(float)
        if self.efficiency is not None:
            efficiency = self._call("efficiency", columns).astype(float)
            if not np.all(valid := (efficiency >= 0) & (efficiency <= 1)):
                raise ValueError(f"efficiency must lie between 0 and 1, but it returned {efficiency[~valid][0]:g}.")
            factor *= efficiency
        return factor

    def weight(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Return ``factor`` inside the box and zero outside, where the functions are not called."""
        inside = self.in_box(columns)
        weight = inside.astype(float)
        if (self.selection or self.efficiency) and inside.any():
            weight[inside] = self.factor([column[inside] for column in columns])
        return weight

    def probe(self) -> list[np.ndarray]:
        """Return points of the box, which are always the same. Some lie next to its faces."""
        lower, upper = np.array(self.box).T[..., None]
        u = np.random.default_rng(0).random((len(lower), 4096))
        u[:, :1024] = np.clip(2 * u[:, :1024] - 0.5, 1e-9, 1 - 1e-9)
        return list(lower + (upper - lower) * u)

    def _call(self, name: str, columns: Sequence[np.ndarray]) -> np.ndarray:
        result = np.asarray(getattr(self, name)(dict(zip(self.observables, map(np.array, columns), strict=True))))
        if result.shape not in ((), columns[0].shape):
            raise ValueError(f"{name} must return one value for each of {len(columns[0])} events, not {result.shape}.")
        return np.broadcast_to(result, columns[0].shape)


def targets_of(name: str, observables: Iterable[str]) -> list[str]:
    """Return the observables that a cut acts on. A name without its number, such as ``cos_j``, cuts all its kind."""
    return [observable for observable in observables if name in (observable, observable.rstrip("1234"))]


def check_cut_name(name: str, observables: Collection[str]) -> None:
    if not targets_of(name, observables):
        raise ValueError(f"Cannot cut on {name!r}: the observables are {', '.join(observables)}.")


def limits_of_cut(name: str, cut: Any) -> tuple[float, float]:
    """Check a pair (lower, upper), and return it as numbers. None or False in it stands for no limit."""
    is_sequence = isinstance(cut, list | tuple) or np.ndim(cut) == 1
    if not (is_sequence and len(cut) == 2):
        raise ValueError(f"The cut on {name} must be a pair (lower, upper), not {cut!r}.")

    def limit(given: Any, no_limit: float) -> float:
        if given is None or given is False or given is np.False_:
            return no_limit
        if np.ndim(given) or np.asarray(given).dtype.kind not in "iuf" or math.isnan(given):
            raise ValueError(
                f"The cut on {name} has the limit {given!r}. Give a number, or None (false in a file) for no limit."
            )
        return float(given)

    return limit(cut[0], -math.inf), limit(cut[1], math.inf)


def box_of(whole: Mapping[str, tuple[float, float]], cuts: Mapping[str, tuple[float, float]]) -> Box:
    """Return the ``whole`` ranges, narrowed by ``cuts``."""
    limits = dict(whole)
    for name, cut in cuts.items():
        check_cut_name(name, whole)
        lower, upper = limits_of_cut(name, cut)
        for target in targets_of(name, whole):
            if name.startswith(("cos", "phi")) and any(
                1.05 * whole[target][1] < abs(x) < np.inf for x in (lower, upper)
            ):
                raise ValueError(
                    f"The limits {lower:g} to {upper:g} of {name} go beyond its range: a cosine lies in [-1, 1], "
                    "and an azimuth in [-π, π], in radians."
                )
            limits[target] = max(lower, limits[target][0]), min(upper, limits[target][1])
            if not limits[target][0] < limits[target][1]:
                raise ValueError(
                    f"The limits {lower:g} to {upper:g} leave nothing of {target}, which runs from "
                    f"{whole[target][0]:g} to {whole[target][1]:g}. Give the lower limit first."
                )
    return tuple(limits.values())
