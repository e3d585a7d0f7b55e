"""Weighted points over radiation and the whole of phase space, from every topology of a process."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial, reduce
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from wzfit.backend.arrays import Array, clip, gather, sqrt, stack, where
from wzfit.backend.kernels import kernel, materialised
from wzfit.effects.beams import Beams
from wzfit.effects.isr import ISR
from wzfit.physics import phase_space
from wzfit.physics.phase_space import Topology
from wzfit.physics.process import Process
from wzfit.physics.radiation import StructureFunction
from wzfit.physics.tabulation import Points
from wzfit.physics.topologies import topologies_of, tuned
from wzfit.physics.vectors import Energies, Vector, collision

BATCH = 3 * 2**13  # points in a call of a kernel: every call has this shape, so nothing is compiled twice


class Draws(NamedTuple):
    """The rows of an array of uniform numbers, by what they decide. Sobol points are best in their first rows."""

    loss: Array
    decays: Array
    loss_ratio: Array
    spectrum: Array
    smearing: Array

    @classmethod
    def of(cls, u: np.ndarray, beams: Beams) -> Draws:
        """Views of ``u``."""
        (loss,), decays, (ratio,), *effects = np.split(u, np.cumsum([1, phase_space.DIMENSIONS, 1, beams.dimensions]))
        return cls(loss, decays, ratio, *effects)

    def before_radiation(self, beams: Beams) -> Energies:
        return beams.before_radiation(np.full(len(self.loss), beams.sqrt_s / 2), beams.numbers, iter(self.spectrum))


class PhaseSpace:
    """Turns uniform numbers into points whose mean weight is the volume ∫ dx1 dx2 D(x1) D(x2) dΦ.

    For a million points or fewer, NumPy has finished before XLA has compiled: pass ``compiled=False``.
    """

    def __init__(self, process: Process, beams: Beams, max_cos_electron: float, compiled: bool = True) -> None:
        process.check_electron_cut(max_cos_electron)
        self._beams, self.compiled = beams, compiled
        self._topologies = tuple(topologies_of(process, max_cos_electron))
        self._needs_score = bool(beams.isr and process.factors)
        self.dimensions = phase_space.DIMENSIONS + 2 + beams.dimensions

    @property
    def default_shares(self) -> np.ndarray:
        """Powers of two, to suit Sobol points, which add up to about one."""
        n_others = len(self._topologies) - 2
        other = 2.0 ** np.floor(np.log2((0.125 if n_others < 8 else 0.25 if n_others < 16 else 1.0) / n_others))
        return np.array([0.5, 0.5] + [other] * n_others)

    def points(self, u: np.ndarray, topology: np.ndarray, shares: np.ndarray, m_w: float, gamma_w: float) -> Points:
        """``u`` is (dimensions, n), ``topology`` says which one makes each point, and ``shares`` how often."""
        beams, peak = self._beams, (np.float64(m_w), np.float64(gamma_w))
        draws, shape = Draws.of(u, beams), (self._topologies, beams.isr.shape)
        sampler = _compiled(*shape) if self.compiled else partial(_sample, *shape)
        before = draws.before_radiation(beams)
        with np.errstate(all="ignore"):  # from branches that are not taken
            points = sampler(
                draws._replace(spectrum=(), smearing=()),
                topology.astype(np.int32),
                shares / shares.sum(),
                peak,
                before,
                beams.numbers.structure,
            )
        if not self._needs_score:
            return points
        electron, positron, *_ = points.components
        return points._replace(isr_scores=(beams.isr_score(before, (electron, positron), beams.numbers),))


def _sample(
    untuned: tuple[Topology, ...],
    isr: ISR,
    draws: Draws,
    chosen: Array,
    shares: Array,
    peak: Array,
    energies: Energies,
    structure: StructureFunction,
) -> Points:
    def inside(u: Array) -> Array:
        return clip(u, 1e-12, 1 - 1e-12)

    topologies, weights = [tuned(topology, *peak) for topology in untuned], 1.0
    if isr:
        energies, weights = isr.act(energies, structure, inside(draws.loss), inside(draws.loss_ratio))
    s = 4 * energies[0] * energies[1]

    inverted = (topology._replace(order=tuple(map(topology.order.index, range(4)))) for topology in topologies)
    own = tf.nest.map_structure(lambda *values: gather(stack(values), chosen), *inverted)
    made = own.generate(s, [inside(draws.decays[i]) for i in range(phase_space.DIMENSIONS)])
    momenta = [Vector(*materialised(_select(index, made).components)) for index in own.order]
    density = sum(shares[i] * topology.density(s, momenta) for i, topology in enumerate(topologies))
    # Rounding can leave a point at the very edge of phase space without a density.
    weights = where(density > 0, weights / density, 0.0)
    total, mass = collision(energies), sqrt(s)
    return Points.of(energies, [p.boosted(total, mass) for p in momenta], weights)


@lru_cache(maxsize=64)
def _compiled(topologies: tuple[Topology, ...], isr: ISR) -> Callable[..., Points]:
    return kernel(partial(_sample, topologies, isr))


def _select(index: Array, momenta: list[Vector]) -> Vector:
    matches = [index == i for i in range(4)]

    def component(*values: Array) -> Array:
        return reduce(lambda found, i: where(matches[i], values[i], found), range(1, 4), values[0])

    return Vector(*map(component, *(p.components for p in momenta)))
