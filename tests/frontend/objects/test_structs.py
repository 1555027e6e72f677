from enum import IntEnum
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.oracle import assert_same
from tests.support.structs import blocks, translated
from tilery.ir.statements import If


def step(state):
    state.new[1:-1] = 0.5 * (state.old[2:] + state.old[:-2])
    state.old, state.new = state.new, state.old
    state.time += 0.25


def one_solver(u, steps):
    state = SimpleNamespace(old=u.copy(), new=u.copy(), time=0)
    alias = state
    for _ in range(steps):
        step(state)
    return alias.old, alias.time, alias is state


def add(p, q):
    return SimpleNamespace(x=p.x + q.x, y=p.y + q.y)


def immutable_points(u, steps):
    total, seen = SimpleNamespace(x=0.0, y=0), []
    for k in range(steps):
        total = add(total, SimpleNamespace(x=u[k], y=k))
        seen.append(total)
    return total.x, [p.y for p in seen]


def changed_in_a_list(u, steps):
    cells = [SimpleNamespace(value=x, row=u[k:]) for k, x in enumerate(u)]
    first = cells[0]
    for k in range(steps):
        cells[k % 3].value += cells[k].row[0]
        cells[k].extra = k
    return first.value, first is cells[0], first is cells[1], cells[steps - 1].extra


def linked(u, steps):
    head = None
    for x in u:
        head = SimpleNamespace(value=x, rest=head)
    total = 0.0
    while head is not None:
        rest, head.rest = head.rest, None
        total = total * steps + head.value
        head = rest
    return total


def depth(node):
    return 0 if node is None else 1 + max(depth(node.left), depth(node.right))


def tree(u, steps):
    root = SimpleNamespace(key=u[0], left=None, right=None)
    for x in u * steps % 7:
        node = root
        while (child := node.left if x < node.key else node.right) is not None:
            node = child
        leaf = SimpleNamespace(key=x, left=None, right=None)
        if x < node.key:
            node.left = leaf
        else:
            node.right = leaf
    return depth(root)


def missing_field(u, steps):
    state = SimpleNamespace()
    if steps > 100:
        state.late = 1
    return state.late


@pytest.mark.parametrize(
    ("function", "is_on_heap"),
    [
        (one_solver, False),
        (immutable_points, False),
        (missing_field, False),
        (changed_in_a_list, True),
        (linked, True),
        (tree, True),
    ],
)
def test_a_struct_is_on_the_heap_only_if_it_must_be(function, is_on_heap):
    args = np.arange(9.0) ** 2, 5
    assert_same(function, *args)
    assert bool(blocks(function, *args)) == is_on_heap


class Piece(IntEnum):
    EMPTY, RED, YELLOW = 0, 1, -1


def scores(a):
    row = [Piece.RED if x > 5 else Piece.YELLOW if x else Piece.EMPTY for x in a]
    return [(p * q - 1, -p, p == q, p < 0.5) for p in row for q in row]


def test_int_enums_compute_as_one_number():
    assert_same(scores, np.arange(4) * 3)
    assert sum(isinstance(x, If) and not x.rare for x in translated(scores, np.arange(4))) < 9
