"""All that a channel keeps of one simulation: sums over its weighted events, as series in the parameters."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from wzfit.selection import Category
from wzfit.simulation.binning import CENTRES, Binning
from wzfit.simulation.reweighting import Reweighting, effective_events
from wzfit.simulation.series import Series
from wzfit.simulation.spectra import N_BINS, RANGES, membership
from wzfit.simulation.summaries import Summariser, keys_of

_NUISANCE_STEP = 1 / 3  # of its reach


@dataclass(frozen=True, eq=False)
class Sums:
    """In pb, for c classes of purity and s scores. The last axis runs over the terms of a ``Series``."""

    moments: np.ndarray  # (c, 1 + s, terms): Σw and Σwz
    histograms: np.ndarray  # (s, test bins, terms)
    spectra: np.ndarray  # (spectra, bins, terms without the nuisance parameters')
    noise: np.ndarray  # (c, modes, 1 + s, leading terms): independent fluctuations of the moments, of unit variance
    n_simulated: float  # effective events

    @classmethod
    def of(
        cls,
        events: Category,
        source: Reweighting | np.ndarray,
        summaries: np.ndarray,
        series: Series,
        binning: Binning,
        summariser: Summariser,
    ) -> Sums:
        """``source`` is a signal's reweighting or a background's weights."""
        rows = binning.rows(summaries)
        statistics, in_spectra = _statistics(rows, binning), membership(events, summariser.model.sqrt_s)
        both = sparse.vstack([statistics, in_spectra], "csr")
        if isinstance(source, Reweighting):
            weights = source.weights()
            at_nodes = np.array([both @ source.by_monomial(node) for node in series.nodes()])
            table = series.through(at_nodes).swapaxes(0, 1).reshape(both.shape[0], -1)
            leading = np.column_stack([source.by_monomial(series.central), *map(source.slope, series.peak)])
        else:
            weights, table, leading = source, (both @ source)[:, None], source[:, None]
        table, spectra = np.split(table, [statistics.shape[0]])
        for name in series.nuisances:
            step, sides = _NUISANCE_STEP * (series.reach(name)[1] / series.central[name] - 1), []
            for factor in 1 + step, 1 - step:
                moved = weights
                if name == "sqrt_s":  # a cross-section goes as 1/s
                    moved = source.stretched(factor) if isinstance(source, Reweighting) else weights / factor**2
                shifted = summariser(rescaled(events, name, factor), keys_of(events))
                sides.append(_statistics(binning.rows(shifted), binning) @ moved)
            curvature = (sides[0] + sides[1]) / 2 - statistics @ weights
            table = np.column_stack([table, (sides[0] - sides[1]) / (2 * step), curvature / step**2])
        (n_classes, n_scores), n_terms = binning.means.shape, table.shape[1]
        moments, histograms = np.split(table, [n_classes * (1 + n_scores)])
        return cls(
            moments.reshape(n_classes, -1, n_terms),
            histograms.reshape(n_scores, -1, n_terms).astype(np.float32),
            spectra.reshape(len(RANGES), N_BINS, -1).astype(np.float32),
            _noise(rows, binning, leading),
            effective_events(weights),
        )


def _statistics(rows: np.ndarray, binning: Binning) -> sparse.csc_array:
    """(statistics, events): 1 and z in the event's class, then its place in each test histogram."""
    (classes, bins), (n_classes, n_scores) = binning.cells(rows), binning.means.shape
    n_test = binning.test_edges.shape[1] + 1
    test_bins = (rows[:, 1:, None] > binning.test_edges).sum(axis=2) + n_test * np.arange(n_scores)
    places = np.hstack(
        [classes[:, None] * (1 + n_scores) + np.arange(1 + n_scores), n_classes * (1 + n_scores) + test_bins]
    )
    values = np.hstack([np.ones((len(rows), 1)), CENTRES[bins], np.ones(test_bins.shape)])
    starts = np.arange(len(rows) + 1) * places.shape[1]
    return sparse.csc_array(
        (values.ravel(), places.ravel(), starts), (n_classes * (1 + n_scores) + n_scores * n_test, len(rows))
    )


def _noise(rows: np.ndarray, binning: Binning, leading: np.ndarray) -> np.ndarray:
    """A square root of the moments' covariance Σ (w φ)(w φ)ᵀ, which the Poisson bootstrap would give."""
    classes, bins = binning.cells(rows)
    phi = np.column_stack([np.ones(len(rows)), CENTRES[bins]])
    size, roots = phi.shape[1] * leading.shape[1], []
    for c in range(len(binning.means)):
        covariance, members = np.zeros((size, size)), np.flatnonzero(classes == c)
        for chunk in np.array_split(members, 1 + len(members) // 10_000):
            terms = (phi[chunk, :, None] * leading[chunk, None, :]).reshape(len(chunk), size)
            covariance += terms.T @ terms
        units = np.sqrt(np.diag(covariance)) + 1e-100
        variances, modes = np.linalg.eigh(covariance / np.outer(units, units))
        roots.append((modes * np.sqrt(variances.clip(0))).T * units)
    return np.array(roots, np.float32).reshape(len(roots), size, phi.shape[1], -1)


def rescaled(events: Category, name: str, factor: float) -> Category:
    """The events as measured with another energy scale, or at another true √s."""
    lepton, hadronic = (
        factor if name in (own, "sqrt_s") else 1.0 for own in ("lepton_energy_scale", "hadronic_energy_scale")
    )
    scaled = {
        "leptons": events.leptons * np.where(events.flavours == 15, hadronic, lepton)[..., None],
        "jets": events.jets * hadronic,
        "photons": events.photons * hadronic,
    }
    gained = sum((new - getattr(events, kind)).sum(axis=1) for kind, new in scaled.items())
    return replace(events, missing=events.missing - gained, **scaled)  # type: ignore[arg-type]
