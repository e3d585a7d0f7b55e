"""Learning from simulation: one half of the small Delphes samples is the simulation, and the other the data."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import zfit
from iminuit import Minuit

from wzfit.selection import Truth, select
from wzfit.simulation.binning import CENTRES
from wzfit.simulation.file import read_learned
from wzfit.simulation.learning import learn
from wzfit.simulation.reweighting import Physics, Reweighting
from wzfit.simulation.source import Simulation
from wzfit.simulation.summaries import FOLDS, keys_of
from wzfit.simulation.sums import rescaled

DATA = Path(__file__).parents[1] / "data"
WW, ZZ = DATA / "detector" / "ww_240.root", DATA / "detector" / "zz_240.root"
TRUTH = {"m_w": 80.358, "gamma_w": 2.0843}
CUTS = {"two_leptons": {"m_ll": (150, None)}}  # leaves that channel too few events
ONLY_MUONS = dict.fromkeys(["e_nu_qq", "four_jets", "tau_nu_qq", "two_leptons"])
NUISANCES = ("sqrt_s", "hadronic_energy_scale")


def half(selected, parity):
    categories = {name: events[events.index % 2 == parity] for name, events in selected.categories.items()}
    return replace(selected, categories=categories, weights=selected.weights[1 - parity :: 2])


def with_events(selected, change):
    return replace(selected, categories={name: change(events) for name, events in selected.categories.items()})


@pytest.fixture(scope="module")
def halves():
    ww = select(WW, sqrt_s=240, cuts=CUTS)
    return half(ww, 0), half(ww, 1)


@pytest.fixture(scope="module")
def simulations(halves):
    mislabelled = Simulation(halves[0], 16.36, TRUTH | {"m_w": 80.458}, alternative="mislabelled")
    return [Simulation(ZZ, 1.362, name="zz"), Simulation(halves[0], 16.36, TRUTH), mislabelled]


@pytest.fixture(scope="module")
def learned(simulations):
    return learn(simulations, ["dg1z", "m_w"], sqrt_s=240, nuisances=NUISANCES, tree_level=True, cuts=CUTS)


@pytest.fixture(scope="module")
def data(learned, halves):
    return learned.rows(halves[1])


def own_rows(learned, selected, change=lambda events: events):
    """Of any events, the simulation's own included. A changed event stays in its fold."""
    found = {c: selected.categories[c] for c in learned.channels}
    return {c: learned.signal(c).binning.rows(learned.summariser(change(e), keys_of(e))) for c, e in found.items()}


def fit(learned, rows, weights=None, **fixed):
    """The signal's shape alone. Gives M_W and Δg1z, then their errors."""
    signals = {c: (learned.signal(c), learned.signal(c).at(rows[c])) for c in rows}

    def loss(m_w, dg1z):
        values = np.array(list((learned.centre | fixed | {"m_w": m_w, "dg1z": dg1z}).values()))
        logarithms = {c: np.log(at(values) / signal.cross_section(values)) for c, (signal, at) in signals.items()}
        return -2 * sum(np.sum(x * (weights[c] if weights else 1)) for c, x in logarithms.items())

    minuit = Minuit(loss, m_w=80.3, dg1z=0.01)
    minuit.errors, minuit.limits, minuit.tol = 0.03, [learned.ranges["m_w"], learned.ranges["dg1z"]], 0.01
    assert minuit.migrad().valid
    return np.array(minuit.values), np.array(minuit.errors)


def reweighted(learned, selected, **values):
    physics = Physics.of(TRUTH, 240.0, {"tree_level": True})
    series, events = learned.summariser.series, {c: selected.categories[c] for c in learned.channels}
    return {c: Reweighting(physics, series, e.truth, e.weights).weights(**values) for c, e in events.items()}


def test_independent_events_give_their_true_values_precisely(learned, data):
    values, errors = fit(learned, {c: own.rows for c, own in data.items()})
    assert np.all(np.abs(values - [80.358, 0]) < 3 * np.sqrt(2) * errors)  # the simulation is as small as the data
    assert 0.019 < errors[0] < 0.035  # the true fermions would give 0.019, and an equal-mass fit over 0.04


def test_the_errors_hold_on_independent_events(learned, data, halves):
    """A summary that had learned the simulation's noise would respond less on other events."""
    rows = {c: own.rows for c, own in data.items()}
    low, high = (fit(learned, rows, reweighted(learned, halves[1], m_w=80.358 + x, dg1z=x / 2))[0] for x in (-0.3, 0.3))
    assert high - low == pytest.approx([0.6, 0.3], rel=0.12)  # the response is known to 4% from so few events


@pytest.mark.parametrize("truth", [{"m_w": 80.358, "dg1z": 0.0}, {"m_w": 79.9, "dg1z": 0.2}])
def test_the_reweighted_simulation_itself_is_fitted_exactly(learned, halves, truth):
    values, errors = fit(learned, own_rows(learned, halves[0]), reweighted(learned, halves[0], **truth))
    assert np.all(np.abs(values - list(truth.values())) < 0.02 * errors)


