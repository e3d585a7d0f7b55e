"""Weights, and events that are given twice."""

import gzip
import itertools

import numpy as np
import pandas as pd
import pytest
from event_files import CASES, DATA, EXAMPLE, MUON, event, in_file_order, lhe, spun, table_of, write

from wzfit import read
from wzfit.events.kinematics import cos_and_phi
from wzfit.events.merging import REPEATED
from wzfit.events.repeats import count_shared

MUONS = {"sqrt_s": 190, "final_state": "mu- vm~ j j"}
EVENTS = read(EXAMPLE)
TABLE = table_of(EVENTS.channels[0].momenta)


@pytest.fixture
def run(tmp_path):
    numbers = itertools.count()

    def save(weights, processes=None, **options):
        pairs = zip(weights, processes or [1] * len(weights), strict=True)
        events = [event(MUON, spun(next(numbers)), weight=w, process=process) for w, process in pairs]
        return write(tmp_path, f"{next(numbers)}.lhe", lhe(*events, **options))

    return save


def weights_of(source, **options):
    return in_file_order(read(source, **options), "weights").tolist()


def test_unweighted_runs_merge_as_equals(run, tmp_path):
    assert weights_of([CASES / "plain.lhe", CASES / "run_b_weight_19.lhe"]) == [1] * 6
    assert weights_of(CASES / "strategy2_two_processes.lhe") == [1, 1]
    assert weights_of([run([0.6, -0.6, 0.6], strategy=-4), run([7, 7])]) == [1, -1, 1, 1, 1]
    hepmc = (CASES / "beams_status_3.hepmc").read_text().replace("U GEV MM", "U GEV MM\nW 5.5")
    assert weights_of([write(tmp_path, "a.hepmc", hepmc), CASES / "run_b_weight_19.lhe"]) == [1] * 6
    joined = (CASES / "plain.lhe").read_text() + (CASES / "run_b_weight_19.lhe").read_text()
    assert weights_of(write(tmp_path, "joined.lhe", joined)) == [1] * 6


@pytest.mark.parametrize(
    ("strategy", "weights", "expected"),
    [
        (1, [1, 3, 10, 20, 30], [1 / 2, 3 / 2, 10 / 3, 20 / 3, 10]),  # each process adds up to its mean weight
        (2, [1, 3, 10, 20, 30], [1.5, 4.5, 1 / 6, 2 / 6, 3 / 6]),  # and here to its cross-section
        (3, [2, 2, 7, 7, 7], [1] * 5),
        (4, [2, 2, 7, 7, 7], [2, 2, 7, 7, 7]),
    ],
)
def test_weighting_strategies(run, strategy, weights, expected):
    path = run(weights, [1, 1, 2, 2, 2], strategy=strategy, cross_sections=(6, 1))
    assert weights_of(path) == pytest.approx(expected)


def test_unweighted_runs_under_one_init(run):
    assert weights_of(run([1, 1, 1, 19, 19])) == [1] * 5
    assert weights_of(run([1, 1, 3, 1, 1])) == [1, 1, 3, 1, 1]


def test_processes_that_are_not_mixed_get_their_cross_sections(run):
    found = weights_of(run([1] * 60, [1, 2] * 30, strategy=2, cross_sections=(9, 1)))
    assert found == pytest.approx([9 / 30, 1 / 30] * 30)
    with pytest.raises(ValueError, match="process 2 has no cross-section"):
        read(run([1, 1], [1, 2], strategy=2))


def test_a_weighted_run_counts_as_its_effective_events(run):
    shape = np.array([1.0, 3.0] * 20)  # 80² / 200 = 32 effective events
    found = weights_of([run(1e-6 * shape, strategy=4), run([19] * 5), run(shape, strategy=4)])
    assert found == pytest.approx([*(0.4 * shape), *[1] * 5, *(0.4 * shape)])
    jobs = weights_of([run([1, 2, 3], strategy=4), run([1, 2, 30], strategy=4)])
    assert np.divide(jobs, jobs[0]) == pytest.approx([1, 2, 3, 1, 2, 30])


def test_a_table_keeps_its_weights(tmp_path):
    a, b = (write(tmp_path, f"{w}.csv", TABLE[w : w + 2].assign(weight=w).to_csv()) for w in (2, 19))
    assert weights_of([a, b], **MUONS) == [2, 2, 19, 19]
    with pytest.raises(ValueError, match="relative weight is unknown"):
        read([a, CASES / "plain.lhe"], **MUONS)


def test_the_same_file_twice(tmp_path):
    copy = write(tmp_path, "a.lhe.gz", gzip.compress((CASES / "plain.lhe").read_bytes()))
    events = read([CASES / "plain.lhe", copy, CASES / "beams_status_3.hepmc", CASES / "run_b_weight_19.lhe"])
    assert (events.n_read, events.skipped) == (12, {REPEATED: 6})
    assert events.channels[0].index.tolist() == [1, 2, 3, 10, 11, 12]
    events = read([DATA / "sherpa_munuqq_ecm190.lhe.gz", DATA / "sherpa_munuqq_ecm190.root"], sqrt_s=190)
    assert (len(events), events.skipped) == (199, {REPEATED: 201})  # each file repeats one event itself


def test_repeated_rows():
    events = read(TABLE.iloc[[*range(1600), 7]], **MUONS)
    assert (events.skipped, events.channels[0].index[-1]) == ({REPEATED: 1}, 1600)
    assert read(pd.concat([TABLE[:50]] * 200), **MUONS).skipped == {REPEATED: 9950}
    with pytest.raises(ValueError, match="event 3 repeats event 1 with another weight"):
        read(TABLE.iloc[[0, 1, 0]].assign(weight=[2, 1, -1]), **MUONS)


def test_shared_events_are_found_in_another_format():
    cos, phi = cos_and_phi(EVENTS.channels[0].momenta[::-1])
    table = {f"{x}_{n}": v[:, i] for n, i in (("l", 0), ("j1", 3), ("j2", 2)) for x, v in (("cos", cos), ("phi", phi))}
    directions = read(pd.DataFrame(table).assign(E_l=TABLE.lep_e.to_numpy()[::-1]).round(5), jets="partons", **MUONS)
    assert count_shared(EVENTS, directions) == 1600
    assert count_shared(read(TABLE[:500], **MUONS), read(TABLE[300:].astype("float32"), **MUONS)) == 200
    assert count_shared(EVENTS, read(DATA / "cc10_mum_190_isr.lhe.gz")) == 0


def test_coarse_tables_match_by_chance():
    random = np.random.default_rng(0)
    angles = {name: random.uniform(-1, 1, 50_000) for name in ("cos_theta", "cos_1", "cos_2")}
    table = pd.DataFrame(angles | {name: random.uniform(-3.1, 3.1, 50_000) for name in ("phi_1", "phi_2")}).round(1)
    assert table.duplicated().sum() > 10
    assert read(table, **MUONS).skipped == {}
    assert read(pd.concat([TABLE.round(0)] * 2), jets="partons", **MUONS).skipped == {REPEATED: 1600}
