"""What the studies share: their samples, their models, and the docs pages that they write."""

from __future__ import annotations

import argparse
import os
import platform
from collections.abc import Iterable, Sequence
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("ZFIT_DISABLE_TF_WARNINGS", "1")

PAGES = Path(__file__).resolve().parent.parent / "docs" / "validation"
M_W = 80.23
INPUTS = {"gamma_w": 2.0337, "m_z": 91.1888, "gamma_z": 2.4974, "g_f": 1.16639e-5, "tree_level": True}
MADGRAPH = INPUTS | {"isr_alpha": 1 / 132.233}
PLAIN = {"diagrams": "CC03", "tree_level": True, "fold": False}
FINAL_STATES = {
    "1a": "mu- vm~ u d~",
    "1b": "mu- vm~ u d~",
    "2": "s c~ u d~",
    "3": "mu- vm~ vt ta+",
    "angles": "mu- vm~ u d~",
}
COUPLINGS = ["dg1z", "dkappa_gamma", "lambda_gamma"]


def samples(description: str | None) -> Path:
    """The folder named on the command line, which holds events/ and showered/."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("samples", type=Path, help="the folder of the reference samples; see validation/README.md")
    return parser.parse_args().samples


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table. Rows are printed as they come, since each can take minutes."""
    lines = []
    for row in (header, ["---"] * len(header)):
        lines.append("| " + " | ".join(row) + " |")
    for row in rows:
        lines.append("| " + " | ".join(map(str, row)) + " |")
        print(lines[-1], flush=True)
    return "\n".join(lines)


def write_page(name: str, title: str, command: str, *sections: str) -> None:
    PAGES.mkdir(exist_ok=True)
    text = "\n\n".join([f"# {title}", f"Written by `python validation/{command}`.", *(s.strip() for s in sections)])
    (PAGES / f"{name}.md").write_text(text + "\n", encoding="utf-8")


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    names = (
        [line for line in cpuinfo.read_text().splitlines() if line.startswith("model name")] if cpuinfo.exists() else []
    )
    return (
        f"{os.process_cpu_count()} cores of an {names[0].partition(': ')[2] if names else platform.processor()}, no GPU"
    )


def with_error(fitted: object, digits: int = 3) -> str:
    return f"{fitted.value:.{digits}f} ± {fitted.error:.{digits}f}"
