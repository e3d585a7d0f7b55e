"""The one-call fit, and the result of any likelihood."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from wzfit.analysis import errors
from wzfit.analysis.analysis import Analysis
from wzfit.analysis.errors import Shift
from wzfit.analysis.experiment import Origin
from wzfit.analysis.flat_directions import naming_flat_directions, with_prior, without_flat_directions
from wzfit.analysis.goodness import Goodness, tests_against_model
from wzfit.analysis.likelihood import AnyTerm, Likelihood
from wzfit.analysis.parts import PartFit, Parts
from wzfit.analysis.prediction import Prediction
from wzfit.analysis.result import ChannelResult, FitResult, Fitted, OtherMinimum, SampleResult
from wzfit.analysis.theory import RECONNECTION, lacks_reconnection, theory_errors
from wzfit.model.dataset import nothing_left
from wzfit.model.model import Model
from wzfit.model.settings import settings_of
from wzfit.physics.electroweak import to_running_width
from wzfit.statistics.objective import Minimum
from wzfit.statistics.prior import Prior
from wzfit.statistics.profile import Profile


class Line(Protocol):
    """What ``fit`` needs of a calibration, which is itself made of fits."""

    def check(self, predictions: Sequence[Prediction], floating: Sequence[str]) -> None: ...

    def apply(self, result: FitResult, checks: bool | None = None) -> FitResult: ...


def fit(
    events: Any,
    floating: str | Sequence[str] | None = None,
    *,
    uncertainties: Mapping[str, float] | None = None,
    prior: Prior | None = None,
    calibration: Line | None = None,
    checks: bool = True,
    **options: Any,
) -> FitResult:
    """Fit all channels of all samples at once, each in its usual variable set.

    Args:
        events: what ``wzfit.read`` gave, a ``Sample``, a list of those, or an ``Analysis``.
        floating: the parameters to measure; "m_w" unless an analysis says otherwise. An option gives a start.
        uncertainties: Gaussian errors by name, each of which makes a nuisance parameter; see ``Analysis``.
        prior: a Gaussian constraint with a covariance, on parameters that float.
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
    experiment, flat = without_flat_directions(with_prior(analysis.experiment, prior))
    if calibration:
        calibration.check(experiment.predictions, analysis.floating)
    result = result_of(experiment.likelihood(), experiment.origins, checks and not calibration)
    result = naming_flat_directions(result, flat)
    return calibration.apply(result, checks) if calibration else result


def result_of(likelihood: Likelihood, origins: Sequence[Origin], checks: bool) -> FitResult:
    """Minimise from the parameters' starts, and work out all that a result holds."""
    terms = [term for term in likelihood.terms if term.n_used or term.extended]
    skipped = {o.name: sum((t.skipped for t in _of_sample(likelihood.terms, o)), o.skipped) for o in origins}
    if not any(term.n_used for term in terms):
        raise nothing_left(sum(skipped.values(), Counter()))
    likelihood = replace(likelihood, terms=terms)
    profile = Profile.of(likelihood, likelihood.start, lambda best: _other_errors(likelihood, origins, best)[1])
    best, names = profile.best, likelihood.names
    noises = {term: errors.integration_noise(term, best.values) for term in terms}
    parts = Parts(likelihood.parameters, best, noises)
    channels = [_channel(term, names, best, parts.fit([term])) for term in terms]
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
    goodness = None
    if checks and best.is_valid:
        tests = {f"the agreement of the {kind}": test.p_value for kind, test in compatibility.items()}
        goodness = Goodness.of(tests | tests_against_model(likelihood, best.values, profile.covariance))

    shifts = errors.systematic_shifts(
        likelihood.parameters, terms, best.values, best.covariance, likelihood.constraints.precision
    )
    shifts |= _other_errors(likelihood, origins, best)[0]
    statistical = errors.statistical_errors(profile.covariance, shifts)
    numerical = errors.scatter_from(sum(noises.values(), np.zeros(())), best.covariance)
    theory = theory_errors(names, terms, best.values, best.covariance)
    numbers = np.array([best.values, statistical, np.sqrt(np.diag(profile.covariance)), numerical, theory]).T.tolist()
    notes = _notes(origins)
    if "m_w" in names and any(map(lacks_reconnection, terms)):
        notes.append(
            f"No alternative simulation stands for colour reconnection, so the theory error takes it to move the mass of "
            f"four jets by {1e3 * RECONNECTION:.0f} MeV."
        )
    return FitResult(
        minimum_status=best.status,
        floating=[parameter.name for parameter in likelihood.parameters if not parameter.systematic],
        parameters={
            name: replace(Fitted(*numbers[i]), regions=profile.regions(i) if best.is_valid else {})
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
        goodness=goodness,
        notes=notes,
        cautions=list(dict.fromkeys(caution for origin in origins for caution in origin.cautions)),
        needs_calibration=any(origin.needs_calibration for origin in origins),
        errors_without_nuisances={name: fitted.error for name, fitted in parts.fit(terms).parameters.items()},
        live_profile=profile,
    )


def _other_errors(
    likelihood: Likelihood, origins: Sequence[Origin], best: Minimum
) -> tuple[dict[str, Shift], np.ndarray]:
    """The errors that no parameter of the likelihood stands for, and their covariance."""
    covariance, parameters, shifts = likelihood.simulation_covariance(best), likelihood.parameters, {}
    if likelihood.simulated_terms:
        shifts[errors.SIMULATION_SIZE] = Shift(None, errors.named(parameters, np.sqrt(np.diag(covariance))))
    for label in dict.fromkeys(label for origin in origins for label in origin.systematics):
        step = sum(
            origin.systematics[label]
            * errors.response_to_mass(
                likelihood.names, _of_sample(likelihood.terms, origin), best.values, best.covariance
            )
            for origin in origins
            if label in origin.systematics
        )
        shifts[label], covariance = (
            Shift(None, errors.named(parameters, np.asarray(step))),
            covariance + np.outer(step, step),
        )
    return shifts, covariance


def channel_settings(prediction: Prediction, model: Model) -> dict[str, Any]:
    return {"model": settings_of(model), **prediction.settings}


def _of_sample(terms: Sequence[AnyTerm], origin: Origin) -> list[AnyTerm]:
    return [term for term in terms if term.prediction.sample == origin.name]


def _channel(term: AnyTerm, names: Sequence[str], best: Minimum, alone: PartFit) -> ChannelResult:
    prediction, model = term.prediction, term.prediction.model_at(best.values)
    shares = errors.scatter_from(term.score_variance(best.values), best.covariance).tolist()
    return ChannelResult(
        prediction.sample, prediction.channel, term.n_used, term.n_effective, alone.status, alone.parameters,
        term.named_yields(best.values), channel_settings(prediction, model),
        {name: share for name, share in zip(names, shares, strict=True) if name in alone.parameters}, model,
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
    notes = (n if counts[n] == len(origins) else f"{o.name}: {n}" for o in origins for n in o.notes)
    return list(dict.fromkeys(notes))
