"""A detector's transfer functions, as they act on the observables of a variable set.

That of the hadronic energy is split in two. Its core is integrated as set 1b, around the measured value. Its tail is a
smooth factor on the integral of set 1a. A wide function has no core, and a narrow one no tail. The long tail of one
lepton's energy is an integral of its own too, since only a few events need many nodes there.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from wzfit.backend.arrays import Array, arctan, where
from wzfit.backend.kernels import materialised
from wzfit.detector import Detector
from wzfit.detector.transfer import DirectionTransfer, EnergyTransfer, direction_transfer, energy_transfer
from wzfit.effects.base import DERIVED, Columns, Factor, Smearing, Undone, Uniforms
from wzfit.physics.final_state import FinalState
from wzfit.physics.vectors import Vector
from wzfit.variables.base import VariableSet
from wzfit.variables.observable import HADRONIC_ENERGY, Kind, Observable, Particle, find, jet_directions
from wzfit.variables.semileptonic import Semileptonic

_TYPICAL_JET_ENERGY = 38.0  # low, so that the draws are wide enough for most jets
_DILUTING_ANGLE = 0.013  # the width of a jet's direction that doubles the nodes needed
_CORE = 0.8  # GeV: the residual of E_h at which core and tail are equal


@dataclass(frozen=True, kw_only=True)
class Resolution(Smearing):
    """detector: transfer functions, as a ``wzfit.detector.Detector``, its file, or the name of a preset."""

    detector: Detector | str | None = None
    lepton_part: str = field(default="all", metadata=DERIVED)  # of its transfer function

    needs = "This detector has no response for any observable of this variable set."

    def __post_init__(self) -> None:
        object.__setattr__(self, "detector", Detector.of(self.detector) or None)

    def describe(self) -> dict[str, Any]:
        return {"detector": json.loads(json.dumps(self.responses.describe())) or None}

    @property
    def responses(self) -> Detector:
        return Detector.of(self.detector)

    def applies(self, final_state: FinalState, variables: VariableSet) -> bool:
        return self.dimensions(variables.typed) > 0

    def dimensions(self, observables: Sequence[Observable]) -> int:
        return len(self._energies(observables)) + 2 * len(self._jets(observables))

    def effort(self, observables: Sequence[Observable]) -> dict[Kind, float]:
        for_jets = {0: 1, 2: 1.5 if self.lepton_part == "tail" else 4, 4: 6}[len(self._jets(observables))]
        return {
            Kind.ENERGY: 2 if self._energies(observables) and self.lepton_part == "all" else 1,
            Kind.COSINE: for_jets,
        }

    def dilution(self, observables: Sequence[Observable]) -> float:
        if not (self._jets(observables) and self.responses.jet_direction):
            return 1.0
        return min(1 + float(self.responses.jet_direction.width(_TYPICAL_JET_ENERGY) / _DILUTING_ANGLE) ** 2, 5.0)

    def broadening(self, observables: Sequence[Observable]) -> float:
        return 2.0 if self._jets(observables) else 1.3 if self._energies(observables) else 1.0

    def act(self, columns: Columns, momenta: Sequence[Vector], u: Uniforms) -> tuple[Columns, Array]:
        columns, weight = dict(columns), 1.0
        for observable, energy in self._energies(columns).items():
            columns[observable], factor = energy.measured(columns[observable], next(u))
            weight = weight * factor
        for role, (cos, phi) in self._jets(columns).items():
            transfer = direction_transfer(self.responses.jet_direction)
            direction, chord, area = transfer.moved(columns[cos], columns[phi], momenta[role].e, next(u), next(u))
            columns[cos], columns[phi] = direction.cos_theta, direction.phi
            weight = weight * area * transfer.density(chord, momenta[role].e)
        return columns, weight

    def undo(self, columns: Columns, beam_energy: Array, u: Uniforms) -> Undone:
        true, weight = dict(columns), 1.0
        factors: list[Factor] = []
        for observable, energy in sorted(self._energies(columns).items(), key=lambda item: item[0] != HADRONIC_ENERGY):
            part = "all" if observable == HADRONIC_ENERGY else self.lepton_part
            true[observable], factor = energy.true(columns[observable], next(u), part)
            weight = weight * factor
            if observable == HADRONIC_ENERGY:
                weight = weight * self._core_share(columns[observable] - true[observable])
        for role, (cos, phi) in self._jets(columns).items():
            transfer = direction_transfer(self.responses.jet_direction)
            direction, chord, area = transfer.moved(columns[cos], columns[phi], _TYPICAL_JET_ENERGY, next(u), next(u))
            true[cos], true[phi] = direction.z, arctan(direction.y, direction.x)
            weight = weight * area
            factors.append(partial(_at_jet_energy, transfer, chord, role))
        return Undone(true, weight, tuple(factors))

    def pieces(self, variables: VariableSet, alone: bool) -> list[tuple[VariableSet, Smearing]]:
        pieces: list[tuple[VariableSet, Resolution]] = [(variables, self)]
        if HADRONIC_ENERGY in variables.typed:
            tail = Semileptonic(), _WithHadronicTail(detector=self.detector)
            pieces = pieces * self.has_core + [tail] * self._has_tail
        lepton = self.responses.lepton_energy
        is_split = variables.has_lepton_and_jets and lepton and energy_transfer(lepton).has_tail
        parts = ["core", "tail"] if is_split else ["all"]
        return [(own, replace(piece, lepton_part=part)) for own, piece in pieces for part in parts]

    @property
    def has_core(self) -> bool:
        near = np.linspace(-3, 3, 601)
        return not self.responses.hadronic_energy or bool(self._hadronic_density(near).max() > 0.4 / _CORE)

    @property
    def _has_tail(self) -> bool:
        far = np.geomspace(_CORE, 50, 50)
        return bool(self.responses.hadronic_energy and self._hadronic_density(np.append(far, -far)).max() > 1e-8)

    def _core_share(self, residual: Array) -> Array:
        if not self._has_tail:
            return 1.0
        square = residual * residual / _CORE**2
        return 1 / (1 + square * square) if self.has_core else 0.0

    def _hadronic_density(self, residual: Array, true: Array = 90.0) -> Array:
        return energy_transfer(self.responses.hadronic_energy).density(residual, true)

    def _energies(self, observables: Iterable[Observable]) -> dict[Observable, EnergyTransfer]:
        responses = {Particle.LEPTON: self.responses.lepton_energy, Particle.HADRONS: self.responses.hadronic_energy}
        return {
            observable: energy_transfer(response)
            for particle, response in responses.items()
            for observable in find(observables, Kind.ENERGY, particle)
            if response
        }

    def _jets(self, observables: Iterable[Observable]) -> dict[int, tuple[Observable, Observable]]:
        return jet_directions(observables) if self.responses.jet_direction else {}


class _WithHadronicTail(Resolution):
    """E_h is not drawn. It follows from the momenta, and the tail of its transfer function is their weight."""

    def undo(self, columns: Columns, beam_energy: Array, u: Uniforms) -> Undone:
        def tail(momenta: Sequence[Vector]) -> Array:
            true = sum(momenta[role].e for role in jet_directions(columns))
            residual = columns[HADRONIC_ENERGY] - true
            return where(true > 0, self._hadronic_density(residual, true), 0.0) * (1 - self._core_share(residual))

        undone = super().undo(columns, beam_energy, u)
        return undone._replace(factors=(*undone.factors, tail))

    def _energies(self, observables: Iterable[Observable]) -> dict[Observable, EnergyTransfer]:
        return super()._energies([observable for observable in observables if observable != HADRONIC_ENERGY])


def _at_jet_energy(transfer: DirectionTransfer, chord: Array, role: int, momenta: Sequence[Vector]) -> Array:
    return transfer.density(materialised(chord), momenta[role].e)
