"""From your own flat n-tuples, with a BDT score, to M_W and its control plots.

Each row is a selected event with four jets. The data are 60 pb⁻¹ at 240 GeV, made with M_W = 80.658 GeV.
"""

from pathlib import Path

import wzfit

folder = Path(__file__).parent / "data"
truth = {"m_w": 80.358, "gamma_w": 2.0843}  # The signal's table also holds its true fermions, gen1 to gen4.

# A cross-section, in pb, and a sum of weights are those of all the events before your selection.
simulation = [
    wzfit.Simulation(folder / "four_jets_ww.parquet", 16.36, truth=truth, sum_of_weights=10_000),
    wzfit.Simulation(folder / "four_jets_qq.parquet", 52.15, name="qq", sum_of_weights=3_000, uncertainty=0.05),
    wzfit.Simulation(folder / "four_jets_zz.parquet", 1.362, name="ZZ", sum_of_weights=1_000),
]
sample = wzfit.Sample(
    folder / "four_jets_data.parquet",
    sqrt_s=240,
    luminosity=60,
    simulation=simulation,
    cuts={"bdt": (0.1, None)},  # Any column can be cut on,
    features=["bdt"],  # and the networks can learn from it.
    tree_level=True,  # These data come from Pythia; leave this out for real ones.
)

result = wzfit.fit(sample)
print(result)
wzfit.plot.projections(result, observables=["bdt", "mass", "score_m_w"]).savefig("control_plots.png")
