"""Broadcast guards, producer inlining, fusion and early frees, on whole-array code."""

import numpy as np
import pytest

from tests.passes.stages import array_passes_only, arrays_built, fast_statements, passes_its_guard
from tests.support.oracle import assert_same, lowered, remarks_of
from tilery.ir.expressions import Select
from tilery.ir.statements import Allocate, For, Free, If
from tilery.ir.visit import statements, walk
from tilery.remarks import Topic

pytestmark = pytest.mark.usefixtures(array_passes_only.__name__)


def whole(*shape, seed=0):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(seed).integers(1, 9, shape).astype(float)


def refusals(function, *args):
    remarks = remarks_of(function, *args)
    return " ".join(r.message for r in remarks if r.topic is Topic.INLINING and not r.done)


def test_elementwise_work_becomes_one_affine_nest():
    def f(a, b, c):
        return (a + b) * c - a / 2

    args = whole(4, 5), whole(4, 5, seed=1), whole(5)
    assert_same(f, *args)
    assert arrays_built(f, *args) == [2]
    assert not any(isinstance(node, Select) for node in walk(*fast_statements(f, *args)))


@pytest.mark.parametrize(
    "shapes", [[(1, 5), (4, 5)], [(4, 1), (1, 5)], [(4, 5), (3, 5)], [(0, 1), (1, 3)]]
)
def test_the_general_version_broadcasts_and_raises(shapes):
    def f(a, b):
        return (a + b) * b

    assert_same(f, *(whole(*shape) for shape in shapes))


def test_a_slice_of_length_one_is_expected_to_stretch():
    def f(a):
        return (a - a[:1]) * a[:, -1:]

    for shape in [(4, 5), (1, 1), (0, 3)]:
        assert_same(f, whole(*shape))
    assert not any(isinstance(node, Select) for node in walk(*fast_statements(f, whole(4, 5))))
    assert passes_its_guard(f, whole(4, 5))


def test_many_broadcasts_share_one_guard():
    def f(a, b, c, d, out):
        out[:] = a * b + c * d - (a + d) * (b - c)

    args = [whole(7, seed=seed) for seed in range(5)]
    assert_same(f, *args)
    body = lowered(f, *args)[0].functions[0].body
    assert sum(isinstance(stmt, If) and stmt.guard for stmt in statements(body)) == 1
    assert arrays_built(f, *args) == []
    assert passes_its_guard(f, *args)


def test_distances_never_build_their_differences():
    def f(a, b):
        return ((a[:, None] - b[None]) ** 2).sum(axis=2)

    assert_same(f, whole(4, 3), whole(5, 3))
    assert arrays_built(f, whole(4, 3), whole(5, 3)) == [2]


def test_cheap_stages_are_recomputed_in_a_stencil():
    def f(a):
        slope = a[1:] - a[:-1]
        return slope[1:] * slope[:-1]

    for n in (0, 1, 2, 9):
        assert_same(f, whole(n))
    assert arrays_built(f, whole(9)) == [1]


def test_expensive_work_is_not_repeated():
    def broadcast(a, b):
        return np.exp(a)[:, None] * b

    def stencil(a, b):
        e = np.exp(a)
        return e[1:] + e[:-1]

    for f, reason in ((broadcast, "again and again"), (stencil, "would cost more")):
        assert_same(f, whole(6), whole(4), ulps=8)
        assert reason in refusals(f, whole(6), whole(4))


def update(u, v):
    u += u * v - 1


@pytest.mark.parametrize("other", [slice(8, 16), slice(0, 8), slice(1, 9), slice(7, None, -1)])
def test_an_update_in_place_reads_first_whatever_overlaps(other):
    pool = whole(16)
    assert_same(update, pool[:8], pool[other])


def test_the_general_version_also_serves_equal_lengths_that_overlap():
    def f(target, source, n):
        target[:n] = source[:n]

    pool = whole(30)
    assert_same(f, pool[3:], pool[:-3], 20)


