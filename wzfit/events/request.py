"""The options of ``read``, checked once."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from numbers import Integral

from wzfit.events.jets import check_mass_scale
from wzfit.physics import machines
from wzfit.physics.final_state import FinalState

TRUSTABLE = ("sqrt_s", "crossing_angle", "electron_beam", "jets", "photons")
MAX_CROSSING_ANGLE = 0.2


@dataclass(frozen=True)
class Request:
    """``read`` explains each field."""

    sqrt_s: float | None
    max_events: int | None
    final_state: FinalState | None
    columns: Mapping[str, str]
    jets: str
    jet_mass_scale: float
    crossing_angle: float | None
    machine: str | None
    electron_beam: str
    ignore_run_card: bool
    trust: Collection[str]
    tree: str | None
    progress: Callable[[int], object]
    first_row: int = 0  # of a ROOT or Parquet file

    def __post_init__(self) -> None:
        if self.jets not in ("auto", "partons"):
            raise ValueError(f"jets must be 'auto' or 'partons'; got {self.jets!r}.")
        if self.max_events is not None and not (isinstance(self.max_events, Integral) and self.max_events > 0):
            raise ValueError(f"max_events must be a positive whole number; got {self.max_events!r}.")
        check_mass_scale(self.jet_mass_scale)
        if not abs(self.assumed_crossing_angle) <= MAX_CROSSING_ANGLE:
            raise ValueError(
                f"crossing_angle is the full angle in radians, at most {MAX_CROSSING_ANGLE} (0.03 at FCC-ee); "
                f"got {self.crossing_angle!r}."
            )
        if self.electron_beam not in ("+z", "-z"):
            raise ValueError(f"electron_beam must be '+z' or '-z'; got {self.electron_beam!r}.")
        if unknown := [name for name in self.trust if name not in TRUSTABLE]:
            raise ValueError(f"trust takes any of {', '.join(TRUSTABLE)}; got {unknown[0]!r}.")

    @property
    def assumed_crossing_angle(self) -> float:
        """For a source that does not show its beams."""
        usual = machines.crossing_angle(self.machine) if self.machine else 0.0
        return usual if self.crossing_angle is None else self.crossing_angle

    @property
    def last_row(self) -> int | None:
        return self.max_events and self.first_row + self.max_events

    @property
    def partons(self) -> bool:
        return self.jets == "partons"


def how_to_trust(name: str) -> str:
    """The way out of a refusal that rests on a statistical test."""
    return f"trust=['{name}'] (--trust {name})"
