"""Fits of MadGraph's events, which share no code with wzfit, and of generated events with known couplings."""

from __future__ import annotations

import tempfile
from pathlib import Path

from common import COUPLINGS, M_W, MADGRAPH, samples, table, with_error, write_page

import wzfit

TRUTH = {"m_w": M_W, "gamma_w": MADGRAPH["gamma_w"]}
EVERYTHING = ["m_w", "gamma_w", *COUPLINGS]


def rows_of(label, events, floating, truth=TRUTH, **options):
    result = wzfit.fit(events, floating, checks=False, **{"m_w": M_W} | MADGRAPH | options)
    for name, fitted in result.parameters.items():
        pull = (fitted.value - truth.get(name, 0.0)) / fitted.error
        yield (
            label + " (NOT VALID)" * (not result.valid),
            f"{result.n_used:,}",
            name,
            with_error(fitted, 4),
            f"{pull:+.1f}",
        )


def madgraph_rows(folder):
    def read(name):
        return wzfit.read(folder / "events" / f"{name}_190_isr.lhe.gz")

    events, plain = read("cc03_mum"), {"diagrams": "CC03", "fold": False}
    yield from rows_of("CC03", events, "m_w", **plain)
    yield from rows_of("CC03, started 2 GeV below", events, "m_w", m_w=M_W - 2, **plain)
    yield from rows_of("CC03, started 2 GeV above", events, "m_w", m_w=M_W + 2, **plain)
    yield from rows_of(
        "CC03, with cuts",
        events,
        "m_w",
        cuts={"cos_l": (-0.85, 0.85), "cos_j": (-0.92, 0.92), "E_l": (24, 95)},
        **plain,
    )
    yield from rows_of("CC03, five angles", events, COUPLINGS, variables="angles", **plain)
    for label, name in (("CC10", "cc10_mum"), ("CC20", "cc20_em")):
        events = read(name)
        for floating in EVERYTHING:
            yield from rows_of(f"{label}, folded, alone", events, floating)
        yield from rows_of(f"{label}, folded, together", events, EVERYTHING)
    yield from rows_of("CC11, set 2, unfolded", read("cc11"), "m_w", fold=False)
    yield from rows_of("CC11, set 2, folded", read("cc11"), "m_w")
    yield from rows_of("CC09, set 3", read("cc09"), "m_w")


def generated(final_state, n_events, **options):
    with tempfile.TemporaryDirectory() as folder:
        model = wzfit.Model.of(final_state=final_state, sqrt_s=190.0, m_w=M_W, **MADGRAPH | options)
        wzfit.generate(model, Path(folder) / "events.lhe", n_events=n_events, seed=1)
        return wzfit.read(Path(folder) / "events.lhe")


def generated_rows():
    couplings = {"dg1z": 0.15, "dkappa_gamma": -0.3, "lambda_gamma": -0.1}
    yield from rows_of(
        "CC10 with 0.15, -0.3, -0.1", generated("mu- vm~ j j", 10_000, **couplings), COUPLINGS, couplings
    )
    for final_state, n_events in (("d u~ u d~", 2_000), ("mu- vm~ vm mu+", 4_000)):
        events = generated(final_state, n_events, min_pair_mass=5.0)
        for cut in (5.0, 10.0, 20.0):
            yield from rows_of(f"{final_state}, min_pair_mass = {cut:g}", events, "m_w", min_pair_mass=cut)


if __name__ == "__main__":
    header = ["sample", "events used", "parameter", "fitted", "pull"]
    write_page(
        "madgraph",
        "Fits of MadGraph events",
        "madgraph_samples.py SAMPLES",
        f"The samples are at 190 GeV with ISR, M_W = {M_W} and Γ_W = {TRUTH['gamma_w']} GeV, and no anomalous "
        "couplings. "
        "They are fitted at tree level with MadGraph's inputs, in set 1a unless a row says otherwise.",
        table(header, madgraph_rows(samples(__doc__))),
        "## Generated events\n\nThese come from wzfit's own generator. The mixed final states are generated with "
        "`min_pair_mass=5`, and the same events are fitted with each cut.",
        table(header, generated_rows()),
    )
