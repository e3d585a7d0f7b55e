"""Compares the events with √s.

E + |p| of what is seen equals √s when the rest is massless: a neutrino, one beam's photons, or nothing. Otherwise it is
lower. So √s is the upper edge of its distribution, as far as resolution and rounding leave that edge sharp.
"""

from __future__ import annotations

import numpy as np

from wzfit.events.energies import ENOUGH_EVENTS
from wzfit.events.kinematics import momentum
from wzfit.events.raw import RawEvents, refuse
from wzfit.events.reading import how_to_trust

ROUNDING = 1e-4  # MadGraph's boost to the laboratory overshoots by 1e-5.
TABLE_ROUNDING = 1e-3
BEAM_SPREAD = 0.02


def check_energy(raw: RawEvents, rows: np.ndarray, sqrt_s: float) -> None:
    """Refuse a √s that the ``rows`` together contradict, or that any one unsmeared event exceeds."""
    momenta = raw.momenta[rows]
    momenta = momenta[np.isnan(momenta[..., 0]).sum(axis=1) <= 1]
    reach, energy = reach_of(momenta), momenta[..., 0].sum(axis=1)
    # Where nothing is missing, smearing makes |p| too large on average, but not E.
    exact = _compare(reach, np.where(np.isnan(energy), reach, energy), sqrt_s, "the particles' energies and momenta")
    if "E_h" in raw.observables and not len(momenta):
        doubled = 2 * raw.observables["E_h"][rows]
        _compare(doubled, doubled, sqrt_s, "the values of E_h")
    if raw.truth_record:
        tolerance = ROUNDING if exact else BEAM_SPREAD
    elif exact and not raw.real_jets:
        tolerance = TABLE_ROUNDING
    else:
        return
    reach = reach_of(raw.momenta)
    cause = f"it is impossible at sqrt_s = {sqrt_s:g} GeV: its fermions need {{:.6g}} GeV."
    refuse(reach > sqrt_s * (1 + tolerance), cause, raw.index, reach)


def reach_of(momenta: np.ndarray) -> np.ndarray:
    """E + |p| of the sum of each event's particles that are not NaN."""
    total = np.nansum(momenta, axis=1)
    return total[:, 0] + momentum(total)


def energies_of(raw: RawEvents, rows: np.ndarray) -> list[np.ndarray]:
    """The columns of energies that a source gives."""
    found = [e for e in raw.momenta[rows, :, 0].T if e.size and np.isfinite(e).all()]
    return found + ([raw.observables["E_h"][rows]] if "E_h" in raw.observables else [])


def check_particle_energies(raw: RawEvents, rows: np.ndarray, sqrt_s: float) -> None:
    """Refuse a column whose typical energy no particle has at this √s, as happens with mixed units."""
    highest = 0.6 if len(rows) >= ENOUGH_EVENTS else 2.0
    for energy in map(np.median, energies_of(raw, rows)):
        if not 0.003 < energy / sqrt_s < highest:
            raise ValueError(
                f"a particle's median energy is {energy:.6g}, which does not suit sqrt_s = {sqrt_s:g} GeV. Check "
                "sqrt_s, and that the columns are all in GeV or all in MeV."
            )


def _compare(estimates: np.ndarray, underestimates: np.ndarray, sqrt_s: float, origin: str) -> bool:
    """Refuse a √s that the estimates exclude, and return whether they are too alike to have been smeared.

    √s must lie above the lower quartile of ``underestimates``, below the 95% quantile of ``estimates``, and within five
    widths of that edge. The terms in 1/√n allow for the quantiles' own errors.
    """
    if len(estimates) < ENOUGH_EVENTS:
        return False
    low = np.quantile(underestimates, 0.25)
    median, high, edge = np.quantile(estimates, [0.5, 0.75, 0.95])
    width, root_n = edge - high, np.sqrt(len(estimates))
    upper = edge + 8 * width / root_n
    lower = max(low - 4 * (high - low) / root_n, edge - (5 + 40 / root_n) * width)
    if not lower - ROUNDING * sqrt_s <= sqrt_s <= upper + ROUNDING * sqrt_s:
        allowed = f"{high:.6g}" if upper - lower < TABLE_ROUNDING * sqrt_s else f"{lower:.5g} to {upper:.5g}"
        raise ValueError(
            f"{origin} point to sqrt_s = {allowed} GeV, not {sqrt_s:g} GeV. Check sqrt_s and the energy scale. If "
            f"the fit allows for that scale, or does not use the jets' energies, say {how_to_trust('sqrt_s')}."
        )
    return bool(high - median < ROUNDING / 5 * median)
