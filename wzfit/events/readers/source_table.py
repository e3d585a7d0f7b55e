"""``SourceTable``: an open file or arrays in memory, for flat and jagged sources alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

Column = Any  # A NumPy array with one value for each event, or an awkward array with one list for each event.


@dataclass(frozen=True)
class SourceTable:
    """The names of a source's columns, and a function that loads one. Only the columns that are used get loaded.

    Attributes:
        n_commented_out: the number of events that a text file holds inside comments.
        n_rows: the number of events, if the format states it.
        lists: the columns with a list for each event. ``load`` gives those as awkward arrays.
        counters: the columns that only give the lengths of those lists.
        n_processed: for a skim, the number of events before its selection.
        processed_weight: the sum of the weights of those events, if the file states it.
    """

    names: Sequence[str]
    load: Callable[[str], Column]
    n_commented_out: int = 0
    n_rows: int | None = None
    lists: frozenset[str] = frozenset()
    counters: frozenset[str] = frozenset()
    n_processed: float | None = None
    processed_weight: float | None = None

    @property
    def scalars(self) -> list[str]:
        """The columns with one number or string for each event."""
        return [name for name in self.names if name not in self.lists and name not in self.counters]

    def flat(self) -> SourceTable:
        """The table for a reader of flat columns, which refuses the two-dimensional array that stands for lists."""
        return replace(self, load=lambda name: np.empty((0, 0)) if name in self.lists else self.load(name))
