"""From a source's events to channels of massless fermions."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from wzfit.events.channel import Channel, permute_jet_columns
from wzfit.events.flavours import classify
from wzfit.events.jets import partons_from_jets
from wzfit.events.kinematics import massless, massless_pair
from wzfit.events.raw import RawEvents
from wzfit.physics.final_state import JET, NAMES, FinalState, is_quark


def split_into_channels(raw: RawEvents, jet_mass_scale: float) -> list[Channel]:
    """Make one channel for each arrangement of flavours. Events of no final state are counted in ``raw.skipped``."""
    channels = []
    n_mixed = 0
    for rows in _rows_by_flavours(raw):
        ids = tuple(raw.ids[rows[0]].tolist())
        classified = classify(ids, bool(raw.from_w[rows[0]]))
        if classified is None:
            names = " ".join(NAMES.get(pdg, str(pdg)) for pdg in sorted(ids))
            raw.skipped[f"'{names}' is not a final state of e- e+"] += len(rows)
            continue
        state, order = classified
        if sorted(ids) != sorted(state.particles):
            n_mixed += len(rows)
        channels.append(_channel(raw, rows, state, order, jet_mass_scale))
    if n_mixed:
        raw.notes.append(f"{n_mixed} events have a Cabibbo-mixed quark pair, which was made diagonal.")
    return channels


def to_partons(state: FinalState, measured: np.ndarray, jet_mass_scale: float) -> np.ndarray:
    """Turn the measured momenta of events with real jets into those of massless fermions."""
    momenta, jets = np.empty_like(measured), list(state.jets)
    for i in state.leptons + state.neutrinos:
        momenta[:, i] = massless(measured[:, i])
    momenta[:, jets] = partons_from_jets(measured[:, jets], jet_mass_scale)
    return momenta


def _rows_by_flavours(raw: RawEvents) -> Iterator[np.ndarray]:
    key = np.ravel_multi_index((*(np.clip(raw.ids, -99, 99).T + 99), raw.from_w), (199,) * 4 + (2,))
    rows = np.argsort(key, kind="stable")
    if rows.size:
        yield from np.split(rows, np.flatnonzero(np.diff(key[rows])) + 1)


def _channel(raw: RawEvents, rows: np.ndarray, state: FinalState, order: tuple[int, ...], scale: float) -> Channel:
    given = raw.momenta[rows[:, None], list(order)]
    real_jets = raw.real_jets and bool(state.jets)
    momenta: np.ndarray | None
    if real_jets:
        momenta = to_partons(state, given, scale)
    else:
        momenta = None if np.isnan(given).all() else _massless_fermions(state, given)
    quarks = [i for i in range(4) if is_quark(raw.ids[rows[0], i])]
    jet_order = np.array([[quarks.index(i) for i in order if i in quarks]], dtype=int)
    observables = permute_jet_columns({name: x[rows] for name, x in raw.observables.items()}, jet_order)
    return Channel(state, raw.index[rows], raw.weights[rows], momenta, observables, given if real_jets else None)


def _massless_fermions(state: FinalState, given: np.ndarray) -> np.ndarray:
    """Each pair that is known to be one keeps its four-momentum; a particle alone keeps its energy and direction."""
    momenta = massless(given)
    for pair in (slice(0, 2), slice(2, 4)):
        if JET not in state.particles[pair]:
            complete = np.isfinite(given[:, pair, 0]).all(axis=1)
            momenta[complete, pair] = massless_pair(given[complete, pair])
    return momenta
