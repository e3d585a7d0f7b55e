"""The signed angles, the jet charges and the particle flow between jets."""

from pathlib import Path

import numpy as np
import pytest

import wzfit
from wzfit.selection import hypotheses, variables
from wzfit.selection.objects import objects_of
from wzfit.selection.particles import Particles, cos_theta

DATA = Path(__file__).parents[1] / "data" / "detector"


def event_of(rows):
    """One event of massless pions, from (energy, azimuth in degrees, pz over the energy, charge) of each."""
    energy, phi, z, charge = np.array(rows, dtype=float).T
    across = np.sqrt(1 - z**2)
    p = energy[:, None] * np.stack(
        [z**0, across * np.cos(np.radians(phi)), across * np.sin(np.radians(phi)), z], axis=1
    )
    particles = Particles(1, np.zeros(len(p), dtype=int), p, {"charge": charge, "pdg": np.full(len(p), 211)})
    objects = objects_of({"particles": particles})
    return variables.of_hypothesis(hypotheses.four_jets(objects), objects, 240.0)


def test_jet_charges_and_the_flow_of_a_made_up_event():
    # The W's are the jets at 0° and 80°, and those at 190° and 270°.
    jets = [(49, 0, 0, 1), (16, 0, 0.01, -1), (60, 80, 0, -1), (62, 190, 0, 0), (58, 270, 0, 1)]
    inside = [(0.1, 30, 0.05, 0), (0.1, 50, 0, 0), (0.1, 225, -0.05, 0)]
    outside, in_cores = [(0.1, 310, 0.05, 0)], [(0.1, 5, 0, 0), (0.1, 185, 0, 0)]
    found = event_of([*jets, *inside, *outside, *in_cores])
    assert [found[f"charge_j{k}"][0] for k in range(1, 5)] == pytest.approx([(7 - 4) / (7 + 4), 0, -1, 1])
    assert found["flow_asymmetry"][0] == pytest.approx((3 - 1) / (3 + 1))


def test_signed_angles_follow_the_truth():
    selected = wzfit.select(DATA / "ww_240.root", sqrt_s=240, max_events=3000)
    events = selected.categories["mu_nu_qq"]
    truth, found = events.truth, events.variables
    is_negative = np.isin(truth.ids[:, 0], (13, 15))
    assert np.mean(found["charge_l"] == np.where(is_negative, -1, 1)) > 0.99
    lepton = np.where(is_negative[:, None], truth.momenta[:, 0], truth.momenta[:, 3])
    assert np.median(np.abs(found["cos_l"] - cos_theta(lepton))) < 1e-3
    assert np.quantile(np.abs(found["cos_w"] - cos_theta(truth.momenta[:, 0] + truth.momenta[:, 1])), 0.8) < 0.03
    assert np.isnan(found["charge_j1"]).all()
    assert np.isnan(selected.categories["four_jets"].variables["flow_asymmetry"]).all()


def test_the_jets_beside_a_lepton_have_the_opposite_charge():
    categories = wzfit.select(DATA / "particle_flow_240.root", sqrt_s=240).categories
    products = [
        found["charge_l"] * (found["charge_j1"] + found["charge_j2"])
        for found in (categories[name].variables for name in ("e_nu_qq", "mu_nu_qq"))
    ]
    assert np.mean(np.concatenate(products) < 0) > 0.7


def test_some_events_of_particles_are_numbered_afresh():
    particles = Particles(4, np.array([0, 0, 2, 3]), np.arange(16.0).reshape(4, 4), {"pdg": np.array([1, 2, 3, 4])})
    some = particles.of_events(np.array([False, True, False, True]))
    assert (some.n_events, some.event.tolist(), some.fields["pdg"].tolist()) == (2, [1], [4])
    with pytest.raises(ValueError, match="true or false for each of 4"):
        particles.of_events(np.array([1, 3]))
