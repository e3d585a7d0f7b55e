"""Toy studies with transfer functions and with tau decays."""

from __future__ import annotations

from common import FINAL_STATES, M_W, PLAIN, table, write_page
from pulls import HEADER, study_rows

import wzfit

N_TOYS, N_EVENTS = 150, 400
STUDIES = {"lep": {"detector": "lep"}, "fcc-ee": {"detector": "fcc-ee"}, "taus": {"tau_ratio": 0.176}}


def rows():
    for seed, (label, options) in enumerate(STUDIES.items(), 10):
        model = wzfit.Model(FINAL_STATES["1a"], 190.0, m_w=M_W, **PLAIN, **options)
        yield from study_rows(label, model, ["m_w"], N_TOYS, seed, N_EVENTS)


if __name__ == "__main__":
    write_page(
        "detector_pulls",
        "Pulls with a detector",
        "detector_pulls.py",
        f"Toys of {N_EVENTS} events in set 1a, otherwise as in [Pulls](pulls.md). The first two are smeared and "
        "fitted with "
        "the illustrative presets, and in the third 15% of the events have a decayed tau.",
        table(HEADER, rows()),
    )
