"""Rewrites a Python function so that a hook chooses what each of its calls and operators runs.

    y = math.exp(x) ** p        y = hook(hook.operator.pow)(hook(math.exp)(x), p)

    a[i + 1] *= z        ->     holder, key = a, i + 1
                                holder[key] = hook(hook.operator.imul)(holder[key], z)

The callee is still called from the function's own frame, so `super()` and `locals()` work.
"""

from __future__ import annotations
import __future__

import ast
from collections.abc import Collection
from copy import deepcopy
from types import CodeType, FunctionType

from tilery.syntax.source import has_source, source_of
from tilery.syntax.standalone import compile_standalone

HOOK = "__tilery_hook__"  # The rewritten code finds the hook among the builtins, by this name.
_HOLDER, _KEY = "__tilery_holder__", "__tilery_key__"
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
}


def instrumented(function: FunctionType, operators: Collection[str]) -> CodeType:
    """Return the function's code, with the hook in its calls and in the named operators.

    Code that has no source is returned as it is, since Tilery cannot compile it either.
    """
    code = function.__code__
    if not has_source(function):
        return code
    node = deepcopy(source_of(function, None).node)
    node.args.defaults = []
    node.args.kw_defaults = [None] * len(node.args.kwonlyargs)
    if not isinstance(node, ast.Lambda):
        node.decorator_list = []
    node = ast.fix_missing_locations(_Rewriter(operators).visit(node))
    flags = code.co_flags & __future__.annotations.compiler_flag
    return compile_standalone(node, code, flags=flags)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, operators: Collection[str]) -> None:
        self._names = {kind: name for kind, name in _OPERATORS.items() if name in operators}

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        node.func = ast.Call(_load(HOOK), [node.func], [])
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        name = self._names.get(type(node.op))
        return ast.copy_location(_applied(name, node.left, node.right), node) if name else node

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        self.generic_visit(node)
        if not (name := self._names.get(type(node.op))):
            return [node]
        steps: list[ast.stmt] = []
        target = node.target
        if not isinstance(target, ast.Name):
            steps.append(ast.Assign([ast.Name(_HOLDER, ast.Store())], target.value))
            target.value = _load(_HOLDER)
        if isinstance(target, ast.Subscript):
            steps.append(ast.Assign([ast.Name(_KEY, ast.Store())], target.slice))
            target.slice = _load(_KEY)
        current = deepcopy(target)
        current.ctx = ast.Load()
        steps.append(ast.Assign([target], _applied(f"i{name}", current, node.value)))
        return [ast.copy_location(step, node) for step in steps]

    def visit_match_case(self, node: ast.match_case) -> ast.match_case:
        """Leave the pattern alone, where `1 + 2j` is a literal."""
        pattern, node.pattern = node.pattern, ast.MatchAs()
        self.generic_visit(node)
        node.pattern = pattern
        return node


def _load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _applied(name: str, left: ast.expr, right: ast.expr) -> ast.Call:
    operator = ast.Attribute(ast.Attribute(_load(HOOK), "operator", ast.Load()), name, ast.Load())
    return ast.Call(ast.Call(_load(HOOK), [operator], []), [left, right], [])
