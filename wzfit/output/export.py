"""A result in the formats of HEPData, WCxf and SMEFiT. Each function refuses what its format would misstate.

>>> import wzfit
>>> wzfit.export.hepdata(wzfit.read_result("tests/data/stored/result_2.json"), folder / "submission")
"""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from wzfit import __version__
from wzfit.analysis.result import FitResult
from wzfit.physics.couplings import COUPLING_NAMES
from wzfit.physics.electroweak import M_W
from wzfit.physics.parameters import PEAK
from wzfit.statistics.kept import physics_of
from wzfit.storage.files import check_output, writing

__all__ = ["hepdata", "smefit", "wcxf"]

type _Table = tuple[str, str, dict[str, Any]]  # A table has a name, a description and its content.

_PER_TEV2 = 1e-6
_MOST_ASYMMETRY = 0.2  # A Gaussian may miss the end of an interval at 95% by so many errors.
_OF_THREE_GENERATIONS = {
    "C_Hl1": "phil1", "C_Hl3": "phil3", "C_He": "phie", "C_Hq1": "phiq1", "C_Hq3": "phiq3",
    "C_Hu": "phiu", "C_Hd": "phid",
}  # fmt: skip
# For each coefficient these are its entries in WCxf's Warsaw basis, and their factors.
_WCXF: dict[str, dict[str, float]] = {
    "C_W": {"W": 1},
    "C_Wtilde": {"Wtilde": 1},
    "C_HWB": {"phiWB": 1},
    "C_HWBtilde": {"phiWtildeB": 1},
    "C_HD": {"phiD": 1},
    **{name: {f"{theirs}_{i}{i}": 1.0 for i in (1, 2, 3)} for name, theirs in _OF_THREE_GENERATIONS.items()},
    "C_ll1": {"ll_1111": 1, "ll_2222": 1, "ll_3333": 1, "ll_1221": 2, "ll_1331": 2, "ll_2332": 2},
}
# These have one operator in SMEFiT whatever its flavour assumption. Its OWWW has the other sign.
_SMEFIT: dict[str, dict[str, float]] = {"C_W": {"OWWW": -1}, "C_HWB": {"OpWB": 1}, "C_HD": {"OpD": 1}}


