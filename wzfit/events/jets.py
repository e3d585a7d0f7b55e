"""Massless partons from massive jets.

Two massive jets open less than the quarks that made them. So each W's jets are made massless in their own rest frame,
keeping their axis there and their total four-momentum. docs/validation/real_jets.md compares other recipes.
"""

from __future__ import annotations

import numpy as np

from wzfit.events.kinematics import four_vector, mass, massless_pair, momentum

PAIRINGS = np.array([(0, 1, 2, 3), (0, 2, 1, 3), (0, 3, 1, 2)])
PAIRING_MASS = 80.4  # only ranks the pairings: 1 GeV more or less moves the reconstructed mass by 5 MeV at most
MIN_MASS_OVER_ENERGY = 0.04  # Durham jets have about 0.2; a charm quark, or rounding, gives less


def check_mass_scale(scale: float) -> None:
    if not 0 <= scale <= 2:
        raise ValueError(f"jet_mass_scale multiplies the jet masses and must be between 0 and 2; got {scale}.")


def are_massive(jets: np.ndarray) -> bool:
    """Whether (n, n_jets, 4) momenta are real jets that all kept their masses."""
    return bool((np.mean(mass(jets) > MIN_MASS_OVER_ENERGY * jets[..., 0], axis=0) > 0.6).all())


def partons_from_jets(jets: np.ndarray, mass_scale: float) -> np.ndarray:
    """Two or four jets for each event. ``mass_scale`` changes their masses first, at fixed three-momentum."""
    if mass_scale != 1:
        jets = four_vector(np.hypot(momentum(jets), mass_scale * mass(jets)), jets[..., 1:])
    if jets.shape[1] == 2:
        return massless_pair(jets)
    rows, order = np.arange(len(jets))[:, None], _likeliest_pairing(jets)
    partons = np.empty_like(jets)
    for pair in (order[:, :2], order[:, 2:]):
        partons[rows, pair] = massless_pair(jets[rows, pair])
    return partons


def _likeliest_pairing(jets: np.ndarray) -> np.ndarray:
    def distance(i: int, j: int) -> np.ndarray:
        return (mass(jets[:, i] + jets[:, j]) - PAIRING_MASS) ** 2

    return PAIRINGS[np.argmin([distance(a, b) + distance(c, d) for a, b, c, d in PAIRINGS], axis=0)]
