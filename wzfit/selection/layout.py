"""Finds the collections of a table by the names that Delphes, EDM4hep and n-tuples give them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from wzfit.events.readers.columns import WEIGHT_NAMES, simplified

# For each role, these are the choices of collections in order of preference. A choice with several needs them all.
ROLES = {
    "particles": (
        "ParticleFlowCandidate", "EFlowTrack EFlowPhoton EFlowNeutralHadron", "PandoraPFOs", "CyberPFOPID", "CyberPFO",
        "ReconstructedParticles", "PFCands", "particles",
    ),
    "electrons": ("Electron", "electrons"),
    "muons": ("Muon", "muons"),
    "photons": ("Photon", "photons"),
    "two_jets": ("JetDurhamN2", "two_jets"),
    "four_jets": ("JetDurhamN4", "four_jets"),
    "jets": ("Jet", "jets"),
    "truth": ("Particle", "MCParticles", "MCParticle", "MCParticlesSkimmed", "GenPart", "truth", "particles"),
}  # fmt: skip
FIELDS = {
    "px": "px momentum.x",
    "py": "py momentum.y",
    "pz": "pz momentum.z",
    "pt": "pt et",
    "p": "p",
    "eta": "eta",
    "theta": "theta",
    "cos": "costheta cos_theta",
    "phi": "phi",
    "energy": "e energy",
    "mass": "mass m",
    "charge": "charge q",
    "pdg": "pid pdg pdgid type",
    "tracks": "ncharged tracks",
    "y23": "exclymerge23 y23",
    "y45": "exclymerge45 y45",
    "status": "status generatorstatus",
    "mother": "m1 mother genpartidxmother",
    "parents_begin": "parents_begin",
    "parents_end": "parents_end",
}
KINEMATICS = ("px", "py", "pz", "pt", "p", "eta", "theta", "cos", "phi", "energy", "mass")
COORDINATES = (
    ("px", "py", "pz"),
    *((size, angle, "phi") for size in ("pt", "p", "energy") for angle in ("eta", "theta", "cos")),
)
JETS = ("two_jets", "four_jets", "jets")
# These roles go with jets. The patterns match the words in the other names that people give them.
ISOLATED = {"electrons": "electron|(?<![a-z])el|lep", "muons": "muon|(?<![a-z])mu|lep", "photons": "phot|gamma"}
_NEEDED_FIELDS = {"electrons": ["charge"], "muons": ["charge"], "particles": ["charge", "pdg"], "truth": ["pdg"]}
_MOMENTA = "px, py and pz, or phi with one of eta, theta and costheta and one of pt, p and e"

Collection = dict[str, str]  # This gives the column of each field.
Names = dict[str, str]  # This gives each column's name by its lower-case spelling.


@dataclass(frozen=True)
class Layout:
    """Where a table keeps what is read.

    ``collections`` are those of each role. ``single`` holds the columns that belong to no collection: the weight, and
    EDM4hep's lists of parents, electrons, muons and photons. ``missing_lists`` names those of the last three that an
    EDM4hep file lacks.
    """

    collections: dict[str, list[Collection]]
    single: dict[str, str]
    missing_lists: tuple[str, ...] = ()

    @property
    def columns(self) -> list[str]:
        """The names of all the columns to read."""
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
        return not any(role in JETS for role in self.collections) or "mother" in truth or "parents" in self.single

    @property
    def counts_tracks(self) -> bool:
        """Whether the number of tracks in each jet is known."""
        return all("tracks" in found[0] for role, found in self.collections.items() if role in JETS)


def known_columns(names: Iterable[str]) -> list[str]:
    """One column of each collection that has a known name."""
    columns = {name.lower(): name for name in names}
    found = (_find(role, columns, {}) for role in ROLES)
    return list(dict.fromkeys(next(iter(collections[0].values())) for collections in found if collections))


def find_layout(names: Iterable[str], given: Mapping[str, str | None]) -> Layout:
    """The layout of a table with these column names. ``given`` names a role's collection, or None to leave it unread.

    A collection that seems to be there but cannot be read is an error, since its events would land in another category.
    """
    if unknown := set(given) - {*ROLES, "weight"}:
        raise ValueError(
            f"collections has the unknown role {min(unknown)!r}. The roles are {', '.join(ROLES)}, weight."
        )
    columns = {name.lower(): name for name in names}
    found = {role: _find(role, columns, given) for role in ROLES}
    roles = [*_measured_roles(found, columns, given), "truth"]
    for role in roles:
        if not found[role] and role not in given:
            _refuse_incomplete(role, columns)
            _refuse_other_names(role, columns, found)
    collections = {role: found[role] for role in roles if found[role]}
    _check_fields(collections)
    lists = _lists(collections, columns, given)
    single = {"weight": _weight_column(columns, given), "parents": _parents_column(collections, columns)} | lists
    missing = tuple(role for role, name in lists.items() if name is None)
    return Layout(collections, {key: name for key, name in single.items() if name}, missing)


def _measured_roles(found: dict[str, list[Collection]], columns: Names, given: Mapping[str, str | None]) -> list[str]:
    """The roles from which the events are built. There are none for a file of generated particles."""
    if found["particles"] and not any(given.get(role) for role in JETS):
        return ["particles"]
    if found["two_jets"] and found["four_jets"] and not given.get("jets"):
        return ["two_jets", "four_jets", *ISOLATED]
    if found["jets"]:
        return ["jets", *ISOLATED]
    if "particles" not in given:
        for role in ("particles", *JETS):
            if not found[role] and role not in given:
                _refuse_incomplete(role, columns)
    # Generated particles must not stand in, unasked, for a reconstruction whose jets have an unknown name.
    reconstructed = "particles" not in given and any(found[role] for role in ROLES if role != "truth")
    if reconstructed or not (found["truth"] and "status" in found["truth"][0]):
        present = sorted({re.split(r"[._]", name.lstrip("_"))[0] for name in columns.values()})
        raise ValueError(
            "there are no particle-flow objects or jets under a name that wzfit knows. It has: "
            f"{', '.join(present[:30]) or 'nothing'}. Say which is which with collections, such as "
            f"{{'jets': 'MyJets'}}; the roles are {', '.join(ROLES)}."
        )
    return []


def _find(role: str, columns: Names, given: Mapping[str, str | None]) -> list[Collection]:
    """The collections of the first choice for this role that the table has in full."""
    if role in given:
        choices = [name for name in [given[role]] if name]
    elif role == "truth":  # In EDM4hep, only generated particles have this field, whatever their collection is called.
        others = [name.removesuffix(".generatorstatus") for name in columns if name.endswith(".generatorstatus")]
        choices = [*ROLES[role], *others]
    else:
        choices = list(ROLES[role])
    for choice in choices:
        found = [_with_momenta(_fields(name, columns)) for name in choice.split()]
        if all(found) and _suits(role, choice, found[0]):
            return found
    if name := given.get(role):
        present = ", ".join(_fields(name, columns).values())
        raise ValueError(
            f"collections gives {name!r} for the {role}, but there is no such collection with {_MOMENTA}."
            + (f" It has only {present}." if present else "")
        )
    return []


def _suits(role: str, name: str, fields: Collection) -> bool:
    """A collection called "particles" is a generator's if it has a status, and otherwise a detector's."""
    return name != "particles" or (role == "truth") == ("status" in fields)


def _fields(name: str, columns: Names) -> Collection:
    """The column of each field that the collection of this name has."""
    found: Collection = {}
    for field, spellings in FIELDS.items():
        for column in (f"{name.lower()}{joint}{spelling}" for spelling in spellings.split() for joint in "._"):
            if column in columns:
                found.setdefault(field, columns[column])
    return found


def _with_momenta(fields: Collection) -> Collection:
    """The fields without the coordinates that are not needed, or nothing if the momenta are incomplete."""
    coordinates = next((names for names in COORDINATES if set(names) <= set(fields)), None)
    if coordinates is None:
        return {}
    unused = set(KINEMATICS) - {*coordinates, "energy", "mass"}
    return {field: column for field, column in fields.items() if field not in unused}


def _refuse_incomplete(role: str, columns: Names) -> None:
    """Refuse a collection that has a known name for this role and only a part of its momenta."""
    for choice in ROLES[role]:
        for name in choice.split():
            fields = _fields(name, columns)
            if fields.keys() & KINEMATICS and not _with_momenta(fields) and _suits(role, name, fields):
                raise ValueError(
                    f"the {role} have {', '.join(fields.values())}, but their momenta need {_MOMENTA}. Add what is "
                    f"missing, or say collections={{'{role}': None}} to do without them."
                )


def _refuse_other_names(role: str, columns: Names, found: dict[str, list[Collection]]) -> None:
    """Refuse to do without electrons, muons or photons where the table seems to have them under another name."""
    if role not in ISOLATED:
        return
    taken = {column for collections in found.values() for one in collections for column in one.values()}
    for column in columns.values():
        match = re.fullmatch(r"(.+?)[._](phi|px|momentum\.x)", column, re.IGNORECASE)
        name = match[1] if match else ""
        is_measured = not re.search("gen|mc|tru|eflow", name.lower())
        if (
            re.search(ISOLATED[role], name.lower())
            and is_measured
            and taken.isdisjoint(_fields(name, columns).values())
        ):
            is_counter = name.startswith("n") and _fields(name[1:], columns)
            if not is_counter and _with_momenta(_fields(name, columns)):
                raise ValueError(
                    f"it has no {role} under a name that wzfit knows, but it has {name}. If those are the isolated "
                    f"{role}, say collections={{'{role}': '{name}'}}. To do without any, give None for the name."
                )


def _check_fields(collections: dict[str, list[Collection]]) -> None:
    for role, (first, *_) in collections.items():
        missing = [field for field in _NEEDED_FIELDS.get(role, []) if field not in first]
        if role in JETS and not first.keys() & {"energy", "mass"}:  # Massless jets would lower M_W by about 1 GeV.
            missing.append("mass")
        if missing:
            raise ValueError(
                f"the {role} ({', '.join(first.values())}) have no {missing[0]}. Its field must be called one of: "
                f"{', '.join(FIELDS[missing[0]].split())}."
            )


def _weight_column(columns: Names, given: Mapping[str, str | None]) -> str | None:
    """The column of the events' weights. It is not guessed among several, and one with an odd name is not ignored."""
    if "weight" in given:
        name = given["weight"]
        if name and name.lower() not in columns:
            raise ValueError(f"collections gives {name!r} for the weight, but there is no such column.")
        return columns[name.lower()] if name else None
    # Delphes has a collection called Weight, whose own branch holds only its length.
    groups = {name.partition(".")[0] for name in columns if "." in name}
    leaves = [column for name, column in columns.items() if name not in groups]
    known = [name for name in leaves if simplified(name) in WEIGHT_NAMES]
    if len(known) == 1:
        return known[0]
    not_of_event = (
        "_",
        "weight_size",
        *(f"{name.lower()}_" for choices in ROLES.values() for choice in choices for name in choice.split()),
    )
    unclear = known or [
        name
        for name in leaves
        if name == "Weight.Weight"
        or ("weight" in name.lower() and "." not in name and not name.lower().startswith(not_of_event))
    ]
    if unclear:
        raise ValueError(
            f"the events' weight may be in {' or '.join(unclear[:10])}. Choose with collections={{'weight': "
            f"'{unclear[0]}'}}, or give None for the name if the events are unweighted."
        )
    return None


def _lists(
    collections: dict[str, list[Collection]], columns: Names, given: Mapping[str, str | None]
) -> dict[str, str | None]:
    """EDM4hep from Delphes lists the positions of the electrons, muons and photons among its particles."""
    if not collections.get("particles", [{}])[0].get("px", "").startswith("ReconstructedParticles."):
        return {}
    names = {role: role.removesuffix("s") for role in ISOLATED if given.get(role, role) is not None}
    return {role: columns.get(f"{name}_objidx.index") or columns.get(f"{name}#0.index") for role, name in names.items()}


def _parents_column(collections: dict[str, list[Collection]], columns: Names) -> str | None:
    """EDM4hep keeps the parents of all generated particles in one list for each event."""
    truth = collections.get("truth", [{}])[0]
    if not {"parents_begin", "parents_end"} <= truth.keys():
        return None
    name = truth["parents_begin"].lower().removesuffix(".parents_begin")
    return columns.get(f"_{name}_parents.index") or columns.get(f"{name}#0.index")
