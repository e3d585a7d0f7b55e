"""The numbers that describe an event under one hypothesis. docs/selection.md defines each."""

from __future__ import annotations

import numpy as np

from wzfit.events.jets import PAIRING_MASS, PAIRINGS
from wzfit.events.kinematics import four_vector, mass, mass_squared, momentum
from wzfit.selection.hypotheses import Hypothesis, closest_pair_last
from wzfit.selection.objects import Objects
from wzfit.selection.particles import TAU, cos_between, cos_theta, ratio, transverse

Variables = dict[str, np.ndarray]
Z_PEAK = 91.2


def missing_momentum(hypothesis: Hypothesis, sqrt_s: float) -> np.ndarray:
    seen = hypothesis.leptons.sum(axis=1) + hypothesis.jets.sum(axis=1) + hypothesis.photons.sum(axis=1)
    return np.array([sqrt_s, 0, 0, 0]) - seen


def of_event(objects: Objects, sqrt_s: float) -> Variables:
    """What does not depend on the hypothesis."""
    leptons, photons, two, four = objects.leptons, objects.photons, objects.two_jets, objects.four_jets
    missing = np.array([sqrt_s, 0, 0, 0]) - objects.visible
    lepton_energies, photon = leptons.padded(leptons.momenta[:, 0], 2), photons.padded(photons.momenta, 1)[:, 0]
    return {
        "visible_fraction": objects.visible[:, 0] / sqrt_s,
        "p_miss": momentum(missing),
        "pt_miss": transverse(missing),
        "abs_cos_miss": np.abs(cos_theta(missing)),
        "m_miss": np.sign(mass_squared(missing)) * np.sqrt(np.abs(mass_squared(missing))),
        "n_leptons": leptons.counts.astype(float),
        "E_first_lepton": lepton_energies[:, 0],
        "E_second_lepton": lepton_energies[:, 1],
        "E_photon": photon[:, 0],
        "n_tracks": leptons.counts + two.padded(two.get("tracks", np.nan), 2).sum(axis=1),
        **merging_scales(four.padded(four.momenta, 4)),
        "y45": four.padded(four.get("y45", np.nan), 1)[:, 0],
    }


def merging_scales(four_jets: np.ndarray) -> Variables:
    """The Durham algorithm's next two steps."""
    d34, order = closest_pair_last(four_jets)
    three_jets = np.add.reduceat(np.take_along_axis(four_jets, order[..., None], axis=1), [0, 1, 2], axis=1)
    scale = four_jets[..., 0].sum(axis=1) ** 2
    return {"y23": ratio(closest_pair_last(three_jets)[0], scale), "y34": ratio(d34, scale)}


def of_hypothesis(hypothesis: Hypothesis, objects: Objects, sqrt_s: float) -> Variables:
    n_jets = hypothesis.jets.shape[1]
    missing = missing_momentum(hypothesis, sqrt_s)
    if n_jets == 0:
        return _of_two_leptons(hypothesis, objects)
    own = _of_four_jets(hypothesis) if n_jets == 4 else _of_two_jets(hypothesis, objects, missing)
    return own | {
        "jet_tracks": hypothesis.jet_tracks.sum(axis=1),
        "min_jet_tracks": hypothesis.jet_tracks.min(axis=1),
        **{f"tracks_j{k}": tracks for k, tracks in enumerate(hypothesis.jet_tracks.T, 1)},
        "min_jet_energy": hypothesis.jets[:, -1, 0],
        "max_abs_cos_jet": np.abs(cos_theta(hypothesis.jets)).max(axis=1),
    }


def _of_two_jets(hypothesis: Hypothesis, objects: Objects, missing: np.ndarray) -> Variables:
    lepton, jets, two = hypothesis.leptons[:, 0], hypothesis.jets, objects.two_jets
    cone_dressed = objects.leptons.padded(objects.leptons.momenta[:, 0], 1)[:, 0]
    return {
        "flavour": hypothesis.flavours[:, 0].astype(float),
        "E_l": lepton[:, 0],
        "E_recovered": np.where(hypothesis.flavours[:, 0] == TAU, 0, lepton[:, 0] - cone_dressed),
        "abs_cos_l": np.abs(cos_theta(lepton)),
        "m_l": mass(lepton),
        "lepton_tracks": hypothesis.lepton_tracks[:, 0],
        "lepton_jet_angle": np.arccos(cos_between(lepton[:, None], jets).max(axis=1)),
        "m_jj": mass(jets.sum(axis=1)),
        "m_lnu": mass(lepton + four_vector(momentum(missing), missing[:, 1:])),
        "m_recoil": mass(lepton + missing),
        "y23_jets": two.padded(two.get("y23", np.nan), 1)[:, 0],
    }


def _of_four_jets(hypothesis: Hypothesis) -> Variables:
    jets = hypothesis.jets
    masses = mass(jets[:, PAIRINGS.reshape(3, 2, 2)].sum(axis=3))
    first, second = np.triu_indices(4, 1)
    return {
        "pair_mass_distance": np.sqrt(((masses - PAIRING_MASS) ** 2).sum(axis=2).min(axis=1)),
        "min_jet_angle": np.arccos(cos_between(jets[:, first], jets[:, second]).max(axis=1)),
        "min_jet_fraction": ratio(jets[:, -1, 0], jets[..., 0].sum(axis=1)),
    }


def _of_two_leptons(hypothesis: Hypothesis, objects: Objects) -> Variables:
    leptons, same_flavour = hypothesis.leptons, hypothesis.flavours[:, 0] == hypothesis.flavours[:, 1]
    pair_mass, across = mass(leptons.sum(axis=1)), leptons * [1, 1, 1, 0]
    return {
        "opposite_charges": (hypothesis.charges.sum(axis=1) == 0).astype(float),
        "same_flavour": same_flavour.astype(float),
        "m_ll": pair_mass,
        "z_distance": np.where(same_flavour, np.abs(pair_mass - Z_PEAK), Z_PEAK),
        "acoplanarity": np.arccos(-cos_between(across[:, 0], across[:, 1])),
        "E_rest": objects.visible[:, 0] - leptons[..., 0].sum(axis=1) - hypothesis.photons[..., 0].sum(axis=1),
    }
