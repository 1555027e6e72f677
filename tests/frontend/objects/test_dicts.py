import functools
import math
from collections import Counter, OrderedDict, defaultdict, namedtuple
from dataclasses import dataclass
from enum import Enum, IntEnum

import numpy as np
import pytest

import tilery
from tests.support.oracle import assert_same, compiled

NUMBERS = np.random.default_rng(0).integers(-40, 40, 600)
Point = namedtuple("Point", "x y")
Colour = Enum("Colour", "RED GREEN")
Level = IntEnum("Level", "LOW HIGH")


@dataclass(frozen=True)
class Cell:
    row: int
    column: int


class Node:
    pass


def churn(x):
    d, log = {}, []
    for i, k in enumerate(x):
        if i % 3 == 0:
            log.append(d.pop(k, -1))
        elif i % 7 == 0 and d:
            log.append(d.popitem()[1])
        elif i == 200:
            d.clear()
        else:
            d[k] = d.get(k, 0) + i
    return log, list(d.items()), list(reversed(d)), len(d)


def combining(x):
    first = {k: k * 0.5 for k in x[:9]}
    second = dict(zip(x[5:12], x, strict=False))
    copy = first.copy()
    del copy[x[0]]
    copy |= second
    merged = {0: None, **first} | dict.fromkeys(x[:3], 1)
    return list(copy.items()), list(merged.values()), first == copy, first == dict(first)


def equal_numbers(x):
    d = {1: 0, -0.0: 1, 2.5: 2, None: 3, (1, 2): 4, 2.0**70: 5, math.nan + x[0]: 6}
    d[True] = d[1.0] + d[np.int8(1)] + 7
    d[0] = d[Point(1.0, 2)]
    return list(d.items()), np.float32(2.5) in d, 2**70 in d, Level.LOW in d, 1 + 0j in d


def objects_as_keys(x):
    node, cells = Node(), {}
    for k in x:
        cells.setdefault(Cell(int(k) % 3, int(k) % 2), []).append(k)
    others = {node: 1, Colour.RED: 2, frozenset(x[:3]): 3}
    found = (
        others.get(node),
        Node() in others,
        Colour.GREEN in others,
        frozenset(x[2::-1]) in others,
    )
    return [(cell.row, cell.column, len(group)) for cell, group in cells.items()], found


def nested(x):
    trie, counts = {}, defaultdict(lambda: defaultdict(int))
    for i in range(0, 60, 3):
        node = trie
        for k in x[i : i + 3]:
            node = node.setdefault(k % 3, {})
        counts[x[i] % 2][x[i + 1] % 3] += 1
    return [list(child) for child in trie.values()], [list(c.items()) for c in counts.values()]


def counting(x):
    counts, few = Counter(x % 9), Counter(x[:20] % 12)
    few.subtract(x[20:30] % 12)
    del few[99]
    return counts.most_common(4), list((few + counts).items()), few[77], counts.total()


def least_recently_used(x):
    cache, evicted = OrderedDict(), []
    for k in x:
        if k in cache:
            cache.move_to_end(k, last=k % 3 > 0)
        else:
            cache[k] = len(evicted)
            if len(cache) > 20:
                evicted.append(cache.popitem(last=False))
    return evicted, list(cache)


def cached(x):
    calls = []

    @functools.lru_cache(4)
    def steps(k):
        calls.append(k)
        return k if k < 2 else steps(k - 1) + steps(k // 2)

    return [steps(int(k) % 9) for k in x[:40]], calls


def views(x):
    d = {int(k): int(k) % 4 for k in x[:30]}
    keys, values = d.keys(), d.values()
    d[99] = 5
    asked = len(keys), 5 in values, (99, 5) in d.items(), max(d, key=d.get), sum(values)
    return asked, list(keys & range(9))


@pytest.mark.parametrize(
    "function",
    [
        churn,
        combining,
        equal_numbers,
        objects_as_keys,
        nested,
        counting,
        least_recently_used,
        cached,
        views,
    ],
)
def test_tables_agree_with_python(function):
    assert_same(function, NUMBERS)


def failing(x, which):
    d = {(k, 0): k for k in x[:5]}
    if which == 0:
        return d[99, 1]
    if which == 1:
        return d[[1]]
    for k, _ in d:
        d[k, 1] = 0
        if which == 3:
            del d[k, 0]
    return 0


def test_failures():
    kernel = compiled(failing)
    with pytest.raises(KeyError) as caught:
        kernel(NUMBERS, 0)
    assert caught.value.args == ((99, 1),)
    with pytest.raises(TypeError, match="unhashable type: 'list'"):
        kernel(NUMBERS, 1)
    with pytest.raises(RuntimeError, match="changed size"):
        kernel(NUMBERS, 2)
    with pytest.raises(tilery.UnsupportedValueError, match="replaced"):
        kernel(NUMBERS, 3)
