"""The one-call fit, and the result of any likelihood."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import stats

from wzfit.analysis import errors
from wzfit.analysis.analysis import Analysis
from wzfit.analysis.analytic import UNCALIBRATED
from wzfit.analysis.experiment import Origin
from wzfit.analysis.goodness import Goodness, tests_against_model
from wzfit.analysis.likelihood import Likelihood, Term
from wzfit.analysis.prediction import Prediction
from wzfit.analysis.result import ChannelResult, Compatibility, FitResult, Fitted, OtherMinimum, SampleResult
from wzfit.analysis.theory import Sensitivity, theory_errors
from wzfit.model.dataset import nothing_left
from wzfit.model.model import Model
from wzfit.model.settings import settings_of
from wzfit.model.shape import log_gradients
from wzfit.physics.electroweak import to_running_width
from wzfit.statistics.minimum import minimise
from wzfit.statistics.parameters import PHYSICS
from wzfit.statistics.profile import Profile

if TYPE_CHECKING:
    from wzfit.analysis.calibration import Calibration


def fit(
    events: Any,
    floating: str | Sequence[str] | None = None,
    *,
    uncertainties: Mapping[str, float] | None = None,
    calibration: Calibration | None = None,
    checks: bool = True,
    **options: Any,
) -> FitResult:
    """Fit all channels of all samples at once, each in its usual variable set.

    Args:
        events: what ``wzfit.read`` gave, a ``Sample``, a list of those, or an ``Analysis``.
        floating: the parameters to measure; "m_w" unless an analysis says otherwise. An option gives a start.
        uncertainties: Gaussian errors by name, each of which makes a nuisance parameter; see ``Analysis``.
        calibration: a line from ``calibrate``, which adds the calibrated mass.
        checks: test the goodness of fit, without which a valid result says less.
        options: those of ``Model``, and for plain events also those of ``Sample``, such as ``luminosity``.

    >>> import wzfit
    >>> events = wzfit.read(wzfit.EXAMPLE)
    >>> result = fit(events, diagrams="CC03", tree_level=True, fold=False, **events.header)
    >>> result.valid, round(result.parameters["m_w"].value, 1)
    (True, 80.2)
    """
    analysis = Analysis.of(events, floating, uncertainties, **options | ({"uncalibrated": True} if calibration else {}))
    experiment = analysis.experiment
    if calibration:
        calibration.check(experiment.predictions, analysis.floating)
    result = result_of(experiment.likelihood(), experiment.origins, checks and not calibration)
    return calibration.apply(result, checks) if calibration else result


def result_of(likelihood: Likelihood, origins: Sequence[Origin], checks: bool) -> FitResult:
    """Minimise from the parameters' starts, and work out all that a result holds."""
    terms = [term for term in likelihood.terms if len(term.data) or term.extended]
    skipped = {o.name: sum((t.data.skipped for t in _of_sample(likelihood.terms, o)), o.skipped) for o in origins}
    if not any(len(term.data) for term in terms):
        raise nothing_left(sum(skipped.values(), Counter()))
    likelihood = replace(likelihood, terms=terms)
    simulation_errors = cache(partial(errors.simulation_errors, likelihood))
    profile = Profile.of(likelihood, likelihood.start, lambda best: simulation_errors(best)[1])
    best, names = profile.best, likelihood.names
    noises = {term: errors.integration_noise(term, best.values) for term in terms}
    sensitivities = {term: _sensitivity(term, best.values) for term in terms}
    parts = _Parts(profile, noises, sensitivities)
    channels = [_channel(term, best.values, *parts.fit([term])[:2]) for term in terms]
    samples = [
        SampleResult(
            origin.name,
            origin.n_read,
            sum(term.n_used for term in _of_sample(terms, origin)),
            dict(skipped[origin.name]),
            *parts.fit(_of_sample(terms, origin))[:2],
            _disagreements(origin.header, [c.model for c in channels if c.sample == origin.name], names),
        )
        for origin in origins
    ]
    groups = {"samples": [own for o in origins if (own := _of_sample(terms, o))], "channels": [[t] for t in terms]}
    compatibility = {kind: parts.compatibility(group) for kind, group in groups.items() if len(group) > 1}
    tests = {f"the agreement of the {kind}": test.p_value for kind, test in compatibility.items()}
    shifts = errors.systematic_shifts(likelihood.parameters, best.covariance, likelihood.constraints.precision)
    shifts |= simulation_errors(best)[0]
    statistical = errors.statistical_errors(profile.covariance, shifts)
    numerical = errors.scatter_from(sum(noises.values(), np.zeros(())), best.covariance)
    theory = theory_errors(sensitivities.values(), best.covariance)
    numbers = np.array([best.values, statistical, np.sqrt(np.diag(profile.covariance)), numerical, theory]).T.tolist()
    found = best.status == "ok"
    return FitResult(
        minimum_status=best.status,
        floating=[parameter.name for parameter in likelihood.parameters if not parameter.systematic],
        parameters={
            name: replace(Fitted(*numbers[i]), regions=profile.regions(i) if found else {})
            for i, name in enumerate(names)
        },
        covariance=profile.covariance,
        other_minima=[
            OtherMinimum(dict(zip(names, m.values.tolist(), strict=True)), m.nll - best.nll) for m in profile.rivals()
        ],
        systematics=shifts,
        masses=_masses(channels[0].model),
        samples=samples,
        channels=channels,
        compatibility=compatibility,
        goodness=Goodness.of(tests | tests_against_model(likelihood, best.values)) if checks and found else None,
        notes=_notes(origins),
        cautions=list(dict.fromkeys(caution for origin in origins for caution in origin.cautions)),
        live_profile=profile,
    )


