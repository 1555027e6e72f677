"""Common ways of writing a loop that need a transformation of their own."""

import math

import numpy as np
import pytest

from benchmarks.case import ints, rand
from tests.support.oracle import assert_same, lowered, remarks_of
from tilery.ir.expressions import Load, Ramp
from tilery.ir.statements import Check, If, Prefetch
from tilery.ir.visit import walk
from tilery.remarks import Topic
from tilery.targets.cpu import runnable_models

CPUS = runnable_models()[:2]
EAGER = {"thread_threshold": 1}


def topics(function, *args, **options):
    return {remark.topic for remark in remarks_of(function, *args, **options) if remark.done}


def nodes(kind, function, *args, **options):
    body = lowered(function, *args, **options)[0].functions[0].body
    return [node for node in walk(body) if isinstance(node, kind)]


def flatten(first, a, out):
    k = first
    for i in range(a.shape[0]):
        for j in range(1, a.shape[1]):
            out[k] = a[i, j]
            k += 1
    return k


def pairs(first, a, out):
    k = first
    for i in range(a.shape[0]):
        for j in range(i + 1, a.shape[1]):
            k -= 2
            out[k] = a[i, j] - a[i, 0]
    return k


@pytest.mark.parametrize("kernel", [flatten, pairs])
def test_a_running_subscript(kernel):
    a, out = rand(7, 19), np.zeros(250)
    assert topics(kernel, 0, a, out, **EAGER) >= {Topic.COUNTERS, Topic.VECTORISATION}
    for first in (0, 5, -40, 200, 250, 2**62):
        for part in (a, a[:, :0], a[:0]):
            assert_same(kernel, first, part, out, threads=3, **EAGER)


def test_a_subscript_that_runs_under_a_condition_stays():
    def keep_large(a, out):
        k = 0
        for i in range(len(a)):
            out[k] = a[i]
            if a[i] > 1:
                k += 1

    assert Topic.COUNTERS not in topics(keep_large, rand(9), rand(9))


def rising_runs(a, length, smaller):
    for i in range(len(a)):
        for j in range(i):
            if a[j] < a[i] and length[j] + 1 > length[i]:
                length[i] = length[j] + 1
        for j in range(len(a)):
            if a[j] < a[i]:
                smaller[i] += 1


def test_an_element_that_accumulates_under_a_condition():
    args = ints(50, 90), np.ones(90, np.int64), np.zeros(90, np.int32)
    remarks = remarks_of(rising_runs, *args)
    lines = {r.loc.line for r in remarks if r.topic is Topic.VECTORISATION and r.done}
    assert len(lines) == 2
    assert_same(rising_runs, *args)
    assert_same(rising_runs, np.zeros(90, np.int64), args[1], args[2][:5])  # nothing is written


def sliding(a, b, reach, out):
    for i in range(len(out)):
        total = 0.0
        for j in range(max(0, i - reach), min(len(a), i + 2)):
            total = 0.5 * total + a[j] * b[0]
        for j in range(max(3, i - reach), len(b)):
            total += b[j]
        out[i] = total


@pytest.mark.parametrize("cpu", CPUS)
def test_clamped_windows_are_read_as_whole_vectors(cpu):
    loads = nodes(Load, sliding, rand(9), rand(9), 2, rand(9), cpu=cpu)
    vectors = [x for x in loads if x.buffer.name == "a" and x.type.lanes > 1]
    assert all(isinstance(load.indices[0], Ramp) for load in vectors)
    assert any(load.mask is None for load in vectors)
    for reach in (-50, -2, 0, 3, 40, 2**62):
        for n, m in [(70, 50), (20, 1), (0, 0)]:
            assert_same(sliding, rand(n), rand(m), reach, rand(75), cpu=cpu)


def every_nth(a, out):
    for i in range(len(out)):
        out[i] = a[2 * i] + a[3 * i + 1] + a[4 * i + 3]


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_short_strides(dtype, cpu):
    for n in (1, 64, 131):
        assert_same(every_nth, ints(80, 4 * n, dtype=dtype), np.zeros(n, dtype), cpu=cpu)


def position_of_least(a):
    best = 0
    for j in range(len(a)):
        if a[j] < a[best]:
            best = j
    return best


def test_a_search_for_a_record_branches():
    branches = nodes(If, position_of_least, rand(9))
    assert any(branch.rare and branch.otherwise.body for branch in branches)
    for a in (rand(99), np.array([np.nan, 1, 0]), np.array([2, 1, np.nan, 1])):
        assert_same(position_of_least, a)


def add_at(keys, values, table):
    for i in range(len(values)):
        table[keys[i]] += values[i]


@pytest.mark.parametrize("size", [50, 1 << 20])
def test_lookups_are_prefetched(size):
    keys = ints(2 * size, 70, dtype=np.int32) - size
    assert nodes(Prefetch, add_at, keys, rand(70), np.zeros(size))
    assert_same(add_at, keys, rand(70), np.zeros(size))
    keys[60] = 2**31 - 1  # a hint may point anywhere
    assert_same(add_at, keys, rand(50), np.zeros(size))
    assert_same(add_at, keys, rand(70), np.zeros(size))


def test_divisibility():
    def divides(a, b):
        return a % b == 0

    values = [-(2**63), -12, -1, 0, 1, 3, 5, 2**63 - 1]
    for a in values:
        for b in values:
            assert_same(divides, a, b)


def exponentials(x, out):
    for i in range(len(x)):
        out[i] = math.exp(x[i])


@pytest.mark.parametrize("cpu", CPUS)
def test_exp_looks_for_overflow_only_after_a_large_argument(cpu):
    rare = [x for x in nodes(If, exponentials, rand(9), rand(9), cpu=cpu) if x.rare]
    assert any(isinstance(x.then.body[0], Check) for x in rare)
    for value in (709.7, 709.8, -745.0, -1e300, 1e300, math.inf, -math.inf, math.nan):
        x = rand(40)
        x[17] = value
        assert_same(exponentials, x, rand(40), ulps=4, cpu=cpu)
