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
_TABLES = {
    ".root": open_root,
    **dict.fromkeys((".parquet", ".pq"), open_parquet),
    **dict.fromkeys((".csv", ".tsv", ".txt", ".dat"), open_text),
}


def load(source: Any, reading: Reading) -> Iterator[RawEvents]:
    """Only a Les Houches file can give more than one run."""
    if not isinstance(source, Path):
        yield read_memory(source, reading)
        return
    if not source.stat().st_size:
        raise ValueError("the file is empty.")
    suffix = _suffix(source)
    if suffix in _RECORDS:
        yield from _RECORDS[suffix](source, reading)
    elif suffix in _TABLES:
        with _TABLES[suffix](source, reading) as table:
            raw = read_table(table, reading)
        del table  # a text table holds all its cells
        yield raw
    else:
        raise ValueError(f"the format is unknown. The name must end in one of: {' '.join([*_RECORDS, *_TABLES])}.")


def n_rows(path: Path, reading: Reading) -> int | None:
    """Of a file that can be read from any row on. What is wrong with a file is left for ``load`` to say."""
    opener = _TABLES.get(_suffix(path))
    if opener is None or opener is open_text:
        return None
    with suppress(ValueError), opener(path, reading) as table:
        return table.n_rows
    return None


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix
