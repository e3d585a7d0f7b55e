"""Check a fit on toy experiments, then see what ignoring ISR does to it. Usage: pull_study.py [N_TOYS]"""

import sys

import wzfit

n_toys = int(sys.argv[1]) if sys.argv[1:] else 200
model = wzfit.Model("mu- vm~ u d~", sqrt_s=190.0, m_w=80.23, diagrams="CC03", tree_level=True, fold=False)

# The file is written as the toys end. Run this again, or with more toys, and it carries on.
study = wzfit.toys(model, "m_w", n_toys=n_toys, n_events=1600, seed=1, path="pulls.jsonl")
print(study)
print(study.table.head())
print("Expected:", wzfit.forecast(model, "m_w", n_events=1600, n_points=5000))
wzfit.plot.pulls(study).savefig("pulls.png")

print("Without ISR in the fit:", wzfit.toys(model, n_toys=n_toys, n_events=1600, seed=1, fit_with={"isr": False}))
