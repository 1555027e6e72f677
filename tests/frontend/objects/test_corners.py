"""What a program can find out about values that compiled code represents in its own way."""

import collections
import itertools
import random
import types
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pytest

import tilery
from tests.support.oracle import assert_same, compiled

_Counter__step = 3
__step = 100


class Counter:
    def __init__(self):
        self.count = 0

    def add(self, __times=2):
        def __scaled(x):
            return x * __times

        self.count += __scaled(__step)
        return self.count


def test_private_names_in_a_class_are_mangled():
    assert assert_same(lambda: Counter().add()) == 6


def test_the_class_of_a_bound_method():
    def f():
        add, push = Counter().add, [1].append
        found = hasattr(add, "__func__"), hasattr(add, "shape"), hasattr(push, "__iter__")
        return type(add) is types.MethodType, isinstance(push, int), callable(add), *found

    assert_same(f)


def test_the_classes_of_iterators():
    def f(items):
        pairs = itertools.combinations_with_replacement(items, 2)
        indices = np.ndindex(2, len(items))
        return (
            type(pairs) is itertools.combinations_with_replacement,
            isinstance(iter(items), Iterator),
            isinstance(iter(items), types.GeneratorType),
            list(pairs),
            next(indices),
            next(indices),
            type(indices) is np.ndindex,
        )

    assert_same(f, (1, 2))


@pytest.mark.parametrize(
    "function",
    [
        lambda: type(iter([1])).__name__,
        lambda: isinstance(reversed([1]), reversed),
        lambda: type([1].append).__name__,
        lambda: hasattr(collections.Counter([1]).most_common, "__func__"),
    ],
)
def test_a_class_that_is_not_known_is_not_guessed(function):
    with pytest.raises(tilery.CompileError, match="is not known"):
        compiled(function)()


class Loose(NamedTuple):
    x: int

    def __lt__(self, other):
        return NotImplemented

    def __ge__(self, other):
        return "own"


def test_a_named_tuple_with_operators_meets_a_tuple_of_any_length():
    def f(n):
        x, y = Loose(0), tuple(range(n))
        return x == y, y == x, x != y, x < y, y > x, x <= y, x >= y, y <= x

    for n in range(3):
        assert_same(f, n)


def test_the_spare_deviate_of_a_random():
    def f():
        rng = random.Random(1)
        before = rng.gauss_next
        rng.gauss(0.0, 1.0)
        return before, rng.gauss_next, hasattr(rng, "gauss_next")

    assert_same(f, ulps=4)


class Relapsing:
    def __init__(self):
        self.asked = 0

    def __iter__(self):
        return self

    def __next__(self):
        self.asked += 1
        if self.asked == 2:
            raise StopIteration
        return self.asked


def test_zip_longest_does_not_ask_an_exhausted_iterator():
    def f(n):
        source = Relapsing()
        rows = itertools.zip_longest(source, range(n), fillvalue=-1)
        return list(itertools.islice(rows, 9)), source.asked

    assert_same(f, 4)


def test_a_multiple_of_a_unit_has_its_own_code():
    kernel = compiled(lambda a: a + 1)
    for units in (("s", "1000ms"), ("1000us", "ms")):
        for unit in units:
            assert str(kernel(np.zeros(2, f"M8[{unit}]")).dtype) == f"datetime64[{unit}]"


def test_renaming_the_fields_of_a_result_changes_no_other():
    def f(a):
        return np.zeros(2, [("x", "f8")]), np.empty(2, [("x", "f8")]), a[1:], a[0]

    kernel = compiled(f)
    for _ in range(2):
        for result in kernel(np.zeros(3, [("x", "f8")])):
            assert result.dtype.names == ("x",)
            result.dtype.names = ("y",)


def test_a_handler_reads_pythons_messages():
    def f(a, m, n):
        items, texts = list(range(n)), []
        for case in range(15):
            try:
                if case == 0:
                    _, _ = items
                elif case == 1:
                    _, _, _, _ = a
                elif case == 2:
                    _, _, _, *_, _ = items
                elif case == 3:
                    items.index(n)
                elif case == 4:
                    items.remove(n)
                elif case == 5:
                    (1, 2).index(n)
                elif case == 6:
                    collections.deque(items).remove(n)
                elif case == 7:
                    divmod(1.5, n - 3)
                elif case == 8:
                    m @ a
                elif case == 9:
                    np.dot(m, a)
                elif case == 10:
                    m + a
                elif case == 11:
                    m[0] = a
                elif case == 12:
                    m += a
                elif case == 13:
                    _, _ = (k for k in items if k > 1)
                else:
                    _, _ = (n, n, n)
            except (ValueError, ZeroDivisionError) as error:
                texts.append(str(error))
        return texts

    args = np.ones(3), np.ones((2, 2)), 3
    assert compiled(f)(*args) == f(*args)
