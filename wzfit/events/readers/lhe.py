"""Reads Les Houches event files, as defined by Alwall et al., hep-ph/0609017."""

from __future__ import annotations

from array import array
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from wzfit.events.energies import check_equal_energies
from wzfit.events.generators import tree_level_generator
from wzfit.events.raw import DECAYED_TAU, NOT_FOUR_FERMIONS, UNDECAYED_BOSON, RawEvents
from wzfit.events.readers.lhe_blocks import lhe_blocks, rows_of_numbers
from wzfit.events.readers.lhe_header import Cards, cards_in, read_header
from wzfit.events.readers.lhe_particles import BEAM, INCOMING, OUTGOING, RESONANCE, Photons, particles_of
from wzfit.events.readers.lhe_weights import event_weights
from wzfit.events.readers.record import BOSONS, FERMIONS, PHOTON, TAU, Recorder, W, check_beam_ids
from wzfit.events.reading import Reading


def read_lhe(path: Path, reading: Reading) -> Iterator[RawEvents]:
    """The runs of a file. Each ``<init>`` starts one, which keeps the last header unless it has its own."""
    run: _Run | None = None
    cards: Cards = {}
    generator: str | None = None
    preamble: list[str] = []
    n_events, closed = 0, False
    with closing(lhe_blocks(path)) as blocks:
        for tag, content in blocks:
            if tag == "init":
                if run:
                    yield run.finish()
                text = "\n".join(preamble)
                cards, generator = cards_in(text) or cards, tree_level_generator(text + content) or generator
                run, closed = _Run(content, cards, generator, reading), False
                preamble.clear()
            elif tag == "event" and run:
                run.add(content)
                preamble.clear()
                n_events, closed = n_events + 1, n_events + 1 == reading.max_events
                if closed:
                    break
            elif tag in ("event", "/event"):
                missing = f"event {run.recorder.n_read + 1} has no <event>" if run else "the events have no <init>"
                raise ValueError(f"the file is damaged: {missing}.")
            elif tag == "/LesHouchesEvents":
                closed = True
            elif run and tag == "<!--" and "</event>" in content:
                run.n_commented_out += content.count("</event>")
            else:
                preamble.append(content)
    if run is None:
        raise ValueError("the file has no <init> block, so it is no Les Houches file, or is damaged.")
    if not closed:
        raise ValueError(f"the file is truncated after event {run.recorder.n_read}: </LesHouchesEvents> is missing.")
    yield run.finish()


class _Run:
    """One ``<init>`` block and the events that follow it."""

    def __init__(self, init: str, cards: Cards, generator: str | None, reading: Reading) -> None:
        with _explained("<init>"):
            first, *processes = rows_of_numbers(init) or [[]]
            ids, self._energies = [int(first[0]), int(first[1])], np.array([float(first[2]), float(first[3])])
            self._strategy = abs(int(first[8]))
            self._cross_sections = {int(row[3]): float(row[0]) for row in processes[: int(first[9])]}
        check_beam_ids(ids)
        check_equal_energies(*self._energies)
        self.recorder, self.n_commented_out = Recorder(reading), 0
        self._cards, self._reading, self._electron_first = cards, reading, ids[0] == 11
        self._generator = generator
        pz = self._energies[0] * np.sign(ids[0])
        self._nominal_beams = {11: [abs(pz), 0, 0, pz], -11: [abs(pz), 0, 0, -pz]}
        self._processes, self._weights, self._photons = array("q"), array("d"), Photons()

    def add(self, content: str) -> None:
        with _explained(f"event {self.recorder.n_read + 1}"):
            if "<event>" in content or "<event " in content:
                raise ValueError("its </event> is missing")
            first, *rows = rows_of_numbers(content) or [[]]
            particles = particles_of(rows, int(first[0]))
            self._processes.append(int(first[1]))
            self._weights.append(float(first[2]))
        fermions = [p for p in particles if p.status == OUTGOING and p.id != PHOTON]
        ids = [p.id for p in fermions]
        resonances = [abs(p.id) for p in particles if p.status == RESONANCE]
        if TAU in resonances and any(p.status == RESONANCE and abs(p.id) == TAU and p.id not in ids for p in particles):
            self.recorder.skip(DECAYED_TAU)
        elif len(ids) != 4 or not FERMIONS.issuperset(ids):
            self.recorder.skip(UNDECAYED_BOSON if any(abs(pdg) in BOSONS for pdg in ids) else NOT_FOUR_FERMIONS)
        else:
            self._photons.recombine(particles, fermions)
            beams = self._nominal_beams | {p.id: p.momentum for p in particles if p.status == INCOMING}
            beams |= {p.id: p.momentum for p in particles if p.status == BEAM}
            momenta = [x for p in fermions for x in p.momentum]
            self.recorder.add(ids, momenta, beams[11] + beams[-11], self._weights[-1], W in resonances)

    def finish(self) -> RawEvents:
        raw = self.recorder.finish()
        weights = event_weights(
            np.array(self._weights), np.array(self._processes), self._strategy, self._cross_sections
        )
        raw.weights = weights[raw.index - 1]
        raw.sqrt_s, raw.tree_level_generator = self._collision_energy(), self._generator
        raw.notes += self._photons.notes(len(raw.index), trusted="photons" in self._reading.trust)
        read_header(self._cards, raw, self._electron_first, self._photons.n_events > 0, self._reading.ignore_run_card)
        raw.count_commented_out(self.n_commented_out)
        return raw

    def _collision_energy(self) -> float:
        """√s. ``<init>`` gives the laboratory's beam energies, unless only the events were boosted to that frame."""
        total, gamma = float(self._energies.sum()), 1 / np.cos(self.recorder.crossing_angle / 2)
        if gamma == 1 or abs(self.recorder.beams[..., 0].max() / (total / 2) - gamma) < (gamma - 1) / 2:
            return total
        return round(total / gamma, 6)


@contextmanager
def _explained(place: str) -> Iterator[None]:
    """Turn a failure to parse into an error that names its ``place`` in the file."""
    try:
        yield
    except IndexError as error:
        raise ValueError(f"{place} has a line with too few numbers.") from error
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{place} is not valid LHE: {error}.") from error
