"""The particles of a Les Houches event, and what becomes of its photons."""

from __future__ import annotations

import math
from typing import NamedTuple

from wzfit.events.clustering import DRESSING_ANGLE, NEUTRINOS
from wzfit.events.readers.record import BOSONS, PHOTON
from wzfit.events.reading import how_to_trust

BEAM, INCOMING, OUTGOING, RESONANCE = -9, -1, 1, 2
N_FIELDS = 13
SOFT = 0.1  # Photons below this energy in GeV are too soft to matter.
# A cone of 0.1 rad is 1/400 of the sphere, so ISR puts a photon beside a fermion in well under 1% of the events.
MAX_COLLINEAR_SHARE = 0.02


class LheParticle(NamedTuple):
    """One line of an event. ``mother`` is a position from 1, and ``momentum`` is (E, px, py, pz)."""

    id: int
    status: int
    mother: int
    momentum: list[float]


def particles_of(rows: list[list[str]], n: int) -> list[LheParticle]:
    """The event's ``n`` particles. Any text may follow them, but no further particle."""
    listed = len(rows) if len(rows) <= n else n + sum(len(row) == N_FIELDS for row in rows[n:])
    if listed != n:
        raise ValueError(f"it announces {n} particles and lists {listed}")
    if any(len(row) < N_FIELDS for row in rows[:n]):
        raise IndexError
    return [
        LheParticle(int(row[0]), int(row[1]), int(row[2]), [float(row[9]), float(row[6]), float(row[7]), float(row[8])])
        for row in rows[:n]
    ]


class Photons:
    """A photon from a boson's decay goes back to the fermions of that decay. The others are unseen ISR."""

    def __init__(self) -> None:
        self.n_events = self._n_recombined = self._n_collinear = 0

    def recombine(self, particles: list[LheParticle], fermions: list[LheParticle]) -> None:
        """Add each photon of a decay to the nearest charged fermion of that decay, changing ``fermions`` in place."""
        photons = [p for p in particles if p.id == PHOTON and p.status == OUTGOING]
        if not photons:
            return
        charged = [p for p in fermions if abs(p.id) not in NEUTRINOS]
        decays = {k for k, p in enumerate(particles, 1) if p.status == RESONANCE and abs(p.id) in BOSONS}
        collinear = False
        for photon in photons:
            if photon.mother in decays and (sisters := [p for p in charged if p.mother == photon.mother]):
                nearest = max(sisters, key=lambda p: _cos_between(p, photon))
                nearest.momentum[:] = [a + b for a, b in zip(nearest.momentum, photon.momentum, strict=True)]
                self._n_recombined += 1
            elif photon.momentum[0] > SOFT:
                collinear |= any(_cos_between(p, photon) > math.cos(DRESSING_ANGLE) for p in charged)
        self.n_events += 1
        if collinear:
            self._n_collinear += 1

    def notes(self, n_kept: int, trusted: bool) -> list[str]:
        """What became of the photons. Unmarked final-state radiation is refused, since as ISR it would lower M_W."""
        by_chance = MAX_COLLINEAR_SHARE * n_kept
        if self._n_collinear > by_chance + 5 * math.sqrt(by_chance) + 2 and not trusted:
            raise ValueError(
                f"{self._n_collinear} of {n_kept} events have a photon within {DRESSING_ANGLE} rad of a charged "
                "fermion. That is final-state radiation, but the record names no W as its mother. Add those photons "
                f"to their fermions, or say {how_to_trust('photons')} to leave all photons out."
            )
        if self._n_recombined:
            return [f"{self._n_recombined} photons from decays were added to their fermions; any others are ISR."]
        if self.n_events:
            return [f"{self.n_events} events list photons, taken as unseen initial-state radiation."]
        return []


def _cos_between(a: LheParticle, b: LheParticle) -> float:
    p, q = a.momentum[1:], b.momentum[1:]
    return (p[0] * q[0] + p[1] * q[1] + p[2] * q[2]) / (math.hypot(*p) * math.hypot(*q) or math.inf)
