import math

import numpy as np
import plain_amplitude
import pytest
import references
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import INPUTS, M_W, MUON
from scipy.spatial.transform import Rotation

import wzfit
from wzfit.physics.corrections import coulomb
from wzfit.physics.electroweak import ALPHA, standard_width, to_fixed_width, to_running_width

EW = INPUTS | {"m_w": M_W}
MOMENTA = np.array([point["momenta"] for point in references.load("cc10_mum")["sets"][0]["points"]])
FREE = ["dg1z", "dkappa_gamma", "dkappa_z"] + [
    f"{term}_{boson}" for term in ("lambda", "g4", "g5", "kappa_tilde", "lambda_tilde") for boson in ("gamma", "z")
]


def squared(final_state=MUON, momenta=MOMENTA, **options):
    return wzfit.squared_amplitude(final_state, momenta, **EW | options)


def polarised(helicities):
    return {
        f"polarisation_{beam}": {"L": -1, "R": 1}[h]
        for beam, h in zip(("electron", "positron"), helicities, strict=True)
    }


@pytest.mark.parametrize("name", references.MATRIX_ELEMENT_FILES)
def test_every_madgraph_point_by_beam_helicity(name):
    reference = references.load(name)
    for values in reference["sets"]:
        momenta = [point["momenta"] for point in values["points"]]
        options = {key: values["parameters"][key] for key in EW} | {
            "couplings": values.get("tgc"),
            "coupling_scheme": "free",
        }
        options["diagrams"] = "CC03" if "cc03" in name else "all"
        np.testing.assert_allclose(
            squared(reference["pdg_ids"][2:], momenta, **options), [p["m2"] for p in values["points"]], rtol=1e-10
        )
        for helicities in ("LR", "RL", "LL", "RR"):
            found = squared(reference["pdg_ids"][2:], momenta, **options, **polarised(helicities))
            np.testing.assert_allclose(
                found, [p["m2_by_beam_helicity"][helicities] for p in values["points"]], rtol=1e-9
            )


@pytest.mark.parametrize(
    "ids",
    [
        (11, -12, 2, -1),
        (1, -2, 12, -11),
        (11, -12, 12, -11),
        (2, -2, 2, -2),
        (13, -13, 13, -13),
        (11, -11, 11, -11),
        (12, -12, 12, -12),
        (11, -11, 5, -5),
        (-1, 12, 1, -12),
    ],
)
def test_agrees_with_the_plain_amplitude_with_every_coupling_on(ids):
    couplings = dict(zip(FREE, np.random.default_rng(1).uniform(-0.5, 0.5, len(FREE)), strict=True))
    expected = [plain_amplitude.squared(ids, p, **EW, couplings=couplings) for p in MOMENTA[::8]]
    for helicities in ("LR", "RL", "LL", "RR"):
        found = squared(ids, MOMENTA[::8], couplings=couplings, coupling_scheme="free", **polarised(helicities))
        np.testing.assert_allclose(found, [point[helicities] for point in expected], rtol=1e-9)


@pytest.mark.parametrize("particle", range(6))
@pytest.mark.parametrize("axis", [*np.eye(3), *-np.eye(3)])
def test_a_particle_exactly_along_an_axis_is_no_special_case(particle, axis):
    momenta = MOMENTA[3].copy()
    rotation, _ = Rotation.align_vectors([axis], [momenta[particle, 1:]])
    momenta[:, 1:] = rotation.apply(momenta[:, 1:])
    momenta[particle, 1:] = momenta[particle, 0] * axis
    assert squared("e- ve~ u d~", [momenta]) == pytest.approx(squared("e- ve~ u d~", MOMENTA[3:4]), rel=1e-10)


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.permutations(range(4)), st.floats(-2, 2))
def test_order_and_boost_change_nothing(order, rapidity):
    boost = np.eye(4)
    boost[:2, :2] = [[math.cosh(rapidity), math.sinh(rapidity)], [math.sinh(rapidity), math.cosh(rapidity)]]
    momenta = MOMENTA[:, [0, 1, *(2 + i for i in order)]] @ boost
    found = squared([(1, -2, 2, -1)[i] for i in order], momenta, couplings={"g5_z": 0.3})
    np.testing.assert_allclose(found, squared("d u~ u d~", couplings={"g5_z": 0.3}), rtol=1e-8)


def test_the_compiled_path_gives_the_same():
    np.testing.assert_allclose(squared(momenta=np.tile(MOMENTA, (700, 1, 1))), np.tile(squared(), 700), rtol=1e-11)


