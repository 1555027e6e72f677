"""No path leaks, and deep recursion ends in an exception."""

import ctypes
import gc
import sys
import threading
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest

import tilery
from tests.support.oracle import assert_same, compiled


class _MallocInfo(ctypes.Structure):
    _fields_ = [(f"field{n}", ctypes.c_size_t) for n in range(10)]


def bytes_in_use():
    """By malloc, from its arenas and by mmap."""
    mallinfo = getattr(ctypes.CDLL(None), "mallinfo2", None) or pytest.skip("needs glibc")
    mallinfo.restype = _MallocInfo
    gc.collect()
    info = mallinfo()
    return info.field7 + info.field4


def rebinds(a, n, fail_at):
    u, v = np.zeros(n), a
    for step in range(6):
        w = np.ones(n + step)
        w[0] = a[len(a) * (step == fail_at)]
        if step == 4:
            break
        u, v = w[step:], u
    return u, v[1:]


def returns_early(a, n, fail_at):
    outer = np.ones(n)
    for step in range(3):
        inner = np.ones(n)
        if step == 2:
            return inner
        outer[step] = a[len(a) * (step == fail_at)] + inner[n - 1 - step]
    return a


def recurses(a, n, fail_at):
    if len(a) == 1:
        return np.ones(n)[: n + int(a[int(fail_at > 0)])]
    mine = np.ones(n)
    return recurses(a[1:], n, fail_at) if mine[len(a)] else mine


def collects(a, n, fail_at):
    rows = [np.ones(n) for _ in range(5)]
    rows.append(a)
    rows[0] = rows[4 + 2 * fail_at]
    return rows[0]


@pytest.mark.parametrize("function", [rebinds, returns_early, recurses, collects])
def test_no_path_leaks(function):
    kernel, a = compiled(function), np.zeros(4)

    def calls(count):
        for n, fail_at in [(200, -1), (200, 1), (5000, -1), (5000, 1)] * count:
            with suppress(IndexError):
                kernel(a, n, fail_at)
        return bytes_in_use(), sys.getallocatedblocks(), sys.getrefcount(a)

    with pytest.raises(IndexError):
        kernel(a, 10, 1)
    before, after = calls(20), calls(500)
    assert after[0] - before[0] < 20_000
    assert after[1] - before[1] < 500  # one for each failing call would be 1000
    assert after[2] == before[2]


@tilery.njit
def depth(n):
    return 0 if n == 0 else depth(n - 1) * 3 % 7 + 1


def test_recursion_stops_at_pythons_limit():
    assert depth(500) == depth.py_func(500)
    with pytest.raises(RecursionError):
        depth(sys.getrecursionlimit() + 5)


def test_recursion_stops_before_the_stack_ends():
    outcomes, limit = [], sys.getrecursionlimit()

    def dive():
        try:
            depth(10**9)
        except RecursionError as error:
            outcomes.append(error)

    depth(1)
    size = threading.stack_size(512 << 10)
    sys.setrecursionlimit(2**31 - 1)
    try:
        dive()
        (thread := threading.Thread(target=dive)).start()
        thread.join()
    finally:
        sys.setrecursionlimit(limit)
        threading.stack_size(size)
    assert len(outcomes) == 2


def rings(n, size, fail_at):
    kept = SimpleNamespace(data=np.ones(size), others=[])
    kept.others.append(kept)
    for k in range(n):
        first = SimpleNamespace(data=np.full(size, k + 0.0), others=[kept])
        first.others.append(SimpleNamespace(data=first.data[1:], others=[first]))
        if k % 1000 == 0:
            kept.others.append(first)
        kept.data[size * (k == fail_at)] += first.others[1].others[0].data[0]
    return sum(x.others[-1].data[0] for x in kept.others) + kept.data[0]


@pytest.mark.parametrize("fail_at", [-1, 2500])
def test_cycles_are_freed_when_the_call_ends(fail_at):
    assert_same(rings, 3000, 2000, fail_at)
    before = bytes_in_use()
    with suppress(IndexError):
        compiled(rings)(3000, 2000, fail_at)
    assert bytes_in_use() - before < 100_000


def test_cycles_are_freed_while_the_call_runs():
    kernel, peak, is_done = compiled(rings), [0], threading.Event()
    kernel(1, 2, -1)

    def watch():
        while not is_done.wait(0.01):
            peak[0] = max(peak[0], bytes_in_use())

    before, watcher = bytes_in_use(), threading.Thread(target=watch)
    watcher.start()
    kernel(100_000, 2000, -1)  # This makes 1.6 GB of cycles.
    is_done.set()
    watcher.join()
    assert peak[0] - before < 100_000_000
