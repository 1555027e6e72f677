import sys

import numpy as np
import pytest

from tests.frontend.sources import define
from tests.support.oracle import assert_equal, assert_same, compiled, options_of
from tilery import CompileError, pipeline
from tilery.abi.signature import sig_of
from tilery.remarks import Topic

A = np.arange(6.0)


def copied(items):
    return [item for item in items]  # noqa: C416


def test_items_of_each_kind_cross_in_both_directions():
    pairs = [(np.int8(-3), np.True_, False), (np.int8(4), np.False_, True)]
    for items in (pairs, [np.complex64(1 + 2j)], [range(3), range(9, 0, -2)], []):
        assert_same(copied, items, optimise=False)
    assert_same(lambda rows: [list(row) for row in rows], [[1, 2], [3]], optimise=False)


def test_arrays_in_a_list_are_the_callers_own():
    def f(rows, k):
        for row in rows:
            row += rows[0][1]
        return rows[k]

    rows, expected = ([A.copy(), np.ones(2)] for _ in range(2))
    last = rows[1]
    before = sys.getrefcount(last)
    assert compiled(f)(rows, 1) is last
    assert sys.getrefcount(last) == before
    f(expected, 1)
    assert_equal(rows, expected)


@pytest.mark.parametrize(("w", "term"), [([0.5], "w[0] * a[k, j]"), ([np.eye(9)], "w[0][k, j]")])
def test_a_product_that_reads_a_list_argument_is_tiled(w, term):
    f = define(f"""
        def f(w, a, c):
            for i in range(len(c)):
                for j in range(len(c)):
                    for k in range(len(c)):
                        c[i, j] += a[i, k] * ({term})
    """)
    square = sig_of(np.eye(9))
    _, remarks = pipeline.lower(f, (sig_of(w), square, square), options_of())
    assert Topic.REGISTER_TILING in {remark.topic for remark in remarks if remark.done}


def test_a_list_argument_can_be_printed(capsys):
    compiled(define("def f(x):\n    print(x)"), optimise=False)([[3], [1]])
    assert capsys.readouterr().out == "[[3], [1]]\n"


def test_arrays_in_a_list_may_overlap_each_other_and_other_arguments():
    def f(rows, y):
        for i in range(len(y)):
            rows[0][i] = rows[1][i] + y[i]

    x = np.arange(40.0)
    assert_same(f, [x[1:], x[:-1]], x[:-1])
    assert_same(f, [x[:9], np.ones(40)], np.ones(40))  # It fails after some writes.
    assert_equal(x, np.arange(40.0))  # The oracle gave each run a copy of its own.


def test_a_list_may_mix_types_and_contain_itself():
    endless = []
    endless.append(endless)
    assert compiled(copied, optimise=False)(endless)[0] is endless
    assert_same(copied, [1, 2.0, A, A[::2]], optimise=False)
    with pytest.raises(CompileError, match="in 'items', a list holds an int beyond 64 bits"):
        compiled(copied)([(1, 1 << 70)])
