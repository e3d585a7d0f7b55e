import numpy as np
import pytest
import uproot
from samples import EVENTS, model
from scipy.stats import qmc

from wzfit.physics.vectors import Vector
from wzfit.variables import SETS

U = (np.arange(100_000) + 0.5) / 100_000
E_L, E_H = SETS["1a"]["E_l"], SETS["1b"]["E_h"]


def effect(final_state, fsr):
    return model(final_state=final_state, fsr=fsr).density().measurement.effects[0]


RADIATING = pytest.mark.parametrize(
    ("final_state", "fsr", "pdg", "column"),
    [("e- ve~ u d~", "bare", [11], "lep_bare_e"), ("mu- vm~ u d~", "bare", [13], "lep_bare_e"),
     ("mu- vm~ u d~", "dressed", [11, 13], "lep_e")],
)  # fmt: skip


@RADIATING
def test_leptons_radiate_as_often_as_pythias(final_state, fsr, pdg, column):
    events = uproot.open(EVENTS / "ww_semileptonic_ecm190.root")["events"].arrays(library="np")
    own = np.isin(abs(events["lep_pdg"]), pdg)
    true = events["gen_lep_e"][own].astype(float)
    found, weights = effect(final_state, fsr).act({E_L: np.resize(true, len(U))}, [], iter([U]))
    expected = np.mean(weights * (found[E_L] < 0.95 * np.resize(true, len(U)))) * own.sum()
    assert weights.mean() == pytest.approx(1, abs=1e-4)
    assert np.sum(events[column][own] < 0.95 * true) == pytest.approx(expected, abs=3 * np.sqrt(expected))


@pytest.mark.parametrize("fsr", ["bare", "dressed"])
def test_undoing_is_the_adjoint_of_acting(fsr):
    """The density of measured energies, for true ones that follow a Gaussian, has the moments of generated ones."""
    whole, random = effect("e- ve~ u d~", fsr), np.random.default_rng(1)
    levels, measured = random.permutation(U), np.linspace(0.05, 70, 1400)
    acted, weights = whole.act({E_L: 45 + 0 * U}, [], iter([levels]))
    for alone in (True, False):
        density = 0.0
        for _, piece in whole.pieces(SETS["1a"], alone):
            columns, weight, *_ = piece.undo({E_L: measured[:, None]}, 95.0, iter([(np.arange(8000) + 0.5) / 8000]))
            density += np.mean(weight * np.exp(-((columns[E_L] - 45) ** 2) / 8) / np.sqrt(8 * np.pi), axis=1) * 0.05
        assert density.sum() == pytest.approx(1, abs=3e-4)
        assert density @ measured / density.sum() == pytest.approx(np.mean(acted[E_L] * weights), abs=0.004)


@RADIATING
def test_jets_take_as_much_of_the_lepton_s_loss_as_pythias(final_state, fsr, pdg, column):
    events = uproot.open(EVENTS / "ww_semileptonic_ecm190.root")["events"].arrays(library="pd")
    events = events[abs(events.lep_pdg).isin(pdg) & (events.gen_lep_e - events[column] > 0.1)].astype(float)
    gained, lost = events.jet1_e + events.jet2_e - events.gen_q_e - events.gen_qbar_e, events.gen_lep_e - events[column]
    share = gained.sum() / lost.sum()

    (_, part), _ = model("1b", final_state=final_state, fsr=fsr, max_cos_photon=0.995).density().measurement.parts
    (whole,), ones = part.effects, np.ones(len(U))
    momenta = [Vector.along(c * ones, phi * ones) * 47.5 for c, phi in ((0.2, 0), (0.2, 2), (-0.2, 3), (-0.2, 5))]
    before = dict(zip(SETS["1b"].typed, SETS["1b"].measure(momenta), strict=True))
    after, weights = whole.act(before, momenta, iter([U]))
    gain, loss = weights @ (after[E_H] - 95), weights @ (47.5 - after[E_L])
    assert gain / loss == pytest.approx(share, abs=3 * np.linalg.norm(gained - share * lost) / lost.sum())

    _, (_, hard) = whole.pieces(SETS["1b"], alone=True)
    undone = hard.undo(before, 50.0, iter([U]))  # so that the true energies stay near that of the draws above
    restored = undone.weight @ (undone.columns[E_L] - 47.5)
    assert undone.weight @ undone.in_jets.e / restored == pytest.approx(gain / loss, abs=0.02)


def test_the_terms_for_two_leptons_add_up_to_the_product_of_theirs():
    (both,), energies = model("3", fsr="bare").density().measurement.effects, (SETS["3"]["E_l1"], SETS["3"]["E_l2"])

    def integral(terms, columns):
        u = qmc.Sobol(2, seed=1).random_base2(14).T
        return sum(np.mean(term.undo(columns, 95.0, iter(u)).weight) for _, term in terms)

    singles = (effect(state, "bare").pieces(SETS["1a"], True) for state in ("mu- vm~ u d~", "ta- vt~ u d~"))
    expected = np.prod([integral(terms, {E_L: energy}) for terms, energy in zip(singles, (20.0, 50.0), strict=True)])
    found = integral(both.pieces(SETS["3"], True), dict(zip(energies, (20.0, 50.0), strict=True)))
    assert found == pytest.approx(expected, rel=2e-4)


def test_bad_options():
    with pytest.raises(ValueError, match="Unknown fsr"):
        model(fsr=True)
    with pytest.raises(ValueError, match="only sets 1a, 1b and 3"):
        model("2", fsr="bare")
