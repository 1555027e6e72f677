"""A real gdb stops at every line of optimised kernels, and must see what CPython's tracer sees."""

import ast
import json
import os
import sys
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from tests.support.oracle import assert_same, lowered
from tests.support.programs import tool
from tests.support.scripts import run_command
from tests.tools.gdb import kernels
from tilery.ir.statements import For, LoopKind
from tilery.ir.visit import walk
from tilery.remarks import Topic

HERE = Path(__file__).parent
TREE = ast.parse(Path(kernels.__file__).read_text())
STATEMENTS = [
    node
    for function in TREE.body
    if isinstance(function, ast.FunctionDef) and function.name != "rand"
    for node in ast.walk(function)
    if isinstance(node, ast.stmt) and node is not function
]
# The tracer counts one more event for the line of a `for`, at its end.
LINES = sorted(node.lineno for node in STATEMENTS if not isinstance(node, ast.For))


def traced(function, arguments, elements):
    """What the recorder writes down, by CPython."""
    stops = []

    def trace(frame, event, _):
        if frame.f_code.co_filename != kernels.__file__:
            return None
        if event == "line" and frame.f_lineno in LINES:
            frames = [frame]
            while frames[-1].f_back.f_code.co_filename == kernels.__file__:
                frames.append(frames[-1].f_back)
            values = {"SCALE": kernels.SCALE, **frame.f_locals}
            for text in elements:
                with suppress(NameError, IndexError):
                    values[text] = eval(text, {}, frame.f_locals)
            for caller in frames[1:2]:
                values |= {f"{name}@1": value for name, value in caller.f_locals.items()}
            numbers = {name: complex(x) for name, x in values.items() if np.isscalar(x)}
            stops.append((tuple((f.f_code.co_name, f.f_lineno) for f in frames), numbers))
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        function(*arguments)
    finally:
        sys.settrace(before)
    return stops


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Each kernel's stops, in order."""
    tool("gdb")
    folder = tmp_path_factory.mktemp("gdb")
    elements = {function.__name__: texts for function, (_, texts) in kernels.CASES.items()}
    plan = {"file": "kernels.py", "lines": LINES, "elements": elements}
    (folder / "plan.json").write_text(json.dumps(plan))
    gdb = ("gdb", "--batch", "-ex", f"source {HERE / 'recorder.py'}", kernels.__file__)
    imports = os.pathsep.join([str(HERE.parents[2]), *sys.path])
    result = run_command(sys.executable, "-m", "tilery", *gdb, cwd=folder, PYTHONPATH=imports)
    assert "exited normally" in result.stdout and "Exception" not in result.stderr, result.stderr
    stops = defaultdict(list)
    for stack, values in json.loads((folder / "stops.json").read_text()):
        numbers = {name: complex(text) for name, text in values.items()}
        stops[stack[-1][0]].append((tuple(map(tuple, stack)), numbers))
    return stops


# Each kernel, how it must be scheduled, and what must be visible at one of its lines.
EXPECTED = {
    "interchanged": (Topic.INTERCHANGE, {"i", "j", "SCALE", "A[i][j]", "B[i][j]"}),
    "tiled": (Topic.TILING, {"i", "j", "k", "total", "A[i][k]", "B[k][j]"}),
    "skewed": (Topic.WAVEFRONT, {"n", "m", "i", "j", "left", "A[i][j]", "A[i-1][j+1]"}),
    "time_tiled": (Topic.TIME_TILING, {"steps", "t", "i", "j"}),
    "swapping": (Topic.REBINDING, {"t", "i", "u[i]", "v[i]"}),
    "inlining": (None, {"x", "limit", "y", "i@1", "best@1"}),
    "fibonacci": (None, {"n", "a", "n@1"}),
    "layouts": (None, {"z", "größe", "flag", *kernels.CASES[kernels.layouts][1][:-1]}),
}


def test_every_stop_shows_what_python_has(recorded):
    for function, (arguments, elements) in kernels.CASES.items():
        topic, visible = EXPECTED[function.__name__]
        actual, expected = recorded[function.__name__], traced(function, arguments(), elements)
        stacks = [[stack for stack, _ in stops] for stops in (actual, expected)]
        assert Counter(stacks[0]) == Counter(stacks[1]), function
        assert any(visible <= values.keys() for _, values in actual), function
        unmatched = list(enumerate(expected))
        order = []
        for stack, values in actual:
            twins = (x for x in unmatched if x[1][0] == stack and values.items() <= x[1][1].items())
            twin = next(twins, None)
            assert twin, f"Python never has {values} at {stack}"
            unmatched.remove(twin)
            order.append(twin[0])
        assert (order != sorted(order)) == (topic not in (None, Topic.REBINDING)), function


@pytest.mark.parametrize("function", kernels.CASES, ids=lambda function: function.__name__)
def test_a_debug_build_keeps_its_schedule_and_its_results(function):
    arguments, (topic, _) = kernels.CASES[function][0], EXPECTED[function.__name__]
    program, remarks = lowered(function, *arguments(), **kernels.OPTIONS)
    done = {remark.topic for remark in remarks if remark.done}
    assert topic is None or topic in done
    assert done.isdisjoint({Topic.THREADING, Topic.VECTORISATION, Topic.PACKING})
    for node in walk(program.functions[0].body):
        assert not isinstance(node, For) or node.kind is LoopKind.SERIAL
    assert_same(function, *arguments(), **kernels.OPTIONS)
