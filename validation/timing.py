"""What the benchmark's tables share: their models, their events and their clocks."""

from __future__ import annotations

import os
import sys
import tempfile
import time
from dataclasses import replace
from typing import NamedTuple

from common import FINAL_STATES, M_W, PLAIN

# isort: split
import numpy as np
import psutil

import wzfit

SEED = 20270103  # no rule was tuned on these events
_WARMING = 2.5  # seconds
_PATIENCE = 1800  # seconds
# A dask cluster puts MALLOC_TRIM_THRESHOLD_ and limits on threads into this process's environment, and leaves them.
# With those a fit has 25 times the page faults and is several times slower, so commands get the environment as it was
# at the start. They may write bytecode, as pip does when it installs.
_ENVIRONMENT = {name: x for name, x in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
MUON = FINAL_STATES["1a"]


class Timed(NamedTuple):
    result: object
    clock: float
    cpu: float  # of all cores


class Integration(NamedTuple):
    """Seconds: to compile, then for each event. ``spread`` is the rms of the first parameter's score."""

    compiling: float
    clock: float
    cpu: float
    noise: float
    spread: float


def timed(function, *arguments, **keywords):
    clock, cpu = time.perf_counter(), time.process_time()
    return Timed(function(*arguments, **keywords), time.perf_counter() - clock, time.process_time() - cpu)


def command(*arguments, cores=None, cache=None):
    """What a new Python process prints, its seconds, and its peak memory in GB. ``cache`` is its own folder."""
    cache = cache or os.environ.get("WZFIT_CACHE_DIR")
    variables = _ENVIRONMENT | ({"WZFIT_CACHE_DIR": str(cache)} if cache else {})
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start, peak = time.perf_counter(), 0
        words = [sys.executable, *map(str, arguments)]
        process = psutil.Popen(words, stdout=output, stderr=errors, env=variables)
        if cores:
            process.cpu_affinity(cores)
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
            if time.perf_counter() - start > _PATIENCE:
                process.kill()
        if process.returncode:
            errors.seek(0)
            ending = f"status {process.returncode} after {time.perf_counter() - start:.0f} s"
            raise RuntimeError(f"{' '.join(words)} ended with {ending}:\n{errors.read()[-2000:]}")
        output.seek(0)
        return output.read(), time.perf_counter() - start, peak / 1e9


def model(variables="1a", sqrt_s=190.0, **options):
    chosen = {"final_state": FINAL_STATES[variables], "m_w": M_W} | PLAIN | options
    return wzfit.Model.of(**chosen, sqrt_s=sqrt_s, variables=variables)


def flags(source):
    """The options of a command that give this model."""
    words = ["--sqrt-s", source.sqrt_s, "--final-state", source.final_state, "--variables", source.variables]
    words += ["--diagrams", source.diagrams, "--fold" if source.fold else "--no-fold", f"--set=m_w={source.m_w}"]
    words += [f"--cut={name}={lower}:{upper}" for name, (lower, upper) in source.cuts.items()]
    numbers = ("tau_ratio", "max_cos_photon")
    words += [f"--set={name}={getattr(source, name)}" for name in numbers if getattr(source, name)]
    words += [f"--{name}={getattr(source, name)}" for name in ("fsr", "machine") if getattr(source, name)]
    if source.machine:
        words.append("--crossing-angle=0")
    if source.tree_level:
        words.append("--tree-level")
    elif not source.one_loop:
        words.append("--no-one-loop")
    return words


def sample(source, n, seed=SEED):
    return source.density().sample(n, np.zeros(0), np.random.default_rng(seed))


def integration(source, floating, rows):
    """The noise is that of the worst parameter, from a second run on other nodes."""
    density = source.density(floating)
    values = source.values(density.expansion.names)
    once, again = (timed(density.event_table, rows[:1], (0, 0), keep=False).clock for _ in range(2))
    warm = time.perf_counter() + _WARMING
    while time.perf_counter() < warm:  # until each core has the kernels loaded
        density.event_table(rows[:2000], (0, 0), keep=False)
    runs = [timed(replace(density, seed=seed).event_table, rows, (0, 0), keep=False) for seed in (0, 1)]
    first, second = (density.log_gradients(run.result, values) for run in runs)
    noise = np.max(np.std(first - second, axis=0) / np.std(first, axis=0)) / np.sqrt(2)
    clock, cpu = np.mean([run[1:] for run in runs], axis=0) / len(rows)
    return Integration(max(once - again, 0.0), clock, cpu, noise, np.std(first[:, 0]))
