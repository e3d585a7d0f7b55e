"""The fit with simulation on Delphes events: its precision beside LEP's methods, its closure, pulls and time."""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest import mock

from common import COUPLINGS, machine, table, write_page
from timing import command

# isort: split
import numpy as np
from simulation_precision import TRUTH, Mixture, baselines, errors, learned_scores

import wzfit
from wzfit.analysis.errors import covariance_of
from wzfit.model import dataset
from wzfit.selection.category import concatenated
from wzfit.simulation.matrix_element import W_PAIR, in_collision_frame
from wzfit.simulation.summaries import Summariser
from wzfit.statistics.minimum import minimise

sys.path.append(str(Path(__file__).parent / "delphes"))
from mix import mix

KINDS = {"ℓνqq": ("e_nu_qq", "mu_nu_qq"), "four jets": ("four_jets",), "τνqq": ("tau_nu_qq",)}
KINDS |= {"two leptons": ("two_leptons",)}
PICOBARNS = {162.6: (4.94, 0.497, 143.8), 190: (16.36, 1.112, 92.6), 240: (16.36, 1.362, 52.15)}  # WW, ZZ, qq
METHODS = ("equal masses", "two masses")
N_EXPERIMENTS = 300

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("reference", type=Path, help="the folder of the reference samples' detector files")
parser.add_argument("fresh", type=Path, help="that of the independent samples; the page lists them")
FOLDERS = parser.parse_args()


def paths(sqrt_s, signal=None):
    if signal is None:
        return [FOLDERS.reference / f"{process}_ecm{sqrt_s}.root" for process in ("ww", "zz", "qq")]
    return [FOLDERS.fresh / f"{name}_{sqrt_s}.root" for name in (signal, "zz", "qq")]


@cache
def selected(path, sqrt_s):
    return wzfit.select(path, sqrt_s=sqrt_s)


def simulations(sqrt_s, signal=None):
    """The reference samples, or with the name of a ``signal`` the independent ones."""
    described = zip(paths(sqrt_s, signal), PICOBARNS[sqrt_s], (TRUTH, None, None), ("signal", "zz", "qq"), strict=True)
    return [wzfit.Simulation(selected(path, sqrt_s), pb, truth, name=name) for path, pb, truth, name in described]


@cache
def learned(sqrt_s, *names, signal=None):
    chosen = [simulations(sqrt_s, signal)[0], *simulations(sqrt_s)[1:]]
    return wzfit.learn(chosen, names, sqrt_s=sqrt_s, tree_level=True)


@cache
def mixtures(sqrt_s, channel, *names):
    return [Mixture.of(simulations(sqrt_s, signal), channel, names) for signal in (None, "nominal")]


def sandwiches(sqrt_s, channel, names, methods):
    """By method, on the independent events."""
    simulated, independent = mixtures(sqrt_s, channel, *names)
    found = {"wzfit": independent.sandwich(learned_scores(learned(sqrt_s, *names), channel, independent.events))}
    found["truth"] = independent.of_signal().sandwich(independent.scores[independent.is_signal])
    if channel != "two_leptons":
        found |= {name: x for name, (x, _) in baselines(methods, channel, sqrt_s, simulated, independent).items()}
    return found


def summed(parts, method):
    own = [part[method] for part in parts if method in part]
    return errors(sum(own), alone=True) if own else np.full(1, np.nan)


def mass_rows():
    for sqrt_s in (190, 240):
        parts = {kind: [sandwiches(sqrt_s, c, ("m_w",), METHODS) for c in channels] for kind, channels in KINDS.items()}
        parts["**all**"] = [part for own in parts.values() for part in own]
        for kind, own in parts.items():
            equal, two, ours, truth = (1e3 * summed(own, method)[0] for method in (*METHODS, "wzfit", "truth"))
            cells = f"{equal:.1f}", f"{two:.1f}", f"**{ours:.1f}**", f"{ours / two:.2f}", f"{truth:.1f}"
            yield sqrt_s, kind, *(cell.replace("nan", "") for cell in cells)


