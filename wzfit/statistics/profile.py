"""The profile likelihood: -ln L above its lowest value, with some parameters held and the others fitted again."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property

import numpy as np
from scipy import optimize, stats

from wzfit.physics.parameters import PEAK
from wzfit.statistics.coverage import Coverage
from wzfit.statistics.descent import descend
from wzfit.statistics.minimum import find_minima
from wzfit.statistics.objective import Minimum, Objective

Region = list[tuple[float, float]]  # A region consists of separate intervals, from left to right.

LEVELS = {68: 1.0, 95: float(stats.norm.isf(0.025))}  # Each level, in per cent, stands for so many standard deviations.
_NEAR = 3.0  # A refit first keeps M_W and Γ_W within so many errors.
_FARTHEST = 100.0  # An interval that reaches this far, in units of its parameter's scale, has no end.


class Profile[L: Objective]:
    def __init__(self, likelihood: L, minima: Sequence[Minimum], extra: np.ndarray | float = 0.0) -> None:
        """``extra`` is a covariance that the likelihood does not know of."""
        self.likelihood, self.minima, self.best, self._extra = likelihood, minima, minima[0], extra
        self._lower: np.ndarray | None = None  # This is a point below the best minimum, if one was met.
        self._regions: dict[int, dict[int, Region]] = {}

    @classmethod
    def of(cls, likelihood: L, start: np.ndarray, extra: Callable[[Minimum], np.ndarray] | None = None) -> Profile[L]:
        """Find the lowest minimum. If tracing the couplings' intervals meets a lower point, search again from there."""
        couplings = [i for i, parameter in enumerate(likelihood.parameters) if parameter.is_coupling]
        for _ in range(3):
            minima = find_minima(likelihood, start)
            profile = cls(likelihood, minima, extra(minima[0]) if extra else 0.0)
            if profile.best.is_valid:
                for i in couplings:
                    profile.regions(i)
            if profile._lower is None:
                break
            start = profile._lower
        return profile

    @cached_property
    def covariance(self) -> np.ndarray:
        return self.likelihood.covariance(self.best) + self._extra

    def __call__(self, held: Mapping[int, float]) -> float:
        """Return the height with some parameters held. ``held`` has their values by their positions."""
        return min(self._from(origin, held) for origin in self.minima) / self._inflation(held)

    def regions(self, i: int) -> dict[int, Region]:
        """Return the confidence intervals, by their level in per cent.

        Those of a systematic parameter follow from its error alone, which spares a fit with many of them its refits.
        """
        if i not in self._regions:
            is_systematic = self.likelihood.parameters[i].systematic
            self._regions[i] = {
                level: self._gaussian_region(i, sigmas) if is_systematic else self.region(i, sigmas, covering=True)
                for level, sigmas in LEVELS.items()
            }
        return self._regions[i]

    def region(self, i: int, sigmas: float, covering: bool = False) -> Region:
        """Return where the profile of one parameter is below sigmas²/2. Each minimum under that level has its piece.

        With ``covering``, a coupling's level is raised to where it covers the truth as often as so many sigmas should.
        """
        wilks, pieces = sigmas**2 / 2 * self._inflation({i: self.best.values[i]}), []
        parameter = self.likelihood.parameters[i]
        covering &= parameter.is_coupling and not parameter.is_linear and self.best.is_valid

        def height_at(values: np.ndarray) -> float:
            return wilks * self._coverage.excess(i, values, sigmas) if covering else wilks

        def end(origin: Minimum, height: float, side: int) -> float:
            found = self._end(origin, i, height, side)
            if covering and math.isfinite(found):
                there = height_at(min((self._refitted(m, {i: found}) for m in self.minima), key=self.likelihood))
                if abs(there / height - 1) > 0.03 and there > origin.nll - self.best.nll:
                    found = self._end(origin, i, there, side)
            return float(found)

        for origin in self.minima:
            if origin.nll - self.best.nll < (height := height_at(origin.values)):
                pieces.append((end(origin, height, -1), end(origin, height, +1)))
        joined: Region = []
        for lower, upper in sorted(pieces):
            if joined and lower <= joined[-1][1]:
                lower, upper = joined[-1][0], max(upper, joined.pop()[1])
            joined.append((lower, upper))
        return joined

    def rivals(self) -> list[Minimum]:
        """Return the other minima inside the couplings' joint region of 95% confidence."""
        couplings = [i for i, parameter in enumerate(self.likelihood.parameters) if parameter.is_coupling]
        height = stats.chi2.isf(0.05, len(couplings)) / 2 if couplings else 0.0
        return [
            minimum
            for minimum in self.minima[1:]
            if minimum.nll - self.best.nll < height * self._inflation({i: minimum.values[i] for i in couplings})
        ]

    @cached_property
    def _coverage(self) -> Coverage:
        return Coverage(self.likelihood, self.minima)

    def _gaussian_region(self, i: int, sigmas: float) -> Region:
        value, reach = float(self.best.values[i]), sigmas * math.sqrt(self.covariance[i, i])
        can_vanish = self.likelihood.parameters[i].limits[0] == 0
        return [(max(value - reach, 0.0) if can_vanish else value - reach, value + reach)]

    def _inflation(self, held: Mapping[int, float]) -> float:
        """Return the factor by which the variance exceeds that from the curvature, in the direction of ``held``.

        With the distance d of the held parameters from the best fit, their covariance V and their covariance C from
        the curvature alone, it is dᵀC⁻¹d / dᵀV⁻¹d. Dividing by it turns the parabola dᵀC⁻¹d/2 into dᵀV⁻¹d/2.
        """
        positions = list(held)
        block, errors = np.ix_(positions, positions), self.best.errors[positions]
        if not (positions and np.all(errors > 0) and np.isfinite(self.covariance[block]).all()):
            return 1.0
        distance = (list(held.values()) - self.best.values[positions]) / errors
        if not distance.any():
            distance = np.ones(len(positions))
        bare, full = (
            distance @ np.linalg.pinv(covariance[block] / np.outer(errors, errors)) @ distance
            for covariance in (self.best.covariance, self.covariance)
        )
        return float(bare / full) if bare > 0 and full > 0 else 1.0

    def _refitted(self, origin: Minimum, held: Mapping[int, float]) -> np.ndarray:
        positions, values = list(held), origin.values.copy()
        free = [i for i in range(len(values)) if i not in held]
        if free and origin.is_valid:  # The others start where the correlations point, within reason.
            block = np.linalg.pinv(origin.covariance[np.ix_(positions, positions)])
            moves = origin.covariance[:, positions] @ block @ (list(held.values()) - values[positions])
            values += np.clip(moves, -4 * origin.errors, 4 * origin.errors)
        values[positions] = list(held.values())
        if not free:
            return values
        # One wild step of M_W or Γ_W would have every event integrated again, so they are first kept near.
        likelihood, steps = self.likelihood, np.nan_to_num(origin.errors)
        near = {i: _NEAR * steps[i] for i in free if likelihood.names[i] in PEAK and origin.is_valid}
        found = descend(likelihood, values, free, steps, near)
        if any(abs(found[i] - values[i]) > 0.8 * reach for i, reach in near.items()):
            found = descend(likelihood, found, free, steps)
        return found

    def _from(self, origin: Minimum, held: Mapping[int, float]) -> float:
        values = self._refitted(origin, held)
        height = self.likelihood(values) - self.best.nll
        if height < -0.02:
            self._lower = values
        return height

    def _end(self, origin: Minimum, i: int, height: float, side: int) -> float:
        """Find where the profile first reaches ``height`` on one side. Its root is nearly linear in the distance."""
        parameter, centre, floor = self.likelihood.parameters[i], origin.values[i], origin.nll - self.best.nll
        limit = parameter.limits[1] if side > 0 else parameter.limits[0]
        room = min(abs(limit - centre), _FARTHEST * parameter.scale)

        @cache
        def share(distance: float) -> float:
            rise = self._from(origin, {i: centre + side * distance}) - floor if distance else 0.0
            return math.sqrt(max(rise, 0.0) / (height - floor))

        near, far = 0.0, min(max(origin.errors[i], 1e-6 * parameter.scale) * math.sqrt(2 * (height - floor)), room)
        while abs(share(far) - 1) > 0.02:
            if share(far) > 1:
                return centre + side * optimize.brentq(lambda d: share(d) - 1, near, far, xtol=1e-3 * far)
            if far == room:
                return 0.0 if limit == 0 else side * math.inf  # Only a yield really ends at its limit.
            near, far = far, min(far * min(1 / max(share(far), 1e-9), 1.5 if share(far) > 0.1 else 10), room)
        if near:  # The profile is not a parabola, so its slope is taken from the last two points.
            slope = (share(far) - share(near)) / (far - near)
            return centre + side * min(far + np.clip((1 - share(far)) / slope, -far / 10, far / 10), room)
        return centre + side * min(far / share(far), room)
