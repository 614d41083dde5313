import os
import signal
import socket
import subprocess
import sys
import time
from functools import partial

import loky
import psutil
import pytest

from benchmarks.loopback_cluster import start_loopback_cluster
from sobervoice.errors import AudioError, SobervoiceError
from sobervoice.parallel import ComputeConfig, cluster, map_ordered

ITEMS = range(150)

unix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs Unix signals")


def define_tasks():
    """Define the tasks locally, so that they are pickled by value: workers cannot import this file."""

    def compute_square(item):
        return item**2, os.getpid()

    def compute_square_slowly(item):
        time.sleep(0.01)  # Long enough for a cluster to use every worker, and to lose one during the map.
        return compute_square(item)

    def fail_at_90(item):
        if item == 90:
            raise AudioError("90.wav: not audio")
        return compute_square(item)

    def kill_if_worker(parent_pid, item):
        if os.getpid() != parent_pid:
            os.kill(os.getpid(), signal.SIGKILL)
        return compute_square(item)

    return compute_square, compute_square_slowly, fail_at_90, kill_if_worker


compute_square, compute_square_slowly, fail_at_90, kill_if_worker = define_tasks()


def run_map(function, items=ITEMS, **options):
    return list(map_ordered(function, items, ComputeConfig(**options), "Testing"))


def assert_squares(results, process_count):
    assert [value for value, _ in results] == [item**2 for item in ITEMS]
    assert len({pid for _, pid in results}) == process_count


@pytest.mark.parametrize("jobs", [1, 2])
def test_results_keep_their_order(jobs):
    assert_squares(run_map(compute_square, jobs=jobs), process_count=jobs)


def test_a_small_job_starts_no_process_but_uses_one_that_is_running():
    loky.get_reusable_executor().shutdown()
    assert {pid for _, pid in run_map(compute_square, range(3), jobs=2)} == {os.getpid()}
    run_map(compute_square, jobs=2)
    assert len({pid for _, pid in run_map(compute_square, range(3), jobs=2)}) == 2


def test_workers_use_a_changed_cache_directory(monkeypatch, tmp_path):
    run_map(compute_square, jobs=2)
    monkeypatch.setenv("SOBERVOICE_CACHE", str(tmp_path))
    assert set(run_map(os.getenv, ["SOBERVOICE_CACHE"] * 100, jobs=2)) == {str(tmp_path)}


def test_an_error_keeps_its_type():
    with pytest.raises(AudioError, match=r"90\.wav"):
        run_map(fail_at_90, jobs=2)


@unix_only
def test_a_killed_worker_is_a_clear_error_and_the_next_map_works():
    with pytest.raises(SobervoiceError, match="worker process died"):
        run_map(partial(kill_if_worker, os.getpid()), jobs=2)
    assert_squares(run_map(compute_square, jobs=2), process_count=2)


@unix_only
def test_ctrl_c_reaches_no_worker():
    def get_pid_and_sigint_mask(_):
        return os.getpid(), signal.SIGINT in signal.pthread_sigmask(signal.SIG_BLOCK, [])

    is_blocked_by_pid = dict(run_map(get_pid_and_sigint_mask, jobs=2))
    assert not is_blocked_by_pid.pop(os.getpid())
    assert list(is_blocked_by_pid.values()) == [True]


PARTIAL_SEND_SCRIPT = """
import os, time
from multiprocessing.connection import Connection
from sobervoice.parallel import ComputeConfig, map_ordered

def send_half(connection, data):
    os.write(connection.fileno(), bytes(data[: len(data) // 2]))
    os._exit(9)

def run_task(item, parent_pid=os.getpid()):
    time.sleep(0.005)
    if os.getpid() != parent_pid and item == 0:
        Connection._send = send_half
    return bytes(1000)

list(map_ordered(run_task, range(100), ComputeConfig(jobs=3), ""))
"""