def channel_settings(prediction: Prediction, model: Model) -> dict[str, Any]:
    return {"model": settings_of(model), **prediction.settings}


class _Parts:
    """Fits of some terms alone, in the physics parameters. All others keep the values of the whole fit."""

    def __init__(
        self, profile: Profile, noises: Mapping[Term, np.ndarray], sensitivities: Mapping[Term, Sensitivity]
    ) -> None:
        self._best, self._noises, self._sensitivities = profile.best, noises, sensitivities
        parameters = profile.likelihood.parameters
        floating = [i for i, parameter in enumerate(parameters) if not parameter.systematic]
        self._free = [i for i in floating if parameters[i].name in PHYSICS] or floating
        self._parameters = [replace(parameter, sigma=np.inf) for parameter in parameters]
        self._fits: dict[tuple[Term, ...], tuple[str, dict[str, Fitted], float]] = {}

    def fit(self, terms: Sequence[Term]) -> tuple[str, dict[str, Fitted], float]:
        """The status, the parameters, and how much ln L gains."""
        if not any(len(term.data) for term in terms):
            return "it has no events", {}, 0.0
        if tuple(terms) not in self._fits:
            likelihood = Likelihood(self._parameters, terms)
            own = minimise(likelihood, self._best.values, self._free)
            error = np.sqrt(np.diag(errors.covariance_of(likelihood, own)))
            numerical = errors.scatter_from(sum((self._noises[term] for term in terms), np.zeros(())), own.covariance)
            theory = theory_errors((self._sensitivities[term] for term in terms), own.covariance)
            numbers = np.array([own.values, error, error, numerical, theory]).T.tolist()
            fitted = {likelihood.names[i]: Fitted(*numbers[i]) for i in self._free}
            self._fits[tuple(terms)] = own.status, fitted, likelihood(self._best.values) - own.nll
        return self._fits[tuple(terms)]

    def compatibility(self, groups: Sequence[Sequence[Term]]) -> Compatibility:
        together = self.fit([term for group in groups for term in group])[2]
        chi2 = max(2 * (sum(self.fit(group)[2] for group in groups) - together), 0.0)
        dof = len(self._free) * (len(groups) - 1)
        return Compatibility(chi2, dof, float(stats.chi2.sf(chi2, dof)))


def _of_sample(terms: Sequence[Term], origin: Origin) -> list[Term]:
    return [term for term in terms if term.prediction.sample == origin.name]


def _sensitivity(term: Term, values: np.ndarray) -> Sensitivity:
    scores = log_gradients(term.densities, values)
    information = (term.weights * scores.T) @ scores
    return Sensitivity(term.prediction.model, term.n_effective, information, term.yield_gradient(values))


def _channel(term: Term, values: np.ndarray, status: str, parameters: dict[str, Fitted]) -> ChannelResult:
    prediction, model = term.prediction, term.prediction.model_at(values)
    yields = {c.name: float(n) for c, n in zip(prediction.components, term.yields(values), strict=True)}
    return ChannelResult(
        prediction.sample, prediction.channel, term.n_used, term.n_effective, status, parameters, yields,
        channel_settings(prediction, model), model,
    )  # fmt: skip


def _masses(model: Model) -> dict[str, float]:
    fixed = model.expansion().mass_and_width(*model.values(["m_w", "gamma_w"]))
    return {"fixed_width": float(fixed[0]), "running_width": float(to_running_width(*fixed)[0])}


def _disagreements(
    header: Mapping[str, Any], models: Sequence[Model], fitted: Sequence[str]
) -> dict[str, dict[str, float]]:
    stated = {name: x for name, x in header.items() if isinstance(x, float) and name not in fitted and models}
    used = {name: float(models[0].values([name])[0]) for name in stated if models[0].isr or name != "isr_alpha"}
    return {
        n: {"file": stated[n], "used": x} for n, x in used.items() if not np.isclose(stated[n], x, rtol=1e-6, atol=0)
    }


def _notes(origins: Sequence[Origin]) -> list[str]:
    """Each once. One that does not hold for all samples names its own."""
    counts = Counter(note for origin in origins for note in set(origin.notes))
    notes = (
        n if counts[n] == len(origins) or n == UNCALIBRATED else f"{o.name}: {n}" for o in origins for n in o.notes
    )
    return list(dict.fromkeys(notes))
