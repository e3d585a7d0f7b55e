"""From a Delphes file to M_W in all channels, with a simulation. delphes_to_mass.toml says the same to the command.

The data are 60 pb⁻¹ of W pairs, ZZ and quark pairs at 240 GeV, made with M_W = 80.658 GeV. The second fit spoils
their calibration, and finds that out from the same events.
"""

from pathlib import Path

import uproot

import wzfit

here = Path(__file__).parent
simulated = here.parent / "tests/data/detector"

simulation = [
    wzfit.Simulation(simulated / "ww_240.root", cross_section=16.36, truth={"m_w": 80.358, "gamma_w": 2.0843}),
    wzfit.Simulation(simulated / "qq_240.root", cross_section=52.15, name="qq", uncertainty=0.05),
    wzfit.Simulation(simulated / "zz_240.root", cross_section=1.362, name="ZZ"),
]
sample = wzfit.Sample(
    here / "data/delphes_240.root",
    sqrt_s=240,
    luminosity=60,
    simulation=simulation,
    learned="learned.json",  # written by the first run, and reused by later ones
    tree_level=True,  # these data come from Pythia; leave this out for real ones
)

result = wzfit.fit(sample)
print(result)
wzfit.report(result, "delphes_to_mass.html", overwrite=True)

# Now let the detector measure all jets and photons 0.5% too high, and do not tell the simulation.
with uproot.open(here / "data/delphes_240.root") as file:
    branches = file["Delphes"].arrays(how=dict)
for name in branches:
    if name.startswith(("Jet", "Photon")) and name.endswith((".PT", ".Mass", ".E")):
        branches[name] = 1.005 * branches[name]
spoiled = wzfit.Sample(branches, sqrt_s=240, luminosity=60, learned="learned.json")

recovered = wzfit.fit(spoiled)
for name in "hadronic_energy_scale", "m_w":
    print(f"{name}: {result.parameters[name].value:.4f} before, and now {recovered.parameters[name]}")
print("With the simulation taken as exact:", wzfit.fit(spoiled, self_calibration=False).status)