def test_j_sums_the_decays_of_a_w():
    np.testing.assert_allclose(squared("mu- vm~ j j"), squared(MUON) + squared("mu- vm~ c s~"), rtol=1e-13)
    each = sum(squared(f"{minus} {plus}") for minus in ("d u~", "s c~") for plus in ("u d~", "c s~"))
    np.testing.assert_allclose(squared("j j j j"), each, rtol=1e-13)


COS2 = (M_W / INPUTS["m_z"]) ** 2
TAN2 = 1 / COS2 - 1


@pytest.mark.parametrize(
    ("named", "free"),
    [
        ({"dg1z": 0.2}, {"dg1z": 0.2, "dkappa_z": 0.2}),
        ({"dkappa_gamma": 0.2}, {"dkappa_gamma": 0.2, "dkappa_z": -0.2 * TAN2}),
        ({"lambda_gamma": 0.2}, {"lambda_gamma": 0.2, "lambda_z": 0.2}),
        ({"alpha_wphi": 0.2}, {"dg1z": 0.2 / COS2, "dkappa_gamma": 0.2, "dkappa_z": 0.2}),
        ({"alpha_bphi": 0.2}, {"dkappa_gamma": 0.2, "dkappa_z": -0.2 * TAN2}),
        ({"alpha_w": 0.2}, {"lambda_gamma": 0.2, "lambda_z": 0.2}),
    ],
)
def test_named_couplings(named, free):
    np.testing.assert_allclose(squared(couplings=named), squared(couplings=free, coupling_scheme="free"), rtol=1e-12)


@pytest.mark.parametrize(("label", "name"), [("O_WWW", "cWWW"), ("O_W", "cW"), ("O_B", "cB")])
def test_dimension_six_coefficients_are_madgraphs_with_the_opposite_sign(label, name):
    (values,) = (s for s in references.load("tgc_cc10_mum")["sets"] if s["label"] == label)
    found = squared(momenta=[p["momenta"] for p in values["points"]], couplings={name: -values["model_inputs"][name]})
    np.testing.assert_allclose(found, [p["m2"] for p in values["points"]], rtol=1e-9)


@pytest.mark.parametrize("sqrt_s", [162.0, 190.0, 365.0])
def test_coulomb_factor_of_stable_ws_is_sommerfelds(sqrt_s):
    beta = math.sqrt(1 - 4 * M_W**2 / sqrt_s**2)
    assert coulomb(sqrt_s**2, M_W**2, M_W**2, M_W, 1e-3) == pytest.approx(ALPHA * math.pi / (2 * beta), rel=1e-3)


def test_width_and_its_conventions():
    assert standard_width(80.377, 1.16637e-5, alpha_s=0.0) == pytest.approx(2.04483, abs=1e-5)  # Beneke et al.
    mass, width = to_running_width(M_W, 2.0337)
    assert mass**2 / (1 + 1j * width / mass) == pytest.approx(M_W**2 - 1j * M_W * 2.0337)
    assert to_fixed_width(mass, width) == pytest.approx((M_W, 2.0337))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"final_state": "mu- vm u d~"}, "cannot produce"),
        ({"final_state": "mu- vm~ u s~"}, "CKM"),
        ({"final_state": "mu- vm~ u"}, "four fermions"),
        ({"final_state": "mu- nu u d~"}, "Unknown particle 'nu'"),
        ({"final_state": "mu- mu+ u u~", "diagrams": "CC03"}, "no CC03 diagrams"),
        ({"diagrams": "CC10"}, "'all' or 'CC03'"),
        ({"couplings": {"kappa": 1}}, "Unknown coupling 'kappa'"),
        ({"couplings": {"dkappa_z": 0.1}}, "defined twice.*free"),
        ({"couplings": {"dg1z": 0.1, "cW": 1}}, "defined twice"),
        ({"couplings": {"dg1z": math.nan}}, "finite"),
        ({"polarisation_electron": -80}, r"\[-1, 1\]"),
        ({"m_w": 80230}, "m_w = 80230 is out of range"),
        ({"gamma_w": -2}, "gamma_w = -2 is out of range"),
        ({"momenta": MOMENTA[:, :4]}, r"\(n, 6, 4\)"),
        ({"momenta": MOMENTA[..., [1, 2, 3, 0]]}, "point 0 .* massless"),
        ({"momenta": np.where(np.arange(24)[:, None, None] == 7, np.nan, MOMENTA)}, "point 7"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        squared(**options)
