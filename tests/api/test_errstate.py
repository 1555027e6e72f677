"""An `np.errstate` that asks for more than a warning is obeyed."""

import itertools
import math
import sys
import threading

import numpy as np
import pytest

import tilery
from tests.support.oracle import assert_equal

ONES, ZEROS = np.ones(3), np.zeros(3)


def quotient(a, b):
    return a / b


@pytest.fixture(scope="module", params=[tilery.njit, tilery.jit, tilery.vectorize])
def divide(request):
    return request.param(quotient)


def test_an_error_is_raised_only_while_that_is_asked_for(divide):
    for _ in range(2):
        with np.errstate(all="raise"):
            assert_equal(divide(ONES, 2 * ONES), ONES / 2)
            with pytest.raises(FloatingPointError, match="divide by zero"):
                divide(ONES, ZEROS)
        assert_equal(divide(ONES, ZEROS), np.full(3, np.inf))


def test_the_setting_belongs_to_one_thread(divide):
    results = []
    with np.errstate(all="raise"):
        thread = threading.Thread(target=lambda: results.append(divide(ONES, ZEROS)))
        thread.start()
        thread.join()
    assert_equal(results[0], np.full(3, np.inf))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_each_mode_of_each_error_is_numpys(capfd):
    class Handler(list):
        def __call__(self, kind, flags):
            self.append(kind)

        write = list.append

    def outcome(function, settings):
        with np.errstate(call=(handler := Handler()), **settings):
            try:
                result = function(np.array([1, 1e300, 1e-300, 0]), np.array([0, 1e-300, 1e300, 0]))
            except FloatingPointError as error:
                result = error
        return repr(result), handler, capfd.readouterr()

    kernel = tilery.njit(quotient)
    modes = ["ignore", "warn", "raise", "call", "print", "log"]
    for error, mode in itertools.product(np.geterr(), modes):
        assert outcome(kernel, {error: mode}) == outcome(quotient, {error: mode})


def scaled_roots(a, out):
    total = 0.0
    for i in range(len(a)):
        out[i] += np.sqrt(a[i])
        total += 1e300 * float(a[i]) * 1e300  # Python's own floats overflow in silence.
    out[:] = out / a
    return total, (a @ a).astype(np.float32), a.sum().astype(np.int32)


@pytest.mark.parametrize("decorate", [tilery.njit, tilery.jit])
def test_the_state_behind_the_exception_is_pythons(decorate):
    def outcome(function, a):
        out = np.ones(len(a))
        with np.errstate(all="raise"):
            try:
                return function(a, out), out
            except FloatingPointError as error:
                return str(error), out

    kernel = decorate(scaled_roots)
    for odd in (1, -1, 0, 1e200, 1e-200, 1e30, 1e10, np.inf, np.nan):
        a = np.arange(1.0, 41.0)
        a[30] = odd
        assert_equal(outcome(kernel, a), outcome(scaled_roots, a))


def test_python_runs_only_a_call_that_meets_an_error():
    def total(a):
        return sum(x * 2 for x in a)

    kernel, calls = tilery.njit(total), []
    with np.errstate(all="raise"):
        kernel(ONES)
        sys.setprofile(lambda frame, event, _: calls.append(frame.f_code))
        try:
            kernel(np.array([1, np.inf, np.nan, 0]))
            assert total.__code__ not in calls
            with pytest.raises(FloatingPointError):
                kernel(np.array([1e308]))
            assert total.__code__ in calls
        finally:
            sys.setprofile(None)


@pytest.mark.parametrize("dtype", [np.int8, np.uint64])
def test_integers_overflow_only_as_scalars(dtype):
    def operate(k, a, b):
        x, y = a[0], b[0]
        if k == 0:
            return (a * b - a // b)[0]
        return (
            x + y if k == 1 else x - y if k == 2 else x * y if k == 3 else -x if k == 4 else x % y
        )

    def outcome(function, *args):
        with np.errstate(all="raise"):
            try:
                return function(*args)
            except FloatingPointError as error:
                return str(error)

    kernel, limits = tilery.njit(operate), np.iinfo(dtype)
    values = [
        np.full(1, x, dtype) for x in (0, 1, 100, max(-1, limits.min), limits.min, limits.max)
    ]
    for args in itertools.product(range(6), values, values):
        assert_equal(outcome(kernel, *args), outcome(operate, *args))


@pytest.mark.parametrize("decorate", [tilery.njit, tilery.jit])
def test_a_setting_inside_the_kernel(decorate):
    @decorate
    def invert(a):
        with np.errstate(all="ignore"):
            a[0] += np.log(a[0] * 0) < 0
        with np.errstate(divide="raise"):
            for i in range(len(a)):
                a[i] = 1 / a[i]

    for mode in ("ignore", "raise"):
        a = np.array([1.0, 4, 0, 4])
        with np.errstate(all=mode), pytest.raises(FloatingPointError, match="in scalar divide"):
            invert(a)
        assert_equal(a, np.array([0.5, 0.25, 0, 4]))


def test_signatures_still_convert():
    kernel = tilery.njit("float32(float64, int32)")(quotient)
    with np.errstate(all="raise"):
        assert_equal(kernel(1, b=3.5), np.float32(1 / 3))
        with pytest.raises(FloatingPointError):
            kernel(1, 0.5)


def test_math_in_a_ufunc_reports_as_numpy_does():
    logarithm = tilery.vectorize(lambda x: math.log(x))
    with np.errstate(invalid="raise", divide="ignore"):
        assert_equal(logarithm(np.array([1.0, 0.0])), np.array([0, -np.inf]))
        with pytest.raises(FloatingPointError, match="invalid"):
            logarithm(np.array([0.0, -1.0]))


def test_a_generalised_ufunc_obeys():
    @tilery.guvectorize(["void(f8[:], f8, f8[:])"], "(n),()->()")
    def scaled_first(row, scale, out):
        out[0] = row[0] / scale

    rows, errors = np.arange(6).reshape(3, 2), []
    with np.errstate(all="call", call=lambda kind, flags: errors.append(kind)):
        result = scaled_first(rows, np.array([[2.0], [0.0]]))
    assert_equal(result, np.array([[0, 1, 2], [np.nan, np.inf, np.inf]]))
    assert errors == ["invalid value", "divide by zero", "divide by zero"]
