import gzip
import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import version

import pytest
import samples
from click.testing import CliRunner
from samples import EXAMPLE, M_W, MADGRAPH, MUON

import wzfit
from wzfit.cli import main

PLAIN = ["--diagrams", "CC03", "--tree-level", "--no-fold"]
PLAIN += [f"--set={name}={value}" for name, value in MADGRAPH.items() if name != "tree_level"]
EXPERIMENT = ["--sqrt-s", "190", "--final-state", MUON, "--set", f"m_w={M_W}", *PLAIN]


def run(*arguments, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.output


def test_the_readme_command_draws_figure_1_quietly(tmp_path):
    command = [sys.executable, "-m", "wzfit", "scan", "--example", "--header-inputs", *PLAIN[:4], "--json"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("TF_", "ZFIT_"))}
    done = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path, env=environment)
    record = json.loads(done.stdout)
    assert (record["valid"], record["events"]["read"], record["events"]["used"]) == (True, 1600, 1600)
    m_w = record["parameters"]["m_w"]
    assert m_w["value"] == pytest.approx(M_W, abs=3 * m_w["error"])
    assert 0 < m_w["numerical_error"] < 0.03 * m_w["error"]
    assert record["scan"]["value"] == pytest.approx(m_w["value"], abs=0.002)
    assert (tmp_path / "scan.png").read_bytes().startswith(b"\x89PNG")
    lines = done.stderr.splitlines()
    if tuple(map(int, version("tensorflow").split(".")[:2])) < (2, 22):  # some of its log ignores the level there
        lines = [line for line in lines if line and not line.startswith(("I0000", "E0000", "WARNING: All log"))]
    assert all(line.endswith("%") or "font cache" in line for line in lines), done.stderr


def test_help_does_not_import_tensorflow():
    script = "import sys, wzfit.cli; wzfit.cli.main(['fit', '--help'], standalone_mode=False); "
    script += "assert 'tensorflow' not in sys.modules"
    assert (
        "--float" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    )


def generate(path, *options, sqrt_s=190, n_events=1000):
    run("generate", "--events", n_events, "-o", path, "--sqrt-s", sqrt_s, "--final-state", MUON, *PLAIN, *options)
    return path


def test_generate_calibrate_and_fit(tmp_path):
    masses = (80.0, 80.6, 80.6)
    paths = [generate(tmp_path / f"{i}.lhe", "--set", f"m_w={mass}", "--seed", i) for i, mass in enumerate(masses)]
    pairs = [f"{mass}={path}" for mass, path in zip(masses, paths, strict=True)]
    line = run("calibrate", *pairs, *PLAIN, "-o", tmp_path / "line.json", "--json")
    assert [point[0] for point in line["points"]] == list(masses)
    assert line["slope"] == pytest.approx(1, abs=3 * line["covariance"][1][1] ** 0.5)
    record = run(
        "fit",
        EXAMPLE,
        *PLAIN,
        "--max-events",
        1000,
        "--calibration",
        tmp_path / "line.json",
        "--plot",
        tmp_path / "fit.pdf",
        "--json",
    )
    assert record["events"]["read"] == 1000
    assert record["calibrated"]["value"] == pytest.approx(M_W, abs=0.2)
    assert (tmp_path / "fit.pdf").read_bytes().startswith(b"%PDF")


def test_a_generated_files_header_gives_its_physics_back(tmp_path):
    path = generate(tmp_path / "anomalous.lhe", "--set", "dg1z=0.4", "--set", f"m_w={M_W}")
    record = run("fit", path, "--header-inputs", "--no-fold", "--json")
    assert (record["inputs"]["couplings"], record["inputs"]["diagrams"]) == ({"dg1z": 0.4}, "CC03")
    assert record["header_disagrees"] == {}