@unix_only
def test_a_worker_that_dies_while_sending_its_result_is_a_clear_error():
    process = subprocess.run([sys.executable, "-c", PARTIAL_SEND_SCRIPT], capture_output=True, text=True, timeout=40)
    assert "SobervoiceError: A worker process died" in process.stderr


@pytest.mark.parametrize(
    "invalid_options", [{"device": "banana"}, {"device": 0}, {"jobs": "2"}, {"jobs": 1.5}, {"cluster": 1}]
)
def test_an_invalid_compute_config_is_rejected(invalid_options):
    with pytest.raises(SobervoiceError, match=next(iter(invalid_options))):
        ComputeConfig(**invalid_options)


LONG_MAP_SCRIPT = """
import signal, sys, time
from sobervoice.parallel import ComputeConfig, map_ordered
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits SIG_IGN.
try:
    for index, _ in enumerate(map_ordered(time.sleep, [0.02] * 10_000, ComputeConfig(jobs=3), "")):
        if index == 0:
            print("running", flush=True)
except KeyboardInterrupt:
    sys.exit(130)
"""


@unix_only
@pytest.mark.parametrize("delay_s", [0, 1])
def test_ctrl_c_stops_every_process_without_a_traceback(delay_s):
    with subprocess.Popen(
        [sys.executable, "-c", LONG_MAP_SCRIPT], stdout=subprocess.PIPE, stderr=subprocess.PIPE, process_group=0
    ) as process:
        process.stdout.readline()
        time.sleep(delay_s)
        children = psutil.Process(process.pid).children()
        os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
        output, errors = process.communicate(timeout=60)  # The pipes close only when every process has exited.
    assert children
    assert (process.returncode, output, errors) == (130, b"", b"")


@unix_only
def test_workers_exit_when_the_command_is_killed():
    with subprocess.Popen([sys.executable, "-c", LONG_MAP_SCRIPT], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        workers = [child for child in psutil.Process(process.pid).children() if "LokyProcess" in str(child.cmdline())]
        process.kill()
        process.communicate(timeout=45)  # The pipe closes only when every process has exited.
    assert workers


def test_a_cluster_gives_the_same_results_through_errors_and_a_lost_worker(tmp_path, monkeypatch):
    with start_loopback_cluster(tmp_path) as local_cluster:
        compute = ComputeConfig(cluster=local_cluster.address)
        assert_squares(run_map(compute_square_slowly, cluster=local_cluster.address), process_count=2)
        assert run_map(compute_square, [], cluster=local_cluster.address) == []
        with pytest.raises(AudioError, match=r"90\.wav"):
            run_map(fail_at_90, cluster=local_cluster.address)

        results = map_ordered(compute_square_slowly, ITEMS, compute, "Testing")
        first_results = [next(results) for _ in range(20)]
        local_cluster.workers[0].kill()
        assert_squares([*first_results, *results], process_count=2)

        monkeypatch.setattr(cluster, "_NO_WORKER_TIMEOUT_S", 0.2)
        results = map_ordered(compute_square_slowly, ITEMS, compute, "Testing")
        next(results)
        local_cluster.workers[1].kill()
        with pytest.raises(SobervoiceError, match="no worker"):
            list(results)


def test_a_lost_scheduler_is_a_clear_error(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_TIMEOUT_S", 5)
    with start_loopback_cluster(tmp_path, worker_count=1) as local_cluster:
        results = map_ordered(compute_square_slowly, ITEMS, ComputeConfig(cluster=local_cluster.address), "Testing")
        next(results)
        local_cluster.scheduler.kill()
        with pytest.raises(SobervoiceError, match="Lost the Dask scheduler"):
            list(results)


def test_no_scheduler_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_TIMEOUT_S", 0.3)
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        with pytest.raises(SobervoiceError, match="No Dask scheduler answers"):
            run_map(compute_square, cluster=f"127.0.0.1:{unlistening.getsockname()[1]}")
