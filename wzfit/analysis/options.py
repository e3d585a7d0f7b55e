"""Sorts a sample's options by their names: into those of reading, of the selection, of learning and of the model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, InstanceOf

from wzfit.events.reading import Reading
from wzfit.selection import DEFAULT_CUTS
from wzfit.selection.cuts import ALIASES
from wzfit.selection.variations import Variation
from wzfit.storage.settings import Flag, Settings, WholeNumber

_OF_THE_MODEL = (
    "final_state",
    "jet_mass_scale",
    "first_row",
)  # A sample's options of these names are not the reader's.
_OF_BOTH = ("sqrt_s", "machine")


class Learning(Settings):
    """How to learn from a simulation. ``wzfit.learn`` explains each field. None follows a learned file."""

    self_calibration: Flag | None = None
    features: Annotated[tuple[str, ...], BeforeValidator(lambda x: (x,) if isinstance(x, str) else x)] = ()
    variations: tuple[InstanceOf[Variation], ...] = ()
    seed: Annotated[WholeNumber, Field(ge=0)] = 0


@dataclass(frozen=True, eq=False)
class Options:
    """``cuts`` and ``split_by`` are the selection's. ``model`` holds keywords of ``Model``, which checks them."""

    reading: Reading
    cuts: Mapping[str, Any]
    split_by: Any
    learning: Learning
    model: Mapping[str, Any]

    @classmethod
    def of(cls, given: Mapping[str, Any], is_simulated: bool) -> Options:
        """A cut on a category is the selection's. Any other is too with a simulation, and else is the model's."""
        model = dict(given)
        reading = {n: model.pop(n) for n in Reading.model_fields if n in given and n not in _OF_THE_MODEL}
        model |= {name: given[name] for name in _OF_BOTH if name in given and not is_simulated}
        if "read_jet_mass_scale" in model:
            reading["jet_mass_scale"] = model.pop("read_jet_mass_scale")
        only = model.get("final_state")
        if isinstance(only, str) and only.lower().split()[:1] != ["l"] and only not in (*DEFAULT_CUTS, *ALIASES):
            reading["final_state"] = only  # It also says what the events of a table are.
        learning = Learning(**{name: model.pop(name) for name in Learning.model_fields if name in given})
        cuts, split_by = model.pop("cuts", None) or {}, model.pop("split_by", None)
        if not isinstance(cuts, Mapping):
            raise ValueError(f"cuts must be a dict by name, such as {{'cos_l': (-0.9, 0.9)}}; got {cuts!r}.")
        if not is_simulated:
            if learning.features or learning.variations or split_by is not None:
                raise ValueError("features, split_by and variations need a sample with a simulation.")
            acceptance = {name: cut for name, cut in cuts.items() if name not in (*DEFAULT_CUTS, *ALIASES)}
            cuts = {name: cut for name, cut in cuts.items() if name not in acceptance}
            model |= {"cuts": acceptance} if acceptance else {}
        return cls(Reading(**reading), cuts, split_by, learning, model)

    def reads_like(self, other: Options) -> bool:
        """Whether both find the same events in a source."""
        own, theirs = ((o.reading, o.cuts, o.split_by, o.model.get("final_state")) for o in (self, other))
        return own == theirs


def merged(common: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """The ``own`` options hold, also name by name among the cuts and the couplings."""
    nested = [n for n in ("cuts", "couplings") if all(isinstance(side.get(n), Mapping) for side in (common, own))]
    return {**common, **own, **{name: {**common[name], **own[name]} for name in nested}}
