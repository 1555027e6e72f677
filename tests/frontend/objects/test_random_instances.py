import random

import pytest

from tests.support.oracle import assert_same, compiled


def draws(seed):
    rng = random.Random(seed)
    picks = [rng.sample(range(n), k) for n, k in [(9, 9), (99, 3), (999, 8)] * 2]
    gammas = [rng.gammavariate(alpha, 2) for alpha in [0.5, 1.0, 3.0] * 99]
    others = rng.getrandbits(40), rng.gauss(), rng.triangular(0, 2, 0.5), rng.vonmisesvariate(1, 4)
    return picks, gammas, others, rng.choices(range(3), [1, 2.5, 3], k=9)


@pytest.mark.parametrize("seed", [0, -5, 2**40 + 3])
def test_an_instance_gives_pythons_stream(seed):
    assert_same(draws, seed)


SHARED = random.Random()


def test_python_goes_on_where_the_kernel_stopped():
    def f(rng, count):
        total = sum(rng.random() - SHARED.random() for _ in range(count)) + rng.gauss()
        return total, random.Random(count)

    def stream(function):
        rng = random.Random(1)
        SHARED.seed(2)
        results = [function(rng, count) for count in (0, 3, 700, 1)]
        states = [x.getstate() for x in (rng, SHARED, *(made for _, made in results))]
        return [total for total, _ in results], states

    assert stream(compiled(f)) == stream(f)
