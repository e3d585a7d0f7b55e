"""Set 1b: set 1a and the hadronic energy E_h = E1 + E2.

With R = P - p_l - E_h n2, d = n1 - n2 and c = n1·n2, the neutrino's squared mass is R² - 2 E1 R·d - 2c E1². It has
the two zeros E1 = (-R·d ± √Δ)/2c, where Δ = (R·d)² + 2cR², and dE1 δ(p_ν²) = 1/2√Δ at each.
"""

from __future__ import annotations

from collections.abc import Sequence

from wzfit.backend.arrays import Array, clip, maximum, sqrt, where
from wzfit.physics.radiation import Span
from wzfit.physics.vectors import Vector
from wzfit.variables.base import Nodes, Peak, Solution
from wzfit.variables.observable import HADRONIC_ENERGY
from wzfit.variables.semileptonic import Semileptonic


class HadronicEnergy(Semileptonic):
    name = "1b"
    typed = (*Semileptonic.typed, HADRONIC_ENERGY)
    nodes = Nodes(
        outer=(128, 128, 128, 256),
        inner=2,
        stride=(4, 4, 4, 4),
        tolerance=(0.005, 0.005, 0.005, 0.005),
        born=2,
        map_step=0.03,
        map_rays=7,
        map_inner=2,
    )
    discrete = True
    normalisation_points = 2**19

    def measure(self, momenta: Sequence[Vector]) -> list[Array]:
        return [*super().measure(momenta), momenta[2].e + momenta[3].e]

    def solve(self, observables: Sequence[Array], total: Vector, free: Sequence[Array], peak: Peak) -> Solution:
        lepton, n1, n2 = self.measured(observables)
        (*_, e_h), (u_root, *_) = observables, free
        rest, c = total - lepton - n2 * e_h, n1.dot(n2)
        projection = rest.dot(n1 - n2)
        discriminant = projection * projection + 2 * c * rest.mass2
        # Where the two zeros meet, the density without ISR is infinite; the floor is the rounding error of Δ.
        root = sqrt(maximum(discriminant, 1e-12))
        e1 = (where(u_root < 0.5, -root, root) - projection) / maximum(2 * c, 1e-12)
        first, second = n1 * e1, n2 * (e_h - e1)
        neutrino = total - lepton - first - second
        exists = (discriminant > 0) & (c > 1e-12) & (first.e > 0) & (second.e > 0) & (neutrino.e > 0)
        return Solution([lepton, neutrino, first, second], lepton.e * first.e * second.e / (16 * root), exists)

    def estimate(self, observables: Sequence[Array], total: Vector, peak: Peak) -> None:
        return None

    def span(self, observables: Sequence[Array], total: Vector, radiated: Vector) -> Span:
        """Radiation brings the two zeros together. Δ is quadratic in y, and the span ends at its first zero."""
        lepton, n1, n2 = self.measured(observables)
        *_, e_h = observables
        rest, d, c = total - lepton - n2 * e_h, n1 - n2, n1.dot(n2)

        def form(p: Vector, q: Vector) -> Array:
            return p.dot(d) * q.dot(d) + 2 * c * p.dot(q)

        constant, slope, curvature = form(rest, rest), form(rest, radiated), form(radiated, radiated)
        end = constant / maximum(slope + sqrt(maximum(slope * slope - constant * curvature, 0.0)), 1e-30)
        return Span(clip(end, 1e-30, 1.0), singular_end=True)
