"""The machine code of a graph, which is compiled once and then loaded from disk.

Only XLA's own cache can load machine code. That has no checksums and no bound, fails on a full disk, and serves every
function of a device. So each program gets a session, which has a device of its own, and that device gets a scratch
folder, which is filled from wzfit's cache before the first call and emptied into it afterwards.
"""

from __future__ import annotations

import os
import queue
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from wzfit.backend import internals
from wzfit.backend.graphs import MAIN, Graph
from wzfit.storage import disk
from wzfit.storage.descriptions import digest_of
from wzfit.storage.environment import platform_digest

Run = Callable[..., list[np.ndarray]]

_PATIENCE = 0.2  # seconds, about as long as a session takes to start
_EMPTY = "wzfit_empty"  # a function that does nothing

_programs: weakref.WeakValueDictionary[str, Program] = weakref.WeakValueDictionary()
_programs_lock = threading.Lock()


def can_keep_machine_code() -> bool:
    """Whether kernels run on the CPU, with a TensorFlow that allows it."""
    on_cpu = all(device.device_type == "CPU" for device in tf.config.get_visible_devices())
    return on_cpu and internals.can_set_compiler_folder()


class Program:
    """Takes the flat arguments of a graph and returns its flat outputs.

    XLA runs a kernel on its device's threads. Sharing one call among several costs 40% more CPU time than giving each
    its own batch. So a session has one thread, and another is started whenever calls have waited for long enough.
    """

    def __init__(self, graph: Graph, digest: str) -> None:
        self._graph, self._digest = graph, digest
        self._code: dict[str, bytes] | None = None
        self._idle, self._patience = queue.SimpleQueue[Run](), _PATIENCE
        self._lock = threading.Lock()

    @classmethod
    def of(cls, graph: Graph, example: Sequence[np.ndarray]) -> Program:
        """Load or compile it, by a call with the ``example``. Equal graphs share a program."""
        digest = str(digest_of((graph.functions, "512 bits", "one thread", platform_digest())))
        with _programs_lock:
            program = _programs.setdefault(digest, cls(graph, digest))
        with program._lock:
            if program._code is None:
                program._idle.put(program._start(example))
        return program

    def __call__(self, *arguments: np.ndarray) -> list[np.ndarray]:
        start = time.perf_counter()
        try:
            run = self._idle.get(timeout=max(self._patience, 0.0))
            self._patience -= time.perf_counter() - start
        except queue.Empty:
            self._patience = _PATIENCE
            run = self._start(arguments)
        try:
            return run(*arguments)
        finally:
            self._idle.put(run)

    def _start(self, example: Sequence[np.ndarray]) -> Run:
        """Another session, with the machine code that is known."""
        code = self._code or disk.load("kernel", self._digest) or {}
        try:
            run, compiled = _loaded(self._graph, example, code)
        except (OSError, tf.errors.OpError):  # as when the scratch folder is full
            run, compiled = _compiled(*_session(self._graph), example), {}
        if compiled:
            disk.save("kernel", self._digest, compiled)
        self._code = compiled or dict(code)
        return run


def _loaded(graph: Graph, example: Sequence[np.ndarray], code: Mapping[str, bytes]) -> tuple[Run, dict[str, bytes]]:
    """With the files of whatever XLA had to compile."""
    session, inputs, outputs = _session(graph)
    with tempfile.TemporaryDirectory(prefix="wzfit-") as scratch:
        with internals.compiler_folder(scratch):
            session.run(_EMPTY)
        known = {*os.listdir(scratch), *code}
        for name, content in code.items():
            Path(scratch, name).write_bytes(content)
        run = _compiled(session, inputs, outputs, example)
        return run, {name: Path(scratch, name).read_bytes() for name in {*os.listdir(scratch)} - known}


def _compiled(session: Any, inputs: list[str], outputs: list[str], example: Sequence[np.ndarray]) -> Run:
    run = internals.session_call(session, inputs, outputs)
    with internals.wide_vectors():
        run(*example)
    return run


def _session(graph: Graph) -> tuple[Any, list[str], list[str]]:
    """A session that calls the graph's function, and the names of its inputs and outputs."""
    definition = tf.compat.v1.GraphDef.FromString(graph.functions)
    definition.versions.producer = tf.version.GRAPH_DEF_VERSION
    signature = definition.library.function[0].signature
    inputs = [f"input_{i}" for i in range(len(signature.input_arg))]
    for name, argument in zip(inputs, signature.input_arg, strict=True):
        definition.node.add(name=name, op="Placeholder").attr["dtype"].type = argument.type
    definition.library.function.add().signature.name = _EMPTY
    for name, arguments in (MAIN, inputs), (_EMPTY, []):
        definition.node.add(name=name, op=name, input=arguments).attr[internals.MUST_COMPILE].b = True
    with tf.Graph().as_default() as imported:
        tf.graph_util.import_graph_def(definition, name="")
    # The first session would otherwise fix the size of the pool of threads that all later ones share.
    config = tf.compat.v1.ConfigProto(use_per_session_threads=True, inter_op_parallelism_threads=1)
    config.intra_op_parallelism_threads = 1
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    outputs = [f"{MAIN}:{i}" for i in range(len(signature.output_arg))]
    with internals.own_threads():
        session = tf.compat.v1.Session(graph=imported, config=config)
    return session, [f"{name}:0" for name in inputs], outputs
