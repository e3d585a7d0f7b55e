"""Weights that move a signal sample from what it was generated with to the physics of the data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.optimize import brentq

from wzfit.model.model import Model
from wzfit.physics.couplings import COUPLING_NAMES
from wzfit.physics.electroweak import to_running_width
from wzfit.physics.parameters import PEAK
from wzfit.physics.process import Process
from wzfit.physics.smeft import MOVING_THE_WIDTH
from wzfit.selection.truth import Truth
from wzfit.simulation import matrix_element
from wzfit.simulation.series import Series

# The options of Model on which the rate at given momenta depends. The simulation itself stands for all others.
PHYSICS_OPTIONS = (
    *PEAK,
    "width_convention",
    "one_loop",
    "fixed_branching",
    "couplings",
    *COUPLING_NAMES,
    *(
        f.name
        for f in fields(Process)
        if f.name in Model.__dataclass_fields__ and f.name not in ("final_state", "min_pair_mass", "max_cos_electron")
    ),
)
LEAST_SHARE = 1 / 3  # of its effective number of events, which a reweighted sample must keep
_SMOOTH_ORDERS = (5, 3)  # for the rate without its propagators


@dataclass(frozen=True)
class Physics:
    """The models of a signal sample and of the data, and as the ``reference`` that of the first signal sample."""

    generated: Model
    data: Model
    reference: Model

    @classmethod
    def of(
        cls, truth: Mapping[str, Any], sqrt_s: float, options: Mapping[str, Any], reference: Model | None = None
    ) -> Physics:
        """Unless ``truth`` says otherwise, a sample has no polarisation, loops, running width or couplings."""
        for where, given in ("a simulation's truth", truth), ("a fit with simulation", options):
            if unknown := [name for name in given if name not in PHYSICS_OPTIONS]:
                allowed = ", ".join(name for name in PHYSICS_OPTIONS if name not in COUPLING_NAMES)
                raise ValueError(
                    f"{unknown[0]!r} is no option of {where}: the simulated events stand for the beams, the detector "
                    f"and the cuts. The options are {allowed}."
                )
        base = {"final_state": matrix_element.W_PAIR, "sqrt_s": sqrt_s, "diagrams": truth.get("diagrams", "CC03")}
        data = Model.of(**base | dict(options))
        unstated: dict[str, Any] = {
            "gamma_w": None,
            "couplings": {},
            "coupling_order": "quadratic",
            "tree_level": not truth.get("one_loop"),
            "one_loop": None,
            "width_convention": "fixed",
            "polarisation_electron": 0.0,
            "polarisation_positron": 0.0,
        }
        generated = data.changed(**unstated | dict(truth) | {"fixed_branching": data.fixed_branching})
        if moving := [name for name, value in generated.couplings.items() if value and name in MOVING_THE_WIDTH]:
            raise ValueError(
                f"A sample that was generated with {moving[0]} = {generated.couplings[moving[0]]:g} cannot be "
                "reweighted, because generators differ in how the W's width and decays follow it. Generate with 0."
            )
        if generated.diagrams != data.diagrams:
            raise ValueError(
                f"The signal was generated with diagrams={generated.diagrams!r}, and reweighting cannot turn that into "
                f"{data.diagrams!r}. Leave diagrams out of the fit, and give the other processes as backgrounds."
            )
        return cls(generated, data, reference or generated)

    def centre(self, names: Sequence[str]) -> tuple[float, ...]:
        """The reference's values of these parameters, in the data's convention for the width."""
        peak = matrix_element.peak_of(self.reference)
        if self.data.width_convention == "running":
            peak = to_running_width(*peak)
        known = dict(zip(PEAK, map(float, peak), strict=True))
        return tuple(known.get(name, self.reference.couplings.get(name, 0.0)) for name in names)

    def at(self, values: Mapping[str, float]) -> Model:
        """The data's model at a mass and width.

        Data at tree level come from a generator, so a width that is not given is the simulation's, scaled by M_W³.
        """
        model = self.data.changed(**{name: values[name] for name in PEAK if name in values})
        if model.gamma_w is None and model.tree_level:
            m_w, gamma_w = self.centre(PEAK)
            return model.changed(gamma_w=gamma_w * (model.m_w / m_w) ** 3)
        return model


class EventWeights:
    """The weight of each event in pb: its own ``weights``, times the data's rate over the generated one."""

    def __init__(self, physics: Physics, series: Series, truth: Truth, weights: np.ndarray) -> None:
        self.series, self.generated_weights, self._physics, self._ids = series, weights, physics, truth.ids
        self._fermions = matrix_element.in_collision_frame(truth.momenta)
        self._isr_scores = matrix_element.isr_scores(physics.data, truth.momenta)
        generated = matrix_element.rates(physics.generated, (), self._ids, self._fermions, self._isr_scores)[:, 0]
        if impossible := np.count_nonzero(~(np.isfinite(generated) & (generated > 0))):
            raise ValueError(
                f"{impossible:,} signal events have true fermions whose matrix element is zero or infinite, so they "
                "cannot be reweighted. Check the truth, and generate no fermion pair lighter than 0.1 GeV."
            )
        self._per_rate = weights / generated
        is_moved = not MOVING_THE_WIDTH.isdisjoint([*series.couplings, *physics.data.couplings])
        self._width_follows = is_moved and physics.data.gamma_w is None and "gamma_w" not in series.names
        # An insertion in a propagator varies as fast as the peak does.
        self._smooth = series if self._width_follows else replace(series, orders=_SMOOTH_ORDERS)
        numerators = [self._exactly(node) / self._propagators(node) for node in self._smooth.nodes()]
        self._numerators = self._smooth.through(np.array(numerators))

    def by_monomial(self, values: Mapping[str, float]) -> np.ndarray:
        """(events, monomials of the couplings), at the mass and width of ``values``."""
        return np.tensordot(self._smooth.polynomials(values), self._numerators, 1) * self._propagators(values)

    def weights(self, **changes: float) -> np.ndarray:
        """At the centre of the series, but for ``changes``."""
        values = self.series.central | changes
        return self.by_monomial(values) @ self.series.monomials(values)

    def slope(self, name: str) -> np.ndarray:
        """∂w/∂θ at the centre."""
        centre, step = self.series.central[name], 1e-3
        return (self.weights(**{name: centre + step}) - self.weights(**{name: centre - step})) / (2 * step)

    def curvature(self, coupling: str) -> np.ndarray:
        """The coefficient of a coupling's square in w."""
        centre = self.series.central[coupling]
        return (self.weights(**{coupling: centre + 1}) + self.weights(**{coupling: centre - 1})) / 2 - self.weights()

    def stretched(self, factor: np.ndarray) -> np.ndarray:
        """The central weights once √s and every momentum are ``factor`` times as large. Phase space goes as factor⁴."""
        central = self.series.central
        return factor**4 * (self._exactly(central, factor[:, None, None]) @ self.series.monomials(central))

    def _exactly(self, values: Mapping[str, float], factor: np.ndarray | float = 1.0) -> np.ndarray:
        model, fermions = self._physics.at(values), factor * self._fermions
        rates = matrix_element.rates(
            model, self.series.couplings, self._ids, fermions, self._isr_scores, width_follows=self._width_follows
        )
        return self._per_rate[:, None] * rates

    def _propagators(self, values: Mapping[str, float]) -> np.ndarray:
        return matrix_element.propagators(self._physics.at(values), self._fermions)[:, None]