@pytest.fixture(scope="module")
def analysis(tmp_path_factory):
    folder = tmp_path_factory.mktemp("analysis")
    for seed, sqrt_s in enumerate((189, 191)):
        generate(folder / f"run_{sqrt_s}.lhe", "--set", f"m_w={M_W}", "--seed", seed, sqrt_s=sqrt_s, n_events=600)
    options = "\n".join(f"{name} = {json.dumps(value)}" for name, value in (samples.PLAIN | {"m_w": M_W}).items())
    (folder / "analysis.toml").write_text(f"""float = ["m_w"]
        {options}

        [[sample]]
        files = ["run_18*.lhe"]
        luminosity = 1000
        uncertainties = {{ luminosity = 0.02 }}

        [[sample]]
        name = "late"
        files = "run_191.lhe"
        cuts = {{ E_l = [25, inf] }}
        accuracy = 0.25

        [uncertainties]
        sqrt_s = 0.03
    """)
    return folder / "analysis.toml"


def test_files_at_two_energies_are_one_fit(analysis):
    record = run("fit", *sorted(analysis.parent.glob("*.lhe")), *PLAIN, "--json")
    assert [(sample["name"], sample["n_used"]) for sample in record["samples"]] == [("189 GeV", 600), ("191 GeV", 600)]
    assert record["compatibility"]["samples"]["dof"] == 1


def test_an_analysis_file_serves_every_command(analysis, tmp_path):
    record = run("fit", analysis, "--save", tmp_path / "result.json", "--json")
    assert (
        record
        == wzfit.fit(wzfit.read_analysis(analysis)).to_dict()
        == wzfit.read_result(tmp_path / "result.json").to_dict()
    )
    assert list(record["systematics"]) == ["sqrt_s", "luminosity[189 GeV]"]
    m_w = record["parameters"]["m_w"]
    assert m_w["interval"][0] < m_w["value"] - m_w["error"] * 0.99 < M_W + 3 * m_w["total_error"]
    curve = run("scan", analysis, "--no-checks", "--plot", tmp_path / "scan.svg", "--json")["scan"]
    assert curve["error"] == pytest.approx(m_w["total_error"], rel=0.02)
    assert run("toys", analysis, "--n-toys", 2, "--json")["pulls"]["m_w"]["mean_fit_error"] == pytest.approx(
        m_w["total_error"], rel=0.15
    )


@pytest.mark.parametrize(
    ("flag", "wanted"), [([], None), (["--no-self-calibration"], False), (["--self-calibration"], True)]
)
def test_the_flag_for_self_calibration_reaches_the_sample(monkeypatch, flag, wanted):
    def stop(analysis, **_):
        (sample,) = analysis.samples.values()
        raise ValueError(f"It is {sample.options.learning.self_calibration}.")

    monkeypatch.setattr(wzfit, "fit", stop)
    assert f"It is {wanted}." in run("fit", "--example", *flag, code=1)


def test_a_bad_file_is_refused_before_tensorflow_is_imported():
    script = "import sys, wzfit.cli\ntry: wzfit.cli.main(['fit', 'nowhere.lhe', '--set', 'm_w=80'])\n"
    script += "finally: print('tensorflow' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout, "nowhere.lhe: no such file" in done.stderr) == (1, "False\n", True)


def test_forecast():
    record = run("forecast", "--events", 1600, *EXPERIMENT, "--json")
    assert record["parameters"]["m_w"]["error"] == pytest.approx(0.048, abs=0.002)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("float = m_w", "Invalid value"),
        ("[sample]\nfiles = ['a.lhe']", "double brackets"),
        ("diagrams = 'CC03'", "no [[sample]]"),
        ("[[sample]]\nfiles = ['a.lhe']", "a.lhe: no such file"),
        (
            "[[sample]]\nsqrt_s = 190\nfinal_state = 'j j j j'\nlumi = 5",
            "lumi is not a known key. Did you mean luminosity?",
        ),
        (
            "[[sample]]\nsqrt_s = 190\nfinal_state = 'j j j j'\nluminosity = '5'",
            "sample 1: luminosity should be a valid number",
        ),
        (
            "[[sample]]\nsqrt_s = 190\nfinal_state = 'j j j j'\n[[sample.background]]\nscale = 2",
            "final_state is missing",
        ),
    ],
)
def test_a_bad_analysis_file(tmp_path, content, message):
    (tmp_path / "bad.toml").write_text(content)
    assert message in run("fit", tmp_path / "bad.toml", code=1)


