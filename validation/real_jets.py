"""Showered events: two jets as they are, with the hadronic energy, four jets, and direct reconstruction."""

from __future__ import annotations

import math

from common import INPUTS, PAGES, samples, table, with_error, write_page

# isort: split
import numpy as np
import pythia
import reconstruction
import uproot

import wzfit
from wzfit.detector import Detector, fit_response
from wzfit.physics.electroweak import off_shellness, to_fixed_width

TRUTH = to_fixed_width(80.23, pythia.WIDTH)[0]  # Pythia's width runs
PYTHIA = INPUTS | {"diagrams": "CC03"}  # Pythia has these diagrams only, and no Coulomb correction
ENERGIES = {"hadronic_energy": (("gen_q", "gen_qbar"), ("jet1", "jet2")), "lepton_energy": (("gen_lep",), ("lep",))}
CALIBRATION_MASSES, TEST_MASS, FOUR_JET_EVENTS = (79.73, 80.23, 80.73), 80.45, 10_000


def row(label, result):
    fitted = result.parameters["m_w"]
    per_1600 = 1e3 * fitted.error * math.sqrt(result.n_read / 1600)
    return (
        label,
        f"{result.n_used:,}",
        with_error(fitted),
        f"{(fitted.value - TRUTH) / fitted.error:+.1f}",
        f"{per_1600:.1f}",
    )


def momentum(columns, *names):
    return sum(
        np.column_stack([columns[f"{name}_{c}"] for c in ("e", "px", "py", "pz")]).astype(float) for name in names
    )


def transfer_row(halves, label, variables, responses, **options):
    """Each half is fitted with what the other half's truth says about the detector, so nothing is tuned to itself."""
    results = []
    for data, simulation in (halves, halves[::-1]):
        matched = {name: [momentum(simulation, *objects)[:, 0] for objects in ENERGIES[name]] for name in responses}
        detector = Detector(**{name: fit_response(true, seen - true) for name, (true, seen) in matched.items()})
        results.append(
            wzfit.fit(
                wzfit.read(data, sqrt_s=190), variables=variables, detector=detector, checks=False, **PYTHIA | options
            )
        )
    masses = [(r.parameters["m_w"].value, r.parameters["m_w"].error) for r in results]
    return combined(f"{label}, Pythia's inputs", masses, sum(r.n_used for r in results), sum(r.n_read for r in results))


def semileptonic_rows(path):
    default = wzfit.fit(wzfit.read(path, sqrt_s=190))
    yield row("set 1a, every default", default)
    columns = uproot.open(path)["events"].arrays(library="np")
    first = np.arange(len(columns["event"])) % 2 == 0
    halves = [{name: column[chosen] for name, column in columns.items()} for chosen in (first, ~first)]

    yield transfer_row(halves, "set 1a", "1a", [])
    yield transfer_row(halves, "set 1b, transfer function of E_h", "1b", ["hadronic_energy"])
    yield transfer_row(halves, "set 1b, transfer functions of E_h and E_l", "1b", list(ENERGIES), accuracy=0.5)

    for label, errors in (("5% jet and 1% lepton errors", (0.01, 0.05, 0.05)), ("equal errors", (0.03, 0.03, 0.03))):
        results = []
        for data, simulation in (halves, halves[::-1]):
            masses, simulated = (
                reconstruction.fitted_masses(*(momentum(c, n) for n in ("lep", "jet1", "jet2")), errors, 190.0)
                for c in (data, simulation)
            )
            pairs = [
                reconstruction.mass2(momentum(simulation, *pair))
                for pair in (("gen_lep", "gen_nu"), ("gen_q", "gen_qbar"))
            ]

            def weights_at(m_w, pairs=pairs):
                return off_shellness(*pairs, TRUTH, pythia.WIDTH) / off_shellness(*pairs, m_w, pythia.WIDTH)

            results.append(reconstruction.fit_spectrum(masses, simulated, weights_at, TRUTH)[:2])
        yield combined(f"direct reconstruction, {label}", results, len(first), len(first))
    yield "jet masses 1% higher", "", f"{default.systematics['jet_mass_scale'].shifts['m_w']:+.3f}", "", ""


def combined(label, results, n_used, n_read):
    values, errors = np.array(results).T
    value, error = np.average(values, weights=errors**-2), np.sum(errors**-2) ** -0.5
    return (
        label,
        f"{n_used:,}",
        f"{value:.3f} ± {error:.3f}",
        f"{(value - TRUTH) / error:+.1f}",
        f"{1e3 * error * math.sqrt(n_read / 1600):.1f}",
    )


def four_jet_rows(path):
    def simulated(mass, seed):
        return wzfit.read(pythia.four_jets(mass, FOUR_JET_EVENTS, seed), sqrt_s=190)

    options = PYTHIA | {"width_convention": "running"}
    line = wzfit.calibrate({mass: simulated(mass, seed) for seed, mass in enumerate(CALIBRATION_MASSES, 1)}, **options)
    wzfit.plot.calibration(line).savefig(PAGES / "calibration.png", dpi=80)
    for true, fitted, error in line.points:
        yield "calibration", f"{true:.3f}", f"{fitted:.3f} ± {error:.3f}", "", ""
    for label, true, events in (
        ("another sample", TEST_MASS, simulated(TEST_MASS, 4)),
        ("the reference sample", 80.23, wzfit.read(path, sqrt_s=190)),
    ):
        result = line.apply(wzfit.fit(events, checks=False, **options))
        found = result.calibrated
        yield (
            label,
            f"{true:.3f}",
            with_error(result.parameters["m_w"]),
            found,
            f"{(found.value - true) / math.hypot(found.error, found.calibration_error):+.1f}",
        )
    yield (
        "line",
        "",
        f"offset {line.offset:+.3f} ± {line.offset_error:.3f}",
        f"slope {line.slope:.3f} ± {line.slope_error:.3f}, errors × {line.error_scale:.2f}",
        "",
    )


if __name__ == "__main__":
    folder = samples(__doc__) / "showered"
    PAGES.mkdir(exist_ok=True)
    write_page(
        "real_jets",
        "Real jets",
        "real_jets.py SAMPLES",
        f"""
The events are Pythia 8's at 190 GeV, showered and hadronised, with Durham jets and no detector smearing.

## Two jets and a lepton

The true mass is {TRUTH:.3f} GeV with a fixed width. "Pythia's inputs" are CC03 at tree level with its widths.
Transfer functions are Gaussian mixtures, fitted to the other half of the events. Direct
reconstruction is a kinematic fit with equal W masses, then a fit of that mass's spectrum to the other half of the
events, reweighted (`validation/reconstruction.py`). Each half calibrates the other, so its central value is the truth
by construction, and only its error can be compared. That error leaves out the size of the simulation.
""",
        table(
            ["method", "events used", "M_W", "pull", "error for 1,600 events, MeV"],
            semileptonic_rows(folder / "ww_semileptonic_ecm190.root"),
        ),
        f"## Four jets\n\nSet 2 is calibrated on three samples of {FOUR_JET_EVENTS:,} events and tested on two "
        "others. Masses "
        "are in Pythia's running-width convention. The offset is the shift of an uncalibrated result.",
        table(["sample", "true", "fitted", "calibrated", "pull"], four_jet_rows(folder / "ww_hadronic_ecm190.root")),
        "![The calibration line](calibration.png)",
    )
