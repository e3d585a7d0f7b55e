"""``read``: from files or arrays to ``Events``."""

from __future__ import annotations

import copy
import inspect
import os
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from wzfit.events.checks import check
from wzfit.events.collection import Events
from wzfit.events.flavours import match
from wzfit.events.merging import Part, merge
from wzfit.events.partons import split_into_channels
from wzfit.events.raw import RawEvents, import_extra
from wzfit.events.readers.formats import load
from wzfit.events.reading import Reading
from wzfit.physics.final_state import FinalState

SAME_ENERGY = 1e-6  # relative; headers and float32 columns keep seven digits
SQRT_S_RANGE = (10.0, 20_000.0)


def read(
    source: Any,
    *,
    sqrt_s: float | None = None,
    max_events: int | None = None,
    final_state: FinalState | str | Sequence[int | str] | None = None,
    columns: Mapping[str, str] | None = None,
    jets: str = "auto",
    jet_mass_scale: float = 1.0,
    crossing_angle: float | None = None,
    machine: str | None = None,
    electron_beam: str = "+z",
    ignore_run_card: bool = False,
    trust: Collection[str] = (),
    tree: str | None = None,
    progress: Callable[[int], object] | None = None,
) -> Events:
    """Read four-fermion events of one collision energy. ``docs/files.md`` describes the formats.

    Args:
        source: a path (LHE, HepMC3, ROOT, Parquet, CSV), a list of paths, or arrays in memory. Delphes and EDM4hep
            files go through the default selection of ``wzfit.select``.
        sqrt_s: in GeV, for head-on beams. Needed if the source does not state it, and must agree if it does.
        max_events: stop after this many, over all files.
        final_state: what the events are, where the source does not say.
        columns: wzfit's names of columns or objects, mapped to the table's.
        jets: ``"auto"`` turns massive jets into parton directions; ``"partons"`` says that they are partons already.
        jet_mass_scale: multiplies the masses of real jets first.
        crossing_angle: the full angle in radians of beams that lean towards +x. A generator's record shows its own.
        machine: ``"fcc-ee"``, ``"cepc"`` or ``"ilc"``, whose crossing angle is then a table's default.
        electron_beam: ``"+z"`` or ``"-z"``, for a table.
        ignore_run_card: read a file although its header states cuts or beams that a fit cannot model.
        trust: inputs to take as given although the momenta contradict them: any of ``"sqrt_s"``,
            ``"crossing_angle"``, ``"electron_beam"``, ``"jets"`` and ``"photons"``.
        tree: which tree of a ROOT file, if it has several.
        progress: called with the number of events read since its last call.

    >>> import wzfit
    >>> read(wzfit.EXAMPLE, max_events=100)
    <Events: 100 at 190 GeV, 'mu- vm~ u d~' (100)>
    """
    reading = _reading(**locals())
    first, *others = _parts_by_energy(source, reading)
    if others:
        raise ValueError(
            f"{others[0][0].name} has sqrt_s = {others[0][0].events.sqrt_s:.8g} GeV and {first[0].name} has "
            f"{first[0].events.sqrt_s:.8g} GeV. What is read together must share it; read_by_energy separates them."
        )
    return usable_events(first, reading)


def read_by_energy(source: Any, **options: Any) -> list[Events]:
    """One ``Events`` for each collision energy among the files, lowest first.

    Args:
        source, options: as for ``read``.

    >>> import wzfit
    >>> [events.sqrt_s for events in read_by_energy([wzfit.EXAMPLE])]
    [190.0]
    """
    reading = reading_of(source, **options)
    found = [usable_events(parts, reading) for parts in _parts_by_energy(source, reading)]
    return sorted(found, key=lambda events: events.sqrt_s)


def reading_of(source: Any, **options: Any) -> Reading:
    arguments = inspect.signature(read).bind(source, **options)
    arguments.apply_defaults()
    return _reading(**arguments.arguments)


def sources_of(source: Any) -> list[Any]:
    """The paths that ``source`` names, or the data itself."""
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


def is_detector_source(sources: Sequence[Any], tree: str | None) -> bool:
    """Whether these are files with lists of reconstructed particles, which need a selection."""
    first = sources[0]
    if not (isinstance(first, str | os.PathLike) and Path(first).suffix.lower() in (".root", ".parquet", ".pq")):
        return False
    return import_extra("wzfit.selection").is_detector_file(first, tree)


