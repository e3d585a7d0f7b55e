"""Soft photons from the two W's, and their interference with those from the beams.

The soft-photon current of four charges, J = Σ ±Q p/(p·k), gives photons of energy ω the spectrum (2h + Δ) dω/ω in the
rest frame of the collision. 2h is that of the beams alone. With r = √(1 - m₋²m₊²/(k₋·k₊)²) the relative velocity of the
W's, whose momenta are k₋ and k₊, and p₋, p₊ those of the beams,

    Δ = (2α/π) [artanh(r)/r - 1] + (2α/π) ln[(p₋·k₋)(p₊·k₊)/(p₋·k₊)(p₊·k₋)].

The first term, of the W's alone, is written for equal masses. The second is negative for a W⁻ that follows the
electron, as most do: the charge is hardly deflected, so less is radiated. The current is that of
Yennie, Frautschi and Suura, Annals Phys. 13 (1961) 379.
"""

from __future__ import annotations

import math

from wzfit.backend.arrays import Array, clip, maximum, quick_log, sqrt
from wzfit.physics.electroweak import ALPHA
from wzfit.physics.vectors import Vector

_MOST = 0.08  # reached on shell only beyond 1 TeV; a far lighter pair is no W


def extra_exponent(minus: Vector, plus: Vector) -> Array:
    """Δ for the W⁻ and the W⁺, in any frame with the electron along +z and the positron along -z."""
    product = maximum(minus.dot(plus), 1e-6)
    velocity = sqrt(clip(1 - minus.mass2 * plus.mass2 / (product * product), 1e-12, 1 - 1e-12))
    alone = quick_log((1 + velocity) / (1 - velocity)) / (2 * velocity) - 1
    along, against = (minus.e - minus.z) * (plus.e + plus.z), (plus.e - plus.z) * (minus.e + minus.z)
    return clip(
        2 * ALPHA / math.pi * (alone + quick_log(maximum(along, 1e-30) / maximum(against, 1e-30))), -_MOST, _MOST
    )


def production_angle(minus: Vector, plus: Vector) -> tuple[Array, Array]:
    """The mass of the pair, and cos θ of the W⁻ in its rest frame, for a pair that moves along z."""
    total = minus + plus
    s = maximum(total.e * total.e - total.z * total.z, 1e-6)
    along = minus.z * total.e - minus.e * total.z
    return sqrt(s), along / sqrt(along * along + s * (minus.x * minus.x + minus.y * minus.y) + 1e-30)
