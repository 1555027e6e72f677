"""`match`."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np
import pytest

from tests.support.oracle import assert_same


class Colour(Enum):
    RED = 1
    BLUE = 2


class Pair(NamedTuple):
    first: int
    second: float


@dataclass
class Circle:
    radius: float


class Box:
    __match_args__ = ("width",)

    def __init__(self, width):
        self.width = width
        if width > 2:
            self.height = 7


def classify(x):
    match x:
        case None | True:
            return 1
        case 0 | -1.5 as small:
            return 2 + small
        case int(n) if n > 5:
            return n
        case Colour.RED | "red":
            return 4
        case Pair(1, second=y) | Circle(y):
            return y
        case Box(width, height=height):
            return width * height
        case [a, (b, _)]:
            return a * b
        case [first, *middle, last]:
            return first + 10 * len(middle) + 100 * last + sum(middle)
        case {"n": n, **rest}:
            return n + len(rest)
        case float() | Box():
            return 8
    return -1


def everything(n):
    found = []
    for k in range(n):
        x = None if k == 3 else k * 1.5 - 3 if k % 2 else k
        found += [classify(x), classify(list(range(k))), classify(Box(k))]
        found.append(classify(Colour.RED if k % 3 else Colour.BLUE))
    fixed = (
        True,
        "red",
        Pair(1, 2.5),
        Pair(n, 2.5),
        Circle(n),
        (n, (2, 3)),
        np.ones(2),
        {"n": n, "m": 2},
    )
    return found, [classify(x) for x in fixed]


def test_each_kind_of_pattern():
    assert_same(everything, 8)


def too_many(n):
    match Circle(n):
        case Circle(1, 2):
            return 1


def guarded(n):
    x = y = 0
    match n, 2:
        case x, 3:
            pass
        case y, 2 if y > 9:
            pass
    return x, y


@pytest.mark.parametrize("function", [guarded, too_many])
def test_only_a_whole_pattern_binds(function):
    assert_same(function, 4)
