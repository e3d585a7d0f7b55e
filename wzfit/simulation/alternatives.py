"""How an alternative simulation differs from the nominal one, and how much of that difference is real.

Two independent samples differ by their noise in every moment. A fit would take that noise for a slope, book it as a
systematic error, and constrain the alternative's parameter with it. So only what stands out from the noise is kept.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wzfit.simulation.series import Series
from wzfit.simulation.sums import SimulationSums
from wzfit.simulation.template import Difference

_LIKE_A_PARAMETER = 2.0  # A shift of a physics parameter counts from so many errors on.
_OF_ONE_MOMENT = 3.0  # There are many other moments, so each of them needs more.


class Side(NamedTuple):
    """Simulations that stand for one setting, and the factor with which they enter a difference."""

    factor: float
    sums: Sequence[SimulationSums]


def difference_of(
    sides: Sequence[Side], signal: Sequence[SimulationSums], series: Series, used: np.ndarray
) -> Difference:
    """At the centre of the series. ``used`` marks the moments that the fit uses."""
    centre = series.central
    terms, separate, leading = series.terms(centre), series.separate_terms(centre), series.leading_terms(centre)
    parts = [(side.factor, sums) for side in sides for sums in side.sums]
    measured = sum(factor * _evaluated(sums.moments, terms) for factor, sums in parts)
    noise = sum(factor**2 * sums.covariance(leading) for factor, sums in parts)
    histograms = sum(factor * _evaluated(sums.histograms, separate) for factor, sums in parts)
    histogram_noise = sum(factor**2 * sums.histogram_noise for factor, sums in parts)
    moved = [series.terms(centre | {name: value + 1e-4}) - terms for name, value in centre.items()]
    slopes = sum(sums.moments for sums in signal) @ np.transpose(moved)
    measured, noise, significant = np.asarray(measured), np.asarray(noise), np.zeros(len(used))
    rows = used & (np.diag(noise) > 0)
    if rows.any():
        significant[rows] = _significant(measured[rows], noise[np.ix_(rows, rows)], slopes[rows])
    return Difference(measured, noise, significant, np.asarray(histograms), np.asarray(histogram_noise))


def _evaluated(coefficients: np.ndarray, terms: np.ndarray) -> np.ndarray:
    return coefficients @ terms[: coefficients.shape[1]]


def _significant(difference: np.ndarray, noise: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The difference is split into shifts of the physics parameters and a rest, and each part is judged apart."""
    weighted = slopes.T @ np.linalg.pinv(noise, hermitian=True)
    covariance = np.linalg.pinv(weighted @ slopes, hermitian=True)
    shifts = covariance @ weighted @ difference
    rest = _shrunk(difference - slopes @ shifts, np.diag(noise), _OF_ONE_MOMENT)
    return slopes @ _shrunk(shifts, np.diag(covariance), _LIKE_A_PARAMETER) + rest


def _shrunk(values: np.ndarray, variances: np.ndarray, threshold: float) -> np.ndarray:
    """Zero below the threshold. Above it the variance is taken off the square, to which noise adds just that much."""
    excess = np.sqrt(np.maximum(values**2 - variances, 0.0))
    return np.where(values**2 > threshold**2 * variances, np.sign(values) * excess, 0.0)
