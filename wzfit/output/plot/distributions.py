"""The data against the fitted signal and backgrounds."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import mplhep
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from wzfit.analysis.likelihood import Term
from wzfit.analysis.simulated_term import SimulatedTerm
from wzfit.output.plot.quantities import SIMULATED_LABELS, quantities_of
from wzfit.output.plot.style import as_result, observable_label, panels, text


class Comparison(NamedTuple):
    """One panel: the data's Σw and Σw² in each bin, and each component's prediction with their sum's variance."""

    label: str
    edges: np.ndarray
    counts: np.ndarray
    variances: np.ndarray
    n_outside: int
    stack: dict[str, np.ndarray]
    stack_variances: np.ndarray


_GENERATED_EVENTS = 50_000


def projections(
    result: Any, channel: int | str = 0, bins: int = 20, observables: Sequence[str] | None = None, ax: Any = None
) -> Figure:
    """The data of one channel against the fit, with the backgrounds stacked and the pulls underneath.

    Args:
        result: that of ``wzfit.fit`` or of a zfit fit.
        channel: its position in ``result.channels``, or its name.
        bins: their number. A channel that a simulation describes has that simulation's.
        observables: by default the reconstructed "mass" and "cos_w", where the channel has them, and all its
            observables but the azimuths, which are flat. With a simulation, any column, variable or input of the
            network can be drawn.
        ax: as many axes as there are panels.
    """
    profile = as_result(result)._with_events()
    terms, values = profile.likelihood.terms, profile.best.values
    names = [term.prediction.channel for term in terms]
    if channel not in (*range(len(terms)), *names):
        raise ValueError(
            f"There is no channel {channel!r}: give a number from 0 to {len(terms) - 1}, or one of {names}."
        )
    term = terms[names.index(channel) if isinstance(channel, str) else channel]
    chosen = [observables] if isinstance(observables, str) else observables
    comparisons = (
        _simulated(term, values, chosen) if isinstance(term, SimulatedTerm) else _generated(term, values, chosen, bins)
    )
    with panels(len(comparisons), ax, height=4.6) as (figure, all_axes):
        for axes, comparison in zip(all_axes, comparisons, strict=True):
            _draw(axes, comparison)
        all_axes[0].legend(
            loc="upper left", ncols=3, title=text(term.prediction.label), title_fontsize=11, columnspacing=1
        )
    return figure


def _checked(names: Sequence[str], known: Collection[str]) -> Sequence[str]:
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"Cannot draw {unknown[0]!r}: this channel has {', '.join(known)}.")
    return names


def _generated(term: Term, values: np.ndarray, chosen: Sequence[str] | None, bins: int) -> list[Comparison]:
    """Against events that are generated from the fitted model."""
    known, random, components = quantities_of(term.prediction), np.random.default_rng(0), term.prediction.components
    names = _checked(chosen or [name for name in known if not known[name].flat], known)
    generated = [c.shape.sample(_GENERATED_EVENTS, c.local(values), random) for c in components]
    weights = np.array(term.yields(values)) * (term.scale if term.extended else 1.0) / _GENERATED_EVENTS
    found = []
    for quantity in (known[name] for name in names):
        edges, seen = np.linspace(*quantity.limits, bins + 1), quantity.of(term.data.rows)
        counts, variances = (np.histogram(seen, edges, weights=term.weights**k)[0] for k in (1, 2))
        drawn = np.array([np.histogram(quantity.of(rows), edges)[0] for rows in generated])
        stack = dict(
            zip(
                ["Signal" if len(drawn) > 1 else "Fit", *(c.name for c in components[1:])],
                weights[:, None] * drawn,
                strict=True,
            )
        )
        # A large sample is drawn from only a share of its events, whose further scatter is booked with the model's.
        noise = weights**2 @ drawn + (1 / term.share - 1) * weights @ drawn
        outside = int(np.sum(~((seen >= edges[0]) & (seen <= edges[-1]))))
        found.append(Comparison(quantity.label, edges, counts, variances, outside, stack, noise))
    return found


def _simulated(term: SimulatedTerm, values: np.ndarray, chosen: Sequence[str] | None) -> list[Comparison]:
    """Against the reweighted and varied simulation, in its own bins."""
    observables, (counts, variances) = term.template.observables, term.data.sums.histograms
    known = [name for name, bins in observables.slices.items() if variances[bins].any() or not term.n_used]
    usual = [name for name in known if name in SIMULATED_LABELS or name.startswith("score_")]
    predicted, factor, found = term.template.histograms(term.at(values).local), term.events_per_picobarn(values), []
    for name in _checked(chosen or usual, known):
        edges, bins = observables.edges[name], observables.slices[name]
        inner = slice(bins.start + 1, bins.stop - 1)
        label = SIMULATED_LABELS.get(name) or observable_label(name)
        label = SIMULATED_LABELS["abs_cos_w"] if name == "cos_w" and observables.kind == "four_jets" else label
        stack = dict(zip(term.template.sums, factor * predicted.by_source[:, inner].clip(0), strict=True))
        seen, outside = (
            (term.scale * counts[inner], term.scale**2 * variances[inner]),
            counts[bins].sum() - counts[inner].sum(),
        )
        found.append(
            Comparison(label, edges, *seen, round(term.scale * outside), stack, factor**2 * predicted.variances[inner])
        )
    return found


def _draw(axes: Axes, comparison: Comparison) -> None:
    label, edges, counts, variances, n_outside, stack, stack_variances = comparison
    colours, total = [f"C{i}" for i in range(len(stack))], np.sum(list(stack.values()), axis=0)
    layers, names = list(stack.values())[::-1], list(map(text, stack))[::-1]
    mplhep.histplot(layers, edges, stack=True, histtype="fill", color=colours[::-1], alpha=0.6, label=names, ax=axes)
    band = np.sqrt(stack_variances)
    axes.stairs(
        total + band, edges, baseline=total - band, fill=True, facecolor="none", edgecolor="0.3", hatch="////", lw=0
    )
    mplhep.histplot(counts, edges, yerr=np.sqrt(variances), histtype="errorbar", color="k", label="Data", ax=axes)
    axes.set(ylabel="Events", ylim=(0, 1.5 * max(counts.max(), total.max())), xlim=edges[[0, -1]])
    axes.tick_params(labelbottom=False)
    if n_outside:
        axes.set_title(f"{n_outside:,} events lie outside", loc="right", fontsize=10)

    # The root of the Poisson deviance is a pull that holds in nearly empty bins too.
    unit = stack_variances.sum() / max(total.sum(), 1e-300)
    expected = total.clip(max(unit / 2, 1e-300))
    pulls = np.sign(counts - total) * np.sqrt(2 * special.kl_div(counts.clip(0), expected))
    pulls = np.where(counts + total > 0, pulls, 0.0) / np.sqrt(1 + np.maximum(stack_variances / expected, unit))
    below, reach = axes.inset_axes((0, -0.3, 1, 0.27), sharex=axes), max(3.0, 1.15 * abs(pulls).max())
    below.stairs(pulls, edges, fill=True, color="0.4")
    below.set(xlabel=label, ylim=(-reach, reach))
    below.set_ylabel("Pull", loc="center")
    below.locator_params(axis="x", nbins=7)  # More labels would run into each other.
