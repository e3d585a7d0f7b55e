"""A process as an experiment sees it: its beams, what is measured, and what is accepted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wzfit.backend.arrays import Array
from wzfit.detector import Detector
from wzfit.effects.base import Effect, JetPairs
from wzfit.effects.beams import Beams
from wzfit.effects.chain import Chain
from wzfit.effects.resolution import Resolution
from wzfit.physics.final_state import FinalState
from wzfit.physics.process import Process
from wzfit.physics.vectors import Vector
from wzfit.variables.acceptance import Acceptance, Box
from wzfit.variables.base import VariableSet
from wzfit.variables.observable import HADRONIC_ENERGY, Kind, Particle, find

_NEAR_THE_END = 0.02  # of an observable's range; a limit there cuts next to nothing of an energy


@dataclass(frozen=True)
class Measurement:
    """``effects`` are those after the collision, in the order in which they act."""

    process: Process
    beams: Beams
    variables: VariableSet
    acceptance: Acceptance
    fold: bool = True
    effects: tuple[Effect, ...] = ()

    def __post_init__(self) -> None:
        final_state = self.process.final_state
        if self.variables.roles(final_state) is None:
            raise ValueError(f"Variable set {self.variables.name} needs {self.variables.needs}, not '{final_state}'.")
        if self.acceptance.box:
            self.process.check_electron_cut(self.max_cos_electron)

    def check_effects_and_folding(self) -> None:
        """Raises now what ``parts`` and ``assignments`` would raise at their first use."""
        _ = self.parts, self.assignments

    @property
    def label(self) -> str:
        return f"{self.process.final_state} at {self.beams.rough_sqrt_s} GeV"

    @cached_property
    def roles(self) -> tuple[int, ...]:
        roles = self.variables.roles(self.process.final_state)
        assert roles is not None
        return roles

    @cached_property
    def chain(self) -> Chain:
        return Chain(self.variables.typed, self.effects)

    @property
    def integrated_beams(self) -> Beams:
        """As an event's integral treats them. An effect on the momenta needs to know what ISR alone has taken."""
        return self.beams if self.chain.on_momenta else self.beams.merged

    @cached_property
    def parts(self) -> list[tuple[float, Measurement]]:
        """The measurements that add up to this one, each with its factor. In a part, every event has every effect."""
        parts = [(1.0, self)]
        for effect in self.effects:
            parts = [(a * b, part) for a, whole in parts for b, part in effect.parts(whole)]
        return parts

    def without(self, kind: type) -> Measurement:
        """Without the effects of this class."""
        return replace(self, effects=tuple(effect for effect in self.effects if not isinstance(effect, kind)))

    @property
    def detector(self) -> Detector:
        return next((effect.responses for effect in self.effects if isinstance(effect, Resolution)), Detector())

    @property
    def is_smooth(self) -> bool:
        """Whether an event's density is smooth in √s and the scales. In set 1b, E_h must be 1 GeV wide for that."""
        return HADRONIC_ENERGY not in self.variables.typed or not Resolution(detector=self.detector).has_core

    @property
    def jet_pairs(self) -> JetPairs:
        order, jets = self.process.pair_order, self.process.final_state.jets
        return [tuple(map(self.roles.index, pair)) for pair in (order[:2], order[2:]) if set(pair) <= set(jets)]

    @cached_property
    def conjugate(self) -> Measurement | None:
        """For a positive lepton and two jets: the negative lepton's channel, where CP makes it the mirror image.

        Both charges then share their kernels and, under the same cuts, their normalisation.
        """
        process, acceptance = self.process, self.acceptance
        particles = process.final_state.particles
        if not (self.fold and self.variables.has_lepton_and_jets and particles[self.roles[0]] < 0):
            return None
        if acceptance.selection or acceptance.efficiency or not process.conserves_cp:
            return None
        quarks = sorted((-particles[role] for role in self.roles[2:]), reverse=True)
        final_state = FinalState((*(-particles[role] for role in self.roles[:2]), *quarks))
        limits = zip(self.variables.typed, acceptance.box, strict=False)  # the box may be empty
        box = tuple((-upper, -lower) if o.kind is Kind.COSINE else (lower, upper) for o, (lower, upper) in limits)
        return replace(self.within(box), process=process.mirrored(final_state), beams=self.beams.mirrored)

    def mirrored(self, rows: np.ndarray) -> np.ndarray:
        """(n, observables) reflected along the beams, which is a space inversion and half a turn about them."""
        return rows * [-1 if observable.kind is Kind.COSINE else 1 for observable in self.variables.typed]

    @cached_property
    def assignments(self) -> list[tuple[int, ...]]:
        """The permutations of the final state's positions that the density is averaged over."""
        return self.variables.assignments(self.process.final_state) if self.fold else [(0, 1, 2, 3)]

    @property
    def max_cos_electron(self) -> float:
        """How near its own beam an accepted electron or positron can come."""
        box = dict(zip(self.variables.typed, self.acceptance.box, strict=False))
        limits = {cosine.role: box[cosine] for cosine in find(box, Kind.COSINE, Particle.LEPTON)}
        nearest = 0.0
        for position in self.process.forward_electrons:
            lower, upper = limits.get(self.roles.index(position), (-1.0, 1.0))
            nearest = max(nearest, upper if self.process.final_state.particles[position] > 0 else -lower)
        return min(nearest, self.process.max_cos_electron)

    @property
    def accepts_everything(self) -> bool:
        whole = tuple(self.variables.limits(self.beams.sqrt_s).values())
        exact = self.chain.stays_in_range and not (self.beams.spectrum or self.chain.rescalings)
        return exact and self.acceptance == Acceptance(self.variables.observables, whole)

    @property
    def accepts_nearly_everything(self) -> bool:
        """Unlike ``accepts_everything``, this outlasts a small change of √s or of a scale."""
        acceptance = self.acceptance
        if self.beams.spectrum or not self.chain.stays_in_range or acceptance.selection or acceptance.efficiency:
            return False
        for observable, (lower, upper) in zip(self.variables.typed, acceptance.box, strict=True):
            least, most = observable.limits(self.beams.sqrt_s)
            if lower > least or upper < most * (1 - _NEAR_THE_END * (observable.kind is Kind.ENERGY)):
                return False
        return True

    @cached_property
    def without_acceptance(self) -> Measurement:
        """All that an event's integral depends on."""
        return replace(self, acceptance=Acceptance((), ()))

    def within(self, box: Box) -> Measurement:
        return replace(self, acceptance=replace(self.acceptance, box=box))

    def measure(self, momenta: Sequence[Vector]) -> list[Array]:
        """The observables of momenta in the order of the final state."""
        return self.variables.measure([momenta[position] for position in self.roles])

    def relabelled(self, observables: Sequence[Array], assignment: Sequence[int]) -> list[Array]:
        """The observables after each position i has been given the jet of position ``assignment[i]``."""
        return self.variables.relabelled(observables, [self.roles.index(assignment[i]) for i in self.roles])

    def acceptance_by_assignment(self, observables: Sequence[np.ndarray]) -> np.ndarray:
        return np.array([self.acceptance.weight(self.relabelled(observables, a)) for a in self.assignments])

    def check_symmetry(self) -> None:
        """Refuse to fold an acceptance that tells the jets apart: it would shift M_W."""
        if len(self.assignments) == 1:
            return
        weights = self.acceptance_by_assignment(self.acceptance.probe())
        if not np.allclose(weights, weights[0], atol=1e-6):
            raise ValueError(
                "A folded density needs an acceptance that is symmetric in the jets, but the limits, selection or "
                "efficiency change when jets are swapped. Cut all jets alike (cos_j=), or pass fold=False."
            )
