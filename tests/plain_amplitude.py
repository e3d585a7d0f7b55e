"""A slow, plain tree-level amplitude for e- e+ -> four massless fermions, to check the fast one against.

It uses explicit Dirac matrices, vertex tensors and colour indices, and shares no code with ``wzfit``. There is no gluon
or Higgs exchange, the CKM matrix is 1, and every W and Z propagator has a fixed width.

The fermions couple through

    L = - e Q ψ̄ γ^μ ψ A_μ - e/(sinθ cosθ) ψ̄ γ^μ (T3 P_L - Q sin²θ) ψ Z_μ - e/(√2 sinθ) (d̄ γ^μ P_L u W_μ + h.c.)

and the bosons, V = γ or Z, through eq. 2.1 of Hagiwara, Peccei, Zeppenfeld and Hikasa, Nucl. Phys. B282 (1987) 253:

    L / g_WWV =   i g1 (W†_μν W^μ V^ν - W†_μ V_ν W^μν)
                + i κ W†_μ W_ν V^μν
                + i (λ/M_W²) W†_λμ W^μ_ν V^νλ
                -   g4 W†_μ W_ν (∂^μ V^ν + ∂^ν V^μ)
                +   g5 ε^μνρσ (W†_μ ∂_ρ W_ν - (∂_ρ W†_μ) W_ν) V_σ
                + i κ~ W†_μ W_ν V~^μν
                + i (λ~/M_W²) W†_λμ W^μ_ν V~^νλ

W annihilates a W-, X_μν = ∂_μ X_ν - ∂_ν X_μ, V~_μν = ε_μνρσ V^ρσ / 2, g_WWγ = -e and g_WWZ = -e cotθ. The metric is
(+,-,-,-) and ε_0123 = +1 = -ε^0123; the opposite choice flips g5, κ~ and λ~. The Standard Model has g1 = κ = 1.
"""

from dataclasses import dataclass
from itertools import combinations, permutations, product

import numpy as np

COUPLING_NAMES = {
    "photon": {
        "dg1": "dg1_gamma",
        "dkappa": "dkappa_gamma",
        "lambda_": "lambda_gamma",
        "g4": "g4_gamma",
        "g5": "g5_gamma",
        "kappa_tilde": "kappa_tilde_gamma",
        "lambda_tilde": "lambda_tilde_gamma",
    },
    "Z": {
        "dg1": "dg1z",
        "dkappa": "dkappa_z",
        "lambda_": "lambda_z",
        "g4": "g4_z",
        "g5": "g5_z",
        "kappa_tilde": "kappa_tilde_z",
        "lambda_tilde": "lambda_tilde_z",
    },
}
COUPLINGS = tuple(name for names in COUPLING_NAMES.values() for name in names.values())


def _parity(order):
    return (-1) ** sum(first > second for first, second in combinations(order, 2))


# Every stored Lorentz index is an upper one.
METRIC = np.array([1.0, -1.0, -1.0, -1.0])
EPSILON = np.zeros((4, 4, 4, 4))
for _order in permutations(range(4)):
    EPSILON[_order] = -_parity(_order)

PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
GAMMA = np.array([np.kron([[0, 1], [1, 0]], np.eye(2)), *(np.kron([[0, 1], [-1, 0]], sigma) for sigma in PAULI)])
GAMMA_5 = 1j * GAMMA[0] @ GAMMA[1] @ GAMMA[2] @ GAMMA[3]
IDENTITY = np.eye(4)
P_LEFT = (IDENTITY - GAMMA_5) / 2
LEFT, RIGHT = 0, 1


def contract(subscripts, *tensors):
    """``np.einsum`` with the metric in every sum."""
    inputs, output = subscripts.split("->")
    summed = sorted(set(inputs) - set(output) - {","})
    return np.einsum(",".join([inputs, *summed]) + "->" + output, *tensors, *[METRIC] * len(summed))


def _plane_wave(momentum):
    """X^μ, ∂^μ X^ν and X^μν for X^μ = ε^μ exp(-ik·x). The first index is that of ε_a, which is left off."""
    field = np.diag(METRIC)
    gradient = np.einsum("m,an->amn", -1j * momentum, field)
    return field, gradient, gradient - gradient.swapaxes(1, 2)


