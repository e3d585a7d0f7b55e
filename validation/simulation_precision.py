"""The errors that an estimator really has, on events that played no part in making it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from simulation_baselines import Fits, regressed, tunings

from wzfit.selection import Category
from wzfit.selection.category import concatenated
from wzfit.simulation.reweighting import Physics, Reweighting
from wzfit.simulation.series import Series
from wzfit.simulation.summaries import keys_of

TRUTH = {"m_w": 80.358, "gamma_w": 2.0843}
LUMINOSITY = 1000.0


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
                source = Reweighting(physics, Series(names, physics.centre(names)), events.truth, events.weights)
                scores = np.column_stack([source.slope(name) / events.weights for name in names])
            parts.append((events, weights, scores, np.full(len(events), simulation.is_signal)))
        events, *arrays = zip(*parts, strict=True)
        return cls(concatenated(events), *map(np.concatenate, arrays))

    def of_signal(self):
        return Mixture(*(part[self.is_signal] for part in vars(self).values()))

    def sandwich(self, estimating):
        """Σ ψ = its expectation gives the covariance J⁻¹ V J⁻ᵀ, with J = Cov(ψ, true score) and V = Cov(ψ, ψ)."""
        psi = estimating - np.average(estimating, axis=0, weights=self.weights)
        return np.array([(self.weights * psi.T) @ other for other in (self.scores, psi)])


def errors(sandwich, alone=False):
    """Of all the parameters together, or of each while the others are fixed."""
    response, variance = sandwich
    if alone:
        return np.sqrt(np.diag(variance)) / np.diag(response)
    inverse = np.linalg.inv(response)
    return np.sqrt(np.diag(inverse @ variance @ inverse.T))


def learned_scores(learned, channel, events, step=1e-3):
    """∂ ln(density)/∂θ of wzfit's likelihood: the ψ of its fit."""
    signal, *backgrounds = learned.channels[channel].values()
    rows = signal.binning.rows(learned.summariser(events, keys_of(events)))
    centre, at = np.array(list(learned.centre.values())), signal.at(rows)
    density = at(centre) + sum(background.at(rows)(np.empty(0)) for background in backgrounds)
    return np.column_stack(
        [(at(centre + d) - at(centre - d)) / (2 * step * density) for d in step * np.eye(len(centre))]
    )


def baselines(methods, channel, sqrt_s, simulated, independent):
    """The sandwich of each method, tuned on the simulated events and measured on the independent ones."""
    best = dict.fromkeys(methods, (np.inf,))
    for alike in tunings(channel):
        fitted = Fits(simulated.events, sqrt_s, alike[0].resolution)
        for method in methods:
            for tuning in alike:
                cut = np.quantile(fitted.chosen(method, tuning)[2], tuning.kept) if tuning.kept < 1 else np.inf
                basis = fitted.basis(method, tuning, cut)
                coefficients = regressed(basis, simulated.scores, simulated.weights, slice(None))
                error = errors(simulated.sandwich(basis @ coefficients[:-1]), alone=True).prod()
                if 0 < error < best[method][0]:
                    best[method] = error, tuning, cut, coefficients
    found = {}
    for method, (_, tuning, cut, coefficients) in best.items():
        basis = Fits(independent.events, sqrt_s, tuning.resolution).basis(method, tuning, cut)
        found[method] = independent.sandwich(basis @ coefficients[:-1]), tuning
    return found
