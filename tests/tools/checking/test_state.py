"""A check sees all that a call changes, and changes nothing itself."""

import mmap
import os
import random
import re
import sys
import threading
import time
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest
from numpy import empty_like

import tilery
from tests.support.planted import plant
from tilery.reduce.kernel.case import warm_up
from tilery.tools.cli import main

ONES = np.ones(64)
GRID = np.zeros(3)
TABLE = {"out": np.zeros(64)}
HISTORY = []
LATEST = None
STATE = SimpleNamespace(calls=0, source=np.random.RandomState(0))


@pytest.fixture(autouse=True)
def _warm():
    warm_up()


def jit(function):
    return tilery.jit(function, cache=False)


@tilery.njit(cache=False)
def tripled(a):
    return a * 3.0


HELPERS = {"tripled": tripled}


def assigns():
    global LATEST
    LATEST = tripled(ONES)


def appends():
    HISTORY.append(tripled(ONES))


def fills():
    TABLE["out"][:] = tripled(ONES)


def prints():
    print("first:", tripled(ONES)[0])


class Log:
    values = []  # noqa: RUF012

    def keep(self, value):
        global LATEST
        LATEST = value


LOG = Log()


def appends_to_a_class():
    LOG.values.append(tripled(ONES))


def calls_a_method():
    np.ma.zeros(0)  # This keeps the function from compiling whole.
    LOG.keep({(float(tripled(ONES)[0]), 1)})


def returns_a_time_too():
    return [float(tripled(ONES)[0]), time.time()]


def prints_a_time_too():
    sys.stdout.reconfigure(line_buffering=True)
    print(tripled(ONES)[0], time.time())


def looks_up():
    return HELPERS["tripled"](ONES)


@pytest.mark.parametrize(
    ("function", "told"),
    [
        (assigns, "LATEST[0] is 4.0, not 3.0"),
        (appends, "HISTORY[0][0] is 4.0, not 3.0"),
        (fills, "TABLE['out'][0] is 4.0, not 3.0"),
        (prints, "it prints 4.0 where Python prints 3.0"),
        (appends_to_a_class, "Log.values[0][0] is 4.0, not 3.0"),
        (calls_a_method, "LATEST[0][0] is 4.0, not 3.0"),
        (returns_a_time_too, "the result[0] is 4.0, not 3.0"),
        (prints_a_time_too, "it prints 4.0 where Python prints 3.0"),
        (looks_up, "the result[0] is 4.0, not 3.0"),
    ],
)
def test_a_wrong_value_is_seen_wherever_it_goes(function, told, monkeypatch):
    plant(monkeypatch, "vectorise")
    with pytest.raises(tilery.MismatchError) as caught:
        tilery.check(jit(function))
    assert told in str(caught.value)


def test_one_run_leaves_nothing_to_the_other():
    count = 0

    def step(items, *, tally=np.zeros(1)):  # noqa: B008
        nonlocal count
        count += 1
        STATE.calls += 1
        tally += 1
        return count, STATE.calls, tally, STATE.source.rand(), random.random(), next(items)

    assert tilery.check(jit(step), (i for i in range(3))).detail == "bit for bit"
    assert count == STATE.calls == 0


def test_an_argument_still_overlaps_a_global():
    def divide(a):
        a[0] = 5
        return 10 // int(GRID[0])

    assert tilery.check(tilery.njit(divide, cache=False), GRID).detail == "bit for bit"


class Slotted:
    __slots__ = ("values",)


def test_objects_are_compared_by_what_they_hold(monkeypatch):
    def update(model):
        model.queue[0].values = tripled(ONES)
        return (i for i in range(2)), object()

    model = SimpleNamespace(
        queue=deque([Slotted()]), lock=threading.Lock(), never=np.array("NaT", "M8[s]")[()]
    )
    model.more = [model, np.random.default_rng(0), np.ma.array([1.0]), np.array([ONES, 1], object)]
    assert tilery.check(jit(update), model).detail == "bit for bit"
    plant(monkeypatch, "vectorise")
    with pytest.raises(tilery.MismatchError, match=r"model\.queue.*values.* is 4\.0, not 3\.0"):
        tilery.check(jit(update), model)


def partly_filled(a):
    out = empty_like(a)
    for i in range(len(a) // 2):
        out[i] = a[i] * 3.0
    return out, np.empty(64, np.int32), np.empty(64) * 0


def test_what_python_does_not_repeat_is_not_compared(monkeypatch):
    kernel = tilery.njit(partly_filled, cache=False)
    assert tilery.check(kernel, ONES)
    assert "does not repeat" in tilery.check(jit(lambda: (1, time.perf_counter_ns()))).detail
    plant(monkeypatch, "vectorise")
    with pytest.raises(tilery.MismatchError, match=r"is 4\.0, not 3\.0 \(32 of 64"):
        tilery.check(kernel, ONES)


def test_the_time_to_compile_is_no_difference():
    def timed():
        start = time.time()
        tripled(ONES)
        print(f"took {time.time() - start:.2f} s", re.fullmatch("x+y", "xy") is None)

    assert tilery.check(jit(timed))


def test_a_ufunc_that_allocates_is_compiled_in_both_runs():
    @tilery.guvectorize(["(f8[:], f8[:])"], "(n)->(n)", cache=False)
    def copied(a, out):
        scratch = np.empty(len(a))
        scratch[:] = a
        out[:] = scratch

    assert tilery.check(jit(lambda a: copied(a)), ONES).detail == "bit for bit"


def test_mapped_memory_is_left_alone(tmp_path):
    def add(holder):
        holder.values[1:] += 1

    def poke(memory):
        memory[0] = 1

    mapped, memory = np.memmap(tmp_path / "values", float, "w+", shape=2000), mmap.mmap(-1, 8)
    assert tilery.check(jit(add), SimpleNamespace(values=mapped[700:])).detail == "bit for bit"
    with pytest.warns(UserWarning, match="cannot be compared"):
        tilery.check(jit(poke), memory)
    assert not mapped.any()
    assert memory[0] == 0


def test_files_are_left_alone(tmp_path):
    def copy(source, sink):
        text = source.read()
        print(text, file=sink, flush=True)
        assert text == "bc"

    first, second = tmp_path / "first", tmp_path / "second"
    first.write_text("abc")
    with first.open() as source, second.open("w") as sink:
        source.seek(1)
        sink.write("once")
        assert tilery.check(jit(copy), source, sink).detail == "bit for bit"
        assert source.read() == "bc"
    for change, told in (os.rename, "calls os.rename"), (lambda a, b: b.write_text(""), "writes"):
        with pytest.warns(UserWarning, match=told):
            assert not tilery.check(jit(lambda f, a, b: f(a, b)), change, first, second)
    assert (first.read_text(), second.read_text()) == ("abc", "once")


SCRIPT = """
import numpy as np, tilery

@tilery.njit(cache=False)
def square(a):
    return a * a

@tilery.jit(cache=False)
def main():
    with open("log", "a") as log:
        log.write(str(square(np.ones(64))[0]))

main()
"""


def test_the_command_looks_inside_a_call_that_it_cannot_compare(tmp_path, monkeypatch, capsys):
    (tmp_path / "script.py").write_text(SCRIPT)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [])
    monkeypatch.setattr(sys, "path", sys.path.copy())
    plant(monkeypatch, "vectorise")
    with pytest.raises(SystemExit, match="1"):
        main(["check", "script.py"])
    assert "script.py:11: square differs from Python" in capsys.readouterr().err
    assert (tmp_path / "log").read_text() == "2.0"
