"""Reducing a script with what a run of it shows."""

import ast
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from tests.reduce.python.test_python import EVERY_CONSTRUCT
from tilery.reduce.engine import Settings, reduce
from tilery.reduce.judge import Verdict
from tilery.reduce.python import recorder, replays, values
from tilery.reduce.python.language import Python, Script
from tilery.reduce.python.probe import trace_of
from tilery.tools.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")

SCAFFOLDING = """
import functools
from dataclasses import dataclass
import numpy as np
import library

@dataclass
class Setup:
    rows: int
    columns: int = 2
    def grid(self):
        random = np.random.default_rng(self.rows)
        return random.integers(0, 9, (self.rows, self.columns))

def prepared(**settings):
    def decorate(function):
        @functools.wraps(function)
        def wrapper(label):
            setup = Setup(**settings)
            return function(setup.grid(), f"{{label}}:{{setup.columns}}")
        return wrapper
    return decorate

@prepared(rows={rows})
def case(grid, label):
    if not label:
        return None
    return [library.solve(grid, label)]

results = [case(name) for name in "first second third".split()]
print(results)
"""


def outcome(text):
    scope = {"__name__": __name__}
    try:
        exec(compile(text, "<script>", "exec", dont_inherit=True), scope)
    except Exception as error:
        return error
    return scope.get("result")


def reduced(text, is_interesting, **settings):
    return reduce(
        Python(), text.encode(), lambda it: Verdict(is_interesting(it)), Settings(**settings)
    )


def observed(text):
    def test(data):
        outcome(data)
        return Verdict(True)

    return Python().observe(Script(text.encode()), test)


@pytest.mark.parametrize("rows", [2, 400])
def test_what_only_builds_arguments_falls_away(rows, monkeypatch):
    def solve(grid, label):
        if grid.shape == (rows, 2) and grid.std() > 1 and label == "second:2":
            raise BufferError

    monkeypatch.setitem(sys.modules, "library", SimpleNamespace(solve=solve))
    result = reduced(SCAFFOLDING.format(rows=rows), lambda it: type(outcome(it)) is BufferError)
    *imports, call = result.data.decode().splitlines()
    assert imports == ["import numpy as np", "import library"]
    assert call.startswith("library.solve(np.") and call.endswith(", 'second:2')")
    assert result.steps < 150


def test_a_wrong_result_that_takes_two_calls(monkeypatch):
    def is_interesting(text):
        labels = []
        library = SimpleNamespace(solve=lambda grid, label: labels.append(label))
        monkeypatch.setitem(sys.modules, "library", library)
        return outcome(text) is None and {"first:2", "third:2"} <= set(map(str, labels))

    result = reduced(SCAFFOLDING.format(rows=2), is_interesting).data.decode()
    assert result == "import library\nlibrary.solve(0, 'first:2')\nlibrary.solve(0, 'third:2')\n"


@pytest.mark.parametrize(
    ("finder", "before", "after"),
    [
        (
            values.remove_unexecuted,
            "if 0:\n    a\nelse:\n    1 / 0",
            "if 0:\n    pass\nelse:\n    1 / 0",
        ),
        (values.remove_unexecuted, "def f():\n    yield from g()", "def f():\n    yield"),
        (values.replace_by_values, "import math\nn = 3\nid(math.comb(n, 2))", "id(3)"),
        (values.replace_variables, "z = 1j\nmax(z.real, z.imag)", "max(0.0, 1.0)"),
        (
            values.bypass_decorators,
            "def d(f):\n    return lambda: f(4, k=[2])\n@d\ndef g(x, *, k):\n    return x\nid(g())",
            "def g(x, *, k):\n    return x\nid(g(4, k=[2]))",
        ),
        (
            replays.replay_statement,
            "for i in range(999):\n    x = divmod(i, i - 700)",
            "divmod(700, 0)",
        ),
        (replays.replay_statement, "def f(a):\n    a[1]\nf([f])", "[None][1]"),
        (replays.replay_statement, "def f(a, i):\n    a[i] = 0\nf([1], 2)", "[1][2] = 0"),
        (
            replays.replay_call,
            "def f(a):\n    a.pop()\n    a[0]\nf([1])\nid(f)",
            "def f(a):\n    a.pop()\n    a[0]\nf([1])",
        ),
    ],
)
def test_each_finder(finder, before, after):
    script = observed(before)
    results = {script.edited([edit]).data for edit in finder(*script.observed)}
    assert f"{ast.unparse(ast.parse(after))}\n".encode() in results


