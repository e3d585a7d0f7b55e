"""Joins the sources of one collision energy."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wzfit.events.channel import Channel, join, take
from wzfit.events.collection import Events
from wzfit.events.repeats import find_originals
from wzfit.events.stated import agreed
from wzfit.events.weights import SAME_WEIGHT, merging_factors
from wzfit.physics.final_state import FinalState

REPEATED = "repeat of another event"


@dataclass(frozen=True)
class Part:
    """The events of one table or of one run of a generator."""

    name: str
    events: Events
    weight_column: bool

    @property
    def weights(self) -> np.ndarray:
        return np.concatenate([np.zeros(0), *(channel.weights for channel in self.events.channels)])

    @property
    def numbers(self) -> np.ndarray:
        """The events' numbers in their source, in the order of ``weights``."""
        return np.concatenate([np.zeros(0, dtype=int), *(channel.index for channel in self.events.channels)])

    def with_events(self, **changes: Any) -> Part:
        return replace(self, events=replace(self.events, **changes))


def merge(parts: Sequence[Part]) -> Events:
    """Join the parts, and keep only the first copy of an event that is given more than once."""
    return concatenate(_without_repeats(parts))


def concatenate(parts: Sequence[Part]) -> Events:
    """Join parts that share no events. The events are numbered on through the parts, and weighted on one scale."""
    parts = _on_one_scale(parts)
    n_read = 0
    skipped: Counter[str] = Counter()
    notes: list[str] = []
    channels: list[Channel] = []
    for part in parts:
        events = part.events
        if len(parts) > 1:
            notes.append(f"Events {n_read + 1} to {n_read + events.n_read} are from {part.name}.")
        notes += [f"{part.name}: {note}" if len(parts) > 1 else note for note in events.notes]
        channels += [replace(channel, index=channel.index + n_read) for channel in events.channels]
        skipped.update(events.skipped)
        n_read += events.n_read
    header = _common_header([part.events.header for part in parts], notes)
    return replace(
        parts[0].events,
        n_read=n_read,
        skipped=dict(skipped),
        header=header,
        notes=tuple(notes),
        tree_level_generator=next(filter(None, (part.events.tree_level_generator for part in parts)), None),
        has_beamstrahlung=any(part.events.has_beamstrahlung for part in parts),
        massive_jets=any(channel.measured is not None for channel in channels),
        channels=by_final_state(channels),
        stated=agreed([(p.name, p.events.stated, [c.final_state for c in p.events.channels]) for p in parts]),
    )


def by_final_state(channels: Iterable[Channel]) -> tuple[Channel, ...]:
    """Join the channels of each final state. The final states are in the order of their first events."""
    groups: dict[FinalState, list[Channel]] = defaultdict(list)
    for channel in filter(len, channels):
        groups[channel.final_state].append(channel)
    return tuple(sorted(map(join, groups.values()), key=lambda channel: channel.index[0]))


def without_copies(events: Events, numbers: np.ndarray) -> Events:
    """Leave out the events with these numbers, and count all of the numbers as repeats."""
    if not len(numbers):
        return events
    channels = (take(channel, ~np.isin(channel.index, numbers)) for channel in events.channels)
    skipped = Counter(events.skipped) + Counter({REPEATED: len(numbers)})
    return replace(events, channels=tuple(filter(len, channels)), skipped=dict(skipped))


def conflicting_weights(name: str, copy: int, original: int) -> ValueError:
    """Copies with different weights may be counter-events or variations, and none of them is the one to keep."""
    return ValueError(
        f"{name}: event {copy} repeats event {original} with another weight. Give each event once, with its whole "
        "weight."
    )


def _without_repeats(parts: Sequence[Part]) -> Sequence[Part]:
    channels = [channel for part in parts for channel in part.events.channels]
    originals = find_originals(channels, one_source=len(parts) == 1)
    is_first = originals == np.arange(len(originals))
    if is_first.all():
        return parts
    result, start = [], 0
    for part in parts:
        rows = slice(start, start + len(part.events))
        _check_weights_of_copies(part, originals[rows] - start)
        result.append(replace(part, events=without_copies(part.events, part.numbers[~is_first[rows]])))
        start = rows.stop
    return result


def _check_weights_of_copies(part: Part, originals: np.ndarray) -> None:
    weights = part.weights
    differing = (originals >= 0) & ~np.isclose(weights, weights[np.maximum(originals, 0)], SAME_WEIGHT, 0)
    if differing.any():
        row = differing.argmax()
        raise conflicting_weights(part.name, part.numbers[row], part.numbers[originals[row]])


def _on_one_scale(parts: Sequence[Part]) -> Sequence[Part]:
    used = [part for part in parts if len(part.events)]
    given = [part for part in used if part.weight_column and (part.weights != 1).any()]
    others = [part for part in used if not part.weight_column]
    if given and others:
        raise ValueError(
            f"{given[0].name} has a column of weights and {others[0].name} has none, so their relative weight is "
            "unknown. Give all tables weights on one scale, or read the sources as separate samples."
        )
    if given or not used:
        return parts
    factors = dict(zip(map(id, used), merging_factors([part.weights for part in used]), strict=True))
    return [_scaled(part, factors.get(id(part), 1.0)) for part in parts]


def _scaled(part: Part, factor: float) -> Part:
    if factor == 1:
        return part
    note = f"The weights were multiplied by {factor:.6g}, so that they add up to the effective number of events."
    channels = tuple(replace(channel, weights=factor * channel.weights) for channel in part.events.channels)
    return part.with_events(channels=channels, notes=(*part.events.notes, note))


def _common_header(headers: list[dict[str, Any]], notes: list[str]) -> dict[str, Any]:
    """Keep the inputs that all headers state alike. An input that only some headers state is not common to them."""
    common = {}
    for key in dict.fromkeys(key for header in headers for key in header):
        values = [header.get(key, "not stated") for header in headers if header]
        if all(value == values[0] for value in values):
            common[key] = values[0]
        else:
            notes.append(f"The files' headers disagree on {key}: {', '.join(dict.fromkeys(map(str, values)))}.")
    return common
