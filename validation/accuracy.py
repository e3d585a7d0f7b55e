"""Noise and bias of the default accuracy, against a far more accurate run on the same events."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from common import COUPLINGS, FINAL_STATES, M_W, PLAIN, table, write_page

import wzfit
from wzfit.integrate.event_integrals import Effort, integrate_events
from wzfit.integrate.normalisation import cross_sections

FINE = 4
CENTRAL = (0, 0)  # the window
EVENTS = {  # for M_W alone, at 161, 190 and 365 GeV
    "1a": (100_000, 1_000_000, 150_000),
    "1b": (50_000, 100_000, 50_000),
    "2": (50_000, 50_000, 50_000),
    "3": (60_000, 250_000, 20_000),
}
JOINT_EVENTS = {
    "1a": (1500, 1500, 500),
    "1b": (3000,) * 3,
    "2": (3000,) * 3,
    "3": (500, 500, 100),
    "angles": (1000, 2000, 500),
}
ENERGIES = (161.0, 190.0, 365.0)


def model_of(name, sqrt_s, **options):
    return wzfit.Model.of(
        **{"final_state": FINAL_STATES[name], "sqrt_s": sqrt_s, "variables": name, "m_w": M_W} | PLAIN | options
    )


def slopes(density, values, tables):
    """∂ ln(row)/∂M_W from the values on the grid."""
    return density.log_gradients(density.expansion.coefficients(tables, CENTRAL), values)[:, 0]


def event_slopes(density, values, rows, effort):
    return slopes(density, values, integrate_events(density.measurement, effort, density.expansion.grid(CENTRAL), rows))


def bias_row(label, model, n):
    density, truth = model.density(["m_w"]), model.values(["m_w"])
    rows = model.density().sample(n, np.zeros(0), np.random.default_rng(1), repeated=True)
    default, fine = (event_slopes(density, truth, rows, effort) for effort in (Effort(1, 0), Effort(FINE, 2)))
    shifts = 1e3 * (default - fine) / fine.var()
    error, noise = 1e3 / np.sqrt(n * fine.var()), np.std(default - fine) / np.std(fine)
    return (
        label,
        f"{model.sqrt_s:g}",
        f"{n:,}",
        f"{error:.1f}",
        f"{noise:.1%}",
        f"{shifts.mean():+.2f} ± {shifts.std() / n**0.5:.2f}",
    )


def series_shift(model):
    """In MeV, from the usual series to the longer ones, on the same nodes and Sobol points."""
    rows, truth, scores = model.density().sample(5000, np.zeros(0), np.random.default_rng(1)), model.values(["m_w"]), []
    for accuracy in (1, 4):
        density = model.changed(accuracy=accuracy).density(["m_w"])
        rate = cross_sections(density.measurement, density.expansion.grid(CENTRAL), 2**19, 64, 0).sum(0, keepdims=True)
        scores.append(event_slopes(density, truth, rows, Effort(1, 0, refines=False)) - slopes(density, truth, rate))
    return f"{1e3 * abs(np.mean(scores[0] - scores[1])) / np.var(scores[1]):.3f}"


def bias_rows():
    for name, counts in EVENTS.items():
        for sqrt_s, n in zip(ENERGIES, counts, strict=True):
            yield bias_row(name, model_of(name, sqrt_s), n)
    yield bias_row("1a", model_of("1a", 240.0), 100_000)
    yield bias_row("1a, every default", wzfit.Model("mu- vm~ j j", 190.0, m_w=M_W), 50_000)
    yield bias_row("1a, CC20, every default", wzfit.Model("e- ve~ j j", 190.0, m_w=M_W), 100_000)
    yield bias_row("1a, as for real jets", model_of("1a", 190.0, max_cos_photon=0.995, fsr="dressed"), 50_000)


def noise_rows():
    for name, counts in JOINT_EVENTS.items():
        floating = COUPLINGS if name == "angles" else ["m_w", "gamma_w", *COUPLINGS]
        for sqrt_s, n in zip(ENERGIES, counts, strict=True):
            model = model_of(name, sqrt_s)
            rows = model.density().sample(n, np.zeros(0), np.random.default_rng(1))
            density = model.density(floating)
            names = density.expansion.names
            tables = (replace(density, seed=seed).event_table(rows, (0, 0), keep=False) for seed in (0, 2))
            first, second = (density.log_gradients(t, model.values(names)) for t in tables)
            noise = dict(zip(names, np.std(first - second, axis=0) / np.std(first, axis=0) / np.sqrt(2), strict=True))
            yield (
                name,
                f"{sqrt_s:g}",
                f"{n:,}",
                *(f"{noise[p]:.1%}" if p in noise else "" for p in ["m_w", "gamma_w", *COUPLINGS]),
            )


if __name__ == "__main__":
    write_page(
        "accuracy",
        "Numerical accuracy",
        "accuracy.py",
        f"""
Generated events are integrated twice: as by default, and on {FINE} times as many other nodes. Unless a row says
otherwise, the model is CC03 with ISR, at tree level and unfolded.

- *Noise* is the rms difference of ∂ln p/∂θ between the two, over the rms of that derivative. It is the numerical
  scatter of a fitted θ in units of its statistical error. The aim is 3% or less.
- *Bias* is the mean of that difference, as a shift of M_W. The aim is 0.5 MeV or less. A bias that falls as one over
  the nodes is a third larger than this.

The longer series of `accuracy=4` move M_W by {series_shift(model_of("1a", 190.0))} MeV in set 1a at 190 GeV. The
normalisation adds a scatter, which `numerical_error` includes; [Speed](benchmark.md#large-jobs-and-everything-else)
shows it for large samples.
""",
        "## M_W alone\n\nErrors and shifts are in MeV.",
        table(["set", "√s", "events", "statistical error", "noise", "bias"], bias_rows()),
        "## Noise with all parameters floating\n\nHere it comes from two runs at the default accuracy, on "
        "different nodes.",
        table(["set", "√s", "events", "m_w", "gamma_w", *COUPLINGS], noise_rows()),
    )
