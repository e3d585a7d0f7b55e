"""A likelihood as a few numbers: polynomials in the measured parameters x, and a Gaussian in the nuisance parameters ν.

    -ln L(x, ν) = P(x) + (ν - m(x))ᵀ H (ν - m(x)) / 2.

P is the profile over ν, m says where that profile lies, and H holds the second derivatives in ν at the best fit. All
parameters count from the best fit. Each separate valley has its own P and m, which are fitted inside an ellipsoid.
The degree rises until they predict the likelihood at fresh points. Outside the ellipsoid P grows as a parabola.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from wzfit.statistics.objective import Minimum, Objective

TOLERANCE = 0.1  # No tested point may be wrong by more than would move the end of an interval by so many errors.
_AIM = 0.02  # The degree stops rising at this accuracy.
_DEGREES = (2, 4, 6, 8, 10, 12, 14, 16)
_MOST_COEFFICIENTS = 1001
_MOST_RETRIES = 5  # At the highest degree, the points at which the polynomial was tested are added so many times.
_MOST_WIDENINGS = 12
_MARGIN = 1.15  # An ellipsoid is so much larger than the smallest one around its valley.
_CANDIDATES = 3000


class InaccurateError(ValueError):
    """No polynomial follows this likelihood."""


@dataclass(frozen=True, eq=False)
class Patch:
    """P and m as polynomials of u = ``axes``⁻¹ (x - ``centre``), for |u| ≤ 1.

    ``coefficients`` has a row for each monomial of ``powers``. Its first column gives P, and the others give m.
    """

    centre: np.ndarray
    axes: np.ndarray
    degree: int
    coefficients: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Return P and m for each row of x."""
        u = self.inner(x)
        radii = np.maximum(np.linalg.norm(u, axis=1), 1.0)
        found = _monomials(u / radii[:, None], self.degree) @ self.coefficients
        found[:, 0] = np.where(radii > 1, abs(found[:, 0]) * radii**2, found[:, 0])
        return found

    def inner(self, x: np.ndarray) -> np.ndarray:
        return (x - self.centre) @ self._inverse.T

    def radii(self, x: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.inner(x), axis=1)

    @cached_property
    def _inverse(self) -> np.ndarray:
        return np.linalg.inv(self.axes)


@cache
def powers(n: int, degree: int) -> np.ndarray:
    """Return the exponents of each monomial in n variables, by rising degree and then in lexicographic order."""
    factors = (itertools.combinations_with_replacement(range(n), d) for d in range(degree + 1))
    return np.array([[own.count(i) for i in range(n)] for own in itertools.chain(*factors)])


def _monomials(u: np.ndarray, degree: int) -> np.ndarray:
    found = np.ones((len(u), len(powers(u.shape[1], degree))))
    for column, exponents in zip(u.T, powers(u.shape[1], degree).T, strict=True):
        found *= np.vander(column, degree + 1, increasing=True)[:, exponents]
    return found


def patches_of(
    likelihood: Objective, minima: Sequence[Minimum], variables: Sequence[int], top: float
) -> tuple[list[Patch], float]:
    """Cover where -ln L is less than ``top`` above its lowest value. Also return the accuracy, in errors.

    ``variables`` are the positions of the parameters x.
    """
    survey = _Survey(likelihood, minima[0], variables, top)
    found: list[tuple[np.ndarray, Patch, float]] = []
    for minimum in minima:
        x = (minimum.values - minima[0].values)[None, survey.measured]
        if minimum.nll - minima[0].nll < top and not any(patch.radii(x)[0] < 1 for _, patch, _ in found):
            patch, accuracy = survey.patch_around(minimum)
            found = [*(earlier for earlier in found if patch.radii(earlier[0])[0] >= 1), (x, patch, accuracy)]
    return [patch for _, patch, _ in found], max(accuracy for _, _, accuracy in found)


