"""The W's mass and production angle as a simple reconstruction finds them. They are drawn, and never fitted."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from wzfit.events.jets import PAIRING_MASS, PAIRINGS
from wzfit.events.kinematics import mass
from wzfit.selection import Category
from wzfit.simulation.kinematic_fit import direction

N_BINS = 20
RANGES = {"mass": (60.0, 100.0), "cos_w": (-1.0, 1.0)}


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


def membership(events: Category, sqrt_s: float) -> sparse.csr_array:
    """(the bins of both spectra, events): 1 where an event lies in a bin."""
    found, parts = spectra_of(events, sqrt_s), []
    for name, limits in RANGES.items():
        bins = np.digitize(found.get(name, np.full(len(events), np.inf)), np.linspace(*limits, N_BINS + 1))
        parts.append(sparse.csr_array(bins == 1 + np.arange(N_BINS)[:, None], dtype=float))
    return sparse.vstack(parts, "csr")
