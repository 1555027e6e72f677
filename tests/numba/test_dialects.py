"""Each function keeps its own rules, whichever calls it."""

import numpy as np
import pytest

import tilery
import tilery.numba as numba


def ratio(a):
    return a[0] / a[1]


numbas, pythons = numba.njit(ratio), tilery.njit(ratio)


def test_a_helper_keeps_its_dialect():
    a = np.array([1.0, 0.0])
    assert numba.njit(lambda a: pythons(a))(a) == np.inf
    with pytest.raises(ZeroDivisionError):
        tilery.njit(lambda a: numbas(a))(a)


def test_a_callback_from_the_library_has_the_users_dialect():
    def smallest(a):
        return min([0, 1], key=lambda i: a[0] / a[i])

    a = np.array([1.0, 0.0])
    assert tilery.njit(smallest)(a) == 0
    with pytest.raises(ZeroDivisionError):
        numba.njit(smallest)(a)