def triple_vertex(
    k_w_plus, k_w_minus, k_v, *, m_w, dg1=0, dkappa=0, lambda_=0, g4=0, g5=0, kappa_tilde=0, lambda_tilde=0
):
    """L / g_WWV on plane waves: a tensor with one index each for the incoming W+, W- and V."""
    wd, d_wd, wd_strength = _plane_wave(k_w_plus)
    w, d_w, w_strength = _plane_wave(k_w_minus)
    v, d_v, v_strength = _plane_wave(k_v)
    v_dual = contract("mnrs,crs->cmn", EPSILON, v_strength) / 2

    g1_term = contract("amn,bm,cn->abc", wd_strength, w, v) - contract("am,cn,bmn->abc", wd, v, w_strength)
    two_sided_derivative = contract("am,brn->abmnr", wd, d_w) - contract("arm,bn->abmnr", d_wd, w)
    return (
        1j * (1 + dg1) * g1_term
        + 1j * (1 + dkappa) * contract("am,bn,cmn->abc", wd, w, v_strength)
        + 1j * lambda_ / m_w**2 * contract("alm,bmn,cnl->abc", wd_strength, w_strength, v_strength)
        - g4 * contract("am,bn,cmn->abc", wd, w, d_v + d_v.swapaxes(1, 2))
        + g5 * contract("mnrs,abmnr,cs->abc", EPSILON, two_sided_derivative, v)
        + 1j * kappa_tilde * contract("am,bn,cmn->abc", wd, w, v_dual)
        + 1j * lambda_tilde / m_w**2 * contract("alm,bmn,cnl->abc", wd_strength, w_strength, v_dual)
    )


# A flavour is the positive PDG id: even for the upper member of a doublet.
def _is_quark(flavour):
    return flavour <= 6


def _isospin(flavour):
    return -0.5 if flavour % 2 else 0.5


def _charge(flavour):
    return _isospin(flavour) + (1 / 6 if _is_quark(flavour) else -1 / 2)


def _doublet(flavour):
    return (flavour, flavour + 1) if flavour % 2 else (flavour - 1, flavour)


@dataclass(frozen=True)
class _Leg:
    flavour: int
    inflow: np.ndarray  # the momentum that enters the diagram here
    spinors: np.ndarray  # (chirality, Dirac index)

    @classmethod
    def make(cls, pdg_id, momentum, incoming):
        # Without mass, u and v of one chirality differ by a phase that all diagrams share.
        _, helicity_states = np.linalg.eigh(np.tensordot(momentum[1:], PAULI, 1))
        spinors = np.zeros((2, 4), complex)
        spinors[LEFT, :2], spinors[RIGHT, 2:] = np.sqrt(2 * momentum[0]) * helicity_states.T
        return cls(abs(pdg_id), momentum if incoming else -momentum, spinors)


@dataclass(frozen=True)
class _Line:
    """A fermion line, whose arrow runs from ``start`` to ``end``."""

    end: _Leg
    start: _Leg

    def sandwich(self, matrices):
        """ψ̄ Γ ψ, with the two chirality indices first and then the Lorentz indices of Γ."""
        return np.einsum("ex,...xy,sy->es...", self.end.spinors.conj() @ GAMMA[0], matrices, self.start.spinors)


@dataclass(frozen=True)
class _Boson:
    """A boson that a fermion line has emitted, propagator included."""

    name: str
    momentum: np.ndarray
    field: np.ndarray  # (chirality, chirality, Lorentz index)


class _FeynmanRules:
    def __init__(self, m_w, gamma_w, m_z, gamma_z, g_f, couplings):
        self.m_w, self.couplings = m_w, couplings
        self.cos = m_w / m_z
        self.sin = np.sqrt(1 - self.cos**2)
        self.e = np.sqrt(4 * np.sqrt(2) * g_f) * m_w * self.sin
        w_pole = m_w * (m_w - 1j * gamma_w)
        self.poles = {"photon": 0, "Z": m_z * (m_z - 1j * gamma_z), "W+": w_pole, "W-": w_pole}

    def absorption(self, boson, before, after):
        """The vertex, as four Dirac matrices, at which flavour ``before`` absorbs a boson and becomes ``after``."""
        lower, upper = _doublet(before)
        if boson == "photon" and after == before:
            coupling = _charge(before) * IDENTITY
        elif boson == "Z" and after == before:
            coupling = (_isospin(before) * P_LEFT - _charge(before) * self.sin**2 * IDENTITY) / (self.sin * self.cos)
        elif (boson, before, after) in [("W+", lower, upper), ("W-", upper, lower)]:
            coupling = P_LEFT / (np.sqrt(2) * self.sin)
        else:
            coupling = 0 * IDENTITY
        return -1j * self.e * GAMMA @ coupling

    def emitted(self, line):
        """Every boson that a line with one vertex can emit. Its current is conserved, so k^μ k^ν terms drop out."""
        k = line.start.inflow + line.end.inflow
        bosons = []
        for name, antiparticle in [("photon", "photon"), ("Z", "Z"), ("W+", "W-"), ("W-", "W+")]:
            vertex = self.absorption(antiparticle, line.start.flavour, line.end.flavour)
            if vertex.any():
                propagator = -1j / (contract("m,m->", k, k) - self.poles[name])
                bosons.append(_Boson(name, k, propagator * line.sandwich(vertex)))
        return bosons

    def absorb_two(self, line, first, second):
        """The line absorbs two bosons in turn. Chirality indices: the line's, the first's, the second's."""
        p = line.start.inflow + first.momentum
        propagator = 1j * contract("m,mxy->xy", p, GAMMA) / contract("m,m->", p, p)
        chain = sum(
            self.absorption(second.name, between, line.end.flavour)[:, None]
            @ propagator
            @ self.absorption(first.name, line.start.flavour, between)[None, :]
            for between in _doublet(line.start.flavour)
        )
        return contract("abnm,cdm,efn->abcdef", line.sandwich(chain), first.field, second.field)

    def fuse_three(self, w_plus, w_minus, neutral):
        """Three bosons meet. Chirality indices in the order of the arguments."""
        g_wwv = -self.e if neutral.name == "photon" else -self.e * self.cos / self.sin
        anomalous = {term: self.couplings.get(name, 0) for term, name in COUPLING_NAMES[neutral.name].items()}
        vertex = triple_vertex(w_plus.momentum, w_minus.momentum, neutral.momentum, m_w=self.m_w, **anomalous)
        return 1j * g_wwv * contract("lmn,abl,cdm,efn->abcdef", vertex, w_plus.field, w_minus.field, neutral.field)


