"""Each function keeps its own rules, whichever calls it."""

import numpy as np
import pytest

import tilery
import tilery.numba as numba
from tilery.numba.typed import List


def ratio(a):
    return a[0] / a[1]


numbas, pythons = numba.njit(ratio), tilery.njit(ratio)


def test_a_helper_keeps_its_dialect():
    a = np.array([1.0, 0.0])
    assert numba.njit(lambda a: pythons(a))(a) == np.inf
    with pytest.raises(ZeroDivisionError):
        tilery.njit(lambda a: numbas(a))(a)


def test_a_callback_from_the_library_has_the_users_dialect():
    def smallest(a):
        return min([0, 1], key=lambda i: a[0] / a[i])

    a = np.array([1.0, 0.0])
    assert tilery.njit(smallest)(a) == 0
    with pytest.raises(ZeroDivisionError):
        numba.njit(smallest)(a)


first = numba.njit(lambda a: (a[0], [a[0]], a[0] if a[1] else None))


@numba.njit
def each_of(a):
    for x in a:  # noqa: UP028
        yield x


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.uint64])
def test_pythons_dialect_gets_pythons_numbers_from_numbas(dtype):
    def scaled(a, items):
        x, row, maybe = first(a)
        found = x * 0.1, x * 1000, row[0] * 1000, 0 if maybe is None else maybe * 1000
        found += ([y * 1000 for y in each_of(a)],)
        return found, type(x) in (int, float), items[0] * 1000, items.pop() * 0.1

    a = np.array([200.1, 1.0]).astype(dtype)
    assert repr(tilery.njit(scaled)(a, List(a))) == repr(scaled(a, List(a)))


def test_pythons_dialect_does_not_walk_narrow_items_as_numpys():
    with pytest.raises(tilery.CompileError, match="other types of number"):
        tilery.njit(lambda items: sum(items))(List(np.array([200, 100], np.uint8)))


def test_a_records_field_narrows_and_prints_as_in_numba(capsys):
    @numba.njit
    def store(records, n):
        records[0].small = n
        records[1]["small"] = -n
        records[0].real = 0.1
        print(records[0].real, (records[0].small, 1))

    records = np.zeros(2, [("small", "u1"), ("real", "f4")])
    store(records, 300)
    assert records["small"].tolist() == [44, 212]
    assert capsys.readouterr().out == "0.10000000149011612 (44, 1)\n"


@numba.njit
def draw(seed=None):
    if seed is not None:
        np.random.seed(seed)
    return np.random.randint(1000)


def test_a_call_that_is_made_again_loses_no_draws():
    def outgrows_64_bits(n):
        digest = 1
        for _ in range(n):
            digest = digest * 1000003 + draw()
        return digest

    draw(2)
    expected = outgrows_64_bits(9)
    draw(2)
    with pytest.warns(tilery.FallbackWarning, match="cannot be undone"):
        assert tilery.jit(outgrows_64_bits)(9) == expected
