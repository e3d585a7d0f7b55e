"""Finds the collections of a table by the names that Delphes, EDM4hep and flat n-tuples give them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

# For each role, the choices of collections in order of preference. A choice with several needs them all.
ROLES = {
    "particles": (
        "ParticleFlowCandidate", "EFlowTrack EFlowPhoton EFlowNeutralHadron", "PandoraPFOs", "ReconstructedParticles",
        "PFCands", "particles",
    ),
    "electrons": ("Electron", "electrons"),
    "muons": ("Muon", "muons"),
    "photons": ("Photon", "photons"),
    "two_jets": ("JetDurhamN2", "two_jets"),
    "four_jets": ("JetDurhamN4", "four_jets"),
    "jets": ("Jet", "jets"),
    "truth": ("Particle", "MCParticles", "GenPart", "truth", "particles"),
}  # fmt: skip
FIELDS = {
    "px": "px momentum.x",
    "py": "py momentum.y",
    "pz": "pz momentum.z",
    "pt": "pt et",
    "eta": "eta",
    "theta": "theta",
    "phi": "phi",
    "energy": "e energy",
    "mass": "mass m",
    "charge": "charge",
    "pdg": "pid pdg pdgid type",
    "tracks": "ncharged tracks",
    "y23": "exclymerge23 y23",
    "y45": "exclymerge45 y45",
    "status": "status generatorstatus",
    "mother": "m1 mother genpartidxmother",
    "parents_begin": "parents_begin",
    "parents_end": "parents_end",
}
COORDINATES = (("px", "py", "pz"), ("pt", "eta", "phi"), ("pt", "theta", "phi"))
WEIGHTS = ("event.weight", "eventheader.weight", "genweight", "weight")

Collection = dict[str, str]  # the column of each field


@dataclass(frozen=True)
class Layout:
    """The collections of each role that is read, and the single columns: the weight and EDM4hep's references."""

    collections: dict[str, list[Collection]]
    single: dict[str, str]

    @property
    def columns(self) -> list[str]:
        fields = [name for found in self.collections.values() for one in found for name in one.values()]
        return list(dict.fromkeys([*fields, *self.single.values()]))

    @property
    def level(self) -> str:
        """What the events are built from."""
        levels = {"particles": "particle flow", "two_jets": "Durham jets", "jets": "inclusive jets"}
        level = next((level for role, level in levels.items() if role in self.collections), "generated particles")
        return level if self.counts_tracks else f"{level} without track counts"

    @property
    def has_all_particles(self) -> bool:
        """Whether an event is hundreds of particles, and not a few leptons and jets."""
        truth = self.collections.get("truth", [{}])[0]
        return (
            not any(role.endswith("jets") for role in self.collections) or "mother" in truth or "parents" in self.single
        )

    @property
    def counts_tracks(self) -> bool:
        return all("tracks" in found[0] for role, found in self.collections.items() if role.endswith("jets"))


def known_columns(names: Iterable[str]) -> list[str]:
    """One column of each collection that has a known name."""
    columns = {name.lower(): name for name in names}
    found = (_find(role, columns, {}) for role in ROLES)
    return list(dict.fromkeys(next(iter(collections[0].values())) for collections in found if collections))


