"""Checks what a simulation is said to be generated with against its true fermions.

Reweighting starts from the stated mass, width and couplings. If those are wrong, the fit is wrong by as much, and
nothing in the data can show it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wzfit.events.kinematics import four_vector, from_rest_frame, mass, momentum, unit_vector
from wzfit.events.reading import how_to_trust
from wzfit.model.model import Model
from wzfit.physics.amplitude import monomials
from wzfit.physics.couplings import check_couplings, unit_vertex
from wzfit.physics.electroweak import Electroweak, to_fixed_width, to_running_width
from wzfit.selection.particles import ELECTRON, cos_theta
from wzfit.selection.truth import Truth
from wzfit.simulation import matrix_element

MAX_EVENTS = 100_000
MIN_EVENTS = 100  # Fewer have no Gaussian errors.
N_ERRORS = 4.0  # by which a mass or width must disagree, beyond its tolerance
# What the simple line shape may miss, in GeV for the mass and as a share of the width. A skim's cuts bend the peak.
MASS_TOLERANCE, WIDTH_TOLERANCE = 0.005, 0.01
SKIM_MASS_TOLERANCE, SKIM_WIDTH_TOLERANCE = 0.03, 0.05
WINDOW = 5.0  # widths on either side of the peak

# The Particle Data Group's averages since 2002. They are defined with a running width.
RUNNING_MASSES = (80.423, 80.425, 80.403, 80.398, 80.399, 80.385, 80.379, 80.377, 80.3692, 80.369)
N_ERRORS_TO_CONFIRM = 3.0

COUPLINGS = ("dg1z", "dkappa_gamma", "lambda_gamma")
MAX_EVENTS_FOR_COUPLINGS = 10_000
N_ORIENTATIONS = 6  # drawn at random for each event
MIN_SIGNIFICANCE = 5.0  # standard deviations, by which a coupling must disagree beyond its tolerance
# Generators differ in their electroweak schemes. Pythia's W pairs at 240 GeV look like Δg1z = −0.02 to our amplitude.
COUPLING_TOLERANCE = 0.04
MAX_COS, MIN_ENERGY = 0.95, 10.0  # of every fermion, so as to stay inside a generator's usual cuts


class Peak(NamedTuple):
    """The W's fixed-width mass and width with their errors, in GeV."""

    mass: float
    width: float
    mass_error: float
    width_error: float


def check_truth(truth: Truth, weights: np.ndarray, generated: Model, *, convention_stated: bool, is_skim: bool) -> None:
    """Raise a ``ValueError`` if the true fermions contradict the mass, width or couplings of ``generated``.

    Args:
        truth, weights: of the simulated events. Those that are no W pairs are passed over.
        generated: the model that the events are said to follow.
        convention_stated: whether the user said which convention the mass and width are in.
        is_skim: whether the events were selected. Their angles then say nothing of the couplings.
    """
    usable = np.flatnonzero(truth.known & matrix_element.is_w_pair(truth.ids) & (weights != 0))
    rows = _spread_over(usable, MAX_EVENTS)
    truth, weights = truth[rows], weights[rows]
    stated_mass, stated_width = matrix_element.peak_of(generated)
    peak = None
    if len(truth) >= MIN_EVENTS:
        peak = fit_peak(truth.momenta, weights, stated_width)
        _check_peak(peak, generated, is_skim)
    if not convention_stated and generated.width_convention == "fixed":
        _check_convention(peak, stated_mass, stated_width)
    if not is_skim:
        _check_angles(truth, weights, generated)


def fit_peak(fermions: np.ndarray, weights: np.ndarray, rough_width: float) -> Peak:
    """Fit the masses of both W's, within ``WINDOW`` times the ``rough_width`` of their most common value.

    Given the mass m′ of the other W and the mass √s′ of both, a W's mass m has the density

        p(m) ∝ √((√s′ − m′)² − m²) exp(a x + b x²) / ((m² − M²)² + M²Γ²),

    where x runs from −1 to 1 over the window. The root is the part of the two-body phase space that varies quickly.
    The free a and b stand for all that is smooth: the matrix element, and other diagrams under the peak. A running
    width has the same pole, so M and Γ are always those of the fixed width.
    """
    masses = matrix_element.pair_masses(fermions)
    centre, half_window = _most_common(masses.ravel()), WINDOW * rough_width
    lower, upper = centre - half_window, centre + half_window
    limits = mass(fermions.sum(axis=1))[:, None] - masses[:, ::-1]
    event, boson = np.nonzero((masses > lower) & (masses < upper) & (limits > lower + 0.01 * half_window))
    m, limit, w = masses[event, boson], limits[event, boson], weights[event]

    # The normalisation depends on the event only through its limit, so it is integrated for a table of limits.
    tabulated = np.concatenate([np.linspace(lower, upper, 201)[1:], upper + np.geomspace(0.05, 1e4, 40)])
    nodes, node_weights = np.polynomial.legendre.leggauss(200)
    grid = lower + (np.minimum(tabulated, upper)[:, None] - lower) * (nodes + 1) / 2
    phase_space = node_weights * np.sqrt(tabulated[:, None] ** 2 - grid**2)
    nearest = np.searchsorted((tabulated[1:] + tabulated[:-1]) / 2, limit)
    row_weights = np.bincount(nearest, w, len(tabulated))

    def line_shape(m: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the density without its phase space, and its logarithm's derivatives by (M, ln Γ, a, b)."""
        pole, width, x = values[0], np.exp(values[1]), (m - centre) / half_window
        propagator = 1 / ((m**2 - pole**2) ** 2 + (pole * width) ** 2)
        by_mass, by_width = 2 * pole * (2 * (m**2 - pole**2) - width**2), -2 * (pole * width) ** 2
        slopes = np.stack([by_mass * propagator, by_width * propagator, x, x**2])
        return propagator * np.exp(values[2] * x + values[3] * x**2), slopes

    values = np.array([centre, np.log(rough_width), 0.0, 0.0])
    for _ in range(40):  # This is Fisher's scoring.
        density, slopes = line_shape(grid, values)
        density *= phase_space
        density /= density.sum(axis=1, keepdims=True)
        means = (density * slopes).sum(axis=2)
        deviations = (slopes - means[..., None]).reshape(4, -1)
        information = (deviations * (row_weights[:, None] * density).ravel()) @ deviations.T
        scores = w * (line_shape(m, values)[1] - [np.interp(limit, tabulated, mean) for mean in means])
        inverse = np.linalg.pinv(information, hermitian=True)
        step = inverse @ scores.sum(axis=1)
        values += step / max(1.0, 2 * np.abs(step / [np.exp(values[1]), 1, 4, 4]).max())
        if values[1] < np.log(0.05 * rough_width):
            break
        if abs(step[0]) < 2e-4 and abs(step[1]) < 2e-4:
            # Both W's of an event enter the errors together, since their masses are correlated near threshold.
            by_event = inverse @ [np.bincount(event, score) for score in scores]
            errors, width = np.sqrt((by_event**2).sum(axis=1)), float(np.exp(values[1]))
            return Peak(float(values[0]), width, float(errors[0]), float(width * errors[1]))
    raise ValueError(
        f"The masses of the simulation's true fermion pairs are most often near {centre:.1f} GeV, but show no "
        f"Breit-Wigner peak with a width of about {rough_width:.2g} GeV. Check that the W's were generated off shell, "
        f"and that the fermions are those before radiation. If they are right, say {how_to_trust('truth')}."
    )


def _check_peak(peak: Peak, generated: Model, is_skim: bool) -> None:
    stated_mass, stated_width = matrix_element.peak_of(generated)
    mass_limit = N_ERRORS * peak.mass_error + (SKIM_MASS_TOLERANCE if is_skim else MASS_TOLERANCE)
    width_limit = N_ERRORS * peak.width_error + (SKIM_WIDTH_TOLERANCE if is_skim else WIDTH_TOLERANCE) * stated_width
    if abs(peak.mass - stated_mass) <= mass_limit and abs(peak.width - stated_width) <= width_limit:
        return
    fixed, running = (peak.mass, peak.width), to_running_width(peak.mass, peak.width)
    is_running = generated.width_convention == "running"
    stated = to_running_width(stated_mass, stated_width) if is_running else (stated_mass, stated_width)
    shown, other = (running, fixed) if is_running else (fixed, running)
    origin = " (the Standard Model's, since none is given)" if generated.gamma_w is None else ""
    raise ValueError(
        f"The simulation's truth says m_w = {stated[0]:.3f} and gamma_w = {stated[1]:.3f} GeV{origin} with a "
        f"{generated.width_convention} width, but its true fermions show m_w = {shown[0]:.3f} ± {peak.mass_error:.3f} "
        f"and gamma_w = {shown[1]:.3f} ± {peak.width_error:.3f} GeV (m_w = {other[0]:.3f} with "
        f"width_convention='{'fixed' if is_running else 'running'}'). State what the generator was given. If the "
        f"truth is right, say {how_to_trust('truth')}."
    )


def _check_convention(peak: Peak | None, stated_mass: float, stated_width: float) -> None:
    """Refuse a published mass without its convention, unless the fermions rule the running width out."""
    if not np.isclose(stated_mass, RUNNING_MASSES, rtol=0, atol=1e-6).any():
        return
    if_running = to_fixed_width(stated_mass, stated_width)[0]
    if peak is not None and peak.mass - if_running > N_ERRORS_TO_CONFIRM * peak.mass_error:
        return
    shown = "are too few to tell" if peak is None else f"show {peak.mass:.3f} ± {peak.mass_error:.3f} GeV"
    raise ValueError(
        f"The simulation's truth says m_w = {stated_mass:g}, which is a published mass for a running width, and would "
        f"be {if_running:.3f} GeV with a fixed one. Its true fermions {shown}. Add width_convention to the truth: "
        "'running' for Pythia and KoralW, or 'fixed' for a generator that takes the number as it is, like MadGraph, "
        f"Sherpa and WHIZARD by default. To take it as fixed without a check, say {how_to_trust('truth')}."
    )


def _check_angles(truth: Truth, weights: np.ndarray, generated: Model) -> None:
    """Fit one coupling at a time to the true angles.

    Each event is hidden among copies with the same masses and random angles. The chance that it is the real one is its
    rate over the sum of all their rates. This conditional likelihood needs no cross-section.
    """
    masses, (pole, width) = matrix_element.pair_masses(truth.momenta), matrix_element.peak_of(generated)
    usable = (np.abs(masses - pole) < WINDOW * width).all(axis=1)
    if generated.diagrams != "CC03":  # Near the peak, only the diagrams of single W's would matter.
        usable &= (np.abs(truth.ids) != ELECTRON).all(axis=1)
    rows = _spread_over(np.flatnonzero(usable), MAX_EVENTS_FOR_COUPLINGS)
    real = matrix_element.in_collision_frame(truth.momenta[rows])
    accepted = _in_acceptance(real)  # The copies must pass the very same cut, so it is made in this frame.
    real, weights = real[accepted], weights[rows][accepted]
    if len(real) < MIN_EVENTS:
        return
    model = generated.changed(diagrams="CC03", tree_level=True, one_loop=False)
    names, random = _couplings_to_test(model), np.random.default_rng(0)
    events = np.stack([real, *(_reoriented(real, random) for _ in range(N_ORIENTATIONS))])
    counted = _in_acceptance(events)
    terms = np.zeros((*counted.shape, len(monomials(len(names)))))
    terms[counted] = matrix_element.rates(model, names, None, events[counted])
    real_terms, all_terms = terms[0], terms.sum(axis=0)

    def log_likelihood(values: np.ndarray) -> np.ndarray:
        """Take (couplings, trials). Weights are scaled to their effective number of events."""
        g = np.vstack([np.ones(values.shape[1]), values])
        products = np.array([g[a] * g[b] for a, b in monomials(len(names))])
        return weights.sum() / (weights @ weights) * weights @ np.log((real_terms @ products) / (all_terms @ products))

    stated = model.values(names)
    tolerances = np.geomspace(0.25, 100, 64)  # The trial values are this many tolerances from the stated one.
    tolerances = np.concatenate([-tolerances, [-1, 0, 1], tolerances])
    contradictions = []
    for k, name in enumerate(names):
        trials = stated[:, None] + np.outer(np.eye(len(names))[k], _tolerance(name, model) * tolerances)
        values = log_likelihood(trials)
        significance = np.sqrt(2 * (values.max() - values[np.abs(tolerances) <= 1].max()))
        contradictions.append((significance, name, stated[k], trials[k, values.argmax()]))
    significance, name, given, preferred = max(contradictions)
    if significance > MIN_SIGNIFICANCE:
        raise ValueError(
            f"The simulation's truth says {name} = {given:g}, but the angles of its true fermions prefer about "
            f"{preferred:.2g}, by more than {int(significance)} standard deviations. State the couplings and "
            "polarisations that the generator was given, and check that the electron beam runs as electron_beam says. "
            f"If the truth is right, or the events were selected, say {how_to_trust('truth')}."
        )


def _tolerance(name: str, model: Model) -> float:
    """The value of a coupling that moves the vertex by ``COUPLING_TOLERANCE``."""
    inputs = Electroweak(*matrix_element.peak_of(model), model.m_z, model.gamma_z, model.g_f)
    return COUPLING_TOLERANCE / max(map(abs, unit_vertex(name, model.coupling_scheme, inputs).values()))


def _couplings_to_test(model: Model) -> tuple[str, ...]:
    """The three usual couplings, or the stated ones if those belong to another basis. They are in the model's order."""
    try:
        check_couplings([*model.couplings, *COUPLINGS], model.coupling_scheme)
    except ValueError:
        return model.expansion(model.couplings).process.free_couplings
    return model.expansion(COUPLINGS).process.free_couplings


def _reoriented(fermions: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Draw the direction of the W's and of both decays uniformly, for (n, 4, 4) massless momenta that are at rest."""
    bosons = fermions[:, ::2] + fermions[:, 1::2]
    axes = unit_vector(random.uniform(-1, 1, (len(bosons), 3)), random.uniform(0, 2 * np.pi, (len(bosons), 3)))
    bosons = four_vector(bosons[..., 0], momentum(bosons)[..., None] * axes[:, :1] * [[1], [-1]])
    first = from_rest_frame(mass(bosons)[..., None] / 2 * four_vector(np.ones((len(bosons), 2)), axes[:, 1:]), bosons)
    return np.stack([first, bosons - first], axis=2).reshape(-1, 4, 4)


def _in_acceptance(fermions: np.ndarray) -> np.ndarray:
    return ((np.abs(cos_theta(fermions)) < MAX_COS) & (fermions[..., 0] > MIN_ENERGY)).all(axis=-1)


def _most_common(values: np.ndarray) -> float:
    """The middle of the shortest interval that holds a third of the values."""
    ordered, span = np.sort(values), len(values) // 3
    start = (ordered[span:] - ordered[:-span]).argmin()
    return float(ordered[start] + ordered[start + span]) / 2


def _spread_over(rows: np.ndarray, most: int) -> np.ndarray:
    """Take at most ``most`` of the rows, evenly, since a file may be sorted."""
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]
