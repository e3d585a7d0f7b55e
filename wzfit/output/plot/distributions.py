"""The data against the fitted signal and backgrounds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import mplhep
import numpy as np
from matplotlib.figure import Figure
from scipy import special

from wzfit.analysis.likelihood import Term
from wzfit.output.plot.quantities import Quantity, quantities_of, spectra_of
from wzfit.output.plot.style import as_result, panels, text

# The axis's label, the data's values, the edges, each component's events in each bin, and how many events made those.
Histogram = tuple[str, np.ndarray, np.ndarray, np.ndarray, float]

_GENERATED_EVENTS = 50_000


def projections(
    result: Any, channel: int = 0, bins: int = 20, observables: Sequence[str] | None = None, ax: Any = None
) -> Figure:
    """The data of one channel against the fit, with the backgrounds stacked and the pulls underneath.

    Args:
        result: that of ``wzfit.fit`` or of a zfit fit.
        channel: its position in ``result.channels``.
        bins: their number. A channel that a simulation describes has that simulation's.
        observables: by default the reconstructed "mass" and "cos_w", where the channel has them, and all its
            observables but the azimuths, which are flat.
        ax: as many axes as there are panels.
    """
    profile = as_result(result).profile
    terms, values = profile.likelihood.terms, profile.best.values
    if channel not in range(len(terms)):
        raise ValueError(f"There is no channel {channel!r}: give a number from 0 to {len(terms) - 1}.")
    term = terms[channel]
    known = spectra_of(term) | quantities_of(term.prediction)
    names = [observables] if isinstance(observables, str) else observables or [n for n in known if not known[n].flat]
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"Cannot draw {unknown[0]!r}: this channel has {', '.join(known)}.")
    expected = (_simulated if term.prediction.is_simulated else _generated)(term, values, known, bins)
    with panels(len(names), ax, height=4.6) as (figure, all_axes):
        for axes, name in zip(all_axes, names, strict=True):
            _compare(axes, term, *expected(name))
        all_axes[0].legend(
            loc="upper left", ncols=3, title=text(term.prediction.label), title_fontsize=11, columnspacing=1
        )
    return figure


def _generated(term: Term, values: np.ndarray, known: dict[str, Quantity], bins: int) -> Callable[[str], Histogram]:
    random = np.random.default_rng(0)
    generated = [c.shape.sample(_GENERATED_EVENTS, c.local(values), random) for c in term.prediction.components]
    yields = np.array(term.yields(values)) * (term.scale if term.extended else 1.0)

    def histogram(name: str) -> Histogram:
        quantity = known[name]
        edges = np.linspace(*quantity.limits, bins + 1)
        counts = np.array([np.histogram(quantity.of(rows), edges)[0] for rows in generated])
        stack = counts * yields[:, None] / _GENERATED_EVENTS
        return quantity.label, quantity.of(term.data.rows), edges, stack, _GENERATED_EVENTS

    return histogram


def _simulated(term: Term, values: np.ndarray, known: dict[str, Quantity], bins: int) -> Callable[[str], Histogram]:
    """In the simulation's own bins."""
    histograms = term.prediction.simulated_histograms(values, term.n_events)

    size, scale = term.prediction.n_simulated(values, term.n_events), term.scale if term.extended else 1.0
    shapes: list[Any] = [(c.shape, c.local(values)) for c in term.prediction.components]

    def histogram(name: str) -> Histogram:
        if name in term.data.spectra:
            (edges, *_), shares = zip(*(shape.spectra(own)[name] for shape, own in shapes), strict=True)
            stack = scale * np.array(term.yields(values))[:, None] * np.clip(shares, 0, None)
            first = np.searchsorted(edges, known[name].limits[0] - 1e-9)
            return known[name].label, term.data.spectra[name], edges[first:], stack[:, first:], size
        inner, stack = histograms[name]
        seen, edges = 1 + np.searchsorted(inner, known[name].of(term.data.rows)), np.arange(len(inner) + 2) + 0.5
        return f"Bin of {known[name].label}", seen, edges, stack * scale, size

    return histogram


def _compare(axes: Any, term: Term, label: str, seen: np.ndarray, edges: np.ndarray, stack: Any, size: float) -> None:
    counts, variances = (np.histogram(seen, edges, weights=term.weights**k)[0] for k in (1, 2))
    names = ["Fit" if len(stack) == 1 else "Signal", *(text(c.name) for c in term.prediction.components[1:])]
    colours = [f"C{i}" for i in range(len(stack))]
    mplhep.histplot(
        list(stack[::-1]),
        edges,
        stack=True,
        histtype="fill",
        color=colours[::-1],
        alpha=0.6,
        label=names[::-1],
        ax=axes,
    )
    mplhep.histplot(counts, edges, yerr=np.sqrt(variances), histtype="errorbar", color="k", label="Data", ax=axes)
    total = np.sum(stack, axis=0)
    axes.set(ylabel="Events", ylim=(0, 1.5 * max(counts.max(), total.max())), xlim=edges[[0, -1]])
    axes.tick_params(labelbottom=False)
    if outside := int(np.sum(~((seen >= edges[0]) & (seen <= edges[-1])))):
        axes.set_title(f"{outside:,} events lie outside", loc="right", fontsize=10)
    # The root of the Poisson deviance is a pull that holds in nearly empty bins too.
    floor = total.sum() / size / 2
    pulls = np.sign(counts - total) * np.sqrt(2 * special.kl_div(counts.clip(0), total.clip(floor)))
    pulls = np.where(counts + total > 0, pulls, 0.0) / np.sqrt(1 / term.share + total.sum() / size)
    below, reach = axes.inset_axes([0, -0.3, 1, 0.27], sharex=axes), max(3.0, 1.15 * abs(pulls).max())
    below.stairs(pulls, edges, fill=True, color="0.4")
    below.set(xlabel=label, ylim=(-reach, reach))
    below.set_ylabel("Pull", loc="center")
    below.locator_params(axis="x", nbins=7)  # more labels run into each other
