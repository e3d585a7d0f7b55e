"""Finds the beams and the four hard fermions in a generator's record."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wzfit.events.kinematics import mass, mass_squared
from wzfit.selection.particles import ELECTRON, Particles

W, Z = 24, 23
W_MASS, Z_MASS = 80.4, 91.2
MIN_BOSON_MASS = 6.0  # This is in GeV. Some generators list the virtual W of a tau's or b quark's decay.
BEAM = 4  # This is the status of a beam particle in HepMC and EDM4hep.
BEAM_COPIES = (2, 3, 4)  # WHIZARD gives these statuses to a beam after its spread and beamstrahlung.
HARD, RECOILED = 23, 44  # Pythia gives these to what leaves the hardest process, and to its copy after ISR.
MIN_BEAM_COS = 0.99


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


@dataclass(frozen=True, eq=False)
class Beams:
    """The electron's and the positron's momenta, as (m, 2, 4), in the m events whose record has them.

    ``colliding`` has the machine's spread and beamstrahlung. ``nominal`` is what the record starts from, which is the
    same unless it lists the design beams first.
    """

    nominal: np.ndarray
    colliding: np.ndarray

    def __len__(self) -> int:
        return len(self.colliding)

    @property
    def energies(self) -> np.ndarray:
        """The (m, 2) energies of the colliding beams, from which ``events.energies.spread_of`` finds their spread."""
        return self.colliding[..., 0].copy()


def hard_fermions(record: Particles) -> Truth:
    """Each event's four fermions, by the first of these rules that finds four.

    1. They are the daughters of two W's or Z's.
    2. Two are the daughters of one boson, and two those of the incoming electron. MadGraph lists only the bosons that
       are near their mass shell.
    3. They have the status 23.
    4. They are the daughters of the incoming electron, as in WHIZARD's records.
    5. They are all that the record holds.
    """
    pdg, mother = record.fields["pdg"].astype(np.int32), _mothers(record)
    is_fermion = np.isin(np.abs(pdg), [*range(1, 7), *range(11, 17)])
    is_boson = np.isin(np.abs(pdg), (W, Z)) & (mass(record.momenta) > MIN_BOSON_MASS)

    def comes_from(parents: np.ndarray) -> np.ndarray:
        return is_fermion & (mother >= 0) & parents[mother]

    n_fermions, n_bosons = _n_daughters(mother, is_fermion), _n_daughters(mother, is_boson)
    is_electron, decay_product = np.abs(pdg) == ELECTRON, comes_from(is_boson)
    beside_boson = _after_recoil(comes_from(is_electron & (n_fermions == 2) & (n_bosons == 1)), record, mother)
    is_whole_record = (record.counts == 4)[record.event]
    is_whole_record &= ~np.isin(record.event, record.event[_beam_rows(record, mother)])
    rules = (
        decay_product,
        decay_product | beside_boson,
        is_fermion & (np.abs(record.get("status", 0)) == HARD),
        comes_from(is_electron & (n_fermions == 4)),
        is_fermion & is_whole_record,
    )
    boson = np.where(decay_product, mother, -1)
    truth = Truth.unknown(record.n_events)
    for chosen in rules:
        chosen = chosen & ~truth.known[record.event]
        chosen &= (np.bincount(record.event[chosen], minlength=record.n_events) == 4)[record.event]
        rows = np.flatnonzero(chosen).reshape(-1, 4)
        rows = np.take_along_axis(rows, np.argsort(boson[rows], axis=1, kind="stable"), axis=1)
        rows = _in_pairs(rows, pdg, record.momenta, is_paired=(boson[rows] >= 0).any(axis=1))
        truth.ids[record.event[rows[:, 0]]] = pdg[rows]
        truth.momenta[record.event[rows[:, 0]]] = record.momenta[rows]
    return truth


def beams_of(record: Particles) -> Beams:
    """The beams of each event whose record has them."""
    mother, status = _mothers(record), record.get("status", 0)
    nominal = colliding = _beam_rows(record, mother)
    events = record.event[nominal[:, 0]]
    is_copy = _runs_along_z(record) & np.isin(status, BEAM_COPIES)
    while True:
        is_beam = np.zeros(len(mother), dtype=bool)
        is_beam[colliding] = True
        if "mother" in record.fields:
            follows = (mother >= 0) & is_beam[mother]
        else:
            follows = np.isin(record.position, (2, 3)) & (status == BEAM)
        # Spread and beamstrahlung turn the beams into two new ones. Initial-state radiation adds photons to those.
        copies = _first_pairs(record, follows & is_copy)[events]
        are_alone = np.bincount(record.event[follows], minlength=record.n_events)[events] == 2
        moves = are_alone & (copies > colliding).all(axis=1)
        if not moves.any():
            return Beams(record.momenta[nominal], record.momenta[colliding])
        colliding = np.where(moves[:, None], copies, colliding)


def _mothers(record: Particles) -> np.ndarray:
    """The row of each particle's mother, or −1."""
    position = record.get("mother", -1).astype(int)
    is_listed = (position >= 0) & (position < record.counts[record.event])
    return np.where(is_listed, record.starts[record.event] + position, -1)


