"""Normalised transfer functions, and draws from them in both directions: true to measured, and back."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np
from scipy.integrate import cumulative_trapezoid, trapezoid

from wzfit.backend.arrays import Array, interpolate, maximum, on_circle, sqrt, where
from wzfit.backend.kernels import materialised
from wzfit.detector.responses import Response
from wzfit.physics.vectors import Vector

_TYPICAL_ENERGY = 45.0
_ROOT_ENERGIES = np.linspace(0, 32, 257)  # √E at which the normalisation is tabulated
_TAIL = 3.5  # widths, at which core and tail are equal
_N_QUANTILES = 1024
_WIDE_SHARE, _WIDE_SCALE = 0.1, 2.5  # some draws come from a wider copy, for energies at which the shape differs


class _Transfer:
    """Draws follow the shape at a typical energy, as a function of z = residual/width; weights make up the rest."""

    dimensions: int

    def __init__(self, response: Response, z: np.ndarray) -> None:
        self.response = response
        energies = np.maximum(_ROOT_ENERGIES**2, 1e-3)[:, None]
        self._areas = trapezoid(self._per_z(z, energies), z, axis=1)
        if not np.all(np.isfinite(self._areas)) or not np.all(self._areas[8:] > 0):
            raise ValueError(
                f"{response} cannot be normalised: it must be finite, and positive somewhere, at every energy."
            )
        self._typical = self._per_z(z, np.array(_TYPICAL_ENERGY))
        wide = self._per_z(z / _WIDE_SCALE, np.array(_TYPICAL_ENERGY)) / _WIDE_SCALE
        self._following = (1 - _WIDE_SHARE) * self._typical + _WIDE_SHARE * wide
        self._forwards = _quantiles(z, self._following)

    def density(self, residual: Array, true: Array) -> Array:
        """Per GeV, or per unit solid angle."""
        area, _ = interpolate(self._areas, sqrt(maximum(true, 0.0)) / _ROOT_ENERGIES[-1])
        # Apart, XLA vectorises the shape; together with the look-up it does not.
        shape, area = materialised((self._shape(residual, true), area))
        return shape / (maximum(area, 1e-300) * self.response.width(true) ** self.dimensions)

    def _shape(self, residual: Array, true: Array) -> Array:
        return self.response.shape(residual, true)

    def _per_z(self, z: np.ndarray, true: np.ndarray) -> np.ndarray:
        values = self._shape(z * self.response.width(true), true)
        if np.any(values < 0):
            raise ValueError(f"{self.response} is negative somewhere; a transfer function is a density.")
        return values * (2 * math.pi * z if self.dimensions == 2 else 1)


class EnergyTransfer(_Transfer):
    dimensions = 1

    def __init__(self, response: Response) -> None:
        z = 1e-3 * np.sinh(np.linspace(-20, 20, 8001))
        super().__init__(response, z)
        in_tail = trapezoid(self._typical * _tail_share(z), z) / trapezoid(self._typical, z)
        self.has_tail = bool(in_tail > 0.008)  # a Gaussian has 0.005
        # Going back, the tail can hold all of an event's density, so it gets far more than its share of the draws.
        core, tail = self._following * (1 - _tail_share(z)), self._following * _tail_share(z) * abs(z)
        both = core / trapezoid(core, z) + min(10 * in_tail, 0.5) * tail / (trapezoid(tail, z) + 1e-300)
        self._backwards = {
            part: _quantiles(z, draws + 1e-30 * both)
            for part, draws in {"core": core, "tail": tail, "all": both}.items()
        }

    def measured(self, true: Array, u: Array) -> tuple[Array, Array]:
        """A measured energy and its weight, which is about one."""
        z, dz = _draw(self._forwards, u)
        width = self.response.width(true)
        return true + z * width, self.density(z * width, true) * width * dz

    def true(self, measured: Array, u: Array, part: str = "all") -> tuple[Array, Array]:
        """A true energy and its weight in ∫ d(true) T(measured | true). The width is taken as linear in between.

        The integrals of the ``part`` "core" and "tail" add up to that of "all".
        """
        z, dz = _draw(self._backwards[part], u)
        if part != "all":
            dz = dz * (_tail_share(z) if part == "tail" else 1 - _tail_share(z))
        width = self.response.width(measured)
        stretch = 1 + z * (self.response.width(measured + 0.1) - width) / 0.1
        true = measured - z * width / stretch
        exists = (stretch > 1e-6) & (true > 0)
        weight = self.density(measured - true, true) * width * dz / (stretch * stretch)
        return where(exists, true, measured), where(exists, weight, 0.0)


class DirectionTransfer(_Transfer):
    """The residual is the chord 2 sin(α/2), in which the sphere's measure is that of a plane."""

    dimensions = 2

    def __init__(self, response: Response) -> None:
        super().__init__(response, 1e-3 * np.sinh(np.linspace(0, 20, 8001)))

    def moved(self, cos_theta: Array, phi: Array, energy: Array, u: Array, v: Array) -> tuple[Vector, Array, Array]:
        """A nearby direction for a jet of about this energy, the chord to it, and dΩ/du dv."""
        z, dz = _draw(self._forwards, u)
        width = self.response.width(energy)
        chord = z * width
        along, across = 1 - chord * chord / 2, chord * sqrt(maximum(1 - chord * chord / 4, 0.0))
        n, equator = Vector.along(cos_theta, phi), Vector.along(0 * cos_theta, phi)
        azimuthal = Vector(0.0, -equator.y, equator.x, 0 * phi)
        cosine, sine = on_circle(v)
        moved = n * along + azimuthal * (across * sine) + azimuthal.cross(n) * (across * cosine)
        return moved, chord, where(chord < 2, 2 * math.pi * chord * width * dz, 0.0)

    def _shape(self, residual: Array, true: Array) -> Array:
        return where(residual < 2, self.response.shape(residual, true), 0.0)


energy_transfer = lru_cache(maxsize=32)(EnergyTransfer)
direction_transfer = lru_cache(maxsize=32)(DirectionTransfer)


def _tail_share(z: Array) -> Array:
    square = z * z / _TAIL**2
    fourth = square * square
    return 1 - 1 / (1 + fourth * fourth)


def _quantiles(z: np.ndarray, density: np.ndarray) -> np.ndarray:
    cumulative = cumulative_trapezoid(density, z, initial=0)
    levels = np.clip(_gathered(np.linspace(0, 1, _N_QUANTILES + 1)), 1e-9, 1 - 1e-9)
    return np.interp(levels, cumulative / cumulative[-1], z)


def _draw(quantiles: np.ndarray, u: Array) -> tuple[Array, Array]:
    """z and dz/du."""
    tail = sqrt(maximum(0.5 - abs(u - 0.5), 1e-14) / 2)  # inverts ``_gathered``
    z, slope = interpolate(quantiles, where(u < 0.5, tail, 1 - tail))
    return z, slope / (4 * tail)


def _gathered(x: np.ndarray) -> np.ndarray:
    """Evenly spaced x to levels that gather at 0 and 1, so that the table of quantiles resolves the tails."""
    return np.where(x < 0.5, 2 * x * x, 1 - 2 * (1 - x) ** 2)
