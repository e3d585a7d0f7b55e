"""Trains a network with Adam and decoupled weight decay."""

from __future__ import annotations

import functools
import threading

import numpy as np
import tensorflow as tf

from wzfit.backend.arrays import Array
from wzfit.simulation.network import Inputs, Network, Targets

_BATCH, _EPOCHS, _STEPS, _WARM_UP, _RATE = 256, 16, (150, 5000), 50, 0.01
_DECAY_EVENTS, _MOST_DECAY = 15_000, 4.0  # The weight decay is the first of these over the number of events.


class Trainer:
    """One compiled step of the training, which all folds and categories share. It works in single precision."""

    def __init__(self, network: Network) -> None:
        import keras  # It takes seconds to import, and a learned file does without it.

        if keras.backend.backend() != "tensorflow":
            raise RuntimeError("wzfit needs Keras on TensorFlow. Set KERAS_BACKEND=tensorflow in the environment.")
        self._network, self._lock = network, threading.Lock()
        self._weights = [keras.Variable(np.zeros(shape), dtype="float32") for shape in network.shapes]
        self._optimiser = keras.optimizers.Adam(global_clipnorm=1.0)
        self._optimiser.build(self._weights)
        self._step = tf.function(self._descend, jit_compile=True, autograph=False)

    def trained(self, x: Inputs, y: Targets, weights: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
        """The network's weights after training. Events are drawn in proportion to their ``weights``."""
        steps = int(np.clip(_EPOCHS * len(weights) / _BATCH, *_STEPS))
        decay = tf.constant(min(_DECAY_EVENTS / len(weights), _MOST_DECAY), tf.float32)
        batches = random.choice(len(weights), (steps, _BATCH), p=weights / weights.sum())
        start = [np.zeros(shape) for shape in self._network.shapes]
        for hidden in start[0], start[2]:
            hidden += random.normal(scale=0.5 / np.sqrt(len(hidden)), size=hidden.shape)
        with self._lock:
            for variable, value in zip(self._weights, start, strict=True):
                variable.assign(value)
            self._optimiser.set_weights([np.zeros(v.shape, v.dtype) for v in self._optimiser.variables])
            for i, rows in enumerate(batches):
                rate = tf.constant(_RATE * min((i + 1) / _WARM_UP, 1 - i / steps), tf.float32)
                self._step(Inputs(*(a[rows] for a in x)), Targets(*(a[rows] for a in y)), rate, decay)
            return [variable.numpy().astype(np.float16) for variable in self._weights]

    def _descend(self, x: Inputs, y: Targets, rate: Array, decay: Array) -> None:
        values = [variable.value for variable in self._weights]
        with tf.GradientTape() as tape:
            loss = self._network.loss(values, x, y)
        self._optimiser.learning_rate = rate
        self._optimiser.apply(tape.gradient(loss, values), self._weights)
        for kernel in self._weights[::2]:
            kernel.assign(kernel * (1 - rate * decay))


trainer_for = functools.cache(Trainer)
