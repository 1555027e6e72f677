import itertools
from collections import namedtuple
from typing import NamedTuple

import numpy as np
import pytest

import tilery
from tests.frontend.sources import define
from tests.support.oracle import assert_same, lowered
from tilery.abi.signature import sig_of
from tilery.frontend import translate
from tilery.ir.expressions import AliasSet
from tilery.ir.statements import Bind, For
from tilery.ir.visit import statements

A = np.array([3.0, -1.5, 4.0, 1.0, -5.0])
M = np.arange(12).reshape(3, 4)
Point = namedtuple("Point", "x y z", defaults=[7])


@pytest.mark.parametrize(
    "clause",
    [
        "i, x in enumerate(a, 5)",
        "i, x in enumerate(range(2, 9, 3))",
        "i, x in zip(range(1, 4), a)",
        "i, x in zip(a, (1, 2.5, True))",
        "i, x in zip(a, m[0], strict=True)",
        "i, (x, _) in enumerate(zip(reversed(a), m))",
        "i, x in np.ndindex(m.shape)",
        "i, x in ((1, 2.0), (3, a[0]))",
        "i, x in [(1, 2), (3, 4)]",
        "i, x, *_ in (m.shape, (1, 2, 3))",
        "i, x, _, _ in m",
        "i, x in m",
        "i, x in ((k, v) for k in range(3) for v in a if v > k)",
        "i, x in map(divmod, m[1], (2, 3, 4))",
        "i, x in enumerate((v for v in a if v > 0), 2)",
        "i, x in zip(itertools.count(3, 2), a)",
        "i, x in enumerate(tuple(range(40)))",
    ],
)
def test_loops(clause):
    f = define(f"""
        def f(a, m):
            total = 0.5
            for {clause}:
                if x == 9:
                    break
                total = total * 2 + i - 3 * x
            return total
    """)
    assert_same(f, A, M)


def test_a_loop_over_an_array_sees_writes_ahead_of_it():
    def f(a):
        for k, x in enumerate(a):
            a[(k + 1) % len(a)] += x

    assert_same(f, A)


def test_product():
    def f(n):
        return sum(i * 10 - j for i, j in itertools.product(range(n), repeat=2) if i != j)

    assert_same(f, 4)


@pytest.mark.parametrize(
    "expression",
    [
        "t[k], t[-1], t[1:], t[::-1], len(t)",
        "t + (k,) * 2, (*t, *m.shape)",
        "t == (1, 2.5, k), (k, 1) < (2, 0), t != None, () < t",
        "k in t, 2.5 not in t, k in [1, 5], k in range(0, 9, 2)",
        "t.index(k), t.count(k)",
        "min(t), max(t, key=lambda x: -x), sum(t), any(t), all(t)",
        "tuple(m.shape[i] + k for i in range(m.ndim))",
        "functools.reduce(max, a[k:]), functools.reduce(lambda x, y: x * 2 + y, t, k)",
        "tuple(x * 2 for x in t), tuple(reversed(t))",
        "max(a), min(x for x in a if x > k), max((x for x in a if x > 9), default=k)",
        "sum(x * y for x, y in zip(a, a)), range(2, 20, 3)[k]",
    ],
)
def test_tuples_and_generators(expression):
    f = define(f"def f(a, m, t, k): return {expression}")
    for k in (1, 2, 8):
        assert_same(f, A, M, (1, 2.5, 2), k)


def test_named_tuples():
    def f(p, n):
        q = Point(p.y, y=p[0])
        for _ in range(n):
            q = q._replace(x=q.x + p.z[0])
        x, _, z = q
        return q, x + z

    assert_same(f, Point(1, 2.0, A), 3)


def test_unpacking_the_wrong_number():
    def f(t):
        x, y = t
        return x + y

    for value in [(1, 2, 3), (1,), A]:
        assert isinstance(assert_same(f, value), ValueError)
    assert isinstance(assert_same(f, 3), TypeError)


def test_prange_is_a_range_that_can_be_declared_independent():
    def f(a, where):
        for k in tilery.prange(1, len(a), 2):
            a[k] += k
        for k in tilery.prange(len(a), independent=True):
            a[where[k]] *= k

    args = (A, np.array([4, 2, 0, 1, 3]))
    assert_same(f, *args)
    body = translate(f, tuple(map(sig_of, args)), fastmath=False).functions[0].body
    assert [loop.assume_independent for loop in statements(body) if isinstance(loop, For)] == [
        False,
        True,
    ]


def test_a_named_tuples_own_methods():
    class Vector(NamedTuple):
        x: float
        y: float

        @property
        def square(self):
            return self.dot(self)

        def dot(self, other):
            return self.x * other.x + self.y * other.y

    class Added(Vector):
        def __add__(self, other):
            return Added(self.x + other.x, self.y + other.y)

        def __lt__(self, other):
            return self.y < other.y

        @classmethod
        def zero(cls):
            return cls(0.0, 0.0)

    class Reversed(Vector):
        def __getitem__(self, i):
            return self.y

    def operators(v):
        total = sum((v, Added(-9.0, 1.0)), Added.zero())
        return total, 2 * v, (1,) + v, total < v, total > v, v != (3, 4), min(v, total), bool(v)  # noqa: RUF005

    assert assert_same(lambda v: v.square + v.dot(Vector(1, 0)), Vector(3.0, 4.0)) == 28
    assert_same(operators, Added(3.0, 4.0))
    with pytest.raises(tilery.CompileError, match="__getitem__ of its own"):
        assert_same(lambda v: v[0], Reversed(3.0, 4.0))


def walks_listed_rows(a):
    total = 0
    for k, (row, last) in enumerate(zip(a.tolist(), a[:, -1].tolist(), strict=True), start=1):
        a[k % len(a)] = 0
        row.append(last)
        total += k * sum(row)
    return total


def test_a_loop_over_tolist_makes_one_row_at_a_time():
    a = np.arange(12).reshape(4, 3)
    assert type(assert_same(walks_listed_rows, a)) is int
    code = statements(lowered(walks_listed_rows, a)[0].functions[0].body)
    columns = [x.buffer for x in code if isinstance(x, Bind)]
    assert not any(buffer.alias_set is AliasSet.LIST_REFERENCES for buffer in columns)
