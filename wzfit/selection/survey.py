"""A first look at one file or array: its size, its format and its weights."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from wzfit.events.raw import import_extra
from wzfit.events.readers.formats import TEXT_TABLES, suffix_of
from wzfit.events.readers.source_table import SourceTable
from wzfit.events.reading import Reading
from wzfit.events.weights import SAME_WEIGHT
from wzfit.selection.flat import FlatFormat, check_beam_direction, counting_from
from wzfit.selection.flat_columns import numbers
from wzfit.selection.jagged import JaggedFormat
from wzfit.selection.layout import find_layout
from wzfit.selection.pieces import Format, named
from wzfit.selection.tables import open_table, particle_lists, read_text

FIRST_ROWS, FIRST_ROWS_OF_PARTICLES = 2_000, 300  # These many events show a source's units, frame and energy.
WEIGHTS_AT_ONCE = 1_000_000
STRETCHES, STRETCH = 8, 500  # A flat table's leptons are sampled in these many stretches of these many rows.


@dataclass(frozen=True)
class WeightSummary:
    """The sum of a source's weights, and the smallest and largest of their absolute values."""

    total: float = 0.0
    smallest: float = np.inf
    largest: float = 0.0

    def including(self, weights: np.ndarray) -> WeightSummary:
        """A weight that is not finite is left for the piece that holds it to refuse."""
        weights = weights[np.isfinite(weights)]
        size = np.abs(weights)
        return WeightSummary(
            self.total + weights.sum(), size.min(initial=self.smallest), size.max(initial=self.largest)
        )

    @property
    def is_constant(self) -> bool:
        """Whether the weights differ in their signs at most."""
        return bool(self.largest - self.smallest <= SAME_WEIGHT * self.largest)


@dataclass(frozen=True, eq=False)
class Survey:
    """What is known of one source before its pieces are read. An empty source has no ``format``.

    Attributes:
        name: stands before each error.
        source: the path of a file that can be read from any row on, or else the arrays.
        n_rows: the number of its events that are read.
        sqrt_s: the user's, or the one that the source states.
        n_processed: for a skim, the number of generated events that those rows stand for.
        processed_weight: the weight of those generated events, if the file states it.
    """

    name: str
    source: Any
    n_rows: int
    format: Format | None = None
    sqrt_s: float | None = None
    weights: WeightSummary = WeightSummary()
    n_processed: float | None = None
    processed_weight: float | None = None
    n_commented_out: int = 0


def survey(source: Any, reading: Reading, known_sqrt_s: float | None) -> Survey:
    """Look at the first ``reading.max_events`` rows of a source. Its energy must be the known one, if there is one."""
    name = str(source) if isinstance(source, Path) else "The data in memory"
    with named(name):
        n_commented_out = 0
        if isinstance(source, Path):
            source = source.absolute()
            if not source.stat().st_size:
                return Survey(name, source, 0)
            if suffix_of(source) in TEXT_TABLES:
                source, n_commented_out = read_text(source, reading)
                if not source:
                    return Survey(name, source, 0)
        return replace(_survey(name, source, reading, known_sqrt_s), n_commented_out=n_commented_out)


def _survey(name: str, source: Any, reading: Reading, known_sqrt_s: float | None) -> Survey:
    with open_table(source, reading) as table:
        n_all = table.n_rows or 0
        n_rows = min(n_all, reading.max_events or n_all)
        share = n_rows / n_all if n_all else 1.0
        found = Survey(name, source, n_rows)
        if table.n_processed is not None and table.n_processed > n_all:
            weight = table.processed_weight and share * table.processed_weight
            found = replace(found, n_processed=share * table.n_processed, processed_weight=weight)
        if not n_rows:
            return found
        jagged = _holds_particle_lists(table, reading)
        is_heavy = jagged and find_layout(table.names, reading.collections).has_all_particles
    first = min(n_rows, FIRST_ROWS_OF_PARTICLES if is_heavy else FIRST_ROWS)
    with open_table(source, copy.replace(reading, max_events=first)) as table:
        table = replace(table, load=cache(table.load))
        form = (JaggedFormat if jagged else FlatFormat).of(table, reading)
        sqrt_s = form.energy(table, known_sqrt_s, reading)
    if isinstance(form, FlatFormat) and "electron_beam" not in reading.trust:
        check_beam_direction(_forward_leptons(source, form, n_rows, reading), reading)
    return replace(found, format=form, sqrt_s=sqrt_s, weights=_weights(source, form.weight, n_rows, reading))


def _holds_particle_lists(table: SourceTable, reading: Reading) -> bool:
    """Lists under unknown names count too, unless the table also has the flat columns of a lepton or a jet."""
    if particle_lists(table) or any(reading.collections.values()):
        if reading.columns:
            raise ValueError("columns is for flat tables. Name the lists of a detector file with collections.")
        return True
    if not table.lists or reading.columns:
        return False
    try:
        FlatFormat.of(table, reading)
    except ValueError:
        return True
    return False


def _forward_leptons(source: Any, form: FlatFormat, n_rows: int, reading: Reading) -> np.ndarray:
    """The leptons come from all over the table, which may be sorted by their angle."""
    stretches = [(0, n_rows)]
    if n_rows > STRETCHES * STRETCH:
        stretches = [((2 * k + 1) * n_rows // (2 * STRETCHES) - STRETCH // 2, STRETCH) for k in range(STRETCHES)]
    found = []
    for start, size in stretches:
        with counting_from(start), open_table(source, copy.replace(reading, first_row=start, max_events=size)) as table:
            found.append(form.forward_leptons(table, reading))
    return np.concatenate(found)


def _weights(source: Any, column: str | None, n_rows: int, reading: Reading) -> WeightSummary:
    if column is None:
        return WeightSummary(n_rows, 1.0, 1.0)
    summary = WeightSummary()
    for start in range(0, n_rows, WEIGHTS_AT_ONCE):
        window = copy.replace(reading, first_row=start, max_events=min(WEIGHTS_AT_ONCE, n_rows - start))
        with open_table(source, window) as table:
            if column in table.lists:
                ak = import_extra("awkward")
                first_of_each = ak.flatten(table.load(column)[:, :1], axis=None)
                summary = summary.including(ak.to_numpy(first_of_each).astype(float))
            else:
                summary = summary.including(numbers(table, column))
    return summary
