"""The zfit adapter."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf
import zfit
from zfit.interface import ZfitData, ZfitParameter

from wzfit.model.channels import check_effects_apply, final_states, model_for, narrowed
from wzfit.model.interpolation import ModelShape
from wzfit.model.model import Model
from wzfit.model.shape import log_gradients
from wzfit.physics import electroweak
from wzfit.physics.couplings import check_couplings
from wzfit.physics.parameters import PHYSICS, STEPS
from wzfit.variables import SETS
from wzfit.variables.acceptance import check_cut_name
from wzfit.zfit_bridge import contraction
from wzfit.zfit_bridge.base import BasePDF
from wzfit.zfit_bridge.spaces import Naming, limits_of, space_of

type Value = float | ZfitParameter

_MOST_BINS = 10_000


class FourFermionPDF(BasePDF):
    """dσ/dφ of e⁺e⁻ → four fermions over the measured variables φ, divided by σ inside the limits of ``obs``.

    Args:
        obs: a space from ``wzfit.space``. Its limits are the acceptance.
        final_state: such as "mu- vm~ j j". For a list of them, or "l v j j" (e and μ of both charges), the space gains
            the observable ``channel``, which numbers them from 0.
        sqrt_s, m_w, gamma_w, couplings: numbers or zfit parameters, in GeV where they have a unit.
        luminosity: in pb⁻¹. It extends the PDF, with the yield luminosity × σ, times ``efficiency`` if that is a
            number or a zfit parameter.
        observables: your own names for some of wzfit's, as given to ``wzfit.space``.
        extended, norm, name, label: as for any zfit PDF.
        options: those of ``wzfit.Model``. The nuisance parameters among them may be zfit parameters.

    >>> import wzfit
    >>> pdf = FourFermionPDF(wzfit.space("1a", 190.0), "l v j j", 190.0, zfit.Parameter("m_w", 80.4, 78, 83))
    >>> pdf.obs[-1], pdf.models[3].final_state
    ('channel', 'mu+ vm j j')
    """

    def __init__(
        self,
        obs: zfit.Space,
        final_state: str | Sequence[int | str],
        sqrt_s: Value,
        m_w: Value = electroweak.M_W,
        gamma_w: Value | None = None,
        *,
        couplings: Mapping[str, Value] | None = None,
        luminosity: Value | None = None,
        observables: Mapping[str, str] | None = None,
        extended: Value | None = None,
        norm: zfit.Space | None = None,
        name: str = "FourFermionPDF",
        label: str | None = None,
        _shapes: Sequence[ModelShape] | None = None,
        **options: Any,
    ) -> None:
        self._arguments = {
            "obs": obs, "final_state": final_state, "sqrt_s": sqrt_s, "m_w": m_w, "gamma_w": gamma_w,
            "couplings": dict(couplings or {}), "luminosity": luminosity, "observables": observables, "norm": norm,
            "name": name, "label": label,
        } | options  # fmt: skip
        self.has_luminosity = luminosity is not None
        self.naming, states = Naming.of(obs, observables), final_states(final_state)
        if len(states) > 1 and self.naming.channel not in obs.obs:
            numbers = space_of({self.naming.channel: (-0.5, len(states) - 0.5)})
            obs, norm = obs * numbers, norm and norm * numbers
        check_couplings(couplings or {}, options.get("coupling_scheme", "lep"))
        efficiency = 1.0 if callable(options.get("efficiency")) else options.pop("efficiency", None)
        given = {"sqrt_s": sqrt_s, "m_w": m_w, "gamma_w": gamma_w, **(couplings or {}), **options}
        params = {key: given[key] for key in (*PHYSICS, *STEPS) if isinstance(given.get(key), ZfitParameter)}
        super().__init__(obs=obs, params=params, extended=extended, norm=norm, name=name, label=label)

        self.options = given | {key: float(param.value()) for key, param in params.items()}
        for cut in options.get("cuts") or {}:
            check_cut_name(cut, [name for variables in SETS.values() for name in variables.observables])
        self.options["cuts"] = narrowed(
            self.naming.cuts(self.options["sqrt_s"], self.space, self.norm), options.get("cuts")
        )
        self.shapes = tuple(
            _shapes or (ModelShape(model_for(s, self.naming.variables, self.options), tuple(params)) for s in states)
        )
        if not _shapes:
            check_effects_apply([shape.model for shape in self.shapes], self.options)
        if luminosity is not None:
            self._extend_by(luminosity, 1.0 if efficiency is None else efficiency)
        elif isinstance(efficiency, ZfitParameter):
            raise ValueError("An efficiency that is a parameter only changes the yield, so it needs a luminosity.")

    @classmethod
    def of_shape(cls, shape: ModelShape, params: Mapping[str, Value]) -> FourFermionPDF:
        """With a value or a zfit parameter for each of the shape's names."""
        options = {name: value for name, value in vars(shape.model).items() if name not in ("variables", "cuts")}
        options["couplings"] = {name: value for name, value in shape.model.couplings.items() if name not in params}
        options.update(params)
        return cls(space_of(shape.limits), _shapes=[shape], **options)

    @property
    def models(self) -> list[Model]:
        """Every input of each final state, with the parameters at their present values."""
        return [shape.model_at(self._present) for shape in self.shapes]

    @property
    def model(self) -> Model:
        """Every input, with the parameters at their present values."""
        if len(self.shapes) > 1:
            raise ValueError("This PDF has several final states, and so several models. They are in pdf.models.")
        return self.models[0]

    def differential_cross_section(self, data: Any) -> np.ndarray:
        """pb per unit of each observable, for ``zfit.Data`` or an (n, n_obs) array; zero outside the acceptance."""
        return tf.add_n(self._differentials(self._rows(data), self.obs, self.params)).numpy()

    def cross_section(self) -> float:
        """pb inside the acceptance."""
        return float(tf.add_n(self._rates(self.space, self.params))[0])

    def scores(self, data: Any) -> dict[str, np.ndarray]:
        """∂ ln p/∂θ of each event, for each argument θ that is a zfit parameter: the optimal observables."""
        rows, names = self._rows(data), self.shapes[0].names

        def density(values: np.ndarray) -> np.ndarray:
            params = dict(zip(names, values, strict=True))
            total = self._mixed(self._rates(self.norm, params), params)
            return (self._mixed(self._differentials(rows, self.obs, params), params) / total).numpy()

        return dict(zip(names, log_gradients(density, self._present).T, strict=True))

    def weights_to(self, data: Any, **values: float) -> np.ndarray:
        """Weights that move events of the present parameters to other ``values``, rate included."""
        if unknown := [name for name in values if name not in self.params]:
            raise ValueError(f"Cannot reweight in {unknown[0]}: give it to the PDF as a zfit parameter first.")
        rows = self._rows(data)
        old, new = (tf.add_n(self._differentials(rows, self.obs, {**self.params, **v})).numpy() for v in ({}, values))
        if not np.all(old > 0):
            raise ValueError(f"Event {np.argmin(old > 0)} has no solution under this model, so it has no weight.")
        return new / old

    def assignment_likelihoods(self, data: Any) -> dict[tuple[int, ...], np.ndarray]:
        """The unfolded dσ/dφ of each event for each assignment of its jets. Their mean is the folded one.

        A key gives, for each quark of ``final_state`` in turn, the number of the jet that it is taken to be.
        """
        model, columns = self.model, list(_columns(self._rows(data), self.obs, self.naming.columns).numpy().T)
        measurement = model.changed(fold=True).density().measurement
        unfolded = model.changed(fold=False).density(self.shapes[0].expansion.names)
        jets, values = measurement.process.final_state.jets, model.values(unfolded.expansion.names)
        factor = measurement.acceptance.weight(columns)
        return {
            tuple(1 + jets.index(assignment[quark]) for quark in jets): factor
            * unfolded.differential(np.column_stack(measurement.relabelled(columns, assignment)), values)
            for assignment in measurement.assignments
        }

    def copy(self, **override_parameters: Any) -> FourFermionPDF:
        """zfit's own would forget the options, the yield and the space."""
        kept: dict[str, Any] = {} if self.has_luminosity else {"extended": self.get_yield()}
        if set(override_parameters) <= {"extended", "name", "label"}:  # the same knots share their integrals
            kept["_shapes"] = self.shapes
        return type(self)(**self._arguments | kept | override_parameters)

    def to_binned(self, space: Any, *arguments: Any, **options: Any) -> Any:
        """Each bin is an integral, so a grid that would never end is refused."""
        binning = getattr(space, "binning", None)
        if (n_bins := math.prod(axis.size for axis in binning) if binning else 0) > _MOST_BINS:
            raise ValueError(
                f"Cannot integrate {n_bins:,} bins; the limit is {_MOST_BINS:,}. For limits with hepstats, use "
                "wzfit.AsymptoticCalculator, which needs no bins."
            )
        return super().to_binned(space, *arguments, **options)

    @zfit.supports()
    def _unnormalized_pdf(self, x: ZfitData, params: Mapping[str, Any]) -> tf.Tensor:
        return self._mixed(self._differentials(x.value(), x.obs, params), params)

    @zfit.supports(norm=False)
    def _integrate(self, limits: zfit.Space, norm: Any, options: Any, params: Mapping[str, Any]) -> tf.Tensor:
        return self._mixed(self._rates(limits, params), params)

    @zfit.supports(norm=False)
    def _partial_integrate(
        self, x: ZfitData, limits: zfit.Space, norm: Any, options: Any, params: Mapping[str, Any]
    ) -> tf.Tensor:
        kept = [name for name in x.obs if name in self.naming.columns and name not in limits.obs]
        values, box, names = self._values(params), self._box(limits), [self.naming.ours(name) for name in kept]

        def projection(shape: ModelShape, rows: tf.Tensor) -> tf.Tensor:
            if not kept:
                return contraction.cross_section(shape, values, box) * tf.ones_like(rows[:, 0])
            return contraction.projection(shape, values, box, names, _columns(rows, x.obs, kept))

        if self.naming.channel in x.obs and self.naming.channel not in limits.obs:
            return self._mixed(self._by_channel(projection, x.value(), x.obs), params)
        parts = zip(self.shapes, self._channel_shares(limits), strict=True)
        return self._mixed([share * projection(shape, x.value()) for shape, share in parts], params)

    @zfit.supports()
    def _sample(self, n: Any, limits: zfit.Space, params: Mapping[str, Any]) -> tf.Tensor:
        random, counts = zfit.z.random.get_prng(), [n]  # so that zfit's set_seed holds
        if len(self.shapes) > 1:
            rates = tf.concat(self._shared_out(self._rates(limits, params), params), 0)
            drawn = tf.searchsorted(tf.cumsum(rates / tf.reduce_sum(rates))[:-1], random.uniform([n], dtype=tf.float64))
            counts = [tf.math.count_nonzero(drawn == i) for i in range(len(self.shapes))]
        parts = []
        for i, (shape, count) in enumerate(zip(self.shapes, counts, strict=True)):
            seed = random.uniform_full_int([4], dtype=tf.uint32)
            rows = contraction.sample(shape, self._values(params), self._box(limits), count, seed)
            parts.append(tf.concat([rows, i + 0 * rows[:, :1]], axis=1))
        if len(parts) > 1:
            parts = [tf.dynamic_stitch(tf.dynamic_partition(tf.range(tf.size(drawn)), drawn, len(parts)), parts)]
        return _columns(parts[0], (*self.naming.columns, self.naming.channel), limits.obs)

    def _differentials(self, rows: tf.Tensor, names: Sequence[str], params: Mapping[str, Any]) -> list[tf.Tensor]:
        def differential(shape: ModelShape, own: tf.Tensor) -> tf.Tensor:
            return contraction.differential(shape, self._values(params), _columns(own, names, self.naming.columns))

        return self._by_channel(differential, tf.convert_to_tensor(rows), names)

    def _by_channel(
        self, function: Callable[[ModelShape, tf.Tensor], tf.Tensor], rows: tf.Tensor, names: Sequence[str]
    ) -> list[tf.Tensor]:
        """For each final state, the function of its own rows, and zero at the others."""
        if len(self.shapes) == 1:
            return [function(self.shapes[0], rows)]
        numbers, found = tf.round(rows[:, names.index(self.naming.channel)]), []
        for i, shape in enumerate(self.shapes):
            own = tf.where(numbers == i)
            found.append(tf.tensor_scatter_nd_add(0 * numbers, own, function(shape, tf.gather_nd(rows, own))))
        return found

    def _rates(self, limits: zfit.Space, params: Mapping[str, Any]) -> list[tf.Tensor]:
        values, box = self._values(params), self._box(limits)
        parts = zip(self.shapes, self._channel_shares(limits), strict=True)
        return [share * contraction.cross_section(shape, values, box) for shape, share in parts]

    def _mixed(self, parts: list[tf.Tensor], params: Mapping[str, Any]) -> tf.Tensor:
        return tf.add_n(self._shared_out(parts, params))

    def _shared_out(self, parts: list[tf.Tensor], params: Mapping[str, Any]) -> list[tf.Tensor]:
        """Without a luminosity, the final states keep their first shares: as in ``wzfit.fit``, no count is used."""
        if len(parts) == 1 or self.has_luminosity:
            return parts
        box, values = self._box(self.norm), self._values(params)
        rates = (contraction.cross_section(shape, values, box) for shape in self.shapes)
        return [part * first / rate for part, first, rate in zip(parts, self._first_rates, rates, strict=True)]

    @cached_property
    def _first_rates(self) -> list[float]:
        """Outside any graph: TensorFlow evaluates a callback of constants while it traces, under a lock, and hangs."""
        with tf.init_scope():
            box = tuple(limits_of(self.norm)[name] for name in self.naming.columns)
            return [shape.within(box).cross_section(shape.model.values(shape.names)) for shape in self.shapes]

    def _channel_shares(self, limits: zfit.Space) -> list[Any]:
        """How much of each final state's cell, from i - 1/2 to i + 1/2, lies inside the limits."""
        if len(self.shapes) == 1:
            return [1.0]
        lower, upper = tf.unstack(self._bounds(limits)[self.naming.channel])
        cells = np.arange(len(self.shapes)) - 0.5
        return tf.unstack(tf.maximum(tf.minimum(upper, cells + 1) - tf.maximum(lower, cells), 0))

    @property
    def _present(self) -> np.ndarray:
        return self._values(self.params).numpy()

    def _values(self, params: Mapping[str, Any]) -> tf.Tensor:
        values = [tf.reshape(zfit.z.convert_to_tensor(params[name]), []) for name in self.shapes[0].names]
        return tf.stack(values) if values else tf.zeros([0], tf.float64)

    def _bounds(self, limits: zfit.Space) -> dict[str, tf.Tensor]:
        """Where ``limits`` leaves an observable out, the PDF's own hold."""
        found: dict[str, tf.Tensor] = {}
        for region in (self.space, limits):
            bounds = tf.reshape(tf.stack([tf.cast(bound, tf.float64) for bound in region.v1.limits]), [2, -1])
            found |= {name: bounds[:, i] for i, name in enumerate(region.obs)}
        return found

    def _box(self, limits: zfit.Space) -> tf.Tensor:
        bounds = self._bounds(limits)
        return tf.stack([bounds[name] for name in self.naming.columns])

    def _rows(self, data: Any) -> np.ndarray:
        if isinstance(data, ZfitData):
            data = data.to_pandas()
        rows = np.asarray(data[list(self.obs)] if hasattr(data, "columns") else data, dtype=float)
        if rows.ndim != 2 or rows.shape[1] != self.n_obs:
            raise ValueError(f"Need an array of shape (n, {self.n_obs}) with the columns {self.obs}; got {rows.shape}.")
        return rows

    def _extend_by(self, luminosity: Value, efficiency: Value) -> None:
        if self.is_extended:
            raise ValueError("Give luminosity or extended, not both: the yield is luminosity × σ.")
        if not float(luminosity) > 0:
            raise ValueError(f"luminosity must be positive, in pb⁻¹; got {float(luminosity):g}.")
        if not 0 < float(efficiency) <= 1:
            raise ValueError(f"efficiency must lie between 0 and 1; got {float(efficiency):g}.")

        def expected(params: Mapping[str, Any]) -> tf.Tensor:
            return params["luminosity"] * params["efficiency"] * tf.add_n(self._rates(self.norm, params))[0]

        self._extend(expected, luminosity=luminosity, efficiency=efficiency)


def _columns(rows: tf.Tensor, names: Sequence[str], wanted: Sequence[str]) -> tf.Tensor:
    rows = tf.convert_to_tensor(rows)
    return rows if tuple(names) == tuple(wanted) else tf.gather(rows, [names.index(name) for name in wanted], axis=1)
