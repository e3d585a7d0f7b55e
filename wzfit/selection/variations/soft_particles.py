"""The loss of particles under 1 GeV.

Soft particles carry little of a jet's energy but much of its mass, since they lie at wide angles. So a jet that loses
them becomes lighter, and the W's mass seems to move.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from wzfit.events.kinematics import four_vector, momentum
from wzfit.selection.block import Block
from wzfit.selection.particles import Particles, ratio
from wzfit.selection.variations.base import Variation, Varied
from wzfit.selection.variations.changes import change_jets, has_jets, shifted

# The soft part of a jet whose particles are not known. These are the means over 9,800 jets of W pairs at 240 GeV, from
# Pythia 8 and Delphes with the IDEA card.
SOFT_ENERGY_PER_TRACK = 0.42  # GeV, of the charged and neutral soft particles, for each track of any energy
SOFT_VELOCITY = 0.8  # their momentum along the jet over their energy
SOFT_TRACK_SHARE = 0.3
TYPICAL_TRACKS = 9.0  # in a jet


@dataclass(frozen=True)
class SoftParticleLoss(Variation):
    """Removes a share of each jet's soft four-momentum, and a binomial number of its soft tracks.

    A negative share adds as much.
    """

    def applies(self, block: Block) -> bool:
        return has_jets(block)

    def vary(self, block: Block, side: int, random: np.random.Generator) -> Varied:
        objects, share = block.objects, side * self.step
        if "soft" in objects.two_jets.fields:
            two, four = soft_part(objects.two_jets), soft_part(objects.four_jets)
            lighter = shifted(block, two_jets=-share * two, four_jets=-share * four).objects
        else:
            lighter = change_jets(block, lambda jets: -share * soft_part(jets)).objects
        two_jets = _without_tracks(lighter.two_jets, lighter.two_jets, share, random)
        four_jets = _without_tracks(lighter.four_jets, lighter.hadrons_of_four_jets, share, random)
        thinned = replace(lighter, two_jets=two_jets, four_jets=_without_flow(four_jets, share, random))
        return Varied(replace(block, objects=thinned))


def soft_part(jets: Particles) -> np.ndarray:
    """The four-momentum of each jet's soft particles: their own sum if it is known, and otherwise the model's."""
    if "soft" in jets.fields:
        return jets.fields["soft"]
    p = jets.momenta
    energy = _soft_energy(jets)
    return four_vector(energy, p[:, 1:] * ratio(SOFT_VELOCITY * energy, momentum(p))[:, None])


def _soft_energy(jets: Particles) -> np.ndarray:
    """The rest of a jet cannot be faster than light, which leaves a narrow jet, such as a tau's, little soft energy."""
    p = jets.momenta
    most = np.minimum((p[:, 0] - momentum(p)) / (1 - SOFT_VELOCITY), p[:, 0])
    return np.minimum(SOFT_ENERGY_PER_TRACK * _tracks(jets), most.clip(0))


def _tracks(jets: Particles) -> np.ndarray:
    return np.nan_to_num(jets.get("tracks", TYPICAL_TRACKS), nan=TYPICAL_TRACKS)


def _without_tracks(jets: Particles, hadrons: Particles, share: float, random: np.random.Generator) -> Particles:
    """``hadrons`` are the same jets without their isolated leptons, which are never lost."""
    if "tracks" not in jets.fields:
        return jets
    if "soft_tracks" in jets.fields:
        lost = random.binomial(jets.fields["soft_tracks"].astype(int), abs(share))
    else:
        tracks = _tracks(hadrons)
        soft_share = SOFT_TRACK_SHARE * ratio(_soft_energy(hadrons), SOFT_ENERGY_PER_TRACK * tracks)
        lost = random.binomial(tracks.astype(int), abs(share) * soft_share)
    return jets.with_fields(tracks=jets.fields["tracks"] - np.sign(share) * lost)


def _without_flow(jets: Particles, share: float, random: np.random.Generator) -> Particles:
    """Thin out the particles between four jets. Each of an event's jets holds the same counts."""
    if "between" not in jets.fields:
        return jets
    lost = random.binomial(jets.fields["soft_between"][::4], abs(share)).repeat(4, axis=0)
    return jets.with_fields(between=jets.fields["between"] - np.sign(share) * lost)
