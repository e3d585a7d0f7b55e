"""What is to be learned, in the form that a learned file records and is checked against."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xxhash

from wzfit.events.reader import sources_of
from wzfit.events.reading import Reading
from wzfit.model.model import Model
from wzfit.physics.parameters import PHYSICS
from wzfit.selection import Piece, Selected, Selection, pieces_of
from wzfit.selection.variations import VARIATIONS, Variation
from wzfit.simulation.reweighting import Physics, physics_options
from wzfit.simulation.series import Series
from wzfit.simulation.source import Simulation

# A user who gives the error of the leptons' common scale has said what is known of these.
_COVERED_BY = {
    "lepton_energy_scale": [f"{where}{kind}_energy_scale" for where in ("", "endcap_") for kind in ("electron", "muon")]
}
_OF_READING = {"crossing_angle", "machine", "electron_beam", "collections", "columns", "tree"}


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments of ``learn``. ``names`` are the parameters that were asked for, and ``options`` are ``Model``'s."""

    simulations: Sequence[Simulation]
    names: Sequence[str]
    sqrt_s: float
    reading: Reading
    selection: Selection
    options: Mapping[str, Any]
    features: Sequence[str] = ()
    own_variations: Sequence[Variation] = ()
    self_calibration: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        known = (*PHYSICS, *self.known_variations)
        if unknown := [name for name in self.names if name not in known]:
            raise ValueError(f"A simulation cannot vary {unknown[0]!r}. It can vary {', '.join(known)}.")
        if set(self.names).isdisjoint(PHYSICS):
            raise ValueError("There is nothing to learn: float m_w, gamma_w or a coupling.")
        labels = [*{s.name for s in self.simulations}, *{s.alternative for s in self.simulations} - {None}]
        labels += [*PHYSICS, *VARIATIONS, *(own.name for own in self.own_variations)]
        if twice := [label for label in labels if labels.count(label) > 1]:
            raise ValueError(f"{twice[0]!r} names two things among the simulations and the parameters. Rename one.")
        self.model.expansion(self.series.couplings)  # This refuses couplings that do not go together.

    @property
    def known_variations(self) -> dict[str, Variation]:
        return {**VARIATIONS, **{own.name: own for own in self.own_variations}}

    @property
    def variations(self) -> list[Variation]:
        """Those that were asked for, and with self-calibration all that have a default constraint."""
        usual = [name for name, own in VARIATIONS.items() if own.prior and self.self_calibration]
        wanted = {*self.names, *usual, *(own.name for own in self.own_variations)}
        return [own for name, own in self.known_variations.items() if name in wanted]

    @cached_property
    def physics(self) -> dict[Simulation, Physics]:
        """Of each signal. Its parts and alternatives are all reweighted to the physics of the first."""
        signals = [s for s in self.simulations if s.truth is not None]
        first = Physics.of(signals[0].truth or {}, self.sqrt_s, self.options)
        return {s: Physics.of(s.truth or {}, self.sqrt_s, self.options, first.generated) for s in signals}

    @cached_property
    def series(self) -> Series:
        ordered = tuple(name for name in PHYSICS if name in self.names)
        return Series(ordered, self.physics[self.simulations[0]].centre(ordered))

    @property
    def model(self) -> Model:
        """The physics of the data, at the centre of the series."""
        return self.physics[self.simulations[0]].at(self.series.central)

    def pieces(self, simulation: Simulation) -> Sequence[Piece]:
        if not isinstance(simulation.files, Selected):
            return pieces_of(simulation.files, self.reading)
        if (own := simulation.files.sqrt_s) != self.sqrt_s:
            raise ValueError(f"it is at sqrt_s = {own:g} GeV, and the data at {self.sqrt_s:g} GeV.")
        return simulation.files.pieces

    @cached_property
    def description(self) -> dict[str, Any]:
        """Everything that the result depends on beside the selection, as JSON holds it."""
        physics = physics_options(self.physics[self.simulations[0]].data, without=self.series.names)
        content = {"parameters": self.series.names, "sqrt_s": self.sqrt_s, "seed": self.seed, "physics": physics}
        content["selection"] = self.reading.model_dump(include=_OF_READING, exclude_defaults=True)
        content |= {"self_calibration": self.self_calibration, "features": list(self.features) or None}
        content["simulations"] = [
            {
                "name": s.name,
                "alternative": s.alternative,
                "side": s.side if s.side != "up" else None,
                "cross_section": s.cross_section,
                "sum_of_weights": s.sum_of_weights,
                "truth": physics_options(self.physics[s].generated, ["fixed_branching"]) if s.is_signal else None,
                "events": self._digest(s),
            }
            for s in self.simulations
        ]
        return json.loads(json.dumps(content, default=float))

    def differences(self, recorded: Mapping[str, Any]) -> list[str]:
        """In words, why what was learned with the ``recorded`` description cannot serve this request.

        It may have been learned for more parameters, and with self-calibration where none is asked for.
        """
        both = [dict(side) for side in (recorded, self.description)]
        either = {*recorded["parameters"], *self.series.names}
        for side in both:
            del side["parameters"]
            side["self_calibration"] = side["self_calibration"] and self.self_calibration
            side["selection"] = {k: v for k, v in side["selection"].items() if k in _OF_READING}
            side["physics"] = {k: v for k, v in side["physics"].items() if k not in either}
            side["physics"]["couplings"] = {k: v for k, v in side["physics"]["couplings"].items() if k not in either}
            side["simulations"] = {
                " ".join(filter(None, (s["name"], s["alternative"], s.get("side")))): s for s in side["simulations"]
            }
        return list(_differences(both[0], both[1], ""))

    def _digest(self, simulation: Simulation) -> str:
        """Of the files, or of the events if those are in memory."""
        digest = xxhash.xxh3_128()
        if simulation.paths:
            for path in sources_of(simulation.paths):
                with path.open("rb") as file:
                    while data := file.read(2**24):
                        digest.update(data)
            return digest.hexdigest()
        for block in (piece.read() for piece in self.pieces(simulation)):
            numbers = (x for x in block.columns.values() if x.dtype.kind in "biuf")
            for array in block.keys, block.weights, block.truth.momenta, *numbers:
                digest.update(np.ascontiguousarray(array).tobytes())
        return digest.hexdigest()


def covered_by(names: Iterable[str]) -> set[str]:
    """The variations that are not free by default where a user has given an uncertainty to one of these."""
    return {covered for name in names for covered in _COVERED_BY.get(name, ())}


def _differences(old: Any, new: Any, where: str) -> Iterable[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), f"{where} {key}")
    elif old != new:
        changed = "other events" if where.endswith(" events") else f"{old!r}, not {new!r}"
        missing = isinstance(old or new, dict) and None in (old, new)
        yield f"{where.strip()}: " + (("missing" if old is None else "not asked for") if missing else changed)
