"""What every variation of a simulation offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wzfit.selection.block import Block


class Varied(NamedTuple):
    """The events of a block after a variation.

    Attributes:
        block: the same events in the same order. Their objects and weights may differ. Their truth never does.
        stretch: for each event, the factor by which the true collision energy and all momenta were multiplied, or
            None. The events still have to be reweighted for it.
        changed: which events differ, or None if all may.
    """

    block: Block
    stretch: np.ndarray | None = None
    changed: np.ndarray | None = None


@dataclass(frozen=True)
class Variation(ABC):
    """One way in which the data may differ from their simulation, with the nuisance parameter that measures it.

    Attributes:
        name: the name of the parameter.
        nominal: its value in the simulation as it is, which is 1 for a scale and 0 for an addition.
        step: how far it is moved to find its effect.
        prior: the width of its default Gaussian constraint. With None, it varies only when asked.
        one_sided: true for a smearing or a loss, which can be added to a simulation but not taken out of it.
    """

    name: str
    nominal: float
    step: float
    prior: float | None
    one_sided: bool = False

    @abstractmethod
    def applies(self, block: Block) -> bool:
        """Whether the block holds anything that this variation changes."""

    @abstractmethod
    def vary(self, block: Block, side: int, random: np.random.Generator) -> Varied:
        """Return the events at ``nominal + side * step``, where ``side`` is +1 or -1.

        A one-sided variation is at ``nominal + step`` for both sides. Given equally seeded generators, the two sides
        have opposite noise, so that its first order cancels in their mean.
        """
