import numpy as np
import pytest

from tests.support.oracle import assert_same

A = np.array([3, 1, 2, 1, 0])


def states(a):
    state, seen = (1, 2), []
    for k in a:
        items = list(state)
        items.insert(k, int(k))
        state = tuple(items[k % 2 :])
        seen.append(state)
    first, *_ = seen[0]
    facts = state == seen[-1], state != (1, 2), state > (1, 2), 2 in state, state.index(1), first
    return facts, [list(x[::-1] + x * 2) for x in sorted(seen)], np.array(state) + state


def grows(a):
    path = ()
    for k in a:
        path += (k,)
    return list(path), sum(tuple(k for k in a if k)), bool(path)


def paths(depth, path):
    if not depth:
        return sum(path) * len(path)
    return paths(depth - 1, path + (depth,)) - paths(depth - 1, path)  # noqa: RUF005


def grows_by_recursion(a):
    return paths(len(a), ())


def keys(a):
    seen = {(3,), (), (3, 1)}
    for k in range(len(a)):
        seen.add(tuple(int(x) for x in a[:k]))
    low, high = (x for x in a if x > 1)
    return [list(x) for x in seen], low, high


@pytest.mark.parametrize("function", [keys, states, grows, grows_by_recursion])
def test_a_tuple_may_have_any_length(function):
    assert_same(function, A)
    assert_same(function, A[:0])
