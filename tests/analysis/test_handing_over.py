"""Blinding, the likelihood in a saved result, combinations and exports, against fits of the events themselves."""

import json
import re
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import uproot
import yaml
import zfit
from click.testing import CliRunner
from matplotlib.text import Text

import wzfit
from wzfit.analysis.blinding import Blinding
from wzfit.analysis.result import Fitted
from wzfit.cli import main
from wzfit.events.channel import take
from wzfit.statistics.scan import surfaces

ROOT = Path(__file__).parents[2]
STORED, DELPHES = ROOT / "tests" / "data" / "stored", ROOT / "tutorials" / "data" / "delphes_240.root"
PHRASE = "a walrus in the counting room"
OFFSET = -0.09770748738673707  # This phrase must move M_W by so much in every release.
OPTIONS = {"diagrams": "CC03", "tree_level": True, "fold": False}
WARSAW_COVARIANCE = np.array([[0.25, 0.03], [0.03, 0.01]])
COUPLINGS = ["dg1z", "dkappa_gamma", "lambda_gamma"]


def simulated(source=DELPHES, **options):
    return wzfit.Sample(source, sqrt_s=240, learned=STORED / "learned_1.json", **options)


def hepdata_accepts(folder):
    with warnings.catch_warnings(action="ignore"):  # It uses jsonschema's old resolver, and leaves files open.
        from hepdata_validator.full_submission_validator import FullSubmissionValidator

        return FullSubmissionValidator().validate(directory=str(folder))


def reopened(result, folder):
    result.save(folder / "result.json", overwrite=True)
    return wzfit.read_result(folder / "result.json")


def assert_same_intervals(found, expected):
    """To a tenth of the error, and with as many pieces."""
    for level, region in expected.regions.items():
        assert np.array(found[level]) == pytest.approx(np.array(region), abs=0.1 * expected.total_error)


@pytest.fixture(scope="module")
def mass():
    return wzfit.fit(simulated())


@pytest.fixture(scope="module")
def blinded():
    return wzfit.fit(simulated(), blind=PHRASE)


@pytest.fixture(scope="module")
def halves():
    with uproot.open(DELPHES) as file:
        events = file[file.keys()[0]].arrays()
    return [simulated(events[k::2], luminosity=30) for k in (0, 1)]


@pytest.fixture(scope="module")
def half_results(halves):
    return [wzfit.fit(half, uncertainties={"luminosity": 0.02}) for half in halves]


@pytest.fixture(scope="module")
def couplings(madgraph_events):
    """This likelihood has two minima of nearly one height."""
    return wzfit.fit(madgraph_events, COUPLINGS, checks=False, **OPTIONS | madgraph_events.header)


def test_nothing_shown_of_a_blinded_fit_has_a_true_value_or_the_phrase(mass, blinded, tmp_path):
    wzfit.report(blinded, tmp_path / "report.html")
    analysis = wzfit.Analysis(simulated(), blind=PHRASE)
    exported = analysis.to_zfit()
    minimum = zfit.minimize.Minuit().minimize(exported.loss)
    shown = [blinded, blinded.channels, blinded.samples, blinded.scan(), analysis, vars(analysis), exported, minimum]
    shown += [channel.model for channel in blinded.channels] + [reopened(blinded, tmp_path)]
    texts = [show(one) for one in shown for show in (str, repr)] + [blinded.to_latex(), blinded._repr_html_()]
    texts += [
        re.sub(r'base64,[^"]*', "", (tmp_path / "report.html").read_text()),
        (tmp_path / "result.json").read_text(),
    ]
    for figure in (wzfit.plot.scan(blinded), wzfit.plot.forest(blinded), wzfit.plot.projections(blinded)):
        texts += [text.get_text() for text in figure.findobj(Text)]
    text = "\n".join(texts)
    assert "walrus" not in text
    assert "BLINDED" in str(blinded)

    offset = blinded.parameters["m_w"].value - mass.parameters["m_w"].value
    assert 0.025 <= abs(offset) <= 0.25
    secrets = [part.parameters["m_w"].value for part in (mass, *mass.samples, *mass.channels)]
    secrets += [*mass.masses.values(), *np.ravel(list(mass.parameters["m_w"].regions.values()))]
    # The start and the limits are known, so each of them plus the offset would give it away.
    (parameter,) = mass.profile.likelihood.parameters
    secrets += [known + offset for known in (parameter.start, *parameter.limits)]
    numbers = np.array(re.findall(r"\d+\.\d+", text), dtype=float)
    assert [secret for secret in secrets if abs(numbers - secret).min() < 1e-4] == []
    assert abs(numbers - abs(offset)).min() > 1e-7
    assert abs(numbers - blinded.parameters["m_w"].value).min() == 0
    assert minimum.params[exported.parameters["m_w"]]["value"] == pytest.approx(
        mass.parameters["m_w"].value + offset, abs=2e-3
    )
    assert blinded.scan().points == pytest.approx(mass.scan().points + offset, abs=2e-3)


