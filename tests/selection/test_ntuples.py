"""A flat table gives back the events that were written to it, in every format, unit and frame."""

from functools import cache
from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot

from wzfit.selection import select, sources

WW = Path(__file__).parents[1] / "data" / "detector" / "ww_240.root"
COMPONENTS = ("e", "px", "py", "pz")


@cache
def detector():
    """The selected events of a Delphes file. A table gives a tau the id 15 even if it has decayed to a lepton."""
    selected = select(WW, sqrt_s=240, max_events=1500)
    selected.categories["tau_nu_qq"].flavours[:] = 15
    return selected


def table_of(events):
    """One category's events, as a user would write them."""
    names = {1: ["lep"], 2: ["lep1", "lep2"], 0: []}[events.leptons.shape[1]]
    particles = {name: events.leptons[:, k] for k, name in enumerate(names)}
    particles |= {f"jet{k + 1}": events.jets[:, k] for k in range(events.jets.shape[1])}
    particles |= {f"gen{k + 1}": events.truth.momenta[:, k] for k in range(4)}
    table = {f"{name}_{x}": p[:, k] for name, p in particles.items() for k, x in enumerate(COMPONENTS)}
    table |= {f"gen{k + 1}_pdg": events.truth.ids[:, k] for k in range(4)}
    table |= {f"jet{k + 1}_tracks": events.variables[f"tracks_j{k + 1}"] for k in range(events.jets.shape[1])}
    for k, name in enumerate(names):
        charge = events.charges[:, k].astype(int)
        table |= {f"{name}_pdg": np.where(charge > 0, -1, 1) * events.flavours[:, k], f"{name}_charge": charge}
    return pd.DataFrame(table | {"number": events.index, "bdt": np.sin(events.index), "weight": 1 + events.index % 3})


def everything():
    """All the categories in one table, whose rows leave the particles that they lack empty."""
    tables = [table_of(events) for events in detector().categories.values()]
    return pd.concat(tables).sort_values("number", ignore_index=True)


def muons():
    return table_of(detector().categories["mu_nu_qq"])


def assert_gives_back(found, kinds, atol=1e-6):
    for kind, expected in detector().categories.items():
        events = found.categories[kind]
        assert len(events) == (len(expected) if kind in kinds else 0)
        if kind in kinds:
            assert events.variables["number"].tolist() == expected.index.tolist()
            assert events.weights.tolist() == (1 + expected.index % 3).tolist()
            for field in ("leptons", "charges", "flavours", "jets"):
                np.testing.assert_allclose(getattr(events, field), getattr(expected, field), atol=atol)
            assert events.truth.ids.tolist() == expected.truth.ids.tolist()
            np.testing.assert_allclose(events.truth.momenta, expected.truth.momenta, atol=atol)
            for name in {"m_jj", "jet_tracks", "m_ll", "pair_mass_distance"} & set(expected.variables):
                np.testing.assert_allclose(events.variables[name], expected.variables[name], atol=10 * atol)


def written(table, kind, folder):
    if kind == "frame":
        return table
    columns = {name: np.array(values.tolist()) for name, values in table.items()}
    if kind == "awkward":
        return ak.Array(columns)
    path = folder / f"table.{kind.replace('rntuple', 'root')}"
    if kind == "csv":
        table.to_csv(path, index=False)
    elif kind == "parquet":
        table.to_parquet(path, row_group_size=300)
    else:
        with uproot.recreate(path) as file:
            arrays = {name: ak.Array(values) for name, values in columns.items()}
            if kind == "root":
                file.mktree("ntuple", {name: values.type.content for name, values in arrays.items()}).extend(arrays)
            else:
                file.mkrntuple("ntuple", ak.Array(arrays))
    return path


