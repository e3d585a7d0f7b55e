"""Files as generators and people write them give the events of a clean one, or a refusal that names the cause."""

import gzip
import tracemalloc

import numpy as np
import pytest
from event_files import BACK_TO_BACK, CASES, MUON, event, in_file_order, lhe, spun, table_of, write

from wzfit import read, read_by_energy
from wzfit.events.readers.text import BLOCK

PLAIN = (CASES / "plain.lhe").read_text()
HEPMC = (CASES / "beams_status_3.hepmc").read_text()
MOMENTA = read(CASES / "plain.lhe").channels[0].momenta
ROWS = table_of(MOMENTA).to_csv(index=False).splitlines()
TABLE = {"sqrt_s": 190, "final_state": "mu- vm~ u d~"}


def assert_plain(events, skipped=None):
    assert (events.sqrt_s, events.skipped, events.massive_jets) == (190, skipped or {}, False)
    assert events.n_read == 3 + sum(events.skipped.values())
    assert events.describe_channels() == "'mu- vm~ u d~' (3)"
    np.testing.assert_allclose(events.channels[0].momenta[:, [0, 2, 3]], MOMENTA[:, [0, 2, 3]], atol=1e-6)


def with_column(cells, first):
    pairs = zip(["label", *cells], ROWS, strict=True)
    return "".join(f"{cell},{row}\n" if first else f"{row},{cell}\n" for cell, row in pairs)


@pytest.mark.parametrize(
    "name",
    [
        "comment_in_init.lhe", "two_comments.lhe", "colour_codes_in_header.lhe", "ampersand_in_header.lhe",
        "crossing_angle.lhe", "beams_status_3.hepmc", "partons_with_lepton_photon.hepmc",
    ],
)  # fmt: skip
def test_cases_give_the_plain_events(name):
    assert_plain(read(CASES / name))


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace("<header>", "<header>\nJos\xe9, 10\xb0").encode("latin-1"),
        "\ufeff\n<?xml version='1.0'?>\n" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", "\n\n \t\n"),
        PLAIN.replace("\n", "\n------------\n"),
        PLAIN.replace("\n", "\n# a < b & an <init> -- c\n"),
        PLAIN.replace("<init>", "<!-- ----- one <event> follows <init> ----- -->\n<init>"),
        PLAIN.replace(
            "<header>", "<header><initrwgt><weightgroup><weight id='1'/></weightgroup></initrwgt><init> <!--"
        ),
        PLAIN.replace("<header>\n</header>", "<header/>").rstrip() + "\n# done",
        PLAIN.replace("</event>", "7 words of free text\n<weights>\n" + "1 " * 13 + "\n</weights></event>"),
        PLAIN.replace("<event>\n", "<eventgroup><event id='1'> ").replace("\n</event>\n", "</event></eventgroup>"),
        PLAIN.replace("e+0", "D+0"),
        PLAIN.replace("</event>", "</event >"),
        PLAIN.replace("<event>", "\n" * (BLOCK - PLAIN.index("<event>") - 3) + "<event a='1'\n b='2'>", 1),
        PLAIN.replace("<header>", "<header>\n" + "a long header\n" * 20_000),
    ],
    ids=lambda text: "",
)
def test_free_form_lhe(tmp_path, text):
    assert_plain(read(write(tmp_path, "a.lhe", text)))


def test_commented_out_events_are_counted(tmp_path):
    text = PLAIN.replace("</init>", f"</init><!-- {event(MUON)} -->")
    assert_plain(read(write(tmp_path, "a.lhe", text)), {"commented out": 1})
    text = "\n".join([*ROWS, "# 1,2,3, a remark", "# " + ROWS[1]])
    assert_plain(read(write(tmp_path, "a.csv", text), **TABLE), {"commented out": 1})


def test_runs_at_two_energies(tmp_path):
    higher = lhe(*[event(MUON, np.array(spun(k)) * 200 / 190) for k in range(4)], beams="11 -11 100 100")
    both = write(tmp_path, "both.lhe", PLAIN.replace("</LesHouchesEvents>", "") + higher.partition("\n")[2])
    with pytest.raises(ValueError, match=r"both\.lhe, run 2 has sqrt_s = 200 GeV and .* has 190"):
        read(both)
    assert [(e.sqrt_s, len(e)) for e in read_by_energy(both)] == [(190, 3), (200, 4)]
    files = [write(tmp_path, "a.lhe", higher), CASES / "plain.lhe", CASES / "run_b_weight_19.lhe"]
    assert [(e.sqrt_s, len(e)) for e in read_by_energy(files, max_events=9)] == [(190, 5), (200, 4)]
    with pytest.raises(TypeError, match="max_event"):
        read_by_energy(files, max_event=9)


def test_final_state_photons(tmp_path):
    def radiating(k, mother):
        muon, *others = np.array(spun(k))
        text = event((*MUON, 22), [0.9 * muon, *others, 0.1 * muon], extra=[(-24, 2, 100, 0, 0, 0)])
        return text.replace("\n13 1 0", f"\n13 1 {mother}").replace("\n22 1 0", f"\n22 1 {mother}")

    marked, unmarked = (write(tmp_path, f"{m}.lhe", lhe(*[radiating(k, m) for k in range(12)])) for m in (3, 1))
    np.testing.assert_allclose(read(marked).channels[0].momenta, [spun(k) for k in range(12)], atol=1e-9)
    with pytest.raises(ValueError, match=r"12 of 12 events have a photon .* final-state radiation"):
        read(unmarked)
    assert len(read(unmarked, trust="photons")) == 12


