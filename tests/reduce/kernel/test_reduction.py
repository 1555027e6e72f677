"""`tilery.reduce`, and the scripts that it writes."""

import math
import os
import runpy
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest

import tilery
from tests.support.planted import plant
from tilery import pipeline
from tilery.abi.signature import sig_of
from tilery.ir.expressions import Load
from tilery.ir.visit import walk
from tilery.reduce.kernel.case import warm_up
from tilery.reduce.kernel.extraction import case_of
from tilery.reduce.kernel.literals import Literals
from tilery.reduce.language import ReductionError
from tilery.tools.checking.comparison import difference
from tilery.tools.checking.outcome import KernelCall

SETTINGS = SimpleNamespace(step=0.25)
WEIGHTS = np.array([1.0, 2.0])
Point = namedtuple("Point", "x y")


@tilery.njit
def damp(value: float, by=WEIGHTS):
    return value * by[1]


def test_a_crash_becomes_a_small_script(tmp_path, monkeypatch):
    @tilery.njit(cache=False)
    def step(a, unused=None):
        a[0] = SETTINGS.step
        a[1] = a[20]

    def hoist_invariants(function):
        if any(isinstance(node, Load) for node in walk(function.body)):
            os.abort()
        return function

    warm_up()  # in this process, so it must come before the fault
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tilery_bug_1.py").write_text("earlier")
    with monkeypatch.context() as faulty:
        faulty.setattr(pipeline, "hoist_invariants", hoist_invariants)
        reduction = tilery.reduce(step, np.linspace(0, 1, 1000))
        with pytest.raises(tilery.MismatchError):
            runpy.run_path("tilery_bug_2.py", run_name="__main__")
    assert reduction.culprit == "hoist_invariants"
    assert reduction.case.code.startswith("def step(a):")
    assert reduction.case.code.count("\n") == 2
    assert reduction.case.args[0].size <= 2
    assert (tmp_path / "tilery_bug_2.py").read_text() == reduction.script
    assert (tmp_path / "tilery_bug_1.py").read_text() == "earlier"


def test_refusals(tmp_path):
    with pytest.raises(ReductionError, match=r"nothing to reduce: .* agrees"):
        tilery.reduce(damp, 1.0, save_as=tmp_path / "bug.py")
    with pytest.raises(ReductionError, match="own file"):
        tilery.reduce(damp, 1.0, save_as=__file__)
    assert not list(tmp_path.iterdir())


def test_the_script_takes_along_all_that_the_kernel_uses():
    offset, arguments = 2, np.float32(3)  # the script has a use of its own for that name

    @tilery.njit
    def kernel(a, then, *rest, point=Point(1, 2.5)):  # noqa: B008
        for i in tilery.prange(len(a)):
            a[i] = then(damp(a[i]) * SETTINGS.step) + math.sqrt(offset) + point.y
        return a.sum() + arguments + rest[0]

    call = KernelCall(kernel, (np.arange(4.0), lambda x: x + offset, 7))
    warm_up()
    case = case_of(call)
    scope = {"__name__": "script"}
    exec(case.script(), scope)
    assert scope["kernel"](*scope["arguments"]) == kernel.py_func(*call.args)
    assert case.finding()


def test_the_script_keeps_the_errors_that_raise(monkeypatch):
    with np.errstate(over="raise"):
        case = case_of(KernelCall(damp, (1.0,)))
    states = []
    monkeypatch.setattr(tilery, "check", lambda *_: states.append(np.geterr()))
    exec(case.script(), {"__name__": "__main__"})
    assert states == [{**np.geterr(), "over": "raise"}]


def test_literals_keep_values_layout_and_overlap():
    grid = np.random.default_rng(0).random((30, 20))
    misaligned = np.arange(25, dtype="u1")[1:].view("i4")
    special = np.array([np.nan, -np.inf, -0.0, 0.1], ">f4")
    frozen = np.broadcast_to(np.arange(3), (2, 3))
    values = (grid[1:], grid.T[::-2], np.eye(3, 2, order="F"), misaligned, special, frozen)
    values += (np.zeros((0, 2)), np.array(1j), (np.uint8(3), None, "it's"), np.float32, math.sin)
    literals = Literals(values, "data_")
    scope = {"np": np}
    exec("\n".join([*literals.lines, f"made = {literals.of(values)}"]), scope)
    made = scope["made"]
    assert difference(made, values) is None
    assert list(map(sig_of, made)) == list(map(sig_of, values))
    assert np.shares_memory(made[0], made[1])


def test_reduction_does_not_drift_to_memory_that_was_never_written(tmp_path, monkeypatch):
    @tilery.njit(cache=False)
    def squares(a):
        out = np.empty(len(a))
        for i in range(len(a)):
            out[i] = a[i] * a[i]
        return out

    warm_up()
    plant(monkeypatch, "vectorise")
    assert tilery.reduce(squares, np.ones(4), save_as=tmp_path / "bug.py").culprit == "vectorise"


def test_a_helper_s_file_is_not_overwritten(tmp_path):
    library = tmp_path / "library.py"
    library.write_text("def helper(x): return x")
    helper = runpy.run_path(str(library))["helper"]
    with pytest.raises(ReductionError, match="own file"):
        tilery.reduce(tilery.njit(lambda x: helper(x)), 1.0, save_as=library)


def test_a_closure_s_variables_and_nested_data_go_along():
    arguments = 1  # the script has to rename it

    @tilery.jit
    def kernel(pairs):
        nonlocal arguments
        arguments += pairs[0][1]
        return arguments

    scope = {"__name__": "script"}
    exec(case_of(KernelCall(kernel, ([(1, np.float32(2))],))).script(), scope)
    assert repr(scope["kernel"](*scope["arguments"])) == "np.float32(3.0)"
