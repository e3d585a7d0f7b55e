"""What a user says about one sample of an analysis, and about its backgrounds."""

from __future__ import annotations

import inspect
import itertools
import math
import numbers
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wzfit.events import Events
from wzfit.events.reading import Reading
from wzfit.events.repeats import count_shared
from wzfit.selection.reading import events_by_energy, needs_selection, read

READING = tuple(
    name
    for name in inspect.signature(read).parameters
    if name not in ("source", "sqrt_s", "final_state", "jet_mass_scale")
)

SELECTING = ("cuts", "crossing_angle", "machine", "electron_beam", "collections", "trust", "tree")


class Background:
    """Another source of events in a sample.

    Args:
        source: a final state for wzfit's own amplitude, such as "u u~ s s~", or a zfit PDF of a channel's observables.
            It joins each channel that it can: the former those with its leptons, the latter those with its observables.
        name: that of the parameter that multiplies its yield. Backgrounds of one name share it, in all samples.
        scale: multiplies its yield, for example by the number of similar flavours.
        cross_section, n_events: its size after all cuts, in pb or in events, shared equally among its channels. By
            default a final state has its own cross-section, and an extended PDF its own yield.
        uncertainty: the relative error of the yield, which constrains it.
        floating: leaves the yield to the fit.
        channels: the final states of the channels that it joins, if not all that it can.
        options: those of ``Model`` in which a final state differs from the sample.

    >>> Background("u u~ s s~", name="zz", scale=11.5, uncertainty=0.05)
    Background('u u~ s s~', name='zz')
    """

    def __init__(
        self,
        source: Any,
        *,
        name: str | None = None,
        scale: float = 1.0,
        cross_section: float | None = None,
        n_events: float | None = None,
        uncertainty: float | None = None,
        floating: bool = False,
        channels: Any = None,
        **options: Any,
    ) -> None:
        self.is_pdf = hasattr(source, "pdf") and hasattr(source, "space")
        if not (self.is_pdf or isinstance(source, str)):
            raise TypeError(f"A background is a final state, such as 'u u~ s s~', or a zfit PDF; got {source!r}.")
        self.source, self.name = source, str(name or (source.name if self.is_pdf else source))
        self.scale, self.cross_section = positive("scale", scale), positive("cross_section", cross_section)
        self.n_events, self.uncertainty = positive("n_events", n_events), positive("uncertainty", uncertainty)
        self.floating, self.channels, self.options = floating, channels, options
        if cross_section and n_events:
            raise ValueError(f"Give the background {self.name!r} a cross_section or n_events, not both.")
        if floating and uncertainty:
            raise ValueError(f"The yield of {self.name!r} is either floating or has an uncertainty. Give one of them.")
        if self.is_pdf and not (cross_section or n_events or source.is_extended):
            raise ValueError(f"Say how large the background {self.name!r} is: give n_events or a cross_section.")
        if self.is_pdf and options:
            raise ValueError(
                f"The background {self.name!r} is a zfit PDF, which takes no option {next(iter(options))!r}."
            )

    def __repr__(self) -> str:
        return f"Background({self.source.name if self.is_pdf else self.source!r}, name={self.name!r})"


