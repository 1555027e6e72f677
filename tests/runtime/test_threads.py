"""The thread pool, driven by hand-built parallel loops."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.handmade import function_over, run_over
from tests.support.oracle import run_ir, thread_count
from tilery.ir import statements as s
from tilery.ir.build import FALSE, add, block, cast, const, mul, ne
from tilery.ir.expressions import Buffer, Load, ThreadCount, Var
from tilery.ir.types import FLOAT64, INDEX
from tilery.runtime.threads import default_thread_count

i, j = Var("i"), Var("j")
THREADS = pytest.mark.parametrize("threads", [1, 2, 5, 64])
TABLE = np.zeros((200, 50), np.int64)


def parallel(var, stop, *body, start=0, **fields):
    return s.For(var, const(start), const(stop), block(*body), kind=s.LoopKind.PARALLEL, **fields)


def count_visits(table):
    """Nested parallel loops, with a scratch row and a cell from outside."""
    one, row = Buffer("one", INDEX), Buffer("row", INDEX, 1)
    yield s.Allocate(one)
    yield s.Store(one, (), const(1))
    yield parallel(
        i,
        199,
        s.Allocate(row, (add(i, 50),), zeroed=True),
        parallel(j, 50, s.Store(row, (j,), add(Load(row, (j,)), Load(one)))),
        parallel(j, 50, s.Store(table, (i, j), add(Load(table, (i, j)), Load(row, (j,))))),
        start=1,
        step=3,
    )


COUNT_VISITS = function_over(count_visits, TABLE)


def visits_each_once(calls=1):
    table = TABLE.copy()
    for _ in range(calls):
        run_ir(COUNT_VISITS, table)
    expected = TABLE.copy()
    expected[1:199:3] = calls
    return np.array_equal(table, expected)


@THREADS
def test_every_iteration_runs_once(threads):
    with thread_count(threads):
        assert visits_each_once(calls=300)


@pytest.mark.parametrize("threads", [2, 5, 64])
def test_all_threads_take_part(threads):
    barrier = threading.Barrier(threads, timeout=60)
    run_over(lambda: [parallel(i, threads, s.HostCall(barrier.wait, (), ()))], threads=threads)
    assert not barrier.broken


def test_a_loop_with_too_little_work_stays_on_the_calling_thread():
    seen, count = set(), np.zeros(1)
    note = s.HostCall(lambda: seen.add(threading.get_ident()), (), ())

    def build(count):
        yield parallel(i, 2000, note, threaded_if=FALSE)
        yield s.Store(count, (const(0),), cast(ThreadCount(), FLOAT64))

    run_over(build, count, threads=5)
    assert seen == {threading.get_ident()} and count[0] == 5


@THREADS
def test_a_failure_stops_the_other_threads(threads):
    """They would never end by themselves."""
    check = s.Check(ne(mul(i, 2), 0), ValueError, "iteration {}", (i,))
    with pytest.raises(ValueError, match="iteration 0"):
        run_over(lambda: [parallel(i, 1 << 60, check, s.While(block()))], threads=threads)
    assert visits_each_once()


def test_calls_from_many_python_threads():
    with thread_count(3), ThreadPoolExecutor(4) as callers:
        assert all(callers.map(visits_each_once, [200] * 4))


def test_a_kernel_can_be_called_from_inside_a_parallel_loop():
    results = []
    call = s.HostCall(lambda: results.append(visits_each_once()), (), ())
    run_over(lambda: [parallel(i, 8, call)], threads=3)
    assert results == [True] * 8


def test_a_kernel_releases_the_gil():
    """It waits for a flag that only another Python thread can set."""
    flags, done = np.zeros(2, np.int64), s.Label("done")

    def build(flags):
        # Allocating keeps LLVM from assuming that the flag stays as it is.
        again = s.Allocate(Buffer("scratch", INDEX, 1), (const(1000),))
        leave = s.If(ne(Load(flags, (const(1),)), 0), block(s.Exit(done)))
        wait = s.While(block(s.Store(flags, (const(0),), const(1)), again, leave))
        yield s.Labelled(done, block(wait))

    with ThreadPoolExecutor(1) as other:
        call = other.submit(run_over, build, flags)
        while not flags[0] and not call.done():
            os.sched_yield()
        flags[1] = 1
        assert call.result() is None


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_child_of_a_fork_gets_a_pool_of_its_own():
    with thread_count(3):
        assert visits_each_once()
        if not (child := os.fork()):
            try:
                signal.alarm(60)
                os._exit(0 if visits_each_once(50) and threading.active_count() == 3 else 1)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
        assert visits_each_once()


@pytest.mark.parametrize(
    "text", ["0", "-1", "two", "1.5", "1025", "9" * 5000, "²"], ids=lambda t: t[:5]
)
def test_a_bad_thread_count_is_refused(text, monkeypatch):
    monkeypatch.setenv("TILERY_NUM_THREADS", text)
    with pytest.raises(ValueError, match=r"TILERY_NUM_THREADS=.* from 1 to 1024"):
        default_thread_count()


def test_the_thread_count_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv("TILERY_NUM_THREADS", " 5\r")
    assert default_thread_count() == 5
    monkeypatch.setenv("TILERY_NUM_THREADS", "")
    assert 1 <= default_thread_count() <= os.cpu_count()
