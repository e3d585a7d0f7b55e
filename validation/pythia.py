"""Showered W pairs from Pythia 8 at any mass and energy, clustered into Durham jets as in the reference samples."""

from __future__ import annotations

import tempfile
from pathlib import Path

import awkward as ak
import fastjet
import pandas as pd
import pythia8mc
import vector

FOLDER = Path(tempfile.gettempdir()) / "wzfit-pythia"
WIDTH, MAX_COS, DRESSING = 2.0337, 0.995, 0.1
SETTINGS = f"""
Beams:idA = 11
Beams:idB = -11
WeakDoubleBoson:ffbar2WW = on
PDF:lepton = on
23:m0 = 91.1888
23:mWidth = 2.4974
23:doForceWidth = on
24:mWidth = {WIDTH}
24:doForceWidth = on
24:onMode = off
Random:setSeed = on
Print:quiet = on
"""
_CHUNK = 2000


def four_jets(running_mass: float, n_events: int, seed: int) -> Path:
    """A Parquet file of fully hadronic events at 190 GeV."""
    decays = ["24:onIfAny = 1 2 3 4"]
    return _sample("four_jets", decays, lambda ids, _, p, seen: _jets(p[seen], 4), running_mass, 190, n_events, seed)


def muons(running_mass: float, sqrt_s: float, n_events: int, seed: int) -> Path:
    """A Parquet file of a dressed μ⁻ and two jets, with the four true fermions as ``gen_*``."""
    decays = ["24:onPosIfAny = 1 2 3 4", "24:onNegIfAny = 13"]
    return _sample(f"muons_{sqrt_s}", decays, _muon_and_jets, running_mass, sqrt_s, n_events, seed)


def _sample(name, decays, objects_of, running_mass, sqrt_s, n_events, seed):
    path = FOLDER / f"{name}_{running_mass}_{n_events}_{seed}.parquet"
    if path.exists():
        return path
    pythia = pythia8mc.Pythia("", False)
    own = [f"24:m0 = {running_mass}", f"Beams:eCM = {sqrt_s}", f"Random:seed = {seed}"]
    for line in [*SETTINGS.strip().splitlines(), *decays, *own]:
        assert pythia.readString(line), line
    pythia.init()
    frames = []
    for _ in range(n_events // _CHUNK):
        particles = pythia.nextBatch(_CHUNK, "skip").prt
        ids, status, given = particles.id, particles.status, particles.p
        p = vector.zip({"px": given.px, "py": given.py, "pz": given.pz, "E": given.e})
        seen = (status > 0) & (abs(p.pz) < MAX_COS * p.p) & (abs(ids) != 12) & (abs(ids) != 14) & (abs(ids) != 16)
        objects = objects_of(ids, status, p, seen)
        axes = {"px": "px", "py": "py", "pz": "pz", "e": "E"}
        frames.append(
            pd.DataFrame({f"{o}_{a}": ak.to_numpy(getattr(v, b)) for o, v in objects.items() for a, b in axes.items()})
        )
    FOLDER.mkdir(exist_ok=True)
    pd.concat(frames, ignore_index=True).to_parquet(path)
    return path


def _jets(particles, n):
    durham = fastjet.JetDefinition0Param(fastjet.ee_kt_algorithm)
    jets = fastjet.ClusterSequence(particles, durham).exclusive_jets(n_jets=n)
    return {f"jet{k + 1}": jets[:, k] for k in range(n)}


def _muon_and_jets(ids, status, p, seen):
    """The W's muon is taken to be the most energetic one."""
    is_muon = ak.local_index(ids) == ak.argmax(p.E * ((ids == 13) & (status > 0)), axis=1)
    dressed = is_muon | (seen & (ids == 22) & (p.deltaangle(p[is_muon][:, 0]) < DRESSING))
    hard, quark = abs(status) == 23, abs(ids) < 10
    truth = {"lep": ids == 13, "nu": ids == -14, "q": quark & (ids > 0), "qbar": quark & (ids < 0)}
    lepton = vector.zip({axis: ak.sum(getattr(p, axis)[dressed], axis=1) for axis in ("px", "py", "pz", "E")})
    return {"lep": lepton, **_jets(p[seen & ~dressed], 2)} | {f"gen_{n}": p[hard & c][:, 0] for n, c in truth.items()}
