"""Worse energy resolutions of jets and leptons.

Each parameter is the added variance, in units of the square of a reference resolution. A distribution is linear in
that variance, which it is not in the resolution itself.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wzfit.selection.block import Block
from wzfit.selection.particles import ELECTRON, Particles
from wzfit.selection.variations.base import Variation, Varied
from wzfit.selection.variations.changes import change_jets, events_with, has_jets, shifted

JET_RESOLUTION = 0.2  # σ/E times √(E/GeV)
LEPTON_RESOLUTION = 0.003  # σ/E
MIN_ENERGY = 1.0  # GeV; a softer jet has the relative resolution of this energy
MAX_NOISE = 0.9  # of a jet's own four-momentum, so that its energy stays positive


@dataclass(frozen=True)
class JetSmearing(Variation):
    """Multiplies each jet's four-momentum by a Gaussian factor. The reference is σ/E = 0.2/√(E/GeV)."""

    def applies(self, block: Block) -> bool:
        return has_jets(block)

    def vary(self, block: Block, side: int, random: np.random.Generator) -> Varied:
        def change(jets: Particles) -> np.ndarray:
            resolution = JET_RESOLUTION * np.sqrt(self.step / jets.momenta[:, 0].clip(MIN_ENERGY))
            noise = side * resolution * random.standard_normal(len(resolution))
            return noise.clip(-MAX_NOISE, MAX_NOISE)[:, None] * jets.momenta

        return Varied(change_jets(block, change))


@dataclass(frozen=True)
class LeptonSmearing(Variation):
    """Multiplies the four-momentum of each lepton of one ``flavour`` by a Gaussian factor. The reference is 0.3%."""

    flavour: int = ELECTRON

    def applies(self, block: Block) -> bool:
        return bool((block.objects.leptons.get("pdg", 0) == self.flavour).any())

    def vary(self, block: Block, side: int, random: np.random.Generator) -> Varied:
        leptons = block.objects.leptons
        chosen = leptons.get("pdg", 0) == self.flavour
        noise = side * LEPTON_RESOLUTION * np.sqrt(self.step) * random.standard_normal(len(chosen))
        change = np.where(chosen, noise, 0)[:, None] * leptons.momenta
        return Varied(shifted(block, leptons=change), changed=events_with(leptons, chosen))
