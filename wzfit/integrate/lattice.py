"""Rank-1 lattices in which several inner nodes share each outer node.

Node i of n is the fractional part of i z/n. The vector z minimises Σ_i Π_j (1 + γ_j 2π² B₂(i z_j/n)), with Bernoulli's
polynomial B₂: the component-by-component construction of Sloan and Reztsov, Math. Comp. 71 (2002) 263.
"""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

MOST_COPIES = 48
_MOST_WORK = 2**22  # candidates × nodes in the search for one coordinate

Coordinates = tuple[tuple[int, float], ...]  # of each: its values at one outer node, and how much it matters


@lru_cache(maxsize=64)
def lattice(outer: int, inner: int, stride: int, coordinates: Coordinates) -> list[np.ndarray]:
    """One array for each of ``coordinates``.

    An outer coordinate has shape (1, outer), and an inner one (inner, outer). Every ``stride``-th outer node, with its
    inner ones, is a lattice too; those nodes come first. The generating vector is built one component at a time, for
    the least worst-case error of both lattices.
    """
    n = outer * inner
    index = np.arange(n)
    bernoulli = _bernoulli(index / n)
    error = np.ones(n)
    result: list[np.ndarray] = []
    for n_values, weight in coordinates:
        period = outer * n_values
        candidates = np.array([z for z in range(1, period // 2 + 2) if math.gcd(z, period) == 1]) * (n // period)
        candidates = (
            np.random.default_rng(0).permutation(candidates)[: max(_MOST_WORK // n, 16)] if result else candidates[:1]
        )
        errors = error * (1 + weight * bernoulli[candidates[:, None] * index % n])
        whole, strided = (np.maximum(e.mean(axis=1) - 1, 1e-300) for e in (errors, errors[:, ::stride]))
        best = np.argmin(np.log(whole * whole * strided).round(6))  # rounded, so that every machine breaks ties alike
        error = errors[best]
        nodes = (index * candidates[best] % n / n).reshape(inner, outer)
        result.append(nodes[: inner if n_values > 1 else 1, np.argsort(np.arange(outer) % stride, kind="stable")])
    return result


@lru_cache(maxsize=64)
def copy_shifts(outer: int, inner: int, stride: int, coordinates: Coordinates) -> np.ndarray:
    """(MOST_COPIES, coordinates): shifts of the lattice, from zero on, each of which fills the gaps of those before.

    Each is the candidate that adds least to the worst-case error, so the copies' errors cancel more than by chance.
    """
    nodes, n = lattice(outer, inner, stride, coordinates), outer * inner
    size = np.clip(_MOST_WORK // (16 * n * len(coordinates)), MOST_COPIES, 256)
    candidates = np.random.default_rng(0).random((size, len(coordinates)))
    shifts, errors = [0 * candidates[0]], np.zeros(size)
    while len(shifts) < MOST_COPIES:
        if n * len(shifts) < _MOST_WORK // 128:  # later, the candidates are taken as they come
            gaps, terms = (candidates - shifts[-1]).T[..., None, None], np.ones(())
            for (_, weight), x, gap in zip(coordinates, nodes, gaps, strict=True):
                terms = terms * (1 + weight * _bernoulli(x + gap - np.floor(x + gap)))
            errors += terms.mean(axis=(1, 2)) + terms[..., : outer // stride].mean(axis=(1, 2)) / stride**2
        best = np.argmin(errors.round(12))
        shifts.append(candidates[best])
        errors[best] = np.inf
    return np.array(shifts)


def _bernoulli(x: np.ndarray) -> np.ndarray:
    return 2 * math.pi**2 * (x * x - x + 1 / 6)
