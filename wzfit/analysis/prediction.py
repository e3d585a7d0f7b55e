"""What is expected in one channel of a sample: a signal and its backgrounds, each with a density and a yield."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from wzfit.backend.arrays import Array
from wzfit.model.model import Model
from wzfit.model.shape import Shape
from wzfit.simulation.template import Template


@dataclass(frozen=True, eq=False)
class Component:
    """The shape's own parameters are ``offsets + links @ values``, for the values of the whole likelihood.

    Its size is ``scale``, times the values at the positions ``factors``, times the shape's cross-section unless it is
    ``normalised``. That is in pb, or else ``in_events``.
    """

    name: str
    shape: Shape
    links: np.ndarray
    offsets: np.ndarray
    scale: float = 1.0
    factors: tuple[int, ...] = ()
    normalised: bool = False
    in_events: bool = False

    def local(self, values: np.ndarray) -> np.ndarray:
        return self.offsets + self.links @ values

    def size(self, values: Array, rate: Array) -> Array:
        return math.prod((values[i] for i in self.factors), start=self.scale) * (1.0 if self.normalised else rate)


@dataclass(frozen=True, eq=False)
class Prediction:
    """The signal is the first of the ``components``, and ``model`` its physics.

    With a ``luminosity`` the number of events is predicted too. Without, only the components' shares of it are.
    """

    sample: str
    channel: str
    model: Model
    components: tuple[Component, ...]
    luminosity: float | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)  # all beside the model that it depends on, for JSON

    @property
    def limits(self) -> Mapping[str, tuple[float, float]]:
        return self.components[0].shape.limits

    @property
    def label(self) -> str:
        return f"{self.channel} in {self.sample}"

    def model_at(self, values: np.ndarray) -> Model:
        signal = self.components[0]
        return signal.shape.model_at(signal.local(values))

    def rates(self, values: np.ndarray) -> list[float]:
        return [component.shape.cross_section(component.local(values)) for component in self.components]

    def yields(self, values: Array, rates: Sequence[Array], n_events: float) -> list[Array]:
        """The expected events of each component, for numbers or tensors. ``n_events`` stands in for a luminosity."""
        if self.luminosity is None and len(self.components) == 1:
            return [n_events]
        luminosity = self.luminosity or self.luminosity_for(values, rates, n_events)
        pairs = zip(self.components, rates, strict=True)
        return [c.size(values, rate) * (1.0 if c.in_events else luminosity) for c, rate in pairs]

    def luminosity_for(self, values: Array, rates: Sequence[Array], n_events: float) -> Array:
        """The luminosity L, in pb⁻¹, that solves L Σσ + Σn = ``n_events``."""
        sizes = [(c.in_events, c.size(values, rate)) for c, rate in zip(self.components, rates, strict=True)]
        counted, picobarns = (sum(size for kind, size in sizes if kind == wanted) for wanted in (True, False))
        return (n_events - counted) / picobarns

    def draw(self, n: int, values: np.ndarray, n_events: float, random: np.random.Generator) -> np.ndarray:
        """``n`` rows of the mixture that a channel of ``n_events`` has."""
        if len(self.components) == 1:
            return self.components[0].shape.sample(n, self.components[0].local(values), random)
        yields = np.maximum(self.yields(values, self.rates(values), n_events), 0.0)
        counts = zip(self.components, random.multinomial(n, yields / yields.sum()), strict=True)
        return random.permutation(np.concatenate([c.shape.sample(k, c.local(values), random) for c, k in counts]))

    @property
    def template(self) -> Template | None:
        """The density of a channel that a simulation describes, which is then its only component."""
        shape = self.components[0].shape
        return shape if isinstance(shape, Template) else None

    def on_other_nodes(self, **nodes: int) -> Prediction:
        """See ``ModelShape``."""
        return self.with_shapes([component.shape.on_other_nodes(**nodes) for component in self.components])

    def with_shapes(self, shapes: Sequence[Shape]) -> Prediction:
        pairs = zip(self.components, shapes, strict=True)
        return replace(self, components=tuple(replace(component, shape=shape) for component, shape in pairs))
