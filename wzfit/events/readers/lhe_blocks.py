"""Cuts a Les Houches file into its blocks.

The format only looks like XML: headers, comments and the ends of blocks may hold any text. So nothing is parsed but the
few tags that delimit blocks, and inside a block nothing is looked for but its end.
"""

from __future__ import annotations

import re
from collections.abc import Generator, Iterator
from pathlib import Path

from wzfit.events.readers.text import MIN_PIECE, blocks, check_stretch

_OPENING = re.compile(r"<(header|init|/?event|/LesHouchesEvents)(?:\s[^<>]*|/)?>|(<!--|#)")
_CLOSING = {tag: re.compile(rf"</{tag}[ \t]*>") for tag in ("header", "init", "event")}
_CLOSING |= {"<!--": re.compile("-->"), "#": re.compile("$", re.MULTILINE)}
_UNFINISHED_TAG = re.compile(r"<(?:init|event)\s[^<>]{0,1000}\Z")  # Its attributes go on in the next piece.
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)|#[^\n]*", re.DOTALL)
_NUMBERS = re.compile(r"^[ \t]*([-+]?\.?\d.*)", re.MULTILINE)


def lhe_blocks(path: Path) -> Generator[tuple[str, str]]:
    """Each block's tag and content, in order. A comment's tag is its opening, and other text has an empty tag."""
    pieces = blocks(path)
    text, position, since_event = "", 0, 0
    while True:
        opening = _OPENING.search(text, position)
        if opening is None and (unfinished := _UNFINISHED_TAG.search(text, position)) and (more := next(pieces, "")):
            since_event += unfinished.start() - position
            check_stretch(since_event)
            text, position = unfinished[0] + more, 0
            continue
        loose = text[position : opening.start() if opening else len(text)]
        since_event += len(loose)
        if loose and not loose.isspace():
            yield "", loose
        if opening is None:
            check_stretch(since_event)
            text, position = next(pieces, ""), 0
            if not text:
                return
            continue
        tag, position, content = opening[1] or opening[2], opening.end(), ""
        if tag in _CLOSING and not opening[0].endswith("/>"):
            content, text, position = _until_end(tag, text, position, pieces)
        since_event = 0 if tag == "event" else since_event + max(len(content), MIN_PIECE)
        check_stretch(since_event)
        yield tag, content


def rows_of_numbers(content: str) -> list[list[str]]:
    """The lines that open ``<init>`` or ``<event>``, up to the first tag, without comments, blank lines and rules."""
    if "#" in content or "<!--" in content:
        content = _COMMENT.sub("", content)
    numbers = content.partition("<")[0].replace("D", "e").replace("d", "e")  # Fortran writes 1.0D+2.
    return [line.split() for line in _NUMBERS.findall(numbers)]


def _until_end(tag: str, text: str, position: int, pieces: Iterator[str]) -> tuple[str, str, int]:
    """The block's content, then the text and the position at which to go on."""
    content, size = [], 0
    while not (end := _CLOSING[tag].search(text, position)):
        content.append(text[position:])
        size += len(content[-1])
        check_stretch(size)
        text, position = next(pieces, ""), 0
        if not text:
            raise ValueError(f"the file is truncated or damaged: {'-->' if tag == '<!--' else f'</{tag}>'} is missing.")
    return "".join([*content, text[position : end.start()]]), text, end.end()
