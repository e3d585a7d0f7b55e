"""The energy balance of events with a lepton and two real jets, which shows whether the jets can bias M_W.

The fit takes from the two jets their axis and the ratio m/E of their sum H. A detector that misses soft particles at
wide angles lowers that ratio, and so does one that adds energy to the jets' cores. Energy and momentum conservation
shows both faults. With the collision's four-momentum P and the lepton's l, a massless neutrino needs

    (P - l - s H)² = 0,

which gives each event a factor s. For jets that are measured well, ln s has a narrow peak near zero. Lost energy
shifts that peak, and added energy comes with fluctuations that widen it. A shift alone proves nothing: in Delphes's
CEPC card the two faults cancel in the energy, but add in the mass.

The balance cannot say where in a jet the energy is missing, so it bounds the bias and does not correct it. Adding an
energy b at rest to H changes ln s by -λ b, with λ = E_ν/(ν·H), and the W's mass by β²γ b. The bound is therefore

    δM_W = (β²γ/λ) √[(SHIFT_FACTOR × shift)² + (WIDTH_FACTOR × width)²],

where the shift and the width are those beyond the values of a detector without bias, for which Delphes's IDEA card
stands. SHIFT_FACTOR is the fit's response if all of the shift is energy at rest, which is the worst case: a common
scale of both jets shifts the peak too, but not the mass. WIDTH_FACTOR is from Delphes's CEPC and ILD cards.
docs/validation/selection.md compares the bound with the bias.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from wzfit.events.collection import Events
from wzfit.events.jets import PAIRING_MASS
from wzfit.events.kinematics import dot, four_vector, mass, mass_squared, momentum

SHIFT_FACTOR, WIDTH_FACTOR = 0.65, 0.06
USUAL_WIDTH = 0.015  # The IDEA card has 0.012 to 0.015, between 162 and 365 GeV.
# Radiation and the jets' neutrinos shift the peak by this share of the median deviation from it.
USUAL_SHIFT, USUAL_SHIFT_ERROR = 0.32, 0.02
LEAST_ERROR = 0.010  # GeV; the fit has been shown to be right to this precision
UNMEASURED_ERROR = 0.3  # GeV; the bias of the poorest stock cards, for events that are too few to show their balance
LARGEST_ERROR = 0.2  # GeV; jets that certainly need a larger error than this need a calibration
SIGNIFICANCE = 3.0
MIN_EVENTS, MAX_EVENTS = 50, 200_000
MIN_ENERGY = 20.0  # GeV, of the lepton and the neutrino; softer leptons are often from taus
_LEAST_LEVER = 0.15  # of β²γ, since W's that are off their mass shell move even at the threshold
_KERNEL_WIDTH, _ITERATIONS = 1.5, 30


@dataclass(frozen=True)
class Balance:
    """The peak of ln s, and what it means for the mass.

    Attributes:
        n_events: how many events show the peak.
        shift: the peak's position minus that for a detector without bias. It is positive if energy is lost.
        width: the distance from the 16% quantile to the median. This side of the peak is free of radiation.
        shift_error, width_error: their uncertainties.
        sensitivity: β²γ/λ, in GeV.
    """

    n_events: int
    shift: float = 0.0
    shift_error: float = 0.0
    width: float = 0.0
    width_error: float = 0.0
    sensitivity: float = 0.0

    @property
    def mass_error(self) -> float:
        """The systematic error on M_W from the detector's response to jets, in GeV."""
        if self.n_events < MIN_EVENTS:
            return UNMEASURED_ERROR
        return math.hypot(LEAST_ERROR, self._bound(max(abs(self.shift), self.shift_error), self.width))

    @property
    def is_too_poor(self) -> bool:
        """Whether the error is above ``LARGEST_ERROR`` by more than a fluctuation can explain."""
        shift = max(abs(self.shift) - SIGNIFICANCE * self.shift_error, 0.0)
        return self._bound(shift, self.width - SIGNIFICANCE * self.width_error) > LARGEST_ERROR

    def _bound(self, shift: float, width: float) -> float:
        excess = math.sqrt(max(width, USUAL_WIDTH) ** 2 - USUAL_WIDTH**2)
        return self.sensitivity * math.hypot(SHIFT_FACTOR * shift, WIDTH_FACTOR * excess)

    def __str__(self) -> str:
        bias = f"They may bias M_W by up to {1e3 * self.mass_error:.0f} MeV."
        if self.n_events < MIN_EVENTS:
            return f"There are too few events to test the jets by their energy balance. {bias}"
        return (
            f"By the events' energy balance, the jets' energy is off by {-self.shift:+.2%} (if sqrt_s is right) and "
            f"scatters by {self.width:.1%}, where up to {USUAL_WIDTH:.1%} is harmless. {bias}"
        )


