"""All the minima of a likelihood that matter.

The rate is quadratic in the couplings, so the likelihood can have several. They are found by the topographical method
of Törn and Viitanen: of points spread over the couplings, each that lies below its neighbours starts a local search.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from scipy import spatial, stats

from wzfit.statistics.descent import descend, minimise
from wzfit.statistics.objective import Minimum, Objective

__all__ = ["Minimum", "find_minima", "minimise", "scattered"]

_REACH = (0.01, 10.0)  # These are the least and greatest distance of a trial point, in units of a coupling's scale.
_RELEVANT = 12.0  # A minimum that lies higher than this above the best one is in no interval or contour.


def find_minima(likelihood: Objective, start: np.ndarray) -> list[Minimum]:
    """Return the lowest minimum, and then any others that come near it."""
    minima = [minimise(likelihood, start)]
    couplings = [i for i, parameter in enumerate(likelihood.parameters) if parameter.is_coupling]
    if all(likelihood.parameters[i].is_linear for i in couplings):
        return minima
    lowest, highest = np.array([likelihood.parameters[i].limits for i in couplings]).T
    scales = np.minimum([likelihood.parameters[i].scale for i in couplings], (highest - lowest) / _REACH[1])

    def moved(origin: Minimum, point: np.ndarray) -> np.ndarray:
        values = origin.values.copy()
        values[couplings] = np.clip(point, lowest, highest)
        return values

    def explore(origin: Minimum, points: list[np.ndarray]) -> None:
        for point in points:
            found = descend(likelihood, moved(origin, point), couplings)
            # The other parameters are held here. Freeing them gains an amount that grows with the sample.
            promising = likelihood(found) < minima[0].nll + _RELEVANT + 0.01 * likelihood.n_effective
            if promising and not any(_same(found, known, couplings) for known in minima):
                _add(minima, minimise(likelihood, found))

    first = minima[0]
    searched: list[Minimum] = []
    explore(first, _below_neighbours(lambda point: likelihood(moved(first, point)), scales))
    # A second minimum close by lies along a shallow direction of the first, where scattered points can miss it.
    while len(searched) < 4 and (origin := next((m for m in minima if m not in searched), None)):
        searched.append(origin)
        if origin.is_valid and origin.nll < minima[0].nll + _RELEVANT:
            height = lambda point, origin=origin: likelihood(moved(origin, point))  # noqa: E731
            explore(origin, _dips_along_axes(height, origin, couplings, scales))
    return [minima[0], *(m for m in minima[1:] if m.is_valid and m.nll < minima[0].nll + _RELEVANT)]


def _add(minima: list[Minimum], found: Minimum) -> None:
    twins = [known for known in minima if _same(found.values, known, range(len(found.values)))]
    if not twins and (found.is_valid or found.nll < minima[0].nll - 0.01):
        minima.append(found)
        # A search that failed on the way to a minimum is no rival to it.
        minima.sort(key=lambda minimum: minimum.nll if minimum.is_valid else minimum.nll + 0.01)


def _same(values: np.ndarray, known: Minimum, positions: Sequence[int]) -> bool:
    return known.is_valid and bool(np.all((abs(values - known.values) <= 0.2 * known.errors)[list(positions)]))


def scattered(u: np.ndarray, reach: tuple[float, float]) -> np.ndarray:
    """Turn uniform numbers into points in all directions. The first sets the logarithm of the distance."""
    directions = stats.norm.ppf(u[:, 1:])
    return directions / np.linalg.norm(directions, axis=1, keepdims=True) * reach[0] * (reach[1] / reach[0]) ** u[:, :1]


def _below_neighbours(height: Callable[[np.ndarray], float], scales: np.ndarray) -> list[np.ndarray]:
    n = len(scales)
    points = scattered(stats.qmc.Sobol(n + 1, seed=0).random_base2(min(5 + n, 10)), _REACH)
    heights = np.array([height(point * scales) for point in points])
    _, neighbours = spatial.KDTree(points).query(points, 2 * n + 1)
    lowest = np.flatnonzero(heights <= heights[neighbours].min(axis=1))
    return list(scales * points[lowest[np.argsort(heights[lowest])][: 3 * n + 1]])


def _dips_along_axes(
    height: Callable[[np.ndarray], float], origin: Minimum, couplings: list[int], scales: np.ndarray
) -> list[np.ndarray]:
    """Return the points where the height stops rising along a principal axis of the minimum."""
    variances, axes = np.linalg.eigh(origin.covariance[np.ix_(couplings, couplings)] / np.outer(scales, scales))
    dips = []
    for variance, axis in zip(np.tile(variances, 2), np.concatenate([axes.T, -axes.T]), strict=True):
        distances = np.geomspace(np.clip(np.sqrt(abs(variance)) / 2, 1e-4, 0.1), _REACH[1] / 2, 24)
        points = origin.values[couplings] + scales * axis * distances[:, None]
        heights = np.array([height(point) for point in points])
        # The valley may curve away from the axis, so a shoulder counts too.
        slopes = np.diff(heights) / np.diff(distances)
        flattest = (slopes[1:-1] < slopes[:-2]) & (slopes[1:-1] <= slopes[2:])
        dips += list(points[3:][flattest][:1])
    return dips
