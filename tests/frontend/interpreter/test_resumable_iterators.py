"""Iterators that keep their state between items."""

import itertools

import numpy as np
import pytest

import tilery
from tests.frontend.sources import define
from tests.support.oracle import assert_same, compiled, lowered
from tilery.ir.statements import Allocate
from tilery.ir.visit import walk


def large(values):
    for x in values:
        if x > 1:
            yield x


def fibonacci():
    x, y = 0, 1
    while True:
        yield x
        x, y = y, x + y


def left_and_resumed(a):
    items, factor, seen = iter(a), 2, []
    first, numbers = next(items, None), fibonacci()
    scaled = (x * factor for x in large(a))
    for x in scaled:
        if x > 6:
            break
    factor = 3
    for k, x in enumerate(scaled):
        seen.append((k, x, next(numbers)))
    grown = [1]
    late = iter(grown)
    grown.append(2)
    one, two = late
    grown.append(3)
    return first, seen, list(zip(items, items, strict=False)), one + two, list(scaled)


class Tree:
    def __init__(self, value):
        self.value, self.low, self.high = value, None, None

    def __iter__(self):
        if self.low:
            yield from self.low
        yield self.value
        if self.high:
            yield from self.high


def recursive(a):
    root = Tree(0.0)
    for x in a:
        new = Tree(float(x))
        new.low, new.high, root = root, root, new
    return list(root)


def in_a_list(a):
    queue, found = [large(a[k:]) for k in range(len(a))], []
    while queue:
        items = queue.pop(0)
        if (x := next(items, None)) is not None:
            found.append(x)
            queue.append(items)
    return found


def summing():
    total = 0.0
    while total < 9:
        total += yield total
    return -total


def delegating():
    result = yield from summing()
    yield result


def sending(a):
    receiver = delegating()
    next(receiver)
    found = [receiver.send(float(x)) for x in a[:5]]
    receiver.close()
    return found, next(receiver, None)


class Countdown:
    def __init__(self, left):
        self.left = left

    def __iter__(self):
        return self

    def __next__(self):
        if not self.left:
            raise StopIteration
        self.left -= 1
        return self.left


def inverses(items):
    for k in items:
        try:
            yield 1 / k
        except ZeroDivisionError:
            yield 0.0
    return 7


def failing(a):
    found, mapped = [], map(lambda k: 1 / (k - 1), Countdown(len(a)))  # noqa: C417
    for items in (inverses(Countdown(len(a))), mapped, (1 / (k - 1) for k in range(3))):
        while True:
            try:
                found.append(next(items))
            except ZeroDivisionError:
                found.append(-1.0)
            except StopIteration as stop:
                found.append(stop.value)
                break
    source = iter(a)
    return found, sum(next(source) for _ in range(3))


@pytest.mark.parametrize("function", [left_and_resumed, recursive, in_a_list, sending, failing])
def test_against_python(function):
    for values in ([], [2], [3, 1, 4, 1, 5, 9, 2], [1, 1, 8, 8, 8]):
        assert_same(function, np.array(values, float))


def test_an_end_that_comes_too_soon():
    def f(a):
        items = large(a)
        return next(items), list(zip(fibonacci(), items, strict=True))

    assert isinstance(assert_same(f, np.ones(2)), StopIteration)
    assert isinstance(assert_same(f, np.arange(5.0)), ValueError)


def test_zip_takes_a_spare_item_and_is_a_zip():
    def f(a):
        taken = []
        pairs = zip(map(taken.append, a), range(2), strict=False)
        return isinstance(pairs, zip), len(list(pairs)), taken

    assert_same(f, np.arange(4.0))


def test_the_state_of_a_local_generator_is_not_allocated():
    def f(a):
        return sum(x * y for x, y in zip(large(a), large(a[1:]), strict=False))

    assert_same(f, np.arange(9.0))
    nodes = walk(lowered(f, np.ones(3))[0].functions[0].body)
    assert not any(isinstance(x, Allocate) and x.shape for x in nodes)


def test_code_that_a_type_rules_out_stays_dead():
    def f(a):
        return list(zip(range(9), itertools.combinations(range(len(a)), 2), strict=False))

    assert_same(f, np.ones(4))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("try: yield 1\n    finally: a[0] = 1", "has `finally`"),
        ("try: yield 1\n    except BaseException: a[0] = 1", "catches GeneratorExit"),
        ("while (yield 1): pass", "within this statement"),
    ],
)
def test_what_cannot_be_suspended_is_refused(body, message):
    f = define(f"def g(a):\n    {body}\ndef f(a):\n    x = g(a)\n    return next(x), next(x)")
    with pytest.raises(tilery.CompileError, match=message):
        compiled(f)(np.ones(1))
