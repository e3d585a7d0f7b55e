"""What other measurements, such as those at the Z pole, say about several parameters together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from wzfit.statistics.parameters import Parameter

_ROUNDING = 1e-9


class Prior:
    """A Gaussian constraint, which adds (θ - centre)ᵀ V⁻¹ (θ - centre)/2 to -ln L.

    Args:
        centre: the central value of each parameter, by name. The matrices have the same order.
        covariance: V.
        inverse_covariance: V⁻¹, in place of V. It may be singular, for a measurement that has flat directions.

    >>> Prior({"C_HD": 0.0, "C_HWB": 0.0}, [[0.04, -0.018], [-0.018, 0.01]])
    <Prior on C_HD, C_HWB>
    """

    def __init__(
        self,
        centre: Mapping[str, float],
        covariance: ArrayLike | None = None,
        *,
        inverse_covariance: ArrayLike | None = None,
    ) -> None:
        if (covariance is None) == (inverse_covariance is None):
            raise ValueError("Give a prior either its covariance or its inverse_covariance.")
        self.centre = {name: float(value) for name, value in centre.items()}
        matrix, n = np.array(inverse_covariance if covariance is None else covariance, dtype=float), len(self.centre)
        if matrix.shape != (n, n) or not np.isfinite([*matrix.ravel(), *self.centre.values()]).all():
            raise ValueError(f"A prior on {n} parameters needs finite central values and a finite {n} × {n} matrix.")
        if not np.all(np.diag(matrix) > 0):
            raise ValueError("The diagonal of a prior's matrix must be positive. Leave out what it does not constrain.")
        normalised = matrix / np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))
        least = -_ROUNDING if covariance is None else _ROUNDING
        if (
            not np.allclose(normalised, normalised.T, rtol=0, atol=_ROUNDING)
            or np.linalg.eigvalsh(normalised)[0] < least
        ):
            raise ValueError(
                "A prior's matrix must be symmetric and have no negative eigenvalue, and a covariance must have no "
                "zero one either. Check it, and give it with all its digits."
            )
        self.inverse_covariance = matrix if covariance is None else np.linalg.inv(matrix)

    def __repr__(self) -> str:
        return f"<Prior on {', '.join(self.centre)}>"

    def constraining(self, parameters: Sequence[Parameter]) -> list[Parameter]:
        """Return the parameters with this constraint."""
        by_name, names = {parameter.name: parameter for parameter in parameters}, list(self.centre)
        sigmas = np.diag(self.inverse_covariance) ** -0.5
        for i, name in enumerate(names):
            if name not in by_name or by_name[name].systematic:
                raise ValueError(f"The prior constrains {name}, which does not float. Float it, or take it out.")
            if by_name[name].is_constrained:
                raise ValueError(f"{name} has both a prior and an entry in uncertainties. Keep one of them.")
            row = (self.inverse_covariance[i] * sigmas * sigmas[i]).tolist()
            ties = tuple((other, x) for other, x in zip(names, row, strict=True) if other != name)
            by_name[name] = replace(by_name[name], sigma=float(sigmas[i]), centre=self.centre[name], ties=ties)
        return list(by_name.values())
