"""Takes the chunks of one source after another through the selection, and keeps what it finds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from wzfit.events.crossing import check_no_boost
from wzfit.events.reading import Reading
from wzfit.selection.beams import Frame, beams_in, check_visible_energy, energy_of
from wzfit.selection.category import Category, concatenated
from wzfit.selection.chunk import Chunk, read_chunk
from wzfit.selection.cuts import Cuts, without_track_counts
from wzfit.selection.layout import Layout, find_layout
from wzfit.selection.objects import objects_of
from wzfit.selection.selected import Selected
from wzfit.selection.sorting import CutFlow, sort_events
from wzfit.selection.tables import Table
from wzfit.selection.truth import Truth, hard_fermions

VERSION = 1  # of the reconstruction: raise it when the same settings come to select other events
CHUNK, CHUNK_OF_PARTICLES = 10_000, 2_000  # events
NO_TRACKS = "The jets have no track counts, so the default cuts on tracks were left out, and the purity is lower."


@dataclass
class Gathering:
    """One call of ``select``."""

    reading: Reading
    cuts: Cuts
    collections: Mapping[str, str | None]
    sqrt_s: float | None
    level: str | None = None
    flow: CutFlow = field(default_factory=CutFlow)
    notes: list[str] = field(default_factory=list)
    categories: list[dict[str, Category]] = field(default_factory=list)
    weights: list[np.ndarray] = field(default_factory=list)
    truth: list[Truth] = field(default_factory=list)
    beam_energies: list[np.ndarray] = field(default_factory=list)

    @property
    def n_wanted(self) -> int:
        """The most events that the next chunk may add."""
        return min(CHUNK, self.reading.max_events - self.flow.n_read) if self.reading.max_events else CHUNK

    def read(self, table: Table) -> None:
        layout, frame = self._layout_of(table), None
        for chunk in self._chunks(table, layout):
            is_first = frame is None
            frame = frame or Frame.of(chunk, self.reading)
            self._add(frame.standard(chunk), is_first)
        if frame is None:
            raise ValueError("there are no events.")
        self.notes += frame.notes()

    def result(self) -> Selected:
        assert self.sqrt_s is not None
        cuts = {name: {key: cut.describe() for key, cut in own.items()} for name, own in self.cuts.items()}
        energies = np.concatenate(self.beam_energies)
        return Selected(
            self.sqrt_s,
            {name: concatenated([part[name] for part in self.categories]) for name in self.cuts},
            self.flow,
            {"version": VERSION, "sqrt_s": self.sqrt_s, "level": self.level, "cuts": cuts},
            np.concatenate(self.weights),
            concatenated(self.truth),
            round(float(energies.std() / energies.mean()), 5) if len(energies) else None,
            tuple(dict.fromkeys(self.notes)),
            tuple(self.reading.trust),
        )

    def _layout_of(self, table: Table) -> Layout:
        layout = find_layout(table.names, self.collections)
        if self.level not in (None, layout.level):
            raise ValueError(f"it holds {layout.level} and an earlier file {self.level}. Select them separately.")
        self.level = layout.level
        if not layout.counts_tracks:
            self.cuts = without_track_counts(self.cuts)
            self.notes.append(NO_TRACKS)
        return layout

    def _chunks(self, table: Table, layout: Layout) -> Iterator[Chunk]:
        """An error gives an event's number in its file, and a result its number among all."""
        n_before = self.flow.n_read
        size = min(self.n_wanted, CHUNK_OF_PARTICLES if layout.has_all_particles else CHUNK)
        for columns in table.chunks(layout.columns, size):
            wanted = {name: column[: self.n_wanted] for name, column in columns.items()}
            chunk = read_chunk(wanted, layout, self.flow.n_read - n_before)
            yield replace(chunk, index=chunk.index + n_before)
            if not self.n_wanted:
                return

    def _add(self, chunk: Chunk, is_first: bool) -> None:
        """The first chunk of each source is checked."""
        beams, objects, record = beams_in(chunk), objects_of(chunk.collections), chunk.collections.get("truth")
        if is_first:
            self.sqrt_s = energy_of(beams, self.sqrt_s, self.reading)
        assert self.sqrt_s is not None
        if is_first and "sqrt_s" not in self.reading.trust:
            check_visible_energy(objects, self.sqrt_s, has_beams=len(beams) > 0)
        if is_first and "crossing_angle" not in self.reading.trust:
            four_jets = objects.four_jets.padded(objects.four_jets.momenta, 4)
            check_no_boost(four_jets[four_jets[..., 0].sum(axis=1) > 0.9 * self.sqrt_s])
        truth = Truth.unknown(len(chunk.index)) if record is None else hard_fermions(record)
        self.categories.append(sort_events(chunk, objects, truth, self.sqrt_s, self.cuts, self.flow))
        self.weights.append(chunk.weights)
        self.truth.append(truth)
        self.beam_energies.append(beams[..., 0].copy())
        self.reading.progress(len(chunk.index))
