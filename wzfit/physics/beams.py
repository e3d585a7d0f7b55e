"""The colliding beams: collinear initial-state radiation and a Gaussian energy spread."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wzfit.physics.arrays import Array, exp, log, maximum, where
from wzfit.physics.electroweak import ALPHA, M_ELECTRON

ENERGY_RANGE = (130.0, 1000.0)


class StructureFunction(NamedTuple):
    """The exponentiated second-order D(x) of one beam, with h = (α/π)(ln(s/m_e²) - 1):

    D = soft h (1-x)^(h-1) - (h/2)(1+x) - (h²/8) [(1+3x²) ln(x)/(1-x) + 4(1+x) ln(1-x) + 5 + x]
    """

    h: Array
    soft: Array

    @classmethod
    def at(cls, sqrt_s: float, alpha: float) -> StructureFunction:
        h = alpha / math.pi * (2 * math.log(sqrt_s / M_ELECTRON) - 1)
        return cls(np.float64(h), np.float64(math.exp(h * (0.75 - np.euler_gamma)) / math.gamma(1 + h)))

    def per_power(self, loss: Array, log_loss: Array, power: Array) -> Array:
        """D dx / d(power) at x = 1 - loss, where power = loss^h. It is finite at x = 1."""
        h, x = self.h, 1 - loss
        second_order = (1 + 3 * x * x) * log(maximum(x, 1e-300)) + loss * (4 * (1 + x) * log_loss + 5 + x)
        return self.soft - (loss * (1 + x) / 2 + h / 8 * second_order) / power


@dataclass(frozen=True)
class Beams:
    """``energy_spread`` is the relative rms energy of each beam."""

    sqrt_s: float
    isr: bool = True
    isr_alpha: float = ALPHA
    energy_spread: float = 0.0

    def __post_init__(self) -> None:
        if not ENERGY_RANGE[0] <= self.sqrt_s <= ENERGY_RANGE[1]:
            raise ValueError(f"sqrt_s = {self.sqrt_s:g} is out of range: give it in GeV, between 130 and 1000.")
        if not 0.003 <= self.isr_alpha <= 0.02:
            raise ValueError(
                f"isr_alpha = {self.isr_alpha:g} is out of range: give α itself, such as 0.0073, between 0.003 and "
                "0.02. To leave out radiation, pass isr=False."
            )
        if not 0 <= self.energy_spread <= 0.02:
            raise ValueError(
                f"beam_spread = {self.energy_spread:g} is out of range: give the relative rms energy of each beam, "
                "such as 0.0013, between 0 and 0.02."
            )

    @property
    def structure_function(self) -> StructureFunction:
        return StructureFunction.at(self.sqrt_s, self.isr_alpha)


class Radiation:
    """Maps two uniform numbers to the energy lost by both beams, and takes out the singularities of D(x1) D(x2).

    One beam loses the fraction y and the other y t, with t < 1. ``hardness`` in (0, 1) runs from y = 1 on the positron
    through y = 0 to y = 1 on the electron, so nearly all the structure of an integrand lies along it. ``share`` sets t.
    A small ``softness`` moves nodes from soft to hard radiation; an infinite one follows D.
    """

    def __init__(self, structure: StructureFunction, hardness: Array, share: Array, softness: tuple[float, float]):
        self._structure = structure
        self._power, hard_slope = _saturate(abs(2 * hardness - 1), softness[0])  # (y/reach)^2h
        self._share_power, share_slope = _saturate(share, softness[1])  # t^h
        self._slope = hard_slope * share_slope
        self._log_share = log(self._share_power) / structure.h
        self._share = exp(self._log_share)
        self._electron_is_hard = hardness > 0.5

    @property
    def ray(self) -> tuple[Array, Array]:
        """The losses of electron and positron for y = 1."""
        return where(self._electron_is_hard, 1.0, self._share), where(self._electron_is_hard, self._share, 1.0)

    def losses(self, reach: Array = None) -> tuple[tuple[Array, Array], Array]:
        """(1 - x1, 1 - x2) and the weight.

        With ``reach``, y ends there, and nodes gather at the end so as to cancel a factor 1/√(reach - y).
        """
        h, weight = self._structure.h, self._slope
        log_loss = log(self._power) / (2 * h)
        loss = exp(log_loss)
        if reach is None:
            power = self._power**0.5
        else:
            stretch = reach * (2 - loss)
            log_loss += log(stretch)
            power = exp(h * log_loss)
            weight *= power * power / self._power * (2 - 2 * loss) / (2 - loss)
            loss *= stretch
        hard = self._structure.per_power(loss, log_loss, power)
        soft = self._structure.per_power(loss * self._share, log_loss + self._log_share, power * self._share_power)
        electron, positron = self.ray
        return (loss * electron, loss * positron), weight * hard * soft


def _saturate(u: Array, softness: float) -> tuple[Array, Array]:
    """A map of (0, 1] on itself that flattens towards 1, and its slope."""
    u = maximum(u, 1e-12)
    scale = 1 / (1 + (u - 1) / (1 + softness))
    return u * scale, scale * scale * (1 - 1 / (1 + softness))
