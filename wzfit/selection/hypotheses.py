"""Reads every event as a lepton and two jets, as a tau and two jets, as four jets and as two leptons."""

from __future__ import annotations

from dataclasses import dataclass, fields
from itertools import combinations

import numpy as np

from wzfit.events.kinematics import dot, mass
from wzfit.selection.objects import Objects
from wzfit.selection.particle_flow import charge_weights
from wzfit.selection.particles import TAU, Particles, cos_between, cos_theta, directions, ratio

N_PHOTONS = 3
MIN_TAU_LEPTON_ENERGY = 5.0  # GeV; softer isolated leptons come mostly from charm
# What adds up when jets merge. Each is a field of the jets, or NaN if they do not have it.
_TALLIES = ("tracks", "weighted_charge", "charge_weight")


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """One reading of a block's events, with ``Category``'s arrays. Only the ``possible`` rows mean anything.

    ``jet_tallies`` is (n, jets, 3): each jet's number of tracks, and the numerator and denominator of its charge.
    """

    possible: np.ndarray
    leptons: np.ndarray
    charges: np.ndarray
    flavours: np.ndarray
    lepton_tracks: np.ndarray
    jets: np.ndarray
    jet_tallies: np.ndarray
    photons: np.ndarray

    @property
    def jet_tracks(self) -> np.ndarray:
        return self.jet_tallies[..., 0]

    @property
    def jet_charges(self) -> np.ndarray:
        """Σ q √|p| / Σ √|p| over each jet's tracks. It is 0 for a jet without tracks, and NaN without particle flow."""
        return ratio(self.jet_tallies[..., 1], self.jet_tallies[..., 2])


def lepton_and_jets(objects: Objects) -> Hypothesis:
    """The most energetic lepton is the W's. Any other goes back into the nearer jet.

    An isolated photon joins the lepton or jet nearest to it in angle, unless a beam is nearer.
    """
    lepton, charge, flavour, one = _leptons(objects.leptons, 1)
    jets, tallies = _jets(objects.two_jets, 2)
    others, photons = objects.leptons[objects.leptons.position > 0], objects.photons
    nearer = cos_between(others.momenta[:, None], jets[others.event]).argmax(axis=1)
    np.add.at(jets, (others.event, nearer), others.momenta)
    weight = charge_weights(others.momenta)
    added = np.column_stack([np.ones(len(weight)), np.sign(others.get("charge", 0)) * weight, weight])
    np.add.at(tallies, (others.event, nearer), added)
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
        *_by_energy(emitters[:, 1:], tallies),
        _photons(photons[~radiated]),
    )


def tau_and_jets(objects: Objects) -> Hypothesis:
    """An isolated lepton is the tau's; without one, the most tau-like of the four jets is."""
    leptonic, hadronic = lepton_and_jets(objects), _tau_jet_and_jets(objects)
    has_lepton = leptonic.possible & (leptonic.leptons[:, 0, 0] > MIN_TAU_LEPTON_ENERGY)
    for field in fields(Hypothesis):
        getattr(hadronic, field.name)[has_lepton] = getattr(leptonic, field.name)[has_lepton]
    return hadronic


def four_jets(objects: Objects) -> Hypothesis:
    """Every particle is in one of four jets."""
    n = objects.four_jets.n_events
    possible = objects.four_jets.counts > 0
    return Hypothesis(
        possible, *_leptons(objects.leptons, 0), *_jets(objects.four_jets, 4), _photons(Particles.none(n))
    )


def two_leptons(objects: Objects) -> Hypothesis:
    """The two most energetic leptons are the W's."""
    possible = objects.leptons.counts >= 2
    return Hypothesis(possible, *_leptons(objects.leptons, 2), *_jets(objects.two_jets, 0), _photons(objects.photons))


