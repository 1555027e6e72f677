"""`*` and `**` in calls and among parameters, and `import` within a function."""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest

from tests.support.oracle import assert_same, compiled


def line(x, slope, offset=0.5, *, scale=1.0):
    return (slope * x + offset) * scale


def doubled(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return 2 * function(*args, **kwargs)

    return wrapper


twice = doubled(line)


def options(x, **named):
    named.setdefault("scale", 3.0)
    return line(x, named.pop("slope", 1), **named) + len(named)


def countdown(n, **named):
    return named.get("base", 0) if n == 0 else 1 + countdown(n - 1, **named)


@dataclass
class Point:
    x: float
    y: float = 0.0


def keywords(x):
    config = {"slope": x, "scale": 2}
    plain = line(x, **config), twice(x, 2), twice(x, offset=1, **config), options(x)
    others = options(x, offset=x, **config), countdown(3), countdown(4, base=x), Point(**{"x": x}).x
    return plain, others, np.linspace(0, x, **{"num": 3}), len(config)


@pytest.mark.parametrize("inline_helpers", [True, False])
def test_keywords(inline_helpers):
    assert_same(keywords, 1.5, inline_helpers=inline_helpers)


def fitted(parameters):
    items = [float(x) for x in parameters]
    point = Point(*parameters)
    return line(3.0, *parameters), line(2, *items, scale=2), point.y, math.atan2(*items[:1], 1.0)


@pytest.mark.parametrize("length", [0, 1, 2, 3])
def test_the_callee_fixes_the_length(length):
    assert_same(fitted, np.arange(1.0, length + 1))


def total(first, *rest, scale=1):
    return first + scale * sum(rest) + len(rest)


def any_length(n):
    points = [(k, k / 2) for k in range(n)]
    xs, ys = zip(*points)  # noqa: B905
    rows = [[0, *xs, *range(n)], [*xs, 7]]
    print(*xs, 5, sep="-")
    flat = list(itertools.chain(*rows))
    return np.array(xs), ys, list(zip(*rows)), flat, max(0, *ys), total(1, 2, *xs, scale=2)  # noqa: B905


@pytest.mark.parametrize("n", [0, 3])
def test_any_number_of_arguments(n, capsys):
    assert_same(any_length, n)
    assert capsys.readouterr().out == ("0-1-2-5\n" * 2 if n else "")


def from_table(n):
    config = {}
    for k, name in enumerate(["slope", "scale", "offset", "other"][:n]):
        config[name] = k + 2.0
    return line(1.0, **config)


@pytest.mark.parametrize("n", [0, 2, 4])
def test_the_callee_fixes_the_keys(n):
    assert_same(from_table, n)


def importing(n):
    import collections
    from collections import Counter

    import scipy.special as special

    try:
        import no_such_module
    except ImportError:
        no_such_module = None
    counts, a, b = Counter([n, n]), 1, 2
    del (a, b)
    return counts[n], len(collections.OrderedDict()), special.erf(n / 4), no_such_module


def test_imports():
    assert_same(importing, 3)


def test_a_kernel_takes_stars_itself():
    kernel = compiled(options)
    assert kernel(2.0, slope=3.0, offset=1.0) == options(2.0, slope=3.0, offset=1.0)
