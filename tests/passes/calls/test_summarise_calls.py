"""What a call is known to do, and the loops around calls that therefore run on threads."""

import math
import random
import traceback

import numpy as np
import pytest

from tests.support.oracle import assert_same, compiled, lowered, remarks_of, thread_count
from tilery.analysis.effects import effects
from tilery.ir.statements import Call
from tilery.ir.visit import statements
from tilery.polyhedral.detect import Reason, Rejection
from tilery.remarks import Topic

OPTIONS = {"inline_helpers": False, "thread_threshold": 1}
X = np.linspace(1, 9, 40)
A = np.arange(200.0).reshape(40, 5)
SHARED = np.zeros(1)


def effects_of_calls(function, *args):
    entry = lowered(function, *args, parallel=False, **OPTIONS)[0].functions[0]
    return effects(*(stmt for stmt in statements(entry.body) if isinstance(stmt, Call)))


def verdict(function, *args):
    """Return True if the first loop is threaded, and otherwise the reason."""
    line = function.__code__.co_firstlineno + 1
    for remark in remarks_of(function, *args, **OPTIONS):
        if remark.loc.line == line and remark.topic is Topic.THREADING:
            return remark.done
        if remark.loc.line == line and isinstance(remark.detail, Rejection):
            return remark.detail.reason
    raise AssertionError("the loop has no remark")


def root(x):
    return math.sqrt(x) + 1


def fill(row, source):
    for j in range(len(row)):
        row[j] += source[j]


def test_a_call_reads_and_writes_only_what_its_callee_does():
    def f(a, b, unused):
        fill(a, b)

    found = effects_of_calls(f, X, X, X)
    assert [buffer.name for buffer in found.writes] == ["a"]
    assert [buffer.name for buffer in found.reads] == ["a", "b"]
    assert found.may_fail
    assert not (found.opaque or found.draws or found.needs_gil or found.allocates)


@pytest.mark.parametrize(
    ("helper", "expected"),
    [
        (lambda x: x * x, set()),
        (lambda x: x * random.random(), {"draws"}),
        (lambda x: np.sort(np.arange(x))[1], {"allocates", "may_fail"}),
        (lambda x: print(x), {"needs_gil", "opaque", "may_fail"}),
    ],
)
def test_a_call_has_the_effects_of_its_callee(helper, expected):
    found = effects_of_calls(lambda x: helper(x), 4.0)
    names = ("draws", "allocates", "may_fail", "needs_gil", "opaque")
    assert {name for name in names if getattr(found, name)} == expected


def test_a_loop_around_a_pure_call_is_threaded():
    def f(x, out):
        for i in range(len(x)):
            out[i] = root(x[i])

    assert verdict(f, X, X) is True
    assert_same(f, X, np.zeros(40), threads=3, **OPTIONS)
    assert_same(f, X, np.zeros(30), threads=3, **OPTIONS)
    assert_same(f, X[:-1], X[1:], threads=3, **OPTIONS)


def test_a_check_of_a_result_that_data_decides_leaves_a_loop_threaded():
    def position(x):
        if x > 5:
            return 0
        return int(x)

    def f(x, out):
        for i in range(len(x)):
            out[i] = X[position(x[i])]

    assert verdict(f, X, X) is True


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def test_a_loop_around_a_recursive_call_is_threaded():
    def f(out):
        for i in range(len(out)):
            out[i] = fibonacci(i % 12)

    assert verdict(f, np.zeros(40, int)) is True
    assert_same(f, np.zeros(40, int), threads=3, **OPTIONS)


def test_a_loop_whose_calls_write_their_own_rows_is_threaded():
    def f(a, b):
        for i in range(len(a)):
            fill(a[i], b[i])

    assert verdict(f, A, A) is True
    assert_same(f, A, A + 1, threads=3, **OPTIONS)
    assert_same(f, A[1:], A[:-1], threads=3, **OPTIONS)
    assert_same(f, A, np.ones((40, 3)), threads=3, **OPTIONS)


def earlier_rows(a):
    for i in range(1, len(a)):
        fill(a[i], a[i - 1])


def crossing_rows(a):
    for i in range(5):
        fill(a[i], a[:5, i])


def through_a_global(a):
    for i in range(len(a)):
        a[i, 0] = count()


def count():
    SHARED[0] += 1
    return SHARED[0]


def off_the_end(a):
    for i in range(len(a)):
        a[i, 0] = following(X, i + 9)


def following(x, i):
    return x[i + 1]


def after(i):
    return i + 9


def off_the_end_by_a_result(a):
    for i in range(len(a)):
        a[i, 0] = X[after(i)]


def off_the_end_by_a_nested_result(a):
    for i in range(len(a)):
        a[i, 0] = looked_up(i)


def looked_up(i):
    return X[after(i)]


def drawing(a):
    for i in range(len(a)):
        a[i, 0] = draw()


def draw():
    return random.random()


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (earlier_rows, Reason.DEPENDENT_CALLS),
        (crossing_rows, Reason.DEPENDENT_CALLS),
        (through_a_global, Reason.DEPENDENT_CALLS),
        (drawing, Reason.DRAW),
    ],
)
def test_other_loops_stay_in_order(function, reason):
    assert verdict(function, A) is reason


def test_a_loop_that_stays_in_order_leaves_the_state_that_python_does():
    assert_same(earlier_rows, A, threads=3, **OPTIONS)


@pytest.mark.parametrize(
    "function", [off_the_end, off_the_end_by_a_result, off_the_end_by_a_nested_result]
)
def test_a_loop_whose_calls_may_fail_is_threaded(function):
    assert verdict(function, A) is True
    assert isinstance(assert_same(function, A, threads=3, **OPTIONS), IndexError)


def roots(x, out):
    for i in range(len(x)):
        out[i] = root(x[i])


def test_a_traceback_from_a_thread_shows_each_call():
    def f(x):
        roots(x, np.empty(len(x)))

    with thread_count(3), pytest.raises(ValueError, match=r"math domain|nonnegative") as caught:
        compiled(f, **OPTIONS)(7 - X)
    names = [entry.name for entry in traceback.extract_tb(caught.value.__traceback__)]
    assert names[-3:] == ["f", "roots", "root"]
