"""Loops in which several iterations in a row store to one element."""

import numpy as np

from tests.support.oracle import assert_same, remarks_of
from tilery.remarks import Topic

RNG = np.random.default_rng(0)


def groups(function, *args):
    return sum("grouped" in remark.message for remark in remarks_of(function, *args))


def pool(a, out):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[i >> 1, j // 3] += a[i, j]


def test_pooling_keeps_its_order_and_runs_in_lanes():
    for rows, columns in (0, 3), (3, 0), (1, 1), (2, 2), (5, 100), (6, 101), (7, 102):
        a = RNG.normal(size=(rows, columns)) * 10.0 ** RNG.integers(9, size=(rows, columns))
        for height, width in (4, 34), (4, 33), (2, 34):
            assert_same(pool, a, RNG.random((height, width)))
        assert_same(pool, a, a)
    assert groups(pool, a, a) == 2
    assert any(r.topic is Topic.VECTORISATION and r.done for r in remarks_of(pool, a, a.copy()))


def fold(a, out, n):
    for i in range(n):
        if a[i] < 0:
            continue
        out[i // 2] = out[i // 2] * 0.5 + a[i] * (i % 2) + i // 4
        if a[i] > 1:
            return i
    return -1


def test_exits_and_any_count():
    for n in -(2**63), -3, -1, 0, 1, 2, 5, 8, 9, 2**63 - 1:
        for stop in 3, 4, 8:
            a = np.array([0.1, -1, 0.3, 0.4, 0.5, 0.6, -1, 0.8])
            a[stop:] = 2
            assert_same(fold, a, np.ones(5), n)
    assert groups(fold, a, a, 1) == 1
