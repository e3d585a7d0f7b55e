"""Builds one particle's four-momentum from whichever components a table gives."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wzfit.events.crossing import head_on
from wzfit.events.kinematics import cos_and_phi, dot, four_vector, turned, unit_vector
from wzfit.events.readers.columns import Columns, Key
from wzfit.events.reading import Reading

_DIRECTIONS = (("px", "py", "pz"), ("cos", "phi"), ("theta", "phi"), ("eta", "phi"))
# ROOT gives a negative mass where rounding makes a vector space-like. It may be this fraction of the momentum.
_NEGATIVE_MASS = 0.005
_ROUNDING = 0.01  # π written as 3.15 is still in radians.


@dataclass(frozen=True)
class TableParticle:
    """One lepton or jet in all of a table's events.

    ``momentum`` is None if the table gives a direction alone. ``angles`` is (cos θ, φ), or None if it gives px, py, pz.
    """

    momentum: np.ndarray | None
    angles: tuple[np.ndarray, np.ndarray] | None

    def direction(self) -> tuple[np.ndarray, np.ndarray]:
        if self.angles is not None:
            return self.angles
        assert self.momentum is not None
        return cos_and_phi(self.momentum)

    def in_beam_frame(self, reading: Reading) -> TableParticle:
        """The particle as head-on beams see it. A direction alone is taken as that of a massless particle."""
        if not needs_frame_change(reading):
            return self
        p = self.momentum
        if p is None:
            axis = unit_vector(*self.direction())
            p = four_vector(np.ones(len(axis)), axis)
        p = to_beam_frame(p, reading)
        return TableParticle(None if self.momentum is None else p, None if self.angles is None else cos_and_phi(p))


def needs_frame_change(reading: Reading) -> bool:
    return bool(reading.assumed_crossing_angle) or reading.electron_beam == "-z"


def to_beam_frame(p: np.ndarray, reading: Reading) -> np.ndarray:
    """Take momenta from a table's frame to that of head-on beams with the electron along +z."""
    p = head_on(p, reading.assumed_crossing_angle) if reading.assumed_crossing_angle else p
    return turned(p) if reading.electron_beam == "-z" else p


def is_present(columns: Columns, name: str) -> bool:
    """Whether the table has any component of this object's direction."""
    return any((name, component) in columns for components in _DIRECTIONS for component in components)


def read_particle(columns: Columns, name: str) -> TableParticle:
    """The object ``name``, from the first complete set of components that the table has."""

    def first_of(*options: tuple[str, ...]) -> tuple[str, ...]:
        """The first option that the table has, unless the user mapped the columns of another."""
        complete = [option for option in options if all((name, c) in columns for c in option)]
        return max(complete, key=lambda option: all((name, c) in columns.mapped for c in option), default=())

    direction = first_of(*_DIRECTIONS)
    if not direction:
        raise ValueError(
            f"{name} needs the components px, py and pz, or phi with cos, theta or eta. "
            f"The columns are: {columns.listing()}."
        )
    angles = None
    if direction[0] == "px":
        vector = np.stack([columns[name, c] for c in direction], axis=-1)
    else:
        angles = cos, phi = _cos_theta(columns, (name, direction[0])), read_phi(columns, (name, "phi"))
        if not (given := first_of(("p",), ("pt",)) or first_of(("e",))):
            return TableParticle(None, angles)
        size = columns[name, given[0]]
        columns.refuse((name, given[0]), size <= 0, size, "but must be positive")
        if given == ("pt",):
            sin = np.sqrt((1 - cos) * (1 + cos))
            columns.refuse((name, "pt"), sin == 0, size, "but the particle runs along the beam")
            size = size / sin
        elif given == ("e",) and (name, "m") in columns:
            m = _mass(columns, name, size)
            columns.refuse((name, "m"), m >= size, m, "which is not below the energy")
            size = np.sqrt(size**2 - m**2)
        vector = size[:, None] * unit_vector(cos, phi)
    if first_of(("e",), ("m",)) == ("e",):
        energy = columns[name, "e"]
    else:
        size = np.sqrt(dot(vector, vector))
        energy = np.hypot(size, _mass(columns, name, size)) if (name, "m") in columns else size
    return TableParticle(four_vector(energy, vector), angles)


def read_cos(columns: Columns, key: Key) -> np.ndarray:
    cos = columns[key]
    columns.refuse(key, np.abs(cos) > 1 + 1e-6, cos, "but a cosine lies between -1 and 1")
    return np.clip(cos, -1, 1)


def read_phi(columns: Columns, key: Key) -> np.ndarray:
    phi = columns[key]
    columns.refuse(key, np.abs(phi) > 2 * np.pi + _ROUNDING, phi, "beyond 2 pi. Angles must be radians, not degrees")
    return np.where(np.abs(phi) <= np.pi, phi, (phi + np.pi) % (2 * np.pi) - np.pi)


def _mass(columns: Columns, name: str, size: np.ndarray) -> np.ndarray:
    m = columns[name, "m"]
    columns.refuse(
        (name, "m"), m < -_NEGATIVE_MASS * size, m, "but a mass is not negative. Remove rows with placeholders"
    )
    return np.maximum(m, 0)


def _cos_theta(columns: Columns, key: Key) -> np.ndarray:
    if key[1] == "cos":
        return read_cos(columns, key)
    values = columns[key]
    if key[1] == "eta":
        columns.refuse(key, np.abs(values) > 15, values, "which is along the beam")
        return np.tanh(values)
    outside = (values < 0) | (values > np.pi + _ROUNDING)
    columns.refuse(key, outside, values, "outside 0 to pi. Angles must be radians, not degrees")
    return np.cos(values)