def test_a_fit_that_is_not_valid_says_so_first_and_by_its_exit_code():
    assert run("fit", "--example", *PLAIN[:4], "--set", "gamma_w=5", code=3).startswith("THE FIT IS NOT VALID")


def test_no_output_replaces_an_input_or_another_output(tmp_path):
    events = shutil.copy(EXAMPLE, tmp_path / "events.lhe.gz")
    assert "is an input" in run("fit", events, "--save", events, "--overwrite", code=1)
    assert "Two outputs" in run("fit", events, "--save", tmp_path / "a.svg", "--plot", tmp_path / "a.svg", code=1)
    assert ".lhe" in run("generate", "--events", 1, *EXPERIMENT, "-o", tmp_path / "events.root", code=1)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [EXAMPLE.read_bytes()]


def test_a_figure_that_fails_loses_neither_the_result_nor_the_old_figure(tmp_path, monkeypatch):
    def full_disk(self, path, **_):
        path.write_text("half")
        raise OSError("No space left on device")

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", full_disk)
    (tmp_path / "scan.png").write_text("old")
    assert run("scan", "--example", *PLAIN, "--plot", tmp_path / "scan.png", code=1).startswith("Valid fit")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_cuts_are_applied_and_counted():
    text = run(
        "fit", "--example", *PLAIN, "--cut", "cos_j=-0.9:0.9", "--cut", "E_l=25:", "--no-checks", "--accuracy", 0.25
    )
    assert "left out: outside the limits" in text
    assert "running" in text


def test_toys(tmp_path):
    arguments = ["toys", "--events", 300, "--seed", 1, *EXPERIMENT, "-o", tmp_path / "study.jsonl", "--json"]
    assert run(*arguments, "--n-toys", 1)["pulls"]["m_w"]["width"] is None
    record = run(*arguments, "--n-toys", 5)
    assert (record["n_toys"], record["n_failed"]) == (5, 0)
    in_python = wzfit.toys(samples.model(), n_toys=5, n_events=300, seed=1)
    assert record["pulls"]["m_w"] == pytest.approx(in_python.pulls["m_w"])


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["fit", "nowhere.lhe"], 1, "nowhere.lhe"),
        (["fit"], 2, "--example"),
        (["fit", "--example", "--set", "m_w=8"], 1, "m_w = 8 is out of range"),
        (["fit", "--example", "--set", "mass=80"], 1, "Cannot set 'mass'"),
        (["fit", "--example", "--set", "m_w=__import__('os')"], 2, "write it like m_w=80.23"),
        (["fit", "--example", "--cut", "cos_l=0.9"], 2, "write it like cos_l="),
        (["fit", "--example", "--cut", "cos_j1=-0.9:0.9"], 1, "symmetric in the jets"),
        (["fit", "--example", "--sqrt-s", "200"], 1, "states sqrt_s = 190"),
        (["fit", "--example", "--float", "m_w,lambda_z"], 1, "defined twice"),
        (["scan", "--example", "--plot", "nowhere/scan.png"], 2, "no folder"),
        (["scan", "--example", "--plot", "scan.xyz"], 2, ".png"),
        (["toys", "--n-toys", 1, "--events", 9, "--sqrt-s", 190, "--final-state", "mu- mu- j j"], 1, "cannot produce"),
        (["toys", "--n-toys", 1, "--events", 9, *EXPERIMENT, "--fit-with", "m_z=heavy"], 1, "m_z must be a number"),
    ],
)
def test_bad_input_gets_a_message(arguments, code, message):
    assert message in run(*arguments, code=code)


def test_a_truncated_file(tmp_path):
    (tmp_path / "cut.lhe").write_bytes(gzip.decompress(EXAMPLE.read_bytes())[:100_000])
    assert "truncated" in run("fit", tmp_path / "cut.lhe", code=1)
