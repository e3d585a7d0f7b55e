"""A simulated channel as a zfit PDF."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
import zfit
from zfit.interface import ZfitData, ZfitParameter

from wzfit.simulation.binning import EDGES
from wzfit.simulation.learned import Learned
from wzfit.simulation.template import Template
from wzfit.zfit_bridge.base import BasePDF
from wzfit.zfit_bridge.spaces import space_of


class TemplatePDF(BasePDF):
    """One channel of what was learned from a simulation. Before it is normalised it is dσ/d(observables) in pb.

    Each of ``values`` is a number or a zfit parameter. With ``luminosity``, in pb⁻¹, it is extended.
    """

    def __init__(
        self,
        learned: Learned | Template,
        channel: str,
        values: Mapping[str, Any],
        *,
        luminosity: Any = None,
        extended: Any = None,
        norm: zfit.Space | None = None,
        name: str | None = None,
        sample: str | None = None,
    ) -> None:
        params = {key: value for key, value in values.items() if isinstance(value, ZfitParameter)}
        fixed = {key: float(value) for key, value in values.items() if key not in params}
        self.template = learned if isinstance(learned, Template) else learned.templates(list(params), fixed)[channel]
        self.channel, self.sample_name = channel, sample or f"{self.template.model.sqrt_s:g} GeV"
        self.luminosity = None if luminosity is None else zfit.param.convert_to_parameter(luminosity)
        self._arguments = {"values": params, "luminosity": luminosity, "norm": norm, "name": name, "sample": sample}
        for key, value in params.items():
            _check(self.template, key, value)
        super().__init__(
            obs=space_of(self.template.limits), params=params, extended=extended, norm=norm, name=name or channel
        )
        if self.luminosity is not None:
            if extended is not None or not float(self.luminosity.value()) > 0:
                raise ValueError("Give a positive luminosity, in pb⁻¹, or extended, and not both.")
            self._extend(lambda p: p["luminosity"] * self._density(p, {}, self.norm)[0], luminosity=self.luminosity)

    def copy(self, **override_parameters: Any) -> TemplatePDF:
        """zfit's own would forget the template and the yield."""
        extended = {} if self.luminosity is not None else {"extended": self.get_yield()}
        return type(self)(self.template, self.channel, **self._arguments | extended | override_parameters)

    @zfit.supports()
    def _unnormalized_pdf(self, x: ZfitData, params: Mapping[str, Any]) -> tf.Tensor:
        return self._density(params, {name: x.value(name) for name in self.obs}, self.space)

    @zfit.supports(norm=False)
    def _integrate(self, limits: zfit.Space, norm: Any, options: Any, params: Mapping[str, Any]) -> tf.Tensor:
        return self._density(params, {}, limits)

    @zfit.supports(norm=False)
    def _partial_integrate(
        self, x: ZfitData, limits: zfit.Space, norm: Any, options: Any, params: Mapping[str, Any]
    ) -> tf.Tensor:
        return self._density(params, {name: x.value(name) for name in x.obs if name not in limits.obs}, limits)

    @zfit.supports()
    def _sample(self, n: Any, limits: zfit.Space, params: Mapping[str, Any]) -> tf.Tensor:
        """A class, then each score by the inverse of its cumulative distribution."""
        rates, probabilities = self._cells(params)
        box = self._box(limits)
        inside = [p * _overlap(EDGES, *box[name]) for name, p in zip(self.obs[1:], probabilities, strict=True)]
        classes = tf.range(self._n_classes, dtype=tf.float64)
        chances = rates * self._class_overlap(box) * tf.reduce_prod([tf.reduce_sum(p, 1) for p in inside], 0)
        chosen = _drawn(tf.tile(chances[None], [n, 1]))
        columns = {self.obs[0]: tf.clip_by_value(tf.gather(classes, chosen) + 0.5, *box[self.obs[0]])}
        for name, p in zip(self.obs[1:], inside, strict=True):
            bins = _drawn(tf.gather(p, chosen))
            lower, upper = (tf.clip_by_value(tf.gather(EDGES, bins + k), *box[name]) for k in (0, 1))
            columns[name] = lower + (upper - lower) * zfit.z.random.uniform([n])
        return tf.stack([columns[name] for name in limits.obs], axis=1)

    @property
    def _n_classes(self) -> int:
        return len(self.template.binning.means)

    def _cells(self, params: Mapping[str, Any]) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """The pb in each class, and for each observable the probability of its bins there."""
        values = [tf.reshape(zfit.z.convert_to_tensor(params[name]), []) for name in self.template.names]
        rates, probabilities = self.template.cells(tf.stack(values) if values else np.zeros(0))
        return tf.convert_to_tensor(rates), tf.unstack(probabilities, axis=1)

    def _density(self, params: Mapping[str, Any], at: Mapping[str, tf.Tensor], limits: zfit.Space) -> tf.Tensor:
        """At the observables ``at``, and integrated inside ``limits`` over the others."""
        (rates, probabilities), box = self._cells(params), self._box(limits)
        edges = np.arange(self._n_classes + 1.0)
        classes = np.eye(self._n_classes)
        density = rates[:, None]
        for name, p in zip(self.obs, [tf.constant(classes), *probabilities], strict=True):
            if name in at:
                x = tf.reshape(at[name], [-1])
                bins = tf.searchsorted(edges[1:-1], x) if len(edges) > 2 else tf.zeros_like(x, tf.int32)
                inside = tf.cast((x >= edges[0]) & (x <= edges[-1]), tf.float64)
                density *= tf.gather(p, bins, axis=1) * inside / (edges[1] - edges[0])
            else:
                density *= tf.reduce_sum(p * _overlap(edges, *box[name]), 1, keepdims=True)
            edges = EDGES
        return tf.reduce_sum(density, 0)

    def _class_overlap(self, box: Mapping[str, Any]) -> tf.Tensor:
        return _overlap(np.arange(self._n_classes + 1.0), *box[self.obs[0]])

    def _box(self, limits: zfit.Space) -> dict[str, tuple[tf.Tensor, tf.Tensor]]:
        """Where ``limits`` leaves an observable out, the PDF's own hold."""
        box: dict[str, tuple[tf.Tensor, tf.Tensor]] = {}
        for region in self.space, limits:
            lower, upper = (tf.reshape(tf.cast(bound, tf.float64), [-1]) for bound in region.v1.limits)
            box |= {name: (lower[i], upper[i]) for i, name in enumerate(region.obs)}
        return box


def _overlap(edges: np.ndarray, lower: tf.Tensor, upper: tf.Tensor) -> tf.Tensor:
    """The share of each bin that lies between the limits."""
    clipped = tf.clip_by_value(edges, lower, upper)
    return (clipped[1:] - clipped[:-1]) / np.diff(edges)


def _drawn(chances: tf.Tensor) -> tf.Tensor:
    """One position along each row."""
    cumulative = tf.cumsum(chances, 1)
    return tf.searchsorted(cumulative, zfit.z.random.uniform([tf.shape(chances)[0], 1]) * cumulative[:, -1:])[:, 0]


def _check(template: Template, name: str, parameter: ZfitParameter) -> None:
    """A minimiser must not leave the range, and zfit would take an error raised there for a NaN."""
    template.check(name, float(parameter.value()))
    if isinstance(parameter, zfit.Parameter) and parameter.floating and name in template.ranges:
        if not np.isfinite([parameter.lower, parameter.upper]).all():
            lower, upper = template.ranges[name]
            raise ValueError(f"Give {name} limits inside {lower:.6g} to {upper:.6g}, which the simulation reaches.")
        template.check(name, float(parameter.lower))
        template.check(name, float(parameter.upper))
