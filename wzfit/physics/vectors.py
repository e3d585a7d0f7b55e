"""Four-vectors with one array for each component, which is the layout that XLA vectorises."""

from __future__ import annotations

from dataclasses import dataclass

from wzfit.backend.arrays import Array, arctan2, clip, cos_and_sin, maximum, sqrt
from wzfit.backend.kernels import materialised

Energies = tuple[Array, Array]  # of the electron and the positron


@dataclass(frozen=True)
class Vector:
    e: Array
    x: Array
    y: Array
    z: Array

    @classmethod
    def along(cls, cos_theta: Array, phi: Array) -> Vector:
        """(1, unit vector)."""
        return cls.direction(cos_theta, *materialised(cos_and_sin(phi)))

    @classmethod
    def direction(cls, cos_theta: Array, cos_phi: Array, sin_phi: Array) -> Vector:
        sin_theta = sqrt(maximum((1 - cos_theta) * (1 + cos_theta), 0.0))
        return cls(1.0, sin_theta * cos_phi, sin_theta * sin_phi, cos_theta)

    @property
    def components(self) -> tuple[Array, Array, Array, Array]:
        return self.e, self.x, self.y, self.z

    def __add__(self, other: Vector) -> Vector:
        return Vector(self.e + other.e, self.x + other.x, self.y + other.y, self.z + other.z)

    def __sub__(self, other: Vector) -> Vector:
        return Vector(self.e - other.e, self.x - other.x, self.y - other.y, self.z - other.z)

    def __mul__(self, factor: Array) -> Vector:
        return Vector(self.e * factor, self.x * factor, self.y * factor, self.z * factor)

    def dot(self, other: Vector) -> Array:
        return self.e * other.e - self.dot3(other)

    def dot3(self, other: Vector) -> Array:
        return self.x * other.x + self.y * other.y + self.z * other.z

    def cross(self, other: Vector) -> Vector:
        """The cross product of the spatial parts."""
        x, y, z = self.x, self.y, self.z
        return Vector(0.0, y * other.z - z * other.y, z * other.x - x * other.z, x * other.y - y * other.x)

    @property
    def mass2(self) -> Array:
        return self.dot(self)

    @property
    def cos_theta(self) -> Array:
        return clip(self.z / sqrt(self.dot3(self)), -1.0, 1.0)

    @property
    def phi(self) -> Array:
        return arctan2(self.y, self.x)

    @property
    def reversed(self) -> Vector:
        return Vector(self.e, -self.x, -self.y, -self.z)

    def boosted(self, frame: Vector, mass: Array) -> Vector:
        """From the rest frame of ``frame``, whose mass is given, to the frame in which that is written."""
        energy = (self.e * frame.e + self.dot3(frame)) / mass
        along = (self.e + energy) / (frame.e + mass)
        return Vector(energy, self.x + frame.x * along, self.y + frame.y * along, self.z + frame.z * along)


def collision(beam_energies: Energies) -> Vector:
    """The total momentum of an electron along +z and a positron along -z."""
    electron, positron = beam_energies
    return Vector(electron + positron, 0.0, 0.0, electron - positron)


def kallen(s: Array, s1: Array, s2: Array) -> Array:
    """λ(s, s1, s2) = 4 s p², with p the momentum of a two-body decay."""
    return (s - s1 - s2) * (s - s1 - s2) - 4 * s1 * s2