def find_layout(names: Iterable[str], given: Mapping[str, str | None]) -> Layout:
    """``given`` names the collection of a role, or is None to leave the role unread."""
    if unknown := set(given) - {*ROLES, "weight"}:
        raise ValueError(
            f"collections has the unknown role {min(unknown)!r}. The roles are {', '.join(ROLES)}, weight."
        )
    columns = {name.lower(): name for name in names}
    found = {role: _find(role, columns, given) for role in ROLES}
    if found["particles"] and not any(given.get(role) for role in ("two_jets", "four_jets", "jets")):
        roles = ["particles"]
    elif found["two_jets"] and found["four_jets"] and not given.get("jets"):
        roles = ["two_jets", "four_jets", "electrons", "muons", "photons"]
    else:
        roles = ["jets", "electrons", "muons", "photons"] if found["jets"] else []
    # Generated particles must not stand in, unasked, for a reconstruction whose jets have an unknown name.
    reconstructed = "particles" not in given and any(found[role] for role in ROLES if role != "truth")
    if not roles and (reconstructed or not (found["truth"] and "status" in found["truth"][0])):
        present = sorted({re.split(r"[._]", name.lstrip("_"))[0] for name in columns.values()})
        raise ValueError(
            "there are no particle-flow objects or jets under a name that wzfit knows. It has: "
            f"{', '.join(present[:30]) or 'nothing'}. Say which is which with collections, such as "
            f"{{'jets': 'MyJets'}}; the roles are {', '.join(ROLES)}."
        )
    collections = {role: found[role] for role in [*roles, "truth"] if found[role]}
    _check_fields(collections)
    return Layout(collections, _single_columns(collections, columns, given))


def _find(role: str, columns: dict[str, str], given: Mapping[str, str | None]) -> list[Collection]:
    choices = ROLES[role] if role not in given else [name for name in [given[role]] if name]
    for choice in choices:
        found = [_collection(name, columns) for name in choice.split()]
        # "Particles" with a status are a generator's, and those without one a detector's.
        if all(found) and (choice != "particles" or (role == "truth") == ("status" in found[0])):
            return found
    if given.get(role):
        raise ValueError(
            f"collections gives {given[role]!r} for the {role}, but there is no such collection with px, py and pz, "
            "or with pt, eta and phi."
        )
    return []


def _collection(name: str, columns: dict[str, str]) -> Collection:
    """Empty unless it has momenta."""
    found: Collection = {}
    for field, spellings in FIELDS.items():
        for column in (f"{name.lower()}{joint}{spelling}" for spelling in spellings.split() for joint in "._"):
            if column in columns:
                found.setdefault(field, columns[column])
    direction = next((fields for fields in COORDINATES if set(fields) <= set(found)), None)
    if direction is None:
        return {}
    # A mass keeps its digits, where E and p in single precision do not give it back.
    unused = {field for fields in COORDINATES for field in fields} - set(direction)
    unused |= {"energy"} if "mass" in found else set()
    return {field: column for field, column in found.items() if field not in unused}


def _check_fields(collections: dict[str, list[Collection]]) -> None:
    needs = {"electrons": ["charge"], "muons": ["charge"], "particles": ["charge", "pdg"], "truth": ["pdg"]}
    for role, found in collections.items():
        for field in needs.get(role, []):
            if field not in found[0]:
                raise ValueError(
                    f"the {role} ({', '.join(found[0].values())}) have no {field}. Its field must be called one of: "
                    f"{', '.join(FIELDS[field].split())}."
                )


def _single_columns(
    collections: dict[str, list[Collection]], columns: dict[str, str], given: Mapping[str, str | None]
) -> dict[str, str]:
    choices: dict[str, Iterable[str]] = {"weight": WEIGHTS}
    if "weight" in given:
        choices["weight"] = [name.lower() for name in [given["weight"]] if name]
        if not set(choices["weight"]) <= set(columns):
            raise ValueError(f"collections gives {given['weight']!r} for the weight, but there is no such column.")
    if collections.get("particles", [{}])[0].get("px", "").startswith("ReconstructedParticles."):
        choices |= {f"{name}s": (f"{name}_objidx.index", f"{name}#0.index") for name in ("electron", "muon")}
    if "parents_begin" in collections.get("truth", [{}])[0]:
        name = collections["truth"][0]["parents_begin"].lower().removesuffix(".parents_begin")
        choices["parents"] = (f"_{name}_parents.index", f"{name}#0.index")
    found = {key: [columns[name] for name in names if name in columns] for key, names in choices.items()}
    return {key: names[0] for key, names in found.items() if names}