def score_rows(sqrt_s=190):
    """The best linear combination of the learned score with the matrix element's."""
    for channel, state in (("mu_nu_qq", "mu- vm~ j j"), ("four_jets", "j j j j")):
        mixture = mixtures(sqrt_s, channel, "m_w")[1]
        events, own = mixture.events, learned_scores(learned(sqrt_s, "m_w"), channel, mixture.events)
        names = [*["lep"] * events.leptons.shape[1], *(f"jet{k + 1}" for k in range(events.jets.shape[1]))]
        momenta = np.concatenate([events.leptons, events.jets], axis=1)
        momenta[events.charges.sum(axis=1) > 0, :, 1:] *= -1  # the CP image has a negative lepton
        columns = {
            f"{n}_{x}": momenta[:, i, k] for i, n in enumerate(names) for k, x in enumerate(["e", "px", "py", "pz"])
        }
        read = wzfit.read(columns, sqrt_s=sqrt_s, final_state=state, trust=["sqrt_s"])
        density = wzfit.Model(state, sqrt_s, diagrams="CC03", tree_level=True, accuracy=0.25, **TRUTH).density(["m_w"])
        data, score = dataset.select(density.measurement, read, (), uncalibrated=True), np.zeros_like(own)
        score[data.index - 1] = density.scores(density.event_table(data.rows, (0, 0)), np.array([TRUTH["m_w"]]))
        found = []
        for basis in (score, own, np.hstack([own, score])):
            centred = basis - np.average(basis, axis=0, weights=mixture.weights)
            response, variance = ((mixture.weights * centred.T) @ other for other in (mixture.scores[:, 0], centred))
            found.append(f"{1e3 / np.sqrt(response @ np.linalg.solve(variance, response)):.1f}")
        yield channel, *found


def coupling_rows():
    channels = [channel for own in KINDS.values() for channel in own]
    for sqrt_s in (190, 240):
        parts = [sandwiches(sqrt_s, channel, tuple(COUPLINGS), ["angle"]) for channel in channels]
        blind = without_matrix_element(sqrt_s, channels)
        for name, angle, ours, truth, alone in zip(
            COUPLINGS, *(summed(parts, method) for method in ("angle", "wzfit", "truth")), blind, strict=True
        ):
            cells = f"{angle:.4f}", f"**{ours:.4f}**", f"{ours / angle:.2f}", f"{ours / truth:.2f}", f"{alone:.4f}"
            yield sqrt_s, name, *cells


def without_matrix_element(sqrt_s, channels):
    def inputs(self, events, real=Summariser._inputs):
        x = real(self, events)
        x.features[..., -1] = 0
        return x._replace(guides=0 * x.guides)

    with mock.patch.object(Summariser, "_inputs", inputs):
        blind = learned.__wrapped__(sqrt_s, *COUPLINGS)
        own = {channel: mixtures(sqrt_s, channel, *COUPLINGS)[1] for channel in channels}
        return errors(sum(m.sandwich(learned_scores(blind, c, m.events)) for c, m in own.items()), alone=True)


def data_of(sqrt_s, signal, luminosity, kept=None):
    """The first independent events of each process. ``kept`` says which of the signal's stay, in place of that."""
    parts = []
    for simulation in simulations(sqrt_s, signal):
        first = np.arange(simulation.files.n_read) < luminosity * simulation.cross_section
        chosen = kept if kept is not None and simulation.is_signal else first
        parts.append({name: own[chosen[own.index - 1]] for name, own in simulation.files.categories.items()})
    categories = {name: concatenated([part[name] for part in parts]) for name in parts[0]}
    return replace(simulation.files, categories=categories)


def with_couplings(couplings, largest=2.5):
    """Accept and reject the independent W pairs by their squared amplitudes. Also gives the luminosity that is left."""
    truth = selected(paths(240, "nominal")[0], 240).truth
    fermions = in_collision_frame(truth.momenta)
    beams = fermions[..., :1].sum(axis=1, keepdims=True) / 2 * np.array([[1, 0, 0, 1], [1, 0, 0, -1]])
    momenta = np.concatenate([beams, fermions], axis=1)
    new, old = (
        wzfit.squared_amplitude(W_PAIR, momenta, diagrams="CC03", couplings=given, **TRUTH) for given in (couplings, {})
    )
    kept = np.random.default_rng(1).random(len(new)) * largest < new / old
    assert np.maximum(new / old - largest, 0).mean() < 1e-3
    return kept, len(new) / largest / PICOBARNS[240][0]


