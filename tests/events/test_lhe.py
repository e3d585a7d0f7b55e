import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import pylhe
import pytest
from event_files import BACK_TO_BACK, DATA, EXAMPLE, MUON, event, lhe, spun

from wzfit import read
from wzfit.events import write_lhe
from wzfit.events.kinematics import mass_squared


@pytest.fixture
def saved(tmp_path):
    def save(text, name="events.lhe"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


MANY = [event(MUON, spun(k)) for k in range(30)]
GOOD = event(MUON)


def test_madgraph_events_and_header():
    counts = []
    events = read(EXAMPLE, progress=counts.append)
    assert (events.sqrt_s, events.n_read, len(events), sum(counts), events.skipped) == (190, 1600, 1600, 1600, {})
    assert events.header == pytest.approx(
        {"m_w": 80.23, "gamma_w": 2.0337, "m_z": 91.1888, "gamma_z": 2.4974, "g_f": 1.16639e-5}
        | {"isr_alpha": 0.007562397, "fixed_branching": False}
    )
    assert events.stated == {"polarisation_electron": 0, "polarisation_positron": 0}
    assert repr(events) == "<Events: 1600 at 190 GeV, 'mu- vm~ u d~' (1600)>"
    first = next(iter(pylhe.LHEFile.fromfile(EXAMPLE).events))
    expected = {p.id: (p.e, p.px, p.py, p.pz) for p in first.particles if p.status == 1}
    channel = events.select("d~ mu- u vm~", shuffle_jets=False)
    np.testing.assert_allclose(channel.momenta[0], [expected[pdg] for pdg in (-1, 13, 2, -14)], atol=1e-7)


def test_madgraph_mass_is_derived_and_polarisation_read(saved):
    text = gzip.decompress(EXAMPLE.read_bytes()).decode().replace("24 8.023000e+01", "24 8.041900e+01")
    events = read(saved(text.replace("0.0\t= polbeam1", "-80\t= polbeam1")), max_events=1)
    assert (events.header["m_w"], events.stated["polarisation_electron"]) == pytest.approx((80.23, -0.8))


def test_sherpa_photons_and_both_charges():
    events = read(DATA / "sherpa_munuqq_ecm190.lhe.gz")
    assert {str(c.final_state): len(c) for c in events.channels} == {"mu- vm~ u d~": 90, "d u~ vm mu+": 109}
    assert events.skipped == {"repeat of another event": 1}  # Sherpa wrote one event twice
    assert events.header["m_w"] == 80.23
    assert set(events.channels[0].weights) == {1}


def test_massive_quarks_keep_their_pair_momentum():
    path = DATA / "pythia_hadronic.lhe.gz"
    channel = read(path).select("j j j j", shuffle_jets=False)
    bosons = [{p.id: (p.e, p.px, p.py, p.pz) for p in e.particles} for e in pylhe.LHEFile.fromfile(path).events]
    assert channel.index.tolist() == list(range(1, 51))
    np.testing.assert_allclose(mass_squared(channel.momenta), 0, atol=1e-9)
    np.testing.assert_allclose(channel.momenta[:, :2].sum(axis=1), [w[-24] for w in bosons], atol=1e-7)


@pytest.mark.parametrize(
    ("ids", "extra", "expected"),
    [
        ((-3, 2, -14, 13), (), "mu- vm~ u d~"),
        ((5, -4, 12, -11), (), "s c~ ve e+"),
        ((2, -2, 3, -3), (), "u u~ s s~"),
        ((2, -2, 3, -3), [(24, 2, 95, 0, 0, 1)], "d u~ u d~"),
        ((2, -13, -2, 13), (), "mu- mu+ u u~"),
        ((15, -16, 2, -1), (), "ta- vt~ u d~"),
    ],
)
def test_final_states(saved, ids, extra, expected):
    assert str(read(saved(lhe(event(ids, extra=extra)))).channels[0].final_state) == expected


def test_every_event_is_used_or_counted(saved):
    tau = event((16, -16, 2, -1, -211), [*BACK_TO_BACK, (1, 1, 0, 0)], extra=[(15, 2, 50, 30, 0, 40)])
    events = read(saved(lhe(tau, event(MUON, weight=-1), event((13, -14, 21, 21)), event(MUON, spun(1), weight=3))))
    assert events.skipped == {"decayed tau": 1, "not four fermions": 1}
    assert (events.channels[0].index.tolist(), events.channels[0].weights.tolist()) == ([2, 4], [-1, 3])


def test_reversed_beams_are_rotated(saved):
    events = read(saved(lhe(event(MUON, electron_pz=-95), beams="-11 11 95 95")))
    np.testing.assert_allclose(events.channels[0].momenta[0], np.array(BACK_TO_BACK) * [1, 1, -1, -1], atol=1e-12)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("hello", "no <init> block"),
        (lhe(), "no events"),
        (lhe(GOOD, GOOD)[:-60], "truncated or damaged: </event> is missing"),
        (lhe(GOOD).replace("</LesHouchesEvents>", ""), "truncated"),
        (lhe(GOOD.replace("</event>", ""), GOOD), "event 1 .* </event> is missing"),
        (lhe(GOOD, GOOD.replace("<event>", "")), "event 2 has no <event>"),
        (lhe(GOOD, GOOD.replace("6 1 1.0", "5 1 1.0")), "event 2 .* announces 5"),
        (lhe(GOOD, "<event/>"), "event 2 has a line with too few"),
        (lhe(GOOD, beams="11 -11 96 94"), "equal energies"),
        (lhe(GOOD, beams="2212 2212 95 95"), "e- e\\+ collisions"),
        (lhe(GOOD, beams="11 -11 120 70"), "equal energies"),
        (lhe(event((24, -24), BACK_TO_BACK[:2])), "undecayed W"),
        (lhe(GOOD, GOOD.replace(" 30 ", " nan ")), "event 2: a momentum is NaN"),
        (lhe(GOOD, GOOD.replace(" 30 ", " *** ")), "event 2 is not valid"),
        (lhe(GOOD, GOOD.replace(" 30 0 40 50 0 0 9", "")), "event 2 has a line with too few"),
        (lhe(GOOD, GOOD.replace("6 1 1.0", "7 1 1.0")), "event 2 .* announces 7"),
        (lhe(GOOD, event(MUON, weight="nan")), "event 2: the weight"),
        (lhe(GOOD, GOOD.replace(" 30 ", " 35 ")), "event 2: .* more momentum than energy"),
        (lhe(*MANY, event(MUON, 1.001 * np.array(BACK_TO_BACK))), "event 31: it is impossible"),
        (lhe(*MANY, beams="11 -11 96 96"), "point to sqrt_s = 190 "),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_bad_files(saved, text, message):
    with pytest.raises(ValueError, match=rf"events\.lhe: .*{message}"):
        read(saved(text))


def test_missing_file_and_truncated_gzip(tmp_path):
    with pytest.raises(FileNotFoundError, match="cut"):
        read(tmp_path / "cut.lhe.gz")
    (tmp_path / "cut.lhe.gz").write_bytes(EXAMPLE.read_bytes()[:50_000])
    with pytest.raises(ValueError, match="truncated"):
        read(tmp_path / "cut.lhe.gz")


def test_several_files(saved):
    a, b = saved(lhe(*MANY[1:3]), "a.lhe"), saved(lhe(event((13, -14, 4, -3)), *MANY[3:5]), "b.lhe")
    events = read([a, b], max_events=4)
    assert events.select("mu- vm~ j j", shuffle_jets=False).index.tolist() == [1, 2, 3, 4]
    assert events.select("mu- vm~ u d~", shuffle_jets=False).index.tolist() == [1, 2, 4]
    with pytest.raises(ValueError, match=r"no 'mu\+ vm j j' events.*'mu- vm~ c s~' \(1\)"):
        events.select("mu+ vm j j", shuffle_jets=True)
    with pytest.raises(ValueError, match="must share"):
        read([a, saved(lhe(GOOD, beams="11 -11 100 100"))])
    with pytest.raises(ValueError, match="states sqrt_s = 190"):
        read(a, sqrt_s=200)
    with pytest.raises(ValueError, match="2 times"):
        read([a, a])


def test_shuffle_is_fair_and_depends_on_the_event_alone():
    events = read(DATA / "cc11_190_isr.lhe.gz")
    ordered, shuffled = (events.select("j j j j", shuffle_jets=flag).momenta for flag in (False, True))
    np.testing.assert_allclose((shuffled[:, :, None, 0] == ordered[:, None, :, 0]).mean(axis=0), 0.25, atol=0.06)
    backwards = read(ordered[::-2, ::-1], sqrt_s=190, final_state="j j j j").select("j j j j", shuffle_jets=True)
    np.testing.assert_allclose(backwards.momenta, shuffled[::-2], atol=1e-9)


@pytest.mark.parametrize("name", ["out.lhe", "out.lhe.gz"])
def test_written_events_read_back(tmp_path, name):
    fermions = read(DATA / "cc11_190_isr.lhe.gz", max_events=4).channels[0].momenta
    momenta = np.concatenate([np.tile([(95, 0, 0, 95), (95, 0, 0, -95)], (4, 1, 1)), fermions], axis=1)
    flavours = [MUON, (3, 2, -4, -1), MUON, MUON]
    options = {"sqrt_s": 190, "cross_section": 0.5, "cross_section_error": 0.01}
    write_lhe(tmp_path / name, momenta, flavours, **options, header={"m_w": np.float32(80.5), "seed": "<a & b>"})
    events = read(tmp_path / name)
    assert (events.sqrt_s, events.header) == (190, {"m_w": 80.5})
    np.testing.assert_allclose(events.channels[0].momenta, fermions[[0, 2, 3]], atol=1e-9)
    hadronic = list(pylhe.LHEFile.fromfile(tmp_path / name).events)[1]
    assert [(p.color1, p.color2) for p in hadronic.particles[2:]] == [(501, 0), (502, 0), (0, 501), (0, 502)]

    before = (tmp_path / name).read_bytes()
    with pytest.raises(ValueError, match="cannot produce"):
        write_lhe(tmp_path / name, momenta, [(13, 13, 13, 13)] * 4, **options, header={})
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_import_is_light():
    heavy = "{'pylhe', 'pandas', 'uproot', 'awkward', 'tensorflow'}"
    code = f"import sys, wzfit.events; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])
