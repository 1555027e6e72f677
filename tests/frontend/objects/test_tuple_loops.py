import numpy as np
import pytest

from tests.frontend.sources import define
from tests.support.oracle import assert_same, compiled
from tilery import CompileError
from tilery.abi.signature import sig_of
from tilery.frontend import Inlining, translate
from tilery.ir.statements import For
from tilery.ir.visit import statements

M = np.arange(12.0).reshape(3, 4)


def body_of(f, *args):
    sigs = tuple(map(sig_of, args))
    return translate(f, sigs, fastmath=False, inlining=Inlining.WHERE_IT_PAYS).functions[0].body


def count_loops(f, *args):
    return sum(isinstance(stmt, For) for stmt in statements(body_of(f, *args)))


def neighbours(offsets):
    return define(f"""
        def f(m):
            total = 0.0
            for di in {offsets}:
                for dj in {offsets}:
                    for x in m[1 + di]:
                        total += x * dj + di
            return total
    """)


@pytest.mark.parametrize("offsets", ["(-1, 0, 1)", "[1, -1, 0]", "reversed((0, 1))"])
def test_a_large_body_is_not_copied(offsets):
    assert count_loops(neighbours(offsets), M) == 3
    assert_same(neighbours(offsets), M)


def test_a_small_body_is_copied():
    def f(m):
        total = 0.0
        for di, dj in ((0, 1), (1, 0), (0, -1)):
            total += m[1 + di, 1 + dj]
        return total

    assert count_loops(f, M) == 0
    assert_same(f, M)


@pytest.mark.parametrize(
    "body",
    [
        "for k in (0, 1): s += m.sum(axis=k)[1]",
        "for k in (0, 1): s += m[k].sum()\n    s += m.sum(axis=k)[1]",
        "for k in (-1, 0, 1): s += m[k].sum() * 2**k",
        "for k in (30, 60, 90): s += m[0].sum() * (1 << k)",
        "for k in (1 << 40, 1 << 41): s += m[0].sum() / (k * k)",
        "for k in (1000, 2000):\n        for j in (0, 1): s += m[j].sum() / (k + j) ** 7",
        "for k in (-8.0, 8.0): s += m[0].sum() * k**0.5",
        "for k in (0, 1, 2): t += (m[k].sum(),)",
    ],
)
def test_a_body_that_needs_constant_items_gets_them(body):
    f = define(f"def f(m):\n    s, t = 0.0, ()\n    {body}\n    return s, t")
    assert_same(f, M, optimise=False)


def test_a_long_tuple_is_a_table():
    def f(pairs, k):
        total = 0
        for i, x in pairs:
            total += i * x
        return total, pairs[k]

    pairs = tuple((k * k % 7, k / 2 if k % 3 else k) for k in range(40))
    assert count_loops(f, pairs, 0) == 1
    assert_same(f, pairs, 4)
    assert_same(f, pairs, -1)
    assert_same(f, pairs, 40)


@pytest.mark.parametrize("length", [20, 300])
def test_a_long_tuple_of_constants(length):
    items = tuple((k * k % 7, k % 3 == 0) for k in range(length))
    f = define(f"def f(k): return {items}[k], sum(x for x, flag in {items} if flag)")
    assert_same(f, length - 2)


@pytest.mark.parametrize("cls", [int, np.float32, np.bool])
def test_a_long_tuple_of_numbers_takes_one_parameter(cls):
    def f(t, k):
        return t[k], t[-2], [x for x in t if x], t[60:]

    items = tuple(cls(k * k % 5) for k in range(70))
    assert len(sig_of(items).slots) == 1
    assert_same(f, items, 3)
    assert_same(f, (*items[1:], cls(1)), -1)


def test_an_item_of_a_long_global_tuple_can_be_an_axis():
    f = define("def f(a): return a.sum(axis=AXES[3]) + AXES[69]")
    for axes in ((0, 1) * 35, (1, 0) * 35):
        f.__globals__["AXES"] = axes
        assert_same(f, np.arange(6).reshape(2, 3), optimise=False)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return len(n)", "'n' is a tuple of 10,001 items"),
        ("t = (1,) * 6000; return t + t", "a tuple of 12,000 items is too long"),
        ("for x in (1, None) * 501: pass", "more than 1,000 copies"),
    ],
)
def test_limits(body, message):
    with pytest.raises(CompileError, match=message):
        compiled(define(f"def f(n):\n    {body}"))((0,) * 10_001 if "(n)" in body else 0)
