"""Files that released versions wrote open whole."""

import json
import shutil
from pathlib import Path

import pytest
from samples import EVENTS, M_W, MUON, PLAIN, model

import wzfit
from wzfit.detector import Detector

STORED = Path(__file__).parents[1] / "data" / "stored"


def test_a_study_is_read_and_extended(tmp_path):
    path = shutil.copy(STORED / "study_1.jsonl", tmp_path)
    stored = wzfit.read_study(path)
    extended = wzfit.toys(model(), n_toys=4, n_events=200, seed=5, path=path)
    assert (len(stored.table), len(extended.table), stored.truth) == (3, 4, {"m_w": M_W})
    assert extended.table.iloc[:3].equals(stored.table)


def test_a_detector_keeps_every_number():
    path = STORED / "detector_1.json"
    assert json.loads(json.dumps(Detector.of(path).describe())) == json.loads(path.read_text())["responses"]


def test_a_calibration_still_applies(madgraph_events):
    line, stored = (
        wzfit.read_calibration(STORED / "calibration_1.json"),
        json.loads((STORED / "calibration_1.json").read_text()),
    )
    settings = stored.pop("settings")
    assert {name: line.to_dict()[name] for name in stored} == stored | {"format_version": 2}
    del settings["floating"], settings["channels"]
    assert settings.items() <= line.settings["channels"][MUON]["model"].items()
    result = line.apply(wzfit.fit(madgraph_events, checks=False, **PLAIN))
    assert result.calibrated.value == pytest.approx(M_W, abs=0.005)


def test_an_old_calibration_of_four_jets_has_to_be_told_what_its_jets_were(tmp_path):
    stored = json.loads((STORED / "calibration_1.json").read_text())
    own = {
        "final_state": "j j j j",
        "variables": "2",
        "fold": True,
        "channels": {"j j j j": {"variables": "2", "cuts": {}}},
    }
    (tmp_path / "line.json").write_text(json.dumps(stored | {"settings": stored["settings"] | own}))
    events = wzfit.read(EVENTS / "ww_hadronic_ecm190.root", sqrt_s=190)
    predictions = wzfit.Analysis(events, uncalibrated=True, **PLAIN | {"fold": True}).experiment.predictions
    wzfit.read_calibration(tmp_path / "line.json", jets="real").check(predictions, ["m_w"])
    for jets, message in ((None, "does not record whether"), ("partons", "jets is partons there and real here")):
        with pytest.raises(ValueError, match=message):
            wzfit.read_calibration(tmp_path / "line.json", jets).check(predictions, ["m_w"])


def test_generated_events_keep_their_header():
    events = wzfit.read(STORED / "events_1.lhe")
    assert (len(events), str(events.channels[0].final_state), events.header["m_w"]) == (3, MUON, M_W)


def without_later_keys(opened, stored):
    """A later format may add keys at any depth, but it must keep every stored value."""
    if isinstance(stored, dict):
        return {key: without_later_keys(opened[key], value) for key, value in stored.items()}
    if isinstance(stored, list):
        return [without_later_keys(*pair) for pair in zip(opened, stored, strict=True)]
    return opened


def test_the_formats_of_version_0_3_open_whole():
    for reader, name in ((wzfit.read_result, "result_1.json"), (wzfit.read_calibration, "calibration_2.json")):
        stored = json.loads((STORED / name).read_text(encoding="utf-8"))
        stamp = {"wzfit": None, "format_version": None}
        assert without_later_keys(reader(STORED / name).to_dict(), stored) | stamp == stored | stamp
    study = wzfit.read_study(STORED / "study_2.jsonl")
    assert (len(study.records), study.pulls["m_w"]["coverage_95"]) == (3, 1)
    events = wzfit.read(STORED / "events_2.lhe")
    assert (len(events), events.header["dg1z"], events.header["one_loop"]) == (3, 0.1, True)


def test_a_learned_file_gives_the_mass_that_it_gave():
    """The network's inputs are not in the file, so this fails if they change."""
    data = wzfit.select(STORED.parents[2] / "tutorials/data/delphes_240.root", sqrt_s=240)
    result = wzfit.fit(wzfit.Sample(data, learned=STORED / "learned_1.json"), checks=False)
    stored = wzfit.read_result(STORED / "result_1.json").parameters["m_w"]
    assert result.parameters["m_w"].value == pytest.approx(stored.value, abs=1e-3)


@pytest.mark.parametrize("name", ["study_1.jsonl", "calibration_1.json"])
def test_what_was_made_without_the_loop_is_not_used_with_it(name, tmp_path, madgraph_events):
    path = tmp_path / name
    path.write_text((STORED / name).read_text().replace('"tree_level": true', '"tree_level": false'))
    loops = PLAIN | {"tree_level": False}
    use = {
        "study_1.jsonl": lambda: wzfit.toys(model(**loops), n_toys=4, n_events=200, seed=5, path=path),
        "calibration_1.json": lambda: wzfit.fit(madgraph_events, calibration=wzfit.read_calibration(path), **loops),
    }
    with pytest.raises(ValueError, match="one_loop is False there and True here"):
        use[name]()