def test_no_event_is_summarised_by_a_network_that_learned_from_it():
    selected = select(WW, sqrt_s=240, cuts=ONLY_MUONS, max_events=2600)
    events = selected.categories["mu_nu_qq"]
    in_first = keys_of(events) % FOLDS == 0
    momenta = np.where(in_first[:, None, None], 1.01, 1.0) * events.truth.momenta
    other = with_events(selected, lambda e: replace(e, truth=Truth(e.truth.ids, momenta)))
    both = [
        learn([Simulation(s, 16.36, TRUTH)], ["m_w", "dg1z"], sqrt_s=240, tree_level=True) for s in (selected, other)
    ]
    first, second = (one.summariser(events, keys_of(events)) for one in both)
    assert np.array_equal(first[in_first], second[in_first])  # which also shows that training is reproducible
    assert np.all(first[~in_first, 1] != second[~in_first, 1])


def test_replicas_spread_as_a_bootstrap_would(learned, halves):
    """The simulation is unweighted, so its error is that of data of its size."""
    rows = own_rows(learned, halves[0])["mu_nu_qq"]
    values = np.array(list(learned.centre.values()))
    replicas = [replica.signal("mu_nu_qq") for replica in learned.replicas(400)]
    rates = np.array([replica.cross_section(values) for replica in replicas])
    means = [np.average(CENTRES, weights=r.cells(learned.centre)[1][0, 0]) for r in replicas]
    assert rates.std() / rates.mean() == pytest.approx(len(rows) ** -0.5, rel=0.12)
    assert np.std(means) == pytest.approx(rows[:, 1].std() / len(rows) ** 0.5, rel=0.12)


def test_an_alternative_moves_the_result_by_its_difference(learned, data):
    rows = {c: own.rows for c, own in data.items()}
    shift = fit(learned.alternatives["mislabelled"], rows)[0] - fit(learned, rows)[0]
    assert shift[0] == pytest.approx(0.1, abs=0.005)


def test_nuisance_parameters_undo_what_they_describe(learned, halves):
    rows = own_rows(learned, halves[0], lambda e: rescaled(e, "hadronic_energy_scale", 1.002))
    rows = {"four_jets": rows["four_jets"]}  # over all channels, the shifts nearly cancel
    assert fit(learned, rows)[0][0] > 80.358 + 0.015
    assert fit(learned, rows, hadronic_energy_scale=1.002)[0][0] == pytest.approx(80.358, abs=0.005)
    rows = own_rows(learned, halves[0], lambda e: rescaled(e, "sqrt_s", 1.001))
    assert fit(learned, rows, sqrt_s=240.24)[0][0] == pytest.approx(80.358 * 1.001, abs=0.005)


def test_every_event_is_used_or_counted(learned, data, halves):
    assert list(learned.left_out) == ["two_leptons"]
    unused = sum(learned.skipped(halves[1]).values()) - sum(halves[1].skipped.values())
    assert unused > 0
    assert sum(len(own.rows) for own in data.values()) + unused == len(halves[1])


def test_the_zfit_pdf_is_the_same_density(learned, data):
    m_w, factor = zfit.Parameter("m_w", 80.5, *learned.ranges["m_w"]), zfit.Parameter("zz", 1.3, floating=False)
    pdf = learned.pdf("four_jets", m_w=m_w, dg1z=0.1, factors={"zz": factor}, luminosity=300)
    (signal, zz), rows = learned.channels["four_jets"].values(), data["four_jets"].rows

    def expected(mass):
        values = np.array([mass, 0.1, 240, 1])
        rate = signal.cross_section(values) + 1.3 * zz.cross_section(values[2:])
        return (signal.at(rows)(values) + 1.3 * zz.at(rows)(values[2:])) / rate, rate

    assert pdf.pdf(rows).numpy() == pytest.approx(expected(80.5)[0], rel=1e-9)
    assert float(pdf.get_yield().value()) == pytest.approx(300 * expected(80.5)[1])
    with zfit.run.set_graph_mode(False):
        slope = zfit.loss.UnbinnedNLL(learned.pdf("four_jets", m_w=m_w, dg1z=0.1, factors={"zz": 1.3}), rows).gradient()
        above = pdf.integrate(zfit.Space("score_m_w", 0.3, 5) * pdf.space.with_obs(["purity_class", *pdf.obs[2:]]))
        zfit.settings.set_seed(1)
        drawn = pdf.sample(20_000)["score_m_w"].numpy()
    assert float(slope[0]) == pytest.approx(np.log(expected(80.499)[0] / expected(80.501)[0]).sum() / 0.002, rel=1e-4)
    assert np.mean(drawn > 0.3) == pytest.approx(float(above[0]), abs=0.012)


