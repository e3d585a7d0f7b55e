"""Efficiency and purity of the default selection, and the bias of the fit without simulation, on Delphes events."""

import argparse
import json
from pathlib import Path

import numpy as np
from common import table, write_page

import wzfit
from wzfit.events.balance import balance_of
from wzfit.events.kinematics import four_vector, mass, momentum
from wzfit.events.reading import Reading
from wzfit.physics.final_state import is_quark
from wzfit.selection import pieces_of, select
from wzfit.selection.variables import merging_scales

M_W, GAMMA_W = 80.358, 2.0843
PYTHIA = {"diagrams": "CC03", "tree_level": True, "gamma_w": GAMMA_W}
KINDS = {
    "ℓνqq": ("e_nu_qq", "mu_nu_qq"),
    "four jets": ("four_jets",),
    "τνqq": ("tau_nu_qq",),
    "two leptons": ("two_leptons",),
}
FILES_IN_A_FIT = 4
CARDS = [  # the card, √s and the seed
    *((card, 240, 4001) for card in ("IDEA", "CEPC", "ILD", "ALEPH")),
    ("CEPC", 190, 4002),
    *((card, 240, 4010) for card in ("DELPHI", "L3", "OPAL")),
    ("ALEPH", 190, 4011),
]
CARD_HEADER = ["card", "√s", "events", "energy off by", "scatter", "bias, MeV", "error given, MeV", "the events are"]


def true_kind(truth):
    ids = np.abs(truth.ids)
    quarks = (ids < 10).sum(axis=1)
    return np.select([quarks == 4, quarks == 0, (ids == 15).any(axis=1)], ["four jets", "two leptons", "τνqq"], "ℓνqq")


def plain_cuts(path, sqrt_s):
    """Find the rows that pass the cuts which the page describes, by kind."""
    blocks = [piece.read() for piece in pieces_of(path, Reading(sqrt_s=sqrt_s))]
    passed = [passes_plain_cuts(block.objects, sqrt_s) for block in blocks]
    rows = np.concatenate([block.index for block in blocks]) - 1
    return {kind: rows[np.concatenate([own[kind] for own in passed])] for kind in passed[0]}


def passes_plain_cuts(objects, sqrt_s):
    two, four = objects.two_jets, objects.four_jets
    n_leptons = objects.leptons[objects.leptons.momenta[:, 0] > 20].counts
    lepton, seen = objects.leptons.padded(objects.leptons.momenta, 1)[:, 0], four.total()
    size, tracks = momentum(seen), four.padded(four.fields["tracks"], 4)
    semileptonic = [
        n_leptons == 1,
        two.padded(two.fields["tracks"], 2).sum(axis=1) >= 6,
        (size > 15) & (np.abs(seen[:, 3]) < 0.98 * size),
        np.abs(mass(two.total()) - 80) < 30,
        np.abs(mass(lepton + four_vector(size, -seen[:, 1:])) - 85) < 30,
    ]
    y34 = merging_scales(four.padded(four.momenta, 4))["y34"]
    hadronic = [
        n_leptons == 0,
        seen[:, 0] > 0.8 * sqrt_s,
        tracks.sum(axis=1) >= 20,
        tracks.min(axis=1) >= 2,
        y34 > 0.005,
    ]
    return {"ℓνqq": np.all(semileptonic, axis=0), "four jets": np.all(hadronic, axis=0)}


def default_cuts(selected):
    return {kind: np.concatenate([selected.categories[n].index - 1 for n in names]) for kind, names in KINDS.items()}


def selection_rows(folder):
    samples = json.loads((folder / "samples.json").read_text(encoding="utf-8"))
    for sqrt_s in (162.6, 190, 240):
        paths = {process: folder / f"{process}_ecm{sqrt_s}.root" for process in ("ww", "zz", "qq")}
        pb = {process: 1 / samples[path.name]["luminosity_inv_pb"] for process, path in paths.items()}
        selected = {process: select(path, sqrt_s=sqrt_s) for process, path in paths.items()}
        truth = true_kind(selected["ww"].truth)
        default = {process: default_cuts(found) for process, found in selected.items()}
        plain = {process: plain_cuts(path, sqrt_s) for process, path in paths.items()}
        for kind in KINDS:
            reference = shares(kind, plain, truth, pb)[:2] if kind in plain["ww"] else ["", ""]
            yield [sqrt_s, kind, *shares(kind, default, truth, pb), *reference]


