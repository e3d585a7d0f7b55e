"""Each event's summaries: its purity and its expected scores, from a network that never saw it.

The events fall into folds by a hash of their momenta. A fold is summarised by the network that was trained on the
others (cross-fitting). Data fall into the same folds, so their summaries are distributed as the simulation's.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wzfit.backend.batches import report
from wzfit.model.model import Model
from wzfit.physics.amplitude import monomials
from wzfit.selection import Category
from wzfit.simulation import matrix_element
from wzfit.simulation.candidates import candidates_of
from wzfit.simulation.network import N_FEATURES, Inputs, Network, Targets, network_for
from wzfit.simulation.reweighting import Reweighting
from wzfit.simulation.series import Series

FOLDS = 5
_FEATURE_LIMIT, _SCORE_LIMIT = 5.0, 8.0  # in standard deviations


class Fold(NamedTuple):
    """A network, with the units of what it takes and gives."""

    feature_means: np.ndarray
    feature_units: np.ndarray
    score_units: np.ndarray
    weights: Sequence[np.ndarray]

    def scaled(self, x: Inputs) -> Inputs:
        features = np.where(np.isfinite(self.feature_means), (x.features - self.feature_means) / self.feature_units, 0)
        if not np.isfinite(features).all():
            raise ValueError(
                "These events lack track counts or jet resolutions (y23, y34) that the simulation has. Store data "
                "and simulation with the same collections."
            )
        guides = (x.guides / self.score_units).clip(-_SCORE_LIMIT, _SCORE_LIMIT)
        parts = features.clip(-_FEATURE_LIMIT, _FEATURE_LIMIT), x.masses, guides
        return Inputs(*(part.astype(np.float32) for part in parts))


@dataclass(frozen=True)
class Summariser:
    """For the parameters of ``series``. ``model`` is the physics at its centre. ``folds`` is by number of jets."""

    model: Model
    series: Series
    folds: dict[int, list[Fold]]

    @property
    def names(self) -> tuple[str, ...]:
        """One score for each parameter. A coupling's square has its own, which tells apart its two solutions."""
        couplings = self.series.couplings
        return tuple(f"score_{name}" for name in (*self.series.peak, *couplings, *(f"{c}_squared" for c in couplings)))

    def __call__(self, events: Category, keys: np.ndarray) -> np.ndarray:
        """(n, 1 + scores), with the purity first. ``keys`` are the ``keys_of`` the events."""
        result = np.empty((len(events), 1 + len(self.names)))
        x = self._inputs(events) if len(events) else None
        for k, fold in enumerate(self.folds[events.jets.shape[1]]):
            if x and (rows := keys % FOLDS == k).any():
                predicted = self._network.predictions(fold.weights, fold.scaled(Inputs(*(a[rows] for a in x))))
                result[rows] = predicted * np.append(1.0, fold.score_units)
        if not (good := np.isfinite(result).all(axis=1)).all():
            raise ValueError(f"Event {events.index[~good][0]} has no finite summary. Check its momenta.")
        return result

    def train(self, samples: Sequence[tuple[Category, Reweighting | np.ndarray]], seed: int) -> None:
        """Add the folds for events that have one number of jets. Signal has a reweighting, and background weights."""
        n_jets = samples[0][0].jets.shape[1]
        x = Inputs(*map(np.concatenate, zip(*(self._inputs(events) for events, _ in samples), strict=True)))
        *y, weights = map(np.concatenate, zip(*(self._targets(*sample) for sample in samples), strict=True))
        in_fold = np.concatenate([keys_of(events) for events, _ in samples]) % FOLDS
        folds = []
        for k in range(FOLDS):
            report(f"Learning events with {n_jets} jets", k, FOLDS)
            rows = (in_fold != k) & (weights > 0)
            own, (masses, scores, is_signal) = Inputs(*(a[rows] for a in x)), (a[rows] for a in y)
            units = np.sqrt(np.mean(scores[is_signal] ** 2, axis=0)) + 1e-30
            fold = Fold(own.features.mean(axis=(0, 1)), own.features.std(axis=(0, 1)) + 1e-6, units, ())
            targets = masses, (scores / units).clip(-_SCORE_LIMIT, _SCORE_LIMIT), is_signal
            random = np.random.default_rng([seed, n_jets, k])
            trained = self._network.trained(fold.scaled(own), Targets(*map(np.float32, targets)), weights[rows], random)
            folds.append(fold._replace(weights=trained))
        report(f"Learning events with {n_jets} jets", FOLDS, FOLDS)
        self.folds[n_jets] = folds

    @property
    def _network(self) -> Network:
        return network_for(self.series.peak, len(self.names))

    def _from_peak(self, masses: np.ndarray) -> np.ndarray:
        m_w, gamma_w = matrix_element.peak_of(self.model)
        return (masses - m_w) / (gamma_w / 2)

    def _inputs(self, events: Category) -> Inputs:
        found, couplings = candidates_of(events, self.model.sqrt_s), self.series.couplings
        features, guides = np.zeros((len(events), 3, N_FEATURES)), np.zeros((len(events), 3, len(self.names)))
        features[..., : found.features.shape[-1]] = found.features
        if couplings:
            model = self.model.changed(diagrams="CC03", tree_level=True)
            with np.errstate(all="ignore"):  # a fit can end on momenta that no W decays to; those give no guide
                fermions = matrix_element.in_collision_frame(found.fermions.reshape(-1, 4, 4))
                rates = matrix_element.rates(model, couplings, None, fermions)
                rates /= matrix_element.propagators(self.model, fermions)[:, None]
                rates = rates.reshape(*found.fermions.shape[:3], -1).mean(axis=2)
                pairs, own = monomials(len(couplings)), range(1, len(couplings) + 1)
                columns = [pairs.index((0, a)) for a in own] + [pairs.index((a, a)) for a in own]
                guides[..., len(self.series.peak) :] = _finite(rates[..., columns] / rates[..., :1])
                features[..., -1] = _finite(np.log(rates[..., 0] / rates[..., 0].max(axis=1, keepdims=True)))
        return Inputs(features, self._from_peak(found.masses), guides)

    def _targets(self, events: Category, source: Reweighting | np.ndarray) -> tuple[np.ndarray, ...]:
        """The arrays of ``Targets``, then the weights. The scores of a background are zero."""
        n = len(events)
        if not isinstance(source, Reweighting):
            return np.zeros((n, 2)), np.zeros((n, len(self.names))), np.zeros(n, bool), source
        weights, couplings = source.weights(), self.series.couplings
        slopes = [*map(source.slope, self.series.peak + couplings), *map(source.curvature, couplings)]
        scores = np.column_stack(slopes) / np.where(weights == 0, np.inf, weights)[:, None]
        return self._from_peak(matrix_element.pair_masses(events.truth.momenta)), scores, np.ones(n, bool), weights


def keys_of(events: Category) -> np.ndarray:
    """A 64-bit hash of each event's measured momenta, in single precision."""
    words = np.concatenate([events.leptons, events.jets], axis=1).astype(np.float32).view(np.uint32)
    keys = np.zeros(len(events), np.uint64)
    for word in words.reshape(len(events), 4 * words.shape[1]).T:
        keys = (keys ^ word) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    return keys


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0.0)
