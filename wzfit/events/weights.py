"""Normalises the weights of generator runs, alone and merged."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

SAME_WEIGHT = 1e-5  # This is relative. Files keep six digits or more.
SIGNIFICANCE = 5.0


def is_unweighted(weights: np.ndarray) -> bool:
    """Whether the weights differ in their signs at most."""
    size = np.abs(weights)
    return bool(size.size and size.max() - size.min() < SAME_WEIGHT * size.max())


def without_constant(weights: np.ndarray) -> np.ndarray:
    """The weights, or ±1 if the run is unweighted, since its constant is a cross-section or a convention."""
    return np.sign(weights) if np.isfinite(weights).all() and is_unweighted(weights) else weights


def merging_factors(runs: Sequence[np.ndarray]) -> list[float]:
    """The factor for each run's weights, given that each run samples the whole distribution of its final states.

    The variance is least if a run counts as its effective number of events, (Σw)²/Σw², which the factor Σw/Σw² brings
    about. Weighted runs with compatible mean weights are taken as jobs of one run and share a factor: a factor for each
    job would play down the jobs that happen to hold large weights.
    """
    if len(runs) == 1:
        return [1.0]
    weighted = [w for w in runs if not is_unweighted(w)]
    pooled = np.concatenate(weighted) if weighted else np.ones(1)
    within = np.sqrt(sum(w.var() * len(w) for w in weighted) / len(pooled))
    one_run = all(abs(w.mean() - pooled.mean()) < SIGNIFICANCE * within / np.sqrt(len(w)) for w in weighted)
    shared = _effective(pooled)
    return [1.0 if is_unweighted(w) else shared if one_run else _effective(w) for w in runs]


def _effective(weights: np.ndarray) -> float:
    """The factor Σw/Σw², after which the weights add up to the effective number of events."""
    return float(weights.sum() / (weights @ weights))
