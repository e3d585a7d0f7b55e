"""Which final state four PDG ids are, and in which order."""

from __future__ import annotations

import itertools

from wzfit.physics.final_state import JET, FinalState, is_quark, partner, w_order

Order = tuple[int, ...]


def classify(ids: tuple[int, ...], from_w: bool) -> tuple[FinalState, Order] | None:
    """The final state with a unit CKM matrix, and where its particles are in ``ids``; None if e⁻e⁺ cannot give it.

    u ū s s̄ is a neutral-current state, unless ``from_w`` says that it is two Cabibbo-suppressed W decays.
    """
    state = _final_state(ids)
    if state is None or (from_w and state.w_order is None):
        state = _final_state(_diagonal(ids)) or state
    if state is None:
        return None
    order = state.w_order or _neutral_order(state.particles)
    return FinalState(tuple(state.particles[i] for i in order)), order


def match(present: FinalState, wanted: FinalState) -> Order | None:
    """Where the particles of ``wanted`` are in ``present``; None if that is another final state."""
    for order in itertools.permutations(range(4)):
        for flavours in wanted.flavours:
            pairs = zip((present.particles[i] for i in order), flavours, strict=True)
            if all(have == want or (have == JET and is_quark(want)) for have, want in pairs):
                return order
    return None


def pairs(ids: tuple[int, ...]) -> Order:
    """Positions of (fermion, antifermion) of one colour singlet, then of the other."""
    return w_order(ids) or _neutral_order(ids)


def _final_state(ids: tuple[int, ...]) -> FinalState | None:
    if not all(abs(pdg) <= 5 or 11 <= abs(pdg) <= 16 for pdg in ids):
        return None
    try:
        return FinalState(ids)
    except ValueError:
        return None


def _diagonal(ids: tuple[int, ...]) -> tuple[int, ...]:
    """Give each W's down-type quark the generation of its up-type quark."""
    result = list(ids)
    for up in (pdg for pdg in ids if abs(pdg) in (2, 4)):
        downs = [i for i, pdg in enumerate(ids) if abs(pdg) in (1, 3, 5) and pdg * up < 0]
        if len(downs) == 1:
            result[downs[0]] = -partner(up) if up > 0 else partner(up)
    return tuple(result)


def _neutral_order(ids: tuple[int, ...]) -> Order:
    """(f, f̄, f′, f̄′), leptons first."""
    by_flavour = sorted(range(4), key=lambda i: (is_quark(ids[i]), abs(ids[i])))
    fermions, antifermions = ([i for i in by_flavour if sign * ids[i] > 0] for sign in (1, -1))
    return fermions[0], antifermions[0], fermions[1], antifermions[1]
