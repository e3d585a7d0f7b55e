"""Variations of ready objects, against changing the particles and clustering them again."""

from dataclasses import replace
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot

from wzfit.events.kinematics import mass, momentum
from wzfit.events.reading import Reading
from wzfit.selection import Selection, pieces_of
from wzfit.selection.objects import Objects, objects_of
from wzfit.selection.particle_flow import isolate
from wzfit.selection.particles import Particles, cos_between
from wzfit.selection.variations import VARIATIONS, UserVariation, change_jets
from wzfit.selection.variations.changes import is_read_as_four_jets
from wzfit.selection.variations.soft_particles import soft_part

DATA = Path(__file__).parents[1] / "data" / "detector"
COLLECTIONS = ("leptons", "photons", "two_jets", "four_jets")


def block_of(name, **options):
    return pieces_of(DATA / name, Reading(sqrt_s=240, **options))[0].read()


@pytest.fixture(scope="module")
def ready():
    """W pairs with ready-made jets."""
    return block_of("ww_240.root")


@pytest.fixture(scope="module")
def flow():
    """W pairs with particle flow."""
    return block_of("particle_flow_240.root")


@pytest.fixture(scope="module")
def particles():
    """The particles of ``flow``, read by hand."""
    with uproot.open(DATA / "particle_flow_240.root") as file:
        names = ("PT", "Eta", "Phi", "Mass", "Charge", "PID")
        columns = [file["Delphes"][f"ParticleFlowCandidate.{name}"].array() for name in names]
    pt, eta, phi, m, charge, pdg = (ak.to_numpy(ak.flatten(column)).astype(float) for column in columns)
    p = np.stack([np.hypot(pt * np.cosh(eta), m), pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta)], axis=1)
    counts = ak.to_numpy(ak.num(columns[0]))
    return Particles(len(counts), np.repeat(np.arange(len(counts)), counts), p, {"charge": charge, "pdg": pdg})


def vary(name, block, side=1, seed=1):
    return VARIATIONS[name].vary(block, side, np.random.default_rng(seed))


def padded(objects, name):
    collection = getattr(objects, name)
    return collection.padded(collection.momenta, 4)


def in_lepton(particles, flavours=(11, 13)):
    """Which particles are isolated leptons of these flavours, or isolated photons within 0.1 rad of one."""
    leptons, photons, _ = isolate(particles.with_fields(row=np.arange(len(particles.event))))
    leptons = leptons[np.isin(leptons.fields["pdg"], flavours)]
    same_event = photons.event[:, None] == leptons.event
    near = same_event & (cos_between(photons.momenta[:, None], leptons.momenta) > np.cos(0.1))
    return np.isin(np.arange(len(particles.event)), [*leptons.fields["row"], *photons.fields["row"][near.any(axis=1)]])


SCALED_PARTICLES = {
    "hadronic_energy_scale": lambda p: ~in_lepton(p),
    "charged_energy_scale": lambda p: ~in_lepton(p) & (p.fields["charge"] != 0),
    "neutral_energy_scale": lambda p: ~in_lepton(p) & (p.fields["charge"] == 0),
    "lepton_energy_scale": in_lepton,
    "electron_energy_scale": lambda p: in_lepton(p, [11]),
    "muon_energy_scale": lambda p: in_lepton(p, [13]),
}


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("name", SCALED_PARTICLES)
def test_a_scale_equals_scaling_the_particles(flow, particles, name, side):
    factor = np.where(SCALED_PARTICLES[name](particles), 1 + side * VARIATIONS[name].step, 1)
    expected = objects_of({"particles": replace(particles, momenta=factor[:, None] * particles.momenta)})
    varied = vary(name, flow, side).block.objects
    assert np.abs(varied.visible - flow.objects.visible).max() > 0.05
    for collection in COLLECTIONS:
        equal = np.isclose(padded(varied, collection), padded(expected, collection), atol=1e-6).all(axis=(1, 2))
        assert equal.mean() > 0.9  # In the others, a particle has gone over to another jet.


