"""Any zfit PDF as a ``Shape``."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf
import zfit

from wzfit.model.model import Model
from wzfit.model.shape import RowDensities
from wzfit.zfit_bridge.data import four_fermion_pdfs
from wzfit.zfit_bridge.pdf import FourFermionPDF
from wzfit.zfit_bridge.spaces import space_of

_zfit_state = threading.RLock()  # zfit's parameters and its random numbers are shared by all threads


@dataclass(frozen=True, eq=False)
class ZfitShape:
    """``pdf`` normalised inside ``limits``. Its "cross-section" is its yield there if ``extended``, and else 1."""

    pdf: Any
    limits: Mapping[str, tuple[float, float]]
    extended: bool = False

    @cached_property
    def parameters(self) -> list[Any]:
        return list(self.pdf.get_params(floating=True, is_yield=None if self.extended else False))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    @cached_property
    def space(self) -> zfit.Space:
        return space_of(self.limits)

    def at(self, rows: np.ndarray, keep: bool = True) -> RowDensities:
        if not len(rows):
            return lambda values: np.zeros(0)
        events = tf.constant(rows)
        last: list[Any] = [None]

        def densities(values: np.ndarray) -> np.ndarray:
            if last[0] != values.tobytes():
                with set_values(self.parameters, values):
                    last[:] = values.tobytes(), self._traced_density(events).numpy()
            return last[1]

        return densities

    def cross_section(self, values: np.ndarray) -> float:
        if not self.extended:
            return 1.0
        with set_values(self.parameters, values):
            return float(self._traced_size())

    def sample(self, n: int, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Leaves zfit's own random numbers as they were."""
        if not n:
            return np.zeros((0, len(self.limits)))
        generator = zfit.z.random.get_prng()
        with set_values(self.parameters, values):
            state = generator.state.numpy()
            generator.reset_from_seed(int(random.integers(2**63)))
            try:
                return self.pdf.sample(int(n), limits=self.space).to_pandas()[list(self.limits)].to_numpy()
            finally:
                generator.reset(state)

    def model_at(self, values: np.ndarray) -> Model:
        """That of the first of wzfit's PDFs in it."""
        with set_values(self.parameters, values):
            return next(four_fermion_pdfs(self.pdf)).models[0]

    def on_other_nodes(self, **nodes: int) -> ZfitShape:
        return replace(self, pdf=_on_other_nodes(self.pdf, nodes))

    @cached_property
    def _traced_density(self) -> Any:
        """For any number of rows, so that toys trace it once."""

        def density(rows: tf.Tensor) -> tf.Tensor:
            data = zfit.Data.from_tensor(obs=self.space, tensor=rows, guarantee_limits=True)
            return self.pdf.pdf(data, norm=self.space) * self.size()

        return tf.function(density, [tf.TensorSpec([None, len(self.limits)], tf.float64)], autograph=False)

    @cached_property
    def _traced_size(self) -> Any:
        return tf.function(self.size, autograph=False)

    def size(self) -> Any:
        """``cross_section`` as a tensor."""
        if not self.extended:
            return np.float64(1)
        whole = self.pdf.norm == self.space
        return tf.reshape(self.pdf.get_yield().value() if whole else self.pdf.ext_integrate(self.space), [])


@contextmanager
def set_values(parameters: list[Any], values: np.ndarray) -> Iterator[None]:
    """Quicker than zfit's, and a value may lie a rounding error beyond its limit."""
    with _zfit_state:
        before = [parameter.value() for parameter in parameters]
        try:
            for parameter, value in zip(parameters, values, strict=True):
                parameter.assign(value)
            yield
        finally:
            for parameter, value in zip(parameters, before, strict=True):
                parameter.assign(value)


def _on_other_nodes(pdf: Any, nodes: Mapping[str, int]) -> Any:
    if isinstance(pdf, FourFermionPDF):
        return pdf.copy(_shapes=[shape.on_other_nodes(**nodes) for shape in pdf.shapes])
    if not isinstance(pdf, zfit.pdf.SumPDF | zfit.pdf.ProductPDF):
        return pdf
    parts = [_on_other_nodes(part, nodes) for part in pdf.pdfs]
    if all(new is old for new, old in zip(parts, pdf.pdfs, strict=True)):
        return pdf
    common = {"obs": pdf.space, "norm": pdf.norm, "extended": pdf.get_yield()}
    if isinstance(pdf, zfit.pdf.SumPDF):
        return zfit.pdf.SumPDF(parts, fracs=list(pdf.params.values())[:-1], **common)
    return zfit.pdf.ProductPDF(parts, **common)
