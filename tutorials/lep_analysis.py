"""A measurement as LEP made it: three energies, two kinds of channel, a ZZ background and one beam-energy error."""

import wzfit

# The Z pairs that give four jets are 11.5 times as many as those that give u u~ s s~, and look alike.
zz = wzfit.Background("u u~ s s~", name="zz", scale=11.5, uncertainty=0.1)

# For real data, give each sample its files in place of sqrt_s and final_state: wzfit.Sample("run_189.lhe", ...).
samples = [
    wzfit.Sample(sqrt_s=sqrt_s, final_state=["l v j j", "j j j j"], luminosity=luminosity, backgrounds=[zz])
    for sqrt_s, luminosity in {183: 20, 189: 40, 196: 30}.items()  # pb⁻¹
]
analysis = wzfit.Analysis(
    samples,
    floating="m_w",
    uncertainties={"sqrt_s": 0.03, "luminosity": 0.01},  # common to all samples: in GeV, and relative
    m_w=80.35,
    diagrams="CC03",
    accuracy=0.25,  # plenty for a thousand events
)

if __name__ == "__main__":
    result = wzfit.fit(analysis.generated(seed=1))  # one toy experiment plays the data
    wzfit.plot.forest(result).savefig("forest.png")
    print(result)
