"""Turns a stretch of a table's columns into the particles of each role."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from wzfit.events.energies import WILD, wild_events
from wzfit.events.kinematics import dot, four_vector, unit_vector
from wzfit.events.raw import import_extra, refuse
from wzfit.selection.layout import KINEMATICS, Collection, Layout
from wzfit.selection.particles import ELECTRON, MUON, PHOTON, Particles

if TYPE_CHECKING:
    import awkward

LISTED_IDS = {"photons": PHOTON, "electrons": ELECTRON, "muons": MUON}
# A stated energy and the one that follows from the mass are the same within these fractions. Jets are often rounded.
SAME_PARTICLE_ENERGY, SAME_JET_ENERGY = 1e-6, 1e-3
MAX_ETA = 50.0  # Delphes writes a particle along the beam with eta = ±999.9, whose sinh overflows.
ENOUGH_PARTICLES = 20


@dataclass(frozen=True, eq=False)
class Chunk:
    """Events in the order of their source: their numbers from 1, their weights, and their particles by role.

    ``skipped`` counts, by reason, the events that were read with these and then left out.
    """

    index: np.ndarray
    weights: np.ndarray
    collections: dict[str, Particles]
    skipped: Counter[str] = field(default_factory=Counter)

    def highest_energies(self, with_truth: bool) -> np.ndarray:
        """The energy of each event's most energetic particle or jet, or zero if it has none."""
        highest = np.zeros(len(self.index))
        for role, particles in self.collections.items():
            if with_truth or role != "truth":
                np.maximum.at(highest, particles.event, particles.momenta[:, 0])
        return highest

    def without_wild(self, sqrt_s: float) -> Chunk:
        """Leave out, and count, the events in which a measured particle or jet has more energy than √s.

        The momenta must be in GeV. Those events were generated like any other, so a sum of weights that normalises
        a simulation is to be taken before this call.
        """
        wild = wild_events(self.highest_energies(with_truth=False), sqrt_s)
        if not wild.any():
            return self
        collections = {role: particles.of_events(~wild) for role, particles in self.collections.items()}
        skipped = self.skipped + Counter({WILD: int(wild.sum())})
        return Chunk(self.index[~wild], self.weights[~wild], collections, skipped)


def read_chunk(columns: Mapping[str, awkward.Array], layout: Layout, n_before: int) -> Chunk:
    """Read the events in ``columns``, which follow ``n_before`` others in their source."""
    index = n_before + 1 + np.arange(len(next(iter(columns.values()))))
    collections = {}
    for role, found in layout.collections.items():
        tolerance = SAME_JET_ENERGY if role.endswith("jets") else SAME_PARTICLE_ENERGY
        parts = [_particles(columns, collection, index, tolerance) for collection in found]
        collections[role] = parts[0] if len(parts) == 1 else Particles.joined(parts)
    for role in layout.missing_lists:
        _check_identities(collections["particles"], role)
    for role, pdg in LISTED_IDS.items():
        if role in layout.single:
            collections["particles"] = _identified(collections["particles"], columns[layout.single[role]], pdg, index)
    if "parents" in layout.single:
        collections["truth"] = _with_mothers(collections["truth"], columns[layout.single["parents"]], index)
    weights = _weights(columns[layout.single["weight"]], index) if "weight" in layout.single else np.ones(len(index))
    return Chunk(index, weights, collections)


def _flat(column: awkward.Array) -> tuple[np.ndarray, np.ndarray]:
    """The number of values in each event, and all the values. A missing value becomes NaN."""
    ak = import_extra("awkward")
    if column.ndim == 1:
        column = column[:, None]
    if column.ndim != 2:
        raise ValueError(f"a column holds {column.type}, but a collection is one list of numbers for each event.")
    counts = ak.to_numpy(ak.fill_none(ak.num(column), 0))
    return counts, np.ma.filled(ak.to_numpy(ak.flatten(column)).astype(float), np.nan)


def _particles(
    columns: Mapping[str, awkward.Array], collection: Collection, index: np.ndarray, tolerance: float
) -> Particles:
    flat = {name: _flat(columns[column]) for name, column in collection.items()}
    counts = next(iter(flat.values()))[0]
    event = np.repeat(np.arange(len(index)), counts)
    for name, (own_counts, values) in flat.items():
        refuse(own_counts != counts, f"{collection[name]} is not as long as the rest of its collection.", index)
        refuse(~np.isfinite(values), f"{collection[name]} is missing, NaN or infinite.", index[event])
        if name in ("theta", "phi"):
            limit = np.pi if name == "theta" else 2 * np.pi
            cause = f"{collection[name]} is {{:g}}. Angles must be radians, not degrees."
            refuse(np.abs(values) > limit + 0.01, cause, index[event], values)
    fields = {name: values for name, (_, values) in flat.items()}
    given = {name: fields.pop(name) for name in KINEMATICS if name in fields}
    if next(iter(collection.values())).startswith("EFlowPhoton."):
        fields["pdg"] = np.full(len(event), PHOTON)
    vector = _three_momenta(given)
    return Particles(len(index), event, four_vector(_energies(given, vector, tolerance), vector), fields)


