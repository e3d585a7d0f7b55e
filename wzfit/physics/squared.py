"""The public way to the amplitude."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from wzfit.backend.arrays import Array
from wzfit.backend.kernels import kernel, materialised
from wzfit.physics import electroweak
from wzfit.physics.amplitude import beam_weights
from wzfit.physics.electroweak import Electroweak, check_w, standard_width
from wzfit.physics.final_state import FinalState
from wzfit.physics.process import Process
from wzfit.physics.spinors import Spinor, SpinorProducts
from wzfit.physics.vectors import Vector

_BATCH = 2**14  # fewer points than this are quicker in NumPy than a compilation
_TOLERANCE = 1e-6


def squared_amplitude(
    final_state: str | Sequence[int | str],
    momenta: ArrayLike,
    *,
    m_w: float = electroweak.M_W,
    gamma_w: float | None = None,
    m_z: float = electroweak.M_Z,
    gamma_z: float = electroweak.GAMMA_Z,
    g_f: float = electroweak.G_F,
    couplings: Mapping[str, float] | None = None,
    coupling_scheme: str = "lep",
    coupling_order: str = "quadratic",
    diagrams: str = "all",
    polarisation_electron: float = 0.0,
    polarisation_positron: float = 0.0,
) -> np.ndarray:
    """Tree-level |M|² in GeV⁻⁴, summed over final spins and colours and averaged over the beams' helicities.

    There is no factor for identical particles.

    Args:
        final_state: such as "mu- vm~ u d~".
        momenta: (n, 6, 4), the (E, px, py, pz) of the e⁻, the e⁺ and the four massless fermions.
        m_w, gamma_w, m_z, gamma_z, g_f: fixed-width values. An omitted ``gamma_w`` is the tree-level width, which
            follows the couplings. One that is given changes nothing but the propagators.
        couplings, coupling_scheme, coupling_order, diagrams, polarisation_electron, polarisation_positron: as for
            ``Model``.

    >>> beams = [[100, 0, 0, 100], [100, 0, 0, -100]]
    >>> fermions = [[50, 30, 0, 40], [50, -48, 14, 0], [50, -30, 0, -40], [50, 48, -14, 0]]
    >>> squared_amplitude("mu- vm~ u d~", [beams + fermions]).shape
    (1,)
    """
    process = Process(
        FinalState.parse(final_state),
        diagrams,
        tree_level=True,
        m_z=m_z,
        gamma_z=gamma_z,
        g_f=g_f,
        polarisation_electron=polarisation_electron,
        polarisation_positron=polarisation_positron,
        coupling_scheme=coupling_scheme,
        fixed_couplings=tuple((couplings or {}).items()),
        coupling_order=coupling_order,
        width_response="width" if gamma_w is None else "nothing",
    )
    check_w("m_w", m_w)
    gamma_w = standard_width(m_w, g_f, alpha_s=0.0) if gamma_w is None else gamma_w
    check_w("gamma_w", gamma_w)
    momenta = np.asarray(momenta, dtype=float)
    if momenta.ndim != 3 or momenta.shape[1:] != (6, 4):
        raise ValueError(f"momenta must have shape (n, 6, 4), with the e⁻ and e⁺ first; got {momenta.shape}.")
    if len(momenta) < _BATCH:
        with np.errstate(all="ignore"):
            values, faults = _evaluate(process, momenta.transpose(1, 2, 0), m_w, gamma_w)
    else:
        values, faults = np.empty((2, len(momenta)))
        for start in (*range(0, len(momenta) - _BATCH, _BATCH), len(momenta) - _BATCH):
            batch = slice(start, start + _BATCH)
            values[batch], faults[batch] = _compiled(process)(momenta[batch], m_w, gamma_w)
    for bad, cause in (
        (~(faults < _TOLERANCE), "are not finite, massless and conserved"),
        (~np.isfinite(values), "lie on a pole of the amplitude"),
    ):
        if bad.any():
            raise ValueError(f"The momenta of point {np.argmax(bad)} {cause}.")
    return values


def _evaluate(process: Process, components: Array, m_w: Array, gamma_w: Array) -> tuple[Array, Array]:
    """|M|², and by how much of the total energy the momenta miss their mass shells and conservation."""
    momenta = [Vector(*(components[i, k] for k in range(4))) for i in range(6)]
    ew = Electroweak(m_w, gamma_w, process.m_z, process.gamma_z, process.g_f)
    amplitude = process.amplitude(SpinorProducts([Spinor.of(p) for p in momenta]), ew)
    beams = beam_weights(process.polarisation_electron, process.polarisation_positron)
    squares = (
        len(alike) * amplitude.squared(alike[0], process.diagrams, beams)[0] for alike in process.flavour_classes()
    )
    total = momenta[0] + momenta[1]
    missing = total - momenta[2] - momenta[3] - momenta[4] - momenta[5]
    faults = sum(abs(p.mass2) for p in momenta) / (total.e * total.e) + sum(map(abs, missing.components)) / abs(total.e)
    return sum(squares), faults


@lru_cache(maxsize=32)
def _compiled(process: Process) -> Callable[..., tuple[Array, Array]]:
    return kernel(lambda momenta, *peak: _evaluate(process, materialised(tf.transpose(momenta, [1, 2, 0])), *peak))
