"""Checks that a source's numbers are momenta in GeV, of the stated kind and in the stated frame."""

from __future__ import annotations

import numpy as np

from wzfit.events.crossing import check_no_boost
from wzfit.events.energy_check import ENOUGH_EVENTS, ROUNDING, check_energy, energies_of, reach_of
from wzfit.events.kinematics import cos_and_phi, mass, momentum
from wzfit.events.raw import RawEvents, refuse
from wzfit.events.reading import Reading, how_to_trust
from wzfit.physics.final_state import is_quark

MAX_TESTED = 50_000  # events; more would cost time and show only harmless faults
MAX_QUARK_MASS = 6.0
MASSLESS_JETS = (
    "some or all jets have no masses, and without them real jets bias M_W by about -1 GeV. Give each jet's "
    "four-momentum or mass, or say jets='partons' (--jets partons) if they are quark directions."
)


def check(raw: RawEvents, sqrt_s: float, reading: Reading) -> None:
    """Also converts MeV. Each statistical test is left out if the user trusts what it tests."""
    _check_numbers(raw)
    if not len(raw.index):
        return
    rows = _distinct_rows(raw)
    _convert_mev(raw, rows, sqrt_s)
    ids, momenta = raw.ids[rows], raw.momenta[rows]
    if "crossing_angle" not in reading.trust:
        check_no_boost(momenta)
    check_energy(raw, rows, sqrt_s, trusted="sqrt_s" in reading.trust)
    if raw.truth_record:
        return
    if "electron_beam" not in reading.trust:
        _check_beam_direction(ids, momenta, reading.electron_beam)
    if raw.maybe_real_jets and not np.mean(np.abs(reach_of(momenta) / sqrt_s - 1) < ROUNDING) > 0.1:
        raise ValueError(MASSLESS_JETS)
    if not raw.real_jets and "jets" not in reading.trust:
        _check_partons(momenta[is_quark(ids) & np.isfinite(momenta[..., 0])])  # type: ignore[arg-type]


def _check_numbers(raw: RawEvents) -> None:
    index, p = raw.index, raw.momenta
    refuse(~np.isfinite(raw.weights), "the weight is {}.", index, raw.weights)
    size = momentum(p)
    refuse(~np.isfinite(size + p[..., 0]) & raw.given, "a momentum is NaN or infinite.", index)
    refuse((p[..., 0] <= 0) | (size == 0), "a particle (E, px, py, pz) has E <= 0 or no momentum.", index)
    # A detector may measure a lepton's energy and momentum separately.
    refuse(size > (1.001 if raw.truth_record else 5) * p[..., 0], "a particle has more momentum than energy.", index)
    if "E_h" in raw.observables:
        refuse(raw.observables["E_h"] <= 0, "E_h is not positive.", index)
    if len(index) and not raw.weights.sum() > 0:
        raise ValueError(f"the weights add up to {raw.weights.sum():g}; their sum must be positive.")


def _convert_mev(raw: RawEvents, rows: np.ndarray, sqrt_s: float) -> None:
    """A table states no units, but a factor of 1,000 cannot be mistaken."""
    energies = energies_of(raw, rows)
    if energies and not raw.truth_record and all(30 < np.median(e) / sqrt_s < 1000 for e in energies):
        raw.momenta = raw.momenta / 1000
        raw.observables |= {name: x / 1000 for name, x in raw.observables.items() if name.startswith("E_")}
        raw.notes.append("The energies and momenta are in MeV, and were converted to GeV.")


def _distinct_rows(raw: RawEvents) -> np.ndarray:
    """Rows from all over the source. Repeated ones would pass for independent evidence."""
    rows = np.arange(0, len(raw.index), -(-len(raw.index) // MAX_TESTED))
    numbers = np.column_stack([raw.momenta[rows].reshape(-1, 16), *(x[rows] for x in raw.observables.values())])
    key = np.nansum(numbers * np.sqrt(2 + np.arange(numbers.shape[1])), axis=1)
    return rows[np.unique(key, return_index=True)[1]]


def _check_beam_direction(ids: np.ndarray, momenta: np.ndarray, declared: str) -> None:
    """A table does not say where the electron beam points, but the W⁻ and its lepton follow it."""
    has_neutrino = np.isin(np.abs(ids), (12, 14, 16)).any(axis=1, keepdims=True)
    leptons = np.isin(np.abs(ids), (11, 13, 15)) & np.isfinite(momenta[..., 0]) & has_neutrino
    if leptons.sum() < ENOUGH_EVENTS:
        return
    forward = np.sign(ids[leptons]) * cos_and_phi(momenta[leptons])[0]
    if forward.mean() < -4 * forward.std() / np.sqrt(len(forward)):
        other = "-z" if declared == "+z" else "+z"
        raise ValueError(
            f"negative leptons go mostly along {other}, but those of W pairs follow the electron beam, taken to be "
            f"along {declared}. Correct the charges (13 is a negative muon), or give electron_beam='{other}' "
            f"(--electron-beam {other}). If the physics is that unusual, say {how_to_trust('electron_beam')}."
        )


def _check_partons(quarks: np.ndarray) -> None:
    if len(quarks) >= ENOUGH_EVENTS and np.mean(mass(quarks) > MAX_QUARK_MASS) > 0.25:
        raise ValueError(
            f"many jets are heavier than {MAX_QUARK_MASS:g} GeV, so they are real jets, and taking them as partons "
            "biases M_W by about -1 GeV. Give every jet's mass and leave out jets='partons' (--jets partons). If only "
            f"smearing made the masses, say {how_to_trust('jets')}."
        )
