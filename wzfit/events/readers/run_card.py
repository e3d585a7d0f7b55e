"""The cuts and beams of a MadGraph run card, with the meanings that MadGraph's setcuts.f and cuts.f give them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from wzfit.events.readers.record import PHOTON
from wzfit.events.stated import RunCardSelection, concerns
from wzfit.physics.final_state import ELECTRON, FinalState

ISR_ALPHA = 0.007562397  # This is a constant in MadGraph's source, whatever the parameter card says.
_ISR_ONLY = "isronlyll"
# These entries hold each quantity's lower and upper limit. A lower limit is off at 0, and an upper one if negative.
_SELECTION = {
    "pt_l": (("ptl",), "ptlmax"),
    "leading_pt_l": (("ptl1min", "xptl"), "ptl1max"),
    "second_pt_ll": (("ptl2min",), "ptl2max"),
    "abs_eta_l": (("etalmin",), ""),
    "abs_eta_j": (("etajmin",), ""),
    "delta_r_ll": (("drll",), "drllmax"),
    "delta_r_jl": (("drjl",), "drjlmax"),
    "delta_r_jj": (("drjj",), "drjjmax"),
    "mass_ll": (("mmll",), "mmllmax"),
}
# These entries cut on what no variable set measures. They are listed by the particles that they need.
_UNMEASURED = {
    "any": r"dsqrt_shat(max)?",
    "jet": r"x?ptj(max)?|ej(max)?|mmjj(max)?|ptj[1-4]m(in|ax)|(htj|iht|ht[2-4])m(in|ax)|xetamin|deltaeta"
    r"|xqcut|ktdurham|ptlund",
    "neutrino": r"misset(max)?",
    "lepton or neutrino": r"mmnl(max)?|ptllm(in|ax)",
    "b": r"(x?ptb|eb|drb[bjl]|mmbb)(max)?|etab(min)?",
    "photon": r"(x?pta|ea|dra[ajlb]|mmaa)(max)?|etaa(min)?|ptgmin",
}


class RunCard:
    """A card, as far as it concerns the final states of its events."""

    def __init__(self, text: str, states: Sequence[FinalState]) -> None:
        lines = (re.split("[!#]", line, maxsplit=1)[0].rpartition("=") for line in text.split("\n"))
        self._entries = {name.strip().lower(): value.strip().strip("'\"") for value, equals, name in lines if equals}
        self._states = states
        self._has_isr = bool(self._number("lpp1") or self._number("lpp2"))
        self._pairs = [[state.particles[i] for i in state.leptons] for state in states if len(state.leptons) == 2]

    def inputs(self) -> dict[str, Any]:
        """The settings of ISR that a fit may take over, for ``Events.header``."""
        if self._has_isr:
            return {} if any(self._other_beams()) else {"isr_alpha": ISR_ALPHA}
        return {"isr": False} if "lpp1" in self._entries else {}

    def stated(self, electron_first: bool) -> dict[str, Any]:
        """The cuts and beams that a fit must use, for ``Events.stated``."""
        stated = {name: value for name, value in self.inputs().items() if name == "isr"}
        for beam, name in enumerate(("electron", "positron") if electron_first else ("positron", "electron"), 1):
            if (percent := self._number(f"polbeam{beam}")) is not None:
                stated[f"polarisation_{name}"] = percent / 100
        cuts = {f"cos_{kind}": (-cos, cos) for kind in "lj" if (cos := math.tanh(self._upper(f"eta{kind}"))) < 1}
        leptons = {abs(state.particles[i]) for state in self._states for i in state.leptons}
        if "cos_l" in cuts and ELECTRON in leptons:
            stated["max_cos_electron"] = (cuts.pop("cos_l") if leptons == {ELECTRON} else cuts["cos_l"])[1]
        if not self._has_isr and (self._is_on("el") or self._is_on("elmax")):
            cuts["E_l"] = (self._lower("el"), self._upper("elmax"))
        limits = {name: (max(map(self._lower, low)), self._upper(up)) for name, (low, up) in _SELECTION.items()}
        if not all(a == -b for a, b in self._pairs):  # The entry mmll cuts leptons of one flavour only.
            del limits["mass_ll"]
        if cuts := {name: cut for name, cut in cuts.items() if self._concerns(name)}:
            stated["cuts"] = cuts
        if active := [(name, *cut) for name, cut in limits.items() if cut != (0, math.inf) and self._concerns(name)]:
            stated["selection"] = RunCardSelection(tuple(sorted(active)))
        return stated

    def unmodelled(self, ids: set[int], has_decay_chains: bool, sqrt_s: float) -> list[str]:
        """The entries that a fit cannot follow, as ``name = value``. ``ids`` are the unsigned PDG ids present."""
        present = {
            "any": True,
            "jet": any(state.jets for state in self._states),
            "neutrino": any(state.neutrinos for state in self._states),
            "lepton or neutrino": any(10 < pdg <= 16 for pdg in ids),
            "b": any((self._number("maxjetflavor") or 4) < pdg <= 5 for pdg in ids),
            "photon": PHOTON in ids,
        }
        patterns = [pattern for kind, pattern in _UNMEASURED.items() if present[kind]]
        if self._has_isr and self._concerns("E_l"):  # MadGraph cuts energies in the rest frame of the four fermions.
            patterns.append("el(max)?")
        if {a == -b for a, b in self._pairs} == {True, False}:
            patterns.append("mmll(max)?")
        names = [name for name in self._entries if re.fullmatch("|".join(patterns), name) and self._is_on(name)]
        for name, value in self._entries.items():
            if name.endswith(("_min_pdg", "_max_pdg")) and ids & set(map(int, re.findall(r"\b(\d{1,9})\s*:", value))):
                names.append(name)
        if self._entries.get("custom_fcts", "") not in ("", "[]", "None"):
            names.append("custom_fcts")
        # A decay chain keeps each W within bwcutoff widths, of about 2 GeV, of its mass.
        if has_decay_chains and 2 * (self._number("bwcutoff") or math.inf) < sqrt_s:
            names.append("bwcutoff")
        return [f"{name} = {self._entries[name]}" for name in names] + list(self._other_beams())

    def _other_beams(self) -> Iterator[str]:
        if not self._has_isr:
            return
        for beam in "12":
            if abs(self._number(f"lpp{beam}") or 0) != 3:
                yield f"lpp{beam} = {self._entries.get(f'lpp{beam}')}"
        labels = [name for name in ("pdlabel1", "pdlabel2") if name in self._entries] or ["pdlabel"]
        for name in labels:
            if (label := self._entries.get(name, _ISR_ONLY)).lower() != _ISR_ONLY:
                yield f"{name} = {label} (beamstrahlung, or another beam spectrum than {_ISR_ONLY})"

    def _concerns(self, name: str) -> bool:
        return any(concerns(name, state) for state in self._states)

    def _is_on(self, name: str) -> bool:
        is_upper = name.endswith("max") or name in ("etab", "etaa")
        return self._upper(name) < math.inf if is_upper else self._lower(name) > 0

    def _lower(self, name: str) -> float:
        return max(self._number(name) or 0.0, 0.0)

    def _upper(self, name: str) -> float:
        """An upper limit, or infinity if it is off. Old cards switch it off with 1d5."""
        value = self._number(name)
        return math.inf if value is None or not 0 <= value < 1e5 else value

    def _number(self, name: str) -> float | None:
        if name not in self._entries:
            return None
        try:
            return float(self._entries[name].lower().replace("d", "e"))
        except ValueError:
            raise ValueError(f"the run card has {name} = {self._entries[name][:40]}, which is no number.") from None
