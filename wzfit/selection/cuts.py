"""The default cuts of each category, and a user's changes to them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

Variables = dict[str, np.ndarray]
Function = Callable[[Variables], Any]

Limits = dict[str, tuple[float | None, float | None]]

# The fit without simulation cannot model cuts on the jets' energies, so these remove only the signal's far tails.
_SEMILEPTONIC: Limits = {
    "E_l": (15, None),
    "E_second_lepton": (None, 10),
    "jet_tracks": (6, None),
    "m_jj": (20, None),
    "abs_cos_miss": (None, 0.985),
    "m_lnu": (65, None),
}
# An event goes to the first category whose cuts it passes.
DEFAULT_CUTS: dict[str, Limits] = {
    "e_nu_qq": _SEMILEPTONIC,
    "mu_nu_qq": _SEMILEPTONIC,
    "four_jets": {
        "E_first_lepton": (None, 20),
        "visible_fraction": (0.8, None),
        "pt_miss": (None, 25),
        "E_photon": (None, 25),
        "jet_tracks": (16, None),
        "min_jet_tracks": (1, None),
        "y23": (0.006, None),
        "y34": (0.003, None),
        "pair_mass_distance": (None, 40),
    },
    "tau_nu_qq": {
        "E_second_lepton": (None, 10),
        "jet_tracks": (6, None),
        "lepton_tracks": (1, 5),
        "lepton_jet_angle": (0.35, None),
        "visible_fraction": (0.45, None),
        "pt_miss": (5, None),
        "abs_cos_miss": (None, 0.95),
        "m_miss": (15, None),
        "E_photon": (None, 25),
        "y23": (0.005, None),
        "m_jj": (50, 110),
    },
    "two_leptons": {
        "n_tracks": (None, 2),
        "E_rest": (None, 20),
        "opposite_charges": (1, None),
        "pt_miss": (10, None),
        "m_ll": (12, None),
        "z_distance": (4, None),
    },
}
ALIASES = {"l_nu_qq": ("e_nu_qq", "mu_nu_qq")}


@dataclass(frozen=True)
class Range:
    """Keeps the events with ``lower`` ≤ ``variable`` ≤ ``upper``. None is no limit."""

    variable: str
    lower: float | None
    upper: float | None

    def __call__(self, variables: Variables) -> np.ndarray:
        if self.variable not in variables:
            raise ValueError(f"Cannot cut on {self.variable!r}. The variables are {', '.join(variables)}.")
        if np.isnan(variables[self.variable]).any():
            raise ValueError(f"Cannot cut on {self.variable!r}, which these jets do not give. None removes the cut.")
        lower, upper = -np.inf if self.lower is None else self.lower, np.inf if self.upper is None else self.upper
        return (variables[self.variable] >= lower) & (variables[self.variable] <= upper)

    def __str__(self) -> str:
        if self.upper is None:
            return f"{self.variable} ≥ {self.lower:g}"
        return ("" if self.lower is None else f"{self.lower:g} ≤ ") + f"{self.variable} ≤ {self.upper:g}"

    def describe(self) -> Any:
        return [self.lower, self.upper]


@dataclass(frozen=True)
class UserCut:
    """A user's function of the variables."""

    name: str
    function: Function

    def __call__(self, variables: Variables) -> np.ndarray:
        passed = np.asarray(self.function({name: values.copy() for name, values in variables.items()}))
        n = len(next(iter(variables.values())))
        if passed.dtype != bool or passed.shape != (n,):
            raise ValueError(
                f"The cut {self.name!r} must return true or false for each of {n} events, not {passed.dtype} with "
                f"the shape {passed.shape}."
            )
        return passed

    def __str__(self) -> str:
        return self.name

    def describe(self) -> Any:
        return _name_of(self.function)


Cut = Range | UserCut
Cuts = dict[str, dict[str, Cut]]


def cuts_of(changes: Mapping[str, Any] | None) -> Cuts:
    """The defaults with the changes that ``select`` describes."""
    cuts = {
        category: {name: _cut(name, limits) for name, limits in defaults.items()}
        for category, defaults in DEFAULT_CUTS.items()
    }
    if not isinstance(changes, Mapping | None):
        raise ValueError(
            f"cuts must be a dict by category, such as {{'four_jets': {{'y34': (0.003, None)}}}}; got {changes!r}."
        )
    for key, change in sorted((changes or {}).items(), key=lambda item: item[0] not in ALIASES):
        if key not in DEFAULT_CUTS and key not in ALIASES:
            raise ValueError(f"cuts has the unknown category {key!r}. They are {', '.join([*DEFAULT_CUTS, *ALIASES])}.")
        for category in ALIASES.get(key, (key,)):
            if change is None or change is False:
                cuts.pop(category, None)
            elif callable(change):
                cuts[category] = {"function": UserCut(_name_of(change), change)}
            elif isinstance(change, Mapping):
                cuts[category] = _changed(cuts.get(category, {}), change)
            else:
                raise ValueError(f"The cuts of {key} must be a dict of ranges, a function, or None; got {change!r}.")
    if not cuts:
        raise ValueError("cuts switches every category off.")
    return {category: cuts[category] for category in DEFAULT_CUTS if category in cuts}


def without_track_counts(cuts: Cuts) -> Cuts:
    """Leave out the default cuts on tracks. A user's own stay, to be refused."""
    usual = cuts_of(None)
    return {
        category: {name: cut for name, cut in own.items() if "tracks" not in name or cut != usual[category].get(name)}
        for category, own in cuts.items()
    }


def _changed(cuts: dict[str, Cut], changes: Mapping[str, Any]) -> dict[str, Cut]:
    cuts = dict(cuts)
    for name, change in changes.items():
        if change is not None and change is not False:
            cuts[name] = _cut(name, change)
        elif cuts.pop(name, None) is None:
            raise ValueError(f"There is no cut on {name!r} to remove. There are cuts on {', '.join(cuts)}.")
    return cuts


def _cut(name: str, given: Any) -> Cut:
    if callable(given):
        return UserCut(name, given)
    if not (np.shape(given) == (2,) and all(limit is None or isinstance(limit, Real) for limit in given)):
        raise ValueError(f"The cut on {name} must be a pair (lower, upper), a function, or None; got {given!r}.")
    lower, upper = (default if x is None else float(x) for x, default in zip(given, (-np.inf, np.inf), strict=True))
    if not lower <= upper or (np.isinf(lower) and np.isinf(upper)):
        raise ValueError(
            f"The cut on {name} needs a limit, and the lower one first; got {given!r}. None removes a cut."
        )
    return Range(name, lower if np.isfinite(lower) else None, upper if np.isfinite(upper) else None)


def _name_of(function: Any) -> str:
    return getattr(function, "__qualname__", type(function).__qualname__)
