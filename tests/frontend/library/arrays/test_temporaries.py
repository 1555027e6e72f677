"""NumPy writes an operator's result over a large temporary, which then decides its layout."""

import numpy as np
import pytest

from tests.frontend.library.arrays.snippets import check, function_of
from tests.support.oracle import assert_same, lowered
from tilery.frontend.library.numpy_traits import LEAST_REUSED_BYTES, reuses_temporaries
from tilery.ir.printer import show
from tilery.ir.statements import Allocate
from tilery.ir.visit import statements


def operands(rows, columns=128):
    """An array in F order and one in C order. From 256 rows on, they are large."""
    a, b = np.random.default_rng(0).normal(size=(2, rows, columns))
    return {"a": np.asfortranarray(a), "b": b}


@pytest.mark.parametrize(
    "snippet",
    [
        "t = -a; s = b + a * 2; s.ravel()[0] = 7; s, t + b, b - -a",
        "t = [-a]; t[0] + b, b[:, np.arange(128)] + b, a.astype('>f8') + 1",
        "n = int(a[0, 0] > 9); -a[n:] + b[n:], a + b[n : n + 1]",
    ],
)
def test_results_have_numpys_layout_at_each_size(snippet):
    for rows in (255, 256):
        check(snippet, **operands(rows), n=0)


def test_a_unary_operator_keeps_the_byte_order_of_a_large_temporary():
    for size in (3, LEAST_REUSED_BYTES // 8):
        check("-a.astype('>f8'), abs(a.astype('>i8')), a.astype('>f8') ** 2", a=np.ones(size))


def test_the_result_of_a_helper_that_is_called():
    def negated(x):
        y = -x
        return y

    def f(a, b):
        return (negated(a) + b).strides

    assert_same(f, *operands(256).values(), inline_helpers=False)


def test_each_version_fuses_and_arrays_of_one_order_need_only_one():
    def allocations(*args):
        program = lowered(function_of("t = a * 2 + b; t * t"), *args, parallel=False)[0]
        found = statements(program.functions[0].body)
        return sum(isinstance(x, Allocate) and x.dtype is not None for x in found)

    a, b = operands(3).values()
    assert allocations(a, b) == allocations(b, b) * (1 + reuses_temporaries())


def test_a_result_that_is_only_stored_needs_one_version():
    program = lowered(function_of("b[:] = -a + b; b -= -a * b"), *operands(3).values())[0]
    assert str(LEAST_REUSED_BYTES // 8) not in show(program)
