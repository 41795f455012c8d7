"""Every analysis gives on a cluster of separate processes what it gives on one thread."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest

import hortega as ht
from hortega.core.workers import spread
from hortega.microglia import study

distributed = pytest.importorskip("dask.distributed")

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
LOOPBACK["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}

pytestmark = pytest.mark.filterwarnings("ignore::hortega.HortegaWarning")

DECAY = "x' = -k*x\nx(0) = a\nk ~ lognormal(0.5, 1)\na ~ lognormal(10, 1)\nobserve x ~ normal(x, s)"


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def data():
    times = np.tile(np.arange(1.0, 7), 3)
    values = 10 * np.exp(-0.4 * times) + np.random.default_rng(0).normal(0, 0.2, len(times))
    return pd.DataFrame({"time": times, "study": np.repeat(list("abc"), 6), "x": values})


@pytest.fixture(scope="module")
def analyses(data):
    model, decay = study.model(), ht.parse_model(DECAY)
    fit = ht.calibrate(decay, data, ess=400, seed=1, workers=1)
    batch = {"a": np.linspace(400, 600, 999)}
    return {
        "simulate": lambda w: ht.simulate(model, [1, 14], batch, workers=w).values,
        "sobol": lambda w: ht.sobol(model, until=14, samples=20_000, seed=1, workers=w).table,
        "calibrate": lambda w: ht.calibrate(decay, data, ess=5000, seed=1, workers=w).draws,
        "forecast": lambda w: ht.forecast(fit, [9], seed=1, workers=w).draws["x"],
        "compare": lambda w: ht.compare({"a": fit}, method="study", seed=1, workers=w).table,
        "discover": lambda w: ht.discover(data, seed=1, workers=w).table,
    }


def assert_same(found, expected):
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected, check_exact=True)
    else:
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "name", ["simulate", "sobol", "calibrate", "forecast", "compare", "discover"]
)
def test_a_cluster_gives_the_local_result(client, analyses, name, monkeypatch):
    # These problems are small enough to stay at home, unless the bar for a job is lowered.
    monkeypatch.setattr("hortega.sampling.tuning.CLUSTER_JOB", 0)
    monkeypatch.setattr("hortega.learning.discovery.fitting.VALUES_PER_JOB", 2000)
    with distributed.get_task_stream(client) as stream:
        remote = analyses[name](client)
    assert stream.data
    assert_same(remote, analyses[name](1))


def test_the_command_line_takes_a_scheduler(client):
    command = [
        sys.executable,
        "-m",
        "hortega",
        "sensitivity",
        str(study.MODEL_FILE),
        "--until",
        "14",
    ]
    local, remote = (
        subprocess.check_output([*command, "--seed", "1", *where], timeout=200)
        for where in ([], ["--scheduler", client.scheduler.address])
    )
    assert remote == local


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_a_worker_killed_in_mid_run_changes_nothing(client):
    def sobol(workers):
        return ht.sobol(study.model(), until=14, samples=300_000, seed=2, workers=workers).table

    address, process = next(iter(client.run(os.getpid).items()))
    finished, killed = threading.Event(), threading.Event()

    def kill_once_busy():
        while not finished.wait(0.01):
            if client.processing()[address]:
                os.kill(process, signal.SIGKILL)
                return killed.set()
        return None

    threading.Thread(target=kill_once_busy).start()
    try:
        remote = sobol(client)
    finally:
        finished.set()
    assert killed.is_set()
    assert_same(remote, sobol(1))


@pytest.fixture
def deserted(monkeypatch):
    monkeypatch.setattr("hortega.core.workers.PATIENCE", 0.5)
    options = {"processes": False, "protocol": "tcp", **LOOPBACK}
    with (
        distributed.LocalCluster(n_workers=0, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_a_cluster_without_workers_is_an_error(deserted):
    with pytest.raises(ht.InputError, match="No worker has joined the scheduler"):
        ht.sobol(study.model(), until=14, samples=20_000, seed=1, workers=deserted)


def test_a_cluster_that_loses_all_its_workers_is_an_error(deserted):
    deserted.cluster.scale(1)
    deserted.wait_for_workers(1)

    def jobs():
        deserted.cluster.sync(deserted.cluster.workers.popitem()[1].close)
        yield -1

    with pytest.raises(ht.InputError, match="No worker has joined the scheduler"):
        list(spread(abs, jobs(), deserted))


def test_a_job_may_take_longer_than_the_wait_for_a_worker(deserted):
    deserted.cluster.scale(1)
    deserted.wait_for_workers(1)
    assert list(spread(time.sleep, [1.6], deserted)) == [None]
