"""A model's density as a function of its physics and nuisance parameters.

The physics parameters are in each ``Density``'s own expansion. A nuisance parameter ν is interpolated between the
densities at three knots, ν₀ and ν₀ ± h. With x = (ν - ν₀)/h,

    f = f₀ + Σ_ν [x (x + 1)/2 (f₊ - f₀) + x (x - 1)/2 (f₋ - f₀)].

The same sum gives dσ/dφ and σ, so their ratio stays normalised. Beyond |x| = 1 the knots move on by two steps.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from wzfit.backend.arrays import Array, maximum
from wzfit.integrate.expansion import Expansion, Window
from wzfit.model.density import Density, flat
from wzfit.model.model import Model
from wzfit.model.shape import RowDensities
from wzfit.physics.parameters import MOST_STEPS, PHYSICS, STEPS
from wzfit.variables.acceptance import Box

Centres = tuple[int, ...]  # These are the nuisance parameters' middle knots, in steps from their nominal values.


@dataclass(frozen=True, eq=False)
class ModelShape:
    """The ``Shape`` of a model in the parameters ``free``, inside its acceptance and ``box``.

    ``seed`` picks other nodes for the events, and ``block`` one independent part of the normalisation: their scatter
    is the numerical error. ``refinement`` multiplies the normalisation's points. ``repeated`` says that many samples
    will be drawn, which makes compiling worth while.
    """

    model: Model
    free: tuple[str, ...] = ()
    box: Box | None = None
    seed: int = 0
    block: int | None = None
    refinement: int = 1
    repeated: bool = False
    _known: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        check_floating(self.free)
        smooth = self.nominal.measurement.is_smooth
        for name in self.nuisances:
            if getattr(self.model, name) is None:
                raise ValueError(f"{name} has no value here, so it cannot vary. Give it one.")
            if STEPS[name].moves_edges and not smooth:
                raise ValueError(
                    f"{name} cannot vary in set 1b unless E_h has a resolution of 1 GeV or more: the density has an "
                    "edge, which moves with it. Give a detector with such a hadronic_energy, or use set 1a."
                )

    @cached_property
    def nuisances(self) -> tuple[str, ...]:
        return tuple(name for name in STEPS if name in self.free)

    @cached_property
    def nominal(self) -> Density:
        return self._inside(self.model.density(self._physics))

    @property
    def expansion(self) -> Expansion:
        return self.nominal.expansion

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self.expansion.names + self.nuisances

    @property
    def limits(self) -> Mapping[str, tuple[float, float]]:
        acceptance = self.nominal.measurement.acceptance
        return dict(zip(acceptance.observables, acceptance.box, strict=True))

    @cached_property
    def n_physics(self) -> int:
        return len(self.expansion.names)

    def model_at(self, values: np.ndarray) -> Model:
        return self.model.changed(**dict(zip(self.names, map(float, values), strict=True)))

    def within(self, box: Box) -> ModelShape:
        """Return the same shape in the part of its acceptance that lies in ``box``."""
        own = tuple(self.limits.values())
        common = tuple((float(max(a[0], b[0])), float(min(a[1], b[1]))) for a, b in zip(box, own, strict=True))
        if common == own:
            return self
        if common not in self._known:
            self._known[common] = replace(self, box=common)
        return self._known[common]

    def at(self, rows: np.ndarray, keep: bool = True) -> RowDensities:
        acceptance = self.nominal.measurement.acceptance.weight(list(rows.T))
        tables: dict[tuple[Window, Centres], list[np.ndarray]] = {}

        def densities(values: np.ndarray) -> np.ndarray:
            key, basis = self._located(values)
            if key not in tables:
                knots = map(self.on_own_nodes, self.knots(key[1]))
                tables[key] = [flat(knot.event_table(rows, key[0], keep)) for knot in knots]
            return acceptance * self.interpolated(values, key[1], [table @ basis for table in tables[key]])

        return densities

    def cross_section(self, values: np.ndarray) -> float:
        key, basis = self._located(values)
        if ("rates", key) not in self._known:
            self._known["rates", key] = np.concatenate([self.rate_table(knot, key[0]) for knot in self.knots(key[1])])
        return float(self.interpolated(values, key[1], self._known["rates", key] @ basis))

    def sample(self, n: int, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Draw events from the exact density at these values, not from its interpolation."""
        return self._varied(self.model_at(values).density()).sample(n, np.zeros(0), random, self.repeated)

    def on_other_nodes(self, **nodes: Any) -> ModelShape:
        """Return the same shape with another ``seed``, ``block`` or ``refinement``."""
        return replace(self, **nodes)

    def on_own_nodes(self, knot: Density) -> Density:
        return replace(knot, seed=self.seed) if self.seed else knot

    def narrow_down(self, rows: np.ndarray, kept: np.ndarray, values: np.ndarray) -> None:
        """Hand the integrals of ``rows`` on to ``rows[kept]``."""
        (window, centres), _ = self._located(values)
        for knot in self.knots(centres):
            knot.narrow_down(rows, kept, window)

    def rate_table(self, knot: Density, window: Window) -> np.ndarray:
        knot = replace(knot, refinement=self.refinement) if self.refinement > 1 else knot
        if self.block is None:
            return flat(knot.rate_table(window))
        blocks = knot.rate_blocks(window)
        return flat(len(blocks) * blocks[self.block, None])

    def centres(self, values: np.ndarray) -> Centres:
        found = []
        for name, value in zip(self.nuisances, values[self.n_physics :], strict=True):
            nominal, step = self._axes[name]
            if not abs(value - nominal) <= (MOST_STEPS + 1) * step:
                raise ValueError(
                    f"{name} = {value:g} is out of range: as a parameter it stays within {MOST_STEPS * step:g} of "
                    f"its first value, {nominal:g}. Give it such limits."
                )
            found.append(self._nearest_centre(name, 2 * math.floor((value - nominal) / (2 * step) + 0.5)))
        return tuple(found)

    def knots(self, centres: Centres) -> list[Density]:
        """The density at the centres, then with each nuisance parameter one step lower and one higher."""
        if ("knots", centres) not in self._known:
            middle = dict(zip(self.nuisances, centres, strict=True))
            points = [middle, *(middle | {name: middle[name] + side} for name in middle for side in (-1, 1))]
            self._known["knots", centres] = [self._varied(self._moved(p).density(self._physics)) for p in points]
        return self._known["knots", centres]

    def interpolated(self, values: Array, centres: Array, at_knots: Sequence[Array]) -> Array:
        """The module's formula, for arrays or tensors."""
        result = floor = at_knots[0]
        for i, (nominal, step) in enumerate(self._axes.values()):
            x = (values[self.n_physics + i] - nominal) / step - centres[i]
            below, above = (at_knots[2 * i + k] - at_knots[0] for k in (1, 2))
            result = result + x * (x + 1) / 2 * above + x * (x - 1) / 2 * below
            floor = floor * (maximum(1 - abs(x), 0.0) / 4)
        # The parabola of a rare event at an edge of phase space can dip below zero, which would wall the fit in.
        return maximum(result, floor) if self.nuisances else result

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what was worked out, so that the same shape always makes the same bytes."""
        names = ("model", "free", "box", "seed", "block", "refinement", "repeated")
        return {name: getattr(self, name) for name in names} | {"_known": {}}

    @cached_property
    def _physics(self) -> tuple[str, ...]:
        return tuple(name for name in self.free if name not in STEPS)

    @cached_property
    def _axes(self) -> dict[str, tuple[float, float]]:
        """The nominal value and the step of each nuisance parameter."""
        nominal = self.model.values(self.nuisances).tolist()
        return {name: (value, STEPS[name].at(value)) for name, value in zip(self.nuisances, nominal, strict=True)}

    def _located(self, values: np.ndarray) -> tuple[tuple[Window, Centres], np.ndarray]:
        """Which tables hold these values, and what to contract them with. Events and rate ask in turn."""
        last = self._known.get("last")
        if last is None or last[0] != values.tobytes():
            physics = values[: self.n_physics]
            window = self.expansion.window(physics)
            last = values.tobytes(), (window, self.centres(values)), self.nominal.basis(physics, window)
            self._known["last"] = last
        return last[1:]

    def _moved(self, steps: Mapping[str, int]) -> Model:
        return self.model.changed(**{name: self._axes[name][0] + k * self._axes[name][1] for name, k in steps.items()})

    def _nearest_centre(self, name: str, wanted: int) -> int:
        """At the end of an option's range, such as a polarisation of -1, the last parabola is continued."""
        if (name, wanted) not in self._known:
            candidates = sorted(range(-MOST_STEPS - 2, MOST_STEPS + 3), key=lambda centre: abs(centre - wanted))
            self._known[name, wanted] = next(c for c in candidates if self._allows(name, (c - 1, c + 1)))
        return self._known[name, wanted]

    def _allows(self, name: str, steps: Iterable[int]) -> bool:
        try:
            for k in steps:
                self._moved({name: k})
        except ValueError:
            return False
        return True

    def _inside(self, density: Density) -> Density:
        return density if self.box is None else density.within(self.box)

    def _varied(self, density: Density) -> Density:
        """Give a density the nominal acceptance, although the range of an energy follows √s."""
        nominal = self.nominal.measurement
        if nominal.accepts_everything:
            return density
        return replace(density, measurement=density.measurement.within(nominal.acceptance.box))


def check_floating(names: Sequence[str], others: Sequence[str] = ()) -> None:
    known = dict.fromkeys([*PHYSICS, *STEPS, *others])
    for name in names:
        if name not in known or names.count(name) > 1:
            raise ValueError(f"Cannot float {name!r}: name each of {', '.join(known)} at most once.")
