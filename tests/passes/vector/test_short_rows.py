"""Loops over rows that are shorter than a few vectors."""

import numpy as np
import pytest

from tests.support.oracle import assembly_of, assert_same, lowered
from tilery.analysis.effects import effects
from tilery.ir.statements import For, LoopKind, Store
from tilery.ir.visit import statements, walk
from tilery.targets.cpu import runnable_models

RNG = np.random.default_rng(0)


def advance(position, velocity, first, columns):
    for i in range(first, position.shape[0]):
        for k in range(columns):
            position[i, k] += velocity[i - first, k] * 0.5


def joins_rows(function, *args):
    return any("end to end" in remark.message for remark in lowered(function, *args)[1])


@pytest.mark.parametrize("cpu", runnable_models())
def test_rows_that_follow_each_other_are_joined(cpu):
    for rows in 0, 1, 5, 1024, 1027, 2050:
        for width, other, columns in (
            (3, 3, 3),
            (3, 3, 2),
            (3, 4, 3),
            (4, 3, 3),
            (1, 1, 1),
            (3, 3, 0),
        ):
            arrays = RNG.random((rows, width)), RNG.random((rows, other))
            assert_same(advance, *arrays, 2, columns, cpu=cpu)
    assert_same(advance, RNG.random((9, 3))[::-1], RNG.random((9, 3)), 0, 3, cpu=cpu)
    assert_same(advance, RNG.random((40_000, 3)), RNG.random((40_000, 3)), 0, 3, cpu=cpu, threads=3)


def brighten(image, out):
    out[...] = image + 1
    return image.max(), image.astype(np.float32)


def test_the_rows_of_an_image_are_joined_on_each_axis_that_has_no_gaps():
    image = RNG.integers(0, 250, (40, 900, 4), np.uint8)
    cuts = np.s_[:], np.s_[:, :, :3], np.s_[:, :7], np.s_[::2], np.s_[::-1, ::-1], np.s_[:, :, :0]
    for cut in cuts:
        for out in (np.zeros_like(image)[cut], np.zeros(image[cut].shape, np.uint8)):
            assert_same(brighten, image[cut], out, threads=3)
    assert joins_rows(brighten, image, image.copy())


def test_rows_stay_apart_if_they_depend_on_each_other_or_on_their_number():
    def running(a):
        for i in range(1, a.shape[0]):
            for k in range(a.shape[1]):
                a[i, k] += a[i - 1, k]

    def numbered(a):
        for i in range(a.shape[0]):
            for k in range(a.shape[1]):
                a[i, k] += i

    def labelled(a):
        for i in range(a.shape[0]):
            for k in range(a.shape[1]):
                a[i, k] = i

    def into_first(a):
        for i in range(1, a.shape[0]):
            for k in range(a.shape[1]):
                a[0, k] += a[i, k]

    a = RNG.random((20, 3))
    assert_same(labelled, a.astype(int))
    assert joins_rows(advance, a, a, 0, 3)
    for kernel in running, numbered, into_first:
        assert_same(kernel, a)
        assert not joins_rows(kernel, a)


def pool(a, out):
    for j in range(len(out)):
        out[j] = max(a[2 * j], a[2 * j + 1]) + a[3 * j]


def test_the_last_vector_of_a_short_stride_needs_no_gather():
    for n in range(0, 40, 3):
        assert_same(pool, RNG.random(max(3 * n - 2, 2 * n), np.float32), np.zeros(n, np.float32))
    assert "gather" not in assembly_of(pool, np.ones(9), np.ones(3), cpu="avx512")


def test_a_few_elements_of_any_stride_are_not_gathered():
    def double(a, out):
        for k in range(len(a)):
            out[k] = a[k] * 2

    for n in 2, 4, 5, 8, 9:
        args = RNG.random(2 * n, np.float32)[::2], np.zeros(n, np.float32)
        assert_same(double, *args)
    body = lowered(double, *args, cpu="avx512")[0].functions[0].body
    assert any(isinstance(x, For) and x.is_remainder and x.step == 1 for x in statements(body))


def test_rows_and_columns_are_checked_apart():
    def resize(source, out, scale):
        for i in range(out.shape[0]):
            for j in range(out.shape[1]):
                out[i, j] = source[int(i * scale), int(j * scale)]

    for shape in (9, 9), (11, 9), (9, 11), (11, 0), (0, 11):
        assert_same(resize, RNG.random((5, 5)), np.zeros(shape), 0.5)
    body = lowered(resize, np.ones((5, 5)), np.ones((9, 9)), 0.5)[0].functions[0].body
    loops = [stmt for stmt in statements(body) if isinstance(stmt, For) and stmt.id]
    checking = [x for x in loops if any(b.name == "passed" for b in effects(x).writes)]
    assert checking and not any(y.id != x.id for x in checking for y in loops if y in walk(x))


