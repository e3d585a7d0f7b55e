"""The options that say how to read a source, checked once."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, InstanceOf, model_validator

from wzfit.events.jets import check_mass_scale
from wzfit.physics import machines
from wzfit.physics.final_state import FinalState
from wzfit.storage.settings import Flag, Number, Settings, WholeNumber

TRUSTABLE = ("sqrt_s", "crossing_angle", "electron_beam", "jets", "photons", "cuts", "truth")
MAX_CROSSING_ANGLE = 0.2


def _final_state(given: Any) -> FinalState | None:
    return None if given is None else FinalState.parse(given)


def _names(given: Any) -> Any:
    return (given,) if isinstance(given, str) else given


def _no_progress(n_events: int) -> None:
    pass


class Reading(Settings):
    """How to read a source. ``wzfit.read`` and ``wzfit.select`` explain each field."""

    sqrt_s: Number | None = None
    max_events: WholeNumber | None = None
    final_state: Annotated[InstanceOf[FinalState] | None, BeforeValidator(_final_state)] = None
    columns: Annotated[Mapping[str, str], BeforeValidator(lambda given: given or {})] = {}
    collections: Annotated[Mapping[str, str | None], BeforeValidator(lambda given: given or {})] = {}
    jets: str = "auto"
    jet_mass_scale: Number = 1.0
    crossing_angle: Number | None = None
    machine: str | None = None
    electron_beam: Literal["+z", "-z"] = "+z"
    ignore_run_card: Flag = False
    trust: Annotated[tuple[str, ...], BeforeValidator(_names)] = ()
    tree: str | None = None
    progress: Annotated[Callable[[int], object], BeforeValidator(lambda given: given or _no_progress)] = _no_progress
    first_row: int = 0  # Only ROOT and Parquet files can be read from a later row on.

    @model_validator(mode="after")
    def _check(self) -> Reading:
        if self.jets not in ("auto", "partons"):
            raise ValueError(f"jets must be 'auto' or 'partons'; got {self.jets!r}.")
        if self.max_events is not None and self.max_events <= 0:
            raise ValueError(f"max_events must be a positive whole number; got {self.max_events!r}.")
        check_mass_scale(self.jet_mass_scale)
        if not abs(self.assumed_crossing_angle) <= MAX_CROSSING_ANGLE:
            raise ValueError(
                f"crossing_angle is the full angle in radians, at most {MAX_CROSSING_ANGLE} (0.03 at FCC-ee); "
                f"got {self.crossing_angle!r}."
            )
        if unknown := [name for name in self.trust if name not in TRUSTABLE]:
            raise ValueError(f"trust takes any of {', '.join(TRUSTABLE)}; got {unknown[0]!r}.")
        return self

    @property
    def assumed_crossing_angle(self) -> float:
        """The crossing angle of a source that does not show its beams."""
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
