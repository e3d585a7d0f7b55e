"""The collision energy, the crossing angle, the beam direction and the kind of jets."""

import numpy as np
import pandas as pd
import pytest
import uproot
import vector
from event_files import AXES, BACK_TO_BACK, CASES, DATA, EXAMPLE, MUON, event, in_file_order, lhe, spun, table_of, write

from wzfit import read
from wzfit.events.crossing import along_beams, check_no_boost, head_on
from wzfit.events.kinematics import cos_and_phi, massless

MUONS = {"sqrt_s": 190, "final_state": "mu- vm~ u d~"}
PARTONS = read(EXAMPLE).channels[0].momenta


def as_vectors(p):
    return vector.array(dict(zip(("E", "px", "py", "pz"), np.moveaxis(np.asarray(p, float), -1, 0), strict=True)))


def as_array(v):
    return np.stack([v.t, v.x, v.y, v.z], axis=-1)


def in_laboratory(p, crossing_angle):
    return as_array(as_vectors(p).boostX(beta=np.sin(crossing_angle / 2)))


def real_jets(name):
    names = ("lep", None, "jet1", "jet2") if name == "semileptonic" else ("jet1", "jet2", "jet3", "jet4")
    with uproot.open(DATA / f"ww_{name}_ecm190.root") as file:
        columns = file["events"].arrays(library="np")
    unseen = np.full(len(columns["jet1_e"]), np.nan)
    momenta = np.array([[columns[f"{n}_{c}"] if n else unseen for c in AXES] for n in names], dtype=float)
    extra = {"lep_pdg": columns["lep_pdg"]} if "lep" in names else {}
    return momenta.transpose(2, 0, 1), lambda p: table_of(p, names).assign(**extra)


@pytest.mark.parametrize(("decimals", "error"), [(10, 0.5), (10, -0.5), (10, 0.03), (10, -0.03), (1, 0.5), (1, -0.6)])
def test_unsmeared_partons_with_isr_fix_the_energy(decimals, error):
    table = pd.read_csv(CASES / "partons_190.csv.gz").round(decimals)
    assert len(read(table, sqrt_s=190)) == len(table)
    with pytest.raises(ValueError, match=r"point to sqrt_s = 1(90|89\.)"):
        read(table, sqrt_s=190 + error)


def test_an_energy_scale_is_refused_unless_trusted():
    momenta, table = real_jets("semileptonic")
    with pytest.raises(ValueError, match="--trust sqrt_s"):
        read(table(0.99 * momenta), sqrt_s=190)
    assert len(read(table(0.99 * momenta), sqrt_s=190, trust=["sqrt_s"])) == len(momenta)
    with pytest.raises(ValueError, match="trust takes any of"):
        read(table(momenta), sqrt_s=190, trust=["energy"])


def test_boosts_agree_with_the_vector_library():
    np.testing.assert_allclose(head_on(in_laboratory(PARTONS, 0.03), 0.03), PARTONS, atol=1e-10)

    def tilted(p):
        return as_array(as_vectors(in_laboratory(p, 0.03)).rotateY(0.015).rotateZ(0.7))

    beams = massless(tilted([(1, 0, 0, 1), (1, 0, 0, -1)]))
    restored = along_beams(tilted(PARTONS), *(beams[:, 1:] / beams[:, :1]))
    np.testing.assert_allclose(restored, as_array(as_vectors(PARTONS).rotateZ(0.7)), atol=1e-10)


def test_init_may_give_the_energies_in_the_laboratory(tmp_path):
    text = (CASES / "crossing_angle.lhe").read_text().replace("95 95", "95.0106885 95.0106885")
    assert read(write(tmp_path, "a.lhe", text)).sqrt_s == pytest.approx(190, abs=2e-6)
    assert len(read(tmp_path / "a.lhe", crossing_angle=0.03)) == 3
    with pytest.raises(ValueError, match=r"cross at 0\.03 rad, but crossing_angle is 0\.015"):
        read(tmp_path / "a.lhe", crossing_angle=0.015)


def test_recoil_of_the_incoming_pair_is_no_crossing_angle(tmp_path):
    kicks = np.random.default_rng(0).normal(0, 1, 50)
    events = [event(MUON, spun(k)).replace("0 0 95 95", f"{px} 0 95 95") for k, px in enumerate(kicks)]
    found = read(write(tmp_path, "a.lhe", lhe(*events))).channels[0].momenta
    np.testing.assert_allclose(found[0], BACK_TO_BACK, atol=1e-9)


