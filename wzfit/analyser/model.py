"""``Model``: every setting of a density in one flat, checked, immutable record."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from wzfit import variables as variable_sets
from wzfit.analyser.density import Density
from wzfit.analyser.expansion import Expansion
from wzfit.physics import electroweak
from wzfit.physics.beams import Beams
from wzfit.physics.couplings import COUPLING_NAMES
from wzfit.physics.final_state import FinalState
from wzfit.physics.process import Process
from wzfit.variables.acceptance import Acceptance, Function, box_of
from wzfit.variables.measurement import Measurement

_PROCESS_OPTIONS = {f.name for f in fields(Process)} - {"final_state", "fixed_couplings", "free_couplings"}


@dataclass(frozen=True)
class Model:
    """The options of ``FourFermionPDF`` with plain numbers for its parameters; docs/options.md explains each.

    ``variables`` and ``cuts`` take the place of the zfit Space.
    """

    final_state: str
    sqrt_s: float
    variables: str | None = None
    cuts: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    m_w: float = electroweak.M_W
    gamma_w: float | None = None
    couplings: Mapping[str, float] = field(default_factory=dict)
    coupling_scheme: str = Process.coupling_scheme
    width_convention: str = Expansion.width_convention
    m_z: float = Process.m_z
    gamma_z: float = Process.gamma_z
    g_f: float = Process.g_f
    alpha_s: float = Process.alpha_s
    diagrams: str = Process.diagrams
    tree_level: bool = Process.tree_level
    isr: bool = Beams.isr
    isr_alpha: float = Beams.isr_alpha
    beam_spread: float = Beams.energy_spread
    polarisation_electron: float = Process.polarisation_electron
    polarisation_positron: float = Process.polarisation_positron
    min_pair_mass: float = Process.min_pair_mass
    max_cos_electron: float = Process.max_cos_electron
    fold: bool = Measurement.fold
    selection: Function | None = None
    efficiency: Function | None = None
    accuracy: float = Expansion.accuracy

    def __post_init__(self) -> None:
        def settle(name: str, value: Any) -> None:
            object.__setattr__(self, name, value)

        settle("final_state", str(FinalState.parse(self.final_state)))
        settle("diagrams", {"all": "all", "cc03": "CC03"}.get(str(self.diagrams).lower(), self.diagrams))
        settle("couplings", {name: _number(name, value) for name, value in self.couplings.items()})
        settle("cuts", dict(self.cuts))
        for name in NUMBERS:
            if name != "gamma_w" or self.gamma_w is not None:
                settle(name, _number(name, getattr(self, name)))
        for name in ("tree_level", "isr", "fold"):
            if getattr(self, name) not in (True, False):
                raise ValueError(f"{name} is True or False, not {getattr(self, name)!r}.")
            settle(name, bool(getattr(self, name)))
        self.expansion(), self.beams  # noqa: B018 - making them checks every number

    @classmethod
    def of(cls, **options: Any) -> Model:
        """Like the constructor, but a coupling may be given by its own name, and an unknown name is explained."""
        couplings = {name: options.pop(name) for name in list(options) if name in COUPLING_NAMES}
        known = [f.name for f in fields(cls)]
        if unknown := [name for name in options if name not in known]:
            raise ValueError(
                f"Unknown option {unknown[0]!r}. The options are {', '.join(known)}; "
                f"the couplings are {', '.join(COUPLING_NAMES)}."
            )
        return cls(**options | {"couplings": {**(options.get("couplings") or {}), **couplings}})

    def changed(self, **options: Any) -> Model:
        """A copy with some options or couplings replaced."""
        return self.of(**vars(self) | options)

    @property
    def beams(self) -> Beams:
        return Beams(self.sqrt_s, self.isr, self.isr_alpha, self.beam_spread)

    def expansion(self, free: Iterable[str] = ()) -> Expansion:
        free = list(free)
        for name in free:
            if name not in ("m_w", "gamma_w", *COUPLING_NAMES) or free.count(name) > 1:
                raise ValueError(
                    f"Cannot float {name!r}: name each of m_w, gamma_w, {', '.join(COUPLING_NAMES)} at most once."
                )
        process = Process(
            FinalState.parse(self.final_state),
            fixed_couplings=tuple((name, value) for name, value in sorted(self.couplings.items()) if name not in free),
            free_couplings=tuple(name for name in COUPLING_NAMES if name in free),
            **{name: getattr(self, name) for name in _PROCESS_OPTIONS},
        )
        gamma_w: Any = "free" if "gamma_w" in free else "standard" if self.gamma_w is None else self.gamma_w
        return Expansion(process, "free" if "m_w" in free else self.m_w, gamma_w, self.width_convention, self.accuracy)

    def density(self, free: Iterable[str] = ()) -> Density:
        """The density as a function of the parameters named in ``free``."""
        expansion = self.expansion(free)
        final_state = expansion.process.final_state
        variables = variable_sets.by_name(self.variables) if self.variables else variable_sets.default_for(final_state)
        box = box_of(variables.limits(self.sqrt_s), self.cuts)
        acceptance = Acceptance(variables.observables, box, self.selection, self.efficiency)
        measurement = Measurement(expansion.process, self.beams, variables, acceptance, self.fold)
        measurement.check_symmetry()
        return Density(measurement, expansion)

    def values(self, names: Iterable[str]) -> np.ndarray:
        """The values of these parameters."""
        width = self.gamma_w or replace(self.expansion(), width_convention="fixed").mass_and_width(self.m_w, None)[1]
        known = {"m_w": self.m_w, "gamma_w": width, **self.couplings}
        return np.array([known.get(name, 0.0) for name in names], dtype=float)

    def describe(self) -> dict[str, Any]:
        """Every setting as JSON can hold it. A function stands as its name."""
        functions = {name: _name_of(value) for name, value in vars(self).items() if callable(value)}
        return vars(self) | functions | {"cuts": {name: list(map(float, cut)) for name, cut in self.cuts.items()}}


NUMBERS = tuple(f.name for f in fields(Model) if str(f.type).startswith("float"))


def model_of(given: Any) -> Model:
    """A ``Model`` itself, or that of a ``FourFermionPDF``."""
    model = getattr(given, "model", given)
    if not isinstance(model, Model):
        raise TypeError(f"Need a wzfit.Model or a FourFermionPDF, not {type(given).__name__}.")
    return model


def _number(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(
            f"{name} must be a number here, not {type(value).__name__}. Only M_W, Γ_W and couplings can float."
        )
    return float(value)


def _name_of(function: Any) -> str:
    return getattr(function, "__qualname__", type(function).__qualname__)
