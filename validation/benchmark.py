"""Times wzfit through each of its interfaces, and against vegas and MadGraph. Run it on an otherwise idle machine."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from common import COUPLINGS, FINAL_STATES, M_W, PLAIN, machine, table, write_page

# isort: split
import baseline
import madgraph
import numpy as np
import pandas as pd
import psutil
import uproot
import zfit

import wzfit
from wzfit.analyser.batches import reporting_to
from wzfit.detector import PRESETS, Detector
from wzfit.generator.weighted import BATCH
from wzfit.physics.arrays import kernel, tensors
from wzfit.physics.tabulation import Points

ENERGIES = (190.0, 365.0)  # the cheapest and the dearest
SEED = 20270102  # no rule was tuned on these events
MUON = FINAL_STATES["1a"]
PLAIN_FLAGS = ["--diagrams", "CC03", "--tree-level", "--no-fold"]
VEGAS_CALLS = {"1a": 12_000, "1b": 3_000, "2": 3_000, "3": 30_000, "angles": 1_000}


def timed(function):
    """The result, and the seconds of the clock and of all cores."""
    clock, cpu = time.perf_counter(), time.process_time()
    return function(), time.perf_counter() - clock, time.process_time() - cpu


def model(variables="1a", sqrt_s=190.0, **options):
    return wzfit.Model.of(
        **{"final_state": FINAL_STATES[variables], "m_w": M_W} | PLAIN | options, sqrt_s=sqrt_s, variables=variables
    )


def sample(source, n):
    return source.density().sample(n, np.zeros(0), np.random.default_rng(SEED))


def integration(source, floating, n):
    """Events, then the seconds to compile, the clock and CPU seconds an event, the noise, and the scores' rms."""
    rows, density = sample(source, n), source.density(floating)
    values = source.values(density.expansion.names)
    _, compiling, _ = timed(lambda: density.event_table(rows[:1], (0, 0), keep=False))
    first, clock, cpu = timed(lambda: density.event_table(rows, (0, 0), keep=False))
    second = replace(density, seed=1).event_table(rows, (0, 0), keep=False)
    first, second = (density.log_gradients(t, values) for t in (first, second))
    noise = np.max(np.std(first - second, axis=0) / np.std(first, axis=0)) / np.sqrt(2)
    return rows, compiling, clock / n, cpu / n, noise, np.std(first[:, 0])


def amplitude_rows():
    with tempfile.TemporaryDirectory() as folder:
        rows = wzfit.generate(model(), Path(folder) / "events.lhe", n_events=BATCH, seed=SEED).rows
    points = tensors(Points(rows, np.zeros(1)))
    momenta = np.concatenate([rows[:2].T[..., None] * [[1, 0, 0, 1], [1, 0, 0, -1]], rows[2:].T.reshape(-1, 4, 4)], 1)
    for name, final_state, diagrams in (("CC03", MUON, "CC03"), ("CC10", MUON, "all"), ("CC20", "e- ve~ u d~", "all")):
        process = model(final_state=final_state, diagrams=diagrams).expansion().process
        compiled = kernel(lambda p, m, process=process: process.rates(p.beam_energies, p.momenta, m, 2.0))
        costs = []
        for call in (
            lambda compiled=compiled: compiled(points, M_W),
            lambda f=final_state, d=diagrams: wzfit.squared_amplitude(f, momenta, diagrams=d),
        ):
            call()
            costs.append(timed(lambda call=call: [call() for _ in range(50)])[2] / 50 / BATCH * 1e9)
        theirs = madgraph.nanoseconds_per_point(name)
        yield (
            name,
            f"{costs[0]:.0f}",
            f"{costs[1]:.0f}",
            *((f"{theirs:.0f}", f"{theirs / costs[0]:.0f}") if theirs else ("not installed", "")),
        )


def set_rows():
    for name in FINAL_STATES:
        floating = ["dg1z"] if name == "angles" else ["m_w"]
        for sqrt_s in ENERGIES:
            source = model(name, sqrt_s)
            n = {"3": 2000}.get(name, 10_000) // (1 if sqrt_s == 190 else 10)
            rows, compiling, clock, cpu, noise, spread = integration(source, floating, n)
            against = ("",) * 4
            if sqrt_s == 190:
                density = source.density(floating)
                calls, seconds, arithmetic = baseline.cost_at(
                    noise, density, source.values(floating), rows[:200], spread, VEGAS_CALLS[name]
                )
                against = f"{calls:,}", f"{1e3 * seconds:.0f}", f"**{seconds / cpu:.0f}**", f"{arithmetic / cpu:.0f}"
            yield (
                name,
                f"{sqrt_s:g}",
                f"{compiling:.1f}",
                f"{1 / clock:,.0f}",
                f"{1e6 * cpu:.0f}",
                f"{noise:.1%}",
                *against,
            )


