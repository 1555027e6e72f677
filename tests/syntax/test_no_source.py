"""Functions that have no text compile as others do."""

import linecache
import pickle
import subprocess
import sys
import traceback

import cloudpickle
import numpy as np
import pytest
import sympy

import tilery
from tests.support.oracle import assert_same, compiled
from tests.support.scripts import run_command

PROGRAM = """\
class Base:
    def __init__(self, k):
        self.__k = k
    def get(self):
        return self.__k
class Derived(Base):
    def get(self):
        return super().get() + 1
def pick(x, i):
    return x[i] * 2
def f(x, n=2):
    total = 0.0
    for i in range(len(x)):
        if x[i] > 1 and i != 5:
            total += pick(x, i)
        else:
            total -= Derived(i).get()
    later = lambda: total
    total += 1
    return later() + pick(x, n)
def refused(x):
    y = x + 1
    return open(y)
"""


def executed(text):
    exec(text, scope := {"__name__": "executed"})
    return scope


def test_helpers_methods_tracebacks_and_explain():
    f, x = executed(PROGRAM)["f"], np.arange(8.0)
    kernel = tilery.njit(f)
    assert kernel(x, 2) == f(x) == pickle.loads(cloudpickle.dumps(kernel))(x, 2)
    with pytest.raises(IndexError) as caught:
        kernel(x, 99)
    frames = traceback.extract_tb(caught.tb)[-2:]
    assert [(frame.name, frame.lineno) for frame in frames] == [("f", 20), ("pick", 10)]
    assert "15 |             total += pick(x, i)" in str(kernel.explain(x, 2))


def test_a_refusal_has_its_line():
    with pytest.raises(tilery.CompileError, match=r"<string>:23: .*open"):
        compiled(executed(PROGRAM)["refused"])(1)


def test_what_cannot_be_decompiled_is_refused():
    with pytest.raises(tilery.CompileError, match="source of 'f' cannot be found"):
        compiled(executed("def f(x):\n    class A: pass\n    return x")["f"])(1)


def test_lambdas_that_differ_only_in_a_constant():
    results = [tilery.njit(eval(f"lambda x: x * {k}"))(1) for k in (0, 0.0, -0.0)]
    assert list(map(repr, results)) == ["0", "0.0", "-0.0"]


TYPED_IN = """\
import sys, tilery
@tilery.njit
def f(n):
    return sum(k * STEP for k in range(n))

print(f(4), "tilery.frontend" in sys.modules)
"""


def test_the_prompt_standard_input_and_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TILERY_CACHE_DIR", str(tmp_path))

    def run(step, *flags):
        text = TYPED_IN.replace("STEP", step)
        options = {"input": text, "text": True, "capture_output": True, "timeout": 300}
        return subprocess.run([sys.executable, *flags], check=True, **options).stdout

    assert [run("2"), run("2"), run("3", "-i")] == ["12 True\n", "12 False\n", "18 True\n"]


def test_the_command_line_has_its_text(tmp_path):
    text = "import tilery\ndef f(x):\n while x < 0:\n  while True: pass\n return x + 1\n"
    done = run_command(sys.executable, "-c", f"{text}print(tilery.njit(f)(1))", "x", cwd=tmp_path)
    assert done.stdout == "2\n"


a, b = sympy.symbols("a b")
STEPS = sympy.Piecewise((sympy.sqrt(a + b), a < 1), ((a + b) / 3, (a >= 1) & (a < 2)), (0, True))


@pytest.mark.parametrize(
    ("module", "expression", "cse"),
    [
        ("math", [STEPS, sympy.pi * abs(a + b)], True),
        ("numpy", STEPS, False),
        ("numpy", sympy.Matrix([[a, a * b], [1, (a * b) ** 2]]), True),
    ],
)
def test_lambdify(module, expression, cse):
    f = sympy.lambdify((a, b), expression, module, cse=cse)
    assert_same(f, 1.5, 0.25)
    del linecache.cache[f.__code__.co_filename]
    assert_same(f, 0.5, 0.25)
