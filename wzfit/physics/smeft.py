"""What the dimension-six operators of the Warsaw basis do to the vertices of e⁺e⁻ → 4f.

The operators are those of Grzadkowski et al., arXiv:1008.4884, with the signs of SMEFTsim (Brivio, arXiv:2012.11343),
U(3)⁵ flavour symmetry, and the inputs M_W, M_Z and G_F. With c = M_W/M_Z, s² = 1 - c² and e = g s at their Standard
Model values, the shifts δe, δz and δw are defined by

    L = -e (1 + δe) Q f̄γf A - (g/c) (T3 - Q s² + δz_f) f̄γf Z - (g/√2) (1 + δw_f) (d̄γu W + h.c.) + L_WWV.

All are linear in the coefficients, which are C/Λ² in TeV⁻². Four-fermion contact diagrams are left out, so C_ll1 acts
only through G_F.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

from wzfit.backend.arrays import Array
from wzfit.physics.electroweak import Electroweak
from wzfit.physics.final_state import ELECTRON, MUON, TAU, charge, is_quark, isospin

Shift = tuple[str, str]  # A term of the Lagrangian, and its boson: "gamma", "z" or "w".
Vertex = Mapping[Shift, Array]

PER_TEV2 = 1e-6
CHARGE: Shift = ("charge", "gamma")  # This is δe.
WIDTH: Shift = ("width", "w")  # This is δΓ_W/Γ_W in the propagators.
AMPLITUDE: Shift = ("amplitude", "w")  # This is a relative change of every diagram.

_LEPTONS = {ELECTRON: "e", MUON: "mu", TAU: "tau"}
_LEPTON_DOUBLETS = [flavour + partner for flavour in _LEPTONS for partner in (0, 1)]
_DOWN, _UP = 1, 2  # These stand for the quarks of every generation.


def z_shift(flavour: int, left: bool) -> Shift:
    """The name of δz for one chirality of a fermion."""
    return f"{2 - flavour % 2 if is_quark(flavour) else flavour}{'L' if left else 'R'}", "z"


def w_shift(flavour: int) -> Shift:
    """The name of δw for the doublet of a fermion."""
    return "quarks" if is_quark(flavour) else _LEPTONS[flavour - 1 + flavour % 2], "w"


_FERMIONS = [(f, left) for f in (_DOWN, _UP, *_LEPTON_DOUBLETS) for left in (True, False) if left or charge(f)]
_W_SHIFTS = [w_shift(flavour) for flavour in (_DOWN, *_LEPTONS)]
OUTSIDE_TRIPLE_GAUGE = frozenset({CHARGE, WIDTH, AMPLITUDE, *_W_SHIFTS, *(z_shift(*fermion) for fermion in _FERMIONS)})

WARSAW = (
    "C_W", "C_Wtilde", "C_HWB", "C_HWBtilde", "C_HD", "C_Hl1", "C_Hl3", "C_He", "C_Hq1", "C_Hq3", "C_Hu", "C_Hd",
    "C_ll1",
)  # fmt: skip
LEPTON_COUPLINGS: dict[str, Shift] = {
    "dz_eL": z_shift(ELECTRON, left=True),
    "dz_eR": z_shift(ELECTRON, left=False),
    **{f"dw_{name}": w_shift(flavour) for flavour, name in _LEPTONS.items()},
}
SMEFT_NAMES = (*WARSAW, *LEPTON_COUPLINGS)
MOVING_THE_WIDTH = frozenset({"C_Hl3", "C_Hq3", "C_ll1", "dw_e", "dw_mu", "dw_tau"})


def unit_shifts(name: str, ew: Electroweak) -> Vertex:
    """What one unit of one of ``SMEFT_NAMES`` adds to the vertices."""
    if name in LEPTON_COUPLINGS:
        return {LEPTON_COUPLINGS[name]: 1}
    v2 = PER_TEV2 / (math.sqrt(2) * ew.g_f)
    return {shift: v2 * size for shift, size in _per_v2(name, ew).items()}


def width_shift(vertex: Vertex, alpha_s: float) -> Array:
    """δΓ_W/Γ_W = 2 Σ B_f δw_f, with the Standard Model's branching fractions B_f."""
    hadronic = 6 * (1 + alpha_s / math.pi)
    channels = {shift: hadronic if shift == w_shift(_DOWN) else 1 for shift in _W_SHIFTS}
    return sum(2 * n / (3 + hadronic) * vertex[shift] for shift, n in channels.items() if shift in vertex)