def test_samples_and_histograms_follow_the_reweighted_events(learned, halves):
    signal, values = learned.signal("mu_nu_qq"), np.array([80.9, 0.0, 240, 1])
    rows, weights = own_rows(learned, halves[0])["mu_nu_qq"], reweighted(learned, halves[0], m_w=80.9)["mu_nu_qq"]
    edges, contents = signal.histograms(values)["score_m_w"]
    assert contents == pytest.approx(np.bincount(np.searchsorted(edges, rows[:, 1]), weights) * 16.36 / 5000, rel=2e-3)
    drawn = signal.sample(100_000, values, np.random.default_rng(2))
    assert drawn.mean(axis=0) == pytest.approx(np.average(rows, axis=0, weights=weights), abs=0.015)


def test_it_refuses_to_reweight_too_far(learned):
    with pytest.raises(ValueError, match=r"m_w = 83 is too far from the simulated 80\.358"):
        learned.signal("e_nu_qq").cross_section(np.array([83, 0, 240, 1]))
    with pytest.raises(ValueError, match="Give dg1z limits"):
        learned.pdf("e_nu_qq", dg1z=zfit.Parameter("dg1z", 0.0))


def test_a_saved_file_is_reused_only_for_the_same_analysis(learned, simulations, halves, data, tmp_path):
    learned.save(file := tmp_path / "learned.json")
    asked = {"sqrt_s": 240, "nuisances": NUISANCES, "tree_level": True, "cuts": CUTS, "file": file}
    again = learn(simulations, ["m_w", "dg1z"], **asked)
    assert np.array_equal(again.rows(halves[1])["four_jets"].rows, rows := data["four_jets"].rows)
    values = np.array([80.5, 0.1, 240.1, 1.001])
    old, new = (one.alternatives["mislabelled"].replicas(1)[0].signal("four_jets") for one in (learned, again))
    assert np.array_equal(old.at(rows)(values), new.at(rows)(values))
    for others, options, cause in (
        (simulations, {"seed": 1}, "seed: 0, not 1"),
        (simulations, {"tree_level": False}, "tree_level: True, not False"),
        (simulations[1:], {}, "simulation zz: not asked for"),
        ([replace(simulations[0], files=WW), *simulations[1:]], {}, "zz events: other events"),
    ):
        with pytest.raises(ValueError, match=f"learned for another analysis.*{cause}"):
            learn(others, ["m_w", "dg1z"], **asked | options)
    content = json.loads(file.read_text())
    file.write_text(json.dumps(content | {"left_out": {}}))
    with pytest.raises(ValueError, match="changed or damaged"):
        read_learned(file)


def test_data_must_be_independent_and_selected_alike(learned, halves):
    with pytest.raises(ValueError, match="cannot be their own simulation"):
        learned.rows(halves[0])
    with pytest.raises(ValueError, match="differ in cuts"):
        learned.rows(select(WW, sqrt_s=240, max_events=10))
    without = with_events(halves[1], lambda e: replace(e, variables=e.variables | {"y34": np.nan * e.weights}))
    with pytest.raises(ValueError, match="lack track counts or jet resolutions"):
        learned.rows(without)


@pytest.mark.parametrize(
    ("simulations", "options", "cause"),
    [
        (lambda: [Simulation(WW, truth=TRUTH)], {}, "has no cross_section"),
        (lambda: [Simulation(WW, 16.36)], {}, "0 simulations have a truth"),
        (lambda: [Simulation(WW, 16.36, {"gamma_w": 2.0})], {}, "m_w at least"),
        (lambda: [Simulation(ZZ, 1.362, TRUTH)], {}, "are no W pairs"),
        (lambda: [Simulation(ZZ, 1.362, TRUTH)], {"collections": {"truth": None}}, "have no truth"),
        (lambda: [Simulation(ZZ, 1.362, TRUTH)], {"sqrt_s": 190}, "beams have sqrt_s = 2"),
        (lambda: [Simulation(select(WW, sqrt_s=240, max_events=200), 16.36, TRUTH)], {}, "too few events"),
        (lambda: [Simulation(WW, 16.36, TRUTH)], {"diagrams": "all", "isr": False}, "'isr' is no option"),
        (lambda: [Simulation(WW, 16.36, TRUTH | {"diagrams": "CC03"})], {"diagrams": "all"}, "cannot turn that"),
        (lambda: [Simulation(WW, 16.36, TRUTH)], {"floating": ["m_z"]}, "cannot vary 'm_z'"),
        (lambda: [Simulation(WW, 16.36, TRUTH), Simulation(ZZ, 1, alternative="x")], {}, "replaces nothing"),
        (lambda: [Simulation(WW, 16.36, TRUTH), Simulation(WW, 16.36)], {}, "would count twice"),
    ],
)
def test_bad_input_names_its_cause(simulations, options, cause):
    with pytest.raises(ValueError, match=cause):
        learn(simulations(), **{"sqrt_s": 240} | options)