class Sample:
    """Events at one collision energy, with all that describes them.

    Args:
        source: what ``wzfit.read`` or ``wzfit.select`` gave, or the files to read, which may be too
            large for memory. For toys and forecasts it may be a
            ``Model`` or PDF or a list of them, or be left out if ``sqrt_s`` and ``final_state`` are given.
        name: for tables, and for its own parameters. The default is its energy.
        luminosity: in pb⁻¹. With it the number of events is fitted too.
        n_events: for toys and forecasts without events or a luminosity.
        efficiency: a number that multiplies the expected events, or a function as in ``Model``.
        backgrounds: any number of ``Background``.
        simulation: any number of ``Simulation``, which then describe the events in place of the analytic model.
        learned: the file in which what is learned from the simulation is kept and reused. Without ``simulation``, that
            file or what ``wzfit.learn`` gave.
        uncertainties: the errors of this sample's own nuisance parameters; see ``Analysis``.
        uncalibrated: also uses real jets that need a calibration, whose mass is then biased.
        options: those of ``Model``, ``wzfit.read``, ``wzfit.select`` and ``wzfit.learn``. ``final_state`` may be a
            list, or "l v j j".

    >>> Sample(sqrt_s=189, final_state=["l v j j", "j j j j"], luminosity=180)
    Sample(sqrt_s=189, luminosity=180)
    """

    def __init__(
        self,
        source: Any = None,
        *,
        name: str | None = None,
        luminosity: float | None = None,
        n_events: float | None = None,
        efficiency: Any = None,
        backgrounds: Sequence[Background] = (),
        simulation: Sequence[Any] = (),
        learned: Any = None,
        uncertainties: Mapping[str, float] | None = None,
        uncalibrated: bool = False,
        **options: Any,
    ) -> None:
        self.name, self.uncalibrated, self.uncertainties = name, uncalibrated, checked(uncertainties)
        self.luminosity, self.n_events = positive("luminosity", luminosity), positive("n_events", n_events)
        self.backgrounds, self.simulation = _listed(backgrounds), _listed(simulation)
        self.options = options | ({"efficiency": efficiency} if callable(efficiency) else {})
        self.efficiency = 1.0 if efficiency is None or callable(efficiency) else positive("efficiency", efficiency)
        if self.efficiency > 1:
            raise ValueError(f"efficiency must lie between 0 and 1; got {self.efficiency:g}.")
        if luminosity and n_events:
            raise ValueError("Give a sample either a luminosity, in pb⁻¹, or n_events.")
        if luminosity and options.get("max_events"):
            raise ValueError("max_events cuts the events short of their luminosity. Leave one of them out.")
        if wrong := [b for b in self.backgrounds if not isinstance(b, Background)]:
            raise TypeError(f"Wrap each background in wzfit.Background; got {type(wrong[0]).__name__}.")
        self.learned, self.is_simulated = learned, bool(self.simulation) or learned is not None
        if self.is_simulated and self.backgrounds:
            raise ValueError("In a sample with a simulation, each background is a Simulation too.")
        self.events: Events | None = None
        self.selected: Any = None  # the events of a detector file
        self.selection: dict[str, Any] = {}  # and how they were selected
        self.models: list[Any] = []
        self.answers: dict[str, Any] = {}  # what has been learned
        self._take(_listed(source))
        if self.selected is not None and self.luminosity and efficiency is None and not self.is_simulated:
            raise ValueError("To count a detector's events against a luminosity, give its efficiency or a simulation.")

    @property
    def sqrt_s(self) -> float:
        known = next((x for x in (self.events, self.selected, *self.models) if x is not None), None)
        return self.options["sqrt_s"] if known is None else known.sqrt_s

    def __repr__(self) -> str:
        shown = {"name": self.name, "sqrt_s": self.sqrt_s, "luminosity": self.luminosity, "n_events": self.n_events}
        shown["events"] = self.events and self.events.n_read - sum(self.events.skipped.values())
        parts = (f"{k}={v!r}" if isinstance(v, str) else f"{k}={v:g}" for k, v in shown.items() if v is not None)
        return f"Sample({', '.join(parts)})"

    def _take(self, sources: list[Any]) -> None:
        options = self.options
        are_files = bool(sources) and all(isinstance(source, str | os.PathLike) for source in sources)
        if are_files and (self.is_simulated or needs_selection(sources, Reading(tree=options.get("tree")))):
            self._select(sources)
        elif are_files:
            reading = {name: options[name] for name in READING if name in options}
            self.options = {name: x for name, x in options.items() if name not in READING or name == "machine"}
            only = options.get("final_state")
            single = isinstance(only, str) and only.lower().split()[:1] != ["l"]
            paths, state = list(map(Path, sources)), only if single else None
            reading |= {"sqrt_s": options.get("sqrt_s"), "final_state": state}
            self.events, *others = events_by_energy(paths, Reading(**reading))
            if others:
                raise ValueError(
                    f"These files have sqrt_s = {self.events.sqrt_s:.8g} and {others[0].sqrt_s:.8g} GeV. What is read "
                    "together must share it: give each energy its own sample."
                )
        elif len(sources) == 1 and hasattr(sources[0], "categories"):
            self.selected = sources[0]
        elif self.is_simulated and sources:
            raise ValueError("A simulation describes the events of a detector file. Give that, or wzfit.select of it.")
        elif len(sources) == 1 and isinstance(sources[0], Events):
            self.events = sources[0]
        elif all(hasattr(source, "density") or hasattr(source, "models") for source in sources):
            self.models = [model for source in sources for model in getattr(source, "models", [source])]
        else:
            raise TypeError(
                "A sample takes one result of wzfit.read, files, or models and PDFs; got "
                f"{', '.join(type(source).__name__ for source in sources)}. Read a table with wzfit.read first."
            )
        if self.selected is not None and not self.is_simulated:
            self.events = self.selected.to_events()
        needed = ["sqrt_s"] + ["final_state"] * (not self.is_simulated)
        if not sources and (missing := [name for name in needed if options.get(name) is None]):
            raise ValueError(f"A sample without events needs {' and '.join(missing)}.")
        if len({model.sqrt_s for model in self.models}) > 1:
            raise ValueError("A sample has one sqrt_s. Give each energy its own.")
        if (self.events or self.selected is not None) and self.n_events:
            raise ValueError("This sample has events, so their number is known. Leave out n_events.")

    def _select(self, paths: list[Any]) -> None:
        """The simulation passes the same selection. Without one, a cut that is a pair of limits is the model's."""
        from wzfit.selection import select

        options, cuts = self.options, dict(self.options.get("cuts") or {})
        self.selection = {name: options[name] for name in SELECTING if name in options}
        limits = {"max_events": options.pop("max_events", None), "progress": options.pop("progress", None)}
        if not self.is_simulated:
            self.options = {name: x for name, x in options.items() if name not in SELECTING or name == "machine"}
            self.options["cuts"] = {name: cut for name, cut in cuts.items() if isinstance(cut, list | tuple)}
            self.selection["cuts"] = {name: cut for name, cut in cuts.items() if name not in self.options["cuts"]}
        self.selected = select(paths, sqrt_s=options.get("sqrt_s"), **limits, **self.selection)


