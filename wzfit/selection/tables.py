"""ROOT trees, Parquet files and awkward arrays as named jagged columns, read a chunk at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wzfit.events.raw import import_extra
from wzfit.events.readers.binary_tables import explained, tree_name

Columns = dict[str, Any]  # awkward arrays with one entry for each event


@dataclass(frozen=True)
class Table:
    """``names`` are like ``Electron.PT``. ``chunks(names, size)`` reads those columns, ``size`` events at a time."""

    names: tuple[str, ...]
    chunks: Callable[[Sequence[str], int], Iterator[Columns]]


@contextmanager
def open_table(source: Any, tree: str | None = None) -> Iterator[Table]:
    """``source`` is the ``Path`` of a ROOT or Parquet file, or whatever ``awkward.Array`` takes."""
    if not isinstance(source, Path):
        yield _in_memory(source)
        return
    if source.suffix.lower() not in FORMATS:
        raise ValueError(f"the format is unknown. A detector file's name must end in one of: {' '.join(FORMATS)}.")
    with source.open("rb") as file:  # an open file is never taken for a URL or a pattern
        yield FORMATS[source.suffix.lower()](file, tree)


def _root(file: Any, wanted: str | None) -> Table:
    uproot = import_extra("uproot")
    with explained("ROOT"):
        directory = uproot.open(file, array_cache=None)
        trees = list(dict.fromkeys(directory.keys(filter_classname=["TTree", "ROOT::RNTuple"], cycle=False)))
    # EDM4hep and NanoAOD files keep their metadata in further trees.
    usual = [name for name in trees if name.lower() in ("delphes", "events")]
    name = tree_name(trees, wanted or (usual[0] if len(usual) == 1 else None))
    with explained("ROOT"):
        tree = directory[name]
        paths = {path.rpartition("/")[2]: path for path in tree.keys()}  # noqa: SIM118, a tree iterates its branches

    def chunks(names: Sequence[str], size: int) -> Iterator[Columns]:
        with explained("ROOT"):
            if isinstance(tree, uproot.TTree):  # iterating unpacks a basket once, however many chunks it spans
                yield from tree.iterate(filter_branch=lambda branch: branch.name in names, step_size=size, how=dict)
                return
            for start in range(0, tree.num_entries, size):
                yield {name: tree[paths[name]].array(entry_start=start, entry_stop=start + size) for name in names}

    return Table(tuple(paths), chunks)


def _parquet(file: Any, wanted: str | None) -> Table:
    ak, parquet = import_extra("awkward"), import_extra("pyarrow.parquet")
    with explained("Parquet"):
        reader = parquet.ParquetFile(file)
        paths = _leaves(ak.from_arrow(reader.schema_arrow.empty_table()))

    def chunks(names: Sequence[str], size: int) -> Iterator[Columns]:
        with explained("Parquet"):
            for batch in reader.iter_batches(size, columns=sorted({paths[name][0] for name in names})):
                events = ak.from_arrow(batch)
                yield {name: events[paths[name]] for name in names}

    return Table(tuple(paths), chunks)


def _in_memory(source: Any) -> Table:
    ak = import_extra("awkward")
    try:
        events = ak.Array(source)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"a {type(source).__name__} cannot be read as events. Give paths, an awkward array of records, or a dict "
            "of arrays with one entry for each event."
        ) from error
    paths = _leaves(events)

    def chunks(names: Sequence[str], size: int) -> Iterator[Columns]:
        for start in range(0, len(events), size):
            yield {name: events[paths[name]][start : start + size] for name in names}

    return Table(tuple(paths), chunks)


def _leaves(array: Any, path: tuple[str, ...] = ()) -> dict[str, tuple[str, ...]]:
    """The dotted name of each column of nested records, with the fields that lead to it."""
    if path and not array.fields:
        return {".".join(path): path}
    return {name: leaf for field in array.fields for name, leaf in _leaves(array[field], (*path, field)).items()}


FORMATS = {".root": _root, ".parquet": _parquet, ".pq": _parquet}
