"""Another fragmentation, as a reweighting of the simulated events.

Each event stays as it is, so it conserves energy and momentum. Its weight is multiplied by exp(value × z), where z says
how unusual its jets are, in units of their rms. Fragmentation cannot change the hard process. So z is measured within
each decay topology, whose total weight stays the same, and it leaves out what the true quarks' momenta explain.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from wzfit.events.kinematics import mass, mass_squared
from wzfit.physics.electroweak import M_W
from wzfit.selection.block import Block
from wzfit.selection.hypotheses import MIN_TAU_LEPTON_ENERGY
from wzfit.selection.particles import Particles, ratio
from wzfit.selection.truth import Truth
from wzfit.selection.variations.base import Variation, Varied
from wzfit.selection.variations.changes import has_jets, is_read_as_four_jets

MIN_EVENTS = 20  # A topology with fewer events in a block has no rms to speak of, and is not reweighted.
PEAK_WIDTH = 2.0  # GeV; the scale on which a pair's mass says most about M_W


@dataclass(frozen=True)
class Fragmentation(Variation):
    """Moves the mean of one property of the events' jets by the parameter's value times its rms."""

    @abstractmethod
    def of_jets(self, jets: Particles) -> np.ndarray:
        """Return that property for each event."""

    def vary(self, block: Block, side: int, random: np.random.Generator) -> Varied:
        objects = block.objects
        values = np.where(
            is_read_as_four_jets(block), self.of_jets(objects.hadrons_of_four_jets), self.of_jets(objects.two_jets)
        )
        topologies, hard_process = _topologies(block), _hard_process(block.truth)
        weights = block.weights.astype(float)
        for topology in np.unique(topologies):
            rows = np.flatnonzero((topologies == topology) & (weights != 0) & np.isfinite(values))
            if len(rows) >= MIN_EVENTS:
                z = _standardised(values[rows], hard_process[rows], np.abs(weights[rows]))
                weights[rows] = _with_same_sum(weights[rows], np.exp(side * self.step * z))
        return Varied(replace(block, weights=weights))


@dataclass(frozen=True)
class JetWidth(Fragmentation):
    """Favours events with wider jets, by √(Σ m²/E) over the jets."""

    def applies(self, block: Block) -> bool:
        return has_jets(block)

    def of_jets(self, jets: Particles) -> np.ndarray:
        widths = ratio(mass_squared(jets.momenta).clip(0), np.abs(jets.momenta[:, 0]))
        return np.sqrt(np.bincount(jets.event, widths, jets.n_events))


@dataclass(frozen=True)
class Multiplicity(Fragmentation):
    """Favours events with more tracks in their jets."""

    def applies(self, block: Block) -> bool:
        collections = block.objects.two_jets, block.objects.four_jets
        return any(np.isfinite(jets.get("tracks", np.nan)).any() for jets in collections)

    def of_jets(self, jets: Particles) -> np.ndarray:
        return np.bincount(jets.event, jets.get("tracks", np.nan), jets.n_events)


def _topologies(block: Block) -> np.ndarray:
    """Number each event's topology, by its isolated leptons (none, one, or more) and its true quarks."""
    leptons = block.objects.leptons
    n_leptons = np.bincount(leptons.event[leptons.momenta[:, 0] > MIN_TAU_LEPTON_ENERGY], minlength=leptons.n_events)
    return 3 * _is_quark(block.truth).sum(axis=1) + n_leptons.clip(max=2)


def _is_quark(truth: Truth) -> np.ndarray:
    return (truth.ids != 0) & (np.abs(truth.ids) < 10)


def _hard_process(truth: Truth) -> np.ndarray:
    """(n, 4) numbers on which the jets depend before any fragmentation: 1, and sums over the true pairs of quarks."""
    first, second = truth.momenta[:, ::2], truth.momenta[:, 1::2]
    masses = mass(first + second)
    terms = np.log1p(masses), np.arctan((masses - M_W) / PEAK_WIDTH), np.log1p(first[..., 0] * second[..., 0])
    is_quark = _is_quark(truth)[:, ::2]
    return np.column_stack([np.ones(len(truth)), *(np.where(is_quark, term, 0).sum(axis=1) for term in terms)])


def _standardised(values: np.ndarray, explanatory: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The residuals of a weighted linear regression over their rms; zeros if the values do not scatter."""
    root = np.sqrt(weights)
    residuals = values - explanatory @ np.linalg.lstsq(root[:, None] * explanatory, root * values)[0]
    rms = np.sqrt(np.average(residuals**2, weights=weights))
    return residuals / rms if rms > 1e-9 * np.abs(values).max() else np.zeros(len(values))


def _with_same_sum(weights: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Multiply by the factors over their mean. Weights of both signs leave a remainder, which is shared out."""
    sizes = np.abs(weights)
    varied = weights * factors / np.average(factors, weights=sizes)
    return varied + sizes * (weights.sum() - varied.sum()) / sizes.sum()
