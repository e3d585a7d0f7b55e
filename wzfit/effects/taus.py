"""Electrons and muons from the decay of a tau, which look like those of the W itself.

The lepton keeps the tau's direction and a fraction z of its energy, with the density 4(1 - z³)/3 of a left-handed tau.
That is the V-A spectrum of a polarised tau (Tsai, Phys. Rev. D4 (1971) 2821), boosted along its flight.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from wzfit.backend.arrays import Array, maximum
from wzfit.effects.base import Columns, Smearing, Undone, Uniforms, check_range
from wzfit.physics.final_state import ELECTRON, MUON, TAU, FinalState, is_charged_lepton, is_quark, partner
from wzfit.physics.vectors import Vector
from wzfit.variables.base import VariableSet
from wzfit.variables.observable import Kind, Observable, Particle, find

if TYPE_CHECKING:
    from wzfit.effects.measurement import Measurement


@dataclass(frozen=True, kw_only=True)
class Taus(Smearing):
    """tau_ratio: the events whose electron or muon comes from a tau, over those where it comes from the W."""

    tau_ratio: float = 0.0

    needs = "Tau decays (tau_ratio) can join an electron or muon channel in set 1a or 1b only."
    stays_in_range = True

    def __post_init__(self) -> None:
        check_range("tau_ratio", self.tau_ratio, 0, 1, "τ → ℓνν gives about 0.176, a 15% share.")

    def applies(self, final_state: FinalState, variables: VariableSet) -> bool:
        return variables.has_lepton_and_jets and bool({ELECTRON, MUON} & set(map(abs, final_state.particles)))

    def parts(self, measurement: Measurement) -> list[tuple[float, Measurement]]:
        """The events with a tau have its diagrams, but the cut on electrons holds for their electron too."""
        process, with_taus = measurement.process, measurement
        if process.final_state.has_electron and measurement.acceptance.box:
            (cosine,) = find(measurement.variables.typed, Kind.COSINE, Particle.LEPTON)
            box = dict(zip(measurement.variables.typed, measurement.acceptance.box, strict=True))
            (lower, upper), most = box[cosine], process.max_cos_electron
            with_taus = measurement.within(tuple((box | {cosine: (max(lower, -most), min(upper, most))}).values()))
        final_state = FinalState(tuple(map(_in_third_generation, process.final_state.particles)))
        with_taus = replace(with_taus, process=replace(process, final_state=final_state, max_cos_electron=1.0))
        return [(1.0, measurement.without(Taus)), (self.tau_ratio, with_taus)]

    @property
    def shape(self) -> Taus:
        return Taus()

    def dimensions(self, observables: Sequence[Observable]) -> int:
        return 1

    def effort(self, observables: Sequence[Observable]) -> dict[Kind, float]:
        return {Kind.ENERGY: 2}

    def broadening(self, observables: Sequence[Observable]) -> float:
        return 2.0

    def act(self, columns: Columns, momenta: Sequence[Vector], u: Uniforms) -> tuple[Columns, Array]:
        (energy,), z = find(columns, Kind.ENERGY, Particle.LEPTON), np.linspace(0, 1, 4097)
        return columns | {energy: columns[energy] * np.interp(next(u), (4 * z - z**4) / 3, z)}, 1.0

    def undo(self, columns: Columns, beam_energy: Array, u: Uniforms) -> Undone:
        (energy,) = find(columns, Kind.ENERGY, Particle.LEPTON)
        room = maximum(beam_energy - columns[energy], 0.0)
        of_tau = maximum(columns[energy] + room * next(u), 1e-9)
        return Undone(columns | {energy: of_tau}, room * 4 / 3 * (1 - (columns[energy] / of_tau) ** 3) / of_tau)


def _in_third_generation(pdg: int) -> int:
    return pdg if is_quark(pdg) else (TAU if is_charged_lepton(pdg) else partner(TAU)) * (1 if pdg > 0 else -1)
