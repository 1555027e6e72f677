"""The peers and the generated programs compute what Python does."""

import math
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import growth
from benchmarks.measure import measure
from benchmarks.suites import cases_of
from tests.support.programs import tool


@pytest.mark.parametrize("name", ["blur", "column_tridiagonal", "matrix_chain"])
def test_c_agrees_with_python(name, monkeypatch):
    tool("clang-19")
    monkeypatch.setattr("benchmarks.compilers._NATIVE", ["-O0"])
    case = cases_of("loops")[name]
    small = replace(case, large=case.small)
    assert measure(small, ["clang"], 1)["clang"].failure == ""


@pytest.mark.parametrize("program", growth.PROGRAMS)
def test_each_growing_program_has_a_finite_result(program):
    scope = {"njit": lambda function: function, "np": np, "math": math}
    exec(program(5), scope)
    assert np.isfinite(scope["main"](np.random.default_rng(0).random((8, 8))))