def hepdata(result: FitResult, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
    """Write a HEPData submission: values, errors, intervals, correlations and scans, with the result's own file.

    Args:
        result: that of a fit or a combination, saved or not.
        folder: it is made if it does not exist. Its files may exist only with ``overwrite``.
    """
    _check(result)
    if result.calibrated:
        raise ValueError("Cannot export a calibrated mass, since the intervals and the likelihood are the raw one's.")
    energies = sorted({channel.settings["model"]["sqrt_s"] for channel in result.channels})
    keywords = [{"name": "reactions", "values": ["E+ E- --> W+ W-"]}, {"name": "cmenergies", "values": energies}]
    resource = {"description": "The whole result, for wzfit.read_result and wzfit.combine", "location": "result.json"}
    documents: list[dict[str, Any]] = [{"comment": _description(result), "additional_resources": [resource]}]
    files = {"result.json": json.dumps(result.to_dict(), indent=1)}
    for number, (name, description, table) in enumerate(_tables(result), 1):
        documents.append(
            {"name": name, "description": description, "keywords": keywords, "data_file": f"table_{number}.yaml"}
        )
        files[f"table_{number}.yaml"] = _yaml(table)
    _write(folder, files | {"submission.yaml": "---\n".join(map(_yaml, documents))}, overwrite)


def wcxf(result: FitResult, path: str | os.PathLike[str], scale: float = M_W, overwrite: bool = False) -> None:
    """Write the best fit of the Warsaw coefficients as a WCxf file, in GeV⁻². That format holds no errors.

    Args:
        result: that of a fit or a combination, saved or not. Coefficients that were held are written too.
        path: a JSON or YAML file, by its suffix. It may exist only with ``overwrite``.
        scale: the renormalisation scale to state, in GeV. wzfit's coefficients do not run.
    """
    _check(result)
    if not 0 < scale < math.inf:
        raise ValueError(f"scale is a positive number of GeV, not {scale!r}.")
    if any(len(direction) > 1 for direction in result.flat_directions):
        raise ValueError("This fit has flat directions, and so no single best point. Float fewer, or give a prior.")
    point = _held_couplings(result) | {n: f.value for n, f in result.parameters.items() if n in COUPLING_NAMES}
    if strangers := [name for name in point if name not in _WCXF]:
        raise ValueError(f"WCxf has no {strangers[0]}. Use only the Warsaw coefficients: {', '.join(_WCXF)}.")
    if not point.keys() & result.floating:
        raise ValueError(f"This result measures no Warsaw coefficient. Float some of {', '.join(_WCXF)}.")
    values = {theirs: x * factor * _PER_TEV2 for name, x in point.items() for theirs, factor in _WCXF[name].items()}
    content = {"eft": "SMEFT", "basis": "Warsaw", "scale": float(scale), "values": values}
    content["metadata"] = {"description": f"Best fit in the M_W scheme. {_description(result)}"}
    with writing(path, overwrite) as draft:
        is_yaml = Path(path).suffix.lower() in (".yaml", ".yml")
        draft.write_text(_yaml(content) if is_yaml else json.dumps(content, indent=1), encoding="utf-8")


def smefit(
    result: FitResult,
    folder: str | os.PathLike[str],
    name: str = "wzfit",
    operators: Mapping[str, str] | None = None,
    overwrite: bool = False,
) -> None:
    """Write a data set for SMEFiT, with one datum for each measured coefficient or sum of them.

    Args:
        result: one whose likelihood is close to a Gaussian, and in which only couplings are measured.
        folder: it gets the data as NAME.yaml and the theory as NAME.json, which may exist only with ``overwrite``.
        name: that of the data set.
        operators: SMEFiT's operator for each coefficient other than C_W, C_HWB and C_HD, such as {"C_Hl1": "Opl1"}.
            wzfit's coefficients are the same for all generations, so the run card must tie the others to it.
    """
    _check(result)
    if not re.fullmatch(r"[\w.+-]+", name):
        raise ValueError(f"The name of a data set has only letters, digits and _.+-, unlike {name!r}.")
    known, measured = _SMEFIT | {ours: {theirs: 1.0} for ours, theirs in (operators or {}).items()}, result.floating
    if wrong := [own for own in operators or () if own in _SMEFIT or own not in _WCXF]:
        raise ValueError(
            f"operators names {wrong[0]}, but is only for Warsaw coefficients other than {', '.join(_SMEFIT)}."
        )
    sums = [result.measured_sums.get(own, {own: 1.0}) for own in measured]
    involved = list(dict.fromkeys(coupling for weights in sums for coupling in weights))
    if strangers := [own for own in involved if own not in _WCXF]:
        raise ValueError(f"SMEFiT takes Warsaw coefficients, and this result also measures {strangers[0]}.")
    if held := _held_couplings(result):
        raise ValueError(f"SMEFiT takes all other coefficients as zero, but this fit held {', '.join(held)} elsewhere.")
    if unnamed := [own for own in involved if own not in known]:
        raise ValueError(
            f"Which of SMEFiT's operators stands for {unnamed[0]} depends on its run card. Name it in operators, or "
            f"with --operator {unnamed[0]}=NAME."
        )
    _check_gaussian(result)
    n, positions = len(measured), [list(result.parameters).index(own) for own in measured]
    data = {
        "dataset_name": name,
        "description": _description(result),
        "num_data": n,
        "num_sys": n,
        "data_central": [result.parameters[own].value for own in measured],
        "statistical_error": [0.0] * n,
        "systematics": np.linalg.cholesky(result.covariance[np.ix_(positions, positions)]).T.tolist(),
        "sys_names": ["CORR"] * n,
        "sys_type": ["ADD"] * n,
    }
    slopes: dict[str, list[float]] = {}
    for i, weights in enumerate(sums):
        for own, weight in weights.items():
            for theirs, factor in known[own].items():
                slopes.setdefault(theirs, [0.0] * n)[i] += weight * factor
    errors = np.array([result.parameters[own].theory_error for own in measured])
    theory_covariance = result.correlation[np.ix_(positions, positions)] * np.outer(errors, errors)
    theory = {"best_sm": [0.0] * n, "scales": [M_W] * n, "theory_cov": theory_covariance.tolist()}
    theory_text = json.dumps(theory | {"LO": {"SM": [0.0] * n, **slopes}}, indent=1)
    _write(folder, {f"{name}.yaml": _yaml(data), f"{name}.json": theory_text}, overwrite)


def _check(result: FitResult) -> None:
    if not isinstance(result, FitResult):
        raise TypeError(f"An export needs a result of wzfit.fit, combine or read_result, not {type(result).__name__}.")
    if not result.valid:
        raise ValueError(f"Cannot export a fit that is not valid: {result.status}.")
    if result.blinding:
        raise ValueError(
            "Cannot export a blinded result, which others would take for a measurement. Fit without blind."
        )
    if result.needs_calibration:
        raise ValueError("Cannot export a raw value that needs a calibration. Fit with a simulation.")


def _check_gaussian(result: FitResult) -> None:
    for name in result.floating:
        fitted = result.parameters[name]
        ends = (np.ravel(fitted.regions[95]) - fitted.value) / fitted.total_error
        if result.other_minima or len(ends) != 2 or abs(ends - [-1.96, 1.96]).max() > _MOST_ASYMMETRY:
            raise ValueError(
                f"The likelihood of {name} is too far from a Gaussian for its covariance to stand for it. Fit with "
                'coupling_order="linear", or hand over the saved result.'
            )


def _held_couplings(result: FitResult) -> dict[str, float]:
    fitted = set(map(physics_of, result.parameters))
    first, *others = (
        {name: x for name, x in channel.settings["model"]["couplings"].items() if x and name not in fitted}
        for channel in result.channels
    )
    if any(other != first for other in others):
        raise ValueError("The channels of this result hold the couplings at different values.")
    return first


def _description(result: FitResult) -> str:
    inputs = result.inputs
    conventions = ", ".join(
        f"{n} = {inputs[n]}" for n in ("width_convention", "coupling_scheme", "coupling_order") if n in inputs
    )
    held = "".join(f", {name} = {value:g}" for name, value in _held_couplings(result).items())
    return f"Fit of {result.n_used} events of e+ e- -> four fermions with wzfit {__version__}; {conventions}{held}."


def _tables(result: FitResult) -> Iterator[_Table]:
    names = result.floating
    yield (
        "Measured values",
        "The best fit. Its errors come from the curvature of the likelihood; see also the intervals.",
        _table(
            [_column("Parameter", list(map(_with_unit, names)))],
            [_column("Value", []) | {"values": [_measured(result, n) for n in names]}],
        ),
    )
    pieces = [
        (n, level, *ends) for n in names for level, region in result.parameters[n].regions.items() for ends in region
    ]
    parameter, level, lower, upper = zip(*pieces, strict=True)
    ends = [
        _column(f"{side} end", [x if math.isfinite(x) else "-" for x in own])
        for side, own in (("Lower", lower), ("Upper", upper))
    ]
    yield (
        "Confidence intervals",
        "From the profile likelihood, with the systematic errors but not that of theory. A region may be split.",
        _table([_column("Parameter", list(map(_with_unit, parameter))), _column("Confidence level", level, "%")], ends),
    )
    if len(names) > 1:
        order = list(result.parameters)
        cells = [(a, b, float(result.correlation[order.index(a), order.index(b)])) for a in names for b in names]
        first, second, correlations = zip(*cells, strict=True)
        yield (
            "Correlations",
            "The correlations of the total errors, without that of theory.",
            _table(
                [_column("First parameter", first), _column("Second parameter", second)],
                [_column("Correlation", correlations)],
            ),
        )
    for name in names if result.live_profile or not result.kept.missing else ():
        curve = result.scan(name, 41)
        yield (
            f"Likelihood of {name}",
            f"The profile likelihood of {name}, with the systematic errors.",
            _table(
                [_column(_with_unit(name), curve.points.tolist())],
                [_column("-2 Delta ln L", (-2 * curve.log_likelihood).tolist())],
            ),
        )


def _measured(result: FitResult, name: str) -> dict[str, Any]:
    fitted = result.parameters[name]
    sizes = {"stat": fitted.error} | {f"sys,{n}": shift.shifts[name] for n, shift in result.systematics.items()}
    sizes |= {"numerical": fitted.numerical_error, "theory": fitted.theory_error}
    return {"value": fitted.value, "errors": [{"symerror": x, "label": label} for label, x in sizes.items() if x]}


def _with_unit(name: str) -> str:
    if physics_of(name) in (*_WCXF, "cWWW", "cW", "cB"):
        return f"{name} [TeV^-2]"
    return f"{name} [GeV]" if name in (*PEAK, "sqrt_s") else name


def _column(name: str, values: Sequence[Any], units: str | None = None) -> dict[str, Any]:
    return {"header": {"name": name, **({"units": units} if units else {})}, "values": [{"value": x} for x in values]}


def _table(independent: list[dict[str, Any]], dependent: list[dict[str, Any]]) -> dict[str, Any]:
    return {"independent_variables": independent, "dependent_variables": dependent}


def _yaml(content: Mapping[str, Any]) -> str:
    """The way through JSON leaves plain numbers, and no two entries that YAML would write as aliases."""
    return yaml.safe_dump(json.loads(json.dumps(content)), sort_keys=False)


def _write(folder: str | os.PathLike[str], files: Mapping[str, str], overwrite: bool) -> None:
    Path(folder).mkdir(exist_ok=True)
    for path in [check_output(Path(folder, name), overwrite) for name in files]:
        with writing(path, overwrite) as draft:
            draft.write_text(files[path.name], encoding="utf-8")
