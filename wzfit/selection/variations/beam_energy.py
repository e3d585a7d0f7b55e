"""The energies of the beams.

If the electron's energy is multiplied by x₋ and the positron's by x₊, a collision with the same scaled momenta is
√(x₋x₊) times as energetic, and is boosted along z. So E + p_z of every object is multiplied by x₋, E − p_z by x₊, and
the transverse momentum by √(x₋x₊). That moves the W's masses too, which the reweighting for ``stretch`` undoes.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from wzfit.selection.block import Block
from wzfit.selection.objects import Objects
from wzfit.selection.particles import Particles
from wzfit.selection.variations.base import Variation, Varied

BEAM_SPREAD = 0.001  # of each beam's energy


@dataclass(frozen=True)
class CollisionEnergy(Variation):
    """Multiplies the energies of both beams, while the analysis still assumes the stated √s."""

    def applies(self, block: Block) -> bool:
        return True

    def vary(self, block: Block, side: int, random: np.random.Generator) -> Varied:
        factor = np.full(len(block.weights), self.nominal + side * self.step)
        return _with_beams(block, factor, factor)


@dataclass(frozen=True)
class BeamSmearing(Variation):
    """Adds a Gaussian spread to each beam's energy. The parameter is the added variance, in units of (0.1%)²."""

    def applies(self, block: Block) -> bool:
        return True

    def vary(self, block: Block, side: int, random: np.random.Generator) -> Varied:
        noise = side * BEAM_SPREAD * np.sqrt(self.step) * random.standard_normal((2, len(block.weights)))
        return _with_beams(block, 1 + noise[0], 1 + noise[1])


def _with_beams(block: Block, electron: np.ndarray, positron: np.ndarray) -> Varied:
    """``electron`` and ``positron`` multiply the energies of each event's beams."""
    stretch, mean, half_difference = np.sqrt(electron * positron), (electron + positron) / 2, (electron - positron) / 2

    def moved(particles: Particles) -> Particles:
        (energy, x, y, z), event = particles.momenta.T, particles.event
        along, mixing, across = mean[event], half_difference[event], stretch[event]
        momenta = np.stack([along * energy + mixing * z, across * x, across * y, along * z + mixing * energy], axis=1)
        return replace(particles, momenta=momenta).by_energy()

    old = block.objects
    objects = Objects(moved(old.leptons), moved(old.photons), moved(old.two_jets), moved(old.four_jets))
    return Varied(replace(block, objects=objects), stretch=stretch)
