"""What a set of measured variables has to say about itself."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from wzfit.backend.arrays import Array
from wzfit.physics.final_state import FinalState
from wzfit.physics.radiation import Span
from wzfit.physics.vectors import Vector
from wzfit.variables.observable import Kind, Observable, Particle, find, jet_directions

TUNED_ENERGIES = 161, 190, 240, 365
ByEnergy = tuple[Any, Any, Any, Any]


class Solution(NamedTuple):
    """Momenta in the order of the set's roles. Where ``exists`` is false, the rest may hold anything."""

    momenta: list[Vector]
    jacobian: Array  # dΦ per unit of each observable and of each free number, dΦ = δ⁴(P - Σp) Π d³p/2E
    exists: Array


class Peak(NamedTuple):
    """Where the pair masses resonate, as M² and MΓ. It guides the nodes and does not change an integral."""

    pole: Array
    width: Array
    in_jets: Vector | tuple[()] = ()  # photons that two jets hold, and that do not count in their pair's mass


class Nodes(NamedTuple):
    """The size of an event's integral at the default accuracy; see ``wzfit.integrate.rule``."""

    outer: ByEnergy  # pairs (x1, x2)
    inner: int  # values of the free numbers for each pair
    stride: ByEnergy  # one pair in so many gets amplitudes
    tolerance: ByEnergy  # the relative variance above which an event gets more nodes
    born: int  # values of the free numbers without ISR, at 190 GeV
    map_step: float  # in ln x, of the grid of ``wzfit.integrate.importance``
    map_rays: int
    map_inner: int


class VariableSet(ABC):
    """A change of variables between four momenta and (observables, free numbers in the unit cube)."""

    name: ClassVar[str]
    typed: ClassVar[tuple[Observable, ...]]
    observables: ClassVar[tuple[str, ...]]  # their names
    needs: ClassVar[str]  # the final states that it is for, in words
    nodes: ClassVar[Nodes]
    n_free: ClassVar[int]  # how many free numbers ``solve`` takes
    discrete: ClassVar[bool] = False  # the free number only picks one of ``nodes.inner`` solutions
    exact: ClassVar[bool] = False  # ``estimate`` is exact for the role pairs (0, 1) and (2, 3); the stride is 1
    normalisation_points: ClassVar[int] = 2**19  # more for a set that says less about M_W

    def __init_subclass__(cls) -> None:
        cls.observables = tuple(observable.name for observable in cls.typed)

    def __getitem__(self, name: str) -> Observable:
        return dict(zip(self.observables, self.typed, strict=True))[name]

    @property
    def has_lepton_and_jets(self) -> bool:
        """Then the roles are the lepton, the neutrino and two jets."""
        return bool(find(self.typed, Kind.ENERGY, Particle.LEPTON) and jet_directions(self.typed))

    @abstractmethod
    def roles(self, final_state: FinalState) -> tuple[int, ...] | None:
        """The position in ``final_state`` of each momentum that this set works with; None if it does not apply."""

    @abstractmethod
    def measure(self, momenta: Sequence[Vector]) -> list[Array]:
        """The observables of momenta in the order of the roles."""

    @abstractmethod
    def solve(self, observables: Sequence[Array], total: Vector, free: Sequence[Array], peak: Peak) -> Solution:
        """Momenta that have these observables and add up to ``total``, which lies along z."""

    def estimate(self, observables: Sequence[Array], total: Vector, peak: Peak) -> Array:
        """A rough, quick integral of the two Breit-Wigners over the free numbers; None to leave that to ``solve``."""
        return None

    def span(self, observables: Sequence[Array], total: Vector, radiated: Vector) -> Span | None:
        """The y for which ``total - y radiated`` has a solution, where the integral needs to know."""
        return None

    def assignments(self, final_state: FinalState) -> list[tuple[int, ...]]:
        """Every permutation of the four positions that moves jets only, starting with the identity."""
        jets = final_state.jets
        moves = (dict(zip(jets, moved, strict=True)) for moved in itertools.permutations(jets))
        return [tuple(move.get(i, i) for i in range(4)) for move in moves]

    def relabelled(self, observables: Sequence[Array], order: Sequence[int]) -> list[Array]:
        """The observables after role i has been given the jet of role ``order[i]``."""
        columns, jets = dict(zip(self.typed, observables, strict=True)), jet_directions(self.typed)
        moved = {to: columns[of] for role in jets for to, of in zip(jets[role], jets[order[role]], strict=True)}
        return list((columns | moved).values())

    def limits(self, sqrt_s: float) -> dict[str, tuple[float, float]]:
        """The whole range of each observable."""
        return {observable.name: observable.limits(sqrt_s) for observable in self.typed}

    def __reduce__(self) -> tuple[type[VariableSet], tuple[()]]:
        return type(self), ()

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other)

    def __hash__(self) -> int:
        return hash(self.name)


def direction_of(p: Vector) -> list[Array]:
    return [p.cos_theta, p.phi]
