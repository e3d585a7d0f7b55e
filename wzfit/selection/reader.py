"""``select``: from detector files and flat n-tuples to categories of events."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from wzfit.events.energies import has_beamstrahlung, spread_of
from wzfit.events.readers.formats import BINARY_TABLES, suffix_of
from wzfit.events.reading import Reading
from wzfit.physics.final_state import FinalState
from wzfit.selection.category import concatenated
from wzfit.selection.cuts import DEFAULT_CUTS
from wzfit.selection.mapping import map_blocks
from wzfit.selection.pieces import KeptPiece, Piece
from wzfit.selection.selected import Selected
from wzfit.selection.selection import Selection
from wzfit.selection.sorting import CutFlow
from wzfit.selection.sources import pieces_of
from wzfit.selection.splits import SplitBy
from wzfit.selection.tables import open_table, particle_lists
from wzfit.selection.truth import Truth


def select(
    source: Any,
    *,
    sqrt_s: float | None = None,
    cuts: Mapping[str, Any] | None = None,
    split_by: SplitBy = None,
    max_events: int | None = None,
    crossing_angle: float | None = None,
    machine: str | None = None,
    electron_beam: Literal["+z", "-z"] = "+z",
    collections: Mapping[str, str | None] | None = None,
    columns: Mapping[str, str] | None = None,
    final_state: str | None = None,
    trust: Collection[str] = (),
    tree: str | None = None,
    progress: Callable[[int], object] | None = None,
) -> Selected:
    """Read reconstructed events and sort them into W-pair categories. ``docs/selection.md`` has the details.

    Args:
        source: a path, a list of paths, a DataFrame, a dict of arrays or an awkward array. It holds lists of particles
            (Delphes, EDM4hep or your own), or is a flat table that is already selected, as in ``docs/ntuples.md``.
        sqrt_s: in GeV. Needed unless the generator's beams are in the file and have no spread.
        cuts: changes to ``DEFAULT_CUTS``, by category. A dict sets the range ``(lower, upper)`` of a variable, adds a
            function of the variables under a name, or removes a cut with None. A function replaces all the category's
            cuts, and None switches the category off. A key that is no category is a variable or a column, and its cut
            applies to every category that has it. A flat table has no default cuts.
        split_by: a variable or column whose values split the categories into channels, a dict of such names and the
            edges of their bins, or a list of both. The default is the column ``category``, and False splits nothing.
        max_events: stop after this many, over all files.
        crossing_angle: the full angle between the beams in the x-z plane, in radians. The default is that of the
            generator's beams, or of the ``machine``, or 0.
        machine: ``"fcc-ee"``, ``"cepc"`` or ``"ilc"``.
        electron_beam: ``"+z"`` or ``"-z"``, for a source without the generator's beams.
        collections: the source's own names, by role, such as ``{"jets": "MyJets"}``. None leaves a role unread.
        columns: a flat table's own names, as in ``wzfit.read``.
        final_state: gives the lepton's flavour and charge if a flat table does not.
        trust: inputs to take as given although the momenta contradict them, as in ``wzfit.read``.
        tree: which tree of a ROOT file, if it is neither the only one nor called Delphes or events.
        progress: called with the number of events read since its last call.

    >>> selected = select("tests/data/detector/ww_240.root", sqrt_s=240, max_events=500)
    >>> list(selected.categories)
    ['e_nu_qq', 'mu_nu_qq', 'four_jets', 'tau_nu_qq', 'two_leptons']
    """
    reading = Reading(
        sqrt_s=sqrt_s,
        max_events=max_events,
        final_state=None if final_state is None else FinalState.parse(final_state),
        columns=columns or {},
        collections=collections or {},
        crossing_angle=crossing_angle,
        machine=machine,
        electron_beam=electron_beam,
        trust=(trust,) if isinstance(trust, str) else tuple(trust),
        tree=tree,
        progress=progress or Reading().progress,
    )
    selection = Selection.of(cuts, split_by)
    return selected_from(pieces_of(source, reading), selection, reading)


def selected_from(pieces: Sequence[Piece], selection: Selection, reading: Reading) -> Selected:
    """Sort the events of the pieces, and keep them all in memory."""
    blocks, parts, flow = [], defaultdict(list), CutFlow()
    for block, found in map_blocks("Selecting events", lambda block: (block, selection.sort(block)), pieces):
        blocks.append(block)
        flow += found.cut_flow
        for name, events in found.channels.items():
            parts[name].append(events)
        reading.progress(block.n_read)
    rows = np.concatenate([block.index for block in blocks]) - 1
    weights, truth = np.zeros(flow.n_read), Truth.unknown(flow.n_read)
    weights[rows] = np.concatenate([block.weights for block in blocks])
    truth.ids[rows] = np.concatenate([block.truth.ids for block in blocks])
    truth.momenta[rows] = np.concatenate([block.truth.momenta for block in blocks])
    energies = np.concatenate([block.beam_energies for block in blocks])
    names = sorted(parts, key=lambda name: list(DEFAULT_CUTS).index(parts[name][0].kind))
    return Selected(
        sqrt_s=blocks[0].sqrt_s,
        categories={name: concatenated(parts.pop(name)) for name in names},
        cut_flow=flow,
        settings=selection.settings(blocks[0].level, blocks[0].sqrt_s),
        weights=weights,
        truth=truth,
        sum_of_weights=sum(block.sum_of_weights for block in blocks),
        pieces=tuple(KeptPiece(block) for block in blocks),
        selection=selection,
        beam_spread=spread_of(energies),
        notes=tuple(dict.fromkeys(note for block in blocks for note in block.notes)),
        trust=reading.trust,
        has_beamstrahlung=has_beamstrahlung(energies),
    )


def is_detector_file(path: str | os.PathLike[str], tree: str | None = None) -> bool:
    """Whether this is a ROOT or Parquet file with lists of particles under a name that ``select`` knows."""
    file = Path(path).expanduser()
    if suffix_of(file) not in BINARY_TABLES or not file.is_file():
        return False
    try:
        with open_table(file, Reading(tree=tree, max_events=1)) as table:
            return any(table.load(name).ndim > 1 for name in particle_lists(table))
    except ValueError:
        return False
