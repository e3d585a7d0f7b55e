"""The same events in every layout give the same selection, and a faulty source names its fault."""

from functools import cache
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
import vector

from wzfit.selection import is_detector_file, select, sources
from wzfit.selection.particles import Particles
from wzfit.selection.truth import hard_fermions

DATA = Path(__file__).parents[1] / "data" / "detector"
WW, FLOW, STOCK = DATA / "ww_240.root", DATA / "particle_flow_240.root", DATA / "stock_idea_240.root"
N = 600


def collection(path, name, fields):
    tree = uproot.open(path)["Delphes"]
    return ak.zip({field: tree[f"{name}.{field}"].array(entry_stop=N) for field in fields.split()})


def cartesian(found, **fields):
    size = ak.values_astype(found, np.float64)
    p = vector.zip({"pt": size.PT, "eta": size.Eta, "phi": size.Phi, "mass": size.Mass if "Mass" in size.fields else 0})
    return ak.zip({"px": p.px, "py": p.py, "pz": p.pz, "E": p.E} | {new: found[old] for new, old in fields.items()})


@cache
def ntuple():
    """The first events of the slim file, as a user's own records."""
    jets = "PT Eta Phi Mass NCharged"
    truth = collection(WW, "Particle", "PID Status Px Py Pz E")
    return {
        "electrons": cartesian(collection(WW, "Electron", "PT Eta Phi Charge"), charge="Charge"),
        "muons": cartesian(collection(WW, "Muon", "PT Eta Phi Charge"), charge="Charge"),
        "photons": cartesian(collection(WW, "Photon", "PT Eta Phi")),
        "two_jets": cartesian(collection(WW, "JetDurhamN2", jets), tracks="NCharged"),
        "four_jets": cartesian(collection(WW, "JetDurhamN4", jets), tracks="NCharged"),
        "truth": ak.zip(
            {"pdg": truth.PID, "status": truth.Status, "px": truth.Px, "py": truth.Py, "pz": truth.Pz, "E": truth.E}
        ),
    }


def without(*names):
    return {name: found for name, found in ntuple().items() if name not in names}


def moved(collections, change):
    """``change`` gives new components, by name, for a collection."""
    return {name: ak.zip({f: found[f] for f in found.fields} | change(found)) for name, found in collections.items()}


def crossing(p, angle=0.03):
    """Into the laboratory, where both beams lean towards +x by half the angle."""
    beta_gamma, gamma = np.tan(angle / 2), 1 / np.cos(angle / 2)
    return {"E": gamma * p.E + beta_gamma * p.px, "px": gamma * p.px + beta_gamma * p.E}


def boosted_along_z(p):
    return {"E": 1.025 * p.E + 0.225 * p.pz, "pz": 1.025 * p.pz + 0.225 * p.E}


def flat(collections, joint="_"):
    return {f"{name}{joint}{field}": found[field] for name, found in collections.items() for field in found.fields}


def write_tree(path, branches, name="events"):
    with uproot.recreate(path) as file:
        file.mktree(name, {key: values.type.content for key, values in branches.items()}).extend(branches)
    return path


def assert_alike(found, expected, atol=1e-3):
    assert (found.n_read, found.skipped) == (expected.n_read, expected.skipped)
    assert len(expected)
    for name, category in expected.categories.items():
        for field in ("index", "leptons", "charges", "flavours", "jets", "photons", "missing"):
            np.testing.assert_allclose(getattr(found.categories[name], field), getattr(category, field), atol=atol)


def assert_same_truth(found, expected):
    assert expected.truth.known.all()
    assert (found.truth.ids == expected.truth.ids).all()
    np.testing.assert_allclose(found.truth.momenta, expected.truth.momenta, atol=1e-3)


@pytest.fixture(scope="module")
def slim():
    return select(WW, sqrt_s=240, max_events=N)


