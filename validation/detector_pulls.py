"""Toy studies with transfer functions and with tau decays."""

from __future__ import annotations

from common import FINAL_STATES, M_W, PLAIN, table, write_page
from pulls import HEADER, study_rows

import wzfit

N_TOYS, N_EVENTS = 400, 400
STUDIES = {
    "lep": {"detector": "lep"},
    "fcc-ee": {"detector": "fcc-ee"},
    "fcc-ee, set 1b": {"detector": "fcc-ee", "variables": "1b"},
    "taus": {"tau_ratio": 0.176},
    "photons, set 1b": {"max_cos_photon": 0.995, "variables": "1b"},
}


def rows():
    for seed, (label, options) in enumerate(STUDIES.items(), 10):
        model = wzfit.Model(FINAL_STATES["1a"], 190.0, m_w=M_W, **PLAIN, **options)
        yield from study_rows(label, model, ["m_w"], N_TOYS, seed, N_EVENTS)


if __name__ == "__main__":
    write_page(
        "detector_pulls",
        "Pulls with a detector",
        "detector_pulls.py",
        f"""
Toys of {N_EVENTS} events, in set 1a unless a row says 1b, and otherwise as in [Pulls](pulls.md). They are smeared and
fitted with an illustrative preset, or 15% of them have a decayed tau, or photons within |cos θ| < 0.995 join the jets.
""",
        table(HEADER, rows()),
    )
