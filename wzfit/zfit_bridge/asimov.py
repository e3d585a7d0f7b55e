"""Asymptotic limits with hepstats, on a weighted Asimov sample in place of a histogram in up to eight dimensions."""

from __future__ import annotations

from typing import Any

import numpy as np
import zfit
from hepstats.hypotests import UpperLimit, calculators
from scipy import stats

from wzfit.model.shape import log_gradients
from wzfit.zfit_bridge.shape import ZfitShape
from wzfit.zfit_bridge.spaces import limits_of


class AsymptoticCalculator(calculators.AsymptoticCalculator):
    """hepstats' calculator of that name, for models that hold a ``FourFermionPDF``. It needs hepstats installed.

    Args:
        input, minimizer: as in hepstats.
        n_points: the events of each Asimov sample. They give its information to about 1/√n_points.

    >>> import wzfit
    >>> analysis = wzfit.Analysis(wzfit.read(wzfit.EXAMPLE), diagrams="CC03", tree_level=True, fold=False)
    >>> calculator = AsymptoticCalculator(analysis.to_zfit().loss, zfit.minimize.Minuit())
    >>> [round(float(best["value"]), 1) for best in calculator.bestfit.params.values()]
    [80.2]
    """

    def __init__(self, input: Any, minimizer: Any, n_points: int = 10_000) -> None:
        super().__init__(input, minimizer)
        self._n_points = n_points
        self._losses: dict[Any, Any] = {}

    def upper_limits(self, points: Any, alternative: Any, alpha: float = 0.05, cls: bool = True) -> dict[str, float]:
        """What ``UpperLimit(self, points, alternative).upperlimit()`` should give: with NumPy 2.4 it gives None."""
        p_values = UpperLimit(self, points, alternative).pvalues(cls)
        curves = {"observed": p_values["cls" if cls else "clsb"]} | {
            k: p for k, p in p_values.items() if "expected" in k
        }
        limits = {}
        for name, curve in curves.items():
            allowed = np.flatnonzero(curve > alpha)
            if not len(allowed) or allowed[-1] == len(curve) - 1:
                raise ValueError(f"The {name} p-value does not cross {alpha:g} among these points. Widen their range.")
            pair = slice(allowed[-1], allowed[-1] + 2)
            limits[name] = float(np.interp(stats.norm.isf(alpha), stats.norm.isf(curve[pair]), points.values[pair]))
        return limits

    def asimov_dataset(self, poi: Any, ntrials_fit: int | None = None) -> list[Any]:
        return list(self.asimov_loss(poi).data)

    def asimov_loss(self, poi: Any) -> Any:
        """The nuisance parameters are fitted to the data with the parameter of interest at its alternative."""
        if poi not in self._losses:
            self.set_params_to_bestfit()
            with poi.parameter.set_value(poi.value):
                if others := [parameter for parameter in self.loss.get_params() if parameter is not poi.parameter]:
                    self.minimizer.minimize(self.loss, params=others)
                data = [self._sample(model, data) for model, data in zip(self.model, self.data, strict=True)]
            self.set_params_to_bestfit()
            self._losses[poi] = self.loss.create_new(data=data)
        return self._losses[poi]

    def _sample(self, model: Any, data: Any) -> Any:
        """The weights are tilted by the scores until these add up to zero, so that a fit returns the true values."""
        shape = ZfitShape(model, limits_of(model.norm))
        values = np.array([float(parameter.value()) for parameter in shape.parameters])
        rows = shape.sample(self._n_points, values, np.random.default_rng(0))
        scores = log_gradients(shape.at(rows), values)
        centred = scores - scores.mean(axis=0)
        weights = 1 - centred @ np.linalg.lstsq(centred.T @ centred, scores.sum(axis=0))[0]
        size = float(model.get_yield().value()) if self.loss.is_extended else float(data.samplesize)
        return zfit.Data.from_numpy(shape.space, rows, weights=weights * size / len(rows), guarantee_limits=True)
