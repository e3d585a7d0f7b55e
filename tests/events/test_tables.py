import sys
from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot
import vector

from wzfit import read
from wzfit.events.kinematics import cos_and_phi

DATA = Path(__file__).parents[1] / "data" / "events"
SEMILEPTONIC = DATA / "ww_semileptonic_ecm190.root"
STATE = "mu- vm~ j j"
OBJECTS = ("lep", "jet1", "jet2")
AXES = ("e", "px", "py", "pz")


@pytest.fixture(scope="module")
def frame():
    with uproot.open(SEMILEPTONIC) as file:
        arrays = file["events"].arrays(library="np", entry_stop=400)
    names = [f"{name}_{axis}" for name in OBJECTS for axis in AXES]
    return pd.DataFrame({name: arrays[name].astype(float) for name in names} | {"lep_pdg": arrays["lep_pdg"]})


@pytest.fixture(scope="module")
def partons():
    return read(DATA / "cc10_mum_190_isr.lhe.gz", max_events=200).channels[0].momenta


@pytest.fixture
def observables(partons):
    cos, phi = cos_and_phi(partons)
    columns = {"E_l": partons[:, 0, 0]}
    for label, i in (("l", 0), ("j1", 2), ("j2", 3)):
        columns |= {f"cos_{label}": cos[:, i], f"phi_{label}": phi[:, i]}
    return pd.DataFrame(columns | {"E_h": partons[:, 2:, 0].sum(axis=1)})


def muons(source, **options):
    return read(source, **{"sqrt_s": 190} | options).select(STATE, shuffle_jets=True)


def assert_same(a, b, atol=1e-8):
    assert a.index.tolist() == b.index.tolist()
    np.testing.assert_allclose(a.momenta, b.momenta, atol=atol)


def vectors(frame, name):
    return vector.array({axis.replace("e", "E"): frame[f"{name}_{axis}"].to_numpy() for axis in AXES})


def test_root_and_lhe_of_the_same_events_agree():
    tree = read(DATA / "sherpa_munuqq_ecm190.root", sqrt_s=190)
    record = read(DATA / "sherpa_munuqq_ecm190.lhe.gz")
    for state in ("mu- vm~ u d~", "mu+ vm u~ d"):
        assert_same(*(events.select(state, shuffle_jets=False) for events in (tree, record)), atol=1e-6)


def test_every_container_gives_the_same_events(frame, tmp_path):
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv.gz")
    with uproot.recreate(tmp_path / "a.root") as file:
        file["events"] = dict(frame.items())
    nested = {name: vectors(frame, name) for name in OBJECTS} | {"lep_pdg": frame.lep_pdg}
    records = {name: ak.zip({axis: frame[f"{name}_{axis}"].to_numpy() for axis in AXES}) for name in OBJECTS}
    records = ak.zip(records | {"lep_pdg": frame.lep_pdg.to_numpy()}, depth_limit=1)
    ak.to_parquet(records, tmp_path / "b.parquet", extensionarray=False)
    expected = muons(SEMILEPTONIC, max_events=400)
    for source in (frame, frame.to_records(), nested, records, *tmp_path.iterdir()):
        assert_same(muons(source), expected)


@pytest.mark.parametrize("components", ["pt eta phi mass", "e theta phi mass", "p costheta phi e"])
def test_other_coordinates(frame, components):
    table = {f"{c}_{name}": getattr(vectors(frame, name), c) for name in OBJECTS for c in components.split()}
    assert_same(muons(table | {"lep_pdg": frame.lep_pdg}), muons(frame), atol=1e-4)


def test_momentum_arrays(partons):
    as_vectors = vector.array(dict(zip(("E", "px", "py", "pz"), np.moveaxis(partons, 2, 0), strict=True)))
    for source in (partons, as_vectors, ak.Array(partons)):
        events = read(source[:, ::-1], sqrt_s=190, final_state="d~ u vm~ mu-")
        np.testing.assert_allclose(events.select("mu- vm~ u d~", shuffle_jets=False).momenta, partons, atol=1e-9)
    with pytest.raises(ValueError, match="needs final_state"):
        read(partons, sqrt_s=190)


