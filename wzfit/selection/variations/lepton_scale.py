"""The energy scales of isolated electrons and muons."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wzfit.selection.block import Block
from wzfit.selection.particles import ELECTRON, MUON, Particles
from wzfit.selection.variations.base import Variation, Varied
from wzfit.selection.variations.changes import events_with, in_endcap, shifted


@dataclass(frozen=True)
class LeptonScale(Variation):
    """Multiplies the four-momenta of the dressed leptons of some ``flavours``, everywhere or in the end caps only."""

    flavours: tuple[int, ...] = (ELECTRON, MUON)
    endcap_only: bool = False

    def applies(self, block: Block) -> bool:
        return bool(self._chosen(block.objects.leptons).any())

    def vary(self, block: Block, side: int, random: np.random.Generator) -> Varied:
        leptons = block.objects.leptons
        chosen = self._chosen(leptons)
        change = np.where(chosen[:, None], side * self.step * leptons.momenta, 0)
        return Varied(shifted(block, leptons=change), changed=events_with(leptons, chosen))

    def _chosen(self, leptons: Particles) -> np.ndarray:
        has_flavour = np.isin(leptons.get("pdg", 0), self.flavours)
        return has_flavour & in_endcap(leptons) if self.endcap_only else has_flavour