@pytest.mark.parametrize("kind", ["dict", "awkward", "parquet", "flat parquet", "tree", "rntuple"])
def test_jagged_collections(slim, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "PIECE", 250)
    source = ntuple() if kind == "dict" else ak.Array(ntuple())
    if kind.endswith("parquet"):
        events, source = source if kind == "parquet" else ak.Array(flat(ntuple())), tmp_path / "events [1].parquet"
        ak.to_parquet(events, tmp_path / "plain.parquet", row_group_size=170, extensionarray=kind == "parquet")
        (tmp_path / "plain.parquet").rename(source)
    elif kind == "tree":
        source = write_tree(tmp_path / "events.root", flat(ntuple()), "mine")
    elif kind == "rntuple":
        with uproot.recreate(source := tmp_path / "events.root") as file:
            file.mkrntuple("events", ak.Array(ntuple()))
    found = select(source, sqrt_s=240)
    assert_alike(found, slim)
    assert_same_truth(found, slim)
    assert found.settings == slim.settings
    assert not isinstance(source, Path) or is_detector_file(source)


def test_files_follow_one_another_up_to_max_events(slim, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "PIECE", 150)
    columns = ak.Array(flat(ntuple()) | {"weight": np.arange(N) % 3 + 0.5})
    paths = [tmp_path / f"{k}.parquet" for k in range(3)]
    for path, part in zip(paths, (columns[:200], columns[200:], columns), strict=True):
        ak.to_parquet(part, path)
    seen = []
    found = select(paths, sqrt_s=240, max_events=530, progress=seen.append)
    assert_alike(found, select(WW, sqrt_s=240, max_events=530))
    assert (sum(seen), found.sum_of_weights) == (530, ak.sum(columns.weight[:530]))
    four_jets = found.categories["four_jets"]
    assert (four_jets.weights == (four_jets.index - 1) % 3 + 0.5).all()
    assert (four_jets.truth.ids == slim.truth.ids[four_jets.index - 1]).all()


@pytest.mark.parametrize(
    ("change", "for_data", "note"),
    [
        (crossing, {"crossing_angle": 0.03}, "30 mrad"),
        (lambda p: {"py": -p.py, "pz": -p.pz}, {"electron_beam": "-z"}, "rotated"),
        (lambda p: {name: 1000.0 * p[name] for name in ("E", "px", "py", "pz")}, {}, "MeV"),
    ],
)
def test_other_frames_and_units(slim, change, for_data, note):
    simulation = select(moved(ntuple(), change), sqrt_s=240)
    assert_same_truth(simulation, slim)
    for found in simulation, select(moved(without("truth"), change), sqrt_s=240, **for_data):
        assert_alike(found, slim)
        assert note in str(found)


def test_own_names_and_inclusive_jets_without_tracks(slim):
    source = without("two_jets", "four_jets") | {"Hadrons": ntuple()["two_jets"][["px", "py", "pz", "E"]]}
    found = select(source, sqrt_s=240, collections={"jets": "Hadrons"})
    muons, expected = found.categories["mu_nu_qq"], slim.categories["mu_nu_qq"]
    assert len(muons) < 1.05 * len(expected)
    np.testing.assert_allclose(muons[np.isin(muons.index, expected.index)].jets, expected.jets, atol=1e-3)
    assert "no track counts" in str(found)
    with pytest.raises(ValueError, match="Cannot cut on 'jet_tracks', which these jets do not give"):
        select(source, sqrt_s=240, collections={"jets": "Hadrons"}, cuts={"l_nu_qq": {"jet_tracks": (8, None)}})


def test_particle_flow_gives_the_leptons_and_jets_of_delphes():
    own, delphes = select(FLOW, sqrt_s=240), select(FLOW, sqrt_s=240, collections={"particles": None})
    assert (own.settings["level"], delphes.settings["level"]) == ("particle flow", "Durham jets")
    n_alike = 0
    for name, category in delphes.categories.items():
        _, here, there = np.intersect1d(own.categories[name].index, category.index, return_indices=True)
        found, expected = own.categories[name][here], category[there]
        n_alike += len(found)
        np.testing.assert_allclose(found.jets, expected.jets, atol=0.01)
        np.testing.assert_allclose(found.leptons, expected.leptons, atol=0.01)
        for variable in ("n_tracks", "y23_jets", "y45"):
            np.testing.assert_allclose(found.variables.get(variable, 0), expected.variables.get(variable, 0), atol=1e-5)
    assert n_alike >= len(delphes) - 1 > 40  # Delphes drops 1% of its leptons at random


