"""Compiling costs about as much for each statement, however many there are. Calls are counted."""

import cProfile
import pstats
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.case import dominant, rand
from benchmarks.suites import loops
from tests.frontend.sources import define
from tests.support.oracle import assert_equal, assert_same, lowered, options_of, remarks_of
from tilery.api.kernel import Kernel
from tilery.backends import llvm
from tilery.polyhedral import detect
from tilery.remarks import Topic
from tilery.targets.policy import CpuPolicy
from tilery.targets.target import CPU

ARGS = np.zeros(9), np.ones(9)

# A first line, and what is repeated after it.
SHAPES = {
    "nests": ("pass", "for i in range(1, len(a)): {x}[i] = {y}[i - 1] * {k}.5"),
    "one body": ("for i in range(1, len(a)):", "    {x}[i] += {y}[i - 1] * {k}.5"),
    "time loop": ("for _ in range(len(a)):", "    for i in range(len(a)): {x}[i] = {y}[-i] * {k}"),
    "array expressions": ("pass", "a = a * {k}.5 + b"),
    "branches": ("pass", "if {x}[{k} % 9] > 0: {y}[0] += {k}"),
}


def kernel(shape, count):
    first, line = SHAPES[shape]
    lines = [line.format(k=k, x="ab"[k % 2], y="ba"[k % 2]) for k in range(count)]
    return define("\n    ".join(["def f(a, b):", first, *lines, "return a"]))


def work_of(function):
    """Count the compiler's calls, and the lines that it gives to LLVM."""
    with cProfile.Profile() as profile:
        program, _ = lowered(function, *ARGS, verify=False)
    text = str(llvm._emit(program, options_of().cpu).module)
    return pstats.Stats(profile).total_calls, text.count("\n")


@pytest.mark.parametrize("shape", SHAPES)
def test_ten_times_the_statements_take_about_ten_times_the_work(shape):
    lowered(kernel(shape, 1), *ARGS, verify=False)  # imports are not the compiler's work
    few, many = work_of(kernel(shape, 3)), work_of(kernel(shape, 30))
    for less, more in zip(few, many, strict=True):
        assert more < 15 * less


def test_past_the_size_limit_a_loop_runs_as_written(monkeypatch):
    monkeypatch.setattr(detect, "MAX_NODES", 100)
    function = kernel("one body", 10)
    assert_same(function, *ARGS)
    details = [remark.detail for remark in remarks_of(function, *ARGS, verify=False)]
    assert [detail.reason for detail in details] == [detect.Reason.TOO_LARGE]


def rebinds_an_outer_product(a, b, c, n):
    for _ in range(n):
        c = np.outer(c.T, a)
    a, b = b, c[:, :]
    b[...] = b[:]
    return np.clip(b, -1, np.int8(3))


def overwrites_its_product(n, m, c, A, B, C, x):
    for i in range(m):
        for j in range(n):
            t = C[i, j]
            for k in range(n):
                t -= c * A[i, k] * B[k, j]
            C[i, j] = t
            C[j, :m] = A[i, :m] * sum(x[j - 1] * v for v in x[:3])


def messages(function, *args, **options):
    found = remarks_of(function, *args, verify=False, **options)
    return {(remark.topic, remark.done): remark.message for remark in found}


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (rebinds_an_outer_product, (*rand(2, 3, 6, dtype=np.float32), rand(3, 6)[:, ::6], 2)),
        (overwrites_its_product, (13, 3, 0.1, *rand(3, 17, 17), rand(17))),
    ],
    ids=["outer", "product"],
)
def test_a_nest_that_defeats_isls_scheduler_is_scheduled_within_the_budget(function, args):
    found = messages(function, *args)
    assert "budget" not in found.get((Topic.SCOP, False), "")
    assert (Topic.VECTORISATION, True) in found
    assert_same(function, *args)


def test_a_nest_with_too_many_divisions_is_kept_from_isl():
    def f(A, n):
        for i in range(n):
            for j in range(i // 3, (5 * i + n) // 7):
                for k in range((i + j) // 11, (3 * j + 2 * n) // 13):
                    for m in range((k + i) % 17, n):
                        if (i + 2 * j + 3 * k + m) % 5 < 2:
                            term = A[(967 * m + 953 * j) // 947, (941 * i + 937 * k) // 929]
                            A[(1009 * i + 997 * j) // 991, (983 * k + 977 * m) // 971] += term

    assert "too many divisions" in messages(f, rand(60, 60), 20)[Topic.SCOP, False]
    assert_same(f, rand(60, 60), 20)


def test_the_digits_of_a_counter_are_not_too_many_divisions():
    def f(A, out):
        for p in range(len(out)):
            out[p] = A[p // 10000 % 100, p // 100 % 100, p % 100]

    assert (Topic.THREADING, True) in messages(f, rand(2, 2, 2), rand(2))


def test_where_isls_budget_runs_out_a_nest_gets_a_simpler_schedule():
    found = messages(loops.lu, dominant(9), isl_operations=60_000)
    assert "budget" in found[Topic.SCHEDULE, False]
    assert (Topic.REGISTER_TILING, True) not in found and (Topic.SCOP, False) not in found
    assert_same(loops.lu, dominant(9), isl_operations=60_000)


def test_a_part_is_restructured_into_a_bounded_number_of_nests():
    policy = CpuPolicy(nests_per_loop=0, spare_nests=1)
    kernel = Kernel(loops.lu, replace(options_of(), target=replace(CPU, policy=policy)))
    text = str(kernel.explain(dominant(9)))
    assert "too many nests" in text and "tiled for registers" not in text
    expected, actual = dominant(70), dominant(70)
    loops.lu(expected)
    kernel(actual)
    assert_equal(actual, expected)
