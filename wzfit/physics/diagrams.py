"""The ways to join the six fermions of e⁺e⁻ → 4f into three lines.

Particles 0 and 1 are the beams, crossed into an outgoing positron and an outgoing electron.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from wzfit.physics.final_state import ELECTRON, charge, is_quark, partner, w_order
from wzfit.physics.triple_gauge import Current

DIAGRAM_SETS = ("all", "CC03")


class Line(NamedTuple):
    """A fermion line of one chirality: the positions of its outgoing ends, and their flavours as positive ids."""

    fermion: int
    antifermion: int
    fermion_flavour: int
    antifermion_flavour: int
    left: bool

    @property
    def charge(self) -> int:
        """That of the boson which makes this pair."""
        return round(charge(self.fermion_flavour) - charge(self.antifermion_flavour))

    @property
    def ends(self) -> tuple[int, int]:
        return self.fermion, self.antifermion

    @property
    def current(self) -> Current:
        return Current(*self.ends) if self.left else Current(self.antifermion, self.fermion)

    @property
    def joins_the_beams(self) -> bool:
        return set(self.ends) == {0, 1}


class Joining(NamedTuple):
    lines: tuple[Line, ...]
    fermi_sign: int

    @property
    def left_handed(self) -> tuple[bool, ...]:
        """The chirality of each particle's line. Joinings interfere where this agrees."""
        left = {end: line.left for line in self.lines for end in line.ends}
        return tuple(left[i] for i in range(6))

    @property
    def colour_flow(self) -> frozenset[tuple[int, int]]:
        return frozenset(line.ends for line in self.lines if is_quark(line.fermion_flavour))

    @property
    def is_w_pair(self) -> bool:
        """Whether the CC03 diagrams are among those of this joining."""
        return all(line.joins_the_beams or (line.charge != 0 and min(line.ends) > 1) for line in self.lines)


def joinings(flavours: tuple[int, ...]) -> Iterator[Joining]:
    """Every pairing of fermions with antifermions that a γ, Z or W can make, in every chirality."""
    ids = (-ELECTRON, ELECTRON, *flavours)
    fermions = [i for i in range(6) if ids[i] > 0]
    for antifermions in itertools.permutations(i for i in range(6) if ids[i] < 0):
        swaps = sum(a > b for a, b in itertools.combinations(antifermions, 2))
        choices = [list(_lines(f, a, ids[f], -ids[a])) for f, a in zip(fermions, antifermions, strict=True)]
        for lines in itertools.product(*choices):
            yield Joining(lines, (-1) ** swaps)


def _lines(fermion: int, antifermion: int, flavour: int, antiflavour: int) -> Iterator[Line]:
    if antiflavour in (flavour, partner(flavour)):
        yield Line(fermion, antifermion, flavour, antiflavour, left=True)
    if antiflavour == flavour and charge(flavour) != 0:
        yield Line(fermion, antifermion, flavour, antiflavour, left=False)


def check_diagrams(diagrams: str, flavours: tuple[int, ...]) -> None:
    if diagrams not in DIAGRAM_SETS:
        raise ValueError(f"Unknown diagrams {diagrams!r}: use 'all' or 'CC03'.")
    if diagrams == "CC03" and w_order(flavours) is None:
        raise ValueError("No W pair decays to this final state, so it has no CC03 diagrams. Use diagrams='all'.")
