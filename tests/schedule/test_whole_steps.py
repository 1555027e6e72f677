"""A time loop stops between its steps or within one, whatever its schedule."""

import signal

import numpy as np
import pytest

from tests.schedule.probes import EAGER, lowered
from tests.support.oracle import assert_same, compiled, thread_count
from tilery.ir.statements import HoldSignals
from tilery.ir.visit import statements
from tilery.remarks import Topic

# Each kernel adds 1 to each inner cell in a step.


def copied_back(a, b, steps):
    for _ in range(steps):
        for i in range(1, a.shape[0] - 1):
            for j in range(1, a.shape[1] - 1):
                b[i, j] = a[i, j] + 1 + 0 * (a[i - 1, j] + a[i + 1, j])
        a[1:-1, 1:-1] = b[1:-1, 1:-1]


def swapped(a, b, steps):
    for _ in range(steps):
        b[1:-1, 1:-1] = a[1:-1, 1:-1] + 1 + 0 * (a[:-2, 1:-1] + a[2:, 1:-1])
        a, b = b, a


def in_place(a, b, steps):
    for _ in range(steps):
        for i in range(1, a.shape[0] - 1):
            for j in range(1, a.shape[1] - 1):
                a[i, j] = a[i, j] + 1 + 0 * (a[i - 1, j] + a[i, j - 1] + a[i + 1, j])


def cell_by_cell(a, b, steps):
    for _ in range(steps):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                a[i, j] += 1
        for i in range(b.shape[0]):
            for j in range(b.shape[1]):
                b[i, j] += 1


def with_a_clock(a, b, steps):
    for _ in range(steps):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                a[i, j] += 1 + 0 * b[1, 1]
        b[1, 1] += 1


KERNELS = [copied_back, swapped, in_place, cell_by_cell, with_a_clock]


def interrupted(function, threads):
    """Return the inner cells of both grids after Ctrl-C."""
    kernel, a, b = compiled(function, **EAGER), np.zeros((60, 50)), np.zeros((60, 50))
    kernel(a, b, 0)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with thread_count(threads), pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            kernel(a, b, 10**11)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    return a[1:-1, 1:-1], b[1:-1, 1:-1]


@pytest.mark.parametrize("function", KERNELS)
@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_leaves_the_cells_one_step_apart_at_most(function, threads):
    a, b = interrupted(function, threads)
    cells = np.concatenate([a.ravel(), b[b > 0]])
    assert np.ptp(cells) <= 1 + (function is swapped)
    assert b.any() or function is in_place or not a.any()


@pytest.mark.parametrize("function", KERNELS)
def test_slabs_of_steps_give_the_same_result(function):
    assert_same(function, np.zeros((20, 12)), np.zeros((20, 12)), 47, threads=3, **EAGER)


def test_signals_never_wait_for_arrays_that_nobody_sees():
    def private(n, steps):
        a, b = np.zeros((n, n)), np.zeros((n, n))
        copied_back(a, b, steps)
        return a

    program, remarks = lowered(private, 9, 9)
    assert Topic.TIME_TILING in {remark.topic for remark in remarks}
    assert not any(isinstance(x, HoldSignals) for x in statements(program.functions[0].body))