def test_what_follows_from_a_blinded_value_follows_from_the_shown_one(madgraph_events):
    options = OPTIONS | madgraph_events.header | {"gamma_w": None}
    result = wzfit.fit(madgraph_events, checks=False, blind=PHRASE, **options)
    shown = wzfit.Model("mu- vm~ j j", 190, **options | {"m_w": result.parameters["m_w"].value})
    assert result.channels[0].model.m_w == pytest.approx(shown.m_w, abs=1e-9)
    assert result.header_disagrees["gamma_w"]["used"] == pytest.approx(shown.values(["gamma_w"])[0], abs=1e-9)


def test_differences_are_true_with_one_phrase(mass, blinded):
    offset = blinded.parameters["m_w"].value - mass.parameters["m_w"].value
    for ours, theirs in zip(blinded.channels, mass.channels, strict=True):
        assert ours.parameters["m_w"] == theirs.parameters["m_w"].moved(Blinding.of(PHRASE).offsets(["m_w"])["m_w"])
    analysis = wzfit.Analysis(simulated(), blind=PHRASE).changed(final_state="mu_nu_qq")
    muons = wzfit.fit(simulated(final_state="mu_nu_qq")).parameters["m_w"].value
    assert wzfit.fit(analysis).parameters["m_w"].value == pytest.approx(muons + offset, abs=1e-9)
    assert Blinding.of("another").offsets(["m_w"]) != Blinding.of(PHRASE).offsets(["m_w"])
    assert Blinding.of(PHRASE).offsets(["m_w", "sqrt_s"]) == {"m_w": pytest.approx(OFFSET, abs=1e-12)}


def test_a_sum_of_couplings_is_blinded_too(madgraph_events):
    """C_He and dz_eR do the same to one vertex, so the fit measures their sum, and calls it by its formula."""
    floating, options = ["C_He", "dz_eR"], OPTIONS | madgraph_events.header
    true, hidden = (
        wzfit.fit(madgraph_events, floating, coupling_order="linear", checks=False, **options, **blind)
        for blind in ({}, {"blind": PHRASE})
    )
    (name,), offsets = true.floating, Blinding.of(PHRASE).offsets(floating)
    first, sign, weight, second = name.split()
    offset = offsets[first] + float(sign + weight) * offsets[second]
    assert hidden.parameters[name].value - true.parameters[name].value == pytest.approx(offset, rel=1e-3)
    numbers = np.array(re.findall(r"-?\d+\.\d+(?:e-?\d+)?", json.dumps(hidden.to_dict())), dtype=float)
    assert abs(numbers - true.parameters[name].value).min() > 1e-8


def test_what_would_unblind_is_refused(blinded, tmp_path):
    with pytest.raises(ValueError, match="true likelihood"):
        _ = blinded.profile
    with pytest.raises(ValueError, match="cannot be blinded"):
        wzfit.fit(simulated(), blind=PHRASE, calibration=wzfit.read_calibration(STORED / "calibration_2.json"))
    with pytest.raises(ValueError, match="another phrase"):
        wzfit.fit(wzfit.Analysis(simulated(), blind=PHRASE), blind="another")
    with pytest.raises(ValueError, match="blinded result"):
        wzfit.export.hepdata(blinded, tmp_path)
    for empty in ("", True, False):
        with pytest.raises(ValueError, match="phrase"):
            wzfit.Analysis(simulated(), blind=empty)


