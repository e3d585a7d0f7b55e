"""Beams that cross at an angle: the boost to the frame in which they meet head-on, and the sign that it is missing.

At FCC-ee and the ILC both beams lean towards +x by half the crossing angle, so that the laboratory sees the head-on
frame move along +x with βγ = tan(angle / 2).
"""

from __future__ import annotations

import numpy as np

from wzfit.events.kinematics import four_vector, momentum, to_rest_frame
from wzfit.events.reading import how_to_trust

SIGNIFICANCE = 6.0  # Chance exceeds this many standard deviations in 2e-9 of all tests.
HARMLESS_VELOCITY = 0.002  # The crossing angle is twice this.
ROTATED = "The electron beam runs along -z, so the events were rotated."


def head_on(momenta: np.ndarray, crossing_angle: float) -> np.ndarray:
    """Boost (..., 4) momenta from the laboratory to the head-on frame. ``crossing_angle`` is the full angle in rad."""
    return to_rest_frame(momenta, np.array([1, np.sin(crossing_angle / 2), 0, 0]))


def along_beams(momenta: np.ndarray, electron: np.ndarray, positron: np.ndarray) -> np.ndarray:
    """Take momenta to the head-on frame of equal beams along any two unit vectors, with the electron along +z."""
    electron, positron = (four_vector(np.ones(()), beam) for beam in (electron, positron))
    momenta, electron = (to_rest_frame(p, electron + positron) for p in (momenta, electron))
    # This is Rodrigues' formula for the smallest rotation that takes the beam to +z.
    beam = electron[1:] / momentum(electron)
    axis = np.cross(beam, [0, 0, 1])
    turn = np.cross(axis, momenta[..., 1:])
    momenta[..., 1:] += turn + np.cross(axis, turn) / (1 + beam[2])
    return momenta


def check_no_boost(momenta: np.ndarray) -> None:
    """Refuse distinct events that move across the beams. ``momenta`` is (n, 4, 4), with NaN for what is not seen.

    The tests use signs and ranks, so they hold for any resolution that is symmetric about the beams.
    """
    total = np.nansum(momenta, axis=1)
    n_unseen = np.isnan(momenta[..., 0]).sum(axis=1)
    for component, axis in enumerate("xy", 1):
        for velocity, significance in (
            _drift(total[n_unseen == 0], component),
            _doppler_shift(total[n_unseen == 1], component),
            _doppler_shift(momenta[(n_unseen > 1)[:, None] & np.isfinite(momenta[..., 0])], component),
        ):
            if abs(significance) > SIGNIFICANCE and abs(velocity) > HARMLESS_VELOCITY:
                remedy = "Give crossing_angle (--crossing-angle), or correct it"
                raise ValueError(
                    f"the events move along {axis} as if the beams crossed at {2 * velocity:.2g} rad more than is "
                    f"declared. {remedy if axis == 'x' else 'Rotate them so that the beams cross in the x-z plane'}. "
                    f"If the detector is that lopsided, say {how_to_trust('crossing_angle')}."
                )


def _drift(total: np.ndarray, component: int) -> tuple[float, float]:
    """The median velocity of complete events, and the sign test's significance."""
    if not len(total):
        return 0.0, 0.0
    velocity = total[:, component] / total[:, 0]
    return float(np.median(velocity)), np.sign(velocity).sum() / np.sqrt(len(velocity))


def _doppler_shift(p: np.ndarray, component: int) -> tuple[float, float]:
    """A boost by β multiplies E + |p| by 1 + β·n, where n is the direction. Returns β and its significance.

    Beside one neutrino, E + |p| of what is seen would otherwise be √s. The significance is that of the correlation
    between n and the ranks of E + |p|, and β is the slope between the two hemispheres' medians.
    """
    size = momentum(p)
    reach, direction = (p[:, 0] + size)[size > 0], p[size > 0, component] / size[size > 0]
    ahead = direction > 0
    if ahead.all() or not ahead.any():
        return 0.0, 0.0
    _, level, counts = np.unique(reach, return_inverse=True, return_counts=True)
    if len(counts) == 1:
        return 0.0, 0.0
    ranks = (np.cumsum(counts) - counts / 2)[level]
    shift = np.log(np.median(reach[ahead]) / np.median(reach[~ahead]))
    lever = np.median(direction[ahead]) - np.median(direction[~ahead])
    return float(shift / lever), np.corrcoef(ranks, direction)[0, 1] * np.sqrt(len(ranks))