def shares(kind, rows, truth, pb):
    """Efficiency, purity, and the shares of other W pairs, ZZ and qq."""
    right = (truth[rows["ww"][kind]] == kind).sum()
    parts = np.array([right * pb["ww"], *(len(rows[process][kind]) * pb[process] for process in pb)])
    parts[1] -= parts[0]
    return [f"{share:.1%}" for share in (right / (truth == kind).sum(), *parts / parts.sum())]


def fitted(paths, sqrt_s, floating="m_w", checks=False, **options):
    events = select(paths, sqrt_s=sqrt_s).to_events()
    return wzfit.fit(events, floating, checks=checks, **PYTHIA | events.stated | options)


def mass_row(label, *results):
    values, errors = np.array([(r.parameters["m_w"].value, r.parameters["m_w"].error) for r in results]).T
    bias, error = np.average(values, weights=errors**-2) - M_W, (errors**-2).sum() ** -0.5
    goodness = results[0].goodness if len(results) == 1 else None
    counts = (f"{sum(getattr(result, name) for result in results):,}" for name in ("n_read", "n_used"))
    test = "" if goodness is None else f"{goodness.p_value:.1g} ({goodness.worst})"
    return [label, *counts, f"{1e3 * bias:+.0f} ± {1e3 * error:.0f}", test]


def bias_rows(folder):
    for sqrt_s in (240, 190):
        paths, results = sorted(folder.glob(f"ww_{sqrt_s}_*.root")), []
        for start in range(0, len(paths), FILES_IN_A_FIT):
            results.append(fitted(paths[start : start + FILES_IN_A_FIT], sqrt_s, checks=not results))
            yield mass_row(f"{sqrt_s} GeV, sample {len(results)}", results[-1])
        if len(results) > 1:
            yield mass_row(f"**{sqrt_s} GeV, their mean**", *results)


def variation_rows(folder):
    ww, zz, qq = (folder / f"{process}_ecm240.root" for process in ("ww", "zz", "qq"))
    yield mass_row("W pairs alone", fitted(ww, 240))
    yield mass_row("with quark pairs and ZZ", fitted([ww, qq, zz], 240, checks=True))
    both = fitted(ww, 240, ["m_w", "gamma_w"], uncalibrated=True)
    width = both.parameters["gamma_w"]
    yield mass_row(
        f"Γ_W floats, uncalibrated, and is {1e3 * (width.value - GAMMA_W):+.0f} ± {1e3 * width.error:.0f} MeV off", both
    )


def card_rows(folder):
    """Fit each card's jets, and then the true fermions of the same events. Only the shift between them is shown."""
    for card, sqrt_s, seed in CARDS:
        selected = select(folder / f"card_{card}_{seed}.root", sqrt_s=sqrt_s)
        events = selected.to_events()
        channels = [events.select(state, shuffle_jets=True) for state in ("e- ve~ j j", "mu- vm~ j j")]
        rows = np.concatenate([channel.index for channel in channels]) - 1
        # All true leptons are negative. Electrons are fitted as muons, which is the same to the CC03 diagrams.
        as_muons = {"sqrt_s": sqrt_s, "final_state": "mu- vm~ j j", "trust": ["sqrt_s"]}
        measured = np.concatenate([channel.measured for channel in channels])
        ids, momenta = np.abs(selected.truth.ids[rows]), selected.truth.momenta[rows]
        order = np.argsort(np.where(is_quark(ids), 20, ids), axis=1, kind="stable")
        true = np.take_along_axis(momenta, order[..., None], axis=1)
        options = PYTHIA | events.stated | {"fsr": None, "accuracy": 0.125, "checks": False, "uncalibrated": True}
        of_jets = wzfit.fit(wzfit.read(table_of(measured), **as_muons), **options).parameters["m_w"]
        options.pop("max_cos_photon")
        of_truth = wzfit.fit(wzfit.read(table_of(true), **as_muons, jets="partons"), **options).parameters["m_w"]
        balance, noise = balance_of(events), np.sqrt(of_jets.error**2 - of_truth.error**2)
        yield [
            card,
            sqrt_s,
            f"{len(events):,}",
            f"{-balance.shift:+.2%}",
            f"{balance.width:.1%}",
            f"{1e3 * (of_jets.value - of_truth.value):+.0f} ± {1e3 * noise:.0f}",
            f"{1e3 * balance.mass_error:.0f}",
            "refused" if balance.is_too_poor else "fitted",
        ]


