"""The errors at a minimum: statistical, systematic and numerical."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wzfit.analysis.likelihood import Likelihood, Term
from wzfit.integrate.normalisation import N_BLOCKS
from wzfit.statistics.minimum import Minimum
from wzfit.statistics.parameters import Parameter

_REPLICAS = 100  # of a simulation, which gives the error from its size to 7%
_RECHECKED_EVENTS = 1600  # at least so many are integrated again, on other nodes, for the numerical error


@dataclass(frozen=True)
class Shift:
    """How the fitted parameters move if the measurement behind a constraint is higher by its error, ``change``.

    A systematic of the simulation has no ``change``.
    """

    change: float | None
    shifts: dict[str, float]


def covariance_of(likelihood: Likelihood, best: Minimum) -> np.ndarray:
    """With weights, or with real jets, which no density describes in full, the sandwich formula C (Σ w² s sᵀ + K) C.

    s are the scores and K is the constraints' precision. A few large weights make that sum too small, so no error falls
    below that from the curvature, which is that of the effective number of events.
    """
    if not (likelihood.is_weighted or likelihood.has_real_jets):
        return best.covariance
    sandwich, raised = _sandwich(likelihood, best)
    return sandwich * np.outer(raised, raised)


def _sandwich(likelihood: Likelihood, best: Minimum) -> tuple[np.ndarray, np.ndarray]:
    """With the factors that raise its errors to the curvature's, where they are smaller."""
    variance = sum((term.score_variance(best.values) for term in likelihood.terms), likelihood.constraints.precision)
    sandwich = best.covariance @ variance @ best.covariance
    return sandwich, np.sqrt(np.maximum(best.errors**2 / np.maximum(np.diag(sandwich), 1e-300), 1.0))


def systematic_shifts(
    parameters: Sequence[Parameter], inverse_curvature: np.ndarray, precision: np.ndarray
) -> dict[str, Shift]:
    """The columns of C √K. Their squares and the statistical variance add up to the total variance."""
    sizes = np.sqrt(np.diag(precision))
    units = np.where(sizes > 0, sizes, 1.0)
    eigenvalues, axes = np.linalg.eigh(precision / np.outer(units, units))
    shifts = inverse_curvature @ (units[:, None] * (axes * np.sqrt(eigenvalues.clip(0)) @ axes.T))
    names = [parameter.name for parameter in parameters]
    return {
        parameter.name: Shift(float(1 / sizes[i]), dict(zip(names, shifts[:, i].tolist(), strict=True)))
        for i, parameter in enumerate(parameters)
        if parameter.systematic and sizes[i] > 0
    }


def statistical_errors(covariance: np.ndarray, shifts: dict[str, Shift]) -> np.ndarray:
    systematic = sum(np.square(list(shift.shifts.values())) for shift in shifts.values())
    return np.sqrt(np.maximum(np.diag(covariance) - systematic, 0.0))


def scatter_from(noise: np.ndarray, inverse_curvature: np.ndarray) -> np.ndarray:
    """The rms by which a minimum moves, if ``noise`` is the covariance of the gradient of ln L."""
    return np.sqrt(np.maximum(np.diag(inverse_curvature @ noise @ inverse_curvature), 0.0))


def integration_noise(term: Term, values: np.ndarray) -> np.ndarray:
    """The covariance that the integrals' errors give to the gradient of ln L: the events', and the normalisation's."""
    data, noise = term.data, np.zeros((len(values),) * 2)
    if not any(hasattr(component.shape, "on_other_nodes") for component in term.prediction.components):
        return noise
    some = slice(None, None, max(1, min(len(data) // _RECHECKED_EVENTS, 20)))
    again = Term(term.prediction.on_other_nodes(seed=1), data.part(some), n_events=term.n_events)
    gaps = (term.scores(values)[some] - again.scores(values)) * term.weights[some, None]
    noise += gaps.T @ gaps * term.share * len(data) / max(2 * len(gaps), 1)
    blocks = (term.prediction.on_other_nodes(block=block) for block in range(N_BLOCKS))
    gradients = [term.with_prediction(prediction, same_densities=True).gradient(values) for prediction in blocks]
    return noise + np.cov(np.transpose(gradients)) / N_BLOCKS


def simulation_errors(likelihood: Likelihood, best: Minimum) -> tuple[dict[str, Shift], np.ndarray]:
    """From the simulations' size and from their alternatives, each by a Newton step; and their covariance.

    At a turning point of the rate in a coupling, no fluctuation moves the minimum, though the simulation's changes the
    likelihood's height as the data's does. So the error from its size is raised as the statistical one is.
    """
    terms, values = [term for term in likelihood.terms if term.prediction.is_simulated], best.values
    if not terms or best.status != "ok":
        return {}, np.zeros_like(best.covariance)

    def moved(term: Term, shapes: Sequence[Any]) -> np.ndarray:
        return best.covariance @ term.with_prediction(term.prediction.with_shapes(shapes)).gradient(values)

    def replica(term: Term, number: int) -> list[Any]:
        """Samples that share a simulation get the same replicas of it."""
        shapes: list[Any] = [component.shape for component in term.prediction.components]
        return [shape.replica(np.random.default_rng([number, int(1e6 * shape.n_simulated)])) for shape in shapes]

    def named(numbers: np.ndarray) -> dict[str, float]:
        return dict(zip(likelihood.names, numbers.tolist(), strict=True))

    nominal = {term: best.covariance @ term.gradient(values) for term in terms}
    steps = np.array([sum(moved(t, replica(t, k)) - nominal[t] for t in terms) for k in range(_REPLICAS)])
    steps *= _sandwich(likelihood, best)[1]
    covariance = steps.T @ steps / _REPLICAS
    shifts = {"simulation size": Shift(None, named(np.sqrt(np.diag(covariance))))}
    for label in dict.fromkeys(label for term in terms for label in term.prediction.alternatives):
        own = [term for term in terms if label in term.prediction.alternatives]
        step = np.sum([moved(term, term.prediction.alternatives[label]) - nominal[term] for term in own], axis=0)
        shifts[label], covariance = Shift(None, named(step)), covariance + np.outer(step, step)
    return shifts, covariance
