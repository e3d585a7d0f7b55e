"""``Template``: the density of one simulated signal or background in one channel."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from wzfit.backend.arrays import Array, maximum
from wzfit.model.shape import RowDensities
from wzfit.simulation.binning import EDGES, Binning
from wzfit.simulation.series import Series, total
from wzfit.simulation.spectra import N_BINS, RANGES
from wzfit.simulation.sums import Sums

if TYPE_CHECKING:
    from wzfit.zfit_bridge.template_pdf import TemplatePDF

BIN_WIDTH = EDGES[1] - EDGES[0]
_SLACK = 0.05  # of a range, so that a finite difference at its end is not refused


@dataclass(frozen=True, eq=False)
class Template:
    """A ``Shape``. ``ranges`` says how far each of its parameters may go; ``binning.py`` explains the density."""

    name: str
    scores: tuple[str, ...]
    series: Series
    ranges: Mapping[str, tuple[float, float]]
    binning: Binning = field(repr=False)
    sums: Sums = field(repr=False)
    fluctuation: np.ndarray | None = field(default=None, repr=False)  # of the moments, by leading term

    @property
    def names(self) -> tuple[str, ...]:
        return self.series.names

    @property
    def limits(self) -> dict[str, tuple[float, float]]:
        scores = dict.fromkeys(self.scores, (float(EDGES[0]), float(EDGES[-1])))
        return {"purity_class": (0.0, float(len(self.binning.means)))} | scores

    @property
    def n_simulated(self) -> float:
        """The effective number of simulated events."""
        return self.sums.n_simulated

    def at(self, rows: np.ndarray, keep: bool = True) -> RowDensities:
        """dσ/d(observables) in pb of each row, as a function of the values."""
        lower, upper = np.array(list(self.limits.values())).T
        inside = np.all((rows >= lower) & (rows <= upper), axis=1)
        classes, bins = self.binning.cells(rows)
        n_scores, n_bins = self.binning.histograms.shape[1:]
        places = ((classes[:, None] * n_scores + np.arange(n_scores)) * n_bins + bins).T.copy()

        def densities(values: np.ndarray) -> np.ndarray:
            rates, probabilities = self._checked_cells(values)
            return inside * rates[classes] * (probabilities / BIN_WIDTH).take(places).prod(axis=0)

        if self.names:
            return densities
        constant = densities(np.empty(0))
        return lambda values: constant

    def cross_section(self, values: np.ndarray) -> float:
        """In pb, after the selection."""
        return float(self._moments(self._checked(values))[:, 0].clip(0).sum())

    def sample(self, n: int, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """(n, observables)."""
        rates, probabilities = self._checked_cells(values)
        classes = random.choice(len(rates), n, p=rates / rates.sum())
        rows = np.column_stack([classes + 0.5, random.random((n, len(self.scores)))])
        for c, j in np.ndindex(probabilities.shape[:2]):
            cumulative = np.append(0, probabilities[c, j].cumsum())
            rows[classes == c, 1 + j] = np.interp(rows[classes == c, 1 + j], cumulative, EDGES)
        return rows

    def histograms(self, values: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each observable, inner edges and the pb of reweighted events in each bin, to test data against."""
        given = self._checked(values)
        contents = self.sums.histograms @ self.series.terms(given)
        purity = np.arange(1.0, len(self.binning.means)), self._moments(given)[:, 0]
        scores = zip(self.binning.test_edges, contents, strict=True)
        return {"purity_class": purity} | dict(zip(self.scores, scores, strict=True))

    def spectra(self, values: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For the reconstructed mass and angle, the edges and the share of the events in each bin."""
        terms = self.series.terms(self._checked(values))[: self.sums.spectra.shape[-1]]
        shares = self.sums.spectra @ terms / max(self.cross_section(values), 1e-300)
        return {name: (np.linspace(*RANGES[name], N_BINS + 1), own) for name, own in zip(RANGES, shares, strict=True)}

    def pdf(self, **parameters: Any) -> TemplatePDF:
        """A zfit PDF. Give numbers or zfit parameters for any of ``names``; the others stay as simulated."""
        from wzfit.zfit_bridge.template_pdf import TemplatePDF

        return TemplatePDF([(self, 1.0)], **parameters)

    def replica(self, random: np.random.Generator) -> Template:
        """As another simulation of the same size might have given it."""
        modes = random.normal(size=self.sums.noise.shape[:2])
        return replace(self, fluctuation=np.einsum("cm,cmsl->csl", modes, self.sums.noise))

    def cells(self, values: dict[str, Array]) -> tuple[Array, Array]:
        """The pb in each class of purity, and the probability of each bin in it, for numbers or tensors."""
        moments = self._moments(values)
        rates = maximum(moments[:, 0], 1e-30)
        return rates, self.binning.tilted(moments[:, 1:] / rates[:, None])

    def check(self, name: str, value: float) -> None:
        """Refuse a value that is further from the simulated one than the simulation bears."""
        lower, upper = self.ranges[name]
        if not lower - _SLACK * (upper - lower) <= value <= upper + _SLACK * (upper - lower):
            raise ValueError(
                f"{name} = {value:g} is too far from the simulated {self.series.central[name]:g}: the simulation "
                f"bears {lower:.6g} to {upper:.6g}. Keep the parameter inside, or simulate closer to the data."
            )

    def _moments(self, values: dict[str, Array]) -> Array:
        moments = total(self.series.terms(values) * self.sums.moments)
        if self.fluctuation is None:
            return moments
        return moments + total(self.series.leading_terms(values) * self.fluctuation)

    def _checked(self, values: np.ndarray) -> dict[str, float]:
        given = dict(zip(self.names, map(float, values), strict=True))
        for name, value in given.items():
            self.check(name, value)
        return given

    def _checked_cells(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.cells(self._checked(values))
