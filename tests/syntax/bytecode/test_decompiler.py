"""A recovered tree is the one that was written, or an equivalent one, or there is none."""

import ast
from types import CodeType

import pytest

from tests.syntax.bytecode.samples import EXACT
from tilery.syntax.bytecode.decompiler import decompile
from tilery.syntax.bytecode.equivalence import are_equivalent

SAMPLES = {node.name: node for node in ast.parse(EXACT).body}


def code_of(source):
    tree = ast.Module([source], []) if isinstance(source, ast.AST) else source
    return next(x for x in compile(tree, "<x>", "exec").co_consts if isinstance(x, CodeType))


def operation_lines(tree):
    kinds = ast.BinOp | ast.Call | ast.Compare | ast.Subscript | ast.Raise | ast.For
    return [node.lineno for node in ast.walk(tree) if isinstance(node, kinds)]


@pytest.mark.parametrize("name", SAMPLES)
def test_the_tree_and_its_lines_are_recovered(name):
    recovered = decompile(code_of(SAMPLES[name]))
    assert ast.unparse(recovered) == ast.unparse(SAMPLES[name])
    assert operation_lines(recovered) == operation_lines(SAMPLES[name])


@pytest.mark.parametrize("name", SAMPLES)
def test_code_without_useful_positions_gets_places_in_order(name):
    flat = ast.parse(ast.unparse(SAMPLES[name])).body[0]
    for node in ast.walk(flat):
        vars(node).update(lineno=1, end_lineno=1, col_offset=0, end_col_offset=0)
    for node in ast.walk(decompile(code_of(flat))):
        inner = [x for x in ast.iter_child_nodes(node) if isinstance(x, ast.stmt)]
        places = [(x.lineno, x.col_offset, x.end_lineno, x.end_col_offset) for x in inner]
        ends = [end for place in places for end in (place[:2], place[2:])]
        assert ends == sorted(set(ends))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("return 0.0", "return -0.0"),
        ("return (1, 2)", "return (1.0, 2)"),
        ("return 1", "return True"),
        ("return a < b", "return a <= b"),
        ("return a", "return not not a"),
        ("return a or b", "return a and b"),
        ("return 1 if a < b else 2", "return 1 if not a < b else 2"),
        ("return 1 if a is None else 2", "return 1 if a is not None else 2"),
        ("return a(b, x=1)", "return a(b, y=1)"),
        ("return c", "return c; c = 1"),
        ("return lambda: a", "return lambda: b"),
        ("return", "return; yield"),
        ("a += b", "a = a + b"),
        ("for x in {0, 8}: a(x)", "for x in (0, 8): a(x)"),
        ("for x in a:\n  if x: break", "for x in a:\n  if x: continue"),
        ("try: a(); b()\n except: return", "try: a()\n except: return\n b()"),
    ],
)
def test_different_code_is_told_apart(first, second):
    one, again, other = (code_of(f"def f(a, b):\n {body}") for body in (first, first, second))
    assert are_equivalent(one, again) and not are_equivalent(one, other)


@pytest.mark.parametrize(
    "source", ["def f():\n class A: pass", "async def f(): pass", "def f():\n while True: pass"]
)
def test_what_is_not_known_is_refused(source):
    assert decompile(code_of(source)) is None