@pytest.mark.parametrize("kind", ["frame", "awkward", "csv", "parquet", "root", "rntuple"])
def test_all_decays_in_one_table(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "PIECE", 500)
    table = everything()
    table["category"] = np.where(table.bdt > 0, "tight", "loose")
    source = written(table, kind, tmp_path)
    whole = select(source, sqrt_s=240, split_by=False)
    assert_gives_back(whole, detector().categories)
    assert (len(whole), whole.skipped, whole.sum_of_weights) == (len(table), {}, table.weight.sum())
    assert whole.settings["level"] == "flat table"
    assert not any(whole.settings["cuts"].values())
    tight = select(source, sqrt_s=240).categories["four_jets, category = tight"]
    numbers = detector().categories["four_jets"].index
    assert (tight.kind, tight.variables["number"].tolist()) == ("four_jets", numbers[np.sin(numbers) > 0].tolist())


def test_files_of_different_decays_are_read_together(tmp_path):
    kinds = ("e_nu_qq", "four_jets", "two_leptons")
    for kind in kinds:
        table_of(detector().categories[kind]).to_parquet(tmp_path / f"{kind}.parquet")
    (tmp_path / "none.csv").write_text("lep_px,lep_py,lep_pz\n")
    found = select([tmp_path / "none.csv", *(tmp_path / f"{kind}.parquet" for kind in kinds)], sqrt_s=240)
    assert_gives_back(found, kinds)


def each_particle(table, change):
    table = table.copy()
    for name in {column[:-3] for column in table if column.endswith("_px")}:
        columns = [f"{name}_{x}" for x in COMPONENTS]
        table[columns] = np.transpose(change(*table[columns].to_numpy().T))
    return table


def crossed(e, px, py, pz):
    beta_gamma, gamma = np.tan(0.015), 1 / np.cos(0.015)
    return gamma * e + beta_gamma * px, gamma * px + beta_gamma * e, py, pz


@pytest.mark.parametrize(
    ("change", "options", "refusal"),
    [
        (lambda *p: 1000 * np.array(p), {}, None),
        (crossed, {"crossing_angle": 0.03}, "as if the beams crossed"),
        (lambda e, px, py, pz: (e, px, -py, -pz), {"electron_beam": "-z"}, "negative leptons go mostly along -z"),
    ],
)
def test_other_units_and_frames(change, options, refusal):
    table = each_particle(everything(), change)
    assert_gives_back(select(table, sqrt_s=240, **options), detector().categories)
    if refusal:
        with pytest.raises(ValueError, match=refusal):
            select(table, sqrt_s=240)


def test_own_names_polar_coordinates_and_a_stated_energy():
    table = muons()
    px, py, pz = (table.pop(f"lep_{x}") for x in COMPONENTS[1:])
    table = table.assign(mu_pt=np.hypot(px, py), mu_eta=np.arcsinh(pz / np.hypot(px, py)), mu_phi=np.arctan2(py, px))
    table = table.drop(columns="lep_pdg").assign(ecm=240.0)
    table.columns = [name.replace("jet1", "leading").replace("gen1", "first") for name in table]
    found = select(table, columns={"jet1": "leading", "gen1": "first"}, final_state="mu- vm~ j j")
    assert found.sqrt_s == 240
    assert_gives_back(found, ["mu_nu_qq"])


def test_a_table_sorted_by_angle_is_read_in_pieces(monkeypatch):
    monkeypatch.setattr(sources, "PIECE", 40)
    table = muons()
    assert len(select(table.iloc[np.argsort(table.lep_pz * table.lep_pdg)], sqrt_s=240)) == len(table)