def test_a_saved_result_has_the_intervals_and_contours_of_two_minima(couplings, tmp_path):
    opened = reopened(couplings, tmp_path)
    assert opened.to_dict() == couplings.to_dict()
    assert len(couplings.parameters["dkappa_gamma"].regions[68]) == 2
    for i, name in enumerate(COUPLINGS):
        assert_same_intervals(opened.shown_profile.regions(i), couplings.parameters[name])
    xs, ys, heights = surfaces(opened.shown_profile, "dg1z", "lambda_gamma")[0]
    on_contour = np.argwhere(abs(heights - 3) < 0.1)
    for row, column in on_contour[:: len(on_contour) // 8]:
        true = couplings.profile({0: xs[column], 2: ys[row]})
        assert np.sqrt(2 * heights[row, column]) == pytest.approx(np.sqrt(2 * true), abs=0.1)
    with pytest.raises(ValueError, match="only from"):
        opened.scan("dg1z", limits=(-5, 5))


def test_a_saved_scan_profiles_the_nuisance_parameters(half_results, tmp_path):
    live = half_results[0].scan()
    saved = reopened(half_results[0], tmp_path).scan(limits=live.points[[0, -1]].tolist())
    assert np.sqrt(abs(2 * saved.log_likelihood)) == pytest.approx(np.sqrt(abs(2 * live.log_likelihood)), abs=0.1)


def test_stored_results_open(mass):
    old, new = (wzfit.read_result(STORED / f"result_{version}.json") for version in (1, 2))
    with pytest.raises(ValueError, match="version 1"):
        old.scan()
    with pytest.raises(ValueError, match="version 1"):
        wzfit.combine([old, mass])
    assert_same_intervals(new.scan().regions, new.parameters["m_w"])


def assert_same_result(combined, joint):
    assert combined.valid
    assert set(combined.parameters) == set(joint.parameters)
    assert combined.n_used == joint.n_used
    for name, expected in joint.parameters.items():
        found = combined.parameters[name]
        assert found.value == pytest.approx(expected.value, abs=0.05 * expected.total_error)
        assert found.total_error == pytest.approx(expected.total_error, rel=0.03)
        assert_same_intervals(found.regions, expected)
    for name in joint.floating:
        error = joint.parameters[name].total_error
        assert combined.parameters[name].theory_error == pytest.approx(joint.parameters[name].theory_error, rel=0.2)
        for source, shift in joint.systematics.items():
            assert combined.systematics[source].shifts[name] == pytest.approx(shift.shifts[name], abs=0.03 * error)


def test_two_results_with_one_simulation_give_the_fit_of_both(halves, half_results, tmp_path):
    combined = wzfit.combine(half_results)
    assert_same_result(combined, wzfit.fit(halves, uncertainties={"luminosity": 0.02}))
    assert reopened(combined, tmp_path).to_dict() == combined.to_dict()
    wzfit.report(combined, tmp_path / "report.html")


def test_blinded_results_combine_with_their_offset(halves, half_results):
    hidden = wzfit.combine([wzfit.fit(half, uncertainties={"luminosity": 0.02}, blind=PHRASE) for half in halves])
    assert hidden.blinding
    expected = wzfit.combine(half_results).parameters["m_w"].value + OFFSET
    assert hidden.parameters["m_w"].value == pytest.approx(expected, abs=1e-3)
    constrained = [wzfit.fit(half, uncertainties={"m_w": 0.3}, blind=PHRASE) for half in halves]
    with pytest.raises(ValueError, match="more than once"):
        wzfit.combine(constrained)


def test_a_common_systematic_stays_correlated_and_results_combine_in_steps(madgraph_events):
    def third(k):
        channels = tuple(take(channel, np.arange(k, len(channel), 3)) for channel in madgraph_events.channels)
        return wzfit.Sample(replace(madgraph_events, channels=channels, n_read=sum(map(len, channels))), name=str(k))

    options = OPTIONS | madgraph_events.header | {"uncertainties": {"gamma_w": 0.2}, "checks": False}
    first, second, last = (wzfit.fit(third(k), **options) for k in range(3))
    assert_same_result(
        wzfit.combine([wzfit.combine([first, second]), last]), wzfit.fit(list(map(third, range(3))), **options)
    )
    a, b = first.parameters["m_w"], second.parameters["m_w"]
    chi2 = (a.value - b.value) ** 2 / (a.error**2 + b.error**2)
    assert wzfit.combine([first, second]).compatibility["results"].chi2 == pytest.approx(chi2, rel=0.1, abs=0.05)
    with pytest.raises(ValueError, match="share events"):
        wzfit.combine([first, wzfit.fit(madgraph_events, **options)])
    with pytest.raises(ValueError, match="constrain gamma_w differently"):
        wzfit.combine([first, wzfit.fit(third(1), **options | {"uncertainties": {"gamma_w": 0.1}})])


def test_results_that_do_not_belong_together_are_refused(mass, blinded, half_results, couplings):
    first, second = half_results
    running = [
        replace(c, settings=c.settings | {"model": c.settings["model"] | {"width_convention": "running"}})
        for c in second.channels
    ]
    for results, message in [
        ([mass], "two results or more"),
        ([first, first], "share events"),
        ([first, mass], "share events"),
        ([mass, blinded], "only one of them is blinded"),
        ([blinded, replace(blinded, blinding="0")], "different phrases"),
        ([mass, couplings], "Float the same"),
        ([first, replace(second, channels=running)], "width_convention is fixed in one and running"),
        ([first, replace(second, minimum_status="no minimum was found")], "not valid"),
    ]:
        with pytest.raises(ValueError, match=message):
            wzfit.combine(results)


def test_the_commands_combine_and_export(half_results, tmp_path):
    paths = [str(tmp_path / name) for name in ("a.json", "b.json", "both.json", "hepdata")]
    for result, path in zip(half_results, paths, strict=False):
        result.save(path)
    run = CliRunner().invoke(main, ["combine", *paths[:2], "--save", paths[2]])
    assert (run.exit_code, "The results agree" in run.output) == (0, True)
    assert CliRunner().invoke(main, ["export", paths[2], "--hepdata", paths[3]]).exit_code == 0
    assert hepdata_accepts(paths[3])
    (row,) = yaml.safe_load(Path(paths[3], "table_1.yaml").read_text())["dependent_variables"][0]["values"]
    expected = wzfit.combine(half_results).parameters["m_w"]
    assert row["value"] == pytest.approx(expected.value)
    sizes = [error["symerror"] for error in row["errors"] if error["label"].startswith(("stat", "sys"))]
    assert np.linalg.norm(sizes) == pytest.approx(expected.total_error)
    refused = CliRunner().invoke(main, ["combine", paths[0], paths[2]])
    assert (refused.exit_code, "share events" in refused.output) == (1, True)


def test_hepdata_takes_separate_intervals_and_the_other_formats_refuse_them(couplings, tmp_path):
    wzfit.export.hepdata(reopened(couplings, tmp_path), tmp_path / "hepdata")
    assert hepdata_accepts(tmp_path / "hepdata")
    with pytest.raises(ValueError, match="WCxf has no dg1z"):
        wzfit.export.wcxf(couplings, tmp_path / "point.json")
    with pytest.raises(ValueError, match="also measures dg1z"):
        wzfit.export.smefit(couplings, tmp_path)


@pytest.fixture(scope="module")
def warsaw(mass):
    """A Gaussian result with numbers that are set here."""

    def fitted(value, error):
        regions = {level: [(value - n * error, value + n * error)] for level, n in ((68, 1), (95, 1.96))}
        return Fitted(value, error, error, 0.0, 0.01, regions)

    parameters = {"C_W": fitted(0.3, 0.5), "C_Hl1": fitted(-0.2, 0.1)}
    return replace(mass, floating=list(parameters), parameters=parameters, covariance=WARSAW_COVARIANCE)


@pytest.mark.parametrize("suffix", ["json", "yaml"])
def test_wilson_reads_the_best_fit(warsaw, tmp_path, suffix):
    with warnings.catch_warnings(action="ignore"):  # A library under wilson crashes if its warnings are errors.
        from wilson import wcxf

    held = dict.fromkeys(
        ["C_Wtilde", "C_HWB", "C_HWBtilde", "C_HD", "C_Hl3", "C_He", "C_Hq1", "C_Hq3", "C_Hu", "C_Hd", "C_ll1"], 0.5
    )
    channels = [replace(c, settings={"model": c.settings["model"] | {"couplings": held}}) for c in warsaw.channels]
    wzfit.export.wcxf(replace(warsaw, channels=channels), tmp_path / f"point.{suffix}")
    point = wcxf.WC.load((tmp_path / f"point.{suffix}").read_text())
    point.validate()
    assert point.dict["W"] == pytest.approx(1e-6 * warsaw.parameters["C_W"].value)
    assert point.dict["phil1_33"] == pytest.approx(1e-6 * warsaw.parameters["C_Hl1"].value)
    assert (point.dict["ll_1221"], point.dict["ll_1111"]) == pytest.approx((1e-6, 5e-7))


def test_smefit_gets_the_likelihood(warsaw, tmp_path):
    with pytest.raises(ValueError, match="run card"):
        wzfit.export.smefit(warsaw, tmp_path)
    wzfit.export.smefit(warsaw, tmp_path, "WW", {"C_Hl1": "Opl1"})
    data, theory = yaml.safe_load((tmp_path / "WW.yaml").read_text()), json.loads((tmp_path / "WW.json").read_text())
    systematics = np.array(data["systematics"])
    assert systematics.T @ systematics == pytest.approx(WARSAW_COVARIANCE)
    assert data["data_central"] == [0.3, -0.2]
    assert theory["LO"] == {"SM": [0, 0], "OWWW": [-1, 0], "Opl1": [0, 1]}
    lopsided = replace(warsaw.parameters["C_W"], regions={95: [(-0.5, 2.0)]})
    with pytest.raises(ValueError, match="far from a Gaussian"):
        wzfit.export.smefit(
            replace(warsaw, parameters=warsaw.parameters | {"C_W": lopsided}), tmp_path, "other", {"C_Hl1": "Opl1"}
        )
