"""Sums of floats have NumPy's bits, and keep their lanes, threads and fusion."""

import json
from dataclasses import replace

import numpy as np
import pytest

import tilery
from tests.schedule.probes import EAGER, assert_optimised_same, fired, lowered, remarks
from tests.support.oracle import assert_equal, assert_same, compiled, options_of, thread_count
from tilery.api.kernel import Kernel
from tilery.ir.statements import Allocate, For, If, LoopKind
from tilery.ir.visit import statements
from tilery.remarks import Topic
from tilery.syntax.schedules import read_schedule
from tilery.targets.cpu import runnable_models

# These lie on both sides of where a leaf fills its lanes, and of where a node is cut.
LENGTHS = (0, 1, 3, 7, 8, 9, 20, 127, 128, 129, 136, 248, 249, 256, 257, 263, 505, 520, 1031, 9001)
SHAPES = ((0, 3), (3, 0), (2, 2), (300, 3), (5, 8), (9, 20), (3, 300), (131, 67))
SPREAD = {Topic.THREADING, Topic.VECTORISATION}


def noise(*shape, dtype=np.float64):
    """Values of many magnitudes, so that any other order shows."""
    draw = np.random.default_rng(shape)
    return (draw.normal(size=shape) * 10 ** draw.uniform(-2, 2, shape)).astype(dtype)


def total(a):
    return a.sum()


def inner_product(a, b):
    return (a * b).sum()


def statistics(a):
    return np.add.reduce(a), a.mean(), np.std(a, ddof=1), a[a > 0].sum(), a.sum(initial=0.1)


def each_axis(a):
    return a.sum(), a.sum(axis=0), np.mean(a, axis=-1, keepdims=True)


def middle_axis(a):
    return a.sum(axis=0), a.sum(axis=1), (a * a[0]).sum()


def distances(a, b):
    return ((a[:, None, :] - b[None, :, :]) ** 2).sum(axis=2)


def row_sums(a):
    return (a * a).sum(axis=1)


def sum_of_sums(a):
    return np.sqrt((a * a).sum(axis=1)).sum()


def fast_statements(stmt):
    yield stmt
    for inner in [stmt.then] if isinstance(stmt, If) and stmt.guard else stmt.substatements:
        yield from fast_statements(inner)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_shape_of_tree(dtype):
    a = noise(70_001, dtype=dtype)
    for length in (*range(600), *range(1017, 1100, 3), *range(3830, 4120, 7), len(a)):
        assert_same(total, a[:length], threads=(1, 2, 5, 64)[length % 4], **EAGER)


@pytest.mark.parametrize(
    "options",
    [*({"cpu": cpu} for cpu in runnable_models()), {"optimise": False}, {"debug": True}],
    ids=str,
)
def test_a_product_is_rounded_before_it_is_added(options):
    for length in LENGTHS:
        a = noise(2, length, dtype=np.float32)
        assert_same(inner_product, *a, **options)
        assert_same(inner_product, a[0], a[1, :1], **options)


def test_what_is_built_on_sums():
    for length in LENGTHS:
        assert_same(statistics, noise(length, dtype=np.float32))


@pytest.mark.parametrize("value", [-0.0, np.inf, np.nan, 3e38])
def test_special_values(value):
    for length in (1, 8, 300):
        assert_same(statistics, np.full(length, value, np.float32))


@pytest.mark.parametrize(("order", "options"), [("C", EAGER), ("F", {}), ("C", {"debug": True})])
def test_an_axis_is_pairwise_only_if_it_is_innermost(order, options):
    for shape in SHAPES[2 * (order == "F") :]:
        assert_same(each_axis, noise(*shape).copy(order), threads=3, **options)


def test_an_axis_of_length_one_does_not_count():
    def leading(a, k):
        return (a[:, :k] * 2).sum(axis=0), (a[:, :k] * 2).sum(axis=0, initial=0.1)

    assert_same(each_axis, noise(300, 1))
    for k in (0, 1, 2):
        assert_same(leading, noise(300, 4), k)


def test_three_axes_in_another_order():
    for shape in ((3, 40, 5), (20, 9, 17)):
        assert_same(middle_axis, noise(*shape).transpose(0, 2, 1))


def test_rows_with_gaps_are_summed_as_the_temporary_would_be():
    def change(u, v):
        return ((u[1:, 1:] - v[:-1, :-1]) ** 2).sum(), (u * v).sum(), (u / v / u / v).sum()

    for rows, columns in (*SHAPES[2:], (7, 1003)):
        u, v = noise(2, rows, columns)
        assert_same(change, u, v, threads=3, **EAGER)
        assert_same(change, u, noise(rows, columns + 2)[:, 2:], threads=3, **EAGER)


