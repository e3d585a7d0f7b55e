"""The term of the likelihood for a channel that a simulation describes.

Its density is an exponential family (simulation/binning.py), so the term needs only the data's count N and sums S of
the observables in each class. With the class's cross-section ν, the tilts η and their normalisations A,

    ln L = Σ_classes [N ln(ν/σ) + Σ_j (η_j S_j - N A_j)],   where σ = Σ ν.

That is the sum over the events of the logarithm of the zfit PDF, but for a constant. With a luminosity, the Poisson
term of the expected number of events is added.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wzfit.analysis.prediction import Prediction
from wzfit.model.dataset import Dataset, Totals
from wzfit.simulation.binning import CENTRES
from wzfit.simulation.learned import Rows
from wzfit.simulation.sums import DataSums
from wzfit.simulation.template import LEAST_RATE, Template


@dataclass(frozen=True, eq=False)
class SimulatedData:
    """The sums over a channel's data. ``rows`` reads the events themselves again, which only zfit needs."""

    sums: DataSums
    rows: Callable[[], Rows]

    @classmethod
    def of(cls, template: Template, data: Dataset) -> SimulatedData:
        """Of rows that are in memory, such as those of a toy."""
        observed = template.observables.from_rows(data.rows)
        return cls(
            DataSums.of(template.observables, observed, data.weights), lambda: Rows(data.rows, data.weights, data.index)
        )

    @property
    def totals(self) -> Totals:
        return self.sums.totals


class _Point:
    """The prediction at one set of values. Derivatives run along the last axis, over all the fit's parameters."""

    def __init__(self, prediction: Prediction, template: Template, values: np.ndarray) -> None:
        (component,), binning = prediction.components, template.binning
        self.local = component.local(values)
        self.moments, slopes = template.moments(self.local)
        self.slopes = slopes @ component.links
        self.rates = np.maximum(self.moments[:, 0], LEAST_RATE)
        self.means, self.cross_section = self.moments[:, 1:] / self.rates[:, None], float(self.rates.sum())
        self.tilts = binning.tilts(self.means)
        heights = binning.heights(self.tilts)
        self.norms = heights.sum(axis=-1)
        self.variances = heights @ CENTRES**2 / self.norms - (heights @ CENTRES / self.norms) ** 2
        self.expected = prediction.yields(values, [self.cross_section], 0.0)[0]
        self.shape_rate_slopes = self.slopes[:, 0].sum(axis=0) / self.cross_section
        self.rate_slopes = np.zeros(len(values))  # This is ∂ ln(expected events), if those are fitted.
        if prediction.luminosity is not None:
            self.rate_slopes += self.shape_rate_slopes
            np.add.at(self.rate_slopes, list(component.factors), 1 / values[list(component.factors)])
        self._used = binning.used

    @cached_property
    def class_slopes(self) -> np.ndarray:
        """∂ ln(ν/σ) of each class."""
        return self.slopes[:, 0] / self.rates[:, None] - self.shape_rate_slopes

    @cached_property
    def mean_slopes(self) -> np.ndarray:
        """∂⟨z⟩ of each observable that is used."""
        changes = self.slopes[:, 1:] - self.means[..., None] * self.slopes[:, :1]
        return self._used[..., None] * changes / self.rates[:, None, None]

    @cached_property
    def scores(self) -> np.ndarray:
        """(moments, parameters): an event's score is its statistics φ = (1, z) times this matrix."""
        of_z = self.mean_slopes / self.variances[..., None]
        of_count = self.class_slopes + self.rate_slopes - np.einsum("cs,csp->cp", self.means, of_z)
        return np.concatenate([of_count[:, None], of_z], axis=1).reshape(self.moments.size, -1)


