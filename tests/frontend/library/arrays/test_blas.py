"""Which products call BLAS, and that each way gives NumPy's result.

The elements are small whole numbers, so a product is exact in any order.
"""

import numpy as np
import pytest

from tests.frontend.library.arrays.snippets import check, function_of, grid
from tests.support.oracle import assert_same, compiled, lowered
from tilery.ir.statements import Call
from tilery.ir.visit import statements


def calls_blas(snippet, *args, **options):
    program, _ = lowered(function_of(snippet), *args, **options)
    code = statements(*(function.body for function in program.functions))
    return any(isinstance(x, Call) and x.function == "matmul" and x.foreign for x in code)


def misaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def test_matrices_of_any_shape_and_layout():
    for n, k, m in [(2, 3, 2), (9, 8, 7), (70, 80, 90), (40, 1, 30), (1, 200, 9), (20, 0, 20)]:
        a, b = grid(n, k), grid(k, m, seed=1)
        for left in (a, a[::-1], misaligned(a), grid(n, k + 3)[:, :k]):
            check("a @ b, np.dot(b.T, a.T), a.T @ a", a=left, b=b)
    check("a @ b", a=grid(9, 16, dtype=np.complex64)[:, ::2], b=grid(8, 7).astype(">f4"))


def test_stacks_and_vectors():
    for side in (2, 3, 4, 5, 9, 70):
        check("a @ b", a=grid(30, side, side), b=grid(30, side, side, seed=1))
    for n, k in [(3, 2), (80, 70), (0, 5000)]:
        for a in (grid(n, k), grid(n, k)[::-1]):
            check("a @ b, c @ a", a=a, b=grid(k), c=grid(n))
            check("a @ b", a=a * 1j, b=grid(2 * k)[::-2])


def test_axes_are_merged_or_else_copied():
    snippet = "np.tensordot(a, b, ((2, 1), (0, 1))), np.einsum('ijk,kjl->lji', a * 1j, b)"
    check(snippet, a=grid(9, 4, 6), b=grid(6, 4, 8))
    check(
        "a @ b, a[0] @ b", a=grid(9, 12, dtype=complex), b=grid(3, 12, 8, dtype=complex), rtol=1e-15
    )
    for k in (1, 8):  # Here a summed axis may broadcast.
        check("np.einsum('ij,jk->ki', a, b)", a=grid(9, k), b=grid(8, 7))


def test_a_large_product_has_numpys_bits_and_symmetry():
    a = np.random.default_rng(0).normal(size=(150, 90))
    *_, square = check("a @ b, np.dot(b.T, a.T), a.T @ a", a=a, b=a[:90, :40].copy())
    assert np.array_equal(square, square.T)


def products_then_squares(a, b, out):
    for i in range(len(a)):
        out[i] = a[i] @ b
    return out * out


@pytest.mark.parametrize("n", [2, 3, 4, 20, 70, 170])
def test_a_threaded_loop_of_products(n):
    a = grid(6, n, n)
    assert_same(products_then_squares, a, grid(n, n), np.empty_like(a), threads=3)


def test_errstate_is_obeyed():
    huge = np.full((20, 20), 1e200)
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        compiled(function_of("a @ a"))(huge)


@pytest.mark.parametrize(
    ("snippet", "dtype", "options", "expected"),
    [
        ("a @ a[0]", float, {}, True),
        ("(a * 2) @ a[0]", float, {}, False),
        ("a[0] @ a[1]", complex, {}, False),
        ("a @ np.stack((a, a))", complex, {}, True),
        ("np.inner(a, a)", np.float32, {}, True),
        ("a[:, 0, None] @ np.ones((1, 3), int)", int, {}, False),
        ("a @ a", float, {"debug": True}, False),
    ],
)
def test_which_products_may_call_blas(snippet, dtype, options, expected):
    assert calls_blas(snippet, grid(4, 4, dtype=dtype), **options) == expected
