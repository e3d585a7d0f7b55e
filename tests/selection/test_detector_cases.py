"""Detector files as their programs write them give the values that tests/data/cases/README.md lists."""

from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot

from wzfit import read
from wzfit.events.kinematics import mass
from wzfit.selection import select
from wzfit.selection.layout import find_layout
from wzfit.selection.particles import Particles
from wzfit.selection.truth import beams_of, hard_fermions

CASES = Path(__file__).parents[1] / "data" / "cases"
WILD = "a particle or jet with more than the collision energy"
JETS = ["jets_px", "jets_py", "jets_pz", "jets_e"]


def branches(name, without=(), **renamed):
    """A file's columns in memory, without those that start as ``without`` does, and with other collection names."""
    with uproot.open(CASES / f"{name}.root") as file:
        tree = file["events"]
        found = {key: tree[key].array() for key in tree.keys() if not key.startswith(("n", *without))}  # noqa: SIM118
    for old, new in renamed.items():
        found = {key.replace(old, new): values for key, values in found.items()}
    return found


def sizes(selected, *names):
    return tuple(len(selected.categories[name]) for name in names)


def record(*rows, mothers=True):
    """One event from rows of (pdg, status, mother, E, px, py, pz)."""
    table = np.array(rows, dtype=float)
    fields = {"pdg": table[:, 0], "status": table[:, 1]} | ({"mother": table[:, 2]} if mothers else {})
    return Particles(1, np.zeros(len(rows), dtype=int), table[:, 3:], fields)


def beam(pdg, status, mother, energy):
    return pdg, status, mother, energy, 0, 0, np.sign(pdg) * energy


def test_beams_that_are_not_the_first_two_particles():
    found = select(CASES / "delphes_hepmc2_positron_first.root")
    assert found.sqrt_s == 190
    assert found.truth.momenta[:, :2, 3].sum(axis=1).mean() == pytest.approx(10.07, abs=0.005)


def test_nominal_beams_state_the_energy_and_the_next_ones_the_spread():
    found = select(CASES / "whizard_beam_spread.root")
    assert (found.sqrt_s, found.beam_spread) == (240, 0.00195)


NOMINAL, PHOTON = [beam(11, 4, -1, 120), beam(-11, 4, -1, 120)], (22, 1, 0, 20, 0, 0, 20)


@pytest.mark.parametrize(
    ("rows", "mothers", "expected"),
    [
        ([*NOMINAL, beam(11, 2, 0, 121), beam(-11, 2, 1, 119)], True, [121, 119]),
        ([*NOMINAL, beam(11, 4, 0, 121), beam(-11, 4, 1, 119)], False, [121, 119]),
        ([*NOMINAL, beam(11, 2, 0, 100), beam(-11, 2, 1, 120), PHOTON], True, [120, 120]),
        ([*NOMINAL, beam(11, 21, 0, 100), beam(-11, 21, 1, 120)], True, [120, 120]),
        ([beam(-11, 3, -1, 119), PHOTON, beam(11, 3, -1, 121)], True, [121, 119]),
    ],
)
def test_the_colliding_beams_are_those_before_initial_state_radiation(rows, mothers, expected):
    assert beams_of(record(*rows, mothers=mothers)).energies.tolist() == [expected]


def test_one_listed_w():
    truth = select(CASES / "madgraph_one_w.root").truth
    assert truth.ids.tolist() == [[13, -14, 2, -1]] * 140
    np.testing.assert_allclose(truth.momenta[132:].sum(axis=1), [[190, 0, 0, 0]] * 8, atol=1e-3)


def test_fermions_beside_one_w_are_taken_after_their_recoil():
    rows = [beam(11, 21, -1, 95), (24, 22, 0, 90, 0, 0, 30), (13, 23, 0, 40, 40, 0, 0), (-14, 23, 0, 50, 0, 50, 0)]
    rows += [(13, 44, 2, 41, 41, 0, 0), (-14, 44, 3, 51, 0, 51, 0), (2, 23, 1, 45, 45, 0, 0), (-1, 23, 1, 46, 0, 46, 0)]
    assert hard_fermions(record(*rows)).momenta[0, :, 0].tolist() == [41, 51, 45, 46]


def test_four_quarks_without_bosons_are_a_w_pair():
    truth = select(CASES / "whizard_qqqq_order.root", sqrt_s=240).truth
    assert truth.ids.tolist() == [[1, -2, 2, -1]] * 700
    assert np.median(mass(truth.momenta.reshape(-1, 2, 2, 4).sum(axis=2))) == pytest.approx(80.4, abs=0.2)