def table_of(momenta):
    positions = {"lep": 0, "jet1": 2, "jet2": 3}
    return {f"{n}_{x}": momenta[:, i, k] for n, i in positions.items() for k, x in enumerate(("e", "px", "py", "pz"))}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path, help="the folder of the nine Delphes samples and samples.json")
    parser.add_argument("fresh", type=Path, help="a folder of the ww_*.root and card_*.root files from delphes/make.py")
    folders = parser.parse_args()
    shares_header = [
        "√s",
        "category",
        "efficiency",
        "purity",
        "other WW",
        "ZZ",
        "qq",
        "plain efficiency",
        "plain purity",
    ]
    mass_header = ["events", "read", "fitted", "M_W minus the truth, MeV", "goodness of fit"]
    write_page(
        "selection",
        "Selection, and the fit without simulation",
        "selection.py REFERENCE FRESH",
        INTRODUCTION,
        table(shares_header, selection_rows(folders.reference)),
        BIAS,
        table(mass_header, bias_rows(folders.fresh)),
        VARIATIONS,
        table(mass_header, variation_rows(folders.reference)),
        OTHER_CARDS,
        table(CARD_HEADER, card_rows(folders.fresh)),
    )


INTRODUCTION = """
The events are from Pythia 8.312 and Delphes 3.5.1 with the IDEA detector, as in
[tests/data/detector](../../tests/data/detector/README.md). Delphes has no fake leptons and a perfect particle flow,
and the only backgrounds are quark pairs and ZZ, so a real detector's purities are lower.

## Efficiency and purity

The reference samples have 5,000, 20,000 and 30,000 W pairs at the three energies, and the default cuts were chosen on
them. An efficiency is relative to all W pairs of that decay. For two leptons those include taus that decay to
hadrons, which the category does not seek.

The plain cuts are for comparison. For ℓνqq they ask for exactly one dressed lepton above 20 GeV, 6 tracks in the jets,
a missing momentum above 15 GeV with |cos θ| < 0.98, 50 < m(jj) < 110 and 55 < m(ℓν) < 115. For four jets they ask for
no such lepton, a visible energy above 0.8 √s, 20 tracks and 2 in each jet, and y34 > 0.005.
"""
BIAS = """
## The mass without simulation

Nothing was tuned on these events, and no shift is applied. The model is Pythia's: CC03 at tree level with its width.
The errors are from the likelihood's curvature. Each file is made by `python validation/delphes/make.py ENV
FRESH/ww_240_K.root --events 50000 --seed SEED`, with the seeds 1001 to 1012, or with `--sqrt-s 190 --beam-spread 0`
and the seeds 1101 to 1104.
"""
VARIATIONS = """
These rows share the reference W pairs at 240 GeV (1.8 fb⁻¹), so their differences are better known than their errors
suggest. The quark pairs have the same luminosity, and the ZZ events 1.6 times as much.
"""
OTHER_CARDS = """
## Other detectors

The bias is the raw mass from a stock card's particle flow, minus that from the same events' true fermions. The energy
balance gives the other columns; [the manual](../without_simulation.md#the-energy-balance) explains it. Its constants
were set on the first five rows and on IDEA samples at other energies, and the last four rows are a test. The CircularEE
card gives the same particles as the CEPC card.

Each file is made by `python validation/delphes/make.py ENV FRESH/card_CARD_SEED.root --card CARD --sqrt-s ENERGY --seed
SEED --events N --beam-spread 0 --set 24:onMode=off --set "24:onPosIfAny=1 2 3 4 5" --set "24:onNegIfAny=11 13"`,
without `--card` for IDEA. The seeds are in `validation/selection.py`. N is 14,000 for the first five rows, and then
10,000.
"""

if __name__ == "__main__":
    main()
