"""Finds the particles of a flat table, in which a row may leave some of them empty."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wzfit.events.raw import refuse
from wzfit.events.readers.columns import COMPONENTS, OBJECTS, Columns, simplified
from wzfit.events.readers.identities import lepton_ids, read_pdg
from wzfit.events.readers.particles import is_present, read_particle
from wzfit.events.readers.source_table import SourceTable
from wzfit.physics.final_state import FinalState
from wzfit.selection.particles import TAU, Particles
from wzfit.selection.tables import plain_column

LEPTONS = ("lep", "lep1", "lep2")
JETS = tuple(f"jet{k}" for k in range(6))
GENERATED = ("gen1", "gen2", "gen3", "gen4")
_TRACKS = ("tracks", "ntracks", "ncharged")
_KINEMATICS = tuple(component for component in COMPONENTS if component not in ("pdg", "charge"))
# The columns option may also map these names, which only the selection knows.
_OWN_NAMES = re.compile(r"gen[1-4].*|jet\dtracks|category")
_STAND_IN = "q1"  # ``Columns`` knows no generated fermions, so each is read as a table of its own with this one quark.


@dataclass(frozen=True)
class FlatColumns:
    """The columns of a flat table, by their meaning.

    Attributes:
        particles: for each lepton, jet and generated fermion, the column of each of its components.
        preferred: the columns that the user mapped, which win where a particle has several kinds of coordinates.
        weight, sqrt_s, category: the columns with these meanings, if there are any.
    """

    particles: dict[str, dict[str, str]]
    preferred: frozenset[str]
    weight: str | None
    sqrt_s: str | None
    category: str | None

    @classmethod
    def of(cls, names: Sequence[str], mapping: Mapping[str, str]) -> FlatColumns:
        own = {simplified(ours): theirs for ours, theirs in mapping.items() if _OWN_NAMES.fullmatch(simplified(ours))}
        common = {ours: theirs for ours, theirs in mapping.items() if simplified(ours) not in own}
        columns = _named(names, common)
        found = [name for name in (*LEPTONS, *JETS) if is_present(columns, name)]
        particles = {name: _components(columns, name) for name in found}
        for name in (name for name in found if name in JETS):
            prefixes = [theirs for ours, theirs in common.items() if simplified(ours) in OBJECTS[name]] or OBJECTS[name]
            spellings = [prefix + ending for prefix in prefixes for ending in _TRACKS]
            if tracks := _column(names, own.get(f"{name}tracks"), spellings):
                particles[name]["tracks"] = tracks
        particles |= _generated(names, own)
        if not found:
            raise ValueError(
                "there are no lists of particles and no flat columns under a name that wzfit knows. Name a flat "
                "table's columns like lep_px and jet1_px, or map them with the columns option. The columns are: "
                f"{columns.listing()}."
            )
        weight, sqrt_s = (columns.name(("", name)) if ("", name) in columns else None for name in ("weight", "sqrt_s"))
        preferred = frozenset(columns.name(key) for key in columns.mapped)
        return cls(particles, preferred, weight, sqrt_s, _column(names, own.get("category"), ["category"]))

    @property
    def used(self) -> list[str]:
        components = [column for particle in self.particles.values() for column in particle.values()]
        return [*components, *filter(None, (self.weight, self.sqrt_s, self.category))]

    @property
    def counts_tracks(self) -> bool:
        return all("tracks" in components for name, components in self.particles.items() if name in JETS)

    def leptons(self, rows: SourceTable, n: int, state: FinalState | None) -> Particles:
        """The leptons, with their flavour as ``pdg``. A tau may have the charge 0 if its charge is not known."""
        found = [Particles.none(n)]
        for name in (name for name in LEPTONS if name in self.particles):
            present, values = self._filled(rows, name)
            if not present.any():
                continue
            is_neutral = (np.abs(values.get("pdg", 0)) == TAU) & (values.get("charge", np.ones(n)) == 0)
            if is_neutral.any():
                values["charge"] = np.where(is_neutral, -np.sign(values["pdg"]), values["charge"])
            columns = self._columns(name, name, values)
            ids = np.broadcast_to(_lepton_ids(columns, name, state), n)
            fields = {
                "pdg": np.abs(ids),
                "charge": np.where(is_neutral, 0, -np.sign(ids)),
                "tracks": np.ones(n),
            }
            found.append(Particles(n, np.arange(n), _momenta(columns, name), fields)[present])
        return Particles.joined(found)

    def jets(self, rows: SourceTable, n: int) -> Particles:
        """The jets. They have ``tracks`` or ``charge`` if each of them has such a column."""
        names = [name for name in JETS if name in self.particles]
        known = [field for field in ("tracks", "charge") if all(field in self.particles[name] for name in names)]
        found = [Particles.none(n)]
        for name in names:
            present, values = self._filled(rows, name)
            if present.any():
                for field in known:
                    refuse(~np.isfinite(values[field]), f"the {field} of {name} must be a number, not empty or NaN.")
                momenta = _momenta(self._columns(name, name, values), name)
                found.append(Particles(n, np.arange(n), momenta, {field: values[field] for field in known})[present])
        return Particles.joined(found)

    def generated(self, rows: SourceTable, n: int) -> Particles:
        """The generator's fermions. A row has none where their columns are empty or their ``pdg`` is 0."""
        found = [Particles.none(n).with_fields(pdg=0)]
        for name in (name for name in GENERATED if name in self.particles):
            present, values = self._filled(rows, name)
            if present.any():
                columns = self._columns(name, _STAND_IN, values)
                fields = {"pdg": read_pdg(columns, _STAND_IN)}
                found.append(Particles(n, np.arange(n), _momenta(columns, _STAND_IN), fields)[present])
        return Particles.joined(found)

    def _filled(self, rows: SourceTable, name: str) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Which rows have this particle, and its components with a copy of a present particle in each other row."""
        values = {component: numbers(rows, column) for component, column in self.particles[name].items()}
        kinematics = np.array([x for component, x in values.items() if component in _KINEMATICS])
        present = ~(np.isnan(kinematics).all(axis=0) | (kinematics == 0).all(axis=0))
        if name in GENERATED:
            present &= values["pdg"] != 0
        return present, {component: np.where(present, x, x[present.argmax()]) for component, x in values.items()}

    def _columns(self, name: str, read_as: str, values: dict[str, np.ndarray]) -> Columns:
        """One particle's values, for the readers that all flat tables share."""
        names = {component: column for component, column in self.particles[name].items() if component in COMPONENTS}
        arrays = {column: values[component] for component, column in names.items()}
        table = SourceTable(list(arrays), arrays.__getitem__)
        columns = Columns(table, {f"{read_as}_{c}": x for c, x in names.items()})
        columns.mapped = frozenset((read_as, c) for c, column in names.items() if column in self.preferred)
        return columns


