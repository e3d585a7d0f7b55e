"""Fit M_W and Γ_W to the rates and shapes at two energies near the W-pair threshold."""

import zfit

import wzfit

zfit.settings.set_seed(1)
m_w = zfit.Parameter("m_w", 80.35, 79.0, 82.0)
gamma_w = zfit.Parameter("gamma_w", 2.09, 1.0, 4.0)
luminosities = {157.5: 10_000.0, 162.5: 5_000.0}  # pb⁻¹ at each √s

# With a luminosity, the yield of a PDF is luminosity × σ(M_W, Γ_W).
pdfs = [
    wzfit.FourFermionPDF(
        wzfit.space("1a", sqrt_s),
        "mu- vm~ j j",
        sqrt_s,
        m_w,
        gamma_w,
        luminosity=luminosity,
        diagrams="CC03",
        accuracy=0.25,
    )
    for sqrt_s, luminosity in luminosities.items()
]
print(
    "Expected:",
    wzfit.forecast(pdfs, ["m_w", "gamma_w"], luminosity=list(luminosities.values()), use_rate=True, n_points=2000),
)

data = [pdf.sample() for pdf in pdfs]
result = zfit.minimize.Minuit().minimize(zfit.loss.ExtendedUnbinnedNLL(pdfs, data))
result.hesse()
print(result.params)
