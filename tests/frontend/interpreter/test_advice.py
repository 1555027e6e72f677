"""A refusal's advice works: what follows it compiles, and does what the refused code did."""

import copy
import math
import re
from collections import Counter, deque

import numpy as np
import pytest

import tilery
from tests.support.oracle import assert_equal, compiled


class Samples(list):
    pass


class Ring:
    def __getitem__(self, k):
        return (1, 2, 3)[k]


class IterableRing(Ring):
    def __iter__(self):
        for k in range(3):
            yield self[k]


def total(items):
    return sum(item * 200 for item in items)


def longest(words):
    return max(len(word) for word in words)


def unpacked(items):
    x, y, z = items
    return "{} {} {}".format(x, y, z)  # noqa: UP032


def assigns_shape(a):
    a.shape = (2, 3)
    return a.sum(0)


def reshapes(a):
    a = a.reshape((2, 3))
    return a.sum(0)


def with_class(n):
    class Box:
        pass

    box = Box()
    box.size = n
    return box.size


def with_outer_class(n):
    box = Ring()
    box.size = n
    return box.size


def squares(n):
    for k in range(n):
        yield k * k


AXIS = 1
GRID = np.arange(6.0).reshape(2, 3)

# Each row has the advice, a function, a refused argument, and what the advice makes of that.
OF_ARGUMENTS = [
    ("pass list(...) of it", total, Samples([1, 2]), list),
    ("pass list(...) of it", total, iter([1, 2]), list),
    ("pass bytes(...) of it", total, bytearray(b"ab"), bytes),
    ("Pass its tolist()", total, np.array([1, 2.5], object), np.ndarray.tolist),
    ("Pass its tolist()", longest, np.array(["a", "bc"], object), np.ndarray.tolist),
    ("np.asarray(...)", total, np.ma.ones(2), np.asarray),
    ("astype(...)", total, np.ones(2, np.longdouble), lambda a: a.astype(float)),
    ("Pass list(...) of it", total, tuple(range(100_000)), list),
]
# Each row has the advice, a refused function, one that follows the advice, and their arguments.
OF_CODE = [
    ("Unpack it first", lambda x: "{} {} {}".format(*x), unpacked, [1, 2, 3]),
    ("Give it one that yields", lambda: total(Ring()), lambda: total(IterableRing())),
    ("a = a.reshape(...)", lambda a: assigns_shape(a[:]), lambda a: reshapes(a[:]), np.ones(6)),
    ("Define it outside", with_class, with_outer_class, 2),
    ("Return bytes(...)", lambda n: bytearray(n), lambda n: bytes(bytearray(n)), 2),
    ("with np.array(...)", lambda a: a[0] + (1, 2), lambda a: a[0] + np.array((1, 2)), np.ones(1)),
    ("use `==`", lambda x, y: x is y, lambda x, y: x == y, 1, 1),
    (
        "float(...) or int(...)",
        lambda s: np.array(s.split(), float),
        lambda s: np.array([float(x) for x in s.split()], float),
        "1 2.5",
    ),
]
OF_ITERATORS = [
    ("Return list(...)", lambda d: d.items(), lambda d: list(d.items()), {1: 2}),
    ("Return list(...)", lambda n: map(abs, range(n)), lambda n: list(map(abs, range(n))), 2),
    ("the function that consumes it", squares, lambda n: list(squares(n)), 3),
]


def refusal(function, *args):
    with pytest.raises(tilery.CompileError) as caught:
        compiled(function)(*args)
    return caught.value


@pytest.mark.parametrize(("advice", "function", "value", "follow"), OF_ARGUMENTS)
def test_advice_on_an_argument(advice, function, value, follow):
    assert advice in refusal(function, value).hint
    assert compiled(function)(follow(copy.copy(value))) == function(value)


@pytest.mark.parametrize("row", OF_CODE + OF_ITERATORS, ids=lambda row: row[0])
def test_advice_on_code(row):
    advice, refused, mended, *args = row
    assert advice in refusal(refused, *args).hint
    expected = refused(*copy.deepcopy(args))
    expected = list(expected) if advice in (x[0] for x in OF_ITERATORS) else expected
    assert_equal(compiled(mended)(*args), expected)


def test_a_constant_may_be_a_global():
    assert "a global" in refusal(lambda a, k: np.moveaxis(a, 0, k), GRID, AXIS).hint
    assert_equal(compiled(lambda a: np.moveaxis(a, 0, AXIS))(GRID), GRID.T)


@pytest.mark.filterwarnings("ignore::tilery.FallbackWarning")
@pytest.mark.parametrize(
    "function",
    [lambda n: n + 2**70, lambda n: re.split("1", str(n)), lambda n: math.pi.as_integer_ratio()],
)
def test_jit_does_what_it_is_recommended_for(function):
    assert "use jit" in refusal(function, 212).hint.lower()
    assert tilery.jit(function)(212) == function(212)


@pytest.mark.parametrize(
    ("start", "function"),
    [
        ("append()", lambda items: items.append()),
        ("count()", lambda items: items.count()),
        ("deque()", lambda items: deque(items, 1, 2)),
        ("Counter()", lambda items: Counter(items, 1)),
        ("int.from_bytes()", lambda items: int.from_bytes(items)),
        ("an iterator", lambda items: iter(items)),
    ],
)
def test_a_message_has_the_user_s_own_names(start, function):
    assert refusal(function, [1]).message.startswith(start)
