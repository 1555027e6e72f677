"""Arrays and numbers that reach a grid inside a tuple or a list."""

import numpy as np
import pytest

from tests.gpu.devices import assert_on_device

A = np.arange(3000.0)


@pytest.mark.parametrize("length", [20, 70])
def test_a_long_tuple(length):
    def f(a, weights):
        for i in range(len(a)):
            a[i] *= weights[i % len(weights)]

    assert assert_on_device(f, A, tuple(k * k / 4 for k in range(length)))["dispatches"] == 1


def test_a_list_of_arrays():
    def f(arrays):
        x, y = arrays
        for i in range(len(x)):
            x[i] += 2 * y[i]

    assert assert_on_device(f, [A, A + 1])["dispatches"] == 1
