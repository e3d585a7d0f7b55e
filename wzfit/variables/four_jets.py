"""Set 2: four jet directions.

Σ E_i n_i = P is linear in the four energies, with n_i = (1, jet direction). There is one solution, and
dΦ = Π (E_i/2) dΩ_i / |det(n1 n2 n3 n4)|. Directions that end on one circle, such as coplanar ones, have none.
"""

from __future__ import annotations

from collections.abc import Sequence

from wzfit.backend.arrays import Array, clip, maximum, minimum, where
from wzfit.physics.final_state import FinalState
from wzfit.physics.radiation import Span
from wzfit.physics.vectors import Vector
from wzfit.variables.base import Nodes, Peak, Solution, VariableSet, direction_of
from wzfit.variables.observable import jet

_COPLANAR = 1e-12
_SOFTEST = 1e-6  # GeV; nodes gather at the start of a span, where rounding decides the sign of an energy


class FourJets(VariableSet):
    name = "2"
    typed = tuple(angle for role in range(4) for angle in jet(role, role + 1))
    needs = "four jets"
    nodes = Nodes(
        outer=(192, 192, 192, 384),
        inner=1,
        stride=(6, 6, 6, 6),
        tolerance=(0.005, 0.005, 0.005, 0.005),
        born=1,
        map_step=0.025,
        map_rays=9,
        map_inner=1,
    )
    n_free = 0
    discrete = True

    def roles(self, final_state: FinalState) -> tuple[int, ...] | None:
        return final_state.jets if len(final_state.jets) == 4 else None

    def measure(self, momenta: Sequence[Vector]) -> list[Array]:
        return [angle for p in momenta for angle in direction_of(p)]

    def solve(self, observables: Sequence[Array], total: Vector, free: Sequence[Array], peak: Peak) -> Solution:
        jets = _Jets(observables)
        e1, e2, e3, e4 = energies = jets.energies(total)
        exists = (abs(jets.determinant) > _COPLANAR) & (minimum(minimum(e1, e2), minimum(e3, e4)) > _SOFTEST)
        jacobian = e1 * e2 * e3 * e4 / (16 * maximum(abs(jets.determinant), _COPLANAR))
        return Solution([n * e for n, e in zip(jets.directions, energies, strict=True)], jacobian, exists)

    def span(self, observables: Sequence[Array], total: Vector, radiated: Vector) -> Span:
        """Where all four energies are positive. For nearly coplanar jets that is a narrow range."""
        jets = _Jets(observables)
        start, end = 0.0, 1.0
        for energy, loss in zip(jets.energies(total), jets.energies(radiated), strict=True):
            zero = energy / where(abs(loss) > 1e-30, loss, 1e-30)
            start, end = where(loss < 0, maximum(start, zero), start), where(loss < 0, end, minimum(end, zero))
        return Span(clip(end, 1e-30, 1.0), start)


class _Jets:
    def __init__(self, observables: Sequence[Array]) -> None:
        self.directions = list(map(Vector.along, observables[::2], observables[1::2]))
        d1, d2, d3 = (n - self.directions[3] for n in self.directions[:3])
        normals = d2.cross(d3), d3.cross(d1), d1.cross(d2)
        self.determinant = d1.dot3(normals[0])
        inverse = 1 / where(abs(self.determinant) > _COPLANAR, self.determinant, 1.0)
        self._per_energy = [-self.directions[3].dot3(normal) * inverse for normal in normals]
        self._per_momentum = [normal.z * inverse for normal in normals]

    def energies(self, total: Vector) -> list[Array]:
        e1, e2, e3 = (a * total.e + b * total.z for a, b in zip(self._per_energy, self._per_momentum, strict=True))
        return [e1, e2, e3, total.e - e1 - e2 - e3]
