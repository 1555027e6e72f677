"""Living in the user's process: signals, other pools, other processes, and the exit."""

import math
import os
import signal
import time

import numpy as np
import pytest
import threadpoolctl

import tilery
from tests.support.oracle import compiled, thread_count
from tests.support.scripts import run_script
from tilery.runtime.cores import cgroup_quotas, usable_cores
from tilery.runtime.threads import limits


def spins(a, n):
    while n > 1:
        a[0] += 1.0


def counts(a, n):
    x = 0.5
    for _ in range(n):
        x = 3.9 * x * (1.0 - x)
    return x


def sweeps(a, n):
    for _ in range(n):
        for i in range(len(a)):
            a[i] = math.sqrt(a[i] + 1.0)


def spins_in_one_task(a, n):
    for i in range(len(a)):
        x = 0.0
        while n > 1 and i == len(a) - 1 and x >= 0.0:
            x += 1.0
        a[i] = x


def branches(a, n):
    return 1 if n < 2 else max(branches(a, n // 2), branches(a, n // 3), branches(a, n // 2 - 1))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("function", [spins, counts, sweeps, spins_in_one_task, branches])
def test_an_interrupt_stops_an_endless_kernel(function, threads):
    kernel, a = compiled(function, thread_threshold=1), np.zeros(5000)
    expected = kernel(a, 1)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with thread_count(threads), pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            kernel(a, 2**62)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert kernel(a, 1) == expected


def test_a_handler_that_returns_lets_the_kernel_go_on():
    seen = []
    before = signal.signal(signal.SIGALRM, lambda *_: seen.append(compiled(counts)(None, 1)))
    try:
        expected = compiled(counts)(None, 10**8)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        assert compiled(counts)(None, 10**8) == expected
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert seen == [counts(None, 1)]


def test_an_idle_pool_goes_to_sleep():
    with thread_count(4):
        compiled(sweeps, thread_threshold=1)(np.zeros(5000), 1)
    for _ in range(200):
        start = time.process_time()
        time.sleep(0.05)
        if time.process_time() - start < 0.002:
            return
    pytest.fail("the process never stops using the CPU")


def test_threadpoolctl_limits_the_pool():
    tilery.njit(counts)
    with threadpoolctl.threadpool_limits(1):
        assert tilery.get_num_threads() == 1
    assert tilery.get_num_threads() == limits().most
    assert "tilery" in [pool["user_api"] for pool in threadpoolctl.threadpool_info()]


V2 = "/ /sys/fs/cgroup rw - cgroup2 cgroup2 rw"
V1 = "/ /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct"
IN_DOCKER = r"/docker/x /sys/fs/cgroup/my\040cpu ro - cgroup cgroup rw,cpuacct,cpu"


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("group", "mount", "files", "quotas"),
    [
        ("0::/a/b", V2, {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, [3]),
        ("0::/", V2, {"cpu.max": "50000 100000"}, [1]),
        ("3:cpuacct,cpu:/x", V1, version_1("cpu,cpuacct/x", "200000"), [2]),
        ("3:cpu,cpuacct:/x", V1, version_1("cpu,cpuacct", "200000"), [2]),
        ("3:cpuacct,cpu:/docker/x/y", IN_DOCKER, version_1("my cpu/y", "300000"), [3]),
        ("3:cpu,cpuacct:/", V1, version_1("cpu,cpuacct", "-1"), []),
        ("3:cpuset:/", V1, version_1("cpu,cpuacct", "200000"), []),
    ],
)
def test_cgroup_quotas(tmp_path, group, mount, files, quotas):
    assert list(cgroup_quotas(tmp_path)) == []
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    mounts = f"20 1 0:5 / /proc rw - proc proc rw\n30 20 0:26 {mount}"
    for name, text in {"proc/self/cgroup": group, "proc/self/mountinfo": mounts, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(cgroup_quotas(tmp_path)) == quotas


def test_a_limit_of_threadpoolctl_may_come_before_any_decorator(tmp_path):
    source = """
        import threadpoolctl

        with threadpoolctl.threadpool_limits(1):
            print(tilery.get_num_threads())
        print(tilery.get_num_threads())
    """
    assert run_script(tmp_path, source, TILERY_NUM_THREADS="3").stdout.split() == ["1", "3"]


def test_affinity_limits_the_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {3}, raising=False)
    assert usable_cores() == 1


def test_fork_spawn_racing_compilations_and_exit(tmp_path):
    source = """
        import multiprocessing, warnings
        from concurrent.futures import ThreadPoolExecutor

        @tilery.njit
        def squares(n):
            a = np.empty(n)
            for i in range(n):
                a[i] = i * i
            return a[n - 1]

        @tilery.njit
        def forever(a):
            while True:
                a[0] += 1

        def in_a_process(method):
            with multiprocessing.get_context(method).Pool(1) as pool:
                return pool.apply(squares, [10**6])

        if __name__ == "__main__":
            warnings.simplefilter("ignore", DeprecationWarning)
            results = [in_a_process("fork")]
            with ThreadPoolExecutor(4) as threads:
                results += threads.map(squares, [10**6, np.int64(10**6)] * 4)
            results += map(in_a_process, ["fork", "spawn"])
            print(set(map(float, results)), len(squares._entries))
            running = np.zeros(1)
            threading.Thread(target=forever, args=[running], daemon=True).start()
            while not running[0]:
                os.sched_yield()
    """
    done = run_script(tmp_path, source, TILERY_NUM_THREADS=3)
    assert (done.stdout, done.stderr) == (f"{{{999_999.0**2}}} 2\n", "")
