"""What happens to an event between the beams and its record. A new effect is one new module, listed here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import field, make_dataclass
from typing import Any, get_type_hints

from wzfit import variables as variable_sets
from wzfit.effects.base import Effect
from wzfit.effects.beam_spread import BeamSpread
from wzfit.effects.beamstrahlung import Beamstrahlung
from wzfit.effects.energy_scales import HadronicEnergyScale, LeptonEnergyScale
from wzfit.effects.fsr import FSR
from wzfit.effects.isr import ISR
from wzfit.effects.jet_mass_scale import JetMassScale
from wzfit.effects.one_loop import OneLoop
from wzfit.effects.photons_in_jets import PhotonsInJets
from wzfit.effects.resolution import Resolution
from wzfit.effects.taus import Taus
from wzfit.physics.final_state import FinalState

# In the order in which they act on an event.
EFFECTS: tuple[type[Effect], ...] = (
    BeamSpread,
    Beamstrahlung,
    ISR,
    OneLoop,
    PhotonsInJets,
    FSR,
    Taus,
    Resolution,
    JetMassScale,
    LeptonEnergyScale,
    HadronicEnergyScale,
)

# The base class from which ``Model`` has the options of every effect.
EffectOptions: Any = make_dataclass(
    "EffectOptions",
    [
        (f.name, get_type_hints(effect)[f.name], field(default=f.default))
        for effect in EFFECTS
        for f in effect.option_fields()
    ],
    frozen=True,
    kw_only=True,
)


def effects_of(options: Mapping[str, Any]) -> list[Effect]:
    """Every effect, switched on or not, with its own among ``options``."""
    return [
        effect(**{f.name: options[f.name] for f in effect.option_fields() if f.name in options}) for effect in EFFECTS
    ]


def options_for(
    final_state: FinalState | str | Sequence[int | str], variables: str | None, options: Mapping[str, Any]
) -> dict[str, Any]:
    """``options`` without those that have nothing to act on in this final state and variable set (None: its default).

    >>> options_for("j j j j", "2", {"tau_ratio": 0.176, "max_cos_electron": 0.9, "jet_mass_scale": 1.01})
    {'jet_mass_scale': 1.01}
    """
    state = FinalState.parse(final_state)
    chosen = variable_sets.by_name(variables) if variables else variable_sets.default_for(state)
    idle = [name for effect in effects_of(options) if not effect.applies(state, chosen) for name in effect.options]
    idle += [] if state.has_electron else ["max_cos_electron"]
    return {name: value for name, value in options.items() if name not in idle}
