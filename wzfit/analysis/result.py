"""What a fit found, and everything that it used."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from wzfit import __version__
from wzfit.analysis import summary
from wzfit.analysis.errors import Shift
from wzfit.analysis.goodness import LOWEST_P_VALUE, Goodness
from wzfit.analysis.keeping import Kept
from wzfit.analysis.likelihood import Likelihood
from wzfit.model.model import Model
from wzfit.model.settings import model_from
from wzfit.statistics.kept import KeptLikelihood, physics_of
from wzfit.statistics.profile import Profile, Region
from wzfit.statistics.scan import Scan, scan
from wzfit.storage.formats import Format, plain

_FORMAT = Format("result", 2)


@dataclass(frozen=True)
class Fitted:
    """``error`` is statistical, and ``total_error`` includes the systematics. ``theory_error`` stands apart.

    ``regions`` has the profile's intervals at 68% and 95%, with the systematics, by that number. Each is a list, as a
    coupling can have separate ones. ``interval`` spans those at 68%. The fit of one channel alone has none.
    """

    value: float
    error: float
    total_error: float
    numerical_error: float
    theory_error: float
    regions: dict[int, Region] = field(default_factory=dict)

    @property
    def interval(self) -> tuple[float, float] | None:
        return (self.regions[68][0][0], self.regions[68][-1][1]) if self.regions else None

    def moved(self, offset: float) -> Fitted:
        regions = {level: [(a + offset, b + offset) for a, b in region] for level, region in self.regions.items()}
        return replace(self, value=self.value + offset, regions=regions)

    def __str__(self) -> str:
        systematic = math.sqrt(max(self.total_error**2 - self.error**2, 0.0))
        errors = {"stat.": self.error, "syst.": systematic, "num.": self.numerical_error}
        return f"{self.value:.4f}" + "".join(f" ± {x:.4f} ({kind})" for kind, x in errors.items() if x)


@dataclass(frozen=True)
class Calibrated:
    value: float
    error: float
    calibration_error: float
    total_error: float

    def __str__(self) -> str:
        return f"{self.value:.4f} ± {self.error:.4f} (stat.) ± {self.calibration_error:.4f} (calibration)"


@dataclass(frozen=True)
class OtherMinimum:
    values: dict[str, float]
    height: float  # in -ln L, above the best one


@dataclass(frozen=True)
class Compatibility:
    """Twice the gain in ln L when each part has its own values of the parameters."""

    chi2: float
    dof: int
    p_value: float


@dataclass(frozen=True)
class ChannelResult:
    """The fit of one channel alone, with the nuisance parameters held. All else is that of the simultaneous fit."""

    sample: str
    name: str
    n_used: int
    n_effective: float
    status: str
    parameters: dict[str, Fitted]
    yields: dict[str, float]
    settings: dict[str, Any]  # its "model", and all else that it depends on
    error_shares: dict[str, float] = field(default_factory=dict)  # In quadrature these give the statistical error.
    live_model: Model | None = field(default=None, repr=False, compare=False)

    @property
    def model(self) -> Model:
        return self.live_model or model_from(self.settings["model"])


@dataclass(frozen=True)
class SampleResult:
    """The fit of one sample alone, with the nuisance parameters held."""

    name: str
    n_read: int
    n_used: int
    skipped: dict[str, int]
    status: str
    parameters: dict[str, Fitted]
    header_disagrees: dict[str, dict[str, float]]  # the inputs that the file's header states otherwise


@dataclass(frozen=True, eq=False, repr=False)
class FitResult:
    """What ``wzfit.fit`` gives. It prints as tables; docs/results.md explains each part."""

    minimum_status: str
    floating: list[str]
    parameters: dict[str, Fitted]
    covariance: np.ndarray  # of the total errors, in the order of the parameters
    other_minima: list[OtherMinimum]
    systematics: dict[str, Shift]
    masses: dict[str, float]  # M_W with a "fixed_width" and with a "running_width"
    samples: list[SampleResult]
    channels: list[ChannelResult]
    compatibility: dict[str, Compatibility]  # of the "samples" and of the "channels", where there are several
    goodness: Goodness | None
    notes: Sequence[str]
    cautions: Sequence[str]  # printed under the verdict
    calibrated: Calibrated | None = None
    needs_calibration: bool = False  # This is so for the raw value of real jets that bias it.
    errors_without_nuisances: Mapping[str, float] = field(default_factory=dict)  # These are the statistical ones.
    blinding: str | None = None  # A blinded result has a tag, which is the same for all that share its phrase.
    keep: Callable[[], Kept] = field(kw_only=True)  # This takes time, so it waits until ``kept`` is needed.
    live_profile: Profile[Likelihood] | None = None  # It is never blinded, so nothing may show its values.
    flat_directions: Sequence[Mapping[str, float]] = ()  # These steps in the couplings change nothing.

    @property
    def status(self) -> str:
        """ "ok", or why the fit is not valid."""
        if self.minimum_status == "ok" and self.goodness and self.goodness.p_value < LOWEST_P_VALUE:
            return (
                f"the model does not describe the events (p = {self.goodness.p_value:.2g}, worst in "
                f"{self.goodness.worst}). Check the columns, the cuts and the options against a plot of the fit"
            )
        return self.minimum_status

    @property
    def valid(self) -> bool:
        return self.status == "ok"

    @property
    def n_read(self) -> int:
        return sum(sample.n_read for sample in self.samples)

    @property
    def n_used(self) -> int:
        return sum(channel.n_used for channel in self.channels)

    @property
    def n_effective(self) -> float:
        """(Σw)²/Σw², summed over the channels."""
        return sum(channel.n_effective for channel in self.channels)

    @property
    def skipped(self) -> dict[str, int]:
        return dict(sum((Counter(sample.skipped) for sample in self.samples), Counter()))

    @property
    def correlation(self) -> np.ndarray:
        errors = np.sqrt(np.diag(self.covariance))
        return self.covariance / np.maximum(np.outer(errors, errors), 1e-300)

    @property
    def impacts(self) -> dict[str, dict[str, float]]:
        """For each nuisance parameter, how far each floating one moves if it is higher by its fitted error."""
        names, errors = list(self.parameters), np.sqrt(np.diag(self.covariance))
        moves = self.correlation * errors
        nuisances = (name for name in names if name not in self.floating)
        return {n: {name: float(moves[names.index(n), names.index(name)]) for name in self.floating} for n in nuisances}

    @property
    def measured_sums(self) -> dict[str, dict[str, float]]:
        """Each floating physics parameter as a weighted sum, which has several terms beside a flat direction."""
        sums = {name: {own: 1.0} for name in self.floating if (own := physics_of(name))}
        for direction in self.flat_directions:
            (held,) = direction.keys() - set(map(physics_of, self.floating))
            for name, weights in sums.items():
                if step := direction.get(physics_of(name)):
                    weights[held] = -step / direction[held]
        return sums

    @property
    def inputs(self) -> dict[str, Any]:
        """The settings that all channels share, other than the fitted parameters."""
        first, *others = (dict(channel.settings["model"]) for channel in self.channels)
        shared = {name: value for name, value in first.items() if all(other[name] == value for other in others)}
        fitted = set(map(physics_of, self.parameters))
        shared["couplings"] = {k: v for k, v in shared.get("couplings", {}).items() if k not in fitted}
        return {name: value for name, value in shared.items() if name not in self.parameters}

    @property
    def header_disagrees(self) -> dict[str, dict[str, float]]:
        return {name: pair for sample in self.samples for name, pair in sample.header_disagrees.items()}

    @property
    def profile(self) -> Profile[Likelihood]:
        """The profile likelihood of the events themselves."""
        if self.blinding:
            raise ValueError("A blinded result does not give out its true likelihood. Use its scan and its plots.")
        return self._with_events()

    def _with_events(self) -> Profile[Likelihood]:
        if self.live_profile is None:
            raise ValueError("A saved or combined result has its numbers, but not its events. Fit them again.")
        return self.live_profile

    @cached_property
    def kept(self) -> Kept:
        """The likelihood as the numbers that a file holds."""
        return self.keep()

    @cached_property
    def shown_profile(self) -> Profile[Any]:
        """What scans and contours show: the events' own profile, or else the one that is kept."""
        if self.live_profile is not None and not self.blinding:
            return self.live_profile
        if self.kept.missing:
            raise ValueError(f"This result keeps no likelihood to scan: {self.kept.missing}.")
        return KeptLikelihood(self.kept.fits).profile()

    def scan(
        self, name: str | None = None, n_points: int | None = None, limits: tuple[float, float] | None = None
    ) -> Scan:
        """The profile likelihood of a parameter, by default of the first and as far as three standard deviations."""
        profile, name = self.shown_profile, name or self.floating[0]
        if limits and isinstance(profile.likelihood, KeptLikelihood) and name in self.parameters:
            lower, upper = profile.likelihood.reach(name)
            if limits[0] < lower or limits[1] > upper:
                raise ValueError(f"This result keeps the likelihood of {name} only from {lower:.6g} to {upper:.6g}.")
        return scan(profile, name, n_points, limits)

    def to_dict(self) -> dict[str, Any]:
        """For JSON, which has null for an open end and for a number that does not exist."""
        return plain(_FORMAT.stamp | self._content())

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write ``to_dict`` as JSON, which ``wzfit.read_result`` opens."""
        _FORMAT.save(path, plain(self._content()), overwrite)

    def _content(self) -> dict[str, Any]:
        def numbers(parameters: Mapping[str, Fitted]) -> dict[str, Any]:
            return {name: asdict(fitted) | {"interval": fitted.interval} for name, fitted in parameters.items()}

        def channel(c: ChannelResult) -> dict[str, Any]:
            shown = {n: c.settings["model"][n] for n in ("variables", "cuts", "max_cos_electron")}
            counts = {"used": c.n_used, "effective": c.n_effective, "yields": c.yields, "error_shares": c.error_shares}
            own = {"status": c.status, "parameters": numbers(c.parameters), "settings": c.settings}
            return {"sample": c.sample, "name": c.name, "final_state": c.name} | shown | counts | own

        return {
            "wzfit": __version__,
            "valid": self.valid,
            "status": self.status,
            "minimum_status": self.minimum_status,
            "blinding": self.blinding,
            "events": {
                "read": self.n_read,
                "used": self.n_used,
                "effective": self.n_effective,
                "skipped": self.skipped,
            },
            "floating": self.floating,
            "parameters": numbers(self.parameters),
            "covariance": self.covariance.tolist(),
            "correlation": self.correlation.tolist(),
            "other_minima": list(map(asdict, self.other_minima)),
            "m_w": self.masses,
            "goodness_of_fit": self.goodness and asdict(self.goodness),
            "compatibility": {kind: asdict(test) for kind, test in self.compatibility.items()},
            "systematics": {name: asdict(shift) for name, shift in self.systematics.items()},
            "calibrated": self.calibrated and asdict(self.calibrated),
            "samples": [vars(sample) | {"parameters": numbers(sample.parameters)} for sample in self.samples],
            "channels": list(map(channel, self.channels)),
            "inputs": self.inputs,
            "header_disagrees": self.header_disagrees,
            "needs_calibration": self.needs_calibration,
            "errors_without_nuisances": dict(self.errors_without_nuisances),
            "impacts": self.impacts,
            "flat_directions": list(self.flat_directions),
            "notes": list(self.notes),
            "cautions": list(self.cautions),
            "likelihood": self.kept.to_dict(),
        }

    def to_latex(self) -> str:
        """Its tables, each as a ``tabular``."""
        return "\n\n".join(table.latex() for table in summary.tables(self))

    def __str__(self) -> str:
        return summary.text(self)

    def __repr__(self) -> str:
        numbers = ", ".join(
            f"{n}={self.parameters[n].value:.6g} ± {self.parameters[n].total_error:.2g}" for n in self.floating
        )
        return f"<FitResult, {'valid' if self.valid else 'NOT VALID'}{', BLINDED' if self.blinding else ''}: {numbers}>"

    def _repr_html_(self) -> str:
        return summary.html(self)


def read_result(path: str | os.PathLike[str]) -> FitResult:
    """Open what ``result.save``, ``--save`` or ``--json`` wrote. It can be scanned, drawn and combined.

    Args:
        path: the file.

    >>> read_result("tests/data/stored/result_1.json").floating
    ['m_w']
    """
    return _FORMAT.load(path, _from_version_1, _from_content)


def _from_version_1(**content: Any) -> FitResult:
    """It said only in a note that a value was raw, and had no breakdown by channel and no likelihood."""
    needs_calibration = any(note.startswith("UNCALIBRATED") for note in content["notes"])
    channels = [channel | {"error_shares": {}} for channel in content["channels"]]
    likelihood = Kept.nothing("its file has version 1 of the format. Fit its events again").to_dict()
    added = {"needs_calibration": needs_calibration, "errors_without_nuisances": {}, "blinding": None}
    return _from_content(**content | added | {"channels": channels, "likelihood": likelihood})


def _from_content(**content: Any) -> FitResult:
    def number(x: float | None, otherwise: float = math.nan) -> float:
        return otherwise if x is None else x

    def numbers(named: Mapping[str, float | None]) -> dict[str, float]:
        return {name: number(x) for name, x in named.items()}

    def fitted(value: Mapping[str, Any]) -> Fitted:
        regions = {
            int(level): [(number(lower, -math.inf), number(upper, math.inf)) for lower, upper in region]
            for level, region in value["regions"].items()
        }
        return Fitted(
            **numbers({own.name: value[own.name] for own in fields(Fitted) if own.name != "regions"}), regions=regions
        )

    def parameters(part: Mapping[str, Any]) -> dict[str, Fitted]:
        return {name: fitted(value) for name, value in part["parameters"].items()}

    kept = Kept.from_dict(content["likelihood"])
    return FitResult(
        minimum_status=content["minimum_status"],
        floating=content["floating"],
        parameters=parameters(content),
        covariance=np.array(content["covariance"], dtype=float),
        other_minima=[OtherMinimum(**minimum) for minimum in content["other_minima"]],
        systematics={
            name: Shift(shift["change"], *(numbers(shift.get(kind, {})) for kind in ("shifts", "measured", "errors")))
            for name, shift in content["systematics"].items()
        },
        masses=content["m_w"],
        samples=[SampleResult(**sample | {"parameters": parameters(sample)}) for sample in content["samples"]],
        channels=[
            ChannelResult(
                c["sample"],
                c["name"],
                c["used"],
                c["effective"],
                c["status"],
                parameters(c),
                c["yields"],
                c["settings"],
                numbers(c["error_shares"]),
            )
            for c in content["channels"]
        ],
        compatibility={kind: Compatibility(**test) for kind, test in content["compatibility"].items()},
        goodness=content["goodness_of_fit"] and Goodness(**content["goodness_of_fit"]),
        flat_directions=content.get("flat_directions", ()),
        notes=content["notes"],
        cautions=content["cautions"],
        needs_calibration=content["needs_calibration"],
        errors_without_nuisances=numbers(content["errors_without_nuisances"]),
        calibrated=content["calibrated"] and Calibrated(**content["calibrated"]),
        blinding=content["blinding"],
        keep=lambda: kept,
    )
