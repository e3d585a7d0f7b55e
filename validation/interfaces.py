"""The benchmark's timings of what users call: fits through each interface, readers, toys and projections."""

from __future__ import annotations

import json
from pathlib import Path

from common import COUPLINGS, M_W, PLAIN
from timing import MUON, SEED, command, flags, integration, model, sample, timed

# isort: split
import numpy as np
import pandas as pd
import uproot
import zfit
from distributed import LocalCluster
from hepstats.hypotests.parameters import POI, POIarray

import wzfit
from wzfit.detector import PRESETS, Detector

DATA = Path(__file__).parents[1] / "tests" / "data"
REAL_JETS = DATA / "events" / "ww_semileptonic_ecm190.root"
DEFAULT = {"final_state": "mu- vm~ j j", "diagrams": "all", "tree_level": False, "fold": True}
TABLE = ["--jets", "partons", "--trust", "sqrt_s"]  # some of these events are smeared, or have lost energy
FITS = [  # label, model, events, floating
    *(("plain", model(), n, ["m_w"]) for n in (1600, 100_000)),
    *((f"{sqrt_s:g} GeV", model(sqrt_s=sqrt_s), 1600, ["m_w"]) for sqrt_s in (240, 365)),
    *((f"set {name}", model(name), 1600, ["m_w"]) for name in ("1b", "2", "3")),
    ("`angles`, three couplings", model("angles"), 1600, COUPLINGS),
    ("CC20", model(diagrams="all", final_state="e- ve~ u d~"), 1600, ["m_w"]),
    ("folded, with cuts", model(fold=True, cuts={"cos_l": (-0.95, 0.95), "cos_j": (-0.95, 0.95)}), 1600, ["m_w"]),
    ("Γ_W and three couplings too", model(), 1600, ["m_w", "gamma_w", *COUPLINGS]),
    ("every default but the loop, muons", model(**DEFAULT, one_loop=False), 1600, ["m_w"]),
    ("every default, muons", model(**DEFAULT), 1600, ["m_w"]),
    ("every default, four jets", model("2", **DEFAULT | {"final_state": "j j j j"}), 1600, ["m_w"]),
    ("`lep`'s lepton energy", model(detector=Detector(lepton_energy=PRESETS["lep"].lepton_energy)), 1600, ["m_w"]),
    ("`lep`, with jet directions", model(detector="lep"), 1600, ["m_w"]),
    ("photons in the jets", model(max_cos_photon=0.995), 1600, ["m_w"]),
    (
        "photons in the jets and dressed leptons, as for real jets",
        model(max_cos_photon=0.995, fsr="dressed"),
        1600,
        ["m_w"],
    ),
    ("bare leptons", model(fsr="bare"), 1600, ["m_w"]),
    ("the ILC at 250 GeV", model(sqrt_s=250, machine="ilc"), 1600, ["m_w"]),
    ("15% taus", model(tau_ratio=0.176), 1600, ["m_w"]),
]


def frame_of(source, rows):
    return pd.DataFrame(rows, columns=source.density().measurement.variables.observables)


def read(given, source):
    return wzfit.read(given, sqrt_s=source.sqrt_s, final_state=source.final_state, jets="partons", trust=["sqrt_s"])


def pdf_of(source, floating):
    starts = zip(floating, source.values(floating), strict=True)
    free = {name: zfit.Parameter(name, start, start - 1, start + 1, 0.02) for name, start in starts}
    options = {name: value for name, value in vars(source).items() if name not in ("variables", "cuts")}
    options["couplings"] = {name: free.pop(name) for name in COUPLINGS if name in free}
    return wzfit.FourFermionPDF(wzfit.space(source.variables, source.sqrt_s, **source.cuts), **options | free)


def with_zfit(events, source, floating):
    pdf = pdf_of(source, floating)
    return zfit.minimize.Minuit().minimize(zfit.loss.UnbinnedNLL(pdf, events.to_data(pdf))).hesse()


