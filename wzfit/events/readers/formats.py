"""Chooses the reader for a source."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from wzfit.events.raw import RawEvents
from wzfit.events.readers.binary_tables import open_parquet, open_root
from wzfit.events.readers.hepmc import read_hepmc
from wzfit.events.readers.lhe import read_lhe
from wzfit.events.readers.memory import read_memory
from wzfit.events.readers.table import read_table
from wzfit.events.readers.text_table import open_text
from wzfit.events.reading import Reading

_RECORDS: dict[str, Callable[[Path, Reading], Iterator[RawEvents]]] = {
    **dict.fromkeys((".lhe", ".lhef"), read_lhe),
    **dict.fromkeys((".hepmc", ".hepmc3"), read_hepmc),
}
# These formats can be read from any row on.
BINARY_TABLES = {".root": open_root, ".parquet": open_parquet, ".pq": open_parquet}
TEXT_TABLES = (".csv", ".tsv", ".txt", ".dat")


def load(source: Any, reading: Reading) -> Iterator[RawEvents]:
    """Only a Les Houches file can give more than one run."""
    if not isinstance(source, Path):
        yield read_memory(source, reading)
        return
    if not source.stat().st_size:
        raise ValueError("the file is empty.")
    suffix = suffix_of(source)
    if suffix in _RECORDS:
        yield from _RECORDS[suffix](source, reading)
    elif suffix in BINARY_TABLES:
        with BINARY_TABLES[suffix](source, reading) as stored:
            raw = read_table(stored.flat(), reading)
        yield raw
    elif suffix in TEXT_TABLES:
        with open_text(source, reading) as table:
            raw = read_table(table, reading)
        del table  # A text table holds all its cells.
        yield raw
    else:
        known = " ".join([*_RECORDS, *BINARY_TABLES, *TEXT_TABLES])
        raise ValueError(f"the format is unknown. The name must end in one of: {known}.")


def n_rows(path: Path, reading: Reading) -> int | None:
    """The number of rows of a file that can be read from any row on. A faulty file is left for ``load`` to explain."""
    opener = BINARY_TABLES.get(suffix_of(path))
    if opener is None:
        return None
    with suppress(ValueError), opener(path, reading) as table:
        return table.n_rows
    return None


def suffix_of(path: Path) -> str:
    """The ending that names a file's format, in lower case and without .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix
