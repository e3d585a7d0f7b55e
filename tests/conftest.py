import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("ZFIT_DISABLE_TF_WARNINGS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from samples import EXAMPLE

import wzfit


@pytest.fixture(scope="session")
def madgraph_events():
    """1,600 CC03 events with ISR."""
    return wzfit.read(EXAMPLE)


@pytest.fixture
def integrated():
    """Counts the events that are integrated from here on."""
    wzfit.cache.clear()
    before = wzfit.cache.info().events_integrated
    return lambda: wzfit.cache.info().events_integrated - before
