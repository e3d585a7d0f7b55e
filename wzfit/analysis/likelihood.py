"""The unbinned likelihood: a term for each channel of each sample, and the constraints.

With the yields ν_c and normalised densities p_c of a channel's components, and events of weight w,

    -ln L = -Σ w ln(Σ ν_c p_c / ν)   without a luminosity,      -ln L = ν - Σ w ln Σ ν_c p_c   with one,

where ν = Σ ν_c. Each term is multiplied by Σw/Σw², so that it weighs as much as its effective number of events.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wzfit.analysis.prediction import Prediction
from wzfit.analysis.simulated_term import SimulatedTerm, simulation_noise
from wzfit.model.dataset import Dataset, is_weighted, weight_scale
from wzfit.model.shape import RowDensities, log_gradients
from wzfit.statistics.objective import Derivative, Minimum
from wzfit.statistics.parameters import Constraints, GaussianConstraints, Parameter

_FEWEST_EFFECTIVE_EVENTS = 20  # With fewer, the weights' own scatter is not known well enough for an error.


def floored_logarithm(densities: np.ndarray) -> np.ndarray:
    """The floor only keeps a search alive; a minimum that relies on it is reported as invalid."""
    return np.log(np.maximum(densities, 1e-300))


class Term:
    """``n_events`` is the size of the channel, if ``data`` is only a part of it or a generated stand-in.

    A term of many events holds only a ``share`` of its ``n_used`` (``large_samples.py``), with ``weights`` to match.
    """

    def __init__(
        self,
        prediction: Prediction,
        data: Dataset,
        keep: bool = True,
        n_events: float | None = None,
        at_rows: Sequence[RowDensities] | None = None,
    ) -> None:
        self.prediction, self.data, self.extended = prediction, data, prediction.luminosity is not None
        self.scale = weight_scale(data.weights)
        self.weights, self.n_used, self.share = self.scale * data.weights, len(data), 1.0
        self.n_effective = float(self.weights.sum())
        self.n_events = self.n_effective if n_events is None else n_events
        self.at_rows = at_rows or [component.shape.at(data.rows, keep) for component in prediction.components]
        self._last: list[tuple[bytes, np.ndarray, float] | None] = [None] * len(self.at_rows)

    @property
    def skipped(self) -> Counter[str]:
        return self.data.skipped

    @property
    def has_real_jets(self) -> bool:
        return self.data.real_jets

    @property
    def is_weighted(self) -> bool:
        return is_weighted(self.weights)

    def __call__(self, values: np.ndarray) -> float:
        weighted, total = self._mixture(values)
        logs = float(self.weights @ floored_logarithm(weighted if self.extended else weighted / total))
        return self.scale * total - logs if self.extended else -logs

    def densities(self, values: np.ndarray) -> np.ndarray:
        """Σ ν_c p_c / ν of each event."""
        weighted, total = self._mixture(values)
        return weighted / total

    def is_explained(self, values: np.ndarray) -> np.ndarray:
        """Whether any component gives an event a density."""
        parts = zip(self.at_rows, self.prediction.components, strict=True)
        return np.any([at(component.local(values)) > 0 for at, component in parts], axis=0)

    def yields(self, values: np.ndarray) -> list[float]:
        return self.prediction.yields(values, self.prediction.rates(values), self.n_events)

    def named_yields(self, values: np.ndarray) -> dict[str, float]:
        return {c.name: float(n) for c, n in zip(self.prediction.components, self.yields(values), strict=True)}

    def n_without_density(self, values: np.ndarray) -> int:
        return int(np.sum(~(self.densities(values) > 0)))

    def information(self, values: np.ndarray) -> np.ndarray:
        """Fisher's information in the shape of the distribution, for ``n_events`` events like these."""
        scores = log_gradients(self.densities, values)
        return (self.weights * scores.T) @ scores * (self.n_events / self.n_effective if self.n_effective else 0.0)

    def scores(self, values: np.ndarray) -> np.ndarray:
        """The gradient of each event's logarithm in the term, with shape (events, parameters)."""
        return log_gradients((lambda v: self._mixture(v)[0]) if self.extended else self.densities, values)

    def score_variance(self, values: np.ndarray) -> np.ndarray:
        """Σ w² s sᵀ."""
        scores = self.scores(values) * self.weights[:, None]
        return self.share * scores.T @ scores

    def gradient(self, values: np.ndarray) -> np.ndarray:
        """Of ln L."""
        expected = self.scale * sum(self.yields(values))
        return self.weights @ self.scores(values) - expected * self.yield_gradient(values)

    def yield_gradient(self, values: np.ndarray) -> np.ndarray:
        """∂ ln ν/∂values."""
        return log_gradients(lambda v: np.array(sum(self.yields(v))), values)[0] * self.extended

    def response(self, best: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """Return (moves, events): the relative change of each event's density, times the root of its weight.

        Without a luminosity it is multiplied by the relative cross-section, which makes it quadratic in the couplings.
        """
        points = [best, *(best + moves)]
        densities = np.array([self.densities(point) for point in points])
        sizes = np.array([sum(self.yields(p)) if self.extended else self.prediction.rates(p)[0] for p in points])
        ratios, growth = densities[1:] / densities[0], sizes[1:, None] / sizes[0]
        return (ratios * growth - (1 if self.extended else growth)) * np.sqrt(abs(self.weights))

    def only(self, kept: np.ndarray, reason: str) -> Term:
        """Nothing is integrated again."""
        if kept.all():
            return self
        at_rows = [lambda values, at=at: at(values)[kept] for at in self.at_rows]
        return Term(self.prediction, self.data.only(kept, reason), at_rows=at_rows)

    def with_prediction(self, prediction: Prediction, same_densities: bool = False) -> Term:
        """``same_densities`` says that only the cross-sections differ."""
        return Term(prediction, self.data, n_events=self.n_events, at_rows=self.at_rows if same_densities else None)

    def _mixture(self, values: np.ndarray) -> tuple[np.ndarray, float]:
        """Σ ν_c p_c and ν. A minimiser moves one parameter at a time, which leaves most components as they were."""
        parts = []
        for i, component in enumerate(self.prediction.components):
            local, last = component.local(values), self._last[i]
            if last is None or last[0] != local.tobytes():
                last = self._last[i] = local.tobytes(), self.at_rows[i](local), component.shape.cross_section(local)
            parts.append(last[1:])
        yields = self.prediction.yields(values, [rate for _, rate in parts], self.n_events or 1.0)
        first, *others = (rows * (n / rate if rate else 0.0) for n, (rows, rate) in zip(yields, parts, strict=True))
        return sum(others, first), sum(yields)


type AnyTerm = Term | SimulatedTerm


@dataclass(frozen=True, eq=False)
class Likelihood:
    """-ln L as a function of an array in the order of ``parameters``. The default constraints are their own."""

    parameters: Sequence[Parameter]
    terms: Sequence[AnyTerm]
    other_constraints: Constraints | None = None

    def __call__(self, values: np.ndarray) -> float:
        return self.constraints(values) + sum(term(values) for term in self.terms)

    @property
    def gradient(self) -> Derivative | None:
        """Only simulated terms have an exact one."""
        return self._gradient if len(self.simulated_terms) == len(self.terms) else None

    @property
    def curvature(self) -> Derivative | None:
        return self.information if self.gradient else None

    @cached_property
    def simulated_terms(self) -> list[SimulatedTerm]:
        return [term for term in self.terms if isinstance(term, SimulatedTerm)]

    def information(self, values: np.ndarray) -> np.ndarray:
        """Fisher's information in the shapes, the numbers of events and the constraints."""
        rates = [np.sqrt(term.n_events) * term.yield_gradient(values) for term in self.terms]
        shapes = (term.information(values) for term in self.terms)
        return sum(shapes, self.constraints.precision) + np.transpose(rates) @ rates

    def problem(self, values: np.ndarray) -> str | None:
        if self.is_weighted and self.n_effective < _FEWEST_EFFECTIVE_EVENTS:
            return (
                f"the weights leave {self.n_effective:.3g} effective events, and an error needs "
                f"{_FEWEST_EFFECTIVE_EVENTS}. Look at the largest weights"
            )
        if empty := sum(term.n_without_density(values) for term in self.terms):
            return f"{empty} events have no density at the minimum"
        return None

    def covariance(self, minimum: Minimum) -> np.ndarray:
        """With weights, or with real jets, which no density describes in full, this is C (Σ w² s sᵀ + K) C.

        In that sandwich formula s are the scores and K is the constraints' precision. A few large weights make the sum
        too small, so no error falls below that from the curvature C, which is that of the effective number of events.
        """
        if not (self.is_weighted or self.has_real_jets):
            return minimum.covariance
        sandwich, raised = self._sandwich(minimum)
        return sandwich * raised

    def simulation_covariance(self, minimum: Minimum) -> np.ndarray:
        """The covariance that the simulations' finite size adds.

        At a turning point of the rate in a coupling, no fluctuation moves the minimum, though the simulation's changes
        the likelihood's height as the data's does. So this error is raised as the statistical one is.
        """
        if not (self.simulated_terms and minimum.is_valid):
            return np.zeros_like(minimum.covariance)
        noise = simulation_noise(self.simulated_terms, minimum.values)
        return minimum.covariance @ noise @ minimum.covariance * self._sandwich(minimum)[1]

    def simulation_inflation(self, values: np.ndarray, free: Sequence[int]) -> float:
        """The factor by which the simulations' size raises the variance of these parameters, on average."""
        if not self.simulated_terms:
            return 1.0
        block, noise = np.ix_(free, free), simulation_noise(self.simulated_terms, values)
        return 1 + float(np.trace(np.linalg.pinv(self.information(values)[block]) @ noise[block])) / len(free)

    def _sandwich(self, minimum: Minimum) -> tuple[np.ndarray, np.ndarray]:
        """With the factors on its entries that raise its errors to the curvature's, where they are smaller."""
        variance = sum((term.score_variance(minimum.values) for term in self.terms), self.constraints.precision)
        sandwich = minimum.covariance @ variance @ minimum.covariance
        raised = np.sqrt(np.maximum(minimum.errors**2 / np.maximum(np.diag(sandwich), 1e-300), 1.0))
        return sandwich, np.outer(raised, raised)

    def _gradient(self, values: np.ndarray) -> np.ndarray:
        return self.constraints.gradient(values) - sum(term.gradient(values) for term in self.terms)

    def responses(self, best: np.ndarray, moves: np.ndarray) -> list[np.ndarray]:
        return [term.response(best, moves) for term in self.terms]

    @cached_property
    def constraints(self) -> Constraints:
        return self.other_constraints or GaussianConstraints(self.parameters)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    @property
    def start(self) -> np.ndarray:
        return np.array([parameter.start for parameter in self.parameters])

    @cached_property
    def n_effective(self) -> float:
        return sum(term.n_effective for term in self.terms)

    @cached_property
    def has_real_jets(self) -> bool:
        return any(term.has_real_jets for term in self.terms)

    @cached_property
    def is_weighted(self) -> bool:
        return any(term.is_weighted for term in self.terms)
