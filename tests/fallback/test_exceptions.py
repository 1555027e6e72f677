"""What is left, and what a traceback shows, when compiled code raises within a split function."""

import _thread
import contextlib
import math
import sys
import threading
import traceback
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.undecorated import same_in_parts, split_kernel

X = np.linspace(0.5, 3, 300)


@pytest.mark.parametrize("dtype", ["f4", "u8", "c8", "?"])
def test_a_handler_sees_the_variables_as_they_were(dtype):
    def work(x, n):
        total = 0
        try:
            for i in range(n):
                total += x[i]
                last = x[i]
        except IndexError:
            return {"i": i, "total": total, "last": last}
        return {}

    x = np.array([1, 2**63 + 5, 7]).astype(dtype)
    assert same_in_parts(work, x, 5).compiled == [3]


def test_finally_and_context_managers_that_suppress():
    def work(x, events):
        count = 0
        with contextlib.suppress(ZeroDivisionError):
            for i in range(5):
                count += 12 // (3 - i)
        try:
            for i in range(5):
                count += 1
                if i == 2:
                    return count
        finally:
            events.append((count, i))

    assert same_in_parts(work, X, []).compiled == [3, 6]


def test_attributes_and_closures_outlive_the_function():
    def work(state, getters):
        count = 0
        getters.append(lambda: count)
        for i in range(5):
            count += 1
            state.total += 12 // (3 - i)

    state, getters = SimpleNamespace(total=0), []
    kernel = split_kernel(work)
    with pytest.raises(ZeroDivisionError):
        kernel(state, getters)
    assert (state.total, getters[0]()) == (22, 4) and kernel.regions[0].kernels


def test_an_array_that_a_handler_reads_is_rebound_by_the_interpreter():
    def work(u, k):
        sys.stdout.flush()
        try:
            for i in range(5):
                u = u * 2 + 1
                v = u * u + 1
                w = v * 2 + k[i]
        except IndexError:
            return u, v, w

    split = same_in_parts(work, X, np.arange(3))
    assert (split.compiled, split.interpreted) == ([4, 5, 6], [3])


def element(x, i):
    return x[i]


def entries(function, *args):
    with pytest.raises(IndexError) as caught:
        function(*args)
    found = traceback.extract_tb(caught.value.__traceback__)
    return [(e.filename, e.name, e.lineno, e.colno, e.end_colno) for e in found], caught.value


@pytest.mark.parametrize("n", [0, 1, 2])
def test_tracebacks_are_those_of_the_interpreter(n):
    def work(x, n, labels):
        s = 0.0
        for i in range(2):
            s += x[i + 500 * (n == 0)]
            s += element(x, i + 500 * (n == 1))
        return labels[n]

    kernel = split_kernel(work)
    for _ in range(2):
        (found, error), (expected, _) = entries(kernel, X, n, []), entries(work, X, n, [])
        assert found == expected and error.__context__ is None
    assert kernel.regions[0].kernels


def test_a_handler_of_ctrl_c_sees_the_progress():
    @split_kernel
    def work(limit):
        steps, x = 0, 0.0
        try:
            while steps != limit:
                x = x * 0.5 + 1
                steps += 1
        except KeyboardInterrupt:
            return steps, x

    work(1)
    threading.Timer(0.2, _thread.interrupt_main).start()
    steps, x = work(-1)
    assert steps > 100 and x == 2 and work.regions[0].kernels


def test_variables_do_not_run_ahead_of_a_failure_that_depends_on_data():
    def work(x):
        y, s, seen = np.zeros(x.shape), 0, [sys.stdout.flush()]
        try:
            for j in range(x.shape[1]):
                for i in range(x.shape[0]):
                    y[i, j] = math.sqrt(x[i, j] - 1)
                done = j
        except ValueError:
            seen.append(done)
        row = x[123]
        try:
            for i in range(len(row)):
                s += 10 // int(row[i])
        except ZeroDivisionError:
            return seen, i, s

    x = np.ones((200, 300), np.int64)
    x[123, 157] = 0
    assert same_in_parts(work, x).compiled == [3, 11]
