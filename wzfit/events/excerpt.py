"""Files that are too large for memory are read piece by piece, and only an excerpt of their events is kept."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from wzfit.events.channel import take
from wzfit.events.collection import Events
from wzfit.events.repeats import random_numbers
from wzfit.physics.final_state import FinalState

KEPT = 150_000  # events; sources with up to three times as many are kept whole

Shares = Mapping[FinalState, float]  # the share of each channel's events that was kept


class Segment(Protocol):
    """A piece of the files that any worker can read again."""

    def events(self) -> Events:
        """Read the piece. Its events are numbered on through all files, and those that repeat others are left out."""


@dataclass(frozen=True, eq=False, repr=False)
class Excerpt(Events):
    """The ``channels`` hold a random part of the events in ``pieces``. All other fields describe the whole."""

    pieces: tuple[Segment, ...] = ()


def is_large(n_events: float) -> bool:
    return n_events > 3 * KEPT


def thinned(events: Events, n_wanted: float) -> tuple[Events, Shares]:
    """Keep about ``n_wanted`` of a piece's events, and a larger share of a rare channel."""
    shares = {
        channel.final_state: min(max(n_wanted / len(events), (20 + n_wanted / 30) / len(channel)), 1.0)
        for channel in events.channels
    }
    return with_shares(events, shares), shares


def common_shares(of_pieces: Sequence[Shares]) -> Shares:
    """Find the share of each channel that all pieces can supply.

    With any other, the excerpt of a sorted file would hold too many of the events from some of its pieces.
    """
    states = {state for shares in of_pieces for state in shares}
    return {state: min(shares.get(state, 1.0) for shares in of_pieces) for state in states}


def with_shares(events: Events, shares: Shares) -> Events:
    """Keep these shares of the events. A smaller share is always a subset of a larger one."""
    channels = (
        channel
        if shares[channel.final_state] == 1
        else take(channel, random_numbers(channel) < shares[channel.final_state])
        for channel in events.channels
    )
    return replace(events, channels=tuple(filter(len, channels)))


def excerpt_of(events: Events, shares: Shares, pieces: Sequence[Segment]) -> Events:
    """Mark thinned events as an excerpt of the pieces, unless the shares have kept them all."""
    return events if all(share == 1 for share in shares.values()) else Excerpt(**vars(events), pieces=tuple(pieces))
