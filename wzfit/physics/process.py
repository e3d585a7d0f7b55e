"""A scattering process: everything that fixes the rate at given momenta, but for M_W, Γ_W and free couplings."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Protocol

import numpy as np

from wzfit.backend.arrays import Array, where
from wzfit.physics import electroweak
from wzfit.physics.amplitude import Amplitude, beam_weights, monomials
from wzfit.physics.corrections import qcd_factor
from wzfit.physics.couplings import CP_ODD, ORDERS, check_couplings, unit_vertex, vertex_of
from wzfit.physics.diagrams import check_diagrams
from wzfit.physics.electroweak import PICOBARN, Electroweak
from wzfit.physics.final_state import ELECTRON, FinalState, charge, is_quark
from wzfit.physics.smeft import AMPLITUDE, MOVING_THE_WIDTH, WIDTH, Vertex, width_shift
from wzfit.physics.spinors import Spinor, SpinorProducts, beam_spinors
from wzfit.physics.vectors import Energies, Vector

_RANGES = {
    "m_z": (90.5, 100.0, "GeV"),
    "gamma_z": (1.0, 10.0, "GeV"),
    "g_f": (1e-6, 1e-4, "GeV⁻²"),
    "alpha_s": (0.0, 0.5, ""),
    "polarisation_electron": (-1.0, 1.0, "(-0.8 for 80% left-handed)"),
    "polarisation_positron": (-1.0, 1.0, "(0.3 for 30% right-handed)"),
    "min_pair_mass": (0.0, 60.0, "GeV"),
    "max_cos_electron": (0.0, 1.0, ""),
}


# Couplings that change the W's partial widths change their sum by a share δ. That can move the "width" in the
# propagators by δ. Or the width is kept, and the amplitude is scaled by 1 - δ so that the "branching" fractions still
# add up to one. Or it changes "nothing".
WidthResponse = Literal["width", "branching", "nothing"]


class RateFactor(Protocol):
    def factor(self, minus: Vector, plus: Vector, isr_score: Array | None) -> Array: ...


class ProcessNumbers(NamedTuple):
    polarisation_electron: Array
    polarisation_positron: Array


@dataclass(frozen=True)
class Process:
    final_state: FinalState
    diagrams: str = "all"
    tree_level: bool = False
    m_z: float = electroweak.M_Z
    gamma_z: float = electroweak.GAMMA_Z
    g_f: float = electroweak.G_F
    alpha_s: float = electroweak.ALPHA_S
    polarisation_electron: float = 0.0
    polarisation_positron: float = 0.0
    min_pair_mass: float = 10.0
    max_cos_electron: float = 1.0
    coupling_scheme: str = "lep"
    fixed_couplings: tuple[tuple[str, float], ...] = ()
    free_couplings: tuple[str, ...] = ()
    factors: tuple[RateFactor, ...] = ()  # on the rate of a W pair
    coupling_order: str = "quadratic"
    width_response: WidthResponse = "nothing"

    def __post_init__(self) -> None:
        if self.coupling_order not in ORDERS:
            raise ValueError(f"Unknown coupling_order {self.coupling_order!r}: use 'quadratic' or 'linear'.")
        if MOVING_THE_WIDTH.isdisjoint(self.coupling_names):  # Equal processes then share their kernels and integrals.
            object.__setattr__(self, "width_response", "nothing")
        check_diagrams(self.diagrams, self.final_state.flavours[0])
        check_couplings(self.coupling_names, self.coupling_scheme)
        for name, (lower, upper, unit) in _RANGES.items():
            if not lower <= (value := getattr(self, name)) <= upper:
                raise ValueError(
                    f"{name} = {value:g} is out of range: give it in [{lower:g}, {upper:g}] {unit}".strip()
                )
        for name, value in self.fixed_couplings:
            if not math.isfinite(value):
                raise ValueError(f"The coupling {name} is {value}: give a finite number.")
        if self.min_pair_mass < 0.1 and self.has_photon_pairs:
            raise ValueError(
                f"The cross-section of '{self.final_state}' diverges, because a virtual photon can make a massless "
                "pair. Set min_pair_mass to at least 0.1 GeV (the default is 10)."
            )

    @property
    def coupling_names(self) -> tuple[str, ...]:
        return (*dict(self.fixed_couplings), *self.free_couplings)

    @property
    def monomials(self) -> list[tuple[int, int]]:
        """The products of free couplings that the rate has."""
        return monomials(len(self.free_couplings), self.coupling_order)

    @property
    def decay_alpha_s(self) -> float:
        """The α_s in the W's hadronic width."""
        return 0.0 if self.tree_level else self.alpha_s

    @property
    def has_w_pair(self) -> bool:
        return self.final_state.w_order is not None

    @property
    def has_photon_pairs(self) -> bool:
        return any(map(self.photon_pairs, self.final_state.flavours))

    @property
    def has_coulomb(self) -> bool:
        return self.has_w_pair and not self.tree_level

    @property
    def conserves_cp(self) -> bool:
        return set(self.coupling_names).isdisjoint(CP_ODD)

    def mirrored(self, final_state: FinalState) -> Process:
        """The CP image, whose final state is given. CP swaps the beams and reverses their helicities."""
        electron, positron = -self.polarisation_positron, -self.polarisation_electron
        return replace(self, final_state=final_state, polarisation_electron=electron, polarisation_positron=positron)

    @property
    def shape(self) -> Process:
        """Stands for all the processes that share a compiled kernel, which takes ``numbers`` as an argument."""
        return replace(self, polarisation_electron=0.0, polarisation_positron=0.0)

    @property
    def numbers(self) -> ProcessNumbers:
        return ProcessNumbers(np.float64(self.polarisation_electron), np.float64(self.polarisation_positron))

    @property
    def pair_order(self) -> tuple[int, ...]:
        """Positions of the two resonant pairs, one after the other: of the W⁻ and W⁺, or else of two Z's."""
        ids = self.final_state.flavours[0]
        neutral = (o for o in itertools.permutations(range(4)) if ids[o[0]] == -ids[o[1]] > 0 and ids[o[2]] > 0)
        return self.final_state.w_order or next(neutral)

    @property
    def forward_electrons(self) -> tuple[int, ...]:
        """Positions of the electrons and positrons with a photon pole along their own beam."""
        particles = self.final_state.particles
        return tuple(i for i in range(4) if abs(particles[i]) == ELECTRON and self.diagrams == "all")

    def check_electron_cut(self, max_cos: float) -> None:
        if self.forward_electrons and max_cos >= 1:
            raise ValueError(
                f"With all diagrams, the cross-section of '{self.final_state}' diverges where a massless electron runs "
                f"along its beam. Keep it away from there, with max_cos_electron below 1, or use diagrams='CC03'."
            )

    def resonance(self, m_w: Array, gamma_w: Array) -> tuple[Array, Array]:
        """Mass and width of the pairs of ``pair_order``."""
        return (m_w, gamma_w) if self.has_w_pair else (0 * m_w + self.m_z, 0 * gamma_w + self.gamma_z)

    def photon_pairs(self, flavours: tuple[int, ...]) -> list[tuple[int, int]]:
        """The pairs that ``min_pair_mass`` cuts."""
        pairs = itertools.combinations(range(4), 2) if self.diagrams == "all" else ()
        return [(i, j) for i, j in pairs if flavours[i] == -flavours[j] and charge(flavours[i])]

    def passes_cuts(self, flavours: tuple[int, ...], momenta: Sequence[Vector]) -> list[Array]:
        """One condition for each cut that applies."""
        passed = [2 * momenta[i].dot(momenta[j]) > self.min_pair_mass**2 for i, j in self.photon_pairs(flavours)]
        if self.max_cos_electron < 1:
            electrons = (p for pdg, p in zip(flavours, momenta, strict=True) if abs(pdg) == ELECTRON)
            passed += [abs(p.z) < self.max_cos_electron * p.e for p in electrons]
        return passed

    def flavour_classes(self) -> list[list[tuple[int, ...]]]:
        """The flavours of the final state, grouped where they share one amplitude."""
        classes: dict[bool, list[tuple[int, ...]]] = {}
        for flavours in self.final_state.flavours:
            generations = {(abs(pdg) + 1) // 2 for pdg in flavours if is_quark(pdg)}
            classes.setdefault(self.diagrams == "all" and len(generations) == 1, []).append(flavours)
        return list(classes.values())

    def factor(self, momenta: Sequence[Vector], isr_score: Array | None) -> Array:
        """The product of ``factors``."""
        a, b, c, d = (momenta[position] for position in self.pair_order)
        return math.prod(one.factor(a + b, c + d, isr_score) for one in self.factors) if self.has_w_pair else 1.0

    def amplitude(self, products: SpinorProducts, ew: Electroweak) -> Amplitude:
        fixed = vertex_of(dict(self.fixed_couplings), self.coupling_scheme, ew)
        free = [self._with_width(unit_vertex(name, self.coupling_scheme, ew)) for name in self.free_couplings]
        return Amplitude(products, ew, self._with_width(fixed), free, self.coupling_order)

    def relative_width(self, m_w: float) -> float:
        """Γ_W/Γ_SM, if the width follows the fixed couplings, and else 1."""
        ew = Electroweak(m_w, 0.0, self.m_z, self.gamma_z, self.g_f)
        return 1 + self._with_width(vertex_of(dict(self.fixed_couplings), self.coupling_scheme, ew)).get(WIDTH, 0.0)

    def _with_width(self, vertex: Vertex) -> Vertex:
        if self.width_response == "nothing" or not vertex:
            return vertex
        change = width_shift(vertex, self.decay_alpha_s)
        return {**vertex, WIDTH: change} if self.width_response == "width" else {**vertex, AMPLITUDE: -change}

    def rates(
        self, beam_energies: Energies, momenta: Sequence[Vector], m_w: Array, gamma_w: Array, numbers: ProcessNumbers
    ) -> list[list[list[Array]]]:
        """dσ/dΦ in pb, for dΦ = δ⁴(P - Σp) Π d³p/2E, without the Coulomb correction and ``factor``.

        Indexed by flavour class, by part, and by monomial of the free couplings. The last part is the CC03 rate,
        which the Coulomb correction multiplies; there is a second part only where that differs from the whole.
        """
        ew = Electroweak(m_w, gamma_w, self.m_z, self.gamma_z, self.g_f)
        products = SpinorProducts(beam_spinors(beam_energies) + [Spinor.of(p) for p in momenta])
        amplitude = self.amplitude(products, ew)
        beams = beam_weights(numbers.polarisation_electron, numbers.polarisation_positron)
        parts = dict.fromkeys([self.diagrams, "CC03"] if self.has_coulomb else [self.diagrams])
        flux = PICOBARN / (2 * math.pi) ** 8 / (8 * beam_energies[0] * beam_energies[1])
        flux *= qcd_factor(len(self.final_state.jets), self.decay_alpha_s)
        rates = []
        for flavours, *alike in self.flavour_classes():
            factor = flux * ((1 + len(alike)) / math.prod(Counter(flavours).values()))
            for passed in self.passes_cuts(flavours, momenta):
                factor = where(passed, factor, 0.0)
            rates.append([[c * factor for c in amplitude.squared(flavours, part, beams)] for part in parts])
        return rates
