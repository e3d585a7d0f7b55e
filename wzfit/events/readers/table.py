"""Reads a table with one row for each event."""

from __future__ import annotations

import numpy as np

from wzfit.events.checks import MASSLESS_JETS, MAX_TESTED
from wzfit.events.jets import are_massive
from wzfit.events.raw import RawEvents
from wzfit.events.readers import identities
from wzfit.events.readers.columns import ANGLES, Columns
from wzfit.events.readers.particles import (
    TableParticle,
    is_present,
    needs_frame_change,
    read_cos,
    read_particle,
    read_phi,
)
from wzfit.events.readers.source_table import SourceTable
from wzfit.events.reading import Reading
from wzfit.physics.final_state import FinalState


def read_table(table: SourceTable, reading: Reading) -> RawEvents:
    """The table's events, in the frame where the beams meet head-on with the electron along +z."""
    columns = Columns(table, reading.columns)
    state = reading.final_state
    observables = _event_observables(columns)
    leptons, quarks = _layout(columns, state, has_angles="cos_theta" in observables)
    particles = {name: read_particle(columns, name) for name in leptons + quarks if is_present(columns, name)}
    massive = _are_massive([particles.get(name) for name in quarks])
    real_jets = massive and not reading.partons
    said_partons = reading.partons or all(name.startswith("q") for name in quarks)
    if not (massive or said_partons or identities.has_flavours(columns, quarks)):
        raise ValueError(MASSLESS_JETS)

    lepton_ids = identities.lepton_ids(columns, leptons, state)
    if massive:
        quark_ids = identities.jet_ids(len(quarks), len(leptons), state)
    else:
        quark_ids = identities.quark_ids(columns, quarks, state, lepton_ids)
    neutrinos = [name.replace("lep", "nu") for name in leptons][: 4 - len(leptons) - len(quarks)]
    neutrino_ids = [identities.neutrino_id(pdg) for pdg in lepton_ids[: len(neutrinos)]]
    if len(neutrinos) == 2 and state is not None and state.w_order is None:
        neutrino_ids = [np.array(state.particles[i]) for i in state.neutrinos]
    for k, name in enumerate(neutrinos):
        # Beside real jets, a neutrino can only be the generator's.
        if not massive and is_present(columns, name):
            particles[name] = read_particle(columns, name)
            if (name, "pdg") in columns:
                neutrino_ids[k] = identities.read_pdg(columns, name)

    if needs_frame_change(reading):
        particles, observables = _in_beam_frame(particles, observables, quarks, reading)
    n = columns.n_rows or 0
    ids = np.stack([np.broadcast_to(pdg, n) for pdg in lepton_ids + neutrino_ids + quark_ids], axis=1)
    observables |= _lepton_observables({name: particles[name] for name in leptons if name in particles}, ids)
    if not real_jets:
        observables |= _jet_observables([particles[name] for name in quarks if name in particles])
    momenta = np.full((n, 4, 4), np.nan)
    for position, name in enumerate(leptons + neutrinos + quarks):
        if name in particles and (p := particles.pop(name).momentum) is not None:
            momenta[:, position] = p
    weighted = ("", "weight") in columns
    notes = [f"The weights are those of column '{columns.name(('', 'weight'))}'."] if weighted else []
    reading.progress(n)
    raw = RawEvents(
        n_read=n,
        index=np.arange(1, n + 1),
        ids=ids,
        from_w=(ids[:, 2] + ids[:, 3]) % 2 == 1,  # The last two quarks are an up type and a down type.
        weights=columns["", "weight"] if weighted else np.ones(n),
        momenta=momenta,
        given=np.isfinite(momenta[0, :, 0]),
        real_jets=real_jets,
        maybe_real_jets=not (massive or said_partons),
        weight_column=weighted,
        observables=observables,
        sqrt_s=_stated_energy(columns),
        notes=notes,
    )
    if real_jets and leptons:  # Where quarks have showered, leptons have radiated.
        names = [columns.name((leptons[0], part)) for part in ("px", "phi") if (leptons[0], part) in columns]
        raw.stated["fsr"] = "bare" if any("bare" in name.lower() for name in names) else "dressed"
    raw.count_commented_out(table.n_commented_out)
    return raw


