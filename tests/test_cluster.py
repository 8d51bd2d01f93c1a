"""A real scheduler, and worker processes, on loopback."""

import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import mdm, refused

from mdmcorpus import open_corpus
from mdmcorpus.pipeline.pools import LocalPool
from mdmcorpus.store.tables import TABLES

pytestmark = pytest.mark.slow


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def workers():
    def start(role, *options):
        common = ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", "scheduler.json"]
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *common, *options]
        return subprocess.Popen(command, stderr=subprocess.DEVNULL)

    processes = [start("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")]
    processes += [start("worker", "--nthreads", "1", "--no-nanny", "--local-directory", "dask") for _ in range(2)]
    wait_for(Path("scheduler.json").exists)
    yield processes[1:]
    for process in processes:
        process.kill()
        process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_tables_of_a_local_run(demo, labelled, workers):
    shutil.copytree(demo / "raw/demo", "twin")
    arguments = "run", demo / "raw/demo", "twin", "--rig", demo / "rig", "--scheduler", "scheduler.json"
    with ThreadPoolExecutor() as threads:
        running = threads.submit(mdm, *arguments)
        wait_for(lambda: running.done() or any(Path("corpus").glob("sessions/*/cap.scratch*/cap_pose*")))
        assert not running.done(), running.result()
        workers[0].kill()
    running.result()
    for session in open_corpus().values():
        for name in TABLES.keys() - {"files"}:
            assert session.table(name).equals(labelled.table(name)), (session, name)
    assert mdm("validate") == "No problems found.\n"


def test_an_address_without_a_scheduler_is_refused():
    assert "no Dask scheduler answers" in refused("run", "s", "--scheduler", "nonsense://")


def test_steps_and_their_parts_fill_the_local_threads_and_no_more():
    together, threads = threading.Barrier(3, timeout=20), set()

    def part(number):
        threads.add(threading.get_ident())
        together.wait()
        return number

    with LocalPool(3) as pool:
        assert pool.run(lambda own: list(own.map(part, range(12)))) == list(range(12))
    assert len(threads) == 3
