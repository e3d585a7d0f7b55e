"""Which particles a table's rows hold: from its columns where they say, otherwise from ``final_state``."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from wzfit.events.readers.columns import Columns
from wzfit.physics.final_state import JET, FinalState


def lepton_ids(columns: Columns, names: Sequence[str], state: FinalState | None) -> list[np.ndarray]:
    """The PDG ids of the charged leptons, from the table or the final state. They are never guessed."""
    stated = [] if state is None else [state.particles[i] for i in state.leptons]
    found = []
    for position, name in enumerate(names):
        sign = _sign_from_charge(columns, name)
        if (name, "pdg") in columns:
            found.append(_stated_lepton(columns, name, sign))
        elif not stated:
            missing = "charge or flavour" if sign is None else "flavour"
            raise ValueError(
                f"the table does not give the lepton's {missing}. Add a column {name}_pdg, or give final_state "
                "(--final-state), such as 'mu- vm~ j j'."
            )
        elif sign is None:
            found.append(np.array(stated[position]))
        else:
            found.append(sign * np.where(sign > 0, abs(stated[0]), abs(stated[-1])))
    return found


def neutrino_id(lepton: np.ndarray) -> np.ndarray:
    """The PDG id of the neutrino that a W gives with this lepton."""
    return -(lepton + np.sign(lepton))


def has_flavours(columns: Columns, names: Sequence[str]) -> bool:
    return all((name, "pdg") in columns for name in names)


def quark_ids(
    columns: Columns, names: Sequence[str], state: FinalState | None, leptons: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """The PDG ids of partons, with ``JET`` where neither the table nor the final state gives the flavour."""
    if has_flavours(columns, names):
        return [read_pdg(columns, name) for name in names]
    if state is None:
        return [np.array(JET)] * len(names)
    stated = [state.particles[i] for i in state.jets]
    conjugate = leptons[0] * state.particles[state.leptons[0]] < 0 if len(leptons) == 1 else np.array(False)
    if "qbar" in names:
        quark, antiquark = max(stated), min(stated)
        return [np.where(conjugate, -antiquark, quark), np.where(conjugate, -quark, antiquark)]
    # The order of final_state says nothing about the jets of events with the other charge.
    return [np.where(conjugate, JET, pdg) for pdg in stated]


def jet_ids(n_jets: int, n_leptons: int, state: FinalState | None) -> list[np.ndarray]:
    """The ids of real jets. ``JET`` stands for a W's quark, so jets beside two leptons take the final state's ids."""
    if n_leptons < 2 or state is None:
        return [np.array(JET)] * n_jets
    return [np.array(state.particles[i]) for i in state.jets]


def read_pdg(columns: Columns, name: str) -> np.ndarray:
    values = columns[name, "pdg"]
    columns.refuse((name, "pdg"), (values % 1 != 0) | (np.abs(values) > 1e9), values, "which is not a PDG id")
    return values.astype(int)


def _sign_from_charge(columns: Columns, name: str) -> np.ndarray | None:
    """The sign of the PDG id, which is positive for a negative lepton."""
    if (name, "charge") not in columns:
        return None
    charge = columns[name, "charge"]
    columns.refuse((name, "charge"), np.abs(charge) != 1, charge, "but must be -1 or +1")
    return -charge.astype(int)


def _stated_lepton(columns: Columns, name: str, sign: np.ndarray | None) -> np.ndarray:
    pdg = read_pdg(columns, name)
    columns.refuse((name, "pdg"), ~np.isin(np.abs(pdg), (11, 13, 15)), pdg, "which is no charged lepton's PDG id")
    if sign is None:
        return pdg
    if (pdg > 0).all() and (sign > 0).any():  # The column gives the flavour alone.
        return sign * pdg
    columns.refuse((name, "pdg"), sign * pdg < 0, pdg, "which contradicts the charge (13 is a negative muon)")
    return pdg
