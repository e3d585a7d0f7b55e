"""Control summaries: bounded functions of an event whose means measure how the detector differs from its simulation.

Energy and momentum are conserved whatever M_W is and however quarks fragment. So most controls are the event's energy
balance, alone or times something that says which objects carry the energy. The mean of such a product moves if those
objects are measured wrongly.
"""

from __future__ import annotations

import numpy as np

from wzfit.events.kinematics import dot, mass_squared, momentum
from wzfit.selection import Category
from wzfit.simulation.kinematic_fit import direction

_END_CAP = 0.7  # This is the |cos θ| at which the end caps begin.


def controls_of(events: Category, sqrt_s: float) -> dict[str, np.ndarray]:
    """By name. A control is NaN if the source lacks what it needs."""
    if not events.jets.shape[1]:
        return {}
    jets, missing = events.jets, events.missing
    objects = np.concatenate([events.leptons, jets], axis=1)
    # Beside one neutrino, E - |p| of what is missing vanishes. Four jets may have lost a photon along a beam.
    lost = direction(missing) if events.leptons.shape[1] else np.sign(missing[:, 3:]) * [0, 0, 1]
    x = (missing[:, 0] - momentum(missing)) / 1.5 if events.leptons.shape[1] else missing[:, 0] / 2
    balance = x / (1 + x * x)
    # If an object's four-momentum is scaled by 1 + ε, the balance changes by -ε times its lever.
    levers = (objects[..., 0] - dot(objects[..., 1:], lost[:, None]) * bool(events.leptons.shape[1])) / sqrt_s
    in_end_cap = np.abs(direction(objects)[..., 2]) > _END_CAP
    heaviness = mass_squared(jets).clip(0) / jets[..., 0]
    unknown = np.full(len(events), np.nan)
    found = {
        "jet_width": np.sqrt(heaviness.sum(axis=1)),
        "tracks": np.sqrt(events.variables["jet_tracks"]),
        "flow_asymmetry": events.variables.get("flow_asymmetry", unknown),
    }
    if events.kind == "tau_nu_qq":  # Several neutrinos leave no balance.
        return found
    factors = {
        "jet_width": found["jet_width"],
        "tracks": found["tracks"],
        "end_cap_jets": (levers * in_end_cap)[:, -jets.shape[1] :].sum(axis=1),
        "charged_fraction": events.variables.get("charged_fraction", unknown),
    }
    if events.leptons.shape[1]:
        factors |= {"lepton": levers[:, 0], "end_cap_lepton": levers[:, 0] * in_end_cap[:, 0]}
    found |= {"balance": balance, "balance_core": np.exp(-x * x / 2), "balance_tail": x / (9 + x * x)}
    found |= {f"balance_by_{name}": balance * factor for name, factor in factors.items()}
    if not events.leptons.shape[1]:
        found["pz_core"] = 1 / (1 + missing[:, 3] ** 2)
        found["pt_core"] = 1 / (1 + missing[:, 1] ** 2 + missing[:, 2] ** 2)
    return found
