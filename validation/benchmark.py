"""Times wzfit through each of its interfaces, and against vegas and MadGraph. Run it on an otherwise idle machine."""

from __future__ import annotations

import os
import tempfile
from itertools import chain
from pathlib import Path

from common import FINAL_STATES, M_W, machine, table, write_page
from timing import MUON, SEED, integration, model, sample, timed

# isort: split
import baseline
import interfaces
import madgraph
import numpy as np

import wzfit
from wzfit.backend.kernels import kernel
from wzfit.generator.weighted import BATCH
from wzfit.physics.tabulation import Points

ENERGIES = (161.0, 190.0, 240.0, 365.0)
EVENTS = {"1a": (20_000, 20_000, 10_000, 8_000), "3": (8_000, 8_000, 4_000, 2_000)}  # other sets take those of 1a
VEGAS_EVENTS = 100
VEGAS_CALLS = {  # a guess of what it needs
    "1a": (6_000, 9_000, 20_000, 40_000),
    "1b": (3_000, 3_000, 6_000, 12_000),
    "2": (3_000, 4_000, 8_000, 12_000),
    "3": (15_000, 24_000, 40_000, 80_000),
    "angles": (1_000, 1_000, 2_000, 4_000),
}


def amplitude_rows(folder):
    rows = wzfit.generate(model(), folder / "points.lhe", n_events=BATCH, seed=SEED).rows
    points = Points(rows, np.zeros(1))
    momenta = np.concatenate([rows[:2].T[..., None] * [[1, 0, 0, 1], [1, 0, 0, -1]], rows[2:].T.reshape(-1, 4, 4)], 1)

    def nanoseconds(function, *arguments, **keywords):
        return np.median([timed(function, *arguments, **keywords).cpu for _ in range(30)]) / BATCH * 1e9

    for name, final_state, diagrams in (("CC03", MUON, "CC03"), ("CC10", MUON, "all"), ("CC20", "e- ve~ u d~", "all")):
        process = model(final_state=final_state, diagrams=diagrams).expansion().process
        compiled = kernel(
            lambda p, m, process=process: process.rates(p.beam_energies, p.momenta, m, 2.0, process.numbers)
        )
        ours, theirs = nanoseconds(compiled, points, M_W), madgraph.nanoseconds_per_point(name)
        public = nanoseconds(wzfit.squared_amplitude, final_state, momenta, diagrams=diagrams)
        against = (f"{theirs:.0f}", f"{theirs / ours:.0f}") if theirs else ("not installed", "")
        yield name, f"{ours:.0f}", f"{public:.0f}", *against


def set_rows():
    for name in FINAL_STATES:
        floating = ["dg1z"] if name == "angles" else ["m_w"]
        for sqrt_s, n, guess in zip(ENERGIES, EVENTS.get(name, EVENTS["1a"]), VEGAS_CALLS[name], strict=True):
            source = model(name, sqrt_s)
            rows = sample(source, n)
            ours = integration(source, floating, rows)
            calls, seconds, arithmetic = baseline.cost_at(
                ours.noise, source.density(floating), source.values(floating), rows[:VEGAS_EVENTS], ours.spread, guess
            )
            own = f"{ours.compiling:.1f}", f"{1 / ours.clock:,.0f}", f"{1e6 * ours.cpu:,.0f}", f"{ours.noise:.1%}"
            theirs = f"{calls:,}", f"{1e3 * seconds:,.0f}", f"**{seconds / ours.cpu:.0f}**"
            yield name, f"{sqrt_s:g}", *own, *theirs, f"{arithmetic / ours.cpu:.0f}"


def sections(folder):
    yield f"""
Measured on {machine()}, at the default accuracy. The machine is shared,
and its speed varies by up to 1.5 times, so trust ratios within a row most. Times are in seconds unless a column says
otherwise. The *plain* model is set 1a at 190 GeV, CC03 with ISR, at tree level and unfolded, with M_W alone floating;
a row names what it changes.

## Fits

The cost of an event is that of its integral, and the noise that of the worst parameter. "Compiling" counts the kernels
that no row above has compiled. "PDF" is `to_data`, Minuit and `hesse` in zfit, and like `wzfit.fit` it is timed on new
events after compiling and normalising. The command is a new process, which finds those on disk. It and
`wzfit.fit` also find the numerical error and the goodness of fit.
"""
    columns = "model|events|CPU µs an event|noise|compiling|normalising|PDF|`wzfit.fit`|command|its peak GB"
    yield table(columns.split("|"), interfaces.fit_rows(folder))
    yield f"""
## The integral of an event, against vegas

Noise is that of M_W, or of Δg1z for the five angles, from two runs on different nodes. The baseline,
`validation/baseline.py`, integrates the same integrand in NumPy with `vegas`, adapted to each of {VEGAS_EVENTS} events,
with as many calls as it needs for the same noise. A few rare events set its noise, so the number of calls is good to
about a factor of two. "Speed-up" compares CPU times. The last column counts only the baseline's arithmetic, as if
Python and vegas had no overhead for each event, which is most of their time where few calls are needed.
"""
    columns = "set|√s|compiling|events/s|CPU µs an event|noise|vegas calls|vegas ms|speed-up|without overhead"
    yield table(columns.split("|"), set_rows())
    yield """
## The amplitude

CPU nanoseconds a point. `squared_amplitude` also transposes and checks its input. MadGraph 3.5.7's standalone Fortran
is compiled with `-O3 -march=native -ffast-math`.
"""
    yield table(
        ["diagrams", "kernel", "`squared_amplitude`", "MadGraph", "MadGraph over kernel"], amplitude_rows(folder)
    )
    yield "## Start-up\n\nThe example has 1,600 events. The fits have every default. Each figure is the best of two."
    yield table(["command", "seconds", "over the first"], interfaces.start_rows(folder))
    yield "## Large jobs and everything else\n\nThe model is the plain one, and commands include their start-up."
    others = interfaces.core_rows, interfaces.analysis_rows, interfaces.toy_rows, interfaces.million_rows
    yield table(["what", "measured"], chain.from_iterable(rows(folder) for rows in others))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["WZFIT_CACHE_DIR"] = str(Path(scratch, "cache"))
        write_page("benchmark", "Speed", "benchmark.py", *sections(Path(scratch)))
