"""The named parameters of a likelihood, and their constraints."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from wzfit.physics.couplings import COUPLING_NAMES
from wzfit.physics.electroweak import MASS_RANGE, WIDTH_RANGE
from wzfit.physics.parameters import MOST_STEPS, STEPS

PHYSICS = ("m_w", "gamma_w", *COUPLING_NAMES)
_RANGES = {"m_w": MASS_RANGE, "gamma_w": WIDTH_RANGE}
_SCALES = {"m_w": 2.0, "gamma_w": 4.0, "cWWW": 300.0, "cW": 300.0, "cB": 1000.0}  # the others' are 1


@dataclass(frozen=True)
class Parameter:
    """``scale`` is about the error from a single event. ``sigma`` is that of a Gaussian constraint around ``start``.

    The effect of a ``systematic`` parameter counts in the total error of the others, and not in the statistical one.
    """

    name: str
    start: float
    scale: float = 1.0
    limits: tuple[float, float] = (-math.inf, math.inf)
    sigma: float = math.inf
    systematic: bool = False
    limited_by_simulation: bool = False

    @classmethod
    def of(cls, name: str, option: str, start: float, nominal: float, sigma: float, systematic: bool) -> Parameter:
        """One that moves ``option`` from its ``nominal`` value. Any other than an option is a factor on a yield."""
        if option in STEPS:
            step = STEPS[option].at(nominal)
            return cls(name, start, 6 * step, (start - MOST_STEPS * step, start + MOST_STEPS * step), sigma, systematic)
        limits = _RANGES.get(option, (-math.inf if option in PHYSICS else 0.0, math.inf))
        return cls(name, start, _SCALES.get(option, 1.0), limits, sigma, systematic)

    @classmethod
    def of_zfit(cls, parameter: Any, systematic: bool, name: str | None = None) -> Parameter:
        """At its present value, and under another ``name`` if wzfit has one for it."""
        name, start = name or parameter.name, float(parameter.value())
        known = cls.of(name, name, start, start, math.inf, systematic) if name in (*PHYSICS, *STEPS) else None
        lower, upper = known.limits if known else (-math.inf, math.inf)
        lower = lower if parameter.lower is None else max(lower, float(parameter.lower))
        upper = upper if parameter.upper is None else min(upper, float(parameter.upper))
        scale = known.scale if known else min(max(abs(start), 1.0), upper - lower, 100 * float(parameter.stepsize))
        return cls(name, start, scale, (lower, upper), systematic=systematic)

    def step_for(self, n_events: float) -> float:
        """A guess at its error."""
        return min(self.scale / math.sqrt(n_events + 100), self.sigma)

    @property
    def is_coupling(self) -> bool:
        return self.name in COUPLING_NAMES


class Constraints(Protocol):
    """What is known of the parameters apart from the events."""

    @property
    def precision(self) -> np.ndarray:
        """The second derivatives."""

    def __call__(self, values: np.ndarray) -> float:
        """Its part of -ln L."""


class GaussianConstraints:
    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self._means, self._sigmas = np.array([(p.start, p.sigma) for p in parameters]).reshape(-1, 2).T
        self.precision = np.diag(self._sigmas**-2)

    def __call__(self, values: np.ndarray) -> float:
        pulls = (values - self._means) / self._sigmas
        return float(pulls @ pulls / 2)


def names_of(floating: str | Sequence[str]) -> list[str]:
    names = floating.replace(",", " ").split() if isinstance(floating, str) else list(floating)
    if not names:
        raise ValueError("Name at least one parameter to float, such as m_w.")
    return names