def closure_rows():
    names, anomalous = ("m_w", "gamma_w", *COUPLINGS), {"dg1z": 0.04, "dkappa_gamma": -0.06, "lambda_gamma": -0.03}
    kept, thinned = with_couplings(anomalous)
    changed = [
        ("300 MeV lighter", "light", 1520, {"m_w": 80.058}, None),
        ("300 MeV heavier", "heavy", 1520, {"m_w": 80.658}, None),
        ("wider", "wide", 1520, {"m_w": 80.349, "gamma_w": 2.399}, None),
    ]
    nominal = [("as simulated", "nominal", 3660, {}, None), ("anomalous", "nominal", thinned, anomalous, kept)]
    for simulated, studies in ((None, nominal + changed), ("nominal", changed)):
        for label, signal, luminosity, changes, chosen in studies:
            known = learned(240, *names, signal=simulated)
            result = wzfit.fit(wzfit.Sample(data_of(240, signal, luminosity, chosen), learned=known), names)
            label += ", with `nominal_240` as the simulated signal" * bool(simulated)
            yield label, f"{luminosity:,.0f}", *closure_cells(result, TRUTH | changes, names)
    for sqrt_s, luminosity, counted in (
        (240, 3660, False),
        (190, 2400, False),
        (162.6, 500, False),
        (162.6, 500, True),
    ):
        data = data_of(sqrt_s, "nominal", luminosity)
        sample = wzfit.Sample(data, learned=learned(sqrt_s, "m_w"), luminosity=luminosity if counted else None)
        label = f"{sqrt_s} GeV, M_W alone" + ", with the rate" * counted
        yield label, f"{luminosity:,}", *closure_cells(wzfit.fit(sample), TRUTH, names)


def closure_cells(result, truth, names):
    for name in names:
        fitted, factor, digits = result.parameters.get(name), *((1e3, 0) if name in TRUTH else (1, 3))
        miss = fitted and factor * (fitted.value - truth.get(name, 0.0))
        if fitted and name in COUPLINGS:
            pieces = np.subtract(fitted.regions[95], truth.get(name, 0.0))
            yield f"{miss:+.3f} in " + " ∪ ".join(f"[{lower:+.3f}, {upper:+.3f}]" for lower, upper in pieces)
        else:
            yield f"{miss:+.{digits}f} ± {factor * fitted.total_error:.{digits}f}" if fitted else ""
    yield f"{result.goodness.p_value:.2g}" if result.valid else result.status


def pull_rows():
    for sqrt_s, luminosity in ((190, 2400), (240, 3660)):
        sample = wzfit.Sample(data_of(sqrt_s, "nominal", luminosity), learned=learned(sqrt_s, "m_w"))
        experiment, random, pulls = wzfit.Analysis(sample).experiment, np.random.default_rng(1), []
        numbers = [random.integers(N_EXPERIMENTS, size=len(data)) for data in experiment.datasets]
        for k in range(N_EXPERIMENTS):
            own = [data.part(number == k) for data, number in zip(experiment.datasets, numbers, strict=True)]
            likelihood = replace(experiment, datasets=own).likelihood()
            best = minimise(likelihood, likelihood.start)
            if best.status == "ok":
                pulls.append((best.values[0] - TRUTH["m_w"]) / np.sqrt(covariance_of(likelihood, best)[0, 0]))
        mean, width, error = np.mean(pulls), np.std(pulls, ddof=1), np.std(pulls) / np.sqrt(len(pulls))
        size = sum(map(len, numbers)) / N_EXPERIMENTS
        yield sqrt_s, len(pulls), f"{size:.0f}", f"{mean:+.2f} ± {error:.2f}", f"{width:.2f} ± {error / np.sqrt(2):.2f}"


