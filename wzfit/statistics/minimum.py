"""Minima of a likelihood, by iminuit.

The rate is quadratic in the couplings, so the likelihood can have several. They are found by the topographical method
of Törn and Viitanen: of points spread over the couplings, each that lies below its neighbours starts a local search.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from iminuit import Minuit
from scipy import spatial, stats

from wzfit.analysis.likelihood import Likelihood

_REACH = (0.01, 10.0)  # the smallest and largest distance of a trial point, in units of a coupling's scale
_RELEVANT = 12.0  # a minimum that lies higher than this above the best one is in no interval or contour
_FEWEST_EFFECTIVE_EVENTS = 20  # with fewer, the weights' own scatter is not known well enough for an error


@dataclass(frozen=True, eq=False)
class Minimum:
    """``covariance`` is the inverse of the second derivatives, and zero for a parameter that was held."""

    values: np.ndarray
    nll: float
    covariance: np.ndarray
    status: str  # "ok", or why it is not valid

    @property
    def errors(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance))


def descend(
    likelihood: Likelihood,
    start: np.ndarray,
    free: Collection[int],
    steps: np.ndarray | None = None,
    within: Mapping[int, float] | None = None,
) -> Minuit:
    """Migrad from ``start``, for the parameters at the positions ``free``. With ``steps``, quickly and no errors.

    ``within`` says how far from the start some parameters may go.
    """
    parameters = likelihood.parameters
    minuit = Minuit(likelihood.__call__, np.clip(start, *np.array([p.limits for p in parameters]).T))
    minuit.errordef, minuit.tol, minuit.strategy = Minuit.LIKELIHOOD, *((0.01, 1) if steps is None else (0.1, 0))
    guesses = np.array([p.step_for(likelihood.n_effective) for p in parameters])
    minuit.errors = guesses if steps is None else np.where(steps > 0, steps, guesses)
    minuit.limits = [parameter.limits for parameter in parameters]
    for i, reach in (within or {}).items():
        (lower, upper), value = parameters[i].limits, minuit.values[i]
        minuit.limits[i] = max(lower, value - reach), min(upper, value + reach)
    minuit.fixed = [i not in free for i in range(len(parameters))]
    return minuit.migrad()


def minimise(likelihood: Likelihood, start: np.ndarray, free: Collection[int] | None = None) -> Minimum:
    """The minimum that lies downhill of ``start``."""
    free = range(len(start)) if free is None else free
    minuit = descend(likelihood, start, free).hesse()
    covariance = np.full((len(start),) * 2, np.nan) if minuit.covariance is None else np.array(minuit.covariance)
    return Minimum(np.array(minuit.values), minuit.fval, covariance, _status(likelihood, minuit, free))


def find_minima(likelihood: Likelihood, start: np.ndarray) -> list[Minimum]:
    """The lowest minimum, then any others that come near it."""
    minima = [minimise(likelihood, start)]
    couplings = [i for i, parameter in enumerate(likelihood.parameters) if parameter.is_coupling]
    if not couplings:
        return minima
    lowest, highest = np.array([likelihood.parameters[i].limits for i in couplings]).T
    scales = np.minimum([likelihood.parameters[i].scale for i in couplings], (highest - lowest) / _REACH[1])

    def moved(origin: Minimum, point: np.ndarray) -> np.ndarray:
        values = origin.values.copy()
        values[couplings] = np.clip(point, lowest, highest)
        return values

    def explore(origin: Minimum, points: list[np.ndarray]) -> None:
        for point in points:
            found = descend(likelihood, moved(origin, point), couplings, np.zeros(len(start)))
            # The other parameters are held here. Freeing them gains an amount that grows with the sample.
            promising = found.fval < minima[0].nll + _RELEVANT + 0.01 * likelihood.n_effective
            if promising and not any(_same(np.array(found.values), known, couplings) for known in minima):
                _add(minima, minimise(likelihood, np.array(found.values)))

    first = minima[0]
    searched: list[Minimum] = []
    explore(first, _below_neighbours(lambda point: likelihood(moved(first, point)), scales))
    # A second minimum close by lies along a shallow direction of the first, where scattered points can miss it.
    while len(searched) < 4 and (origin := next((m for m in minima if m not in searched), None)):
        searched.append(origin)
        if origin.status == "ok" and origin.nll < minima[0].nll + _RELEVANT:
            height = lambda point, origin=origin: likelihood(moved(origin, point))  # noqa: E731
            explore(origin, _dips_along_axes(height, origin, couplings, scales))
    return [minima[0], *(m for m in minima[1:] if m.status == "ok" and m.nll < minima[0].nll + _RELEVANT)]


def _add(minima: list[Minimum], found: Minimum) -> None:
    twins = [known for known in minima if _same(found.values, known, range(len(found.values)))]
    if not twins and (found.status == "ok" or found.nll < minima[0].nll - 0.01):
        minima.append(found)
        # A search that failed on the way to a minimum is no rival to it.
        minima.sort(key=lambda minimum: minimum.nll + 0.01 * (minimum.status != "ok"))


def _same(values: np.ndarray, known: Minimum, positions: Sequence[int]) -> bool:
    return known.status == "ok" and bool(np.all((abs(values - known.values) <= 0.2 * known.errors)[list(positions)]))


def scattered(u: np.ndarray, reach: tuple[float, float]) -> np.ndarray:
    """Points in all directions, evenly in the logarithm of their distance. That takes the first uniform number."""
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
    """Where the height stops rising along a principal axis of the minimum."""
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


def _status(likelihood: Likelihood, minuit: Minuit, free: Collection[int]) -> str:
    values = np.array(minuit.values)
    if likelihood.is_weighted and likelihood.n_effective < _FEWEST_EFFECTIVE_EVENTS:
        return (
            f"the weights leave {likelihood.n_effective:.3g} effective events, and an error needs "
            f"{_FEWEST_EFFECTIVE_EVENTS}. Look at the largest weights"
        )
    for i in free:
        parameter = likelihood.parameters[i]
        ends = [end for end in parameter.limits if end != 0]  # a yield may well vanish
        if any(abs(values[i] - end) < minuit.errors[i] / 2 for end in ends):
            if parameter.limited_by_simulation:
                return f"{parameter.name} goes further than the simulation bears. Simulate nearer to the data, or more"
            return f"{parameter.name} is at the end of its range"
    if not minuit.valid:
        return "no minimum was found"
    if not minuit.accurate:
        return "the errors are not reliable"
    if empty := sum(int(np.sum(~(term.densities(values) > 0))) for term in likelihood.terms):
        return f"{empty} events have no density at the minimum"
    return "ok"
