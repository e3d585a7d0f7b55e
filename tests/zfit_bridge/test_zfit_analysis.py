"""An analysis as zfit objects, and a zfit fit as wzfit's result."""

import numpy as np
import pytest
import zfit
from samples import EVENTS, MUON, PLAIN, flat_pdf, model, pdf

import wzfit
from wzfit import Analysis, Background, Sample

BOTH_CHARGES = [MUON, "mu+ vm d u~"]  # in the reader's order of the jets, so that both routes get the same nodes


def minimised(loss):
    result = zfit.minimize.Minuit(tol=1e-5).minimize(loss)
    assert result.valid
    return result


def assert_same(ours, theirs, parameters):
    errors = theirs.hesse()
    for name, parameter in parameters.items():
        fitted = ours.parameters[name]
        assert theirs.params[parameter]["value"] == pytest.approx(fitted.value, abs=0.01 * fitted.total_error)
        assert errors[parameter]["error"] == pytest.approx(fitted.total_error, rel=0.01)


@pytest.fixture(scope="module")
def sherpa():
    return wzfit.read(EVENTS / "sherpa_munuqq_ecm190.lhe.gz")


@pytest.mark.parametrize("size", [{"luminosity": 500}, {"n_events": 300}])
def test_an_analysis_and_its_zfit_loss_have_one_minimum(size):
    space = wzfit.space("1a", 189.0)
    slope = zfit.Parameter("slope", -0.03, -0.2, 0.2, 0.001)
    falling = zfit.pdf.ProductPDF(
        [zfit.pdf.Exponential(slope, space.with_obs("E_l")), flat_pdf(space.with_obs(space.obs[1:]))]
    )
    samples = [
        Sample(model(sqrt_s=189.0), backgrounds=[Background(falling, name="b", n_events=60, uncertainty=0.2)], **size),
        Sample(model(sqrt_s=191.0), n_events=300, uncertainties={"sqrt_s": 0.05}),
    ]
    errors = {"sqrt_s": 0.1} | ({"luminosity": 0.02} if "luminosity" in size else {})
    analysis = Analysis(samples, uncertainties=errors).generated(1)
    ours, theirs = wzfit.fit(analysis, checks=False), analysis.to_zfit()
    assert theirs.parameters["slope"] is slope
    assert len(theirs.models) == len(theirs.data) == 2
    assert_same(ours, minimised(theirs.loss), theirs.parameters)


def test_a_zfit_fit_gives_our_result(madgraph_events):
    m_w, sqrt_s = zfit.Parameter("mass", 80.4, 79, 82), zfit.Parameter("energy", 190.0, 189, 191, 0.01)
    density = pdf(m_w, sqrt_s=sqrt_s)
    constraint = zfit.constraint.GaussianConstraint(sqrt_s, 190.0, sigma=0.03)
    theirs = minimised(zfit.loss.UnbinnedNLL(density, madgraph_events.to_data(density), constraints=constraint))
    before, converted = float(m_w.value()), wzfit.from_zfit(theirs)
    ours = wzfit.fit(madgraph_events, uncertainties={"sqrt_s": 0.03}, **PLAIN)
    assert float(m_w.value()) == before
    assert_same(converted, theirs, {"m_w": m_w, "sqrt_s": sqrt_s})
    for part in ("value", "error", "total_error", "numerical_error", "interval"):
        assert getattr(converted.parameters["m_w"], part) == pytest.approx(
            getattr(ours.parameters["m_w"], part), abs=1e-4
        )
    assert converted.systematics["sqrt_s"].shifts["m_w"] == pytest.approx(
        ours.systematics["sqrt_s"].shifts["m_w"], rel=0.01
    )
    assert converted.valid
    assert converted.goodness.p_value > 1e-3
    assert wzfit.plot.scan(theirs).axes[0].get_xlabel().startswith("$M_W$")


def test_one_pdf_covers_both_charges_under_the_users_names(sherpa):
    m_w, names = zfit.Parameter("m_w", 80.4, 79, 82), {"E_l": "lep_e", "channel": "charge"}
    both = pdf(m_w, wzfit.space("1a", 190.0, observables=names), final_state=BOTH_CHARGES, observables=names)
    data = sherpa.to_data(both)
    assert (data.obs[0], data.obs[-1], data.num_entries, data.skipped) == (
        "lep_e",
        "charge",
        len(sherpa),
        sherpa.skipped,
    )
    theirs = minimised(zfit.loss.UnbinnedNLL(both, data))
    assert_same(wzfit.fit(sherpa, checks=False, **PLAIN), theirs, {"m_w": m_w})
    assert both.cross_section() == pytest.approx(2 * pdf(float(m_w.value())).cross_section(), rel=1e-3)
    assert float(both.integrate(zfit.Space("charge", -0.5, 0.5))[0]) == pytest.approx(0.5, abs=1e-3)
    zfit.settings.set_seed(1)
    means = both.sample(2000).to_pandas().groupby("charge").cos_l.agg(["mean", "size"])
    assert means["mean"][0] > 0.1 > -0.1 > means["mean"][1]
    assert means["size"][0] == pytest.approx(1000, abs=70)
    assert wzfit.from_zfit(theirs).valid


def test_to_data_takes_a_space(sherpa):
    space = wzfit.space("1a", 190.0, cos_l=(-0.9, 0.9))
    with pytest.raises(ValueError, match="Say which events"):
        sherpa.to_data(space)
    data = sherpa.to_data(space, final_state="mu- vm~ j j")
    np.testing.assert_array_equal(data.event_numbers, sherpa.to_data(pdf(obs=space)).event_numbers)
    assert sum(data.skipped.values()) + data.num_entries == sherpa.n_read
    with pytest.raises(TypeError, match="needs a FourFermionPDF"):
        sherpa.to_data(flat_pdf(space))


def test_the_yield_follows_luminosity_and_efficiency_parameters():
    luminosity, efficiency = zfit.Parameter("luminosity", 2000.0), zfit.Parameter("efficiency", 0.8)
    density = pdf(luminosity=luminosity, efficiency=efficiency)
    efficiency.set_value(0.5)
    assert float(density.get_yield().value()) == pytest.approx(1000 * 0.6002, rel=2e-3)


def test_an_asymptotic_limit_is_that_of_the_expected_error(madgraph_events):
    from hepstats.hypotests import calculators
    from hepstats.hypotests.parameters import POI, POIarray

    coupling = zfit.Parameter("lambda", 0.0, -1, 1, 0.02)
    density = pdf(couplings={"lambda_gamma": coupling})
    result, minimizer = (
        minimised(zfit.loss.UnbinnedNLL(density, madgraph_events.to_data(density))),
        zfit.minimize.Minuit(),
    )
    calculator, none = wzfit.AsymptoticCalculator(result, minimizer, n_points=5000), POI(coupling, 0)
    limits = calculator.upper_limits(POIarray(coupling, np.linspace(0, 0.3, 31)), none)
    error = wzfit.forecast(model(), "lambda_gamma", n_events=1600, n_points=5000).errors["lambda_gamma"]
    assert limits["expected"] == pytest.approx(1.96 * error, rel=0.1)
    assert minimised(calculator.asimov_loss(none)).params[coupling]["value"] == pytest.approx(0, abs=0.01 * error)
    with pytest.raises(ValueError, match=r"wzfit\.AsymptoticCalculator"):
        calculators.AsymptoticCalculator(result, minimizer).asimov_dataset(none)
