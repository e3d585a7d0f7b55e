"""Set 1a: the lepton's energy and direction, and two jet directions.

With Q = P - p_l, n_i = (1, jet direction), a = Q·n1, b = Q·n2, c = n1·n2 and r² = 1 - cQ²/2ab, the neutrino is
massless on the curve

    E1 = (b/c)(1 - r e^η),   E2 = (a/c)(1 - r e^-η),   |η| < -ln r,   dE1 dE2 δ(p_ν²) = dη/2c.

Each pair's squared mass is quadratic in v = sinh((η - η0)/2), with its own η0. Half of the nodes follow the hadronic
Breit-Wigner and half the leptonic one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from wzfit.backend.arrays import Array, clip, maximum, minimum, sqrt, where
from wzfit.backend.kernels import materialised
from wzfit.physics.complex_pairs import Complex
from wzfit.physics.final_state import FinalState
from wzfit.physics.vectors import Vector
from wzfit.variables import observable
from wzfit.variables.base import Nodes, Peak, Solution, VariableSet, direction_of
from wzfit.variables.observable import Observable
from wzfit.variables.twin_peaks import TwinPeaks


class Semileptonic(VariableSet):
    name = "1a"
    typed: ClassVar[tuple[Observable, ...]] = (*observable.lepton(0), *observable.jet(2, 1), *observable.jet(3, 2))
    needs = "a charged lepton, its neutrino and two jets"
    nodes = Nodes(
        outer=(128, 192, 256, 512),
        inner=4,
        stride=(4, 4, 2, 2),
        tolerance=(0.005, 0.004, 0.0025, 0.0018),
        born=384,
        map_step=0.03,
        map_rays=5,
        map_inner=4,
    )
    n_free = 1
    normalisation_points = 2**20

    def roles(self, final_state: FinalState) -> tuple[int, ...] | None:
        return final_state.leptons + final_state.neutrinos + final_state.jets if len(final_state.leptons) == 1 else None

    def measure(self, momenta: Sequence[Vector]) -> list[Array]:
        lepton, _, first, second = momenta
        return [lepton.e, *direction_of(lepton), *direction_of(first), *direction_of(second)]

    @staticmethod
    def measured(observables: Sequence[Array]) -> tuple[Vector, Vector, Vector]:
        """The lepton's momentum and the two n_i."""
        e_l, cos_l, phi_l, cos_j1, phi_j1, cos_j2, phi_j2, *_ = observables
        return Vector.along(cos_l, phi_l) * e_l, Vector.along(cos_j1, phi_j1), Vector.along(cos_j2, phi_j2)

    def solve(self, observables: Sequence[Array], total: Vector, free: Sequence[Array], peak: Peak) -> Solution:
        lepton, n1, n2 = self.measured(observables)
        curve = _Curve(lepton, n1, n2, total, peak.in_jets)
        r, root_r = curve.r, sqrt(curve.r)
        hadronic, leptonic = (_PeakMap.of(peak, mass, root_r) for mass in (curve.hadronic, curve.leptonic))

        u, *_ = free
        is_hadronic = u < 0.5
        own = TwinPeaks(*(where(is_hadronic, a, b) for a, b in zip(hadronic.peaks, leptonic.peaks, strict=True)))
        v = own.sample(1 - abs(2 * u - 1))
        half = materialised(where(is_hadronic, hadronic.centre, leptonic.centre) * (v + sqrt(1 + v * v)))  # exp(η/2)
        inverse = 1 / half
        e1, e2 = materialised((curve.most1 * (1 - r * half * half), curve.most2 * (1 - r * inverse * inverse)))
        first, second = n1 * e1, n2 * e2
        density = hadronic.density(half, inverse) + leptonic.density(half, inverse)
        momenta = [lepton, total - lepton - first - second, first, second]
        return Solution(momenta, lepton.e / (8 * curve.c) * e1 * e2 / density, curve.exists & (e1 > 0) & (e2 > 0))

    def estimate(self, observables: Sequence[Array], total: Vector, peak: Peak) -> Array:
        """The leptonic Breit-Wigner at the two complex poles, e^η = C ± √(C² - 1), of the hadronic one."""
        curve = _Curve(*self.measured(observables), total, peak.in_jets)
        hadronic, leptonic = curve.hadronic, curve.leptonic
        cosh = Complex(peak.pole - hadronic.offset, peak.width) * (0.5 / hadronic.size)
        sinh = (cosh * cosh - Complex(1)).root()
        size = sqrt(sinh.dot(sinh))
        # A pole beyond the end of the curve is drawn in to there.
        inside = materialised(minimum((1 / curve.r - curve.r) / (2 * size), 1.0))
        cosh, sinh = Complex(1) + (cosh - Complex(1)) * (inside * inside), sinh * inside
        turn = hadronic.centre / leptonic.centre
        found = 0.0
        for sign in (1, -1):
            s = (cosh * (turn + 1 / turn) + sinh * (sign * (turn - 1 / turn))) * leptonic.size
            gap, width = s.re + leptonic.offset - peak.pole, abs(s.im) + peak.width
            found += width / (gap * gap + width * width)
        return where(curve.exists, found / (abs(hadronic.size) * size), 0.0)


