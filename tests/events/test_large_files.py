"""Files that are read in pieces give the events, the counts and the refusals of the same files read whole."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import uproot

import wzfit
from wzfit.events import Channel, excerpt, large_files, repeats
from wzfit.events.excerpt import Excerpt
from wzfit.events.merging import REPEATED
from wzfit.events.reading import Reading
from wzfit.physics.final_state import FinalState
from wzfit.selection import sources
from wzfit.selection.reading import events_by_energy

DETECTOR = Path(__file__).parents[1] / "data" / "detector" / "ww_240.root"
OPTIONS = {"sqrt_s": 190.0, "jets": "partons"}


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    monkeypatch.setattr(large_files, "PIECE", 400)
    monkeypatch.setattr(sources, "PIECE", 2500)
    monkeypatch.setattr(excerpt, "KEPT", 500)


@pytest.fixture(scope="module")
def frame():
    """MadGraph's events, twice, each turned about the beams by an angle of its own."""
    p = np.tile(wzfit.read(wzfit.EXAMPLE).channels[0].momenta, (2, 1, 1))
    across = (p[..., 1] + 1j * p[..., 2]) * np.exp(2j * np.pi * np.random.default_rng(1).random((len(p), 1)))
    p[..., 1], p[..., 2] = across.real, across.imag
    names = {"lep": 0, "jet1": 2, "jet2": 3}
    columns = {f"{name}_{x}": p[:, i, k] for name, i in names.items() for k, x in enumerate(("e", "px", "py", "pz"))}
    return pd.DataFrame(columns | {"lep_pdg": 13})


def written(folder, *frames):
    paths = [folder / f"{k}.parquet" for k in range(len(frames))]
    for frame, path in zip(frames, paths, strict=True):
        frame.to_parquet(path, index=False)
    return paths


def in_pieces(paths, **options):
    (events,) = events_by_energy(paths, Reading(**options))
    return events


def contents(parts):
    """The number, the weight and the lepton's energy of each event."""
    rows = np.concatenate(
        [np.column_stack([c.index, c.weights, c.momenta[:, 0, 0]]) for p in parts for c in p.channels]
    )
    return rows[np.argsort(rows[:, 0])]


def assert_as_whole(paths, **options):
    whole, some = wzfit.read(paths, **options), in_pieces(paths, **options)
    assert isinstance(some, Excerpt)
    assert len(some) < 0.5 * len(whole)
    for name in "n_read", "skipped", "notes", "stated":
        assert getattr(some, name) == getattr(whole, name)
    np.testing.assert_array_equal(contents(piece.events() for piece in some.pieces), contents([whole]))
    assert np.isin(contents([some])[:, 0], contents([whole])[:, 0]).all()
    return some


@pytest.mark.parametrize("column", ["lep_pz", "lep_px", "lep_e"])
def test_a_sorted_file_is_not_refused(tmp_path, frame, column):
    assert_as_whole(written(tmp_path, frame.sort_values(column)), **OPTIONS)


def test_negative_weights_may_come_last_but_must_not_win(tmp_path, frame):
    assert_as_whole(written(tmp_path, frame.assign(weight=np.where(frame.index < 2700, 1.5, -1.5))), **OPTIONS)
    with pytest.raises(ValueError, match="the weights add up to -1200;"):
        in_pieces(written(tmp_path, frame.assign(weight=np.where(frame.index < 1000, 1.0, -1.0))), **OPTIONS)


def test_the_tests_of_a_whole_file_are_still_made(tmp_path, frame):
    with pytest.raises(ValueError, match=r"0\.parquet: negative leptons go mostly along -z"):
        in_pieces(written(tmp_path, frame.assign(lep_pdg=-13)), **OPTIONS)
    with pytest.raises(ValueError, match="point to sqrt_s = 190 GeV"):
        in_pieces(written(tmp_path, frame), **OPTIONS | {"sqrt_s": 200.0})
    with pytest.raises(ValueError, match=r"0\.parquet: some or all jets have no masses"):
        in_pieces(written(tmp_path, frame), sqrt_s=190.0)


