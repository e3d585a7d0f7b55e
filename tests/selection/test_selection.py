"""The default selection, users' cuts, and the fit without simulation."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import uproot

import wzfit
from wzfit.events.kinematics import cos_and_phi, mass
from wzfit.selection import DEFAULT_CUTS, select
from wzfit.selection.particles import cos_between

DATA = Path(__file__).parents[1] / "data" / "detector"
WW = DATA / "ww_240.root"
CROSS_SECTIONS = {"ww": 16.36, "qq": 52.15, "zz": 1.362}
NEED_MORE_THAN_JETS = {"flow_asymmetry", *(f"charge_j{k}" for k in range(1, 5))}  # This file has no particles.


@pytest.fixture(scope="module")
def ww():
    return select(WW, sqrt_s=240)


def some(**options):
    return select(WW, sqrt_s=240, max_events=1000, **options)


def true_category(truth):
    ids = np.abs(truth.ids)
    quarks = (ids < 10).sum(axis=1)
    conditions = [quarks == 4, quarks == 0, (ids == 11).any(axis=1), (ids == 13).any(axis=1)]
    return np.select(conditions, ["four_jets", "two_leptons", "e_nu_qq", "mu_nu_qq"], "tau_nu_qq")


def test_every_event_is_counted_once(ww):
    taken = np.concatenate([category.index for category in ww.categories.values()])
    assert len(set(taken)) == len(taken) == len(ww)
    assert len(ww) + sum(ww.skipped.values()) == ww.n_read == ww.sum_of_weights == 10_000
    left = ww.n_read
    for name, steps in ww.cut_flow.steps.items():
        counts = list(steps.values())
        assert counts == sorted(counts, reverse=True)
        assert (counts[0], counts[-1]) == (left, len(ww.categories[name]))
        left -= counts[-1]
    assert f"{left:,}" in str(ww).splitlines()[-1]


@pytest.mark.parametrize(
    ("names", "efficiency", "purity"),
    [
        (("e_nu_qq", "mu_nu_qq"), 0.866, 0.976),  # these two rows are the plain cuts of docs/validation/selection.md
        (("four_jets",), 0.75, 0.765),
        (("tau_nu_qq",), 0.6, 0.85),
        (("two_leptons",), 0.5, 0.95),
    ],
)
def test_efficiency_and_purity(ww, names, efficiency, purity):
    samples = {"ww": ww} | {name: select(DATA / f"{name}_240.root", sqrt_s=240) for name in ("qq", "zz")}
    right = sum((true_category(ww.categories[name].truth) == name).sum() for name in names)
    taken = sum(CROSS_SECTIONS[k] * len(s.categories[name]) / s.n_read for k, s in samples.items() for name in names)
    assert right / np.isin(true_category(ww.truth), names).sum() > efficiency
    assert right / ww.n_read * CROSS_SECTIONS["ww"] / taken > purity


def test_nothing_seen_is_lost_or_counted_twice(ww):
    """Delphes works out the missing momentum by itself."""
    tree = uproot.open(WW)["Delphes"]
    pt, eta, phi = (tree[f"MissingET.{name}"].array()[:, 0].to_numpy() for name in ("MET", "Eta", "Phi"))
    missing = np.stack([pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta)], axis=1)
    for name in ("e_nu_qq", "mu_nu_qq", "tau_nu_qq", "four_jets"):
        found = ww.categories[name]
        total = found.leptons.sum(axis=1) + found.jets.sum(axis=1) + found.photons.sum(axis=1) + found.missing
        np.testing.assert_allclose(total, np.broadcast_to([240, 0, 0, 0], total.shape), atol=1e-9)
        np.testing.assert_allclose(found.missing[:, 1:], missing[found.index - 1], atol=0.2)
        unknown = {name for name, values in found.variables.items() if not np.isfinite(values).all()}
        assert unknown <= NEED_MORE_THAN_JETS


def test_merging_scales_are_fastjets(ww):
    found, tree = ww.categories["four_jets"], uproot.open(WW)["Delphes"]
    for n in ("23", "34"):
        stored = tree[f"JetDurhamN4.ExclYmerge{n}"].array()[found.index - 1, 0].to_numpy()
        assert np.quantile(np.abs(found.variables[f"y{n}"] / stored - 1), 0.995) < 0.005  # the file's rounding


@pytest.mark.parametrize(
    ("name", "pdg", "share"), [("e_nu_qq", 11, 0.98), ("mu_nu_qq", 13, 0.98), ("tau_nu_qq", 15, 0.8)]
)
def test_the_lepton_is_the_true_one(ww, name, pdg, share):
    found = ww.categories[name]
    found = found[true_category(found.truth) == name]
    is_lepton = np.abs(found.truth.ids) == pdg
    true, charged = found.truth.momenta[is_lepton], found.charges[:, 0] != 0
    assert np.mean(cos_between(found.leptons[:, 0], true) > 0.98) > share
    assert np.mean((found.charges[:, 0] == -np.sign(found.truth.ids[is_lepton]))[charged]) > 0.99
    if pdg != 15:  # bare electrons are 1.8 GeV low, and bare muons 0.8 GeV
        assert abs(np.mean(found.leptons[:, 0, 0] - true[:, 0])) < 0.3


def test_truth_is_the_negative_w_then_the_positive(ww):
    ids, momenta = ww.truth.ids, ww.truth.momenta
    assert (np.sign(ids) == [1, -1, 1, -1]).all()
    assert (ids % 2 == [1, 0, 0, 1]).all()
    assert np.median(mass(momenta.reshape(-1, 2, 2, 4).sum(axis=2)), axis=0) == pytest.approx(80.4, abs=0.15)
    assert ww.beam_spread == pytest.approx(0.00185, rel=0.03)
    quark_pairs = select(DATA / "qq_240.root", sqrt_s=240, max_events=100).truth
    assert not quark_pairs.ids.any()
    assert np.isnan(quark_pairs.momenta).all()


def test_cuts_can_be_changed_added_removed_and_replaced():
    def heavy(variables):
        return variables["m_jj"] > 80

    usual = some()
    changed = some(
        cuts={"four_jets": {"y34": (0.01, None), "y23": None}, "l_nu_qq": {"heavy": heavy}, "two_leptons": None}
    )
    assert 0 < len(changed.categories["four_jets"]) < len(usual.categories["four_jets"])
    assert changed.categories["four_jets"].variables["y34"].min() >= 0.01
    muons = usual.categories["mu_nu_qq"]
    assert changed.categories["mu_nu_qq"].index.tolist() == muons.index[heavy(muons.variables)].tolist()
    assert list(changed.categories) == list(DEFAULT_CUTS)[:-1]
    assert "y23" not in changed.settings["cuts"]["four_jets"]
    assert json.loads(json.dumps(changed.settings)) == changed.settings != usual.settings
    assert some(cuts={"e_nu_qq": heavy}).categories["e_nu_qq"].variables["E_l"].min() < 15
    assert some(cuts={"four_jets": {"y34": [0.003, np.inf]}}).settings == usual.settings


@pytest.mark.parametrize("change", [{"E_l": (60, None)}, {"abs_cos_l": (None, 0.5)}, None])
def test_leptons_that_fail_a_tightened_cut_do_not_become_taus(change):
    usual, tight = some(), some(cuts={"l_nu_qq": change})
    assert len(tight) < len(usual) - 50
    assert len(tight) + sum(tight.skipped.values()) == 1000
    for name in "four_jets", "tau_nu_qq", "two_leptons":
        assert tight.categories[name].index.tolist() == usual.categories[name].index.tolist()


def test_a_cut_on_a_variable_reaches_each_category_that_has_it():
    by_category = some(cuts={name: {"m_jj": (70, None)} for name in ("l_nu_qq", "tau_nu_qq")})
    assert some(cuts={"m_jj": [70, False]}).settings == by_category.settings
    by_function = some(cuts={"heavy": lambda variables: variables["m_jj"] >= 70})
    for name in "mu_nu_qq", "four_jets":
        assert by_function.categories[name].index.tolist() == by_category.categories[name].index.tolist()


def test_a_split_loses_no_event():
    muons, split = some().categories["mu_nu_qq"], some(split_by={"cos_l": [-0.5, 0.5]})
    cos = cos_and_phi(muons.leptons[:, 0])[0]
    expected = {"cos_l < -0.5": cos < -0.5, "-0.5 ≤ cos_l < 0.5": abs(cos) < 0.5, "cos_l ≥ 0.5": cos > 0.5}
    for label, inside in expected.items():
        assert split.categories[f"mu_nu_qq, {label}"].index.tolist() == muons.index[inside].tolist()
    assert (len(split), split.categories["four_jets"].kind) == (len(some()), "four_jets")


@pytest.mark.parametrize("split_by", [None, "n_leptons"])
def test_no_selected_event_is_an_empty_result(split_by):
    found = some(cuts={"visible_fraction": (5, None)}, split_by=split_by)
    assert (len(found), sum(found.skipped.values())) == (0, 1000)
    assert "100.0%" in str(found).splitlines()[-1]
    with pytest.raises(ValueError, match="No event"):
        found.to_events()


@pytest.mark.parametrize(
    ("cuts", "message"),
    [
        ({"six_jets": None}, "unknown category 'six_jets'"),
        ({"four_jets": {"thrust": (0, 1)}}, "Cannot cut on 'thrust'. The variables are .*y34"),
        ({"four_jets": {"thrust": None}}, "no cut on 'thrust' to remove"),
        ({"four_jets": {"y34": 0.01}}, "must be a pair"),
        ({"four_jets": {"y34": (0, True)}}, "must be a pair"),
        ({"four_jets": {"y34": ("0", "1")}}, "must be a pair"),
        ({"y34": (False, False)}, "needs a limit"),
        ({"four_jets": {"y34": (1, 0)}}, "the lower one first"),
        ({"four_jets": {"y34": (np.nan, 1)}}, "the lower one first"),
        ({"four_jets": "y34 > 0.01"}, "a dict of ranges, a function, or None"),
        ({"four_jets": lambda variables: variables["y34"]}, "must return true or false"),
        (dict.fromkeys(DEFAULT_CUTS), "every category off"),
        (len, "must be a dict by category"),
    ],
)
def test_bad_cuts_are_explained(cuts, message):
    with pytest.raises(ValueError, match=message):
        some(cuts=cuts)


def test_events_for_the_fit_account_for_all_and_state_their_selection(ww):
    events = ww.to_events()
    assert len(events) + sum(events.skipped.values()) == events.n_read == ww.n_read
    assert events.skipped["four_jets, which needs a simulation"] == len(ww.categories["four_jets"])
    assert events.massive_jets
    assert str(ww.cut_flow) in events.notes[0]
    muons, channel = ww.categories["mu_nu_qq"], events.select("mu- vm~ j j", shuffle_jets=True)
    negative = muons[muons.charges[:, 0] < 0]
    assert channel.index.tolist() == negative.index.tolist()
    np.testing.assert_allclose(channel.momenta[:, 0, 0], negative.leptons[:, 0, 0])
    selection = events.stated["selection"]
    assert {pickle.loads(pickle.dumps(selection))} == {selection}
    across = {
        "cos_l": np.zeros(2),
        "phi_l": np.array([0.45, 0.55]),
        "cos_j1": 0.9,
        "phi_j1": 3,
        "cos_j2": 0,
        "phi_j2": 0,
    }
    assert selection(across).tolist() == [False, True]


def test_changed_cuts_go_into_the_model_or_are_refused():
    events = some(cuts={"l_nu_qq": {"E_l": (30, 100), "abs_cos_l": (None, 0.9)}}).to_events()
    assert events.stated["cuts"] == {"E_l": (30, 100), "cos_l": (-0.9, 0.9), "cos_j": (-0.98, 0.98)}
    assert not [note for note in events.notes if "bias" in note]
    window = {"mu_nu_qq": {"m_jj": (70, 90)}}
    with pytest.raises(ValueError, match=r"\(m_jj\), and they may bias"):
        some(cuts=window).to_events()
    assert [
        note for note in some(cuts=window, trust="cuts").to_events().notes if "m_jj" in note and "Cut flow" not in note
    ]
    with pytest.raises(ValueError, match="can only be fitted with a simulation"):
        some(cuts={"l_nu_qq": None}).to_events()


def test_efficiency_is_flat_where_the_model_accepts_events(ww):
    """The fit relies on this. Outside, leptons are lost in the jets and along the beams."""
    events = ww.to_events()
    acceptance = wzfit.Model("mu- vm~ j j", 240, **events.stated).density().measurement.acceptance
    signal = np.flatnonzero(np.isin(true_category(ww.truth), ("e_nu_qq", "mu_nu_qq")))
    ids, momenta = np.abs(ww.truth.ids[signal]), ww.truth.momenta[signal]
    lepton, quarks = momenta[np.isin(ids, (11, 13))], momenta[ids < 10].reshape(-1, 2, 4)
    columns = [lepton[:, 0], *cos_and_phi(lepton), *cos_and_phi(quarks[:, 0]), *cos_and_phi(quarks[:, 1])]
    accepted = acceptance.weight(columns) > 0
    found = np.isin(signal + 1, np.concatenate([channel.index for channel in events.channels]))
    assert accepted.mean() > 0.8
    assert found[~accepted].mean() < 0.8
    for nearer_the_edge in -lepton[:, 0], np.abs(columns[1]), cos_between(lepton[:, None], quarks).max(axis=1):
        edge = accepted & (nearer_the_edge > np.quantile(nearer_the_edge[accepted], 0.9))
        assert found[edge].mean() == pytest.approx(found[accepted].mean(), abs=0.05)


def test_selecting_does_not_wait_for_tensorflow():
    program = (
        "import sys; from wzfit.selection import select; "
        "select(sys.argv[1]).to_events(); assert 'tensorflow' not in sys.modules"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, DATA / "stock_idea_240.root"], capture_output=True, check=True
    )
    assert not done.stdout  # FastJet's banner would spoil a command's JSON
