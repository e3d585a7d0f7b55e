"""Refuses samples that share events, which a fit would count twice."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping

from wzfit.events import Events
from wzfit.events.repeats import count_shared


def check_distinct(events: Mapping[str, Events]) -> None:
    """The events are given by the names of their samples."""
    for (first, a), (second, b) in itertools.combinations(events.items(), 2):
        if math.isclose(a.sqrt_s, b.sqrt_s, rel_tol=1e-3):
            refuse_shared(first, second, count_shared(a, b))


def refuse_shared(first: str, second: str, n_shared: int) -> None:
    if n_shared:
        raise ValueError(f"The samples {first} and {second} share {n_shared:,} events, which would count twice.")
