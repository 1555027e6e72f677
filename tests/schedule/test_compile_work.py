"""Compiling costs about as much for each statement, however many there are. Calls are counted."""

import cProfile
import pstats

import numpy as np
import pytest

from tests.frontend.sources import define
from tests.support.oracle import assert_same, lowered, options_of, remarks_of
from tilery.backends import llvm
from tilery.polyhedral import detect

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


def test_the_scheduler_is_spared_a_system_that_it_would_never_finish():
    def f(a, b, c, n):
        for _ in range(n):
            c = np.outer(c.T, a)
        a, b = b, c[:, :]
        b[...] = b[:]
        return np.clip(b, -1, np.int8(3))

    a = np.ones((3, 6), np.float32)
    found = remarks_of(f, a, a.astype(int), a[:, ::6][:, :1], 2, verify=False)
    assert "too many statements for isl's scheduler" in {remark.message for remark in found}
