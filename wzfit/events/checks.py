"""Checks that a source's numbers are momenta in GeV at the stated energy."""

from __future__ import annotations

import numpy as np

from wzfit.events.kinematics import momentum
from wzfit.events.sample import Sample, refuse

ROUNDING = 1e-4  # MadGraph's boost to the laboratory overshoots by 1e-5
BEAM_SPREAD = 0.02
ENERGY_SCALE = 0.02  # of a calibrated detector
ENOUGH_EVENTS = 20  # for quartiles to mean something


def check_numbers(sample: Sample) -> None:
    index, p = sample.index, sample.momenta
    refuse(~np.isfinite(sample.weights), "the weight is {}.", index, sample.weights)
    refuse(~np.isfinite(p).all(axis=2) & sample.given, "a momentum is NaN or infinite.", index)
    size = momentum(p)
    refuse((p[..., 0] <= 0) | (size == 0), "a particle has no momentum, or an energy that is not positive.", index)
    if sample.truth_record:
        refuse(size > 1.001 * p[..., 0] + 1e-3, "a particle has more momentum than energy.", index)


def check_energy(sample: Sample, sqrt_s: float) -> None:
    """Compare the events with √s.

    E + |p| of what is seen equals √s when the rest is massless: a neutrino, one beam's photons, or nothing.
    """
    total = np.nansum(sample.momenta, axis=1)
    reach = total[:, 0] + momentum(total)
    tolerance = BEAM_SPREAD
    if len(reach) >= ENOUGH_EVENTS:
        low, median, high = np.quantile(reach, [0.25, 0.5, 0.75])
        if high - median < ROUNDING / 5 * median:
            tolerance = ROUNDING
    if sample.truth_record:
        cause = f"it is impossible at sqrt_s = {sqrt_s:g} GeV: its fermions need {{:.6g}} GeV."
        refuse(reach > sqrt_s * (1 + tolerance), cause, sample.index, reach)
