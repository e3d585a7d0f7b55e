"""From a chunk of a table's columns to the particles of each role."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from wzfit.events.raw import import_extra, refuse
from wzfit.selection.layout import Collection, Layout
from wzfit.selection.particles import ELECTRON, MUON, PHOTON, Particles
from wzfit.selection.tables import Columns

KINEMATICS = ("px", "py", "pz", "pt", "eta", "theta", "phi", "energy", "mass")
# The vector library would rename these itself, in a way that NumPy 2.5 has deprecated.
_GEOMETRIC_NAMES = {"px": "x", "py": "y", "pz": "z", "pt": "rho", "energy": "t", "mass": "tau"}


@dataclass(frozen=True, eq=False)
class Chunk:
    """Consecutive events: their numbers from 1, their weights, and their particles by role."""

    index: np.ndarray
    weights: np.ndarray
    collections: dict[str, Particles]


def read_chunk(columns: Columns, layout: Layout, n_before: int) -> Chunk:
    """``n_before`` events of the same source came before these."""
    index = n_before + 1 + np.arange(len(next(iter(columns.values()))))
    collections = {}
    for role, found in layout.collections.items():
        parts = [_particles(columns, collection, index) for collection in found]
        collections[role] = parts[0] if len(parts) == 1 else Particles.joined(parts)
    for role, pdg in ("electrons", ELECTRON), ("muons", MUON):
        if role in layout.single:
            collections["particles"] = _identified(collections["particles"], columns[layout.single[role]], pdg, index)
    if "parents" in layout.single:
        collections["truth"] = _with_mothers(collections["truth"], columns[layout.single["parents"]], index)
    weights = _weights(columns[layout.single["weight"]], index) if "weight" in layout.single else np.ones(len(index))
    return Chunk(index, weights, collections)


def _flat(column: Any) -> tuple[np.ndarray, np.ndarray]:
    """The number of values in each event, and all the values. What is missing becomes NaN."""
    ak = import_extra("awkward")
    if column.ndim == 1:
        column = column[:, None]
    if column.ndim != 2:
        raise ValueError(f"a column holds {column.type}, but a collection is one list of numbers for each event.")
    counts = ak.to_numpy(ak.fill_none(ak.num(column), 0))
    return counts, np.ma.filled(ak.to_numpy(ak.flatten(column)).astype(float), np.nan)


def _particles(columns: Columns, collection: Collection, index: np.ndarray) -> Particles:
    import vector

    flat = {field: _flat(columns[name]) for field, name in collection.items()}
    counts = next(iter(flat.values()))[0]
    event = np.repeat(np.arange(len(index)), counts)
    for field, (own_counts, values) in flat.items():
        refuse(own_counts != counts, f"{collection[field]} is not as long as the rest of its collection.", index)
        refuse(~np.isfinite(values), f"{collection[field]} is missing, NaN or infinite.", index[event])
    fields = {field: values for field, (_, values) in flat.items()}
    given = {name: fields.pop(name) for name in KINEMATICS if name in fields}
    # Delphes writes a particle along the beam with eta = ±999.9, whose sinh overflows.
    given |= {"eta": given["eta"].clip(-50, 50)} if "eta" in given else {}
    given |= {} if given.keys() & {"energy", "mass"} else {"mass": np.zeros(len(event))}
    p: Any = vector.array({_GEOMETRIC_NAMES.get(name, name): values for name, values in given.items()})
    if next(iter(collection.values())).startswith("EFlowPhoton."):
        fields["pdg"] = np.full(len(event), PHOTON)
    return Particles(len(index), event, np.stack([p.t, p.x, p.y, p.z], axis=1), fields)


def _identified(particles: Particles, references: Any, pdg: int, index: np.ndarray) -> Particles:
    """EDM4hep from Delphes gives tracks no identity, but lists the positions of the electrons and of the muons."""
    counts, positions = _flat(references)
    event = np.repeat(np.arange(len(index)), counts)
    outside = (positions < 0) | (positions >= particles.counts[event])
    refuse(outside, "a lepton refers to a reconstructed particle that is not there.", index[event])
    ids = particles.fields["pdg"].copy()
    ids[particles.starts[event] + positions.astype(int)] = pdg
    return particles.with_fields(pdg=ids)


def _with_mothers(truth: Particles, relation: Any, index: np.ndarray) -> Particles:
    """In EDM4hep, ``parents_begin:parents_end`` is a particle's part of its event's list of parents."""
    counts, parents = _flat(relation)
    begin, end = truth.fields["parents_begin"].astype(int), truth.fields["parents_end"]
    refuse(end > counts[truth.event], "a particle refers to a parent that is not there.", index[truth.event])
    mother = np.full(len(begin), -1.0)
    mother[end > begin] = parents[((np.cumsum(counts) - counts)[truth.event] + begin)[end > begin]]
    return truth.with_fields(mother=mother)


def _weights(column: Any, index: np.ndarray) -> np.ndarray:
    counts, weights = _flat(column)
    refuse(counts != 1, "it has {} weights, and needs one.", index, counts)
    refuse(~np.isfinite(weights), "the weight is {}.", index, weights)
    return weights
