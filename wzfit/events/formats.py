"""Chooses the reader for a source."""

from __future__ import annotations

from pathlib import Path

from wzfit.events.lhe import read_lhe
from wzfit.events.sample import Request, Sample


def load(source: Path, request: Request) -> Sample:
    if not source.stat().st_size:
        raise ValueError("the file is empty.")
    return read_lhe(source, request)
