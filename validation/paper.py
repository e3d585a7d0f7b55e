"""Figure 1, Tables 1 and 2 and the other results of Berends, Papadopoulos and Pittau, CERN-TH/97-224."""

from __future__ import annotations

import math

from common import INPUTS, M_W, MADGRAPH, PAGES, samples, table, with_error, write_page

import wzfit

SAMPLES = {1: "cc03_mum_190_isr", 2: "cc10_mum_190_isr", 3: "cc20_em_190_isr"}
ANALYSERS = {
    1: ("CC03", {"diagrams": "CC03", "isr": False}),
    2: ("CC03 + ISR", {"diagrams": "CC03"}),
    3: ("CC10 + ISR", {}),
    4: ("CC20 + ISR", {}),
    5: ("CC03 + ISR + folding", {"diagrams": "CC03", "fold": True}),
}
PAPER = {  # (analyser, sample) -> value and error in Table 1, then in Table 2
    (1, 1): ((80.507, 0.045), (80.380, 0.032)),
    (2, 1): ((80.238, 0.049), (80.238, 0.033)),
    (2, 2): ((80.224, 0.048), (80.238, 0.032)),
    (2, 3): ((80.280, 0.047), (80.269, 0.032)),
    (3, 2): ((80.277, 0.048), (80.240, 0.032)),
    (4, 3): ((80.231, 0.049), (80.240, 0.033)),
    (5, 1): ((80.249, 0.048), (80.239, 0.033)),
}
COLUMNS = ["paper", "wzfit, whole sample", "events used", "error for 1,600 read", "difference/σ"]


def fit(events, floating="m_w", **options):
    return wzfit.fit(events, floating, checks=False, **{"fold": False, "m_w": M_W} | MADGRAPH | options)


def compared(paper, result):
    (ours,) = result.parameters.values()
    scaled = ours.error * math.sqrt(result.n_read / 1600)
    pull = (paper[0] - ours.value) / math.hypot(paper[1], ours.error)
    return (
        f"{paper[0]:.3f} ± {paper[1]:.3f}",
        with_error(ours),
        f"{result.n_used:,} of {result.n_read:,}",
        f"{scaled:.3f}",
        f"{pull:+.1f}",
    )


def main():
    folder = samples(__doc__)

    def read(name, **options):
        return wzfit.read(folder / "events" / f"{name}.lhe.gz", **options)

    events = {j: read(name) for j, name in SAMPLES.items()}
    PAGES.mkdir(exist_ok=True)
    wzfit.plot.scan(fit(read(SAMPLES[1], max_events=1600), diagrams="CC03").scan()).savefig(
        PAGES / "figure_1.png", dpi=90
    )
    results = {(v, i, j): fit(events[j], variables=v, **ANALYSERS[i][1]) for v in ("1a", "1b") for i, j in PAPER}

    def cells(variables, column):
        for (i, j), paper in PAPER.items():
            yield (
                f"{i}: {ANALYSERS[i][0]}",
                f"{j}: {SAMPLES[j][:4].upper()}",
                *compared(paper[column], results[variables, i, j]),
            )

    def shift(variables, first, second):
        a, b = (results[variables, *cell].parameters["m_w"].value for cell in (first, second))
        return f"{1e3 * (a - b):+.0f} MeV"

    leptonic = fit(read("cc09_190_isr"))
    errors = [r.parameters["m_w"].error * math.sqrt(r.n_used / 1600) for r in (leptonic, results["1a", 2, 1])]
    alphas = [
        ("CC03 + ISR, set 1a", *compared((0.002, 0.026), fit(events[1], "alpha_wphi", diagrams="CC03"))),
        (
            "CC03, set 1b",
            *compared(
                (0.006, 0.024),
                fit(read("cc03_mum_190_noisr"), "alpha_wphi", diagrams="CC03", variables="1b", isr=False),
            ),
        ),
    ]
    sherpa = wzfit.read(folder / "showered" / "sherpa_munuqq_ecm190.lhe.gz")
    photons = [(v, wzfit.fit(sherpa, variables=v, fold=False, checks=False, **INPUTS)) for v in ("1a", "1b")]
    write_page(
        "paper",
        "The paper, reproduced",
        "paper.py SAMPLES",
        f"""
The paper is Berends, Papadopoulos and Pittau, CERN-TH/97-224. Each of its numbers comes from one sample of 1,600
events. Ours come from MadGraph samples of 10,000 to 40,000 events with the same M_W = {M_W} GeV, fitted at tree level
with MadGraph's inputs. So errors compare directly once scaled to 1,600 events, and values only within the paper's
error; "difference/σ" is the paper's value minus ours, over both errors. Masses are in GeV.
""",
        "## Figure 1\n\nThe first 1,600 CC03 events, in set 1a.\n\n![The likelihood curve](figure_1.png)",
        "## Table 1: set 1a",
        table(["analyser", "sample", *COLUMNS], cells("1a", 0)),
        "## Table 2: set 1b",
        table(["analyser", "sample", *COLUMNS], cells("1b", 1)),
        "## Shifts between analysers, on the same events",
        table(
            ["shift", "paper, 1a", "wzfit, 1a", "paper, 1b", "wzfit, 1b"],
            [
                (
                    "ignoring ISR",
                    "+269 ± 49 MeV",
                    shift("1a", (1, 1), (2, 1)),
                    "+142 ± 33 MeV",
                    shift("1b", (1, 1), (2, 1)),
                ),
                (
                    "CC10 in place of CC03",
                    "+53 MeV",
                    shift("1a", (3, 2), (2, 2)),
                    "+2 MeV",
                    shift("1b", (3, 2), (2, 2)),
                ),
                (
                    "CC20 in place of CC03",
                    "-49 MeV",
                    shift("1a", (4, 3), (2, 3)),
                    "-29 MeV",
                    shift("1b", (4, 3), (2, 3)),
                ),
                ("folding", "+11 MeV", shift("1a", (5, 1), (2, 1)), "+1 MeV", shift("1b", (5, 1), (2, 1))),
            ],
        ),
        """
The paper's +53 MeV between CC10 and CC03 in set 1a is the one figure that we cannot reproduce as a physical shift. The
extra diagrams change the rate by 0.1%, the two fits use the same events, and the paper's own Table 2 has +2 MeV for
that pair. The likely cause is the integration error of its nine likelihood points, which it mentions but does not
state.
""",
        f"""
## Set 3

The paper finds twice the error of set 1a. The CC09 sample gives M_W = {with_error(leptonic.parameters["m_w"])},
which is {errors[0]:.3f} for 1,600 events: {errors[0] / errors[1]:.2f} times that of set 1a.
""",
        "## α_Wφ",
        table(["sample and analyser", *COLUMNS], alphas),
        f"""
## Photons with transverse momentum

The paper fitted KORALW events and saw no change. Sherpa's YFS photons stand in for them here; the truth is {M_W}.
""",
        table(
            ["set", "M_W", "events used"],
            [(v, with_error(r.parameters["m_w"]), f"{r.n_used:,} of {r.n_read:,}") for v, r in photons],
        ),
    )


if __name__ == "__main__":
    main()