def model_rows():
    lep, default = PRESETS["lep"], {"diagrams": "all", "tree_level": False, "fold": True}
    models = [
        ("CC03", model(), ["m_w"]),
        ("CC10", model(diagrams="all"), ["m_w"]),
        ("CC20", model(diagrams="all", final_state="e- ve~ u d~", max_cos_electron=0.985), ["m_w"]),
        ("every default, muons", model(final_state="mu- vm~ j j", **default), ["m_w"]),
        (
            "the same with Γ_W and three couplings",
            model(final_state="mu- vm~ j j", **default),
            ["m_w", "gamma_w", *COUPLINGS],
        ),
        ("every default, `j j j j` in set 2", model("2", final_state="j j j j", **default), ["m_w"]),
        ("CC03, lepton-energy transfer", model(detector=Detector(lepton_energy=lep.lepton_energy)), ["m_w"]),
        ("CC03, with jet directions too", model(detector=lep), ["m_w"]),
    ]
    plain = None
    for label, source, floating in models:
        _, compiling, _, cpu, noise, _ = integration(source, floating, 1600)
        density = source.density(floating)
        wzfit.cache.clear()
        _, _, normalising = timed(lambda density=density: density.rate_table((0, 0)))
        plain = plain or (cpu, normalising)
        whole = (10_000 * cpu + normalising) / (10_000 * plain[0] + plain[1])
        yield (
            label,
            f"{compiling:.1f}",
            f"{1e6 * cpu:.0f}",
            f"{noise:.1%}",
            f"{cpu / plain[0]:.1f}",
            f"{normalising:.1f}",
            f"{whole:.1f}",
        )


