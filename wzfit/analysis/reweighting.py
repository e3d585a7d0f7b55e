"""Simulated events at other masses, for a calibration."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wzfit.events import Events
from wzfit.physics.electroweak import off_shellness
from wzfit.physics.tabulation import pair_masses
from wzfit.physics.vectors import Vector


def reweighted(
    events: Events, truth: Events, m_w: float, gamma_w: float, masses: Sequence[float]
) -> dict[float, Events]:
    """Simulated ``events`` at other masses, weighted by the Breit-Wigners of their true W's.

    Args:
        events, truth: the same events as measured, and as their four true fermions.
        m_w, gamma_w: what they were generated with. These and the ``masses`` to reach are fixed-width values.

    >>> import wzfit
    >>> events = wzfit.read(wzfit.EXAMPLE)
    >>> list(reweighted(events, events, 80.23, 2.0337, [80.0, 80.4]))
    [80.0, 80.4]
    """
    squares = np.full((2, max(truth.n_read, events.n_read) + 1), np.nan)
    for channel in truth.channels:
        if channel.momenta is not None and (order := channel.final_state.w_order):
            squares[:, channel.index] = pair_masses(order, [Vector(*p) for p in channel.momenta.transpose(1, 2, 0)])
    for channel in events.channels:
        if (missing := np.isnan(squares[:, channel.index]).any(axis=0)).any():
            raise ValueError(
                f"The truth does not give the four fermions of two W's for event {channel.index[missing][0]}."
            )

    s1, s2 = squares

    def moved(mass: float) -> Events:
        ratio = off_shellness(s1, s2, m_w, gamma_w) / off_shellness(s1, s2, mass, gamma_w)
        return replace(events, channels=tuple(replace(c, weights=c.weights * ratio[c.index]) for c in events.channels))

    return {mass: moved(mass) for mass in masses}
