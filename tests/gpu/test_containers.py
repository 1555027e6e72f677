"""Arrays and numbers that reach a grid inside a tuple or a list."""

import numpy as np
import pytest

from tests.gpu.devices import assert_on_device, counted
from tests.support.oracle import assert_equal, compiled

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

    arrays = [A.copy(), A + 1]
    with counted() as counts:
        compiled(f, target="vulkan")(arrays)
    assert counts["dispatches"] == 1
    assert_equal(arrays, [3 * A + 2, A + 1])