def test_a_size_that_depends_on_data():
    def selected(a):
        return a[a[:, 0] > 0].sum()

    assert_same(selected, noise(131, 67), threads=3, **EAGER)
    assert any("NumPy's order" in x.message for x in remarks(selected, noise(9, 9), **EAGER))


def test_sums_of_uneven_lengths_take_the_lanes_themselves():
    def rolling(a, width):
        out = np.empty(len(a) - width)
        for i in range(len(out)):
            out[i] = a[i : i + width].mean()
        return out

    assert any("NumPy's order" in x.message for x in remarks(rolling, noise(9), 2))
    for width in (5, 20, 290):
        assert_same(rolling, noise(300), width)


def test_what_numpy_must_copy_is_summed_in_chunks():
    def sums(a):
        return a.sum(), a.sum(axis=1), (a[0] * 2).sum()

    for shape in ((2, 20_001), (301, 100)):
        a = noise(*shape)
        unaligned = np.zeros(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(shape)
        unaligned[:] = a
        for array in (a, unaligned, a.astype(a.dtype.newbyteorder())):
            assert_equal(compiled(sums)(array), sums(array))


def test_a_small_window_is_written_out():
    def blur(a, out):
        for i in range(len(a)):
            window = np.empty((3, 4))
            window[:] = a[i]
            out[i] = (window * window).sum()

    args = noise(9, 3, 4), np.zeros(9)
    assert_same(blur, *args)
    body = lowered(blur, *args)[0].functions[0].body
    assert not any(x.buffer.name == "sums" for x in fast_statements(body) if type(x) is Allocate)


def test_a_window_of_any_size_is_gathered():
    def blur(a, r):
        out = np.empty_like(a)
        for i in range(len(a)):
            for j in range(a.shape[1]):
                out[i, j] = (a[max(i - r, 0) : i + r, j : j + r + 1] * 2).sum()
        return out

    for r in (0, 1, 2, 6, 9):
        assert_same(blur, noise(19, 12), r)
    body = lowered(blur, noise(19, 12), 1)[0].functions[0].body
    assert sum(type(x) is Allocate and x.buffer.name == "terms" for x in statements(body)) > 1


def test_distances_keep_register_tiles_or_lanes():
    assert fired(distances, noise(9, 9), noise(9, 9), **EAGER) >= {*SPREAD, Topic.PACKING}
    for depth in (0, 3, 7, 8, 24, 131, 300):
        assert_optimised_same(distances, noise(19, depth), noise(30, depth), **EAGER)


def test_a_product_along_an_outer_axis_is_in_order():
    def product(a, b):
        return (a[:, :, None] * b[None]).sum(axis=1)

    args = noise(13, 150), noise(150, 21)
    assert Topic.REGISTER_TILING in fired(product, *args, **EAGER)
    assert_optimised_same(product, *args, **EAGER)


def test_a_sum_has_lanes_and_threads_and_no_temporary():
    args = noise(2, 9)
    assert fired(inner_product, *args) >= SPREAD
    fast = list(fast_statements(lowered(inner_product, *args)[0].functions[0].body))
    assert any(isinstance(x, For) and x.kind is LoopKind.PARALLEL for x in fast)
    assert not any(isinstance(x, Allocate) and x.dtype for x in fast)


def test_an_expensive_term_is_still_fused():
    def partition(a):
        return np.exp(a).sum(), np.exp(a).sum(axis=0)

    inlined = [x.done for x in remarks(partition, noise(9, 9)) if x.topic is Topic.INLINING]
    assert inlined == [True, True]


def test_fastmath_frees_the_order():
    body = lowered(total, noise(9), fastmath=True)[0].functions[0].body
    assert not any(x.buffer.name == "waiting" for x in statements(body) if type(x) is Allocate)


@pytest.mark.parametrize(
    ("function", "chain"),
    [
        (row_sums, "parallel(i0).unroll(i1, 2)"),
        (row_sums, "tile(i0, i1, 4).parallel(i0_tile)"),
        (row_sums, "reorder(i1, i0).vectorize(i0)"),
        (total, "tile(i0, 4)"),
    ],
)
def test_a_users_schedule_leaves_a_sum_whole(function, chain):
    options = replace(options_of(thread_threshold=0), schedule=read_schedule(chain))
    kernel = Kernel(function, options)
    for shape in SHAPES:
        with thread_count(3):
            assert_equal(kernel(noise(*shape)), function(noise(*shape)))


def test_a_saved_schedule_may_hold_one_sum_within_another(tmp_path):
    a = noise(150, 20)
    (scop,) = tilery.njit(sum_of_sums, cache=False).scops(a)
    scop.save(file := tmp_path / "sums.jscop")
    assert len(json.loads(file.read_text())["statements"]) == 3
    assert_equal(tilery.njit(sum_of_sums, schedule=file, cache=False)(a), sum_of_sums(a))