@pytest.mark.parametrize(
    "value",
    [
        [None, True, -0.0, float("-inf"), 2**70, complex(1, float("nan")), range(2, 9)],
        {"é\n'": b"\0", (1,): {2}, frozenset(): set()},
        SimpleNamespace(a=[np.float32(0.1), np.bool(True), np.uint8(3)]),
        np.array([[1.5, np.nan], [0, 1]], np.float32, order="F"),
        [np.zeros((0, 3), int), np.full((2, 3), 7, np.int8), np.array(2.0), np.array(["a", "bc"])],
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_is_written_exactly(value):
    text = recorder.Speller("np").spell(value)
    assert text.isascii() and repr(copy := eval(text)) == repr(value)
    assert getattr(copy, "strides", None) == getattr(value, "strides", None)


def test_a_probe_does_what_the_script_does():
    text = '''
"""A docstring."""
from __future__ import annotations
import enum
class Base(enum.Enum):
    A = 1 + 1
class Child(dict):
    __hidden: Unknown = 3
    def keys(self, *rest, k=len("ab")):
        "Another."
        return [*super().keys(), self.__hidden, k, *rest]
def numbers():
    global seen
    seen = yield (n := 2) * n
cycle = []
cycle.append(cycle)
match Base.A:
    case Base.A if (x := [1, 2, 3])[::2]:
        del x[len(x) - 1 :]
result = Child(a=1).keys(*x), Child.keys.__doc__, next(numbers()), f"{x[0]!r:>{x[1]}}", list(Base)
result = repr((result, (lambda: sum(i for i in range(30_000) if i % 3))(), 10**5000 % 7, __doc__))
'''
    results = []
    trace = trace_of(ast.parse(text), lambda it: Verdict(not results.append(outcome(it))))
    assert results == [outcome(text)] and isinstance(results[0], str)
    assert max(map(len, trace.visits.values())) == recorder.WRITTEN_AT_ONCE + 1
    assert max(trace.times.values()) < 6 * recorder.MOST_VISITS
    problems = []
    trace_of(
        ast.parse(EVERY_CONSTRUCT), lambda it: Verdict(not problems.append(Python().problem(it)))
    )
    assert problems == [None]


def test_a_function_that_another_package_reads_is_left_as_it_is(monkeypatch):
    def compiled(function):
        if "__recorder__" in function.__code__.co_names:
            raise TypeError
        return function

    monkeypatch.setitem(sys.modules, "library", SimpleNamespace(compiled=compiled))
    tree = ast.parse("import library\n@library.compiled\ndef f(x):\n    1 / x\nf(3 - 3)")
    trace = trace_of(tree, lambda it: Verdict(type(outcome(it)) is ZeroDivisionError))
    assert [ast.unparse(value) for value in trace.values.values()] == ["0"]


def test_a_script_that_is_run_never_loses_a_name_that_it_reads():
    seen = []

    def is_interesting(text):
        seen.append(outcome(text))
        return seen[-1] == 12

    text = (
        "from math import prod\na = 3\ndef f(n):\n    b = 4\n    return prod([n, b])\nresult = f(a)"
    )
    assert reduced(text, is_interesting).data == b"result = 12\n"
    assert not any(isinstance(it, NameError) for it in seen)
    wanted = "name 'missing' is not defined"
    result = reduced("a = 1\nprint(a + missing)", lambda it: str(outcome(it)) == wanted)
    assert result.data == b"missing\n"


def test_a_test_that_does_not_run_the_script_gets_one_probe_and_it_is_a_step():
    seen = []
    text = "import os\nos.abort()\nos.getpid()"
    result = reduced(text, lambda it: not seen.append(it) and b"os.getpid" in it)
    assert result.data == b"os.getpid\n"
    assert sum(b"__recorder__" in it for it in seen) == 1
    assert result.steps == len(seen) - 1


def test_the_command_traces_a_process_that_dies(tmp_path):
    source, target, test = tmp_path / "in.py", tmp_path / "out.py", tmp_path / "test.sh"
    source.write_text("import os\ndef f(n):\n    os._exit(n * 6)\nfor n in [7]:\n    f(n)\n")
    test.write_text(f"'{sys.executable}' -I -S \"$1\"; test $? = 42")
    main(["reduce", "--step-limit=3", str(source), "-o", str(target), "--", "sh", str(test)])
    assert target.read_text() == "import os\nos._exit(42)\n"
