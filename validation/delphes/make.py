"""Makes a slim Pythia + Delphes sample, and prints its cross-section.

    micromamba create -p ENV -c conda-forge delphes=3.5.1 pythia8=8.312
    python validation/delphes/make.py ENV ww.root --events 50000 --seed 1
    python validation/delphes/make.py ENV showered.root --lhe events.lhe --seed 1

The generator is compiled into the output's folder on first use.
"""

import argparse
import os
import re
import subprocess
import tempfile
from pathlib import Path

import awkward as ak
import numpy as np
import uproot
from les_houches import write_semileptonic
from scipy import stats

HERE = Path(__file__).parent
PROCESSES = {
    "ww": ["WeakDoubleBoson:ffbar2WW = on"],
    "zz": ["WeakDoubleBoson:ffbar2gmZgmZ = on"],
    "qq": [
        "WeakSingleBoson:ffbar2gmZ = on",
        "23:onMode = off",
        "23:onIfAny = 1 2 3 4 5",
        "PhaseSpace:increaseMaximum = on",
    ],
}
KEPT = {
    "Electron": "PT Eta Phi Charge",
    "Muon": "PT Eta Phi Charge",
    "Photon": "PT Eta Phi E",
    "JetDurhamN2": "PT Eta Phi Mass NCharged ExclYmerge23",
    "JetDurhamN4": "PT Eta Phi Mass NCharged ExclYmerge23 ExclYmerge34 ExclYmerge45",
    "Particle": "PID Status Px Py Pz E",
}
ENERGIES = 50  # Pythia's own beam spread distorts its ISR, so each sample is made of runs at fixed energies


def settings(options, les_houches):
    bosons = {24: (options.m_w, options.gamma_w), 23: (91.1876, 2.4952)}
    return [
        *("Beams:idA = 11", "Beams:idB = -11", "PDF:lepton = on", "Random:setSeed = on", "Print:quiet = on"),
        *(
            f"{pdg}:m0 = {mass}\n{pdg}:mWidth = {width}\n{pdg}:doForceWidth = on"
            for pdg, (mass, width) in bosons.items()
        ),
        *("ParticleDecays:limitCylinder = on", "ParticleDecays:xyMax = 2250", "ParticleDecays:zMax = 2500"),
        *(["Beams:frameType = 4", f"Beams:LHEF = {les_houches}"] if options.lhe else PROCESSES[options.process]),
        *options.set,
    ]


