"""The masses of jets."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wzfit.events.kinematics import mass_squared
from wzfit.selection.block import Block
from wzfit.selection.particles import Particles
from wzfit.selection.variations.base import Variation, Varied
from wzfit.selection.variations.changes import change_jets, has_jets


@dataclass(frozen=True)
class JetMassScale(Variation):
    """Multiplies each jet's mass by f at fixed three-momentum, so that E² becomes E² + (f² − 1) m²."""

    def applies(self, block: Block) -> bool:
        return has_jets(block)

    def vary(self, block: Block, side: int, random: np.random.Generator) -> Varied:
        factor = self.nominal + side * self.step

        def change(jets: Particles) -> np.ndarray:
            energy, added = jets.momenta[:, 0], np.zeros_like(jets.momenta)
            added[:, 0] = np.sqrt(energy**2 + (factor**2 - 1) * mass_squared(jets.momenta).clip(0)) - np.abs(energy)
            return added

        return Varied(change_jets(block, change))
