"""The profile likelihood on a grid: the curve of one parameter, and the contours of two."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import RectBivariateSpline

from wzfit.statistics.profile import Profile, Region

_PARABOLA_TOLERANCE = 0.02  # of the curve's height
_GRID, _FINE_GRID = 15, 120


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
    """(x, y, height) on a grid around each separate part of the region of 95% confidence."""
    if x == y:
        raise ValueError(f"Contours need two of the parameters that float: {', '.join(profile.likelihood.names)}.")
    i, j = _position(profile, x), _position(profile, y)
    found = []
    for pieces in itertools.product(profile.region(i, 2.7), profile.region(j, 2.7)):  # 95% of two is 2.45 σ
        (left, right), (bottom, top) = (_hull(profile, k, [piece]) for k, piece in zip((i, j), pieces, strict=True))
        if any(left <= m.values[i] <= right and bottom <= m.values[j] <= top for m in profile.minima):
            xs, ys = np.linspace(left, right, _GRID), np.linspace(bottom, top, _GRID)
            heights = RectBivariateSpline(xs, ys, [[profile({i: a, j: b}) for b in ys] for a in xs])
            xs, ys = np.linspace(left, right, _FINE_GRID), np.linspace(bottom, top, _FINE_GRID)
            found.append((xs, ys, heights(xs, ys).T))
    return found


def _hull(profile: Profile, i: int, region: Region) -> tuple[float, float]:
    """An end that is open is cut off."""
    centre, reach = profile.best.values[i], 10 * profile.likelihood.parameters[i].scale
    lower, upper = profile.likelihood.parameters[i].limits
    return max(region[0][0], centre - reach, lower), min(region[-1][1], centre + reach, upper)


def _position(profile: Profile, name: str) -> int:
    names = profile.likelihood.names
    if name not in names:
        raise ValueError(f"Cannot scan {name!r}: the parameters that float are {', '.join(names)}.")
    if profile.best.status != "ok":
        raise ValueError(f"Cannot scan a fit that has no valid minimum: {profile.best.status}.")
    return names.index(name)
