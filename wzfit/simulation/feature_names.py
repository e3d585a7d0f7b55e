"""The names of the features of a candidate, by its number of jets, in the order in which candidates.py gives them.

A learned file records these names. A feature whose meaning changes must therefore get a new one.
"""

from __future__ import annotations

import itertools


def _of_masses(*other_estimates: str) -> list[str]:
    """The first estimate of each W's mass against the peak, then the other estimates against the first."""
    return ["fitted_m1", "fitted_m2", *(f"{estimate}_m{k}_shift" for estimate in other_estimates for k in (1, 2))]


def _of_jets(n_jets: int) -> list[str]:
    kinds = "log_energy", "log_mass", "root_tracks", "cosine", "forwardness", "fitted_energy_shift"
    return [f"jet{k + 1}_{kind}" for kind in kinds for k in range(n_jets)]


FEATURES = {
    4: [
        "log_chi2", "log_radiative_chi2", "escaped_energy", "missing_energy", "missing_pt", "missing_pz",
        "log_y23", "log_y34", "log_y45",
        *_of_masses("radiative", "raw", "rescaled"),
        *_of_jets(4),
        *(f"log_distance_{i}{j}" for i, j in itertools.combinations(range(1, 5), 2)),
        "fitted_abs_cos_w",
    ],
    2: [
        "is_electron", "is_muon", "has_charge", "tracks_of_lepton",
        "energy_balance", "escaped_energy", "escaped_energy_backward", "lepton_mass", "recovered_energy",
        "photon_energy", "photon_pt", "log_lepton_energy", "log_missing_p", "log_y23_jets", "log_y34",
        "signed_cos_lepton", "signed_cos_missing", "signed_cos_hadrons", "abs_cos_missing",
        "log_lepton_jet_distance", "log_jet_distance",
        "log_missing_lepton_distance", "log_missing_jet1_distance", "log_missing_jet2_distance",
        "jet1_is_whole", "jet2_is_whole", "log_chi2",
        *_of_masses("raw", "radiative", "backward"),
        *_of_jets(2),
    ],
    0: [
        "lepton1_energy", "lepton2_energy",
        *(f"lepton{k}_{kind}" for kind in ("edge", "edge_peak", "edge_slope") for k in (1, 2)),
        "lepton1_cosine", "lepton2_cosine", "lepton1_is_electron", "lepton2_is_electron",
        "cos_between_leptons", "pair_mass", "missing_mass", "missing_pt", "photon_energy", "solution_height",
        "pair_acoplanarity", "flavours_agree",
    ],
}  # fmt: skip
MATRIX_ELEMENT = "log_relative_rate"  # This feature compares a candidate's matrix element with the best one's.
CHARGE_AGREEMENT = "log_charge_agreement"  # This one says how well the jets' charges suit a candidate.
PADDING = ""  # This one is always zero.
