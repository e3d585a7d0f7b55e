"""Runs batches of work on all cores or on a cluster, and tells whoever listens how far it is."""

from __future__ import annotations

import itertools
import logging
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ThreadPoolExecutor,
    wait,
)
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import cloudpickle

if TYPE_CHECKING:
    from distributed import Client

Listener = Callable[[str, int, int | None], object]  # It hears the task, how much is done, and how much there is.

_IN_FLIGHT = 2_000  # A cluster holds this many tasks at a time.
_SECONDS_BETWEEN_LOOKS = 5.0
_SECONDS_BETWEEN_NOTICES = 300.0
_DEFAULT_PATIENCE = 600.0  # Seconds may pass with no worker, unless WZFIT_WORKER_WAIT says otherwise.
_RESUME = "run again: a study with a path resumes where it stopped."

# These cannot be context variables, since TensorFlow calls back from its own threads.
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


def report(task: str, done: int, total: int | None) -> None:
    for listener in _listeners:
        listener(task, done, total)


class _Cluster(Executor):
    """A dask client as an executor. dask itself waits for ever, in silence, for a worker to come."""

    def __init__(self, client: Client, executor: Executor) -> None:
        self._client, self._executor = client, executor
        self._patience = _number_from("WZFIT_WORKER_WAIT", float) or _DEFAULT_PATIENCE
        self._had_workers = self._has_workers()

    def submit[Result](self, function: Callable[..., Result], /, *arguments: Any, **keywords: Any) -> Future[Result]:
        return self._executor.submit(function, *arguments, **keywords)

    def wait_for_one(self, futures: Collection[Future[Any]]) -> None:
        """Say so while there is no worker, and give up if lost ones are not replaced.

        The first worker may take any time, since it may be in the queue of a batch system.
        """
        last_seen, next_notice = time.monotonic(), 0.0
        while not _any_ends(futures):
            if self._has_workers():
                self._had_workers, last_seen, next_notice = True, time.monotonic(), 0.0
                continue
            waited = time.monotonic() - last_seen
            if self._had_workers and waited > self._patience:
                raise ChildProcessError(
                    f"The dask cluster has had no worker left for {waited:.0f} s. Start some, or allow more seconds "
                    f"with WZFIT_WORKER_WAIT, and {_RESUME}"
                )
            if waited >= next_notice:
                next_notice = waited + _SECONDS_BETWEEN_NOTICES
                state = f"left. Waiting up to {self._patience:g} s" if self._had_workers else "yet. Waiting"
                logging.getLogger("wzfit").warning("The dask cluster has no worker %s for one.", state)
        self._had_workers = True

    def _has_workers(self) -> bool:
        try:
            return self._client.status == "running" and bool(self._client.nthreads())
        except OSError:  # The scheduler is gone too.
            return False


def _watched(executor: Executor | Client) -> Executor:
    if "distributed" in sys.modules:  # dask is optional, and whoever has a client has imported it.
        from distributed import Client
        from distributed.cfexecutor import ClientExecutor

        if isinstance(executor, Client):
            return _Cluster(executor, executor.get_executor(pure=False))
        if isinstance(executor, ClientExecutor):
            return _Cluster(executor._client, executor)
    if not isinstance(executor, Executor):
        raise TypeError(
            f"Need a concurrent.futures executor or a dask.distributed client, not {type(executor).__name__}."
        )
    return executor


@contextmanager
def running_on(executor: Executor | Client) -> Iterator[None]:
    """Inside this block, toys and the integrals of events run on other workers.

    Args:
        executor: a ``concurrent.futures`` executor or a dask client.

    >>> with ThreadPoolExecutor(2) as pool, running_on(pool):
    ...     chosen_executor() is pool
    True
    """
    executor = _watched(executor)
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
    except CancelledError as error:
        raise ChildProcessError(
            f"The executor cancelled a task, most likely because it was shut down. Start it, and {_RESUME}"
        ) from error
    except Exception as error:
        if isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker":  # dask is optional.
            raise ChildProcessError(
                "A worker died at the same task each time it was tried, most likely for lack of memory. Give each "
                f"2 GB or more, and {_RESUME}"
            ) from error
        raise


def n_threads() -> int:
    """Return WZFIT_THREADS, or else the limit that TensorFlow was given for one operation, or else all cores."""
    if asked := _number_from("WZFIT_THREADS", int) or _number_from("TF_NUM_INTRAOP_THREADS", int):
        return asked
    if sys.modules.get("tensorflow"):  # Otherwise nobody has set its limit, and importing it takes seconds.
        import tensorflow as tf

        asked = tf.config.threading.get_intra_op_parallelism_threads()
    return asked or os.process_cpu_count() or 1


def _number_from[Number: (int, float)](variable: str, kind: type[Number]) -> Number:
    """Read an environment variable. Zero stands for one that is not set, or not positive."""
    text = os.environ.get(variable) or "0"
    try:
        return max(kind(0), kind(text))
    except ValueError:
        wanted = "a whole number" if kind is int else "a number"
        raise ValueError(f"The environment variable {variable} must be {wanted}, not {text!r}.") from None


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
            _wait_for_one(executor, [pending[0]])
            yield result_of(pending.popleft())
        report(task, total, total)
    finally:
        for future in pending:
            future.cancel()


def as_they_end[Item, Result](
    executor: Executor, function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Give the results in any order. Those that are ready come before any error is raised."""
    waiting = iter(items)
    running: set[Future[Result]] = set()
    try:
        while True:
            running |= {executor.submit(function, x) for x in itertools.islice(waiting, _IN_FLIGHT - len(running))}
            if not running:
                return
            _wait_for_one(executor, running)
            ended = {future for future in running if future.done()}
            running -= ended
            yield from map(result_of, sorted(ended, key=lambda one: one.cancelled() or one.exception() is not None))
    finally:
        for future in running:
            future.cancel()


def _wait_for_one(executor: Executor, futures: Collection[Future[Any]]) -> None:
    if isinstance(executor, _Cluster):
        executor.wait_for_one(futures)
    else:
        while not _any_ends(futures):
            pass


def _any_ends(futures: Collection[Future[Any]]) -> bool:
    """Wait a little. ``wait`` alone overlooks a future that was cancelled when its executor was shut down."""
    return bool(wait(futures, _SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED).done) or any(one.done() for one in futures)


def is_alone() -> bool:
    return getattr(_thread, "alone", False)