def time_rows():
    with tempfile.TemporaryDirectory() as folder:
        counts = {path: round(1000 * pb) for path, pb in zip(paths(240, "nominal"), PICOBARNS[240], strict=True)}
        mix(Path(folder, "data.root"), counts)
        lines = ["tree_level = true", "[[sample]]", 'files = "data.root"', "sqrt_s = 240", 'learned = "learned.json"']
        for path, pb in zip(paths(240), PICOBARNS[240], strict=True):
            lines += ["[[sample.simulation]]", f"files = {json.dumps(str(path.resolve()))}", f"cross_section = {pb}"]
            lines += ["truth = { m_w = 80.358, gamma_w = 2.0843 }" if "ww" in path.name else "uncertainty = 0.05"]
        Path(folder, "analysis.toml").write_text("\n".join(lines), encoding="utf-8")
        for label in ("selection, learning and fit", "again, with the learned file"):
            output, seconds, memory = command("-m", "wzfit", "fit", Path(folder, "analysis.toml"), "--json")
            m_w = json.loads(output)["parameters"]["m_w"]
            fitted = f"{m_w['value']:.4f} ± {m_w['error']:.4f} (stat.), {m_w['total_error']:.4f} in all"
            yield label, f"{seconds:.0f}", f"{memory:.1f}", fitted


def sections():
    yield """
The simulation is the reference samples of Pythia 8.312 and Delphes 3.5.1 with the IDEA detector: 20,000 and
30,000 W pairs at 190 and 240 GeV and 5,000 at 162.6 GeV, with quark pairs and ZZ. Everything is measured on
independent events, which `validation/delphes/make.py` made with the seeds 2001 to 2016:

| in FRESH | events |
|---|---|
| `nominal_240`, `zz_240`, `qq_240` | 60,000, 5,000, 191,000 |
| `nominal_190`, `zz_190`, `qq_190` | 40,000, 2,700, 226,000 |
| `nominal_162.6`, `zz_162.6`, `qq_162.6` | 10,000, 1,000, 72,000 |
| `light_240`, `heavy_240`, `wide_240` | 25,000 each, with `--m-w 80.085`, `--m-w 80.685` and `--gamma-w 2.4` |

## The mass

The statistical error in MeV for 1 fb⁻¹, backgrounds included, after the default selection. An estimator that sets Σψ to
its expectation has the error √(Var ψ/N)/Cov(ψ, t), where t is the score of the true fermions. That is measured here for
every method, to about 1% in the sums.

The kinematic fits have the jets' resolutions, the cut on χ² and the rule for pairing that are best on the simulation,
out of 75 to 150. Their ψ is the regression of t on the fitted mass or masses, which is what an ideal template fit of
them reaches. They do not use two leptons. "Truth" has the true fermions of the selected signal, and no background.
"""
    yield table(["√s", "channel", *METHODS, "wzfit", "over two masses", "truth"], mass_rows())
    yield """
The score of the integrated matrix element, in set 1a or 2, adds next to nothing to what is learned, so the mass does
without it. At 190 GeV:
"""
    yield table(["channel", "that score", "learned", "both"], score_rows())
    yield """
## The couplings

The same, for each coupling with the others fixed, in all channels and without the rate. "Angle" is a fit of ten bins of
the W's production angle from the tuned two-mass fit. The last column is learned without the matrix element at the
fitted momenta.
"""
    columns = ["√s", "coupling", "angle", "wzfit", "over angle", "over truth", "without matrix element"]
    yield table(columns, coupling_rows())
    yield """
## Closure

The fitted minus the true value, in MeV for mass and width, at 240 GeV unless a row says otherwise. The errors include
the simulation's size. The rows share that simulation and the backgrounds, so they are correlated. The anomalous
sample has Δg1z = 0.04, Δκγ = −0.06 and λ = −0.03, and is the first, thinned by its squared amplitudes.
Without the rate, the couplings have a second solution near Δκγ = 0.3, so each is given with its 95% interval.
With the reference W pairs as the signal, M_W and Δκγ are both high by about 2.6 errors. Neither is with the other
simulated signal, which points to a fluctuation of that sample and not to the method.
"""
    yield table(["data", "pb⁻¹", "m_w", "gamma_w", *COUPLINGS, "goodness of fit"], closure_rows())
    yield f"## Pulls\n\nOf M_W, with the independent events dealt at random into {N_EXPERIMENTS} experiments."
    yield table(["√s", "valid fits", "events in each", "mean", "width"], pull_rows())
    yield f"## Time\n\n`wzfit fit analysis.toml` for 1 fb⁻¹ at 240 GeV, which is 69,872 events, on {machine()}."
    yield table(["run", "seconds", "GB", "M_W, for 80.358"], time_rows())


if __name__ == "__main__":
    write_page("simulation", "The fit with simulation", "simulation.py REFERENCE FRESH", *sections())
