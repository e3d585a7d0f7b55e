"""The dimension-six amplitude against MadGraph with SMEFTsim. tests/data/reference/smeft has the provenance."""

import gzip
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import wzfit
from wzfit.physics.amplitude import beam_weights
from wzfit.physics.electroweak import Electroweak, standard_width
from wzfit.physics.final_state import FinalState
from wzfit.physics.process import Process
from wzfit.physics.smeft import MOVING_THE_WIDTH, SMEFT_NAMES, WARSAW, unit_shifts, width_shift
from wzfit.physics.spinors import Spinor, SpinorProducts
from wzfit.physics.vectors import Vector

MADGRAPH = json.loads(
    gzip.decompress((Path(__file__).parents[1] / "data/reference/smeft/madgraph.json.gz").read_bytes())
)


def first_set(name):
    values = MADGRAPH[name]["sets"][0]
    inputs = {key: values["parameters"][key] for key in Electroweak._fields}
    return np.array([point["momenta"] for point in values["points"]]), inputs


def slope(state, momenta, name, **options):
    with_one = wzfit.squared_amplitude(state, momenta, couplings={name: 1.0}, coupling_order="linear", **options)
    return with_one / wzfit.squared_amplitude(state, momenta, **options) - 1


@pytest.mark.parametrize("name", MADGRAPH)
def test_every_linear_and_quadratic_term_by_beam_helicity(name):
    reference = MADGRAPH[name]
    process = Process(FinalState.parse(reference["pdg_ids"][2:]), free_couplings=WARSAW)
    flavours, (a, b) = process.final_state.flavours[0], np.transpose(process.monomials)
    for values in reference["sets"]:
        points, ew = values["points"], Electroweak(*(values["parameters"][key] for key in Electroweak._fields))
        momenta = np.array([point["momenta"] for point in points]).transpose(1, 2, 0)
        amplitude = process.amplitude(SpinorProducts([Spinor.of(Vector(*p)) for p in momenta]), ew)
        for helicities in ("LR", "RL", "LL", "RR"):
            beams = {h: np.array(float(h == helicities)) for h in beam_weights()}
            for point, terms in zip(points, np.transpose(amplitude.squared(flavours, "all", beams)), strict=True):
                standard = point["m2_by_beam_helicity"][helicities]
                close = {"rel": 1e-9, "abs": 1e-9 * standard}
                assert terms[0] == pytest.approx(standard, **close)
                assert terms[1:14] == pytest.approx(point["linear_by_beam_helicity"].get(helicities, [0] * 13), **close)
                for label, vector in reference["vectors"].items():
                    g = np.array([0.0, *vector])
                    expected = point["quadratic_of_vectors_by_beam_helicity"][label].get(helicities, 0.0)
                    assert terms @ (g[a] * g[b]) == pytest.approx(expected, **close)
        squares = np.transpose(amplitude.squared(flavours, "all", beam_weights()))[:, (a == b) & (a > 0)]
        for point, terms in zip(points, squares, strict=True):
            assert terms == pytest.approx(point["quadratic"], rel=1e-9, abs=1e-12 * point["m2"])


@pytest.mark.parametrize("order", ["linear", "quadratic"])
def test_fixed_coefficients_at_either_order(order):
    reference, (momenta, inputs) = MADGRAPH["cc20_em"], first_set("cc20_em")
    vector = reference["vectors"]["mix_all"]
    options = {"couplings": dict(zip(WARSAW, vector, strict=True)), "coupling_order": order}
    found = wzfit.squared_amplitude("e- ve~ u d~", momenta, **inputs, **options)
    for point, value in zip(reference["sets"][0]["points"], found, strict=True):
        expected = point["m2"] + sum(np.dot(x, vector) for x in point["linear_by_beam_helicity"].values()) / 4
        if order == "quadratic":
            expected += sum(point["quadratic_of_vectors_by_beam_helicity"]["mix_all"].values()) / 4
        assert value == pytest.approx(expected, rel=1e-9, abs=0)


def test_the_lepton_couplings_count_their_vertices():
    momenta, inputs = first_set("cc10_mum")
    assert slope("mu- vm~ u d~", momenta, "dw_mu", **inputs) == pytest.approx(2)
    assert slope("ta- vt~ u d~", momenta, "dw_tau", **inputs) == pytest.approx(2)
    assert slope("mu- vm~ u d~", momenta, "dw_tau", **inputs) == pytest.approx(0)
    # With a right-handed electron, CC03 has no neutrino exchange, so dw_e acts in the decay alone.
    right = inputs | {"diagrams": "CC03", "polarisation_electron": 1.0}
    assert slope("e- ve~ u d~", momenta, "dw_e", **right) == pytest.approx(2)
    assert slope("mu- vm~ u d~", momenta, "dw_e", **right) == pytest.approx(0)


def test_the_lepton_couplings_add_up_to_warsaw_coefficients():
    momenta, inputs = first_set("cc11")
    v2 = 1e6**-1 / (2**0.5 * inputs["g_f"])
    of = {name: slope("s c~ u d~", momenta, name, **inputs) for name in SMEFT_NAMES}
    assert of["C_He"] == pytest.approx(-v2 / 2 * of["dz_eR"], rel=1e-9)
    assert of["C_Hl1"] == pytest.approx(-v2 / 2 * of["dz_eL"], rel=1e-9)
    assert of["C_Hl3"] == pytest.approx(-2 * of["C_ll1"] + v2 * (of["dw_e"] - of["dz_eL"] / 2), rel=1e-9)


@pytest.mark.parametrize(("name", "share"), [("C_Hq3", 4 / 3), ("C_Hl3", -4 / 3), ("C_ll1", 1), ("C_HD", 0)])
def test_an_omitted_width_follows_the_coefficients(name, share):
    momenta, inputs = first_set("cc20_em")
    width, change = standard_width(inputs["m_w"], inputs["g_f"], 0.0), 1e-6 * share / (2**0.5 * inputs["g_f"])

    def with_width(c):
        given = inputs | {"gamma_w": width * (1 + change * c)}
        return np.log(wzfit.squared_amplitude("e- ve~ u d~", momenta, couplings={name: c}, **given))

    expected = (with_width(1e-4) - with_width(-1e-4)) / 2e-4
    assert slope("e- ve~ u d~", momenta, name, **inputs | {"gamma_w": None}) == pytest.approx(expected, abs=1e-8)


def test_the_couplings_that_move_the_width_are_listed():
    ew = Electroweak(**first_set("cc11")[1])
    assert {name for name in SMEFT_NAMES if width_shift(unit_shifts(name, ew), 0.12)} == MOVING_THE_WIDTH
    plain = Process(FinalState.parse("mu- vm~ u d~"), free_couplings=("C_W",))
    assert replace(plain, width_response="width") == plain


def test_two_parametrisations_are_refused():
    with pytest.raises(ValueError, match="two parametrisations"):
        wzfit.squared_amplitude("mu- vm~ u d~", first_set("cc11")[0], couplings={"C_W": 1.0, "lambda_gamma": 0.1})
