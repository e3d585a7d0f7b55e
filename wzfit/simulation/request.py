"""What is to be learned, in the form that a learned file records and is checked against."""

from __future__ import annotations

import inspect
import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import xxhash

from wzfit.events.reader import sources_of
from wzfit.model.model import Model
from wzfit.physics.couplings import COUPLING_NAMES
from wzfit.selection import Selected, select
from wzfit.selection.cuts import UserCut, cuts_of
from wzfit.simulation.matrix_element import is_w_pair
from wzfit.simulation.reweighting import PHYSICS_OPTIONS, Physics
from wzfit.simulation.series import NUISANCES, PEAK, Series
from wzfit.simulation.source import Simulation, in_order
from wzfit.simulation.summaries import keys_of

SELECTION_OPTIONS = tuple(
    name for name in inspect.signature(select).parameters if name not in ("source", "sqrt_s", "progress", "max_events")
)


class Request:
    """The arguments of ``learn``, checked."""

    selection: dict[str, Any]
    physics: dict[Simulation, Physics]  # of each signal
    series: Series
    model: Model  # of the data, at the centre of the series

    def __init__(
        self,
        simulations: Sequence[Simulation],
        names: Iterable[str],
        sqrt_s: float,
        seed: int,
        options: Mapping[str, Any],
    ) -> None:
        self.simulations, self.sqrt_s, self.seed, names = in_order(simulations), sqrt_s, seed, list(names)
        known = (*PEAK, *COUPLING_NAMES, *NUISANCES)
        if unknown := [name for name in names if name not in known]:
            raise ValueError(f"A simulation cannot vary {unknown[0]!r}. It can vary {', '.join(known)}.")
        if set(names) <= set(NUISANCES):
            raise ValueError("There is nothing to learn: float m_w, gamma_w or a coupling.")
        if not (isinstance(seed, Integral) and seed >= 0):
            raise ValueError(f"seed must be a whole number from 0 on; got {seed!r}.")
        self.selection = {name: value for name, value in options.items() if name in SELECTION_OPTIONS}
        physics = {name: value for name, value in options.items() if name not in SELECTION_OPTIONS}
        self.physics = {s: Physics.of(s.truth, sqrt_s, physics) for s in self.simulations if s.truth is not None}
        signal, ordered = self.physics[self.simulations[0]], tuple(name for name in known if name in names)
        self.series = Series(ordered, signal.centre(ordered))
        self.model = signal.at(self.series.central)
        self.model.expansion(self.series.couplings)  # refuses couplings that do not go together
        self._selected: dict[Simulation, Selected] = {}

    def selected(self, simulation: Simulation) -> Selected:
        if simulation not in self._selected:
            try:
                self._selected[simulation] = self._select(simulation)
            except ValueError as error:
                raise ValueError(f"{simulation}: {error}") from error
        return self._selected[simulation]

    @cached_property
    def description(self) -> dict[str, Any]:
        """Everything that the result depends on, as JSON holds it."""
        signal = self.physics[self.simulations[0]]
        physics = physics_options(signal.data, without=self.series.names)
        content = {"parameters": self.series.names, "sqrt_s": self.sqrt_s, "seed": self.seed, "physics": physics}
        cuts = {name: {key: cut.describe() for key, cut in own.items()} for name, own in self._cuts.items()}
        content["selection"] = {k: v for k, v in self.selection.items() if v is not None} | {"cuts": cuts}
        content["simulations"] = [
            {
                "name": s.name,
                "alternative": s.alternative,
                "cross_section": s.cross_section,
                "truth": physics_options(self.physics[s].generated) if s.is_signal else None,
                "events": self._digest(s),
            }
            for s in self.simulations
        ]
        return json.loads(json.dumps(content, default=float))

    def differences(self, recorded: Mapping[str, Any]) -> list[str]:
        """In words, how a recorded description differs from this one."""
        return list(_differences(recorded, self.description, ""))

    @cached_property
    def _cuts(self) -> dict[str, dict[str, Any]]:
        return cuts_of(self.selection.get("cuts"))

    def _select(self, simulation: Simulation) -> Selected:
        selected = simulation.files
        if not isinstance(selected, Selected):
            selected = select(selected, sqrt_s=self.sqrt_s, **self.selection)
        if selected.sqrt_s != self.sqrt_s:
            raise ValueError(f"it is at sqrt_s = {selected.sqrt_s:g} GeV, and the data at {self.sqrt_s:g} GeV.")
        if not selected.sum_of_weights > 0:
            raise ValueError(f"its weights add up to {selected.sum_of_weights:g}.")
        if simulation.is_signal:
            _check_truth(selected, self.physics[simulation].generated)
        return selected

    def _digest(self, simulation: Simulation) -> str:
        """Of the files. A user's function has no description, so with one the events that it selects stand for it."""
        digest = xxhash.xxh3_128()
        if simulation.paths and not any(isinstance(c, UserCut) for own in self._cuts.values() for c in own.values()):
            for path in sources_of(simulation.paths):
                with path.open("rb") as file:
                    while block := file.read(2**24):
                        digest.update(block)
        else:
            selected = self.selected(simulation)
            for events in selected.categories.values():
                for array in keys_of(events), events.weights / selected.sum_of_weights, events.truth.momenta:
                    digest.update(array.tobytes())
        return digest.hexdigest()


def physics_options(model: Model, without: Sequence[str] = ()) -> dict[str, Any]:
    """The options of a model that bear on reweighting."""
    options = {name: getattr(model, name) for name in PHYSICS_OPTIONS if name not in (*COUPLING_NAMES, *without)}
    return options | {"couplings": {k: v for k, v in model.couplings.items() if v and k not in without}}


def _check_truth(selected: Selected, generated: Model) -> None:
    truth = [events.truth for events in selected.categories.values()]
    if missing := sum(np.count_nonzero(~part.known) for part in truth):
        raise ValueError(
            f"{missing:,} of its {len(selected):,} selected events have no truth: the four hard fermions, "
            "from which a signal is reweighted. Keep the generator's record (Particle, MCParticles) in the file, and "
            "give other processes as backgrounds."
        )
    if generated.diagrams == "CC03" and (other := sum(np.count_nonzero(~is_w_pair(part.ids)) for part in truth)):
        raise ValueError(
            f"{other:,} of its selected events are no W pairs. Give them as a background, without truth, or state "
            "diagrams='all' in the truth of a full four-fermion sample."
        )


def _differences(old: Any, new: Any, where: str) -> Iterable[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), f"{where} {key}")
    elif where == " simulations":
        by_name = [{" ".join(filter(None, (s["name"], s["alternative"]))): s for s in side} for side in (old, new)]
        yield from _differences(by_name[0], by_name[1], " simulation")
    elif old != new:
        changed = "other events" if where.endswith(" events") else f"{old!r}, not {new!r}"
        missing = isinstance(old or new, dict) and None in (old, new)
        yield f"{where.strip()}: " + (("missing" if old is None else "not asked for") if missing else changed)
