"""The events that the matrix element describes without a simulation, and the selection in its normalisation.

Those are an electron or a muon with two jets. The fit keeps the part of set 1a in which the selection's efficiency is
flat; docs/validation/selection.md measures what is left of the bias.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from wzfit.events.collection import Events
from wzfit.events.reader import read
from wzfit.selection.category import Category, concatenated
from wzfit.selection.cuts import cuts_of

if TYPE_CHECKING:
    from wzfit.selection.selected import Selected

FITTED = ("e_nu_qq", "mu_nu_qq")
MIN_LEPTON_ENERGY = 20.0
MAX_COS = 0.98  # inside a tracker that reaches |η| = 2.5
MIN_LEPTON_JET_ANGLE = 0.5  # nearer than this, a lepton often fails its isolation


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


def events_of(selected: Selected, jet_mass_scale: float) -> Events:
    """See ``Selected.to_events``."""
    fitted = [selected.categories[name] for name in FITTED if name in selected.categories]
    if not sum(map(len, fitted)):
        raise ValueError(
            "No event has an electron or a muon and two jets, and the other categories can only be fitted with a "
            f"simulation. The cut flow is:\n{selected}"
        )
    found = concatenated(fitted)
    found = found[np.argsort(found.index)]
    events = read(_table(found), sqrt_s=selected.sqrt_s, jet_mass_scale=jet_mass_scale, trust=selected.trust)
    others = {
        f"{name}, which needs a simulation": len(c) for name, c in selected.categories.items() if name not in FITTED
    }
    return replace(
        events,
        n_read=selected.n_read,
        skipped={reason: n for reason, n in (others | selected.skipped | events.skipped).items() if n},
        notes=(f"Cut flow:\n{selected.cut_flow}", *selected.notes, *_changed_cuts(selected), *events.notes),
        channels=tuple(replace(channel, index=found.index[channel.index - 1]) for channel in events.channels),
        stated=_model_keywords(selected),
    )


def _table(found: Category) -> dict[str, np.ndarray]:
    particles = {"lep": found.leptons[:, 0], "jet1": found.jets[:, 0], "jet2": found.jets[:, 1]}
    table = {f"{name}_{x}": p[:, k] for name, p in particles.items() for k, x in enumerate(("e", "px", "py", "pz"))}
    return table | {"lep_pdg": -found.charges[:, 0].astype(int) * found.flavours[:, 0], "weight": found.weights}


def _model_keywords(selected: Selected) -> dict[str, Any]:
    """The selection gave each photon back to what is nearest to it, so the model puts none in the jets, and the leptons
    need no ``fsr``.
    """
    lowest, highest, max_cos = MIN_LEPTON_ENERGY, selected.sqrt_s / 2, MAX_COS
    for cuts in _fitted_cuts(selected).values():
        lower, upper = cuts["E_l"] if isinstance(cuts.get("E_l"), list) else (None, None)
        lowest, highest = max(lowest, lower or 0), min(highest, upper or np.inf)
        max_cos = min(max_cos, cuts["abs_cos_l"][1]) if _is_modelled("abs_cos_l", cuts.get("abs_cos_l")) else max_cos
    keywords = {
        "cuts": {"E_l": (lowest, highest), "cos_l": (-max_cos, max_cos), "cos_j": (-MAX_COS, MAX_COS)},
        "selection": AwayFromJets(MIN_LEPTON_JET_ANGLE),
        "max_cos_photon": 0.0,
    }
    return keywords | ({"beam_spread": selected.beam_spread} if selected.beam_spread else {})


def _changed_cuts(selected: Selected) -> list[str]:
    changed: dict[str, None] = {}
    for category, cuts in _fitted_cuts(selected).items():
        usual = {name: cut.describe() for name, cut in cuts_of(None)[category].items()}
        differing = [name for name in usual | cuts if usual.get(name) != cuts.get(name)]
        changed |= dict.fromkeys(name for name in differing if not _is_modelled(name, cuts.get(name)))
    warning = (
        f"The model does not know your changes to the cuts ({', '.join(changed)}), and they may bias M_W. Check the "
        "fit on simulated events, or fit with a simulation."
    )
    return [warning] * bool(changed)


def _is_modelled(name: str, limits: Any) -> bool:
    """Whether a cut, as ``settings`` describes it, narrows a range of set 1a."""
    return isinstance(limits, list) and (name == "E_l" or (name == "abs_cos_l" and not limits[0] and bool(limits[1])))


def _fitted_cuts(selected: Selected) -> dict[str, dict[str, Any]]:
    return {name: cuts for name, cuts in selected.settings["cuts"].items() if name in FITTED}
