import itertools as it

import numpy as np
import pytest

from tests.support.oracle import assert_same


def streams(a, n):
    source = iter(a)
    head = list(it.islice(source, 1, n, 2))
    chained = it.chain(source, it.repeat(0.5, n), it.chain.from_iterable([a, a]))
    kept = it.takewhile(lambda x: x < 9, it.dropwhile(lambda x: x < 2, chained))
    sums = it.accumulate(it.starmap(max, it.pairwise(kept)), initial=1.0)
    odd = it.filterfalse(None, it.compress(it.count(-2.0, 0.5), it.cycle((1, 0))))
    return head, list(sums), next(odd), list(it.zip_longest(a, range(n), fillvalue=-1))


def shared(a, n):
    ahead, behind = it.tee(a)
    next(ahead, None)
    groups = [(key, list(group)) for key, group in it.groupby(a, lambda x: x > n)]
    return groups, [key for key, _ in it.groupby(a)], list(zip(ahead, behind, strict=False))


def of_known_length(a, n):
    tuples = it.chain(
        it.combinations(a, 2), it.permutations(a, 2), it.combinations_with_replacement(a, 2)
    )
    return list(tuples), sum(i * x - j * y for (i, x), (j, y) in it.product(enumerate(a), repeat=2))


def of_any_length(a, n):
    rows = [list(row) for row in it.permutations(range(n))]
    rows += (list(row) for row in it.combinations(range(len(a)), n))
    rows += (list(row) for row in it.product((0, 1), repeat=n))
    places, values = zip(*enumerate(a), strict=True)
    return [sum(column) for column in zip(*rows, strict=True)], rows, sum(places), max(values)


@pytest.mark.parametrize("function", [streams, shared, of_known_length, of_any_length])
def test_against_python(function):
    for values in ([], [2], [3, 1, 1, 4, np.nan, 9, 2]):
        for n in (0, 1, 3):
            assert_same(function, np.array(values, float), n)
