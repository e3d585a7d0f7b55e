"""The neural network that turns an event's candidates into its purity and its expected scores.

Regressing a score directly would need far more events, because most of its spread is not measured. So the network
learns the detector instead: for each estimate of the two masses, how far it is off and how likely it is to be right.
The scores of the mass and width then follow from the Breit-Wigner (``posterior``), and those of the couplings from
the matrix element at the fitted momenta. A learned gain and offset correct each of these guides.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from wzfit.backend.arrays import Array
from wzfit.backend.kernels import kernel
from wzfit.simulation.posterior import Gaussians

FEWEST_FEATURES = 56  # Every category is filled up to this many, so that all share one compilation.
_HIDDEN = 48
_LOG_WIDTHS = np.repeat([0.0, 1.4], 4).astype(np.float32)[:, None, None]  # Each mass estimate has a core and a tail.
_SCORE_WEIGHT = 0.3  # This weighs the scores' squared error against the log-likelihood of the masses.
_ROWS = 128  # A prediction takes so many events at a time.


class Inputs(NamedTuple):
    """For three candidates of n events. Masses are measured from the peak, in units of Γ/2."""

    features: Array  # (n, 3, features)
    masses: Array  # (n, 3, 4, 2)
    guides: Array  # (n, 3, scores): the matrix element's, and zero for the mass and the width


class Targets(NamedTuple):
    masses: Array  # (n, 2)
    scores: Array  # (n, scores)
    is_signal: Array  # (n,)


@dataclass(frozen=True)
class Network:
    """The form of a network, without its weights. ``peak`` says which of the scores are those of M_W and Γ_W."""

    peak: tuple[str, ...]
    n_scores: int
    n_features: int

    @property
    def _output_sizes(self) -> list[int]:
        return [len(_LOG_WIDTHS)] * 6 + [2, self.n_scores, self.n_scores]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The kernel and the bias of each of the three layers."""
        layers = (self.n_features, _HIDDEN), (2 * _HIDDEN, _HIDDEN), (_HIDDEN, sum(self._output_sizes))
        return [shape for inputs, outputs in layers for shape in ((inputs, outputs), (outputs,))]

    def predictions(self, weights: Sequence[np.ndarray], x: Inputs) -> np.ndarray:
        """(n, 1 + scores): the probability of being signal, then the expected scores."""
        n, predict, single = len(x.features), _predictor(self), [weight.astype(np.float32) for weight in weights]
        chunks = (np.arange(start, start + _ROWS) % n for start in range(0, n, _ROWS))
        return np.vstack([np.column_stack(predict(single, Inputs(*(a[rows] for a in x)))) for rows in chunks])[:n]

    def purity_and_scores(self, weights: Sequence[Array], x: Inputs) -> tuple[Array, Array]:
        return self._outputs(weights, x)[-2:]

    def loss(self, weights: Sequence[Array], x: Inputs, y: Targets) -> Array:
        """-ln of the probability of the true masses or of being background, plus the scores' squared error."""
        gaussians, shares, uninformed, background, _, scores = self._outputs(weights, x)
        signal = uninformed + tf.reduce_sum(shares * gaussians.at_either_order(*tf.unstack(y.masses, axis=1)), [0, 1])
        likelihood = y.is_signal * signal + (1 - y.is_signal) * background
        error = tf.reduce_sum((scores - y.scores) ** 2, 1)
        return tf.reduce_mean(_SCORE_WEIGHT * error - tf.math.log(likelihood + 1e-30))

    def _layers(self, weights: Sequence[Array], features: Array) -> Array:
        """The second layer sees each candidate beside the mean of all three."""

        def dense(k: int, values: Array) -> Array:
            return tf.tensordot(values, weights[2 * k], 1) + weights[2 * k + 1]

        own = tf.nn.silu(dense(0, features))
        event = tf.tile(tf.reduce_mean(own, 1, keepdims=True), [1, 3, 1])
        return dense(2, own + tf.nn.silu(dense(1, tf.concat([own, event], -1))))

    def _outputs(self, weights: Sequence[Array], x: Inputs) -> tuple[Gaussians, Array, Array, Array, Array, Array]:
        """The components; their shares, those of π₀ and of the background, all over Z; the purity; and the scores."""
        outputs = tf.transpose(self._layers(weights, x.features), [2, 1, 0])  # XLA vectorises the last axis.
        logits, dx, dy, sx, sy, correlation, others, gain, offset = tf.split(outputs, self._output_sizes)
        mx, my = tf.unstack(tf.tile(tf.transpose(x.masses, [3, 2, 1, 0]), [1, 2, 1, 1]))
        sx, sy = (tf.exp(tf.clip_by_value(s + _LOG_WIDTHS, -2.5, 4.0)) for s in (sx, sy))
        step = np.exp(_LOG_WIDTHS)
        gaussians = Gaussians(mx + step * dx, my + step * dy, sx * sx, 0.98 * tf.tanh(correlation) * sx * sy, sy * sy)
        shares, others = (tf.exp(tf.clip_by_value(v, -20.0, 20.0)) for v in (logits + 3, others - 3))
        signal, by_mass, by_width = (tf.reduce_sum(shares * z, 0) for z in gaussians.under_peaks())
        signal, background = signal + others[0], tf.reduce_sum(others[1], 0)
        total = tf.reduce_sum(signal, 0) + background
        guides = tf.unstack(signal * tf.transpose(x.guides, [2, 1, 0]))
        guides[: len(self.peak)] = [by_mass if name == "m_w" else by_width for name in self.peak]
        scores = tf.transpose(tf.reduce_sum((1 + gain) * tf.stack(guides) + offset * signal, 1) / total)
        uninformed = tf.reduce_sum(others[0], 0)
        return gaussians, shares / total, uninformed / total, background / total, 1 - background / total, scores


@functools.cache
def _predictor(network: Network) -> Callable[..., tuple[np.ndarray, np.ndarray]]:
    return kernel(network.purity_and_scores)
