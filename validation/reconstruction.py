"""Direct reconstruction, the method that the paper competes with, for semileptonic events.

A kinematic fit imposes four-momentum conservation and equal W masses. The spectrum of its mass is fitted with a
binned likelihood, whose shape at each M_W comes from reweighting independent simulated events; that calibrates it.
"""

from __future__ import annotations

import numpy as np
from scipy import optimize

EDGES = np.array([0, 70, 74, 76, 77, 78, *np.arange(78.5, 82.6, 0.5), 83, 84, 85, 87, 200])


def mass2(p):
    return p[..., 0] ** 2 - np.sum(p[..., 1:] ** 2, axis=-1)


def fitted_masses(lepton, jet1, jet2, errors, sqrt_s):
    """The two-constraint fit, by Lagrange multipliers. It scales each four-momentum, with these relative errors."""
    measured, variances = np.stack([lepton, jet1, jet2], axis=1), np.square(errors)

    def constraints(scales):
        moved = measured * scales[..., None]
        hadronic = moved[:, 1] + moved[:, 2]
        leptonic = np.array([sqrt_s, 0, 0, 0]) - hadronic
        return np.stack([mass2(leptonic - moved[:, 0]), mass2(leptonic) - mass2(hadronic)], axis=1), mass2(hadronic)

    scales = np.ones((len(lepton), 3))
    for _ in range(15):
        values = constraints(scales)[0]
        slopes = np.stack([(constraints(scales + step)[0] - values) / 1e-6 for step in 1e-6 * np.eye(3)], axis=2)
        missing = values + np.einsum("nci,ni->nc", slopes, 1 - scales)
        multipliers = np.linalg.solve(slopes * variances @ slopes.transpose(0, 2, 1), missing[..., None])[..., 0]
        scales = np.clip(1 - variances * np.einsum("nci,nc->ni", slopes, multipliers), 0.05, 3)
    return np.sqrt(constraints(scales)[1].clip(0))


def fit_spectrum(masses, simulated, weights_at, start):
    """M_W, its statistical error, and the error from the size of the simulation. ``weights_at(M_W)`` reweights it."""
    counts = np.histogram(masses, EDGES)[0]

    def shares(m_w):
        expected = np.histogram(simulated, EDGES, weights=weights_at(m_w))[0]
        return expected / expected.sum()

    best = optimize.minimize_scalar(
        lambda m: -counts @ np.log(shares(m)), bounds=(start - 1, start + 1), method="bounded"
    ).x
    information = np.sum(((shares(best + 0.02) - shares(best - 0.02)) / 0.04) ** 2 / shares(best))
    return best, (information * len(masses)) ** -0.5, (information * len(simulated)) ** -0.5
