"""The shadows of typed containers are kept between calls, and never serve once they are stale."""

import copy
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilery.numba as nb
from tilery.api.specialise import library
from tilery.numba.typed import Dict, List


@nb.njit
def items(numbers):
    out = np.empty(len(numbers), np.int64)
    for i, x in enumerate(numbers):
        out[i] = x
    return out


@nb.njit
def bump(numbers, fails):
    numbers[0] += 1
    if fails:
        raise ValueError("after the store")


@nb.njit
def heads(rows):
    total = 0
    for row in rows:
        total += row[0]
    return total, rows[0]


@nb.njit
def bump_then_read(rows, numbers):
    numbers[0] += 1
    return rows[0][0]


@nb.njit
def look_up(table, key):
    return table[key]


def copies(kernel, *args):
    counter = library().copied_values
    before = counter.value
    kernel(*args)
    return counter.value - before


def keep(kernel, *args):
    """Call a kernel until it copies nothing."""
    assert any(copies(kernel, *args) == 0 for _ in range(200))


def test_each_change_by_python_is_seen():
    numbers = List(range(300))
    changes = [
        lambda x: x.append(7),
        lambda x: x.insert(1, 8),
        lambda x: x.extend([1, 2]),
        lambda x: x.__iadd__([3]),
        lambda x: x.pop(),
        lambda x: x.remove(5),
        lambda x: x.reverse(),
        lambda x: x.sort(),
        lambda x: x.__setitem__(3, -1),
        lambda x: x.__setitem__(slice(2), [9, 9]),
        lambda x: x.__delitem__(0),
        lambda x: x.clear(),
    ]
    for change in changes:
        keep(items, numbers)
        change(numbers)
        assert items(numbers).tolist() == list(numbers)


def test_each_change_to_a_dict_is_seen():
    table = Dict((f"key{n}", n) for n in range(100))
    keep(look_up, table, "key7")
    table["key7"] = -1
    assert look_up(table, "key7") == -1
    for change in (lambda: table.pop("key7"), table.popitem, table.clear):
        table["key7"] = 7
        keep(look_up, table, "key7")
        change()
        with pytest.raises(KeyError):
            look_up(table, "key7")


def test_a_change_by_a_kernel_is_seen_even_after_an_exception():
    numbers = List([1, 2])
    keep(items, numbers)
    bump(numbers, False)
    assert items(numbers)[0] == 2
    keep(items, numbers)
    with pytest.raises(ValueError, match="after the store"):
        bump(numbers, True)
    assert items(numbers)[0] == 3


def test_inner_lists_keep_their_identity_and_report_changes():
    first = List([1])
    rows, others = List([first, List([10])]), List([first, first])
    for change in (lambda: first.insert(0, 4), lambda: bump(first, False)):
        keep(heads, others)
        keep(heads, rows)
        assert heads(rows)[1] is first
        change()
        assert (heads(rows)[0], heads(others)[0]) == (first[0] + 10, 2 * first[0])
    keep(heads, rows)
    for _ in range(3):
        assert bump_then_read(rows, List([0])) == 5
    assert [bump_then_read(rows, first) for _ in range(3)] == [6, 7, 8]
    assert heads(rows)[0] == 18


def test_arrays_are_shared_and_all_is_freed_with_the_list():
    rows = List([np.zeros(2, np.int64) for _ in range(3)])
    keep(heads, rows)
    rows[1][0] = 5
    total, head = heads(rows)
    assert total == 5
    assert head is rows[0]
    inner = List([1])
    nested = List([inner, List([2])])
    keep(heads, nested)
    assert pickle.loads(pickle.dumps(nested)) == copy.deepcopy(nested) == nested
    watched = list(map(weakref.ref, (rows, rows[1], nested, nested[1])))
    gc.collect()  # The compiler's own objects may hold its samples.
    del rows, nested
    assert [x() for x in watched] == [None] * 4


def test_a_list_that_keeps_growing_is_not_copied_whole_each_time():
    numbers, copied = List(range(5000)), 0
    for n in range(100):
        numbers.append(n)
        copied += sum(copies(look_up, numbers, n) for _ in range(3))
    assert copied < 30_000


def test_threads_share_a_replica_while_it_is_dropped():
    rows = List([List([1] * 3) for _ in range(200)])

    def work(n):
        if n % 20 == 0:
            rows[n % 200][0] = 1
        return heads(rows)[0]

    keep(heads, rows)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(400))) == {200}
