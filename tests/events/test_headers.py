"""What a Les Houches header states: inputs that a fit may use, and cuts and beams that it must."""

import json
import pickle
from xml.etree import ElementTree

import numpy as np
import pytest
import vector
from event_files import BACK_TO_BACK, CASES, DATA, EXAMPLE, MUON, event, lhe, spun, write

from wzfit import read
from wzfit.events import check_lhe_name, write_lhe

STORED = DATA.parent / "stored" / "events_1.lhe"
ELECTRON, FOUR_JETS, TWO_MUONS, TWO_FLAVOURS = (11, -12, 2, -1), (3, -4, 2, -1), (13, -14, 14, -13), (13, -14, 12, -11)
ISR = "3 = lpp1, -3 = lpp2, isronlyll = pdlabel, "


@pytest.fixture
def with_card(tmp_path):
    def save(entries, *states, other=""):
        k = len(list(tmp_path.iterdir()))
        card = "<MGRunCard><![CDATA[\n" + entries.replace(", ", " ! a = b\n ") + "\n]]></MGRunCard>" + other
        return write(tmp_path, f"{k}.lhe", lhe(*[event(ids, spun(k)) for ids in states or [MUON]], header=card))

    return save


def test_what_cannot_be_modelled_is_refused_by_name():
    with pytest.raises(ValueError, match=r"biased by: ptj = 20\.0\. .*--ignore-run-card"):
        read(CASES / "madgraph_cuts.lhe")
    with pytest.raises(ValueError, match=r"pdlabel = fcce240ll \(beamstrahlung"):
        read(CASES / "madgraph_beamstrahlung.lhe")
    stated = read(CASES / "madgraph_cuts.lhe", ignore_run_card=True).stated
    assert stated["cuts"]["cos_l"][1] == pytest.approx(np.cos(2 * np.arctan(np.exp(-2.5))))
    assert stated["cuts"]["cos_j"][0] == pytest.approx(-np.cos(2 * np.arctan(np.exp(-5))))
    selection = stated["selection"]
    assert repr(selection) == "RunCardSelection(0.4 <= delta_r_jj <= inf, 0.4 <= delta_r_jl <= inf, 10 <= pt_l <= inf)"
    assert len({selection, pickle.loads(pickle.dumps(selection))}) == 1


@pytest.mark.parametrize(
    ("entry", "shapes", "leaves"),
    [
        ("15 = misset", MUON, FOUR_JETS),
        ("30 = mmjj", MUON, TWO_MUONS),
        ("1d2 = ptjmax", FOUR_JETS, TWO_MUONS),
        ("20 = el", MUON, FOUR_JETS),  # with ISR it is not the energy in the laboratory
        ("20 = ptb", (13, -14, 4, -5), MUON),
        ("{13: 20} = pt_min_pdg", MUON, ELECTRON),
    ],
)
def test_a_cut_counts_only_where_its_particles_are(with_card, entry, shapes, leaves):
    with pytest.raises(ValueError, match=entry.split()[-1]):
        read(with_card(ISR + entry, shapes))
    assert read(with_card(ISR + entry + ", 10 = pta, 1d5 = ejmax", leaves)).stated == {}


def test_other_things_that_shape_the_events(with_card, tmp_path):
    chain = "<MG5ProcCard>\ngenerate e+ e- > w+ w-, w+ > j j, w- > mu- vm~\n</MG5ProcCard>"
    with pytest.raises(ValueError, match="bwcutoff = 15"):
        read(with_card(ISR + "15 = bwcutoff", other=chain))
    assert read(with_card(ISR + "1000 = bwcutoff", other=chain)).stated == {}
    no_isr = read(with_card("0 = lpp1, 0 = lpp2, nn23lo1 = pdlabel, 20 = el"))
    assert (no_isr.header, no_isr.stated) == ({"isr": False}, {"isr": False, "cuts": {"E_l": (20, np.inf)}})
    sherpa = "<SHRunCard>\nBEAM_POLARIZATIONS: [0, 0.0]\nSELECTORS:\n- [PT, 13, 10, E_CMS]\n</SHRunCard>"
    with pytest.raises(ValueError, match=r"biased by: SELECTORS\."):
        read(write(tmp_path, "sherpa.lhe", lhe(event(MUON), header=sherpa)))


def test_the_stated_cut_is_the_edge_of_the_events():
    events = read(DATA / "cc20_em_190_isr.lhe.gz")
    assert (events.stated["max_cos_electron"], "cuts" in events.stated) == (pytest.approx(np.cos(np.pi / 18)), False)
    electrons = events.channels[0].momenta[:, 0]
    assert 0 < events.stated["max_cos_electron"] - np.abs(electrons[:, 3] / electrons[:, 0]).max() < 1e-3


