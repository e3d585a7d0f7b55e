"""Set 3: energy and direction of two charged leptons.

The neutrinos share Q = P - l1 - l2, and dΦ = (E1/2)(E2/2) dΩ/8 with Ω the direction of ν1 in the rest frame of Q.
With θ counted from l1, φ from the plane of the leptons, and α the angle between these, the pair masses are

    s1 = l1·Q (1 - cos θ),   s2 = l2·Q (1 + cos θ cos α + sin θ sin α cos φ).

One free number follows the Breit-Wigner in s1, and the other that in s2, whose poles are a pair in τ = tan(φ/2).
The product of the two Breit-Wigners is also integrated over Ω in closed form, by a Feynman parameter.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from wzfit.backend.arrays import Array, arctan, clip, maximum, quick_log, sqrt, where
from wzfit.backend.kernels import materialised
from wzfit.physics.complex_pairs import Complex
from wzfit.physics.final_state import FinalState, partner
from wzfit.physics.phase_space import cauchy
from wzfit.physics.vectors import Vector
from wzfit.variables.base import Nodes, Peak, Solution, VariableSet, direction_of
from wzfit.variables.observable import lepton
from wzfit.variables.twin_peaks import TwinPeaks


class Leptonic(VariableSet):
    name = "3"
    typed = (*lepton(0, "1"), *lepton(2, "2"))
    needs = "two charged leptons and two neutrinos"
    nodes = Nodes(
        outer=(96, 256, 384, 768),
        inner=4,
        stride=(1, 1, 1, 1),
        tolerance=(0.001, 0.0007, 0.0003, 0.00014),
        born=768,
        map_step=0.025,
        map_rays=4,
        map_inner=8,
    )
    n_free = 2
    exact = True
    normalisation_points = 2**22

    def roles(self, final_state: FinalState) -> tuple[int, ...] | None:
        if len(final_state.leptons) != 2 or final_state.jets:
            return None
        first, second = final_state.leptons
        ids = final_state.particles
        own, other = sorted(final_state.neutrinos, key=lambda i: ids[i] != -partner(ids[first]))
        return first, own, second, other

    def measure(self, momenta: Sequence[Vector]) -> list[Array]:
        return [value for p in (momenta[0], momenta[2]) for value in (p.e, *direction_of(p))]

    def solve(self, observables: Sequence[Array], total: Vector, free: Sequence[Array], peak: Peak) -> Solution:
        (l1, l2), (u_phi, u_mass) = _leptons(observables), free
        q = total - l1 - l2
        mass = sqrt(maximum(q.mass2, 1e-12))
        polar, in_plane, normal, cos_alpha, sin_alpha = _axes(l1, l2, q, mass)
        half1, half2 = maximum(l1.dot(q), 1e-12), l2.dot(q)

        # Where the two W's cannot both be on shell, the map in s1 widens to reach the values at which the second is.
        cosine = clip(peak.pole / maximum(half2, 1e-12) - 1, -1.0, 1.0)
        gap = abs(half1 * (1 - cosine * cos_alpha) - peak.pole) - half1 * sin_alpha * sqrt(1 - cosine * cosine)
        width = materialised(peak.width + maximum(gap, 0.0) / 2)
        offset, ds1 = cauchy(u_mass, -peak.pole, 2 * half1 - peak.pole, width)
        cos_theta = 1 - (peak.pole + offset) / half1
        sin_theta = sqrt(maximum(1 - cos_theta * cos_theta, 0.0))
        middle, swing = half2 * (1 + cos_theta * cos_alpha) - peak.pole, half2 * sin_alpha * sin_theta
        peaks = TwinPeaks.at(Complex(-middle - swing, peak.width) * Complex(middle - swing, -peak.width).inverse())
        tau = peaks.sample(clip(u_phi, 1e-9, 1 - 1e-9))
        dphi_dtau = 2 / (1 + tau * tau)
        cos_phi, sin_phi = dphi_dtau - 1, tau * dphi_dtau

        z, x, y = materialised((cos_theta, sin_theta * cos_phi, sin_theta * sin_phi))
        apart = Vector(*materialised((polar * z + in_plane * x + normal * y).components))
        jacobian = l1.e * l2.e / (32 * half1) * ds1 * dphi_dtau / peaks.density(tau)
        return Solution([l1, q * 0.5 + apart, l2, q * 0.5 - apart], jacobian, (q.mass2 > 0) & (q.e > 0))

    def estimate(self, observables: Sequence[Array], total: Vector, peak: Peak) -> Array:
        """Each Breit-Wigner is Im 1/(s - z) over MΓ, with z = M² + iMΓ, so their product has two kinds of term."""
        l1, l2 = _leptons(observables)
        q = total - l1 - l2
        inverse1, inverse2 = (1 / maximum(p.dot(q), 1e-6) for p in (l1, l2))
        cos_alpha = clip(1 - l1.dot(l2) * q.mass2 * inverse1 * inverse2, 1e-9 - 1, 1 - 1e-9)
        factor = where((q.mass2 > 0) & (q.e > 0), math.pi / 16 * l1.e * l2.e * inverse1 * inverse2, 0.0)
        inverse1, inverse2, cos_alpha, factor = materialised((inverse1, inverse2, cos_alpha, factor))
        a, b = (Complex(1 - peak.pole * inverse, peak.width * inverse) for inverse in (inverse1, inverse2))
        terms = _mean_over_sphere(a, b, -cos_alpha) + _mean_over_sphere(a, -b.conjugate(), cos_alpha)
        return factor * maximum(-terms, 0.0) * (1 / peak.width**2)


def _leptons(observables: Sequence[Array]) -> list[Vector]:
    e1, cos1, phi1, e2, cos2, phi2 = observables
    return [Vector.along(cos1, phi1) * e1, Vector.along(cos2, phi2) * e2]


def _mean_over_sphere(a: Complex, b: Complex, cosine: Array) -> Array:
    """Re ∫ dΩ/4π 1/(a - n·m)(b - n·m'), for a and b above the real axis and unit vectors with m·m' = cosine.

    It is ∫₀^∞ dt/(u t² + 2P t + v), with u = a² - 1, v = b² - 1 and P = ab - cosine.
    """
    u, p = a * a - Complex(1), a * b - Complex(cosine)
    root = (a * a + b * b - a * b * (2 * cosine) + Complex(cosine * cosine - 1)).root()  # of P² - uv
    upper, lower = (p + root) * u.conjugate(), (p - root) * u.conjugate()
    angle = arctan(upper.im, upper.re) - arctan(lower.im, lower.re)
    return Complex(quick_log(upper.dot(upper) / lower.dot(lower)) / 2, angle).dot(root) / (2 * root.dot(root))


def _axes(l1: Vector, l2: Vector, q: Vector, mass: Array) -> tuple[Vector, Vector, Vector, Array, Array]:
    """The three axes of the rest frame of Q as laboratory vectors of length mass/2, then cos α and sin α."""
    n1, n2 = (p * (1 / maximum(p.e, 1e-30)) for p in (l.boosted(q.reversed, mass) for l in (l1, l2)))  # noqa: E741
    normal = n1.cross(n2)
    sin_alpha = sqrt(normal.dot3(normal))
    any_normal = n1.cross(Vector(0.0, 0.48, 0.6, 0.64))  # parallel leptons span no plane
    normal = Vector(
        *(where(sin_alpha > 1e-7, a, b) for a, b in zip(normal.components, any_normal.components, strict=True))
    )
    normal = normal * (1 / sqrt(maximum(normal.dot3(normal), 1e-60)))
    axes = Vector(0.0, n1.x, n1.y, n1.z), normal.cross(n1), normal
    polar, in_plane, normal = (axis.boosted(q, mass) * (mass / 2) for axis in axes)
    return polar, in_plane, normal, clip(n1.dot3(n2), -1.0, 1.0), sin_alpha