def _sum_of_diagrams(rules, lines, cc03):
    """All diagrams with these three lines, the beam positron's first. Two chirality indices for each line."""
    bosons = [rules.emitted(line) for line in lines]
    total = np.zeros((2,) * 6, complex)
    for i, j, k in permutations(range(3)):
        in_line_order = np.argsort([2 * i, 2 * i + 1, 2 * j, 2 * j + 1, 2 * k, 2 * k + 1])
        for first, second in product(bosons[j], bosons[k]):
            if not cc03 or (i == 0 and {first.name, second.name} == {"W+", "W-"}):
                total += rules.absorb_two(lines[i], first, second).transpose(in_line_order)
        for w_plus, w_minus, neutral in product(bosons[i], bosons[j], bosons[k]):
            is_vertex = (w_plus.name, w_minus.name) == ("W+", "W-") and neutral.name in ("photon", "Z")
            if is_vertex and (not cc03 or k == 0):
                total += rules.fuse_three(w_plus, w_minus, neutral).transpose(in_line_order)
    return total


def _colour_flow(lines):
    """A Kronecker delta for each line. A lepton has one colour."""
    deltas = [np.eye(3 if _is_quark(line.start.flavour) else 1) for line in lines]
    return np.einsum("ab,cd,ef->abcdef", *deltas)


def squared(pdg_ids, momenta, *, m_w, gamma_w, m_z, gamma_z, g_f, couplings=None, cc03=False):
    """|M|² in GeV⁻⁴, summed over final spins and colours, with no factor for identical particles.

    ``pdg_ids`` are the four final fermions. ``momenta`` has a row (E, px, py, pz) for the electron, the positron and
    then each of those. ``couplings`` maps any of ``COUPLINGS`` to its value; each moves alone. ``cc03`` keeps only the
    diagrams with two decaying W bosons. The keys "LR", "RL", "LL", "RR" of the result are the helicities of (e-, e+).
    """
    couplings = couplings or {}
    if unknown := sorted(set(couplings) - set(COUPLINGS)):
        raise ValueError(f"Unknown couplings {unknown}; choose from {COUPLINGS}.")
    if len(pdg_ids) != 4 or sum(pdg_id > 0 for pdg_id in pdg_ids) != 2:
        raise ValueError(f"Got {pdg_ids}; give the PDG ids of two final fermions and two final antifermions.")
    rules = _FeynmanRules(m_w, gamma_w, m_z, gamma_z, g_f, couplings)

    electron, positron, *outgoing = np.asarray(momenta, float)
    starts, ends = [_Leg.make(11, electron, incoming=True)], [_Leg.make(-11, positron, incoming=True)]
    for pdg_id, momentum in zip(pdg_ids, outgoing, strict=True):
        (ends if pdg_id > 0 else starts).append(_Leg.make(pdg_id, momentum, incoming=False))

    # Each way to join the starts to the ends is one Wick contraction, signed by its parity.
    amplitude = np.zeros((2,) * 6 + (1,) * 6, complex)
    for pairing in permutations(range(3)):
        lines = [_Line(end, starts[index]) for end, index in zip(ends, pairing, strict=True)]
        if any(line.end.flavour not in _doublet(line.start.flavour) for line in lines) or (cc03 and pairing[0] != 0):
            continue
        ends_then_starts = [0, 2, 4, *(2 * np.argsort(pairing) + 1)]
        spin = _sum_of_diagrams(rules, lines, cc03).transpose(ends_then_starts)
        colour = _colour_flow(lines).transpose(ends_then_starts)
        amplitude = amplitude + _parity(pairing) * np.multiply.outer(spin, colour)

    # A left-handed field annihilates a left-handed electron, and its adjoint a right-handed positron.
    electron_chirality, positron_chirality = {"L": LEFT, "R": RIGHT}, {"L": RIGHT, "R": LEFT}
    return {
        key: float(np.sum(np.abs(amplitude[positron_chirality[key[1]], :, :, electron_chirality[key[0]]]) ** 2))
        for key in ("LR", "RL", "LL", "RR")
    }
