"""The rate of four given fermions under a ``Model``, as a generator or a kinematic fit leaves them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wzfit.events.kinematics import mass, massless_pair, to_rest_frame
from wzfit.model.model import Model
from wzfit.physics.corrections import qcd_factor
from wzfit.physics.electroweak import off_shellness, standard_width
from wzfit.physics.smeft import MOVING_THE_WIDTH
from wzfit.physics.tabulation import Points, rates_at

W_PAIR = (13, -14, 2, -1)  # In CC03 every decay has this amplitude, unless a coupling changes the W's decays.
_RESOLVED_LOSS = 0.01
_CHUNK = 2**13  # the amplitude's temporaries then stay in the processor's cache


def in_collision_frame(fermions: np.ndarray) -> np.ndarray:
    """(n, 4, 4) momenta of two pairs, made massless and brought to rest together.

    Each pair keeps its four-momentum and its decay axis. Radiation gives the event a transverse momentum, so the beam
    axis is that of Collins and Soper, Phys. Rev. D16 (1977) 2219: boost along z first, and across it second.
    """
    p = massless_pair(fermions.reshape(-1, 2, 4)).reshape(-1, 4, 4)
    p = to_rest_frame(p, p.sum(axis=1, keepdims=True) * [1, 0, 0, 1])
    return to_rest_frame(p, p.sum(axis=1, keepdims=True))


def pair_masses(fermions: np.ndarray) -> np.ndarray:
    """(..., 2) for momenta (..., 4, 4)."""
    return mass(fermions[..., ::2, :] + fermions[..., 1::2, :])


def peak_of(model: Model) -> tuple[float, float]:
    """The W's mass and width as the fixed-width propagator takes them."""
    return model.expansion().peak(np.empty(0))


def propagators(model: Model, fermions: np.ndarray) -> np.ndarray:
    """Γ²/|D(s1) D(s2)|²: the part of ``rates`` that changes quickly with the W's mass and width."""
    m_w, gamma_w = peak_of(model)
    s1, s2 = pair_masses(fermions).T ** 2
    return gamma_w**2 / off_shellness(s1, s2, m_w, gamma_w)


def isr_scores(model: Model, fermions: np.ndarray) -> np.ndarray:
    """``Beams.isr_score`` from the mass and rapidity of four fermions in the laboratory.

    A beam spread would pass for small losses, so those below a threshold get their mean score.
    """
    total, h = fermions.sum(axis=1), model.beams.numbers.structure.h
    boost = np.sqrt((total[:, 0] + total[:, 3]) / (total[:, 0] - total[:, 3]))
    losses = 1 - mass(total) / model.sqrt_s * np.array([boost, 1 / boost])
    return np.sum((losses > _RESOLVED_LOSS) / h + np.log(losses.clip(_RESOLVED_LOSS)) + 0.75, axis=0)


def rates(
    model: Model,
    couplings: Sequence[str],
    ids: Any,
    fermions: np.ndarray,
    *isr_scores: np.ndarray,
    width_follows: bool = False,
) -> np.ndarray:
    """dσ/dΦ up to a constant for each flavour, as (n, monomials of ``couplings``), ``in_collision_frame``.

    There is no QCD factor. With ``fixed_branching`` each W's decay is scaled by Γ over the sum of the partial widths,
    so the branching fractions stay the simulation's own whatever the width. Without ``ids``, CC03 gives the rate of
    ``W_PAIR``. With ``width_follows``, the couplings move even a width that the model gives. A linear model has zeros
    for the quadratic monomials.
    """
    m_w, gamma_w = peak_of(model)
    half = fermions[:, :, 0].sum(axis=1) / 2
    components = np.vstack([half, half, fermions.reshape(-1, 16).T])
    decays_differ = ids is not None and not MOVING_THE_WIDTH.isdisjoint([*couplings, *model.couplings])
    is_universal = model.diagrams == "CC03" and not decays_differ
    flavours = np.broadcast_to(W_PAIR, (len(fermions), 4)) if is_universal else _unmixed(ids)
    result = np.zeros((len(fermions), (len(couplings) + 1) * (len(couplings) + 2) // 2))
    for state in [W_PAIR] if is_universal else np.unique(flavours, axis=0).tolist():
        process = model.changed(final_state=state).expansion(couplings).process
        process = replace(process, min_pair_mass=0.1, max_cos_electron=1.0)  # The generator made the cuts.
        process = replace(process, width_response="width") if width_follows else process
        n_quarks = len(process.final_state.jets)
        colours = 3 ** (n_quarks // 2 - 1) if model.diagrams == "CC03" else 1  # CC03 has the constant of W_PAIR.
        branching = (gamma_w / standard_width(m_w, model.g_f, 0.0)) ** 2 if process.has_w_pair else 1.0
        branching = branching if model.fixed_branching else 1.0
        factor = branching / (colours * qcd_factor(n_quarks, process.decay_alpha_s))
        rows = np.flatnonzero((flavours == state).all(axis=1))
        for start in range(0, len(rows), _CHUNK):
            chunk = rows[start : start + _CHUNK]
            points = Points(components[:, chunk], np.ones(len(chunk)), tuple(score[chunk] for score in isr_scores))
            result[chunk, : len(process.monomials)] = factor * rates_at(process, points, m_w, gamma_w).sum(axis=0).T
    return result


def is_w_pair(ids: np.ndarray) -> np.ndarray:
    """Whether the first two of (n, 4) fermions come from a W⁻, and so the others from a W⁺."""
    return (ids[:, 0] % 2 == 1) & (ids[:, 1] % 2 == 0)


def _unmixed(ids: np.ndarray) -> np.ndarray:
    """The amplitude has a unit CKM matrix, so give each W's up-type quark its own partner."""
    ids, quarks = ids.copy(), (np.abs(ids) < 10) & is_w_pair(ids)[:, None]
    ids[:, 0] = np.where(quarks[:, 0], -ids[:, 1] - 1, ids[:, 0])
    ids[:, 3] = np.where(quarks[:, 3], 1 - ids[:, 2], ids[:, 3])
    return ids
