"""Names of the couplings, and what each does to the vertices. Those that move a fermion's vertex are in ``smeft.py``.

The WWγ and WWZ vertex is that of Hagiwara, Peccei, Zeppenfeld and Hikasa, Nucl. Phys. B282 (1987) 253; docs/physics.md
has the Lagrangian. Every named coupling is linear in those of the vertex.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from wzfit.backend.arrays import Array
from wzfit.physics.electroweak import Electroweak
from wzfit.physics.smeft import PER_TEV2, SMEFT_NAMES, WARSAW, Vertex, unit_shifts

Direction = Callable[[Electroweak], Vertex]  # the vertex for one unit of a named coupling

STANDARD_VERTEX: Vertex = {(term, boson): 1 for term in ("g1", "kappa") for boson in ("gamma", "z")}


def _alone(term: str, boson: str) -> Direction:
    return lambda ew: {(term, boson): 1}


def _gauge_related(ew: Electroweak, dg1z: Array = None, dkappa_gamma: Array = None) -> Vertex:
    """Δκ_Z = Δg1z - tan²θ Δκ_γ."""
    if dkappa_gamma is None:
        return {("g1", "z"): dg1z, ("kappa", "z"): dg1z}
    vertex = {("kappa", "gamma"): dkappa_gamma, ("kappa", "z"): -ew.tan2 * dkappa_gamma}
    if dg1z is not None:
        vertex |= {("g1", "z"): dg1z, ("kappa", "z"): dg1z - ew.tan2 * dkappa_gamma}
    return vertex


def _lambdas(value: Array) -> Vertex:
    return {("lambda", "gamma"): value, ("lambda", "z"): value}


_FREE: dict[str, Direction] = {"dg1z": _alone("g1", "z")} | {
    f"{'dkappa' if term == 'kappa' else term}_{boson}": _alone(term, boson)
    for term in ("kappa", "lambda", "g4", "g5", "kappa_tilde", "lambda_tilde")
    for boson in ("gamma", "z")
}
_LEP: dict[str, Direction] = {
    "dg1z": lambda ew: _gauge_related(ew, dg1z=1),
    "dkappa_gamma": lambda ew: _gauge_related(ew, dkappa_gamma=1),
    "lambda_gamma": lambda ew: _lambdas(1),
}
_ALPHAS: dict[str, Direction] = {
    "alpha_wphi": lambda ew: _gauge_related(ew, dg1z=1 / ew.cos2, dkappa_gamma=1),
    "alpha_w": lambda ew: _lambdas(1),
    "alpha_bphi": lambda ew: _gauge_related(ew, dkappa_gamma=1),
}
_DIMENSION_SIX: dict[str, Direction] = {  # c/Λ² in TeV⁻², with the signs of Degrande et al., arXiv:1205.4231
    "cWWW": lambda ew: _lambdas(1.5 * PER_TEV2 * ew.g2 * ew.m_w**2),
    "cW": lambda ew: _gauge_related(ew, dg1z=PER_TEV2 * ew.m_z**2 / 2, dkappa_gamma=PER_TEV2 * ew.m_w**2 / 2),
    "cB": lambda ew: _gauge_related(ew, dkappa_gamma=PER_TEV2 * ew.m_w**2 / 2),
}
_DERIVED_IN_LEP = {"dkappa_z": "dg1z and dkappa_gamma", "lambda_z": "lambda_gamma"}
_STANDARD_NAMES = {*_LEP, *_DERIVED_IN_LEP}

SCHEMES = ("lep", "free")
ORDERS = ("quadratic", "linear")
COUPLING_NAMES = (*_FREE, *_ALPHAS, *_DIMENSION_SIX, *SMEFT_NAMES)
CP_ODD = tuple(name for name in COUPLING_NAMES if name.startswith("g4") or "tilde" in name)


def unit_vertex(name: str, scheme: str, ew: Electroweak) -> Vertex:
    """What one unit of a named coupling adds to the vertices."""
    if name in SMEFT_NAMES:
        return unit_shifts(name, ew)
    return (_FREE | _ALPHAS | _DIMENSION_SIX | (_LEP if scheme == "lep" else {}))[name](ew)


def vertex_of(values: Mapping[str, Array], scheme: str, ew: Electroweak) -> Vertex:
    """What the named couplings together add to the vertices."""
    vertex: dict[tuple[str, str], Array] = {}
    for name, value in values.items():
        for key, coefficient in unit_vertex(name, scheme, ew).items():
            vertex[key] = vertex.get(key, 0) + value * coefficient
    return vertex


def check_couplings(names: Iterable[str], scheme: str) -> None:
    """Refuse unknown names, and two names for the same thing."""
    if scheme not in SCHEMES:
        raise ValueError(f"Unknown coupling_scheme {scheme!r}: use 'lep' or 'free'.")
    names = list(names)
    for name in names:
        if name not in COUPLING_NAMES:
            raise ValueError(f"Unknown coupling {name!r}. The couplings are: {', '.join(COUPLING_NAMES)}.")
        if scheme == "lep" and name in _DERIVED_IN_LEP:
            raise ValueError(
                f"{name} would be defined twice: coupling_scheme='lep' derives it from {_DERIVED_IN_LEP[name]}. "
                "Leave it out, or pass coupling_scheme='free' to move each coupling alone."
            )
    families = _STANDARD_NAMES, _ALPHAS, _DIMENSION_SIX, WARSAW
    used = [found for family in families if (found := [name for name in names if name in family])]
    if len(used) > 1:
        raise ValueError(
            f"{used[0][0]} and {used[1][0]} belong to two parametrisations of the same couplings, which would be "
            "defined twice. Keep to one: dg1z, dkappa_*, lambda_*; or alpha_wphi, alpha_w, alpha_bphi; or cWWW, cW, "
            "cB; or the Warsaw coefficients C_*."
        )
