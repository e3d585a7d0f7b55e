"""Lists of particles of any length, as flat NumPy arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from wzfit.events.kinematics import dot, momentum

ELECTRON, MUON, TAU, PHOTON = 11, 13, 15, 22


@dataclass(frozen=True, eq=False)
class Particles:
    """The particles or jets of ``n_events`` events, event after event.

    ``event`` says which event each one is in, ``momenta`` is (E, px, py, pz), and ``fields`` holds what else is known
    of each: ``pdg``, ``charge``, ``tracks`` and so on. The first axis of every array runs over the particles.
    """

    n_events: int
    event: np.ndarray
    momenta: np.ndarray
    fields: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def none(cls, n_events: int) -> Particles:
        return cls(n_events, np.empty(0, dtype=int), np.empty((0, 4)))

    @classmethod
    def joined(cls, parts: Sequence[Particles]) -> Particles:
        """Several collections of the same events as one. A field that one of them lacks is zero there."""
        names = dict.fromkeys(name for part in parts for name in part.fields)
        fields = {name: np.concatenate([part.get(name, 0) for part in parts]) for name in names}
        event = np.concatenate([part.event for part in parts])
        together = cls(parts[0].n_events, event, np.concatenate([part.momenta for part in parts]), fields)
        return together[np.argsort(event, kind="stable")]

    def __getitem__(self, rows: np.ndarray) -> Particles:
        """Some of the particles, by their rows or by one boolean each. The events stay as they are numbered."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        fields = {name: values.take(rows, axis=0) for name, values in self.fields.items()}
        return Particles(self.n_events, self.event.take(rows), self.momenta.take(rows, axis=0), fields)

    def of_events(self, mask: np.ndarray) -> Particles:
        """The particles of the events where ``mask`` is true. Those events are numbered afresh, from 0."""
        if mask.dtype != bool or mask.shape != (self.n_events,):
            raise ValueError(f"Give true or false for each of {self.n_events} events, not {mask.dtype}{mask.shape}.")
        kept = self[mask[self.event]]
        return Particles(int(mask.sum()), (np.cumsum(mask) - 1)[kept.event], kept.momenta, kept.fields)

    def get(self, name: str, default: float) -> np.ndarray:
        """Return a field, or ``default`` for each particle if there is no such field."""
        return self.fields[name] if name in self.fields else np.full(len(self.event), default)

    def with_fields(self, **fields: np.ndarray | float) -> Particles:
        """Return a copy with these fields added or replaced. A single number holds for every particle."""
        shaped = {name: np.broadcast_to(v, self.event.shape + np.shape(v)[1:]) for name, v in fields.items()}
        return replace(self, fields=self.fields | shaped)

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of particles in each event."""
        return np.bincount(self.event, minlength=self.n_events)

    @cached_property
    def starts(self) -> np.ndarray:
        """The row of each event's first particle."""
        return np.cumsum(self.counts) - self.counts

    @cached_property
    def position(self) -> np.ndarray:
        """Each particle's place in its event, from 0."""
        return np.arange(len(self.event)) - self.starts[self.event]

    def by_energy(self) -> Particles:
        """Order each event's particles by falling energy. Only the events that are out of order are sorted."""
        energy = self.momenta[:, 0]
        rises = (self.event[1:] == self.event[:-1]) & (energy[1:] > energy[:-1])
        if not rises.any():
            return self
        unordered = np.zeros(self.n_events, dtype=bool)
        unordered[self.event[1:][rises]] = True
        rows, order = np.flatnonzero(unordered[self.event]), np.arange(len(energy))
        order[rows] = rows[np.lexsort((-energy[rows], self.event[rows]))]
        return self[order]

    def padded(self, values: np.ndarray, width: int) -> np.ndarray:
        """Arrange one value for each particle as (n_events, width, ...), cut short or filled up with zeros."""
        places = np.arange(width)
        rows = np.where(places < self.counts[:, None], self.starts[:, None] + places, len(values))
        return np.concatenate([values, np.zeros((1, *values.shape[1:]), dtype=values.dtype)]).take(rows, axis=0)

    def total(self) -> np.ndarray:
        """The four-momentum of each event's particles together."""
        return sum_by(self.event, self.momenta, self.n_events)

    def pairs_with(self, others: Particles) -> tuple[np.ndarray, np.ndarray]:
        """The rows of every pair of one of these and one of the ``others`` in the same event."""
        partners = others.counts[self.event]
        own = np.repeat(np.arange(len(self.event)), partners)
        return own, np.arange(len(own)) + (others.starts[self.event] - np.cumsum(partners) + partners)[own]


def sum_by(group: np.ndarray, values: np.ndarray, n_groups: int) -> np.ndarray:
    """Add up the rows of (n, k) ``values`` by their ``group``, which gives (n_groups, k)."""
    return np.stack([np.bincount(group, column, n_groups) for column in values.T], axis=1, dtype=float)


def cos_between(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The cosine of the angle between four-momenta; 0 where one of them is zero, as padding is."""
    return np.clip(ratio(dot(a[..., 1:], b[..., 1:]), momentum(a) * momentum(b)), -1, 1)


def directions(p: np.ndarray) -> np.ndarray:
    """The unit three-vectors along four-momenta; zeros for padding."""
    return p[..., 1:] * ratio(np.ones(1), momentum(p))[..., None]


def cos_theta(p: np.ndarray) -> np.ndarray:
    return ratio(p[..., 3], momentum(p))


def transverse(p: np.ndarray) -> np.ndarray:
    return np.hypot(p[..., 1], p[..., 2])


def ratio(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a / b, and 0 where b is 0."""
    return np.divide(a, b, out=np.zeros(np.broadcast(a, b).shape), where=b != 0)
