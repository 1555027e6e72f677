"""Calls through ctypes keep ctypes' own conversions."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_bool, c_double, c_float, c_int, c_size_t, c_void_p

import numpy as np
import pytest

import tilery
from tests.support.oracle import assert_same

libc = ctypes.CDLL(None)
memmove = CFUNCTYPE(c_void_p, c_void_p, c_void_p, c_size_t)(("memmove", libc))
memchr = CFUNCTYPE(c_void_p, c_void_p, c_int, c_size_t)(("memchr", libc))
sqrtf = CFUNCTYPE(c_float, c_float)(("sqrtf", libc))
modf = CFUNCTYPE(c_double, c_double, POINTER(c_double))(("modf", libc))
is_odd = CFUNCTYPE(c_bool, ctypes.c_int8)(lambda n: n < 0 and n % 2)
DOUBLES = POINTER(c_double)


def copy_by_address(target, source):
    memmove(target, source, 8)


def calls(a, n):
    fresh = a + 1
    fresh[0] = 5
    copy_by_address(fresh.ctypes.data + 8, fresh.ctypes.data)
    second = fresh[1]
    pointer = fresh.ctypes.data_as(DOUBLES)
    fraction = modf(2.25, pointer)
    pointer[2] += pointer[0]
    missing = memchr(a.ctypes, 1, 8)
    return second, fraction, fresh, pointer[2], missing, sqrtf(n), is_odd(n), bool(pointer)


def test_conversions():
    assert_same(calls, np.zeros(3), 255)


def test_a_helper_that_is_given_addresses_is_known_to_write():
    assert_same(calls, np.zeros(3), 2, inline_helpers=False)


def outliving(n):
    if n:
        source = np.full(n, 7.0)
        address = source.ctypes.data
    else:
        address = 0
    other = np.full(n, 1.0)
    memmove(other.ctypes, address, 8 * n)
    return other.sum()


def test_an_address_keeps_its_array_alive():
    assert_same(outliving, 1000)


def test_each_call_sees_the_function_as_it_is_now():
    function = ctypes.CDLL(None).abs
    function.argtypes = [c_int]
    kernel = tilery.njit(lambda n: function(n))
    assert kernel(-300) == 300
    function.restype = ctypes.c_uint8
    assert kernel(-300) == 44
    function = ctypes.CFUNCTYPE(ctypes.c_uint8, c_int)(lambda n: 9)
    assert kernel(-300) == 9


def test_a_null_pointer_raises():
    kernel = tilery.njit(lambda p, n: sum([p[0] for _ in range(n)]))
    assert kernel(DOUBLES(), 0) == 0
    with pytest.raises(ValueError, match="NULL"):
        kernel(DOUBLES(), 1)


@pytest.mark.filterwarnings("ignore:.*stays in the interpreter")
def test_jit_makes_each_call_once():
    seen = []
    note = CFUNCTYPE(None, c_int)(seen.append)

    @tilery.jit
    def growing(h):
        for i in range(3):
            note(i)
            h *= 2**40
        return h

    assert (growing(1), seen) == (2**120, [0, 1, 2])
