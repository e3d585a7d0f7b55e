"""JSON files that say which format they have, and which version of it."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wzfit.storage.files import writing


def plain(value: Any) -> Any:
    """As JSON gives it back. JSON has no NaN or infinity, so those become null."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value


@dataclass(frozen=True)
class Format:
    kind: str
    version: int

    @property
    def stamp(self) -> dict[str, Any]:
        return {"format": f"wzfit {self.kind}", "format_version": self.version}

    def save(self, path: str | os.PathLike[str], content: dict[str, Any], overwrite: bool) -> None:
        text = json.dumps(self.stamp | content, indent=1)
        with writing(path, overwrite) as draft:
            draft.write_text(text, encoding="utf-8")

    def load[Loaded](self, path: str | os.PathLike[str], *builders: Callable[..., Loaded]) -> Loaded:
        """There is a builder for each version, from the first on, which takes the content as keywords."""
        try:
            content = json.loads(Path(path).read_bytes())
            kind, version = (content.pop(key) for key in self.stamp)
            if kind != self.stamp["format"] or version not in range(1, self.version + 1):
                raise ValueError(f"it has version {version} of {kind}")
            return builders[version - 1](**content)
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise ValueError(f"{path} is not a {self.kind} file that this wzfit reads: {error!r}.") from error
