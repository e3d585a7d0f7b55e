"""``select``: from detector files to categories of events."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from wzfit.events.reader import sources_of
from wzfit.events.reading import Reading
from wzfit.selection.cuts import cuts_of
from wzfit.selection.gathering import Gathering
from wzfit.selection.layout import known_columns
from wzfit.selection.selected import Selected
from wzfit.selection.tables import FORMATS, open_table


def select(
    source: Any,
    *,
    sqrt_s: float | None = None,
    cuts: Mapping[str, Any] | None = None,
    max_events: int | None = None,
    crossing_angle: float | None = None,
    machine: str | None = None,
    electron_beam: str = "+z",
    collections: Mapping[str, str | None] | None = None,
    trust: Collection[str] = (),
    tree: str | None = None,
    progress: Callable[[int], object] | None = None,
) -> Selected:
    """Read reconstructed events and sort them into W-pair categories. ``docs/selection.md`` has the details.

    Args:
        source: a path (Delphes, EDM4hep, or other jagged collections in ROOT or Parquet), a list of paths, or an
            awkward array of records.
        sqrt_s: in GeV. Needed unless the generator's beams are in the file and have no spread.
        cuts: changes to ``DEFAULT_CUTS``, by category. A dict sets the range ``(lower, upper)`` of a variable, adds a
            function of the variables under a name, or removes a cut with None. A function replaces all the category's
            cuts, and None switches the category off.
        max_events: stop after this many, over all files.
        crossing_angle: the full angle between the beams in the x-z plane, in radians. The default is that of the
            generator's beams, or of the ``machine``, or 0.
        machine: ``"fcc-ee"``, ``"cepc"`` or ``"ilc"``.
        electron_beam: ``"+z"`` or ``"-z"``, for a source without the generator's beams.
        collections: the source's own names, by role, such as ``{"jets": "MyJets"}``. None leaves a role unread.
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
        final_state=None,
        columns={},
        jets="auto",
        jet_mass_scale=1.0,
        crossing_angle=crossing_angle,
        machine=machine,
        electron_beam=electron_beam,
        ignore_run_card=False,
        trust=(trust,) if isinstance(trust, str) else tuple(trust),
        tree=tree,
        progress=progress or (lambda n: None),
    )
    gathering = Gathering(reading, cuts_of(cuts), collections or {}, sqrt_s)
    for one in sources_of(source):
        if not gathering.n_wanted:
            break
        try:
            with open_table(one, tree) as table:
                gathering.read(table)
        except ValueError as error:
            raise ValueError(f"{one if isinstance(one, Path) else 'The data in memory'}: {error}") from error
    return gathering.result()


def is_detector_file(path: str | os.PathLike[str], tree: str | None = None) -> bool:
    """Whether this is a file for ``select``: ROOT or Parquet, with lists of particles under a name that it knows."""
    file = Path(path).expanduser()
    if file.suffix.lower() not in FORMATS or not file.is_file():
        return False
    try:
        with open_table(file, tree) as table:
            names = known_columns(table.names)
            first_event = next(table.chunks(names, 1), {}) if names else {}
    except ValueError:
        return False
    return any(column.ndim > 1 for column in first_event.values())