def command(*arguments, cores=None):
    """The seconds and the peak memory, in GB, of a new Python process."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    if cores:
        process.cpu_affinity(cores)
    while process.poll() is None:
        try:
            peak = max(peak, process.memory_info().rss)
        except psutil.NoSuchProcess:
            break
        time.sleep(0.02)
    assert process.wait() == 0, arguments
    return time.perf_counter() - start, peak / 1e9


def with_zfit(events):
    m_w = zfit.Parameter("m_w", 80.4, 78, 83)
    pdf = wzfit.FourFermionPDF(wzfit.space("1a", 190.0), MUON, 190.0, m_w, **PLAIN)
    return zfit.minimize.Minuit().minimize(zfit.loss.UnbinnedNLL(pdf, events.to_data(pdf))).hesse()


def interface_rows(folder):
    for n in (100, 1600, 100_000):
        path = folder / f"{n}.lhe.gz"
        wzfit.generate(model(), path, n_events=n, seed=SEED)
        events, times = wzfit.read(path), []
        for call in (with_zfit, lambda events: wzfit.fit(events, **PLAIN)):
            call(events.first(10))
            wzfit.cache.clear()
            times.append(timed(lambda call=call, events=events: call(events))[1])
        seconds, memory = command("-m", "wzfit", "fit", path, *PLAIN_FLAGS)
        yield f"{n:,}", *(f"{t:.1f}" for t in (*times, seconds)), f"{memory:.2f}"


def other_rows(folder):
    yield "`import zfit`", f"{min(command('-c', 'import zfit')[0] for _ in range(2)):.1f} s"
    yield "`wzfit --help`", f"{command('-m', 'wzfit', '--help')[0]:.2f} s"
    yield "`wzfit fit --example`, every default", f"{command('-m', 'wzfit', 'fit', '--example')[0]:.1f} s"

    script = (
        f"import numpy as np, time, wzfit; d = wzfit.Model({MUON!r}, 190.0, **{PLAIN}).density(['m_w']); "
        f"x = np.load({str(folder / 'rows.npy')!r}); d.event_table(x[:1], (0, 0)); t = time.time(); "
        f"d.event_table(x, (0, 0)); open({str(folder / 'time')!r}, 'w').write(str(time.time() - t))"
    )
    np.save(folder / "rows.npy", sample(model(), 40_000))
    times = []
    for cores in ([0], [0, 1]):
        command("-c", script, cores=cores)
        times.append(float((folder / "time").read_text()))
    yield "events a second on two cores over one", f"{times[0] / times[1]:.2f}"

    pdf = wzfit.FourFermionPDF(wzfit.space("1a", 190.0), MUON, 190.0, zfit.Parameter("m_w", M_W), **PLAIN)
    yield (
        "a projection on E_l",
        f"{timed(lambda: pdf.create_projection_pdf(obs='E_l').pdf(np.linspace(1, 94, 200)))[1]:.1f} s",
    )

    memory = {}
    settings = {"n_toys": 1000, "n_events": 1600, "seed": SEED, "path": folder / "toys.jsonl"}
    with reporting_to(lambda task, done, total: memory.update({done: psutil.Process().memory_info().rss / 1e9})):
        _, seconds, _ = timed(lambda: wzfit.toys(model(), **settings))
    yield (
        "1,000 toys of 1,600 events",
        f"{seconds:.0f} s, {seconds / (times[1] * 40):.2f} times the integration of their events",
    )
    yield "memory after 100 and 1,000 toys", f"{memory[100]:.2f} and {memory[1000]:.2f} GB"

    rows, seconds, _ = timed(lambda: sample(model(), 1_000_000))
    yield "generating 10⁶ events of set 1a", f"{seconds:.1f} s"
    frame = pd.DataFrame(rows, columns=model().density().measurement.variables.observables)
    frame.to_parquet(folder / "million.parquet")
    frame.to_csv(folder / "million.csv", index=False)
    with uproot.recreate(folder / "million.root") as file:
        file.mktree("events", dict.fromkeys(frame, np.float64)).extend({name: frame[name].to_numpy() for name in frame})
    reading = {"sqrt_s": 190.0, "final_state": MUON, "jets": "partons"}
    for suffix in ("root", "parquet", "csv"):
        yield (
            f"reading them from .{suffix}",
            f"{timed(lambda s=suffix: wzfit.read(folder / f'million.{s}', **reading))[1]:.1f} s",
        )
    flags = ["--sqrt-s", 190, "--final-state", MUON, "--jets", "partons", *PLAIN_FLAGS]
    yield (
        "`wzfit fit` of the 10⁶ events",
        "{:.0f} s, {:.2f} GB".format(*command("-m", "wzfit", "fit", folder / "million.parquet", *flags)),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_page(
            "benchmark",
            "Speed",
            "benchmark.py",
            f"Measured on {machine()}, at the default accuracy. Unless a row says otherwise the model "
            "is set 1a "
            "at 190 GeV, CC03 with ISR, at tree level and unfolded, with M_W alone floating. Times are in seconds.",
            "## The amplitude\n\nCPU nanoseconds a point. `squared_amplitude` also transposes and checks its input. "
            "MadGraph 3.5.7's standalone Fortran is compiled with `-O3 -march=native -ffast-math`.",
            table(["diagrams", "kernel", "`squared_amplitude`", "MadGraph", "MadGraph over kernel"], amplitude_rows()),
            """
## The integral of an event

Noise is that of M_W, or of Δg1z for the five angles, from two runs on different nodes. The baseline,
`validation/baseline.py`, integrates the same integrand in NumPy with `vegas`, adapted to each of 200 events, with as
many calls as it needs for the same noise. A few rare events set its noise, so the number of calls is good to about a
factor of two. "Speed-up" compares CPU times. The last column counts only the baseline's arithmetic, as if Python and
vegas had no overhead for each event, which is most of their time where few calls are needed.
""",
            table(
                [
                    "set",
                    "√s",
                    "compiling",
                    "events/s",
                    "CPU µs an event",
                    "noise",
                    "vegas calls",
                    "vegas ms",
                    "speed-up",
                    "without overhead",
                ],
                set_rows(),
            ),
            '## Models\n\n"Compiling" counts the kernels that the rows above have not compiled. The noise is '
            "that of the worst "
            "parameter. The normalisation is in CPU seconds, compilation included, and the last column adds it to the "
            "integrals of 10,000 events.",
            table(
                ["model", "compiling", "CPU µs an event", "noise", "over CC03", "normalisation", "fit over CC03"],
                model_rows(),
            ),
            "## Interfaces\n\nThe first two columns are after compilation. `wzfit.fit` and the command also find "
            "the numerical "
            "error and the goodness of fit, and the command starts Python, reads the file and compiles.",
            table(
                ["events", "PDF, Minuit and hesse", "`wzfit.fit`", "`wzfit fit`", "its peak memory, GB"],
                interface_rows(Path(scratch)),
            ),
            "## Everything else",
            table(["what", "measured"], other_rows(Path(scratch))),
        )
