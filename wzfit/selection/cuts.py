"""The default cuts of each category, and a user's changes to them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from wzfit.selection.candidates import variable_names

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


class MissingVariableError(ValueError):
    """A cut needs a variable that the events do not have."""


class _Copies(dict[str, np.ndarray]):
    """The variables as a user's function gets them, which may change them without harm."""

    def __missing__(self, name: str) -> np.ndarray:
        raise MissingVariableError(f"Cannot cut on {name!r}. The variables are {', '.join(self)}.")


def is_text(values: np.ndarray) -> bool:
    return values.dtype.kind == "U"


@dataclass(frozen=True)
class Range:
    """Keeps the events with ``lower`` ≤ ``variable`` ≤ ``upper``. None is no limit."""

    variable: str
    lower: float | None
    upper: float | None

    def __call__(self, variables: Variables) -> np.ndarray:
        values = _Copies(variables)[self.variable]
        if is_text(values):
            raise ValueError(f"{self.variable!r} holds text, so its cut must be the string or strings to keep.")
        if np.isnan(values).any():
            raise ValueError(
                f"Cannot cut on {self.variable!r}, which these jets do not give, or which is NaN in some events. "
                "None removes the cut, and a function can say what becomes of NaN."
            )
        lower, upper = -np.inf if self.lower is None else self.lower, np.inf if self.upper is None else self.upper
        return (values >= lower) & (values <= upper)

    def __str__(self) -> str:
        if self.upper is None:
            return f"{self.variable} ≥ {self.lower:g}"
        return ("" if self.lower is None else f"{self.lower:g} ≤ ") + f"{self.variable} ≤ {self.upper:g}"

    def describe(self) -> list[float | None]:
        return [self.lower, self.upper]


@dataclass(frozen=True)
class OneOf:
    """Keeps the events whose column of text has one of the ``allowed`` values."""

    variable: str
    allowed: tuple[str, ...]

    def __call__(self, variables: Variables) -> np.ndarray:
        values = _Copies(variables)[self.variable]
        if len(values) and not is_text(values):
            raise ValueError(f"The cut on {self.variable} must be a pair (lower, upper), since it holds numbers.")
        return np.isin(values.astype(str), self.allowed)

    def __str__(self) -> str:
        return f"{self.variable} = {' or '.join(self.allowed)}"

    def describe(self) -> dict[str, list[str]]:
        return {"one_of": list(self.allowed)}


@dataclass(frozen=True)
class UserCut:
    """A user's function of the variables. One that ``is_general`` passes the categories that lack its variables."""

    name: str
    function: Function
    is_general: bool = False

    def __call__(self, variables: Variables) -> np.ndarray:
        n = len(next(iter(variables.values())))
        try:
            passed = np.asarray(self.function(_Copies({name: values.copy() for name, values in variables.items()})))
        except MissingVariableError:
            if self.is_general:
                return np.ones(n, dtype=bool)
            raise
        if passed.dtype != bool or passed.shape != (n,):
            raise ValueError(
                f"The cut {self.name!r} must return true or false for each of {n} events, not {passed.dtype} with "
                f"the shape {passed.shape}."
            )
        return passed

    def check_applies(self, categories: Collection[Variables]) -> None:
        """Refuse a general cut for which none of the categories has all the variables."""
        errors = []
        for variables in categories:
            try:
                replace(self, is_general=False)(variables)
            except MissingVariableError as error:
                errors.append(error)
            else:
                return
        raise ValueError(f"No category has all that the cut {self.name!r} needs. {errors[0]}")

    def __str__(self) -> str:
        return self.name

    def describe(self) -> str:
        return _name_of(self.function)


Cut = Range | OneOf | UserCut
Cuts = dict[str, dict[str, Cut]]


def default_cuts() -> Cuts:
    return {kind: {name: _cut(name, limits) for name, limits in own.items()} for kind, own in DEFAULT_CUTS.items()}


