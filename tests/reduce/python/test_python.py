"""Reducing Python files."""

import ast
import codecs
import inspect
import textwrap

import pytest

from tilery.reduce.engine import Settings, reduce
from tilery.reduce.judge import Verdict
from tilery.reduce.python import expressions, inlining, statements
from tilery.reduce.python.edits import applied
from tilery.reduce.python.language import Python, Script
from tilery.tools.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")

EVERY_CONSTRUCT = """
import os.path as p, sys
from a import b, c as d
@b
class K(d, metaclass=d):
    x: int = 3
    async def m(self, u, /, v=1, *w, y=2, z, **k) -> None:
        global g
        async with u as (a, b), v:
            yield {1: 2, **k}, [i for i in w if i for j in i], f"{u!r:>{v}} x", u[1:2, ::3]
        del u, v
try:
    assert 1 < 2 <= p and not sys, "m"
except (A, B) as e:
    raise C from e
else:
    f = lambda q=1.5j: (n := q) if q else -q
finally:
    while f(*p, k=b"xy"):
        break
match p:
    case [1, *r] | {"k": r} if r:
        x, y = y, x
    case K(x=-1):
        x += 1
"""


def reduced(text, is_interesting, jobs=1):
    def test(data):
        return Verdict(is_interesting(data.decode()))

    return reduce(Python(), text.encode(), test, Settings(jobs)).data.decode()


def raises(kind):
    def test(text):
        try:
            exec(text, {})
        except Exception as error:
            return isinstance(error, kind)
        return False

    return test


@pytest.mark.parametrize(
    ("finder", "before", "after"),
    [
        (statements.remove_unused, "import a, b\nimport c\nb.f()", "import a, b\nb.f()"),
        (statements.remove_statements, "def f():\n    g()\nf()\nh()", "h()"),
        (statements.remove_statements, "if a:\n    b", "if a:\n    pass"),
        (statements.unwrap_blocks, "if a:\n    b\nelse:\n    c", "c"),
        (statements.unwrap_blocks, "for i in range(2, n):\n    f(i)", "i = 2\nf(i)"),
        (statements.unwrap_blocks, "try:\n    a\nexcept E:\n    b", "b"),
        (statements.keep_expressions, "x = f()", "f()"),
        (statements.keep_expressions, "x, y = a, b", "y = b"),
        (expressions.lift_operands, "f(k=a + b)", "a + b"),
        (expressions.replace_by_constants, "f(a + b)", "f(1)"),
        (expressions.remove_parts, "from m import a, b", "from m import b"),
        (expressions.remove_parts, "{a: b, c: d}", "{c: d}"),
        (expressions.shrink_constants, "f(100)", "f(50)"),
        (expressions.shorten_names, "größe = a\nlen(größe)", "b = a\nlen(b)"),
        (inlining.inline_variables, "x = a + b\nf(x)", "f(a + b)"),
        (inlining.inline_functions, "def f(x, y=2):\n    return x * y\ng(f(a))", "g(a * 2)"),
        (inlining.remove_parameters, "def f(x, y):\n    y\nf(1, 2)", "def f(y):\n    y\nf(2)"),
    ],
)
def test_each_finder(finder, before, after):
    script = Script(before.encode())
    results = {script.edited([edit]).data for edit in finder(script.tree)}
    assert f"{ast.unparse(ast.parse(after))}\n".encode() in results


def test_any_edit_of_any_construct_leaves_the_original_alone_and_mostly_gives_a_program():
    script = Script(EVERY_CONSTRUCT.encode())
    before = ast.dump(script.tree)
    edits = [edit for finder in Python.finders for edit in finder(script)]
    problems = [Python().problem(script.edited([edit]).data) for edit in edits]
    assert problems.count(None) > 0.8 * len(edits) > 200
    assert ast.dump(script.tree) == before


def test_a_long_script_becomes_the_line_that_matters():
    text = inspect.getsource(textwrap) + "\nfill('some words', width=len(dedent('  ')))\n"
    text = text.replace("while chunks:", "for _ in chunks[:]:")  # so that no candidate hangs
    text = text.replace('raise ValueError("invalid', 'raise BufferError("invalid')
    assert text.count("\n") > 200
    assert reduced(text, raises(BufferError)) == "raise BufferError\n"


def test_candidates_are_valid_and_new_and_jobs_change_nothing():
    seen = []

    def is_interesting(text):
        compile(text, "candidate", "exec")
        seen.append(text)
        return "yield" in text and "lambda" in text

    alone = reduced(EVERY_CONSTRUCT, is_interesting)
    assert len(seen) == len(set(seen))
    assert alone.count("\n") <= 3
    assert reduced(EVERY_CONSTRUCT, is_interesting, jobs=3) == alone


SOURCE = "größe = 1\nif größe:\n\tprint('é', größe)  # é\n"


@pytest.mark.parametrize(
    "data",
    [
        SOURCE.encode(),
        SOURCE.replace("\n", "\r\n").encode(),
        codecs.BOM_UTF8 + SOURCE.encode(),
        f"# coding: latin-1\n{SOURCE}".encode("latin-1"),
    ],
)
def test_the_command_reads_any_encoding(data, tmp_path):
    source, target = tmp_path / "IN.PY", tmp_path / "out.py"
    source.write_bytes(data)
    main(["reduce", str(source), "-o", str(target), "--", "env", "LC_ALL=C", "grep", "-q", "'.*'"])
    assert target.read_text("utf-8") == "print('')\n"
    assert source.read_bytes() == data
    assert "'é'" in Script(data).edited([]).data.decode()


@pytest.mark.parametrize(
    ("data", "options", "told"),
    [
        (b"x = (", [], "not valid Python.*line 1"),
        (b"return", [], "not valid Python"),
        (b"x = '\xff'", [], "not valid Python"),
        (b"x = 1\0", [], "not valid Python"),
        (b"x = 1" + b" + 1" * 500, [], "nested too deeply"),
        (b"x = 0x" + b"f" * 5000, [], "cannot write the input out again.*digits"),
        (b"x = 1", [], "not interesting"),
        (b"x = 1", ["--no-undef"], "--no-undef is for SPIR-V"),
    ],
)
def test_refusals(data, options, told, tmp_path):
    source = tmp_path / "in.py"
    source.write_bytes(data)
    with pytest.raises(SystemExit, match=told):
        main(["reduce", *options, str(source), "-o", str(tmp_path / "out.py"), "--", "false"])


def test_a_node_that_one_edit_removes_stays_where_another_needs_it():
    tree = ast.parse("a, b = 1, 2")
    (assignment,) = tree.body
    left, right = assignment.targets[0].elts[0], assignment.value.elts[0]
    edits = {left: [], right: []}, {assignment: [ast.Assign([ast.Name("c")], right)]}
    assert ast.unparse(applied(tree, edits)) == "c = 1"
