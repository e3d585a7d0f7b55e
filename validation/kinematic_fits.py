"""LEP's methods on selected events: kinematic fits for the mass.

Each gives basis functions of what it measures. The best estimator that these allow is the regression of the true scores
on them, which is what a reweighted template in the same quantities approaches.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from wzfit.events.jets import PAIRINGS
from wzfit.events.kinematics import mass
from wzfit.simulation import kinematic_fit as fits

PEAK, HALF_WIDTH = 80.36, 1.04


@dataclass(frozen=True)
class Tuning:
    resolution: fits.Resolution = fits.Resolution()  # noqa: RUF009, it is immutable
    kept: float = 1.0  # the share of events that the cut on χ² keeps
    pairing: str = "peaks"  # "peaks": both fitted masses nearest the W's; "chi2": the best fit with equal masses


def tunings(channel):
    """All that are tried. Only the ratios of the three errors matter, since the cut is on a quantile of χ²."""
    pairings = ["peaks", "chi2"] if channel == "four_jets" else ["peaks"]
    for transverse, extra_mass in itertools.product([0.15, 0.3, 0.6, 1.2, 2.4], [0.0, 0.5, 1.5]):
        resolution = fits.Resolution(0.35, transverse, extra_mass)
        yield [Tuning(resolution, kept, pairing) for pairing in pairings for kept in (1.0, 0.95, 0.9, 0.8, 0.7)]


class Fits:
    """Both kinematic fits of a category's events, for each pairing of the jets."""

    def __init__(self, events, sqrt_s, resolution):
        total = np.array([sqrt_s, 0, 0, 0]) - events.photons.sum(axis=1)
        objects = np.concatenate([events.jets, events.leptons], axis=1)
        covariance = resolution.covariance(objects)
        if events.leptons.shape[1]:
            covariance[:, 2] = fits.LEPTON.covariance(objects[:, 2])
        four_jets = not events.leptons.shape[1]
        first = fits.conserved(total) if four_jets else fits.one_neutrino(total)
        pairs = PAIRINGS[:, :2] if four_jets else [[0, 1]]
        self.two = self._read([fits.fitted(objects, covariance, [first])] * len(pairs), pairs, total)
        equal = [fits.fitted(objects, covariance, [first, fits.equal_masses(total, pair)]) for pair in pairs]
        self.equal = self._read(equal, pairs, total)
        if not four_jets and events.variables["flavour"].max(initial=0) == 15:
            self._free_the_lepton(events.jets, covariance[:, :2], total)

    @staticmethod
    def _read(results, pairs, total):
        """For each pairing: both masses and the χ²."""
        bosons = [p[:, pair].sum(axis=1) for (p, _), pair in zip(results, pairs, strict=True)]
        columns = zip(bosons, results, strict=True)
        return np.array([[mass(w), mass(total - w), chi2] for w, (_, chi2) in columns])

    def _free_the_lepton(self, jets, covariance, total):
        """A tau's energy is unknown. That leaves the jets' mass and their recoil mass, or one constraint."""
        self.two = self._read([(jets, np.zeros(len(jets)))], [[0, 1]], total)
        self.equal = self._read([fits.fitted(jets, covariance, [fits.equal_masses(total, [0, 1])])], [[0, 1]], total)

    def chosen(self, method, tuning):
        """The three rows of ``_read`` for the chosen pairing."""
        if tuning.pairing == "peaks":
            badness = np.log1p(((self.two[:, :2] - PEAK) / (3 * HALF_WIDTH)) ** 2).sum(axis=1)
        else:
            badness = self.equal[:, 2] + 1e6 * (np.abs(self.equal[:, 0] - PEAK) > 15)
        fit = self.equal if method == "equal masses" else self.two
        return np.take_along_axis(fit, badness.argmin(axis=0)[None, None], axis=0)[0]

    def basis(self, method, tuning, largest_chi2):
        first, second, chi2 = self.chosen(method, tuning)
        if method == "equal masses":
            columns = _peaks(first, (1.5, 3, 8))
        else:
            products = itertools.product(_peaks(first), _peaks(second))
            rotated = itertools.product(_peaks((first + second) / 2), _peaks(PEAK + (first - second) / 2))
            columns = [a * b for a, b in (*products, *rotated)]
        return np.transpose(columns) * (chi2 <= largest_chi2)[:, None]


def _peaks(masses, widths=(2, 6)):
    """A constant, and peaks of several widths with their odd partners."""
    x = (masses - PEAK) / np.array(widths)[:, None]
    return [np.ones(len(masses)), *(1 / (1 + x * x)), *(x / (1 + x * x))]


def regressed(basis, scores, weights):
    """The coefficients of the scores' regression on a basis and a constant."""
    b, w = np.column_stack([basis, np.ones(len(basis))]), weights[:, None]
    return np.linalg.solve(b.T @ (w * b) + 0.3 * w.mean() * np.eye(b.shape[1]), b.T @ (w * scores))
