"""Reads detector files and sorts their events into W-pair categories. docs/selection.md is the manual."""

from wzfit.selection.category import Category
from wzfit.selection.cuts import DEFAULT_CUTS
from wzfit.selection.reader import is_detector_file, select
from wzfit.selection.selected import Selected
from wzfit.selection.truth import Truth

__all__ = ["DEFAULT_CUTS", "Category", "Selected", "Truth", "is_detector_file", "select"]
