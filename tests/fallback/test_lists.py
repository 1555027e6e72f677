"""Loops that read Python's lists, or append to them."""

import numpy as np
import pytest

from tests.support.undecorated import same_in_parts

X = np.linspace(0.5, 3, 300)


@pytest.mark.parametrize(
    ("values", "compiles"),
    [([1.5, 2.0] * 50, True), ([3, 0], True), ([1, 2.5], True), ([2**70], False), (["a"], False)],
)
def test_a_list_of_numbers_is_read_with_its_own_types(values, compiles):
    def work(values, weights):
        s = 0
        for i, value in enumerate(values):
            s += weights[i % 2] / value
        return s, value

    assert bool(same_in_parts(work, values, [1, 2]).compiled) == compiles


def test_a_long_list_gets_a_shadow():
    def search(values, wanted):
        low, high = 0, len(values)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if wanted < values[middle] else (middle, high)
        return low

    assert same_in_parts(search, list(range(1000)), 7).compiled == [2]


def test_a_list_that_changes_gets_a_shadow():
    def work(values):
        for i in range(1, 3):
            values[i] += values[i - 1]
        for i in range(3):
            values[0] += values[i]

    assert same_in_parts(work, [1, 2, 3]).compiled == [1, 3]


def test_items_are_collected_in_a_list_of_the_function():
    def peaks(x, extra):
        found, heights = ["start"], []
        for i in range(len(x)):
            if i % 100 == 0:
                found.append((i, x[i]))
                heights.append(x[i] if i else 0)
        return {"found": found, "heights": heights}

    assert same_in_parts(peaks, X, {}).compiled == [2]


def test_a_list_that_others_can_see_gets_its_items_before_an_exception():
    def work(x, given, state):
        state["own"] = own = []
        shared = []
        state["shared"] = shared
        for i in range(3):
            given.append(x[i])
        for i in range(3):
            own.append(x[i])
        for i in range(400):
            shared.append(x[i])

    assert same_in_parts(work, X, [], {}).compiled == [4, 6, 8]


def test_two_names_for_a_list_that_a_loop_made():
    def work(n, extra):
        for i in range(n):
            first = second = [i]
        first.append(extra)
        return second

    assert same_in_parts(work, 2, {}).result == [1, {}]