def test_stock_idea_card_is_reclustered():
    found = select(STOCK)
    assert (found.sqrt_s, found.settings["level"], found.beam_spread) == (240, "particle flow", 0)
    assert found.truth.ids[[0, 2, 6, 7]].tolist() == [
        [3, -4, 2, -1],
        [1, -2, 12, -11],
        [13, -14, 14, -13],
        [15, -16, 2, -1],
    ]
    electrons = found.categories["e_nu_qq"]
    assert electrons.index.tolist() == [3, 6]
    np.testing.assert_allclose(electrons.leptons[:, 0], electrons.truth.momenta[:, 3], atol=3)
    np.testing.assert_allclose(electrons.jets.sum(axis=1), electrons.truth.momenta[:, :2].sum(axis=1), atol=6)
    generated = select(STOCK, collections={"particles": None, "jets": None})
    assert generated.settings["level"] == "generated particles"
    np.testing.assert_allclose(generated.categories["e_nu_qq"].missing, electrons.missing, atol=3)
    assert generated.categories["four_jets"].index.tolist() == found.categories["four_jets"].index.tolist()


def edm4hep_truth(name, parents):
    record = collection(STOCK, "Particle", "PID Status M1 Px Py Pz Mass")
    has_parent = record.M1 >= 0
    end = ak.Array([np.cumsum(row) for row in has_parent.tolist()])
    fields = {"PDG": record.PID, "generatorStatus": record.Status, "mass": record.Mass}
    fields |= {f"momentum.{x}": record[f"P{x}"] for x in "xyz"} | {
        "parents_begin": end - has_parent,
        "parents_end": end,
    }
    return {f"{name}.{field}": values for field, values in fields.items()} | {f"{parents}.index": record.M1[has_parent]}


@pytest.mark.parametrize(("identity", "leptons"), [("PDG", "{}_objIdx.index"), ("type", "{}#0.index")])
def test_reconstructed_edm4hep(identity, leptons, tmp_path):
    flow = collection(FLOW, "ParticleFlowCandidate", "PID Charge PT Eta Phi Mass")
    p = cartesian(flow)
    fields = {identity: flow.PID * (flow.Charge == 0), "charge": flow.Charge, "energy": p.E, "mass": flow.Mass}
    branches = {
        f"ReconstructedParticles.{k}": v for k, v in (fields | {f"momentum.{x}": p[f"p{x}"] for x in "xyz"}).items()
    }
    for name, pdg in ("Electron", 11), ("Muon", 13):
        branches[leptons.format(name)] = ak.local_index(flow.PID)[abs(flow.PID) == pdg]
    path = write_tree(tmp_path / "edm4hep.root", branches | {"EventHeader.weight": ak.ones_like(p.E[:, :1]) / 2})
    with uproot.update(path) as file:
        file.mktree("metadata", {"version": "int32"})
    found = select(path, sqrt_s=240)
    assert_alike(found, select(FLOW, sqrt_s=240))
    assert found.sum_of_weights == 60  # A constant weight counts as 1.
    assert not found.truth.known.any()
    assert is_detector_file(path)


@pytest.mark.parametrize(
    "names", [("Particle", "_Particle_parents"), ("Particle", "Particle#0"), ("MCParticles", "_MCParticles_parents")]
)
def test_generated_edm4hep(names, tmp_path):
    found = select(write_tree(tmp_path / "edm4hep.root", edm4hep_truth(*names)))
    expected = select(STOCK, collections={"particles": None, "jets": None})
    assert_alike(found, expected)
    assert_same_truth(found, expected)


