"""Compiling costs about as much for each statement, however many there are. Calls are counted."""

import cProfile
import pstats

import numpy as np
import pytest

from benchmarks.case import rand
from tests.frontend.sources import define
from tests.support.oracle import assert_same, lowered, options_of, remarks_of
from tilery.backends import llvm
from tilery.polyhedral import detect
from tilery.remarks import Topic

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
    """The compiler's calls, and the instructions that it gives to LLVM."""
    with cProfile.Profile() as profile:
        program, _ = lowered(function, *ARGS, verify=False)
    return pstats.Stats(profile).total_calls, llvm._emit(program, options_of().cpu).module.size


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


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (rebinds_an_outer_product, (*rand(2, 3, 6, dtype=np.float32), rand(3, 6)[:, ::6], 2)),
        (overwrites_its_product, (13, 3, 0.1, *rand(3, 17, 17), rand(17))),
    ],
    ids=["outer", "product"],
)
def test_a_nest_that_defeats_isls_scheduler_is_scheduled_within_the_budget(function, args):
    found = remarks_of(function, *args)
    assert detect.Reason.OVER_BUDGET not in [getattr(x.detail, "reason", None) for x in found]
    assert any(remark.topic is Topic.VECTORISATION and remark.done for remark in found)
    assert_same(function, *args)
