"""The compiled kernel that places an event's nodes and solves for their momenta."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from wzfit.backend.arrays import Array, where
from wzfit.backend.kernels import kernel, materialised
from wzfit.effects.base import Undone, Uniforms
from wzfit.effects.beams import BeamNumbers, Beams
from wzfit.effects.chain import Chain
from wzfit.effects.jet_pair import with_added
from wzfit.integrate.control_variate import ControlVariate, OuterNodes, Pairs, Resonance, control_variate
from wzfit.integrate.importance import ImportanceMap
from wzfit.integrate.rule import Rule, midpoints
from wzfit.physics.radiation import Radiation
from wzfit.physics.tabulation import Points, pair_masses
from wzfit.physics.vectors import Energies, Vector, collision
from wzfit.variables.base import Peak, VariableSet

_MAP_DRAWS = 8  # of a smearing, over which the importance map is averaged


class Collider(NamedTuple):
    beams: BeamNumbers
    importance: ImportanceMap


@dataclass(frozen=True)
class Placement:
    """All that shapes the kernel."""

    variables: VariableSet
    roles: tuple[int, ...]
    pair_order: tuple[int, ...]
    rule: Rule
    beams: Beams
    chain: Chain
    needs_score: bool  # of ISR, for the factors of the process

    def __call__(
        self, observables: Array, shifts: Array, collider: Collider, resonance: Resonance
    ) -> tuple[Points, ControlVariate]:
        """The points that get an amplitude, and the control variate for their sum.

        The kernels have fixed shapes. So the last event fills up its piece, and that piece fills up the batch.
        """
        rule, points, controls = self.rule, [], []
        control = control_variate(rule.stride, self.variables if self._has_closed_form else None)
        for start in range(0, len(shifts), rule.piece):
            own = np.minimum(np.arange(start, start + rule.piece), len(shifts) - 1)
            some, pairs, outer = self._compiled(observables[own], shifts[own], collider, resonance.peak)
            points.append(some)
            controls.append(control(pairs, outer, *resonance[:2]) if pairs else ControlVariate.none(rule.piece, rule))
        points += points[-1:] * (rule.batch // rule.piece - len(points))
        joined = tf.nest.map_structure(lambda *parts: np.concatenate(parts, -1), *points) if points[1:] else points[0]
        return joined, ControlVariate(*(np.concatenate(parts)[: len(shifts)] for parts in zip(*controls, strict=True)))

    @cached_property
    def copy_shifts(self) -> np.ndarray:
        return self.rule.copy_shifts(self.variables, self.chain.dimensions + self.beams.dimensions)

    @cached_property
    def _compiled(self) -> Callable[..., tuple[Array, ...]]:
        return _compiled(self)

    def place(self, observables: Array, shifts: Array, collider: Collider, peak: Peak) -> tuple[Array, ...]:
        """The points that get an amplitude, then what their control variate needs."""
        rule = self.rule
        measured = [column[:, None, None] for column in tf.unstack(observables, axis=1)]
        u, free = rule.points(self.variables, self.chain.dimensions + self.beams.dimensions, shifts)
        outer, nominal, undone = self._outer_nodes(measured, u, collider, peak)

        def first(a: Array) -> Array:
            return a if a.shape[-1] == 1 else a[..., : rule.outer // rule.stride]

        momenta, pairs = self._solved(outer, nominal, free, peak, undone)
        pairs = materialised(pairs)
        few = [Vector(*map(first, p.components)) for p in momenta]
        before, after = tf.nest.map_structure(first, (nominal, outer.energies))
        scores = [materialised(self.beams.isr_score(before, after, collider.beams))] if self.needs_score else []
        points = Points.of(after, few, first(pairs.weights), *scores)
        if self._has_closed_form:
            return points, pairs, outer._replace(weights=outer.weights * np.float64(rule.inner))
        return points, pairs if rule.stride > 1 else (), ()

    @property
    def _has_closed_form(self) -> bool:
        resonant_pairs = set(self.pair_order[:2]), set(self.pair_order[2:])
        return self.variables.exact and set(self.roles[:2]) in resonant_pairs

    def _outer_nodes(
        self, measured: list[Array], u: list[Array], collider: Collider, peak: Peak
    ) -> tuple[OuterNodes, Energies, Undone]:
        """Undo the smearing, and draw the beams' energies after and before radiation.

        The factors that need the momenta are left for later.
        """
        rule, chain, beams = self.rule, self.chain, collider.beams
        u_loss, u_ratio, *others = u
        more = iter(others)
        undone = self._unsmeared(measured, beams, more)
        true, weights = list(undone.columns.values()), undone.weight
        share = np.float64((rule.inner if self.variables.discrete else 1) / (rule.outer * rule.inner))
        weights = weights * (share + 0 * u_loss)
        nominal = self.beams.before_radiation(beams.energy + 0 * u_loss, beams, more)
        energies = nominal = materialised(nominal) if self.beams.spectrum else nominal
        if self.beams.isr:
            found = self._rough_integrand(measured, collider, Peak(peak.pole, peak.width * chain.broadening))
            defensive = 0.2 if chain.dimensions or self.beams.is_broad else 1e-3
            placed = collider.importance.place(found, defensive, u_loss[:, 0], 1 - abs(2 * u_ratio[:, 0] - 1))
            loss_power, ratio_power, jacobian = (a[:, None] for a in materialised(placed))
            radiation = Radiation(beams.structure, loss_power, ratio_power)
            energies, density = self._radiated(true, nominal, beams, radiation, undone.in_jets)
            weights = materialised(weights * density * jacobian)
        return OuterNodes(true, energies, weights), nominal, undone

    def _radiated(
        self,
        measured: list[Array],
        nominal: Energies,
        beams: BeamNumbers,
        radiation: Radiation,
        in_jets: Vector | None = None,
    ) -> tuple[Energies, Array]:
        most = nominal[0] * radiation.ray[0], nominal[1] * radiation.ray[1]
        unseen = self.chain.seen_total(collision(most) * -1.0, most) * -1.0
        span = self.variables.span(measured, _with(collision(nominal), in_jets), unseen)
        energies, density = self.beams.at_nodes(nominal, beams, radiation, span)
        return materialised(energies), density

    def _solved(
        self, outer: OuterNodes, nominal: Energies, free: list[Array], peak: Peak, undone: Undone
    ) -> tuple[list[Vector], Pairs]:
        """The true momenta, in the order of the final state."""
        radiated = nominal[0] - outer.energies[0], nominal[1] - outer.energies[1]
        total, peak = self._as_seen(outer.energies, nominal, peak, undone)
        seen, jacobian, exists = self.variables.solve(outer.observables, total, free, peak)
        by_role = list(seen)
        if undone.in_jets:
            by_role[2:], possible = with_added(seen[2:], undone.in_jets * -1.0)
            exists = exists & possible
        by_role, exists = self.chain.without_radiation(by_role, radiated, exists)
        momenta = [by_role[self.roles.index(position)] for position in range(4)]
        weights = math.prod((factor(seen) for factor in undone.factors), start=outer.weights * jacobian)
        s1, s2 = (where(exists, s, 0.0) for s in pair_masses(self.pair_order, momenta))
        return momenta, Pairs(where(exists & (outer.weights > 0), weights, 0.0), s1, s2)

    def _as_seen(self, energies: Energies, nominal: Energies, peak: Peak, undone: Undone) -> tuple[Vector, Peak]:
        """The sum of the measured momenta, and the peak with the photons that the jets hold."""
        total, radiated = collision(energies), (nominal[0] - energies[0], nominal[1] - energies[1])
        seen = _with(self.chain.seen_total(total, radiated), undone.in_jets)
        return seen, peak if seen is total else peak._replace(in_jets=seen - total)

    def _rough_integrand(self, measured: list[Array], collider: Collider, peak: Peak) -> Array:
        """The radiation times the flux and the two Breit-Wigners, at the knots of the importance map.

        It is summed over a few values of the free numbers and of the smearing, which share the second axis.
        """
        beams, grid = collider
        radiation, nominal = Radiation(beams.structure, *grid.knots), (beams.energy,) * 2
        n = max(self.variables.nodes.map_inner, _MAP_DRAWS * bool(self.chain.dimensions))
        undone = self._unsmeared(measured, beams, iter(midpoints(n, self.chain.dimensions)))
        true = list(undone.columns.values())
        energies, density = self._radiated(true, nominal, beams, radiation, undone.in_jets)
        density = materialised(density * undone.weight / (energies[0] * energies[1] + 1))
        applies = self._has_closed_form == self.variables.exact
        found = self.variables.estimate(true, *self._as_seen(energies, nominal, peak, undone)) if applies else None
        if found is None:
            outer, free = OuterNodes(true, energies, 1.0), midpoints(n, 2)
            _, (weights, *masses) = self._solved(outer, nominal, free, peak, undone._replace(factors=()))
            found = weights / math.prod((s - peak.pole) ** 2 + peak.width**2 for s in masses)
        return sum(tf.unstack(materialised(density * found), axis=1))

    def _unsmeared(self, measured: list[Array], beams: BeamNumbers, u: Uniforms) -> Undone:
        undone = self.chain.unsmeared(measured, beams.energy, u)
        columns, weight = materialised((list(undone.columns.values()), undone.weight))
        in_jets = undone.in_jets and Vector(*materialised(undone.in_jets.components))
        return Undone(dict(zip(undone.columns, columns, strict=True)), weight, undone.factors, in_jets)


def _with(total: Vector, in_jets: Vector | None) -> Vector:
    """The lepton has been given back its photon. If the jets hold it too, the momenta add up to that much more."""
    return total + in_jets if in_jets else total


@lru_cache(maxsize=64)
def _compiled(placement: Placement) -> Callable[..., tuple[Array, ...]]:
    return kernel(placement.place)
