"""Tunes the kinematic fits, and lets them take the place of wzfit's networks, so that all else is the same."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from kinematic_fits import Fits, regressed, tunings

from wzfit.selection import Category
from wzfit.selection.category import concatenated
from wzfit.simulation.reweighting import EventWeights, Physics
from wzfit.simulation.series import Series
from wzfit.simulation.summaries import Summariser

TRUTH = {"m_w": 80.358, "gamma_w": 2.0843}
LUMINOSITY = 1000.0
METHODS = ("equal masses", "two masses")


@dataclass(frozen=True)
class Mixture:
    """One channel's signal and backgrounds, weighted to 1 fb⁻¹, with their true scores (zero for background)."""

    events: Category
    weights: np.ndarray
    scores: np.ndarray
    is_signal: np.ndarray

    @classmethod
    def of(cls, simulations, channel, names):
        parts = []
        for simulation in simulations:
            selected, events = simulation.files, simulation.files.categories[channel]
            weights = events.weights * LUMINOSITY * simulation.cross_section / selected.sum_of_weights
            scores = np.zeros((len(events), len(names)))
            if simulation.is_signal:
                physics = Physics.of(simulation.truth, selected.sqrt_s, {"tree_level": True})
                source = EventWeights(physics, Series(names, physics.centre(names)), events.truth, events.weights)
                scores = np.column_stack([source.slope(name) / events.weights for name in names])
            parts.append((events, weights, scores, np.full(len(events), simulation.is_signal)))
        events, *arrays = zip(*parts, strict=True)
        return cls(concatenated(events), *map(np.concatenate, arrays))

    def error(self, estimating):
        """Setting Σψ to its expectation gives the error √(Var ψ)/Cov(ψ, true score)."""
        psi = estimating - np.average(estimating, weights=self.weights)
        return np.sqrt(self.weights @ psi**2) / abs(self.weights @ (psi * self.scores[:, 0]))


def tuned(simulations, channel, sqrt_s):
    """For each method, its best tuning, its cut on χ², and the coefficients of the purity and the score."""
    mixture, best = Mixture.of(simulations, channel, ("m_w",)), dict.fromkeys(METHODS, (np.inf,))
    targets = np.column_stack([mixture.is_signal, mixture.scores])
    for alike in tunings(channel):
        fitted = Fits(mixture.events, sqrt_s, alike[0].resolution)
        for method in METHODS:
            for tuning in alike:
                cut = np.quantile(fitted.chosen(method, tuning)[2], tuning.kept) if tuning.kept < 1 else np.inf
                basis = fitted.basis(method, tuning, cut)
                coefficients = regressed(basis, targets, mixture.weights)
                if (error := mixture.error(basis @ coefficients[:-1, 1])) < best[method][0]:
                    best[method] = error, tuning, cut, coefficients
    return {method: found[1:] for method, found in best.items()}


@dataclass(frozen=True)
class KinematicSummariser(Summariser):
    """The purity and the score of M_W are functions of the fitted mass or masses alone."""

    method: str = METHODS[0]
    by_channel: dict = field(default_factory=dict)

    def __call__(self, events, keys):
        if events.kind == "two_leptons":  # They have no kinematic fit, and next to no weight.
            return np.column_stack([np.ones(len(events)), events.leptons[:, :, 0].sum(axis=1)]), {}
        tuning, cut, coefficients = self.by_channel[events.kind][self.method]
        basis = Fits(events, self.model.sqrt_s, tuning.resolution).basis(self.method, tuning, cut)
        purity, score = (basis @ coefficients[:-1] + coefficients[-1]).T
        return np.column_stack([purity.clip(0.01, 1), score]), {}
