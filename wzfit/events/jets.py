"""Massless partons from massive jets."""

from __future__ import annotations

import numpy as np

from wzfit.events.kinematics import four_vector, mass, massless_pair, momentum


def check_mass_scale(scale: float) -> None:
    if not 0 <= scale <= 2:
        raise ValueError(f"jet_mass_scale multiplies the jet masses and must be between 0 and 2; got {scale}.")


def scale_masses(jets: np.ndarray, scale: float) -> np.ndarray:
    """Keep each jet's three-momentum."""
    return jets if scale == 1 else four_vector(np.hypot(momentum(jets), scale * mass(jets)), jets[..., 1:])


def partons_from_jets(jets: np.ndarray, mass_scale: float) -> np.ndarray:
    return massless_pair(scale_masses(jets, mass_scale))
