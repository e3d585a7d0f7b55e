"""What all plots share: the style, the panels and the symbols."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import mplhep
import numpy as np
from matplotlib.figure import Figure

from wzfit.analysis.result import FitResult

_STYLE = {"font.size": 13, "axes.labelsize": 14, "legend.fontsize": 11, "xtick.labelsize": 12, "ytick.labelsize": 12}
_FONTS = {"font.family": "DejaVu Sans", "mathtext.fontset": "dejavusans", "axes.formatter.useoffset": False}
_TERMS = {"dkappa": r"\Delta\kappa", "lambda": r"\lambda", "g4": "g^4", "g5": "g^5"}
_TERMS |= {"kappa_tilde": r"\tilde\kappa", "lambda_tilde": r"\tilde\lambda"}
_LABELS = {
    "m_w": r"$M_W$ [GeV]",
    "gamma_w": r"$\Gamma_W$ [GeV]",
    "sqrt_s": r"$\sqrt{s}$ [GeV]",
    "dg1z": r"$\Delta g_1^Z$",
    "alpha_wphi": r"$\alpha_{W\phi}$",
    "alpha_w": r"$\alpha_W$",
    "alpha_bphi": r"$\alpha_{B\phi}$",
    **{name: rf"$c_{{{name[1:]}}}/\Lambda^2$ [TeV$^{{-2}}$]" for name in ("cWWW", "cW", "cB")},
    **{
        f"{term}_{v}": f"${symbol}_{V}$"
        for term, symbol in _TERMS.items()
        for v, V in (("gamma", r"\gamma"), ("z", "Z"))
    },
}


def label(name: str, unit: bool = True) -> str:
    return text(name) if name not in _LABELS else _LABELS[name] if unit else _LABELS[name].partition(" [")[0]


def observable_label(name: str) -> str:
    """Of an observable that was learned, or that has a user's name."""
    if not name.startswith("score_"):
        return "purity class" if name == "purity_class" else text(name)
    parameter = name.removeprefix("score_")
    return f"the score of {label(parameter.removesuffix('_squared'), unit=False)}" + "²" * name.endswith("_squared")


def text(name: str) -> str:
    """A user's name is not typeset."""
    return name.replace("$", r"\$")


def as_result(given: Any) -> FitResult:
    if isinstance(given, FitResult):
        return given
    if "zfit" not in sys.modules or not isinstance(given, sys.modules["zfit"].result.FitResult):
        raise TypeError(f"This plot needs the result of wzfit.fit or of a zfit fit, not {type(given).__name__}.")
    from wzfit.zfit_bridge.results import from_zfit  # zfit takes seconds to import, and most fits do without

    return from_zfit(given, checks=False)


@contextmanager
def panels(n: int, ax: Any, height: float | None = None) -> Iterator[tuple[Figure, list[Any]]]:
    """The user's axes, or those of a new figure."""
    with matplotlib.style.context([mplhep.style.ROOT, _STYLE, _FONTS]):
        if ax is not None:
            if len(given := list(np.ravel(ax))) != n:
                raise ValueError(f"This plot has {n} panels, so ax must be as many axes; got {len(given)}.")
            yield given[0].get_figure(root=True), given
            return
        columns = min(n, 3)
        rows = math.ceil(n / columns)
        size = (6.4, height or 4.8) if n == 1 else (5 * columns, (height or 3.8) * rows)
        figure = Figure(figsize=size, layout="constrained")
        yield figure, [figure.add_subplot(rows, columns, i + 1) for i in range(n)]
        figure.draw_without_rendering()  # ticks are made late, and have to be made in this style
