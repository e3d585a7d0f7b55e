"""The W's mass and production angle as a simple reconstruction finds them. They are drawn, and never fitted."""

from __future__ import annotations

import numpy as np

from wzfit.events.jets import PAIRING_MASS, PAIRINGS
from wzfit.events.kinematics import mass
from wzfit.selection import Category
from wzfit.simulation.kinematic_fit import direction


def spectra_of(events: Category, sqrt_s: float) -> dict[str, np.ndarray]:
    """Each jet pair is scaled to the energy of a beam. The angle is the W⁻'s, or its |cos θ| if no charge is seen.

    Two leptons have neither.
    """
    if not events.jets.shape[1]:
        return {}
    pairings = PAIRINGS.reshape(3, 2, 2) if events.jets.shape[1] == 4 else np.array([[[0, 1]]])
    pairs = events.jets[:, pairings].sum(axis=3)
    best = pairs[np.arange(len(events)), np.square(mass(pairs) - PAIRING_MASS).sum(axis=2).argmin(axis=1)]
    cosine, charge = direction(best[:, 0])[:, 2], events.charges.sum(axis=1)
    masses = (mass(best) * sqrt_s / 2 / best[..., 0]).mean(axis=1)
    return {"mass": masses, "cos_w": np.where(charge == 0, abs(cosine), charge * cosine)}
