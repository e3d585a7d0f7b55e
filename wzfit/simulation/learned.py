"""``Learned``: what a fit needs of its simulations."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from wzfit.model.model import Model
from wzfit.selection import Selected
from wzfit.simulation.summaries import Summariser, keys_of
from wzfit.simulation.template import Template

Channels = Mapping[str, Mapping[str, Template]]  # by channel, then by simulation with the signal first


class Rows(NamedTuple):
    """The events of one channel: their observables, their weights, and their numbers in the files."""

    rows: np.ndarray
    weights: np.ndarray
    numbers: np.ndarray


@dataclass(frozen=True, eq=False)
class Learned:
    """The summaries that were learned from simulation, and their densities. ``learn`` makes it.

    Attributes:
        channels: for each channel, the ``Template`` of the signal and then of each background, by name.
        left_out: the channels that have too few simulated signal events, and how many that is.
        description: everything that it was learned from.
    """

    channels: Channels = field(repr=False)
    left_out: Mapping[str, int]
    description: Mapping[str, Any] = field(repr=False)
    summariser: Summariser = field(repr=False)
    selection: Mapping[str, Any] = field(repr=False)  # the settings of the simulation's ``Selected``
    keys: Mapping[str, np.ndarray] = field(repr=False)  # of each simulation's events
    replacements: Mapping[str, Channels] = field(repr=False)  # the templates that each alternative replaces

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters of the signal. Backgrounds have only the nuisance parameters among them."""
        return self.summariser.series.names

    @property
    def centre(self) -> dict[str, float]:
        """The parameters' simulated values."""
        return self.summariser.series.central

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """How far the simulation can be reweighted in each parameter."""
        return dict(self.signal(next(iter(self.channels))).ranges)

    @property
    def model(self) -> Model:
        """The physics that the signal is reweighted to, at the simulated mass and width."""
        return self.summariser.model

    @property
    def alternatives(self) -> dict[str, Learned]:
        """For each systematic, the same summaries with the densities of its simulations."""
        return {
            name: replace(self, channels={c: {**own, **other[c]} for c, own in self.channels.items()}, replacements={})
            for name, other in self.replacements.items()
        }

    def signal(self, channel: str) -> Template:
        if channel not in self.channels:
            raise ValueError(f"There is no channel {channel!r}. There are {', '.join(self.channels)}.")
        return next(iter(self.channels[channel].values()))

    def replicas(self, n: int, seed: int = 0) -> list[Learned]:
        """As ``n`` other simulations of the same size might have given the densities.

        A result's spread over them is its error from the simulation's size.
        """
        random = np.random.default_rng(seed)
        return [
            replace(
                self, channels={c: {k: t.replica(random) for k, t in own.items()} for c, own in self.channels.items()}
            )
            for _ in range(n)
        ]

    def rows(self, data: Selected) -> dict[str, Rows]:
        """The data's events in each channel. ``skipped`` counts the others."""
        if not isinstance(data, Selected):
            raise TypeError(f"Need the result of wzfit.select, not {type(data).__name__}.")
        check_alike(data.settings, self.selection, "The data")
        keys = {channel: keys_of(data.categories[channel]) for channel in self.channels}
        for name, simulated in self.keys.items():
            if shared := int(np.isin(np.concatenate(list(keys.values())), simulated).sum()):
                raise ValueError(
                    f"{shared:,} of the data's events are also in the simulation {name!r}. Data cannot be their own "
                    "simulation: the fit would return its truth. Use independent events, or split the sample in two."
                )
        found = {}
        for channel, own in keys.items():
            events = data.categories[channel]
            rows = self.signal(channel).binning.rows(self.summariser(events, own))
            found[channel] = Rows(rows, events.weights, events.index)
        return found

    def skipped(self, data: Selected) -> dict[str, int]:
        """The data's events that are in no channel, by reason."""
        unused = {
            f"in {c}, which has only {n} simulated signal events": len(data.categories[c])
            for c, n in self.left_out.items()
        }
        return data.skipped | {reason: count for reason, count in unused.items() if count}

    def pdf(self, channel: str, *, factors: Mapping[str, Any] | None = None, **parameters: Any) -> Any:
        """A channel's signal and backgrounds as one zfit PDF of its ``rows``.

        ``parameters`` are numbers or zfit parameters for any of ``names``; the others keep their simulated values. With
        ``luminosity``, in pb⁻¹, it is extended. ``factors`` multiply the cross-sections of simulations, by name.
        """
        from wzfit.zfit_bridge.template_pdf import TemplatePDF

        self.signal(channel)
        known = [s["name"] for s in self.description["simulations"] if not s["alternative"]]
        if unknown := [name for name in factors or {} if name not in known]:
            raise ValueError(f"There is no simulation {unknown[0]!r} to give a factor. There are {', '.join(known)}.")
        parts = [(template, (factors or {}).get(name, 1.0)) for name, template in self.channels[channel].items()]
        return TemplatePDF(parts, **{"name": channel} | parameters)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write a JSON file, which ``read_learned`` opens."""
        from wzfit.simulation.file import save

        save(self, path, overwrite)


def check_alike(settings: Mapping[str, Any], expected: Mapping[str, Any], what: str) -> None:
    """Refuse events that were selected otherwise than the signal simulation."""
    for key, value in expected.items():
        if settings.get(key) != value:
            shown = "" if key == "cuts" else f" ({settings.get(key)!r} against {value!r})"
            raise ValueError(
                f"{what} and the simulated signal differ in {key}{shown}. Both must have the same energy and "
                "collections, and pass the same selection."
            )
