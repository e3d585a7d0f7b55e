"""One parameter by sample and channel, and by source of error."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from wzfit.output.plot.style import as_result, label, panels, text
from wzfit.studies.forecast import Forecast


def forest(result: Any, name: str | None = None, ax: Any = None) -> Figure:
    """The value and error of each sample and channel alone, against the whole fit's total error.

    Args:
        result: what the fit gave.
        name: the parameter, by default the first.
        ax: the axes to draw into.
    """
    result = as_result(result)
    name = _chosen(name, list(result.channels[0].parameters))
    rows: list[tuple[str, Any, str]] = []
    for sample in result.samples:
        own = [channel for channel in result.channels if channel.sample == sample.name]
        rows += [(channel.name, channel, "C0") for channel in own if len(own) > 1]
        rows += [(sample.name, sample, "k")] * (len(result.samples) > 1 and bool(own))
    whole = result.parameters[name]
    with panels(1, ax, height=1.8 + 0.3 * len(rows)) as (figure, (axes,)):
        axes.axvspan(whole.value - whole.total_error, whole.value + whole.total_error, color="C1", alpha=0.25)
        for y, (_, part, colour) in enumerate(rows):
            if part.status == "ok":
                axes.errorbar(
                    part.parameters[name].value, y, xerr=part.parameters[name].total_error, fmt="o", color=colour
                )
            else:
                axes.text(whole.value, y, "not valid alone", ha="center", va="center", fontsize=10)
        axes.errorbar(whole.value, len(rows), xerr=whole.total_error, fmt="s", color="C3")
        _name_rows(axes, [*(text(title) for title, _, _ in rows), "All"])
        for tick, (_, _, colour) in zip(axes.get_yticklabels(), [*rows, ("", None, "C3")], strict=True):
            tick.set_color(colour)
        axes.set_xlabel(label(name))
    return figure


def breakdown(result: Any, name: str | None = None, ax: Any = None) -> Figure:
    """The statistical, each systematic and the total error of a result or a forecast.

    Args:
        result: what the fit gave.
        name: the parameter, by default the first.
        ax: the axes to draw into.
    """
    result = result if isinstance(result, Forecast) else as_result(result)
    name = _chosen(name, result.floating)
    if isinstance(result, Forecast):
        statistical, total = result.errors[name], result.total_errors[name]
    else:
        statistical, total = result.parameters[name].error, result.parameters[name].total_error
    sizes = sorted(((abs(shift.shifts[name]), source) for source, shift in result.systematics.items()), reverse=True)
    bars = [("statistical", statistical, "C0"), *((label(source, unit=False), x, "C1") for x, source in sizes)]
    titles, lengths, colours = zip(*bars, ("total", total, "k"), strict=True)
    with panels(1, ax, height=1.8 + 0.35 * len(bars)) as (figure, (axes,)):
        axes.bar_label(axes.barh(range(len(titles)), lengths, color=colours), fmt="%.3g", padding=4, fontsize=11)
        _name_rows(axes, titles)
        axes.set(xlabel=f"Error of {label(name)}", xlim=(0, 1.25 * total))
    return figure


def _chosen(name: str | None, names: Sequence[str]) -> str:
    if name is not None and name not in names:
        raise ValueError(f"Cannot draw {name!r}: choose one of {', '.join(names)}.")
    return name or names[0]


def _name_rows(axes: Any, titles: Sequence[str]) -> None:
    axes.set_yticks(range(len(titles)), titles)
    axes.set_ylim(len(titles) - 0.3, -0.7)
    axes.tick_params(axis="y", which="both", left=False, right=False)
    axes.locator_params(axis="x", nbins=6)
