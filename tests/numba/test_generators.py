"""Generators that Python iterates over."""

import threading
from itertools import islice

import numpy as np
import pytest

import tilery.numba as nb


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


def test_it_draws_from_its_consumers_state_and_ends_when_dropped():
    nb.njit(lambda: np.random.seed(3))()
    draw, before = nb.njit(lambda: np.random.random()), set(threading.enumerate())
    items = draws()
    assert [next(items), draw(), next(items)] == np.random.RandomState(3).random(3).tolist()
    (thread,) = set(threading.enumerate()) - before
    del items
    thread.join(60)
    assert not thread.is_alive()


def test_a_refusal_comes_at_the_call():
    with pytest.raises(nb.TypingError, match="open"):
        nb.njit(lambda: (yield open("x")))()  # noqa: SIM115
