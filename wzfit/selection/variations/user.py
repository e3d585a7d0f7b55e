"""A user's own variation, which is public as ``wzfit.Variation``."""

from __future__ import annotations

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from wzfit.selection.block import Block
from wzfit.selection.objects import Objects
from wzfit.selection.variations.base import Variation, Varied

MAX_WEIGHT_RATIO = 2.0  # between the mean sizes of a column of varied weights and of the nominal weights


@dataclass(frozen=True, init=False)
class UserVariation(Variation):
    """A variation of the simulation by a function, or by columns of alternative weights.

    Its nuisance parameter is 0 for the simulation as it is. ``docs/variations.md`` has examples.

    Args:
        name: the name of the parameter.
        function: ``function(block, value)`` returns the block of events as it is at that value of the parameter. It
            may change the objects and the weights, and is called at ``value = ±uncertainty``.
        up, down: the columns that hold each event's whole weight at the values +1 and -1. If only one is given, the
            other side is its mirror image. A simulation without these columns is not varied.
        uncertainty: the width of the parameter's Gaussian constraint.

    >>> UserVariation("shower_scale", up="weight_up", down="weight_down").prior
    1.0
    """

    function: Callable[[Block, float], Block] | None = None
    up: str | None = None
    down: str | None = None

    def __init__(
        self,
        name: str,
        function: Callable[[Block, float], Block] | None = None,
        *,
        up: str | None = None,
        down: str | None = None,
        uncertainty: float = 1.0,
    ) -> None:
        if not (isinstance(name, str) and name.isidentifier()):
            raise ValueError(f"A variation's name is a word such as 'b_fragmentation'; got {name!r}.")
        if (function is None) == (up is None and down is None):
            raise ValueError(f"The variation {name!r} needs either a function, or weight columns as up and down.")
        if not (function is None or callable(function)):
            raise ValueError(
                f"The variation {name!r} needs a function of (block, value); got {function!r}. Name weight columns "
                "with up= and down=."
            )
        if not (isinstance(up, str | None) and isinstance(down, str | None)):
            raise ValueError(f"up and down of the variation {name!r} are names of columns; got {up!r} and {down!r}.")
        if isinstance(uncertainty, bool) or not (isinstance(uncertainty, Real) and 0 < uncertainty < math.inf):
            raise ValueError(f"The uncertainty of the variation {name!r} must be positive; got {uncertainty!r}.")
        super().__init__(name, 0.0, 1.0 if function is None else float(uncertainty), float(uncertainty))
        for field, value in ("function", function), ("up", up), ("down", down):
            object.__setattr__(self, field, value)

    def applies(self, block: Block) -> bool:
        return self.function is not None or self.up in block.columns or self.down in block.columns

    def vary(self, block: Block, side: int, random: np.random.Generator) -> Varied:
        if self.function is not None:
            # The function gets a copy, since one that works in place would spoil the nominal events.
            own = replace(block, objects=_in_order(deepcopy(block.objects)), weights=block.weights.copy())
            return Varied(self._checked(self.function(own, side * self.step), block))
        if not self.applies(block):
            return Varied(block, changed=np.zeros(len(block.weights), dtype=bool))
        column, opposite = (self.up, self.down) if side > 0 else (self.down, self.up)
        weights = self._weights(block, column) if column else 2 * block.weights - self._weights(block, opposite)
        return Varied(replace(block, weights=weights), changed=weights != block.weights)

    def _weights(self, block: Block, column: str | None) -> np.ndarray:
        if column not in block.columns:
            raise ValueError(
                f"The variation {self.name!r} needs the column {column!r}. The columns are {', '.join(block.columns)}."
            )
        weights = block.columns[column]
        if not (np.issubdtype(weights.dtype, np.number) and np.isfinite(weights).all()):
            raise ValueError(f"The weights in {column!r}, of the variation {self.name!r}, must be finite numbers.")
        varied, nominal = np.abs(weights).sum(), np.abs(block.weights * block.weight_unit).sum()
        if not nominal / MAX_WEIGHT_RATIO <= varied <= nominal * MAX_WEIGHT_RATIO:
            raise ValueError(
                f"The weights in {column!r} add up to {varied:.4g}, and the events' own to {nominal:.4g}. The "
                f"variation {self.name!r} needs whole weights. If the column holds factors, multiply it by the "
                "nominal weight."
            )
        return weights / block.weight_unit

    def _checked(self, varied: Block, block: Block) -> Block:
        """Take the objects and weights of what the user's function returned, and nothing else."""
        start = f"The function of the variation {self.name!r}"
        if not isinstance(varied, Block):
            raise ValueError(f"{start} must return a block of events, not {type(varied).__name__}.")
        new = varied.objects
        collections = new.leptons, new.photons, new.two_jets, new.four_jets
        same_size = np.shape(varied.weights) == block.weights.shape and all(
            one.n_events == len(block.weights) for one in collections
        )
        if not (same_size and np.array_equal(varied.index, block.index)):
            raise ValueError(f"{start} must keep all events in their order. To remove one, give it the weight 0.")
        if not all(np.isfinite(values).all() for values in (varied.weights, *(one.momenta for one in collections))):
            raise ValueError(f"{start} returned a weight or a momentum that is NaN or infinite.")
        return replace(block, objects=_in_order(new), weights=np.asarray(varied.weights, dtype=float))


def _in_order(objects: Objects) -> Objects:
    """Order each collection by energy, and forget what was derived from the momenta before."""
    collections = objects.leptons, objects.photons, objects.two_jets, objects.four_jets
    return Objects(*(one.by_energy() for one in collections))
