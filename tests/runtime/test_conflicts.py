"""Python code that runs during a call loses no update, and sees no stale object."""

import contextlib
import logging
import os
import random
import signal
import subprocess
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import tilery
import tilery.numba
from tests.runtime.test_other_threads import interrupted
from tests.support.oracle import compiled

TOTAL = 0


class Job:
    def __init__(self):
        self.n, self.stop = 0, False


class Gate:
    """A file that lets another thread act during its first write."""

    def __init__(self):
        self.writes, self.opened, self.closed = 0, threading.Event(), threading.Event()

    def write(self, text):
        self.writes += 1
        self.opened.set()
        self.closed.wait()


def count_aloud(job, a, ending):
    for i in range(len(a)):
        job.n += 1
        a[i] += 1
        print(i)
    if ending == 1:
        a[0] += 1
        a[len(a)] = 0
    if ending == 2:
        a[0] += 1
        raise KeyError(job.n > 0)


@pytest.mark.parametrize("decorator", [tilery.njit, tilery.jit])
def test_a_call_that_prints_loses_no_update_however_it_ends(decorator):
    kernel = decorator(count_aloud)
    for ending, error in enumerate([type(None), IndexError, KeyError]):
        job, a, gate = Job(), np.zeros(3), Gate()
        with ThreadPoolExecutor(1) as pool, contextlib.redirect_stdout(gate):
            call = pool.submit(kernel, job, a, ending)
            gate.opened.wait()
            assert job.n == 0  # The call is compiled.
            job.n += 100
            gate.closed.set()
            assert type(call.exception()) is error
        assert (job.n, a.tolist(), gate.writes) == (103, [1 + bool(ending), 1, 1], 6)


def test_a_call_that_waits_loses_no_update():
    def wait(job, begun):
        job.n += 1
        begun[0] = 1
        while not job.stop:
            pass

    def change():
        job.n += 100
        job.stop = True

    job = Job()
    interrupted(compiled(wait), change, job)
    assert job.n == 101


def test_a_signal_handlers_update_is_not_lost():
    def spin(job, settings):
        job.n += 1
        x = 0.0
        for _ in range(settings[0]):
            x = x * 0.5 + 1
        return x

    def handle(*_):
        job.n += 100
        settings[0] = 1

    job, settings, kernel = Job(), np.ones(1, int), compiled(spin)
    kernel(Job(), settings)
    settings[0] = 10**8
    previous = signal.signal(signal.SIGUSR1, handle)
    try:
        (timer := threading.Timer(0.01, signal.raise_signal, [signal.SIGUSR1])).start()
        kernel(job, settings)
        timer.join()
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert job.n == 101


def test_a_call_that_draws_or_makes_zeros_lets_no_thread_in():
    def work(job, a, rng):
        job.n += 1
        for i in range(len(a)):
            a[i] += rng.random()
        return np.zeros(5000)

    job, kernel, a = Job(), compiled(work), np.zeros((3, 9))
    with ThreadPoolExecutor(3) as pool:
        run = lambda k: [kernel(job, a[k], np.random.default_rng()).any() for _ in range(300)]  # noqa: E731
        assert not np.any(list(pool.map(run, range(3))))
    assert job.n == 900


def test_a_file_or_a_handler_that_reads_an_object_sees_it_up_to_date():
    logger = logging.getLogger("onlooker")

    def report(job):
        global TOTAL
        for _ in range(2):
            job.n += 1
            TOTAL += 2
            logger.warning("step")
            print(end="")

    class Handler(logging.Handler):
        def emit(self, record):
            seen.append(job.n)

    kernel, seen, job = compiled(report), [], Job()
    logger.addHandler(handler := Handler())
    kernel(job)
    logger.removeHandler(handler)
    totals, first = [], TOTAL
    with contextlib.redirect_stdout(SimpleNamespace(write=lambda _: totals.append(TOTAL - first))):
        kernel(job)
    assert (seen, totals, job.n) == ([1, 2], [2, 4], 4)


@pytest.mark.filterwarnings("error::tilery.FallbackWarning")
def test_an_undone_loop_that_repeats_its_values_keeps_a_later_update():
    def toggle(job, n):
        np.ma.zeros(0)  # This keeps the function from compiling whole.
        for i in range(n):
            if i < 6:
                job.state = i % 2
            if i == 7:
                print(end="")
            if i == 8:
                job.last = job.big * job.big

    kernel, job = tilery.jit(toggle), SimpleNamespace(state=0, big=1 << 40, last=0)
    with contextlib.redirect_stdout(SimpleNamespace(write=lambda _: setattr(job, "state", 7))):
        kernel(job, 10)
    assert (job.state, job.last) == (7, 1 << 80) and kernel.regions[0].kernels