def test_losing_all_soft_particles_equals_clustering_without_them(flow, particles):
    expected = objects_of({"particles": particles[particles.momenta[:, 0] >= 1]})
    varied = replace(VARIATIONS["soft_particle_loss"], step=1.0).vary(flow, 1, np.random.default_rng(1)).block.objects
    has_jets = expected.four_jets.counts > 0
    np.testing.assert_allclose(varied.four_jets.total()[has_jets], expected.four_jets.total()[has_jets], atol=1e-6)
    for name in "two_jets", "four_jets":
        equal = np.isclose(padded(varied, name), padded(expected, name), atol=1e-6).all(axis=(1, 2))
        assert equal.mean() > 0.6  # The soft particles had a say in the clustering of the others.
        found, wanted = (
            one.padded(one.fields["tracks"], 4) for one in (getattr(varied, name), getattr(expected, name))
        )
        np.testing.assert_array_equal(found[equal], wanted[equal])


def test_the_model_of_soft_particles_has_their_mean_effect(flow):
    """Its constants are from other events than these."""
    known = flow.objects
    bare = [replace(jets, fields={"tracks": jets.fields["tracks"]}) for jets in (known.two_jets, known.four_jets)]
    modelled = replace(flow, objects=Objects(known.leptons, known.photons, *bare))
    has_four = is_read_as_four_jets(flow)

    def effect(block):
        both = block.objects, change_jets(block, lambda jets: -0.1 * soft_part(jets)).objects
        masses = [np.where(has_four[:, None], *(mass(padded(o, n)) for n in COLLECTIONS[:1:-1])) for o in both]
        return (both[0].visible - both[1].visible)[:, 0].sum(), (masses[0] - masses[1]).sum()

    assert effect(modelled) == pytest.approx(effect(flow), rel=0.15)
    assert (mass(bare[1].momenta - soft_part(bare[1])) <= mass(bare[1].momenta) + 1e-6).all()


def test_a_loss_of_soft_particles_scatters_as_if_each_were_drawn(flow, particles):
    random, has_jets = np.random.default_rng(1), flow.objects.four_jets.counts > 0
    lost = (particles.momenta[:, 0] < 1) & (random.random(len(particles.event)) < 0.3)
    drawn = flow.objects.visible - objects_of({"particles": particles[~lost]}).visible
    varied = replace(VARIATIONS["soft_particle_loss"], step=0.3).vary(flow, 1, random).block.objects
    found = flow.objects.visible - varied.visible
    np.testing.assert_allclose(found[has_jets].std(axis=0), drawn[has_jets].std(axis=0), rtol=0.2)


def test_three_tenths_of_the_tracks_can_be_lost(ready):
    before = ready.objects.four_jets.fields["tracks"].sum()
    for side in 1, -1:
        after = vary("soft_particle_loss", ready, side).block.objects.four_jets.fields["tracks"]
        assert after.sum() / before - 1 == pytest.approx(-0.03, rel=0.15)
        assert after.min() >= 0


@pytest.mark.parametrize("name", VARIATIONS)
@pytest.mark.parametrize("source", ["ready", "flow"])
def test_every_variation_keeps_the_events_whole(request, source, name):
    block = request.getfixturevalue(source)
    before = [padded(block.objects, collection) for collection in COLLECTIONS], block.weights.copy()
    varied = vary(name, block)
    old, new = block.objects, varied.block.objects
    assert VARIATIONS[name].applies(block) == (source == "flow" or not name.startswith(("charged", "neutral")))
    np.testing.assert_array_equal([padded(old, collection) for collection in COLLECTIONS], before[0])
    np.testing.assert_array_equal(block.weights, before[1])
    differs = varied.block.weights != block.weights
    for collection in COLLECTIONS:
        assert (np.diff(padded(new, collection)[..., 0]) <= 1e-9).all()
        differs |= (padded(new, collection) != padded(old, collection)).any(axis=(1, 2))
    assert differs.any() == VARIATIONS[name].applies(block)
    if varied.changed is not None:
        np.testing.assert_array_equal(differs, varied.changed)
    both = (old.two_jets.counts > 0) & (old.four_jets.counts > 0)
    in_four = new.four_jets.total() - old.four_jets.total()
    np.testing.assert_allclose((new.visible - old.visible)[both], in_four[both], atol=2e-3)
    assert varied.block.truth is block.truth
    assert len(vary(name, block[np.zeros(len(block), dtype=bool)]).block) == 0


