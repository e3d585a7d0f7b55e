"""A differential cross-section as a function of its parameters: integrated once a window, then only contracted."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wzfit.analyser import normalisation
from wzfit.analyser.event_integrals import integrate_events
from wzfit.analyser.expansion import Expansion, Window
from wzfit.analyser.rule import Rule
from wzfit.analyser.store import cache, fingerprint
from wzfit.generator.observed import generator_of
from wzfit.physics.tabulation import Grid
from wzfit.variables.acceptance import Box
from wzfit.variables.measurement import Measurement

_MOST_POINTS = 2**23  # of a normalisation at the default accuracy
_STEP = 1e-5  # of the differences that give the derivatives of the basis, a polynomial


@dataclass(frozen=True)
class Density:
    """A table has shape (rows, masses, widths, monomials). ``values`` are those of ``expansion.names``.

    Another ``seed`` gives an independent set of integration nodes.
    """

    measurement: Measurement
    expansion: Expansion
    seed: int = 0

    @cached_property
    def rule(self) -> Rule:
        return Rule.of(self.measurement, self.expansion.accuracy * self.expansion.narrowness**2)

    def event_table(self, events: np.ndarray, window: Window, keep: bool = True) -> np.ndarray:
        """dσ/dφ of (n, observables), whatever the acceptance. Pass ``keep=False`` for events that are used once."""

        def integrate(grid: Grid) -> np.ndarray:
            if not np.isfinite(events).all():
                row, column = np.argwhere(~np.isfinite(events))[0]
                raise ValueError(
                    f"{self.measurement.variables.observables[column]} of row {row} is {events[row, column]}."
                )
            cache.check_room(8 * len(events) * len(grid.masses) * self.expansion.n_monomials)
            cache.events_integrated += len(events)
            return integrate_events(self.measurement, self.rule, grid, events, self.seed)

        return self._table(self._key(events) if keep else None, integrate, window)

    def narrow_down(self, events: np.ndarray, kept: np.ndarray, window: Window) -> None:
        """Hand the integrals of ``events`` on to ``events[kept]``, so that these are not integrated again."""
        for needed in {window, _inwards(window)}:
            key = (self._key(events), needed)
            table = cache.get(key, lambda: self.event_table(events, needed, keep=False))  # noqa: B023
            cache.discard(key)
            cache.put((self._key(events[kept]), needed), table[kept])

    def rate_table(self, window: Window) -> np.ndarray:
        """σ inside the acceptance, in blocks that add up to it."""
        return self._table((self, "rate"), lambda grid: normalisation.cross_sections(*self._sobol(grid)), window)

    def histogram_table(self, edges: dict[str, np.ndarray], window: Window) -> np.ndarray:
        key = (self, *((name, fingerprint(axis)) for name, axis in edges.items()))
        return self._table(key, lambda grid: normalisation.histogram(*self._sobol(grid), edges), window)

    def basis(self, values: np.ndarray, window: Window) -> np.ndarray:
        return self.expansion.basis(values, self.expansion.ranges(window), self.expansion.sizes(window))

    def basis_and_gradient(self, values: np.ndarray, window: Window) -> np.ndarray:
        """(coefficients, 1 + parameters)."""
        steps = _STEP * np.eye(len(values))
        slopes = ((self.basis(values + h, window) - self.basis(values - h, window)) / (2 * _STEP) for h in steps)
        return np.column_stack([self.basis(values, window), *slopes])

    def differential(self, events: np.ndarray, values: np.ndarray) -> np.ndarray:
        """dσ/dφ, whatever the acceptance."""
        window = self.expansion.window(values)
        return flat(self.event_table(events, window)) @ self.basis(values, window)

    def cross_section(self, values: np.ndarray) -> float:
        window = self.expansion.window(values)
        return float(flat(self.rate_table(window)).sum(axis=0) @ self.basis(values, window))

    def log_gradients(self, table: np.ndarray, values: np.ndarray) -> np.ndarray:
        """∂ ln(row)/∂values for each row of a table; zero for a row that vanishes."""
        rows = flat(table) @ self.basis_and_gradient(values, self.expansion.window(values))
        return np.divide(rows[:, 1:], rows[:, :1], out=np.zeros_like(rows[:, 1:]), where=rows[:, :1] != 0)

    def scores(self, events: np.ndarray, values: np.ndarray, keep: bool = True) -> np.ndarray:
        """∂ ln p/∂values of the normalised density, with shape (events, parameters)."""
        window = self.expansion.window(values)
        rate = self.rate_table(window).sum(axis=0, keepdims=True)
        return self.log_gradients(self.event_table(events, window, keep), values) - self.log_gradients(rate, values)

    def sample(self, n: int, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """(n, observables), drawn from the exact rate and not from its expansion."""
        self.expansion.window(values)
        m_w, gamma_w, monomials = self.expansion.at(values)
        return generator_of(self.measurement, m_w, gamma_w, tuple(monomials)).generate(n, random).rows.T

    def within(self, box: Box) -> Density:
        """The same density in the part of its acceptance that lies in ``box``."""
        pairs = zip(box, self.measurement.acceptance.box, strict=True)
        common = tuple((float(max(a[0], b[0])), float(min(a[1], b[1]))) for a, b in pairs)
        return replace(self, measurement=self.measurement.within(common))

    def _key(self, events: np.ndarray) -> Hashable:
        return self.measurement.without_acceptance, self.expansion, self.seed, fingerprint(events)

    def _sobol(self, grid: Grid) -> tuple[Measurement, Grid, int, int, int]:
        """The edges of an acceptance slow the convergence, so they get more points."""
        n_points: float = self.measurement.variables.normalisation_points
        if not self.measurement.accepts_everything:
            n_points = min(4 * n_points, _MOST_POINTS)
        n_points *= 2.0 ** round(math.log2(self.expansion.accuracy))
        return self.measurement, grid, int(n_points), self.rule.amplitudes, self.seed

    def _table(self, key: Hashable | None, integrate: Callable[[Grid], np.ndarray], window: Window) -> np.ndarray:
        def remembered(name: Hashable, make: Callable[[], np.ndarray]) -> np.ndarray:
            return make() if key is None else cache.get((key, name), make)

        def series(window: Window) -> np.ndarray:
            def make() -> np.ndarray:
                values = integrate(self.expansion.grid(window))
                if not np.isfinite(values).all():
                    raise FloatingPointError(
                        f"The integral of row {np.argwhere(~np.isfinite(values))[0, 0]} is not finite."
                    )
                return self.expansion.coefficients(values, window)

            return remembered(window, make)

        if window[0] == 0:
            return series(window)
        side = 1 if window[0] > 0 else -1
        return remembered(
            ("stitched", window), lambda: Expansion.stitched(series(window), series(_inwards(window)), side)
        )


def flat(table: np.ndarray) -> np.ndarray:
    return table.reshape(len(table), math.prod(table.shape[1:]))


def _inwards(window: Window) -> Window:
    return window[0] - (window[0] > 0) + (window[0] < 0), window[1]
