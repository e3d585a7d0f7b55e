"""Matrix-element fits of the W mass, width and triple gauge couplings in e⁺e⁻ → four fermions."""

from __future__ import annotations

import importlib
from pathlib import Path
from typing import Any

__version__ = "0.4.0"

EXAMPLE = Path(__file__).parent / "data" / "madgraph_cc03_190.lhe.gz"  # 1,600 MadGraph events at 190 GeV

# Imported on first use, so that `wzfit --help` and the readers do not wait for TensorFlow.
_HOMES = {
    "Analysis": "analysis.analysis",
    "AsymptoticCalculator": "zfit_bridge.asimov",
    "Background": "analysis.sample",
    "Sample": "analysis.sample",
    "Simulation": "simulation.source",
    "learn": "simulation.learning",
    "read_learned": "simulation.file",
    "read_by_energy": "selection.reading",
    "select": "selection",
    "from_zfit": "zfit_bridge.results",
    "read_analysis": "cli.analysis_file",
    "read_result": "analysis.result",
    "report": "output.report",
    "FourFermionPDF": "zfit_bridge.pdf",
    "Model": "model.model",
    "calibrate": "analysis.calibration",
    "read_calibration": "analysis.calibration",
    "reweighted": "analysis.reweighting",
    "cache": "storage.cache",
    "fit": "analysis.fit",
    "forecast": "studies.forecast",
    "generate": "studies.generate",
    "read": "selection.reading",
    "read_study": "studies.study",
    "running_on": "backend.batches",
    "to_data": "zfit_bridge.data",
    "toys": "studies.toys",
    "space": "zfit_bridge.spaces",
    "squared_amplitude": "physics.squared",
}
_MODULES = {"detector": "detector", "plot": "output.plot"}
__all__ = sorted(["EXAMPLE", *_HOMES, *_MODULES])


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"wzfit.{_MODULES[name]}")
    if name not in _HOMES:
        raise AttributeError(f"module 'wzfit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"wzfit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
