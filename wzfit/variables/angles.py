"""The five angles: the W⁺ in the laboratory, then the antifermion of the W⁺ and the fermion of the W⁻.

A decay angle is taken in its W's helicity frame, reached from the laboratory by one boost: z along the W's flight,
y along (electron beam) × z. The free numbers give s₊ and the W⁺'s rapidity ζ along its flight, and

    dΦ = ds₊ (p² dζ/2) dΩ (dΩ1/8)(dΩ2/8),   s₋ = s₋,max - 4 √(s₊ D) v²,   v = sinh((ζ - ζ0)/2),

with D = P0² - Pz² cos²Θ and tanh ζ0 = Pz cos Θ/P0. Using ζ in place of s₋ avoids a singular Jacobian near threshold.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from wzfit.backend.arrays import Array, maximum, sqrt, where
from wzfit.physics.complex_pairs import Complex
from wzfit.physics.final_state import FinalState
from wzfit.physics.phase_space import cauchy
from wzfit.physics.vectors import Vector
from wzfit.variables.base import Nodes, Peak, Solution, VariableSet, direction_of
from wzfit.variables.observable import Kind, Observable, Particle, direction
from wzfit.variables.twin_peaks import TwinPeaks


class Angles(VariableSet):
    name = "angles"
    typed = (
        Observable("cos_theta", Kind.COSINE, Particle.W, None, r"$\cos\theta_{W^+}$"),
        *direction(Particle.DECAY, 3, "1", "1"),
        *direction(Particle.DECAY, 0, "2", "2"),
    )
    needs = "the four fermions of a W pair"
    nodes = Nodes(
        outer=(384, 128, 192, 512),
        inner=2,
        stride=(1, 1, 1, 1),
        tolerance=(0.002, 0.002, 0.002, 0.0014),
        born=192,
        map_step=0.1,
        map_rays=3,
        map_inner=2,
    )
    n_free = 2

    def roles(self, final_state: FinalState) -> tuple[int, ...] | None:
        return final_state.w_order

    def assignments(self, final_state: FinalState) -> list[tuple[int, ...]]:
        if len(final_state.jets) == 4:
            raise ValueError(
                "The five angles of four jets need to know each jet's flavour, so they cannot be folded. "
                "Use variable set 2, or pass fold=False (--no-fold) for parton-level events."
            )
        return super().assignments(final_state)

    def relabelled(self, observables: Sequence[Array], order: Sequence[int]) -> list[Array]:
        def swapped(observable: Observable, value: Array) -> Array:
            if observable.role is None or order[observable.role] == observable.role:
                return value
            return -value if observable.kind is Kind.COSINE else where(value > 0, value - math.pi, value + math.pi)

        return list(map(swapped, self.typed, observables))

    def measure(self, momenta: Sequence[Vector]) -> list[Array]:
        minus, plus = momenta[0] + momenta[1], momenta[2] + momenta[3]
        return [plus.cos_theta, *_decay_angles(momenta[3], plus), *_decay_angles(momenta[0], minus)]

    def solve(self, observables: Sequence[Array], total: Vector, free: Sequence[Array], peak: Peak) -> Solution:
        (cos_theta, cos_1, phi_1, cos_2, phi_2), (u_rapidity, u_mass) = observables, free
        flight = Vector.direction(cos_theta, 1.0, 0.0)
        s, along = total.mass2, total.z * flight.z
        offset, ds_plus = cauchy(u_mass, -peak.pole, s - peak.pole, peak.width)
        s_plus = maximum(peak.pole + offset, 1e-12)
        m_plus, root_d = sqrt(s_plus), sqrt(total.e * total.e - along * along)
        highest, steepness = s + s_plus - 2 * m_plus * root_d, 4 * m_plus * root_d

        # v runs from a W⁺ at rest to s₋ = 0.
        half_boost = sqrt((total.e + along) / root_d)  # exp(ζ0/2)
        v_max = sqrt(maximum(highest, 0.0) / steepness)
        v_min = maximum((1 / half_boost - half_boost) / 2, -v_max)
        peaks = TwinPeaks.at(Complex(highest - peak.pole, peak.width) * (1 / steepness)).between(v_min, v_max)
        v = peaks.sample(u_rapidity)

        cosh_half = sqrt(1 + v * v)
        boost = (half_boost * (v + cosh_half)) ** 2
        p = m_plus * (boost - 1 / boost) / 2
        plus = Vector(m_plus * (boost + 1 / boost) / 2, p * flight.x, 0.0, p * flight.z)
        minus, s_minus = total - plus, highest - steepness * v * v
        antifermion = _decay_product(plus, m_plus, (cos_1, phi_1), flight, side=1.0)
        fermion = _decay_product(minus, sqrt(maximum(s_minus, 1e-12)), (cos_2, phi_2), _unit(minus), side=-1.0)
        jacobian = math.pi / 32 * ds_plus * p * p / (cosh_half * peaks.density(v))
        exists = (v_max > v_min) & (s_minus > 0) & (minus.e > 0)
        return Solution([fermion, minus - fermion, plus - antifermion, antifermion], jacobian, exists)


def _unit(p: Vector) -> Vector:
    return p * (1 / sqrt(maximum(p.dot3(p), 1e-60)))


def _decay_angles(product: Vector, w: Vector) -> list[Array]:
    z = _unit(w)
    y = _unit(Vector(0.0, -w.y, w.x + where(w.x * w.x + w.y * w.y > 0, 0.0, 1.0), 0 * w.z))
    p = product.boosted(w.reversed, sqrt(maximum(w.mass2, 1e-30)))
    return direction_of(Vector(p.e, p.dot3(y.cross(z)), p.dot3(y), p.dot3(z)))


def _decay_product(w: Vector, mass: Array, angles: Sequence[Array], z: Vector, side: float) -> Vector:
    """For a W that flies along ``z`` in the xz plane, on the given side of the beam."""
    n = Vector.along(*angles)
    at_rest = Vector(1.0, side * z.z * n.x + z.x * n.z, side * n.y, z.z * n.z - side * z.x * n.x)
    return (at_rest * (mass / 2)).boosted(w, mass)
