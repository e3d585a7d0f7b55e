"""The term of wzfit's likelihood for a learned PDF in a user's zfit loss."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wzfit.analysis.prediction import Component, Prediction
from wzfit.analysis.simulated import TAKEN_AS_EXACT
from wzfit.analysis.simulated_term import SimulatedData, SimulatedTerm
from wzfit.model.dataset import Dataset
from wzfit.zfit_bridge.shape import set_values
from wzfit.zfit_bridge.template_pdf import TemplatePDF

_STEP = 1e-4


def simulated_term(pdf: TemplatePDF, data: Any, theirs: list[Any], extended: bool) -> SimulatedTerm:
    """``theirs`` are the floating parameters of the loss, which are at their fitted values."""
    template, has_luminosity = pdf.template, extended and pdf.luminosity is not None
    if pdf.norm != pdf.space:
        raise ValueError(f"wzfit cannot check {pdf.name!r} with a norm of its own. Cut on variables in the selection.")
    if extended and not has_luminosity and pdf.get_yield().get_params(floating=True):
        raise ValueError(f"wzfit cannot check {pdf.name!r} with a floating yield. Give it a luminosity, or no yield.")
    links, offsets = _linear([pdf.params[name] for name in template.names], theirs, pdf.name)
    scale, factors = _product(pdf.luminosity, theirs, pdf.name) if has_luminosity else (1.0, ())
    component = Component("signal", template, links, offsets, scale, factors)
    settings = {"summary": "simulated"}
    prediction = Prediction(
        pdf.sample_name, pdf.channel, template.model, (component,), 1.0 if has_luminosity else None, settings
    )
    rows = data.to_pandas()[list(template.limits)].to_numpy()
    weights = data.weights.numpy() if data.has_weights else np.ones(len(rows))
    found = SimulatedData.of(template, Dataset(rows, weights, 1 + np.arange(len(rows))))
    histograms = getattr(data, "histograms", found.sums.histograms)
    return SimulatedTerm(prediction, replace(found, sums=replace(found.sums, histograms=histograms)))


def simulated_cautions(models: Sequence[Any]) -> list[str]:
    def is_calibrated(pdf: TemplatePDF) -> bool:
        return any(
            pdf.params[name].get_params(floating=True) for name in pdf.template.basis.variations if name in pdf.params
        )

    return [] if all(is_calibrated(model) for model in models if isinstance(model, TemplatePDF)) else [TAKEN_AS_EXACT]


def _evaluated(own: Sequence[Any], theirs: list[Any], values: np.ndarray) -> np.ndarray:
    with set_values(theirs, values):
        return np.array([float(parameter.value()) for parameter in own])


def _linear(own: Sequence[Any], theirs: list[Any], name: str) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and the offsets that give the PDF's ``own`` parameters from those of the loss."""
    start = np.array([float(parameter.value()) for parameter in theirs])
    here, links = _evaluated(own, theirs, start), np.zeros((len(own), len(theirs)))
    for i, step in enumerate(_STEP * np.eye(len(theirs))):
        links[:, i] = np.round((_evaluated(own, theirs, start + step) - here) / _STEP, 8)
    moved = start - 10 * _STEP
    if not np.allclose(_evaluated(own, theirs, moved), here + links @ (moved - start), rtol=0, atol=1e-9):
        raise ValueError(f"wzfit can check {name!r} only if its parameters are linear in those that float.")
    return links, here - links @ start


def _product(luminosity: Any, theirs: list[Any], name: str) -> tuple[float, tuple[int, ...]]:
    """The luminosity as a constant, and the positions of the parameters that multiply it."""
    start = np.array([float(parameter.value()) for parameter in theirs])
    floating = luminosity.get_params(floating=True)
    factors = [i for i, parameter in enumerate(theirs) if any(parameter is own for own in floating)]
    here, moved = (_evaluated([luminosity], theirs, x)[0] / x[factors].prod() for x in (start, start * (1 + _STEP)))
    if not np.isclose(here, moved, rtol=1e-9):
        raise ValueError(f"wzfit can check {name!r} only if its luminosity is a product of the parameters that float.")
    return float(here), tuple(factors)
