"""Arrays and numbers that reach a grid inside a tuple or a list."""

import warnings

import numpy as np
import pytest

import tilery
from tests.gpu.devices import assert_on_device, counted, to_device
from tests.support.oracle import assert_equal, compiled

A = np.arange(3000.0)


@pytest.mark.parametrize("length", [20, 70])
def test_a_long_tuple(length):
    def f(a, weights):
        for i in range(len(a)):
            a[i] *= weights[i % len(weights)]

    assert assert_on_device(f, A, tuple(k * k / 4 for k in range(length)))["dispatches"] == 1


def test_a_list_of_arrays(target):
    def f(arrays):
        x, y = arrays
        for i in range(len(x)):
            x[i] += 2 * y[i]

    arrays = [A.copy(), A + 1]
    with counted() as counts:
        compiled(f, target=target)(arrays)
    assert counts["dispatches"] == 1
    assert_equal(arrays, [3 * A + 2, A + 1])


def test_returned_views_and_lists_of_arrays_stay_on_the_device(target):
    def f(a):
        b = a * 2
        return b[1:], b[::2], [a + 1, b], {"sum": a + b}

    kernel = compiled(f, target=target)
    assert_equal(kernel(A), f(A))
    with counted() as counts:
        first, second, items, named = kernel(to_device(A))
    assert not counts["bytes out"]
    found = [np.asarray(x) for x in (first, second, *items, named["sum"])]
    assert_equal(found, [A[1:] * 2, A[::2] * 2, A + 1, A * 2, A * 3])


STOP, STEPS = False, 3


def test_a_loop_that_waits_on_the_host_still_launches_its_nest(target):
    @tilery.njit(target=target)
    def count(u):
        step = 0
        while not STOP and step < STEPS:
            for i in range(len(u)):
                u[i] += 1
            step += 1
        whole = u[:]
        steps = [step]
        return whole, whole, u, [steps, steps]

    for u in (np.zeros(5, np.float32), to_device(np.zeros(5, np.float32))):
        with warnings.catch_warnings(action="error"):
            whole, again, same, steps = count(u)
        assert whole is again and whole is not u and same is u
        assert steps == [[3], [3]] and steps[0] is steps[1]
        assert np.asarray(whole).tolist() == [3] * 5
