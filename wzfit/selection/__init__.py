"""Reads detector files and flat n-tuples, and sorts their events into W-pair categories.

A source is cut into pieces. Each piece is read as a block of events, which a selection sorts into channels.
docs/selection.md is the manual.
"""

from wzfit.selection.block import Block
from wzfit.selection.category import Category
from wzfit.selection.cuts import DEFAULT_CUTS
from wzfit.selection.mapping import map_blocks
from wzfit.selection.pieces import Piece
from wzfit.selection.reader import is_detector_file, select
from wzfit.selection.selected import Selected
from wzfit.selection.selection import Selection
from wzfit.selection.sorting import CutFlow, Sorted
from wzfit.selection.sources import pieces_of
from wzfit.selection.truth import Truth

__all__ = [
    "DEFAULT_CUTS",
    "Block",
    "Category",
    "CutFlow",
    "Piece",
    "Selected",
    "Selection",
    "Sorted",
    "Truth",
    "is_detector_file",
    "map_blocks",
    "pieces_of",
    "select",
]
