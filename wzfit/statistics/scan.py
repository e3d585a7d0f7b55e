"""The profile likelihood on a grid: the curve of one parameter, and the contours of two."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.interpolate import RectBivariateSpline

from wzfit.statistics.profile import Profile, Region

_PARABOLA_TOLERANCE = 0.02  # A parabola fits if it stays within this share of the curve's height.
_GRID, _FINE_GRID = 15, 120
_OUTER_CONTOUR = float(stats.chi2.isf(0.05, 2)) / 2
_MOST_WIDENINGS = 4


@dataclass(frozen=True, eq=False)
class Scan:
    """``log_likelihood`` is relative to its maximum. ``parabola``, ``value`` and ``error`` are None if none fits."""

    name: str
    points: np.ndarray
    log_likelihood: np.ndarray
    parabola: np.polynomial.Polynomial | None
    value: float | None
    error: float | None
    minuit_value: float
    minuit_error: float
    regions: dict[int, Region]


def scan(profile: Profile, name: str, n_points: int | None, limits: tuple[float, float] | None) -> Scan:
    i = _position(profile, name)
    n_points = (41 if profile.likelihood.parameters[i].is_coupling else 9) if n_points is None else n_points
    if not 3 <= n_points <= 1000:
        raise ValueError(f"A scan takes 3 to 1,000 points, not {n_points}.")
    lower, upper = limits or _hull(profile, i, profile.region(i, 3.0))
    if not -np.inf < lower < upper < np.inf:
        raise ValueError(f"Cannot scan {name} from {lower:g} to {upper:g}: give two numbers, the lower one first.")
    points = np.linspace(lower, upper, n_points)
    curve = -np.array([profile({i: point}) for point in points])
    minuit = profile.best.values[i], float(np.sqrt(profile.covariance[i, i])), profile.regions(i)
    parabola = np.polynomial.Polynomial.fit(points, curve, 2)
    curvature = parabola.deriv(2)(lower)
    fits = curvature < 0 and abs(parabola(points) - curve).max() < _PARABOLA_TOLERANCE * np.ptp(curve)
    if fits and lower < (peak := float(parabola.deriv().roots()[0])) < upper:
        return Scan(name, points, curve, parabola, peak, (-curvature) ** -0.5, *minuit)
    return Scan(name, points, curve, None, None, None, *minuit)


def surfaces(profile: Profile, x: str, y: str) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Return (x, y, height) on a grid around each separate part of the region of 95% confidence."""
    if x == y:
        raise ValueError(f"Contours need two of the parameters that float: {', '.join(profile.likelihood.names)}.")
    i, j = _position(profile, x), _position(profile, y)
    found = []
    for pieces in itertools.product(profile.region(i, 2.7), profile.region(j, 2.7)):  # The contour reaches 2.45 σ.
        (left, right), (bottom, top) = (_hull(profile, k, [piece]) for k, piece in zip((i, j), pieces, strict=True))
        if any(left <= m.values[i] <= right and bottom <= m.values[j] <= top for m in profile.minima):
            found.append(_surface(profile, i, j, (left, right), (bottom, top)))
    return found


def _surface(
    profile: Profile, i: int, j: int, across: tuple[float, float], along: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Tabulate the profile, on a grid that is widened wherever its edge would cut the outer contour."""

    def widened(k: int, span: tuple[float, float], lowest: np.ndarray) -> tuple[float, float]:
        lower, upper = np.where(lowest[[0, -1]] < _OUTER_CONTOUR, np.ptp(span) / 4, 0.0)
        return _hull(profile, k, [(span[0] - lower, span[1] + upper)])

    for _ in range(_MOST_WIDENINGS):
        xs, ys = np.linspace(*across, _GRID), np.linspace(*along, _GRID)
        heights = np.array([[profile({i: a, j: b}) for b in ys] for a in xs])
        wider = widened(i, across, heights.min(axis=1)), widened(j, along, heights.min(axis=0))
        if wider == (across, along):
            break
        across, along = wider
    fine_xs, fine_ys = np.linspace(xs[0], xs[-1], _FINE_GRID), np.linspace(ys[0], ys[-1], _FINE_GRID)
    return fine_xs, fine_ys, RectBivariateSpline(xs, ys, heights)(fine_xs, fine_ys).T


def _hull(profile: Profile, i: int, region: Region) -> tuple[float, float]:
    """Return the ends of a region. An open end is cut off."""
    centre, reach = profile.best.values[i], 10 * profile.likelihood.parameters[i].scale
    lower, upper = profile.likelihood.parameters[i].limits
    return max(region[0][0], centre - reach, lower), min(region[-1][1], centre + reach, upper)


def _position(profile: Profile, name: str) -> int:
    names = profile.likelihood.names
    if name not in names:
        raise ValueError(f"Cannot scan {name!r}: the parameters that float are {', '.join(names)}.")
    if not profile.best.is_valid:
        raise ValueError(f"Cannot scan a fit that has no valid minimum: {profile.best.status}.")
    return names.index(name)
