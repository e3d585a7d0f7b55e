"""The likelihood of many events, whose integrals are summed and not kept.

A random part of a channel's events keeps its tables. With r = Σw over all events / Σw over that part,

    Σ_all w ln p(θ) = r Σ_part w ln p(θ) + D(θ).

The part is a control variate, so D is only a statistical fluctuation of it. D is summed over all events, a chunk at a
time, at the few points that fix a quadratic around the part's own minimum. For n kept events of N, the neglected
cubic term moves the minimum by the order of √N/n^1.5 of its error: 10⁻³ for 10⁸ events. Where the part has
rival minima, each gets its quadratic, and the nearest one holds.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from wzfit.analysis.likelihood import AnyTerm, Likelihood, Term, floored_logarithm
from wzfit.analysis.prediction import Component, Prediction
from wzfit.backend import batches
from wzfit.events.excerpt import Segment
from wzfit.model.dataset import NO_SOLUTION, Dataset, Totals
from wzfit.model.on_disk import OnDisk, Selector, selected
from wzfit.model.shape import RowDensities
from wzfit.statistics.minimum import find_minima, minimise
from wzfit.statistics.parameters import Parameter

Sums = tuple[np.ndarray, Totals]  # Σ w ln p at each point of a quadratic, over the events that have a density

KEPT = 50_000  # events of all channels; a fit of up to twice as many keeps them all
_CHUNK = 10_000
_FEWEST = 500  # events of a channel in an excerpt; one with fewer is read whole
_TRUSTED, _REACH = 8.0, 30.0  # in errors of the kept part: where the minimum must lie, and beyond which D stays level
_EVENTS_OF_A_NORMALISATION = 500_000  # up to so many, its usual error is below a tenth of the statistical one


@dataclass(frozen=True)
class _Quadratic:
    """A quadratic function of the coordinates u, in which the parameters are θ = ``centre`` + ``axes`` u."""

    centre: np.ndarray
    axes: np.ndarray
    coefficients: np.ndarray | float = 0.0

    @property
    def points(self) -> np.ndarray:
        return self.centre + self._stencil @ self.axes.T

    def through(self, heights: np.ndarray) -> _Quadratic:
        return replace(self, coefficients=np.linalg.solve([_monomials(u) for u in self._stencil], heights))

    def distance(self, values: np.ndarray) -> float:
        return float(np.linalg.norm(self.position(values)))

    def position(self, values: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.axes, values - self.centre)

    def __call__(self, values: np.ndarray) -> float:
        u = self.position(values)
        return float(np.sum(self.coefficients * _monomials(u * _REACH / max(float(np.linalg.norm(u)), _REACH))))

    @property
    def _stencil(self) -> np.ndarray:
        units = np.eye(len(self.centre))
        return np.array([0 * units[0], *units, *-units, *(a + b for a, b in itertools.combinations(units, 2))])


class _Part(Term):
    """A term whose events stand for all those of a channel, which add up to ``whole``.

    Its value is multiplied by ``strength``. ``rest`` holds the remainder D(θ) around each minimum.
    """

    def __init__(self, part: Term, whole: Totals, rest: Sequence[_Quadratic] = (), strength: float = 1.0) -> None:
        super().__init__(part.prediction, replace(part.data, skipped=whole.skipped), at_rows=part.at_rows)
        self.scale, self.n_used = whole.scale, whole.n
        self.share = float(part.data.weights.sum() / whole.weight)
        self.weights = self.scale * part.data.weights / self.share
        self.n_events = self.n_effective = float(self.weights.sum())
        self._whole, self._rest, self._strength = whole, rest, strength

    def __call__(self, values: np.ndarray) -> float:
        nearest = min(self._rest, key=lambda quadratic: quadratic.distance(values), default=lambda _: 0.0)
        return self._strength * super().__call__(values) - self.scale * nearest(values)

    def with_prediction(self, prediction: Prediction, same_densities: bool = False) -> Term:
        return _Part(super().with_prediction(prediction, same_densities), self._whole, self._rest)


def summed_likelihood(
    parameters: Sequence[Parameter],
    predictions: Sequence[Prediction],
    datasets: Sequence[Dataset],
    others: Sequence[AnyTerm] = (),
) -> Likelihood | None:
    """Build the likelihood of all events from a part of them. The terms in ``others`` are appended as they are.

    Returns None if there are few events, or if the minimum of all events lies too far from the minima of the part.
    """
    n_events = sum(data.totals.n for data in datasets)
    if n_events <= 2 * KEPT:
        return None
    start, random = np.array([parameter.start for parameter in parameters]), np.random.default_rng(0)
    refinement = 2 ** max(math.ceil(math.log2(n_events / _EVENTS_OF_A_NORMALISATION)), 0)
    terms, first_terms, large = [], list[Term](), dict[int, Dataset]()
    for k, (prediction, data) in enumerate(zip(predictions, datasets, strict=True)):
        whole = data.totals
        size = min(whole.n, max(KEPT * whole.n // n_events, KEPT // 10))
        some = data.loaded() if size == whole.n or len(data) < _FEWEST else data
        some = some.part(np.sort(random.choice(len(some), min(size, len(some)), replace=False)))
        part = Term(prediction.on_other_nodes(refinement=refinement), some)
        terms.append(part.only(part.is_explained(start), NO_SOLUTION))
        first_terms.append(_Part(terms[k], whole, strength=len(some) / whole.n) if size < whole.n else terms[k])
        large |= {k: data} if size < whole.n else {}
    minima = find_minima(Likelihood(parameters, [*first_terms, *others]), start)
    if minima[0].status != "ok":
        return None
    quadratics = [_Quadratic(minimum.values, np.linalg.cholesky(minimum.covariance)) for minimum in minima]
    points = np.concatenate([quadratic.points for quadratic in quadratics])
    summers = {k: _Summer.of(terms[k].prediction, start, points, data.totals) for k, data in large.items()}
    for k, (sums, whole) in _over_all_events(large, summers).items():
        kept, _ = summers[k].of_chunk(terms[k].data, terms[k].at_rows)
        heights = np.split(sums - kept * whole.weight / terms[k].data.weights.sum(), len(minima))
        terms[k] = _Part(terms[k], whole, list(map(_Quadratic.through, quadratics, heights)))
    likelihood = Likelihood(parameters, [*terms, *others])
    best = min((minimise(likelihood, minimum.values) for minimum in minima), key=lambda minimum: minimum.nll)
    return likelihood if min(quadratic.distance(best.values) for quadratic in quadratics) < _TRUSTED else None


def _over_all_events(datasets: Mapping[int, Dataset], summers: Mapping[int, _Summer]) -> dict[int, Sums]:
    """A piece of a file is read once for all its channels, by the worker that sums it."""
    found = {}
    for _, group in itertools.groupby(datasets, lambda k: d.pieces if isinstance(d := datasets[k], OnDisk) else k):
        own = list(group)
        data = datasets[own[0]]
        if isinstance(data, OnDisk):
            selectors = [other.select for k in own if isinstance(other := datasets[k], OnDisk)]
            task = partial(_sums_of_piece, [summers[k] for k in own], selectors)
            results = list(zip(*batches.anywhere("Summing events", task, data.pieces), strict=True))
        else:
            results = [tuple(batches.anywhere("Summing events", summers[own[0]].of_chunk, _chunks(data)))]
        for k, sums in zip(own, results, strict=True):
            total, explained = _added(sums)
            found[k] = total, explained + Totals(skipped=datasets[k].totals.skipped)
    return found


def _sums_of_piece(summers: Sequence[_Summer], selectors: Sequence[Selector], piece: Segment) -> list[Sums]:
    pairs = zip(summers, selected(selectors, piece), strict=True)
    return [_added(map(summer.of_chunk, _chunks(data))) for summer, data in pairs]


def _chunks(data: Dataset) -> list[Dataset]:
    return [data.part(slice(start, start + _CHUNK)) for start in range(0, len(data), _CHUNK)]


def _added(parts: Iterable[Sums]) -> Sums:
    return reduce(lambda a, b: (a[0] + b[0], a[1] + b[1]), parts, (np.zeros(()), Totals()))


@dataclass(frozen=True, eq=False)
class _Summer:
    """Each of the ``points`` comes with the factors of its components, so that no worker has to normalise them."""

    components: Sequence[Component]
    start: np.ndarray
    points: Sequence[tuple[np.ndarray, np.ndarray]]

    @classmethod
    def of(cls, prediction: Prediction, start: np.ndarray, points: np.ndarray, whole: Totals) -> _Summer:
        def factors(values: np.ndarray) -> np.ndarray:
            rates = np.array(prediction.rates(values))
            yields = np.array(prediction.yields(values, list(rates), whole.n_effective))
            return yields / rates.clip(1e-300) / (1.0 if prediction.luminosity else yields.sum())

        return cls(prediction.components, start, [(point, factors(point)) for point in points])

    def of_chunk(self, chunk: Dataset, at_rows: Sequence[RowDensities] = ()) -> Sums:
        at_rows = at_rows or [component.shape.at(chunk.rows, keep=False) for component in self.components]

        def densities(values: np.ndarray) -> np.ndarray:
            return np.array([at(c.local(values)) for at, c in zip(at_rows, self.components, strict=True)])

        explained = np.count_nonzero(densities(self.start) > 0, axis=0) > 0
        logarithms = [floored_logarithm(factors @ densities(point)[:, explained]) for point, factors in self.points]
        totals = replace(chunk, skipped=Counter()).only(explained, NO_SOLUTION).totals
        return logarithms @ chunk.weights[explained], totals


def _monomials(u: np.ndarray) -> np.ndarray:
    return np.concatenate([[1.0], u, np.outer(u, u)[np.triu_indices(len(u))]])
