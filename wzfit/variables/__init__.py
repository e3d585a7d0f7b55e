"""The sets of measured variables. A new set is one new module, listed here."""

from __future__ import annotations

from collections.abc import Iterable

from wzfit.physics.final_state import FinalState
from wzfit.variables.angles import Angles
from wzfit.variables.base import VariableSet
from wzfit.variables.four_jets import FourJets
from wzfit.variables.hadronic_energy import HadronicEnergy
from wzfit.variables.leptonic import Leptonic
from wzfit.variables.semileptonic import Semileptonic

SETS = {variables.name: variables for variables in (Semileptonic(), HadronicEnergy(), FourJets(), Leptonic(), Angles())}
DEFAULTS = (SETS["1a"], SETS["2"], SETS["3"])


def by_name(name: str | int) -> VariableSet:
    if (variables := SETS.get(str(name).lower())) is None:
        raise ValueError(f"Unknown variable set {name!r}: use one of {', '.join(SETS)}.")
    return variables


def by_observables(observables: Iterable[str]) -> VariableSet:
    observables = tuple(observables)
    for variables in SETS.values():
        if sorted(variables.observables) == sorted(observables):
            return variables
    raise ValueError(
        f"The observables {observables} are no variable set. Make the space with wzfit.space(name, sqrt_s)."
    )


def default_for(final_state: FinalState) -> VariableSet:
    """1a for a semileptonic state, 2 for a hadronic and 3 for a leptonic one."""
    for variables in DEFAULTS:
        if variables.roles(final_state) is not None:
            return variables
    needs = "; ".join(f"{variables.name} needs {variables.needs}" for variables in DEFAULTS)
    raise ValueError(f"No variable set applies to '{final_state}': {needs}.")
