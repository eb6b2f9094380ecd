import itertools
import operator
import os
import resource
import signal
import subprocess
import sys
import textwrap
import time

import dask
import distributed
import numpy as np
import psutil
import pytest
import threadpoolctl

from outskirts import InputError
from outskirts.core import workers
from outskirts.core.workers import Executor


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(workers, "PATIENCE", 0)


def test_a_small_job_runs_here():
    assert set(Executor(4).map(lambda *_: os.getpid(), range(50), None)) == {os.getpid()}


def test_processes_keep_the_order_take_tasks_lazily_and_map_one_copy_of_the_data(eager):
    def look(task, data):
        time.sleep(0.01)
        blas = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
        return data[task], os.getpid(), data.ctypes.data, blas

    tasks, found = itertools.count(), []
    with Executor(2) as executor:
        for each in executor.map(look, tasks, np.arange(10**5) ** 2):
            found.append(each)
            if sum(pid != os.getpid() for _, pid, *_ in found) == 30:
                break
    values, pids, places, blas = zip(*found, strict=True)
    assert list(values) == [i**2 for i in range(len(found))]
    assert next(tasks) < len(found) + 100
    assert len(set(zip(pids, places, strict=True))) == len(set(pids))
    assert set().union(*blas) == {1}
    assert not any(map(psutil.pid_exists, set(pids) - {os.getpid()}))


def test_results_can_come_as_they_finish():
    def wait(task, finished):
        while task == 0 and not finished:
            time.sleep(0.01)
        return task

    finished = []
    for task in Executor(2).map(wait, range(2), finished, threads=True, ordered=False):
        finished.append(task)
    assert finished == [1, 0]


def test_a_killed_worker_is_a_plain_error(eager):
    def die(task, parent):
        time.sleep(0.01) if os.getpid() == parent else os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(InputError, match="worker process was stopped"), Executor(2) as executor:
        list(executor.map(die, itertools.count(), os.getpid()))


@pytest.mark.parametrize("whole_job", [False, True])
def test_a_killed_parent_ends_its_workers_and_leaves_no_file(tmp_path, whole_job):
    script = """
        import itertools, os, time
        from outskirts.core import workers
        workers.PATIENCE = 0
        work = lambda *_: time.sleep(0.01) or os.getpid()
        for pid in workers.Executor(2).map(work, itertools.count(), None):
            if pid != os.getpid():
                print(pid, flush=True)
    """
    command, scratch = [sys.executable, "-c", textwrap.dedent(script)], {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | scratch) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children()
        for child in children if whole_job else []:  # as a batch system cancels it
            child.terminate()
        parent.kill()
        parent.communicate(timeout=60)  # it ends once no child has the pipe
    assert len(children) >= 2
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("task", "shared"),
    [(bytes(10**6), 1), (b"a", 10**6), (1, bytes(10**6))],
    ids=["task", "result", "shared"],
)
def test_a_full_temporary_folder_is_named(task, shared):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, limits[1]))
    try:
        with pytest.raises(InputError, match="Set TMPDIR"), Executor(2) as executor:
            list(executor.map(operator.mul, [task], shared, slow=True))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_dask_keeps_the_order_and_losing_its_scheduler_is_a_plain_error():
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "processes": False}
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "2s"}),
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster,
    ):
        executor = Executor(scheduler=cluster.scheduler_address)
        pairs = [("a", i) for i in range(100)]
        assert list(executor.map(lambda a, b: (a, b), pairs, {1: 2})) == [
            (p, {1: 2}) for p in pairs
        ]
        outcomes = executor.map(lambda task, pause: time.sleep(pause) or task, range(50), 0.2)
        assert next(outcomes) == 0
        cluster.sync(cluster.scheduler.close)
        with pytest.raises(InputError, match="scheduler is running"):
            list(outcomes)
