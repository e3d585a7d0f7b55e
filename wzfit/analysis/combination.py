"""One result from several, by adding the likelihoods that they keep."""

from __future__ import annotations

import itertools
import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from wzfit.analysis import errors
from wzfit.analysis.errors import Shift
from wzfit.analysis.fit import masses_of, other_minima
from wzfit.analysis.goodness import Goodness
from wzfit.analysis.keeping import Kept
from wzfit.analysis.result import Compatibility, FitResult, Fitted, read_result
from wzfit.model.model import Model
from wzfit.model.settings import model_from
from wzfit.physics.parameters import PHYSICS
from wzfit.statistics.descent import minimise
from wzfit.statistics.kept import KeptLikelihood, physics_of
from wzfit.statistics.objective import Minimum
from wzfit.statistics.profile import Profile
from wzfit.statistics.surface import inverse

# These options say what the parameters mean, or are constants of nature. All others may differ between samples.
_CONVENTIONS = (
    "width_convention",
    "coupling_scheme",
    "coupling_order",
    "m_w",
    "gamma_w",
    "m_z",
    "gamma_z",
    "g_f",
    "alpha_s",
)


def combine(results: Iterable[FitResult | str | os.PathLike[str]]) -> FitResult:
    """Join results of different events into the result that one fit of all their samples would give.

    A nuisance parameter of one name is common to them, unless it belongs to one sample. ``compatibility["results"]``
    tests whether they agree. docs/combining.md says which results are refused.

    Args:
        results: two or more results, or the files that they were saved to.

    >>> import wzfit
    >>> sample = wzfit.Sample(sqrt_s=240, learned="tests/data/stored/learned_1.json", luminosity=100)
    >>> toys = [wzfit.Analysis(sample).generated(seed) for seed in (1, 2)]
    >>> combine([wzfit.fit(toy, checks=False) for toy in toys]).compatibility["results"].dof
    1
    """
    given = [results] if isinstance(results, FitResult | str | os.PathLike) else list(results)
    if len(given) < 2:
        raise ValueError(f"Give a list of two results or more to combine, not {len(given)}.")
    labelled = dict(_opened(number, one) for number, one in enumerate(given, 1))
    for (first, a), (second, b) in itertools.combinations(labelled.items(), 2):
        if conflict := _conflict(a, b):
            raise ValueError(f"Cannot combine {first} and {second}: {conflict}.")
    parts = _with_distinct_names(list(labelled.values()))
    kept = Kept(
        [fit for part in parts for fit in part.kept.fits],
        {name: own for part in parts for name, own in part.kept.fingerprints.items()},
        {name: sample for part in parts for name, sample in part.kept.owners.items()},
    )
    return _result(parts, kept, KeptLikelihood(kept.fits).profile())


def _opened(number: int, given: FitResult | str | os.PathLike[str]) -> tuple[str, FitResult]:
    if not isinstance(given, FitResult | str | os.PathLike):
        raise TypeError(f"combine takes results of wzfit.fit, or their files; got {type(given).__name__}.")
    label = f"result {number}" if isinstance(given, FitResult) else f"result {number} ({given})"
    result = given if isinstance(given, FitResult) else read_result(given)
    if not result.valid:
        raise ValueError(f"Cannot combine {label}, which is not valid: {result.status}.")
    if result.calibrated or result.needs_calibration:
        raise ValueError(
            f"Cannot combine {label}: its likelihood is that of a raw mass, which needs a calibration line. Fit those "
            "events with a simulation."
        )
    if result.kept.missing:
        raise ValueError(f"Cannot combine {label}, which keeps no likelihood: {result.kept.missing}.")
    return label, result


