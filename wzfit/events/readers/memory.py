"""Arrays in memory: NumPy, dictionaries, pandas, awkward and vector."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from wzfit.events.raw import RawEvents, import_extra
from wzfit.events.readers.binary_tables import without_gaps
from wzfit.events.readers.particles import to_beam_frame
from wzfit.events.readers.source_table import Column, SourceTable
from wzfit.events.readers.table import read_table
from wzfit.events.reading import Reading

_CARTESIAN = ("e", "px", "py", "pz")
_COORDINATES = {*_CARTESIAN, "x", "y", "z", "t", "rho", "pt", "phi", "theta", "eta", "tau", "energy", "m", "mass"}


def read_memory(source: Any, reading: Reading) -> RawEvents:
    """The events of a flat table, or of an (n, 4, 4) array of momenta."""
    if _is_vector(source) or not _fields(source):
        return _read_momenta(source, reading)
    return read_table(open_memory(source, reading).flat(), reading)


def open_memory(source: Any, reading: Reading) -> SourceTable:
    """The rows that ``reading`` asks for. Nested records become columns such as ``lep.px``."""
    if isinstance(source, list) and source and isinstance(source[0], Mapping):
        source = import_extra("awkward").Array(source)
    if not _fields(source):
        raise ValueError(
            f"a {type(source).__name__} cannot be read as events. Give paths, a DataFrame, an awkward array of "
            "records, or a dict of arrays with one entry for each event."
        )
    found = [(name, _as_array(values)) for name, values in _flatten(source, "")]
    arrays = dict(found)
    lists = frozenset(name for name, values in found if values.ndim > 1)

    def load(name: str) -> Column:
        if arrays[name].ndim == 0:
            raise ValueError(f"column '{name}' is a single value, but must have one for each event.")
        values = arrays[name][reading.first_row : reading.last_row]
        if name in lists:
            return import_extra("awkward").Array(values)
        return without_gaps(values if isinstance(values, np.ndarray) else values.to_numpy())

    n_rows = max((len(values) for values in arrays.values() if values.ndim), default=0)
    return SourceTable([name for name, _ in found], load, n_rows=n_rows, lists=lists)


def _as_array(values: Any) -> Column:
    """An awkward array if the column is one, or if it is a sequence of lists, and otherwise a NumPy array."""
    if _is_from(values, "awkward"):
        return values
    if _is_from(values, "pandas"):
        values = values.to_numpy()
    is_sequence = isinstance(values, list | tuple) or (isinstance(values, np.ndarray) and values.dtype == object)
    if is_sequence and len(values) and isinstance(values[0], list | np.ndarray):
        return import_extra("awkward").from_iter(values)
    return np.asanyarray(values)


def _is_from(value: Any, package: str) -> bool:
    """Whether a class of that package made the value. This avoids importing a package that is optional or slow."""
    return any(kind.__module__.partition(".")[0] == package for kind in type(value).__mro__)


def _is_vector(source: Any) -> bool:
    return _is_from(source, "vector")


def _fields(source: Any) -> list[Any]:
    if isinstance(source, Mapping):
        return list(source)
    if isinstance(source, np.ndarray):
        return list(source.dtype.names or ())
    if _is_from(source, "pandas"):
        return list(source.columns) if source.ndim == 2 else []
    if _is_from(source, "pyarrow"):
        return list(getattr(source, "column_names", ()))
    return list(source.fields) if _is_from(source, "awkward") else []


def _flatten(source: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    if _is_vector(source):
        import vector

        if isinstance(source, vector.Lorentz):
            yield prefix + "e", source.t
        yield from ((prefix + "p" + axis, getattr(source, axis)) for axis in "xyz")
        yield from ((prefix + name, source[name]) for name in _fields(source) if name.lower() not in _COORDINATES)
        return
    for field in _fields(source):
        values = source[field]
        if isinstance(values, list) and any(isinstance(event, list) and event for event in values[:1000]):
            values = import_extra("awkward").from_iter(values)
        if _is_from(source, "pandas") and field in _fields(values):
            # A repeated name is refused if it is used.
            yield from ((f"{prefix}{field}", None) for _ in values.columns)
        elif _fields(values):
            yield from _flatten(values, f"{prefix}{field}.")
        else:
            yield f"{prefix}{field}", values


def _read_momenta(source: Any, reading: Reading) -> RawEvents:
    """An (n, 4, 4) array, in the order of ``final_state``."""
    try:
        if _is_vector(source):
            source = np.stack([np.asarray(getattr(source, axis)) for axis in "txyz"], axis=-1)
        momenta: np.ndarray = np.ma.asarray(source, dtype=float).filled(np.nan)
    except (TypeError, ValueError, AttributeError) as error:
        raise ValueError(f"wzfit reads paths, tables and (n, 4, 4) momenta, not a {type(source).__name__}.") from error
    if momenta.shape[1:] != (4, 4):
        raise ValueError(f"an array without column names must be (n, 4, 4), as (E, px, py, pz); got {momenta.shape}.")
    state = reading.final_state
    if state is None:
        raise ValueError("an array of momenta needs final_state, such as 'mu- vm~ j j', to name its particles.")
    if len(state.leptons) > 2 or not state.leptons + state.jets or len(state.neutrinos) > len(state.leptons):
        return _as_given(momenta[: reading.max_events], reading)
    # Each neutrino is numbered like the lepton of its W.
    neutrinos = sorted(state.neutrinos, key=lambda i: state.particles[i] > 0)
    names = {i: f"q{k}" for k, i in enumerate(state.jets, 1)}
    for kind, positions in (("lep", state.leptons), ("nu", neutrinos)):
        names |= {i: kind + (str(k) if len(state.leptons) > 1 else "") for k, i in enumerate(positions, 1)}
    given = [i for i in names if i not in neutrinos or not np.isnan(momenta[:, i]).all()]
    arrays = {f"{names[i]}_{c}": momenta[: reading.max_events, i, k] for i in given for k, c in enumerate(_CARTESIAN)}
    return read_table(SourceTable(list(arrays), arrays.__getitem__), copy.replace(reading, columns={}))


def _as_given(momenta: np.ndarray, reading: Reading) -> RawEvents:
    """For the neutral-current states that have no table layout."""
    assert reading.final_state is not None
    n = len(momenta)
    reading.progress(n)
    momenta = to_beam_frame(momenta, reading)
    ids = np.tile(reading.final_state.particles, (n, 1))
    return RawEvents(n, np.arange(1, n + 1), ids, np.zeros(n, dtype=bool), np.ones(n), momenta, np.ones(4, dtype=bool))
