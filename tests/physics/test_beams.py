import json

import numpy as np
import pytest
from samples import MUON, model
from scipy import stats
from scipy.stats import qmc

from wzfit import Model
from wzfit.physics.beamstrahlung import Spectrum
from wzfit.physics.machines import crossing_angle
from wzfit.physics.radiation import Radiation

U = qmc.Sobol(4, seed=1).random_base2(18).T


def losses(name):
    beams = model(sqrt_s=250.0, beamstrahlung=name).beams
    return 1 - np.array(beams.before_radiation(1.0, beams.numbers, iter(U)))


@pytest.mark.parametrize(
    ("name", "mean"),
    [("fccee240", 1.69e-5), ("fccee365", 3.78e-5), ("cepc240", 2.24e-5), ("ilc500", 0.00907), ("ilc250", 0.0108),
     ("circe1-ilc250", 0.0051), ("circe1-ilc500", 0.0206)],
)  # fmt: skip
def test_presets_have_the_mean_loss_of_their_published_form(name, mean):
    assert losses(name).mean(axis=1) == pytest.approx([mean, mean], rel=0.01)


def test_ilc250_is_drawn_from_its_beta_distributions():
    electron, positron = losses("ilc250")
    body, arm = (electron > 0) & (positron > 0), (electron == 0) & (positron > 0)
    assert (body.mean(), arm.mean()) == pytest.approx((0.29734, 0.255385), abs=2e-4)
    assert stats.kstest(electron[body], stats.beta(0.31973, 13.689).cdf).statistic < 0.002
    assert stats.kstest(positron[arm], stats.beta(0.27461, 17.065).cdf).statistic < 0.002


@pytest.mark.parametrize("name", ["ilc250", "fccee365"])
def test_weighting_the_nodes_of_isr_equals_drawing_both_losses(name):
    beams, nominal = model(sqrt_s=250.0, beamstrahlung=name).beams, (1.0, 1.0)
    before = beams.before_radiation(1.0, beams.numbers, iter(U[2:]))
    after, drawn = beams.isr.act(before, beams.numbers.structure, *U[:2])
    merged = beams.merged
    kept, weighted = merged.at_nodes(
        nominal, merged.numbers, Radiation(merged.numbers.structure, 2 * U[0] - 1, U[1]), None
    )
    scores = beams.isr_score(before, after, beams.numbers), merged.isr_score(nominal, kept, merged.numbers)
    for power in (0, 3, 30, 3000):
        first, second = drawn * np.prod(after, axis=0) ** power, 2 * weighted * np.prod(kept, axis=0) ** power
        assert second.mean() == pytest.approx(first.mean(), rel=2e-3)
        assert np.mean(second * scores[1]) == pytest.approx(np.mean(first * scores[0]), abs=0.03)


def test_each_beam_has_its_own_spread_and_a_mirror_swaps_them():
    beams = model(beam_spread=0.002, beam_spread_positron=0.001).beams
    for own, expected in ((beams, [0.002, 0.001]), (beams.mirrored, [0.001, 0.002])):
        assert np.std(own.before_radiation(1.0, own.numbers, iter(U)), axis=1) == pytest.approx(expected, rel=1e-3)
    positive = model(final_state="mu+ vm j j", fold=True, beam_spread=0.002, beam_spread_positron=0.001)
    assert positive.density().measurement.conjugate.beams == beams.mirrored


def test_a_machine_sets_the_defaults_of_its_energy():
    fcc = Model(MUON, 240, machine="FCC-ee")
    assert (fcc.beam_spread, fcc.beamstrahlung, crossing_angle(fcc.machine)) == (0.00185, "fccee240", 0.03)
    assert fcc.changed(sqrt_s=365) == Model(MUON, 365, machine="fcc-ee")
    assert fcc.changed(beam_spread=0).changed(m_w=80).beam_spread == 0
    assert fcc.changed(machine=None) == Model(MUON, 240)


def test_a_users_spectrum_goes_through_json():
    own = Model(MUON, 250, beamstrahlung=Spectrum.circe1(0.6, 26.6, -0.64))
    assert Model(**json.loads(json.dumps(own.describe()))).beams == own.beams


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"machine": "lep"}, "Unknown machine"),
        ({"machine": "cepc"}, "known within 5% of 240 GeV"),
        ({"beamstrahlung": "clic"}, "Unknown beamstrahlung"),
        ({"beamstrahlung": {"peak": 0.9, "body": 0.2, "arm_loss": {"alpha": 0.3}, "body_loss": {"alpha": 0.3}}}, "sum"),
        ({"beamstrahlung": {"peak": 0.5, "body": 0.2, "arm_loss": {"a": 0.3}, "body_loss": {}}}, "wrong entry"),
        ({"beam_spread_positron": 0.15}, "out of range"),
    ],
)
def test_bad_beams(options, message):
    with pytest.raises(ValueError, match=message):
        Model(MUON, 190, **options)
