"""``Piece``: a small description of some events, which any process can turn into a block."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from wzfit.events.reading import Reading
from wzfit.selection.block import Block
from wzfit.selection.flat import FlatFormat
from wzfit.selection.jagged import JaggedFormat
from wzfit.selection.tables import Columns, open_table

Format = FlatFormat | JaggedFormat


class Piece(ABC):
    """Some events of a source. A piece can be pickled, and reading it always gives the same block."""

    @property
    @abstractmethod
    def sqrt_s(self) -> float:
        """The collision energy in GeV."""

    @abstractmethod
    def read(self) -> Block:
        """The events, checked and in the standard frame."""


@dataclass(frozen=True, eq=False)
class KeptPiece(Piece):
    """A block that has been read already."""

    block: Block

    @property
    def sqrt_s(self) -> float:
        return self.block.sqrt_s

    def read(self) -> Block:
        return self.block


@dataclass(frozen=True)
class Origin:
    """What all the pieces of one file, or of one array, have in common.

    Attributes:
        name: stands before each error.
        format: turns rows into a block.
        sqrt_s: in GeV.
        level: that of all the files together.
        reading: the user's options.
        n_before: the number of events in the earlier files.
        weight_unit: if it is not None, all weights have this size, and become ±1.
        generated_per_row: for a skim, the generated weight that each of its rows stands for.
        notes: what was decided about the file that a user should see.
    """

    name: str
    format: Format
    sqrt_s: float
    level: str
    reading: Reading
    n_before: int
    weight_unit: float | None
    generated_per_row: float | None
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class SourcePiece(Piece):
    """``n_rows`` rows from ``first_row`` on. ``rows`` is the file that holds them, or else just those rows."""

    origin: Origin = field(repr=False)
    rows: Path | Columns = field(repr=False)
    first_row: int
    n_rows: int
    n_commented_out: int = 0

    @property
    def sqrt_s(self) -> float:
        return self.origin.sqrt_s

    def read(self) -> Block:
        origin = self.origin
        start = self.first_row if isinstance(self.rows, Path) else 0
        window = copy.replace(origin.reading, first_row=start, max_events=self.n_rows)
        with named(origin.name), open_table(self.rows, window) as table:
            block = origin.format.block(table, self.first_row, origin.sqrt_s, origin.reading)
        if origin.weight_unit == 0:
            block = replace(block, weights=np.ones(len(block)), sum_of_weights=float(block.n_read))
        elif origin.weight_unit is not None:
            total = float(round(block.sum_of_weights / origin.weight_unit))
            block = replace(block, weights=np.sign(block.weights), sum_of_weights=total, weight_unit=origin.weight_unit)
        if origin.generated_per_row is not None:
            generated = origin.generated_per_row * self.n_rows
            ratio = generated / block.sum_of_weights if block.sum_of_weights else 1.0
            block = replace(block, sum_of_weights=generated, generated_per_weight=ratio, is_skim=True)
        return replace(
            block,
            level=origin.level,
            index=block.index + origin.n_before,
            n_read=block.n_read + self.n_commented_out,
            skipped=block.skipped + Counter({"commented out": self.n_commented_out}),
            notes=(*block.notes, *origin.notes),
        )


@contextmanager
def named(name: object) -> Iterator[None]:
    """Put the name of the source before the message of an error in it."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error
