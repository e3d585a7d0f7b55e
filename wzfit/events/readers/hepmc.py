"""Reads HepMC records through pyhepmc. A record names the leptons, and its hadrons are clustered into jets."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wzfit.events.clustering import DRESSING_ANGLE, MAX_COS, reconstruct
from wzfit.events.energies import check_equal_beams, energy_of_beams, has_beamstrahlung, stated_energy
from wzfit.events.flavours import classify
from wzfit.events.generators import tree_level_generator
from wzfit.events.raw import DECAYED_TAU, NOT_FOUR_FERMIONS, UNDECAYED_BOSON, RawEvents, import_extra
from wzfit.events.readers.hepmc_graph import STABLE, beams_of, hard_process, last_copy
from wzfit.events.readers.record import BOSONS, FERMIONS, TAU, Recorder, W
from wzfit.events.readers.text import blocks, check_stretch, open_binary
from wzfit.events.reading import Reading
from wzfit.events.weights import without_constant
from wzfit.physics.final_state import JET, is_charged_lepton, is_quark

if TYPE_CHECKING:
    from pyhepmc import GenEvent, GenParticle

GLUON = 21
# Generators give the nominal weight one of these names. The order is that of preference, and case is ignored.
NOMINAL_WEIGHTS = ("weight", "default", "nominal", "central", "", "0", "weight_merging=0.000")


def read_hepmc(path: Path, reading: Reading) -> Iterator[RawEvents]:
    """The file's events, as one run."""
    pyhepmc = import_extra("pyhepmc")
    n_events = _count_events(path, reading.max_events)
    recorder = Recorder(reading)
    beams, reconstructed, tools = [], [], list[str]()
    wanted_weight = reading.columns.get("weight")
    with open_binary(path) as binary, pyhepmc.open(binary) as file:
        for event in itertools.islice(file, n_events):
            number, n_kept = recorder.n_read + 1, recorder.n_kept
            if number == 1 and event.run_info:
                tools = [tool.name for tool in event.run_info.tools]
            event.set_units(pyhepmc.Units.GEV, pyhepmc.Units.MM)
            try:
                beams.append(beams_of(event))
                from_stable = _record(event, recorder, beams[-1], _weight_of(event, wanted_weight), reading.partons)
            except ValueError as error:
                raise ValueError(f"event {number}: {error}") from error
            if recorder.n_kept > n_kept:
                reconstructed.append(from_stable)
    if recorder.n_read < n_events:  # pyhepmc ends quietly at an event that it cannot parse.
        raise ValueError(f"event {recorder.n_read + 1} is not valid HepMC.")
    raw = recorder.finish()
    raw.weights = without_constant(raw.weights)
    raw.sqrt_s = _collision_energy(np.array(beams), reading) if beams else None
    raw.has_beamstrahlung = bool(beams) and has_beamstrahlung(np.array(beams)[..., 0])
    raw.real_jets = bool(is_quark(raw.ids[reconstructed]).any())  # type: ignore[arg-type, attr-defined]
    raw.given = ~(np.array(reconstructed, dtype=bool)[:, None] & np.isnan(raw.momenta[..., 0]))
    if any(map(is_charged_lepton, np.unique(raw.ids[reconstructed]).tolist())):
        raw.stated["fsr"] = "dressed"
    raw.tree_level_generator = tree_level_generator(" ".join(tools))
    if raw.real_jets:
        raw.notes.append(
            f"Stable particles with |cos theta| < {MAX_COS} were clustered into Durham jets with FastJet, apart from "
            f"neutrinos, the hard leptons and the photons within {DRESSING_ANGLE} rad of them."
        )
    yield raw


def _count_events(path: Path, max_events: int | None) -> int:
    """The number of events to read. This also checks that the file is complete, since pyhepmc does not."""
    n_events, since_event, closed = 0, 0, False
    with closing(blocks(path)) as pieces:
        for number, block in enumerate(pieces):
            if number == 0 and "HepMC::" not in block[:256]:
                raise ValueError("the file does not start like a HepMC text file.")
            block = "\n" + block
            n_events += block.count("\nE ")
            if max_events is not None and n_events > max_events:
                return max_events
            last_event, ending = block.rfind("\nE "), block.rfind("END_EVENT_LISTING")
            closed = ending > last_event or (closed and last_event < 0)
            check_stretch(since_event := len(block) + (since_event if last_event < 0 else -last_event))
    if not closed:
        raise ValueError(f"the file is truncated at event {n_events}: END_EVENT_LISTING is missing.")
    return n_events


