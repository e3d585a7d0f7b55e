"""A zfit result as wzfit's, with its checks and plots."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf
import zfit

from wzfit.analysis.analytic import JET_RESPONSE
from wzfit.analysis.experiment import Origin
from wzfit.analysis.fit import result_of
from wzfit.analysis.likelihood import AnyTerm, Likelihood, Term
from wzfit.analysis.prediction import Component, Prediction
from wzfit.analysis.result import FitResult
from wzfit.model.dataset import NO_SOLUTION, Dataset, depends_on_balance, needs_calibration, rules_out
from wzfit.statistics.parameters import PHYSICS, Parameter
from wzfit.zfit_bridge.data import OTHER_CHANNEL, four_fermion_pdfs
from wzfit.zfit_bridge.shape import ZfitShape, set_values
from wzfit.zfit_bridge.simulated_results import simulated_cautions, simulated_term
from wzfit.zfit_bridge.spaces import limits_of
from wzfit.zfit_bridge.template_pdf import TemplatePDF


def from_zfit(result: Any, *, checks: bool = True) -> FitResult:
    """wzfit's result for a zfit fit: intervals, the table of channels, goodness of fit, numerical errors and plots.

    It minimises the loss's own models and constraints again from zfit's minimum, and so finds a lower one in the
    couplings if there is one. Its errors are right with weights. Your parameters keep their values.

    Args:
        result: what ``minimize`` gave for an unbinned loss, each of whose models is or holds a ``FourFermionPDF``,
            or is the PDF of a learned channel.
        checks: as for ``fit``.

    >>> import wzfit
    >>> analysis = wzfit.Analysis(wzfit.read(wzfit.EXAMPLE), diagrams="CC03", tree_level=True, fold=False)
    >>> from_zfit(zfit.minimize.Minuit().minimize(analysis.to_zfit().loss), checks=False).valid
    True
    """
    loss = getattr(result, "loss", None)
    if not isinstance(loss, zfit.loss.UnbinnedNLL | zfit.loss.ExtendedUnbinnedNLL):
        raise TypeError(
            f"Need the zfit result of an UnbinnedNLL or ExtendedUnbinnedNLL; got {type(loss or result).__name__}."
        )
    if strangers := [model.name for model in loss.model if not _our_pdfs(model)]:
        raise ValueError(
            f"The model {strangers[0]!r} holds no FourFermionPDF and is no learned PDF, so wzfit cannot check it."
        )
    theirs = list(result.params)
    with set_values(theirs, np.array([result.params[parameter]["value"] for parameter in theirs])):
        constraints = _Constraints(loss.constraints, theirs)
        parameters = _parameters(theirs, loss, np.diag(constraints.precision) > 0)
        start, terms = np.array([parameter.start for parameter in parameters]), list[AnyTerm]()
        for model, data in zip(loss.model, loss.data, strict=True):
            if isinstance(model, TemplatePDF):
                terms.append(simulated_term(model, data, theirs, loss.is_extended))
            else:
                term = _term(model, data, theirs, loss.is_extended)
                terms.append(term.only(term.is_explained(start), NO_SOLUTION))
        cautions = [caution for data in loss.data for caution in getattr(data, "cautions", ())]
        cautions += simulated_cautions(loss.model)
        origins = _origins(terms, [parameter.name for parameter in parameters], cautions)
        return result_of(Likelihood(parameters, terms, constraints), origins, checks)


def _our_pdfs(model: Any) -> list[Any]:
    return [model] if isinstance(model, TemplatePDF) else list(four_fermion_pdfs(model))


class _Constraints:
    def __init__(self, constraints: Sequence[Any], parameters: list[Any]) -> None:
        self._constraints, self._parameters = constraints, parameters
        self._traced = tf.function(self._value, autograph=False)
        self._traced_gradient = tf.function(self._gradient, autograph=False)

    def __call__(self, values: np.ndarray) -> float:
        if not self._constraints:
            return 0.0
        with set_values(self._parameters, values):
            return float(self._traced()) - self._lowest

    def gradient(self, values: np.ndarray) -> np.ndarray:
        if not self._constraints:
            return np.zeros(len(values))
        with set_values(self._parameters, values):
            return np.array(self._traced_gradient(), dtype=float)

    @cached_property
    def precision(self) -> np.ndarray:
        return self._derivatives[1]

    @cached_property
    def _lowest(self) -> float:
        """Were the constraints Gaussian, this would be their constant, which the goodness of fit must not see."""
        gradient, curvature, value = self._derivatives
        return value - gradient @ np.linalg.pinv(curvature, rcond=0) @ gradient / 2

    @cached_property
    def _derivatives(self) -> tuple[np.ndarray, np.ndarray, float]:
        n, zero = len(self._parameters), tf.UnconnectedGradients.ZERO
        if not self._constraints:
            return np.zeros(n), np.zeros((n, n)), 0.0
        with tf.GradientTape(persistent=True) as outer:
            gradient = self._gradient()
        curvature = [outer.gradient(part, self._parameters, unconnected_gradients=zero) for part in gradient]
        return np.array(gradient, dtype=float), np.array(curvature, dtype=float), float(self._value())

    def _gradient(self) -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            value = self._value()
        return tape.gradient(value, self._parameters, unconnected_gradients=tf.UnconnectedGradients.ZERO)

    def _value(self) -> tf.Tensor:
        return tf.add_n([tf.reduce_sum(constraint.value()) for constraint in self._constraints])


def _parameters(theirs: list[Any], loss: Any, constrained: np.ndarray) -> list[Parameter]:
    """One that alone is a PDF's m_w, say, gets that name. A constrained one is a systematic unless it is physics."""
    uses = {(name, p.name) for m in loss.model for pdf in _our_pdfs(m) for name, p in pdf.params.items()}
    counts, taken = Counter(word for use in uses for word in set(use)), {parameter.name for parameter in theirs}
    ours = {own: name for name, own in uses if counts[name] == counts[own] == 1 and name not in taken - {own}}
    physics = [ours.get(parameter.name) in PHYSICS for parameter in theirs]
    simulated = {
        p for m in loss.model if isinstance(m, TemplatePDF) for n, p in m.params.items() if n in m.template.ranges
    }
    return [
        replace(
            Parameter.of_zfit(parameter, bool(known) and not own and any(physics), ours.get(parameter.name)),
            limited_by_simulation=parameter in simulated,
        )
        for parameter, known, own in zip(theirs, constrained, physics, strict=True)
    ]


