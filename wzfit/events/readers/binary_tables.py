"""ROOT trees through uproot, and Parquet files through pyarrow."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from wzfit.events.raw import import_extra
from wzfit.events.readers.columns import Table
from wzfit.events.reading import Reading


@contextmanager
def open_root(path: Path, reading: Reading) -> Iterator[Table]:
    uproot = import_extra("uproot")
    with explained("ROOT"):
        file = uproot.open(path, array_cache=None)  # a Path is never taken for a URL or for "file:tree"
    with file:
        with explained("ROOT"):
            trees = file.keys(filter_classname=["TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple"], cycle=False)
        name = tree_name(list(dict.fromkeys(trees)), reading.tree)
        with explained("ROOT"):
            tree = file[name]

        def load(column: str) -> np.ndarray:
            with explained("ROOT"):
                return _plain(tree[column].array(entry_start=reading.first_row, entry_stop=reading.last_row))

        yield Table(tree.keys(), load, n_rows=tree.num_entries)


@contextmanager
def open_parquet(path: Path, reading: Reading) -> Iterator[Table]:
    parquet = import_extra("pyarrow.parquet")
    with path.open("rb") as raw:
        with explained("Parquet"):
            file = parquet.ParquetFile(raw)
            starts = np.cumsum([0, *(file.metadata.row_group(k).num_rows for k in range(file.num_row_groups))])
        groups = np.flatnonzero(
            (starts[1:] > reading.first_row) & (starts[:-1] < (reading.last_row or np.inf))
        ).tolist()
        skipped = reading.first_row - int(starts[min(groups, default=0)])

        def load(column: str) -> np.ndarray:
            with explained("Parquet"):
                values = file.read_row_groups(groups, [column])
                while any(field.type.num_fields and hasattr(field.type, "fields") for field in values.schema):
                    values = values.flatten()  # a struct's field, such as lep.px
                return values.column(0).slice(skipped, reading.max_events).to_numpy()

        yield Table([file.schema.column(i).path for i in range(len(file.schema))], load, n_rows=int(starts[-1]))


def tree_name(trees: list[str], wanted: str | None) -> str:
    if wanted in trees or (wanted is None and len(trees) == 1):
        return wanted or trees[0]
    if not trees:
        raise ValueError("the file holds no tree.")
    problem = "there are several trees" if wanted is None else f"there is no tree '{wanted}'"
    raise ValueError(f"{problem}. Give tree (--tree) as one of: {', '.join(trees)}.")


def _plain(values: Any) -> np.ndarray:
    """Lists stay two-dimensional, for ``Columns`` to refuse."""
    return values.to_numpy() if values.ndim == 1 else np.empty((len(values), 0))


@contextmanager
def explained(kind: str) -> Iterator[None]:
    """Damage surfaces as whatever the decompressor or the parser that meets it raises."""
    try:
        yield
    except (MemoryError, ImportError, PermissionError):
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:200]
        raise ValueError(f"the file is truncated, damaged or not {kind} ({detail}).") from error