def runs(options):
    """Equally likely values of √s, with exactly the variance that the beam spread gives."""
    n = ENERGIES if options.beam_spread else 1
    relative = options.beam_spread / np.sqrt(2)
    quantiles = stats.norm.ppf((np.arange(n) + 0.5) / n)
    energies = options.sqrt_s * (1 + relative * quantiles / (quantiles.std() or 1))
    events = np.diff(np.arange(n + 1) * options.events // n)
    return [f"{events[k]} {options.seed * ENERGIES + k} {energies[k]} {relative}" for k in range(n)]


def compiled(env, folder, variables):
    program = folder.resolve() / "simulate"
    if not program.exists():
        root = subprocess.check_output([env / "bin/root-config", "--libs"], text=True, env=variables).split()
        paths = [f"-I{env}/include", f"-L{env}/lib", f"-Wl,-rpath,{env}/lib"]
        compiler = [env / "bin/x86_64-conda-linux-gnu-g++", "-O1", "-std=c++23", HERE / "simulate.cc", "-o", program]
        subprocess.run([*compiler, *paths, "-lDelphes", "-lpythia8", "-lEG", *root], check=True, env=variables)
    return program


def isolating_card(env, particle_flow):
    """The lines of the changed IDEA card, and the branches that are kept of its output."""
    card = [(env / "cards/delphes_card_IDEA.tcl").read_text(), (HERE / "isolated.tcl").read_text()]
    if not particle_flow:
        return card, KEPT
    card.append("lappend TreeWriter::Branch EFlowMerger/eflow ParticleFlowCandidate ParticleFlowCandidate")
    return card, KEPT | {"ParticleFlowCandidate": "PID Charge PT Eta Phi Mass"}


def stock_card(env, name):
    """A stock card's modules as far as its particle flow, which is all that wzfit reads of it."""
    card = [(env / f"cards/delphes_card_{name}.tcl").read_text()]
    # The Tcl that comes with Delphes cannot search a list, so the list of modules is shortened here.
    modules = re.sub("#.*", "", card[0]).partition("set ExecutionPath {")[2].partition("}")[0].split()
    needed = modules[: modules.index("EFlowMerger") + 1]
    card.append(f"set ExecutionPath {{{' '.join(needed)} TreeWriter}}")
    branches = "Delphes/allParticles Particle GenParticle EFlowMerger/eflow ParticleFlowCandidate ParticleFlowCandidate"
    card.append(f"set TreeWriter::Branch {{{branches}}}")
    return card, {"Particle": KEPT["Particle"], "ParticleFlowCandidate": "PID Charge PT Eta Phi Mass"}


def collections_of(source, kept):
    tree = uproot.open(source)["Delphes"]
    return {name: ak.zip({key: tree[f"{name}.{key}"].array() for key in keys.split()}) for name, keys in kept.items()}


def write(target, collections, order):
    data = {name: ak.to_packed(collection[order]) for name, collection in collections.items()}
    with uproot.recreate(target, compression=uproot.ZLIB(4)) as file:
        types = {name: collection.type.content for name, collection in data.items()}
        file.mktree("Delphes", types, counter_name="{}_size".format, field_name="{}.{}".format).extend(data)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("env", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--process", choices=PROCESSES, default="ww")
    amount = parser.add_mutually_exclusive_group(required=True)
    amount.add_argument("--events", type=int)
    amount.add_argument("--lhe", type=Path, help="shower these CC03 events of wzfit.generate, without a beam spread")
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--sqrt-s", type=float, default=240.0)
    parser.add_argument("--beam-spread", type=float, default=0.00185, help="relative, of each beam")
    parser.add_argument("--m-w", type=float, default=80.385, help="with a running width")
    parser.add_argument("--gamma-w", type=float, default=2.085)
    parser.add_argument("--particle-flow", action="store_true", help="keep the particle-flow objects too")
    parser.add_argument("--set", action="append", default=[], help="a further line of Pythia's settings")
    parser.add_argument("--card", help="a stock card, such as CEPC, of which only the particle flow is kept")
    options = parser.parse_args()
    env = options.env.resolve()
    variables = os.environ | {"PYTHIA8DATA": f"{env}/share/Pythia8/xmldoc", "ROOT_INCLUDE_PATH": f"{env}/include"}
    card, kept = stock_card(env, options.card) if options.card else isolating_card(env, options.particle_flow)
    card.append(f"set RandomSeed {options.seed}")
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, name) for name in ("card.tcl", "pythia.cmnd", "delphes.root")]
        files[0].write_text("\n".join(card) + "\n")
        les_houches = Path(scratch, "events.lhe")
        if options.lhe:
            options.events, options.beam_spread = write_semileptonic(options.lhe, les_houches, options.seed), 0.0
        files[1].write_text("\n".join(settings(options, les_houches)) + "\n")
        command = [compiled(env, options.output.parent, variables), *files]
        done = subprocess.run(command, input="\n".join(runs(options)), text=True, env=variables, capture_output=True)
        if done.returncode:  # otherwise its errors are only FastJet's, about events with fewer particles than jets
            raise SystemExit(done.stdout + done.stderr)
        collections = collections_of(files[2], kept)
        n_made = len(collections["Particle"])  # A Les Houches event that Pythia fails on is lost.
        shuffled = np.random.default_rng(options.seed).permutation(n_made)  # They come in order of energy.
        write(options.output, collections, shuffled)
    cross_sections = [float(line.split()[1]) for line in done.stdout.splitlines() if line.startswith("cross-section")]
    print(f"{options.output}: {n_made} of {options.events} events, {np.mean(cross_sections):.4g} pb")


if __name__ == "__main__":
    main()
