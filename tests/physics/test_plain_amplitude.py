"""The plain amplitude is the yardstick for the fast one, so it is itself held against MadGraph and the literature."""

import numpy as np
import plain_amplitude
import pytest
import references
from plain_amplitude import EPSILON, contract

INPUTS = {"m_w": 80.23, "gamma_w": 2.0337, "m_z": 91.1888, "gamma_z": 2.4974, "g_f": 1.16639e-5}


@pytest.fixture(scope="module")
def momenta():
    return np.array(references.load("cc10_mum")["sets"][0]["points"][15]["momenta"])


@pytest.mark.parametrize("name", references.MATRIX_ELEMENT_FILES)
def test_agrees_with_madgraph(name):
    reference = references.load(name)
    for number, values in enumerate(reference["sets"]):
        # The offset moves the sample through all energies and regions of a file with many sets.
        for point in values["points"][number % 5 :: 5]:
            result = plain_amplitude.squared(
                reference["pdg_ids"][2:],
                point["momenta"],
                **{key: values["parameters"][key] for key in INPUTS},
                couplings=values.get("tgc", {}),
                cc03="cc03" in name,
            )
            assert result == pytest.approx(point["m2_by_beam_helicity"], rel=1e-9, abs=0)


def test_on_shell_vertex_has_the_seven_form_factors_of_hagiwara_et_al():
    """The only check of g4 and g5, which the MadGraph references lack."""
    m_w, energy = 80.0, 110.0
    direction = np.array([2.0, -3.0, 6.0]) / 7
    q_minus, q_plus = (np.array([energy, *(sign * np.sqrt(energy**2 - m_w**2) * direction)]) for sign in (1, -1))
    total, difference = q_minus + q_plus, q_minus - q_plus
    a, b, v = (
        trial - k * contract("m,m->", trial, k) / contract("m,m->", k, k)
        for trial, k in zip(np.random.default_rng(1).normal(size=(3, 4)), (q_minus, q_plus, total), strict=True)
    )
    terms = {"dg1": 0.2, "dkappa": -0.3, "lambda_": 0.5, "g4": 0.7, "g5": 1.1, "kappa_tilde": 1.3, "lambda_tilde": 1.7}

    def dot(x, y):
        return contract("m,m->", x, y)

    def epsilon(*vectors):
        return contract("mnrs,m,n,r,s->", EPSILON, *vectors)

    f1 = 1 + terms["dg1"] + dot(total, total) * terms["lambda_"] / (2 * m_w**2)
    f2 = terms["lambda_"]
    f3 = 2 + terms["dg1"] + terms["dkappa"] + terms["lambda_"]
    f4, f5 = terms["g4"], terms["g5"]
    f6 = terms["kappa_tilde"] - terms["lambda_tilde"]
    f7 = -terms["lambda_tilde"] / 2
    expected = (
        f1 * dot(difference, v) * dot(a, b)
        - f2 / m_w**2 * dot(difference, v) * dot(total, a) * dot(total, b)
        + f3 * (dot(total, a) * dot(v, b) - dot(total, b) * dot(v, a))
        + 1j * f4 * (dot(total, a) * dot(v, b) + dot(total, b) * dot(v, a))
        + 1j * f5 * epsilon(v, a, b, difference)
        - f6 * epsilon(v, a, b, total)
        - f7 / m_w**2 * dot(difference, v) * epsilon(a, b, total, difference)
    )

    # An outgoing W- is an incoming W+ of the opposite momentum.
    vertex = plain_amplitude.triple_vertex(-q_minus, -q_plus, total, m_w=m_w, **terms)
    assert contract("abc,a,b,c->", vertex, a, b, v) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("pdg_ids", [(13, -13, 13, -13), (2, -2, 2, -2), (11, -11, 11, -11), (12, -12, 12, -12)])
def test_identical_fermions_can_be_exchanged(pdg_ids, momenta):
    result = plain_amplitude.squared(pdg_ids, momenta, **INPUTS)
    assert result["LR"] > 0
    assert plain_amplitude.squared(pdg_ids, momenta[[0, 1, 4, 3, 2, 5]], **INPUTS) == pytest.approx(
        result, rel=1e-9, abs=0
    )


def test_identical_neutrinos_cannot_share_a_momentum():
    """They have one helicity, so Pauli's principle makes the amplitude vanish."""
    antineutrinos = np.array([[50.0, 0, -30, 40], [50.0, 0, -30, -40]])
    neutrino = [30.0, 0, 30, 0]
    momenta = [[80, 48, 0, 64], [80, -48, 0, -64], neutrino, neutrino, *antineutrinos]
    identical = plain_amplitude.squared((14, 14, -14, -14), momenta, **INPUTS)["LR"]
    distinct = plain_amplitude.squared((14, 16, -14, -16), momenta, **INPUTS)["LR"]
    assert identical < 1e-20 * distinct


def test_a_misspelt_coupling_is_refused(momenta):
    with pytest.raises(ValueError, match="dg1_z"):
        plain_amplitude.squared((13, -14, 2, -1), momenta, **INPUTS, couplings={"dg1_z": 0.1})
