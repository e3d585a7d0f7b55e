"""Work on a dask cluster that has no worker. Each cluster is the test's own, on the loopback interface."""

import os
import subprocess
import sys
import threading

import pytest
from distributed import Client, LocalCluster

from wzfit.backend import batches


@pytest.fixture
def client(monkeypatch):
    monkeypatch.setattr(batches, "_SECONDS_BETWEEN_LOOKS", 0.1)
    monkeypatch.setenv("WZFIT_WORKER_WAIT", "0.5")
    local = {"processes": False, "n_workers": 0, "threads_per_worker": 1, "protocol": "tcp", "host": "127.0.0.1"}
    with LocalCluster(dashboard_address="127.0.0.1:0", **local) as cluster, Client(cluster) as connected:
        yield connected


def in_order():
    return list(batches.anywhere("Negating", abs, [-1, -2]))


def in_any_order():
    return sorted(batches.as_they_end(batches.chosen_executor(), abs, [-1, -2]))


@pytest.mark.parametrize("work", [in_order, in_any_order])
def test_work_stops_with_a_reason_once_no_worker_is_left(client, caplog, work):
    client.cluster.scale(1)
    client.wait_for_workers(1)
    with batches.running_on(client):
        assert work() == [1, 2]
        client.cluster.scale(0)
        client.cluster.sync(client.cluster._correct_state)
        with pytest.raises(ChildProcessError, match=r"no worker left.*WZFIT_WORKER_WAIT"):
            work()
    assert "no worker left. Waiting up to 0.5 s" in caplog.text


def test_the_first_worker_may_come_late(client, caplog):
    late = threading.Timer(1.5, client.cluster.scale, [1])
    late.start()
    with batches.running_on(client):
        assert in_order() == [1, 2]
    late.join()
    assert caplog.text.count("no worker yet") == 1


def test_a_client_that_is_closed_ends_the_wait(client):
    closing = threading.Timer(0.5, client.close)
    closing.start()
    with batches.running_on(client), pytest.raises(ChildProcessError, match="shut down"):
        in_any_order()
    closing.join()


def test_threads_are_counted_without_tensorflow(monkeypatch):
    code = "import sys; from wzfit.backend import batches; print(batches.n_threads(), 'tensorflow' in sys.modules)"
    for name in ("WZFIT_THREADS", "TF_NUM_INTRAOP_THREADS"):
        monkeypatch.delenv(name, raising=False)
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == f"{os.process_cpu_count()} False\n"
    monkeypatch.setenv("WZFIT_THREADS", "3")
    assert batches.n_threads() == 3
    monkeypatch.setenv("WZFIT_THREADS", "many")
    with pytest.raises(ValueError, match="WZFIT_THREADS must be a whole number"):
        batches.n_threads()
