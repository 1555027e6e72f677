"""Arrays and lists are the objects that they would be in Python, in a kernel and after it."""

import gc
import sys
import weakref

import numpy as np
import pytest

import tilery
from tests.frontend.sources import define
from tests.support.oracle import compiled


def anatomy(value, numbers):
    """Describes a value, and numbers each mutable object so that sharing shows."""
    if isinstance(value, tuple):
        return [anatomy(item, numbers) for item in value]
    if not isinstance(value, list | np.ndarray):
        return value
    if id(value) in numbers:
        return numbers[id(value)][0]
    numbers[id(value)] = f"object {len(numbers)}", value
    if isinstance(value, list):
        return "list", anatomy(tuple(value), numbers)
    base = value.base
    while id(base) not in numbers and isinstance(base, np.ndarray) and base.base is not None:
        base = base.base
    base = numbers.get(id(base), [base is not None])[0]
    if type(value) is np.memmap:
        return "memmap", value.tolist(), value.flags.writeable, value.filename
    return "array", value.tolist(), value.flags.writeable, value.flags.owndata, base


def assert_same_objects(function, *args, kernel=None):
    found = []
    for run in (function, kernel or compiled(function)):
        numbers = {}
        anatomy(args, numbers)
        found.append(anatomy(run(*args), numbers))
    assert found[1] == found[0]


VIEWS = """
    a, a[:], a[...], a[:, :], a.T.T, a.view(), a.reshape(a.shape), a.ravel(), a.real, a[0], a[0],
    a.astype(a.dtype, copy=False), np.asarray(a), np.asanyarray(a), np.ascontiguousarray(a),
    np.atleast_2d(a), np.atleast_3d(a), np.squeeze(a), np.flip(a, ()), np.swapaxes(a, 0, 0),
    np.broadcast_to(a, a.shape), np.broadcast_arrays(a, a), np.array(a, copy=None, ndmin=1),
    np.rot90(a, 0), np.nan_to_num(a, copy=False), np.round(np.copy(a)),
    a.copy(), np.copy(a), np.zeros_like(a), a.flatten(), np.copy(a) + 1, np.add(a, 0, out=a),
    type(a) is np.ndarray, isinstance(a[1:], np.memmap), np.asarray(a) is a, a[:] is a, a.T is a.T
"""
views = define(f"def f(a):\n    return ({VIEWS})")
plain_views = compiled(views, optimise=False)


def test_a_view_is_a_new_object_just_when_numpy_makes_one():
    whole = np.arange(12.0).reshape(3, 4).copy()
    assert_same_objects(views, whole, kernel=plain_views)
    assert_same_objects(views, whole[1:], kernel=plain_views)


def test_a_view_of_a_memory_map_is_a_memory_map(tmp_path):
    mapped = np.memmap(tmp_path / "data", float, "w+", shape=(3, 4))
    assert_same_objects(views, mapped, kernel=plain_views)


def test_a_list_may_mix_memory_maps_and_arrays(tmp_path):
    def tails(arrays):
        return [a[1:] for a in arrays], arrays[0]

    assert_same_objects(tails, [np.memmap(tmp_path / "data", float, "w+", shape=3), np.ones(2)])


def test_a_view_that_is_returned_twice_is_one_object():
    def f(a, n):
        tail = a[1:]
        for _ in range(n):  # An array that is made in a loop is NumPy's only once it is returned.
            made = np.zeros((2, 3))
            turned = made.T
            if n:
                return made, turned, tail, tail, (turned, made, made[:])
        return tail, tail

    assert_same_objects(f, np.ones(3), 0)
    assert_same_objects(f, np.ones(3), 1)


def test_a_view_may_be_returned_ahead_of_its_base():
    def f(n):
        for _ in range(n):
            made = np.ones((2, n))
        return made.T, made

    turned, made = compiled(f)(3)
    assert turned.base is made and made.base is None


def last(a, n):
    return a if n == 0 else last(a[:], n - 1)


def chosen(a, b, n):
    tail, previous = a[1:], a
    current = a if n % 2 else a[:]
    for _ in range(n):
        previous, current = current, current[:]
    kept = [tail for _ in range(n)] + [a[1:] for _ in range(n)] + [a, b, current]
    rows = list(a.reshape(-1, 1))
    same = [x is tail or x is a for x in kept], a is b, previous is current, previous is a
    return tail, previous, current, kept, rows, rows[0], last(a, n), last(tail, 0), same


@pytest.mark.parametrize("n", range(4))
def test_identity_passes_joins_loops_lists_and_calls(n):
    a = np.arange(3.0)
    before = sys.getrefcount(a)
    assert_same_objects(chosen, a, a, n)
    assert_same_objects(chosen, a, a.copy(), n)
    assert sys.getrefcount(a) == before


def grouped(n):
    current, other = [n], [n]
    groups = [current] * n + [other]
    either = current if n > 1 else other
    return groups, current, (either, groups), [(1, groups)], either is current, [n] == current


@pytest.mark.parametrize("n", range(3))
def test_a_list_that_is_returned_twice_is_one_object(n):
    assert_same_objects(grouped, n)


def test_a_list_argument_is_returned_as_itself():
    def f(x, y):
        mixed = [x[0], [7]]
        same = x is y, x[0] is x[-1], x[0] is y[0], list(x) is x
        return x, [x], list(x), [(1, row) for row in y if row[0]], mixed, mixed[1], x[0][:], same

    row = [3]
    nested = [row, [0], row]
    before = sys.getrefcount(row), sys.getrefcount(nested)
    assert_same_objects(f, nested, nested, kernel=compiled(f, optimise=False))
    assert_same_objects(f, nested, [[3]], kernel=compiled(f, optimise=False))
    assert (sys.getrefcount(row), sys.getrefcount(nested)) == before


def test_a_list_that_contains_itself_is_returned_so():
    def f():
        items = []
        items.append(items)
        return items

    items = compiled(f)()
    assert items[0] is items


def test_the_outputs_of_a_region_keep_their_identity():
    def f(a, n):
        seen = np.ma.zeros(0)
        for i in range(n):
            current = [i]
            groups = [current, current]
            whole = a[:]
            again = whole
        return groups, current, whole, again, len(seen)

    kernel = tilery.jit(f)
    assert_same_objects(f, np.ones(3), 2, kernel=kernel)
    assert kernel.regions[0].kernels


HELPER = abs


def apply(g, x):
    return g(x) + HELPER(x), g


@pytest.mark.parametrize("decorator", [tilery.njit, tilery.jit])
def test_no_kernel_keeps_a_function_or_an_argument_alive(decorator):
    kernel = decorator(apply)

    def once(k):
        table, x, generator = np.full(3, k), np.ones(300), np.random.default_rng(0)
        globals()["HELPER"] = lambda x: table[1]
        g = lambda x: x + table[0] + 0 * generator.random()  # noqa: E731
        total, same = kernel(g, x)
        assert same is g and total[0] == 1 + 2 * k
        globals()["HELPER"] = abs
        return [weakref.ref(value) for value in (table, x, g)]

    references = [reference for k in range(3) for reference in once(k)]
    gc.collect()
    assert not any(reference() is not None for reference in references)
