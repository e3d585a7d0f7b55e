"""Every format's reader hands over the events of one source in this form, as the source gives them."""

from __future__ import annotations

import importlib
from collections import Counter
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np

DECAYED_TAU = "decayed tau"
UNDECAYED_BOSON = "undecayed W, Z or Higgs boson"
NOT_FOUR_FERMIONS = "not four fermions"


@dataclass
class RawEvents:
    """One table, or one run of a generator, in the frame where the beams meet head-on with the electron along +z."""

    n_read: int
    index: np.ndarray  # (n,) position in the source, from 1
    ids: np.ndarray  # (n, 4) PDG ids or JET, in any order
    from_w: np.ndarray  # (n,) the source shows that the fermions are two W decays
    weights: np.ndarray
    momenta: np.ndarray  # (n, 4, 4), masses included
    given: np.ndarray  # (4,) or (n, 4): which of the momenta the source gives; the others are NaN
    real_jets: bool = False
    maybe_real_jets: bool = False  # massless jets with flavours, which only exact kinematics shows to be partons
    truth_record: bool = False  # a generator's own momenta, in known units and never smeared
    weight_column: bool = False
    observables: dict[str, np.ndarray] = field(default_factory=dict)
    sqrt_s: float | None = None
    tree_level_generator: str | None = None
    has_beamstrahlung: bool = False
    header: dict[str, Any] = field(default_factory=dict)
    stated: dict[str, Any] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def count_commented_out(self, n_events: int) -> None:
        """Count the events that a text file holds inside comments."""
        if n_events:
            self.n_read += n_events
            self.skipped["commented out"] += n_events


class EmptySourceError(ValueError):
    """A source holds no events, which is an error only if no other source holds any."""


class BadEventError(ValueError):
    """One event cannot be right, whatever the others are. The arguments are its number and the rest of the message."""

    def __str__(self) -> str:
        return "event {}{}".format(*self.args)


def refuse(bad: np.ndarray, cause: str, index: np.ndarray | None = None, values: np.ndarray | None = None) -> None:
    """Raise for the first event that is ``bad``. Its entry of ``values`` fills the braces in ``cause``."""
    rows = np.flatnonzero(bad.any(axis=tuple(range(1, bad.ndim))))
    if rows.size:
        number = rows[0] + 1 if index is None else index[rows[0]]
        others = f" (and {rows.size - 1} more)" if rows.size > 1 else ""
        raise BadEventError(int(number), f"{others}: {cause if values is None else cause.format(values[rows[0]])}")


def import_extra(name: str) -> ModuleType:
    """Import a library of the ``files`` extra."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"Reading this format needs {error.name}. In wzfit's folder, run: pip install '.[files]'", name=error.name
        ) from error
