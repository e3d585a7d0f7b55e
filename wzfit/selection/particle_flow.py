"""Isolated leptons and photons, and Durham jets, from particle-flow objects or generated particles."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np

from wzfit.events.kinematics import dot, momentum
from wzfit.events.raw import import_extra
from wzfit.selection.particles import ELECTRON, MUON, PHOTON, Particles, cos_theta, directions, ratio, transverse

NEUTRINOS = (12, 14, 16)
MAX_COS = 0.995  # of the ideal detector that sees generated particles
SOFT_ENERGY = 1.0  # GeV; a particle below it is soft
CHARGE_EXPONENT = 0.5  # the κ of the jet charge Σ q|p|^κ / Σ |p|^κ, of Field and Feynman
JET_PAIRS = np.array([(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)])
BETWEEN = (0.2, 0.8)  # the part of the angle between two jets that lies outside their cores


@dataclass(frozen=True)
class Isolation:
    """A particle above ``min_energy`` and within ``max_eta`` is isolated if the transverse momenta above
    ``min_pt`` within ΔR < ``cone`` of it add up to less than ``max_ratio`` times its own, as in Delphes."""

    cone: float
    max_ratio: float
    max_eta: float
    min_energy: float = 2.0
    min_pt: float = 0.5

    def passes(self, particles: Particles, candidate: np.ndarray, counted: np.ndarray) -> np.ndarray:
        """Which of the ``candidate`` particles are isolated from the ``counted`` ones."""
        p = particles.momenta
        pt, eta, phi = transverse(p), np.arctanh(cos_theta(p) * (1 - 1e-12)), np.arctan2(p[:, 2], p[:, 1])
        rows = np.flatnonzero(candidate & (p[:, 0] > self.min_energy) & (np.abs(eta) < self.max_eta))
        own, other = particles[rows].pairs_with(particles)
        centre = rows[own]
        distance = np.hypot(eta[centre] - eta[other], (phi[centre] - phi[other] + np.pi) % (2 * np.pi) - np.pi)
        inside = (distance < self.cone) & counted[other] & (pt[other] > self.min_pt) & (other != centre)
        isolated = np.zeros(len(p), dtype=bool)
        isolated[rows] = np.bincount(own, pt[other] * inside, len(rows)) < self.max_ratio * pt[rows]
        return isolated


LEPTON_ISOLATION = Isolation(cone=0.3, max_ratio=0.15, max_eta=2.56)
PHOTON_ISOLATION = Isolation(cone=0.5, max_ratio=0.1, max_eta=3.0)


def visible(record: Particles) -> Particles:
    """What an ideal detector sees of a generator's record."""
    from particle import PDGID

    pdg = record.fields["pdg"]
    seen = (record.fields["status"] == 1) & ~np.isin(np.abs(pdg), NEUTRINOS)
    particles = record[seen & (np.abs(cos_theta(record.momenta)) < MAX_COS)]
    kinds, kind = np.unique(particles.fields["pdg"], return_inverse=True)
    return particles.with_fields(charge=np.array([PDGID(int(i)).charge or 0 for i in kinds], dtype=float)[kind])


def isolate(particles: Particles) -> tuple[Particles, Particles, Particles]:
    """The isolated electrons and muons, the isolated photons, and the rest.

    A lepton's own radiation does not count against it, nor the lepton against that radiation.
    """
    kind, charged = np.abs(particles.fields["pdg"]), particles.fields["charge"] != 0
    particles = particles.with_fields(tracks=charged.astype(float), pdg=kind)
    leptons = LEPTON_ISOLATION.passes(particles, np.isin(kind, (ELECTRON, MUON)) & charged, kind != PHOTON)
    photons = PHOTON_ISOLATION.passes(particles, kind == PHOTON, ~leptons)
    return particles[leptons], particles[photons], particles[~leptons & ~photons]


