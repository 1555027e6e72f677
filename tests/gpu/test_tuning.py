"""What makes a dispatch fast: shared loads, subgroups, fused rows and full tiles.

Each test checks the result, and reads the shader or counts the dispatches.
"""

import numpy as np
import pytest

from benchmarks.case import ints, rand
from benchmarks.suites.arrays import softmax
from tests.gpu.devices import assert_on_device, done, gpu
from tilery.remarks import Topic


def shaders(function, *args, **options):
    return gpu(function, cache=False, **options).explain(*args).detail("shader")


def test_a_stencils_invocation_takes_several_rows_and_shares_their_loads():
    def f(a, b):
        for i in range(1, len(a) - 1):
            for j in range(min(i + 60, a.shape[1])):
                b[i, j] += a[i - 1, j] - a[i + 1, j] * a[i, j]
                b[i, j] *= b[i, j]

    for shape in (3, 1), (6, 3), (39, 70):
        assert_on_device(f, rand(*shape), rand(*shape, seed=1))
    assert "share their loads" in done(f, rand(9, 9), rand(9, 9))[Topic.UNROLLING]


def test_no_load_comes_before_the_check_or_the_test_that_guards_it():
    def f(a, places, out):
        for i in range(len(out)):
            if i < len(a):
                out[i] = a[i]
            out[i] += a[places[i]]

    assert_on_device(f, rand(5), ints(5, 1500), rand(1500))
    assert_on_device(f, rand(5), ints(6, 1500), rand(1500))


def test_the_subscripts_of_many_axes_take_no_division(target):
    def f(a):
        return a[1:, :, 1:, :, 1:] * 2

    for shape in (3, 1, 2, 1, 2), (4, 7, 4, 5, 6):
        assert_on_device(f, rand(*shape))
    code = shaders(f, rand(2, 2, 2, 2, 2))
    assert not any(word in code for word in ("div.", "rem.", "SDiv", "UDiv", "SRem", "SMod"))


def test_subgroups_exchange_values_of_every_width(target):
    def f(a, b, c):
        return a.max(axis=1), (a > 98).any(axis=1), b.sum(axis=1), c.min(axis=1)

    a = ints(100, 5, 700, dtype=np.int8)
    args = a, ints(1 << 50, 5, 700), a.astype(np.float16 if target == "cuda" else np.float32)
    assert_on_device(f, *args)
    assert {"cuda": "shfl.sync", "vulkan": "ShuffleXor"}[target] in shaders(f, *args)


def test_workgroups_share_rows_and_columns_that_are_few_and_long():
    def f(a):
        return a.sum(axis=0), a.sum(axis=1)

    for shape, dispatches in ((3, 40_000), 3), ((40_000, 3), 3), ((30, 30), 2):
        assert assert_on_device(f, ints(1000, *shape))["dispatches"] == dispatches


def test_a_rows_reductions_and_their_users_take_one_dispatch():
    for shape in (1, 1), (70, 3), (3, 1100):
        x = rand(*shape, dtype=np.float32)
        x[-1, -1] = np.nan if shape[0] > 1 else 1
        assert assert_on_device(softmax, x, rtol=1e-6)["dispatches"] == 1
    assert assert_on_device(softmax, rand(2, 9000, dtype=np.float32), rtol=1e-6)["dispatches"] >= 4


def test_a_row_that_is_written_out_in_loops_gets_a_team_too():
    def f(a, tops):
        for n in range(a.shape[0]):
            for i in range(a.shape[1]):
                top, total = 0, 0
                for j in range(1, a.shape[2]):
                    top = max(top, a[n, i, j])
                tops[n, i] += top
                for j in range(1, a.shape[2] - i):
                    a[n, i, j] -= top
                    total += a[n, i, j]
                for j in range(1, a.shape[2]):
                    a[n, i, j] *= total

    for shape, is_one in ((2, 3, 0), True), ((3, 5, 300), True), ((1, 2, 17_000), False):
        counts = assert_on_device(f, ints(1000, *shape), ints(9, *shape[:2]))
        assert (counts["dispatches"] == 1) == is_one


def test_a_row_whose_lanes_would_read_each_others_elements_gets_no_team():
    def f(a):
        e = a - a.max(axis=1, keepdims=True)
        e *= e
        return e[:, ::-1] + e.sum(axis=1, keepdims=True)

    assert assert_on_device(f, ints(1000, 5, 300))["dispatches"] > 1


@pytest.mark.only_on("cuda")
def test_a_float32_product_has_full_tiles_and_wide_loads():
    def f(a, b, c):
        for i in range(c.shape[0]):
            for j in range(c.shape[1]):
                for k in range(a.shape[1]):
                    c[i, j] += a[i, k] * b[k, j]

    args = [rand(*shape, dtype=np.float32) for shape in ((130, 19), (19, 140), (130, 140))]
    said = done(f, *args, fastmath=True)
    assert "128 by 128" in said[Topic.DEVICE] and "8 by 8" in said[Topic.REGISTER_TILING]
    tiled = shaders(f, *args, fastmath=True).split(".entry")[-1]
    assert tiled.count("fma.rn.f32") == 16 * tiled.count("ld.shared.v4") > 0
    assert tiled.count("ld.shared") == tiled.count("ld.shared.v4") and tiled.count("bar.sync") == 1
    expected = args[2] + args[0] @ args[1]
    gpu(f, fastmath=True)(*args)
    assert np.allclose(args[2], expected)
