import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from samples import MUON, NOTHING, generated, model

from wzfit.effects import options_for
from wzfit.effects.jet_mass_scale import MASS_SHARE
from wzfit.integrate.event_integrals import placements
from wzfit.physics.vectors import Vector
from wzfit.variables import SETS

SCALES = {"jet_mass_scale": 1.9, "lepton_energy_scale": 1.1, "hadronic_energy_scale": 0.8}


def anywhere(name, n=50):
    lower, upper = np.array(list(SETS[name].limits(190.0).values())).T[..., None]
    return lower + (upper - lower) * np.random.default_rng(1).uniform(0.02, 0.98, (len(lower), n))


@pytest.mark.parametrize("name", ["1a", "1b", "2"])
def test_rescalings_are_undone_with_their_jacobian(name):
    measurement, x = model(name, **SCALES).density().measurement, anywhere(name)

    def undo(columns):
        return measurement.chain.unscaled(list(columns), measurement.jet_pairs)

    before, jacobian = undo(x)
    np.testing.assert_allclose(measurement.chain.rescaled(before, measurement.jet_pairs), x, atol=1e-9)
    steps = 1e-6 * np.eye(len(x))[..., None]
    slopes = np.array([np.subtract(undo(x + h)[0], undo(x - h)[0]) / 2e-6 for h in steps])
    np.testing.assert_allclose(np.linalg.det(slopes.T), jacobian, rtol=1e-5)


def test_the_jet_mass_scale_changes_a_pairs_mass_at_fixed_momentum():
    measurement, x = model("1b", jet_mass_scale=1.5).density().measurement, anywhere("1b")

    def pair(columns):
        _, _, _, cos1, phi1, cos2, phi2, energy = columns
        return (Vector.along(cos1, phi1) + Vector.along(cos2, phi2)) * (energy / 2)

    measured, true = pair(x), pair(measurement.chain.unscaled(list(x), measurement.jet_pairs)[0])
    np.testing.assert_allclose(true.components[1:], measured.components[1:], atol=1e-9)
    np.testing.assert_allclose(np.sqrt(true.mass2 / measured.mass2), 1 + MASS_SHARE[1] / 2)


@pytest.mark.parametrize(
    ("name", "options"),
    [("1a", {"jet_mass_scale": 1.3, "lepton_energy_scale": 1.004}), ("2", {"jet_mass_scale": 1.4, "fold": True})],
)
def test_rescaled_events_are_described_by_the_rescaled_density(name, options):
    """E[p0/(p + p0)] over events of p equals E[p/(p + p0)] over those of p0, and both are bounded."""
    scaled = model(name, accuracy=0.25, **options)
    plain = scaled.changed(jet_mass_scale=1, lepton_energy_scale=1)
    shares = []
    for own, other in ((scaled, plain), (plain, scaled)):
        rows = generated(own, 3000)
        p, q = (m.density().differential(rows, NOTHING) for m in (own, other))
        shares.append(q / (p + q))
    error = np.hypot(*np.std(shares, axis=1)) / np.sqrt(3000)
    assert shares[0].mean() < 0.5 - 5 * error
    assert shares[0].mean() == pytest.approx(shares[1].mean(), abs=3 * error)


@pytest.mark.parametrize(
    "change",
    [{"sqrt_s": 190.03}, {"sqrt_s": 189.97}, {"lepton_energy_scale": 1.01}, {"polarisation_electron": 0.01}],
)
def test_a_small_change_keeps_kernels_nodes_and_points(change):
    nominal = model(final_state="mu+ vm u~ d", fold=True, cuts={"E_l": (0, 95)}, accuracy=0.25)
    first, second = (m.density() for m in (nominal, nominal.changed(**change)))
    assert placements(first.measurement, 1) == placements(second.measurement, 1)
    assert first.measurement.conjugate.process.shape == second.measurement.conjugate.process.shape
    assert first._sobol == second._sobol


def test_the_mirror_image_has_the_opposite_polarisations():
    options = {"final_state": "mu+ vm u~ d", "polarisation_electron": 0.8, "polarisation_positron": 0.3}
    rows, unfolded = generated(model(**options), 100), model(**options).density()
    expected = np.mean([unfolded.differential(r, NOTHING) for r in (rows, rows[:, [0, 1, 2, 5, 6, 3, 4]])], axis=0)
    found = model(fold=True, **options).density().differential(rows, NOTHING)
    assert np.median(abs(found / expected - 1)) < 0.02


def test_options_are_kept_where_they_apply():
    options = SCALES | {"tau_ratio": 0.1, "max_cos_photon": 0.9, "detector": "lep", "max_cos_electron": 0.9, "m_w": 80}
    assert options_for("e- ve~ j j", "1b", options) == options
    assert set(options) - set(options_for(MUON, None, options)) == {"hadronic_energy_scale", "max_cos_electron"}
    assert set(options_for("j j j j", "2", options)) == {"jet_mass_scale", "detector", "m_w"}
    assert set(options_for(MUON, "angles", options)) == {"m_w"}


def test_the_effect_in_the_docs_works():
    page = (Path(__file__).parents[2] / "docs" / "method.md").read_text(encoding="utf-8")
    names = {"__name__": __name__}
    exec(re.search(r"## Adding an effect.*?```python\n(.*?)```", page, re.DOTALL)[1], names)
    plain = model().density()
    effects = (names["LeptonEnergyOffset"](lepton_energy_offset=0.5),)
    shifted = replace(plain, measurement=replace(plain.measurement, effects=effects))
    rows, moved = (density.sample(100, NOTHING, np.random.default_rng(1)) for density in (plain, shifted))
    np.testing.assert_allclose(moved - rows, np.tile([0.5, 0, 0, 0, 0, 0, 0], (100, 1)), atol=1e-12)
    assert np.median(abs(shifted.differential(moved, NOTHING) / plain.differential(rows, NOTHING) - 1)) < 0.02