def test_an_undone_call_passes_over_no_number_of_random():
    def work(n, big, begun):
        first, x = random.random(), 0.0
        begun[0] = 1
        for _ in range(n[0]):
            x = x * 0.5 + first
        return first, x, big * big

    def draw():
        drawn.append(random.random())
        n[0] = 1

    kernel, n, drawn = tilery.jit(work), np.ones(1, int), []
    kernel(n, 1, np.zeros(1, np.int64))
    n[0] = 3 * 10**7
    random.seed(5)
    first = interrupted(kernel, draw, n, 1 << 40)[0]
    assert {first, *drawn, random.random()} == set(np.random.RandomState([5]).random_sample(3))


def test_attributes_are_added_in_the_order_of_their_assignments():
    def prepare(job):
        if not hasattr(job, "ready"):
            job.table = 1
            job.ready = True

    compiled(prepare)(job := Job())
    assert list(vars(job)) == ["n", "stop", "table", "ready"]


def rarely_interpreted(i):
    if i == 2_900_000:
        np.ma.zeros(0)


@pytest.mark.filterwarnings("ignore::tilery.FallbackWarning")
def test_a_loop_that_goes_on_after_a_rare_branch_passes_over_no_number():
    def fill(a, begun):
        for i in range(len(a)):
            a[i] = random.random()
            begun[0] = 1
            rarely_interpreted(i)

    def draw():
        for _ in range(10):
            drawn.append(random.random())
            threading.Event().wait(0.001)

    kernel, a, drawn = tilery.jit(fill), np.zeros(3_000_000), []
    kernel(a, np.zeros(1, np.int64))
    random.seed(5)
    interrupted(kernel, draw, a)
    stream = np.random.RandomState([5]).random_sample(len(a) + len(drawn) + 1)
    assert np.array_equal(stream[~np.isin(stream, drawn)], np.append(a, random.random()))
    assert any(region.kernels for region in kernel.regions)


def test_attributes_are_added_in_the_order_of_the_path_that_is_taken():
    def prepare(job, steps):
        for step in steps:
            if step == 0:
                job.a = 1
            elif step == 1:
                job.b = 2.0
            elif step == 2:
                job.c = "c"
            else:
                del job.a
        return job

    kernel = compiled(prepare)
    for steps in [0, 1, 2], [2, 1, 2, 0], [1, 0], [0, 2, 3, 0], [2]:
        found, wanted = (vars(f(Job(), np.array(steps))) for f in (kernel, prepare))
        assert list(found.items()) == list(wanted.items())


@pytest.mark.parametrize("action", ["always", "default"])
def test_a_call_that_warns_loses_no_update_and_warns_once(action):
    def complain(job, a):
        for i in range(2):
            job.n += 1
            a[i] += 1
            warnings.warn("shown", stacklevel=1)
            warnings.warn("hidden", stacklevel=1)

    def show(message, *_):
        job.n += 0 if shown else 100
        shown.append(str(message))

    kernel, job, a, shown = compiled(complain), Job(), np.zeros(2), []
    with warnings.catch_warnings():
        warnings.simplefilter(action)
        warnings.filterwarnings("ignore", "hidden")
        warnings.showwarning = show
        kernel(job, a)
        warnings.warn("later", stacklevel=1)
    assert (job.n, a.tolist()) == (102, [1, 1])
    assert shown == ["shown"] * (2 if action == "always" else 1) + ["later"]


def churn(counts, a, n):
    counts[0] += 1
    for _ in range(n):
        a[0] = a[0] * 0.5 + 1


def with_alarm(handler, kernel, *args):
    previous = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
    try:
        kernel(*args)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


@pytest.mark.parametrize("is_typed", [False, True])
def test_a_handler_waits_for_a_call_that_cannot_be_undone(is_typed):
    def add(*_):
        counts[0] += 100

    counts = tilery.numba.typed.List([0]) if is_typed else [0]
    kernel, a = tilery.numba.njit(churn) if is_typed else compiled(churn), np.zeros(1)
    kernel(counts, a, 0)
    with_alarm(add, kernel, counts, a, 10**8)
    assert (counts[0], a[0]) == (102, 2)


def test_a_handler_of_a_global_waits_too():
    def work(a, n):
        global TOTAL
        TOTAL += 1
        for _ in range(n):
            a[0] = a[0] * 0.5 + 1

    def add(*_):
        global TOTAL
        TOTAL += 100

    kernel, first = compiled(work), TOTAL
    kernel(np.zeros(1), 0)
    with_alarm(add, kernel, np.zeros(1), 10**8)
    assert TOTAL - first == 102


def test_a_timeout_and_ctrl_c_still_end_such_a_call():
    def time_out(*_):
        raise TimeoutError(len(counts))

    kernel, counts = compiled(churn), [0]
    kernel(counts, np.zeros(1), 0)
    with pytest.raises(TimeoutError):
        with_alarm(time_out, kernel, counts, np.zeros(1), 10**15)
    previous = signal.signal(signal.SIGUSR1, lambda *_: counts.clear())
    try:
        command = ["sh", "-c", f"sleep 0.3; kill -INT {os.getpid()}"]
        with subprocess.Popen(command), pytest.raises(KeyboardInterrupt):
            kernel(counts, np.zeros(1), 10**15)
    finally:
        signal.signal(signal.SIGUSR1, previous)
