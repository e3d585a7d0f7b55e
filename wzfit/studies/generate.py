"""Unweighted events, written as a Les Houches file."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

import numpy as np

from wzfit import __version__
from wzfit.backend.batches import report
from wzfit.events import check_lhe_name, write_lhe
from wzfit.generator.observed import observe
from wzfit.generator.unweighted import Generated, Generator
from wzfit.generator.weighted import PhaseSpace
from wzfit.model.model import Model, model_of
from wzfit.physics.process import Process
from wzfit.physics.tabulation import Points, rates_at
from wzfit.storage.files import check_output
from wzfit.storage.formats import plain


def generate(
    model: Model | Any, path: str | os.PathLike[str], *, n_events: int, seed: int, overwrite: bool = False
) -> Generated:
    """Write parton-level events of a model or PDF, of any final state.

    Args:
        model: a ``Model`` or a ``FourFermionPDF``.
        path: the Les Houches file, whose name ends in .lhe or .lhe.gz. It may exist only with ``overwrite``.
        n_events, seed: the same seed gives the same file.

    The result has the ``cross_section`` in pb, its ``cross_section_error`` and the unweighting's ``efficiency``.

    >>> model = Model("mu- vm~ u d~", 190.0, diagrams="CC03", tree_level=True)
    >>> round(float(generate(model, folder / "events.lhe", n_events=100, seed=1).cross_section), 1)
    0.6
    """
    model, path = model_of(model), check_output(check_lhe_name(path), overwrite)
    if n_events < 1:
        raise ValueError(f"Cannot write {n_events} events: ask for at least one.")
    if model.alters_events:
        raise ValueError("A Les Houches file holds true momenta. For events as a detector sees them, use pdf.sample.")
    expansion = model.expansion()
    process, (m_w, gamma_w, monomials) = expansion.process, expansion.at(np.zeros(0))
    measurement = model.density().measurement if model.cuts or model.selection or model.efficiency else None
    phase_space = PhaseSpace(process, model.beams, (measurement or process).max_cos_electron)

    def accept(points: Points, u: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        weights = measurement.acceptance.weight(observe(measurement, points, u)[0]) if measurement else np.ones(())
        return weights, points.components

    random = np.random.default_rng(seed)
    progress = partial(report, "Generating events", total=n_events)
    sample = Generator(process, phase_space, m_w, gamma_w, monomials, accept).generate(n_events, random, progress)
    points = Points(sample.rows, None)
    beams = np.array([[1, 0, 0, 1], [1, 0, 0, -1]]) * sample.rows[:2].T[..., None]
    bosons = {"m_w": float(m_w), "gamma_w": float(gamma_w), "m_z": process.m_z, "gamma_z": process.gamma_z}
    header = model.describe() | bosons | {"width_convention": "fixed"}
    write_lhe(
        path,
        np.concatenate([beams, sample.rows[2:].T.reshape(-1, 4, 4)], axis=1),
        _flavours(process, points, m_w, gamma_w, random),
        sqrt_s=model.sqrt_s,
        cross_section=sample.cross_section,
        cross_section_error=sample.cross_section_error,
        header=plain(header | {"seed": int(seed), "wzfit": __version__}),
    )
    return sample


def _flavours(process: Process, points: Points, m_w: float, gamma_w: float, random: np.random.Generator) -> np.ndarray:
    """Draw each event's quark flavours in proportion to their rates."""
    classes, n = process.flavour_classes(), points.components.shape[1]
    chosen = np.zeros(n, dtype=int)
    if len(classes) > 1:
        for start in range(0, n, 2**14):
            some = Points(points.components[:, start : start + 2**14], None)
            rates = np.cumsum(rates_at(process, some, m_w, gamma_w)[:, 0], axis=0)
            chosen[start : start + 2**14] = np.sum(rates < random.random(rates.shape[1]) * rates[-1], axis=0)
    return np.array(classes)[chosen, random.integers(len(classes[0]), size=n)]
