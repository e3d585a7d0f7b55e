"""Transfer functions from simulated events whose true and measured values are matched."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special, stats

from wzfit.detector.responses import Gaussian, Mixture, Radiative, Response, StudentT
from wzfit.detector.transfer import DirectionTransfer, EnergyTransfer

_FORMS: dict[str, tuple[Any, dict[str, tuple[float, float, float]]]] = {  # the start and limits of its own parameter
    "gaussian": (Gaussian, {}),
    "student": (StudentT, {"dof": (4.0, 1.0, 100.0)}),
    "radiative": (Radiative, {"tail": (0.02, 1e-5, 0.5)}),
}
_FEWEST_EVENTS, _MIXTURE_COMPONENTS, _ITERATIONS = 100, 7, 300
_NARROWEST = 0.02  # GeV; a component must not collapse on the events that are measured exactly


def fit_response(
    true_energy: ArrayLike, residual: ArrayLike, form: str = "mixture", *, direction: bool = False
) -> Response:
    """The maximum-likelihood response, of the form "mixture", "gaussian", "student" or "radiative".

    ``residual`` is the measured minus the true energy or, with ``direction``, the angle between measured and true
    directions. A mixture takes any shape, the same at all energies; the other forms fit two terms of the width.
    """
    true, residual = np.asarray(true_energy, dtype=float), np.asarray(residual, dtype=float)
    if true.ndim != 1 or true.shape != residual.shape or len(true) < _FEWEST_EVENTS:
        raise ValueError(
            f"Need two matched arrays of {_FEWEST_EVENTS} values or more; got {true.shape} and {residual.shape}."
        )
    if not (valid := np.isfinite(residual) & (true > 0) & (true < 1000)).all():
        raise ValueError(f"Entry {np.argmin(valid)} is not a finite residual at a true energy between 0 and 1000 GeV.")
    if form == "mixture" and not direction:
        return _mixture(residual)
    if form not in _FORMS or (direction and form == "radiative"):
        raise ValueError(
            f"Cannot fit the form {form!r}: use 'gaussian' or 'student', or for an energy 'mixture' or 'radiative'."
        )
    kind, own = _FORMS[form]
    scale, typical = max(float(np.median(abs(residual))), 1e-6), float(np.median(true))
    terms = {"absolute": scale, "inverse_root": scale * typical**0.5}
    terms = terms if direction else {"stochastic": scale / typical**0.5, "relative": scale / typical}
    parameters = {name: (start, 1e-3 * start, 10 * start) for name, start in terms.items()} | own
    seen = 2 * np.sin(residual / 2) if direction else residual

    def response(logs: np.ndarray) -> Response:
        return kind(**dict(zip(parameters, np.exp(logs).tolist(), strict=True)))

    def cost(logs: np.ndarray) -> float:
        transfer = (DirectionTransfer if direction else EnergyTransfer)(response(logs))
        return -np.mean(np.log(transfer.density(seen, true) + 1e-300))

    start, *limits = np.log(list(parameters.values())).T
    found = optimize.minimize(cost, start, method="SLSQP", bounds=np.transpose(limits), options={"eps": 1e-5})
    if not found.success:
        raise ValueError(f"The fit of a {form} response did not converge ({found.message}). Try another form.")
    return response(found.x)


def _mixture(residual: np.ndarray) -> Mixture:
    """By expectation-maximisation, from components whose widths span the core and the tails."""
    distances = abs(residual - np.median(residual))
    core, tail = np.maximum(np.quantile(distances, [0.3, 0.995]), _NARROWEST)
    sigmas = np.geomspace(core, tail, _MIXTURE_COMPONENTS)
    means = np.median(residual) + sigmas * (-1.0) ** np.arange(len(sigmas)) / 2
    shares = np.full(len(sigmas), 1 / len(sigmas))
    for _ in range(_ITERATIONS):
        belongs = special.softmax(np.log(shares) + stats.norm.logpdf(residual[:, None], means, sigmas), axis=1) + 1e-300
        shares, weights = belongs.mean(axis=0), belongs / belongs.sum(axis=0)
        means = residual @ weights
        sigmas = np.sqrt(np.sum(weights * (residual[:, None] - means) ** 2, axis=0)).clip(_NARROWEST)
    return Mixture(absolute=1.0, components=tuple(zip(shares, means, sigmas, strict=True)))
