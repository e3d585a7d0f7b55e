"""The header that wzfit writes into its Les Houches files: the settings of a model, as JSON."""

from __future__ import annotations

import html
import json
import math
import re
from collections.abc import Mapping
from typing import Any

FORMAT_VERSION = "2"
_ABOUT_THE_RUN = {"final_state", "sqrt_s", "seed", "wzfit", "version", "format", "format_version", "accuracy"}
_ABOUT_THE_MEASUREMENT = {
    "variables", "fold", "detector", "lepton_energy_scale", "hadronic_energy_scale", "jet_mass_scale", "tau_ratio",
    "max_cos_photon", "fsr", "dressing_cone",
}  # fmt: skip
_FUNCTIONS = ("selection", "efficiency")
_POLARISATIONS = ("polarisation_electron", "polarisation_positron")
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null", "inf": "Infinity"}


def header_text(settings: Mapping[str, Any]) -> str:
    """Write text that is valid JSON and XML: infinity is a number too large to hold, and markup is escaped."""
    text = json.dumps(dict(settings), indent=1, default=_plain)
    text = re.sub(r'("(?:\\.|[^"\\])*")|Infinity', lambda found: found[1] or "1e999", text)
    text = re.sub("[<>&]", lambda found: f"\\u{ord(found[0]):04x}", text)
    return f'<wzfit format="{FORMAT_VERSION}">\n{text}\n</wzfit>\n'


def read_own_header(attributes: str, text: str) -> tuple[dict[str, Any], dict[str, Any], list[str]]:
    """Return the generator's inputs, what a fit must use, and what no file can hold."""
    version = found[1] if (found := re.search(r"""format=["']([^"']*)""", attributes)) else None
    if version not in ("1", FORMAT_VERSION):
        raise ValueError(f"the header has wzfit's format {version}, and this version reads 1 and 2. Upgrade wzfit.")
    try:
        settings = json.loads(html.unescape(text) if version == "1" else text)
        if version == "1":  # That format is older than the one-loop correction.
            settings = {name: _from_python_text(value) for name, value in settings.items()} | {"one_loop": False}
        return _sorted_out(settings)
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"the <wzfit> block of the header is damaged ({error}).") from error


def _sorted_out(settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any], list[str]]:
    excluded = _ABOUT_THE_RUN | _ABOUT_THE_MEASUREMENT
    inputs = {name: value for name, value in settings.items() if name not in excluded and value is not None}
    functions = [
        f"{name} = {inputs.pop(name)} (give the fit the same function)" for name in _FUNCTIONS if name in inputs
    ]
    stated: dict[str, Any] = {name: float(inputs.pop(name)) for name in _POLARISATIONS if name in inputs}
    if cuts := inputs.pop("cuts", None):
        stated["cuts"] = {name: (_limit(low, -math.inf), _limit(up, math.inf)) for name, (low, up) in cuts.items()}
    if (limit := inputs.pop("max_cos_electron", 1)) < 1:
        stated["max_cos_electron"] = limit
    if inputs.get("isr") is False:
        stated["isr"] = False
    beams = {name: value for name, value in inputs.items() if name.startswith("beam")}
    stated |= beams if any(beams.values()) else {}  # These are the spread and the spectrum.
    couplings = inputs.pop("couplings", {})
    return inputs | couplings, stated, functions


def _limit(value: float | None, default: float) -> float:
    return default if value is None else float(value)


def _from_python_text(value: Any) -> Any:
    """Format 1 has ``str`` of all but floats. Dictionaries, booleans and None differ from JSON only in spelling."""
    if not (isinstance(value, str) and (value.startswith("{") or value in _PYTHON_WORDS)):
        return value
    return json.loads(
        re.sub(r"\b(True|False|None|inf)\b", lambda word: _PYTHON_WORDS[word[0]], value).replace("'", '"')
    )


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"A header holds what JSON can hold, not a {type(value).__name__}.")
