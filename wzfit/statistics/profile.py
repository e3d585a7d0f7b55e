"""The profile likelihood: -ln L above its lowest value, with some parameters held and the others fitted again."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property

import numpy as np
from scipy import optimize, stats

from wzfit.analysis.errors import covariance_of
from wzfit.analysis.likelihood import Likelihood
from wzfit.statistics.coverage import Coverage
from wzfit.statistics.minimum import Minimum, descend, find_minima

Region = list[tuple[float, float]]  # separate intervals, from left to right

LEVELS = {68: 1.0, 95: float(stats.norm.isf(0.025))}  # per cent, and the standard deviations that they stand for
_NEAR = 3.0  # errors
_FARTHEST = 100.0  # in units of a parameter's scale; an interval that reaches this far has no end


class Profile:
    def __init__(self, likelihood: Likelihood, minima: Sequence[Minimum], extra: np.ndarray | float = 0.0) -> None:
        """``extra`` is a covariance that the likelihood does not know of."""
        self.likelihood, self.minima, self.best, self._extra = likelihood, minima, minima[0], extra
        self._lower: np.ndarray | None = None  # a point below the best minimum, if one was met

    @classmethod
    def of(
        cls, likelihood: Likelihood, start: np.ndarray, extra: Callable[[Minimum], np.ndarray] | None = None
    ) -> Profile:
        """Around the lowest minimum. Tracing the couplings' intervals can meet a lower point, and so search anew."""
        couplings = [i for i, parameter in enumerate(likelihood.parameters) if parameter.is_coupling]
        for _ in range(3):
            minima = find_minima(likelihood, start)
            profile = cls(likelihood, minima, extra(minima[0]) if extra else 0.0)
            for i in couplings * (profile.best.status == "ok"):
                profile.regions(i)
            if profile._lower is None:
                break
            start = profile._lower
        return profile

    @cached_property
    def covariance(self) -> np.ndarray:
        return covariance_of(self.likelihood, self.best) + self._extra

    def __call__(self, held: Mapping[int, float]) -> float:
        """For values by the parameters' positions."""
        return min(self._from(origin, held) for origin in self.minima) / self._inflation(list(held))

    def regions(self, i: int) -> dict[int, Region]:
        """The confidence intervals, by their level in per cent."""
        if i not in self._regions:
            self._regions[i] = {level: self.region(i, sigmas, covering=True) for level, sigmas in LEVELS.items()}
        return self._regions[i]

    def region(self, i: int, sigmas: float, covering: bool = False) -> Region:
        """Where the profile of one parameter is below sigmas²/2. Each minimum under that level has its piece.

        With ``covering``, a coupling's level is raised to where it covers the truth as often as so many sigmas should.
        """
        wilks, pieces = sigmas**2 / 2 * self._inflation([i]), []
        covering &= self.likelihood.parameters[i].is_coupling and self.best.status == "ok"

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
        """The other minima inside the couplings' joint region of 95% confidence."""
        couplings = [i for i, parameter in enumerate(self.likelihood.parameters) if parameter.is_coupling]
        height = stats.chi2.isf(0.05, len(couplings)) / 2 * self._inflation(couplings) if couplings else 0.0
        return [minimum for minimum in self.minima[1:] if minimum.nll - self.best.nll < height]

    @cached_property
    def _regions(self) -> dict[int, dict[int, Region]]:
        return {}

    @cached_property
    def _coverage(self) -> Coverage:
        return Coverage(self.likelihood, self.minima)

    def _inflation(self, positions: list[int]) -> float:
        """Where the variance is not that from the likelihood's curvature, heights are scaled to match."""
        return float(np.mean((np.diag(self.covariance).clip(1e-300) / (self.best.errors**2).clip(1e-300))[positions]))

    def _refitted(self, origin: Minimum, held: Mapping[int, float]) -> np.ndarray:
        positions, values = list(held), origin.values.copy()
        free = [i for i in range(len(values)) if i not in held]
        if free and origin.status == "ok":  # to where the correlations point, within reason
            block = np.linalg.pinv(origin.covariance[np.ix_(positions, positions)])
            moves = origin.covariance[:, positions] @ block @ (list(held.values()) - values[positions])
            values += np.clip(moves, -4 * origin.errors, 4 * origin.errors)
        values[positions] = list(held.values())
        if not free:
            return values
        # One wild step of M_W or Γ_W would have every event integrated again, so they are first kept near.
        likelihood, steps = self.likelihood, np.nan_to_num(origin.errors)
        near = {
            i: _NEAR * steps[i] for i in free if likelihood.names[i] in ("m_w", "gamma_w") and origin.status == "ok"
        }
        found = np.array(descend(likelihood, values, free, steps, near).values)
        if any(abs(found[i] - values[i]) > 0.8 * reach for i, reach in near.items()):
            found = np.array(descend(likelihood, found, free, steps).values)
        return found

    def _from(self, origin: Minimum, held: Mapping[int, float]) -> float:
        values = self._refitted(origin, held)
        height = self.likelihood(values) - self.best.nll
        if height < -0.02:
            self._lower = values
        return height

    def _end(self, origin: Minimum, i: int, height: float, side: int) -> float:
        """Where the profile first reaches ``height`` on one side. Its square root is nearly linear in the distance."""
        parameter, centre, floor = self.likelihood.parameters[i], origin.values[i], origin.nll - self.best.nll
        limit = parameter.limits[side > 0]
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
                return 0.0 if limit == 0 else side * math.inf  # only a yield really ends at its limit
            near, far = far, min(far * min(1 / max(share(far), 1e-9), 1.5 if share(far) > 0.1 else 10), room)
        if near:  # the profile has turned out not to be a parabola, so take its slope from the last two points
            slope = (share(far) - share(near)) / (far - near)
            return centre + side * min(far + np.clip((1 - share(far)) / slope, -far / 10, far / 10), room)
        return centre + side * min(far / share(far), room)
