"""How far the profile likelihood of a coupling must rise for its interval to cover.

The rate is quadratic in the couplings, so Wilks' theorem fails unless the errors are small: a second solution can fit
a fluctuation better. In the Gaussian limit, -2 ln L = |y - ψ(δ)|², where ψ is quadratic in the couplings δ and the
data y scatter around ψ(truth) with unit variance. Toys of that model are cheap, and give the distribution of the
likelihood ratio at any point. That is Neyman's construction, with the other couplings at their profiled values; see
Bernlochner, Fry, Menary and Persson, "Cover your bases", arXiv:2207.01350.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import linalg, spatial, stats

from wzfit.statistics.minimum import scattered
from wzfit.statistics.objective import Minimum, Objective

_TOYS = 512
_STEPS = 8  # Each toy takes this many steps of Levenberg and Marquardt's method.
_REACH = (0.5, 20.0)  # The toys' searches start between these distances from the truth, in errors.


class Coverage:
    """Here δ is the couplings' distance from the best fit, in units of ``_units``, and ψ = B δ + δᵀ Q δ."""

    def __init__(self, likelihood: Objective, minima: Sequence[Minimum]) -> None:
        self._likelihood, self._best = likelihood, minima[0]
        self._couplings = [i for i, parameter in enumerate(likelihood.parameters) if parameter.is_coupling]
        room = abs(np.array([parameter.limits for parameter in likelihood.parameters]).T - self._best.values)
        self._units = np.minimum(self._best.errors, np.maximum(room.min(axis=0), 0.01 * self._best.errors))
        self._minima = np.array([self._delta(minimum.values) for minimum in minima])

    def excess(self, i: int, values: np.ndarray, sigmas: float) -> float:
        """Return the factor ≥ 1 by which parameter i needs a higher level than Wilks' if ``values`` are true."""
        held, truth = self._couplings.index(i), self._delta(values)
        free = np.arange(len(truth)) != held
        (expected,), (tangents,) = self._surface(truth[None])
        noise, offsets = self._draws
        data, starts = expected + noise, np.concatenate([self._minima, truth + offsets[len(self._minima) :]])
        at_truth, constrained = self._fit(data, np.where(free, starts, truth), free, truth[None])
        lowest, _ = self._fit(data, starts, np.ones_like(free), constrained)
        # The same toys on the tangent plane follow Wilks, so dividing by their quantile cancels most of the scatter.
        normal = np.linalg.qr(np.column_stack([tangents[:, free], tangents[:, held]]))[0][:, -1]
        curved, flat = np.quantile([at_truth - lowest, (noise @ normal) ** 2], stats.chi2.cdf(sigmas**2, 1), axis=1)
        return max(float(curved / flat), 1.0)

    def _delta(self, values: np.ndarray) -> np.ndarray:
        return (values - self._best.values)[self._couplings] / self._units[self._couplings]

    @cached_property
    def _draws(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each toy's noise, and where its search starts from the truth."""
        m, n = self._coefficients[0].shape
        u = stats.qmc.Sobol(m + n + 1, seed=0).random(_TOYS)
        units = self._units[self._couplings]
        shape = np.linalg.cholesky(self._best.covariance[np.ix_(self._couplings, self._couplings)]) / units[:, None]
        return stats.norm.ppf(u[:, 1 : m + 1]), scattered(np.delete(u, slice(1, m + 1), axis=1), _REACH) @ shape.T

    @cached_property
    def _coefficients(self) -> tuple[np.ndarray, np.ndarray]:
        """Return B and Q, from the information in each monomial of δ with the other parameters profiled."""
        n, size = len(self._couplings), len(self._units)
        pairs = list(itertools.combinations_with_replacement(range(n), 2))
        own, others = np.eye(size)[self._couplings], np.delete(np.eye(size), self._couplings, axis=0)
        design = np.array([*np.eye(n), *(np.eye(n)[j] + np.eye(n)[k] if j != k else -np.eye(n)[j] for j, k in pairs)])
        monomials = np.column_stack([design, *(design[:, j] * design[:, k] for j, k in pairs)])
        moves = np.concatenate([design @ own, 0.01 * others]) * self._units
        solve = np.linalg.inv(linalg.block_diag(monomials, 0.01 * np.eye(len(others))))
        changes = (solve @ response for response in self._likelihood.responses(self._best.values, moves))
        linear = np.concatenate([own, np.zeros((len(pairs), size)), others]) * self._units
        information = sum((x @ x.T for x in changes), linear @ self._likelihood.constraints.precision @ linear.T)
        m = len(design)
        mixed = information[:m, m:]
        strengths, axes = np.linalg.eigh(information[:m, :m] - mixed @ np.linalg.pinv(information[m:, m:]) @ mixed.T)
        root, quadratic = (axes * np.sqrt(strengths.clip(0))).T[::-1], np.zeros((m, n, n))
        quadratic[:, *np.transpose(pairs)] = root[:, n:]
        return root[:, :n], (quadratic + quadratic.transpose(0, 2, 1)) / 2

    def _surface(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return ψ and its Jacobian."""
        linear, quadratic = self._coefficients
        bent = np.tensordot(points, quadratic, (1, 2))
        return np.einsum("tmn,tn->tm", linear + bent, points), linear + 2 * bent

    def _fit(
        self, data: np.ndarray, starts: np.ndarray, free: np.ndarray, known: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each toy's lowest |y - ψ|² and its place. Each descends again from the best point that any found."""
        found = np.concatenate([known, self._descend(data, starts, free)[1]])
        nearest = spatial.distance.cdist(data, self._surface(found)[0], "sqeuclidean").argmin(axis=1)
        return self._descend(data, found[nearest], free)

    def _descend(self, data: np.ndarray, points: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points, damping, (expected, tangents) = points.copy(), np.full(len(data), 0.1), self._surface(points)
        heights = np.square(data - expected).sum(axis=1)
        for _ in range(_STEPS if free.any() else 0):
            moving, tried = tangents[..., free].transpose(0, 2, 1), points.copy()
            curvature = moving @ moving.transpose(0, 2, 1) + damping[:, None, None] * np.eye(free.sum())
            tried[:, free] += np.linalg.solve(curvature, moving @ (data - expected)[..., None])[..., 0]
            there = self._surface(tried)
            new = np.square(data - there[0]).sum(axis=1)
            better = new < heights
            for kept, fresh in zip((points, expected, tangents, heights), (tried, *there, new), strict=True):
                kept[better] = fresh[better]
            damping *= np.where(better, 0.5, 6.0)
        return heights, points