class _Survey:
    """The points x at which the likelihood has been profiled, with P and m at each."""

    def __init__(self, likelihood: Objective, best: Minimum, variables: Sequence[int], top: float) -> None:
        self._likelihood, self._best, self._top, self._random = likelihood, best, top, np.random.default_rng(0)
        self.measured, self._nuisances = np.array(variables), np.delete(np.arange(len(best.values)), variables)
        self._limits = np.array([parameter.limits for parameter in likelihood.parameters]).T
        self._range = (self._limits - best.values)[:, self.measured]
        # A simulation's series goes on smoothly beyond its range, which keeps the polynomial tame there.
        is_soft = [likelihood.parameters[i].limited_by_simulation for i in self.measured]
        self._hard_range = np.where(is_soft, [[-np.inf], [np.inf]], self._range)
        self._curvature = inverse(best.covariance)[np.ix_(self._nuisances, self._nuisances)]
        self._x, self._found = np.zeros((0, len(self.measured))), np.zeros((0, 1 + len(self._nuisances)))

    def patch_around(self, minimum: Minimum) -> tuple[Patch, float]:
        n = len(self.measured)
        degrees = [degree for degree in _DEGREES if math.comb(n + degree, n) <= _MOST_COEFFICIENTS] or [2]
        if n > 3 and math.comb(n + degrees[-1] + 1, n) <= 2.1 * _MOST_COEFFICIENTS:
            degrees.append(degrees[-1] + 1)  # With many variables, the next even degree is out of reach.
        valley = self._rim(minimum)
        patch, widenings = self._fitted(*_ellipsoid(valley), 2, None), 0
        degrees_to_try = iter([*degrees[1:], *[degrees[-1]] * _MOST_RETRIES])
        while True:
            x = self._probes(patch)
            heights = self._visit(x, patch)
            is_low = (self._found[:, 0] < self._top) & _within(self._x, self._range) & (patch.radii(self._x) < 1.2)
            if patch.radii(self._x[is_low]).max() > 0.97:
                if (widenings := widenings + 1) > _MOST_WIDENINGS:
                    raise InaccurateError("the events hardly limit some combination of the parameters")
                valley = np.concatenate([valley, self._x[is_low]])
                patch = self._fitted(*_ellipsoid(valley), max(patch.degree, degrees[:2][-1]), patch)
                continue
            predicted = patch(x)[:, 0]
            matter = np.minimum(heights, predicted) < self._top / 2
            errors = abs(predicted - heights) / np.sqrt(np.maximum(2 * heights, 1.0))
            accuracy = float(errors[matter].max()) if matter.any() else math.inf
            degree = next((degree for degree in degrees_to_try if degree >= patch.degree), None)
            if accuracy < (_AIM if patch.degree < degrees[-1] else TOLERANCE if degree is None else TOLERANCE / 2):
                return patch, accuracy
            if degree is None:
                raise InaccurateError(f"no polynomial follows it to {TOLERANCE:g} of an error, only to {accuracy:.2g}")
            patch = self._fitted(patch.centre, patch.axes, degree, patch)

    def _rim(self, minimum: Minimum) -> np.ndarray:
        """Walk along each principal axis of a minimum, both ways, to about where the profile reaches the top."""
        covariance, floor = minimum.covariance[:, self.measured], minimum.nll - self._best.nll
        own, origin, errors = covariance[self.measured], minimum.values - self._best.values, minimum.errors
        variances, axes = np.linalg.eigh(own / np.outer(errors[self.measured], errors[self.measured]))
        steps = (axes * np.sqrt(variances)).T * errors[self.measured]
        self._record(origin[self.measured], origin[self._nuisances])
        rim = []
        for step in (*steps, *-steps):
            move, distance = covariance @ inverse(own) @ step, 2.0
            for _ in range(10):
                point = origin + distance * move
                x = np.clip(point[self.measured], *self._range)
                share = (self._record(x, point[self._nuisances]) - floor) / (self._top + 1 - floor)
                if 0.9 < share < 1.5 or (share < 1 and (x != point[self.measured]).any()):
                    break
                distance *= np.clip(max(share, 1e-9) ** (-0.5 if share < 1 else -0.25), 0.4, 1.8)
            rim.append(x)
        return np.array(rim)

    def _fitted(self, centre: np.ndarray, axes: np.ndarray, degree: int, earlier: Patch | None) -> Patch:
        """Fit by least squares, with weights that make an error count by how far it would move an interval's end."""
        empty, size = Patch(centre, axes, degree, np.zeros(0)), len(powers(len(centre), degree))
        missing = max(3 * size - int(np.sum(empty.radii(self._x) <= 1.001)), size // 4)
        self._visit(centre + self._in_ball(missing, len(centre)) @ axes.T, earlier)
        used = (empty.radii(self._x) <= 1.001) & np.isfinite(self._found).all(axis=1)
        heights = np.maximum(self._found[used, :1], 0.5)
        weights = heights**-0.5 * np.minimum(self._top / (2 * heights), 1.0)
        design = _monomials(empty.inner(self._x[used]), degree)
        return Patch(centre, axes, degree, np.linalg.lstsq(design * weights, self._found[used] * weights)[0])

    def _probes(self, patch: Patch) -> np.ndarray:
        """Choose fresh points: some at every height of the polynomial, and its lowest ones on the ellipsoid itself."""
        n, size = len(patch.centre), len(patch.coefficients)
        low = self._x[(self._found[:, 0] < self._top) & (patch.radii(self._x) <= 1)]
        a, b, c = low[self._random.integers(len(low), size=(3, _CANDIDATES))]
        along_valley = a + self._random.uniform(0.05, 0.5, (_CANDIDATES, 1)) * (b - c)
        x = np.concatenate([patch.centre + self._in_ball(_CANDIDATES, n) @ patch.axes.T, along_valley])
        x = x[_within(x, self._range) & (patch.radii(x) <= 1.001)]
        x = x[np.argsort(heights := patch(x)[:, 0])]
        wanted = self._top * self._random.random(10 * n + size // 2) ** 1.5
        chosen = np.searchsorted(np.sort(heights), wanted).clip(max=len(x) - 1)
        on_edge = np.flatnonzero(patch.radii(x) > 0.99)[: 3 * n]
        return np.unique(x[np.concatenate([[0], chosen, on_edge])], axis=0)

    def _in_ball(self, count: int, n: int) -> np.ndarray:
        """Draw points in the unit ball, a fifth of them on its surface, where a polynomial strays most easily."""
        directions = self._random.normal(size=(count, n))
        radii = np.minimum(1.25 * self._random.random((count, 1)) ** (1 / min(n, 2)), 1.0)
        return directions / np.linalg.norm(directions, axis=1, keepdims=True) * radii

    def _visit(self, points: np.ndarray, guide: Patch | None) -> np.ndarray:
        points = points[_within(points, self._hard_range)]
        guesses = guide(points)[:, 1:] if guide else np.zeros((len(points), len(self._nuisances)))
        return np.array([self._record(x, guess) for x, guess in zip(points, guesses, strict=True)])

    def _record(self, x: np.ndarray, guess: np.ndarray) -> float:
        values = self._best.values.copy()
        values[self.measured] += x
        values[self._nuisances] = np.clip(values[self._nuisances] + guess, *self._limits[:, self._nuisances])
        height, values = self._profiled(values)
        self._x = np.vstack([self._x, x])
        self._found = np.vstack([self._found, [height, *(values - self._best.values)[self._nuisances]]])
        return height

    def _profiled(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        """Fit the nuisance parameters by Newton's method, with their second derivatives at the best fit."""
        own, height = self._nuisances, self._likelihood(values) - self._best.nll
        lower, upper = self._limits[:, own]
        for _ in range(8 if len(own) else 0):
            slope, step = self._slope(values, height), np.zeros(len(own))
            moving = ~((values[own] <= lower) & (slope > 0)) & ~((values[own] >= upper) & (slope < 0))
            step[moving] = -np.linalg.solve(self._curvature[np.ix_(moving, moving)], slope[moving])
            for share in (1.0, 0.3, 0.1):
                tried = values.copy()
                tried[own] = np.clip(values[own] + share * step, lower, upper)
                if (gain := height - (self._likelihood(tried) - self._best.nll)) > -1e-6:
                    break
            else:
                break
            values, height = tried, height - gain
            if gain < 0.02 * (1 + height):  # The next step would gain a small part of this.
                break
        return height, values

    def _slope(self, values: np.ndarray, height: float) -> np.ndarray:
        if self._likelihood.gradient is not None:
            return self._likelihood.gradient(values)[self._nuisances]
        slopes = []
        for i, curvature in zip(self._nuisances, np.diag(self._curvature), strict=True):
            moved, step = values.copy(), 0.02 / math.sqrt(curvature)
            moved[i] += (step := step if values[i] + step < self._limits[1, i] else -step)
            slopes.append((self._likelihood(moved) - self._best.nll - height) / step - curvature * step / 2)
        return np.array(slopes)


def inverse(matrix: np.ndarray) -> np.ndarray:
    """Invert a covariance or a curvature whose parameters have very different units."""
    units = np.outer(*[np.sqrt(np.diag(matrix))] * 2)
    return np.linalg.inv(matrix / units) / units


def _within(x: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return np.all((x >= limits[0]) & (x <= limits[1]), axis=1)


def _ellipsoid(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre and axes of a small ellipsoid around the points, by Titterington's reweighting."""
    weights = np.full(len(points), 1 / len(points))
    for _ in range(60):
        centre = weights @ points
        axes = np.linalg.cholesky((weights * (points - centre).T) @ (points - centre))
        squares = np.square(np.linalg.solve(axes, (points - centre).T)).sum(axis=0)
        weights *= (1 + squares) / (1 + points.shape[1])
    return centre, axes * math.sqrt(squares.max()) * _MARGIN
