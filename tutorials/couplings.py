"""Generate events with anomalous couplings, fit two of them with M_W, and draw their contours."""

import wzfit

physics = {"diagrams": "CC03", "tree_level": True}
model = wzfit.Model("mu- vm~ j j", sqrt_s=190.0, couplings={"dg1z": 0.15, "lambda_gamma": -0.1}, **physics)
wzfit.generate(model, "anomalous.lhe.gz", n_events=2000, seed=1, overwrite=True)

result = wzfit.fit(wzfit.read("anomalous.lhe.gz"), ["m_w", "dg1z", "lambda_gamma"], checks=False, **physics)
print(result)
wzfit.plot.contours(result, "dg1z", "lambda_gamma").savefig("couplings.png")
