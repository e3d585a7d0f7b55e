"""The one description of an event that every kind of source is brought to."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wzfit.selection.particle_flow import durham_jets, isolate, visible
from wzfit.selection.particles import ELECTRON, MUON, Particles, cos_between

DRESSING_ANGLE = 0.1


@dataclass(frozen=True, eq=False)
class Objects:
    """Isolated ``leptons`` (dressed), the other isolated ``photons``, the rest as ``two_jets``, and everything as
    ``four_jets``. Each is ordered by energy. An event with fewer particles than jets has no jets."""

    leptons: Particles
    photons: Particles
    two_jets: Particles
    four_jets: Particles

    def __getitem__(self, mask: np.ndarray) -> Objects:
        """The events where ``mask`` is true."""
        return Objects(*(part.of_events(mask) for part in (self.leptons, self.photons, self.two_jets, self.four_jets)))

    @cached_property
    def visible(self) -> np.ndarray:
        """The total four-momentum."""
        only_four = (self.two_jets.counts == 0) & (self.four_jets.counts > 0)
        parts = self.leptons.total() + self.photons.total() + self.two_jets.total()
        return np.where(only_four[:, None], self.four_jets.total(), parts)


def objects_of(collections: dict[str, Particles]) -> Objects:
    """From the collections of a ``Layout``, by role."""
    if "two_jets" in collections:
        leptons, photons = _listed(collections)
        two_jets, four_jets = collections["two_jets"], collections["four_jets"]
        for jets, n in (two_jets, 2), (four_jets, 4):
            if not np.isin(jets.counts, (0, n)).all():
                raise ValueError(
                    f"the collection of exactly {n} jets has {np.setdiff1d(jets.counts, (0, n))[0]} in some events. "
                    "Give inclusive jets in the role 'jets'."
                )
    else:
        if "jets" in collections:
            (leptons, photons), rest = _listed(collections), collections["jets"]
        else:
            leptons, photons, rest = isolate(collections.get("particles") or visible(collections["truth"]))
        everything = Particles.joined([leptons, photons, rest])
        known = {name: values for name, values in everything.fields.items() if name in rest.fields}
        everything = Particles(everything.n_events, everything.event, everything.momenta, known)
        two_jets, four_jets = durham_jets(rest, 2), durham_jets(everything, 4)
    leptons, photons = _dressed(leptons, photons)
    return Objects(leptons.by_energy(), photons.by_energy(), two_jets.by_energy(), four_jets.by_energy())


def _listed(collections: dict[str, Particles]) -> tuple[Particles, Particles]:
    """The leptons and photons of a source that has isolated them itself."""
    none = Particles.none(next(iter(collections.values())).n_events)
    flavours = {"electrons": ELECTRON, "muons": MUON}
    leptons = [collections.get(role, none).with_fields(pdg=pdg, tracks=1) for role, pdg in flavours.items()]
    return Particles.joined(leptons), collections.get("photons", none)


def _dressed(leptons: Particles, photons: Particles) -> tuple[Particles, Particles]:
    """Each photon within ``DRESSING_ANGLE`` of a lepton joins the nearest one. Also returns the other photons."""
    photon, lepton = photons.pairs_with(leptons)
    cos = cos_between(photons.momenta[photon], leptons.momenta[lepton])
    close = np.flatnonzero(cos > np.cos(DRESSING_ANGLE))
    close = close[np.argsort(-cos[close])]
    taken, nearest = np.unique(photon[close], return_index=True)
    momenta = leptons.momenta.copy()
    np.add.at(momenta, lepton[close[nearest]], photons.momenta[taken])
    others = np.setdiff1d(np.arange(len(photons.event)), taken)
    return Particles(leptons.n_events, leptons.event, momenta, leptons.fields), photons[others]