def _n_daughters(mother: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """How many of the ``counted`` particles are daughters of each particle."""
    return np.bincount(mother[counted & (mother >= 0)], minlength=len(mother))


def _after_recoil(chosen: np.ndarray, record: Particles, mother: np.ndarray) -> np.ndarray:
    """Move the mask to Pythia's copies that have recoiled against ISR, as a boson's decay products have."""
    pdg, chosen = record.fields["pdg"], chosen.copy()
    is_later = (mother >= 0) & (mother < np.arange(len(mother)))
    copies = np.flatnonzero((np.abs(record.get("status", 0)) == RECOILED) & is_later & (pdg == pdg[mother]))
    while len(moved := copies[chosen[mother[copies]]]):
        chosen[mother[moved]], chosen[moved] = False, True
    return chosen


def _in_pairs(rows: np.ndarray, pdg: np.ndarray, momenta: np.ndarray, is_paired: np.ndarray) -> np.ndarray:
    """Order each four rows as ``Truth`` does, and drop the fours that no two bosons can give.

    Where the record lists a boson, the rows come ``is_paired`` as neighbours. Otherwise u ū d d̄ and its like count as
    W pairs, which are by far their main source. A W pair that would need CKM mixing, as in u ū s s̄, is preferred to
    two Z's only if its fermions are neighbours, or if the masses say so.
    """
    orders = np.array([(0, 1, 2, 3), (0, 2, 1, 3), (0, 3, 1, 2)])
    pairs = rows[:, orders].reshape(-1, 3, 2, 2)  # The axes are the event, the pairing, the pair and the particle.
    pairs = np.take_along_axis(pairs, np.argsort(-pdg[pairs], axis=-1), axis=-1)
    fermion, anti = pdg[pairs[..., 0]], -pdg[pairs[..., 1]]
    charge = anti % 2 - fermion % 2  # The down-type fermions have the odd ids.
    is_doublet = (fermion + 1) // 2 == (anti + 1) // 2
    is_decay = np.where(charge == 0, fermion == anti, is_doublet | ((fermion < 10) & (anti < 10)))
    allowed = (is_decay & (fermion > 0) & (anti > 0)).all(axis=-1) & (charge.sum(axis=-1) == 0)

    is_w, as_listed = charge[..., 0] != 0, np.arange(3) == 0
    masses = np.sqrt(np.abs(mass_squared(momenta[pairs].sum(axis=3))))
    distance = np.log1p((masses - np.where(is_w, W_MASS, Z_MASS)[..., None]) ** 2).sum(axis=-1)  # This is −ln BW.
    likely_w = is_w & (is_doublet.all(axis=-1) | as_listed)
    has_w = (allowed & is_w).any(axis=1, keepdims=True)
    # The first of these criteria that tells two pairings apart decides, and a tie goes to the neighbours.
    criteria = ~allowed, ~(is_paired[:, None] & as_listed), ~likely_w, np.where(has_w, distance, 0.0)
    best = np.arange(len(rows)), np.lexsort(criteria[::-1], axis=1)[:, 0]
    ordered = np.where((charge[best][:, 0] > 0)[:, None, None], pairs[best][:, ::-1], pairs[best])
    return ordered.reshape(-1, 4)[allowed[best]]


def _beam_rows(record: Particles, mother: np.ndarray) -> np.ndarray:
    """The (m, 2) rows of the first electron and positron along z that are marked as beams.

    The marks are, in this order: the status 4; being the record's first two particles; having no mother, but a
    daughter or the status of an incoming particle.
    """
    status, along_z = record.get("status", 0), _runs_along_z(record)
    goes_on = (_n_daughters(mother, np.ones(len(mother), dtype=bool)) > 0) | np.isin(status, (-1, 3, 21))
    rows = np.full((record.n_events, 2), -1)
    for marked in status == BEAM, record.position < 2, (mother < 0) & goes_on:
        missing = (rows < 0).any(axis=1)
        rows[missing] = _first_pairs(record, marked & along_z)[missing]
    rows = rows[(rows >= 0).all(axis=1)]
    return rows[record.momenta[rows, 3].prod(axis=1) < 0]


def _first_pairs(record: Particles, marked: np.ndarray) -> np.ndarray:
    """The (n_events, 2) rows of each event's first ``marked`` electron and positron, with −1 where there is none."""
    rows = np.full((record.n_events, 2), -1)
    for column, pdg in enumerate((ELECTRON, -ELECTRON)):
        candidates = np.flatnonzero(marked & (record.fields["pdg"] == pdg))
        events, first = np.unique(record.event[candidates], return_index=True)
        rows[events, column] = candidates[first]
    return rows


def _runs_along_z(record: Particles) -> np.ndarray:
    return np.abs(record.momenta[:, 3]) > MIN_BEAM_COS * record.momenta[:, 0]
