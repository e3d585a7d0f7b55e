"""``Simulation``: simulated events as the user describes them."""

from __future__ import annotations

import math
import numbers
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any


@dataclass(frozen=True, eq=False)
class Simulation:
    """Simulated events of one process, after the detector.

    ``files`` is a path, several, or anything else that ``wzfit.select`` reads. ``cross_section`` is that of all these
    events in pb, before any selection. ``truth`` marks the signal, and says what it was generated with: ``m_w``, and
    any of ``gamma_w``, couplings, ``width_convention``, ``diagrams`` and ``tree_level``. ``uncertainty`` is the
    relative error of the cross-section. ``name`` labels it in results; the default is "signal", or the first file's.

    ``alternative`` names a systematic, such as "colour reconnection". Such a simulation enters only that systematic,
    where it takes the place of the signal or, without ``truth``, of the background that has its ``name``. Two of them
    can be a pair, whose ``side`` is "up" and "down".

    ``sum_of_weights`` is that of all the events that were generated, where the files hold only some of them. A signal
    may come in several parts, such as one for each decay, each with its ``cross_section``.

    >>> Simulation("qq_240.root", cross_section=52.15, uncertainty=0.05).name
    'qq_240'
    """

    files: Any
    cross_section: float = None  # type: ignore[assignment]  # so that a missing one is explained
    truth: Mapping[str, Any] | None = None
    uncertainty: float | None = None
    name: str = None  # type: ignore[assignment]
    alternative: str | None = None
    sum_of_weights: float | None = None
    side: str = "up"

    def __post_init__(self) -> None:
        if isinstance(self.files, str | os.PathLike):
            object.__setattr__(self, "files", [self.files])
        if isinstance(self.files, list | tuple) and not self.files:
            raise ValueError("A simulation needs at least one file.")
        if self.name is None:
            default = Path(self.paths[0]).stem if self.paths else "background"
            object.__setattr__(self, "name", "signal" if self.is_signal else default)
        if not _is_positive(self.cross_section):
            given = "no cross_section" if self.cross_section is None else f"cross_section = {self.cross_section!r}"
            raise ValueError(f"{self} has {given}. Give that of all its events, before any selection, in pb.")
        if self.is_signal and not (isinstance(self.truth, Mapping) and "m_w" in self.truth):
            raise ValueError(
                f"{self} has truth = {self.truth!r}. Say what it was generated with, m_w at least, as in "
                "{m_w = 80.358, gamma_w = 2.0843}; or leave truth out if it is a background."
            )
        if self.uncertainty is not None and not (_is_positive(self.uncertainty) and self.uncertainty <= 1):
            raise ValueError(f"{self} has uncertainty = {self.uncertainty!r}. Give a fraction, such as 0.05 for 5%.")
        if self.sum_of_weights is not None and not _is_positive(self.sum_of_weights):
            raise ValueError(f"{self} has sum_of_weights = {self.sum_of_weights!r}. Give a positive number.")
        if self.side not in (("up", "down") if self.alternative else ("up",)):
            raise ValueError(f"{self} has side = {self.side!r}. Only an alternative has a side, 'up' or 'down'.")

    def __str__(self) -> str:
        return f"The simulation {self.name!r}" + (f" of {self.alternative!r}" if self.alternative else "")

    @property
    def is_signal(self) -> bool:
        return self.truth is not None

    @property
    def paths(self) -> list[Path]:
        """Empty for events that are in memory."""
        on_disk = isinstance(self.files, Sequence) and all(isinstance(f, str | os.PathLike) for f in self.files)
        return [Path(file) for file in self.files] if on_disk else []


def in_order(simulations: Sequence[Simulation]) -> list[Simulation]:
    """The signal, the backgrounds, then the alternatives. Refuses a set that does not describe one sample."""
    if wrong := [s for s in simulations if not isinstance(s, Simulation)]:
        raise TypeError(f"Need a list of wzfit.Simulation, not one that holds a {type(wrong[0]).__name__}.")
    nominal = sorted((s for s in simulations if not s.alternative), key=lambda s: not s.is_signal)
    if not (nominal and nominal[0].is_signal):
        raise ValueError("0 simulations have a truth, and the signal needs one, because it is reweighted.")
    backgrounds = [s.name for s in nominal if not s.is_signal]
    alternatives = [s for s in simulations if s.alternative]
    for simulation in alternatives:
        if not simulation.is_signal and simulation.name not in backgrounds:
            raise ValueError(
                f"{simulation} replaces nothing. Give it a truth to replace the signal, or the name of a background: "
                f"{', '.join(backgrounds) or 'there is none'}."
            )
    ordered, n_parts = [], Counter[tuple[str | None, str]]()
    for s in nominal + alternatives:
        if s.is_signal:
            n_parts[s.alternative, s.side] += 1
        number = n_parts[s.alternative, s.side]
        ordered.append(replace(s, name=f"signal {number}") if s.is_signal and s.name == "signal" and number > 1 else s)
    if twice := [key for key, n in Counter((s.alternative, s.side, s.name) for s in ordered).items() if n > 1]:
        raise ValueError(f"Two simulations are called {twice[0][2]!r}. Give each its own name.")
    if lone := {s.alternative for s in alternatives} - {s.alternative for s in alternatives if s.side == "up"}:
        raise ValueError(f"The alternative {lone.pop()!r} has only the side 'down'. Leave side out, or add the other.")
    return ordered


def _is_positive(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and 0 < float(value) < math.inf