def numbers(rows: SourceTable, column: str) -> np.ndarray:
    """A column that must hold one number for each event, where NaN stands for an empty cell."""
    if column in rows.lists:
        raise ValueError(f"column '{column}' has a list for each event. Give one number, as in jet1_px, jet2_px.")
    try:
        return plain_column(rows.load(column)).astype(float)
    except ValueError as error:
        raise ValueError(f"column '{column}' must hold numbers ({error}).") from error


def _lepton_ids(columns: Columns, name: str, state: FinalState | None) -> np.ndarray:
    """The PDG ids of one lepton. ``final_state`` lists two leptons in the order of the table."""
    if name != "lep2":
        return lepton_ids(columns, [name], state)[0]
    if state is not None and len(state.leptons) != 2:
        raise ValueError(f"final_state is '{state}', but the table has two leptons.")
    return lepton_ids(columns, [name, name], state)[1]


def _named(names: Sequence[str], mapping: Mapping[str, str]) -> Columns:
    """The meaning of each column's name, without any values."""
    return Columns(SourceTable(names, lambda name: np.empty(0)), mapping)


def _components(columns: Columns, name: str) -> dict[str, str]:
    return {component: columns.name((name, component)) for component in COMPONENTS if (name, component) in columns}


def _column(names: Sequence[str], given: str | None, spellings: Sequence[str]) -> str | None:
    """The column that the user has ``given``, or else the first with one of the spellings."""
    wanted = {simplified(name) for name in (spellings if given is None else [given])}
    found = next((name for name in names if simplified(name) in wanted), None)
    if found is None and given is not None:
        raise ValueError(f"there is no column '{given}', which the columns option names.")
    return found


def _generated(names: Sequence[str], mapping: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """The columns of the four generated fermions, if the table has any."""
    found = {}
    for name in GENERATED:
        own = {_STAND_IN + ours.removeprefix(name): theirs for ours, theirs in mapping.items() if ours.startswith(name)}
        if any(simplified(column) in (name + c, c + name) for column in names for c in COMPONENTS):
            own = {_STAND_IN: name} | own
        if own:
            found[name] = _components(_named(names, own), _STAND_IN)
    if found and (lacking := [name for name in GENERATED if not {"pdg"} < set(found.get(name, ()))]):
        raise ValueError(f"the truth needs gen1 to gen4, each with e, px, py, pz and pdg, but {lacking[0]} lacks some.")
    return found


def _momenta(columns: Columns, name: str) -> np.ndarray:
    momenta = read_particle(columns, name).momentum
    if momenta is None:
        raise ValueError(f"the columns {columns.listing()} give a direction, but no energy or momentum.")
    refuse(
        momenta[:, 0] <= 0, "a particle's energy is {:g}. Leave a particle that is absent empty.", None, momenta[:, 0]
    )
    return momenta
