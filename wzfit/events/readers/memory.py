"""Arrays in memory: NumPy, dictionaries, pandas, awkward and vector."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from wzfit.events.raw import RawEvents
from wzfit.events.readers.columns import Table
from wzfit.events.readers.particles import to_beam_frame
from wzfit.events.readers.table import read_table
from wzfit.events.reading import Reading

_CARTESIAN = ("e", "px", "py", "pz")


def read_memory(source: Any, reading: Reading) -> RawEvents:
    if _is_vector(source) or not _fields(source):
        return _read_momenta(source, reading)
    found = list(_flatten(source, ""))
    arrays = dict(found)

    def load(name: str) -> np.ndarray:
        try:
            values = np.ma.asanyarray(arrays[name].to_numpy() if hasattr(arrays[name], "to_numpy") else arrays[name])
        except ValueError as error:
            raise ValueError(f"column '{name}' must have one number for each event, as jet1_px has.") from error
        if values.ndim == 0:
            raise ValueError(f"column '{name}' is a single value, but must have one for each event.")
        values = values[: reading.max_events]
        return values.astype(float).filled(np.nan) if np.ma.is_masked(values) else np.asarray(values)

    return read_table(Table([name for name, _ in found], load), reading)


def _fields(source: Any) -> list[Any]:
    if isinstance(source, Mapping):
        return list(source)
    if isinstance(source, np.ndarray):
        return list(source.dtype.names or ())
    return list(getattr(source, "columns", getattr(source, "fields", ())))


def _is_vector(source: Any) -> bool:
    return hasattr(type(source), "to_xyzt")


def _flatten(source: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    """Nested records become columns such as lep_px."""
    if _is_vector(source):
        if hasattr(source, "t"):
            yield prefix + "e", source.t
        yield from ((prefix + "p" + axis, getattr(source, axis)) for axis in "xyz")
        yield from ((prefix + name, source[name]) for name in _fields(source) if name.lower().startswith(("pdg", "ch")))
        return
    for field in _fields(source):
        values = source[field]
        if hasattr(values, "columns") and hasattr(source, "columns") and field in values.columns:
            yield from ((f"{prefix}{field}", None) for _ in values.columns)  # a repeated name, refused if it is used
        elif _fields(values):
            yield from _flatten(values, f"{prefix}{field}_")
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
    return read_table(Table(list(arrays), arrays.__getitem__), copy.replace(reading, columns={}))


def _as_given(momenta: np.ndarray, reading: Reading) -> RawEvents:
    """For the neutral-current states that have no table layout."""
    assert reading.final_state is not None
    n = len(momenta)
    reading.progress(n)
    momenta = to_beam_frame(momenta, reading)
    ids = np.tile(reading.final_state.particles, (n, 1))
    return RawEvents(n, np.arange(1, n + 1), ids, np.zeros(n, dtype=bool), np.ones(n), momenta, np.ones(4, dtype=bool))
