"""The ways to read a selected event as two W's, each with its masses and what tells how far to trust them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wzfit.events.jets import PAIRINGS
from wzfit.events.kinematics import dot, four_vector, mass, mass_squared, momentum
from wzfit.selection import Category
from wzfit.simulation.feature_names import FEATURES
from wzfit.simulation.kinematic_fit import (
    LEPTON,
    Resolution,
    conserved,
    conserved_but_for_photon,
    direction,
    fitted,
    one_neutrino,
)

_JET, _LEAKY_JET = Resolution(), Resolution(energy=2.0)
_PEAK = 80.4  # GeV; it need only be near the W's mass
_TAU_MISSING_MASS = 30.0  # GeV; with more, a lepton may well come from a tau

_QUARK_CHARGES = np.array([-1, -2, 2, 1]) / 3  # These are of d and ū from the W⁻, then of u and d̄ from the W⁺.
_CHARGE_POWER = 5.5  # A jet's charge has the mean a q for a quark of charge q, and the variance σ². This is a/σ².


class Candidates(NamedTuple):
    """Three candidates for each of n events.

    ``features`` has an (n, 3) array by name. ``masses`` is (n, 3, 4, 2): four estimates of the two W masses.
    ``fermions`` is (n, 3, orders, 4, 4): the fitted momenta, as in ``Truth``, in each order that cannot be told apart.
    ``order_weights`` is (n, 3, orders): how well the jets' charges suit each order, or 1 if they are not known.
    """

    features: dict[str, np.ndarray]
    masses: np.ndarray
    fermions: np.ndarray
    order_weights: np.ndarray


def candidates_of(events: Category, sqrt_s: float) -> Candidates:
    read = {4: _four_jets, 2: _lepton_and_jets, 0: _two_leptons}[events.jets.shape[1]]
    beams = np.tile([sqrt_s, 0.0, 0.0, 0.0], (len(events), 1))
    features, masses, fermions, charges = zip(*read(events, beams), strict=True)
    by_feature = np.array(features, dtype=float).transpose(1, 2, 0)
    named = dict(zip(FEATURES[events.jets.shape[1]], by_feature, strict=True))
    order_weights = np.exp(_CHARGE_POWER * np.stack(charges, axis=1) @ _QUARK_CHARGES)
    return Candidates(named, np.array(masses).transpose(3, 0, 1, 2), np.stack(fermions, axis=1), order_weights)


def _jet_charges(events: Category) -> np.ndarray:
    """(n, jets), with zeros if the source has no tracks."""
    names = (f"charge_j{k + 1}" for k in range(events.jets.shape[1]))
    return np.nan_to_num(np.column_stack([events.variables.get(name, np.zeros(len(events))) for name in names]))


def _four_jets(events: Category, beams: np.ndarray) -> list[tuple]:
    """One candidate for each pairing, with its heavier W first."""
    jets, covariance, rows = events.jets, _JET.covariance(events.jets), np.arange(len(events))[:, None]
    side = np.where(jets[:, :, 3].sum(axis=1) < 0, 1.0, -1.0)
    plain, chi2 = fitted(jets, covariance, [conserved(beams)])
    radiative, radiative_chi2 = fitted(jets, covariance, [conserved_but_for_photon(beams, side)])
    photon, missing = (beams - radiative.sum(axis=1))[:, 0], beams - jets.sum(axis=1)
    common = [
        *np.log1p([chi2, radiative_chi2]),
        *np.arcsinh([photon, missing[:, 0], np.hypot(missing[:, 1], missing[:, 2]), np.abs(missing[:, 3])]),
        *(_logarithm(events.variables[name]) for name in ("y23", "y34", "y45")),
    ]
    tracks = np.column_stack([events.variables[f"tracks_j{k}"] for k in range(1, 5)])
    best = np.where((chi2 - radiative_chi2 > 6)[:, None, None] & (photon > 0)[:, None, None], radiative, plain)
    found = []
    for pairing in PAIRINGS.reshape(3, 4):
        first, second = _masses(plain[:, pairing])
        order = np.where((first >= second)[:, None], pairing, np.roll(pairing, 2))
        raw, fit, with_photon, chosen = (p[rows, order] for p in (jets, plain, radiative, best))
        energy = raw[:, ::2, 0] + raw[:, 1::2, 0]
        masses = [_masses(fit), _masses(with_photon), _masses(raw), _masses(raw) * beams[:, 0] / 2 / energy.T]
        features = [*common, *_mass_features(masses), *_jet_features(raw, fit, tracks[rows, order], side * -1)]
        features += [_logarithm(_durham(fit[:, i], fit[:, j])) for i, j in itertools.combinations(range(4), 2)]
        features.append(np.abs(direction(chosen[:, 0] + chosen[:, 1])[:, 2]))
        orders = [a + b for x, y in (((0, 1), (2, 3)), ((2, 3), (0, 1))) for a in (x, x[::-1]) for b in (y, y[::-1])]
        found.append((features, masses, chosen[:, orders], _jet_charges(events)[rows, order][:, orders]))
    return found


def _lepton_and_jets(events: Category, beams: np.ndarray) -> list[tuple]:
    """Both jets are measured well, or the first or the second has lost a neutrino. The hadronic W comes first."""
    variables, missing, total = events.variables, events.missing, beams - events.photons.sum(axis=1)
    raw, hadrons = np.concatenate([events.leptons, events.jets], axis=1), events.jets.sum(axis=1)
    tracks = np.column_stack([variables["tracks_j1"], variables["tracks_j2"]])
    side, charge = np.where(missing[:, 3] > 0, 1.0, -1.0), np.where(events.charges[:, 0] < 0, -1.0, 1.0)
    # The energy of a photon along either beam that would leave a massless neutrino.
    escaped = [mass_squared(missing) / np.maximum(2 * (missing[:, 0] - s * missing[:, 3]), 1.0) for s in (side, -side)]
    escaped = [np.clip(k, -20.0, np.maximum(missing[:, 0], 0.0)) for k in escaped]
    photons = [np.column_stack([k, 0 * k, 0 * k, s * k]) for k, s in zip(escaped, (side, -side), strict=True)]
    unfitted = [mass(np.array([hadrons, total - hadrons - photon])) for photon in (0.0, *photons)]
    common = [
        *(events.flavours[:, 0] == flavour for flavour in (11, 13)),
        np.abs(events.charges[:, 0]),
        variables["lepton_tracks"],
        *np.arcsinh([missing[:, 0] - momentum(missing), *escaped, mass(raw[:, 0]), variables["E_recovered"]]),
        *np.arcsinh([events.photons[:, 0, 0], np.hypot(events.photons[:, 0, 1], events.photons[:, 0, 2])]),
        *_logarithm(np.array([raw[:, 0, 0], momentum(missing), variables["y23_jets"], variables["y34"]])),
        *(charge * direction(p)[:, 2] for p in (raw[:, 0], missing, hadrons)),
        np.abs(direction(missing)[:, 2]),
        _logarithm(1 - dot(direction(events.leptons), direction(events.jets)).max(axis=1)),
        _logarithm(1 - dot(direction(raw[:, 1]), direction(raw[:, 2]))),
        *_logarithm(1 - dot(direction(missing)[:, None], direction(raw))).T,
    ]
    found, charges = [], _in_orders(events, np.pad(_jet_charges(events), ((0, 0), (2, 0)))[..., None])[..., 0]
    for resolutions in (_JET, _JET), (_LEAKY_JET, _JET), (_JET, _LEAKY_JET):
        covariance = np.stack([r.covariance(raw[:, i]) for i, r in enumerate((LEPTON, *resolutions))], axis=1)
        fit, chi2 = fitted(raw, covariance, [one_neutrino(total)])
        masses = [mass(np.array([fit[:, 1:].sum(axis=1), total - fit[:, 1:].sum(axis=1)])), *unfitted]
        features = [*common, *(np.full(len(raw), r is _JET) for r in resolutions), np.log1p(chi2)]
        features += [*_mass_features(masses), *_jet_features(raw[:, 1:], fit[:, 1:], tracks, side)]
        is_tau = (events.flavours[:, 0] == 15) | ((_LEAKY_JET in resolutions) & (mass(missing) > _TAU_MISSING_MASS))
        best = np.where(((chi2 < 9) & ~is_tau)[:, None, None], fit, raw)
        found.append((features, masses, _in_orders(events, _four_fermions(best, total, is_tau)), charges))
    return found


def _four_fermions(p: np.ndarray, total: np.ndarray, is_tau: np.ndarray) -> np.ndarray:
    """The lepton, its neutrino and the two jets.

    A tau keeps the direction of what is seen of it, and gets the energy that leaves one massless neutrino.
    """
    w, along = total - p[:, 1:].sum(axis=1), four_vector(np.ones(len(p)), direction(p[:, 0]))
    tau = along * (mass_squared(w) / np.maximum(2 * (w[:, 0] - dot(w[:, 1:], along[:, 1:])), 1.0))[:, None]
    lepton = np.where(is_tau[:, None], tau, p[:, 0])
    neutrino = four_vector(momentum(w - lepton), (w - lepton)[:, 1:])
    return np.stack([lepton, neutrino, p[:, 1], p[:, 2]], axis=1)


def _in_orders(events: Category, four: np.ndarray) -> np.ndarray:
    """The four fermions with either jet as the quark, and with either charge if the lepton's is not known."""
    minus, plus = four[:, [[0, 1, 2, 3], [0, 1, 3, 2]]], four[:, [[2, 3, 1, 0], [3, 2, 1, 0]]]
    charge = events.charges[:, 0, None, None, None]
    return np.concatenate([np.where(charge > 0, plus, minus), np.where(charge < 0, minus, plus)], axis=1)


