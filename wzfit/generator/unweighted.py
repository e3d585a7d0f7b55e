"""Unweighted events, by accepting weighted points against the largest weight among all of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np

from wzfit.backend.arrays import Array
from wzfit.backend.kernels import kernel
from wzfit.generator.weighted import BATCH, PhaseSpace
from wzfit.physics.process import Process
from wzfit.physics.tabulation import Points, rates_at

# From points and the uniform numbers that made them to weights, and the rows to keep with those.
Accept = Callable[[Points, np.ndarray, np.random.Generator], tuple[np.ndarray, np.ndarray]]

MOST_EVENTS = 20_000_000
_TUNING_ROUNDS = 4
_HOPELESS = 200  # batches without a single accepted point


@dataclass(frozen=True)
class Generated:
    rows: np.ndarray  # what ``accept`` gave for each event, one event a column
    cross_section: float
    cross_section_error: float
    efficiency: float


class Generator:
    """Events of a process at one mass, width and set of couplings, the latter given as their ``monomials``."""

    def __init__(
        self,
        process: Process,
        phase_space: PhaseSpace,
        m_w: float,
        gamma_w: float,
        monomials: np.ndarray,
        accept: Accept,
    ) -> None:
        self._process, self._phase_space, self._accept = process, phase_space, accept
        self._peak, self._monomials = (m_w, gamma_w), monomials
        self._rates = _compiled_rates(process.shape) if phase_space.compiled else partial(rates_at, process)
        self._shares = self._tuned_shares()

    def generate(
        self, n: int, random: np.random.Generator, progress: Callable[[int], object] | None = None
    ) -> Generated:
        """A point is kept while weight/uniform exceeds every weight seen. A new largest weight thins the events kept
        before, so no weight is ever above the maximum."""
        if not 0 <= n <= MOST_EVENTS:
            raise ValueError(f"Cannot generate {n} events: ask for 0 to {MOST_EVENTS:,} at a time.")
        kept: list[tuple[np.ndarray, np.ndarray]] = []
        largest, count, batches, moments = 0.0, 0, 0, np.zeros(2)
        while count < n or not batches:
            _, weights, rows = self._trials(self._shares, random)
            batches += 1
            moments += weights.sum(), weights @ weights
            if weights.max() > largest:
                largest = weights.max()
                kept = [(keys[keys > largest], rows[:, keys > largest]) for keys, rows in kept]
                count = sum(len(keys) for keys, _ in kept)
            keys = weights / (1 - random.random(BATCH))
            kept.append((keys[keys > largest], rows[:, keys > largest]))
            count += len(kept[-1][0])
            if not largest and batches == _HOPELESS:
                raise ValueError("No generated event passes the acceptance. Widen the limits, selection or efficiency.")
            if progress:
                progress(min(count, n))
        mean, mean_square = moments / (batches * BATCH)
        error = np.sqrt((mean_square - mean**2) / (batches * BATCH))
        rows = np.concatenate([rows for _, rows in kept], axis=1)
        return Generated(rows[:, random.permutation(count)[:n]], mean, error, count / (batches * BATCH))

    @cached_property
    def cross_section(self) -> float:
        """In pb, to a few per mille."""
        random = np.random.default_rng(0)
        return float(np.mean([self._trials(self._shares, random)[1].mean() for _ in range(40)]))

    def _trials(self, shares: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        topology = np.repeat(np.arange(len(shares)), random.multinomial(BATCH, shares / shares.sum()))
        u = random.random((self._phase_space.dimensions, BATCH))
        points = self._phase_space.points(u, topology, shares, *self._peak)
        by_flavour = self._rates(points, *self._peak, self._process.numbers)
        rates = self._monomials @ np.sum(by_flavour, axis=0) * points.weights
        if not np.isfinite(rates).all():
            raise FloatingPointError(f"The rate of '{self._process.final_state}' is not finite at a generated point.")
        accepted, rows = self._accept(points, u, random)
        return topology, np.maximum(rates, 0.0) * accepted, rows

    def _tuned_shares(self) -> np.ndarray:
        """Give more points to the topologies whose points have the large weights (Kleiss and Pittau, 1994)."""
        random = np.random.default_rng(0)
        shares = default = self._phase_space.default_shares / self._phase_space.default_shares.sum()
        for _ in range(_TUNING_ROUNDS):
            topology, weights, _ = self._trials(shares, random)
            if weights.any():
                mean_squares = np.bincount(topology, weights**2, len(shares)) / np.bincount(
                    topology, None, len(shares)
                ).clip(1)
                shares = shares * np.sqrt(mean_squares)
                shares = 0.8 * shares / shares.sum() + 0.2 * default
        return shares


@lru_cache(maxsize=64)
def _compiled_rates(process: Process) -> Callable[..., Array]:
    return kernel(partial(rates_at, process))
