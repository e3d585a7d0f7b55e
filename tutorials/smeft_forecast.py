"""Forecast the 13 Warsaw coefficients for FCC-ee and for a polarised ILC.

To be quick, this uses the five angles and the three W-pair diagrams without radiation, and lets μ⁻ν̄jj stand for all
four channels with an electron or a muon. Leave out `quick` for the full calculation.
"""

import numpy as np

import wzfit
from wzfit.physics.smeft import WARSAW
from wzfit.statistics.prior import Prior

quick = {"variables": "angles", "diagrams": "CC03", "isr": False, "tree_level": True}
model = wzfit.Model("mu- vm~ j j", 240.0, coupling_order="linear", **quick)
CHANNELS, EFFICIENCY, PER_ATTOBARN = 4, 0.65, 1e6


def run(attobarns, **options):
    return wzfit.Sample(model.changed(**options), luminosity=CHANNELS * EFFICIENCY * attobarns * PER_ATTOBARN)


machines = {
    "FCC-ee": [run(10.0), run(3.0, sqrt_s=365.0)],
    "ILC": [
        run(0.9, sqrt_s=250.0, polarisation_electron=-0.8, polarisation_positron=0.3),
        run(0.9, sqrt_s=250.0, polarisation_electron=0.8, polarisation_positron=-0.3),
    ],
}

# W pairs alone leave some directions flat. The forecast names them, and gives the errors of the others.
print(wzfit.forecast(machines["FCC-ee"], WARSAW, n_points=1000))

# Other measurements close them. This prior is only an illustration: put the matrix of a Z-pole fit here.
known = ["C_HD", "C_Hl1", "C_Hl3", "C_He", "C_Hq1", "C_Hq3", "C_Hu", "C_Hd"]
prior = Prior(dict.fromkeys(known, 0.0), covariance=0.01**2 * np.eye(len(known)))
errors = {name: wzfit.forecast(runs, WARSAW, prior=prior, n_points=1000).errors for name, runs in machines.items()}
print(f"\n{'with the prior, TeV⁻²':22}", *(f"{name:>8}" for name in errors))
for coefficient in WARSAW:
    print(f"{coefficient:22}", *(f"{own[coefficient]:8.4f}" for own in errors.values()))
