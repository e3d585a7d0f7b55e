"""The parts of a fit with simulation that need no training."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from scipy import optimize, stats

import wzfit
from wzfit.events.kinematics import from_rest_frame, mass, mass_squared
from wzfit.selection import select
from wzfit.simulation import kinematic_fit as fits
from wzfit.simulation.binning import CENTRES, Binning
from wzfit.simulation.matrix_element import in_collision_frame, pair_masses
from wzfit.simulation.posterior import Gaussians
from wzfit.simulation.reweighting import LEAST_SHARE, EventWeights, Physics, effective_events, reweighting_ranges
from wzfit.simulation.series import Series

TRUTH = {"m_w": 80.358, "gamma_w": 2.0843}
BEAMS = np.array([[240.0, 0, 0, 0]])


@pytest.fixture(scope="module")
def pythia():
    return select(Path(__file__).parents[1] / "data" / "detector" / "ww_240.root", sqrt_s=240, max_events=2000)


def reweighting(selected, names, truth=TRUTH, **options):
    physics = Physics.of(truth, 240.0, {"tree_level": True} | options)
    return EventWeights(physics, Series(names, physics.centre(names)), selected.truth, selected.weights)


def test_the_collision_frame_keeps_the_masses_and_undoes_a_boost(pythia):
    p = in_collision_frame(pythia.truth.momenta)
    assert np.abs(pythia.truth.momenta[..., 1].sum(axis=1)).max() > 10  # radiation gave some events a recoil
    assert np.abs(p.sum(axis=1)[:, 1:]).max() < 1e-8
    assert np.abs(mass_squared(p)).max() < 1e-6
    assert pair_masses(p) == pytest.approx(pair_masses(pythia.truth.momenta))
    moved = from_rest_frame(from_rest_frame(p, np.array([1, 0.2, -0.1, 0])), np.array([1, 0, 0, 0.4]))
    assert in_collision_frame(moved) == pytest.approx(p, abs=1e-6)


@pytest.mark.parametrize("diagrams", ["CC03", "all"])
def test_weights_are_ratios_of_squared_amplitudes(pythia, diagrams):
    weights = reweighting(
        pythia, ("m_w", "gamma_w", "dg1z", "lambda_gamma"), TRUTH | {"diagrams": diagrams, "dg1z": 0.1}
    )
    couplings = {"dg1z": -0.2, "lambda_gamma": 0.3}
    found = weights.weights(m_w=80.9, gamma_w=2.6, **couplings)
    for ids, state in ((11, -12, 2, -1), "e- ve~ u d~"), ((3, -2, 14, -13), "d u~ vm mu+"):
        rows = (pythia.truth.ids == ids).all(axis=1)
        p = in_collision_frame(pythia.truth.momenta[rows])
        beams = p[..., :1].sum(axis=1, keepdims=True) / 2 * np.array([[1, 0, 0, 1], [1, 0, 0, -1]])
        p = np.concatenate([beams, p], axis=1)
        new = wzfit.squared_amplitude(state, p, m_w=80.9, gamma_w=2.6, couplings=couplings, diagrams=diagrams)
        old = wzfit.squared_amplitude(state, p, **TRUTH, couplings={"dg1z": 0.1}, diagrams=diagrams)
        branching = (2.6 / 2.0843 * (80.358 / 80.9) ** 3) ** 2
        assert rows.any()
        assert found[rows] == pytest.approx(branching * new / old, rel=2e-3)


def test_a_wider_w_has_the_same_rate_and_a_wider_peak(pythia):
    weights = reweighting(pythia, ("gamma_w",)).weights(gamma_w=2.6)
    assert weights.mean() == pytest.approx(1, abs=0.02)  # Pythia's own falls by 0.3%
    inside = np.abs(pair_masses(pythia.truth.momenta)[:, 0] - 80.358) < 1
    expected = np.arctan(2 / 2.6) / np.arctan(2 / 2.0843)
    assert np.average(inside, weights=weights) / inside.mean() == pytest.approx(expected, abs=0.015)


def test_a_running_width_truth_is_the_same_sample(pythia):
    running = {"m_w": 80.385, "gamma_w": 2.085, "width_convention": "running"}
    same = reweighting(pythia, ("m_w",), running).weights(m_w=80.6)
    assert same == pytest.approx(reweighting(pythia, ("m_w",)).weights(m_w=80.6), rel=3e-4)
    fitted_as_running = reweighting(pythia, ("m_w",), running, width_convention="running")
    assert fitted_as_running.series.centre == pytest.approx([80.385])
    assert fitted_as_running.weights() == pytest.approx(1, abs=1e-5)


def test_a_sample_is_reweighted_from_its_own_order_to_the_datas(pythia):
    with_loops = {"tree_level": False, "gamma_w": 2.0843}
    assert reweighting(pythia, ("m_w",), **with_loops).weights().std() > 1e-3
    assert reweighting(pythia, ("m_w",), TRUTH | with_loops, **with_loops).weights() == pytest.approx(1, abs=1e-3)


def test_a_truth_inherits_neither_the_convention_nor_the_polarisations_of_the_data():
    of_data = {"width_convention": "running", "polarisation_electron": -0.8, "polarisation_positron": 0.3, "dg1z": 0.1}
    generated = Physics.of(TRUTH, 240.0, of_data).generated
    assert (generated.width_convention, generated.tree_level, generated.couplings) == ("fixed", True, {})
    assert (generated.polarisation_electron, generated.polarisation_positron) == (0, 0)
    assert Physics.of(TRUTH, 240.0, of_data).centre(["m_w"]) == pytest.approx([80.385], abs=2e-4)


def test_a_cross_section_goes_as_one_over_s_if_all_masses_grow_with_the_energy(pythia):
    """This follows from the dimensions alone."""
    inputs, factor = TRUTH | {"m_z": 91.1876, "gamma_z": 2.4952, "g_f": 1.16638e-5}, 1.01
    larger = {name: value * factor ** (-2 if name == "g_f" else 1) for name, value in inputs.items()}
    weights = reweighting(pythia, ("dg1z",), inputs, **larger).stretched(np.full(2000, factor))
    assert weights == pytest.approx(factor**-2, rel=1e-4)


def test_the_range_ends_where_the_weights_spread_too_far(pythia):
    weights = reweighting(pythia, ("dg1z",))
    for end in reweighting_ranges([weights])["dg1z"]:
        assert effective_events(weights.weights(dg1z=end)) == pytest.approx(LEAST_SHARE * 2000, rel=1e-2)
    with pytest.raises(ValueError, match="statistical power"):
        reweighting_ranges([reweighting(pythia, ("dg1z",), m_w=78.0)])


@pytest.mark.parametrize("category", ["four_jets", "mu_nu_qq"])
def test_kinematic_fits_agree_with_a_general_minimiser(pythia, category):
    events = pythia.categories[category]
    events = events[np.abs(events.variables["m_miss"]) < 10][:3]
    for measured in np.concatenate([events.leptons, events.jets], axis=1):
        covariance = fits.Resolution().covariance(measured)
        roots = np.linalg.cholesky(covariance)

        def moved(x, measured=measured, roots=roots):
            return measured + np.einsum("oij,oj->oi", roots, x.reshape(-1, 4))

        def violation(x):
            p = moved(x)
            missing, w = BEAMS[0] - p.sum(axis=0), p[-2:].sum(axis=0)
            conservation = missing if len(p) == 4 else mass_squared(missing) / 100
            return np.append(conservation, (mass_squared(w) - mass_squared(BEAMS[0] - w)) / 100)

        constraints = {"type": "eq", "fun": violation}
        best = optimize.minimize(lambda x: x @ x, np.zeros(measured.size), constraints=constraints, tol=1e-9)
        first = fits.conserved(BEAMS) if len(measured) == 4 else fits.one_neutrino(BEAMS)
        equal = fits.equal_masses(BEAMS, [len(measured) - 2, len(measured) - 1])
        p, chi2 = fits.fitted(measured[None], covariance[None], [first, equal])
        assert chi2[0] == pytest.approx(best.fun, rel=1e-3)
        assert mass(p[0, -2:].sum(axis=0)) == pytest.approx(mass(moved(best.x)[-2:].sum(axis=0)), abs=0.01)


def test_a_fit_finds_the_photon_that_escaped(pythia):
    quarks = from_rest_frame(in_collision_frame(pythia.truth.momenta[:5]), np.array([1, 0, 0, -0.1]))
    total = quarks.sum(axis=1)
    beams = (total[:, :1] - total[:, 3:]) * np.array([1, 0, 0, 0])
    covariance = fits.Resolution().covariance(quarks)
    _, right = fits.fitted(quarks, covariance, [fits.conserved_but_for_photon(beams, np.ones(5))])
    _, wrong = fits.fitted(quarks, covariance, [fits.conserved_but_for_photon(beams, -np.ones(5))])
    assert right.max() < 1e-9 < 10 < wrong.min()


def test_the_posterior_matches_an_integral_over_true_breit_wigners():
    x, y = np.meshgrid(*[np.linspace(-12, 12, 401)] * 2)
    measurement = stats.multivariate_normal([1.2, 0.5], [[1.0, -0.6], [-0.6, 2.0]]).pdf(np.dstack([x, y]))
    weights = measurement / (1 + x * x) / (1 + y * y)
    by_mass = np.average(2 * x / (1 + x * x) + 2 * y / (1 + y * y), weights=weights)
    by_width = np.average((x * x - 1) / (1 + x * x) + (y * y - 1) / (1 + y * y), weights=weights)
    z, *slopes = Gaussians(*(tf.constant([v]) for v in (1.2, 0.5, 1.0, -0.6, 2.0))).under_peaks()
    assert [float(slope[0] / z[0]) for slope in slopes] == pytest.approx([by_mass, by_width], abs=0.02)


def test_observables_are_uncorrelated_and_a_tilt_has_the_mean_that_is_asked():
    random = np.random.default_rng(1)
    scores = random.standard_t(5, (5000, 3)) @ random.normal(size=(3, 3))
    summaries = np.column_stack([random.random(5000), scores])
    binning = Binning.of(summaries, np.ones(5000), np.ones(5000, bool), 3)
    rows = binning.rows(summaries)
    for c in 0.5, 1.5, 2.5:
        assert np.cov(rows[rows[:, 0] == c, 1:].T) == pytest.approx(np.eye(3), abs=0.1)
    means = random.uniform(-1.5, 1.5, (3, 3))
    assert binning.probabilities(binning.tilts(means)) @ CENTRES == pytest.approx(means, abs=1e-9)
