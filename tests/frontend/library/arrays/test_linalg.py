"""`np.linalg` has LAPACK's bits and exceptions, but for the rounding of small regular matrices."""

import numpy as np
import pytest

import tilery
from tests.frontend.library.arrays.snippets import check, listed
from tests.support.oracle import assert_same, lowered, thread_count
from tilery.abi import inner_loops
from tilery.ir.statements import Call
from tilery.ir.visit import statements

SINGULAR = np.arange(1.0, 10).reshape(3, 3)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def definite(*shape):
    return normal(*shape) @ normal(*shape).mT + np.eye(shape[-1])


def unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


EXACT = """
np.linalg.eigh(z[:, 1:], "U"), np.linalg.eigvalsh(f32[:, :3]), np.linalg.slogdet(i64[:, 1:])
np.linalg.svd(swapped), np.linalg.svdvals(mixed), np.linalg.svd(hollow, False)
np.linalg.qr(f.T), np.linalg.qr(m.T, "complete"), np.linalg.qr(cube, "raw")
np.linalg.lstsq(m.T, row[0]), np.linalg.matrix_rank(cube), np.linalg.cond(square)
np.linalg.pinv(m), np.linalg.tensorinv(square.reshape(2, 2, 4))
np.linalg.norm(m, k), np.linalg.norm(cube, "nuc", (2, 0), True)
np.linalg.pinv(i64[:0])
np.linalg.eigh(m)
np.linalg.svd(v)
np.linalg.svd(holes[1:], compute_uv=False)
np.linalg.eigvals(holes[:, 1:])
np.linalg.solve(square, v)
"""


@pytest.mark.parametrize("snippet", listed(EXACT))
def test_bits_and_exceptions(snippet):
    check(snippet)


def test_the_type_of_eigenvalues_follows_their_values():
    for a in normal(6, 6), definite(6, 6):
        check("w, vectors = np.linalg.eig(a); w, vectors", a=a)


def test_powers_multiply_in_numpys_order():
    for n in range(-2, 10):
        check("np.linalg.matrix_power(a, n)", a=normal(5, 5), n=n)


def test_other_forms_of_products_and_norms():
    check("np.linalg.multi_dot([row[0], square, m.T]), np.linalg.vector_norm(cube, axis=(2, 0))")


def test_the_library_decides_what_is_large_or_near_singular():
    nearly = SINGULAR + np.diag([0, 0, 1e-11])
    extreme = [normal(3, 3) * scale for scale in (1e-310, 1e300, np.inf, np.nan)]
    for a in SINGULAR, nearly, *extreme, np.ones((7, 7)), normal(9, 9), np.ones((0, 0)):
        check("np.linalg.inv(a)", a=a)
        check("np.linalg.det(a)", a=a)
        check("np.linalg.cholesky(a, upper=True)", a=a @ a.T if np.abs(a).sum() < 1e3 else a)
    inverse = tilery.njit(lambda a: np.linalg.inv(a))
    assert np.array_equal(inverse(unaligned(normal(20, 20))), np.linalg.inv(normal(20, 20)))


def test_small_matrices_differ_only_by_rounding():
    for n in range(1, 9):
        check("np.linalg.inv(a)", a=normal(n, n), rtol=1e-11)
        check("np.linalg.det(a)", a=normal(n, n), rtol=1e-11)
        check("np.linalg.cholesky(a, upper=True)", a=definite(n, n), rtol=1e-11)
    # LAPACK's determinant goes through logarithms, and is not whole.
    assert tilery.njit(lambda a: np.linalg.det(a))(np.diag([3.0, 7.0, 11.0])) == 231


def solve(a, b):
    return np.linalg.solve(a, b)


@pytest.mark.parametrize("n", [2, 3, 4, 24, 25, 50])
def test_stacks_are_solved_on_threads(n):
    a, b = definite(12_000 // n**2, n, n), normal(n)
    assert_same(solve, a, b, threads=3, rtol=1e-11 * (n <= 24))
    a[-1] = 1
    assert isinstance(assert_same(solve, a, b, threads=3), np.linalg.LinAlgError)


def test_a_failure_leaves_the_earlier_writes():
    def f(a, out):
        for i in range(len(a)):
            out[i] = np.linalg.svdvals(a[i])[0]

    for n in 5, 60:
        a = normal(40, n, n)
        assert_same(f, a, np.zeros(40), threads=3, thread_threshold=1)
        a[25] = np.nan
        assert_same(f, a, np.zeros(40), threads=3, thread_threshold=1)


def test_a_schedule_may_name_a_loop_that_solves():
    def f(p, out):
        for q in range(len(p)):
            out[q] += np.linalg.det(np.array([[p[q], 1.0], [1.0, 1.0]]))

    scheduled = tilery.njit(f, schedule="parallel(q)")
    for p in np.arange(2.0, 9), np.arange(1.0, 8):
        own, theirs = np.ones(7), np.ones(7)
        with thread_count(2):
            scheduled(p, own)
        f(p, theirs)
        np.testing.assert_allclose(own, theirs, rtol=1e-14)


def test_a_call_declares_what_it_touches():
    program, _ = lowered(lambda a: np.linalg.eigvalsh(a * 2), np.eye(3))
    (call,) = (x for x in statements(program.functions[0].body) if isinstance(x, Call))
    assert [section.written for section in call.sections] == [False, True]
    assert call.callee.may_fail
    assert not (call.callee.opaque or call.callee.draws or call.callee.needs_gil)


@pytest.mark.parametrize("replacement", [None, np.matmul])
def test_a_missing_or_changed_loop_is_refused(monkeypatch, replacement):
    module = inner_loops.importlib.import_module("numpy.linalg._umath_linalg")
    monkeypatch.setattr(module, "slogdet", replacement)
    with pytest.raises(tilery.CompileError, match="lacks the loop 'slogdet'"):
        tilery.njit(lambda a: np.linalg.slogdet(a), cache=False)(np.eye(2))


def test_large_pivots_do_not_hide_that_a_matrix_is_singular():
    for seed in range(20):
        a = np.random.default_rng(seed).choice([-1.0, 1.0], (1, 24, 24))
        a[0, 0] = a[0, 1] + a[0, 2] - a[0, 3]
        assert_same(solve, a, np.ones((1, 24, 2)))
