"""A simulation's stated truth against its true fermions."""

from pathlib import Path

import numpy as np
import pytest

import wzfit
from wzfit.events.kinematics import four_vector, from_rest_frame, turned, unit_vector
from wzfit.selection import Truth
from wzfit.simulation.truth_check import check_truth, fit_peak

PYTHIA = wzfit.Model("mu- vm~ u d~", 240.0, diagrams="CC03", tree_level=True, m_w=80.358, gamma_w=2.0843)


@pytest.fixture(scope="module")
def selected():
    return wzfit.select(Path(__file__).parents[1] / "data" / "detector" / "ww_240.root", sqrt_s=240)


def check(truth, model, *, weights=None, convention_stated=True, is_skim=False):
    weights = np.ones(len(truth)) if weights is None else weights
    check_truth(truth, weights, model, convention_stated=convention_stated, is_skim=is_skim)


def pairs(masses, sqrt_s, random):
    """W pairs of these masses, with uniform decays and the two-body phase space."""
    s1, s2, s = masses[:, 0] ** 2, masses[:, 1] ** 2, sqrt_s**2
    p = np.sqrt(((s - s1 - s2) ** 2 - 4 * s1 * s2).clip(0)) / (2 * sqrt_s)
    kept = (masses.sum(axis=1) < sqrt_s) & (random.uniform(0, p[masses.sum(axis=1) < sqrt_s].max(), len(p)) < p)
    masses, p = masses[kept], p[kept, None]
    bosons = four_vector(np.hypot(masses, p), p[..., None] * [[1, 0, 0], [-1, 0, 0]])
    axes = unit_vector(random.uniform(-1, 1, masses.shape), random.uniform(0, 2 * np.pi, masses.shape))
    first = from_rest_frame(four_vector(masses / 2, masses[..., None] / 2 * axes), bosons)
    return Truth(np.tile([13, -14, 2, -1], (len(p), 1)), np.stack([first, bosons - first], axis=2).reshape(-1, 4, 4))


def breit_wigner_pairs(n, m_w, gamma_w, sqrt_s, seed):
    random = np.random.default_rng(seed)
    s = m_w**2 + m_w * gamma_w * random.standard_cauchy((n, 2))
    return pairs(np.sqrt(s[(s > 60**2).all(axis=1)]), sqrt_s, random)


@pytest.mark.parametrize("sqrt_s", [162.6, 240])
def test_the_peak_has_unit_pulls(sqrt_s):
    samples = [breit_wigner_pairs(20_000, 80.4, 2.1, sqrt_s, seed) for seed in range(40)]
    peaks = [fit_peak(truth.momenta, np.ones(len(truth)), 2.0) for truth in samples]
    pulls = np.array([((p.mass - 80.4) / p.mass_error, (p.width - 2.1) / p.width_error) for p in peaks])
    assert np.abs(pulls.mean(axis=0)).max() < 0.5
    assert pulls.std(axis=0) == pytest.approx([1, 1], abs=0.3)


def test_right_samples_pass(selected):
    check(selected.truth, PYTHIA, convention_stated=False)
    check(selected.truth, PYTHIA.changed(m_w=80.385, gamma_w=2.085, width_convention="running"))
    for category in selected.categories.values():
        check(category.truth, PYTHIA, is_skim=True)
    check(Truth.unknown(500), PYTHIA)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"m_w": 80.858}, r"says m_w = 80.858 .* show m_w = 80.3[4-7]\d ± 0.01"),
        ({"m_w": 80.26}, "says m_w = 80.260"),
        ({"m_w": 72.0}, r"show m_w = 80.3[4-7]"),
        ({"gamma_w": 2.35}, r"and gamma_w = 2.[01]\d\d ± 0.0"),
        ({"dg1z": 0.2}, r"says dg1z = 0.2, but .* prefer about -?0.0"),
        ({"lambda_gamma": -0.15}, "says lambda_gamma = -0.15"),
        ({"cWWW": 50.0}, "says cWWW = 50"),
    ],
)
def test_a_wrong_truth_is_refused(selected, wrong, message):
    with pytest.raises(ValueError, match=f"{message}.*--trust truth"):
        check(selected.truth, PYTHIA.changed(**wrong))


def test_swapped_beams_are_refused_unless_the_events_were_selected(selected):
    truth = Truth(selected.truth.ids, turned(selected.truth.momenta))
    with pytest.raises(ValueError, match="electron_beam"):
        check(truth, PYTHIA)
    check(truth, PYTHIA, is_skim=True)


def test_weights_count(selected):
    """Events that were reweighted to another mass have that mass."""
    momenta = selected.truth.momenta
    pair = momenta[:, ::2] + momenta[:, 1::2]
    s = pair[..., 0] ** 2 - (pair[..., 1:] ** 2).sum(axis=2)
    old, new = (((s - m**2) ** 2 + (m * 2.0843) ** 2).prod(axis=1) for m in (80.358, 80.6))
    check(selected.truth, PYTHIA.changed(m_w=80.6), weights=1e-3 * old / new)
    with pytest.raises(ValueError, match=r"show m_w = 80.[56]"):
        check(selected.truth, PYTHIA, weights=1e-3 * old / new)


def test_a_published_mass_needs_its_convention_or_the_fermions_word(selected):
    stated = PYTHIA.changed(m_w=80.385, gamma_w=2.085)
    for truth in selected.truth, selected.truth[:50]:
        with pytest.raises(ValueError, match=r"would be 80\.358 GeV.*Add width_convention"):
            check(truth, stated, convention_stated=False)
    check(breit_wigner_pairs(200_000, 80.385, 2.085, 240, seed=1), stated, convention_stated=False, is_skim=True)


def test_w_s_on_their_mass_shell_are_refused():
    with pytest.raises(ValueError, match="no Breit-Wigner peak"):
        check(pairs(np.full((1000, 2), 80.358), 240, np.random.default_rng(1)), PYTHIA)