def fit_rows(folder):
    """Each interface gets events of its own, so that none finds the integrals of another in the cache."""
    for label, source, n, floating in FITS:
        first, second, third = (frame_of(source, rows) for rows in np.split(sample(source, 3 * n), 3))
        cost = integration(source, floating, first.to_numpy()[:5000])
        wzfit.cache.clear()
        normalising = timed(source.density(floating).rate_table, (0, 0)).clock
        options = {name: value for name, value in vars(source).items() if name != "sqrt_s"}
        by_pdf = timed(with_zfit, read(first, source), source, floating).clock
        by_call = timed(wzfit.fit, read(second, source), floating, **options).clock
        third.to_parquet(folder / "events.parquet")
        arguments = [folder / "events.parquet", *TABLE, "--float", ",".join(floating), *flags(source)]
        if source.detector:
            source.detector.save(folder / "detector.json", overwrite=True)
            arguments += ["--detector", folder / "detector.json"]
        _, seconds, memory = command("-m", "wzfit", "fit", *arguments)
        times = (f"{t:.1f}" for t in (cost.compiling, normalising, by_pdf, by_call, seconds))
        yield label, f"{n:,}", f"{1e6 * cost.cpu:,.0f}", f"{cost.noise:.1%}", *times, f"{memory:.2f}"


def start_rows(folder):
    """The best of two, taken in turn so that they share the machine's moods. Each round starts with empty caches."""
    example, real = ["-m", "wzfit", "fit", "--example"], ["-m", "wzfit", "fit", "--sqrt-s", 190]
    uproot.open(REAL_JETS)["events"].arrays(library="pd").iloc[200:].to_parquet(folder / "others.parquet")
    commands = {
        "`python -c 'import tensorflow'`": (["-c", "import tensorflow"], "a"),
        "`wzfit --help`": (["-m", "wzfit", "--help"], "a"),
        "`wzfit fit --example`, empty cache": (example, "a"),
        "the same again": (example, "a"),
        "2,000 real-jet events in four channels, empty cache": ([*real, REAL_JETS], "b"),
        "then 1,800 of them, as another file": ([*real, folder / "others.parquet"], "b"),
    }
    rounds = [[command(*words, cache=folder / f"{own}{k}")[1] for words, own in commands.values()] for k in range(2)]
    best = np.min(rounds, axis=0)
    for label, seconds in zip(commands, best, strict=True):
        yield label, f"{seconds:.2f}", f"{seconds / best[0]:.1f}"


def analysis_rows(_folder):
    """A fit is timed on its second events, so that nothing is compiled or normalised."""
    first, second = (read(frame_of(model(), rows), model()) for rows in np.split(sample(model(), 40_000), 2))
    plain, times = PLAIN | {"checks": False}, []
    for errors in ({}, {"lepton_energy_scale": 0.001}):
        wzfit.fit(first, uncertainties=errors, **plain)
        wzfit.cache.clear()
        times.append(timed(wzfit.fit, second, uncertainties=errors, **plain).cpu)
    yield "a fit of 20,000 events with an energy scale, over one without", f"{times[1] / times[0]:.1f} times"
    events, pdf = wzfit.read(wzfit.EXAMPLE), pdf_of(model(), ["lambda_gamma"])
    (coupling,) = pdf.get_params()
    result = zfit.minimize.Minuit().minimize(zfit.loss.UnbinnedNLL(pdf, events.to_data(pdf)))
    calculator, points = wzfit.AsymptoticCalculator(result, zfit.minimize.Minuit()), np.linspace(0, 0.3, 31)
    seconds = timed(calculator.upper_limits, POIarray(coupling, points), POI(coupling, 0)).clock
    yield "asymptotic limits on λ at 31 points, for 1,600 events", f"{seconds:.1f} s"
    seconds = timed(wzfit.select, DATA / "detector" / "ww_240.root", sqrt_s=240).clock
    yield "selecting 10,000 Delphes events", f"{seconds:.1f} s"


def core_rows(folder):
    script = (
        f"import numpy as np, timeit, wzfit; d = wzfit.Model({MUON!r}, 190.0, **{PLAIN}).density(['m_w']); "
        f"x = np.load({str(folder / 'rows.npy')!r}); "
        "print(min(timeit.repeat(lambda: d.event_table(x, (0, 0), keep=False), number=1, repeat=8)))"
    )
    np.save(folder / "rows.npy", sample(model(), 30_000))
    one, two = np.min([[float(command("-c", script, cores=c)[0]) for c in ([0], [0, 1])] for _ in range(2)], axis=0)
    yield (
        "events a second on one core, and on two",
        f"{30_000 / one:,.0f} and {30_000 / two:,.0f}: {one / two:.2f} times",
    )


