"""Add wzfit to a zfit analysis: cuts, a background, another observable and a constraint."""

import zfit

import wzfit

zfit.settings.set_seed(1)
obs = wzfit.space("1a", sqrt_s=190.0, cos_l=(-0.95, 0.95), cos_j=(-0.95, 0.95), E_l=(20, 95))
m_w = zfit.Parameter("m_w", 80.35, 78.0, 83.0)
ww = wzfit.FourFermionPDF(obs, "mu- vm~ j j", 190.0, m_w, diagrams="CC03", tree_level=True, accuracy=0.25)
flat = zfit.pdf.ProductPDF(
    [zfit.pdf.Uniform(*obs.with_obs(name).v1.limits, obs=obs.with_obs(name)) for name in obs.obs]
)

# The analysis already has a classifier, with a shape for signal and one for background.
score = zfit.Space("score", -5, 5)
signal = zfit.pdf.ProductPDF([ww, zfit.pdf.Gauss(1.0, 1.0, obs=score)])
background = zfit.pdf.ProductPDF([flat, zfit.pdf.Gauss(-1.0, 1.0, obs=score)])
purity = zfit.Parameter("purity", 0.9, 0, 1)
model = zfit.pdf.SumPDF([signal, background], purity)

data = model.sample(1500)
known = zfit.constraint.GaussianConstraint(purity, 0.9, sigma=0.02)
result = zfit.minimize.Minuit().minimize(zfit.loss.UnbinnedNLL(model, data, constraints=known))
result.hesse()
print(result.params)
print(wzfit.cache.info())
