"""What an experiment records of generated points."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from wzfit.backend.arrays import Array, stack
from wzfit.backend.kernels import kernel
from wzfit.effects.measurement import Measurement
from wzfit.generator.unweighted import Generator
from wzfit.generator.weighted import BATCH, Draws, PhaseSpace
from wzfit.physics.tabulation import Points
from wzfit.variables.base import VariableSet


def observe(
    measurement: Measurement, points: Points, u: np.ndarray, compiled: bool = False
) -> tuple[list[np.ndarray], np.ndarray]:
    """One array for each observable, and a weight from the smearing.

    ``u`` has the rows that made the points, then one for each dimension of the smearing.
    """
    chain, draws = measurement.chain, Draws.of(u, measurement.beams)
    if chain.on_momenta:
        points = _with_radiation(measurement, points, draws)
    measure = _compiled_measure if compiled else _measure
    columns, weights = list(measure(measurement.variables, measurement.roles)(points)), np.ones(())
    if chain.smearings:
        momenta = points.momenta
        columns, weights = chain.smeared(columns, [momenta[i] for i in measurement.roles], iter(draws.smearing))
    return chain.rescaled(columns, measurement.jet_pairs), weights


def phase_space_of(measurement: Measurement, compiled: bool = True) -> PhaseSpace:
    return PhaseSpace(measurement.process, measurement.beams, measurement.max_cos_electron, compiled)


@lru_cache(maxsize=16)
def generator_of(
    measurement: Measurement, m_w: float, gamma_w: float, monomials: tuple[float, ...], compiled: bool
) -> Generator:
    """Its events are rows of observables inside the acceptance. Folded jets come in random order."""

    def accept(points: Points, u: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        if measurement.chain.dimensions:
            u = np.concatenate([u, random.random((measurement.chain.dimensions, BATCH))])
        columns, weights = observe(measurement, points, u, compiled)
        observables = np.array(columns)
        chosen = random.integers(len(measurement.assignments), size=observables.shape[1])
        for i, assignment in enumerate(measurement.assignments[1:], 1):
            observables[:, chosen == i] = measurement.relabelled(list(observables[:, chosen == i]), assignment)
        return weights * measurement.acceptance.weight(list(observables)), observables

    return Generator(
        measurement.process, phase_space_of(measurement, compiled), m_w, gamma_w, np.array(monomials), accept
    )


def _with_radiation(measurement: Measurement, points: Points, draws: Draws) -> Points:
    before, after, roles = draws.before_radiation(measurement.beams), points.beam_energies, measurement.roles
    radiated = before[0] - after[0], before[1] - after[1]
    seen = measurement.chain.with_radiation([points.momenta[position] for position in roles], radiated)
    return Points.of(after, [seen[roles.index(position)] for position in range(4)], np.ones(1))


def _measure(variables: VariableSet, roles: tuple[int, ...]) -> Callable[[Points], Array]:
    return lambda points: stack(variables.measure([points.momenta[position] for position in roles]))


@lru_cache(maxsize=32)
def _compiled_measure(variables: VariableSet, roles: tuple[int, ...]) -> Callable[[Points], Array]:
    return kernel(_measure(variables, roles))
