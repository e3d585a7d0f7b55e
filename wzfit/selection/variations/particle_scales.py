"""The energy scales of the charged and of the neutral particles, for jets that were clustered from particle flow."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from wzfit.selection.block import Block
from wzfit.selection.particles import Particles
from wzfit.selection.variations.base import Variation, Varied
from wzfit.selection.variations.changes import shifted


@dataclass(frozen=True)
class ParticleScale(Variation):
    """Multiplies the four-momenta of one ``kind`` of particles. Isolated leptons and their photons stay as they are."""

    kind: Literal["charged", "neutral"] = "charged"

    def applies(self, block: Block) -> bool:
        return self.kind in block.objects.two_jets.fields

    def vary(self, block: Block, side: int, random: np.random.Generator) -> Varied:
        objects, shift = block.objects, side * self.step
        if not self.applies(block):
            return Varied(block, changed=np.zeros(len(block.weights), dtype=bool))

        def change(jets: Particles) -> np.ndarray:
            return shift * jets.fields.get(self.kind, np.zeros_like(jets.momenta))

        two, four = change(objects.two_jets), change(objects.four_jets)
        if self.kind == "charged":
            return Varied(shifted(block, two_jets=two, four_jets=four))
        # The neutral sums of the four jets hold the isolated photons, which ``shifted`` follows by itself.
        photons = shift * objects.photons.momenta
        four -= objects.in_four_jets(np.zeros_like(objects.leptons.momenta), photons)
        return Varied(shifted(block, photons=photons, two_jets=two, four_jets=four))
