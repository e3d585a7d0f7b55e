"""What the openers of ROOT files, Parquet files and arrays in memory give, for flat and jagged sources alike."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wzfit.events.readers.columns import Table

Column = Any  # A NumPy array with one value for each event, or an awkward array with one list for each event.


@dataclass(frozen=True)
class SourceTable(Table):
    """A table that also knows which of its columns hold lists. ``load`` gives those as awkward arrays.

    Attributes:
        lists: the columns with a list for each event.
        counters: the columns that only give the lengths of those lists.
        n_processed: for a skim, the number of events before its selection.
        processed_weight: the sum of the weights of those events, if the file states it.
    """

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
