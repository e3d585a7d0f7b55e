"""Electroweak inputs in the G_μ scheme, and the two conventions for a boson's mass."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from wzfit.backend.arrays import Array

# The PDG quotes masses and widths for a running width. These are in our fixed-width convention.
M_W = 80.3692 - 0.0270  # PDG 2024
M_Z, GAMMA_Z = 91.1535, 2.4946
RUNNING_M_Z, RUNNING_GAMMA_Z = 91.1876, 2.4955  # PDG 2022
G_F = 1.1663788e-5  # PDG 2022
ALPHA_S = 0.12
ALPHA = 1 / 137.035999
M_ELECTRON = 0.51099895e-3
LEPTON_MASSES = {11: M_ELECTRON, 13: 0.10565838, 15: 1.77686}  # by PDG id; only radiation knows of them
PICOBARN = 0.3893793721e9  # pb in one GeV⁻²

MASS_RANGE = (60.0, 90.0)
WIDTH_RANGE = (0.5, 8.0)


class Electroweak(NamedTuple):
    """Fixed-width masses and widths in GeV, and G_F in GeV⁻². Arrays broadcast against the momenta."""

    m_w: Array
    gamma_w: Array
    m_z: Array
    gamma_z: Array
    g_f: Array

    @property
    def cos2(self) -> Array:
        return (self.m_w * self.m_w) / (self.m_z * self.m_z)

    @property
    def sin2(self) -> Array:
        return 1 - self.cos2

    @property
    def tan2(self) -> Array:
        return 1 / self.cos2 - 1

    @property
    def g2(self) -> Array:
        """The square of the SU(2) coupling, e²/sin²θ."""
        return 4 * math.sqrt(2) * self.g_f * self.m_w * self.m_w


def standard_width(m_w: Array, g_f: float, alpha_s: float) -> Array:
    """Γ_W for three leptonic and six hadronic channels, the latter with 1 + α_s/π."""
    return g_f * m_w**3 / (6 * math.sqrt(2) * math.pi) * (3 + 6 * (1 + alpha_s / math.pi))


def to_fixed_width(m_w: Array, gamma_w: Array) -> tuple[Array, Array]:
    """The mass and width with which s - M² + iMΓ has the zero of s - M² + isΓ/M."""
    scale = (1 + (gamma_w / m_w) ** 2) ** -0.5
    return m_w * scale, gamma_w * scale


def to_running_width(m_w: Array, gamma_w: Array) -> tuple[Array, Array]:
    """The inverse of ``to_fixed_width``."""
    scale = (1 + (gamma_w / m_w) ** 2) ** 0.5
    return m_w * scale, gamma_w * scale


def off_shellness(s1: Array, s2: Array, m_w: Array, gamma_w: Array) -> Array:
    """1/|D(s1) D(s2)|² for the two W propagators D = 1/(s - M² + iMΓ)."""
    pole, width2 = m_w * m_w, (m_w * gamma_w) * (m_w * gamma_w)
    first, second = s1 - pole, s2 - pole
    return (first * first + width2) * (second * second + width2)


def check_w(name: str, value: float) -> None:
    """Refuse an ``m_w`` or ``gamma_w`` outside the range that the integrals are made for."""
    lower, upper = MASS_RANGE if name == "m_w" else WIDTH_RANGE
    if not lower <= value <= upper:
        raise ValueError(
            f"{name} = {value:g} is out of range: it must lie between {lower:g} and {upper:g} GeV. "
            "Check its unit, and give a floating parameter limits inside that range."
        )
