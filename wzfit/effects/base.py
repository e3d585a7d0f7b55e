"""What an effect has to say about itself. It subclasses the stage at which it acts, and overrides what it needs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import Field, dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from wzfit.backend.arrays import Array
from wzfit.physics.final_state import FinalState
from wzfit.physics.vectors import Energies, Vector
from wzfit.variables.base import VariableSet
from wzfit.variables.observable import Kind, Observable

if TYPE_CHECKING:
    from wzfit.effects.isr import ISR
    from wzfit.effects.measurement import Measurement

Columns = dict[Observable, Array]  # the values of events
Uniforms = Iterator[Array]  # an effect takes ``next`` once for each of its dimensions
Factor = Callable[[Sequence[Vector]], Array]  # of momenta in the order of the set's roles
Losses = tuple[Array, Array]  # the fractions of their energies that electron and positron have lost
JetPairs = Sequence[tuple[int, ...]]  # the roles of the two jets of each boson

DERIVED = {"derived": True}  # the metadata of a field that is no option


@dataclass(frozen=True, kw_only=True)
class Effect:
    """Its fields are options of ``Model``, and its docstring explains them there. The defaults switch it off."""

    needs: ClassVar[str] = ""  # the error where it does not apply; without one, it is left out there

    def __bool__(self) -> bool:
        return self != type(self)()

    def applies(self, final_state: FinalState, variables: VariableSet) -> bool:
        return True

    @classmethod
    def option_fields(cls) -> list[Field[Any]]:
        return [f for f in fields(cls) if f.metadata != DERIVED]

    @property
    def options(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in self.option_fields()}

    def describe(self) -> dict[str, Any]:
        """The options as JSON holds them."""
        return self.options

    def on(self, final_state: FinalState) -> Effect:
        """With the fields filled in that follow from the final state."""
        return self

    def parts(self, measurement: Measurement) -> list[tuple[float, Measurement]]:
        """If only some events have the effect: the measurements without and with it, and their factors."""
        return [(1.0, measurement)]

    @property
    def shape(self) -> Any:
        """Stands for all the settings that can share a compiled kernel."""
        return self


class BeamEffect(Effect, ABC):
    """Changes the beams' energies before they radiate. Generator and integral both draw it forwards."""

    dimensions: ClassVar[int]
    effort: ClassVar[float]  # how many times as many nodes an event needs
    is_broad: ClassVar[bool] = False  # it can move an event by more than the W's width

    @abstractmethod
    def numbers(self, sqrt_s: float) -> Any:
        """The arrays that ``act`` gets. A kernel takes them as arguments, so other values compile nothing."""

    @abstractmethod
    def act(self, energies: Energies, numbers: Any, u: Uniforms) -> Energies: ...

    @property
    def mirrored(self) -> BeamEffect:
        """With the two beams exchanged."""
        return self

    def merged_with(self, isr: ISR) -> BeamEffect:
        """The form for an integral whose nodes of ISR may stand for all of a beam's loss."""
        return self

    def weight(self, losses: Losses, numbers: Any) -> Array:
        """The factor by which that form multiplies the density of those losses."""
        return 1.0

    def isr_score(self, scores: Losses, losses: Losses, numbers: Any) -> Losses:
        """What it makes of ``StructureFunction.score`` of each beam."""
        return scores


class Reweighting(Effect, ABC):
    """Multiplies the rate of every final state that a W pair can give. It is part of the ``Process``."""

    @abstractmethod
    def factor(self, minus: Vector, plus: Vector, isr_score: Array | None) -> Array:
        """For the momenta of the W⁻ and the W⁺; see ``Points`` for the score."""


class MomentumEffect(Effect, ABC):
    """Adds radiation to the four momenta, which are in the order of the roles. It keeps the volume of phase space."""

    @abstractmethod
    def added(self, radiated: Energies) -> Vector:
        """What the four momenta gain, of the energies that the beams radiated."""

    @abstractmethod
    def act(self, momenta: Sequence[Vector], added: Vector) -> list[Vector]: ...

    @abstractmethod
    def undo(self, momenta: Sequence[Vector], added: Vector) -> tuple[list[Vector], Array]:
        """The momenta before, and whether there are such."""


class Undone(NamedTuple):
    """A draw of what the observables were before a smearing, with its weight in ∫ d(before) T(after | before)."""

    columns: Columns
    weight: Array
    factors: tuple[Factor, ...] = ()  # the parts of that weight which have to wait for the momenta
    in_jets: Vector | None = None  # what the two jets hold beside their quarks, because of this smearing


class Smearing(Effect, ABC):
    """Changes observables at random, by a transfer function T. It adds dimensions to each event's integral."""

    stays_in_range: ClassVar[bool] = False  # no observable leaves the range that it has without the smearing

    @abstractmethod
    def dimensions(self, observables: Sequence[Observable]) -> int: ...

    @abstractmethod
    def effort(self, observables: Sequence[Observable]) -> dict[Kind, float]:
        """How many times as many nodes an event needs, for each kind of observable that is smeared."""

    @abstractmethod
    def broadening(self, observables: Sequence[Observable]) -> float:
        """About how many times wider the W's peaks are in the measured observables."""

    @abstractmethod
    def act(self, columns: Columns, momenta: Sequence[Vector], u: Uniforms) -> tuple[Columns, Array]:
        """A draw of the observables afterwards, and a weight that is one on average."""

    @abstractmethod
    def undo(self, columns: Columns, beam_energy: Array, u: Uniforms) -> Undone: ...

    def dilution(self, observables: Sequence[Observable]) -> float:
        """How many times as accurate every integral must be, because an event says that much less about M_W."""
        return 1.0

    def pieces(self, variables: VariableSet, alone: bool) -> list[tuple[VariableSet, Smearing]]:
        """If T is a sum whose terms are best integrated apart: each term with its variables. ``alone`` says
        whether this is the only smearing.
        """
        return [(variables, self)]


class Rescaling(Effect, ABC):
    """An invertible map of the observables. It acts outside the kernels, so it costs neither nodes nor compilation."""

    @abstractmethod
    def act(self, columns: Columns, pairs: JetPairs) -> Columns: ...

    @abstractmethod
    def undo(self, columns: Columns, pairs: JetPairs) -> tuple[Columns, Array]:
        """The observables before, and the Jacobian d(before)/d(after)."""


def check_range(name: str, value: float, lower: float, upper: float, advice: str) -> None:
    if not lower <= value <= upper:
        raise ValueError(f"{name} = {value:g} is out of range: give {lower:g} to {upper:g}. {advice}".strip())
