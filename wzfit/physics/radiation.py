"""Collinear initial-state radiation: the structure function, and coordinates in which to integrate over it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from wzfit.backend.arrays import Array, clip, exp, maximum, quick_log, sqrt, where
from wzfit.physics.electroweak import M_ELECTRON

_UNRESOLVED = 1e-4  # a loss far below the W's width


class StructureFunction(NamedTuple):
    """The exponentiated second-order D(x) of one beam, with h = (α/π)(ln(s/m_e²) - 1):

    D = soft h (1-x)^(h-1) - (h/2)(1+x) - (h²/8) [(1+3x²) ln(x)/(1-x) + 4(1+x) ln(1-x) + 5 + x]

    It is the "β" form of Beenakker et al., hep-ph/9602351, which MadGraph calls ``isronlyll``.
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
        second_order = (1 + 3 * x * x) * quick_log(maximum(x, 1e-300)) + loss * (4 * (1 + x) * log_loss + 5 + x)
        return self.soft - (loss * (1 + x) / 2 + h / 8 * second_order) / power

    def density(self, loss: Array) -> Array:
        """D itself."""
        power = loss**self.h
        return self.per_power(loss, quick_log(loss), power) * self.h * power / loss

    def score(self, loss: Array) -> Array:
        """∂ ln D/∂h ≈ 1/h + ln(1-x) + 3/4, which is zero on average. Losses that nothing resolves get their mean."""
        loss = maximum(loss, 0.0)
        return loss / (self.h * (loss + _UNRESOLVED)) + quick_log(loss + _UNRESOLVED) + 0.75


class Span(NamedTuple):
    """The losses y for which an event has a solution. At a singular end the integrand goes as 1/√(end - y)."""

    end: Array
    start: Array = 0.0
    singular_end: bool = False


class Radiation:
    """The energy lost by both beams, in coordinates that take out the singularities of D(x1) D(x2).

    One beam loses the fraction y and the other y t, with t < 1. ``loss_power`` is ±y^2h, positive if the electron loses
    more, and ``ratio_power`` is t^h. Their density is nearly uniform over (-1, 1) × (0, 1).
    """

    def __init__(self, structure: StructureFunction, loss_power: Array, ratio_power: Array) -> None:
        self._structure = structure
        self._power2, self._ratio_power = clip(abs(loss_power), 1e-12, 1.0), clip(ratio_power, 1e-12, 1.0)
        self._log_ratio = quick_log(self._ratio_power) / structure.h
        self._ratio = exp(self._log_ratio)
        self.ray = (
            where(loss_power > 0, 1.0, self._ratio),
            where(loss_power > 0, self._ratio, 1.0),
        )  # the losses at y = 1

    def losses(self, span: Span | None = None) -> tuple[tuple[Array, Array], Array]:
        """(1 - x1, 1 - x2), and D(x1) D(x2) per unit of the two coordinates. A ``span`` replaces 0 < y < 1."""
        h, weight = self._structure.h, 0.5
        log_loss = quick_log(self._power2) / (2 * h)
        loss, power = exp(log_loss), sqrt(self._power2)
        if span is not None:
            length = maximum(span.end - span.start, 0.0)
            # Where the end is singular, y comes to a halt there.
            rise, slope = (loss * (2 - loss), loss * (2 - 2 * loss)) if span.singular_end else (loss, loss)
            loss = clip(span.start + length * rise, 1e-300, 1.0)
            log_loss = quick_log(loss)
            power = exp(h * log_loss)
            weight = weight * (power * power * length * slope) / (self._power2 * loss)
        hard = self._structure.per_power(loss, log_loss, power)
        soft = self._structure.per_power(loss * self._ratio, log_loss + self._log_ratio, power * self._ratio_power)
        return (loss * self.ray[0], loss * self.ray[1]), weight * hard * soft
