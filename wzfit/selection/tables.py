"""Opens any source of the selection as a table, and tells lists of particles from flat rows."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from wzfit.events.readers.formats import BINARY_TABLES, TEXT_TABLES, suffix_of
from wzfit.events.readers.memory import open_memory
from wzfit.events.readers.source_table import Column, SourceTable
from wzfit.events.readers.text import lines
from wzfit.events.readers.text_rows import Rows
from wzfit.events.readers.text_table import open_text
from wzfit.events.reading import Reading
from wzfit.selection.layout import known_columns

Columns = dict[str, Column]


@contextmanager
def open_table(source: Any, reading: Reading) -> Iterator[SourceTable]:
    """The rows that ``reading`` asks for, of the ``Path`` of a file or of arrays in memory."""
    if not isinstance(source, Path):
        yield open_memory(source, reading)
    elif suffix_of(source) in BINARY_TABLES:
        with BINARY_TABLES[suffix_of(source)](source, reading) as table:
            yield table
    else:
        known = " ".join([*BINARY_TABLES, *TEXT_TABLES])
        raise ValueError(f"the format is unknown. The name must end in one of: {known}.")


def particle_lists(table: SourceTable) -> list[str]:
    """One column of each list of particles whose name wzfit knows."""
    return known_columns([name for name in table.names if name in table.lists])


def read_text(path: Path, reading: Reading) -> tuple[Columns, int]:
    """All columns of a text table, which cannot be read from a later row on, and the number of rows commented out."""
    with closing(lines(path)) as text:
        if not any(Rows(text, reading.columns.values())):
            return {}, 0
    columns, unreadable = {}, []
    with open_text(path, reading) as table:
        if repeated := [name for k, name in enumerate(table.names) if name and name in table.names[:k]]:
            raise ValueError(f"there are several columns called '{repeated[0]}'. Rename or remove one.")
        for name in filter(None, table.names):
            try:
                columns[name] = table.load(name)
            except ValueError:
                unreadable.append(name)
    return columns | (_strings(path, reading, unreadable) if unreadable else {}), table.n_commented_out


def _strings(path: Path, reading: Reading, names: list[str]) -> Columns:
    """These columns of a text table as they are written."""
    import pandas as pd

    with closing(lines(path)) as text:
        rows = Rows(text, reading.columns.values())
        frame = pd.read_csv(
            io.StringIO("\n".join(islice(rows, reading.max_events))),
            sep=r"\s+" if rows.separator == " " else rows.separator,
            names=range(len(rows.names) + 1),
            index_col=False,
            skipinitialspace=True,
            dtype=str,
            keep_default_na=False,
        )
    return {name: np.strings.strip(frame[rows.names.index(name)].to_numpy(dtype=str)) for name in names}


def plain_column(values: np.ndarray) -> np.ndarray:
    """A column of the source as numbers in double precision, or else as strings."""
    is_text = values.dtype.kind in "SU" or (values.dtype == object and any(isinstance(x, str) for x in values))
    if not is_text and values.dtype.kind in "biufO":
        try:
            return values.astype(float)
        except (TypeError, ValueError):
            pass
    return values.astype(str)
