"""A kernel sees what other threads do, and loses nothing of theirs. Each wait would never end."""

import contextlib
import enum
import math
import mmap
import random
import signal
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import tilery
from tests.support.oracle import (
    as_if_alone,
    assert_same,
    compiled,
    lowered,
    options_of,
    remarks_of,
    thread_count,
)
from tilery import pipeline
from tilery.abi.signature import sig_of
from tilery.fallback.shared_places import SharedPlaces
from tilery.ir.printer import show
from tilery.options import Options
from tilery.remarks import Topic
from tilery.targets.cpu import named_cpu

pytestmark = pytest.mark.filterwarnings("error::tilery.FallbackWarning")

FOREVER = 1 << 60
State = enum.Enum("State", "RUN STOP")
STOP, LIMIT, ANSWER, MODE, RESULT, COUNT = False, FOREVER, 0, State.RUN, None, 0
control = SimpleNamespace(level=0.0)


@pytest.fixture(autouse=True)
def _fresh_globals():
    globals().update(STOP=False, LIMIT=FOREVER, ANSWER=0, MODE=State.RUN, RESULT=None, COUNT=0)
    control.level = 0.0


def setting(**values):
    return lambda: globals().update(values)


def interrupted(kernel, change, *args):
    """Runs a kernel whose last argument it sets once it has begun, and only then makes a change."""
    begun = np.zeros(1, np.int64)
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(kernel, *args, begun)
        while not begun[0] and not call.done():
            threading.Event().wait(0.002)
        change()
        return call.result()


def is_high():
    return control.level > 0.5


def by_flag(begun):
    begun[0] = 1
    while not STOP:
        pass
    return ANSWER


def by_bound(begun):
    begun[0] = n = 1
    while n < LIMIT:
        n += 1
    return 7


def by_helper_in_a_nest(begun):
    begun[0] = x = 1
    for _ in range(3):
        for i in range(FOREVER):
            x = (x * 7 + 1) % 1000003
            if i % 64 == 0 and is_high():
                break
    return ANSWER


def by_enum(begun):
    begun[0] = 1
    while MODE is State.RUN:
        pass
    return ANSWER


@pytest.mark.parametrize(
    ("function", "change"),
    [
        (by_flag, setting(ANSWER=7, STOP=1)),
        (by_bound, setting(LIMIT=0.0)),
        (by_helper_in_a_nest, lambda: (setting(ANSWER=7)(), setattr(control, "level", 1.0))),
        (by_enum, setting(ANSWER=7, MODE=State.STOP)),
    ],
)
def test_a_global_ends_a_loop(function, change):
    assert interrupted(compiled(function), change) == 7


def test_a_cell_an_element_and_an_item_end_loops():
    go = True

    def wait(flags, items, begun):
        begun[0] = 1
        while go:
            pass
        for k in range(1, len(flags) - 1):
            while flags[k] == 0:
                flags[3] += 1
        for _ in range(FOREVER):
            if items[-1]:
                return int(flags[0])

    def change():
        nonlocal go
        go = False
        threading.Event().wait(0.2)
        flags[:3] = 7, 1, 1
        items[1] = True

    flags, items = np.zeros(4, np.int8), [False, False]
    assert interrupted(compiled(wait), change, flags, items) == 7


def test_a_change_that_compiled_code_cannot_follow():
    def wait(begun):
        begun[0] = 1
        while RESULT is None:
            pass
        return RESULT

    with pytest.raises(tilery.UnsupportedValueError, match="'RESULT' has changed"):
        interrupted(compiled(wait), setting(RESULT=7))
    setting(RESULT=None)()
    assert interrupted(tilery.jit(wait), setting(RESULT=7)) == 7


def test_a_bound_that_changes_its_type():
    with pytest.raises(tilery.UnsupportedValueError, match="'LIMIT' has changed"):
        interrupted(compiled(by_bound), setting(LIMIT=0.5))
    setting(LIMIT=FOREVER)()
    assert interrupted(tilery.jit(by_bound), setting(LIMIT=0.5)) == 7


def test_counting_to_a_small_bound_saves_nothing():
    def relax(u):
        step = 0
        while step < LIMIT:
            u *= 0.5
            step += 1

    options = replace(options_of(), undo=True)
    remarks = pipeline.lower(relax, (sig_of(np.ones(9)),), options)[1]
    assert Topic.REPLAY not in {remark.topic for remark in remarks}


