"""The cross-section inside an acceptance on a grid of masses and widths, from the same Sobol points at each.

σ = Σ w |M|² a / N is a multi-channel quasi-Monte Carlo sum, with the weights w of ``PhaseSpace`` and the acceptance a.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.stats import qmc

from wzfit.backend.batches import in_threads
from wzfit.effects.measurement import Measurement
from wzfit.generator.observed import observe, phase_space_of
from wzfit.generator.weighted import BATCH, Draws
from wzfit.physics.tabulation import Grid, Points, tabulate

N_BLOCKS = 8  # each is a complete rule, so their spread gives the error of their sum
# Each Sobol point is repeated on this lattice in the two masses. The Breit-Wigners' large derivatives then cancel
# point by point, which d ln σ/dM_W needs: an error of 10⁻⁴/GeV in it shifts a fitted mass by 0.4 MeV.
_MASS_LATTICE = np.arange(4)[:, None] * np.array([1, 1]) / 4


def cross_sections(measurement: Measurement, grid: Grid, n_points: int, group_size: int, seed: int) -> np.ndarray:
    """(N_BLOCKS, grid points, monomials), in pb once summed over the blocks."""
    table = _Sums(measurement, grid, n_points, group_size, seed)
    blocks: list[np.ndarray] = [np.zeros(())] * N_BLOCKS
    for block, sums in table.run("Normalising"):
        blocks[block] = blocks[block] + sums[0]
    return np.array(blocks)


def histogram(
    measurement: Measurement, grid: Grid, n_points: int, group_size: int, seed: int, edges: dict[str, np.ndarray]
) -> np.ndarray:
    """(bins, grid points, monomials): the cross-section in the bins of one or more observables, in C order."""
    batches = _Sums(measurement, grid, n_points, group_size, seed, edges).run("Projecting")
    return sum((sums for _, sums in batches), np.zeros(()))


class _Sums:
    def __init__(
        self,
        measurement: Measurement,
        grid: Grid,
        n_points: int,
        group_size: int,
        seed: int,
        edges: dict[str, np.ndarray] | None = None,
    ) -> None:
        self._measurement, self._seed, self._edges = measurement, seed, edges
        self._phase_space = phase_space_of(measurement, compiled=n_points > 2**20)
        self._peak, self._grid = (grid.central_mass, grid.central_width), grid
        self._group_size = group_size
        self._lattice = _MASS_LATTICE if edges is None else np.zeros((1, 2))
        self._counts = (self._phase_space.default_shares * n_points / N_BLOCKS).astype(int).clip(len(self._lattice))

    def run(self, task: str) -> Iterator[tuple[int, np.ndarray]]:
        total = N_BLOCKS * -(-self._counts.sum() // BATCH)
        return in_threads(f"{task} {self._measurement.label}", self._sums, self._batches(), total)

    def _batches(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        random = np.random.default_rng(self._seed)
        engines = [
            qmc.Sobol(self._phase_space.dimensions + self._measurement.chain.dimensions, seed=random)
            for _ in self._counts
        ]
        topology = np.repeat(np.arange(len(self._counts)), self._counts)
        for block in range(N_BLOCKS):
            counts = self._counts // len(self._lattice)
            u = np.concatenate([engine.random(count) for engine, count in zip(engines, counts, strict=True)])
            u = np.repeat(u[:, None], len(self._lattice), axis=1)
            masses = Draws.of(u.T, self._measurement.beams).decays[:2].T
            masses[...] = (masses + self._lattice) % 1
            u = u.reshape(len(topology), -1)
            for start in range(0, len(u), BATCH):
                yield block, u[start : start + BATCH], topology[start : start + BATCH]

    def _sums(self, batch: tuple[int, np.ndarray, np.ndarray]) -> tuple[int, np.ndarray]:
        block, u, topology = batch
        measurement = self._measurement
        weights = (np.arange(BATCH) < len(u)) / (N_BLOCKS * self._counts.sum())
        u = np.resize(u, (BATCH, u.shape[1])).T
        points = self._phase_space.points(u, np.resize(topology, BATCH), self._counts, *self._peak)
        points = points._replace(weights=points.weights * weights)
        if self._edges:
            return block, self._binned(points, u)
        orders = _mirror_images(measurement)
        if measurement.accepts_everything:
            return block, self._tabulate(points, orders).sum(axis=0, keepdims=True) / len(orders)
        # Swapping folded jets changes no weight, so only the other swaps need their own observables.
        alike, sums = [order for order in orders if order in measurement.assignments], np.zeros(())
        for order in sorted({min(tuple(order[i] for i in swap) for swap in alike) for order in orders}):
            image = points.reordered(order)
            observables, weights = observe(measurement, image, u, self._phase_space.compiled)
            weights = weights * points.weights * measurement.acceptance_by_assignment(observables).mean(axis=0)
            sums = sums + self._tabulate(image._replace(weights=weights), alike).sum(axis=0, keepdims=True)
        return block, sums / len(orders)

    def _binned(self, points: Points, u: np.ndarray) -> np.ndarray:
        """Sort the points by bin and fill each bin up to whole groups, which are what the kernel sums."""
        assert self._edges
        measurement, size = self._measurement, self._group_size
        observables, weights = observe(measurement, points, u, self._phase_space.compiled)
        weights = weights * points.weights
        assignments = [measurement.relabelled(observables, assignment) for assignment in measurement.assignments]
        columns: np.ndarray = np.array(assignments)[np.arange(BATCH) % len(assignments), :, np.arange(BATCH)].T
        named = dict(zip(measurement.variables.observables, columns, strict=True))
        shape = tuple(len(edges) - 1 for edges in self._edges.values())
        indices = tuple(np.searchsorted(edges, named[name]) - 1 for name, edges in self._edges.items())
        bins = np.ravel_multi_index(indices, shape, mode="clip")
        groups = -(-np.bincount(bins, minlength=np.prod(shape)) // size)
        order = np.argsort(bins, kind="stable")
        rank = np.arange(BATCH) - np.searchsorted(bins[order], bins[order])
        slots = np.full(-(-groups.sum() * size // BATCH) * BATCH, -1)
        slots[size * (np.cumsum(groups) - groups)[bins[order]] + rank] = order
        weights, components = weights * measurement.acceptance.weight(list(columns)), points.components
        sums = [
            self._tabulate(Points(components[:, s], weights[s] * (s >= 0), tuple(a[s] for a in points.isr_scores)))
            for s in slots.reshape(-1, BATCH)
        ]
        result = np.zeros((len(groups), *sums[0].shape[1:]))
        np.add.at(result, np.repeat(np.arange(len(groups)), groups), np.concatenate(sums)[: groups.sum()])
        return result

    def _tabulate(self, points: Points, orders: Sequence[tuple[int, ...]] = ((0, 1, 2, 3),)) -> np.ndarray:
        return tabulate(self._measurement.process, points, self._grid, self._group_size, orders).sums


def _mirror_images(measurement: Measurement) -> list[tuple[int, ...]]:
    """Swaps within the resonant pairs. Averaging over them cancels most of the variation with the decay angles.

    A swap would move a photon pole away from its topology, so none is made where such a pole is steep.
    """
    process = measurement.process
    if (process.has_photon_pairs and process.min_pair_mass < 5) or measurement.max_cos_electron > 0.99:
        return [(0, 1, 2, 3)]
    a, b, c, d = process.pair_order
    swaps: list[dict[int, int]] = [{}, {a: b, b: a}, {c: d, d: c}, {a: b, b: a, c: d, d: c}]
    return [tuple(swap.get(i, i) for i in range(4)) for swap in swaps]
