"""float16 has NumPy's bits, whether or not the processor converts it."""

import re

import numpy as np
import pytest

from tests.frontend.library.arrays.snippets import check, function_of
from tests.support.oracle import assembly_of, assert_same
from tilery.targets.cpu import baseline_cpu

EVERY = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
SHUFFLED = np.random.default_rng(0).permutation(EVERY)
NORMAL = np.random.default_rng(0).normal(size=(70, 300)).astype(np.float16)
CASTS = function_of("a.astype('f4'), b.astype('f2'), c.astype('f2'), i.astype('f2'), a * a + 0.1")


def casts_of():
    """Every float16, and the numbers on and just beside each tie."""
    finite = np.append(np.unique(EVERY[np.isfinite(EVERY)]).astype(float), 65536)
    ties = np.append((finite[1:] + finite[:-1]) / 2, [np.inf, -np.inf, np.nan, -0.0, 1e-40, 1e38])
    near = [
        np.concatenate([x, np.nextafter(x, np.inf), np.nextafter(x, -np.inf)])
        for x in (ties, ties.astype("f4"))
    ]
    return EVERY, np.append(near[0], [1e300, -5e-324]), near[1], np.arange(-70_000, 70_000, 3)


@pytest.mark.parametrize("cpu", [None, baseline_cpu()])
def test_casts_round_once(cpu):
    assert_same(CASTS, *casts_of(), cpu=cpu)


@pytest.mark.parametrize(
    ("cpu", "instruction"), [("sse2", "pand"), ("haswell", "vcvtps2ph.*ymm"), ("neon", "fcvtn")]
)
def test_casts_run_in_lanes_and_call_no_library(cpu, instruction):
    f = function_of("(a * b).astype('f2') + a")
    code = assembly_of(f, EVERY, np.ones(1), cpu=cpu, parallel=False)
    assert re.search(instruction, code)
    assert not re.search(r"__(extend|trunc|gnu_|float|fix)", code)


def test_ufuncs_round_after_each_step():
    check(
        "(a + b) / 3 - a, a // b, np.sqrt(a), a < b, np.maximum(a, 1), np.nextafter(a, b), "
        "a * np.float32(2), np.sqrt(u8), a.view('u2'), np.finfo(a.dtype).eps, a.astype('>f2')",
        a=EVERY,
        b=SHUFFLED,
    )


def test_only_the_operator_takes_a_root_for_a_power():
    check("a**0.5, np.power(a, 0.5)", a=np.array([-0.0, -np.inf, 2], np.float16))


def test_totals_are_kept_as_numpy_keeps_them():
    check("a.sum(), a.sum(0), a.sum(1), a[0].mean(), a.cumsum(1)", a=NORMAL)
    check("a @ a.T, a[0, :9].prod()", a=abs(NORMAL), ulps=1)


def test_a_range():
    check("np.arange(0.1, 30, 0.75, dtype=np.float16)")


def test_sorting():
    check("np.sort(a)", a=SHUFFLED[SHUFFLED != 0])


def test_scalars():
    scale = np.float16(0.1)

    def f(a, x):
        items, total = [x], x * 0
        for value in a:
            total += value * scale
            items.append(-total)
        a[0] = 1 / 3
        return total, items[-2], float(x), int(x * 1000), np.float16(0.3) > x

    assert_same(f, NORMAL[0], np.float16(2.7))
    assert isinstance(assert_same(f, NORMAL[0], np.float16(99)), OverflowError)


def test_linear_algebra_refuses_it_as_numpy_does():
    assert isinstance(check("np.linalg.inv(a)", a=NORMAL[:3, :3] * 0), TypeError)
