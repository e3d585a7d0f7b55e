"""Final-state radiation of the charged leptons, in the collinear approximation.

A lepton keeps its direction and loses a fraction y of its energy E, with the exponentiated leading-logarithmic density

    T(y) = b y^(b-1) (1 + (1-y)²)/2N,   b = (α/π) ln[M_W²/(e m² + E²δ²)],   N = 1 - b/(1+b) + b/2(2+b),

where m is its mass and δ the cone inside which photons were added back. So a bare lepton has ln(M_W²/m²) - 1, and a
dressed one ln(M_W²/E²δ²), whatever its flavour. Where two jets hold photons, they take those outside the cone, a
share b(δ)/b of all. The direction of such a photon is still taken to be the lepton's.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from wzfit.backend.arrays import Array, clip, exp, maximum, minimum, quick_log, sqrt, where
from wzfit.effects.base import DERIVED, Columns, Smearing, Undone, Uniforms, check_range
from wzfit.effects.jet_pair import with_added
from wzfit.physics.electroweak import ALPHA, LEPTON_MASSES, M_W
from wzfit.physics.final_state import MUON, FinalState
from wzfit.physics.vectors import Vector
from wzfit.variables.base import VariableSet
from wzfit.variables.observable import Kind, Observable, Particle, find

# The W's width does not resolve smaller losses. The integral sets them to zero, which keeps every solution, and makes
# up for their mean by a factor 1 + (_SOFT/y)² on the others.
_SOFT = 4e-3
_WIDE_CONE = 0.05  # from here on, a muon's mass changes b by less than 0.5% at 20 GeV, and an electron can borrow it
# ``hard_shares`` of the integrals that add up to an event's density, by the number of leptons
_TERMS: dict[int, list[tuple[float, ...]]] = {1: [(0.0,), (1.0,)], 2: [(0.0, 0.0), (1.0, 0.0), (0.5, 1.0)]}


@dataclass(frozen=True, kw_only=True)
class FSR(Smearing):
    """fsr: "bare" or "dressed" if the charged leptons have radiated; None if they are those of the hard process.
    dressing_cone: the angle inside which photons were added to a dressed lepton.
    """

    fsr: str | None = None
    dressing_cone: float = 0.1
    masses: tuple[float, ...] = field(default=(), metadata=DERIVED)
    # For each lepton, the share of the nodes that have a hard loss. At 0 or 1 the other kind of loss is left out.
    hard_shares: tuple[float, ...] = field(default=(), metadata=DERIVED)
    jets_of: VariableSet | None = field(default=None, metadata=DERIVED)  # the set, if its jets take the photon

    needs = "Final-state radiation (fsr) acts on the energies of leptons, which only sets 1a, 1b and 3 have."
    stays_in_range = True

    def __post_init__(self) -> None:
        if self.fsr not in (None, "bare", "dressed"):
            raise ValueError(f"Unknown fsr {self.fsr!r}: use 'bare', 'dressed' or None.")
        check_range("dressing_cone", self.dressing_cone, 0.001, 0.5, "It is in radians.")

    def __bool__(self) -> bool:
        return self.fsr is not None

    def applies(self, final_state: FinalState, variables: VariableSet) -> bool:
        return bool(find(variables.typed, Kind.ENERGY, Particle.LEPTON))

    def on(self, final_state: FinalState) -> FSR:
        masses = tuple(LEPTON_MASSES[abs(final_state.particles[position])] for position in final_state.leptons)
        if self.fsr == "dressed" and self.dressing_cone >= _WIDE_CONE:  # the flavours then share their kernels
            masses = tuple(max(mass, LEPTON_MASSES[MUON]) for mass in masses)
        return replace(self, masses=masses, hard_shares=(0.5,) * len(masses))

    def pieces(self, variables: VariableSet, alone: bool) -> list[tuple[VariableSet, Smearing]]:
        """Most of an event's density is from soft losses, which need no dimension and so keep the sharpest rule."""
        terms = _TERMS[len(self.masses)] if alone else [self.hard_shares]
        return [(variables, replace(self, hard_shares=shares)) for shares in terms]

    def dimensions(self, observables: Sequence[Observable]) -> int:
        return sum(share > 0 for share in self.hard_shares)

    def effort(self, observables: Sequence[Observable]) -> dict[Kind, float]:
        return {Kind.ENERGY: 3 if self.fsr == "bare" and any(self.hard_shares) else 2 if 0.5 in self.hard_shares else 1}

    def broadening(self, observables: Sequence[Observable]) -> float:
        return 1.3 if any(self.hard_shares) else 1.0

    def act(self, columns: Columns, momenta: Sequence[Vector], u: Uniforms) -> tuple[Columns, Array]:
        columns, weight = dict(columns), 1.0
        for energy, mass in self._leptons(columns):
            b = self._exponent(columns[energy], mass)
            position = next(u)
            if self.jets_of:
                caught = self._caught(columns[energy], mass)
                is_caught = position < caught
                position = where(is_caught, position / caught, (position - caught) / maximum(1 - caught, 1e-12))
            loss = position ** (1 / b)
            columns[energy], weight = columns[energy] * (1 - loss), weight * _splitting(loss, b)
            if self.jets_of:
                lepton, neutrino, *jets = momenta
                jets, _ = with_added(jets, lepton * where(is_caught, loss, 0.0))
                columns = dict(zip(columns, self.jets_of.measure([lepton * (1 - loss), neutrino, *jets]), strict=True))
        return columns, weight

    def undo(self, columns: Columns, beam_energy: Array, u: Uniforms) -> Undone:
        columns, weight, in_jets = dict(columns), 1.0, None
        for (energy, mass), share in zip(self._leptons(columns), self.hard_shares, strict=True):
            measured, position = columns[energy], next(u) / share if share else 1.0
            if not share:
                loss, density = self._soft(measured, mass)
            elif share == 1:
                loss, density = self._hard(measured, mass, beam_energy, position)
            else:
                hard = self._hard(measured, mass, beam_energy, minimum(position, 1.0))
                loss, density = (
                    where(position < 1, *both) for both in zip(hard, self._soft(measured, mass), strict=True)
                )
                density = density / where(position < 1, share, 1 - share)
            columns[energy], weight = measured / (1 - loss), weight * density / (1 - loss)
            if self.jets_of and share:
                photon = columns[energy] * loss
                if self.fsr == "bare":  # ``_hard`` covers each loss twice: once inside the cone, and once outside
                    outside, caught = position < 0.5, self._caught(columns[energy], mass)
                    photon = where(outside, photon, 0.0)
                    weight = weight * where(position < 1, 2 * where(outside, caught, 1 - caught), 1.0)
                cosine, azimuth = (find(columns, kind, Particle.LEPTON)[0] for kind in (Kind.COSINE, Kind.AZIMUTH))
                in_jets = Vector.along(columns[cosine], columns[azimuth]) * photon
        return Undone(columns, weight, in_jets=in_jets)

    def _caught(self, energy: Array, mass: float) -> Array:
        """The share of the lost photons that lie outside the cone."""
        return replace(self, fsr="dressed")._exponent(energy, mass) / self._exponent(energy, mass)

    def _soft(self, measured: Array, mass: float) -> tuple[Array, Array]:
        """No loss, and its probability."""
        b = self._exponent(measured, mass)
        return 0.0, exp(b * math.log(_SOFT)) * (1 - b / (2 - b)) * _splitting(0.0, b)

    def _hard(self, measured: Array, mass: float, beam_energy: Array, u: Array) -> tuple[Array, Array]:
        """A loss that is even in √y, up to that of a lepton which had all of a beam's energy, and T dy/du."""
        reach = sqrt(clip(1 - measured / beam_energy, 2 * _SOFT, 0.999)) - math.sqrt(_SOFT)
        root = math.sqrt(_SOFT) + reach * (1 - abs(2 * u - 1))
        loss = root * root
        b = self._exponent(measured / (1 - loss), mass)
        return loss, exp(b * quick_log(loss)) * 2 * b * reach / root * _splitting(loss, b) * (1 + (_SOFT / loss) ** 2)

    def _leptons(self, columns: Columns) -> list[tuple[Observable, float]]:
        return list(zip(find(columns, Kind.ENERGY, Particle.LEPTON), self.masses, strict=True))

    def _exponent(self, energy: Array, mass: float) -> Array:
        cone = energy * self.dressing_cone if self.fsr == "dressed" else 0.0
        return ALPHA / math.pi * maximum(quick_log(M_W**2 / (math.e * mass**2 + cone * cone)), 0.1)


def _splitting(loss: Array, b: Array) -> Array:
    """T over b y^(b-1)."""
    return (1 + (1 - loss) * (1 - loss)) / (2 - 2 * b / (1 + b) + b / (2 + b))