@pytest.mark.parametrize("resolution", [0, 0.02])
@pytest.mark.parametrize("name", ["semileptonic", "hadronic"])
def test_real_jets_with_a_crossing_angle(name, resolution):
    momenta, table = real_jets(name)
    momenta *= np.random.default_rng(0).normal(1, resolution, (len(momenta), 4, 1))
    boosted = table(in_laboratory(momenta, 0.03))
    undone = in_file_order(read(boosted, sqrt_s=190, crossing_angle=0.03))
    np.testing.assert_allclose(undone, in_file_order(read(table(momenta), sqrt_s=190)), atol=1e-8)
    for wrong, shown in ((None, r"0\.0[23]"), (-0.03, r"0\.0[56]")):
        with pytest.raises(ValueError, match=f"along x as if the beams crossed at {shown}"):
            read(boosted, sqrt_s=190, crossing_angle=wrong)
    with pytest.raises(ValueError, match="in radians"):
        read(boosted, sqrt_s=190, crossing_angle=30)


def test_directions_with_a_crossing_angle():
    def observables(p):
        cos, phi = cos_and_phi(p)
        labels = {"l": 0, "j1": 2, "j2": 3}
        angles = {f"{x}_{name}": v[:, i] for name, i in labels.items() for x, v in (("cos", cos), ("phi", phi))}
        return angles | {"E_l": p[:, 0, 0]}

    boosted = in_laboratory(PARTONS, 0.03)
    found = read(observables(boosted), jets="partons", crossing_angle=0.03, **MUONS).channels[0].observables
    for name, values in observables(PARTONS).items():
        np.testing.assert_allclose(found[name], values, atol=1e-9)
    table = table_of(boosted).assign(E_h=boosted[:, 2:, 0].sum(axis=1))
    found = read(table, crossing_angle=0.03, **MUONS).channels[0].observables
    np.testing.assert_allclose(found["E_h"], PARTONS[:, 2:, 0].sum(axis=1))
    with pytest.raises(ValueError, match="E_h without the jets' energies"):
        read(observables(boosted) | {"E_h": table.E_h}, jets="partons", crossing_angle=0.03, **MUONS)


def test_good_samples_raise_no_alarm():
    random = np.random.default_rng(2)
    for momenta, table in map(real_jets, ("semileptonic", "hadronic")):
        for n in random.integers(1, 300, 25):
            smeared = momenta * random.lognormal(0, random.uniform(0, 0.1), (len(momenta), 4, 1))
            assert len(read(table(smeared).sample(n, random_state=random), sqrt_s=190)) == n
        for resolution in (0.03, 0.15):
            read(table(momenta * random.normal(1, resolution, (len(momenta), 4, 1))), sqrt_s=190)
        check_no_boost(momenta[np.abs(cos_and_phi(momenta[:, 0])[1]) > 1])  # a dead sector


@pytest.mark.parametrize("resolution", [0.01, 0.1])
def test_smeared_complete_events_raise_no_alarm(resolution):
    many = np.tile(read(DATA / "cc11_190_isr.lhe.gz").channels[0].momenta, (25, 1, 1))
    smeared = many * np.random.default_rng(3).normal(1, resolution, (len(many), 4, 1))
    assert read(smeared, sqrt_s=190, final_state="s c~ u d~").n_read == 20_000


def test_reversed_beams_or_charges():
    turned = table_of(as_array(as_vectors(PARTONS).rotateX(np.pi)))
    with pytest.raises(ValueError, match="give electron_beam='-z'"):
        read(turned, **MUONS)
    expected = read(table_of(PARTONS), **MUONS).channels[0].momenta
    np.testing.assert_allclose(read(turned, electron_beam="-z", **MUONS).channels[0].momenta, expected, atol=1e-9)
    with pytest.raises(ValueError, match="Correct the charges"):
        read(table_of(PARTONS), sqrt_s=190, final_state="mu+ vm d u~")


def test_real_jets_are_not_taken_for_partons():
    momenta, table = real_jets("semileptonic")
    with pytest.raises(ValueError, match="so they are real jets"):
        read(table(momenta), sqrt_s=190, jets="partons")
    tags = {"jet1_pdg": 2, "jet2_pdg": -1}
    with pytest.raises(ValueError, match="jets have no masses"):
        read(table(massless(momenta)).assign(**tags), sqrt_s=190)
    assert len(read(table_of(PARTONS, ("lep", None, "jet1", "jet2")).assign(**tags), **MUONS)) == len(PARTONS)