def test_an_array_that_a_flag_announces_is_not_stale():
    def first(begun):
        begun[0] = 1
        while not STOP:
            pass
        return RESULT[0]

    def add_up(job, begun):
        total = 0.0
        while total == 0:
            begun[0] = 1
            if not job.is_ready:
                continue
            total += job.data[0] + 1
            if total:
                break
        return total

    setting(RESULT=np.zeros(1))()
    assert interrupted(tilery.jit(first), setting(RESULT=np.ones(1), STOP=True)) == 1
    job = SimpleNamespace(is_ready=False, data=np.zeros(1))
    change = partial(vars(job).update, data=np.ones(1), is_ready=True)
    assert interrupted(tilery.jit(add_up), change, job) == 2


def test_a_signal_handler_ends_a_loop():
    kernel, begun = compiled(by_flag), np.zeros(1, np.int64)
    setting(STOP=True)()
    kernel(begun)
    setting(STOP=False)()
    previous = signal.signal(signal.SIGUSR1, lambda *_: setting(ANSWER=7, STOP=True)())
    try:
        threading.Timer(0.02, signal.raise_signal, [signal.SIGUSR1]).start()
        assert kernel(begun) == 7
    finally:
        signal.signal(signal.SIGUSR1, previous)


def test_ordinary_nests_wait_for_nothing():
    def escape(c, out):
        for i in range(len(c)):
            z, n = 0.0, 0
            while n < LIMIT and z * z < ANSWER:
                z, n = z * z + c[i], n + 1
            out[i] = n

    def search(a):
        for i in range(len(a)):
            if STOP or a[i] > control.level:
                return i

    for function, *args in [(escape, np.ones(9), np.ones(9, int)), (search, np.ones(9))]:
        assert "call load_" not in show(lowered(function, *args)[0])


def test_a_nest_within_a_wait_is_optimised():
    def cool(u):
        while not STOP:
            for i in range(len(u)):
                u[i] = u[i] * control.level

    done = {remark.topic for remark in remarks_of(cool, np.ones(9)) if remark.done}
    assert {Topic.VECTORISATION, Topic.THREADING} <= done


def test_places_end_the_loops_of_a_region():
    @tilery.jit
    def wait(job, table, flags, begun):
        n = 0
        while job.error is None and n < FOREVER:
            begun[0] = 1
            n += 1
        for _ in range(2):
            for _ in range(FOREVER):
                job.turns += 1
                if table["state"] == "done":
                    break
        while n < flags[0]:
            n += 1
        return job.error

    def change():
        job.error = KeyError()
        while job.turns < 2:  # It sees the loop's progress.
            threading.Event().wait(0.002)
        table["state"] = "done"
        threading.Event().wait(0.15)
        flags[0] = 0

    job, table, flags = SimpleNamespace(error=None, turns=0), {"state": "busy"}, [FOREVER]
    assert interrupted(wait, change, job, table, flags) is job.error
    # The whole function has waited in the first loop, and has then been undone.
    assert sum(bool(region.kernels) for region in wait.regions) == 2


def test_no_update_is_lost():
    total = 0

    def add(job, items, n):
        global COUNT
        nonlocal total
        for _ in range(n):
            job.n += 1
            COUNT += 1
            total += 1
            items[0] += 1

    job, items, kernel = SimpleNamespace(n=0), [0], tilery.jit(add)
    kernel(job, items, 0)
    calls = [(kernel, 5_000_000, 1)] * 2 + [(kernel, 100, 500), (add, 200_000, 1)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(len(calls)) as pool:
            for run, n, times in calls:
                pool.submit(
                    lambda run, n, times: [run(job, items, n) for _ in range(times)], run, n, times
                )
    finally:
        sys.setswitchinterval(interval)
    expected = sum(n * times for _, n, times in calls)
    assert (job.n, COUNT, total, items) == (expected, expected, expected, [expected])


def test_no_update_that_follows_array_statements_is_lost():
    @tilery.jit
    def work(job, a):
        b = np.sin(a) * a + 1
        job.calls += 1
        return b

    job, a = SimpleNamespace(calls=0), np.ones(100_000)
    work(job, a)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, [job] * 99, [a] * 99))
    assert job.calls == 100 and work.compiled_for


def test_an_undone_loop_takes_back_what_it_has_written_back():
    def grow(job, n):
        for i in range(n):
            job.n += 1
            if i == n - 2:
                print(end="")
            if i == n - 1:
                job.last = job.big * job.big

    jobs = [SimpleNamespace(n=0, big=1 << 40) for _ in range(2)]
    with pytest.warns(tilery.FallbackWarning):
        tilery.jit(grow)(jobs[0], 9)
    grow(jobs[1], 9)
    assert jobs[0] == jobs[1]


