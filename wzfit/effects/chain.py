"""The effects after the collision, composed: forwards for a generated event, and backwards for an integral.

These are plain Python loops. They run while a kernel is traced, so the compiled code knows nothing of them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from wzfit.backend.arrays import Array
from wzfit.effects.base import Columns, Effect, JetPairs, MomentumEffect, Rescaling, Smearing, Undone, Uniforms
from wzfit.physics.vectors import Energies, Vector
from wzfit.variables.base import VariableSet
from wzfit.variables.observable import Kind, Observable


@dataclass(frozen=True)
class Chain:
    """The methods take and give one array for each of ``observables``, and momenta in the order of the roles."""

    observables: tuple[Observable, ...]
    effects: tuple[Effect, ...]

    @property
    def on_momenta(self) -> list[MomentumEffect]:
        return [effect for effect in self.effects if isinstance(effect, MomentumEffect)]

    @property
    def smearings(self) -> list[Smearing]:
        return [effect for effect in self.effects if isinstance(effect, Smearing)]

    @property
    def rescalings(self) -> list[Rescaling]:
        return [effect for effect in self.effects if isinstance(effect, Rescaling)]

    @property
    def dimensions(self) -> int:
        """How many uniform numbers the smearings take."""
        return sum(effect.dimensions(self.observables) for effect in self.smearings)

    @property
    def effort(self) -> float:
        """How many times as many nodes an event needs. Of the smearings of one kind, the widest decides."""
        efforts = [effect.effort(self.observables) for effect in self.smearings]
        return math.prod(max((effort.get(kind, 1) for effort in efforts), default=1) for kind in Kind)

    @property
    def stays_in_range(self) -> bool:
        return all(effect.stays_in_range for effect in self.smearings)

    @property
    def dilution(self) -> float:
        return max((effect.dilution(self.observables) for effect in self.smearings), default=1.0)

    @property
    def broadening(self) -> float:
        return max((effect.broadening(self.observables) for effect in self.smearings), default=1.0)

    def pieces(self, variables: VariableSet) -> list[tuple[VariableSet, Chain]]:
        """The integrals that add up to an event's density, each with the part of the chain that shapes its kernel."""
        pieces = [(variables, tuple(effect.shape for effect in self.on_momenta))]
        alone = len(self.smearings) == 1
        for effect in self.smearings:
            pieces = [
                (own, (*before, term.shape)) for given, before in pieces for own, term in effect.pieces(given, alone)
            ]
        return [(own, replace(self, effects=effects)) for own, effects in pieces]

    def with_radiation(self, momenta: list[Vector], radiated: Energies) -> list[Vector]:
        for effect in self.on_momenta:
            momenta = effect.act(momenta, effect.added(radiated))
        return momenta

    def seen_total(self, total: Vector, radiated: Energies) -> Vector:
        """The sum of the momenta ``with_radiation``."""
        return sum((effect.added(radiated) for effect in self.on_momenta), total)

    def without_radiation(self, momenta: list[Vector], radiated: Energies, exists: Array) -> tuple[list[Vector], Array]:
        for effect in reversed(self.on_momenta):
            momenta, possible = effect.undo(momenta, effect.added(radiated))
            exists = exists & possible
        return momenta, exists

    def smeared(self, values: Sequence[Array], momenta: Sequence[Vector], u: Uniforms) -> tuple[list[Array], Array]:
        columns, weight = self._named(values), 1.0
        for effect in self.smearings:
            columns, factor = effect.act(columns, momenta, u)
            weight = weight * factor
        return list(columns.values()), weight

    def unsmeared(self, values: Sequence[Array], beam_energy: Array, u: Uniforms) -> Undone:
        undone = Undone(self._named(values), 1.0)
        for effect in reversed(self.smearings):
            own = effect.undo(undone.columns, beam_energy, u)
            factors, in_jets = undone.factors + own.factors, own.in_jets or undone.in_jets
            undone = Undone(own.columns, undone.weight * own.weight, factors, in_jets)
        return undone

    def rescaled(self, values: Sequence[Array], pairs: JetPairs) -> list[Array]:
        columns = self._named(values)
        for effect in self.rescalings:
            columns = effect.act(columns, pairs)
        return list(columns.values())

    def unscaled(self, values: Sequence[Array], pairs: JetPairs) -> tuple[list[Array], Array]:
        """With the Jacobian."""
        columns, jacobian = self._named(values), 1.0
        for effect in reversed(self.rescalings):
            columns, own = effect.undo(columns, pairs)
            jacobian = jacobian * own
        return list(columns.values()), jacobian

    def _named(self, values: Sequence[Array]) -> Columns:
        return dict(zip(self.observables, values, strict=True))