def check_distinct_selections(selected: Mapping[str, Any]) -> None:
    """As ``check_distinct``, for what ``wzfit.select`` gave."""
    for (first, a), (second, b) in itertools.combinations(selected.items(), 2):
        if math.isclose(a.sqrt_s, b.sqrt_s, rel_tol=1e-3):
            check_distinct({first: a.to_events(), second: b.to_events()})


def check_distinct(events: Mapping[str, Events]) -> None:
    """Refuse events, given by the names of their samples, that stand in two of them."""
    for (first, a), (second, b) in itertools.combinations(events.items(), 2):
        if math.isclose(a.sqrt_s, b.sqrt_s, rel_tol=1e-3) and (shared := count_shared(a, b)):
            raise ValueError(f"The samples {first} and {second} share {shared:,} events, which would count twice.")


def positive(name: str, value: Any, largest: float = 1e15) -> Any:
    """None passes."""
    if value is not None and (
        isinstance(value, bool) or not (isinstance(value, numbers.Real) and 0 < float(value) <= largest)
    ):
        raise ValueError(f"{name} must be a positive number, not {value!r}.")
    return value


def checked(uncertainties: Mapping[str, float] | None) -> dict[str, float]:
    """An infinite one leaves its parameter free."""
    if not isinstance(uncertainties, Mapping | None):
        raise TypeError(f"uncertainties maps names to errors, such as {{'sqrt_s': 0.02}}; got {uncertainties!r}.")
    return {
        name: float(positive(f"The uncertainty of {name}", x, math.inf)) for name, x in (uncertainties or {}).items()
    }


def _listed(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
