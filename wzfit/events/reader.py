"""Reads generators' files, flat tables and arrays whole, into ``Events``."""

from __future__ import annotations

import copy
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from wzfit.events.checks import check
from wzfit.events.collection import Events
from wzfit.events.energies import agreed_energy, is_same_energy
from wzfit.events.flavours import match
from wzfit.events.merging import Part, merge
from wzfit.events.partons import split_into_channels
from wzfit.events.raw import EmptySourceError, RawEvents
from wzfit.events.readers.formats import load
from wzfit.events.reading import Reading

_NO_EVENTS = "there are no events."  # The readers of tables say this too.
JETS_NOTE = "Massive jets were turned into parton directions."


def sources_of(source: Any) -> list[Any]:
    """List the paths that ``source`` names. Data in memory are their own only source."""
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if not (isinstance(paths, list | tuple) and all(isinstance(path, str | os.PathLike) for path in paths)):
        return [source]
    if not paths:
        raise ValueError("No files were given.")
    found = [Path(path).expanduser() for path in paths]
    for path in found:
        if not path.is_file():
            raise FileNotFoundError(f"{path}: {'this is not a file' if path.exists() else 'no such file'}.")
    for path, count in Counter(path.resolve() for path in found).items():
        if count > 1:
            raise ValueError(f"{path} is given {count} times, which would count its events more than once.")
    return found


def parts_by_energy(source: Any, reading: Reading) -> list[list[Part]]:
    """Read every table or run in the source, and group them by their collision energy."""
    parts: list[Part] = []
    empty: list[EmptySourceError] = []
    for one in sources_of(source):
        n_left = reading.max_events and reading.max_events - sum(part.events.n_read for part in parts)
        if n_left is not None and n_left <= 0:
            break
        try:
            parts += parts_of(one, copy.replace(reading, max_events=n_left))
        except EmptySourceError as error:
            empty.append(error)
    if not parts:
        raise empty[0]
    return [[*own[:-1], noting_empty(own[-1], empty)] for own in by_energy(parts)]


def noting_empty(part: Part, empty: Sequence[EmptySourceError]) -> Part:
    """Add a note on each empty file, since such a file is no error among others that hold events."""
    return part.with_events(notes=(*part.events.notes, *(f"Nothing was read from {error}" for error in empty)))


def by_energy[AnyPart: Part](parts: Sequence[AnyPart]) -> list[list[AnyPart]]:
    groups: dict[float, list[AnyPart]] = {}
    for part in parts:
        sqrt_s = part.events.sqrt_s
        groups.setdefault(next((e for e in groups if is_same_energy(e, sqrt_s)), sqrt_s), []).append(part)
    return list(groups.values())


def parts_of(source: Any, reading: Reading) -> list[Part]:
    """Read and check one file, or the data in memory. A Les Houches file may hold several runs."""
    parts: list[Part] = []

    def name() -> str:
        if not isinstance(source, Path):
            return "The data in memory"
        return f"{source}, run {len(parts) + 1}" if parts else str(source)

    try:
        for raw in _runs_with_events(source, reading):
            sqrt_s = agreed_energy(raw.sqrt_s, reading.sqrt_s, reading)
            check(raw, sqrt_s, reading)
            parts.append(Part(name(), events_from(raw, sqrt_s, reading.jet_mass_scale), raw.weight_column))
    except EmptySourceError as error:
        raise EmptySourceError(f"{name()}: {error}") from error
    except ValueError as error:
        raise ValueError(f"{name()}: {error}") from error
    return parts


def _runs_with_events(source: Any, reading: Reading) -> Iterator[RawEvents]:
    n_runs = 0
    try:
        for raw in load(source, reading):
            if raw.n_read:
                n_runs += 1
                yield raw
    except ValueError as error:
        if n_runs or str(error) != _NO_EVENTS:
            raise
        raise EmptySourceError(error) from error
    if not n_runs:
        raise EmptySourceError(_NO_EVENTS)


def events_from(raw: RawEvents, sqrt_s: float, jet_mass_scale: float) -> Events:
    """Sort events that have been checked into channels of massless fermions."""
    channels = tuple(split_into_channels(raw, jet_mass_scale))
    massive = any(channel.measured is not None for channel in channels)
    notes = (*raw.notes, JETS_NOTE) if massive else tuple(raw.notes)
    found = Events(sqrt_s, raw.n_read, dict(raw.skipped), raw.header, notes, massive, channels, jet_mass_scale)
    return replace(
        found, stated=raw.stated, tree_level_generator=raw.tree_level_generator, has_beamstrahlung=raw.has_beamstrahlung
    )


def usable_events(parts: Sequence[Part], reading: Reading) -> Events:
    """Merge the parts of one collision energy."""
    return check_usable(merge(parts), ", ".join(part.name for part in parts), reading)


def check_usable[AnyEvents: Events](events: AnyEvents, name: str, reading: Reading) -> AnyEvents:
    """Refuse a source that has no usable event, or none of the final state that the user asked for."""
    state = reading.final_state
    if not len(events):
        reasons = "; ".join(f"{reason} ({n} events)" for reason, n in events.skipped.items())
        raise ValueError(f"{name}: no event has a four-fermion final state that can be used: {reasons}.")
    if state is not None and not any(match(channel.final_state, state) for channel in events.channels):
        raise ValueError(f"{name}: final_state is '{state}', but the events are {events.describe_channels()}.")
    return events
