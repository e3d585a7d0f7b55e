"""Toy studies of every variable set, against the forecast."""

from __future__ import annotations

import tempfile
from pathlib import Path

from common import COUPLINGS, FINAL_STATES, M_W, PAGES, PLAIN, table, write_page

import wzfit

STUDIES = [  # label, set, floating, toys
    ("1a", "1a", ["m_w"], 1000),
    ("1b", "1b", ["m_w"], 300),
    ("2", "2", ["m_w"], 300),
    ("3", "3", ["m_w"], 300),
    ("angles", "angles", COUPLINGS, 1000),
    ("joint", "1a", ["m_w", "gamma_w", *COUPLINGS], 300),
]
FOLDER = Path(tempfile.gettempdir()) / "wzfit-pulls"  # an interrupted run resumes from here


def study_rows(label, model, floating, n_toys, seed, n_events=1600):
    FOLDER.mkdir(exist_ok=True)
    PAGES.mkdir(exist_ok=True)
    study = wzfit.toys(model, floating, n_toys=n_toys, n_events=n_events, seed=seed, path=FOLDER / f"{label}.jsonl")
    expected = wzfit.forecast(model, floating, n_events=n_events, n_points=6_000).errors
    if label in ("1a", "joint"):
        wzfit.plot.pulls(study).savefig(PAGES / f"pulls_{label}.png", dpi=70)
    for name, p in study.pulls.items():
        mean, width = (f"{p[key]:.3f} ± {p[key + '_error']:.3f}" for key in ("mean", "width"))
        spread = f"{p['spread']:.4f} ± {p['spread'] * p['width_error'] / p['width']:.4f}"
        yield label, n_toys, study.n_failed, name, mean, width, f"{p['coverage']:.1%}", spread, f"{expected[name]:.4f}"


def rows():
    for seed, (label, name, floating, n_toys) in enumerate(STUDIES):
        yield from study_rows(
            label, wzfit.Model(FINAL_STATES[name], 190.0, name, m_w=M_W, **PLAIN), floating, n_toys, seed
        )


HEADER = ["study", "toys", "failed", "parameter", "pull mean", "pull width", "coverage", "spread", "forecast"]

if __name__ == "__main__":
    write_page(
        "pulls",
        "Pulls",
        "pulls.py",
        "Toys of 1,600 events at 190 GeV, generated and fitted with CC03 and ISR, at tree level and unfolded. "
        "The joint "
        "study is in set 1a. Coverage is the share of fits within one error of the truth, which should be 68.3%. The "
        "forecast, from `wzfit.forecast`, should match the spread of the fitted values.",
        table(HEADER, rows()),
        """
Couplings enter the rate quadratically, and Δκγ is measured only to 0.1, so at this sample size their estimates are not
quite Gaussian: pull means reach 0.1, and the spreads exceed the forecast, which is the limit for many events.
""",
        "![Pulls of M_W in set 1a](pulls_1a.png)\n\n![Pulls of the joint fit](pulls_joint.png)",
    )
