"""`sorted` and `list.sort` make CPython's comparisons, which shows where there are NaNs."""

import numpy as np

from tests.support.oracle import assert_same


def samples(count, longest):
    """Yield vectors with ties, runs in both directions, and none, few or many NaNs."""
    rng = np.random.default_rng(0)
    for trial in range(count):
        length = rng.integers(longest if trial % 2 else 10)
        values = rng.integers(rng.choice([3, 50, 10_000]), size=length).astype(float)
        for _ in range(trial % 7):
            start, stop = sorted(rng.integers(length + 1, size=2))
            values[start:stop] = np.sort(values[start:stop])[:: rng.choice([1, -1])]
        values[rng.random(length) < rng.choice([0, 0.003, 0.03, 0.4])] = np.nan
        yield values, trial % 3 == 0


def test_numbers():
    def order(a, reverse):
        return np.array(sorted(range(len(a)), key=lambda k: a[k], reverse=reverse))

    assert_same(order, np.array([3, np.nan, 1, 2, 0.5]), False)
    for values, reverse in samples(400, 1500):
        assert_same(order, values, reverse)


def test_tuples_in_place_and_their_extremes():
    def order(a, reverse):
        pairs = [(x, -k) for k, x in enumerate(a)]
        pairs.sort(reverse=reverse)
        return [k for _, k in pairs], min(pairs)[1], max(pairs, key=lambda pair: pair[0])[1]

    for values, reverse in samples(40, 200):
        assert_same(order, values, reverse)


def test_lists_of_different_items_in_one_kernel():
    def order(a):
        return sorted([(x, k) for k, x in enumerate(a)]), sorted([x for x in a if x > 0])

    assert_same(order, np.array([3, np.nan, 1, 2, 0.5]))