@pytest.mark.parametrize("fails", [False, True])
def test_an_undone_loop_keeps_the_updates_of_others(fails):
    def grow(job, items, a, n):
        global COUNT
        np.ma.zeros(0)  # This keeps the function from compiling whole.
        for i in range(n):
            job.n += 1
            items[0] = items[0] * 3 % 1009
            COUNT += 2
            a[i] += 1
            if i % 4 == 1:
                print(end="")
            if i == 7:
                job.last = job.big * job.big
            if job.stop:
                break
        return {"i": i}

    def run(function):
        global COUNT
        job, items, a = SimpleNamespace(n=0, big=1 << 40, stop=False), [1], np.zeros(12 - fails)
        COUNT = 0

        def meddle(text):
            job.n *= 10
            items[0] += 1

        with contextlib.redirect_stdout(SimpleNamespace(write=meddle)):
            try:
                result = function(job, items, a, 12)
            except IndexError:
                result = None
        return result, job, items, COUNT, a.tolist()

    kernel = tilery.jit(grow)
    assert run(kernel) == run(grow) and kernel.regions[0].kernels


def test_an_undone_loop_loses_no_update_of_another_thread():
    def grow(job, n, begun):
        begun[0] = 1
        for i in range(n):
            job.n += 1
            if i % 1000 == 0:
                print(end="")
            if i == n // 2:
                job.last = job.big * job.big

    def add():
        for _ in range(20):
            job.n += 1
            threading.Event().wait(0.001)

    job = SimpleNamespace(n=0, big=1 << 40)
    slow = SimpleNamespace(write=lambda text: threading.Event().wait(0.001))
    with contextlib.redirect_stdout(slow), warnings.catch_warnings(action="ignore"):
        interrupted(tilery.jit(grow), add, job, 50_000)
    assert job.n == 50_020


def test_random_numbers_are_neither_repeated_nor_skipped():
    def fill(a, begun):
        begun[0] = 1
        for i in range(len(a)):
            a[i] = random.random()

    def draw():
        for _ in range(5):
            mine.append(random.random())
            threading.Event().wait(0.001)

    a, mine = np.zeros(3_000_000), []
    random.seed(5)
    interrupted(compiled(fill), draw, a)
    stream = np.random.RandomState([5]).random_sample(len(a) + len(mine) + 1)
    assert np.array_equal(stream[~np.isin(stream, mine)], np.append(a, random.random()))


def test_an_undone_call_repeats_no_number_that_another_thread_has_drawn():
    def work(rng, out, big, flags):
        for i in range(out.shape[1]):
            out[:, i] = random.random(), rng.random()
        flags[0] = 1
        while not flags[1]:
            pass
        return big * big

    rng, out, flags = np.random.default_rng(0), np.zeros((2, 9)), np.zeros(2, np.int64)
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(kernel := tilery.jit(work), rng, out, 1 << 40, flags)
        while not flags[0] and not call.done():
            threading.Event().wait(0.002)
        drawn = [random.random(), rng.random()]
        flags[1] = 1
        assert call.result() == 1 << 80
    drawn += [*out.flat, *rng.random(20), *(random.random() for _ in range(20))]
    assert len(set(drawn)) == len(drawn) and kernel.compiled_for


def test_an_undone_call_loses_no_number_to_another_thread():
    def work(rng, n, big, begun):
        first, x = rng.random(), 0.0
        begun[0] = 1
        for _ in range(n):
            x = x * 0.5 + first
        return first, x, big * big

    kernel, rng, drawn = tilery.jit(work), np.random.default_rng(0), []
    kernel(np.random.default_rng(0), 1, 1 << 40, np.zeros(1, np.int64))
    first = interrupted(kernel, lambda: drawn.append(rng.random()), rng, 10**8, 1 << 40)[0]
    assert {first, *drawn, rng.random()} == set(np.random.default_rng(0).random(3))


def test_another_thread_can_draw_while_a_kernel_waits():
    def spin(generator, begun):
        begun[0] = 1
        while not STOP:
            generator.random()
        return ANSWER

    generator = np.random.default_rng(0)
    change = lambda: setting(ANSWER=generator.integers(7, 8).item(), STOP=True)()  # noqa: E731
    assert interrupted(compiled(spin), change, generator) == 7


def turn(job):
    while job.runs:
        job.turns += 1


def test_an_interrupt_within_a_flags_test_ends_the_call(monkeypatch):
    monkeypatch.setattr(SharedPlaces, "_latest", lambda *_: signal.raise_signal(signal.SIGINT))
    kernel, job = tilery.jit(turn), SimpleNamespace(runs=True, turns=0)
    with pytest.raises(KeyboardInterrupt):
        kernel(job)
    assert job.turns == 0 and kernel.regions[0].kernels


def test_a_flags_own_operator_runs_at_each_test():
    class Countdown(enum.Enum):
        ON = 0

        def __bool__(self):
            return job.turns < 3

    job = SimpleNamespace(runs=Countdown.ON, turns=0)
    with pytest.warns(tilery.FallbackWarning, match="operators of its own"):
        tilery.jit(turn)(job)
    assert job.turns == 3


