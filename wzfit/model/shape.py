"""What a likelihood needs to know of a signal or a background."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np

from wzfit.model.model import Model

RowDensities = Callable[[np.ndarray], np.ndarray]  # from the values of the parameters to dσ/dφ of each row


class Shape(Protocol):
    """A differential cross-section inside an acceptance. ``values`` come in the order of ``names``."""

    @property
    def names(self) -> tuple[str, ...]:
        """Its parameters."""

    @property
    def limits(self) -> Mapping[str, tuple[float, float]]:
        """The range of each observable, in the order of the columns."""

    def at(self, rows: np.ndarray, keep: bool = True) -> RowDensities:
        """dσ/dφ in pb of (n, observables), as a quick function. Pass ``keep=False`` for rows that are used once."""

    def cross_section(self, values: np.ndarray) -> float:
        """In pb."""

    def sample(self, n: int, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """(n, observables)."""

    def model_at(self, values: np.ndarray) -> Model:
        """The physics of the signal at these values."""

    def on_other_nodes(self, **nodes: int) -> Shape:
        """The same density with another ``seed``, ``block`` or ``refinement`` of its integrals, if it has any."""


def log_gradients(function: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    """∂ ln f/∂values by central differences, with shape (rows, parameters); zero where f vanishes."""
    here = np.atleast_1d(function(values))
    gradients = np.zeros((len(here), len(values)))
    for i, step in enumerate(np.diag(1e-6 * np.maximum(abs(values), 1.0))):
        slope = (function(values + step) - function(values - step)) / (2 * step[i])
        np.divide(slope, here, out=gradients[:, i], where=here != 0)
    return gradients