class _PairMass(NamedTuple):
    """The squared mass ``offset + 2 size cosh(η - η0)``."""

    offset: Array
    size: Array
    centre: Array  # exp(η0)

    @classmethod
    def of(cls, offset: Array, factor: Array, rising: Array, falling: Array) -> _PairMass:
        """From ``offset + factor (rising e^η + falling e^-η)``."""
        rising, falling = maximum(rising, 1e-6), maximum(falling, 1e-6)
        mean = sqrt(rising * falling)
        return cls(offset, factor * mean, falling / mean)


class _Curve:
    """The solutions, and the masses of the two pairs along them."""

    def __init__(self, lepton: Vector, n1: Vector, n2: Vector, total: Vector, in_jets: Vector | tuple[()]) -> None:
        q = total - lepton
        q2, a, b = q.mass2, q.dot(n1), q.dot(n2)
        self.exists = (q2 > 0) & (q.e > 0)
        self.c = maximum(n1.dot(n2), 1e-7)  # collinear jets are a regular point, which these formulas only approach
        inverse_c = 1 / self.c
        self.most1, self.most2, scale = b * inverse_c, a * inverse_c, 2 * a * b * inverse_c
        self.r = r = sqrt(clip(1 - q2 / scale, 1e-12, 1 - 1e-12))
        pull1, pull2 = 2 * self.most1 * lepton.dot(n1), 2 * self.most2 * lepton.dot(n2)
        self.leptonic = _PairMass.of(2 * lepton.dot(q) - pull1 - pull2, r, pull1, pull2)
        self.hadronic = _PairMass(scale * (1 + r * r), -scale * r, 1.0)
        if in_jets:
            held1, held2 = 2 * self.most1 * in_jets.dot(n1), 2 * self.most2 * in_jets.dot(n2)
            offset = self.hadronic.offset + in_jets.mass2 - held1 - held2
            self.hadronic = _PairMass.of(offset, -r, scale - held1, scale - held2)


class _PeakMap(NamedTuple):
    peaks: TwinPeaks
    centre: Array  # exp(η0/2)
    inverse_centre: Array

    @classmethod
    def of(cls, peak: Peak, mass: _PairMass, root_r: Array) -> _PeakMap:
        peaks = TwinPeaks.at(Complex(peak.pole - mass.offset - 2 * mass.size, peak.width) * (0.25 / mass.size))
        centre = sqrt(mass.centre)
        inverse, inverse_root = 1 / centre, 1 / root_r
        lower, upper = root_r * inverse - inverse_root * centre, inverse_root * inverse - root_r * centre
        return cls(peaks.between(lower / 2, upper / 2), centre, inverse)

    def density(self, half: Array, inverse: Array) -> Array:
        """Per unit η, at exp(η/2) = ``half``."""
        rising, falling = half * self.inverse_centre / 2, inverse * self.centre / 2
        return self.peaks.density(rising - falling) * (rising + falling) / 2
