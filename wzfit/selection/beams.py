"""Finds the unit, the frame and the energy of a detector file, from what the user and the generator's record say."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from wzfit.events.crossing import ROTATED, head_on
from wzfit.events.energies import ENOUGH_EVENTS, IN_MEV, energy_of_beams, is_in_mev, stated_energy
from wzfit.events.kinematics import mass, momentum, turned
from wzfit.events.reading import Reading, how_to_trust
from wzfit.selection.chunk import Chunk
from wzfit.selection.objects import Objects
from wzfit.selection.truth import Beams, beams_of

DETECTOR_TOLERANCE = 0.05  # The visible momenta may miss √s by this fraction.


@dataclass(frozen=True)
class Frame:
    """A source's momenta are in MeV or GeV, its beams meet at ``crossing_angle``, and its electron may run along −z."""

    in_mev: bool = False
    crossing_angle: float = 0.0
    reverse: bool = False

    @classmethod
    def of(cls, chunk: Chunk, reading: Reading) -> Frame:
        """The frame that a source's first events show."""
        highest = chunk.highest_energies(with_truth=True)
        in_mev = is_in_mev(highest[highest > 0], reading.sqrt_s)
        beams = beams_in(chunk).colliding
        if not len(beams):
            return cls(in_mev, reading.assumed_crossing_angle, reading.electron_beam == "-z")
        total = beams.sum(axis=(0, 1))
        shown = round(2 * float(np.arcsin(total[1] / total[0])), 4)
        angle = shown if reading.crossing_angle is None else reading.crossing_angle
        return cls(in_mev, angle, bool(np.median(beams[:, 0, 3]) < 0))

    def standard(self, chunk: Chunk) -> Chunk:
        """The events in GeV, with head-on beams and the electron along +z."""
        if self == Frame():
            return chunk
        collections = {role: replace(one, momenta=self._moved(one.momenta)) for role, one in chunk.collections.items()}
        return replace(chunk, collections=collections)

    def _moved(self, p: np.ndarray) -> np.ndarray:
        p = head_on(p / 1000 if self.in_mev else p, self.crossing_angle)
        return turned(p) if self.reverse else p

    def notes(self) -> list[str]:
        """What ``standard`` does to the events, for the user."""
        notes = []
        if self.in_mev:
            notes.append(IN_MEV)
        if self.crossing_angle:
            notes.append(f"The events were boosted to undo a crossing angle of {1e3 * self.crossing_angle:.3g} mrad.")
        if self.reverse:
            notes.append(ROTATED)
        return notes


def beams_in(chunk: Chunk) -> Beams:
    """The electron and the positron of each event whose record has them."""
    if "truth" in chunk.collections:
        return beams_of(chunk.collections["truth"])
    return Beams(np.empty((0, 2, 4)), np.empty((0, 2, 4)))


def energy_of(beams: Beams, known: float | None, reading: Reading) -> float:
    """√s in GeV, which may be ``known`` from the user or from earlier events. Call it for every piece of a source.

    Beams state √s if they are the same in all events, or if the record lists the design beams before them.
    """
    forward = beams.colliding[:, 0, 3] > 0
    if forward.any() and not forward.all():
        raise ValueError("the electron runs along +z in some events and along -z in others. Read them separately.")
    has_design = stated_energy(beams.nominal) is not None
    return energy_of_beams(beams.nominal if has_design else beams.colliding, known, reading)


def check_visible_energy(objects: Objects, sqrt_s: float, has_beams: bool) -> None:
    """Refuse a √s that the visible momenta contradict.

    E + |p| of what is seen is √s if the rest is massless, as one neutrino or one beam's photons are.
    A process with more neutrinos falls short, which is no fault if the beams confirm √s.
    """
    hadronic = mass(objects.two_jets.total()) > 0.2 * sqrt_s
    with_lepton = hadronic & (objects.leptons.total()[:, 0] > 0.1 * sqrt_s)
    seen = objects.visible[with_lepton if with_lepton.sum() >= ENOUGH_EVENTS else hadronic]
    if len(seen) < ENOUGH_EVENTS:
        return
    reach = np.median(seen[:, 0] + momentum(seen))
    too_high = reach > (1 + DETECTOR_TOLERANCE) * sqrt_s
    if too_high or (reach < (1 - DETECTOR_TOLERANCE) * sqrt_s and not has_beams):
        twice = ", and that no lepton or photon is also in a jet" if too_high else ""
        raise ValueError(
            f"the visible energies and momenta point to sqrt_s = {reach:.4g} GeV, not {sqrt_s:g} GeV. Check sqrt_s"
            f"{twice}. If they are as they should be, say {how_to_trust('sqrt_s')}."
        )
