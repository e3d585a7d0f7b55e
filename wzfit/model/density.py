"""A differential cross-section as a function of its parameters: integrated once a window, then only contracted."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wzfit.effects.base import MomentumEffect
from wzfit.effects.measurement import Measurement
from wzfit.generator.observed import generator_of, phase_space_of
from wzfit.generator.weighted import BATCH
from wzfit.integrate import normalisation
from wzfit.integrate.event_integrals import Effort, integrate_events, placements
from wzfit.integrate.expansion import Expansion, Window
from wzfit.physics.tabulation import Grid, rates_at
from wzfit.storage.cache import cache, fingerprint
from wzfit.variables.acceptance import Box

_MOST_POINTS = 2**22  # A normalisation at the default accuracy takes no more points than this.
_MOST_REFINED = 2**25
_WORTH_COMPILING = 200_000  # NumPy generates this many events in the time that XLA takes to compile.
_MOST_NEGATIVE = 0.5  # This limits the negative share of a linear rate, in units of 1/√n for n generated events.
_STEP = 1e-5  # The basis is smooth, so differences over this step give its derivatives.


@dataclass(frozen=True)
class Density:
    """A table has shape (rows, masses, widths, depth). ``values`` are those of ``expansion.names``.

    Another ``seed`` gives an independent set of integration nodes. ``refinement`` multiplies the points of the
    normalisation, up to a limit.
    """

    measurement: Measurement
    expansion: Expansion
    seed: int = 0
    refinement: int = 1

    def event_table(self, events: np.ndarray, window: Window, keep: bool = True, digest: Hashable = None) -> np.ndarray:
        """dσ/dφ of (n, observables), whatever the acceptance.

        Pass ``keep=False`` for events that are used once, and their ``fingerprint`` as ``digest`` if it is known.
        """

        def integrate(grid: Grid) -> np.ndarray:
            if not np.isfinite(events).all():
                row, column = np.argwhere(~np.isfinite(events))[0]
                raise ValueError(
                    f"{self.measurement.variables.observables[column]} of row {row} is {events[row, column]}."
                )
            cache.check_room(8 * len(events) * len(grid.masses) * self.expansion.depth)
            cache.count(len(events))
            return integrate_events(self.measurement, self._effort, grid, events)

        return self._table(self._key(events, digest) if keep else None, integrate, window)

    def narrow_down(self, events: np.ndarray, kept: np.ndarray, window: Window) -> None:
        """Hand the integrals of ``events`` on to ``events[kept]``, so that these are not integrated again."""
        for needed in {window, _inwards(window)}:
            key = (self._key(events), needed)
            table = cache.get(key, lambda: self.event_table(events, needed, keep=False))  # noqa: B023
            cache.discard(key)
            cache.put((self._key(events[kept]), needed), table[kept])

    def rate_table(self, window: Window) -> np.ndarray:
        """σ inside the acceptance, as a table of one row."""
        return self.rate_blocks(window).sum(axis=0, keepdims=True)

    def rate_blocks(self, window: Window) -> np.ndarray:
        """Independent parts that add up to ``rate_table``."""
        if self._conjugate:
            return self._conjugate.rate_blocks(window)
        measurement = self.measurement
        if measurement.chain.on_momenta and all(part.accepts_everything for _, part in measurement.parts):
            return replace(self, measurement=measurement.without(MomentumEffect)).rate_blocks(window)  # keeps the rate
        return self._table(
            (self, "rate"),
            lambda grid: self._summed(lambda part: normalisation.cross_sections(part, grid, *self._sobol)),
            window,
            persist=True,
        )

    def histogram_table(self, edges: dict[str, np.ndarray], window: Window) -> np.ndarray:
        key = (self, *((name, fingerprint(axis)) for name, axis in edges.items()))
        return self._table(
            key,
            lambda grid: self._summed(lambda part: normalisation.histogram(part, grid, *self._sobol, edges)),
            window,
            persist=True,
        )

    def basis(self, values: np.ndarray, window: Window) -> np.ndarray:
        return self.expansion.basis(values, self.expansion.ranges(window), self.expansion.sizes(window))

    def basis_and_gradient(self, values: np.ndarray, window: Window) -> np.ndarray:
        """Return the basis and its derivatives, with shape (coefficients, 1 + parameters)."""
        steps = _STEP * np.eye(len(values))
        slopes = ((self.basis(values + h, window) - self.basis(values - h, window)) / (2 * _STEP) for h in steps)
        return np.column_stack([self.basis(values, window), *slopes])

    def differential(self, events: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return dσ/dφ, whatever the acceptance."""
        return self.evaluate(self.event_table(events, self.expansion.window(values)), values)

    def cross_section(self, values: np.ndarray) -> float:
        return float(self.evaluate(self.rate_table(self.expansion.window(values)), values)[0])

    def evaluate(self, table: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the value of each row of a table. The table must belong to the window of ``values``."""
        return flat(table) @ self.basis(values, self.expansion.window(values))

    def log_gradients(self, table: np.ndarray, values: np.ndarray) -> np.ndarray:
        """∂ ln(row)/∂values for each row of a table; zero for a row that vanishes."""
        rows = flat(table) @ self.basis_and_gradient(values, self.expansion.window(values))
        return np.divide(rows[:, 1:], rows[:, :1], out=np.zeros_like(rows[:, 1:]), where=rows[:, :1] != 0)

    def scores(self, table: np.ndarray, values: np.ndarray) -> np.ndarray:
        """∂ ln p/∂values of the normalised density for an ``event_table``, with shape (events, parameters)."""
        return self.log_gradients(table, values) - self.rate_gradient(values)

    def rate_gradient(self, values: np.ndarray) -> np.ndarray:
        """Return ∂ ln σ/∂values."""
        return self.log_gradients(self.rate_table(self.expansion.window(values)), values)[0]

    def sample(self, n: int, values: np.ndarray, random: np.random.Generator, repeated: bool = False) -> np.ndarray:
        """Draw (n, observables) from the exact rate, not its expansion. ``repeated`` says that many calls follow."""
        if self._conjugate:
            return self.measurement.mirrored(self._conjugate.sample(n, values, random, repeated))
        self.expansion.window(values)
        (m_w, gamma_w), monomials = self.expansion.peak(values), self.expansion.weights(values)
        process = self.expansion.process
        if process.coupling_order == "linear" and (monomials[1:].any() or any(dict(process.fixed_couplings).values())):
            self._check_positive(n, m_w, gamma_w, monomials)
        parts, compiled = self.measurement.parts, repeated or n > _WORTH_COMPILING
        generators = [generator_of(part, m_w, gamma_w, tuple(monomials), compiled) for _, part in parts]
        if len(parts) == 1:
            return generators[0].generate(n, random).rows.T
        rates = np.array([factor for factor, _ in parts])
        if not all(part.accepts_everything and part.process == self.measurement.process for _, part in parts):
            rates *= [generator.cross_section for generator in generators]
        counts = random.multinomial(n, rates / rates.sum())
        return random.permutation(
            np.concatenate([g.generate(k, random).rows.T for g, k in zip(generators, counts, strict=True)])
        )

    def within(self, box: Box) -> Density:
        """The same density in the part of its acceptance that lies in ``box``."""
        pairs = zip(box, self.measurement.acceptance.box, strict=True)
        common = tuple((float(max(a[0], b[0])), float(min(a[1], b[1]))) for a, b in pairs)
        return replace(self, measurement=self.measurement.within(common))

    def _check_positive(self, n: int, m_w: float, gamma_w: float, monomials: np.ndarray) -> None:
        """Events cannot follow a negative rate. Its share must be below the statistical error of ``n`` events."""
        phase_space, random = phase_space_of(self.measurement, compiled=False), np.random.default_rng(0)
        shares = phase_space.default_shares / phase_space.default_shares.sum()
        u, topology = random.random((phase_space.dimensions, BATCH)), random.choice(len(shares), BATCH, p=shares)
        points = phase_space.points(u, topology, shares, m_w, gamma_w)
        rates = monomials @ rates_at(self.expansion.process, points, m_w, gamma_w).sum(axis=0) * points.weights
        if (share := np.maximum(-rates, 0.0).sum() / abs(rates).sum()) * math.sqrt(n) > _MOST_NEGATIVE:
            raise ValueError(
                f"At these couplings, {share:.1%} of the linear rate is negative, so {n:,} events cannot be drawn from "
                "it for a toy or a test of the fit. The couplings are too large for coupling_order='linear': use "
                "'quadratic', or constrain them. To fit all the same, pass checks=False."
            )

    def _key(self, events: np.ndarray, digest: Hashable = None) -> Hashable:
        return self._without_acceptance, digest or fingerprint(events)

    @cached_property
    def _without_acceptance(self) -> Density:
        return replace(self, measurement=self.measurement.without_acceptance)

    @cached_property
    def _conjugate(self) -> Density | None:
        if (measurement := self.measurement.conjugate) is None:
            return None
        return replace(self, measurement=measurement, expansion=replace(self.expansion, process=measurement.process))

    @property
    def _effort(self) -> Effort:
        return Effort(self.expansion.accuracy * self.expansion.narrowness**2, self.seed)

    @property
    def _sobol(self) -> tuple[int, int, int]:
        """The number of points of a normalisation, the group size that shares the events' kernel, and the seed."""
        _, measurement = self.measurement.parts[0]
        n_points: float = measurement.variables.normalisation_points
        n_points *= 1 if 175 < measurement.beams.rough_sqrt_s < 300 else 4  # where events say less about M_W
        smooth = measurement.accepts_nearly_everything and not measurement.process.forward_electrons
        n_points *= 1 if smooth else 4  # the edges of an acceptance slow the convergence
        n_points = min(n_points, _MOST_POINTS) * 2.0 ** round(math.log2(self.expansion.accuracy))
        n_points = min(n_points * self.refinement, max(n_points, _MOST_REFINED))
        return int(n_points), placements(measurement, self._effort.nodes)[0].rule.group, self.seed

    def _summed(self, integrate: Callable[[Measurement], np.ndarray]) -> np.ndarray:
        first, *others = (factor * integrate(part) for factor, part in self.measurement.parts)
        return sum(others, first)

    def _table(
        self, key: Hashable | None, integrate: Callable[[Grid], np.ndarray], window: Window, persist: bool = False
    ) -> np.ndarray:
        def remembered(name: Hashable, make: Callable[[], np.ndarray]) -> np.ndarray:
            return make() if key is None else cache.get((key, name), make, persist=persist)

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
    return window[0] - int(np.sign(window[0])), window[1]
