"""Recognises a table's columns by their names."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from wzfit.events.raw import refuse
from wzfit.events.readers.source_table import SourceTable

Key = tuple[str, str]  # This is (object, component). The object is "" for what belongs to the whole event.

_LEPTON = ("lep", "lepton", "l", "mu", "muon", "el", "ele", "electron")
OBJECTS = {
    **{f"lep{k}": tuple(f"{name}{k}" for name in _LEPTON) for k in ("", 1, 2)},
    **{f"nu{k}": (f"nu{k}", f"neutrino{k}") for k in ("", 1, 2)},
    **{f"jet{k}": (f"jet{k}", f"j{k}") for k in range(6)},  # A fifth jet must be noticed to be refused.
    **{f"q{k}": (f"q{k}", f"quark{k}") for k in ("", 1, 2, 3, 4)},
    "qbar": ("qbar", "antiquark"),
}
COMPONENTS = {
    **{name: (name,) for name in ("px", "py", "pz", "pt", "p", "eta", "theta", "phi")},
    "cos": ("cos", "costheta"),
    "e": ("e", "energy"),
    "m": ("m", "mass"),
    "pdg": ("pdg", "pdgid", "pid", "id"),
    "charge": ("charge", "q"),
}
ANGLES = ("cos_theta", "cos_1", "phi_1", "cos_2", "phi_2")
WEIGHT_NAMES = (
    "weight", "weights", "wgt", "eventweight", "evtweight", "evweight", "eventwgt", "evtwgt", "eventheaderweight",
    "genweight", "mcweight", "mceventweight", "weightmc", "nominalweight", "weightnominal",
)  # fmt: skip
_EVENT = {
    **{name: (name.replace("_", "").lower(),) for name in (*ANGLES, "E_h")},
    "weight": WEIGHT_NAMES,
    "sqrt_s": ("sqrts", "ecm"),
}
_OBJECT_NAMES = {alias: name for name, aliases in OBJECTS.items() for alias in aliases}
_COMPONENT_NAMES = {alias: name for name, aliases in COMPONENTS.items() for alias in aliases}
_KEYS = {
    (b + a if component_first else a + b): (particle, component)
    for component_first in (False, True)  # The later order wins, so "elep" is E_lep and not ele_p.
    for a, particle in _OBJECT_NAMES.items()
    for b, component in _COMPONENT_NAMES.items()
} | {alias: ("", name) for name, aliases in _EVENT.items() for alias in aliases}


def simplified(name: str) -> str:
    """The name without letter case, punctuation or a unit in brackets."""
    return re.sub(r"[\W_]", "", re.sub(r"[\[(]\s*(?:[gm]ev[^\])]*|rad\w*|deg\w*|°)\s*[\])]", "", name.lower()))


def is_recognised(name: str) -> bool:
    """Whether a column of this name is understood without a mapping."""
    return simplified(name) in _KEYS


class Columns:
    """A table's columns by wzfit's names. ``mapping`` renames single columns or whole objects."""

    def __init__(self, table: SourceTable, mapping: Mapping[str, str]) -> None:
        self._table = table
        self.n_rows: int | None = None
        mapped: dict[Key, list[str]] = {}
        replaced = {_OBJECT_NAMES.get(simplified(ours)) for ours in mapping}
        for ours, theirs in sorted(mapping.items(), key=lambda item: is_recognised(item[0])):
            mapped |= self._resolve(ours, theirs)
        taken = {name for names in mapped.values() for name in names}
        found = defaultdict(list)
        for name in table.names:
            key = _KEYS.get(simplified(name))
            if key and key[0] not in replaced and name not in taken:
                found[key].append(name)
        self.mapped = frozenset(mapped)
        self._names = dict(found) | mapped

    def __contains__(self, key: Key) -> bool:
        return key in self._names

    def __getitem__(self, key: Key) -> np.ndarray:
        """The column's values as float64. Anything but one finite number for each event is an error."""
        name = self.name(key)
        values = np.asarray(self._table.load(name))
        if values.ndim != 1 or (values.size and isinstance(values[0], np.ndarray | list)):
            raise ValueError(f"column '{name}' has a list for each event. Give one number, as in jet1_px, jet2_px.")
        if self.n_rows not in (None, len(values)):
            raise ValueError(f"column '{name}' has {len(values)} entries, and others have {self.n_rows}.")
        self.n_rows = len(values)
        if not self.n_rows:
            raise ValueError("there are no events.")
        try:
            numbers = values.astype(float)
        except (TypeError, ValueError) as error:
            raise ValueError(f"column '{name}' must hold numbers ({error}).") from error
        self.refuse(key, ~np.isfinite(numbers), numbers, "but must be a finite number, not empty or NaN")
        return numbers

    def name(self, key: Key) -> str:
        """The table's own name for this column."""
        names = self._names[key]
        if len(names) > 1:
            ours = "_".join(filter(None, key))
            raise ValueError(f"columns {names} could each be {ours}. Remove one, or choose with the columns option.")
        return names[0]

    def refuse(self, key: Key, bad: np.ndarray, values: np.ndarray, cause: str) -> None:
        """Raise for the first event that is ``bad``, naming the column and its value there."""
        name = self.name(key).replace("{", "{{").replace("}", "}}")
        refuse(bad, f"'{name}' is {{:g}}, {cause}.", values=values)

    def listing(self) -> str:
        return ", ".join(self._table.names[:60]) + (", ..." if len(self._table.names) > 60 else "")

    def _resolve(self, ours: str, theirs: str) -> dict[Key, list[str]]:
        """The table's columns that one entry of the user's mapping stands for."""
        found: dict[Key, list[str]] = defaultdict(list)
        target = simplified(theirs)
        if is_recognised(ours):
            exact = [name for name in self._table.names if name == theirs]
            similar = [name for name in self._table.names if simplified(name) == target]
            found[_KEYS[simplified(ours)]] = exact or similar
        elif simplified(ours) in _OBJECT_NAMES:
            for name in self._table.names:
                for alias, component in _COMPONENT_NAMES.items():
                    if simplified(name) in (target + alias, alias + target):
                        found[_OBJECT_NAMES[simplified(ours)], component].append(name)
        else:
            raise ValueError(
                f"the columns option names '{ours}', which wzfit does not know. Use an observable (E_l), weight, an "
                "object (lep, jet1, q, qbar) or an object's component (lep_px)."
            )
        if not any(found.values()):
            raise ValueError(f"there is no column for '{theirs}', given for {ours}. There are: {self.listing()}.")
        return found
