"""Operators on the values at which Vulkan's instructions are undefined or loose; and mathlib."""

import math

import numpy as np
import pytest

from tests.frontend.sources import define
from tests.gpu.devices import assert_on_device, gpu
from tests.mathlib.test_mathlib import BINARY, BOUND, arguments, from_libm, worst_error
from tests.support.oracle import assert_same, compiled
from tilery import FallbackWarning, mathlib

ON_ANY = """
    x+y x-y x*y x/y x//y x%y np.fmod(x,y) x<y x<=y x==y x!=y -x abs(x) np.sign(x)
    np.maximum(x,y)+0 x.astype(bool) x.astype(np.float32)
"""
ON_INTEGERS = "x&y x^y ~x x<<y x>>y np.gcd(x,y) np.bitwise_count(x) x**(y&7) x.astype(np.uint64)"
ON_FLOATS = """
    np.sqrt(x) np.floor(x) np.ceil(x) np.rint(x) np.copysign(x,y) np.isinf(x) (x+y)-y x*0 x*y+x x-x
    np.where(abs(x)<9e18,x,0).astype(np.int64) np.where(x>0,x,0).astype(np.uint64)
"""


def edges(dtype):
    if np.dtype(dtype).kind == "f":
        sizes = [0, 0.1, 0.5, 1, 1.5, 2.5, 3, 2.0**24, 2.0**31, 2.0**53, 2.0**63, np.inf, np.nan]
        return np.array([sign * size for size in sizes for sign in (1, -1)], dtype)
    info = np.iinfo(dtype)
    negative = [-1, -2, -7] if info.min else []
    return np.array([0, 1, 2, 7, 8, 31, 32, 63, 64, info.max, info.min, *negative], dtype)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "uint64", "float32", "float64"])
def test_operators_give_numpys_bits(dtype):
    results = (ON_ANY + (ON_FLOATS if "float" in dtype else ON_INTEGERS)).split()
    x, y = (grid.ravel() for grid in np.meshgrid(edges(dtype), edges(dtype)))
    assert_on_device(define(f"def f(x, y):\n    return {', '.join(results)}"), x, y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_is_right_at_every_size(dtype):
    def f(x):
        return np.floor(x), np.ceil(x), np.trunc(x), np.rint(x)

    x = np.add.outer(2.0 ** np.arange(-3, 70), [0, 0.25, 0.5, 0.75, 1, 1.5]).astype(dtype).ravel()
    assert_on_device(f, np.concatenate([x, -x, np.nextafter(x, 0), edges(dtype)]))


@pytest.mark.only_on("vulkan")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@np.errstate(all="ignore")
def test_library_functions_keep_their_bound_away_from_subnormals(dtype, target):
    least = np.finfo(dtype).tiny / np.finfo(dtype).eps
    for name in sorted(mathlib.FUNCTIONS.keys() - {"erf", "erfc"}):
        args = arguments(name, dtype, 100)
        is_near = np.any([(x != 0) & (abs(x) < least) for x in (*args, from_libm(name, *args))], 0)
        args, names = [x[~is_near] for x in args], "x, y" if name in BINARY else "x"
        kernel = compiled(define(f"def f({names}):\n    return np.{name}({names})"), target=target)
        error, inputs = worst_error(name, kernel(*args), *args)
        assert error <= BOUND, (name, inputs)


def test_wide_ints_and_whole_logarithms():
    def f(a, whole, real):
        for i in range(len(a)):
            x = int(a[i])
            whole[i] = x * x % (2**61 - 1) + x * x * x // (x * x + 1) % 1000
            real[i] = x * x / 3 + int(math.log(5 ** (i & 3), 5))

    a = edges("int64")
    assert_on_device(f, a, np.zeros_like(a), np.zeros(len(a)))


@pytest.mark.only_on("vulkan")
def test_float16_is_left_to_the_cpu(target):
    def f(a, b):
        a[...] = b * 2
        return a + b

    with pytest.warns(FallbackWarning, match="float16"):
        assert_same(f, np.zeros(99, np.float16), np.arange(99, dtype="f4") / 7, target=target)


@pytest.mark.only_on("vulkan")
def test_special_values_are_found_by_their_bits():
    def f(x):
        return np.isinf(x), np.isfinite(x), abs(x), np.where(abs(x) < 9, x, 0).astype(np.int64)

    listing = gpu(f, cache=False).explain(edges(float)).detail("shader")
    assert "FAbs" not in listing and listing.count("OpFOrd") == listing.count("OpFOrdLessThan ")
    assert_on_device(f, edges(float))
