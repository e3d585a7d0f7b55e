"""Matrix-element fits of the W mass, width and triple gauge couplings in e⁺e⁻ → four fermions."""

from __future__ import annotations

import importlib
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that `wzfit --help` and the readers do not wait for TensorFlow.
_HOMES = {
    "FourFermionPDF": "pdf",
    "Model": "analyser.model",
    "cache": "analyser.store",
    "fit": "analysis.fit",
    "forecast": "analysis.forecast",
    "generate": "analysis.generate",
    "read": "events",
    "read_study": "analysis.study",
    "running_on": "analyser.batches",
    "toys": "analysis.toys",
    "space": "pdf",
    "squared_amplitude": "physics.squared",
}
__all__ = sorted([*_HOMES, "plot"])


def __getattr__(name: str) -> Any:
    if name == "plot":
        return importlib.import_module("wzfit.analysis.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'wzfit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"wzfit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
