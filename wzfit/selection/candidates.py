"""Reads the events of a block as one kind of W-pair decay, before any cut."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from wzfit.selection import hypotheses, variables
from wzfit.selection.block import Block
from wzfit.selection.category import Category
from wzfit.selection.hypotheses import Hypothesis
from wzfit.selection.objects import Objects
from wzfit.selection.particles import ELECTRON, MUON, TAU, Particles
from wzfit.selection.truth import Truth

Variables = dict[str, np.ndarray]
SHADOWED = "column_"  # This goes before the name of a column if wzfit has a variable of the same name.
# The momenta of a flat table do not give these variables, so the table's own columns take their place.
_LEFT_TO_A_TABLE = {
    *("n_leptons", "E_first_lepton", "E_second_lepton", "E_photon", "E_recovered", "E_rest", "y45", "y23_jets"),
    *("n_tracks", "jet_tracks", "min_jet_tracks", "lepton_tracks", "flow_asymmetry"),
}


@dataclass(frozen=True)
class Kind:
    """How the events of a category are read, what they must hold, and a test of that on the objects."""

    read: Callable[[Objects], Hypothesis]
    needs: str
    is_possible: Callable[[Objects], np.ndarray]


def _has_lepton_and_jets(flavour: int) -> Callable[[Objects], np.ndarray]:
    def is_possible(objects: Objects) -> np.ndarray:
        first = objects.leptons.padded(objects.leptons.get("pdg", 0), 1)[:, 0]
        return (first == flavour) & (objects.two_jets.counts > 0)

    return is_possible


KINDS = {
    "e_nu_qq": Kind(hypotheses.lepton_and_jets, "an electron and two jets", _has_lepton_and_jets(ELECTRON)),
    "mu_nu_qq": Kind(hypotheses.lepton_and_jets, "a muon and two jets", _has_lepton_and_jets(MUON)),
    "four_jets": Kind(hypotheses.four_jets, "four jets", lambda objects: objects.four_jets.counts > 0),
    "tau_nu_qq": Kind(
        hypotheses.tau_and_jets,
        "a tau candidate and two jets",
        lambda objects: (objects.two_jets.counts > 0) | (objects.four_jets.counts > 0),
    ),
    "two_leptons": Kind(hypotheses.two_leptons, "two leptons", lambda objects: objects.leptons.counts >= 2),
}
# A flat table names its tau, so that none is searched for among the jets.
FLAT_KINDS = KINDS | {"tau_nu_qq": Kind(hypotheses.lepton_and_jets, "a tau and two jets", _has_lepton_and_jets(TAU))}


class Candidates:
    """The candidates of one block for each category. What the categories share is worked out once."""

    def __init__(self, block: Block) -> None:
        self._block = block
        self._common = variables.of_event(block.objects, block.sqrt_s)
        self.kinds = FLAT_KINDS if block.is_flat else KINDS

    def of(self, kind: str, among: np.ndarray) -> tuple[np.ndarray, Category]:
        """The events ``among`` those of the block that have the particles of this kind, and their rows in the block."""
        block = self._block
        mask = among & self.kinds[kind].is_possible(block.objects)
        rows, objects = np.flatnonzero(mask), block.objects[mask]
        h = self.kinds[kind].read(objects)
        values = {name: column[rows] for name, column in self._common.items()}
        values |= variables.of_hypothesis(h, objects, block.sqrt_s)
        for name, column in block.columns.items():
            values[self._name_of(name, kind, values)] = column[rows]
        events = Category(
            index=block.index[rows],
            weights=block.weights[rows],
            leptons=h.leptons,
            charges=h.charges,
            flavours=h.flavours,
            jets=h.jets,
            photons=h.photons,
            missing=variables.missing_momentum(h, block.sqrt_s),
            variables=values,
            truth=block.truth[rows],
            keys=block.keys[rows],
            kind=kind,
        )
        return (rows, events) if h.possible.all() else (rows[h.possible], events[h.possible])

    def _name_of(self, column: str, kind: str, computed: Variables) -> str:
        """A computed variable keeps its name, since it follows a change of the momenta and a column does not."""
        needs_four_jets = column in ("y23", "y34") and kind != "four_jets"
        is_unknown = self._block.is_flat and (column in _LEFT_TO_A_TABLE or needs_four_jets)
        return SHADOWED + column if column in computed and not is_unknown else column


@cache
def variable_names() -> dict[str, tuple[str, ...]]:
    """The variables that wzfit computes for each category."""
    none, empty = Particles.none(0), np.empty(0)
    block = Block(1.0, "", empty, empty, Objects(none, none, none, none), Truth.unknown(0), empty, {}, 0, 0.0)
    candidates = Candidates(block)
    return {kind: tuple(candidates.of(kind, np.empty(0, dtype=bool))[1].variables) for kind in KINDS}
