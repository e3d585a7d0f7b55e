"""Datasets that hold only an excerpt of their events, and read the others from their files when they need them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from wzfit.backend import batches
from wzfit.effects.measurement import Measurement
from wzfit.events import Events
from wzfit.events.excerpt import Excerpt, Segment
from wzfit.model.dataset import Dataset, Totals, check_beams, select, select_in_piece

Selector = Callable[[Events], Dataset]


@dataclass(frozen=True, eq=False, kw_only=True)
class OnDisk(Dataset):
    """``select`` finds the channel's events in each of the ``pieces``, and they add up to ``whole``."""

    pieces: Sequence[Segment]
    select: Selector
    whole: Totals

    @property
    def totals(self) -> Totals:
        return self.whole

    def loaded(self) -> Dataset:
        parts = [data for (data,) in batches.anywhere("Reading events", partial(selected, [self.select]), self.pieces)]
        rows, weights, index = map(np.concatenate, zip(*((p.rows, p.weights, p.index) for p in parts), strict=True))
        return Dataset(rows, weights, index, self.whole.skipped, self.real_jets, balance=self.balance)


def datasets_of(
    events: Events, measurements: Sequence[Measurement], varied: Collection[str], uncalibrated: bool
) -> list[Dataset]:
    """Select each measurement's events. For an excerpt, the files are read again to count those events."""
    check_beams(events, measurements)
    found = [select(measurement, events, varied, uncalibrated) for measurement in measurements]
    if not isinstance(events, Excerpt):
        return found
    selectors = [partial(select_in_piece, measurement, varied, uncalibrated) for measurement in measurements]
    counts = zip(*batches.anywhere("Counting events", partial(_totals, selectors), events.pieces), strict=True)
    return [
        OnDisk(**vars(data), pieces=events.pieces, select=selector, whole=sum(own, Totals()))
        for data, selector, own in zip(found, selectors, counts, strict=True)
    ]


def selected(selectors: Sequence[Selector], piece: Segment) -> list[Dataset]:
    events = piece.events()
    return [selector(events) for selector in selectors]


def _totals(selectors: Sequence[Selector], piece: Segment) -> list[Totals]:
    return [data.totals for data in selected(selectors, piece)]
