"""Beams with a spread confirm the right collision energy in any stretch of a file, and refuse a wrong one."""

import gzip

import numpy as np
import pytest
from event_files import CASES, write
from scipy.stats import norm

from wzfit import read
from wzfit.events.energies import energy_of_beams, has_beamstrahlung, is_in_mev, spread_of, wild_events
from wzfit.events.reading import Reading
from wzfit.physics.beamstrahlung import PRESETS

SPREAD = 0.00185


def beam_energies(n, sqrt_s=240.0, spread=SPREAD, spectrum=None, seed=1):
    random = np.random.default_rng(seed)
    energies = sqrt_s / 2 * (1 + spread * random.normal(size=(n, 2)))
    if spectrum is None:
        return energies
    s = PRESETS[spectrum]
    kind, levels = random.choice(4, (n, 1), p=[s.peak, s.arm, s.arm, s.body]), random.random((n, 2))
    in_arm = np.where(kind == [1, 2], s.arm_loss.quantiles(levels), 0)
    return energies * (1 - np.where(kind == 3, s.body_loss.quantiles(levels), in_arm))


def in_rest_frame(energies):
    return np.repeat(np.sqrt(energies.prod(axis=1, keepdims=True)), 2, axis=1)


def in_runs(n, seed=1):
    """Fifty runs at rising √s, each boosted at random, as validation/delphes makes them before shuffling."""
    quantiles = norm.ppf((np.arange(50) + 0.5) / 50)
    sqrt_s = np.repeat(240 * (1 + SPREAD / np.sqrt(2) * quantiles / quantiles.std()), n // 50)
    rapidity = SPREAD / np.sqrt(2) * np.random.default_rng(seed).normal(size=n)
    return sqrt_s[:, None] / 2 * np.exp(rapidity[:, None] * [1, -1])


def energy(energies, sqrt_s, **options):
    beams = np.zeros((len(energies), 2, 4))
    beams[..., 0], beams[..., 3] = energies, energies * [1, -1]
    return energy_of_beams(beams, sqrt_s, Reading(sqrt_s=sqrt_s, **options))


@pytest.mark.parametrize("frame", [np.asarray, in_rest_frame])
def test_the_mean_is_known_to_its_statistical_error(frame):
    energies = frame(beam_energies(10_000))  # The mean's error is 3 MeV.
    assert energy(energies, 240) == 240
    for wrong in 238, 239.95, 240.05:
        with pytest.raises(ValueError, match=rf"on average, which allows .* but {wrong} GeV was given"):
            energy(energies, wrong)
    assert energy(energies, 238, trust="sqrt_s") == 238


@pytest.mark.parametrize("spectrum", [None, "fccee240", "ilc250", "ilc500"])
@pytest.mark.parametrize("size", [1, 2, 7, 20, 100, 2000])
def test_every_piece_confirms_the_right_energy(spectrum, size):
    energies = beam_energies(50 * size, spectrum=spectrum)
    assert {energy(piece, 240) for piece in np.split(energies, 50)} == {240}


@pytest.mark.parametrize("size", [3, 150, 200, 1700, 10_000, 30_000])
def test_events_in_order_of_energy(size):
    energies = np.concatenate([in_runs(10_000, seed) for seed in range(3)])
    pieces = [energies[start : start + size] for start in range(0, len(energies), max(size, 100))]
    assert {energy(piece, 240) for piece in pieces} == {240}
    with pytest.raises(ValueError, match="238 GeV was given"):
        energy(energies[-size:], 238)


def test_a_whole_sorted_file_fixes_its_energy():
    with pytest.raises(ValueError, match=r"239\.5 GeV was given"):
        energy(in_runs(10_000), 239.5)


def test_beamstrahlung_leaves_the_energy_at_the_peak():
    energies = beam_energies(10_000, 250, spectrum="ilc250")
    mean = energies.sum(axis=1).mean()
    assert mean < 248
    assert energy(energies, 250) == 250
    for wrong in mean, 248.5, 251:
        with pytest.raises(ValueError, match="was given"):
            energy(energies, wrong)
    assert has_beamstrahlung(energies)
    assert not has_beamstrahlung(beam_energies(10_000))


@pytest.mark.parametrize("frame", [np.asarray, in_rest_frame])
@pytest.mark.parametrize(("other", "n_other", "spread"), [(238, 1000, 0), (190, 10, SPREAD), (230, 1000, SPREAD)])
@pytest.mark.parametrize("shuffled", [False, True])
def test_two_energies_are_noticed_even_at_their_mean(frame, other, n_other, spread, shuffled):
    parts = beam_energies(1000, spread=spread), beam_energies(n_other, other, spread, seed=2)
    energies = frame(np.concatenate(parts))
    energies = np.random.default_rng(3).permutation(energies) if shuffled else energies
    with pytest.raises(ValueError, match="several collision energies"):
        energy(energies, energies.sum(axis=1).mean())


@pytest.mark.parametrize("frame", [np.asarray, in_rest_frame])
@pytest.mark.parametrize(("spectrum", "tolerance"), [(None, 0.02), ("ilc250", 0.15)])
def test_spread_of_each_beam(frame, spectrum, tolerance):
    assert spread_of(frame(beam_energies(20_000, spectrum=spectrum))) == pytest.approx(SPREAD, rel=tolerance)


def test_one_wild_energy_changes_no_unit():
    energies = np.append(np.full(99, 60.0), 9e5)
    for sqrt_s in 190, None:
        assert not is_in_mev(energies, sqrt_s)
        assert is_in_mev(1000 * energies, sqrt_s)
    assert np.flatnonzero(wild_events(energies, 190)).tolist() == [99]
    with pytest.raises(ValueError, match="100 of 100 events have a particle or jet with more"):
        wild_events(1000 * energies, 190)


def test_the_nominal_hepmc_weight_is_found_by_name(tmp_path):
    path = CASES / "nominal_weight_not_first.hepmc.gz"

    def weights(source, **options):
        return read(source, max_events=3, **options).channels[0].weights.tolist()

    assert weights(path) == [1, 1, 1]
    assert weights(path, columns={"weight": "80.73_mass_24"}) == [1.008361, 0.2521058, 0.5059917]
    renamed = write(tmp_path, "a.hepmc", gzip.decompress(path.read_bytes()).replace(b'"Weight"', b'"mine"'))
    with pytest.raises(ValueError, match=r"called \['80.73_mass_24', 'mine'\], and none is known as the nominal"):
        read(renamed)
    assert weights(renamed, columns={"weight": "mine"}) == [1, 1, 1]