def test_the_selection_agrees_with_the_vector_library(with_card):
    p = read(EXAMPLE).channels[0].momenta
    a, b, c, d = (vector.array(dict(zip(("E", "px", "py", "pz"), p[:, i].T, strict=True))) for i in range(4))

    def observables(**particles):
        values = {"E": "E", "cos": "costheta", "phi": "phi"}
        return {f"{x}_{name}": getattr(v, field) for name, v in particles.items() for x, field in values.items()}

    card = ISR + "20 = ptl, 60 = ptlmax, 2.5 = drjj, 1 = drjl, 1.5 = drll, 75 = mmll, 0.1 = etajmin, 45 = ptl1min"
    selection = read(with_card(card, MUON, TWO_MUONS, FOUR_JETS)).stated["selection"]
    apart = (c.deltaR(d) > 2.5) & (abs(c.eta) > 0.1) & (abs(d.eta) > 0.1)
    one_lepton = apart & (a.pt > 45) & (a.pt < 60) & (a.deltaR(c) > 1) & (a.deltaR(d) > 1)
    softer, harder = np.sort([a.pt, b.pt], axis=0)
    two_leptons = (softer > 20) & (harder > 45) & (harder < 60) & (a.deltaR(b) > 1.5) & ((a + b).mass > 75)
    for expected, particles in ((one_lepton, {"l": a, "j1": c, "j2": d}), (two_leptons, {"l1": a, "l2": b})):
        assert 20 < expected.sum() < 1500
        np.testing.assert_array_equal(selection(observables(**particles)), expected)
    np.testing.assert_array_equal(selection(observables(j1=c, j2=d)), apart)
    with pytest.raises(ValueError, match="W angles cannot express"):
        selection({"cos_theta": np.zeros(3)})
    assert read(with_card(ISR + "75 = mmll", TWO_FLAVOURS)).stated == {}


def test_files_must_agree_where_it_matters(with_card):
    card = ISR + "2 = etal, 10 = ptl, 3 = etaj, -80 = polbeam1"
    merged = read([with_card(card, ids) for ids in (ELECTRON, MUON, FOUR_JETS)]).stated
    assert merged == read(with_card(card, ELECTRON, MUON, FOUR_JETS)).stated
    assert set(merged) == {"cuts", "selection", "max_cos_electron", "polarisation_electron"}
    assert (
        "cuts" not in read([DATA / "cc20_em_190_isr.lhe.gz", DATA / "cc10_mum_190_isr.lhe.gz"], max_events=1700).stated
    )
    for old, new, key in (("10 =", "12 =", "pt_l"), ("3 = etaj", "-1 = etaj", "cos_j"), ("-80", "0", "polarisation")):
        with pytest.raises(ValueError, match=f"for {key}.*must share their cuts"):
            read([with_card(card), with_card(card.replace(old, new))])


def test_format_1_is_parsed(tmp_path):
    text = STORED.read_text().replace('"couplings": "{}"', '''"couplings": "{'dg1z': 0.1, 'lambda_gamma': -1e-05}"''')
    events = read(write(tmp_path, "a.lhe", text.replace('"cuts": "{}"', '''"cuts": "{'E_l': [20.0, inf]}"''')))
    assert events.header == {
        "m_w": 80.23, "gamma_w": 2.0337, "dg1z": 0.1, "lambda_gamma": -1e-5, "coupling_scheme": "lep",
        "width_convention": "fixed", "m_z": 91.1888, "gamma_z": 2.4974, "g_f": 1.16639e-5, "alpha_s": 0.12,
        "diagrams": "CC03", "tree_level": True, "isr": True, "isr_alpha": 0.007562397, "beam_spread": 0,
        "min_pair_mass": 10, "one_loop": False, "fixed_branching": False,
    }  # fmt: skip
    assert events.stated == {"cuts": {"E_l": (20, np.inf)}, "polarisation_electron": 0, "polarisation_positron": 0}
    with pytest.raises(ValueError, match="block of the header is damaged"):
        read(write(tmp_path, "a.lhe", text.replace("0.1,", "1 + 1,")))
    with pytest.raises(ValueError, match="format 3"):
        read(write(tmp_path, "a.lhe", text.replace('format="1"', 'format="3"')))


def test_format_2_is_plain_json(tmp_path):
    def written(name, **header):
        momenta = [[(95, 0, 0, 95), (95, 0, 0, -95), *BACK_TO_BACK]]
        write_lhe(tmp_path / name, momenta, [MUON], sqrt_s=190, cross_section=1, cross_section_error=0, header=header)
        return tmp_path / name

    inputs = {"m_w": 80.4, "tree_level": False, "a_new_option": {"name": "</wzfit> & Infinity", "values": [1, None]}}
    stated = {"cuts": {"E_l": (20, np.inf)}, "max_cos_electron": 0.9, "polarisation_electron": -0.8}
    others = {"sqrt_s": 190, "seed": 1, "wzfit": "0.3", "fold": True, "detector": {"E_l": 0.1}, "selection": None}
    events = read(written("A.LHE.GZ", **inputs, **stated, **others, couplings={"dg1z": 0.1}))
    assert (events.header, events.stated) == (inputs | {"dg1z": 0.1}, stated)
    block = ElementTree.parse(written("a.lhe", **inputs, **stated)).find("header/wzfit")
    assert json.loads(block.text, parse_constant=pytest.fail)["a_new_option"] == inputs["a_new_option"]
    spread = read(written("a.lhe", beam_spread=0.002, isr=False))
    assert spread.header == spread.stated == {"beam_spread": 0.002, "isr": False}
    with pytest.raises(ValueError, match=r"plain\.lhe has True for isr, and another file has False"):
        read([tmp_path / "a.lhe", CASES / "plain.lhe"])
    with pytest.raises(ValueError, match="selection = apart"):
        read(written("a.lhe", selection="apart"))
    for check in (check_lhe_name, written):
        with pytest.raises(ValueError, match=r"end the name in \.lhe"):
            check("a.root")
    assert not (tmp_path / "a.root").exists()
