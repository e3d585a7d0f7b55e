"""The unit, frame and energy of a source, from what the user and the generator's record say."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from wzfit.events.crossing import head_on
from wzfit.events.kinematics import mass, momentum, turned
from wzfit.events.reader import SAME_ENERGY, SQRT_S_RANGE
from wzfit.events.reading import Reading, how_to_trust
from wzfit.selection.chunk import Chunk
from wzfit.selection.objects import Objects
from wzfit.selection.truth import beams_of

ENOUGH_EVENTS = 20  # for a median to mean something
BEAM_TOLERANCE = 0.01  # between √s and the mean of beams with spread, which may come in order of energy
DETECTOR_TOLERANCE = 0.05


@dataclass(frozen=True)
class Frame:
    """A source's momenta are in MeV or GeV, its beams meet at ``crossing_angle``, and its electron may run along −z."""

    in_mev: bool = False
    crossing_angle: float = 0.0
    reverse: bool = False

    @classmethod
    def of(cls, chunk: Chunk, reading: Reading) -> Frame:
        """From a source's first events."""
        highest = max(one.momenta[:, 0].max(initial=0) for one in chunk.collections.values())
        typical = np.median(sum(one.total()[:, 0] for one in chunk.collections.values()))
        in_mev = bool(typical > 100 * reading.sqrt_s if reading.sqrt_s else highest > SQRT_S_RANGE[1])
        beams = beams_in(chunk)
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
        converted = "The energies and momenta are in MeV, and were converted to GeV."
        boosted = f"The events were boosted to undo a crossing angle of {1e3 * self.crossing_angle:.3g} mrad."
        rotated = "The electron beam runs along -z, so the events were rotated."
        return [converted] * self.in_mev + [boosted] * bool(self.crossing_angle) + [rotated] * self.reverse


def beams_in(chunk: Chunk) -> np.ndarray:
    """(m, 2, 4): the electron and positron of each event whose record has them."""
    return beams_of(chunk.collections["truth"]) if "truth" in chunk.collections else np.empty((0, 2, 4))


def energy_of(beams: np.ndarray, known: float | None, reading: Reading) -> float:
    """√s, which may be ``known`` from the user or an earlier file. Beams state it only if they have no spread."""
    energies = mass(beams.sum(axis=1))
    mean = float(energies.mean()) if len(beams) else np.nan
    if len(beams) and np.ptp(each := beams[..., 0].mean(axis=0)) > BEAM_TOLERANCE * mean:
        raise ValueError("the beams have {:.5g} and {:.5g} GeV, but wzfit needs equal energies.".format(*each))
    exact = len(beams) > 1 and np.ptp(energies) < SAME_ENERGY * mean
    if known is None and not exact:
        hint = f" Its beams vary around {mean:.5g} GeV." if len(beams) else ""
        raise ValueError(f"the collision energy is not stated. Give sqrt_s (--sqrt-s) in GeV.{hint}")
    energy = float(f"{mean:.7g}") if known is None else float(known)
    if not SQRT_S_RANGE[0] <= energy <= SQRT_S_RANGE[1]:
        raise ValueError("sqrt_s must be in GeV, between {:g} and {:g}; got {:g}.".format(*SQRT_S_RANGE, energy))
    if abs(mean - energy) > (SAME_ENERGY if exact else BEAM_TOLERANCE) * energy:
        origin = "was given" if reading.sqrt_s else "is that of the first file"
        raise ValueError(f"its beams have sqrt_s = {mean:.7g} GeV, but {energy:.7g} GeV {origin}.")
    return energy


def check_visible_energy(objects: Objects, sqrt_s: float, has_beams: bool) -> None:
    """E + |p| of what is seen is √s if the rest is massless, as one neutrino or one beam's photons are.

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
        twice = ", and that no lepton or photon is also in a jet" * bool(too_high)
        raise ValueError(
            f"the visible energies and momenta point to sqrt_s = {reach:.4g} GeV, not {sqrt_s:g} GeV. Check sqrt_s"
            f"{twice}. If they are as they should be, say {how_to_trust('sqrt_s')}."
        )
