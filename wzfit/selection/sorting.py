"""Sorts events into categories, and counts where each one went."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from wzfit.selection.block import Block
from wzfit.selection.candidates import Candidates
from wzfit.selection.category import Category
from wzfit.selection.cuts import Cuts

NO_CATEGORY = "too few particles for any category"


@dataclass(frozen=True)
class CutFlow:
    """Counts of events, which add with ``+``.

    Attributes:
        n_read: all the events.
        steps: for each category, the number of events left after each cut.
        skipped: the events in no category, each under its first failed cut in the category where it failed the fewest.
    """

    n_read: int = 0
    steps: dict[str, dict[str, int]] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: CutFlow) -> CutFlow:
        steps = {}
        for kind in self.steps | other.steps:
            own, others = self.steps.get(kind, {}), other.steps.get(kind, {})
            steps[kind] = {step: own.get(step, 0) + others.get(step, 0) for step in own | others}
        return CutFlow(self.n_read + other.n_read, steps, self.skipped + other.skipped)

    def __str__(self) -> str:
        rows: list[tuple[str, int | None]] = [("events read", self.n_read)]
        for category, steps in self.steps.items():
            rows += [(category, None), *((f"  {step}", n) for step, n in steps.items())]
        rows.append(("in no category", self.skipped.total()))
        width = max(len(label) for label, _ in rows)
        return "\n".join(
            label if n is None else f"{label:<{width}} {n:>10,} {n / max(self.n_read, 1):>7.1%}" for label, n in rows
        )


@dataclass(frozen=True, eq=False)
class Sorted:
    """What a selection makes of one block.

    Attributes:
        channels: the selected events, by the name of their category or of their part of a split category.
        cut_flow: where each event went.
        near: for each event of the block, whether it is selected or fails just one cut.
    """

    channels: dict[str, Category]
    cut_flow: CutFlow
    near: np.ndarray


def sort_events(block: Block, cuts: Cuts, defaults: Cuts) -> Sorted:
    """Each event goes to the first category whose ``cuts`` it passes.

    An event that passes a category's ``defaults`` is offered to no later category. So an electron that fails a
    tightened cut, or whose category is switched off, does not become a tau.
    """
    n, candidates = len(block), Candidates(block)
    free, fewest_failures = np.ones(n, dtype=bool), np.full(n, np.inf)
    reasons, reason_of = [NO_CATEGORY], np.zeros(n, dtype=int)
    categories, steps = {}, {}
    for kind, usual in defaults.items():
        rows, events = candidates.of(kind, free)
        claimed = np.ones(len(rows), dtype=bool)
        if cuts.get(kind) != usual:
            for cut in usual.values():
                claimed &= cut(events.variables)
        if kind not in cuts:
            reasons.append(f"{kind}, which is switched off")
            reason_of[rows[claimed]], free[rows[claimed]] = len(reasons) - 1, False
            continue
        steps[kind] = {"in no category above": int(free.sum()), candidates.kinds[kind].needs: len(rows)}
        failures, first_failure = np.zeros(len(rows), dtype=int), np.zeros(len(rows), dtype=int)
        for cut in cuts[kind].values():
            failed = ~cut(events.variables)
            reasons.append(f"nearest to {kind}, but fails {cut}")
            first_failure[failed & (failures == 0)] = len(reasons) - 1
            failures += failed
            steps[kind][str(cut)] = int(np.sum(failures == 0))
        passed, nearer = failures == 0, failures < fewest_failures[rows]
        fewest_failures[rows[nearer]], reason_of[rows[nearer]] = failures[nearer], first_failure[nearer]
        free[rows[passed if cuts[kind] == usual else passed | claimed]] = False
        categories[kind] = events[passed]
    skipped = Counter(block.skipped)
    for reason, count in enumerate(np.bincount(reason_of[fewest_failures > 0]).tolist()):
        skipped[reasons[reason]] += count
    return Sorted(categories, CutFlow(n + block.skipped.total(), steps, +skipped), fewest_failures <= 1)
