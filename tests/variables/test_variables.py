"""The changes of variables, run in NumPy."""

import math

import numpy as np
import pytest
import references
import tensorflow as tf
from samples import FINAL_STATES, generated, model
from scipy.stats import qmc

from wzfit.backend.arrays import arctan, bell, on_circle
from wzfit.effects.jet_pair import with_added
from wzfit.effects.photons_in_jets import PhotonsInJets
from wzfit.physics.final_state import FinalState
from wzfit.physics.process import Process
from wzfit.physics.radiation import Radiation, Span, StructureFunction
from wzfit.physics.topologies import topologies_of
from wzfit.physics.vectors import Vector, collision
from wzfit.variables import SETS
from wzfit.variables.base import Peak

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # from points without a solution

TOTAL = collision((95.0, 80.0))
BROAD = Peak(6400.0, 4000.0)


def volume(s):
    """∫ δ⁴(P - Σp) Π d³p/2E of four massless particles."""
    return (math.pi / 2) ** 3 * s**2 / 12


def uniform_solutions(name, power):
    variables = SETS[name]
    lower, upper = np.array(list(variables.limits(190.0).values())).T[..., None]
    u = qmc.Sobol(len(lower) + 2, seed=1).random_base2(power).T
    observables = list(lower + (upper - lower) * u[2:])
    return observables, variables.solve(observables, TOTAL, u[:2], BROAD), np.prod(upper - lower)


@pytest.mark.parametrize("name", SETS)
def test_phase_space_volume(name):
    _, solution, box = uniform_solutions(name, 20)
    branches = SETS[name].nodes.inner if SETS[name].discrete else 1
    found = np.where(solution.exists, solution.jacobian, 0).mean() * box * branches
    # The Jacobians of sets 1b and 2 have integrable singularities, which slow this sum down.
    assert found == pytest.approx(volume(TOTAL.mass2), rel=0.02 if name in ("1b", "2") else 0.003)


@pytest.mark.parametrize("name", SETS)
def test_solutions_are_physical_and_have_the_observables(name):
    observables, solution, _ = uniform_solutions(name, 12)
    ok = solution.exists
    assert ok.sum() > 100
    missing = TOTAL - sum(solution.momenta[1:], solution.momenta[0])
    for value in (*missing.components, *(p.mass2 / 190 for p in solution.momenta)):
        np.testing.assert_allclose(value[ok], 0, atol=1e-5)
    assert all(np.all(p.e[ok] > -1e-9) for p in solution.momenta)
    np.testing.assert_allclose(
        np.array(SETS[name].measure(solution.momenta))[:, ok], np.array(observables)[:, ok], atol=1e-5
    )


@pytest.mark.parametrize("name", ["1a", "1b", "2", "angles"])
def test_relabelling_is_a_swap_of_momenta(name):
    _, solution, _ = uniform_solutions(name, 10)
    variables, momenta = SETS[name], [Vector(*(c[solution.exists] for c in p.components)) for p in solution.momenta]
    for order in variables.assignments(FinalState.parse(FINAL_STATES[name])):
        found = variables.relabelled(variables.measure(momenta), order)
        np.testing.assert_allclose(found, variables.measure([momenta[i] for i in order]), atol=1e-6)


@pytest.mark.parametrize("final_state", ["e- ve~ u d~", "mu- vm~ vm mu+"])
def test_the_topologies_together_cover_phase_space(final_state):
    topologies = topologies_of(Process(FinalState.parse(final_state)), 0.985)
    s, weights = np.full(2**14, 190.0**2), []
    for seed, topology in enumerate(topologies):
        made = topology.generate(s, qmc.Sobol(8, seed=seed).random_base2(14).T)
        momenta = [made[topology.order.index(i)] for i in range(4)]
        weights.append(len(topologies) / sum(other.density(s, momenta) for other in topologies))
    assert np.mean(weights) == pytest.approx(volume(190.0**2), rel=0.005)


def test_structure_function_is_madgraphs():
    table = references.load("cross_sections")["isr_structure_function"]
    structure, loss = StructureFunction.at(190.0, table["alpha"]), 1 - np.array(table["values"]["x"])
    found = structure.per_power(loss, np.log(loss), loss**structure.h) * structure.h * loss ** (structure.h - 1)
    np.testing.assert_allclose(found, table["values"]["D"], rtol=3e-4)


@pytest.mark.parametrize("spans", [[None], [Span(0.3, singular_end=True), Span(1.0, 0.3)]])
def test_radiation_conserves_probability(spans):
    u = qmc.Sobol(2, seed=0).random_base2(16).T
    radiation = Radiation(StructureFunction.at(190.0, 1 / 137), 2 * u[0] - 1, u[1])
    assert sum(2 * radiation.losses(span)[1].mean() for span in spans) == pytest.approx(1, abs=1e-3)


def test_the_closed_form_of_set_3_is_the_integral_over_its_free_numbers():
    leptonic, total, peak = SETS["3"], collision((95.0, 93.0)), Peak(80.3**2, 165.0)
    rows = list(generated(model("3"), 20).T[..., None])
    momenta, jacobian, exists = leptonic.solve(rows, total, qmc.Sobol(2, seed=0).random_base2(14).T, peak)
    first, second = ((2 * a.dot(b) - peak.pole) ** 2 + peak.width**2 for a, b in (momenta[:2], momenta[2:]))
    expected = np.where(exists, jacobian / (first * second), 0).mean(axis=1)
    np.testing.assert_allclose(leptonic.estimate(rows, total, peak)[:, 0], expected, rtol=3e-3)


def test_a_photon_joins_the_jets_and_leaves_their_axis():
    random = np.random.default_rng(1)
    jets = [Vector.along(*random.uniform(-1, 1, (2, 50))) * random.uniform(10, 60, 50) for _ in range(2)]
    photon = PhotonsInJets().added(tuple(random.uniform(0, 20, (2, 50))))
    seen, _ = with_added(jets, photon)
    np.testing.assert_allclose((seen[0] + seen[1]).components, (jets[0] + jets[1] + photon).components, atol=1e-9)
    np.testing.assert_allclose([p.mass2 for p in seen], 0, atol=1e-7)
    np.testing.assert_allclose(with_added(seen, photon * -1)[0][0].components, jets[0].components, atol=1e-7)
    pair = jets[0] + jets[1]
    at_rest = [p.boosted(pair.reversed, np.sqrt(pair.mass2)) for p in jets]
    heavier, _ = with_added(at_rest, Vector(5.0, 0.0, 0.0, 0.0))
    np.testing.assert_allclose(heavier[0].cos_theta, at_rest[0].cos_theta)


def test_vectorised_bell():
    z = np.linspace(-30, 30, 1001)
    np.testing.assert_allclose(bell(tf.constant(z)), np.exp(-z * z / 2), rtol=1e-11)


def test_vectorised_trigonometry():
    turns = np.linspace(1e-9, 1 - 1e-9, 1001)
    angle = 2 * np.pi * turns - np.pi
    np.testing.assert_allclose(on_circle(turns), [np.cos(angle), np.sin(angle)], atol=1e-14)
    np.testing.assert_allclose(arctan(tf.constant(3 * np.sin(angle)), 3 * np.cos(angle)), angle, atol=1e-10)
