"""From a Delphes file to a mass, by the command."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import wzfit
from wzfit.cli import main

ROOT = Path(__file__).parents[2]
TRUE_MASS = 80.658  # of the tutorial's data


def run(*arguments):
    result = CliRunner().invoke(main, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_without_simulation_only_a_lepton_and_two_jets_are_fitted():
    options = ["--sqrt-s", 240, "--tree-level", "--diagrams", "CC03", "--set", "gamma_w=2.0843", "--accuracy", 0.125]
    record = run("fit", ROOT / "tests/data/detector/ww_240.root", *options)
    events, m_w = record["events"], record["parameters"]["m_w"]
    assert m_w["value"] == pytest.approx(80.358, abs=3 * m_w["error"])
    assert 0.04 < m_w["error"] < 0.06
    assert events["used"] + sum(events["skipped"].values()) == events["read"] == 10_000
    assert events["skipped"]["four_jets, which needs a simulation"] > 3000


@pytest.fixture(scope="module")
def analysis(tmp_path_factory):
    """The tutorial's, with a file for what is learned."""
    folder = tmp_path_factory.mktemp("delphes")
    shutil.copy(ROOT / "tutorials/data/delphes_240.root", folder)
    text = (ROOT / "tutorials/delphes_to_mass.toml").read_text(encoding="utf-8")
    text = text.replace('"data/', '"').replace('"../', f'"{ROOT.as_posix()}/')
    (folder / "analysis.toml").write_text(text.replace("sqrt_s = 240", 'sqrt_s = 240\nlearned = "learned.json"'))
    return folder / "analysis.toml"


@pytest.fixture(scope="module")
def record(analysis):
    return run("fit", analysis)


@pytest.fixture(scope="module")
def result(analysis, record):
    return wzfit.fit(wzfit.read_analysis(analysis))


def test_with_simulation_every_channel_is_fitted(record, result):
    m_w = record["parameters"]["m_w"]
    assert result.to_dict() == record  # one learned, and the other read its file
    assert len(record["channels"]) == 5
    assert m_w["value"] == pytest.approx(TRUE_MASS, abs=3 * m_w["total_error"])
    # This is the error of a two-mass kinematic fit, which also takes the calibration as known.
    assert record["errors_without_nuisances"]["m_w"] < 0.0215 * np.sqrt(1000 / 60)
    of_size = record["systematics"]["simulation size"]["shifts"]["m_w"]
    assert of_size == pytest.approx(m_w["error"] * np.sqrt(60 * 16.36 / 10_000), rel=0.5)


def test_the_drawn_mass_of_four_jets_agrees_with_its_simulation(result):
    channel = [own.name for own in result.channels].index("four_jets")
    for panel in wzfit.plot.projections(result, channel, observables=["mass", "cos_w"]).axes:
        (pulls,) = panel.child_axes[0].patches
        assert 0.3 < np.sqrt(np.mean(pulls.get_data().values ** 2)) < 1.6
    assert panel.child_axes[0].get_xlabel() == r"$|\cos\theta_W|$"


def test_what_was_learned_serves_toys_and_forecasts(analysis, result):
    sample = wzfit.Sample(sqrt_s=240, luminosity=60, learned=analysis.with_name("learned.json"))
    expected = wzfit.forecast(sample).errors["m_w"]
    assert expected == pytest.approx(result.parameters["m_w"].error, rel=0.15)
    assert wzfit.toys(sample, n_toys=10, seed=1).pulls["m_w"]["mean_fit_error"] == pytest.approx(expected, rel=0.05)


def test_data_that_the_simulation_does_not_describe_make_no_valid_fit(analysis, record):
    data, learned = analysis.with_name("delphes_240.root"), analysis.with_name("learned.json")
    assert "number of events" in wzfit.fit(wzfit.Sample(data, sqrt_s=240, luminosity=120, learned=learned)).status
