"""The W's branching fractions stay as they are when its width changes, unless a generator's rates are asked for."""

import json
import math

import numpy as np
import pytest
import tensorflow as tf
from samples import EVENTS, GAMMA_W, M_W, MUON, NOTHING, PLAIN, model

import wzfit
from wzfit.model.settings import differences, model_from, settings_of

QUICK = {"accuracy": 0.125, "isr": False}


def sigma(**options):
    return model(**QUICK | options).density().cross_section(NOTHING)


def test_the_rate_hardly_follows_the_width():
    """GAMMA_W is the standard width. Far above threshold, a wider W only loses a little more of its tails."""
    standard, wide = sigma(sqrt_s=240), {"sqrt_s": 240, "gamma_w": 1.2 * GAMMA_W}
    assert sigma(**wide) == pytest.approx(standard, rel=0.005)
    assert sigma(**wide, fixed_branching=False) == pytest.approx(standard / 1.2**2, rel=0.005)
    floating = model(sqrt_s=240, **QUICK).density(["m_w", "gamma_w"])
    assert floating.cross_section(np.array([M_W, wide["gamma_w"]])) == pytest.approx(sigma(**wide), rel=1e-3)
    assert abs(floating.rate_gradient(np.array([M_W, GAMMA_W]))[1] * GAMMA_W) < 0.03


def test_the_factor_counts_qcd_and_spares_a_z_pair():
    width = 1.16639e-5 * M_W**3 / (6 * math.sqrt(2) * math.pi) * (9 + 6 * 0.12 / math.pi)
    assert model(tree_level=False, gamma_w=width / 2).expansion().at(NOTHING)[2] == pytest.approx([0.25])
    assert wzfit.Model("u u~ s s~", 190, gamma_w=3.0).expansion().at(NOTHING)[2] == [1]


def test_the_basis_of_a_tensor_is_that_of_an_array():
    expansion, values = model().expansion(["m_w", "gamma_w", "dg1z"]), np.array([80.4, 2.5, 0.1])
    window = np.array(expansion.ranges((0, 0))), np.array(expansion.sizes((0, 0)), float)
    traced = tf.function(lambda x: expansion.basis(x, *map(tf.constant, window)), autograph=False)
    np.testing.assert_allclose(traced(tf.constant(values)), expansion.basis(values, *window), rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("options", [{}, {"fixed_branching": False}, {"width_convention": "running"}])
def test_a_generated_file_has_the_rate_of_its_model_and_of_its_header(tmp_path, options):
    source = model(gamma_w=2.6, **QUICK | options)
    made = wzfit.generate(source, tmp_path / "wide.lhe", n_events=500, seed=1)
    rate = source.density().cross_section(NOTHING)
    assert made.cross_section == pytest.approx(rate, abs=4 * made.cross_section_error)
    stated = wzfit.Model.of(final_state=MUON, sqrt_s=190, accuracy=0.125, **wzfit.read(tmp_path / "wide.lhe").header)
    assert stated.changed(fold=False).density().cross_section(NOTHING) == pytest.approx(rate, rel=1e-6)


@pytest.mark.parametrize(
    "path", [wzfit.EXAMPLE, EVENTS / "sherpa_munuqq_ecm190.lhe.gz", EVENTS.parent / "stored" / "events_2.lhe"]
)
def test_other_generators_and_earlier_versions_kept_the_partial_widths(path):
    assert wzfit.read(path).header["fixed_branching"] is False


def test_an_earlier_model_is_read_with_its_own_rates():
    stored = settings_of(model(cuts={"E_l": (20, None)}))
    del stored["fixed_branching"]
    assert model_from(stored) == model(cuts={"E_l": (20, math.inf)}, fixed_branching=False)
    assert not differences({"fit": stored}, {"fit": stored | {"fixed_branching": True}})


@pytest.mark.parametrize(
    ("options", "floating", "resumes"),
    [
        ({"luminosity": 300}, "m_w", False),
        ({"luminosity": 300, "gamma_w": None}, "gamma_w", False),
        ({"luminosity": 300, "gamma_w": None}, "m_w", True),
        ({"luminosity": 300, "fixed_branching": False}, "gamma_w", True),
        ({"n_events": 200}, "gamma_w", True),
        ({"n_events": 200, "backgrounds": [wzfit.Background(MUON, m_w=75.0, n_events=10)]}, "gamma_w", True),
        ({"n_events": 200, "backgrounds": [wzfit.Background(MUON, m_w=75.0, cross_section=0.1)]}, "gamma_w", False),
    ],
)
def test_an_earlier_study_is_resumed_only_where_its_physics_is_the_same(
    tmp_path, monkeypatch, options, floating, resumes
):
    monkeypatch.setattr("wzfit.backend.batches.as_they_end", lambda *_: [])
    sample, path = wzfit.Sample(sqrt_s=190, final_state=MUON, **PLAIN | QUICK | options), tmp_path / "study.jsonl"
    wzfit.toys(sample, floating, n_toys=1, seed=1, path=path)
    earlier = json.loads(path.read_text(), object_hook=lambda x: {k: v for k, v in x.items() if k != "fixed_branching"})
    path.write_text(json.dumps(earlier) + "\n")
    if resumes:
        wzfit.toys(sample, floating, n_toys=1, seed=1, path=path)
    else:
        with pytest.raises(ValueError, match="fixed_branching is False there and True here"):
            wzfit.toys(sample, floating, n_toys=1, seed=1, path=path)
