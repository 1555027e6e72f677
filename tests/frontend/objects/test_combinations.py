"""Features that once failed only where they met each other. `fuzz.programs` looks for such."""

from collections import defaultdict

import pytest

import tilery
from tests.support.graphs import assert_same_graph


class Node:
    def __init__(self, value):
        self.value = value


def assert_agrees(function, make_arguments=lambda: (3,)):
    assert_same_graph(function, make_arguments, optimise=False)


def test_a_set_display_compiles_in_a_loop():
    def f(n):
        seen = {n, 1}
        for k in range(n):
            seen.intersection_update({k, n})
        return seen

    assert_agrees(f)


def test_what_finally_assigns_is_kept():
    def f(n):
        try:
            first = 6 // n
        finally:
            last = n
        return first, last

    assert_agrees(f)


def test_a_field_is_assigned_in_a_list_that_has_other_items_too():
    def f(items):
        failures = 0
        for item in items:
            try:
                item.value = 5
            except AttributeError:
                failures += 1
        return failures

    assert_agrees(f, lambda: ([Node(1), 2, "a", (1, 2), None, [3]],))


def test_reversed_ends_when_its_list_has_shrunk_past_it():
    def f(n):
        items, seen = list(range(3 * n)), []
        for k, item in enumerate(reversed(items)):
            seen.append(item)
            del items[-1 - k // 2 :]
        for pair in zip(reversed(items), range(n), strict=False):
            seen += pair
            items.clear()
        late, empty = reversed(seen), list(reversed(items))
        seen.pop()
        return seen, list(late), empty

    assert_same_graph(f, lambda: (3,))


def looks_up_its_first_key(n):
    table = defaultdict(float, {k: k / 2 for k in range(n, 9)})
    return table[next(iter(table))], table


def test_an_iterator_with_state_yields_only_keys():
    assert tilery.njit(looks_up_its_first_key)(3) == looks_up_its_first_key(3)


def test_tuples_that_nest_without_end_are_refused():
    def nests(n):
        chain = [0]
        for k in range(n):
            chain.append((k, chain[-1]))
        return len(chain)

    with pytest.raises(tilery.CompileError, match="nested over"):
        tilery.njit(nests)(3)
