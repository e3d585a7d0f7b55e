"""Sorts events into categories, and counts where each one went."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from wzfit.selection import hypotheses, variables
from wzfit.selection.category import Category
from wzfit.selection.chunk import Chunk
from wzfit.selection.cuts import Cuts
from wzfit.selection.hypotheses import Hypothesis
from wzfit.selection.objects import Objects
from wzfit.selection.particles import ELECTRON, MUON
from wzfit.selection.truth import Truth

# For each category: how its events are read, the flavour that its lepton must have, and those needs in words.
READINGS: dict[str, tuple[Callable[[Objects], Hypothesis], int | None, str]] = {
    "e_nu_qq": (hypotheses.lepton_and_jets, ELECTRON, "an electron and two jets"),
    "mu_nu_qq": (hypotheses.lepton_and_jets, MUON, "a muon and two jets"),
    "four_jets": (hypotheses.four_jets, None, "four jets"),
    "tau_nu_qq": (hypotheses.tau_and_jets, None, "a tau candidate and two jets"),
    "two_leptons": (hypotheses.two_leptons, None, "two leptons"),
}
NO_CATEGORY = "too few particles for any category"


@dataclass
class CutFlow:
    """``steps`` has, for each category, the number of events left after each cut. ``skipped`` counts each event that
    no category took under its first failed cut, in the category where it failed the fewest."""

    n_read: int = 0
    steps: dict[str, dict[str, int]] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)

    def count(self, category: str, step: str, left: np.ndarray) -> None:
        steps = self.steps.setdefault(category, {})
        steps[step] = steps.get(step, 0) + int(left.sum())

    def __str__(self) -> str:
        rows: list[tuple[str, int | None]] = [("events read", self.n_read)]
        for category, steps in self.steps.items():
            rows += [(category, None), *((f"  {step}", n) for step, n in steps.items())]
        rows.append(("in no category", self.skipped.total()))
        width = max(len(label) for label, _ in rows)
        return "\n".join(
            label if n is None else f"{label:<{width}} {n:>10,} {n / max(self.n_read, 1):>7.1%}" for label, n in rows
        )


def sort_events(
    chunk: Chunk, objects: Objects, truth: Truth, sqrt_s: float, cuts: Cuts, flow: CutFlow
) -> dict[str, Category]:
    """The chunk's events of each category. ``flow`` counts them."""
    n = len(chunk.index)
    common = variables.of_event(objects, sqrt_s)
    free, fewest, reasons = np.ones(n, dtype=bool), np.full(n, np.inf), np.full(n, NO_CATEGORY, dtype=object)
    categories = {}
    for name, own_cuts in cuts.items():
        read, flavour, needs = READINGS[name]
        h = read(objects)
        possible = free & h.possible & (flavour is None or h.flavours[:, 0] == flavour)
        values = common | variables.of_hypothesis(h, objects, sqrt_s)
        missing = variables.missing_momentum(h, sqrt_s)
        candidates = Category(
            chunk.index, chunk.weights, h.leptons, h.charges, h.flavours, h.jets, h.photons, missing, values, truth
        )[possible]
        flow.count(name, "in no category above", free)
        flow.count(name, needs, possible)
        failures, first_failure = np.zeros(len(candidates)), np.empty(len(candidates), dtype=object)
        for cut in own_cuts.values():
            failed = ~cut(candidates.variables)
            first_failure[failed & (failures == 0)] = f"nearest to {name}, but fails {cut}"
            failures += failed
            flow.count(name, str(cut), failures == 0)
        rows = np.flatnonzero(possible)
        nearer = failures < fewest[rows]
        fewest[rows[nearer]], reasons[rows[nearer]] = failures[nearer], first_failure[nearer]
        free[rows[failures == 0]] = False
        categories[name] = candidates[failures == 0]
    flow.n_read += n
    flow.skipped.update(reasons[free].tolist())
    return categories
