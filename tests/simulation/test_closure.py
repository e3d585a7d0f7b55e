"""A simulation with its backgrounds, fitted with itself, gives back every parameter. What it learned serves any fit."""

import numpy as np
import pytest
from simulated_samples import (
    EXACT,
    QQ,
    TRUTH,
    WW,
    ZZ,
    block_of,
    errors_of,
    only,
    reweighted,
    selected,
    taking_its_own_events,
    values_of,
    weighted,
)

import wzfit
from wzfit import Sample, Simulation

CUTS = only("mu_nu_qq", "four_jets")
STANDARD = TRUTH | {"dg1z": 0.0, "dkappa_gamma": 0.0, "lambda_gamma": 0.0}
ANOMALOUS = {"m_w": 80.5, "gamma_w": 2.2, "dg1z": 0.05, "dkappa_gamma": -0.1, "lambda_gamma": 0.04}
LUMINOSITY = 10_000


@pytest.fixture(scope="module")
def learned():
    simulations = [
        Simulation(selected(block_of(WW), cuts=CUTS), 16.36, TRUTH),
        Simulation(selected(block_of(QQ), cuts=CUTS), 52.15, name="qq", uncertainty=0.05),
        Simulation(selected(block_of(ZZ), cuts=CUTS), 1.362, name="zz"),
    ]
    return taking_its_own_events(wzfit.learn(simulations, STANDARD, **EXACT))


def itself(learned, **truth):
    """The simulated events with the weights that they have at 10 fb⁻¹."""
    blocks = (reweighted(block_of(WW), learned, **truth), 16.36), (block_of(QQ), 52.15), (block_of(ZZ), 1.362)
    return selected(*(weighted(block, LUMINOSITY * pb / len(block)) for block, pb in blocks), cuts=CUTS)


@pytest.fixture(scope="module")
def anomalous(learned):
    return Sample(itself(learned, **ANOMALOUS), learned=learned, luminosity=LUMINOSITY)


def assert_closes(sample, truth):
    result = wzfit.fit(sample, list(truth))
    expected = wzfit.forecast(Sample(sqrt_s=240, luminosity=LUMINOSITY, learned=sample.learned), list(truth))
    assert result.valid
    for name, value in truth.items():
        assert result.parameters[name].value == pytest.approx(value, abs=0.05 * expected.errors[name]), name
    return result


@pytest.mark.parametrize("luminosity", [LUMINOSITY, None])
def test_the_simulation_gives_back_its_truth(learned, luminosity):
    result = assert_closes(Sample(itself(learned), learned=learned, luminosity=luminosity), STANDARD)
    assert result.channels[1].yields["qq"] > 0.02 * result.channels[1].yields["signal"]
    assert result.goodness.p_value > 0.99


def test_the_reweighted_simulation_gives_back_its_new_truth(anomalous):
    assert_closes(anomalous, ANOMALOUS)


def test_one_coupling_of_three_is_fitted_with_the_others_held(anomalous):
    held = {name: value for name, value in ANOMALOUS.items() if name != "dkappa_gamma"}
    assert_closes(anomalous.changed(**held), {"dkappa_gamma": -0.1})


def test_another_basis_gives_the_same_physics(anomalous):
    """Δg1z = α_Wφ/cos²θ, Δκγ = α_Wφ + α_Bφ and λ = α_W."""
    usual = wzfit.fit(anomalous, list(ANOMALOUS), checks=False)
    other = wzfit.fit(anomalous, ["m_w", "gamma_w", "alpha_wphi", "alpha_w", "alpha_bphi"], checks=False)
    matrix = np.eye(5)
    matrix[2:, 2:] = [[(91.1876 / 80.358) ** 2, 0, 0], [1, 0, 1], [0, 1, 0]]
    assert other.valid
    assert np.all(np.abs(matrix @ values_of(other) - values_of(usual)) < 0.02 * errors_of(usual))
    covariance = matrix @ other.covariance[:5, :5] @ matrix.T
    assert np.diag(covariance) == pytest.approx(np.diag(usual.covariance)[:5], rel=0.01)


def test_a_coupling_outside_what_was_learned_is_refused(anomalous):
    with pytest.raises(ValueError, match="cannot vary g5_z"):
        wzfit.fit(anomalous, "g5_z")