def _term(model: Any, data: Any, theirs: list[Any], extended: bool) -> Term:
    shape, pdf = ZfitShape(model, limits_of(model.norm), extended), next(four_fermion_pdfs(model))
    links = np.array([[own is parameter for parameter in theirs] for own in shape.parameters], dtype=float)
    links = links.reshape(len(shape.parameters), len(theirs))
    offsets = np.array([float(own.value()) for own in shape.parameters]) * ~links.any(axis=1)
    models = [own.model for own in pdf.shapes]
    prediction = Prediction(
        f"{models[0].sqrt_s:g} GeV",
        ", ".join(own.final_state for own in models),
        models[0],
        (Component("all", shape, links, offsets, in_events=extended),),
        1.0 if extended else None,
        getattr(data, "jet_settings", {}),
    )
    rows = data.to_pandas()[list(shape.limits)].to_numpy()
    weights = data.weights.numpy() if data.has_weights else np.ones(len(rows))
    numbers = getattr(data, "event_numbers", 1 + np.arange(len(rows)))
    skipped = Counter({reason: n for reason, n in getattr(data, "skipped", {}).items() if reason != OTHER_CHANNEL})
    real_jets, balance = bool(prediction.settings), getattr(data, "balance", None)
    return Term(prediction, Dataset(rows, weights, numbers, skipped, real_jets, balance=balance))


def _origins(terms: Sequence[AnyTerm], names: Sequence[str], cautions: Sequence[str]) -> list[Origin]:
    origins = []
    for name in dict.fromkeys(term.prediction.sample for term in terms):
        own = [term for term in terms if term.prediction.sample == name]
        real = [
            (term.prediction.model.density().measurement, term.data.balance)
            for term in own
            if isinstance(term, Term) and term.has_real_jets
        ]
        judged = [(m, balance) for m, balance in real if balance and depends_on_balance(m, names)]
        raw = any(needs_calibration(m, names) for m, _ in real) or any(rules_out(b, m) for m, b in judged)
        errors = {JET_RESPONSE: max(balance.mass_error for _, balance in judged)} if judged and not raw else {}
        n_read = sum(term.n_used + term.skipped.total() for term in own)
        origins.append(Origin(name, n_read, cautions=cautions, needs_calibration=raw, systematics=errors))
    return origins
