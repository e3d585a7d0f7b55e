"""dσ/dφ of each event, on a grid of masses and widths."""

from __future__ import annotations

from functools import partial

import numpy as np

from wzfit.analyser import batches
from wzfit.analyser.placement import Collider, Placement, resonance_of
from wzfit.analyser.rule import Rule, shifts_of
from wzfit.analyser.survey import Survey
from wzfit.physics.amplitude import monomials
from wzfit.physics.arrays import tensors
from wzfit.physics.tabulation import Grid, tabulate
from wzfit.variables.measurement import Measurement
from wzfit.variables.semileptonic import Semileptonic

_EVENTS_IN_A_TASK = 10_000


def integrate_events(
    measurement: Measurement, accuracy: float, grid: Grid, events: np.ndarray, seed: int
) -> np.ndarray:
    """(events, grid points, monomials) for (events, observables), whatever the acceptance."""
    executor = batches.chosen_executor()
    if executor is None or not len(events):
        return _integrate(measurement, accuracy, grid, seed, events)
    task = partial(batches.alone, _integrate, measurement.without_acceptance, accuracy, grid, seed)
    shares = np.array_split(events, -(-len(events) // _EVENTS_IN_A_TASK))
    return np.concatenate(
        list(batches.in_order("Integrating events", executor, task, shares, len(shares), len(shares)))
    )


def placements(measurement: Measurement, accuracy: float) -> list[Placement]:
    """The integrals that add up to an event's density: two if the transfer function of E_h has a core and a tail."""
    beams, smearing, order = measurement.beams, measurement.smearing, measurement.process.pair_order
    first, second = sorted([sorted(order[:2]), sorted(order[2:])])  # in one order, so that channels share a kernel
    parts = [(measurement.variables, False)] * smearing.has_core + [(Semileptonic(), True)] * smearing.has_tail
    found = []
    for variables, tail in parts:
        rule = Rule.of(variables, beams, smearing.without_hadronic_energy if tail else smearing, accuracy)
        spread = bool(beams.energy_spread)
        found.append(
            Placement(variables, measurement.roles, (*first, *second), rule, beams.isr, spread, smearing, tail)
        )
    return found


def _integrate(measurement: Measurement, accuracy: float, grid: Grid, seed: int, events: np.ndarray) -> np.ndarray:
    first, *others = (
        _integrate_part(measurement, place, grid, seed, events) for place in placements(measurement, accuracy)
    )
    return sum(others, first)


def _integrate_part(
    measurement: Measurement, place: Placement, grid: Grid, seed: int, events: np.ndarray
) -> np.ndarray:
    process, variables, beams, rule = measurement.process, place.variables, measurement.beams, place.rule
    scales = np.array(measurement.scales)
    survey = Survey.of(beams, variables.nodes.survey_step, variables.nodes.survey_rays)
    collider = tensors(Collider(beams.sqrt_s / 2, beams.energy_spread, beams.structure_function, survey))
    centre = process.resonance(grid.central_mass, grid.central_width)
    resonance = tensors(resonance_of(*process.resonance(grid.masses, grid.widths), *centre))
    pairings, swaps = _pairings_and_swaps(measurement)
    grid = tensors(grid)

    def integrate(start: int) -> np.ndarray:
        given = events[start : start + rule.batch]
        columns = _in_standard_order(measurement, np.resize(given, (rule.batch, events.shape[1])).T)
        table = 0.0
        for pairing in pairings:
            observables = np.array(measurement.relabelled(list(columns), pairing))
            shifts = shifts_of(measurement.variables, observables, seed)
            points, correction = place(observables.T / scales, shifts, collider, resonance)
            table += tabulate(process, points, grid, rule.amplitudes, swaps).numpy() * correction[..., None]
        return np.asarray(table)[: len(given)] / (len(measurement.assignments) * scales.prod())

    tables = np.empty((len(events), len(grid.masses), len(monomials(len(process.free_couplings)))))
    starts = range(0, len(events), rule.batch)
    for start, table in zip(
        starts, batches.in_threads("Integrating events", integrate, starts, len(starts)), strict=True
    ):
        tables[start : start + len(table)] = table
    return tables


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
    cosines = [i for i, name in enumerate(measurement.variables.observables) if name.startswith("cos")]
    best = np.argmax(sum(choices[:, i] * (1 + i) for i in cosines), axis=0)
    return choices[best, :, np.arange(columns.shape[1])].T
