"""The canonical form of settings, which results, studies, calibrations and LHE headers all store and compare."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from wzfit.detector import Detector
from wzfit.model.model import Model
from wzfit.physics.final_state import FinalState
from wzfit.storage.formats import plain


def settings_of(model: Model) -> dict[str, Any]:
    """Return ``model.describe()``, and a sum over its acceptance, which changes when a user's function does."""
    acceptance = model.density().measurement.acceptance
    probe = acceptance.weight(acceptance.probe())
    checksum = probe @ np.linspace(1, 2, len(probe))
    return plain(model.describe() | {"acceptance_checksum": f"{checksum:.9g}"})


def model_from(settings: Mapping[str, Any]) -> Model:
    options = Model.completed(dict(settings))
    options.pop("acceptance_checksum", None)
    if functions := [options[name] for name in ("selection", "efficiency") if options[name]]:
        raise ValueError(f"This model had the function {functions[0]}, which a file does not hold. See its settings.")
    return Model.of(**options | {"detector": Detector.described(options["detector"] or {})})


def not_default(settings: Mapping[str, Any]) -> dict[str, Any]:
    defaults = _defaults() | {"one_loop": not settings.get("tree_level")}
    return {name: value for name, value in settings.items() if value != defaults.get(name, value)}


def differences(stored: Any, asked: Any) -> list[str]:
    """Say in words how two records of settings differ. An earlier version's model first gets the options it lacks."""
    return _differences(_comparable(plain(stored)), _comparable(plain(asked)), "")


def _is_model(record: dict[str, Any]) -> bool:
    return {"final_state", "sqrt_s", "diagrams"} <= record.keys()


def _comparable(record: Any, width_varies: bool = False, rate_counts: bool = False) -> Any:
    """Make ``fixed_branching`` explicit in each model where it changes the likelihood, and drop it from the others.

    It multiplies the rate of a W pair whose width is not the standard one. That rate counts only in a channel with a
    luminosity, or with a background whose size is a cross-section.
    """
    if isinstance(record, list):
        return [_comparable(item, width_varies, rate_counts) for item in record]
    if not isinstance(record, dict):
        return record
    if _is_model(record):
        has_own_width = width_varies or record.get("gamma_w") or record.get("width_convention") == "running"
        matters = rate_counts and has_own_width and FinalState.parse(record["final_state"]).w_order
        return record | {"fixed_branching": record.get("fixed_branching", False) if matters else None}
    width_varies |= "gamma_w" in (record.get("floating") or ())
    backgrounds = record.get("backgrounds") or ()
    rate_counts |= bool(record.get("luminosity")) or any(one.get("unit") != "events" for one in backgrounds)
    return {key: _comparable(value, width_varies, rate_counts) for key, value in record.items()}


def _differences(stored: Any, asked: Any, name: str) -> list[str]:
    if isinstance(stored, dict) and isinstance(asked, dict):
        if _is_model(stored):
            stored = {key: x for key, x in plain(Model.completed(stored)).items() if key in stored or key in asked}
        return [d for key in stored | asked for d in _differences(stored.get(key), asked.get(key), f"{name} {key}")]
    if isinstance(stored, list) and isinstance(asked, list) and len(stored) == len(asked) and _are_records(stored):
        return [
            d for i, pair in enumerate(zip(stored, asked, strict=True), 1) for d in _differences(*pair, f"{name} {i}")
        ]
    return [] if stored == asked else [f"{name.strip()} is {_short(stored)} there and {_short(asked)} here"]


@cache
def _defaults() -> dict[str, Any]:
    """Return the defaults of the options that do not follow from the channel."""
    defaults = plain(Model("mu- vm~ j j", 190.0).describe())
    return {k: x for k, x in defaults.items() if k not in ("final_state", "sqrt_s", "variables", "max_cos_electron")}


def _are_records(items: list[Any]) -> bool:
    return all(isinstance(item, dict) for item in items)


def _short(value: Any) -> str:
    return "given" if isinstance(value, dict) and len(str(value)) > 200 else "absent" if value is None else str(value)
