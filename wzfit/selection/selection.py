"""``Selection``: the cuts and splits that turn a block into channels."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wzfit.selection.block import FLAT, WITHOUT_TRACKS, Block
from wzfit.selection.candidates import Candidates
from wzfit.selection.cuts import (
    DEFAULT_CUTS,
    Cuts,
    UserCut,
    Variables,
    cuts_of,
    default_cuts,
    is_text,
    without_track_counts,
)
from wzfit.selection.sorting import Sorted, sort_events
from wzfit.selection.splits import Split, SplitBy, split_channels, splits_of

VERSION = 1  # Raise this when the same settings come to select other events.
CATEGORY = "category"  # A column of this name splits the channels, unless the user says otherwise.
PROBED = 1_000  # events of each category

_DEFAULTS = default_cuts()
_NO_CUTS: Cuts = {kind: {} for kind in DEFAULT_CUTS}


@dataclass(frozen=True)
class Selection:
    """Make one with ``Selection.of``.

    Attributes:
        detector_cuts: the default cuts with the user's changes, for sources with lists of particles.
        flat_cuts: the user's cuts alone, for flat tables.
        splits: what divides the categories into channels. None means the column ``category``, if there is one.
    """

    detector_cuts: Cuts
    flat_cuts: Cuts
    splits: tuple[Split, ...] | None = None

    @classmethod
    def of(cls, cuts: Mapping[str, Any] | None = None, split_by: SplitBy = None) -> Selection:
        """Check and keep the arguments of ``select`` that have these names."""
        return cls(cuts_of(cuts), cuts_of(cuts, _NO_CUTS), None if split_by is None else splits_of(split_by))

    def cuts(self, level: str) -> Cuts:
        """The cuts of each category, for a source of this level."""
        return _for_level(level, self.detector_cuts, self.flat_cuts)

    def sort(self, block: Block) -> Sorted:
        """The block's events by channel."""
        found = sort_events(block, self.cuts(block.level), _for_level(block.level, _DEFAULTS, _NO_CUTS))
        general = {cut.name: cut for cut in self._functions() if cut.is_general}
        for cut in general.values():
            cut.check_applies([events.variables for events in found.channels.values()])
        splits = self.splits
        if splits is None:
            splits = (Split(CATEGORY),) if CATEGORY in block.columns else ()
        return replace(found, channels=split_channels(found.channels, splits))

    def settings(self, level: str, sqrt_s: float) -> dict[str, Any]:
        """What decides the selection, as JSON can hold it. A function stands as its name."""
        cuts = {kind: {name: cut.describe() for name, cut in own.items()} for kind, own in self.cuts(level).items()}
        settings = {"version": VERSION, "sqrt_s": sqrt_s, "level": level, "cuts": cuts}
        if self.splits is not None:
            settings["split_by"] = [[split.variable, *(split.edges or ())] for split in self.splits]
        return settings

    @property
    def has_functions(self) -> bool:
        """Whether any cut is a function. ``settings`` cannot tell two functions apart, but a ``probe`` can."""
        return bool(self._functions())

    def probe(self, block: Block) -> dict[str, Variables]:
        """The variables of some candidates of each category that has a function among its cuts, before any cut."""
        candidates, everything = Candidates(block), np.ones(len(block), dtype=bool)
        probe = {}
        for kind in self.detector_cuts:
            if self._functions(kind):
                events = candidates.of(kind, everything)[1]
                some = events[:: max(1, -(-len(events) // PROBED))].variables
                probe[kind] = {name: x if is_text(x) else x.astype(np.float32) for name, x in some.items()}
        return probe

    def passes(self, probe: Mapping[str, Variables]) -> dict[str, np.ndarray]:
        """Which candidates of a ``probe`` pass all the functions among this selection's cuts."""
        passed = {}
        for kind, variables in probe.items():
            passed[kind] = np.ones(len(next(iter(variables.values()))), dtype=bool)
            for cut in self._functions(kind):
                passed[kind] &= cut(variables)
        return passed

    def _functions(self, kind: str | None = None) -> list[UserCut]:
        """The functions among the cuts of one category, or of all."""
        chosen = (own for name, own in self.detector_cuts.items() if kind in (None, name))
        return [cut for own in chosen for cut in own.values() if isinstance(cut, UserCut)]


def _for_level(level: str, detector_cuts: Cuts, flat_cuts: Cuts) -> Cuts:
    if level.startswith(FLAT):
        return flat_cuts
    return without_track_counts(detector_cuts) if level.endswith(WITHOUT_TRACKS) else detector_cuts