def fills_its_label(labels, k, out, counts, found, narrow):
    out[0][labels == k] = k
    np.copyto(out[1], labels + 0.0, where=labels == k)
    for i in range(len(labels)):
        if labels[i] == k:
            counts[labels[i]] += 1
    for i in range(len(labels)):
        if labels[i] == k:
            found[0] = i
    out[0][out[0] == k] = k + 1
    for i in range(len(labels)):
        if labels[i] == k:
            found[1] += 1
    narrow[labels == k] = 3


@pytest.mark.skipif(sys.platform != "linux", reason="a private map need not follow its file")
def test_elements_that_a_loop_leaves_alone_are_not_rewritten(tmp_path):
    """Another thread may own them. A store makes a private map stop following its file."""
    path, labels = tmp_path / "shared", np.arange(1 << 16) % 4
    shared = np.memmap(path, np.int64, "w+", shape=(5, len(labels)))
    private = np.asarray(np.memmap(path, np.int64, "c", shape=shared.shape))
    arguments = (
        private[:2].view(float),
        private[2, :4],
        private[3],
        private[4].view(np.uint8)[: len(labels)],
    )
    with thread_count(2):
        compiled(fills_its_label)(labels, 7, *arguments)
    shared[:] = 1
    assert private.all()
    assert_same(fills_its_label, labels, 2, *(x.copy() for x in arguments), threads=2)


def relax(d, a, b):
    for i in range(len(a)):
        for j in range(len(a)):
            for k in range(len(a)):
                if a[i, k] + b[k, j] < d[i, j]:
                    d[i, j] = a[i, k] + b[k, j]


def roots_of_a_label(a, labels):
    for i in range(len(a)):
        if labels[i]:
            a[i] = math.sqrt(a[i] - 1.0)


def roots_of_even_rows(a):
    for i in range(0, len(a), 2):
        for j in range(a.shape[1]):
            a[i, j] = math.sqrt(a[i, j] - 1.0)


def roots_of_a_triangle(a):
    for i in range(len(a)):
        for j in range(i + 1):
            a[i, j] = math.sqrt(a[i, j] - 1.0)


def doubles_a_label(a, labels, n):
    for i in range(len(a)):
        if labels[i]:
            a[i] *= 2
    return n * n


@pytest.mark.skipif(sys.platform != "linux", reason="a private map need not follow its file")
def test_elements_that_were_not_written_are_not_put_back(tmp_path):
    side = 2 * mmap.PAGESIZE // 8
    row, column = np.indices((side, side))
    labels = (row % 2 == 0).ravel()
    ones = np.ones((64, 64))

    def untouched(kernel, call, failing=()):
        """Return which elements still follow the file after the call."""
        shared = np.memmap(tmp_path / kernel.__name__, float, "w+", shape=(side, side))
        shared[:] = 2.0
        if failing:
            shared[failing] = 0.0
        private = np.asarray(np.memmap(shared.filename, float, "c", shape=shared.shape))
        with thread_count(2), pytest.raises(ValueError) if failing else contextlib.nullcontext():
            call(kernel, private)
        shared[:] = 7.0
        return private == 7.0

    def hidden(a):
        return np.asarray(SimpleNamespace(__array_interface__=a.__array_interface__))

    def keeps_other_labels(disguise):
        kernel = compiled(roots_of_a_label)
        return untouched(kernel, lambda f, a: f(disguise(a).ravel(), labels), last)[1::2].all()

    last = -2, 0
    assert untouched(compiled(relax), lambda f, a: f(a[:64, :64], ones, ones)).all()
    assert untouched(compiled(roots_of_even_rows), lambda f, a: f(a), last)[1::2].all()
    triangle = untouched(compiled(roots_of_a_triangle), lambda f, a: f(a), last)
    assert triangle[column > row + side // 2].all()
    with as_if_alone():  # A whole block is put back, unless the array is seen to be a map.
        assert keeps_other_labels(np.asarray) and not keeps_other_labels(hidden)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(int)
            assert keeps_other_labels(hidden)
    doubles = tilery.jit(doubles_a_label)
    assert untouched(doubles, lambda f, a: f(a[:16].ravel(), labels, 1 << 40))[1::2].all()


def test_narrow_elements_are_blended_only_by_a_call_that_is_alone():
    def fill(a, mask):
        a[mask] = 7

    kinds = sig_of(np.zeros(9, np.uint8)), sig_of(np.zeros(9, bool))
    program, _ = pipeline.lower(fill, kinds, Options(named_cpu("haswell")))
    assert "if is_alone" in show(program)
