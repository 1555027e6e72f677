"""What PTX gives that SPIR-V cannot promise: Python's bits, and those of the CPU target."""

import re

import mpmath
import numpy as np
import pytest

from benchmarks.case import rand
from tests.frontend.sources import define
from tests.gpu.devices import assert_on_device, gpu
from tests.mathlib.test_mathlib import BINARY, arguments
from tests.support.oracle import assert_equal, compiled
from tilery import mathlib

pytestmark = pytest.mark.only_on("cuda")


def any_floats(dtype, seed):
    """Random bits, so that there are subnormal numbers, and results that overflow and underflow."""
    x = np.frombuffer(np.random.default_rng(seed).bytes(4000 * np.dtype(dtype).itemsize), dtype)
    return np.concatenate([x, np.arange(-50, 50, dtype=dtype) * np.finfo(dtype).smallest_subnormal])


def code_of(function, *args, **options):
    return gpu(function, cache=False, **options).explain(*args).detail("shader")


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@np.errstate(all="ignore")
def test_arithmetic_is_exactly_rounded_and_keeps_subnormals(dtype):
    def f(x, y):
        narrowed = (x.astype(np.float64) * 1.001).astype(x.dtype)
        return x + y, x - y, x * y, x / y, 1 / x, np.sqrt(x), 1 / np.sqrt(x), x * y + x, narrowed

    assert_on_device(f, any_floats(dtype, 0), any_floats(dtype, 1))


def test_only_fastmath_fuses():
    def f(a, b):
        return a * b + a

    args = rand(999), rand(999, seed=1)
    assert "fma" not in code_of(f, *args) and "fma.rn.f64" in code_of(f, *args, fastmath=True)
    assert_equal(gpu(f, fastmath=True)(*args), f(*args), ulps=1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@np.errstate(all="ignore")
def test_library_functions_give_the_cpu_targets_bits(dtype):
    unary = sorted(mathlib.FUNCTIONS.keys() - {"erf", "erfc", *BINARY})
    for names, params in (unary, "x"), (sorted(BINARY), "x, y"):
        f = define(f"def f({params}):\n    return {', '.join(f'np.{n}({params})' for n in names)}")
        args = arguments("pow" if "y" in params else "sin", dtype, 300)
        assert_equal(compiled(f, target="cuda")(*args), compiled(f)(*args))


def test_whole_roots_and_degrees_are_rounded_to_nearest_without_the_c_library():
    def f(cubes, third, k, y, x):
        return cubes**third, 10.0**k, np.asin(y), np.acos(x), np.atan(y / x), np.atan2(3 * y, 3 * x)

    def nearest(function, *args):
        with mpmath.workprec(200):
            return np.array([float(function(*map(mpmath.mpf, row))) for row in np.broadcast(*args)])

    degrees = np.r_[15.0:76, 105:166]  # Elsewhere a sine's rounding moves its angle too far.
    cubes, k = (degrees + 2) ** 3, degrees - 200
    y, x = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    powers = nearest(mpmath.power, cubes, 1 / 3), nearest(mpmath.power, 10.0, k)
    angles = map(nearest, (mpmath.asin, mpmath.acos, mpmath.atan), (y, x, y / x))
    expected = *powers, *angles, nearest(mpmath.atan2, 3 * y, 3 * x)
    assert_equal(gpu(f)(cubes, 1 / 3, k, y, x), expected)


def test_only_what_no_store_can_reach_is_read_as_constant():
    def f(a, b, steps):
        for _ in range(steps):
            b[:] = a * 2
            b[0] = a[1]
            a[1] = b[0] + b[2]

    a, b = rand(999), rand(999, seed=1)
    parallel, *_ = kernels = code_of(f, a, b, 2).split(".entry")[1:]
    assert "ld.global.nc" in parallel and not any("ld.global.nc" in x for x in kernels[1:])
    assert_on_device(f, a, b, 2)


def test_a_kernel_may_have_more_than_4096_bytes_of_parameters():
    names = [f"x{n}" for n in range(520)]
    terms = "\n        ".join(f"total += a[i] * {name}" for name in names)
    f = define(
        f"def f(a, {', '.join(names)}):\n    for i in range(len(a)):\n"
        f"        total = 0.0\n        {terms}\n        a[i] = total"
    )
    assert_on_device(f, rand(9), *map(float, range(520)))


def test_the_code_suits_old_drivers_and_old_gpus():
    code = code_of(lambda a: a * 2, rand(999))
    assert re.search(r"\.version 7\.0\s+\.target sm_70", code)
