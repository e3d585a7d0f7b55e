"""The one-loop correction against YFSWW3 and the threshold calculation; FSR against Pythia; ILC's beams."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace

import numpy as np
import uproot
from common import samples, table, write_page
from scipy import optimize, stats
from scipy.stats import qmc

import wzfit
from wzfit.backend.kernels import kernel
from wzfit.effects.base import BeamEffect
from wzfit.events.kinematics import massless_pair
from wzfit.generator.observed import phase_space_of
from wzfit.generator.weighted import BATCH
from wzfit.physics.tabulation import rates_at
from wzfit.physics.vectors import Vector
from wzfit.physics.w_radiation import production_angle

MUON, ELECTRON, NOTHING = "mu- vm~ u d~", "e- ve~ u d~", np.zeros(0)
YFSWW = {"m_w": 80.35, "gamma_w": 2.09483, "m_z": 91.1876, "gamma_z": 2.4955, "g_f": 1.16639e-5, "diagrams": "CC03"}
PYTHIA = {"m_w": 80.23, "gamma_w": 2.0337, "width_convention": "running", "diagrams": "CC03", "tree_level": True}
SHIFTED = ["m_w", "dg1z", "lambda_gamma"]


def weighted_points(model, n_batches):
    """The weight without the loop, the loop's factor, and the mass and angle of the W pair."""
    measurement = model.density().measurement
    process, phase_space = measurement.process, phase_space_of(measurement)
    plain = replace(process, factors=())
    rates = kernel(lambda points: rates_at(plain, points, model.m_w, model.gamma_w)[0, 0])
    found = []
    engines = [qmc.Sobol(phase_space.dimensions, seed=seed) for seed in range(2)]
    topology = np.repeat(np.arange(3), BATCH // 3).clip(max=1)
    shares = np.bincount(topology, minlength=len(phase_space.default_shares)) / BATCH
    for _ in range(n_batches):
        u = np.concatenate([engine.random(n) for engine, n in zip(engines, np.bincount(topology), strict=True)]).T
        points = phase_space.points(u, topology, shares, model.m_w, model.gamma_w)
        a, b, c, d = momenta = points._replace(components=np.asarray(points.components)).momenta
        weights = np.asarray(rates(points) * points.weights)
        found.append([weights, process.factor(momenta, points.isr_score), *production_angle(a + b, c + d)])
    return np.concatenate(found, axis=1)


def rate_rows(reference):
    total, angular = reference["cross_sections"]["mu_minus_nubar_u_dbar"], reference["angular"]
    for i, sqrt_s in list(enumerate(reference["sqrt_s"]))[1:]:
        model = wzfit.Model(MUON, sqrt_s, **YFSWW)
        sigma = model.changed(accuracy=1 if 175 < sqrt_s < 300 else 0.25).density().cross_section(NOTHING)
        weights, factor, mass, cos_theta = weighted_points(model, 40)
        with_loop, without = (
            np.histogram(cos_theta, angular["bin_edges"], weights=w)[0] for w in (weights * factor, weights)
        )
        misses = with_loop / without / reference["constant_in_isr_only"]["value"] / angular["ratio"][i] - 1
        shift = np.average(mass, weights=weights * factor) - np.average(mass, weights=weights)
        yield (
            f"{sqrt_s:g}",
            f"{sigma:.4f}",
            f"{sigma / total['one_loop'][i] - 1:+.2%} ± {total['one_loop_error'][i] / sigma:.2%}",
            f"{misses[np.argmax(abs(misses))]:+.2%}",
            f"{1e3 * shift:.0f}",
            f"{reference['mass_shifts']['mean_four_fermion_mass'][i]:.0f}",
        )


def threshold_rows(reference):
    inputs = {name: reference["inputs"][name] for name in ("gamma_w", "m_z", "g_f", "alpha_s")}
    inputs["fixed_branching"] = False
    for sqrt_s, nlo in zip(reference["sqrt_s"], reference["nlo"], strict=True):
        model = wzfit.Model(MUON, sqrt_s, m_w=reference["inputs"]["m_w_pole"], accuracy=0.25, **inputs)
        sigma = 1e3 * model.density().cross_section(NOTHING)
        yield sqrt_s, f"{sigma:.2f}", nlo, f"{sigma / nlo - 1:+.2%}"


def momenta_of(events, *names):
    return np.array([[events[f"{name}_{c}"] for c in ("e", "px", "py", "pz")] for name in names], float)


def rows_of(model, momenta, charge):
    """The observables of (lepton, quark, antiquark). An event with a positive lepton is replaced by its CP image."""
    lepton, quark, antiquark = np.where(charge < 0, momenta, momenta[[0, 2, 1]] * np.array([1, -1, -1, -1])[:, None])
    vectors = [Vector(*p) for p in (lepton, lepton, quark, antiquark)]
    return np.column_stack(model.density().measurement.measure(vectors))


def scores_of(model, rows):
    """∂ ln p/∂θ of each event at the model's own values, and whether it has a solution."""
    density = model.density(SHIFTED)
    values, tables = model.values(SHIFTED), density.event_table(rows, (0, 0), keep=False)
    return density.scores(tables, values), density.evaluate(tables, values) > 0


def shift_rows(folder):
    """To first order, a fit moves from the truth by the mean score over the information."""
    for sqrt_s in (189, 240):
        events = uproot.open(folder / f"yfsww_munuqq_ecm{sqrt_s}.root")["events"].arrays(library="np")
        for variables in ("1a", "1b"):
            model = wzfit.Model(MUON, sqrt_s, variables, fold=False, **YFSWW)
            rows = rows_of(model, momenta_of(events, "lep", "q", "qbar"), events["lep_charge"])
            (without, solved), (with_loop, also) = (scores_of(model.changed(one_loop=on), rows) for on in (False, True))
            kept = solved & also
            weights = events["weight_isr_only"][kept, None] / events["weight_isr_only"][kept].mean()
            information = np.mean(weights * without[kept] ** 2, axis=0)
            for name, scores in (("off", without), ("on", with_loop)):
                influences = (scores[kept] - weights * without[kept]) / information * [1e3, 1, 1]
                shifts = zip(influences.mean(axis=0), stats.sem(influences), (1, 4, 4), strict=True)
                yield sqrt_s, variables, name, *(f"{x:+.{digits}f} ± {error:.{digits}f}" for x, error, digits in shifts)


def fitted(density, rows, start):
    """M_W, and each event's share in its deviation."""

    def scores(m_w):
        values = np.array([m_w])
        return density.scores(density.event_table(rows, density.expansion.window(values)), values)[:, 0]

    m_w = optimize.newton(lambda m_w: scores(m_w).mean(), start, x1=start + 0.02, tol=1e-5)
    return m_w, scores(m_w) / (scores(m_w - 0.01).sum() - scores(m_w + 0.01).sum()) * 0.02


def fsr_rows(path):
    events = uproot.open(path)["events"].arrays(library="np")
    jets = massless_pair(momenta_of(events, "jet1", "jet2").transpose(2, 0, 1)).transpose(1, 2, 0)
    quarks = {"true quarks": (momenta_of(events, "gen_q", "gen_qbar"), None), "jets": (jets, 0.995)}
    leptons, fits = {"gen_lep": [None], "lep": [None, "dressed"], "lep_bare": [None, "bare"]}, {}
    for label, (pair, photons) in quarks.items():
        for state, pdg in ((ELECTRON, 11), (MUON, 13)):
            model = wzfit.Model(state, 190.0, max_cos_electron=1, max_cos_photon=photons, accuracy=0.5, **PYTHIA)
            for column, options in leptons.items():
                rows = rows_of(model, np.concatenate([momenta_of(events, column), pair]), events["lep_charge"])
                for fsr in [] if photons and column == "gen_lep" else options:
                    own = rows[abs(events["lep_pdg"]) == pdg]
                    fits[pdg, column, fsr] = fitted(model.changed(fsr=fsr).density(["m_w"]), own, model.m_w)

        def difference(pdgs, first, second):
            pairs = [(fits[pdg, *first], fits[pdg, *second]) for pdg in pdgs]
            shift, variance = (
                np.mean([a[0] - b[0] for a, b in pairs]),
                sum(np.sum((a[1] - b[1]) ** 2) for a, b in pairs),
            )
            return f"{1e3 * shift:+.0f} ± {1e3 * np.sqrt(variance) / len(pdgs):.0f}"

        for name, pdgs in (("e", [11]), ("μ", [13]), ("both", [11, 13])):
            fitted_ways = [(column, fsr) for column in ("lep", "lep_bare") for fsr in leptons[column]]
            to_truth = (difference(pdgs, way, ("gen_lep", None)) for way in fitted_ways)
            yield label, name, *to_truth, difference(pdgs, ("lep_bare", "bare"), ("lep", "dressed"))


@dataclass(frozen=True, kw_only=True)
class IndependentILC(BeamEffect):
    """ILC250's spectrum straight from its published form, with SciPy's distributions."""

    dimensions, effort = 5, 1

    def numbers(self, sqrt_s):
        return ()

    def act(self, energies, numbers, u):
        region = np.digitize(next(u), [0.19189, 0.19189 + 0.29734, (1 + 0.19189 + 0.29734) / 2])

        def kept(own_arm, spread):
            level = next(u)
            body, arm = stats.beta.ppf(level, 0.31973, 13.689), stats.beta.ppf(level, 0.27461, 17.065)
            return (1 - np.select([region == 1, region == own_arm], [body, arm])) * stats.norm.ppf(next(u), 1, spread)

        return energies[0] * kept(2, 0.0019), energies[1] * kept(3, 0.00152)


def ilc_rows(n_events=60_000):
    model = wzfit.Model(MUON, 250.0, diagrams="CC03", tree_level=True, fold=False)
    source = model.density()
    beams = replace(model.beams, spectrum=(IndependentILC(),))
    source = replace(source, measurement=replace(source.measurement, beams=beams))
    rows = source.sample(n_events, NOTHING, np.random.default_rng(1), repeated=True)
    spread = {"beam_spread": 0.0019, "beam_spread_positron": 0.00152}
    for label, options in (('`machine="ilc"`', {"machine": "ilc"}), ("the spread alone", spread)):
        m_w, influences = fitted(model.changed(accuracy=0.5, **options).density(["m_w"]), rows, model.m_w)
        yield label, f"{1e3 * (m_w - model.m_w):+.0f} ± {1e3 * np.linalg.norm(influences):.0f}"


def main():
    folder = samples(__doc__)
    yfsww, threshold = (
        json.loads((folder / "one_loop" / f"{n}.json").read_bytes()) for n in ("corrections", "threshold_nlo")
    )
    write_page(
        "one_loop",
        "One loop, radiation and beams",
        "one_loop.py SAMPLES",
        """## Rates and angles

The CC03 cross-section of μ⁻ν̄ud̄ against YFSWW3 1.16, with its inputs. The angular ratio is that of dσ/dcos θ with and
without the loop, in 11 bins, each known to 0.1%. The table of the correction comes from that program, so these columns
test how it is used. The last two are a prediction: how far the loop raises the mean mass of the four fermions,
in MeV.""",
        table(["√s", "σ [pb]", "from YFSWW3", "worst angular ratio", "mass: wzfit", "YFSWW3"], rate_rows(yfsww)),
        """## Threshold

All diagrams, against the NLO values of Beneke et al. (arXiv:0707.0773) in fb, to which the table was joined.""",
        table(["√s", "wzfit", "NLO", "difference"], threshold_rows(threshold)),
        """## Fitted parameters

How far a fit of YFSWW3's 60,000 one-loop events is from a fit without the loop of the same events, weighted back to
ISR and Coulomb alone. Each parameter is fitted alone, unfolded, to first order. With `one_loop` on, this is what the
model leaves out of the loop.""",
        table(["√s", "set", "`one_loop`", "M_W [MeV]", "Δg1z", "λ"], shift_rows(folder / "one_loop")),
        """## Final-state radiation

M_W in MeV from 20,000 Pythia 8 events at 190 GeV in set 1a, minus that from the same events' true quarks and lepton
before their radiation. Dressed leptons have the photons within 0.1 rad, and the jets have those outside.""",
        table(
            ["hadrons", "lepton", "dressed, no `fsr`", "with", "bare, no `fsr`", "with", "bare − dressed, with"],
            fsr_rows(folder / "showered" / "ww_semileptonic_ecm190.root"),
        ),
        """## ILC at 250 GeV

60,000 events in set 1a, whose beam energies are drawn by SciPy from the published spectrum.""",
        table(["fitted with", "M_W − truth [MeV]"], ilc_rows()),
    )


if __name__ == "__main__":
    main()
