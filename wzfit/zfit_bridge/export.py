"""An analysis as zfit objects. The yields come from the same ``Prediction`` that the one-call fit uses."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
import zfit

from wzfit.analysis.likelihood import Likelihood, Term
from wzfit.analysis.prediction import Component
from wzfit.model.interpolation import ModelShape
from wzfit.statistics.parameters import Parameter
from wzfit.zfit_bridge.pdf import FourFermionPDF
from wzfit.zfit_bridge.shape import ZfitShape
from wzfit.zfit_bridge.spaces import space_of


@dataclass(frozen=True, eq=False)
class ZfitAnalysis:
    """``models`` and ``data`` have an entry for each channel of each sample. ``parameters`` go by wzfit's names."""

    loss: Any
    models: list[Any]
    data: list[Any]
    constraints: list[Any]
    parameters: dict[str, Any]


def to_zfit(likelihood: Likelihood) -> ZfitAnalysis:
    terms = [term for term in likelihood.terms if len(term.data) or term.extended]
    shapes = [component.shape for term in terms for component in term.prediction.components]
    theirs = {p.name: p for shape in shapes if isinstance(shape, ZfitShape) for p in shape.parameters}
    parameters = [theirs[p.name] if p.name in theirs else _parameter(p, likelihood) for p in likelihood.parameters]
    extended = any(term.extended for term in terms)
    models = [_model(term, parameters, extended) for term in terms]
    data = [_data(term, model) for term, model in zip(terms, models, strict=True)]
    constraints = [
        zfit.constraint.GaussianConstraint(own, known.start, sigma=known.sigma)
        for own, known in zip(parameters, likelihood.parameters, strict=True)
        if known.sigma < math.inf
    ]
    loss = (zfit.loss.ExtendedUnbinnedNLL if extended else zfit.loss.UnbinnedNLL)(models, data, constraints=constraints)
    return ZfitAnalysis(loss, models, data, constraints, dict(zip(likelihood.names, parameters, strict=True)))


def _parameter(known: Parameter, likelihood: Likelihood) -> Any:
    lower, upper = (end if math.isfinite(end) else None for end in known.limits)
    return zfit.Parameter(known.name, known.start, lower, upper, known.step_for(likelihood.n_effective))


def _data(term: Term, model: Any) -> Any:
    weights = None if np.allclose(term.weights, 1, rtol=1e-9, atol=0) else term.weights
    data = zfit.Data.from_numpy(obs=model.space, array=term.data.rows, weights=weights, guarantee_limits=True)
    data.skipped, data.event_numbers = dict(term.data.skipped), term.data.index
    data.jet_settings = {name: x for name, x in term.prediction.settings.items() if "jet" in name}
    return data


def _model(term: Term, parameters: Sequence[Any], extended: bool) -> Any:
    prediction, region = term.prediction, space_of(term.prediction.limits)
    pdfs = [_pdf(component, parameters, prediction.label) for component in prediction.components]
    used = {i for c in prediction.components for i in (*np.flatnonzero(c.links.any(axis=0)), *c.factors)}

    def yields() -> list[Any]:
        values = [parameter.value() if i in used else None for i, parameter in enumerate(parameters)]
        rates = [_rate(pdf, component, region) for pdf, component in zip(pdfs, prediction.components, strict=True)]
        return prediction.yields(values, rates, term.n_events)

    def composed(name: str, function: Callable[[list[Any]], Any]) -> Any:
        own = [parameters[i] for i in sorted(used)]
        return zfit.ComposedParameter(
            f"{name} of {prediction.label}", lambda params: function(yields()), params=own, unpack_params=False
        )

    total = composed("yield", lambda n: term.scale * sum(n)) if term.extended else term.n_events if extended else None
    if len(pdfs) == 1:
        return pdfs[0].copy(extended=total, label=prediction.label)
    shares = [composed(f"share of {c.name}", lambda n, i=i: n[i] / sum(n)) for i, c in enumerate(prediction.components)]  # type: ignore[misc]
    return zfit.pdf.SumPDF(pdfs, shares[:-1], obs=region, norm=region, extended=total or False, label=prediction.label)


def _pdf(component: Component, parameters: Sequence[Any], label: str) -> Any:
    shape: Any = component.shape
    if isinstance(shape, ZfitShape):
        return shape.pdf
    own = {}
    for name, links, offset in zip(shape.names, component.links, component.offsets.tolist(), strict=True):
        first, *others = movers = list(itertools.compress(parameters, links))
        own[name] = first
        if others or offset:
            own[name] = zfit.ComposedParameter(
                f"{name} of {component.name} in {label}",
                lambda params, offset=offset: offset + sum(p.value() for p in params),
                params=movers,
                unpack_params=False,
            )
    return FourFermionPDF.of_shape(shape, own) if isinstance(shape, ModelShape) else shape.pdf(**own)


def _rate(pdf: Any, component: Component, region: Any) -> Any:
    if isinstance(component.shape, ZfitShape):
        return component.shape.size()
    return tf.reshape(pdf.normalization(region), [])