def test_cuts_and_splits_on_columns_and_variables():
    table = everything().assign(run=lambda t: t.number % 2, label=lambda t: np.where(t.number % 5, "good", "bad"))
    cuts = {"bdt": (0, False), "m_jj": (75, 85), "label": "good", "four_jets": {"bdt": (0.5, None)}}
    found = select(table, sqrt_s=240, cuts=cuts, split_by=["run", {"charge_l": [0]}])
    usual = detector().categories["mu_nu_qq"]
    kept = (np.sin(usual.index) >= 0) & (abs(usual.variables["m_jj"] - 80) <= 5) & (usual.index % 5 > 0)
    expected = usual.index[kept & (usual.index % 2 == 1) & (usual.charges[:, 0] < 0)]
    assert found.categories["mu_nu_qq, run = 1, charge_l < 0"].variables["number"].tolist() == expected.tolist() != []
    jets = detector().categories["four_jets"].index
    expected = jets[(np.sin(jets) >= 0.5) & (jets % 2 == 0) & (jets % 5 > 0)]
    assert found.categories["four_jets, run = 0"].variables["number"].tolist() == expected.tolist()
    assert len(found) + sum(found.skipped.values()) == len(table)


def test_a_column_stands_in_only_for_what_the_momenta_do_not_give():
    events = select(muons().assign(m_jj=1.0, E_photon=2.0), sqrt_s=240).categories["mu_nu_qq"]
    np.testing.assert_allclose(events.variables["m_jj"], detector().categories["mu_nu_qq"].variables["m_jj"])
    assert (set(events.variables["column_m_jj"]), set(events.variables["E_photon"])) == ({1}, {2})


def test_wild_and_repeated_rows_are_counted():
    table = muons()
    table.loc[7, [f"lep_{x}" for x in COMPONENTS]] *= 100
    found = select(pd.concat([table, table[20:30]]), sqrt_s=240)
    assert sorted(found.skipped.values()) == [1, 10]
    assert (len(found), found.sum_of_weights) == (len(table) - 1, pytest.approx(table.weight.sum(), rel=1e-12))


def with_cell(column, value):
    table = muons().assign(sqrt_s=240.0).astype({"weight": float})
    table.loc[149, column] = value
    return table


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (lambda: with_cell("jet1_px", np.nan), {}, "event 150: 'jet1_px' is nan"),
        (lambda: with_cell("lep_pdg", 211), {}, "event 150: 'lep_pdg' is 211"),
        (lambda: with_cell("weight", np.inf), {}, "event 150: the weight is inf"),
        (lambda: with_cell("sqrt_s", 365), {}, "event 150: it states sqrt_s = 365 GeV, not 240"),
        (lambda: with_cell([f"jet2_{x}" for x in COMPONENTS], 0), {}, "event 150: it has 1 leptons and 1 jets"),
        (lambda: with_cell("bdt", np.nan), {"cuts": {"bdt": (0, None)}}, "NaN in some events"),
        (muons, {"sqrt_s": None}, "collision energy is not stated"),
        (muons, {"sqrt_s": 255}, "point to sqrt_s = 2[34].* not 255"),
        (muons, {"sqrt_s": 225}, "point to sqrt_s = 2[34].* not 225"),
        (lambda: muons().drop(columns="gen3_pdg"), {}, "gen3 lacks"),
        (lambda: muons().drop(columns=["lep_pdg"]), {}, "does not give the lepton's flavour"),
        (lambda: muons().assign(weight=0), {}, "all the weights in 'weight' are 0"),
        (lambda: muons().assign(weight=-1), {}, "their sum must be positive"),
        (lambda: muons()[["bdt"]], {}, "The columns are: bdt"),
        (muons, {"cuts": {"btd": (0, 1)}}, "Cannot cut on 'btd'. The variables are .*bdt"),
        (muons, {"cuts": {"mine": lambda v: v["btd"] > 0}}, "No category has all that the cut 'mine' needs"),
        (muons, {"split_by": "bdt"}, "Give the edges"),
        (muons, {"split_by": "btd"}, "Cannot split by 'btd'"),
        (muons, {"split_by": {"bdt": [1, 0]}}, "rising edges"),
    ],
)
def test_faults_are_explained(source, options, message, monkeypatch):
    monkeypatch.setattr(sources, "PIECE", 100)
    with pytest.raises(ValueError, match=message):
        select(source(), **{"sqrt_s": 240} | options)