def cuts_of(changes: Mapping[str, Any] | None, defaults: Cuts | None = None) -> Cuts:
    """The ``defaults``, or else the default cuts, with the changes that ``select`` describes.

    Cuts on a variable alone come first, then those of an alias, then those of one category, so the most specific wins.
    """
    if not isinstance(changes, Mapping | None):
        raise ValueError(
            "cuts must be a dict by category or by variable, such as {'four_jets': {'y34': (0.003, None)}} or "
            f"{{'m_jj': (60, 100)}}; got {changes!r}."
        )
    cuts = dict(default_cuts() if defaults is None else defaults)
    changes = changes or {}
    general = {key: change for key, change in changes.items() if key not in DEFAULT_CUTS and key not in ALIASES}
    for name, change in general.items():
        cuts = _with_general_cut(cuts, name, change)
    for key in (key for key in (*ALIASES, *DEFAULT_CUTS) if key in changes):
        change = changes[key]
        for kind in ALIASES.get(key, (key,)):
            if _is_off(change):
                cuts.pop(kind, None)
            elif callable(change):
                kept = {name: cut for name, cut in cuts.get(kind, {}).items() if name in general}
                cuts[kind] = kept | {"function": UserCut(_name_of(change), change)}
            elif isinstance(change, Mapping):
                cuts[kind] = _changed(cuts.get(kind, {}), change, DEFAULT_CUTS[kind])
            else:
                raise ValueError(f"The cuts of {key} must be a dict of ranges, a function, or None; got {change!r}.")
    if not cuts:
        raise ValueError("cuts switches every category off.")
    return {kind: cuts[kind] for kind in DEFAULT_CUTS if kind in cuts}


def without_track_counts(cuts: Cuts) -> Cuts:
    """Leave out the default cuts on tracks. A user's own stay, to be refused."""
    usual = default_cuts()
    return {
        kind: {name: cut for name, cut in own.items() if "tracks" not in name or cut != usual[kind].get(name)}
        for kind, own in cuts.items()
    }


def _with_general_cut(cuts: Cuts, name: str, change: Any) -> Cuts:
    """A cut on a variable goes to each category that has it, and a cut on a column of the source goes to all."""
    if isinstance(change, Mapping) or (_is_off(change) and not any(name in own for own in DEFAULT_CUTS.values())):
        raise ValueError(
            f"cuts has the unknown category {name!r}. They are {', '.join([*DEFAULT_CUTS, *ALIASES])}. Any other key "
            "must be a variable or a column, with its range."
        )
    if _is_off(change):
        return {kind: {key: cut for key, cut in own.items() if key != name} for kind, own in cuts.items()}
    cut = UserCut(name, change, is_general=True) if callable(change) else _cut(name, change)
    kinds = [kind for kind, names in variable_names().items() if name in names] or list(cuts)
    return {kind: own | {name: cut} if kind in kinds else own for kind, own in cuts.items()}


def _changed(cuts: dict[str, Cut], changes: Mapping[str, Any], usual: Collection[str]) -> dict[str, Cut]:
    cuts = dict(cuts)
    for name, change in changes.items():
        if not _is_off(change):
            cuts[name] = _cut(name, change)
        elif cuts.pop(name, None) is None and name not in usual:
            raise ValueError(f"There is no cut on {name!r} to remove. There are cuts on {', '.join(cuts)}.")
    return cuts


def _is_off(given: Any) -> bool:
    """TOML has no None, and writes false in its place."""
    return given is None or given is False or given is np.False_


def _cut(name: str, given: Any) -> Cut:
    if callable(given):
        return UserCut(name, given)
    parts = [given] if isinstance(given, str) else list(given) if isinstance(given, list | tuple | np.ndarray) else []
    if parts and all(isinstance(part, str) for part in parts):
        return OneOf(name, tuple(sorted(map(str, set(parts)))))
    if len(parts) != 2 or not all(_is_off(x) or (isinstance(x, Real) and x is not True) for x in parts):
        raise ValueError(
            f"The cut on {name} must be a pair (lower, upper) of numbers, a function, or None; got {given!r}. In a "
            "pair, None or false is no limit."
        )
    lower, upper = (default if _is_off(x) else float(x) for x, default in zip(parts, (-np.inf, np.inf), strict=True))
    if not lower <= upper or (np.isinf(lower) and np.isinf(upper)):
        raise ValueError(
            f"The cut on {name} needs a limit, and the lower one first; got {given!r}. None removes a cut."
        )
    return Range(name, lower if np.isfinite(lower) else None, upper if np.isfinite(upper) else None)


def _name_of(function: Function) -> str:
    return getattr(function, "__qualname__", type(function).__qualname__)
