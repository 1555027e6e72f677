"""Linear algebra that is written with slices gets the schedules of its plain loops."""

import numpy as np
import pytest

from benchmarks.case import ints
from tests.passes.stages import array_passes_only, arrays_built, fast_statements
from tests.support.oracle import assert_same, remarks_of
from tilery.ir.statements import Allocate, For, Let
from tilery.ir.visit import free_vars, statements
from tilery.remarks import Topic


def rank_k_update(C, A):
    for i in range(A.shape[0]):
        for k in range(A.shape[1]):
            C[i, : i + 1] += A[i, k] * A[: i + 1, k]


def triangular_product(B, A):
    for i in range(B.shape[0]):
        for j in range(B.shape[1]):
            B[i, j] += np.dot(A[i + 1 :, i], B[i + 1 :, j])


def gram(G, A):
    n = len(G)
    for i in range(n):
        G[i:n, i] = G[i, i:n] = A[:, i] @ A[:, i:n]


def eliminate(A, _):
    for k in range(len(A) - 1):
        A[k + 1 :, k + 1 :] -= np.outer(A[k + 1 :, k], A[k, k + 1 :])


def shortest_paths(D, _):
    for k in range(len(D)):
        D[:] = np.minimum(D, np.add.outer(D[:, k], D[k, :]))


@pytest.mark.parametrize(
    "kernel", [rank_k_update, triangular_product, gram, eliminate, shortest_paths]
)
def test_register_tiles(kernel):
    options = {"small_tiles": True, "thread_threshold": 1}
    shapes = (19, 19), (19, 21), (21, 19), (0, 0)
    for first, second in [(shape, shapes[0]) for shape in shapes] + [(shapes[0], shapes[2])]:
        arguments = ints(9, *first) - 3, ints(9, *second, seed=1)
        assert_same(kernel, *arguments, threads=2, **options)
    assert any(r.topic is Topic.REGISTER_TILING for r in remarks_of(kernel, *arguments))


@pytest.mark.usefixtures(array_passes_only.__name__)
def test_slices_with_shifted_ends_have_one_length():
    def sweep(u, q, n):
        for j in range(1, n - 1):
            q[1 : n - 1, j] = (
                u[j, 0 : n - 2] + 2 * u[j, 1 : n - 1] - u[j, 2:n] * q[1 : n - 1, j - 1]
            )

    u = ints(9, 7, 7)
    for n in 0, 3, 6, 7, 8:
        assert_same(sweep, u, u + 1, n)
    assert arrays_built(sweep, u, u + 1, 7) == []


def test_columns_that_are_written_again_and_again_get_wide_strips():
    def project(A):
        for k in range(A.shape[1]):
            for j in range(k + 1, A.shape[1]):
                A[:, j] -= np.dot(A[:, k], A[:, j]) * A[:, k]

    A = ints(9, 5, 300)
    assert_same(project, A, threads=2, thread_threshold=1)
    choices = (str(r.detail) for r in remarks_of(project, A) if r.topic is Topic.DIRECTIVES)
    assert any("j by 256" in choice for choice in choices)


def test_the_temporary_of_a_block_of_rows_does_not_grow():
    def in_blocks(x, out):
        for i in range(0, len(x), 4):
            block = np.cumsum(x[i : i + 4], axis=0)
            out[i : i + 4] = block - block[-1]

    x = ints(9, 19, 3)
    assert_same(in_blocks, x, x)
    fast = fast_statements(in_blocks, x, x)
    heights = [s.shape[0] for s in statements(*fast) if isinstance(s, Allocate) and s.dtype]
    inside = {s.var.name for s in statements(*fast) if isinstance(s, Let | For)}
    assert heights and all(not inside.isdisjoint(free_vars(height)) for height in heights)