def balance_of(events: Events) -> Balance | None:
    """Measure the balance of all events with an electron or a muon and two real jets. None if there are none."""
    found = []
    for channel in events.channels:
        state = channel.final_state
        if channel.measured is not None and (len(state.leptons), len(state.jets)) == (1, 2):
            found.append(channel.measured[:: 1 + len(events) // MAX_EVENTS, [*state.leptons, *state.jets]])
    if not found:
        return None
    momenta = np.concatenate(found)
    jets = four_vector(
        np.hypot(momentum(momenta[:, 1:]), events.jet_mass_scale * mass(momenta[:, 1:])), momenta[:, 1:, 1:]
    )
    logarithms, levers = _scale_factors(momenta[:, 0], jets.sum(axis=1), events.sqrt_s)
    n = len(logarithms)
    if n < MIN_EVENTS:
        return Balance(n)
    peak, deviation = _peak(logarithms)
    lower, median = np.quantile(logarithms, [0.16, 0.5])
    width, gamma = float(median - lower), events.sqrt_s / 2 / PAIRING_MASS
    # The factors of 1/√n are those that resampling gives for the IDEA card.
    return Balance(
        n,
        shift=peak - USUAL_SHIFT * deviation,
        shift_error=deviation * math.hypot(1.1 / math.sqrt(n), USUAL_SHIFT_ERROR),
        width=width,
        width_error=2.0 * width / math.sqrt(n),
        sensitivity=max(gamma - 1 / gamma, _LEAST_LEVER) / float(np.median(levers)),
    )


def _scale_factors(lepton: np.ndarray, hadrons: np.ndarray, sqrt_s: float) -> tuple[np.ndarray, np.ndarray]:
    """Return ln s and λ of the events whose lepton and neutrino are energetic enough."""

    def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a[:, 0] * b[:, 0] - dot(a[:, 1:], b[:, 1:])

    recoil = np.array([sqrt_s, 0, 0, 0]) - lepton
    overlap, recoil_mass2 = product(recoil, hadrons), mass_squared(recoil)
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = recoil_mass2 / (overlap + np.sqrt(overlap**2 - mass_squared(hadrons) * recoil_mass2))
        neutrino = recoil - scale[:, None] * hadrons
        lever = neutrino[:, 0] / (scale * product(neutrino, hadrons))
    usable = (lepton[:, 0] > MIN_ENERGY) & (neutrino[:, 0] > MIN_ENERGY) & (scale > 0) & (lever > 0)
    return np.log(scale[usable]), lever[usable]


def _peak(values: np.ndarray) -> tuple[float, float]:
    """Locate a peak with the Geman-McClure estimator, which ignores tails. Also give the median deviation from it."""
    peak = float(np.median(values))
    for _ in range(_ITERATIONS):
        deviation = max(float(np.median(np.abs(values - peak))), 1e-9)
        peak = float(np.average(values, weights=(1 + ((values - peak) / (_KERNEL_WIDTH * deviation)) ** 2) ** -2.0))
    return peak, deviation