def test_the_few_bytes_of_a_pixel_need_no_mask():
    def enlarge(a, times):
        return np.repeat(a, times)

    for times in 0, 1, 4, 5:
        assert_same(enlarge, np.arange(70, dtype=np.uint8), times)
    body = lowered(enlarge, np.ones(9, np.uint8), 2, cpu="avx512")[0].functions[0].body
    assert any(isinstance(x, For) and x.is_remainder and x.step == 1 for x in statements(body))


def test_a_few_chains_of_searches_run_one_at_a_time():
    def walk_chains(cdfs, draws, out):
        for i in range(out.shape[0]):
            for t in range(out.shape[1] - 1):
                out[i, t + 1] = np.searchsorted(cdfs[out[i, t]], draws[i, t], side="right")

    cdfs = np.tile([0.2, 0.7, 1.0], (3, 1))
    for rows in 1, 5:
        assert_same(walk_chains, cdfs, RNG.random((rows, 9)), np.zeros((rows, 9), int))
    program = lowered(walk_chains, cdfs, np.ones((9, 9)), np.ones((9, 9), int), cpu="avx512")[0]
    loops = [x for x in statements(program.functions[0].body) if isinstance(x, For)]
    assert any(x.is_remainder and x.step == 1 and effects(x.body).has_loop for x in loops)


def test_a_few_rows_are_not_gathered_into_lanes():
    def smooth(a, out):
        for i in range(a.shape[0]):
            level = 0.0
            for k in range(a.shape[1]):
                level = level * 0.5 + a[i, k]
                out[i, k] = level

    for rows in 1, 4, 5, 11:
        assert_same(smooth, RNG.random((rows, 9)), np.zeros((rows, 9)))
    program = lowered(smooth, np.ones((9, 9)), np.ones((9, 9)), cpu="avx512")[0]
    loops = [
        x for x in statements(program.functions[0].body) if isinstance(x, For) and x.is_remainder
    ]
    assert any(loop.step == 1 and effects(loop.body).has_loop for loop in loops)


def test_rows_that_are_updated_in_place_end_without_a_mask():
    def shear(a, row):
        for i in range(a.shape[0]):
            for j in range(len(row)):
                a[i, j] -= row[j] * i

    for n in *range(18), 63, 64, 79, 143:
        assert_same(shear, RNG.random((3, n + 1)), RNG.random(n))
    body = (
        lowered(shear, np.ones((9, 9)), np.ones(9), cpu="avx512", parallel=False)[0]
        .functions[0]
        .body
    )
    stores = (x for x in statements(body) if isinstance(x, Store) and x.indices and not x.mask)
    assert {x.value.type.lanes for x in stores} == {1, 2, 4, 8, 16}


def test_a_table_for_each_row_is_not_updated_by_scatters():
    def add_groups(values, labels, out):
        for i in range(len(values)):
            for j in range(len(labels)):
                if labels[j] >= 0 and not np.isnan(values[i, j]):
                    out[i, labels[j]] += values[i, j]

    args = RNG.choice([np.nan, 1, 2], (9, 20)), RNG.integers(-1, 3, 20), np.zeros((9, 3))
    assert_same(add_groups, *args)
    assert "scatter" not in assembly_of(add_groups, *args, cpu="avx512")


def test_a_short_sum_within_an_irregular_loop_takes_no_task():
    def walk_away(points, links):
        at, total = 0, 0
        while links[at] > 0:
            at, distance = links[at], 0
            for k in range(points.shape[1]):
                distance += points[at, k] ^ points[0, k]
            total ^= distance
        return total

    for n in 0, 3, 100, 70_000:
        args = RNG.integers(0, 99, (3, n)), np.array([2, 0, 1])
        assert_same(walk_away, *args, threads=2)
    code = list(statements(lowered(walk_away, *args)[0].functions[0].body))
    tasks = [x for x in code if isinstance(x, For) and x.kind is LoopKind.PARALLEL]
    in_tasks = set(map(id, statements(*tasks)))
    assert tasks and any(isinstance(x, For) and x.step > 1 and id(x) not in in_tasks for x in code)
