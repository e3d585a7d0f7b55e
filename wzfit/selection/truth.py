"""The beams and the four hard fermions, from a generator's record."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wzfit.events.kinematics import mass
from wzfit.selection.particles import ELECTRON, Particles

W, Z = 24, 23
MIN_BOSON_MASS = 6.0  # GeV; some generators list the virtual W of a tau's or b quark's decay
HARD = 23  # Pythia's status for what leaves the hardest process


@dataclass(frozen=True, eq=False)
class Truth:
    """The hard fermions of n events, after initial-state radiation and before their own.

    ``ids`` is (n, 4) and ``momenta`` (n, 4, 4), as (E, px, py, pz) with the masses that the generator gave them. The
    order is fermion, antifermion of the W⁻, then of the W⁺, or likewise of two Z's. An event without four such
    fermions has zeros and NaN.
    """

    ids: np.ndarray
    momenta: np.ndarray

    @classmethod
    def unknown(cls, n: int) -> Truth:
        return cls(np.zeros((n, 4), dtype=np.int32), np.full((n, 4, 4), np.nan))

    @property
    def known(self) -> np.ndarray:
        """Which events have their four fermions."""
        return self.ids[:, 0] != 0

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: np.ndarray | slice) -> Truth:
        return Truth(self.ids[rows], self.momenta[rows])


def hard_fermions(record: Particles) -> Truth:
    """Each event's four fermions, by the first of these rules that finds four.

    They are the daughters of two W's or Z's; those of status 23; the daughters of one incoming electron, as in
    WHIZARD's records; or all that the record holds.
    """
    pdg = record.fields["pdg"].astype(np.int32)
    fermion = np.isin(np.abs(pdg), [*range(1, 7), *range(11, 17)])
    mother = record.get("mother", -1).astype(int)
    has_mother = (mother >= 0) & (mother < record.counts[record.event])
    mother = np.where(has_mother, record.starts[record.event] + mother, 0)
    is_boson = np.isin(np.abs(pdg), (W, Z)) & (mass(record.momenta) > MIN_BOSON_MASS)
    has_four = (np.abs(pdg) == ELECTRON) & (np.bincount(mother[fermion & has_mother], minlength=len(pdg)) == 4)
    rules = (
        (has_mother & is_boson[mother], mother),
        (np.abs(record.get("status", 0)) == HARD, record.event),
        (has_mother & has_four[mother], record.event),
        (((record.counts == 4) & ~_starts_with_beams(record))[record.event], record.event),
    )
    truth = Truth.unknown(record.n_events)
    for chosen, group in rules:
        chosen = chosen & fermion & ~truth.known[record.event]
        chosen &= (np.bincount(record.event[chosen], minlength=record.n_events) == 4)[record.event]
        rows = np.flatnonzero(chosen).reshape(-1, 4)
        rows = _in_pairs(np.take_along_axis(rows, np.argsort(group[rows], axis=1, kind="stable"), axis=1), pdg)
        truth.ids[record.event[rows[:, 0]]] = pdg[rows]
        truth.momenta[record.event[rows[:, 0]]] = record.momenta[rows]
    return truth


def _in_pairs(rows: np.ndarray, pdg: np.ndarray) -> np.ndarray:
    """Order each four rows as ``Truth`` does. Neighbours are paired if they can be; fours that cannot are dropped."""
    result, done = rows.copy(), np.zeros(len(rows), dtype=bool)
    for order in (0, 1, 2, 3), (0, 2, 1, 3), (0, 3, 1, 2):
        pairs = rows[:, order].reshape(-1, 2, 2)
        pairs = np.take_along_axis(pairs, np.argsort(-pdg[pairs], axis=2), axis=2)
        fermion, anti = pdg[pairs[..., 0]], -pdg[pairs[..., 1]]
        charge = anti % 2 - fermion % 2  # the down-type fermions have the odd ids
        same_family = np.where(fermion > 10, (fermion + 1) // 2 == (anti + 1) // 2, anti < 10)
        allowed = (fermion > 0) & (anti > 0) & np.where(charge == 0, fermion == anti, same_family)
        new = ~done & allowed.all(axis=1) & (charge.sum(axis=1) == 0)
        pairs = np.where((charge[:, 0] > 0)[:, None, None], pairs[:, ::-1], pairs)
        result[new] = pairs[new].reshape(-1, 4)
        done |= new
    return result[done]


def beams_of(record: Particles) -> np.ndarray:
    """The electron's and the positron's momentum, as (m, 2, 4), for the m events whose record starts with them."""
    momenta, electron_first = record.padded(record.momenta, 2), record.padded(record.fields["pdg"], 1) > 0
    return np.where(electron_first[..., None], momenta, momenta[:, ::-1])[_starts_with_beams(record)]


def _starts_with_beams(record: Particles) -> np.ndarray:
    ids, momenta = record.padded(record.fields["pdg"], 2), record.padded(record.momenta, 2)
    along_z = (np.abs(momenta[..., 3]) > 0.998 * momenta[..., 0]).all(axis=1)
    return (np.abs(ids[:, 0]) == ELECTRON) & (ids.sum(axis=1) == 0) & along_z