def test_jet_masses_grow_at_fixed_momentum(ready):
    varied = vary("jet_mass_scale", ready).block.objects
    has_four = is_read_as_four_jets(ready)
    only_hadrons = (ready.objects.leptons.counts == 0) & (ready.objects.photons.counts == 0)
    for name, events in ("two_jets", ~has_four), ("four_jets", has_four & only_hadrons):
        old, new = (padded(objects, name)[events] for objects in (ready.objects, varied))
        np.testing.assert_allclose(np.sort(mass(new)), 1.03 * np.sort(mass(old)), atol=1e-4)
        np.testing.assert_allclose(np.sort(momentum(new)), np.sort(momentum(old)))


@pytest.mark.parametrize(
    ("name", "collection", "pdg"),
    [
        ("endcap_hadronic_energy_scale", "two_jets", 0),
        ("endcap_hadronic_energy_scale", "photons", 0),
        ("endcap_electron_energy_scale", "leptons", 11),
        ("endcap_muon_energy_scale", "leptons", 13),
    ],
)
def test_an_endcap_scale_leaves_the_barrel_alone(ready, name, collection, pdg):
    block = ready[~is_read_as_four_jets(ready)]
    old = getattr(block.objects, collection)
    chosen = (np.abs(old.momenta[:, 3]) > 0.7 * momentum(old.momenta)) & (old.get("pdg", 0) == pdg)
    expected = replace(old, momenta=old.momenta * np.where(chosen, 1 - VARIATIONS[name].step, 1)[:, None])
    new = getattr(vary(name, block, -1).block.objects, collection)
    np.testing.assert_allclose(new.total(), expected.total(), atol=1e-9)


def test_smearings_have_their_reference_and_opposite_noise(ready):
    block = ready[~is_read_as_four_jets(ready) & (ready.objects.leptons.counts == 1)]
    old = block.objects
    up, down = (vary("jet_smearing", block, side).block.objects.two_jets.total() for side in (1, -1))
    np.testing.assert_allclose(up + down, 2 * old.two_jets.total(), atol=1e-9)
    energy = old.two_jets.total()[:, 0]
    assert np.std((up[:, 0] - energy)[energy > 50] / np.sqrt(energy[energy > 50])) == pytest.approx(0.2, rel=0.04)
    for name, pdg in ("electron_smearing", 11), ("muon_smearing", 13):
        up, down = (vary(name, block, s).block.objects.leptons.momenta / old.leptons.momenta - 1 for s in (1, -1))
        np.testing.assert_allclose(up, -down, atol=1e-12)
        assert up[old.leptons.fields["pdg"] == pdg].std() == pytest.approx(0.003, rel=0.06)


def test_beam_smearing_turns_the_beams_into_smeared_beams(ready):
    n = len(ready)
    beams = Particles(n, np.arange(n).repeat(2), np.tile([[120.0, 0, 0, 120], [120, 0, 0, -120]], (n, 1)))
    varied = vary("beam_smearing", replace(ready, objects=replace(ready.objects, photons=beams)))
    new = varied.block.objects
    energy, pz = new.photons.total()[:, [0, 3]].T
    covariance = np.cov([(energy + pz) / 240, (energy - pz) / 240])
    np.testing.assert_allclose(covariance, 1e-6 * np.eye(2), atol=5e-8)
    np.testing.assert_allclose(mass(new.photons.total()), 240 * varied.stretch)
    np.testing.assert_allclose(
        mass(new.two_jets.total()), varied.stretch * mass(ready.objects.two_jets.total()), atol=1e-4
    )


def test_the_collision_energy_stretches_everything(ready):
    varied = vary("sqrt_s", ready, -1)
    np.testing.assert_allclose(varied.stretch, 0.999)
    np.testing.assert_allclose(varied.block.objects.visible, 0.999 * ready.objects.visible, atol=1e-9)
    assert varied.block.sqrt_s == 240


@pytest.mark.parametrize("name", ["jet_width", "multiplicity"])
def test_fragmentation_moves_the_jets_and_not_the_hard_process(ready, name):
    weights = vary(name, ready).block.weights
    n_quarks = (np.abs(ready.truth.ids) < 10).sum(axis=1)
    np.testing.assert_allclose(np.bincount(n_quarks, weights), np.bincount(n_quarks))
    true_masses = mass(ready.truth.momenta[:, 0] + ready.truth.momenta[:, 1])
    true_masses += mass(ready.truth.momenta[:, 2] + ready.truth.momenta[:, 3])
    hadronic = n_quarks == 4
    assert abs(np.average(true_masses[hadronic], weights=weights[hadronic]) - true_masses[hadronic].mean()) < 0.003
    events = Selection.of().sort(ready).channels["mu_nu_qq"]
    width = np.sqrt((mass(events.jets) ** 2 / events.jets[..., 0]).sum(axis=1))
    values = width if name == "jet_width" else events.variables["jet_tracks"]
    shift = np.average(values, weights=weights[events.index - 1]) - values.mean()
    assert shift / values.std() == pytest.approx(0.05, rel=0.15)


