"""The tree-level amplitude of e⁺e⁻ → any four massless fermions.

Every diagram has one of two shapes: a fermion line to which two bosons attach the other two lines, or a triple gauge
vertex between all three. Photon and Z exchange are summed in one factor, and g⁴ is taken out of the amplitude.

A diagram has at most one insertion of a coupling, at one of its vertices or in the width of one W propagator. So the
amplitude is linear in the couplings: M = M₀ + Σ g_a M_a.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from wzfit.backend.arrays import Array
from wzfit.backend.kernels import materialised
from wzfit.physics.complex_pairs import ZERO, Complex
from wzfit.physics.couplings import STANDARD_VERTEX
from wzfit.physics.diagrams import Joining, Line, joinings
from wzfit.physics.electroweak import Electroweak
from wzfit.physics.final_state import charge, isospin
from wzfit.physics.smeft import AMPLITUDE, CHARGE, OUTSIDE_TRIPLE_GAUGE, WIDTH, Shift, Vertex, w_shift, z_shift
from wzfit.physics.spinors import SpinorProducts
from wzfit.physics.triple_gauge import TripleGauge

_OFF_POLE = 1e-30  # GeV²; keeps exactly collinear particles from giving 0/0

Flows = dict[frozenset[tuple[int, int]], list[Complex]]  # colour flow -> one amplitude for each vertex
Insertions = list[tuple[Shift, Complex]]  # These are the derivatives of a factor or a diagram by the shifts.


def beam_weights(electron: Array = 0.0, positron: Array = 0.0) -> dict[str, Array]:
    """The share of each pair of beam helicities (e⁻, e⁺), for longitudinal polarisations in [-1, 1]."""
    sides = (("L", -1), ("R", 1))
    return {a + b: (1 + i * electron) * (1 + j * positron) / 4 for a, i in sides for b, j in sides}


def monomials(n_couplings: int, order: str = "quadratic") -> list[tuple[int, int]]:
    """The pairs (a, b) in |M|² = Σ c_ab g_a g_b, where g_0 = 1. The linear ones come first."""
    pairs = list(itertools.combinations_with_replacement(range(n_couplings + 1), 2))
    return pairs[: n_couplings + 1] if order == "linear" else pairs


class Amplitude:
    """The amplitude at given momenta, as a linear form in the couplings.

    ``fixed`` is added to the Standard Model's vertices, and each of ``free`` is multiplied by one coupling. At linear
    ``order``, |M|² keeps only their interference with the Standard Model.
    """

    def __init__(
        self, products: SpinorProducts, ew: Electroweak, fixed: Vertex, free: Sequence[Vertex], order: str
    ) -> None:
        self._p, self._ew, self._order = products, ew, order
        self._fixed_is_apart = order == "linear" and bool(fixed)
        if self._fixed_is_apart:
            self._vertices = [STANDARD_VERTEX, fixed, *free]
        else:
            whole = {**STANDARD_VERTEX} | {key: STANDARD_VERTEX.get(key, 0) + value for key, value in fixed.items()}
            self._vertices = [whole, *free]
        self._shifts = OUTSIDE_TRIPLE_GAUGE & {shift for vertex in self._vertices for shift in vertex}
        self._sin2, self._cos2 = ew.sin2, ew.cos2
        self._poles = {"w": (ew.m_w * ew.m_w, ew.m_w * ew.gamma_w), "z": (ew.m_z * ew.m_z, ew.m_z * ew.gamma_z)}
        self._propagator: Callable[[str, tuple[int, int]], Complex] = cache(self._new_propagator)
        self._z_charge: Callable[[int, bool], Array] = cache(self._new_z_charge)
        self._exchange: Callable[[int, bool, Line], Complex] = cache(self._new_exchange)
        self._w_pair_diagrams: Callable[[Joining], list[Complex]] = cache(self._new_w_pair_diagrams)
        self._exchange_insertions: Callable[[int, bool, Line], Insertions] = cache(self._new_exchange_insertions)

    def squared(self, flavours: tuple[int, ...], diagrams: str, beams: dict[str, Array]) -> list[Array]:
        """The coefficient of each of ``monomials`` in |M|², summed over final spins and colours.

        ``beams`` weighs the beam helicities, as ``beam_weights`` does.
        """
        pairs = monomials(len(self._vertices) - 1, self._order)
        sums: dict[str, list[Complex]] = defaultdict(lambda: [ZERO] * len(pairs))
        for left, flows in self._by_helicity(flavours, diagrams).items():
            if len(pairs) > 1:  # each amplitude enters several products
                flows = {flow: [Complex(*materialised((a.re, a.im))) for a in parts] for flow, parts in flows.items()}
            helicities = ("L" if left[0] else "R") + ("R" if left[1] else "L")
            for (flow, amplitudes), (other_flow, others) in itertools.product(flows.items(), repeat=2):
                colours = 3 ** len(flow) if flow == other_flow else 3
                for i, (a, b) in enumerate(pairs):
                    sums[helicities][i] += Complex(amplitudes[a].dot(others[b])) * (colours * (1 if a == b else 2))
        strength = (4 * self._ew.g2 * self._ew.g2) ** 2
        weighted = [sum((sums[h][i] * beams[h] for h in sums), ZERO) for i in range(len(pairs))]
        if self._fixed_is_apart:
            weighted[:2] = [weighted[0] + weighted[1]]
        # A coupling that enters no diagram gives a plain zero, which must take the shape of the other coefficients.
        return [(coefficient.re if coefficient else 0 * weighted[0].re) * strength for coefficient in weighted]

    def _by_helicity(self, flavours: tuple[int, ...], diagrams: str) -> dict[tuple[bool, ...], Flows]:
        result: dict[tuple[bool, ...], Flows] = defaultdict(dict)
        for joining in joinings(flavours):
            if diagrams == "CC03" and not joining.is_w_pair:
                continue
            parts = list(self._w_pair_diagrams(joining))
            if diagrams != "CC03":
                others = self._two_boson_insertions(joining, both_charged=False)
                parts[0] = sum(self._two_boson_diagrams(joining, both_charged=False), parts[0])
                parts = self._with_insertions(parts, others)
            flows = result[joining.left_handed]
            known = flows.get(joining.colour_flow, [ZERO] * len(parts))
            add = Complex.__add__ if joining.fermi_sign > 0 else Complex.__sub__
            flows[joining.colour_flow] = list(map(add, known, parts))
        return result

    def _new_w_pair_diagrams(self, joining: Joining) -> list[Complex]:
        """The diagrams with two W propagators; where the neutral line is that of the beams, they are CC03."""
        minus, neutral, plus = sorted(joining.lines, key=lambda line: line.charge)
        if not plus.charge:
            return [ZERO] * len(self._vertices)
        vertex = TripleGauge(self._p, minus.current, plus.current, neutral.current)
        flavour = neutral.fermion_flavour
        bosons = {
            "gamma": self._photon(charge(flavour), neutral),
            "z": self._propagator("z", neutral.ends) * self._z_charge(flavour, neutral.left),
        }
        both_w = self._propagator("w", minus.ends) * self._propagator("w", plus.ends) * -0.5
        parts = []
        for couplings in self._vertices:
            terms: dict[str, Complex] = defaultdict(Complex)
            for (term, boson), value in couplings.items():
                if (term, boson) not in OUTSIDE_TRIPLE_GAUGE:
                    terms[term] += bosons[boson] * value
            parts.append(sum((vertex.term(t, self._ew.m_w) * factor for t, factor in terms.items()), ZERO) * both_w)
        parts[0] = sum(self._two_boson_diagrams(joining, both_charged=True), parts[0])
        if not self._shifts:
            return parts
        standard = (vertex.term("g1", self._ew.m_w) + vertex.term("kappa", self._ew.m_w)) * both_w
        diagram = standard * (bosons["gamma"] + bosons["z"])
        insertions = [
            (AMPLITUDE, diagram),
            (CHARGE, standard * bosons["gamma"]),
            (z_shift(flavour, neutral.left), standard * self._propagator("z", neutral.ends)),
            *self._of_w(minus, diagram),
            *self._of_w(plus, diagram),
        ]
        return self._with_insertions(parts, insertions + self._two_boson_insertions(joining, both_charged=True))

    def _with_insertions(self, parts: list[Complex], insertions: Insertions) -> list[Complex]:
        """Add to the amplitude of each vertex what its shifts outside the triple gauge vertex give."""
        sums: dict[Shift, Complex] = defaultdict(Complex)
        for shift, value in insertions:
            if shift in self._shifts:
                sums[shift] += value
        return [
            sum((value * vertex[shift] for shift, value in sums.items() if shift in vertex), part)
            for part, vertex in zip(parts, self._vertices, strict=True)
        ]

    def _two_boson_insertions(self, joining: Joining, both_charged: bool) -> Insertions:
        if not self._shifts:
            return []
        insertions = []
        for central, first, last in _two_boson_orders(joining, both_charged):
            chain = self._chain(central, first, last)
            ends = (central.fermion_flavour, central.left, first), (central.antifermion_flavour, central.left, last)
            for shifted, other in (ends, ends[::-1]):
                rest = chain * self._exchange(*other)
                insertions += [(shift, rest * value) for shift, value in self._exchange_insertions(*shifted)]
            if AMPLITUDE in self._shifts:
                insertions.append((AMPLITUDE, chain * self._exchange(*ends[0]) * self._exchange(*ends[1])))
        return insertions

    def _new_exchange_insertions(self, flavour: int, left: bool, line: Line) -> Insertions:
        """The derivatives of ``_exchange``."""
        if line.charge:
            exchange = self._exchange(flavour, left, line)
            insertions = [(w_shift(flavour), exchange), *self._of_w(line, exchange)]
        else:
            own, other = (flavour, left), (line.fermion_flavour, line.left)
            z = self._propagator("z", line.ends) * (1 / self._cos2)
            insertions = [
                (CHARGE, self._photon(2 * charge(flavour) * charge(line.fermion_flavour), line)),
                (z_shift(*own), z * self._z_charge(*other)),
                (z_shift(*other), z * self._z_charge(*own)),
            ]
        return [(shift, value) for shift, value in insertions if shift in self._shifts]

    def _of_w(self, line: Line, value: Complex) -> Insertions:
        """The derivatives of a ``value`` that has the W which makes this line. Γ ∂D/∂Γ = -iMΓ D² for its propagator."""
        by_width = self._propagator("w", line.ends) * Complex(0, -self._poles["w"][1])
        return [(w_shift(line.fermion_flavour), value), (WIDTH, value * by_width)]

    def _two_boson_diagrams(self, joining: Joining, both_charged: bool) -> Iterator[Complex]:
        for central, first, last in _two_boson_orders(joining, both_charged):
            bosons = self._exchange(central.fermion_flavour, central.left, first)
            bosons = bosons * self._exchange(central.antifermion_flavour, central.left, last)
            yield self._chain(central, first, last) * bosons

    def _chain(self, central: Line, first: Line, last: Line) -> Complex:
        """ū J_first (p/p²) J_last v / 4, by the Fierz identity. A right-handed line is read backwards."""
        p, (a, b) = self._p, central.current
        near, far = (first.current, last.current) if central.left else (last.current, first.current)
        inverse_mass2 = (1 if central.left else -1) / (p.mass2(a, *near) + _OFF_POLE)
        return p.angle(a, near.a) * p.sandwich(far.a, (a, near.a), near.b) * p.square(far.b, b) * inverse_mass2

    def _new_exchange(self, flavour: int, left: bool, line: Line) -> Complex:
        """Both couplings and the propagator of whatever joins a fermion of this flavour to ``line``."""
        if line.charge:
            return self._propagator("w", line.ends) * 0.5
        z_charges = self._z_charge(flavour, left) * self._z_charge(line.fermion_flavour, line.left) / self._cos2
        photon = self._photon(charge(flavour) * charge(line.fermion_flavour), line)
        return photon + self._propagator("z", line.ends) * z_charges

    def _photon(self, charges: float, line: Line) -> Complex:
        return self._propagator("gamma", line.ends) * (self._sin2 * charges) if charges else ZERO

    def _new_z_charge(self, flavour: int, left: bool) -> Array:
        return (isospin(flavour) if left else 0.0) - charge(flavour) * self._sin2

    def _new_propagator(self, boson: str, ends: tuple[int, int]) -> Complex:
        if boson == "gamma":
            return Complex(1 / (self._p.mass2(*ends) + _OFF_POLE))
        mass2, mass_width = self._poles[boson]
        return Complex(self._p.mass2(*ends) - mass2, mass_width).inverse()


def _two_boson_orders(joining: Joining, both_charged: bool) -> Iterator[tuple[Line, Line, Line]]:
    """``first`` is attached next to the fermion of the ``central`` line, and ``last`` next to its antifermion."""
    for central, first, last in itertools.permutations(joining.lines):
        if bool(first.charge and last.charge) != both_charged:
            continue
        if first.charge and (not central.left or first.charge * isospin(central.fermion_flavour) > 0):
            continue  # No W couples to a right-handed line, and none takes a flavour out of its doublet.
        yield central, first, last
