"""The beams in a generator's record reach the fit without simulation: their spread, and their beamstrahlung."""

from pathlib import Path

import awkward as ak
import numpy as np
import pyhepmc
import pytest
import uproot

import wzfit
from wzfit.selection import reading

DATA = Path(__file__).parents[1] / "data"
OPTIONS = {"diagrams": "CC03", "tree_level": True}
N_EVENTS, SPREAD = 3000, 0.00185


def beam_energies(n, loss=0.0):
    """Gaussian beams at 240 GeV, half of which lose a share of their energy whose mean is ``loss``."""
    random = np.random.default_rng(1)
    lost = np.where(random.random((n, 2)) < 0.5, random.exponential(loss, (n, 2)), 0)
    return 120 * (1 + SPREAD * random.normal(size=(n, 2))) * (1 - lost)


def detector_events(energies):
    events = uproot.open(DATA / "detector" / "ww_240.root")["Delphes"].arrays(entry_stop=N_EVENTS)
    for name, beams in {"Particle.E": energies, "Particle.Pz": energies * [1, -1]}.items():
        events[name] = ak.concatenate([beams, events[name][:, 2:]], axis=1)
    return events


def test_beams_in_their_rest_frame_give_the_spread_of_one_beam(monkeypatch):
    events = detector_events(np.sqrt(beam_energies(N_EVENTS).prod(axis=1, keepdims=True)).repeat(2, axis=1))
    found = wzfit.read(events, sqrt_s=240)
    assert found.stated["beam_spread"] == wzfit.select(events, sqrt_s=240).beam_spread
    assert found.stated["beam_spread"] == pytest.approx(SPREAD, rel=0.04)
    assert not found.has_beamstrahlung
    monkeypatch.setattr(reading, "MOST_BEAMS", 1000)
    assert wzfit.read(events, sqrt_s=240).stated["beam_spread"] == pytest.approx(SPREAD, rel=0.07)


def test_beamstrahlung_is_refused_unless_the_model_has_it():
    events = wzfit.read(detector_events(beam_energies(N_EVENTS, loss=0.01)), sqrt_s=240)
    assert events.stated["beam_spread"] == pytest.approx(SPREAD, rel=0.2)  # The whole rms is five times as large.
    with pytest.raises(ValueError, match=r"lose energy to beamstrahlung.*--machine"):
        wzfit.fit(events, final_state="mu- vm~ j j", **OPTIONS)
    for given in {"machine": "fcc-ee"}, {"beamstrahlung": "ilc250"}:
        analysis = wzfit.Analysis(wzfit.Sample(events, uncalibrated=True), final_state="mu- vm~ j j", **OPTIONS | given)
        assert analysis.experiment.datasets[0].totals.n > 100
    with pytest.raises(ValueError, match="lose energy to beamstrahlung"):
        events.to_data(wzfit.FourFermionPDF(wzfit.space("1a", 240), "mu- vm~ j j", 240, **OPTIONS | events.stated))


@pytest.mark.parametrize("loss", [0.0, 0.01])
def test_hepmc_beams_show_their_beamstrahlung(tmp_path, loss):
    random = np.random.default_rng(2)
    with pyhepmc.open(tmp_path / "beams.hepmc", "w") as file:
        for first, second in beam_energies(300, loss):
            event, vertex = pyhepmc.GenEvent(), pyhepmc.GenVertex()
            vertex.add_particle_in(pyhepmc.GenParticle((0, 0, first, first), 11, 4))
            vertex.add_particle_in(pyhepmc.GenParticle((0, 0, -second, second), -11, 4))
            for pair in (13, -14), (2, -1):
                direction = random.normal(size=3)
                for sign, pdg in zip((1, -1), pair, strict=True):
                    momentum = sign * 60 * direction / np.linalg.norm(direction)
                    vertex.add_particle_out(pyhepmc.GenParticle((*momentum, 60), pdg, 1))
            event.add_vertex(vertex)
            file.write(event)
    assert wzfit.read(tmp_path / "beams.hepmc", sqrt_s=240).has_beamstrahlung == (loss > 0)
