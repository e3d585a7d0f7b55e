"""Finds the beams and the hard process in the graph of a HepMC3 event.

The graph may have loops: Sherpa's shower vertex takes in the hard fermions and gives out the hard process's beams.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from wzfit.events.readers.record import BOSONS, PHOTON, check_beam_ids

if TYPE_CHECKING:
    from pyhepmc import GenEvent, GenParticle

STABLE, BEAM = 1, 4


def beams_of(event: GenEvent) -> np.ndarray:
    """The (2, 4) momenta of the electron and the positron: the first with the beam status, or else without parents."""
    particles = event.particles
    beams = [particles[i] for i in np.flatnonzero(event.numpy.particles.status == BEAM)]
    beams = [p for p in beams if all(parent.status != BEAM for parent in p.parents)]
    beams = beams or [p for p in particles if p.end_vertex is not None and not p.parents]
    check_beam_ids([p.pid for p in beams])
    return np.array([_momentum(p) for p in sorted(beams, key=lambda p: -p.pid)])


def hard_process(event: GenEvent) -> tuple[list[GenParticle], list[GenParticle]]:
    """The e⁻e⁺ that collide, and what they give once the bosons have decayed, without photons."""
    particles = event.particles
    found: tuple[list[GenParticle], list[GenParticle]] = [], []
    for i in np.flatnonzero(event.numpy.particles.pid == 11):
        vertex = particles[i].end_vertex
        if vertex is not None and sorted(p.pid for p in vertex.particles_in) == [-11, 11]:
            found = vertex.particles_in, _after_boson_decays(vertex.particles_out)
            if len(found[1]) == 4:
                break
    return found


def last_copy(particle: GenParticle, incoming: list[GenParticle]) -> GenParticle:
    """Follow a lepton through radiation and recoil, by the child of its kind that is nearest in momentum."""
    seen = {p.id for p in (particle, *incoming)}
    while copies := [child for child in particle.children if child.pid == particle.pid and child.id not in seen]:
        distances = [np.linalg.norm(_momentum(copy) - _momentum(particle)) for copy in copies]
        particle = copies[np.argmin(distances)]
        seen.add(particle.id)
    return particle


def _after_boson_decays(particles: list[GenParticle]) -> list[GenParticle]:
    found, seen, waiting = [], set(), particles[::-1]
    while waiting:
        particle = waiting.pop()
        if particle.id in seen:
            continue
        seen.add(particle.id)
        if abs(particle.pid) in BOSONS and particle.children:
            waiting += particle.children[::-1]
        elif particle.pid != PHOTON:
            found.append(particle)
    return found


def _momentum(particle: GenParticle) -> np.ndarray:
    p = particle.momentum
    return np.array([p.e, p.px, p.py, p.pz])
