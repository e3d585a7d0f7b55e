"""Reads text files, gzipped or not, piece by piece within fixed limits."""

from __future__ import annotations

import gzip
import io
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

BLOCK = 2**16
MAX_LINE = 2**20
MAX_STRETCH = 2**25  # A header, one event, or what lies between two events may have this many characters.
MIN_PIECE = 32  # A shorter line or comment counts as this long, since each takes time.


@contextmanager
def open_binary(path: Path) -> Iterator[gzip.GzipFile | io.BufferedReader]:
    """Open a file, and unpack it if its content is gzipped. Downloads are often unpacked and keep their names."""
    with path.open("rb") as raw:
        try:
            yield gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"the file is truncated or damaged ({error}).") from error


def blocks(path: Path) -> Generator[str]:
    """The text in blocks of whole lines. Bytes that are not UTF-8 cannot be part of a number, and are replaced."""
    with open_binary(path) as binary, io.TextIOWrapper(binary, encoding="utf-8-sig", errors="replace") as file:
        if b"\0" in binary.peek(8)[:8]:
            raise ValueError("the file is not UTF-8 text, but UTF-16 or binary. Save it as UTF-8.")
        while block := file.read(BLOCK):
            rest = file.readline(MAX_LINE)
            if len(rest) == MAX_LINE:
                raise ValueError(f"a line is longer than the limit of {MAX_LINE >> 20} MB.")
            yield block + rest


def lines(path: Path) -> Generator[str]:
    """The file's lines, without their line ends."""
    for block in blocks(path):
        yield from block.removesuffix("\n").split("\n")


def check_stretch(size: int) -> None:
    """Refuse a file in which this many characters have passed without a new event."""
    if size > MAX_STRETCH:
        raise ValueError(
            f"a header, an event or the text between two events exceeds the limit of {MAX_STRETCH >> 20} MB or "
            f"{MAX_STRETCH // MIN_PIECE:,} comments and empty rows. Shorten it."
        )