def _selected_events(source: Any, reading: Reading) -> Events:
    """With the default selection."""
    if reading.columns or reading.partons:
        raise ValueError("columns and jets are for flat tables. For a detector file, see wzfit.select.")
    names = ("sqrt_s", "max_events", "crossing_angle", "machine", "electron_beam", "trust", "tree", "progress")
    selected = import_extra("wzfit.selection").select(source, **{n: getattr(reading, n) for n in names})
    return selected.to_events(reading.jet_mass_scale)


def _reading(source: Any, final_state: Any, columns: Any, trust: Any, progress: Any, **others: Any) -> Reading:
    return Reading(
        final_state=None if final_state is None else FinalState.parse(final_state),
        columns=columns or {},
        trust=(trust,) if isinstance(trust, str) else tuple(trust),
        progress=progress or (lambda n: None),
        **others,
    )


def _parts_by_energy(source: Any, reading: Reading) -> list[list[Part]]:
    if is_detector_source(sources_of(source), reading.tree):
        return [[Part(str(sources_of(source)[0]), _selected_events(source, reading), False)]]
    parts: list[Part] = []
    for one in sources_of(source):
        n_left = reading.max_events and reading.max_events - sum(part.events.n_read for part in parts)
        if n_left is not None and n_left <= 0:
            break
        parts += parts_of(one, copy.replace(reading, max_events=n_left))
    return by_energy(parts)


def by_energy[AnyPart: Part](parts: Sequence[AnyPart]) -> list[list[AnyPart]]:
    groups: dict[float, list[AnyPart]] = {}
    for part in parts:
        sqrt_s = part.events.sqrt_s
        groups.setdefault(next((e for e in groups if _same(e, sqrt_s)), sqrt_s), []).append(part)
    return list(groups.values())


def parts_of(source: Any, reading: Reading) -> list[Part]:
    parts: list[Part] = []

    def name() -> str:
        run = (
            f", run {len(parts) + 1}"
            if parts
            else f", with event {reading.first_row + 1} as 1" * bool(reading.first_row)
        )
        return f"{source}{run}" if isinstance(source, Path) else "The data in memory"

    try:
        for raw in load(source, reading):
            parts.append(Part(name(), _checked_events(raw, reading), raw.weight_column))
    except ValueError as error:
        raise ValueError(f"{name()}: {error}") from error
    return parts


def _checked_events(raw: RawEvents, reading: Reading) -> Events:
    if not raw.n_read:
        raise ValueError("there are no events.")
    sqrt_s, scale = _agreed_energy(raw.sqrt_s, reading), reading.jet_mass_scale
    check(raw, sqrt_s, reading)
    channels = tuple(split_into_channels(raw, scale))
    massive = any(channel.measured is not None for channel in channels)
    notes = (*raw.notes, *["Massive jets were turned into parton directions."] * massive)
    found = Events(sqrt_s, raw.n_read, dict(raw.skipped), raw.header, notes, massive, channels, scale, raw.stated)
    return replace(found, tree_level_generator=raw.tree_level_generator)


def _agreed_energy(stated: float | None, reading: Reading) -> float:
    energy = stated if reading.sqrt_s is None else reading.sqrt_s
    if energy is None:
        raise ValueError("the collision energy is not stated. Give sqrt_s (--sqrt-s) in GeV.")
    if not SQRT_S_RANGE[0] <= energy <= SQRT_S_RANGE[1]:
        raise ValueError("sqrt_s must be in GeV, between {:g} and {:g}; got {:g}.".format(*SQRT_S_RANGE, energy))
    if stated is not None and not _same(stated, energy) and "sqrt_s" not in reading.trust:
        raise ValueError(f"it states sqrt_s = {stated:.8g} GeV, but {energy:.8g} GeV was given.")
    return float(energy)


def _same(sqrt_s: float, other: float) -> bool:
    return abs(sqrt_s - other) <= SAME_ENERGY * other


def usable_events(parts: list[Part], reading: Reading) -> Events:
    events, state = merge(parts), reading.final_state
    names = ", ".join(part.name for part in parts)
    if not len(events):
        reasons = "; ".join(f"{reason} ({n} events)" for reason, n in events.skipped.items())
        raise ValueError(f"{names}: no event has a four-fermion final state that can be used: {reasons}.")
    if state is not None and not any(match(channel.final_state, state) for channel in events.channels):
        raise ValueError(f"{names}: final_state is '{state}', but the events are {events.describe_channels()}.")
    return events