def _two_leptons(events: Category, beams: np.ndarray) -> list[tuple]:
    """The candidates are all alike. A lepton of energy E bounds its W's mass by 2 √(E (E_beam - E))."""
    rows, order = np.arange(len(events))[:, None], np.argsort(events.charges, axis=1, kind="stable")
    leptons, missing = events.leptons[rows, order], events.missing
    bounds = 2 * np.sqrt(np.maximum(leptons[..., 0] * (beams[:, :1] / 2 - leptons[..., 0]), 0.0)).T
    edge = (bounds - _PEAK) / 3
    fermions, height2 = _two_neutrinos(leptons, beams[0, 0] / 2)
    features = [
        *leptons[..., 0].T,
        *np.concatenate([np.arcsinh(edge), 1 / (1 + edge**2), edge / (1 + edge**2)]),
        *(direction(leptons)[..., 2] * [1, -1]).T,
        *(events.flavours[rows, order] == 11).T,
        dot(direction(leptons[:, 0]), direction(leptons[:, 1])),
        *mass(np.array([leptons.sum(axis=1), missing])),
        np.hypot(missing[:, 1], missing[:, 2]),
        *np.arcsinh([events.photons[:, 0, 0], 20 * height2]),
        events.variables["acoplanarity"],
        events.variables["same_flavour"],
    ]
    return [(features, [bounds] * 4, fermions, np.zeros(fermions.shape[:3]))] * 3


