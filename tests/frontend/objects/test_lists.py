import numpy as np
import pytest

from tests.frontend.sources import define
from tests.support.oracle import assembly_of, assert_same, compiled, lowered
from tilery.analysis.effects import effects
from tilery.ir.expressions import AliasSet, Const
from tilery.ir.statements import Allocate

A = np.array([3.0, -1.5, 4.0, 1.0, -5.0, 4.0])


@pytest.mark.parametrize(
    "statements",
    [
        "xs[k] = 7; xs[-1] += xs[0]",
        "xs.append(xs.pop(k)); xs.insert(k, xs.pop()); del xs[0]",
        "xs.extend(xs); xs += (1.0, 2.0); xs.remove(k)",
        "xs = xs[k:] + xs[:-k:2] + xs[::-1] + [k] * k",
        "xs.reverse(); xs *= k",
        "xs.sort(key=abs, reverse=k > 1); xs += sorted(a)",
        "ys = xs; zs = xs.copy(); ys.clear(); xs.append(len(zs))",
        "xs = [xs == list(a), xs != [k], k in xs, bool(xs), xs.count(4), xs.index(k)]",
        "xs = [x * i for i in range(k) for x in xs if x > 0]",
        "xs[k::2] = [0.0] * len(range(6)[k::2]); xs[::-1] = xs; xs[::k] = 1, 2, 3",
        "xs[1:k] = xs; xs[k:1] = a[:2]; xs[-k:] = ()",
        "del xs[k::-2]; del xs[1:k]; del xs[::k]",
        "xs = list(range(1, 20, 3)[k::-1]) + list(range(9, k, -2)[1:k:k])",
        "first, *xs, last = (k, 2, 3, 4); xs.append(first - last)",
    ],
)
def test_operations(statements):
    f = define(f"""
        def f(a, k):
            xs = [x for x in a]
            {statements}
            return xs
    """)
    for k in (0, 1, 4, 9):
        assert_same(f, A, k)


@pytest.mark.parametrize("item", ["(k, k > 9, np.float32(k))", "np.full(k % 3, k)"])
def test_work_at_both_ends(item):
    f = define(f"""
        def f(moves):
            xs, seen = [], []
            for k, move in enumerate(moves):
                if move == 0:
                    xs.append({item})
                elif move < 3:
                    xs.insert((move - 1) * (k % 9 - 4), {item})
                elif len(xs) > 1:
                    seen.append(xs.pop(-1 if move == 3 else (move - 4) * (k % len(xs) - 1)))
            return xs, seen
    """)
    rng = np.random.default_rng(0)
    for choices in [0, 1, 2, 3, 4, 5], [0, 0, 4], [1, 1, 3], [0, 1], [0, 4], [1, 3, 4]:
        assert_same(f, rng.choice(choices, 300))


def test_an_item_outlives_its_place_in_the_list():
    def f(n):
        rows, total = [[i] * 40 for i in range(n)], 0
        for i in range(n):
            first, last = rows.pop(0), rows[-1]
            rows[-1] = [-1] * 40
            rows.append([-2] * 40)
            rows[0] += [i] * 40
            total += sum(first) + sum(last)
        return total

    assert_same(f, 50)


def test_a_long_linked_list_is_freed_without_recursion():
    def f(n):
        node = []
        for i in range(n):
            node = [(i, node)]
        return node[0][0]

    assert compiled(f)(300_000) == 299_999


def test_a_shape_that_has_changed_at_its_head():
    def f(n):
        shorter, longer = [1, 2, 3], [2]
        shorter.pop(0)
        longer.insert(0, n)
        return np.zeros(shorter).size, np.zeros(longer).size

    assert_same(f, 4)


def test_the_rows_of_a_list_start_with_no_spare_room():
    def f(n):
        return [[i, i + 1] for i in range(n)][-1][0]

    assert_same(f, 3)
    found = effects(lowered(f, 3)[0].functions[0].body).declares.values()
    columns = [x for x in found if x.buffer.alias_set is AliasSet.LIST_NUMBERS]
    assert [x.shape for x in columns if isinstance(x, Allocate)] == [(Const(2),)]


def test_bad_counts_of_repeats():
    assert isinstance(assert_same(lambda a: list(a) * 2.5, A[:0]), TypeError)
    assert isinstance(assert_same(lambda n: len([0] * n), 2**62), MemoryError)


def test_a_short_local_stack_takes_no_memory_no_references_and_no_loop():
    def f(i, j):
        stack = [(i, j)]
        stack.append((j, i))
        return stack.pop(), stack.pop(0)

    assert_same(f, 1, 2)
    assert not effects(lowered(f, 1, 2)[0].functions[0].body).has_loop
    assert not any(name in assembly_of(f, 1, 2) for name in ("tilery_allocate", "tilery_retain"))


def test_a_list_that_grows_while_it_is_iterated():
    def f(n):
        queue = [1]
        for x in queue:
            if x < n:
                queue.append(2 * x)
                queue.append(2 * x + 1)
        return len(queue), sum(queue)

    assert_same(f, 500)


def test_a_helper_changes_its_callers_list():
    def push(stack, x):
        stack.append((x, x * 0.5))

    def f(n):
        stack, total = [], 0.0
        for k in range(n):
            push(stack, k)
        while stack:
            i, x = stack.pop()
            total = total * 0.5 + i + x
        return total

    assert_same(f, 20)
    assert_same(f, 0)


def test_lists_of_lists_keep_their_aliases():
    def f(n):
        table = [[0] * n for _ in range(n)]
        shared = [[1, 2]] * 2
        for i in range(n):
            table[i][i] = i + 1
        shared[0].append(3)
        table.append(shared[1])
        return table

    assert_same(f, 3)


def test_a_list_keeps_its_arrays_alive():
    def f(n):
        rows = []
        for k in range(n):
            rows.append(np.full(k, k))
        return rows, sum(len(row) for row in rows)

    assert_same(f, 30)


def test_each_element_keeps_its_own_type():
    def f(a):
        sums = [0] * 3
        for k in range(2):
            sums[k] += a[k]
        return [x / 3 for x in sums], [x // 2 for x in sums]

    assert_same(f, A.astype(np.float32))


def test_an_argument_may_be_a_list_of_numbers():
    def f(weights, places, flags):
        ordered = sorted(weights)
        ordered.append(len(flags))
        return [weights[k] * 2 for k in places], ordered, flags.count(True), np.array(places)

    assert_same(f, [0.5, -1.0, 3.0], [2, -3], [True, False, True])
    assert_same(f, [np.float32(0.1)] * 100, [], [])
    assert_same(f, [0.5], [1], [True])


@pytest.mark.parametrize(
    "body", ["x[0] = 1", "x.sort()", "y = x if n else [2]; y += [3]", "[x][0].pop()"]
)
def test_the_caller_sees_the_changes_to_a_list_argument(body):
    function, items, expected = define(f"def f(x, n):\n    {body}"), [3, 2], [3, 2]
    compiled(function, optimise=False)(items, 1)
    function(expected, 1)
    assert items == expected != [3, 2]