def _in_beam_frame(
    particles: dict[str, TableParticle], observables: dict[str, np.ndarray], quarks: list[str], reading: Reading
) -> tuple[dict[str, TableParticle], dict[str, np.ndarray]]:
    """The particles and E_h, after the crossing angle and the beams' direction have been undone."""

    def hadronic_energy(particles: dict[str, TableParticle]) -> np.ndarray:
        energies = [p[:, 0] for name in quarks if (p := particles[name].momentum) is not None]
        if not 0 < len(energies) == len(quarks):
            raise ValueError(
                "crossing_angle cannot be undone for E_h without the jets' energies. Add those, or drop E_h."
            )
        return np.sum(energies, axis=0)

    if "cos_theta" in observables:
        raise ValueError(
            "W angles are defined for head-on beams: give them with crossing_angle=0 and electron_beam +z."
        )
    moved = {name: particle.in_beam_frame(reading) for name, particle in particles.items()}
    if "E_h" in observables and reading.assumed_crossing_angle:
        observables = {"E_h": observables["E_h"] * hadronic_energy(moved) / hadronic_energy(particles)}
    return moved, observables


def _layout(columns: Columns, state: FinalState | None, has_angles: bool) -> tuple[list[str], list[str]]:
    """The names of the charged leptons and of the jets."""

    def choose(*groups: str) -> list[str]:
        """The first group that the table has, unless the user mapped another."""
        found = [[name for name in group.split() if is_present(columns, name)] for group in groups]
        mapped = {name for name, _ in columns.mapped}
        return max(found, key=lambda names: (bool(mapped.intersection(names)), bool(names)))

    leptons = choose("lep", "lep1 lep2")
    quarks = choose("jet0 jet1 jet2 jet3 jet4 jet5", "q qbar", "q1 q2 q3 q4")
    if has_angles and not leptons + quarks:
        if state is None:
            raise ValueError("a table of W angles needs final_state (--final-state), such as 'mu- vm~ j j'.")
        leptons = ["lep"] if len(state.leptons) == 1 else ["lep1", "lep2"][: len(state.leptons)]
        quarks = [f"q{k + 1}" for k in range(len(state.jets))]
    counts = len(leptons), len(quarks)
    if counts not in ((1, 2), (0, 4), (2, 0), (2, 2)):
        raise ValueError(
            "wzfit needs a lepton and two jets, four jets, or two leptons, and recognised "
            f"{', '.join(leptons + quarks) or 'no particle'}. Name columns like lep_px, jet1_theta or E_l, or map "
            f"them with the columns option. The columns are: {columns.listing()}."
        )
    if state is not None and counts != (len(state.leptons), len(state.jets)):
        raise ValueError(f"final_state is '{state}', but the table has {', '.join(leptons + quarks)}.")
    return leptons, quarks


def _are_massive(jets: list[TableParticle | None]) -> bool:
    given = [jet.momentum for jet in jets if jet is not None and jet.momentum is not None]
    momenta = [p[:: 1 + len(p) // MAX_TESTED] for p in given]
    return 0 < len(momenta) == len(jets) and are_massive(np.stack(momenta, axis=1))


def _event_observables(columns: Columns) -> dict[str, np.ndarray]:
    found = {"E_h": columns["", "E_h"]} if ("", "E_h") in columns else {}
    if all(("", name) in columns for name in ANGLES):
        found |= {name: (read_phi if name.startswith("phi") else read_cos)(columns, ("", name)) for name in ANGLES}
    return found


def _lepton_observables(leptons: dict[str, TableParticle], ids: np.ndarray) -> dict[str, np.ndarray]:
    values = []
    for name, lepton in leptons.items():
        if lepton.momentum is None:
            raise ValueError(f"the table gives the direction of {name}, but not its energy or momentum.")
        if lepton.angles is not None:
            values.append(np.stack([lepton.momentum[:, 0], *lepton.angles]))
    if len(values) < len(leptons):
        return {}
    if len(values) == 2:  # The negative lepton is l1.
        values = [np.where(ids[:, 0] > 0, *values), np.where(ids[:, 0] > 0, *values[::-1])]
    labels = ["l"] if len(values) == 1 else ["l1", "l2"]
    return {f"{x}_{labels[k]}": v[i] for k, v in enumerate(values) for i, x in enumerate(("E", "cos", "phi"))}


def _jet_observables(jets: list[TableParticle]) -> dict[str, np.ndarray]:
    if all(jet.angles is None for jet in jets):
        return {}
    directions = (zip(("cos", "phi"), jet.direction(), strict=True) for jet in jets)
    return {f"{x}_j{k}": values for k, direction in enumerate(directions, 1) for x, values in direction}


def _stated_energy(columns: Columns) -> float | None:
    if ("", "sqrt_s") not in columns:
        return None
    values = columns["", "sqrt_s"]
    columns.refuse(("", "sqrt_s"), values != values[0], values, f"but {values[0]:g} in event 1. Read each energy apart")
    return float(values[0])
