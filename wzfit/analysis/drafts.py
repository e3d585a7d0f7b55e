"""Channels and components as a sample describes them, before the parameters of the whole analysis are known."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from wzfit.analysis.simulated_term import SimulatedData
from wzfit.model.dataset import Dataset
from wzfit.model.model import Model
from wzfit.model.shape import Shape
from wzfit.statistics.parameters import Parameter


@dataclass(frozen=True, eq=False)
class ComponentDraft:
    """See ``Component``. ``nominal`` has a value for each of the shape's names.

    ``own_parameters`` are those that it brings along, by its own names for them. One of them may be the ``factor`` on
    its yield.
    """

    name: str
    shape: Shape
    nominal: Sequence[float]
    scale: float = 1.0
    normalised: bool = False
    in_events: bool = False
    own_parameters: Mapping[str, Parameter] = field(default_factory=dict)
    factor: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # beyond which the shape does not hold


@dataclass(frozen=True, eq=False)
class ChannelDraft:
    """See ``Prediction``."""

    name: str
    model: Model
    components: Sequence[ComponentDraft]
    data: Dataset | SimulatedData | None
    settings: dict[str, Any]


def yield_factor(name: str, uncertainty: float | None, floating: bool = False) -> dict[str, Parameter]:
    """The parameter that multiplies a background, if it has one."""
    return {name: Parameter.of(name, "", 1.0, 1.0, uncertainty or math.inf, True)} if uncertainty or floating else {}
