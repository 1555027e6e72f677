"""Large functions are refused, long compilations say what they are doing, and Ctrl-C ends them."""

import io
import signal
import threading

import numpy as np
import pytest

import tilery
from tests.frontend.sources import define
from tests.support.scripts import run_script
from tilery import pipeline, progress
from tilery.backends.llvm import machine
from tilery.frontend.core import emitter
from tilery.syntax.limits import MAX_OPERATIONS


def increment(x):
    return x + 1


@pytest.fixture(scope="module")
def enormous():
    return define("def f(a):\n" + "    a[0] += 1\n" * (MAX_OPERATIONS // 2) + "    return a[0]")


def test_njit_refuses_a_function_with_too_many_operations(enormous):
    with pytest.raises(tilery.CompileError, match=r":1: 'f' is too large .* 20,000 operations"):
        tilery.njit(enormous, cache=False)(np.zeros(1))


def test_jit_interprets_a_function_with_too_many_operations(enormous):
    with pytest.warns(tilery.FallbackWarning, match="'f' is too large"):
        assert tilery.jit(enormous, cache=False)(np.zeros(1)) == MAX_OPERATIONS // 2


def test_a_function_that_expands_too_far_is_refused_at_its_line(monkeypatch):
    monkeypatch.setattr(emitter, "MAX_OPERATIONS", 300)
    source = "".join(f"def h{k + 1}(x): return h{k}(x) - h{k}(x * x)\n" for k in range(40))
    f = define(f"def h0(x): return x + 1\n{source}def f(x): return h40(x)")
    with pytest.raises(tilery.CompileError, match=r"(?s)'f' is too large.*called from .*:42"):
        tilery.njit(f, cache=False, debug=True)(0.5)


def test_a_long_formula_compiles():
    f = define("def f(x): return " + " + ".join(f"x * {k}.5" for k in range(900)))
    assert tilery.njit(f, cache=False)(0.1) == f(0.1)


class Stream(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty = lambda: is_terminal
        self.names_the_stage = threading.Event()

    def write(self, text):
        if "'increment' for" in text and "generating machine code" in text:
            self.names_the_stage.set()
        return super().write(text)


def hold_up_llvm(monkeypatch, wait):
    """Make the next compilation call `wait` on the thread that runs LLVM."""
    tilery.njit(increment, cache=False)(1)  # The run-time library is compiled only once.
    optimised, waits = machine._optimised, [wait]

    def held_up(*args):
        if waits:
            waits.pop()()
        return optimised(*args)

    monkeypatch.setattr(machine, "_optimised", held_up)


def test_a_terminal_is_told_the_function_and_the_stage(monkeypatch):
    terminal = Stream(is_terminal=True)
    hold_up_llvm(monkeypatch, lambda: terminal.names_the_stage.wait(30))
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr("sys.stderr", terminal)
    assert tilery.njit(increment, cache=False)(1) == 2
    assert terminal.names_the_stage.is_set()
    *_, shown, erased, rest = terminal.getvalue().split("\r")
    assert (erased, rest) == (" " * len(shown), "")


@pytest.mark.parametrize(("is_terminal", "quiet_seconds"), [(False, 0), (True, 1000)])
def test_nothing_is_said_to_a_file_or_of_a_short_wait(monkeypatch, is_terminal, quiet_seconds):
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet_seconds)
    monkeypatch.setattr("sys.stderr", stream := Stream(is_terminal))
    assert tilery.njit(increment, cache=False)(1) == 2
    assert not stream.getvalue()


def test_ctrl_c_does_not_wait_for_llvm(monkeypatch):
    released, finished = threading.Event(), threading.Event()

    def interrupt_and_go_on():
        signal.raise_signal(signal.SIGINT)
        released.wait(30)
        finished.set()

    hold_up_llvm(monkeypatch, interrupt_and_go_on)
    kernel = tilery.njit(increment, cache=False)
    with pytest.raises(KeyboardInterrupt):
        kernel(1)
    assert not finished.is_set()
    released.set()
    assert kernel(1) == 2


def test_ctrl_c_in_a_pass_is_not_remembered_as_a_refusal(monkeypatch):
    def simplify(function):
        raise KeyboardInterrupt

    kernel = tilery.njit(increment, cache=False)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pipeline, "simplify", simplify)
        kernel(1)
    assert kernel(1) == 2


def test_ctrl_c_lets_the_import_of_the_compiler_finish(tmp_path):
    script = """
        import signal

        signal.signal(signal.SIGINT, signal.default_int_handler)
        imports, interrupted = [], threading.Event()

        def interrupt(event, args):
            if event == "import" and args[0] == "islpy":
                imports.append(event)
                signal.raise_signal(signal.SIGINT)
                interrupted.wait(30)

        sys.addaudithook(interrupt)
        kernel = tilery.njit(lambda x: x + 1, cache=False)
        try:
            kernel(1)
        except KeyboardInterrupt:
            interrupted.set()
        print(interrupted.is_set(), kernel(1), len(imports))
    """
    assert run_script(tmp_path, script).stdout == "True 2 1\n"
