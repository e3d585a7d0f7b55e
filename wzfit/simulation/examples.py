"""The part of a simulation that the networks learn from. Its size is bounded, however large the simulation is."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wzfit.backend.batches import alone
from wzfit.events.reading import how_to_trust
from wzfit.selection import Block, Category, Piece, Truth, map_blocks
from wzfit.selection.category import concatenated
from wzfit.selection.pieces import KeptPiece
from wzfit.simulation.matrix_element import is_w_pair
from wzfit.simulation.request import Request
from wzfit.simulation.reweighting import EventWeights
from wzfit.simulation.source import Simulation
from wzfit.simulation.summaries import Example
from wzfit.simulation.truth_check import check_truth

_EVENTS_READ = 100_000  # More would not make the networks better.
_MOST_WITHOUT_TRUTH = 0.005  # So small a share of a signal's events can be left out without changing its shape.
_GOLDEN_RATIO = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Examples:
    """``channels`` holds the selected events of ``blocks``, weighted to the simulation's cross-section.

    ``pieces`` are all of the simulation's. Those that were read for this stay in memory, so none is read twice.
    """

    pieces: Sequence[Piece]
    blocks: Sequence[Block]
    channels: Mapping[str, Category]
    picobarns: float  # This is the cross-section that one unit of weight stands for.

    @classmethod
    def of(cls, simulation: Simulation, request: Request) -> Examples:
        pieces, blocks = list(request.pieces(simulation)), dict[int, Block]()
        for i in np.argsort(_GOLDEN_RATIO * np.arange(len(pieces)) % 1):  # This order spreads over all the files.
            if sum(block.n_read for block in blocks.values()) < _EVENTS_READ:
                blocks[i] = pieces[i].read()
                pieces[i] = KeptPiece(blocks[i])
        without_repeats = map_blocks("Reading events", lambda block: block, [pieces[i] for i in sorted(blocks)])
        kept: list[Block] = alone(list, without_repeats)
        weight = sum(block.sum_of_weights for block in kept)
        if simulation.sum_of_weights:
            weight = simulation.sum_of_weights / kept[0].weight_unit * len(kept) / len(pieces)
        elif all(block.is_flat and block.generated_per_weight == 1 for block in kept):
            raise ValueError(
                "it is a table of selected events, which does not show how many its selection removed. Give "
                "sum_of_weights, of all the events that were generated for its cross_section."
            )
        elif np.isnan(weight):
            raise ValueError("it is a skim of weighted events. Give sum_of_weights, of all that were generated.")
        elif not weight > 0:
            raise ValueError(f"its weights add up to {weight:g}.")
        parts = [request.selection.sort(block).channels for block in kept]
        names = dict.fromkeys(name for part in parts for name in part)
        channels = {name: concatenated([part[name] for part in parts if name in part]) for name in names}
        if simulation.is_signal:
            _check_signal(simulation, request, kept, channels)
            channels = {name: events[events.truth.known] for name, events in channels.items()}
        return cls(pieces, kept, channels, simulation.cross_section / weight)

    def example(self, channel: str, simulation: Simulation, request: Request) -> Example | None:
        events = self.channels.get(channel)
        if events is None or not len(events):
            return None
        if not simulation.is_signal:
            return Example(events, self.picobarns * events.weights, None)
        reweighting = EventWeights(
            request.physics[simulation], request.series, events.truth, self.picobarns * events.weights
        )
        return Example(events, reweighting.weights(), reweighting)

    @property
    def final_states(self) -> set[tuple[Any, ...]]:
        """The kinds of true fermions that make up more than a hundredth of the events."""
        ids = np.concatenate([block.truth.ids for block in self.blocks])
        kinds, counts = np.unique(ids, axis=0, return_counts=True)
        return set(map(tuple, kinds[counts > 0.01 * len(ids)].tolist()))


def _check_signal(
    simulation: Simulation, request: Request, blocks: Sequence[Block], channels: Mapping[str, Category]
) -> None:
    generated, n_selected = request.physics[simulation].generated, sum(map(len, channels.values()))
    truths = [events.truth for events in channels.values()]
    if (missing := sum(np.count_nonzero(~truth.known) for truth in truths)) > _MOST_WITHOUT_TRUTH * n_selected:
        raise ValueError(
            f"{missing:,} of its {n_selected:,} selected events have no truth: the four hard fermions, from which a "
            "signal is reweighted. Keep the generator's record (Particle, MCParticles, or gen1 to gen4) in the file, "
            "and give other processes as backgrounds."
        )
    if generated.diagrams == "CC03" and (other := sum(np.count_nonzero(t.known & ~is_w_pair(t.ids)) for t in truths)):
        raise ValueError(
            f"{other:,} of its selected events are no W pairs. Give them as a background, without truth, or state "
            "diagrams='all' in the truth of a full four-fermion sample."
        )
    if "truth" not in request.reading.trust:
        truth: Truth = concatenated([block.truth for block in blocks])
        weights = np.concatenate([block.weights for block in blocks])
        is_skim = simulation.sum_of_weights is not None or any(block.is_skim for block in blocks)
        stated = "width_convention" in (simulation.truth or {})
        check_truth(truth[truth.known], weights[truth.known], generated, convention_stated=stated, is_skim=is_skim)


def check_parts_differ(parts: Mapping[Simulation, Examples]) -> None:
    """The cross-sections of a signal's parts add up, so two parts of the same final states would count them twice."""
    seen: dict[tuple[Any, ...], Simulation] = {}
    for simulation, examples in parts.items():
        for state in examples.final_states:
            if (
                other := seen.setdefault((simulation.alternative, simulation.side, *state), simulation)
            ) is not simulation:
                raise ValueError(
                    f"{simulation} and {other.name!r} both have a truth and hold the same decays, whose cross-section "
                    "would count twice. List all their files in one simulation, or mark one as an alternative. If they "
                    f"cover different regions, say {how_to_trust('truth')}."
                )
