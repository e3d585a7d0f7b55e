"""The energy scale of jets and photons."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wzfit.selection.block import Block
from wzfit.selection.particles import TAU, Particles
from wzfit.selection.variations.base import Variation, Varied
from wzfit.selection.variations.changes import change_jets, has_jets, in_endcap, shifted


@dataclass(frozen=True)
class HadronicScale(Variation):
    """Multiplies the four-momenta of jets, of taus' jets and of isolated photons."""

    def applies(self, block: Block) -> bool:
        return has_jets(block)

    def vary(self, block: Block, side: int, random: np.random.Generator) -> Varied:
        objects, shift = block.objects, side * self.step
        is_tau = objects.leptons.get("pdg", 0) == TAU
        varied = shifted(
            block,
            leptons=np.where(is_tau[:, None], shift * objects.leptons.momenta, 0),
            photons=shift * objects.photons.momenta,
            two_jets=shift * objects.two_jets.momenta,
            four_jets=shift * objects.hadrons_of_four_jets.momenta,
        )
        return Varied(varied)


@dataclass(frozen=True)
class EndcapHadronicScale(Variation):
    """Multiplies the four-momenta of the jets and isolated photons that point into an end cap."""

    def applies(self, block: Block) -> bool:
        return has_jets(block)

    def vary(self, block: Block, side: int, random: np.random.Generator) -> Varied:
        def change(particles: Particles) -> np.ndarray:
            return np.where(in_endcap(particles)[:, None], side * self.step * particles.momenta, 0)

        return Varied(change_jets(block, change, photons=change(block.objects.photons)))
