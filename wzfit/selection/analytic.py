"""The selected events that the matrix element describes without a simulation, and the cuts in its normalisation.

Those events have an electron or a muon and two jets. The fit keeps the part of set 1a in which the selection's
efficiency is flat; docs/validation/selection.md measures the bias that is left.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wzfit.events.channel import Channel
from wzfit.events.checks import MASSLESS_JETS, MAX_TESTED, check
from wzfit.events.collection import Events
from wzfit.events.jets import are_massive, check_mass_scale
from wzfit.events.kinematics import momentum
from wzfit.events.merging import by_final_state
from wzfit.events.partons import split_into_channels
from wzfit.events.raw import RawEvents
from wzfit.events.reader import JETS_NOTE
from wzfit.events.reading import Reading, how_to_trust
from wzfit.physics.final_state import JET
from wzfit.selection.block import FLAT
from wzfit.selection.category import Category
from wzfit.selection.cuts import Cut, Range
from wzfit.selection.selection import Selection
from wzfit.selection.sorting import CutFlow

FITTED = ("e_nu_qq", "mu_nu_qq")
MIN_LEPTON_ENERGY = 20.0
MAX_COS = 0.98  # This is inside a tracker that reaches |η| = 2.5.
MIN_LEPTON_JET_ANGLE = 0.5  # A lepton that is nearer to a jet often fails its isolation.
INCOMPLETE = "a jet without momentum, or a lepton without charge"


@dataclass(frozen=True)
class AwayFromJets:
    """Keeps the events whose lepton is more than ``min_angle`` radians from both jets. Takes set 1a by name."""

    min_angle: float

    def __call__(self, observables: dict[str, np.ndarray]) -> np.ndarray:
        def cos_to(jet: str) -> np.ndarray:
            cos_l, cos_j = observables["cos_l"], observables[f"cos_{jet}"]
            sines = np.sqrt((1 - cos_l**2) * (1 - cos_j**2))
            return cos_l * cos_j + sines * np.cos(observables["phi_l"] - observables[f"phi_{jet}"])

        return np.maximum(cos_to("j1"), cos_to("j2")) < np.cos(self.min_angle)


@dataclass(frozen=True)
class Provenance:
    """What is known of all the pieces that were selected, apart from their events."""

    sqrt_s: float
    level: str
    selection: Selection
    cut_flow: CutFlow
    beam_spread: float | None
    notes: tuple[str, ...]
    has_beamstrahlung: bool


def fitted_events(categories: Iterable[Category], sqrt_s: float, jet_mass_scale: float) -> Events:
    """Turn the semileptonic categories into channels of massless fermions, and count the others as skipped."""
    check_mass_scale(jet_mass_scale)
    channels: list[Channel] = []
    skipped: Counter[str] = Counter()
    for category in categories:
        if category.kind not in FITTED:
            skipped[f"{category.kind}, which needs a simulation"] += len(category)
            continue
        is_complete = (momentum(category.jets) > 0).all(axis=1) & (category.charges[:, 0] != 0)
        skipped[INCOMPLETE] += int(np.sum(~is_complete))
        found = category[is_complete]
        leptons = -found.charges[:, 0].astype(int) * found.flavours[:, 0]
        raw = _raw_events(found.index, found.weights, leptons, np.concatenate([found.leptons, found.jets], axis=1))
        channels += split_into_channels(raw, jet_mass_scale)
    n_read = sum(map(len, channels)) + skipped.total()
    return Events(sqrt_s, n_read, dict(+skipped), {}, (), True, by_final_state(channels), jet_mass_scale)


def described(parts: Sequence[Events], source: Provenance, reading: Reading) -> Events:
    """Join the ``fitted_events`` of all pieces, check them, and state the cuts that the model must apply."""
    channels = by_final_state(channel for part in parts for channel in part.channels)
    if not channels:
        raise ValueError(
            "No event has an electron or a muon and two jets, and the other categories can only be fitted with a "
            f"simulation. The cut flow is:\n{source.cut_flow}"
        )
    cut_notes = check_cuts(source.selection, source.level, reading.trust)
    _check_events(channels, source.sqrt_s, reading)
    skipped = sum((Counter(part.skipped) for part in parts), Counter()) + source.cut_flow.skipped
    return replace(
        parts[0],
        n_read=source.cut_flow.n_read,
        skipped=dict(skipped.most_common()),
        notes=(f"Cut flow:\n{source.cut_flow}", *source.notes, *cut_notes, JETS_NOTE),
        channels=channels,
        stated=_model_keywords(source),
        has_beamstrahlung=source.has_beamstrahlung,
    )


def check_cuts(selection: Selection, level: str, trust: Sequence[str]) -> list[str]:
    """Refuse changes to the semileptonic cuts that the model cannot follow. If they are trusted, return a note."""
    usual, changed = Selection.of().cuts(level), dict[str, None]()
    for kind, cuts in _fitted_cuts(selection, level).items():
        differing = (name for name in {**usual[kind], **cuts} if usual[kind].get(name) != cuts.get(name))
        changed |= dict.fromkeys(name for name in differing if not _is_modelled(cuts.get(name)))
    if not changed:
        return []
    problem = f"The model does not know your changes to the cuts ({', '.join(changed)}), and they may bias M_W."
    if "cuts" in trust:
        return [problem]
    raise ValueError(
        f"{problem} It can follow ranges of E_l and an upper limit of abs_cos_l. Fit with a simulation, or check the "
        f"fit on simulated events and then say {how_to_trust('cuts')}."
    )


def _raw_events(index: np.ndarray, weights: np.ndarray, leptons: np.ndarray, seen: np.ndarray) -> RawEvents:
    """``leptons`` are PDG ids, and ``seen`` holds the momenta of the lepton and the two jets."""
    n, given = len(index), np.array([True, False, True, True])
    ids = np.column_stack([leptons, -leptons - np.sign(leptons), np.full((n, 2), JET)])
    momenta = np.full((n, 4, 4), np.nan)
    momenta[:, given] = seen
    return RawEvents(n, index, ids, np.ones(n, dtype=bool), weights, momenta, given, real_jets=True)


def _check_events(channels: Sequence[Channel], sqrt_s: float, reading: Reading) -> None:
    """Test the jets' masses, √s, the frame and the beam's direction, which semileptonic events show most sharply."""
    step, columns = 1 + sum(map(len, channels)) // MAX_TESTED, []
    for channel in channels:
        state = channel.final_state
        assert channel.measured is not None
        seen = channel.measured[::step, [*state.leptons, *state.jets]]
        columns.append((channel.index[::step], np.full(len(seen), state.particles[state.leptons[0]]), seen))
    index, leptons, seen = map(np.concatenate, zip(*columns, strict=True))
    if not are_massive(seen[:, 1:]):
        raise ValueError(f"The selected events cannot be fitted: {MASSLESS_JETS}")
    try:
        check(_raw_events(index, np.ones(len(index)), leptons, seen), sqrt_s, reading)
    except ValueError as error:
        raise ValueError(f"The selected events: {error}") from error


def _model_keywords(source: Provenance) -> dict[str, Any]:
    """State the region of flat efficiency, narrowed by the user's cuts, as keywords of ``Model``."""
    lowest, highest, max_cos = MIN_LEPTON_ENERGY, source.sqrt_s / 2, MAX_COS
    for cuts in _fitted_cuts(source.selection, source.level).values():
        if isinstance(energy := cuts.get("E_l"), Range):
            lowest, highest = max(lowest, energy.lower or 0), min(highest, energy.upper or np.inf)
        if isinstance(angle := cuts.get("abs_cos_l"), Range):
            max_cos = min(max_cos, angle.upper or 1.0)
    keywords: dict[str, Any] = {
        "cuts": {"E_l": (lowest, highest), "cos_l": (-max_cos, max_cos), "cos_j": (-MAX_COS, MAX_COS)},
        "selection": AwayFromJets(MIN_LEPTON_JET_ANGLE),
    }
    if source.level.startswith(FLAT):
        keywords["fsr"] = "dressed"
    else:
        # The selection gave each photon back to the particle nearest to it. So the jets hold no initial-state photons,
        # and the leptons have lost no radiation.
        keywords["max_cos_photon"] = 0.0
    if source.beam_spread:
        keywords["beam_spread"] = source.beam_spread
    return keywords


def _is_modelled(cut: Cut | None) -> bool:
    """Whether a cut only narrows a range of set 1a."""
    return isinstance(cut, Range) and (cut.variable == "E_l" or (cut.variable == "abs_cos_l" and not cut.lower))


def _fitted_cuts(selection: Selection, level: str) -> dict[str, Mapping[str, Cut]]:
    return {kind: cuts for kind, cuts in selection.cuts(level).items() if kind in FITTED}
