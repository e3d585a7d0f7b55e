"""The table of every input that a fit can vary. A numeric option of ``Model`` becomes a parameter by one line here."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from wzfit.physics.couplings import COUPLING_NAMES
from wzfit.physics.electroweak import MASS_RANGE, WIDTH_RANGE
from wzfit.physics.smeft import WARSAW

MOST_STEPS = 40  # This is how far an interpolated input can move from its nominal value.


@dataclass(frozen=True)
class Step:
    """The distance between the values at which a density is integrated. A parabola must hold over two such steps."""

    absolute: float = 0.0
    relative: float = 0.0
    moves_edges: bool = False  # An input that moves the edges of phase space needs a density that is smooth there.

    def at(self, value: float) -> float:
        return self.absolute + self.relative * value


@dataclass(frozen=True)
class Input:
    """How a density depends on one input.

    An integral keeps its dependence on the "peak" parameters and the couplings as a series. An "interpolated" input
    needs further integrals, one ``step`` apart. A "yield" factor only multiplies the expected number of events.
    ``scale`` is roughly the error that a single event would leave.
    """

    kind: Literal["peak", "coupling", "interpolated", "yield"]
    scale: float = 1.0
    limits: tuple[float, float] = (-math.inf, math.inf)
    step: Step = Step()


_COUPLING_SCALES = {"cWWW": 300.0, "cW": 300.0, "cB": 1000.0} | dict.fromkeys(WARSAW, 16.0)

INPUTS: dict[str, Input] = {
    "m_w": Input("peak", 2.0, MASS_RANGE),
    "gamma_w": Input("peak", 4.0, WIDTH_RANGE),
    **{name: Input("coupling", _COUPLING_SCALES.get(name, 1.0)) for name in COUPLING_NAMES},
    # One step of each of the next four moves the W's peak by 0.2 GeV or less.
    "sqrt_s": Input("interpolated", step=Step(relative=0.0025, moves_edges=True)),
    "lepton_energy_scale": Input("interpolated", step=Step(0.0025, moves_edges=True)),
    "hadronic_energy_scale": Input("interpolated", step=Step(0.0025, moves_edges=True)),
    "jet_mass_scale": Input("interpolated", step=Step(0.05, moves_edges=True)),
    "polarisation_electron": Input("interpolated", step=Step(0.1)),
    "polarisation_positron": Input("interpolated", step=Step(0.1)),
    "beam_spread": Input("interpolated", step=Step(0.001)),
    "tau_ratio": Input("interpolated", step=Step(0.1)),
    "max_cos_photon": Input("interpolated", step=Step(0.002)),
    "isr_alpha": Input("interpolated", step=Step(relative=0.2)),
    "alpha_s": Input("interpolated", step=Step(0.02)),
    "m_z": Input("interpolated", step=Step(0.05)),
    "gamma_z": Input("interpolated", step=Step(0.2)),
    "luminosity": Input("yield", limits=(0.0, math.inf)),
    "efficiency": Input("yield", limits=(0.0, math.inf)),
}


def _of_kind(*kinds: str) -> tuple[str, ...]:
    return tuple(name for name, one in INPUTS.items() if one.kind in kinds)


# These are views of the table.
PEAK = _of_kind("peak")
PHYSICS = _of_kind("peak", "coupling")
YIELD_FACTORS = _of_kind("yield")
STEPS = {name: INPUTS[name].step for name in _of_kind("interpolated")}
