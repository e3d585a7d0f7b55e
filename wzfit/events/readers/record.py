"""Collects the events of a generator's record, one at a time, and takes them to the frame of their beams."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from wzfit.events.crossing import ROTATED, along_beams
from wzfit.events.kinematics import momentum, turned
from wzfit.events.raw import RawEvents, refuse
from wzfit.events.reading import MAX_CROSSING_ANGLE, Reading

PHOTON, TAU, W = 22, 15, 24
BOSONS = (23, 24, 25)
FERMIONS = frozenset(sign * pdg for pdg in (*range(1, 7), *range(11, 17)) for sign in (1, -1))
PROGRESS_STEP = 1000
SAME_ANGLE = 1e-3


def check_beam_ids(ids: Sequence[int]) -> None:
    """Refuse any beams but one electron and one positron."""
    if sorted(ids) != [-11, 11]:
        raise ValueError(f"the beams have PDG ids {list(ids)}, but wzfit describes e- e+ collisions (11 and -11).")


class Recorder:
    """The events of one run, as they are read. They are kept in flat arrays, at 230 bytes an event."""

    def __init__(self, reading: Reading) -> None:
        self.n_read = 0
        self.crossing_angle = 0.0
        self._reading = reading
        self._skipped: Counter[str] = Counter()
        self._labels = array("i")
        self._momenta = array("d")
        self._beams = array("d")
        self._weights = array("d")

    @property
    def n_kept(self) -> int:
        return len(self._weights)

    @property
    def beams(self) -> np.ndarray:
        """The (n, 2, 4) momenta of the electron and the positron in each kept event, as the file has them."""
        return np.frombuffer(self._beams).reshape(-1, 2, 4)

    def add(
        self, ids: Iterable[int], momenta: Iterable[float], beams: Iterable[float], weight: float, from_w: bool
    ) -> None:
        """Keep an event. ``momenta`` holds (E, px, py, pz) of each fermion, and ``beams`` of the e⁻ and the e⁺."""
        self._count()
        self._labels.extend((*ids, self.n_read, from_w))
        self._momenta.extend(momenta)
        self._beams.extend(beams)
        self._weights.append(weight)

    def skip(self, reason: str) -> None:
        """Count an event that cannot be used."""
        self._count()
        self._skipped[reason] += 1

    def finish(self) -> RawEvents:
        """All kept events, in the frame where the beams meet head-on with the electron along +z."""
        self._reading.progress(self.n_read % PROGRESS_STEP)
        labels = np.array(self._labels, dtype=int).reshape(-1, 6)
        raw = RawEvents(
            n_read=self.n_read,
            index=labels[:, 4].copy(),
            ids=labels[:, :4],
            from_w=labels[:, 5] == 1,
            weights=np.array(self._weights),
            momenta=np.frombuffer(self._momenta).reshape(-1, 4, 4),
            given=np.ones(4, dtype=bool),
            truth_record=True,
            skipped=self._skipped,
        )
        if self.n_kept:
            self._to_beam_frame(raw)
        return raw

    def _to_beam_frame(self, raw: RawEvents) -> None:
        beams = self.beams.copy()
        refuse(~np.isfinite(beams).all(axis=2) | (beams[..., 3] == 0), "a beam is NaN or has no pz.", raw.index)
        if (reverse := beams[:, 0, 3] < 0).any():
            raw.momenta[reverse], beams[reverse] = turned(raw.momenta[reverse]), turned(beams[reverse])
            raw.notes.append(ROTATED)
        # Recoil against ISR tilts each event's beams another way; only what they have in common is a crossing angle.
        slopes = beams[..., 1:3] / momentum(beams)[..., None]
        tilts = np.array([[_typical(slopes[:, beam, axis]) for axis in (0, 1)] for beam in (0, 1)])
        if np.abs(tilts).max() > MAX_CROSSING_ANGLE:
            raise ValueError("the beams do not run near the z axis. Rotate the events.")
        if np.abs(tilts).max() > 1e-6:
            electron, positron = np.column_stack([tilts, [1, -1] * np.sqrt(1 - (tilts**2).sum(axis=1))])
            raw.momenta = along_beams(raw.momenta, electron, positron)
            self.crossing_angle = float(2 * np.arcsin(np.linalg.norm(electron + positron) / 2))
            raw.notes.append(f"The beams cross at {self.crossing_angle:.4g} rad, which was undone.")
        given = self._reading.crossing_angle
        if given is not None and abs(abs(given) - self.crossing_angle) > SAME_ANGLE:
            raise ValueError(f"its beams cross at {self.crossing_angle:.4g} rad, but crossing_angle is {given:g}.")

    def _count(self) -> None:
        self.n_read += 1
        if self.n_read % PROGRESS_STEP == 0:
            self._reading.progress(PROGRESS_STEP)


def _typical(values: np.ndarray) -> float:
    """The median, or zero if the scatter explains it: its error is about twice the median deviation over √n."""
    median = float(np.median(values))
    return 0.0 if abs(median) < 10 * np.median(np.abs(values - median)) / np.sqrt(len(values)) else median