@pytest.mark.parametrize(
    "save",
    [
        lambda f: f.to_csv(sep=";", decimal=",", index=False),
        lambda f: f.to_csv(decimal=",", index=False),
        lambda f: "\ufeff" + f.rename(columns=str.upper).to_csv(sep="\t", index=False, lineterminator="\r\n"),
        lambda f: 'Run 7, "lep_px and more\n\n' + f.to_csv(index=False).replace("\n", "\n,,,\n\n", 5),
        lambda f: "# " + f.to_csv(sep=" ", index=False) + "# end\n",
        lambda f: f.rename(columns={"lep_e": "Lepton Energy [GeV]"}).to_csv(index=False).replace("\n", ",\n"),
        lambda f: f.to_csv(index=False).replace("\n", "\n" + "GeV," * 12 + "-\n", 1),
        lambda f: (1000 * f).assign(lep_pdg=f.lep_pdg).to_csv(index=False),
    ],
)
def test_tables_as_people_save_them(frame, tmp_path, save):
    (tmp_path / "a.csv").write_bytes(save(frame).encode())
    assert_same(muons(tmp_path / "a.csv"), muons(frame))


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda f: f.to_csv(index=False, header=False), "no line names the columns"),
        (lambda f: f.to_csv(index=False)[:-50], "event 400: '.*' is nan"),
        (lambda f: f.to_csv(index=False).replace(".", ","), "decimal commas"),
        (lambda f: f.to_csv(index=False) + "1," * 13 + "1\n", "event 401: its row has more values"),
        (lambda f: f.to_csv(index=False) + "Total\n", "event 401: "),
        (lambda f: (1000 * f).to_csv(sep=";", float_format="{:,.0f}".format), "decimals or thousands"),
        (lambda f: f[:0].to_csv(index=False), "no events"),
    ],
)
def test_ambiguous_tables(frame, tmp_path, save, message):
    (tmp_path / "a.csv").write_text(save(frame))
    with pytest.raises(ValueError, match=rf"a\.csv: .*{message}"):
        muons(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f, {"sqrt_s": None}, "Give sqrt_s"),
        (lambda f: f, {"sqrt_s": 200}, "point to sqrt_s = 1[89]"),
        (lambda f: f, {"sqrt_s": 183}, "point to sqrt_s = 1[89]"),
        (lambda f: f, {"sqrt_s": 190_000}, "must be in GeV"),
        (lambda f: f.assign(sqrt_s=189), {}, "states sqrt_s = 189"),
        (lambda f: f, {"final_state": "j j j j"}, "but the table has"),
        (lambda f: f, {"columns": {"lep": "muon"}}, "no column for 'muon'"),
        (lambda f: f.drop(columns="lep_pdg"), {}, "charge or flavour"),
        (lambda f: f.drop(columns="jet2_py"), {}, "jet2 needs"),
        (lambda f: f.drop(columns="jet2_e"), {}, "jets have no masses"),
        (lambda f: f.assign(lep_charge=np.sign(f.lep_pdg)), {}, "contradicts the charge"),
        (lambda f: f.assign(LEP_PX=0.0), {}, "could each be lep_px"),
        (lambda f: f.assign(jet1_px=f.jet1_px.mask(f.index == 6)), {}, "event 7: 'jet1_px' is nan"),
        (lambda f: f.assign(**{f"lep_{a}": 1000 * f[f"lep_{a}"] for a in AXES}), {}, "all in GeV or all in MeV"),
        (lambda f: f.add_prefix("gen_"), {}, "recognised no particle"),
    ],
)
def test_bad_tables(frame, change, options, message):
    with pytest.raises(ValueError, match=message):
        muons(change(frame), **options)


@pytest.mark.parametrize("resolution", [0.001, 0.03, 0.25])
def test_smeared_events_are_accepted(frame, resolution):
    rng = np.random.default_rng(1)
    smeared = frame.copy()
    for name in OBJECTS:
        smeared[[f"{name}_{axis}" for axis in AXES]] *= (1 - resolution / 2) * rng.lognormal(
            0, resolution, (len(frame), 1)
        )
    assert len(read(smeared, sqrt_s=190)) == len(frame)


