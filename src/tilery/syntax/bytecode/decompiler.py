"""Recovers a function's syntax tree from its code, and has CPython confirm it.

    reader -> simplify -> control_flow (conditions, statements, expressions) -> positions

Any of those may be mistaken. So the tree is compiled, and is used only if `equivalence` proves
that the result does what the original does.
"""

from __future__ import annotations

import ast
import inspect
import sys
from functools import partial
from types import CodeType

from tilery.syntax.bytecode.blocks import without_last
from tilery.syntax.bytecode.calls import as_lambda
from tilery.syntax.bytecode.control_flow import recover_body
from tilery.syntax.bytecode.equivalence import are_equivalent, parameter_names
from tilery.syntax.bytecode.graph import Node, UnrecognisedError, reachable
from tilery.syntax.bytecode.positions import lay_out
from tilery.syntax.bytecode.reader import read
from tilery.syntax.bytecode.simplify import simplify
from tilery.syntax.bytecode.stack import Stack
from tilery.syntax.standalone import compile_standalone

_HAS_DOCSTRING = getattr(inspect, "CO_HAS_DOCSTRING", 0)


def decompile(code: CodeType) -> ast.FunctionDef | ast.Lambda | None:
    """Return a tree that compiles to equivalent code, or None if none was found."""
    # Where all instructions have one span, as in code made from a tree, too much looks like a copy.
    for trusts_spans in (True, False):
        try:
            return _confirmed(code, trusts_spans)
        except UnrecognisedError:
            continue
    return None


def _confirmed(code: CodeType, trusts_spans: bool) -> ast.FunctionDef | ast.Lambda:
    definition = _definition(code, trusts_spans=trusts_spans)
    node = as_lambda(definition) if code.co_name == "<lambda>" else definition
    lay_out(node)
    try:
        again = compile_standalone(node, code, flags=0, optimize=0)
    except (SyntaxError, TypeError, ValueError) as error:
        raise UnrecognisedError("CPython refuses the tree") from error
    if not are_equivalent(code, again):
        raise UnrecognisedError("the tree compiles to other code")
    return node


def _definition(code: CodeType, *, trusts_spans: bool) -> ast.FunctionDef:
    entry = read(code)
    simplify(entry, trusts_spans=trusts_spans)
    empty = Stack(partial(_definition, trusts_spans=trusts_spans), [])
    body = without_last(ast.Return, recover_body(entry, empty))
    (node,) = ast.parse("def _(): pass").body  # Its fields depend on the version.
    assert isinstance(node, ast.FunctionDef)
    node.name, node.args, node.lineno = code.co_name, _parameters(code), code.co_firstlineno
    preamble = [] if code.co_name[0] == "<" else [*_docstring(code), *_declarations(code, entry)]
    node.body = [*preamble, *body] or [ast.Pass()]
    return node


def _parameters(code: CodeType) -> ast.arguments:
    names = [ast.arg(name) for name in parameter_names(code)]
    keywords = names.pop() if code.co_flags & inspect.CO_VARKEYWORDS else None
    starred = names.pop() if code.co_flags & inspect.CO_VARARGS else None
    only, count = code.co_posonlyargcount, code.co_argcount
    no_defaults: list[ast.expr | None] = [None] * code.co_kwonlyargcount
    return ast.arguments(
        names[:only], names[only:count], starred, names[count:], no_defaults, keywords, []
    )


def _docstring(code: CodeType) -> list[ast.stmt]:
    text = code.co_consts[0] if code.co_consts else None
    may_have_one = sys.version_info < (3, 14) or code.co_flags & _HAS_DOCSTRING
    return [ast.Expr(ast.Constant(text))] if may_have_one and isinstance(text, str) else []


def _declarations(code: CodeType, entry: Node) -> list[ast.stmt]:
    changes = [node for node in reachable(entry) if node.op.startswith(("STORE_", "DELETE_"))]
    globals_ = {node.arg for node in changes if node.op.endswith("GLOBAL")}
    cells = {node.arg for node in changes if node.op.endswith("DEREF")} & set(code.co_freevars)
    declared = (ast.Global(sorted(globals_)), ast.Nonlocal(sorted(cells)))
    return [statement for statement in declared if statement.names]