@pytest.mark.parametrize(
    ("ids", "energy", "expected"), [((2, -2, 3, -3), 45.6, [2, -2, 3, -3]), ((2, -2, 3, -3), 57, [3, -2, 2, -3])]
)
def test_masses_decide_where_w_pairs_need_quark_mixing(ids, energy, expected):
    """Neighbours are back to back with the mass 2E, and the other pairs have √2 E."""
    directions = [(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0)]
    rows = [(pdg, 23, -1, energy, *(energy * np.array(n))) for pdg, n in zip(ids, directions, strict=True)]
    assert hard_fermions(record(*rows)).ids[0].tolist() == expected


def test_pandora_neutrals_keep_their_stated_energy():
    muons = select(CASES / "pandora_neutrals.root").categories["mu_nu_qq"]
    assert muons.variables["m_jj"].mean() == pytest.approx(79.468, abs=0.001)


def test_photons_that_only_a_list_names_dress_the_leptons():
    assert sizes(select(CASES / "photons_only_in_list.root", sqrt_s=190), "mu_nu_qq") == (121,)
    without = branches("photons_only_in_list", ["Photon#0"])
    with pytest.raises(ValueError, match="no list Photon_objIdx or Photon#0"):
        select(without, sqrt_s=190)
    assert sizes(select(without, sqrt_s=190, collections={"photons": None}), "mu_nu_qq") == (117,)


@pytest.mark.parametrize(
    "names", [{}, {"MCParticlesSkimmed": "MCParticle", "PandoraPFOs": "CyberPFOPID"}, {"MCParticlesSkimmed": "Mine"}]
)
def test_truth_of_ild_and_cepcsw(names):
    found = select(branches("ild_dst", **names))
    assert (found.sqrt_s, found.truth.known.sum(), *sizes(found, "mu_nu_qq")) == (190, 130, 120)
    assert "14 mrad" in str(found)


def test_polar_collections():
    assert sizes(select(CASES / "fccanalyses_polar_leptons.root", sqrt_s=240), "e_nu_qq", "mu_nu_qq") == (86, 80)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"without": ["muons_theta"]}, "the muons have muons_p, muons_phi, muons_q, but their momenta need"),
        ({"without": ["photons_phi"]}, "the photons have photons_p, photons_theta, but"),
        ({"without": ["jets_pz"]}, "the jets have jets_px, jets_py, jets_e, but"),
        ({"without": ["jets_e"]}, "the jets .* have no mass"),
        ({"muons": "iso_muons"}, "no muons under a name that wzfit knows, but it has iso_muons"),
    ],
)
def test_no_collection_is_dropped_in_silence(changes, message):
    with pytest.raises(ValueError, match=message):
        select(branches("fccanalyses_polar_leptons", **changes), sqrt_s=240)


def test_angles_in_degrees_are_refused():
    source = branches("fccanalyses_polar_leptons")
    with pytest.raises(ValueError, match=r"muons_theta is .* radians, not degrees"):
        select(source | {"muons_theta": source["muons_theta"] * 57.3}, sqrt_s=240)


@pytest.mark.parametrize("factor", [1, 1000])
def test_one_wild_track_costs_its_event_alone(factor):
    source = branches("wild_track")
    scale = ak.where(source["PandoraPFOs.energy"] > 500, factor, 1)
    for field in "energy", "momentum.x", "momentum.y", "momentum.z":
        source[f"PandoraPFOs.{field}"] = source[f"PandoraPFOs.{field}"] * scale
    found = select(source)
    assert (found.sqrt_s, found.n_read, found.skipped[WILD], *sizes(found, "mu_nu_qq")) == (190, 130, 1, 117)
    assert 41 not in found.categories["mu_nu_qq"].index


def test_read_counts_a_wild_track():
    events = read(CASES / "wild_track.root")
    assert (len(events), events.skipped[WILD]) == (117, 1)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["eventWeight"], "eventWeight"),
        (["mc_weight", "weight_up"], "mc_weight"),
        (["Event.Weight", "Weight", "Weight.Weight", "Weight_size"], "Event.Weight"),
        (["MCRecoAssociations.weight", "jets_btagWeight"], None),
    ],
)
def test_weight_columns(names, expected):
    assert find_layout(JETS + names, {}).single.get("weight") == expected


@pytest.mark.parametrize("names", [["weight", "genWeight"], ["total_weight"]])
def test_an_unclear_weight_is_not_guessed(names):
    with pytest.raises(ValueError, match=f"weight may be in {' or '.join(names)}"):
        find_layout(JETS + names, {})
    assert find_layout(JETS + names, {"weight": names[-1]}).single == {"weight": names[-1]}
    assert find_layout(JETS + names, {"weight": None}).single == {}
