"""Ways to turn four massive jets into parton directions, compared with the true quarks."""

from __future__ import annotations

import itertools

import numpy as np

from wzfit.events.jets import PAIRINGS, partons_from_jets
from wzfit.events.kinematics import four_vector, from_rest_frame, mass, massless, massless_pair, momentum, to_rest_frame


def rows(jets, quarks, sqrt_s):
    """For (n, 4, 4) momenta: each recipe's median shift of the W mass, and half its interquartile range."""
    jets, events = _matched(jets, quarks), np.arange(len(jets))
    total = jets.sum(axis=1, keepdims=True)
    paired = np.stack([_paired(jets, order) for order in PAIRINGS], axis=1)
    first, second = (np.stack([mass(jets[:, o[i]] + jets[:, o[i + 1]]) for o in PAIRINGS], axis=1) for i in (0, 2))
    recipes = {
        "jet directions as they are": jets,
        "massless in the four-jet rest frame": from_rest_frame(massless(to_rest_frame(jets, total)), total),
        "mean over the three pairings": paired.mean(axis=1),
        "pairing with the most equal masses": paired[events, np.argmin(abs(first - second), axis=1)],
        "**pairing nearest 80.4 GeV, which wzfit uses**": partons_from_jets(jets, mass_scale=1.0),
        **{
            f"pairing nearest {m} GeV": paired[events, np.argmin((first - m) ** 2 + (second - m) ** 2, axis=1)]
            for m in (79.4, 81.4)
        },
        "true pairing, for comparison": paired[:, 0],
    }
    for label, partons in recipes.items():
        shifts = _mean_mass(partons, sqrt_s) - _mean_mass(quarks, sqrt_s)
        lower, median, upper = np.nanquantile(shifts, [0.25, 0.5, 0.75])
        yield label, f"{median:+.3f}", f"{(upper - lower) / 2:.2f}"


def _directions(p):
    return p[..., 1:] / momentum(p)[..., None]


def _matched(jets, quarks):
    """In the order that has the least sum of squared angles."""
    orders = np.array(list(itertools.permutations(range(4))))
    angles = np.arccos(np.clip(_directions(quarks) @ _directions(jets).transpose(0, 2, 1), -1, 1))
    best = orders[np.argmin(np.sum(angles[:, np.arange(4), orders] ** 2, axis=-1), axis=1)]
    return jets[np.arange(len(jets))[:, None], best]


def _paired(jets, order):
    partons = np.empty_like(jets)
    for pair in (order[:2], order[2:]):
        partons[:, pair] = massless_pair(jets[:, pair])
    return partons


def _mean_mass(partons, sqrt_s):
    """Of the two W's, with the energies solved from the directions. NaN where one of them is negative."""
    n = four_vector(np.ones(partons.shape[:2]), _directions(partons))
    energies = np.linalg.inv(n.transpose(0, 2, 1))[..., :1] * sqrt_s
    p = n * energies
    return np.where((energies > 0).all(axis=(1, 2)), (mass(p[:, 0] + p[:, 1]) + mass(p[:, 2] + p[:, 3])) / 2, np.nan)
