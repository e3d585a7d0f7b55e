"""The inputs, cuts and beams that MadGraph, Sherpa and wzfit state in an LHE header."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from wzfit.events.flavours import classify
from wzfit.events.raw import RawEvents
from wzfit.events.readers.own_header import read_own_header
from wzfit.events.readers.record import PHOTON
from wzfit.events.readers.run_card import RunCard
from wzfit.physics.final_state import FinalState

Cards = dict[str, tuple[str, str]]  # Each tag, in lower case, has its attributes and its content.

_TAGS = re.compile(r"<(/?)(slha|MGRunCard|MG5ProcCard|madspin|SHRunCard|wzfit)(\s[^<>]*)?>", re.IGNORECASE)
_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[ed][-+]?\d+)?)"
_DECAY_CHAIN = re.compile(r"^[ \t]*(?:generate|add process)\b[^#\n]*,", re.MULTILINE)
# Sherpa's settings that change the events, where they are not empty, zero or the default.
_SHERPA_UNMODELLED = {
    "SELECTORS": r"\s*-\s*\S|[ \t]*\[\s*[^\]\s]",
    "BEAM_POLARIZATIONS": r"[-+\s\[,.0]*[1-9]",
    "BEAM_SPECTRA": r"(?:[-\s\[,]|Monochromatic)*(?:Laser|Simple|EPA|Pomeron|Reggeon|Spectrum|Gauss)",
}


def cards_in(text: str) -> Cards:
    """Find the known cards, wherever they stand in the text before ``<init>``."""
    cards, opened = {}, {}
    for tag in _TAGS.finditer(text):
        name = tag[2].lower()
        if not tag[1]:
            opened[name] = tag
        elif opening := opened.pop(name, None):
            content = text[opening.end() : tag.start()]
            cards[name] = opening[3] or "", content.replace("<![CDATA[", "").replace("]]>", "")
    return cards


def read_header(cards: Cards, raw: RawEvents, electron_first: bool, has_photons: bool, ignore_run_card: bool) -> None:
    """Fill in ``raw.header`` and ``raw.stated``, and refuse what a fit cannot model."""
    text = {name: content for name, (_, content) in cards.items()}
    inputs: dict[str, Any] = _parameter_card(text.get("slha", ""))
    unmodelled = ["decays by MadSpin, which cuts off the W's line shape"] if "madspin" in text else []
    if "mgruncard" in text:
        card = RunCard(text["mgruncard"], _final_states(raw))
        inputs |= card.inputs()
        raw.stated |= card.stated(electron_first)
        chains = bool(_DECAY_CHAIN.search(text.get("mg5proccard", "")))
        ids = {*np.unique(np.abs(raw.ids)).tolist(), *([PHOTON] if has_photons else [])}
        unmodelled += card.unmodelled(ids, chains, raw.sqrt_s or 0.0)
    if sherpa := text.get("shruncard"):
        inputs |= _sherpa_card(sherpa)
        unmodelled += [key for key, used in _SHERPA_UNMODELLED.items() if re.search(f"^{key}:(?:{used})", sherpa, re.M)]
    if "wzfit" in cards:
        own, stated, functions = read_own_header(*cards["wzfit"])
        inputs |= own
        raw.tree_level_generator = None if own.get("one_loop") else "wzfit"
        raw.stated |= stated
        unmodelled += functions
    if inputs.get("gamma_w") is not None:
        # A generator's couplings fix the partial widths, whatever total width it is given. So did wzfit's, before
        # its headers stated this option.
        inputs.setdefault("fixed_branching", False)
    raw.header = {name: value for name, value in inputs.items() if value is not None}
    if unmodelled and len(raw.index):
        if not ignore_run_card:
            raise ValueError(
                f"the header states what a fit cannot model, and would be biased by: {'; '.join(unmodelled)}. Generate "
                "the events without that, or say ignore_run_card=True (--ignore-run-card) to fit as if it were absent."
            )
        raw.notes.append(f"As asked, this part of the header is ignored: {'; '.join(unmodelled)}.")


def _final_states(raw: RawEvents) -> list[FinalState]:
    found = (classify(tuple(ids), from_w=False) for ids in np.unique(raw.ids, axis=0).tolist())
    return [classified[0] for classified in found if classified]


def _find(pattern: str, text: str) -> float | None:
    found = re.search(pattern.replace("NUMBER", _NUMBER), text, re.IGNORECASE | re.MULTILINE)
    return float(found[1].lower().replace("d", "e")) if found else None


def _block(card: str, name: str) -> str:
    found = re.search(rf"^[ \t]*block\s+{name}\b(.*?)(?=^[ \t]*(?:block|decay)\b|\Z)", card, re.I | re.M | re.S)
    return found[1] if found else ""


def _parameter_card(card: str) -> dict[str, float | None]:
    masses, couplings = _block(card, "mass"), _block(card, "sminputs")
    m_w, m_z = _find(r"^[ \t]*24\s+NUMBER", masses), _find(r"^[ \t]*23\s+NUMBER", masses)
    inverse_alpha, g_f = _find(r"^[ \t]*1\s+NUMBER", couplings), _find(r"^[ \t]*2\s+NUMBER", couplings)
    # Where the card marks M_W as derived, MadGraph never reads the number beside it, which may be stale.
    if m_z and g_f and inverse_alpha and re.search(r"^[ \t]*24\s.*#.*\baEW\b", masses, re.I | re.M):
        discriminant = m_z**4 / 4 - math.pi * m_z**2 / (math.sqrt(2) * g_f * inverse_alpha)
        m_w = round(math.sqrt(m_z**2 / 2 + math.sqrt(discriminant)), 9) if discriminant >= 0 else None
    gamma_w, gamma_z = (_find(rf"^[ \t]*decay\s+{pdg}\s+NUMBER", card) for pdg in (24, 23))
    return {"m_w": m_w, "gamma_w": gamma_w, "m_z": m_z, "gamma_z": gamma_z, "g_f": g_f}


def _sherpa_card(card: str) -> dict[str, float | None]:
    inputs = {"g_f": _find(r"^GF:\s*NUMBER", card)}
    for pdg, boson in ((24, "w"), (23, "z")):
        # YAML allows a particle's settings in braces or on further-indented lines.
        found = re.search(rf"^( +){pdg}:(.*(?:\n\1 .*)*)", card, re.M)
        if found:
            inputs[f"m_{boson}"] = _find(r"\bMass:\s*NUMBER", found[2])
            inputs[f"gamma_{boson}"] = _find(r"\bWidth:\s*NUMBER", found[2])
    return inputs
