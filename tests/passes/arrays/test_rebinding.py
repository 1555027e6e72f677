"""Time loops that swap or replace their arrays, and what is hoisted out of loops."""

import math

import numpy as np
import pytest

from tests.passes.stages import array_passes_only, arrays_in, fast_statements
from tests.support.oracle import assert_same, compiled, remarks_of
from tilery.ir.expressions import Math
from tilery.ir.statements import Bind, For, While
from tilery.ir.visit import statements, walk
from tilery.remarks import Topic

pytestmark = pytest.mark.usefixtures(array_passes_only.__name__)


def swap(steps, u, v):
    for t in range(1, steps):
        v[1:-1] = u[:-2] + u[2:] + t
        u, v = v, u
    return u


def rotate(steps, u, v):
    w = np.zeros_like(u)
    for _ in range(steps):
        w[:] = 2 * v - u
        u, v, w = v, w, u
    return u, w


def swap_until(steps, u, v):
    while steps > 0:
        v[:] = u[::-1] + 1
        u, v = v, u
        steps -= 1
    return u


def replace(steps, u, v):
    for _ in range(steps):
        u = u + 0.5 * (u[::-1] * v)
    return u


def shift(steps, u, v):
    for _ in range(steps):
        u, v = v, 2 * v - u[::-1]
    return u, v


def replace_until(steps, u, v):
    while True:
        old, u = u, u / 2
        if (old - u).max() < steps + 0.5:
            break
    return u


def converge(steps, u, v):
    for _ in range(steps):
        v[:] = u[::-1] / 2
        u, v = v, u
        if u[0] < 1:
            break
    return u


def ramps(n=6):
    return np.arange(n) + 1.0, np.arange(n) * 3.0


@pytest.mark.parametrize("f", [swap, rotate, swap_until, replace, shift, replace_until, converge])
def test_steps_neither_bind_nor_allocate(f):
    for steps in range(6):
        assert_same(f, steps, *ramps())
    assert [r.done for r in remarks_of(f, 3, *ramps()) if r.topic is Topic.REBINDING] == [True]
    outermost = fast_statements(f, 3, *ramps())
    time_loops = [x for x in statements(*outermost) if isinstance(x, For | While)]
    loop = next(x for x in time_loops if any(isinstance(y, For) for y in statements(x.body)))
    assert not arrays_in([loop])
    assert not any(isinstance(stmt, Bind) for stmt in statements(loop))


@pytest.mark.parametrize("f", [swap, replace, shift])
def test_overlap_and_shapes_that_change(f):
    u, v = ramps()
    for steps in (0, 1, 2, 3):
        assert_same(f, steps, u, u)
        assert_same(f, steps, u[:1], v)
        assert_same(f, steps, u[:4], v)


def test_complex_steps_run_in_place():
    def f(steps, z):
        for _ in range(steps):
            z = z - z.conj() * 2
        return z

    z = np.arange(6).reshape(2, 3) * (1 + 2j)
    for args in ((3, z), (3, z.T)):
        assert_same(f, *args)
        assert arrays_in(fast_statements(f, *args)) == [3]


def test_an_array_that_was_never_replaced_is_the_argument_itself():
    u, v = ramps()
    assert np.shares_memory(compiled(replace)(0, u, v), u)
    assert np.shares_memory(compiled(shift)(1, u, v)[0], v)
    assert not np.shares_memory(compiled(shift)(2, u, v)[0], v)


def writes_the_old(steps, u, v):
    for _ in range(steps):
        u[0] = 7
        u = u * 2
    return u


def shrinks(steps, u, v):
    for _ in range(steps):
        u = u[1:]
    return u


def sometimes(steps, u, v):
    for t in range(steps):
        if u[0] < t:
            u = u * 2
    return u


@pytest.mark.parametrize("f", [writes_the_old, shrinks])
def test_loops_that_must_stay_say_so(f):
    assert_same(f, 4, *ramps())
    assert [r.done for r in remarks_of(f, 4, *ramps()) if r.topic is Topic.REBINDING] == [False]


def test_conditional_rebinding():
    assert_same(sometimes, 5, *ramps())


def test_an_invariant_library_call_leaves_its_loop():
    def f(a, rate):
        for i in range(1, len(a)):
            a[i] = a[i - 1] * math.sin(rate)

    assert_same(f, np.ones(2), 0.3, ulps=4)
    (loop,) = [x for x in statements(*fast_statements(f, np.ones(2), 0.3)) if isinstance(x, For)]
    assert not any(isinstance(node, Math) for node in walk(loop))


def test_scratch_stays_in_a_loop_that_can_be_threaded():
    def f(a, out):
        for i in range(len(a)):
            scratch = a[i].cumsum()
            out[i] = scratch[-1] - scratch[0]

    args = np.ones((3, 4)), np.zeros(3)
    assert_same(f, *args)
    assert arrays_in(x for x in fast_statements(f, *args) if isinstance(x, For)) == [1]
