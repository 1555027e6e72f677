"""`tilery.check`, `tilery check` and the comparison behind them."""

import os
import signal
import sys

import numpy as np
import pytest

import tilery
from tests.support.planted import plant
from tilery import pipeline
from tilery.reduce.kernel.case import warm_up
from tilery.tools.checking.comparison import difference
from tilery.tools.checking.findings import Kind
from tilery.tools.cli import main

TALLY = np.zeros(2)
CALLS = []


@pytest.fixture(autouse=True)
def _warm():
    warm_up()


def scale(out, a, by=3.0):
    for i in range(len(a)):
        out[i] = a[i] * by


def fresh(function):
    return tilery.njit(function, cache=False)


def test_overlap_is_kept_and_the_arguments_are_left_alone():
    def is_shared(a, b):
        a[1] = 7
        assert b[0] == 7

    a = np.arange(5.0)
    assert tilery.check(fresh(is_shared), a, b=a[1:]).detail == "bit for bit"
    assert a.tolist() == [0, 1, 2, 3, 4]


def test_the_first_difference_is_reported(monkeypatch):
    plant(monkeypatch, "vectorise")
    with pytest.raises(
        tilery.MismatchError, match=r"test_check.py:\d+: scale differs .* out\[0\] is 4.0, not 3.0"
    ):
        tilery.check(fresh(scale), np.zeros(64), np.ones(64))


def test_a_decorated_helper_is_interpreted_too(monkeypatch):
    plant(monkeypatch, "vectorise")
    helper = fresh(scale)
    with pytest.raises(tilery.MismatchError):
        tilery.check(fresh(lambda out, a: helper(out, a)), np.zeros(64), np.ones(64))


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        (lambda f: os.kill(os.getpid(), signal.SIGSEGV), "crashes: .*Segmentation"),
        (lambda f: f.no_such_field, "breaks the compiler: AttributeError"),
    ],
)
def test_a_crash_is_survived(fault, told, monkeypatch):
    monkeypatch.setattr(pipeline, "free_early", fault)
    with pytest.raises(tilery.MismatchError, match=told):
        tilery.check(fresh(scale), np.zeros(4), np.ones(4))


def test_both_runs_start_from_the_same_globals_and_random_state():
    def draw(generator):
        TALLY[0] += generator.random() + np.random.random()
        return TALLY[0]

    assert tilery.check(fresh(draw), np.random.default_rng(1))
    assert not TALLY.any()


def test_objects_under_jit_are_copied():
    class Counter:
        total = 0

        @tilery.jit
        def add(self, items):
            CALLS.append(items.pop())
            self.total += len(CALLS)
            return {"total": self.total}

    assert tilery.check(Counter().add, [1, 2])
    assert not CALLS


def test_only_inexact_operations_get_leeway():
    a = np.random.default_rng(0).random(1000)
    # Of so many, some differ from NumPy's in the last bit, on any CPU.
    assert tilery.check(fresh(lambda a: np.sinh(a) + np.tan(a)), a).detail == "within rounding"
    assert tilery.check(fresh(lambda a: sum(a) + max(a[0], 0.5)), a).detail == "bit for bit"


def test_a_sort_may_order_zeros_either_way():
    zeros = np.random.default_rng(0).choice([0.0, -0.0, 1.0], 500)
    assert tilery.check(fresh(lambda a: np.sort(a)), zeros)


def test_a_partition_may_have_any_valid_arrangement():
    def arrange(a):
        a.partition([3, 50])

    assert tilery.check(fresh(arrange), np.random.default_rng(0).random(1000))


def test_the_same_exception_is_agreement():
    assert tilery.check(fresh(scale), np.zeros(2), np.ones(3)).detail == "both raise IndexError"


def test_a_device_that_fails_in_both_runs_is_no_agreement():
    def launch():
        raise tilery.DeviceError("no driver")

    with pytest.warns(UserWarning, match="cannot be compared: no driver"):
        assert not tilery.check(tilery.jit(lambda: {1: launch()}, cache=False))


def test_a_documented_limit_is_no_fault():
    with pytest.warns(UserWarning, match="documented limit"):
        assert not tilery.check(fresh(lambda n: n * n), 2**40)


def spin(n):
    while n:
        n -= 1


def test_a_call_that_is_too_large():
    with pytest.warns(UserWarning, match="spin is too large to interpret"):
        assert tilery.check(fresh(spin), 10**15, time_limit=0.1).kind is Kind.TOO_LARGE


def test_mistakes_of_the_caller():
    with pytest.raises(TypeError, match="decorated with"):
        tilery.check(spin, 1)
    with pytest.raises(TypeError, match="missing 1 required"):
        tilery.check(fresh(spin))
    with pytest.raises(ValueError, match="time_limit"):
        tilery.check(fresh(spin), 1, time_limit=0)
    with pytest.raises(tilery.CompileError, match="test_check"):
        tilery.check(fresh(lambda n: np.ma.zeros(n)), 1)


@pytest.mark.parametrize(
    ("actual", "expected", "told"),
    [
        (0.0, -0.0, "value is 0.0, not -0.0"),
        (np.nan, -np.nan, None),
        (0.0, 0, None),
        (float(2**53), 2**53 + 1, "not 9007199254740993"),
        ((1, [2]), (1, [3]), "value[1][0] is 2, not 3"),
        ((1,), [1], "not [1]"),
        (np.zeros(2, "f4"), np.zeros(2), "an array of float32"),
        (np.eye(2), np.ones((2, 2)), "value[0, 1] is 0.0, not 1.0 (2 of 4"),
        (np.array([1 + 1j]), np.array([1 + 2j]), "value[0]"),
    ],
)
def test_differences(actual, expected, told):
    found = difference(actual, expected)
    assert found is None if told is None else told in found


SCRIPT = """
import numpy as np, tilery

@tilery.njit(cache=False)
def square(a):
    return a * a

@tilery.njit(cache=False)
def count(n):
    while n > 0:
        n -= 1
    return n

square(np.zeros(64)), square(np.full(64, 2.0))
square(np.ones(64))
print("counted", count(10**9))
"""


def test_the_command_checks_each_call(tmp_path, monkeypatch, capsys):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    monkeypatch.setattr(sys, "argv", [])
    monkeypatch.setattr(sys, "path", sys.path.copy())
    plant(monkeypatch, "vectorise")
    with pytest.raises(SystemExit, match="1"):
        main(["check", "--time-limit", "0.1", str(script)])
    out, err = capsys.readouterr()
    assert out == "counted 0\n"
    assert "script.py:15: square differs from Python: the result[0] is 2.0, not 1.0" in err
    assert "script.py:4: square agrees with Python in 2 calls, differs from Python in 1 call" in err
    assert "script.py:16: count is too large to interpret" in err
