"""``learn``: from simulated events to the densities of a fit."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wzfit.selection import Category
from wzfit.simulation.binning import Binning
from wzfit.simulation.file import read_learned
from wzfit.simulation.learned import Learned, check_alike
from wzfit.simulation.request import Request
from wzfit.simulation.reweighting import Reweighting, borne_ranges, effective_events
from wzfit.simulation.source import Simulation
from wzfit.simulation.summaries import Summariser, keys_of
from wzfit.simulation.sums import Sums
from wzfit.simulation.template import Template
from wzfit.storage.files import check_output

SIGNAL_PER_SCORE = 100  # effective simulated events that a channel needs for each of its scores


class _Part(NamedTuple):
    """One simulation's events in one channel, with a signal's reweighting or a background's weights in pb."""

    events: Category
    source: Reweighting | np.ndarray

    @property
    def weights(self) -> np.ndarray:
        return self.source.weights() if isinstance(self.source, Reweighting) else self.source


def learn(
    simulations: Sequence[Simulation],
    floating: Iterable[str] = ("m_w",),
    *,
    sqrt_s: float,
    nuisances: Iterable[str] = (),
    seed: int = 0,
    file: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Learned:
    """Learn each event's best summaries, and their densities as functions of the parameters.

    Args:
        simulations: one signal, any backgrounds, and any alternatives to them.
        floating: any of ``m_w``, ``gamma_w`` and the couplings.
        sqrt_s: in GeV.
        nuisances: any of ``sqrt_s``, ``lepton_energy_scale`` and ``hadronic_energy_scale``, as further parameters.
        seed: of the training. The same seed gives the same result.
        file: where the result is kept. If that exists it is reused, or refused if it was learned from anything else.
        options: those of ``select``, and those of ``Model`` that describe the physics of the data.

    >>> import wzfit
    >>> events = wzfit.select("tests/data/detector/ww_240.root", sqrt_s=240, max_events=500)
    >>> list(learn([Simulation(events, 16.36, truth={"m_w": 80.358})], sqrt_s=240).channels)
    ['four_jets']
    """
    names = [name for given in (floating, nuisances) for name in ([given] if isinstance(given, str) else given)]
    request = Request(simulations, names, sqrt_s, seed, options)
    if file is not None and Path(file).exists():
        learned = read_learned(file)
        if differences := request.differences(learned.description):
            raise ValueError(
                f"{file} was learned for another analysis. It has {'; '.join(differences[:4])}. Delete it, or name "
                "another file."
            )
        return learned
    if file is None:
        return _learn(request)
    check_output(file, overwrite=False)
    _learn(request).save(file)
    return read_learned(file)  # so that this run and later ones agree to the bit


def _learn(request: Request) -> Learned:
    signal, series = request.simulations[0], request.series
    nominal = [s for s in request.simulations if not s.alternative]
    summariser, keys = Summariser(request.model, series, {}), _keys(request)
    least = SIGNAL_PER_SCORE * len(summariser.names)
    sizes = {c: int(effective_events(events.weights)) for c, events in request.selected(signal).categories.items()}
    channels = [channel for channel, size in sizes.items() if size >= least]
    if not channels:
        raise ValueError(
            f"{signal} has too few events: at most {max(sizes.values())} pass the selection in a channel, and these "
            f"parameters need {least}. Simulate more, or float fewer parameters."
        )
    parts = {s: {channel: _part(request, s, channel, least) for channel in channels} for s in request.simulations}
    ranges = {s: borne_ranges([p.source for p in parts[s].values()]) for s in request.physics}  # type: ignore[misc]
    present = [part for s in nominal for part in parts[s].values() if len(part.events)]
    for n_jets in sorted({part.events.jets.shape[1] for part in present}):
        summariser.train([part for part in present if part.events.jets.shape[1] == n_jets], request.seed)

    templates: dict[str | None, dict[str, dict[str, Template]]] = {s.alternative: {} for s in request.simulations}
    for channel in channels:
        own = {s: parts[s][channel] for s in request.simulations}
        summaries = {s: summariser(part.events, keys_of(part.events)) for s, part in own.items()}
        columns = [(summaries[s], own[s].weights, np.full(len(own[s].events), s.is_signal)) for s in nominal]
        binning = Binning.of(*map(np.concatenate, zip(*columns, strict=True)))
        for s, (events, source) in own.items():
            name, varied = (signal.name, series) if s.is_signal else (s.name, series.only(series.nuisances))
            sums = Sums.of(events, source, summaries[s], varied, binning, summariser)
            template = Template(name, summariser.names, varied, ranges.get(s, ranges[signal]), binning, sums)
            templates[s.alternative].setdefault(channel, {})[name] = template
    left_out = {channel: size for channel, size in sizes.items() if channel not in channels}
    settings, nominal_templates = request.selected(signal).settings, templates.pop(None)
    return Learned(nominal_templates, left_out, request.description, summariser, settings, keys, templates)  # type: ignore[arg-type]


def _part(request: Request, simulation: Simulation, channel: str, least: int) -> _Part:
    selected = request.selected(simulation)
    events = selected.categories[channel]
    weights = events.weights * simulation.cross_section / selected.sum_of_weights
    if not simulation.is_signal:
        return _Part(events, weights)
    if (size := int(effective_events(events.weights))) < least:
        raise ValueError(f"{simulation} has too few events: {size} in {channel}, where these parameters need {least}.")
    return _Part(events, Reweighting(request.physics[simulation], request.series, events.truth, weights))


def _keys(request: Request) -> dict[str, np.ndarray]:
    """Of each simulation's selected events. Refuses simulations that were selected otherwise, or that share events."""
    keys, settings = {}, request.selected(request.simulations[0]).settings
    for simulation in request.simulations:
        selected = request.selected(simulation)
        check_alike(selected.settings, settings, str(simulation))
        keys[simulation] = np.concatenate([keys_of(events) for events in selected.categories.values()])
    for first, second in itertools.combinations([s for s in keys if not s.alternative], 2):
        if shared := np.isin(keys[first], keys[second]).sum():
            raise ValueError(f"{first} shares {shared:,} events with {second.name!r}, and they would count twice.")
    return {s.name + (f" of {s.alternative}" if s.alternative else ""): own for s, own in keys.items()}