def test_fragmentation_keeps_the_sum_of_weights_of_both_signs(ready):
    weights = np.random.default_rng(2).normal(1, 1, len(ready))
    assert vary("jet_width", replace(ready, weights=weights)).block.weights.sum() == pytest.approx(weights.sum())


def test_a_table_s_tau_is_a_jet(ready):
    block = ready[~is_read_as_four_jets(ready) & (ready.objects.leptons.counts == 1)]
    taus, none = block.objects.leptons.with_fields(pdg=15), Particles.none(len(block))
    block = replace(block, objects=Objects(taus, none, block.objects.two_jets, none))
    np.testing.assert_allclose(vary("hadronic_energy_scale", block).block.objects.leptons.momenta, 1.005 * taus.momenta)
    assert not VARIATIONS["lepton_energy_scale"].applies(block)
    assert (vary("jet_smearing", block).block.objects.leptons.momenta != taus.momenta).all()


def test_a_user_s_function_is_called_at_its_uncertainty(ready):
    def scale(block, value):
        return change_jets(block, lambda jets: value * jets.momenta, photons=value * block.objects.photons.momenta)

    variation = UserVariation("scale", scale, uncertainty=0.005)
    assert (variation.nominal, variation.step, variation.prior) == (0, 0.005, 0.005)
    found = variation.vary(ready, -1, np.random.default_rng(1)).block.objects.visible
    np.testing.assert_allclose(found, vary("hadronic_energy_scale", ready, -1).block.objects.visible, atol=1e-3)


def test_a_function_that_works_in_place_spoils_nothing(ready):
    def double(block, value):
        block.objects.two_jets.momenta[:] *= 2
        block.weights[:] = 0
        return block

    before = ready.objects.two_jets.total()
    varied = UserVariation("double", double).vary(ready, 1, np.random.default_rng(1)).block
    np.testing.assert_array_equal(ready.objects.two_jets.total(), before)
    np.testing.assert_allclose(varied.objects.two_jets.total(), 2 * before)
    assert ready.weights.all()


def test_weight_columns_are_in_the_file_s_units(ready):
    n, random = len(ready), np.random.default_rng(1)
    block = replace(ready, weight_unit=0.01, columns={"high": np.full(n, 0.012), "low": np.full(n, 0.009)})
    both, mirrored = UserVariation("w", up="high", down="low"), UserVariation("w", up="high")
    np.testing.assert_allclose(both.vary(block, 1, random).block.weights, 1.2)
    np.testing.assert_allclose(both.vary(block, -1, random).block.weights, 0.9)
    np.testing.assert_allclose(mirrored.vary(block, -1, random).block.weights, 0.8)
    assert both.applies(block)
    assert not both.applies(ready)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either a function"),
        ({"function": print, "up": "factor"}, "either a function"),
        ({"function": "factor"}, "with up= and down="),
        ({"up": np.ones(3)}, "names of columns"),
        ({"up": "factor", "uncertainty": 0}, "must be positive"),
        ({"up": "lacking", "down": "factor"}, "needs the column 'lacking'"),
        ({"up": "factor"}, "needs whole weights"),
        ({"up": "holes"}, "finite numbers"),
        ({"function": lambda block, value: None}, "must return a block"),
        ({"function": lambda block, value: block[block.index > 5]}, "must keep all events"),
        ({"function": lambda block, value: replace(block, weights=np.nan * block.weights)}, "NaN or infinite"),
    ],
)
def test_a_user_s_mistake_is_named(flow, arguments, message):
    block = replace(flow, weight_unit=0.01, columns={"factor": np.ones(len(flow)), "holes": np.full(len(flow), np.nan)})
    with pytest.raises(ValueError, match=message):
        UserVariation("mine", **arguments).vary(block, 1, np.random.default_rng(1))