def test_one_badly_measured_event_is_accepted(frame):
    assert len(read(frame[:1].assign(jet1_e=130.0), sqrt_s=190)) == 1


def test_charge_and_weights_come_from_the_table(frame):
    weights = np.where(frame.index % 5, 2.0, -1.0)
    table = frame.drop(columns="lep_pdg").assign(lep_charge=-np.sign(frame.lep_pdg), weight=weights)
    channel = read(table, sqrt_s=190, final_state=STATE).select("mu+ vm j j", shuffle_jets=True)
    assert channel.weights.tolist() == weights[frame.lep_pdg < 0].tolist()


def test_truth_columns_only_when_asked():
    measured = read(SEMILEPTONIC, sqrt_s=190)
    with pytest.raises(ValueError, match="carry no flavour"):
        measured.select("mu- vm~ u d~", shuffle_jets=False)
    assert np.isnan(measured.select("mu- vm~ u d~", shuffle_jets=True).momenta[:, 1]).all()
    truth = read(SEMILEPTONIC, sqrt_s=190, columns={name: f"gen_{name}" for name in ("lep", "nu", "q", "qbar")})
    assert (measured.massive_jets, truth.massive_jets, len(truth.channels), len(truth)) == (True, False, 8, 2000)


def test_observables_by_their_own_names(observables, partons):
    options = {"sqrt_s": 190, "final_state": "mu- vm~ u d~", "jets": "partons"}
    events = read(observables.assign(phi_l=observables.phi_l % (2 * np.pi)), **options)
    swapped = events.select("mu- vm~ d~ u", shuffle_jets=False).observables
    for ours, theirs in (("E_l", "E_l"), ("phi_l", "phi_l"), ("cos_j1", "cos_j2"), ("E_h", "E_h")):
        np.testing.assert_allclose(swapped[ours], observables[theirs], atol=1e-12)
    expected = cos_and_phi(muons(partons, final_state=STATE).momenta[:, 2])[1]
    np.testing.assert_allclose(events.select(STATE, shuffle_jets=True).observables["phi_j1"], expected, atol=1e-9)
    with pytest.raises(ValueError, match="degrees"):
        read(observables.assign(phi_j1=np.degrees(observables.phi_j1)), **options)
    with pytest.raises(ValueError, match="E_h point to"):
        read(observables, **options | {"sqrt_s": 240})
    with pytest.raises(ValueError, match="--jets partons"):
        read(observables, **options | {"jets": "auto"})


def test_first_lepton_is_the_negative_one():
    table = {"E_l1": [40, 41], "cos_l1": [0, 0], "phi_l1": [0, 0], "E_l2": [50, 51], "cos_l2": [0, 0], "phi_l2": [1, 1]}
    events = read(table | {"l1_pdg": [13, -11], "l2_pdg": [-11, 13]}, sqrt_s=190)
    channel = events.select("mu- vm~ ve e+", shuffle_jets=False)
    assert channel.observables["E_l1"].tolist() == channel.momenta[:, 0, 0].tolist() == [40, 51]


def test_table_of_w_angles():
    table = {name: [0.5] for name in ("cos_theta", "cos_1", "phi_1", "cos_2")} | {"phi_2": [4.0]}
    channel = muons(table, final_state=STATE)
    assert channel.momenta is None
    assert channel.observables["phi_2"] == pytest.approx(4 - 2 * np.pi)


def test_bad_binary_files(frame, tmp_path):
    frame.to_parquet(tmp_path / "a.parquet")
    for name, source in (("cut.root", SEMILEPTONIC), ("cut.parquet", tmp_path / "a.parquet")):
        (tmp_path / name).write_bytes(source.read_bytes()[:20_000])
        with pytest.raises(ValueError, match="truncated"):
            muons(tmp_path / name)
    with uproot.recreate(tmp_path / "two.root") as file:
        file["a"] = file["b"] = dict(frame.items())
    with pytest.raises(ValueError, match="one of: a, b"):
        muons(tmp_path / "two.root")
    assert_same(muons(tmp_path / "two.root", tree="b"), muons(frame))


def test_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "uproot", None)
    with pytest.raises(ModuleNotFoundError, match=r"\.\[files\]"):
        muons(SEMILEPTONIC)
