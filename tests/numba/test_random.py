"""A seed gives Numba's stream, from a state that is the kernel's own."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import numba as real
import numpy as np
import pytest

from tilery import numba


def plain_draws(seed):
    np.random.seed(seed)
    r, order = np.random, np.arange(9)
    r.shuffle(order)
    whole = [r.randint(7), r.randint(-3, 2**40), r.randint(1), r.choice(order), order[0]]
    return r.random(700), r.randn(2, 3), r.normal(1, -2.0), r.uniform(2, 5), r.rand(), whole


def other_distributions(seed):
    r = np.random
    r.seed(seed)
    reals = [r.gamma(2.5), r.gamma(0.5, 2.0), r.pareto(2.0)]
    whole = [r.poisson(30.0), r.binomial(20, 0.7), r.binomial(500, 0.4), r.geometric(0.1)]
    return reals, whole


def standard_draws(seed):
    random.seed(seed)
    reals = [random.random(), random.gauss(0, 1), random.uniform(1, 4), random.expovariate(2.0)]
    return reals, random.randint(1, 6), random.getrandbits(64), random.randrange(0, 2**50, 3)


@pytest.mark.parametrize("function", [plain_draws, other_distributions, standard_draws])
def test_a_seed_gives_numbas_stream(function):
    ours, theirs = numba.njit(function), real.njit(function)
    for seed in (0, 1, 2**32 - 1):
        np.testing.assert_equal(ours(seed), theirs(seed))


@numba.njit
def seed(value):
    np.random.seed(value)


@numba.njit
def draw():
    return np.random.random()


def test_the_state_is_apart_from_numpys_and_from_other_threads():
    expected = np.random.RandomState(3).random(3).tolist()
    seed(3)
    np.random.seed(4)
    found = [draw()]
    with ThreadPoolExecutor(1) as pool:
        elsewhere = pool.submit(draw).result()
    assert [*found, draw(), draw()] == expected
    assert elsewhere not in expected
    assert np.random.random() == np.random.RandomState(4).random()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_does_not_repeat_its_parents_numbers():
    seed(5)
    draw()
    reader, writer = os.pipe()
    if not (child := os.fork()):
        os.write(writer, repr(draw()).encode())
        os._exit(0)
    os.waitpid(child, 0)
    assert float(os.read(reader, 99)) != draw()