def toy_rows(folder):
    _, seconds, memory = command("-m", "wzfit", "toys", "--n-toys", 1000, "--events", 1600, *flags(model()))
    yield "`wzfit toys`: 1,000 toys of 1,600 events", f"{seconds:.0f} s, {memory:.2f} GB"
    seconds = timed(
        lambda: pdf_of(model(), ["m_w"]).create_projection_pdf(obs="E_l").pdf(np.linspace(1, 94, 200))
    ).clock
    yield "a PDF's projection on E_l", f"{seconds:.1f} s"
    yield "`pdf.sample` of 1,600 events", f"{timed(pdf_of(model(), ['m_w']).sample, 1600).clock:.1f} s"
    path = folder / "events.lhe.gz"
    _, seconds, memory = command("-m", "wzfit", "generate", "--events", 100_000, "-o", path, *flags(model()))
    yield "`wzfit generate`: 100,000 events", f"{seconds:.0f} s, {memory:.2f} GB"
    yield "reading them from gzipped LHE", f"{timed(wzfit.read, path).clock:.1f} s"


def million_rows(folder):
    rows, seconds, _ = timed(sample, model(), 1_000_000)
    yield "generating 10⁶ events in memory", f"{seconds:.1f} s"
    frame = frame_of(model(), rows)
    frame.to_parquet(folder / "million.parquet")
    frame.to_csv(folder / "million.csv", index=False)
    with uproot.recreate(folder / "million.root") as file:
        file.mktree("events", dict.fromkeys(frame, np.float64)).extend({name: frame[name].to_numpy() for name in frame})
    for suffix in ("root", "parquet", "csv"):
        yield f"reading them from .{suffix}", f"{timed(read, folder / f'million.{suffix}', model()).clock:.1f} s"
    arguments = ["-m", "wzfit", "fit", folder / "million.root", "--jets", "partons", "--json", *flags(model())]
    yield from fit_of("that ROOT file", folder / "million.root")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        _, seconds, memory = command(*arguments, "--scheduler", cluster.scheduler_address)
    yield "the same on two dask workers, with their start", f"{seconds:.0f} s, {memory:.2f} GB in the client"
    _, seconds, memory = command(*arguments, "--float", ",".join(["m_w", "gamma_w", *COUPLINGS]))
    yield "the same with Γ_W and three couplings, without dask", f"{seconds:.0f} s, {memory:.2f} GB"
    for label, options in (("partons", {}), ("real jets", {"max_cos_photon": 0.995, "fsr": "dressed"})):
        source = model(sqrt_s=240, **DEFAULT | options)
        hours = integration(source, ["m_w"], sample(source, 2000)).cpu * 1e8 / 3600
        yield (
            f"10⁸ muon events at 240 GeV with every default, {label}: the integrals",
            f"{hours:.0f} CPU hours, from 2,000",
        )
    yield from ten_million_rows(folder)


def ten_million_rows(folder):
    """Ten files. The fit is the command's, with every default check."""
    paths = [folder / f"part{k}.parquet" for k in range(10)]
    for k, path in enumerate(paths):
        frame_of(model(), sample(model(), 1_000_000, SEED + 1 + k)).to_parquet(path)
    yield from fit_of("10⁷ events in ten Parquet files", *paths)


def fit_of(label, *paths):
    output, seconds, memory = command("-m", "wzfit", "fit", *paths, "--jets", "partons", "--json", *flags(model()))
    yield f"`wzfit fit` of {label}", f"{seconds:.0f} s, {memory:.2f} GB"
    m_w = json.loads(output)["parameters"]["m_w"]
    value, error, numerical = (1e3 * m_w[name] for name in ("value", "error", "numerical_error"))
    yield "its M_W minus the truth", f"{value - 1e3 * M_W:+.2f} ± {error:.2f} (stat.) ± {numerical:.2f} (num.) MeV"
