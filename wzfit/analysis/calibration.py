"""Calibration as LEP did it: a straight line through the fitted masses of simulated samples against their true ones."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from wzfit.analysis.distinct import check_distinct
from wzfit.analysis.fit import fit
from wzfit.analysis.goodness import Goodness, Reference, quantities, tests_against
from wzfit.analysis.prediction import Prediction
from wzfit.analysis.result import Calibrated, FitResult
from wzfit.events import Events
from wzfit.events.clustering import MAX_COS
from wzfit.model.model import Model
from wzfit.model.settings import differences, settings_of
from wzfit.physics.electroweak import check_w
from wzfit.statistics.profile import Profile
from wzfit.storage.formats import Format, plain

_FORMAT = Format("calibration", 2)
_UNTESTED = "This calibration holds no distributions, so the events were not tested against its simulation."


@dataclass(frozen=True, repr=False)
class Calibration:
    """fitted = pivot + offset + slope (true - pivot). ``error_scale`` is the scatter over the curvature's error."""

    pivot: float
    offset: float
    slope: float
    covariance: list[list[float]]  # This is the covariance of the offset and the slope.
    error_scale: float
    points: list[list[float]]  # Each point is a true mass, the fitted mass and its error.
    settings: dict[str, Any]
    # These are the distributions at each point, by channel and quantity.
    references: dict[str, dict[str, list[Any]]] = field(default_factory=dict)

    @property
    def offset_error(self) -> float:
        return self.covariance[0][0] ** 0.5

    @property
    def slope_error(self) -> float:
        return self.covariance[1][1] ** 0.5

    def fitted(self, true: Any) -> Any:
        return self.pivot + self.offset + self.slope * (true - self.pivot)

    def error_at(self, true: Any) -> Any:
        (of_offset, mixed), (_, of_slope) = self.covariance
        return np.sqrt(of_offset + (true - self.pivot) * (2 * mixed + (true - self.pivot) * of_slope))

    def check(self, predictions: Sequence[Prediction], floating: Sequence[str]) -> None:
        """Refuse a fit that differs in any setting of any channel."""
        asked, stored = settings_for(predictions, floating), self.settings["channels"]
        if any(channel["jets"] == "unknown" for channel in stored.values()):
            raise ValueError(
                "This calibration does not record whether it was made on partons or on real jets. Make it again, or "
                "say which: read_calibration(path, jets='real') or --calibration-jets real."
            )
        for name in stored.keys() & asked["channels"].keys():
            if "acceptance_checksum" not in stored[name]["model"]:
                del asked["channels"][name]["model"]["acceptance_checksum"]
        if changes := differences(self.settings, asked):
            lacks_channels = stored.keys() > asked["channels"].keys()
            advice = " Pass it to the fit, as calibration=, which keeps real jets." if lacks_channels else ""
            raise ValueError(
                f"The calibration was made with other settings than this fit ({'; '.join(changes)}).{advice}"
            )

    def apply(self, result: FitResult, checks: bool | None = None) -> FitResult:
        """The result with its ``calibrated`` mass. If its goodness was tested, that is now against the simulation."""
        self.check([term.prediction for term in result.profile.likelihood.terms], result.floating)
        raw = result.parameters["m_w"]
        true = self.pivot + (raw.value - self.pivot - self.offset) / self.slope
        # With weights or real jets, the fit's own error already follows the scatter of its scores.
        included = math.sqrt(result.profile.covariance[0, 0] / result.profile.best.covariance[0, 0])
        error = max(self.error_scale / included, 1.0) * raw.error / self.slope
        of_line = float(self.error_at(true)) / self.slope
        total = np.sqrt(error**2 + of_line**2 + (raw.total_error**2 - raw.error**2) / self.slope**2)
        tested = result.minimum_status == "ok" and (result.goodness is not None if checks is None else checks)
        notes = list(result.notes) + ([] if self.references else [_UNTESTED])
        goodness = self._goodness(result.profile, true) if tested and self.references else None
        return replace(
            result,
            calibrated=Calibrated(true, error, of_line, float(total)),
            notes=notes,
            goodness=goodness,
            needs_calibration=False,
        )

    def to_dict(self) -> dict[str, Any]:
        return _FORMAT.stamp | asdict(self)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        _FORMAT.save(path, asdict(self), overwrite)

    def __str__(self) -> str:
        lines = [f"true {true:.4f}: fitted {fitted:.4f} ± {error:.4f}" for true, fitted, error in self.points]
        lines.append(
            f"Slope {self.slope:.4f} ± {self.slope_error:.4f}; offset {self.offset:+.4f} ± "
            f"{self.offset_error:.4f} GeV at {self.pivot:.4f} GeV."
        )
        return "\n".join([*lines, f"The fits scatter {self.error_scale:.3f} times as much as their curvature says."])

    def __repr__(self) -> str:
        return f"<Calibration: slope {self.slope:.3f}, offset {self.offset:+.3f} GeV at {self.pivot:.3f} GeV>"

    def _goodness(self, profile: Profile, true: float) -> Goodness:
        """Each distribution is a straight line in the true mass too, as uncertain as one sample's or more."""
        masses = np.array([point[0] for point in self.points])
        design = np.column_stack([np.ones(len(masses)), masses - true])
        mixture = np.linalg.pinv(design)[0]

        def at_true_mass(points: list[Any]) -> Reference:
            shares = (mixture @ [point["shares"] for point in points]).clip(1e-4)
            n = (abs(mixture) @ [point["n"] ** -0.5 for point in points]) ** -2
            return Reference(points[0]["edges"], shares / shares.sum(), n)

        tests: dict[str, float] = {}
        for term in profile.likelihood.terms:
            references = {name: at_true_mass(x) for name, x in self.references[term.prediction.channel].items()}
            tests |= tests_against(term, quantities(term, profile.likelihood.names, profile.best.values), references)
        return Goodness.of(tests)


