"""An `np.errstate` that asks for more than a warning is obeyed."""

import itertools
import math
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
