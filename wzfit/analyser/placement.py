"""The compiled kernel that places an event's nodes, and sums the cheap part of its integrand over all of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from wzfit.analyser.rule import Rule, midpoints
from wzfit.analyser.survey import Survey
from wzfit.physics.arrays import Array, clip, in_pieces, kernel, stored, where
from wzfit.physics.beams import Radiation, StructureFunction
from wzfit.physics.electroweak import off_shellness
from wzfit.physics.tabulation import Points, pair_masses
from wzfit.physics.vectors import Vector, collision
from wzfit.variables.base import Peak, VariableSet
from wzfit.variables.smearing import Smearing

_BROADENING = 1.3  # of the peaks that guide the nodes, which serve a whole window of masses

Energies = tuple[Array, Array]


class Collider(NamedTuple):
    beam_energy: Array
    energy_spread: Array
    structure: StructureFunction
    survey: Survey


class Resonance(NamedTuple):
    """The mass and width of the two resonant pairs: at each point of the grid, and at its centre."""

    masses: Array
    widths: Array
    peak: Peak


@dataclass(frozen=True)
class Placement:
    """All that shapes the kernel. With ``tail``, nodes are weighted by that part of the transfer function of E_h."""

    variables: VariableSet
    roles: tuple[int, ...]
    pair_order: tuple[int, ...]
    rule: Rule
    isr: bool
    spread: bool
    smearing: Smearing
    tail: bool

    def __call__(
        self, observables: Array, shifts: Array, collider: Collider, resonance: Resonance
    ) -> tuple[Points, Array]:
        """The points that get an amplitude, and a correction of shape (events, grid points).

        The correction is the cheap integrand summed over all nodes, divided by its sum over the points.
        """
        points, cheap = _compiled(self)(observables, shifts, collider, resonance.peak)
        if self.rule.stride == 1:
            return points, np.ones((1, 1))
        return points, _corrector(self.rule)(cheap, resonance.masses, resonance.widths).numpy()

    def place(self, observables: Array, shifts: Array, collider: Collider, peak: Peak) -> tuple[Points, Array]:
        """The points that get an amplitude, then the weight and the two squared pair masses of every node."""
        rule = self.rule
        measured = [column[:, None, None] for column in tf.unstack(observables, axis=1)]
        smearing = self.smearing.without_hadronic_energy if self.tail else self.smearing
        (u_hardness, u_share, *more), free = rule.points(self.variables, smearing.dimensions + 2 * self.spread, shifts)
        u = iter(more)
        true, weights, of_momenta = smearing.true(measured, collider.beam_energy, u)
        true = stored(true) if smearing else true
        weights = weights * np.float64((rule.inner if self.variables.discrete else 1) / (rule.outer * rule.inner))
        energies = (collider.beam_energy + 0 * u_hardness,) * 2
        if self.spread:
            electron, positron = (
                tf.math.ndtri(clip(next(u), 1e-9, 1 - 1e-9)) * collider.energy_spread for _ in range(2)
            )
            energies = stored((energies[0] * (1 + electron), energies[1] * (1 + positron)))
        if self.isr:
            guess = [column[..., None] for column in smearing.guess(measured, collider.beam_energy)]
            found = self._survey(guess, collider, Peak(peak.pole, peak.width * smearing.blur))
            doubt = 0.3 if smearing else 1e-3
            placed = stored(collider.survey.place(found, doubt, u_hardness[:, 0], 1 - abs(2 * u_share[:, 0] - 1)))
            hardness, share, jacobian = (a[:, None] for a in placed)
            energies, density = self._radiated(true, energies, Radiation(collider.structure, hardness, share))
            weights = stored(weights * density * jacobian)
        momenta, (weights, *masses) = self._solved(true, energies, weights, free, peak)
        if self.smearing:
            by_role = [momenta[position] for position in self.roles]
            tail = self.smearing.tail(measured[7], by_role[2].e + by_role[3].e) if self.tail else 1.0
            weights = where(weights > 0, weights * of_momenta(by_role) * tail, 0.0)
        cheap = stored((weights, *masses))

        def first(a: Array) -> Array:
            return a if a.shape[-1] == 1 else a[..., : rule.outer // rule.stride]

        few = [Vector(*map(first, p.components)) for p in momenta]
        return Points.of((first(energies[0]), first(energies[1])), few, first(cheap[0])), cheap

    def _radiated(self, measured: list[Array], nominal: Energies, radiation: Radiation) -> tuple[Energies, Array]:
        radiated = collision((nominal[0] * radiation.ray[0], nominal[1] * radiation.ray[1]))
        losses, density = radiation.losses(self.variables.span(measured, collision(nominal), radiated))
        return stored((nominal[0] * (1 - losses[0]), nominal[1] * (1 - losses[1]))), density

    def _solved(
        self, measured: list[Array], energies: Energies, weights: Array, free: list[Array], peak: Peak
    ) -> tuple[list[Vector], tuple[Array, Array, Array]]:
        """Momenta in the order of the final state; then the weights and the two squared pair masses."""
        solution = self.variables.solve(measured, collision(energies), free, peak)
        momenta = [solution.momenta[self.roles.index(position)] for position in range(4)]
        s1, s2 = (where(solution.exists, s, 0.0) for s in pair_masses(self.pair_order, momenta))
        return momenta, (where(solution.exists & (weights > 0), weights * solution.jacobian, 0.0), s1, s2)

    def _survey(self, measured: list[Array], collider: Collider, peak: Peak) -> Array:
        radiation = Radiation(collider.structure, collider.survey.hardness, collider.survey.share[:, None])
        energies, density = self._radiated(measured, (collider.beam_energy,) * 2, radiation)
        if (estimate := self.variables.estimate(measured, collision(energies), peak)) is not None:
            return (density * estimate)[:, 0]
        free = [u[..., None] for u in midpoints(self.variables.nodes.survey_inner)]
        _, (weights, *masses) = self._solved(measured, energies, density, free, peak)
        first, second = ((s - peak.pole) ** 2 + peak.width**2 for s in masses)
        return sum(tf.unstack(stored(weights / (first * second)), axis=1))


def resonance_of(masses: Array, widths: Array, central_mass: float, central_width: float) -> Resonance:
    return Resonance(masses, widths, Peak(central_mass**2, _BROADENING * central_mass * central_width))


@lru_cache(maxsize=64)
def _compiled(placement: Placement) -> Callable[..., tuple[Points, Array]]:
    return kernel(placement.place)


@lru_cache(maxsize=64)
def _corrector(rule: Rule) -> Callable[..., Array]:
    """A kernel of its own, so that the large one does not depend on the grid and is compiled less often."""

    @kernel
    def corrector(cheap: tuple[Array, ...], masses: Array, widths: Array) -> Array:
        def correction(*cheap: Array) -> Array:
            weights, s1, s2 = (a[:, None] for a in cheap)
            terms = weights / off_shellness(s1, s2, masses[:, None, None], widths[:, None, None])
            sums = tf.reduce_sum(tf.reshape(stored(terms), [*terms.shape[:3], rule.stride, -1]), -1)
            sums = tf.reduce_sum(sums, 2)
            return tf.math.divide_no_nan(tf.reduce_sum(sums, -1), sums[..., 0])

        return in_pieces(correction, cheap, 32 * rule.outer * rule.inner * masses.shape[0])

    return corrector
