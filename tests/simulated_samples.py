"""The small Delphes samples in memory, and ways to make data of them whose right answer is known."""

from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np

import wzfit
from wzfit.selection import Selection
from wzfit.selection.objects import Objects
from wzfit.selection.pieces import KeptPiece
from wzfit.simulation.learned import Learned
from wzfit.simulation.pipeline import Pipeline
from wzfit.simulation.reweighting import EventWeights, Physics

DATA = Path(__file__).parent / "data"
WW, ZZ, QQ = (DATA / "detector" / f"{name}_240.root" for name in ("ww", "zz", "qq"))
TUTORIAL_DATA = Path(__file__).parents[1] / "tutorials" / "data" / "delphes_240.root"
M_W, GAMMA_W = 80.358, 2.0843
TRUTH = {"m_w": M_W, "gamma_w": GAMMA_W}
EXACT = {"sqrt_s": 240, "tree_level": True, "self_calibration": False}
CATEGORIES = ("e_nu_qq", "mu_nu_qq", "four_jets", "tau_nu_qq", "two_leptons")


def only(*categories):
    """The cuts that switch off all other categories. Each number of jets has its own network, which costs seconds."""
    return dict.fromkeys(name for name in CATEGORIES if name not in categories)


@cache
def _read(path):
    return wzfit.select(path, sqrt_s=240)


def block_of(path, k=0, n=1):
    """Every n-th event of a file, from the k-th on, as if no others had been generated."""
    (piece,) = _read(path).pieces
    block = piece.read()
    return subset(block, block.index % n == k)


def subset(block, mask):
    return replace(block[mask], n_read=int(mask.sum()), sum_of_weights=float(block.weights[mask].sum()))


def selected(*blocks, cuts=None):
    """These blocks as data or as a simulation. A fit looks only at the pieces and at the selection."""
    return replace(_read(WW), pieces=tuple(map(KeptPiece, blocks)), selection=Selection.of(cuts))


def weighted(block, factors):
    return replace(block, weights=factors * block.weights)


def reweighted(block, learned, **values):
    """W pairs as they would be at other values of the parameters that were learned."""
    physics, series = Physics.of(TRUTH, 240.0, {"tree_level": True}), learned.contents.summariser.series
    return weighted(block, EventWeights(physics, series, block.truth, np.ones(len(block))).weights(**values))


def distorted(block, *, leptons=None, photons=None, jets=None):
    """Each function gives the new four-momenta of a collection. None of the package's own variations is used."""
    old = block.objects
    changes = (old.leptons, leptons), (old.photons, photons), (old.two_jets, jets), (old.four_jets, jets)
    new = (replace(part, momenta=change(part)).by_energy() if change else part for part, change in changes)
    return replace(block, objects=Objects(*new))


def times(factor):
    return lambda particles: factor * particles.momenta


def taking_its_own_events(learned):
    """A fit refuses data that are in its simulation. Only those, however, have an exactly known answer."""
    return Learned(replace(learned.contents, keys={}))


@contextmanager
def in_the_folds_of(block, learned, cuts):
    """Distorted copies of the block's events go to the same networks as the events, and so share all their noise."""
    pipeline = Pipeline(Selection.of(cuts), learned.contents.summariser, {})
    keys = pipeline.fold_keys(block, pipeline.selection.sort(block))
    with mock.patch.object(Pipeline, "fold_keys", lambda _, own, __: keys[np.searchsorted(block.index, own.index)]):
        yield


def values_of(result, names=None):
    return np.array([result.parameters[name].value for name in names or result.floating])


def errors_of(result, names=None):
    return np.array([result.parameters[name].error for name in names or result.floating])
