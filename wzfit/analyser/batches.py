"""Runs batches of work on all cores, and tells whoever listens how far it is."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import tensorflow as tf

Item = TypeVar("Item")
Result = TypeVar("Result")
Listener = Callable[[str, int, int], object]  # what is being done, how much of it is done, and how much there is

_listeners: list[Listener] = []  # not a context variable: TensorFlow calls back from its own threads


@contextmanager
def reporting_to(listener: Listener) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def report(task: str, done: int, total: int) -> None:
    for listener in _listeners:
        listener(task, done, total)


def n_threads() -> int:
    """As many as TensorFlow may use for one operation."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = tf.config.threading.get_intra_op_parallelism_threads() or int(os.environ.get("TF_NUM_INTRAOP_THREADS", 0))
    return asked or cores or 1


def in_threads(task: str, function: Callable[[Item], Result], items: Iterable[Item], total: int) -> Iterator[Result]:
    """``map``, in order, with few items in flight at a time. Kernels release the interpreter lock."""
    threads = n_threads()
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        items = iter(items)
        for done in range(total):
            while len(pending) < min(2 * threads, total - done):
                pending.append(pool.submit(function, next(items)))
            report(task, done, total)
            yield pending.popleft().result()
    report(task, total, total)
