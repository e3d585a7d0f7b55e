"""Matrix-element fits of the W mass, width and triple gauge couplings in e⁺e⁻ → four fermions."""

from __future__ import annotations

import importlib
from pathlib import Path
from typing import Any

__version__ = "0.4.0"

EXAMPLE = Path(__file__).parent / "data" / "madgraph_cc03_190.lhe.gz"  # 1,600 MadGraph events at 190 GeV

# Imported on first use, so that `wzfit --help` and the readers do not wait for TensorFlow.
_HOMES = {
    "Analysis": "inference.analysis",
    "AsymptoticCalculator": "inference.asimov",
    "Background": "inference.sample",
    "Sample": "inference.sample",
    "Simulation": "simulation.source",
    "learn": "simulation.learning",
    "read_learned": "simulation.file",
    "read_by_energy": "events",
    "select": "events.reconstruction",
    "from_zfit": "inference.zfit_import",
    "read_analysis": "cli.analysis_file",
    "read_result": "inference.result",
    "report": "inference.report",
    "FourFermionPDF": "model.pdf",
    "Model": "model.model",
    "calibrate": "inference.calibration",
    "read_calibration": "inference.calibration",
    "reweighted": "inference.reweighting",
    "cache": "storage.cache",
    "fit": "inference.fit",
    "forecast": "inference.forecast",
    "generate": "inference.generate",
    "read": "events",
    "read_study": "inference.study",
    "running_on": "backend.batches",
    "to_data": "model.zfit_data",
    "toys": "inference.toys",
    "space": "model.spaces",
    "squared_amplitude": "physics.squared",
}
_MODULES = {"detector": "detector", "plot": "inference.plot"}
__all__ = sorted(["EXAMPLE", *_HOMES, *_MODULES])


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"wzfit.{_MODULES[name]}")
    if name not in _HOMES:
        raise AttributeError(f"module 'wzfit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"wzfit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
