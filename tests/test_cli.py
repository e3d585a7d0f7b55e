import gzip
import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner
from samples import EXAMPLE, M_W, MADGRAPH, MUON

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
    assert all(line.endswith("%") or "font cache" in line for line in done.stderr.splitlines()), done.stderr


def test_help_does_not_import_tensorflow():
    script = "import sys, wzfit.cli; wzfit.cli.main(['fit', '--help'], standalone_mode=False); "
    script += "assert 'tensorflow' not in sys.modules"
    assert (
        "--float" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    )


def test_generate_calibrate_and_fit(tmp_path):
    for mass in (80.0, 80.6):
        run(
            "generate",
            "--events",
            2000,
            "-o",
            tmp_path / f"{mass}.lhe",
            *EXPERIMENT[:4],
            *PLAIN,
            "--set",
            f"m_w={mass}",
            "--seed",
            int(10 * mass),
        )
    line = run(
        "calibrate",
        f"80.0={tmp_path}/80.0.lhe",
        f"80.6={tmp_path}/80.6.lhe",
        *PLAIN,
        "-o",
        tmp_path / "line.json",
        "--json",
    )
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
    assert 0.2 < record["pulls"]["m_w"]["width"] < 2.5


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