def durham_jets(particles: Particles, n_jets: int) -> Particles:
    """Cluster exactly ``n_jets`` Durham jets in the E scheme, or none for an event with fewer particles.

    Each jet has the sum of its particles' ``tracks`` and ``charge``, and its event's ``y23`` and ``y45``. If the inputs
    are single particles, they say whether they are ``in_lepton``, and each jet gets the fields of ``_constituents``
    too. Four such jets also get those of ``_particle_flow``.
    """
    ak, fastjet = import_extra("awkward"), import_extra("fastjet")
    enough = particles.counts >= n_jets
    if not enough.any():
        return Particles.none(particles.n_events)
    particles = particles[enough[particles.event]]
    inputs = ak.zip(dict(zip(("E", "px", "py", "pz"), np.ascontiguousarray(particles.momenta.T), strict=True)))
    fastjet._swig.ClusterSequence.set_fastjet_banner_stream(None)  # it would land in the JSON on standard output
    durham = fastjet._swig.JetDefinition(fastjet.ee_kt_algorithm)  # the package's own cannot do without a radius
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "dcut and exclusive jets")  # it does not know that Durham is a kT algorithm
        sequence = fastjet.ClusterSequence(ak.unflatten(inputs, particles.counts[enough]), durham)
        members = ak.flatten(sequence.exclusive_jets_constituent_index(n_jets))
        merges = {f"y{n}{n + 1}": np.repeat(ak.to_numpy(sequence.exclusive_ymerge(n)), n_jets) for n in (2, 4)}
    event, sizes = np.repeat(np.flatnonzero(enough), n_jets), ak.to_numpy(ak.num(members))
    rows = np.repeat(particles.starts[event], sizes) + ak.to_numpy(ak.flatten(members))

    def summed(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values[rows], np.cumsum(sizes) - sizes)

    sums = {name: summed(particles.fields[name]) for name in ("tracks", "charge") if name in particles.fields}
    jets = Particles(particles.n_events, event, summed(particles.momenta), sums | merges)
    if "in_lepton" not in particles.fields:
        return jets
    jets = jets.with_fields(**{name: summed(values) for name, values in _constituents(particles).items()})
    return jets.with_fields(**_particle_flow(particles, jets)) if n_jets == 4 else jets


def charge_weights(p: np.ndarray) -> np.ndarray:
    """The weight of each track in its jet's charge."""
    return momentum(p) ** CHARGE_EXPONENT


def _constituents(particles: Particles) -> dict[str, np.ndarray]:
    """Each particle's part in the sums that let a jet be varied, or given a charge, without clustering it again.

    ``charged``, ``neutral`` and ``soft`` are four-momenta, which leave out the isolated leptons and their photons.
    The jet charge is ``weighted_charge`` over ``charge_weight``.
    """
    p, charge, hadronic = particles.momenta, particles.fields["charge"], particles.fields["in_lepton"] == 0
    is_track, is_soft = charge != 0, hadronic & (p[:, 0] < SOFT_ENERGY)
    weight = np.where(is_track, charge_weights(p), 0)
    return {
        "charged": np.where((hadronic & is_track)[:, None], p, 0),
        "neutral": np.where((hadronic & ~is_track)[:, None], p, 0),
        "soft": np.where(is_soft[:, None], p, 0),
        "soft_tracks": (is_soft & is_track).astype(float),
        "weighted_charge": charge * weight,
        "charge_weight": weight,
    }


def _particle_flow(particles: Particles, jets: Particles) -> dict[str, np.ndarray]:
    """Count the particles between each two of four jets, as the LEP experiments did to measure colour reconnection.

    A particle belongs to the pair of jets that are nearest to it in angle. It counts if its projection on their plane
    lies in the ``BETWEEN`` part of their opening angle.

    Each jet gets a ``label`` from 0 to 3, which stays when the jets are reordered, and its event's counts for the six
    ``JET_PAIRS`` of labels: ``between`` of all particles, and ``soft_between`` of the soft ones.
    """
    p, event = particles.momenta, particles.event
    axes = jets.padded(directions(jets.momenta), 4)
    first, second = JET_PAIRS.T
    cos = dot(directions(p)[:, None], axes[event])
    pair, rows = (cos[:, first] + cos[:, second]).argmax(axis=1), np.arange(len(event))
    opening = np.arccos(dot(axes[:, first], axes[:, second]).clip(-1, 1))[event, pair]
    along = cos[rows, first[pair]]
    across = ratio(cos[rows, second[pair]] - np.cos(opening) * along, np.sin(opening))
    angle = ratio(np.arctan2(across, along), opening)
    counted = (angle > BETWEEN[0]) & (angle < BETWEEN[1])

    def counts(chosen: np.ndarray) -> np.ndarray:
        found = np.bincount((6 * event + pair)[chosen], minlength=6 * jets.n_events)
        return found.astype(np.int16).reshape(-1, 6)[jets.event]

    soft = counted & (p[:, 0] < SOFT_ENERGY)
    return {"label": jets.position, "between": counts(counted), "soft_between": counts(soft)}