def physics_options(model: Model, without: Sequence[str] = ()) -> dict[str, Any]:
    """The options of a model that bear on reweighting."""
    options = {name: getattr(model, name) for name in PHYSICS_OPTIONS if name not in (*COUPLING_NAMES, *without)}
    if model.coupling_order == Process.coupling_order:  # Files that were learned without this option stay valid.
        options.pop("coupling_order", None)
    return options | {"couplings": {k: v for k, v in model.couplings.items() if v and k not in without}}


def effective_events(weights: np.ndarray) -> float:
    """(Σw)²/Σw² (Kish): the number of unweighted events that are as precise."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def reweighting_ranges(parts: Sequence[EventWeights]) -> dict[str, tuple[float, float]]:
    """How far each parameter can move from the centre before the sample keeps only ``LEAST_SHARE`` of its events."""
    series = parts[0].series
    generated = effective_events(np.concatenate([part.generated_weights for part in parts]))

    def share(**changes: float) -> float:
        return effective_events(np.concatenate([part.weights(**changes) for part in parts])) / generated

    def end(name: str, furthest: float) -> float:
        centre, inside = series.central[name], series.central[name]
        for value in centre + (furthest - centre) * np.geomspace(1e-6 if name in series.couplings else 0.5, 1, 21):
            if share(**{name: value}) < LEAST_SHARE:
                return float(brentq(lambda x: share(**{name: x}) - LEAST_SHARE, inside, value, rtol=1e-4))
            inside = value
        return furthest

    if not share() >= LEAST_SHARE:
        raise ValueError(
            f"Reweighted to the mass, width, couplings and polarisations of the fit, the signal keeps {share():.0%} of "
            f"its statistical power, and needs {LEAST_SHARE:.0%}. Check its truth, or simulate closer to the data."
        )
    return {name: (end(name, series.reach(name)[0]), end(name, series.reach(name)[1])) for name in series.names}