def test_one_impossible_event_is_found_among_those_that_are_not_tested(tmp_path, frame, monkeypatch):
    monkeypatch.setattr(large_files, "MAX_TESTED", 300)
    wrong = frame.copy()
    seen = frame.to_numpy()[:, :12].reshape(-1, 3, 4).sum(axis=1)
    # Only exact kinematics can make one event impossible, so each is stretched as if it had not radiated.
    wrong.iloc[:, :12] *= 190 / (seen[:, :1] + np.linalg.norm(seen[:, 1:], axis=1, keepdims=True))
    wrong.iloc[2001, :12] *= 1.01
    with pytest.raises(ValueError, match="event 2002: it is impossible"):
        in_pieces(written(tmp_path, wrong), **OPTIONS)


@pytest.mark.parametrize("n", [1, 700])
def test_repeats_between_pieces_and_files_count_once(tmp_path, frame, n):
    within = assert_as_whole(written(tmp_path, pd.concat([frame, frame[:n]])), **OPTIONS)
    between = assert_as_whole(written(tmp_path, frame, frame[-n:].astype(np.float32)), **OPTIONS)
    assert within.skipped == between.skipped == {REPEATED: n}


def test_a_copy_with_another_weight_is_refused(tmp_path, frame):
    paths = written(tmp_path, pd.concat([frame.assign(weight=1.0), frame[4:5].assign(weight=2.0)]))
    with pytest.raises(ValueError, match="event 3201 repeats event 5 with another weight"):
        in_pieces(paths, **OPTIONS)


def test_one_exact_copy_is_found_where_wide_cells_match_by_chance():
    """Among so many sets of five angles, some share a wide cell. Only the last event is a copy."""
    values = np.random.default_rng(2).uniform(-0.1, 0.1, (5, 100_000))
    values[:, -1] = values[:, 7]
    angles = dict(zip(("cos_theta", "cos_1", "phi_1", "cos_2", "phi_2"), values, strict=True))
    channel = Channel(FinalState.parse("mu- vm~ j j"), 1 + np.arange(100_000), np.ones(100_000), None, angles)
    originals = repeats.find_originals([channel])
    assert np.flatnonzero(originals != np.arange(100_000)).tolist() == [99_999]
    assert originals[-1] == 7


def test_an_empty_file_among_others_is_noted(tmp_path, frame):
    paths = written(tmp_path, frame[:0], frame)
    frame[:0].to_csv(tmp_path / "empty.csv", index=False)
    some = assert_as_whole([*paths, tmp_path / "empty.csv"], **OPTIONS)
    assert some.n_read == len(frame)
    assert sum("there are no events" in note for note in some.notes) == 2
    with pytest.raises(ValueError, match=r"0\.parquet: there are no events"):
        wzfit.read(paths[0], **OPTIONS)


def test_the_excerpt_of_a_sorted_file_is_a_fair_sample(tmp_path, frame):
    """Positive muons are rare in the first pieces, and are not kept more often for that."""
    positive = np.random.default_rng(3).random(len(frame)) < np.where(frame.index < 2400, 0.05, 0.9)
    mixed = frame.assign(lep_pdg=np.where(positive, -13, 13))
    mixed.loc[positive, ["lep_pz", "jet1_pz", "jet2_pz"]] *= -1
    kept = in_pieces(written(tmp_path, mixed), **OPTIONS).select("mu+ vm j j", shuffle_jets=True).index
    assert np.mean(kept <= 2400) == pytest.approx(positive[:2400].sum() / positive.sum(), abs=0.08)


def test_detector_files_with_repeats_and_an_empty_file(tmp_path):
    with uproot.open(DETECTOR) as file:
        tree = file["Delphes"]
        columns = {name: tree[name].array(entry_stop=600) for name in tree.keys() if not name.endswith("_size")}  # noqa: SIM118
    paths = [tmp_path / "empty.root", DETECTOR, tmp_path / "again.root"]
    for path, n in (paths[0], 0), (paths[2], 600):
        with uproot.recreate(path) as file:
            made = file.mktree("Delphes", {name: values.type.content for name, values in columns.items()})
            if n:
                made.extend(columns)
    some = assert_as_whole(paths, sqrt_s=240.0)
    expected = wzfit.select(DETECTOR, sqrt_s=240).to_events()
    np.testing.assert_array_equal(contents(piece.events() for piece in some.pieces), contents([expected]))
    assert (some.n_read, some.n_read - sum(some.skipped.values())) == (10_600, len(expected))
    assert some.stated == expected.stated