def _per_v2(name: str, ew: Electroweak) -> Vertex:
    """The shifts for C v²/Λ² = 1. The WWV terms multiply the unshifted g_WWγ = -e and g_WWZ = -g c."""
    tan = ew.tan2**0.5
    match name:
        case "C_W" | "C_Wtilde":
            term = "lambda" if name == "C_W" else "lambda_tilde"
            return {(term, boson): 1.5 * ew.g2**0.5 for boson in ("gamma", "z")}
        case "C_HWBtilde":
            return {("kappa_tilde", "gamma"): 1 / tan, ("kappa_tilde", "z"): -tan}
        case "C_HWB":
            mixing = {z_shift(f, left): charge(f) * tan * ew.cos2 for f, left in _FERMIONS if charge(f)}
            return {CHARGE: -1 / tan, ("g1", "gamma"): -1 / tan, ("g1", "z"): tan} | mixing
        case "C_HD":
            z = {z_shift(f, left): charge(f) * ew.cos2 / 2 - z_charge(f, left, ew) / 4 for f, left in _FERMIONS}
            return _gauge_couplings(photon=-1 / (4 * ew.tan2), z=1 / 4) | z
        case "C_ll1":
            return _through_fermi_constant(-1, ew)
        case "C_Hl3":
            common, own = _through_fermi_constant(2, ew), _triplet(_LEPTON_DOUBLETS)
            leptonic = [w_shift(flavour) for flavour in _LEPTONS]  # The shift of G_F cancels their own.
            return {shift: size + own.get(shift, 0) for shift, size in common.items() if shift not in leptonic}
        case "C_Hq3":
            return _triplet([_DOWN, _UP])
    flavours, left = {
        "C_Hl1": (_LEPTON_DOUBLETS, True),
        "C_He": (list(_LEPTONS), False),
        "C_Hq1": ([_DOWN, _UP], True),
        "C_Hu": ([_UP], False),
        "C_Hd": ([_DOWN], False),
    }[name]
    return {z_shift(flavour, left): -1 / 2 for flavour in flavours}


def z_charge(flavour: int, left: bool, ew: Electroweak) -> Array:
    """T3 - Q s²."""
    return (isospin(flavour) if left else 0.0) - charge(flavour) * ew.sin2


def _triplet(flavours: list[int]) -> dict[Shift, Array]:
    return {z_shift(f, left=True): isospin(f) for f in flavours} | {w_shift(f): 1 for f in flavours}


def _gauge_couplings(photon: Array, z: Array) -> dict[Shift, Array]:
    """Relative changes of the electric charge, in every vertex of the photon, and of the WWZ coupling."""
    bosons = {"gamma": photon, "z": z}
    return {CHARGE: photon} | {(term, boson): size for term in ("g1", "kappa") for boson, size in bosons.items()}


def _through_fermi_constant(shift: float, ew: Electroweak) -> dict[Shift, Array]:
    """If muon decay is faster by δG = 2 C_Hl3 - C_ll1, then every coupling is smaller by the share δG/2."""
    share = -shift / 2
    z = {z_shift(f, left): share * z_charge(f, left, ew) for f, left in _FERMIONS}
    return _gauge_couplings(share, share) | z | dict.fromkeys(_W_SHIFTS, share)
