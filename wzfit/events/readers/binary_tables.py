"""ROOT trees through uproot, and Parquet files through pyarrow."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from wzfit.events.raw import import_extra
from wzfit.events.readers.source_table import Column, SourceTable
from wzfit.events.reading import Reading

Leaves = dict[str, tuple[tuple[str, ...], int]]

_TREES = ["TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple"]
_USUAL_TREES = ("delphes", "events")  # EDM4hep and NanoAOD files keep their metadata in further trees.


@contextmanager
def open_root(path: Path, reading: Reading) -> Iterator[SourceTable]:
    """The rows of a tree that ``reading`` asks for."""
    uproot, ak = import_extra("uproot"), import_extra("awkward")
    with path.open("rb") as raw:  # An open file is never taken for a URL, a pattern or "file:tree".
        with explained("ROOT"):
            file = uproot.open(raw, array_cache=None)
            trees = list(dict.fromkeys(file.keys(filter_classname=_TREES, cycle=False)))
            totals = {
                name.lower(): float(file[name].member("fVal"))
                for name in file.keys(filter_classname="TParameter*", cycle=False)
                if name.lower() in ("eventsprocessed", "sumofweights")
            }
        n_processed, processed_weight = totals.get("eventsprocessed"), totals.get("sumofweights")
        if not trees and n_processed is not None:  # FCCAnalyses writes no tree if its skim keeps no event.
            yield SourceTable(
                [], lambda name: np.empty(0), n_rows=0, n_processed=n_processed, processed_weight=processed_weight
            )
            return
        chosen = tree_name(trees, reading.tree)
        with explained("ROOT"):
            tree = file[chosen]
            if isinstance(tree, uproot.TTree):
                branches = {branch.name: branch for branch in tree.itervalues() if not branch.branches}
                lists = {name for name, branch in branches.items() if _holds_lists(branch.typename)}
                counters = {
                    branches[name].count_branch.name for name in lists if branches[name].count_branch is not None
                }
            else:
                layout = leaves(ak.Array(tree.to_akform()[0].length_zero_array()))
                branches = {name: tree[name] for name in layout}
                lists, counters = {name for name, (_, depth) in layout.items() if depth > 1}, set()

        def load(name: str) -> Column:
            with explained("ROOT"):
                values = branches[name].array(entry_start=reading.first_row, entry_stop=reading.last_row)
                while values.fields:  # An RNTuple gives a field inside the records that hold it.
                    values = values[values.fields[0]]
                return values if name in lists else values.to_numpy()

        yield SourceTable(
            list(branches),
            load,
            n_rows=tree.num_entries,
            lists=frozenset(lists),
            counters=frozenset(counters),
            n_processed=n_processed,
            processed_weight=processed_weight,
        )


def _holds_lists(typename: str) -> bool:
    """Whether a branch of this C++ type holds anything but one number or one string for each event."""
    numbers = ("bool", "float", "double", *(f"{u}int{bits}_t" for u in ("", "u") for bits in (8, 16, 32, 64)))
    return typename not in (*numbers, "Float16_t", "Double32_t", "char*", "std::string", "TString")


@contextmanager
def open_parquet(path: Path, reading: Reading) -> Iterator[SourceTable]:
    """The rows of a Parquet file that ``reading`` asks for."""
    parquet, ak = import_extra("pyarrow.parquet"), import_extra("awkward")
    with path.open("rb") as raw:
        with explained("Parquet"):
            file = parquet.ParquetFile(raw)
            starts = np.cumsum([0, *(file.metadata.row_group(k).num_rows for k in range(file.num_row_groups))])
            schema = file.schema_arrow
            nested = [field.name for field in schema if getattr(field.type, "storage_type", field.type).num_fields]
            layout: Leaves = {name: ((name,), 1) for name in schema.names if name not in nested}
            layout |= leaves(ak.from_arrow(schema.empty_table().select(nested))) if nested else {}
        is_wanted = (starts[1:] > reading.first_row) & (starts[:-1] < (reading.last_row or np.inf))
        groups = np.flatnonzero(is_wanted).tolist()
        n_skipped = reading.first_row - int(starts[min(groups, default=0)])
        latest: dict[str, Any] = {}  # A record's fields are asked for one after another, and are read together.

        def load(name: str) -> Column:
            fields, depth = layout[name]
            with explained("Parquet"):
                if fields[0] not in latest:
                    latest.clear()
                    latest[fields[0]] = file.read_row_groups(groups, [fields[0]]).slice(n_skipped, reading.max_events)
                values = latest[fields[0]].select([fields[0]])
                if fields[0] not in nested:
                    # A slice would keep the whole row group in memory.
                    return np.array(values.column(0).to_numpy())
                column = ak.to_packed(ak.from_arrow(values)[fields])
                return column if depth > 1 else without_gaps(column.to_numpy())

        lists = frozenset(name for name, (_, depth) in layout.items() if depth > 1)
        yield SourceTable(list(layout), load, n_rows=int(starts[-1]), lists=lists)


def leaves(array: Any, fields: tuple[str, ...] = ()) -> Leaves:
    """For each column of an awkward array of nested records, by its dotted name: its fields, and its dimensions."""
    if fields and not array.fields:
        return {".".join(fields): (fields, array.ndim)}
    return {name: leaf for field in array.fields for name, leaf in leaves(array[field], (*fields, field)).items()}


def without_gaps(values: np.ndarray) -> np.ndarray:
    """A plain array, with NaN for each missing number and an empty string for each missing string."""
    if not np.ma.is_masked(values):
        return np.asarray(values)
    return np.ma.filled(values, "") if values.dtype.kind in "SU" else np.ma.filled(values.astype(float), np.nan)


def tree_name(trees: list[str], wanted: str | None) -> str:
    """The ``wanted`` tree, or else the only one, or the one with a usual name."""
    usual = [name for name in trees if name.lower() in _USUAL_TREES or len(trees) == 1]
    if wanted in trees or (wanted is None and len(usual) == 1):
        return wanted or usual[0]
    if not trees:
        raise ValueError("the file holds no tree.")
    problem = "there are several trees" if wanted is None else f"there is no tree '{wanted}'"
    raise ValueError(f"{problem}. Give tree (--tree) as one of: {', '.join(trees)}.")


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
