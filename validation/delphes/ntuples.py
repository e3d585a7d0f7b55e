"""Writes the flat n-tuples of tutorials/bdt_to_mass.py, as a user's own analysis would.

They hold the four-jet events of the small Delphes samples, with the score of boosted trees against quark pairs.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import wzfit

ROOT = Path(__file__).parents[2]
FILES = {name: ROOT / f"tests/data/detector/{name}_240.root" for name in ("ww", "qq", "zz")}
FILES["data"] = ROOT / "tutorials/data/delphes_240.root"
INPUTS = ["y23", "y34", "y45", "jet_tracks", "min_jet_tracks"]
N_TREES, LEARNING_RATE = 30, 0.3  # So few trees of one cut each cannot learn their sample's noise.


def boosted(signal, background):
    """Each tree's input, its threshold, and what it adds to the logit below and above that."""
    x, y = np.vstack([signal, background]), np.repeat([1, 0], [len(signal), len(background)])
    weights, logits, trees = np.where(y, 1 / len(signal), 1 / len(background)), np.zeros(len(y)), []
    cuts = [(i, t) for i in range(x.shape[1]) for t in np.quantile(x[:, i], np.linspace(0.1, 0.9, 9))]
    for _ in range(N_TREES):
        p = expit(logits)
        sums = [[np.bincount(x[:, i] > t, weights * v, 2) for v in (y - p, p * (1 - p))] for i, t in cuts]
        slopes, curvatures = np.moveaxis(sums, 1, 0)
        steps = slopes / (curvatures + 1e-3)
        best = (steps * slopes).sum(axis=1).argmax()
        i, threshold = cuts[best]
        trees.append((i, threshold, LEARNING_RATE * steps[best]))
        logits += trees[-1][2][(x[:, i] > threshold).astype(int)]
    return trees


def table_of(events, with_truth):
    particles = {f"jet{k + 1}": events.jets[:, k] for k in range(4)}
    numbers = {f"jet{k + 1}_tracks": events.variables[f"tracks_j{k + 1}"] for k in range(4)}
    if with_truth:
        particles |= {f"gen{k + 1}": events.truth.momenta[:, k] for k in range(4)}
        numbers |= {f"gen{k + 1}_pdg": events.truth.ids[:, k] for k in range(4)}
    momenta = {f"{name}_{x}": p[:, k] for name, p in particles.items() for k, x in enumerate(["e", "px", "py", "pz"])}
    rounded = (pd.DataFrame(momenta) * 1024).round() / 1024  # This is about 1 MeV, and halves the files.
    return rounded.astype(np.float32).join(pd.DataFrame(numbers).astype(np.int8))


if __name__ == "__main__":
    events = {name: wzfit.select(path, sqrt_s=240).categories["four_jets"] for name, path in FILES.items()}
    inputs = {name: np.column_stack([own.variables[key] for key in INPUTS]) for name, own in events.items()}
    trees = boosted(inputs["ww"], inputs["qq"])
    for name, own in events.items():
        score = expit(sum(steps[(inputs[name][:, i] > threshold).astype(int)] for i, threshold, steps in trees))
        table = table_of(own, name == "ww").assign(bdt=score.astype(np.float32))
        options = {"compression": "zstd", "use_dictionary": False, "use_byte_stream_split": True}
        table.to_parquet(ROOT / f"tutorials/data/four_jets_{name}.parquet", **options)
