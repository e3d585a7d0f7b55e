"""Runs batches of work on all cores or on a cluster, and tells whoever listens how far it is."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any

import cloudpickle

Listener = Callable[[str, int, int], object]  # what is being done, how much of it is done, and how much there is

_IN_FLIGHT = 2_000  # tasks that a cluster holds at a time

# Not context variables: TensorFlow calls back from its own threads.
_listeners: list[Listener] = []
_executors: list[Executor] = []
_thread = threading.local()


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


@contextmanager
def running_on(executor: Any) -> Iterator[None]:
    """Inside this block, toys and the integrals of events run on other workers.

    Args:
        executor: a ``concurrent.futures`` executor or a dask client.

    >>> with ThreadPoolExecutor(2) as pool, running_on(pool):
    ...     chosen_executor() is pool
    True
    """
    if hasattr(executor, "get_executor"):
        executor = executor.get_executor(pure=False)
    if not isinstance(executor, Executor):
        raise TypeError(
            f"Need a concurrent.futures executor or a dask.distributed client, not {type(executor).__name__}."
        )
    if (context := getattr(executor, "_mp_context", None)) and context.get_start_method() == "fork":
        raise ValueError(
            "TensorFlow hangs in a forked process. Make the pool with "
            "ProcessPoolExecutor(mp_context=multiprocessing.get_context('spawn'))."
        )
    _executors.append(executor)
    try:
        yield
    finally:
        _executors.remove(executor)


def chosen_executor() -> Executor | None:
    return _executors[-1] if _executors and not is_alone() else None


def alone[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function that already has a core to itself, so that it starts no threads and hands out no work."""
    was_alone, _thread.alone = is_alone(), True
    try:
        return function(*arguments)
    finally:
        _thread.alone = was_alone


class Task:
    """A function to be called ``alone`` many times, in any process.

    A worker unpickles it once. A user's function in it is then the same object at each call, as the cache needs.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        return alone(self._function, *arguments)

    def __reduce__(self) -> tuple[Callable[[bytes], Task], tuple[bytes]]:
        return _arrived, (self._pickled,)

    @cached_property
    def _pickled(self) -> bytes:
        return cloudpickle.dumps(self._function)


@lru_cache(maxsize=4)
def _arrived(pickled: bytes) -> Task:
    return Task(cloudpickle.loads(pickled))


def result_of[Result](future: Future[Result]) -> Result:
    try:
        return future.result()
    except Exception as error:
        if isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker":  # dask is optional
            raise ChildProcessError(
                "A worker died at the same task each time it was tried, most likely for lack of memory. Give each "
                "2 GB or more, and run again: a study with a path resumes where it stopped."
            ) from error
        raise


def n_threads() -> int:
    """As many as TensorFlow may use for one operation, unless WZFIT_THREADS says otherwise."""
    import tensorflow as tf  # not before a command has quietened it

    asked = os.environ.get("WZFIT_THREADS") or os.environ.get("TF_NUM_INTRAOP_THREADS") or 0
    return max(int(asked), 0) or tf.config.threading.get_intra_op_parallelism_threads() or os.process_cpu_count() or 1


def in_threads[Item, Result](
    task: str, function: Callable[[Item], Result], items: Iterable[Item], total: int
) -> Iterator[Result]:
    """``map`` on all cores. Kernels release the interpreter lock."""
    if is_alone() or not total:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(n_threads()) as pool:
        yield from in_order(task, pool, function, items, total, in_flight=2 * n_threads())


def anywhere[Item, Result](task: str, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """``map`` on the chosen executor or else on all cores, with one core for each item."""
    if executor := chosen_executor():
        return in_order(task, executor, Task(function), items, len(items), _IN_FLIGHT)
    return in_threads(task, Task(function), items, len(items))


def in_order[Item, Result](
    task: str, executor: Executor, function: Callable[[Item], Result], items: Iterable[Item], total: int, in_flight: int
) -> Iterator[Result]:
    """``executor.map``, but it takes the items as they are needed and reports its progress."""
    pending: deque[Future[Result]] = deque()
    items = iter(items)
    try:
        for done in range(total):
            while len(pending) < min(in_flight, total - done):
                pending.append(executor.submit(function, next(items)))
            report(task, done, total)
            yield result_of(pending.popleft())
        report(task, total, total)
    finally:
        for future in pending:
            future.cancel()


def is_alone() -> bool:
    return getattr(_thread, "alone", False)
