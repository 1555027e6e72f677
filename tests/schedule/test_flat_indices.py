"""Subscripts such as `i * m + j`, read as those of an array with rows."""

import numpy as np
import pytest

from benchmarks.case import rand
from tests.schedule.probes import EAGER, assert_optimised_same, fired
from tests.support.oracle import assert_same
from tilery.remarks import Topic


def padded_cube(nx, ny, nz, a, b):
    plane = (ny + 2) * (nz + 2)
    for i in range(1, nx + 1):
        for j in range(1, ny + 1):
            for k in range(1, nz + 1):
                p = i * plane + j * (nz + 2) + k
                b[p] = a[p - plane] + a[p + nz + 2] - a[p - 1]


def mirrored_pixels(n, m, a, b):
    for i in range(n):
        for j in range(m):
            for c in range(3):
                b[3 * (i * m + m - 1 - j) + c] = a[3 * (i * m + j) + 2 - c]


def through_a_temporary(n, m, a, b):
    rows = np.zeros(n * m)
    for i in range(n):
        for j in range(m):
            if i > 0:
                rows[i * m + j] = a[(i - 1) * m + j]
    for j in range(m):
        for i in range(n):
            b[j * n + i] = rows[i * m + j] + rows[i * m + m - 1]


def butterflies(n, m, a, _):
    for start in range(0, 2 * n * m, 2 * m):
        for k in range(m):
            x, y = a[start + k], a[start + k + m]
            a[start + k], a[start + k + m] = x + y, x - y


@pytest.mark.parametrize(
    ("kernel", "sizes"),
    [
        (padded_cube, (5, 4, 7)),
        (mirrored_pixels, (7, 13)),
        (through_a_temporary, (7, 13)),
        (butterflies, (7, 13)),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_rows_are_found(kernel, sizes):
    a, b = rand(400), rand(400, seed=1)
    assert fired(kernel, *sizes, a, b, **EAGER) >= {Topic.DELINEARISATION, Topic.THREADING}
    assert_optimised_same(kernel, *sizes, a, b, **EAGER)


def windows(n, m, step, a, b):
    for i in range(n):
        for j in range(m):
            b[i * step + j] = 0.5 * b[i * step + j] + a[i * m + j]


@pytest.mark.parametrize("step", [9, 12, 11, 4, 1, 0, -1, -9, 60, 2**62])
def test_rows_that_overlap_wrap_or_end_early(step):
    for n, m in [(7, 9), (7, 0), (0, 9), (1, 9), (7, -2), (12, 9)]:
        assert_same(windows, n, m, step, rand(100), rand(75), threads=3, **EAGER)


def test_views_that_overlap_or_step_backwards():
    both = rand(300)
    assert_same(windows, 7, 9, 9, both[3:], both, threads=3, **EAGER)
    assert_optimised_same(windows, 7, 9, 10, rand(200)[::-3], rand(200)[::2], **EAGER)
