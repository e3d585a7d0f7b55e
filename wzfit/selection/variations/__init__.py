"""Ways in which the data may differ from their simulation. Each acts on a block of events before the selection.

To add one, subclass ``Variation`` in a module of its own and list it in ``VARIATIONS``. ``UserVariation`` is the
subclass that users build as ``wzfit.Variation``.
"""

from __future__ import annotations

from wzfit.selection.particles import ELECTRON, MUON
from wzfit.selection.variations.base import Variation, Varied
from wzfit.selection.variations.beam_energy import BeamSmearing, CollisionEnergy
from wzfit.selection.variations.changes import change_jets, shifted
from wzfit.selection.variations.fragmentation import JetWidth, Multiplicity
from wzfit.selection.variations.hadronic_scale import EndcapHadronicScale, HadronicScale
from wzfit.selection.variations.jet_mass import JetMassScale
from wzfit.selection.variations.lepton_scale import LeptonScale
from wzfit.selection.variations.particle_scales import ParticleScale
from wzfit.selection.variations.smearing import JetSmearing, LeptonSmearing
from wzfit.selection.variations.soft_particles import SoftParticleLoss
from wzfit.selection.variations.user import UserVariation

__all__ = ["VARIATIONS", "UserVariation", "Variation", "Varied", "change_jets", "shifted"]

# The numbers are the nominal value, the step and the prior.
_ALL = (
    HadronicScale("hadronic_energy_scale", 1.0, 0.005, 0.02),
    EndcapHadronicScale("endcap_hadronic_energy_scale", 1.0, 0.005, 0.02),
    LeptonScale("electron_energy_scale", 1.0, 0.002, 0.005, flavours=(ELECTRON,)),
    LeptonScale("muon_energy_scale", 1.0, 0.002, 0.005, flavours=(MUON,)),
    LeptonScale("endcap_electron_energy_scale", 1.0, 0.002, 0.005, flavours=(ELECTRON,), endcap_only=True),
    LeptonScale("endcap_muon_energy_scale", 1.0, 0.002, 0.005, flavours=(MUON,), endcap_only=True),
    LeptonScale("lepton_energy_scale", 1.0, 0.002, None),
    JetMassScale("jet_mass_scale", 1.0, 0.03, 0.1),
    JetSmearing("jet_smearing", 0.0, 1.0, 2.0, one_sided=True),
    LeptonSmearing("electron_smearing", 0.0, 1.0, 2.0, one_sided=True, flavour=ELECTRON),
    LeptonSmearing("muon_smearing", 0.0, 1.0, 2.0, one_sided=True, flavour=MUON),
    BeamSmearing("beam_smearing", 0.0, 1.0, 2.0, one_sided=True),
    ParticleScale("charged_energy_scale", 1.0, 0.005, 0.02, kind="charged"),
    ParticleScale("neutral_energy_scale", 1.0, 0.005, 0.02, kind="neutral"),
    SoftParticleLoss("soft_particle_loss", 0.0, 0.1, 0.2, one_sided=True),
    JetWidth("jet_width", 0.0, 0.05, 0.2),
    Multiplicity("multiplicity", 0.0, 0.05, 0.2),
    CollisionEnergy("sqrt_s", 1.0, 0.001, None),
)
VARIATIONS: dict[str, Variation] = {variation.name: variation for variation in _ALL}
