"""The covariance that an experiment can expect, from the Fisher information."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from html import escape
from typing import Any

import numpy as np

from wzfit.analysis.analysis import Analysis
from wzfit.analysis.errors import SIMULATION_SIZE, Shift, named, statistical_errors, systematic_shifts
from wzfit.analysis.likelihood import AnyTerm, Likelihood, Term
from wzfit.analysis.sample import Sample
from wzfit.analysis.simulated_term import SimulatedTerm, simulation_noise
from wzfit.analysis.theory import theory_errors
from wzfit.model.dataset import Dataset
from wzfit.storage.formats import plain
from wzfit.storage.table import Table

_FEWEST_POINTS, _MOST_POINTS = 200, 10_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """``covariance`` is that of the total errors, in the order of ``names``, at the parameters' ``values``."""

    names: tuple[str, ...]
    floating: list[str]
    values: dict[str, float]
    covariance: np.ndarray
    systematics: dict[str, Shift]
    n_events: float
    theory_errors: dict[str, float]  # which are in no total

    @property
    def errors(self) -> dict[str, float]:
        """The statistical ones."""
        return dict(zip(self.names, statistical_errors(self.covariance, self.systematics).tolist(), strict=True))

    @property
    def total_errors(self) -> dict[str, float]:
        return dict(zip(self.names, np.sqrt(np.diag(self.covariance)).tolist(), strict=True))

    def to_dict(self) -> dict[str, Any]:
        """For JSON."""
        parameters = {
            name: {"value": self.values[name], "error": self.errors[name], "total_error": self.total_errors[name]}
            | {"theory_error": self.theory_errors[name]}
            for name in self.names
        }
        systematics = {name: asdict(shift) for name, shift in self.systematics.items()}
        record = {"n_events": self.n_events, "parameters": parameters, "covariance": self.covariance.tolist()}
        return plain(record | {"systematics": systematics})

    def to_latex(self) -> str:
        return self._table().latex()

    def __str__(self) -> str:
        return f"Expected with {self.n_events:,.0f} events:\n{self._table().text()}"

    def __repr__(self) -> str:
        errors = ", ".join(f"{name} ± {self.total_errors[name]:.3g}" for name in self.floating)
        return f"<Forecast for {self.n_events:,.0f} events: {errors}>"

    def _repr_html_(self) -> str:
        return f"<p>{escape(str(self).splitlines()[0])}</p>{self._table().html()}"

    def _table(self) -> Table:
        sources = {"statistical": self.errors} | {name: shift.shifts for name, shift in self.systematics.items()}
        sources |= {"total": self.total_errors, "theory, apart": self.theory_errors}
        rows = [[source, *(f"{abs(sizes[name]):.3g}" for name in self.floating)] for source, sizes in sources.items()]
        return Table(["error", *self.floating], rows)


def forecast(
    models: Any,
    floating: str | Sequence[str] | None = None,
    *,
    luminosity: float | Sequence[float] | None = None,
    n_events: float | Sequence[float] | None = None,
    use_rate: bool | None = None,
    uncertainties: Mapping[str, float] | None = None,
    n_points: int = 20_000,
) -> Forecast:
    """The errors that a fit would give, where its likelihood is close to a parabola.

    Args:
        models: an ``Analysis``, a ``Sample`` or a list of them. Or a model or PDF or a list of those, with a
            luminosity or a number of events for each.
        luminosity, n_events: one for all models, or one for each. The luminosity is in pb⁻¹.
        floating, uncertainties: as for ``fit``.
        use_rate: adds what the numbers of events tell. By default that is so for a ``Sample`` with a luminosity.
        n_points: the information is averaged over so many generated events, which gives it to about 1/√n_points.

    >>> import wzfit
    >>> model = wzfit.Model("mu- vm~ u d~", 190.0, diagrams="CC03", tree_level=True, fold=False)
    >>> round(forecast(model, n_events=1600, n_points=2000).errors["m_w"], 2)
    0.05
    """
    if not (isinstance(n_points, int | np.integer) and _FEWEST_POINTS <= n_points <= _MOST_POINTS):
        raise ValueError(f"n_points = {n_points} is out of range: give {_FEWEST_POINTS} to {_MOST_POINTS:,}.")
    given = list(models) if isinstance(models, Sequence) else [models]
    if not any(isinstance(one, Analysis | Sample) for one in given):
        models, use_rate = _samples(given, luminosity, n_events), bool(use_rate)
    elif luminosity is not None or n_events is not None:
        raise ValueError("A Sample has its own luminosity or n_events. Give them there.")
    experiment = Analysis.of(models, floating, uncertainties).experiment
    values, expected = experiment.start, experiment.expected()
    terms: list[AnyTerm] = []
    for prediction, mean in zip(experiment.predictions, expected, strict=True):
        if use_rate is False:
            prediction = replace(prediction, luminosity=None)
        elif use_rate and prediction.luminosity is None:
            prediction = replace(
                prediction, luminosity=prediction.luminosity_for(values, prediction.rates(values), mean)
            )
        if prediction.template:
            terms.append(SimulatedTerm(prediction, None, mean))
        else:
            n = max(round(n_points * mean / sum(expected)), _FEWEST_POINTS)
            rows = Dataset.of(prediction.draw(n, values, mean, np.random.default_rng(0)))
            terms.append(Term(prediction, rows, keep=False, n_events=mean))
    likelihood = Likelihood(experiment.parameters, terms)
    information = likelihood.information(values)
    names = tuple(parameter.name for parameter in experiment.parameters)
    sizes = np.sqrt(np.diag(information)) * [parameter.scale for parameter in experiment.parameters]
    if sizes.min() < 1e-6 or np.linalg.cond(information / np.outer(*[np.sqrt(np.diag(information))] * 2)) > 1e10:
        raise ValueError(f"These events cannot determine {', '.join(names)} at once. Hold or constrain one of them.")
    covariance = inverse = np.linalg.inv(information)
    shifts = systematic_shifts(experiment.parameters, terms, values, inverse, likelihood.constraints.precision)
    if likelihood.simulated_terms:
        of_size = inverse @ simulation_noise(likelihood.simulated_terms, values) @ inverse
        shifts[SIMULATION_SIZE] = Shift(None, named(experiment.parameters, np.sqrt(np.diag(of_size))))
        covariance = inverse + of_size
    return Forecast(
        names,
        [parameter.name for parameter in experiment.parameters if not parameter.systematic],
        named(experiment.parameters, values),
        covariance,
        shifts,
        float(sum(expected)),
        named(experiment.parameters, theory_errors(names, terms, values, inverse)),
    )


def _samples(models: list[Any], luminosity: Any, n_events: Any) -> list[Sample]:
    if (luminosity is None) == (n_events is None):
        raise ValueError("Give either luminosity, in pb⁻¹, or n_events.")
    kind, amounts = ("n_events", n_events) if luminosity is None else ("luminosity", luminosity)
    if np.shape(amounts) not in ((), (len(models),)):
        raise ValueError(f"Give one luminosity or number of events, or one for each of the {len(models)} models.")
    pairs = zip(models, np.broadcast_to(amounts, len(models)).tolist(), strict=True)
    return [Sample(model, **{kind: amount}) for model, amount in pairs]
