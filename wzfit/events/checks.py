"""Checks that a source's numbers are momenta in GeV, of the stated kind and in the stated frame."""

from __future__ import annotations

import numpy as np

from wzfit.events.crossing import check_no_boost
from wzfit.events.energies import ENOUGH_EVENTS, IN_MEV, WILD, is_in_mev, wild_events
from wzfit.events.energy_check import ROUNDING, check_energy, check_particle_energies, energies_of, reach_of
from wzfit.events.kinematics import cos_and_phi, mass, momentum
from wzfit.events.raw import RawEvents, refuse
from wzfit.events.reading import Reading, how_to_trust
from wzfit.physics.final_state import is_quark

MAX_TESTED = 50_000  # More events would cost time and show only harmless faults.
MAX_QUARK_MASS = 6.0
MASSLESS_JETS = (
    "some or all jets have no masses, and without them real jets bias M_W by about -1 GeV. Give each jet's "
    "four-momentum or mass, or say jets='partons' (--jets partons) if they are quark directions."
)


def check(raw: RawEvents, sqrt_s: float, reading: Reading) -> None:
    """Refuse events that contradict what is stated about them. A test is left out if the user trusts its subject.

    This also changes ``raw``: MeV become GeV, and a table's few events with an impossible jet are skipped and counted.
    """
    _check_numbers(raw)
    if not len(raw.index):
        return
    rows = _distinct_rows(raw)
    _convert_mev(raw, rows, sqrt_s)
    if not raw.truth_record:
        check_particle_energies(raw, rows, sqrt_s)
        if _skip_wild(raw, sqrt_s):
            rows = _distinct_rows(raw)
    ids, momenta = raw.ids[rows], raw.momenta[rows]
    if "crossing_angle" not in reading.trust:
        check_no_boost(momenta)
    if "sqrt_s" not in reading.trust:
        check_energy(raw, rows, sqrt_s)
    if raw.truth_record:
        return
    if "electron_beam" not in reading.trust:
        _check_beam_direction(ids, momenta, reading.electron_beam)
    if raw.maybe_real_jets and not np.mean(np.abs(reach_of(momenta) / sqrt_s - 1) < ROUNDING) > 0.1:
        raise ValueError(MASSLESS_JETS)
    if not raw.real_jets and "jets" not in reading.trust:
        _check_partons(momenta[is_quark(ids) & np.isfinite(momenta[..., 0])])  # type: ignore[arg-type]


def _check_numbers(raw: RawEvents) -> None:
    """Refuse numbers that cannot be momenta or weights."""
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
    """Convert a table from MeV. It states no units, but a factor of 1,000 cannot be mistaken."""
    energies = energies_of(raw, rows)
    if energies and not raw.truth_record and all(is_in_mev(e, sqrt_s) for e in energies):
        raw.momenta = raw.momenta / 1000
        raw.observables |= {name: x / 1000 for name, x in raw.observables.items() if name.startswith("E_")}
        raw.notes.append(IN_MEV)


def _skip_wild(raw: RawEvents, sqrt_s: float) -> bool:
    """Skip and count the events that have a jet above √s, and return whether there were any.

    A lepton's response can have such a tail, so its event stays, and the fit counts it as outside the limits.
    """
    is_jet = np.asarray(is_quark(raw.ids)) & np.isfinite(raw.momenta[..., 0])  # type: ignore[arg-type]
    wild = wild_events(np.where(is_jet, raw.momenta[..., 0], 0.0).max(axis=1), sqrt_s)
    if not wild.any():
        return False
    if wild.all():
        raise ValueError(f"every event has {WILD}, {sqrt_s:g} GeV. Check sqrt_s and the units.")
    kept = ~wild
    raw.index, raw.ids, raw.from_w = raw.index[kept], raw.ids[kept], raw.from_w[kept]
    raw.weights, raw.momenta = raw.weights[kept], raw.momenta[kept]
    raw.given = raw.given[kept] if raw.given.ndim == 2 else raw.given
    raw.observables = {name: values[kept] for name, values in raw.observables.items()}
    raw.skipped[WILD] += int(wild.sum())
    return True


def _distinct_rows(raw: RawEvents) -> np.ndarray:
    """The rows to test, from all over the source. Repeats are left out, as they would pass for new evidence."""
    rows = np.arange(0, len(raw.index), -(-len(raw.index) // MAX_TESTED))
    numbers = np.column_stack([raw.momenta[rows].reshape(-1, 16), *(x[rows] for x in raw.observables.values())])
    key = np.nansum(numbers * np.sqrt(2 + np.arange(numbers.shape[1])), axis=1)
    return rows[np.unique(key, return_index=True)[1]]


def _check_beam_direction(ids: np.ndarray, momenta: np.ndarray, declared: str) -> None:
    """Refuse a table whose negative leptons go against the electron beam, which the W⁻ and its lepton follow."""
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
    """Refuse supposed partons that have the masses of real jets."""
    if len(quarks) >= ENOUGH_EVENTS and np.mean(mass(quarks) > MAX_QUARK_MASS) > 0.25:
        raise ValueError(
            f"many jets are heavier than {MAX_QUARK_MASS:g} GeV, so they are real jets, and taking them as partons "
            "biases M_W by about -1 GeV. Give every jet's mass and leave out jets='partons' (--jets partons). If only "
            f"smearing made the masses, say {how_to_trust('jets')}."
        )
