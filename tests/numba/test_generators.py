"""Generators that Python iterates over."""

import threading
import weakref
from itertools import islice

import numpy as np
import pytest

import tilery.numba as nb
from tilery.api.specialise import library


@nb.njit
def running(a, *, start=0):
    for i, x in enumerate(a):
        start += x
        a[i] = 0
        yield i, start, np.full(2, x)
    raise ValueError("no more")


@nb.njit
def draws():
    while True:
        yield np.random.random()


def test_a_generator_is_lazy_and_has_numbas_rules():
    a = np.array([200, 100, 7], np.uint8)
    items = running(a, start=1)
    assert a[0] == 200
    assert next(items)[:2] == (0, 201)
    assert a.tolist() == [0, 100, 7]
    a[2] = 9
    _, (_, total, pair) = islice(items, 2)
    assert (type(total), total, pair.tolist()) == (int, 310, [9, 9])
    with pytest.raises(ValueError, match="no more"):
        next(items)
    assert list(items) == []


def test_it_draws_from_its_consumers_state_and_starts_no_thread():
    nb.njit(lambda: np.random.seed(3))()
    draw, before = nb.njit(lambda: np.random.random()), set(threading.enumerate())
    items = draws()
    assert [next(items), draw(), next(items)] == np.random.RandomState(3).random(3).tolist()
    assert set(threading.enumerate()) == before


@nb.njit
def windows(a, log):
    seen, buffer = [], np.zeros(2)
    for x in a:
        seen.append(np.int32(x))
        buffer[0] = x
        log.append(x)
        yield seen[-2:], buffer[:1], None if x > 1 else x


def test_two_run_side_by_side_and_free_their_state_when_dropped():
    a, log, leaked = np.arange(4), nb.typed.List([9]), library().leaked_blocks
    first, second = windows(a, log), windows(a + 5, nb.typed.List([9]))
    pairs = islice(zip(first, second, strict=True), 3)
    found = [(x[0], x[1].tolist(), x[2], y[0]) for x, y in pairs]
    assert found == [([0], [0], 0, [5]), ([0, 1], [1], 1, [5, 6]), ([1, 2], [2], None, [6, 7])]
    assert len(list(second)) == 1
    unstarted, array = windows(a, log), weakref.ref(a)
    del a, pairs, first, unstarted
    assert list(log) == [9, 0, 1, 2]
    assert array() is None
    assert library().leaked_blocks == leaked


def test_a_refusal_comes_at_the_call():
    with pytest.raises(nb.TypingError, match="open"):
        nb.njit(lambda: (yield open("x")))()  # noqa: SIM115


def test_it_keeps_a_random_generator_that_it_is_given():
    @nb.njit
    def pairs(first, *, second):
        while True:
            yield first.random(), second.random()

    items = pairs(np.random.default_rng(0), second=np.random.default_rng(1))
    expected = (np.random.default_rng(seed).random(3) for seed in range(2))
    assert list(islice(items, 3)) == list(zip(*expected, strict=True))
    assert pairs.signatures == [(nb.types.npy_rng,) * 2]