def _collision_energy(beams: np.ndarray, reading: Reading) -> float | None:
    """√s from the (n, 2, 4) beams. Beams with a spread do not state it, but are checked against the user's value."""
    if len(beams) == 1:  # One event shows no spread.
        beams = np.repeat(beams, 2, axis=0)
    if (stated := stated_energy(beams)) is not None:
        check_equal_beams(beams[..., 0])
        return stated
    return energy_of_beams(beams, reading.sqrt_s, reading)


def _weight_of(event: GenEvent, wanted: str | None) -> float:
    """The weight named ``wanted``, or else the nominal one. HepMC2 sorts weights by name, so it need not be first."""
    weights = event.weights
    names = list(event.run_info.weight_names) if event.run_info else []
    if wanted is None:
        if len(weights) < 2 or len(names) < 2:
            return weights[0] if weights else 1.0
        plain = [name.strip().lower() for name in names]
        wanted = next((names[plain.index(name)] for name in NOMINAL_WEIGHTS if name in plain), None)
    if wanted not in names[: len(weights)]:
        problem = "none is known as the nominal one" if wanted is None else f"none is {wanted!r}"
        raise ValueError(
            f"its weights are called {names[:20]}, and {problem}. Choose one with columns={{'weight': name}}."
        )
    return weights[names.index(wanted)]


def _record(event: GenEvent, recorder: Recorder, beams: np.ndarray, weight: float, partons: bool) -> bool:
    """Keep or skip an event, and return whether it was reconstructed from its stable particles."""
    arrays = event.numpy.particles
    momenta = np.stack([arrays.e, arrays.px, arrays.py, arrays.pz], axis=1)
    if not np.isfinite(momenta).all():
        raise ValueError("a momentum is NaN or infinite.")
    incoming, fermions = hard_process(event)
    ids = [p.pid for p in fermions]
    if len(ids) != 4 or not FERMIONS.issuperset(ids):
        recorder.skip(UNDECAYED_BOSON if any(abs(pdg) in BOSONS for pdg in ids) else NOT_FOUR_FERMIONS)
        return False
    leptons = {k: last_copy(p, incoming) for k, p in enumerate(fermions) if is_charged_lepton(p.pid)}
    if lost := [p for p in leptons.values() if p.status != STABLE]:
        recorder.skip(DECAYED_TAU if any(abs(p.pid) == TAU for p in lost) else "decayed lepton")
        return False
    from_w = any(abs(parent.pid) == W for p in fermions for parent in p.parents)
    result = momenta[[p.id - 1 for p in fermions]]
    quarks = [k for k, pdg in enumerate(ids) if is_quark(pdg)]
    stable = np.flatnonzero(arrays.status == STABLE)
    from_stable = not partons and _has_evolved(fermions, quarks, arrays.pid[stable])
    if from_stable:
        positions = np.searchsorted(stable, [p.id - 1 for p in leptons.values()]).tolist()
        seen = reconstruct(arrays.pid[stable], momenta[stable], positions, len(quarks))
        if seen is None:
            recorder.skip("too few visible particles for the jets")
            return False
        result[:] = np.nan
        result[[*leptons, *quarks]] = np.reshape(seen[0] + seen[1], (-1, 4))
        classified = classify(tuple(ids), from_w)
        if classified and classified[0].w_order:
            ids = [JET if is_quark(pdg) else pdg for pdg in ids]
    recorder.add(ids, result.ravel().tolist(), beams.ravel().tolist(), weight, from_w)
    return from_stable


def _has_evolved(fermions: list[GenParticle], quarks: list[int], stable_ids: np.ndarray) -> bool:
    """Whether the quarks have showered or hadronised. In an event without quarks, any radiation counts."""
    if not quarks:
        return any(p.status != STABLE and p.children for p in fermions)
    bare = np.sum(np.abs(stable_ids) <= 6) == len(quarks) and GLUON not in stable_ids
    return not bare and any(fermions[k].status != STABLE for k in quarks)