def test_an_output_that_is_also_an_input_passes_the_guard():
    def f(a, out):
        out[:] = a * a + 1

    pool = whole(4, 4)
    for a, is_fast in ((pool, True), (whole(4, 4), True), (pool[::-1], False)):
        assert_same(f, a, pool)
        assert passes_its_guard(f, a, pool) == is_fast


def test_an_update_in_place_needs_no_temporary():
    assert arrays_built(update, whole(8), whole(8)) == []


def test_a_stencil_in_place_keeps_its_temporary():
    def f(u):
        u[1:-1] = u[:-2] + u[2:]

    assert_same(f, whole(9))
    assert "overwritten" in refusals(f, whole(9))


def test_the_terms_of_a_stencil_in_place_share_one_temporary():
    def f(u):
        u[1:-1] += 2 * u[:-2] + 3 * u[2:] + 4 * u[-2:0:-1]

    assert_same(f, whole(9))
    assert arrays_built(f, whole(9)) == [1]


def test_a_producer_does_not_move_past_a_write_to_its_operands():
    def f(a):
        doubled = a * 2
        a[0] = -1
        return doubled + a

    assert_same(f, whole(5))
    assert "operands change" in refusals(f, whole(5))


def test_a_producer_that_fills_only_part_of_its_array_stays():
    def f(a):
        shifted = np.zeros(len(a))
        for i in range(1, len(a)):
            shifted[i] = a[i - 1]
        return shifted + a

    assert_same(f, whole(5))
    assert arrays_built(f, whole(5)) == [1, 1]


def test_softmax_is_one_loop_with_a_scratch_row():
    def f(x):
        e = np.exp(x - x.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True)

    assert_same(f, whole(5, 7), rtol=1e-14)
    assert_same(f, whole(5, 0))
    (rows,) = [stmt for stmt in fast_statements(f, whole(5, 7)) if isinstance(stmt, For)]
    assert [x.buffer.rank for x in rows.body.body if isinstance(x, Allocate) and x.shape] == [1]


def test_a_small_array_with_constant_subscripts_becomes_scalars():
    def f(points, out):
        for i in range(len(out)):
            pair = np.zeros(3)
            pair[0], pair[-1] = points[i], -points[i]
            out[i] = pair[0] * pair[2] + pair[1]

    assert_same(f, whole(5), whole(5))
    assert arrays_built(f, whole(5), whole(5)) == []


def test_a_matrix_product_stays_whole():
    def f(a, b):
        return np.maximum(a @ b, 20) @ b

    assert_same(f, whole(3, 4), whole(4, 4))
    assert not any(r.topic is Topic.FUSION for r in remarks_of(f, whole(3, 4), whole(4, 4)))


def test_a_failure_leaves_earlier_writes_done_and_later_ones_not():
    def f(a, b, out):
        root = np.sqrt(a)
        a[:] = root
        out[:] = root + b

    assert_same(f, whole(5), whole(4), whole(5))


def test_arrays_are_freed_before_the_next_is_made():
    def f(a):
        for _ in (0, 1, 2, 3):
            a = a @ a
        return a

    assert_same(f, np.eye(3, dtype=int))
    alive = peak = 0
    for stmt in fast_statements(f, np.eye(3, dtype=int)):
        alive += (isinstance(stmt, Allocate) and bool(stmt.shape)) - isinstance(stmt, Free)
        peak = max(peak, alive)
    assert peak == 2


def test_slices_whose_ends_are_another_arrays_extents():
    def f(a, out):
        n = len(out)
        curvature = a[2 : n + 4] + a[0 : n + 2] - a[1 : n + 3]
        out[:] = ((curvature[1:] - curvature[:-1]) * (a[2 : n + 3] - a[1 : n + 2]))[1:]

    for length in 9, 12, 8:
        assert_same(f, whole(length), np.zeros(5))
    assert arrays_built(f, whole(9), np.zeros(5)) == []


def test_a_division_is_not_repeated_for_each_read():
    def f(a):
        thirds = a / 3
        return thirds[:-2] + thirds[1:-1] + thirds[2:]

    assert "would cost more" in refusals(f, whole(9))
