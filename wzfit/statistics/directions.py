"""The combinations of couplings that a likelihood constrains, and those along which it is flat.

Fisher's information F is singular where a change of the couplings leaves every prediction as it was. Its null space
holds the flat directions. A combination aᵀθ has an error only if a is orthogonal to all of them, and its variance is
then aᵀGa for any generalised inverse G of F. Here G is the covariance with one coupling held for each flat direction.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from wzfit.statistics.parameters import Parameter

_FLAT = 1e-10  # Below this eigenvalue, the information with a unit diagonal is rounding.
_LEAST_DIAGONAL = 1e-4  # A parameter's information counts as at least this share of what its scale suggests.
_LEAST_COMPONENT, _LEAST_PIVOT = 1e-5, 1e-4
_LEAST_SHOWN = 0.05  # A printed direction leaves out smaller weights.


@dataclass(frozen=True)
class Direction:
    """The combination Σ weight × coupling, whose ``weights`` have unit length, and its total ``error``."""

    weights: dict[str, float]
    error: float

    def __str__(self) -> str:
        return combination({name: round(w, 2) for name, w in self.weights.items() if abs(w) > _LEAST_SHOWN})


@dataclass(frozen=True, eq=False)
class FlatDirections:
    """Each row of ``vectors`` is a step that changes nothing. It is 1 at its own pivot, and 0 at the others."""

    names: tuple[str, ...]
    vectors: np.ndarray
    pivots: tuple[int, ...]

    @classmethod
    def of(cls, parameters: Sequence[Parameter], information: np.ndarray, n_events: float) -> FlatDirections:
        """Find the null space of the information in ``n_events`` events. The later couplings become the pivots."""
        least = _LEAST_DIAGONAL * n_events / np.square([parameter.scale for parameter in parameters])
        units = np.maximum(np.diag(information), least) ** -0.5
        eigenvalues, axes = np.linalg.eigh(information * np.outer(units, units))
        null, names = axes[:, eigenvalues < _FLAT].T, tuple(parameter.name for parameter in parameters)
        if not len(null):
            return cls(names, null, ())
        pivots: list[int] = []
        for i in reversed(range(len(names))):
            if np.linalg.matrix_rank(null[:, [i, *pivots]], tol=_LEAST_PIVOT) > len(pivots):
                pivots.insert(0, i)
        vectors = np.linalg.solve(null[:, pivots], null)
        vectors = np.where(abs(vectors) > _LEAST_COMPONENT, vectors, 0.0) * units / units[pivots, None]
        found = cls(names, vectors, tuple(pivots))
        for direction, vector in zip(found.named, vectors, strict=True):
            if not all(parameters[i].is_coupling for i in np.flatnonzero(vector).tolist()):
                raise ValueError(
                    f"These events cannot determine {', '.join(direction)} at once. Hold or constrain one of them."
                )
        return found

    @property
    def named(self) -> list[dict[str, float]]:
        return [{name: x for name, x in zip(self.names, row.tolist(), strict=True) if x} for row in self.vectors]

    @property
    def is_undetermined(self) -> np.ndarray:
        """Whether each parameter moves along a flat direction, and so has no error of its own."""
        return self.vectors.any(axis=0)

    @property
    def kept(self) -> list[int]:
        """The positions of the parameters that are not pivots."""
        return [i for i in range(len(self.names)) if i not in self.pivots]

    def inverse(self, information: np.ndarray) -> np.ndarray:
        """Return the covariance with the pivots held."""
        covariance, block = np.zeros_like(information), np.ix_(self.kept, self.kept)
        covariance[block] = np.linalg.inv(information[block])
        return covariance

    def measured(self, i: int) -> dict[str, float]:
        """Return the combination that parameter i stands for once the pivots are held at zero."""
        others = zip(self.pivots, self.vectors[:, i].tolist(), strict=True)
        return {self.names[i]: 1.0} | {self.names[pivot]: -x for pivot, x in others if x}

    def with_pivots_at_zero(self, values: np.ndarray) -> np.ndarray:
        """Return the equivalent values at which every pivot is zero."""
        return values - values[list(self.pivots)] @ self.vectors

    def constrained(self, covariance: np.ndarray, couplings: Sequence[int]) -> list[Direction]:
        """Return the uncorrelated combinations of the couplings at these positions, the most precise first."""
        basis = linalg.null_space(self.vectors[:, couplings]) if self.pivots else np.eye(len(couplings))
        variances, axes = np.linalg.eigh(basis.T @ covariance[np.ix_(couplings, couplings)] @ basis)
        directions = []
        for variance, axis in zip(variances, (basis @ axes).T, strict=True):
            weights = (axis * np.sign(axis[np.argmax(abs(axis))])).tolist()
            named = {self.names[i]: weight for i, weight in zip(couplings, weights, strict=True)}
            directions.append(Direction(named, float(np.sqrt(abs(variance)))))
        return directions


def combination(weights: Mapping[str, float]) -> str:
    """Write a sum of couplings.

    >>> combination({"C_HD": 1.0, "C_ll1": -0.5})
    'C_HD - 0.5 C_ll1'
    """
    terms = []
    for name, weight in weights.items():
        size = f"{abs(weight):.4g}"
        terms.append(f"{'-' if weight < 0 else '+'} {name if size == '1' else f'{size} {name}'}")
    text = " ".join(terms)
    return text[2:] if text.startswith("+") else "-" + text[2:]


def in_words(direction: Mapping[str, float]) -> str:
    """Say what a flat direction is."""
    if len(direction) == 1:
        return f"Flat: nothing depends on {next(iter(direction))}."
    steps = " : ".join(f"{step:.4g}" for step in direction.values())
    return f"Flat: nothing changes if {', '.join(direction)} move in the ratio {steps}."