def read_calibration(path: str | os.PathLike[str], jets: str | None = None) -> Calibration:
    """Open what ``line.save`` or ``wzfit calibrate`` wrote.

    Args:
        path: the file.
        jets: "real" or "partons", for a file of version 1 that does not show what it was made on.

    >>> read_calibration("tests/data/stored/calibration_1.json").settings["floating"]
    ['m_w']
    """
    if jets not in (None, "real", "partons"):
        raise ValueError(f"jets is 'real' or 'partons', not {jets!r}.")
    return _FORMAT.load(path, partial(_from_version_1, jets), Calibration)


def calibrate(
    samples: Mapping[float, Events] | Iterable[tuple[float, Events]], *, same_events: bool = False, **options: Any
) -> Calibration:
    """Fit M_W to simulated samples of known masses, and draw the line.

    Args:
        samples: events by their true mass, or (mass, events) pairs, among which a mass may repeat.
        same_events: says that the samples come from ``reweighted``, so that their fits are correlated.
        options: those of ``fit``, as the data will be fitted.

    >>> import wzfit
    >>> events = wzfit.read(wzfit.EXAMPLE)
    >>> samples = wzfit.reweighted(events, events, 80.23, 2.0337, [80.1, 80.4])
    >>> 0.8 < calibrate(samples, same_events=True, diagrams="CC03", tree_level=True, fold=False).slope < 1.2
    True
    """
    pairs = list(samples.items() if isinstance(samples, Mapping) else samples)
    if len({mass for mass, _ in pairs}) < 2:
        raise ValueError("A calibration needs samples at two true masses or more.")
    for mass, _ in pairs:
        check_w("m_w", mass)
    if not same_events:
        check_distinct({f"{i} (at {mass:g} GeV)": events for i, (mass, events) in enumerate(pairs, 1)})
    starts: list[dict[str, Any]] = [options | {"m_w": mass, "uncalibrated": True} for mass, _ in pairs]
    results = [fit(events, "m_w", checks=False, **start) for (_, events), start in zip(pairs, starts, strict=True)]
    settings = [settings_for([term.prediction for term in r.profile.likelihood.terms], ["m_w"]) for r in results]
    for (mass, _), result, own in zip(pairs, results, settings, strict=True):
        if not result.valid:
            raise ValueError(f"The fit of the sample at {mass:g} GeV is not valid: {result.status}.")
        if changes := differences(settings[0], own):
            raise ValueError(f"The sample at {mass:g} GeV differs from the first ({'; '.join(changes)}).")
    true = np.array([mass for mass, _ in pairs], dtype=float)
    fitted = np.array([result.parameters["m_w"].value for result in results])
    influences = np.array([_influences(result.profile, max(r.n_read for r in results)) for result in results])
    scatter = influences @ influences.T * (1.0 if same_events else np.eye(len(true)))
    weights = 1 / np.diag(scatter)
    pivot = float(np.average(true, weights=weights))
    design = np.column_stack([np.ones(len(true)), true - pivot])
    solver = np.linalg.solve(design.T * weights @ design, design.T * weights)
    offset, slope = (solver @ (fitted - pivot)).tolist()
    if not slope > 0:
        raise ValueError(
            f"The fitted mass does not rise with the true one (slope {slope:.2g}). Space the samples more widely."
        )
    curvatures = np.array([result.profile.best.covariance[0, 0] for result in results])
    error_scale = float(np.sqrt(np.mean(np.diag(scatter) / curvatures)))
    points, covariance = np.column_stack([true, fitted, weights**-0.5]).tolist(), (solver @ scatter @ solver.T).tolist()
    references = _references([result.profile for result in results])
    return Calibration(pivot, offset, slope, covariance, error_scale, points, settings[0], references)


