"""The theory uncertainty that is left. docs/physics.md has the source of each number.

A density that is wrong by a factor 1 + δ(event) moves the parameters by C Σ s δ, with the covariance C and the events'
scores s. If δ has the rms ε, the Cauchy-Schwarz inequality bounds that by ε √(N C F C), where F = Σ s sᵀ. An error
of the total rate is propagated as that of a luminosity is. Channels add linearly, and the two parts in quadrature.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from wzfit.model.model import Model


class Sensitivity(NamedTuple):
    """How one channel of ``n_events`` depends on the parameters."""

    model: Model
    n_events: float
    information: np.ndarray  # F, of the normalised density
    rate_gradient: np.ndarray  # ∂ ln ν/∂θ, or zero if the count is not used


def theory_errors(channels: Iterable[Sensitivity], covariance: np.ndarray) -> np.ndarray:
    of_shapes = of_rates = np.zeros(len(covariance))
    for model, n_events, information, rate_gradient in channels:
        shape, rate = _precision(model)
        of_shapes = of_shapes + shape * np.sqrt(abs(n_events * np.diag(covariance @ information @ covariance)))
        of_rates = of_rates + rate * n_events * covariance @ rate_gradient
    return np.hypot(of_shapes, of_rates)


def _precision(model: Model) -> tuple[float, float]:
    """The relative error of the distributions, and of the total rate."""
    if not model.one_loop:
        return 0.015, 0.06 if model.tree_level else 0.035
    beyond_the_table = model.sqrt_s > 500 or bool(model.polarisation_electron or model.polarisation_positron)
    rate = 0.03 if model.sqrt_s < 160 else 0.01 if model.sqrt_s < 170 or beyond_the_table else 0.005
    return 0.01 if beyond_the_table else 0.003, rate