def _tau_jet_and_jets(objects: Objects) -> Hypothesis:
    """One of the four jets is the tau's. The other three become two by one more step of the Durham algorithm."""
    found = objects.four_jets
    jets, tallies = _jets(found, 4)
    order = np.argsort(-_tau_likeness(jets, tallies[..., 0]), axis=1, kind="stable")
    tau, rest = order[:, :1], order[:, 1:]
    rest = reordered(rest, closest_pair_last(reordered(jets, rest))[1])
    two, two_tallies = (last_two_merged(values, rest) for values in (jets, tallies))
    charge = np.sign(reordered(found.padded(found.get("charge", 0), 4), tau)).astype(np.int8)
    return Hypothesis(
        found.counts > 0,
        reordered(jets, tau),
        charge,
        np.full_like(charge, TAU),
        reordered(tallies[..., 0], tau),
        *_by_energy(two, two_tallies),
        _photons(Particles.none(len(jets))),
    )


def _tau_likeness(jets: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """A tau's jet is narrow, far from the others, and has few tracks but at least one.

    The coefficients are from a logistic regression on simulated τνqq events, in 80% of which the tau ranks first.
    """
    cos, pairs = cos_of_pairs(jets), list(combinations(range(4), 2))
    nearest = [np.max([cos[k] for k, pair in enumerate(pairs) if jet in pair], axis=0) for jet in range(4)]
    isolation, track_penalty = np.arccos(nearest).T, np.where(tracks == 0, 4, 0.7 * np.nan_to_num(tracks))
    return 2 * isolation - 9 * ratio(mass(jets), jets[..., 0]) - track_penalty


def cos_of_pairs(jets: np.ndarray) -> np.ndarray:
    """The cosine between each two of an event's jets, as (pairs, events), in the order of ``combinations``."""
    axes = directions(jets)
    return np.clip([dot(axes[:, i], axes[:, j]) for i, j in combinations(range(jets.shape[1]), 2)], -1, 1)


def reordered(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Pick ``values[i, order[i]]`` for each event i. NumPy's own indexing by two arrays is several times slower."""
    n, width = values.shape[:2]
    return values.reshape(n * width, *values.shape[2:]).take(order + width * np.arange(n)[:, None], axis=0)


def last_two_merged(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Put each event's values in ``order``, and replace the last two by their sum."""
    merged = reordered(values, order[:, :-1])
    merged[:, -1:] += reordered(values, order[:, -1:])
    return merged


def closest_pair_last(jets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The smallest Durham distance among each event's jets, and an order of them that ends with that pair.

    The distance is 2 min(E₁², E₂²) (1 - cos θ), of Catani et al., Phys. Lett. B269 (1991) 432.
    """
    n = jets.shape[1]
    orders = np.array([[*(k for k in range(n) if k not in pair), *pair] for pair in combinations(range(n), 2)])
    energies = jets[..., 0].T
    distances = 2 * np.minimum(energies[orders[:, -2]], energies[orders[:, -1]]) ** 2 * (1 - cos_of_pairs(jets))
    return distances.min(axis=0), orders.take(distances.argmin(axis=0), axis=0)


def _leptons(leptons: Particles, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    charges, flavours = (leptons.padded(leptons.get(name, 0).astype(np.int8), n) for name in ("charge", "pdg"))
    return leptons.padded(leptons.momenta, n), np.sign(charges), flavours, np.ones(charges.shape)


def _jets(jets: Particles, n: int) -> tuple[np.ndarray, np.ndarray]:
    return jets.padded(jets.momenta, n), jets.padded(np.column_stack([jets.get(k, np.nan) for k in _TALLIES]), n)


def _by_energy(jets: np.ndarray, tallies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Put the more energetic of two jets first."""
    order = np.where(jets[:, 1:, 0] > jets[:, :1, 0], (1, 0), (0, 1))
    return reordered(jets, order), reordered(tallies, order)


def _photons(photons: Particles) -> np.ndarray:
    padded = photons.padded(photons.momenta, N_PHOTONS)
    padded[:, -1] += photons[photons.position >= N_PHOTONS].total()
    return padded
