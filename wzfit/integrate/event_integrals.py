"""dσ/dφ of each event, on a grid of masses and widths.

    dσ/dφ = ∫ dx1 dx2 D(x1) D(x2) ∫ du J(φ, u) |M|²/2s′,

where the free numbers u and the Jacobian J are those of the variable set.
"""

from __future__ import annotations

from functools import partial
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from wzfit.backend import batches
from wzfit.effects.measurement import Measurement
from wzfit.integrate.control_variate import Resonance
from wzfit.integrate.importance import ImportanceMap
from wzfit.integrate.lattice import MOST_COPIES
from wzfit.integrate.placement import Collider, Placement
from wzfit.integrate.rule import Rule, at_energy, shifts_of
from wzfit.physics.process import Process
from wzfit.physics.tabulation import Grid, tabulate
from wzfit.variables.observable import Kind

_EVENTS_IN_A_TASK = 10_000
_EVENTS_AT_ONCE = 50_000
_SMEARED_TOLERANCE = 0.3  # of the usual one: in more dimensions, a lattice gains less over random nodes
_POWER = 0.7  # an event's copies of the lattice grow as this power of its variance


class Effort(NamedTuple):
    nodes: float  # how many times the usual number
    seed: int
    refines: bool = True


def integrate_events(measurement: Measurement, effort: Effort, grid: Grid, events: np.ndarray) -> np.ndarray:
    """(events, grid points, monomials) for (events, observables), whatever the acceptance."""
    measurement = measurement.without_acceptance
    label = measurement.label
    if measurement.conjugate:
        measurement, events = measurement.conjugate, measurement.mirrored(events)
    task, executor = partial(_integrate, label, measurement, effort, grid), batches.chosen_executor()
    shares = np.array_split(events, max(-(-len(events) // (_EVENTS_IN_A_TASK if executor else _EVENTS_AT_ONCE)), 1))
    tables = batches.anywhere(f"Integrating {label}", task, shares) if executor else map(task, shares)
    return np.concatenate(list(tables))


def placements(measurement: Measurement, nodes: float) -> list[Placement]:
    """The integrals that add up to an event's density in one of the ``parts`` of a measurement."""
    beams, order = measurement.integrated_beams, measurement.process.pair_order
    first, second = sorted([sorted(order[:2]), sorted(order[2:])])  # in one order, so that channels share a kernel
    found, needs_score = [], bool(beams.isr and measurement.process.factors)
    for variables, chain in measurement.chain.pieces(measurement.variables):
        more = _for_z_peaks(measurement.process) if variables.exact else 1
        rule = Rule.of(variables, beams, chain, more * nodes)
        found.append(Placement(variables, measurement.roles, (*first, *second), rule, beams.shape, chain, needs_score))
    return found


def _for_z_peaks(process: Process) -> int:
    """How many times as many nodes a set needs whose closed form, which is for two W's, misses peaks of the Z."""
    if not process.has_w_pair:
        return 8
    return 2 if process.has_photon_pairs else 1


def _integrate(label: str, measurement: Measurement, effort: Effort, grid: Grid, events: np.ndarray) -> np.ndarray:
    """Each integral is done once. It is then repeated where its variance is large beside the event's whole density."""
    integrals = [
        _Integral(factor, part, place, grid, events, effort.seed)
        for factor, part in measurement.parts
        for place in placements(part, effort.nodes)
    ]
    _run(f"Integrating {label}", [integral.first_batches() for integral in integrals])
    if effort.refines:
        densities = np.sum([integral.densities.sum(axis=0) for integral in integrals], axis=0)
        strictness = effort.nodes * len(integrals) ** 0.75  # their variances add up
        _run(f"Refining {label}", [integral.further_batches(densities, strictness) for integral in integrals])
    return sum((integral.tables.sum(axis=0) for integral in integrals), np.zeros(()))


def _run(task: str, by_integral: list[list[_Batch]]) -> None:
    """The integrals take turns, so that their kernels compile side by side."""
    queue = [batch for turn in zip_longest(*by_integral) for batch in turn if batch]
    results = batches.in_threads(task, lambda batch: batch.integral.integrate(batch), queue, len(queue))
    for batch, result in zip(queue, results, strict=True):
        batch.integral.add(batch, *result)


class _Batch(NamedTuple):
    integral: _Integral
    rows: np.ndarray
    copies: np.ndarray  # which copy of the lattice each row gets


class _Integral:
    """Each pairing of the jets of each event is a row of the kernels."""

    def __init__(
        self, factor: float, part: Measurement, place: Placement, grid: Grid, events: np.ndarray, seed: int
    ) -> None:
        self._process, self._place, self._grid = part.process, place, grid
        beams, nodes = part.integrated_beams, place.variables.nodes
        self._collider = Collider(beams.numbers, ImportanceMap.of(beams, nodes.map_step, nodes.map_rays))
        self._resonance = Resonance.of(part.process, grid)
        self._tolerance = at_energy(nodes.tolerance, beams) / place.chain.dilution
        self._tolerance *= _SMEARED_TOLERANCE if place.chain.dimensions else 1
        pairings, self._swaps = _pairings_and_swaps(part)
        columns = list(_in_standard_order(part, events.T))
        observables = np.hstack([part.relabelled(columns, pairing) for pairing in pairings])
        unscaled, jacobian = part.chain.unscaled(list(observables), part.jet_pairs)
        self._rows, self._shifts = np.transpose(unscaled), shifts_of(part.variables, observables, seed)
        self._scales = np.reshape(factor / len(part.assignments) * jacobian, (-1, 1))

        n_rows, depth = len(self._rows), len(part.process.monomials)
        self._shape = len(pairings), len(events), len(grid.masses), depth
        self._sums, self._controls = np.zeros((n_rows, *self._shape[2:])), np.zeros((n_rows, 2, len(grid.masses)))
        self._copies, self._variances = np.ones(n_rows), np.zeros(n_rows)

    @property
    def tables(self) -> np.ndarray:
        """(pairings, events, grid points, monomials)."""
        return (self._sums * self._factors[..., None]).reshape(self._shape)

    @property
    def densities(self) -> np.ndarray:
        """(pairings, events), in the middle of the grid."""
        middle = self._shape[2] // 2
        return (self._sums[:, middle, 0] * self._factors[:, middle]).reshape(self._shape[:2])

    @property
    def _factors(self) -> np.ndarray:
        whole, part = self._controls.transpose(1, 0, 2)
        return np.divide(whole, part, out=np.zeros_like(whole), where=part != 0) * self._scales / self._copies[:, None]

    def first_batches(self) -> list[_Batch]:
        return self._batches(np.arange(len(self._rows)), np.zeros(len(self._rows), dtype=int))

    def further_batches(self, densities: np.ndarray, strictness: float) -> list[_Batch]:
        """On shifted copies of the lattice."""
        # An event may have solutions that no node with an amplitude has found yet.
        shares = np.where(densities > 0, self.densities / (densities + 1e-300), 1.0).ravel()
        excess = shares * shares * self._variances * strictness / self._tolerance
        # A copy fades in around each half, so that the density is continuous in the event and the settings.
        whole, rest = np.divmod(np.clip(np.nan_to_num(excess) ** _POWER, 1, MOST_COPIES), 1)
        self._copies = whole + np.clip(5 * rest - 2, 0, 1)
        again = np.repeat(np.arange(len(shares)), np.ceil(self._copies).astype(int) - 1)
        return self._batches(again, 1 + np.arange(len(again)) - np.searchsorted(again, again))

    def add(self, batch: _Batch, sums: np.ndarray, controls: np.ndarray, variances: np.ndarray) -> None:
        rows, starts = np.unique(batch.rows, return_index=True)
        weights = np.minimum(self._copies[batch.rows] - batch.copies, 1)[:, None, None]
        for total, found in (self._sums, sums), (self._controls, controls):
            total[rows] += np.add.reduceat(weights * found, starts) if batch.copies[0] else found
        self._variances[batch.rows] = variances

    def _batches(self, rows: np.ndarray, copies: np.ndarray) -> list[_Batch]:
        size = self._place.rule.batch
        return [_Batch(self, rows[k : k + size], copies[k : k + size]) for k in range(0, len(rows), size)]

    def integrate(self, batch: _Batch) -> tuple[np.ndarray, ...]:
        """The sums, the control variate, and the relative variance that the outer nodes would give if random."""
        rows, shifts = self._rows[batch.rows], self._shifts[batch.rows]
        if batch.copies[0]:
            shifts = shifts + self._place.copy_shifts[batch.copies]
        rule, n = self._place.rule, len(rows)
        points, control = self._place(rows, shifts, self._collider, self._resonance)
        sums, terms = tabulate(self._process, points, self._grid, rule.group, self._swaps)
        terms, shares = terms.reshape(rule.batch, rule.inner, -1)[:n].sum(axis=1), control.excess
        totals = terms.sum(axis=1, keepdims=True)
        shares[:, : terms.shape[1]] += terms / (totals + 1e-300)
        variances = np.maximum(np.einsum("ij,ij->i", shares, shares) - 1 / rule.outer, 0.0)
        return sums.reshape(rule.batch, -1, *self._shape[2:])[:n].sum(axis=1), control.sums, variances


def _pairings_and_swaps(measurement: Measurement) -> tuple[list[tuple[int, ...]], list[tuple[int, ...]]]:
    """Split the assignments into ways to pair the jets, which need their own nodes, and swaps, which share them."""
    order = measurement.process.pair_order
    by_pairs: dict[frozenset[frozenset[int]], list[tuple[int, ...]]] = {}
    for assignment in measurement.assignments:
        pairs = frozenset(frozenset(assignment[i] for i in pair) for pair in (order[:2], order[2:]))
        by_pairs.setdefault(pairs, []).append(assignment)
    return [group[0] for group in by_pairs.values()], next(iter(by_pairs.values()))


def _in_standard_order(measurement: Measurement, columns: np.ndarray) -> np.ndarray:
    """Put the jets in one order however they came, so that a folded density is exactly symmetric."""
    choices = np.array([measurement.relabelled(list(columns), assignment) for assignment in measurement.assignments])
    cosines = [i for i, observable in enumerate(measurement.variables.typed) if observable.kind is Kind.COSINE]
    best = np.argmax(sum(choices[:, i] * (1 + i) for i in cosines), axis=0)
    return choices[best, :, np.arange(columns.shape[1])].T
