"""The energy balance refuses jets that bias M_W, and its error covers the bias of those that it lets pass."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import wzfit
from wzfit.events.balance import balance_of

DATA = Path(__file__).parents[1] / "data"
CEPC = DATA / "cards" / "cepc_240.parquet"
OPTIONS = {"diagrams": "CC03", "tree_level": True, "final_state": "mu- vm~ j j", "accuracy": 0.125}


@pytest.fixture(scope="module")
def idea():
    return wzfit.read(DATA / "detector" / "ww_240.root", sqrt_s=240)


@pytest.fixture(scope="module")
def perfect():
    """Pythia's own particles, which balance exactly."""
    return wzfit.read(DATA / "events" / "ww_semileptonic_ecm190.root", sqrt_s=190)


def with_scaled_jets(events, factors):
    channels = []
    for channel in events.channels:
        measured = channel.measured.copy()
        measured[:, list(channel.final_state.jets)] *= np.reshape(factors(len(channel)), (-1, 1, 1))
        channels.append(replace(channel, measured=measured))
    return replace(events, channels=tuple(channels))


def test_the_balance_finds_a_known_scale_and_resolution(perfect):
    assert balance_of(perfect).mass_error == pytest.approx(0.010, abs=1e-4)
    assert balance_of(with_scaled_jets(perfect, lambda _: 0.98)).shift == pytest.approx(-np.log(0.98), abs=1e-5)
    random = np.random.default_rng(1)
    smeared = balance_of(with_scaled_jets(perfect, lambda n: np.exp(random.normal(0, 0.12, n))))
    assert smeared.width == pytest.approx(0.12, rel=0.1)
    assert smeared.is_too_poor


def test_the_idea_card_passes_at_any_size(idea):
    assert 0.02 < balance_of(idea).mass_error < 0.05
    for n in 100, 300, 1000, 3000:
        few = balance_of(wzfit.read(DATA / "detector" / "ww_240.root", sqrt_s=240, max_events=n))
        assert not few.is_too_poor
        assert 0.03 < few.mass_error < 2.4 / np.sqrt(few.n_events)  # the statistical error of so many events


def test_heavier_jets_get_an_error_that_covers_their_bias(idea, perfect):
    """Fits of 12,832 and 2,700 IDEA events moved by 258 MeV at 240 GeV and by 133 MeV at 190."""
    assert balance_of(idea.with_jet_mass_scale(1.05)).mass_error == pytest.approx(0.258, rel=0.25)
    assert balance_of(perfect.with_jet_mass_scale(1.05)).mass_error == pytest.approx(0.133, rel=0.25)


def test_the_cepc_card_is_refused_unless_the_raw_value_is_wanted():
    events = wzfit.read(CEPC, sqrt_s=240)
    assert balance_of(events).mass_error > 0.32
    with pytest.raises(ValueError, match=r"scatters by \d\.\d%.*Fit them with a simulation.*uncalibrated=True"):
        wzfit.fit(events, **OPTIONS)
    (origin,) = wzfit.Analysis(wzfit.Sample(events, uncalibrated=True), **OPTIONS).experiment.origins
    assert (origin.needs_calibration, origin.systematics) == (True, {})


def test_the_error_goes_to_the_result_only_if_the_mass_floats(idea):
    (origin,) = wzfit.Analysis(idea, **OPTIONS).experiment.origins
    assert (origin.needs_calibration, origin.systematics) == (False, {"jet response": balance_of(idea).mass_error})
    (origin,) = wzfit.Analysis(wzfit.read(CEPC, sqrt_s=240), floating="dg1z", **OPTIONS).experiment.origins
    assert (origin.needs_calibration, origin.systematics) == (False, {})