class SimulatedTerm:
    """``n_events`` is the size of the channel in a forecast, which has no ``data``."""

    has_real_jets = True  # The density is exact only in its means, so the errors follow the scatter of the scores.

    def __init__(self, prediction: Prediction, data: SimulatedData | None, n_events: float = 0.0) -> None:
        assert prediction.template is not None
        self.prediction, self.template, self.extended = (
            prediction,
            prediction.template,
            prediction.luminosity is not None,
        )
        totals = data.totals if data else Totals()
        self._data, self.scale, self.n_used, self.skipped = data, totals.scale, totals.n, Counter[str]()
        self.n_effective = self.n_events = totals.n_effective if data else n_events
        self.is_weighted = bool(data) and not np.isclose(self.n_effective, self.n_used, rtol=1e-12)
        self._last: tuple[bytes, _Point] | None = None

    @property
    def data(self) -> SimulatedData:
        assert self._data is not None
        return self._data

    def at(self, values: np.ndarray) -> _Point:
        last = self._last
        if last is None or last[0] != values.tobytes():
            last = self._last = values.tobytes(), _Point(self.prediction, self.template, values)
        return last[1]

    def __call__(self, values: np.ndarray) -> float:
        point, seen = self.at(values), self.scale * self.data.sums.moments.reshape(self.template.binning.shape)
        by_class = np.log(point.rates / point.cross_section) - np.log(point.norms).sum(axis=1)
        logarithm = seen[:, 0] @ by_class + np.sum(point.tilts * seen[:, 1:])
        if self.extended:
            logarithm += self.n_effective * np.log(max(point.expected, 1e-300)) - self.scale * point.expected
        return -float(logarithm)

    def gradient(self, values: np.ndarray) -> np.ndarray:
        """Of ln L."""
        point = self.at(values)
        return self.scale * (self.data.sums.moments @ point.scores - point.expected * point.rate_slopes)

    def information(self, values: np.ndarray) -> np.ndarray:
        """Fisher's information in the shape of the distribution."""
        point = self.at(values)
        counts = self.n_events * point.rates / point.cross_section
        by_mean = (point.mean_slopes * np.sqrt(counts[:, None] / point.variances)[..., None]).reshape(-1, len(values))
        return (counts * point.class_slopes.T) @ point.class_slopes + by_mean.T @ by_mean

    def yield_gradient(self, values: np.ndarray) -> np.ndarray:
        """∂ ln(expected events)/∂values, or zero if their number is not fitted."""
        return self.at(values).rate_slopes

    def score_variance(self, values: np.ndarray) -> np.ndarray:
        """Σ w² s sᵀ."""
        scores = self.at(values).scores
        return self.scale**2 * scores.T @ self.data.sums.products @ scores

    def events_per_picobarn(self, values: np.ndarray) -> float:
        """The effective events of this term for each pb of its cross-section."""
        point = self.at(values)
        return (self.scale * point.expected if self.extended else self.n_events) / point.cross_section

    def gradient_by_moment(self, values: np.ndarray) -> np.ndarray:
        """(parameters, moments): how the gradient of ln L moves if the data's moments are higher by 1 pb."""
        return self.events_per_picobarn(values) * self.at(values).scores.T

    def named_yields(self, values: np.ndarray) -> dict[str, float]:
        """The expected events of each simulation."""
        factor = self.events_per_picobarn(values) / (self.scale if self.extended else 1.0)
        return {name: factor * pb for name, pb in self.template.cross_sections(self.at(values).local).items()}

    def n_without_density(self, values: np.ndarray) -> int:
        """The events in classes for which nothing is expected."""
        counts = self.data.sums.moments[:: self.template.binning.shape[1]]
        return round(float(np.abs(counts[self.at(values).rates <= LEAST_RATE]).sum()))

    def response(self, best: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """(moves, moments): the change of each count and of each sum of z, in units of its error."""
        point, used = self.at(best), self.template.binning.used
        counts, found = self.n_events * point.rates / point.cross_section, []
        for moved in (_Point(self.prediction, self.template, best + move) for move in moves):
            total = moved.cross_section / point.cross_section
            factor = moved.expected / point.expected / total if self.extended else 1.0
            growth = factor * moved.rates / point.rates
            of_means = used * growth[:, None] * (moved.means - point.means) / np.sqrt(point.variances)
            changes = np.column_stack([growth - (1 if self.extended else total), of_means])
            found.append((np.sqrt(counts)[:, None] * changes).ravel())
        return np.array(found)


def simulation_noise(terms: Sequence[SimulatedTerm], values: np.ndarray) -> np.ndarray:
    """The covariance that the simulations' finite size gives to the gradient of ln L."""
    return gradient_noise({term: term.template.moment_noise(term.at(values).local) for term in terms}, values)


def gradient_noise(noises: Mapping[SimulatedTerm, np.ndarray], values: np.ndarray) -> np.ndarray:
    """From the covariance of each term's moments. Samples that share a simulation share its fluctuations."""
    roots: dict[bytes, np.ndarray] = {}
    for term, noise in noises.items():
        variances, axes = np.linalg.eigh(noise)
        root, simulation = axes * np.sqrt(variances.clip(0)) @ axes.T, term.template.binning.histograms.tobytes()
        roots[simulation] = roots.get(simulation, 0.0) + term.gradient_by_moment(values) @ root
    return sum((root @ root.T for root in roots.values()), np.zeros((len(values),) * 2))