def _conflict(a: FitResult, b: FitResult) -> str | None:
    if a.blinding != b.blinding:
        both = a.blinding and b.blinding
        return "they are blinded with different phrases" if both else "only one of them is blinded"
    if {frozenset(own) for own in a.flat_directions} != {frozenset(own) for own in b.flat_directions}:
        return "their flat directions differ, so they measure different sums of the couplings. Fit them together"
    if set(a.floating) != set(b.floating):
        return f"one measures {', '.join(a.floating)} and the other {', '.join(b.floating)}. Float the same in both"
    if lone := [name for name in PHYSICS if (name in a.parameters) != (name in b.parameters)]:
        return f"{lone[0]} has an uncertainty in only one of them"
    ours, theirs = _conventions(a), _conventions(b)
    for name in ours.keys() & theirs.keys():
        if ours[name] != theirs[name]:
            shown = (" or ".join(sorted(map(str, own[name]))) for own in (ours, theirs))
            return "their conventions differ: {} is {} in one and {} in the other".format(name, *shown)
    for (first, x), (second, y) in itertools.product(a.kept.fingerprints.items(), b.kept.fingerprints.items()):
        if n_shared := x.n_shared(y):
            return f"their samples {first!r} and {second!r} share events, which would count twice"
        if n_shared is None and math.isclose(x.sqrt_s, y.sqrt_s, rel_tol=1e-3):
            return (
                f"their samples {first!r} and {second!r} have one energy and were fitted in different ways, so wzfit "
                "cannot tell whether they share events. Fit them together"
            )
    return None


def _conventions(result: FitResult) -> dict[str, set[Any]]:
    """The values that each convention has in the channels, but for those that were fitted."""
    found: dict[str, set[Any]] = {}
    for channel in result.channels:
        model = Model.completed(channel.settings["model"])
        own = {name: model["couplings"].get(name, 0.0) for name in PHYSICS} | {n: model.get(n) for n in _CONVENTIONS}
        if model["gamma_w"] is not None:
            own["fixed_branching"] = model.get("fixed_branching")
        for name, value in own.items():
            if name not in map(physics_of, result.parameters) and f"{name}[{channel.sample}]" not in result.parameters:
                found.setdefault(name, set()).add(value)
    return found


def _with_distinct_names(results: Sequence[FitResult]) -> list[FitResult]:
    """Number the samples that have one name, and call each sample's own nuisance parameters after it."""
    counts = Counter(sample.name for result in results for sample in result.samples)
    taken, renamed = set(counts), []
    for result in results:
        samples = {}
        for name in (sample.name for sample in result.samples):
            numbered = (label for k in itertools.count(1) if (label := f"{name} ({k})") not in taken)
            samples[name] = next(numbered) if counts[name] > 1 else name
            taken.add(samples[name])
        renamed.append(_renamed(result, samples))
    return renamed


def _renamed(result: FitResult, samples: Mapping[str, str]) -> FitResult:
    owners = result.kept.owners
    names = {name: f"{name.removesuffix(f'[{sample}]')}[{samples[sample]}]" for name, sample in owners.items()}
    kept = Kept(
        [fit.renamed(names) for fit in result.kept.fits],
        {samples[name]: own for name, own in result.kept.fingerprints.items()},
        {names[name]: samples[sample] for name, sample in owners.items()},
    )
    return replace(
        result,
        parameters={names.get(name, name): fitted for name, fitted in result.parameters.items()},
        samples=[replace(sample, name=samples[sample.name]) for sample in result.samples],
        channels=[replace(c, sample=samples[c.sample], error_shares={}, live_model=None) for c in result.channels],
        keep=lambda: kept,
    )


def _result(parts: Sequence[FitResult], kept: Kept, profile: Profile[KeptLikelihood]) -> FitResult:
    likelihood, best, floating = profile.likelihood, profile.best, parts[0].floating
    parameters, names = likelihood.parameters, likelihood.names
    shifts = errors.systematic_shifts(parameters, [], best.values, best.covariance, likelihood.constraints.precision)
    if any(fit.simulations for fit in kept.fits):
        sizes = np.sqrt(np.diag(likelihood.simulation_covariance(best)))
        shifts[errors.SIMULATION_SIZE] = Shift(None, errors.named(parameters, sizes))
    shifts |= {name: Shift(None, errors.named(parameters, step)) for name, step in likelihood.steps(best).items()}
    numerical, theory = np.array([_shares(part, names, best) for part in parts]).swapaxes(0, 1)
    statistical, total = errors.statistical_errors(profile.covariance, shifts), np.sqrt(np.diag(profile.covariance))
    numbers = np.array([best.values, statistical, total, np.linalg.norm(numerical, axis=0), theory.sum(axis=0)]).T
    fitted = {
        name: replace(Fitted(*numbers[i].tolist()), regions=profile.regions(i) if best.is_valid else {})
        for i, name in enumerate(names)
    }
    agreement, goodness = _compatibility(parts, profile), None
    tests = {
        f"{part.goodness.worst} of result {i}": part.goodness.p_value
        for i, part in enumerate(parts, 1)
        if part.goodness
    }
    if len(tests) == len(parts):
        goodness = Goodness.of(tests | {"the agreement of the results": agreement.p_value})
    physics = {physics_of(name): own.value for name, own in fitted.items() if physics_of(name)}
    channels = [replace(c, settings=_with_values(c.settings, physics)) for part in parts for c in part.channels]
    return FitResult(
        minimum_status=best.status,
        floating=floating,
        parameters=fitted,
        covariance=profile.covariance,
        other_minima=other_minima(profile),
        systematics=shifts,
        masses=masses_of(model_from(channels[0].settings["model"] | {"selection": None, "efficiency": None})),
        samples=[sample for part in parts for sample in part.samples],
        channels=channels,
        compatibility={"results": agreement},
        goodness=goodness,
        notes=_notes(parts),
        cautions=list(dict.fromkeys(caution for part in parts for caution in part.cautions)),
        blinding=parts[0].blinding,
        flat_directions=parts[0].flat_directions,
        keep=lambda: kept,
    )


