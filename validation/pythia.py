"""Showered, fully hadronic W pairs from Pythia 8 at any mass, clustered into jets."""

from __future__ import annotations

import tempfile
from pathlib import Path

import awkward as ak
import fastjet
import numpy as np
import pandas as pd
import pythia8mc

FOLDER = Path(tempfile.gettempdir()) / "wzfit-pythia"
WIDTH = 2.0337
SETTINGS = f"""
Beams:idA = 11
Beams:idB = -11
Beams:eCM = 190
WeakDoubleBoson:ffbar2WW = on
PDF:lepton = on
23:m0 = 91.1888
23:mWidth = 2.4974
23:doForceWidth = on
24:mWidth = {WIDTH}
24:doForceWidth = on
24:onMode = off
24:onIfAny = 1 2 3 4
Random:setSeed = on
Print:quiet = on
"""


def four_jets(running_mass: float, n_events: int, seed: int) -> Path:
    """A Parquet file of four Durham jets from the stable particles with |cos θ| < 0.995, neutrinos apart."""
    path = FOLDER / f"four_jets_{running_mass}_{n_events}_{seed}.parquet"
    if path.exists():
        return path
    pythia = pythia8mc.Pythia("", False)
    for line in [*SETTINGS.strip().splitlines(), f"24:m0 = {running_mass}", f"Random:seed = {seed}"]:
        assert pythia.readString(line), line
    pythia.init()
    particles = pythia.nextBatch(n_events, "skip").prt
    p = particles.p
    visible = (particles.status > 0) & (abs(p.pz) < 0.995 * np.sqrt(p.px**2 + p.py**2 + p.pz**2))
    for neutrino in (12, 14, 16):
        visible = visible & (abs(particles.id) != neutrino)
    momenta = ak.zip({"px": p.px, "py": p.py, "pz": p.pz, "E": p.e}, with_name="Momentum4D")[visible]
    jets = fastjet.ClusterSequence(momenta, fastjet.JetDefinition0Param(fastjet.ee_kt_algorithm)).exclusive_jets(
        n_jets=4
    )
    FOLDER.mkdir(exist_ok=True)
    pd.DataFrame(
        {f"jet{k + 1}_{c}": ak.to_numpy(jets[:, k][c]) for k in range(4) for c in ("px", "py", "pz", "E")}
    ).to_parquet(path)
    return path
