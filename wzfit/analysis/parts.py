"""Fits of single channels and samples, and the test of their agreement."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from wzfit.analysis import errors
from wzfit.analysis.likelihood import AnyTerm, Likelihood
from wzfit.analysis.result import Compatibility, Fitted
from wzfit.analysis.theory import theory_errors
from wzfit.physics.parameters import PHYSICS
from wzfit.statistics.minimum import minimise
from wzfit.statistics.objective import Minimum
from wzfit.statistics.parameters import Parameter


class PartFit(NamedTuple):
    """``gain`` is how much ln L rises from the whole fit's values, over the simulation's share in the variance."""

    status: str
    parameters: dict[str, Fitted]
    gain: float


class Parts:
    """Fits of some terms alone, in the physics parameters. All others keep the values of the whole fit."""

    def __init__(self, parameters: Sequence[Parameter], best: Minimum, noises: Mapping[AnyTerm, np.ndarray]) -> None:
        self._best, self._noises = best, noises
        floating = [i for i, parameter in enumerate(parameters) if not parameter.systematic]
        self._free = [i for i in floating if parameters[i].name in PHYSICS] or floating
        self._parameters = [replace(parameter, sigma=np.inf) for parameter in parameters]
        self._fits: dict[tuple[AnyTerm, ...], PartFit] = {}

    def fit(self, terms: Sequence[AnyTerm]) -> PartFit:
        if not any(term.n_used for term in terms):
            return PartFit("it has no events", {}, 0.0)
        if tuple(terms) not in self._fits:
            self._fits[tuple(terms)] = self._fit(Likelihood(self._parameters, terms))
        return self._fits[tuple(terms)]

    def compatibility(self, groups: Sequence[Sequence[AnyTerm]]) -> Compatibility:
        together = self.fit([term for group in groups for term in group]).gain
        chi2 = max(2 * (sum(self.fit(group).gain for group in groups) - together), 0.0)
        dof = len(self._free) * (len(groups) - 1)
        return Compatibility(chi2, dof, float(stats.chi2.sf(chi2, dof)))

    def _fit(self, likelihood: Likelihood) -> PartFit:
        terms, whole = likelihood.terms, self._best.values
        own = minimise(likelihood, whole, self._free)
        statistical = np.diag(likelihood.covariance(own))
        of_simulation = np.diag(likelihood.simulation_covariance(own))
        numerical = errors.scatter_from(sum((self._noises[term] for term in terms), np.zeros(())), own.covariance)
        theory = theory_errors(likelihood.names, terms, whole, own.covariance)
        numbers = np.array([own.values, np.sqrt(statistical), np.sqrt(statistical + of_simulation), numerical, theory])
        fitted = {likelihood.names[i]: Fitted(*numbers[:, i].tolist()) for i in self._free}
        return PartFit(
            own.status, fitted, (likelihood(whole) - own.nll) / likelihood.simulation_inflation(whole, self._free)
        )
