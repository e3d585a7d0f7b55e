"""Reads CSV and its relatives, as people and spreadsheets save them."""

from __future__ import annotations

import io
import itertools
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wzfit.events.raw import refuse
from wzfit.events.readers.source_table import SourceTable
from wzfit.events.readers.text import lines
from wzfit.events.readers.text_rows import Rows
from wzfit.events.reading import Reading

if TYPE_CHECKING:
    import pandas as pd

CHUNK = 20_000
_GROUPED = r"[-+]?[1-9]\d{0,2},\d{3}"


@contextmanager
def open_text(path: Path, reading: Reading) -> Iterator[SourceTable]:
    """The file as a table, up to ``reading.max_events`` rows."""
    import pandas as pd

    with closing(lines(path)) as text:
        rows = Rows(text, reading.columns.values())
        wanted = itertools.islice(rows, reading.max_events)
        chunks: list[pd.DataFrame] = []
        while chunk := list(itertools.islice(wanted, CHUNK)):
            chunks.append(_parse(chunk, rows.separator, len(rows.names), first=CHUNK * len(chunks) + 1))
    if not chunks:
        raise ValueError("there are no events.")
    frame = pd.concat(chunks)
    yield SourceTable(rows.names, lambda name: _numbers(frame[rows.names.index(name)], name), rows.n_commented_out)


def _parse(rows: list[str], separator: str, n_columns: int, first: int) -> pd.DataFrame:
    """The cells of these rows, of which the first is event number ``first``."""
    import pandas as pd

    place = f"among events {first} to {first + len(rows) - 1}"
    # One spare column shows rows with too many values, which pandas would otherwise cut or shift.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        warnings.simplefilter("error", pd.errors.ParserWarning)
        try:
            frame = pd.read_csv(
                io.BytesIO("\n".join(rows).encode()),
                sep=r"\s+" if separator == " " else separator,
                names=range(n_columns + 1),
                index_col=False,
                skipinitialspace=True,
            )
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            raise ValueError(
                f"a row {place} does not fit the header's {n_columns} columns. Look for decimal commas between commas, "
                f"or an open quote: {str(error).strip()}"
            ) from error
    if len(frame) != len(rows):
        raise ValueError(f"quotation marks join rows {place}. Remove the stray ones.")
    cause = f"its row has more values than the header's {n_columns} names."
    refuse(frame[n_columns].notna().to_numpy(), cause, first + np.arange(len(rows)))
    return frame


def _numbers(column: pd.Series, name: str) -> np.ndarray:
    """The column as numbers. A comma marks decimals, unless it might as well mark thousands."""
    import pandas as pd

    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(dtype=float)
    text = column.astype("string").fillna("nan").str.strip().str.replace("\N{MINUS SIGN}", "-")
    label = "'" + name.replace("{", "{{").replace("}", "}}") + "' is '{}'"
    shown = text.to_numpy(dtype=object)
    commas = text.str.contains(",", regex=False).to_numpy(dtype=bool)
    if commas.any():
        points = text.str.contains(".", regex=False).any()
        if points or (text[commas].str.fullmatch(_GROUPED).all() and not commas.all()):
            cause = ", where the comma may mark decimals or thousands. Save the table without thousands separators."
            refuse(commas, label + cause, values=shown)
        text = text.str.replace(",", ".")
    unreadable = (pd.to_numeric(text, errors="coerce").isna() & (text != "nan")).to_numpy(dtype=bool)
    refuse(unreadable, label + ", which is not a number.", values=shown)
    return text.to_numpy(dtype=object).astype(float)