def _two_neutrinos(leptons: np.ndarray, energy: float) -> tuple[np.ndarray, np.ndarray]:
    """Both solutions for two W's on their mass shell, or the nearest to one; and the squared height, if it has one.

    Each lepton fixes its angle to its W. So the W⁻'s direction is known but for its side of the leptons' plane.
    """
    m_w = min(_PEAK, 0.99 * energy)
    p_w, (a, b) = np.sqrt(energy**2 - m_w**2), direction(leptons).swapaxes(0, 1)
    cos_a, cos_b = np.clip((energy - m_w**2 / (2 * leptons[..., 0])) / p_w, -1, 1).T * [[1], [-1]]
    cos, normal = dot(a, b), np.cross(a, b)
    sin2 = np.maximum(1 - cos**2, 1e-9)[:, None]
    in_plane = ((cos_a - cos * cos_b)[:, None] * a + (cos_b - cos * cos_a)[:, None] * b) / sin2
    height2 = 1 - dot(in_plane, in_plane)
    axes = in_plane[:, None] + (normal * np.sqrt(height2.clip(0)[:, None] / sin2))[:, None] * [[1], [-1]]
    axes *= p_w / np.maximum(np.linalg.norm(axes, axis=-1, keepdims=True), 1e-9)
    minus, plus = (np.broadcast_to(leptons[:, None, k], (len(leptons), 2, 4)) for k in (0, 1))
    anti, neutrino = (
        four_vector(np.linalg.norm(v, axis=-1), v) for v in (axes - minus[..., 1:], -axes - plus[..., 1:])
    )
    return np.stack([minus, anti, neutrino, plus], axis=2), height2


def _masses(jets: np.ndarray) -> np.ndarray:
    return mass(jets[:, ::2] + jets[:, 1::2]).T


def _mass_features(masses: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The first estimate against the peak, and the others against the first."""
    return [*np.arcsinh((masses[0] - _PEAK) / 4), *(d for other in masses[1:] for d in np.arcsinh(other - masses[0]))]


def _jet_features(raw: np.ndarray, fit: np.ndarray, tracks: np.ndarray, side: np.ndarray) -> list[np.ndarray]:
    cosines = direction(raw)[..., 2]
    each = [
        _logarithm(raw[..., 0]),
        np.log1p(mass(raw)),
        np.sqrt(tracks),
        cosines * side[:, None],
        np.log(1.01 - np.abs(cosines)),
        np.arcsinh(fit[..., 0] - raw[..., 0]),
    ]
    return [column for values in each for column in values.T]


def _durham(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return 2 * np.minimum(a[:, 0], b[:, 0]) ** 2 * (1 - dot(direction(a), direction(b)))


def _logarithm(x: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(x, 1e-6))