def _notes(parts: Sequence[FitResult]) -> list[str]:
    """Each once. One that does not hold for all results names its sample."""
    counts = Counter(note for part in parts for note in set(part.notes))
    notes = (
        note if counts[note] == len(parts) or len(part.samples) > 1 else f"{part.samples[0].name}: {note}"
        for part in parts
        for note in part.notes
    )
    return list(dict.fromkeys(notes))


def _with_values(settings: Mapping[str, Any], physics: Mapping[str, float]) -> dict[str, Any]:
    model = settings["model"]
    couplings = model["couplings"] | {name: value for name, value in physics.items() if name not in model}
    return {**settings, "model": model | {n: x for n, x in physics.items() if n in model} | {"couplings": couplings}}


def _shares(part: FitResult, names: Sequence[str], best: Minimum) -> list[np.ndarray]:
    """Return what one result's numerical and theory errors add to those of the combination.

    A shift of that result's own minimum moves the common one by C H times as much, where H is its curvature and C the
    combination's inverse curvature. Such shifts are taken to be correlated between parameters as its errors are.
    """
    own = KeptLikelihood(part.kept.fits).profile().best
    weights = best.covariance[:, [names.index(name) for name in part.parameters]] @ inverse(own.covariance)
    correlation = own.covariance / np.outer(own.errors, own.errors)
    sizes = np.nan_to_num([(fitted.numerical_error, fitted.theory_error) for fitted in part.parameters.values()]).T
    return [np.sqrt(np.einsum("ij,jk,ik->i", weights * size, correlation, weights * size).clip(0)) for size in sizes]


def _compatibility(parts: Sequence[FitResult], profile: Profile[KeptLikelihood]) -> Compatibility:
    """Twice the gain in ln L if each result has its own measured values, while the nuisance parameters stay common.

    It is divided by the mean factor by which the variances of the differences exceed those from the curvature.
    """
    together, floating = profile.likelihood, parts[0].floating
    free = [name for name in floating if physics_of(name)] or floating
    apart = KeptLikelihood(
        [fit.renamed({name: f"{name} {k}" for name in free}) for k, part in enumerate(parts) for fit in part.kept.fits],
    )
    own, unit = minimise(apart, apart.start), np.eye(len(apart.names))
    # Here each result keeps its own constraints on the measured parameters, so both sides must count them as often.
    positions = [together.names.index(name) for name in free]
    gaps = (profile.best.values - together.repeated.centres)[positions]
    gain = profile.best.nll + gaps @ together.repeated.precision[np.ix_(positions, positions)] @ gaps / 2 - own.nll
    differences = np.array(
        [
            unit[apart.names.index(f"{n} {k}")] - unit[apart.names.index(f"{n} 0")]
            for n in free
            for k in range(1, len(parts))
        ]
    )
    full = apart.covariance(own) + apart.extra_covariance(own)
    bare, full = (differences @ covariance @ differences.T for covariance in (own.covariance, full))
    chi2 = max(2 * float(gain), 0.0) * len(differences) / float(np.trace(inverse(bare) @ full))
    return Compatibility(chi2, len(differences), float(stats.chi2.sf(chi2, len(differences))))