def _three_momenta(given: Mapping[str, np.ndarray]) -> np.ndarray:
    """(px, py, pz) from whichever coordinates the collection has."""
    if "px" in given:
        return np.stack([given["px"], given["py"], given["pz"]], axis=1)
    if "eta" in given:
        eta = given["eta"].clip(-MAX_ETA, MAX_ETA)
        cos, sin = np.tanh(eta), 1 / np.cosh(eta)
    elif "theta" in given:
        cos, sin = np.cos(given["theta"]), np.sin(given["theta"])
    else:
        cos = given["cos"].clip(-1, 1)
        sin = np.sqrt((1 - cos) * (1 + cos))
    if "pt" in given:
        size = given["pt"] / np.maximum(sin, 1 / np.cosh(MAX_ETA))
    elif "p" in given:
        size = given["p"]
    else:
        size = np.sqrt(np.maximum(given["energy"] ** 2 - given.get("mass", 0.0) ** 2, 0))
    direction = sin[:, None] * unit_vector(np.zeros(len(cos)), given["phi"])
    direction[:, 2] = cos
    return size[:, None] * direction


def _energies(given: Mapping[str, np.ndarray], vector: np.ndarray, tolerance: float) -> np.ndarray:
    """The stated energies, or √(p² + m²) where that is the same within the relative ``tolerance``.

    A mass keeps its digits, which E and p in single precision do not give back. But a mass may be a mere label:
    Pandora gives a neutral hadron the neutron's mass together with |p| = E.
    """
    if "mass" not in given:
        return given["energy"] if "energy" in given else np.sqrt(dot(vector, vector))
    # ROOT gives a negative mass to a vector that rounding has made space-like.
    on_shell = np.sqrt(np.maximum(dot(vector, vector) + given["mass"] * np.abs(given["mass"]), 0))
    stated = given.get("energy", on_shell)
    return np.where((stated > 0) & (np.abs(stated - on_shell) > tolerance * on_shell), stated, on_shell)


def _check_identities(particles: Particles, role: str) -> None:
    """Refuse particles without identities if the list that would name the electrons, muons or photons is missing."""
    is_charged = particles.fields["charge"] != 0
    ids = particles.fields["pdg"][~is_charged if role == "photons" else is_charged]
    if len(ids) >= ENOUGH_PARTICLES and not ids.any():
        name = role.removesuffix("s").capitalize()
        raise ValueError(
            f"the reconstructed particles have no PDG ids, and no list {name}_objIdx or {name}#0 says which are "
            f"{role}. Keep that branch in the file, or say collections={{'{role}': None}} to do without {role}."
        )


def _identified(particles: Particles, references: awkward.Array, pdg: int, index: np.ndarray) -> Particles:
    """Give the id ``pdg`` to the particles at the positions that one of EDM4hep's lists holds."""
    counts, positions = _flat(references)
    event = np.repeat(np.arange(len(index)), counts)
    outside = (positions < 0) | (positions >= particles.counts[event])
    refuse(outside, "a lepton or photon refers to a reconstructed particle that is not there.", index[event])
    ids = particles.fields["pdg"].copy()
    ids[particles.starts[event] + positions.astype(int)] = pdg
    return particles.with_fields(pdg=ids)


def _with_mothers(truth: Particles, relation: awkward.Array, index: np.ndarray) -> Particles:
    """Add each particle's first parent. In EDM4hep, ``parents_begin:parents_end`` is its part of the event's list."""
    counts, parents = _flat(relation)
    begin, end = truth.fields["parents_begin"].astype(int), truth.fields["parents_end"]
    refuse(end > counts[truth.event], "a particle refers to a parent that is not there.", index[truth.event])
    mother = np.full(len(begin), -1.0)
    mother[end > begin] = parents[((np.cumsum(counts) - counts)[truth.event] + begin)[end > begin]]
    return truth.with_fields(mother=mother)


def _weights(column: awkward.Array, index: np.ndarray) -> np.ndarray:
    counts, weights = _flat(column)
    refuse(counts != 1, "it has {} weights, and needs one.", index, counts)
    refuse(~np.isfinite(weights), "the weight is {}.", index, weights)
    return weights
