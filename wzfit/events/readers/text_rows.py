"""Tells a text table's header and rows from its titles, units, comments and empty lines."""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Iterable, Iterator

from wzfit.events.readers.columns import is_recognised, simplified
from wzfit.events.readers.text import MAX_LINE, MIN_PIECE, check_stretch

SEPARATORS = (",", ";", "\t", "|", " ")
HEADER_LINES = 100  # The header may be this far down.
_NUMBER = re.compile(r"\W{0,3}\d")
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|[A-Z/0]{3,8}[!?])")
_NO_CONTENT = ' \t,;|"-=+_:'  # Empty cells and ruled lines are made of these.


class Rows:
    """Finds the header among ``lines``. Iterating gives one line of text for each event."""

    def __init__(self, lines: Iterator[str], mapped: Iterable[str]) -> None:
        self._mapped = [simplified(theirs) for theirs in mapped]
        self.n_commented_out = 0
        top, size = [], 0
        for line in itertools.islice(lines, HEADER_LINES):
            top.append(line)
            if (size := size + len(line)) > MAX_LINE:
                break
        n_above, self.separator, self.names = self._find_header(top)
        self._header = top[n_above]
        self._n_known = sum(map(self._is_known, self.names))
        self._lines = enumerate(itertools.chain(top[n_above + 1 :], lines), n_above + 2)

    def __iter__(self) -> Iterator[str]:
        n_rows = n_labelled = first_labelled = since_row = 0  # A labelled row's first cell starts with #.
        for number, line in self._lines:
            if '"' in line or not line.lstrip("- ")[:1].isdigit():  # The usual row needs no closer look.
                if line.lstrip().startswith("#") and not _SPREADSHEET_ERROR.match(line.lstrip()):
                    is_event = self._is_labelled_row(line)
                    if is_event:
                        n_labelled, first_labelled = n_labelled + 1, first_labelled or number
                else:
                    line = self._whole_row(number, line) if '"' in line else line
                    is_event = bool(line.strip(_NO_CONTENT)) and line != self._header
                    is_event = is_event and (n_rows > 0 or self._n_numbers(line) > 0)  # Units may follow the names.
                if not is_event:
                    check_stretch(since_row := since_row + max(len(line), MIN_PIECE))
                    continue
            n_rows, since_row = n_rows + 1, 0
            if 0 < n_labelled < n_rows:
                raise ValueError(
                    f"line {first_labelled} starts with # and other rows do not, so it may be an event or be commented "
                    "out. Remove the # or the line."
                )
            yield line

    def _is_labelled_row(self, line: str) -> bool:
        """Whether a line that starts with # is an event.

        Where the first column must hold a number, such a row is commented out, and is counted as that.
        """
        if not self._looks_like_row(line.lstrip("# \t")):
            return False
        if self._is_known(self.names[0]):
            self.n_commented_out += 1
            return False
        return True

    def _find_header(self, top: list[str]) -> tuple[int, str, list[str]]:
        """The line and the separator that give the most known names, so that a title is passed over."""
        candidates = [
            (number, separator, [name.strip() for name in _split(line.lstrip("# "), separator)])
            for number, line in enumerate(top)
            for separator in SEPARATORS
        ]
        if not candidates:
            raise ValueError("the file is empty.")
        best = max(candidates, key=lambda candidate: sum(map(self._is_known, candidate[2])))
        if sum(map(self._is_known, best[2])) < 2:
            raise ValueError(
                f"no line names the columns among the first {len(top)}. Name them like lep_px, jet1_theta or E_l, or "
                f"map them with the columns option. The file starts with: {top[0][:300]}"
            )
        return best

    def _whole_row(self, number: int, line: str) -> str:
        """The row that starts with this line. A quoted cell may span lines, but must not swallow rows or cells."""
        cells = _split(line + "\n", self.separator)
        if not (cells and cells[-1].endswith("\n")):
            if len(cells) < len(self.names) <= len(_split(line.replace('"', ""), self.separator)):
                raise ValueError(f"line {number}: quotation marks join several cells. Remove the stray ones.")
            return line
        pieces, size, n_rows = [line], len(line), int(self._looks_like_row(line.replace('"', "")))
        for _, piece in self._lines:
            pieces.append(piece)
            size, n_rows = size + max(len(piece), MIN_PIECE), n_rows + self._looks_like_row(piece.replace('"', ""))
            if n_rows > 1 or size > MAX_LINE:
                break
            if piece.count('"') % 2:
                return " ".join(pieces)
        raise ValueError(f"line {number}: a quotation mark opens a cell that takes in the rows below. Remove it.")

    def _looks_like_row(self, line: str) -> bool:
        return len(_split(line, self.separator)) >= len(self.names) - 1 and self._n_numbers(line) >= self._n_known - 1

    def _n_numbers(self, line: str) -> int:
        return sum(bool(_NUMBER.match(cell)) for cell in _split(line, self.separator))

    def _is_known(self, name: str) -> bool:
        return is_recognised(name) or any(word in simplified(name) for word in self._mapped)


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # A cell is too long to be a name or a number.
        return []
