"""``Selected``: the result of a selection."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wzfit.events.collection import Events
from wzfit.events.reading import Reading
from wzfit.selection.analytic import Provenance, described, fitted_events
from wzfit.selection.category import Category
from wzfit.selection.pieces import Piece
from wzfit.selection.selection import Selection
from wzfit.selection.sorting import CutFlow
from wzfit.selection.truth import Truth


@dataclass(frozen=True, eq=False)
class Selected:
    """Each event that was read is in one of the ``categories``, or counted in ``skipped``. Printing gives the cut flow.

    Attributes:
        sqrt_s: in GeV.
        categories: the events by channel. A category that no event passed is there and empty, unless it is split.
        cut_flow: how many events each cut left.
        settings: what decided the selection, as JSON can hold it. Samples that were selected alike have equal ones.
        weights: of all the events read, selected or not. Event number i is at position i - 1. An event that
            was dropped before the selection, such as a repeated one, has the weight 0.
        truth: the generator's fermions of the same events.
        sum_of_weights: of all that was generated, which is more than was read if the files are a skim.
        pieces: the events in memory, ready to be selected again.
        selection: the cuts and the splits.
        beam_spread: the relative rms energy of each beam in the generator's record; None if that has no beams.
        notes: what the reader did that a user should see.
        trust: as given to ``select``.
        has_beamstrahlung: whether the beams in the generator's record have a tail of energy losses.
    """

    sqrt_s: float
    categories: dict[str, Category] = field(repr=False)
    cut_flow: CutFlow = field(repr=False)
    settings: dict[str, Any] = field(repr=False)
    weights: np.ndarray = field(repr=False)
    truth: Truth = field(repr=False)
    sum_of_weights: float = field(repr=False)
    pieces: tuple[Piece, ...] = field(repr=False)
    selection: Selection = field(repr=False)
    beam_spread: float | None = None
    notes: tuple[str, ...] = ()
    trust: tuple[str, ...] = ()
    has_beamstrahlung: bool = False

    @property
    def n_read(self) -> int:
        return len(self.weights)

    @property
    def skipped(self) -> dict[str, int]:
        """The events in no category, by reason."""
        return dict(self.cut_flow.skipped.most_common())

    def to_events(self, jet_mass_scale: float = 1.0) -> Events:
        """The events that can be fitted without a simulation: an electron or a muon, and two jets.

        All others are counted in ``skipped``, and ``stated`` holds the cuts that the model's normalisation needs.
        ``jet_mass_scale`` multiplies the jets' masses, as in ``wzfit.read``.
        """
        level = self.settings["level"]
        source = Provenance(
            self.sqrt_s, level, self.selection, self.cut_flow, self.beam_spread, self.notes, self.has_beamstrahlung
        )
        events = fitted_events(self.categories.values(), self.sqrt_s, jet_mass_scale)
        return described([events], source, Reading(trust=self.trust))

    def __len__(self) -> int:
        return sum(map(len, self.categories.values()))

    def __str__(self) -> str:
        return "\n".join([str(self.cut_flow), *self.notes])
