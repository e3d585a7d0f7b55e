"""What an experiment records of generated points."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from wzfit.generator.unweighted import Generator
from wzfit.generator.weighted import BATCH, PhaseSpace
from wzfit.physics.arrays import Array, is_tensor, kernel, stack
from wzfit.physics.tabulation import Points
from wzfit.variables.base import VariableSet
from wzfit.variables.measurement import Measurement
from wzfit.variables.stray_photons import harder_photon, with_added


def observe(measurement: Measurement, points: Points, u: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """One array for each observable, and a weight from the smearing. That takes a row of ``u`` for each dimension."""
    if measurement.stray_photon:
        points = _with_photon_in_jets(measurement, Points(np.asarray(points.components), None))
    measure = _compiled_measure if is_tensor(points.components) else _measure
    columns, weights = list(np.asarray(measure(measurement.variables, measurement.roles)(points))), np.ones(())
    if measurement.smearing:
        momenta = Points(np.asarray(points.components), None).momenta
        columns, weights = measurement.smearing.measured(columns, [momenta[i] for i in measurement.roles], iter(u))
    return [column * scale for column, scale in zip(columns, measurement.scales, strict=True)], weights


def phase_space_of(measurement: Measurement, compiled: bool = True) -> PhaseSpace:
    return PhaseSpace(measurement.process, measurement.beams, measurement.max_cos_electron, compiled)


@lru_cache(maxsize=16)
def generator_of(
    measurement: Measurement, m_w: float, gamma_w: float, monomials: tuple[float, ...], compiled: bool
) -> Generator:
    """Its events are rows of observables inside the acceptance. Folded jets come in random order."""

    def accept(points: Points, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        columns, weights = observe(measurement, points, random.random((measurement.smearing.dimensions, BATCH)))
        observables = np.array(columns)
        chosen = random.integers(len(measurement.assignments), size=observables.shape[1])
        for i, assignment in enumerate(measurement.assignments[1:], 1):
            observables[:, chosen == i] = measurement.relabelled(list(observables[:, chosen == i]), assignment)
        return weights * measurement.acceptance.weight(list(observables)), observables

    return Generator(
        measurement.process, phase_space_of(measurement, compiled), m_w, gamma_w, np.array(monomials), accept
    )


def _with_photon_in_jets(measurement: Measurement, points: Points) -> Points:
    momenta, (first, second), energies = points.momenta, measurement.roles[2:], points.beam_energies
    photon = harder_photon((measurement.beams.sqrt_s / 2 - energies[0], measurement.beams.sqrt_s / 2 - energies[1]))
    (momenta[first], momenta[second]), _ = with_added([momenta[first], momenta[second]], photon)
    return Points.of(energies, momenta, np.ones(1))


def _measure(variables: VariableSet, roles: tuple[int, ...]) -> Callable[[Points], Array]:
    return lambda points: stack(variables.measure([points.momenta[position] for position in roles]))


@lru_cache(maxsize=32)
def _compiled_measure(variables: VariableSet, roles: tuple[int, ...]) -> Callable[[Points], Array]:
    return kernel(_measure(variables, roles))
