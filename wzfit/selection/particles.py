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
    of each: ``pdg``, ``charge``, ``tracks`` and so on.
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
        fields = {name: values[rows] for name, values in self.fields.items()}
        return Particles(self.n_events, self.event[rows], self.momenta[rows], fields)

    def of_events(self, mask: np.ndarray) -> Particles:
        """The particles of the events where ``mask`` is true. Those events are numbered afresh, from 0."""
        if mask.dtype != bool or mask.shape != (self.n_events,):
            raise ValueError(f"Give true or false for each of {self.n_events} events, not {mask.dtype}{mask.shape}.")
        kept = self[np.flatnonzero(mask[self.event])]
        return Particles(int(mask.sum()), (np.cumsum(mask) - 1)[kept.event], kept.momenta, kept.fields)

    def get(self, name: str, default: float) -> np.ndarray:
        return self.fields[name] if name in self.fields else np.full(len(self.event), default)

    def with_fields(self, **fields: np.ndarray | float) -> Particles:
        return replace(self, fields=self.fields | {k: np.broadcast_to(v, self.event.shape) for k, v in fields.items()})

    @cached_property
    def counts(self) -> np.ndarray:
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
        """Each event's most energetic particle first."""
        return self[np.lexsort((-self.momenta[:, 0], self.event))]

    def padded(self, values: np.ndarray, width: int) -> np.ndarray:
        """One of ``values`` for each particle, as (n_events, width, ...): cut short, or filled up with zeros."""
        result = np.zeros((self.n_events, width, *values.shape[1:]), dtype=values.dtype)
        fits = self.position < width
        result[self.event[fits], self.position[fits]] = values[fits]
        return result

    def total(self) -> np.ndarray:
        """The four-momentum of each event's particles together."""
        return np.stack([np.bincount(self.event, p, self.n_events) for p in self.momenta.T], axis=1).astype(float)

    def pairs_with(self, others: Particles) -> tuple[np.ndarray, np.ndarray]:
        """The rows of every pair of one of these and one of the ``others`` in the same event."""
        partners = others.counts[self.event]
        own = np.repeat(np.arange(len(self.event)), partners)
        return own, np.arange(len(own)) + (others.starts[self.event] - np.cumsum(partners) + partners)[own]


def cos_between(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The cosine of the angle between four-momenta; 0 where one of them is zero, as padding is."""
    return np.clip(ratio(dot(a[..., 1:], b[..., 1:]), momentum(a) * momentum(b)), -1, 1)


def cos_theta(p: np.ndarray) -> np.ndarray:
    return ratio(p[..., 3], momentum(p))


def transverse(p: np.ndarray) -> np.ndarray:
    return np.hypot(p[..., 1], p[..., 2])


def ratio(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a / b, and 0 where b is 0."""
    return np.divide(a, b, out=np.zeros(np.broadcast(a, b).shape), where=b != 0)
