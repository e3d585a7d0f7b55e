import gzip

import numpy as np
import pyhepmc
import pytest
import uproot
from event_files import DATA, in_file_order

from wzfit import read
from wzfit.events.kinematics import mass, mass_squared

SEMILEPTONIC = DATA / "ww_semileptonic_ecm190.root"
HADRONIC = DATA / "ww_hadronic_ecm190.root"
RECORD = DATA / "pythia_semileptonic.hepmc.gz"
AS_PARTONS = {"jets": "partons", "trust": ["jets"]}


def opening_angle(events):
    jets = events.select("mu- vm~ j j", shuffle_jets=True).momenta[:, 2:]
    return np.arccos(1 - mass_squared(jets.sum(axis=1)) / (2 * jets[:, 0, 0] * jets[:, 1, 0]))


def test_two_jets_open_like_their_quarks():
    truth = opening_angle(read(SEMILEPTONIC, sqrt_s=190, columns={"q": "gen_q", "qbar": "gen_qbar"}))
    assert abs(np.median(opening_angle(read(SEMILEPTONIC, sqrt_s=190)) - truth)) < 0.005
    assert np.median(opening_angle(read(SEMILEPTONIC, sqrt_s=190, **AS_PARTONS)) - truth) < -0.03


def test_jet_mass_scale():
    events = read(SEMILEPTONIC, sqrt_s=190)
    scaled = events.with_jet_mass_scale(0.5).with_jet_mass_scale(1.05)
    assert np.median(opening_angle(scaled) - opening_angle(events)) > 0.002
    np.testing.assert_array_equal(
        in_file_order(scaled), in_file_order(read(SEMILEPTONIC, sqrt_s=190, jet_mass_scale=1.05))
    )
    raw = read(SEMILEPTONIC, sqrt_s=190, **AS_PARTONS)
    np.testing.assert_allclose(opening_angle(events.with_jet_mass_scale(0)), opening_angle(raw), atol=1e-7)


def test_four_jets_give_the_w_mass_from_directions_alone():
    with uproot.open(HADRONIC) as file:
        arrays = file["events"].arrays(library="np")
    quarks = np.array([[arrays[f"gen_q{k}_{a}"] for a in ("e", "px", "py", "pz")] for k in (1, 2, 3, 4)], dtype=float)
    quarks = quarks.transpose(2, 0, 1)

    def w_mass(momenta):
        directions = momenta / momenta[..., :1]
        energies = np.linalg.inv(directions.transpose(0, 2, 1))[..., :1] * 190
        return mass((directions * energies).reshape(-1, 2, 2, 4).sum(axis=2)).mean(axis=1)

    def bias(jets):
        partons = read(HADRONIC, sqrt_s=190, jets=jets, trust=["jets"]).channels[0].momenta
        nearest = np.einsum("nik,njk->nij", quarks[..., 1:], partons[..., 1:] / partons[..., :1]).argmax(axis=2)
        matched = (np.sort(nearest, axis=1) == range(4)).all(axis=1)
        return np.median(w_mass(np.take_along_axis(partons, nearest[..., None], 1)[matched]) - w_mass(quarks[matched]))

    assert bias("partons") < -1.2
    assert abs(bias("auto")) < 0.35


@pytest.mark.parametrize("name", ["semileptonic", "hadronic"])
def test_hepmc_holds_the_events_of_the_lhe_file(name, capfd):
    path = DATA / f"pythia_{name}.hepmc.gz"
    partons, jets = read(path, jets="partons"), read(path)
    hard = read(DATA / f"pythia_{name}.lhe.gz", max_events=partons.n_read)
    assert partons.describe_channels() == hard.describe_channels()
    assert (jets.sqrt_s, len(jets), jets.massive_jets, partons.massive_jets) == (190, hard.n_read, True, False)

    def w_masses(events):
        return mass(in_file_order(events).reshape(-1, 2, 2, 4).sum(axis=2))

    np.testing.assert_allclose(w_masses(partons), w_masses(hard), atol=1e-4)
    seen = in_file_order(jets, "measured")[..., 0]
    lost = np.where(np.isnan(seen), 0, in_file_order(partons)[..., 0] - seen).sum(axis=1)
    assert abs(np.median(lost)) < 1
    assert capfd.readouterr().out == ""


def test_hepmc_units():
    in_mev = read(DATA / "pythia_semileptonic_mev.hepmc.gz")
    np.testing.assert_allclose(in_file_order(in_mev), in_file_order(read(RECORD, max_events=3)), atol=1e-8)


def test_hepmc_taus_and_weights(tmp_path):
    with pyhepmc.open(tmp_path / "taus.hepmc", "w") as file:
        for decayed, weight, sign in ((True, 1.0, 1), (False, 2.5, 1), (False, 0.5, -1)):
            event, vertex = pyhepmc.GenEvent(), pyhepmc.GenVertex()
            event.weights = [weight]
            vertex.add_particle_in(pyhepmc.GenParticle((0, 0, 95, 95), 11, 4))
            vertex.add_particle_in(pyhepmc.GenParticle((0, 0, -95, 95), -11, 4))
            tau = pyhepmc.GenParticle((30 * sign, 0, 40, 50), 15, 2 if decayed else 1)
            vertex.add_particle_out(tau)
            for p, pdg in (((-30 * sign, 0, -40, 50), -16), ((0, 27, 36, 45), 2), ((0, -27, -36, 45), -1)):
                vertex.add_particle_out(pyhepmc.GenParticle(p, pdg, 1))
            event.add_vertex(vertex)
            if decayed:
                decay = pyhepmc.GenVertex()
                decay.add_particle_in(tau)
                for pdg in (16, -211):
                    decay.add_particle_out(pyhepmc.GenParticle((15, 0, 20, 25), pdg, 1))
                event.add_vertex(decay)
            file.write(event)
    events = read(tmp_path / "taus.hepmc")
    assert (events.skipped, events.describe_channels()) == ({"decayed tau": 1}, "'ta- vt~ u d~' (2)")
    assert events.channels[0].weights.tolist() == [2.5, 0.5]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:30_000], "truncated at event"),
        (lambda text: text.replace("\nP 9 ", "\nX 9 ", 1), "event 1 is not valid"),
        (lambda text: text.replace("2.5889450226746543e-03", "nan", 1), "event 1: a momentum is NaN"),
    ],
)
def test_damaged_hepmc(tmp_path, damage, message):
    (tmp_path / "a.hepmc").write_text(damage(gzip.decompress(RECORD.read_bytes()).decode()))
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "a.hepmc")