@pytest.mark.parametrize(
    "text",
    [
        with_column(["#1", "#2", "#3"], first=True),
        with_column(["a", "#N/A", "c"], first=True),
        with_column(['5"', '"two\nlines, 1, 2"', '"a ""b"", c"'], first=False),
        with_column(['"two\nlines"', "b", "c"], first=True),
        with_column(["caf\xe9", "b", "c"], first=False).encode("latin-1"),
        "\n".join([*ROWS[:2], '# a "remark', "-----", ROWS[0], *ROWS[2:], '# another"']),
    ],
    ids=lambda text: "",
)
def test_no_row_vanishes(tmp_path, text):
    assert_plain(read(write(tmp_path, "a.csv", text), **TABLE))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ((CASES / "ditto_marks.csv").read_text(), "line 12: a quotation mark"),
        (with_column(["a", '"', '"'], first=True), "line 3: a quotation mark"),
        (with_column(["a", "b", '"'], first=False), "line 4: a quotation mark"),
        (with_column(["a", "b", '"'], first=True).rstrip().replace(",-1", '",-1'), "line 4: quotation marks join"),
        (with_column(["1", "#2", "3"], first=True), "line 3 starts with #"),
        ("\n".join(ROWS).encode("utf-16"), "UTF-16"),
    ],
    ids=lambda text: "",
)
def test_ambiguous_rows_are_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(write(tmp_path, "a.csv", text), **TABLE)


@pytest.mark.parametrize("placeholder", ["-999.0", "-1"])
def test_placeholder_jet_mass(tmp_path, placeholder):
    text = (CASES / "placeholder_jet_mass.csv").read_text()
    options = {"sqrt_s": 190, "final_state": "mu- vm~ j j"}
    with pytest.raises(ValueError, match=r"event 2: .*placeholders"):
        read(write(tmp_path, "a.csv", text.replace("-999.0", placeholder)), **options)
    assert len(read(write(tmp_path, "a.csv", text.replace("-999.0", "-0.001")), **options)) == 3


def test_an_impossible_jet_costs_its_event_alone(tmp_path):
    text = (CASES / "placeholder_jet_mass.csv").read_text().replace("-999.0", "999")
    events = read(write(tmp_path, "a.csv", text), sqrt_s=190, final_state="mu- vm~ j j")
    assert (events.n_read, events.channels[0].index.tolist()) == (3, [1, 3])
    assert events.skipped == {"a particle or jet with more than the collision energy": 1}


def test_max_events_stops_reading(tmp_path):
    cut_short = gzip.compress("\n".join(ROWS + ROWS[1:] * 3000).encode())[:-20]
    assert_plain(read(write(tmp_path, "a.csv.gz", cut_short), max_events=3, **TABLE))
    with pytest.raises(ValueError, match="truncated"):
        read(tmp_path / "a.csv.gz", **TABLE)


@pytest.mark.parametrize("filler", ["x", " " * 1023 + "\n"], ids=["line", "lines"])
@pytest.mark.parametrize(
    ("name", "start"),
    [("a.lhe", PLAIN[:41]), ("b.lhe", PLAIN[:-30]), ("c.lhe", ""), ("a.csv", ROWS[0] + "\n"), ("a.hepmc", HEPMC[:70])],
    ids=lambda text: "",
)
def test_two_gigabytes_without_an_event_are_refused(tmp_path, name, start, filler):
    megabyte = gzip.compress((filler * (2**20 // len(filler))).encode())
    path = write(tmp_path, name + ".gz", gzip.compress(start.encode()) + megabyte * 2048)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"limit of \d+ MB"):
            read(path, **TABLE)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_hepmc_in_capitals_and_with_a_crossing_angle(tmp_path):
    assert_plain(read(write(tmp_path, "A.HEPMC.GZ", gzip.compress(HEPMC.encode()))))
    text, boosted = HEPMC, (CASES / "crossing_angle.lhe").read_text()
    for before, after in zip(PLAIN.splitlines(), boosted.splitlines(), strict=True):
        text = text.replace(*(" ".join(line.split()[6:10]) for line in (before, after))) if before != after else text
    assert "1.425106885e+00" in text
    write(tmp_path, "a.hepmc", text)
    assert_plain(read(tmp_path / "a.hepmc"))


def test_hepmc_record_with_a_loop(tmp_path):
    """As in Sherpa's, one vertex takes in the beams and the hard fermions, and gives out the hard process's beams."""
    (electron, neutrino, up, down), beams = np.array(BACK_TO_BACK), np.array([(95, 0, 0, 95), (95, 0, 0, -95)])
    pions = [(211, 0.5 * up), (111, 0.5 * up), (-211, 0.4 * down), (211, 0.6 * down)]
    rows = [(0, pdg, p, 4) for pdg, p in zip((11, -11), beams, strict=True)]
    rows += [(-1, pdg, p, 3) for pdg, p in zip((11, -11), beams, strict=True)]
    rows += [(-2, pdg, p, 3) for pdg, p in zip((11, -12, 2, -1), BACK_TO_BACK, strict=True)]
    rows += [(-1, pdg, p, 1) for pdg, p in [(11, electron), (-12, neutrino), *pions]]
    lines = [f"P {k} {v} {pdg} {x} {y} {z} {e} 0 {status}" for k, (v, pdg, (e, x, y, z), status) in enumerate(rows, 1)]
    lines[2:2], lines[5:5] = ["V -1 0 [1,2,5,6,7,8]"], ["V -2 0 [3,4]"]
    opening, ending = HEPMC[: HEPMC.index("E 0")], HEPMC.splitlines()[-1]
    text = "\n".join([f"{opening}E 0 2 {len(rows)}", "U GEV MM", *lines, ending, ""])
    events = read(write(tmp_path, "a.hepmc", text))
    assert events.describe_channels() == "'e- ve~ j j' (1)"
    np.testing.assert_allclose(in_file_order(events, "measured")[0, 0], electron)
