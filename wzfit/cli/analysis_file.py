"""The analysis file: TOML that says what ``Analysis`` and ``Sample`` take as keywords."""

from __future__ import annotations

import glob
import os
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wzfit.analysis.sample import READING, Background, Sample
from wzfit.simulation.source import Simulation

if TYPE_CHECKING:
    from wzfit.analysis.analysis import Analysis

_MOST_BYTES = 2**20


class AnalysisFile:
    """Reads the events at once, which needs no TensorFlow. ``inputs`` are all the files that it names."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path)
        self.inputs = [self._path]
        if self._path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"{path} is larger than an analysis file can be, {_MOST_BYTES:,} bytes.")
        try:
            self._common = self._resolved(tomllib.loads(self._path.read_text(encoding="utf-8-sig")))
            if not (tables := _tables(self._common, "sample")):
                raise ValueError("it has no [[sample]].")
            self.samples = [self._sample(i, table) for i, table in enumerate(tables, 1)]
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path}: {error}") from error

    def analysis(self) -> Analysis:
        from wzfit.analysis.analysis import Analysis

        options = {name: value for name, value in self._common.items() if name not in (*_FOR_EACH_SAMPLE, "cuts")}
        try:
            return Analysis(self.samples, options.pop("float", "m_w"), **options)
        except (ValueError, TypeError) as error:
            raise ValueError(f"{self._path}: {error}") from error

    def _sample(self, number: int, table: dict[str, Any]) -> Sample:
        try:
            shared = {name: value for name, value in self._common.items() if name in _FOR_EACH_SAMPLE}
            table = shared | self._resolved(table)
            if isinstance(self._common.get("cuts"), dict):  # a selection needs them before the analysis exists
                table["cuts"] = self._common["cuts"] | table.get("cuts", {})
            backgrounds = [Background(_required(t, "final_state"), **t) for t in _tables(table, "background")]
            simulation = [self._simulation(t) for t in _tables(table, "simulation")]
            if isinstance(table.get("learned"), str):
                table["learned"] = self._path.parent / Path(table["learned"]).expanduser()
                self.inputs.append(table["learned"])
            files = self._files(table.pop("files")) if "files" in table else None
            return Sample(files, backgrounds=backgrounds, simulation=simulation, **table)
        except (ValueError, TypeError) as error:
            raise ValueError(f"sample {number}: {error}") from error

    def _simulation(self, table: dict[str, Any]) -> Simulation:
        return Simulation(self._files(_required(table, "files")), **table)

    def _files(self, given: Any) -> list[Path]:
        """A name may be a pattern, such as "run_*.root"."""
        names = given if isinstance(given, list) else [given]
        if not names or not all(isinstance(name, str) for name in names):
            raise ValueError(f"files is a list of names, such as ['data.root']; got {given!r}.")
        found = []
        for name in names:
            path = self._path.parent / Path(name).expanduser()
            matches = [] if path.exists() else sorted(glob.glob(name, root_dir=self._path.parent))
            found += [self._path.parent / match for match in matches] or [path]
        self.inputs += found
        return found

    def _resolved(self, table: dict[str, Any]) -> dict[str, Any]:
        """A detector that is a file lies beside this one too."""
        if isinstance(name := table.get("detector"), str) and (path := self._path.parent / name).is_file():
            self.inputs.append(path)
            table["detector"] = str(path)
        if table.get("fsr") == "none":  # TOML has no None
            table["fsr"] = None
        return table


_FOR_EACH_SAMPLE = (*READING, "collections", "sqrt_s", "final_state", "efficiency", "uncalibrated")


def read_analysis(path: str | os.PathLike[str]) -> Analysis:
    """The analysis that a TOML file describes; docs/analysis.md has its keys.

    Args:
        path: the file. The paths in it are relative to it.

    >>> read_analysis("tutorials/delphes_to_mass.toml")
    Analysis(samples=['240 GeV'], floating=['m_w'], uncertainties={})
    """
    return AnalysisFile(path).analysis()


def _tables(parent: dict[str, Any], name: str) -> list[dict[str, Any]]:
    tables = parent.pop(name, [])
    if not (isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
        raise ValueError(f"write each {name} under its own heading with double brackets, like [[sample]].")
    return tables


def _required(table: dict[str, Any], key: str) -> Any:
    if key not in table:
        raise ValueError(f"{key} is missing.")
    return table.pop(key)
