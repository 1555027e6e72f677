import numpy as np
import pytest

from tests.frontend.sources import define
from tests.schedule.probes import EAGER, assert_optimised_same, remarks
from tests.support.oracle import assert_same
from tilery.remarks import Topic

A, B, C = np.random.default_rng(0).random((3, 13, 13))
X = A[0]


def topics_at(function, line, *args):
    """The optimisations of the loops from this line of the function on."""
    first = function.__code__.co_firstlineno + line
    found = remarks(function, *args, **EAGER)
    return {remark.topic for remark in found if remark.done and remark.loc.line >= first}


@pytest.mark.parametrize(
    ("items", "term"), [("2.0, 3.0", "w[0] * a[i, k] * b[k, j]"), ("a, b", "a[i, k] * w[-1][k, j]")]
)
def test_a_product_that_reads_a_list_is_tiled(items, term):
    f = define(f"""
        def f(a, b, c):
            w = [{items}]
            for i in range(len(c)):
                for j in range(len(c)):
                    for k in range(len(c)):
                        c[i, j] += {term}
    """)
    assert {Topic.REGISTER_TILING, Topic.THREADING} <= topics_at(f, 2, A, B, C)
    assert_optimised_same(f, A, B, C, threads=(2,), **EAGER)


@pytest.mark.parametrize(
    "loop",
    [
        "for i in range(len(xs)): xs[i] = 2 * xs[i] + a[i]",
        "for i, x in enumerate(xs): a[i] = x * x",
        "for i, (x, y) in enumerate(zip(xs, a)): xs[i] = x - y",
    ],
)
def test_a_loop_over_a_list_is_vectorised_and_threaded(loop):
    f = define(f"""
        def f(a):
            xs = list(a + 1)
            {loop}
            return xs[-1]
    """)
    assert {Topic.VECTORISATION, Topic.THREADING} <= topics_at(f, 2, X)
    assert_optimised_same(f, X, threads=(2,), **EAGER)


@pytest.mark.parametrize(
    "statement",
    [
        "ys.append(x) if len(xs) < 40 else None",
        "ys.pop() if ys else None",
        "ys[-1] += x",
        "box[0].append(x) if len(xs) < 40 else None",
        "box[0] = [x]; total += box[0][0]",
        "total += grow(ys, len(xs) < 40)",
        "xs = ys = [x]",
    ],
)
def test_a_change_through_an_alias_is_seen(statement):
    f = define(
        f"""
        def grow(items, k):
            for _ in range(k):
                items.append(0.5)
            return len(items)

        def f(a, same):
            xs = list(a)
            ys = xs if same else list(a)
            box, total = [ys], 0.0
            for x in xs:
                {statement}
                total += x * xs[0] + len(xs) + len(box[0])
            return total
        """,
    )
    assert_same(f, X, True)
    assert_same(f, X, False)


def test_an_item_that_is_never_reached_need_not_exist():
    def f(a, count, k, reach):
        rows = [[a[: n + 1]] if n % 2 else None for n in range(count)]
        total = 0.0
        for i in range(len(a)):
            if i >= reach:
                total += rows[k][0][0] * a[i]
        return total

    for count, k in [(0, 0), (2, 0), (2, 1), (2, -1), (2, 5), (2, -3), (2, 1 << 50), (20, 19)]:
        assert_same(f, X, count, k, 3)
        assert_same(f, X, count, k, 99)


def test_items_that_overlap_what_is_written():
    def f(a):
        w = [a[1:], a[:-1]]
        for i in range(len(a) - 1):
            w[0][i] += w[1][i]

    assert_same(f, X, **EAGER)


def test_what_follows_a_loop_over_a_list():
    def f(a, n, limit):
        last = row = None
        for last in list(a[:n]):
            row = a * last
            if last > limit:
                break
        else:
            return -1, last, row
        return 1, last, row

    for n, limit in [(0, 0.5), (5, 0.5), (5, 2.0)]:
        assert_same(f, X, n, limit)
