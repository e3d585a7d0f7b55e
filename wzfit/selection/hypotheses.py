"""Reads every event as a lepton and two jets, as a tau and two jets, as four jets and as two leptons."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from wzfit.events.kinematics import mass
from wzfit.selection.objects import Objects
from wzfit.selection.particles import TAU, Particles, cos_between, cos_theta, ratio

N_PHOTONS = 3
MIN_TAU_LEPTON_ENERGY = 5.0  # GeV; softer isolated leptons come mostly from charm


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """One reading of a chunk's events, with ``Category``'s arrays. Only the ``possible`` rows mean anything."""

    possible: np.ndarray
    leptons: np.ndarray
    charges: np.ndarray
    flavours: np.ndarray
    lepton_tracks: np.ndarray
    jets: np.ndarray
    jet_tracks: np.ndarray
    photons: np.ndarray


def lepton_and_jets(objects: Objects) -> Hypothesis:
    """The most energetic lepton is the W's. Any other goes back into the nearer jet.

    An isolated photon joins the lepton or jet nearest to it in angle, unless a beam is nearer.
    """
    lepton, charge, flavour, one = _leptons(objects.leptons, 1)
    jets, tracks = _jets(objects.two_jets, 2)
    others, photons = objects.leptons[objects.leptons.position > 0], objects.photons
    nearer = cos_between(others.momenta[:, None], jets[others.event]).argmax(axis=1)
    np.add.at(jets, (others.event, nearer), others.momenta)
    np.add.at(tracks, (others.event, nearer), 1)
    emitters = np.concatenate([lepton, jets], axis=1)
    cos = cos_between(photons.momenta[:, None], emitters[photons.event])
    radiated = cos.max(axis=1) > np.abs(cos_theta(photons.momenta))
    np.add.at(emitters, (photons.event[radiated], cos.argmax(axis=1)[radiated]), photons.momenta[radiated])
    possible = (objects.leptons.counts > 0) & (objects.two_jets.counts > 0)
    return Hypothesis(
        possible,
        emitters[:, :1],
        charge,
        flavour,
        one,
        *_by_energy(emitters[:, 1:], tracks),
        _photons(photons[~radiated]),
    )


def tau_and_jets(objects: Objects) -> Hypothesis:
    """An isolated lepton is the tau's; without one, the most tau-like of the four jets is."""
    leptonic, hadronic = lepton_and_jets(objects), _tau_jet_and_jets(objects)
    has_lepton = leptonic.possible & (leptonic.leptons[:, 0, 0] > MIN_TAU_LEPTON_ENERGY)
    pairs = zip(vars(leptonic).values(), vars(hadronic).values(), strict=True)
    return Hypothesis(*(np.where(has_lepton, a.T, b.T).T for a, b in pairs))


def four_jets(objects: Objects) -> Hypothesis:
    n = objects.four_jets.n_events
    possible = objects.four_jets.counts > 0
    return Hypothesis(
        possible, *_leptons(objects.leptons, 0), *_jets(objects.four_jets, 4), _photons(Particles.none(n))
    )


def two_leptons(objects: Objects) -> Hypothesis:
    possible = objects.leptons.counts >= 2
    return Hypothesis(possible, *_leptons(objects.leptons, 2), *_jets(objects.two_jets, 0), _photons(objects.photons))


def _tau_jet_and_jets(objects: Objects) -> Hypothesis:
    """The other three jets become two by one more step of the Durham algorithm."""
    found = objects.four_jets
    jets, tracks = _jets(found, 4)
    rows, order = np.arange(len(jets))[:, None], np.argsort(-_tau_likeness(jets, tracks), axis=1, kind="stable")
    tau, rest = order[:, :1], order[:, 1:]
    _, members = closest_pair_last(jets[rows, rest])
    rest = np.take_along_axis(rest, members, axis=1)
    two, two_tracks = (np.add.reduceat(values[rows, rest], [0, 1], axis=1) for values in (jets, tracks))
    charge = np.sign(found.padded(found.get("charge", 0), 4)[rows, tau]).astype(np.int8)
    return Hypothesis(
        found.counts > 0,
        jets[rows, tau],
        charge,
        np.full_like(charge, TAU),
        tracks[rows, tau],
        *_by_energy(two, two_tracks),
        _photons(Particles.none(len(jets))),
    )


def _tau_likeness(jets: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """A tau's jet is narrow, far from the others, and has few tracks but at least one.

    The coefficients are from a logistic regression on simulated τνqq events, in 80% of which the tau ranks first.
    """
    cos = cos_between(jets[:, :, None], jets[:, None]) - 2 * np.eye(jets.shape[1])
    isolation = np.arccos(cos.max(axis=2))
    return 2 * isolation - 9 * ratio(mass(jets), jets[..., 0]) - 0.7 * np.nan_to_num(tracks) - 4 * (tracks == 0)


def closest_pair_last(jets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The smallest Durham distance among each event's jets, and an order of them that ends with that pair.

    The distance is 2 min(E₁², E₂²) (1 - cos θ), of Catani et al., Phys. Lett. B269 (1991) 432.
    """
    n = jets.shape[1]
    orders = np.array([[*(k for k in range(n) if k not in pair), *pair] for pair in combinations(range(n), 2)])
    a, b = jets[:, orders[:, -2]], jets[:, orders[:, -1]]
    distances = 2 * np.minimum(a[..., 0], b[..., 0]) ** 2 * (1 - cos_between(a, b))
    return distances.min(axis=1), orders[distances.argmin(axis=1)]


def _leptons(leptons: Particles, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    charges, flavours = (leptons.padded(leptons.get(name, 0).astype(np.int8), n) for name in ("charge", "pdg"))
    return leptons.padded(leptons.momenta, n), np.sign(charges), flavours, np.ones(charges.shape)


def _jets(jets: Particles, n: int) -> tuple[np.ndarray, np.ndarray]:
    return jets.padded(jets.momenta, n), jets.padded(jets.get("tracks", np.nan), n)


def _by_energy(jets: np.ndarray, tracks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows, order = np.arange(len(jets))[:, None], np.argsort(-jets[..., 0], axis=1)
    return jets[rows, order], tracks[rows, order]


def _photons(photons: Particles) -> np.ndarray:
    padded = photons.padded(photons.momenta, N_PHOTONS)
    padded[:, -1] += photons[photons.position >= N_PHOTONS].total()
    return padded