def _influences(profile: Profile, n_events: int) -> np.ndarray:
    """How far each event moves the fitted mass. Their squares add up to its variance even if the model is wrong."""
    influences = np.zeros(n_events + 1)
    for term in profile.likelihood.terms:
        moves = term.scores(profile.best.values) @ profile.best.covariance[0]
        influences[term.data.index] = term.weights * moves * np.sqrt(term.share)
    return influences


def _references(profiles: Sequence[Profile]) -> dict[str, dict[str, list[Any]]]:
    """The bins are those of the first sample."""
    found: dict[str, dict[str, list[Any]]] = {}
    for profile in profiles:
        for term in profile.likelihood.terms:
            for name, seen in quantities(term, profile.likelihood.names, profile.best.values).items():
                points = found.setdefault(term.prediction.channel, {}).setdefault(name, [])
                edges = points[0]["edges"] if points else None
                points.append(asdict(Reference.of(seen, term.weights * term.share, edges)))
    return found


def settings_for(predictions: Sequence[Prediction], floating: Sequence[str]) -> dict[str, Any]:
    if len({prediction.sample for prediction in predictions}) > 1:
        raise ValueError("A calibration line holds for one sample. For several, give each its simulation.")
    channels = {}
    for prediction in predictions:
        model = settings_of(prediction.model)
        model["couplings"] = {name: value for name, value in model["couplings"].items() if value}
        others = {**prediction.settings, "luminosity": prediction.luminosity and "given"}
        channels[prediction.channel] = {"jets": "partons"} | {name: x for name, x in others.items() if x}
        channels[prediction.channel]["model"] = {n: x for n, x in model.items() if n not in ("m_w", "accuracy")}
    return plain({"floating": list(floating), "channels": channels})


def _from_version_1(jets: str | None, settings: dict[str, Any], **line: Any) -> Calibration:
    """It held the settings that its channels shared. Any other had its default, and only real jets had photons."""
    shared = dict(settings)
    floating, channels = shared.pop("floating"), shared.pop("channels")
    semileptonic = [own["variables"] in ("1a", "1b") for own in channels.values()]
    if jets is None:
        jets = "real" if shared.get("max_cos_photon") else "partons" if all(semileptonic) else "unknown"
    migrated = {}
    for (name, own), two_jets in zip(channels.items(), semileptonic, strict=True):
        photons = MAX_COS if two_jets and jets == "real" and not all(semileptonic) and shared["isr"] else None
        defaults = {"max_cos_electron": Model(name, 190.0).max_cos_electron, "max_cos_photon": photons}
        kind = {"jets": "partons"} if own["variables"] == "3" else {"jets": jets}
        kind |= {"read_jet_mass_scale": 1.0} if kind["jets"] == "real" else {}  # type: ignore[dict-item]
        migrated[name] = kind | {"model": defaults | shared | own | {"final_state": name}}
    return Calibration(**line, settings={"floating": floating, "channels": migrated})