@pytest.mark.parametrize(
    ("pdg", "mother", "status", "expected"),
    [
        ([24, -24, -13, 14, -2, 1], [-1, -1, 0, 0, 1, 1], 1, [1, -2, 14, -13]),
        ([23, 23, 1, 1, -1, -1], [-1, -1, 0, 1, 0, 1], 1, [1, -1, 1, -1]),
        ([11, 22, 4, -3, 15, -16, 21], [-1, 0, 0, 0, 0, 0, 2], 2, [15, -16, 4, -3]),
        ([22, 11, 2, -12, -1], [-1] * 5, 23, [11, -12, 2, -1]),
        ([11, -12, 2, -1], [-1] * 4, 1, [11, -12, 2, -1]),
        ([11, -12, 1, -2], [-1] * 4, 23, [0] * 4),
        ([23, 22, 5, -5], [-1, -1, 0, 0], 23, [0] * 4),
    ],
)
def test_hard_fermions_of_other_generators(pdg, mother, status, expected):
    n = len(pdg)
    momenta = np.column_stack([80.0 + np.arange(n), np.ones((n, 3))])
    fields = {"pdg": np.array(pdg), "mother": np.array(mother), "status": np.full(n, status)}
    truth = hard_fermions(Particles(1, np.zeros(n, dtype=int), momenta, fields))
    assert truth.ids[0].tolist() == expected
    if expected[0]:
        rows = (truth.momenta[0, :, 0] - 80).astype(int)
        assert [pdg[row] for row in rows] == expected
        assert mother[rows[0]] == mother[rows[1]]


def with_lepton_in_jets():
    source = without("truth", "two_jets", "four_jets")
    return source | {"jets": ntuple()["four_jets"]}


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (lambda: WW, {"sqrt_s": None}, "ww_240.root: the collision energy is not stated.*around 240"),
        (lambda: WW, {"sqrt_s": 190}, "its beams have sqrt_s = 2.*190 GeV was given"),
        (lambda: STOCK, {"sqrt_s": 240.1}, "it states sqrt_s = 240 GeV"),
        (lambda: without("truth"), {"sqrt_s": 365}, "point to sqrt_s = 2.*not 365"),
        (lambda: moved(ntuple(), boosted_along_z), {}, "the beams have 1[45].* and 9[56].* GeV"),
        (with_lepton_in_jets, {}, "no lepton or photon is also in a jet"),
        (lambda: moved(without("truth"), crossing), {}, "crossed at 0.03"),
        (lambda: WW, {"crossing_angle": 30}, "in radians"),
        (lambda: [WW, FLOW], {"max_events": 10_001}, "holds particle flow and an earlier file Durham jets"),
        (lambda: WW, {"collections": {"jets": "Jet"}}, "gives 'Jet' for the jets, but there is no such"),
        (lambda: WW, {"collections": {"taus": "Tau"}}, "unknown role 'taus'"),
        (lambda: WW, {"collections": {"two_jets": "JetDurhamN4"}}, "exactly 2 jets has 4"),
        (lambda: {"Hadrons": ntuple()["two_jets"]}, {}, "It has: Hadrons. Say which is which"),
        (lambda: without("two_jets", "four_jets"), {}, "no particle-flow objects or jets"),
        (lambda: ntuple() | {"muons": ntuple()["photons"]}, {}, "the muons .* have no charge"),
        (lambda: moved(ntuple(), lambda p: {"px": p.px * np.nan}), {}, "event 1.*two_jets.px is missing, NaN"),
        (lambda: flat(ntuple()) | {"muons_charge": ntuple()["photons"].E}, {}, "muons_charge is not as long"),
        (lambda: ntuple() | {"weight": np.full(N, np.inf)}, {}, "the weight is inf"),
        (lambda: ak.Array(ntuple())[:0], {}, "there are no events"),
        (lambda: 3.5, {}, "a float cannot be read as events"),
        (lambda: DATA / "README.md", {}, "the format is unknown"),
    ],
)
def test_faulty_sources_are_explained(source, options, message):
    with pytest.raises(ValueError, match=message):
        select(source(), **{"sqrt_s": 240, "max_events": N} | options)


def test_a_trusted_input_is_taken_as_given():
    assert select(moved(without("truth"), crossing), sqrt_s=260, trust=["sqrt_s", "crossing_angle"]).sqrt_s == 260


def test_damaged_files_and_flat_tables_are_no_detector_files(tmp_path):
    (cut_short := tmp_path / "short.root").write_bytes(WW.read_bytes()[:50_000])
    with pytest.raises(ValueError, match=r"short.root: the file is truncated, damaged or not ROOT"):
        select(cut_short, sqrt_s=240)
    table = write_tree(tmp_path / "flat.root", {f"muon_p{x}": ak.Array([1.0, 2.0]) for x in "xyz"})
    assert not any(map(is_detector_file, [cut_short, table, DATA / "README.md", tmp_path / "absent.root"]))
    assert all(map(is_detector_file, [WW, STOCK]))
