"""What the search for minima, the profiles and the coverage need to know of a likelihood."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from wzfit.statistics.parameters import Constraints, Parameter

Derivative = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Minimum:
    """``covariance`` is the inverse of the second derivatives, and zero for a parameter that was held."""

    values: np.ndarray
    nll: float
    covariance: np.ndarray
    status: str  # This is "ok", or why the minimum is not valid.

    @property
    def errors(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance))

    @property
    def is_valid(self) -> bool:
        return self.status == "ok"


class Objective(Protocol):
    """A negative log-likelihood, -ln L, as a function of an array in the order of ``parameters``."""

    @property
    def parameters(self) -> Sequence[Parameter]: ...

    @property
    def names(self) -> tuple[str, ...]: ...

    @property
    def start(self) -> np.ndarray: ...

    @property
    def n_effective(self) -> float:
        """The effective number of events, (Σw)²/Σw², which sets the first steps of a search."""

    @property
    def constraints(self) -> Constraints: ...

    @property
    def gradient(self) -> Derivative | None:
        """The exact gradient of -ln L with its constraints, or None if it must be found numerically."""

    @property
    def curvature(self) -> Derivative | None:
        """Fisher's information plus the constraints' precision, or None. It guides descents, and gives no error."""

    def __call__(self, values: np.ndarray) -> float:
        """Return -ln L, with its constraints."""

    def problem(self, values: np.ndarray) -> str | None:
        """Say why a minimum at ``values`` is not valid, or return None if nothing speaks against it."""

    def covariance(self, minimum: Minimum) -> np.ndarray:
        """Return the covariance of the fitted values, which need not be the inverse of the second derivatives."""

    def responses(self, best: np.ndarray, moves: np.ndarray) -> list[np.ndarray]:
        """For each term, return how the prediction changes from ``best`` to each of ``best + moves``.

        An array has a row for each move and a column for each independent measurement, in units of that measurement's
        error. So R Rᵀ is the information in the moves.
        """
