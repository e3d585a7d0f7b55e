import json
import math
import pickle
from dataclasses import fields
from pathlib import Path

import pytest
from samples import MUON, model

from wzfit import Model
from wzfit.model.channels import narrowed
from wzfit.model.model import TEN_DEGREES
from wzfit.variables import SETS


def test_the_electron_cut_follows_the_final_state_unless_it_is_given():
    muon = Model(MUON, 190)
    electron = muon.changed(final_state="e+ ve j j")
    assert (muon.max_cos_electron, electron.max_cos_electron) == (1, TEN_DEGREES)
    assert electron.changed(final_state=MUON) == muon
    assert electron.changed(max_cos_electron=0.9).changed(final_state="e- ve~ j j").max_cos_electron == 0.9
    assert Model("e- ve~ j j", 190, diagrams="CC03", max_cos_electron=1).changed(m_w=80).max_cos_electron == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variables": "nonsense"}, "Unknown variable set"),
        ({"variables": "2"}, "needs four jets"),
        ({"cuts": {"E_h": (0, 1)}}, "Cannot cut on"),
        ({"cuts": [(0, 1)]}, "must be a dict"),
        ({"cuts": {"cos_l": (-0.9, True)}}, "cut on cos_l has the limit True"),
        ({"cuts": {"cos_l": ("-0.9", 0.9)}}, "cut on cos_l has the limit '-0.9'"),
        ({"cuts": {"cos_l": (-0.9, float("nan"))}}, "has the limit nan"),
        ({"cuts": {"cos_l": "ab"}}, "must be a pair"),
        ({"fixed_branching": "false"}, "True or False"),
        ({"selection": "E_l > 20"}, "must be a function"),
        ({"isr": "no"}, "True or False"),
        ({"tree_level": "false"}, "True or False"),
        ({"beam_spread_positron": "0.001"}, "must be a number"),
        ({"isr": False, "max_cos_photon": 0.9}, "need ISR"),
        ({"jet_mass_scale": float("nan")}, "out of range"),
        ({"jet_mass_scale": 1.1, "variables": "angles"}, "sets 1a, 1b and 2"),
        ({"final_state": "j j j j", "variables": "angles"}, "cannot be folded"),
        ({"final_state": "mu- mu+ u u~", "sqrt_s": 91}, "between 130 and 1000"),
    ],
)
def test_bad_options_are_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        Model(**{"final_state": MUON, "sqrt_s": 190} | options)


@pytest.mark.parametrize("nothing", [None, False])
def test_none_or_false_in_a_cut_is_no_limit(nothing):
    cut = Model(MUON, 190, cuts={"cos_l": [-0.9, nothing], "phi_l": (nothing, 0)})
    assert cut.density().measurement.acceptance.box[1:3] == ((-0.9, 1), (-math.pi, 0))
    assert narrowed({"cos_l": (nothing, 0.5)}, {"cos_l": (-0.9, nothing)}) == {"cos_l": (-0.9, 0.5)}


def test_equal_settings_have_one_description():
    first = Model.of(final_state=(13, -14, 2, -1), sqrt_s=190, cuts={"E_l": [20, 80]}, dg1z=1, detector="lep")
    second = Model(MUON, 190.0, "1A", {"E_l": (20.0, 80.0)}, couplings={"dg1z": 1.0}, detector="LEP")
    assert json.dumps(first.describe()) == json.dumps(second.describe())
    assert json.loads(json.dumps(first.describe())) == first.describe()
    assert Model.completed(first.describe()) == first.describe()
    assert pickle.loads(pickle.dumps(first)) == first


def test_a_stored_description_is_completed():
    with (Path(__file__).parents[1] / "data" / "stored" / "study_1.jsonl").open(encoding="utf-8") as lines:
        stored = json.loads(next(lines))["settings"]["fit"]
    assert Model.completed(stored) == model(fixed_branching=False).describe() | {
        "acceptance_checksum": stored["acceptance_checksum"]
    }


def test_repr_is_short_and_every_option_is_explained():
    assert repr(Model("e- ve~ j j", 190, isr=False)) == "Model(final_state='e- ve~ j j', sqrt_s=190.0, isr=False)"
    explained = {name for line in Model.__doc__.splitlines() for name in line.partition(":")[0].split(", ")}
    page = (Path(__file__).parents[2] / "docs" / "options.md").read_text(encoding="utf-8")
    assert [f.name for f in fields(Model) if f.name not in explained or f"`{f.name}`" not in page] == []


def test_observables_are_typed():
    found = SETS["1b"]["E_h"]
    assert (found.unit, found.limits(190), found.label) == ("GeV", (0, 190), r"$E_\mathrm{had}$")
    assert SETS["3"].observables == ("E_l1", "cos_l1", "phi_l1", "E_l2", "cos_l2", "phi_l2")


def test_the_z_follows_the_convention_of_the_w():
    fixed, running = (Model(MUON, 190).changed(width_convention=name) for name in ("fixed", "running"))
    assert (running.m_z, running.gamma_z) == (91.1876, 2.4955)
    assert running.expansion().process.m_z == pytest.approx(91.1876 - 2.4955**2 / (2 * 91.1876), abs=1e-4)
    assert (fixed.m_z, fixed.gamma_z) == pytest.approx((running.expansion().process.m_z, 2.4946), abs=1e-4)
    earlier = {"final_state": MUON, "sqrt_s": 190, "width_convention": "running", "m_z": 91.1876, "gamma_z": 2.4955}
    assert Model(**Model.completed(earlier)).expansion().process.m_z == pytest.approx(91.1876, abs=1e-9)
