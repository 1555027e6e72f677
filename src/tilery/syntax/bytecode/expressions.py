"""Runs the instructions that compute a value without a branch."""

from __future__ import annotations

import ast
from math import copysign
from types import CodeType
from typing import Any

from tilery.syntax.bytecode import calls, displays
from tilery.syntax.bytecode.graph import Node
from tilery.syntax.bytecode.stack import (
    AssertionFailure,
    Chain,
    Code,
    InPlace,
    SavedVariable,
    Stack,
)

_BINARY: dict[str, type[ast.operator]] = {
    **{"+": ast.Add, "-": ast.Sub, "*": ast.Mult, "/": ast.Div, "//": ast.FloorDiv, "%": ast.Mod},
    **{"**": ast.Pow, "@": ast.MatMult, "<<": ast.LShift, ">>": ast.RShift},
    **{"&": ast.BitAnd, "|": ast.BitOr, "^": ast.BitXor},
}
_UNARY: dict[str, type[ast.unaryop]] = {
    "UNARY_NEGATIVE": ast.USub,
    "UNARY_POSITIVE": ast.UAdd,
    "UNARY_INVERT": ast.Invert,
    "UNARY_NOT": ast.Not,
}
_COMPARISONS: dict[tuple[str, object], type[ast.cmpop]] = {
    **{("COMPARE_OP", "<"): ast.Lt, ("COMPARE_OP", "<="): ast.LtE, ("COMPARE_OP", "=="): ast.Eq},
    **{("COMPARE_OP", ">"): ast.Gt, ("COMPARE_OP", ">="): ast.GtE, ("COMPARE_OP", "!="): ast.NotEq},
    **{("IS_OP", 0): ast.Is, ("IS_OP", 1): ast.IsNot},
    **{("CONTAINS_OP", 0): ast.In, ("CONTAINS_OP", 1): ast.NotIn},
}


def evaluate(stack: Stack, node: Node) -> bool:
    """Run the instruction, if it is of this kind. Return whether it is."""
    op, arg = node.op, node.arg
    match op:
        case "SWAP":
            stack.swap(arg)
        case "COPY":
            stack.push(stack.peek(arg))
        case "GET_ITER" | "GET_YIELD_FROM_ITER":
            pass
        case _ if value := _value(stack, op, arg):
            stack.push(value)
        case _:
            return displays.build(stack, op, arg) or calls.call(stack, node)
    return True


def _value(stack: Stack, op: str, arg: Any) -> ast.expr | None:
    match op:
        case "LOAD_CONST":
            return _literal(arg)
        case "LOAD_FAST" | "LOAD_DEREF" | "LOAD_GLOBAL":
            return ast.Name(arg, ast.Load())
        case "LOAD_BUILTIN":
            return AssertionFailure() if arg == "AssertionError" else ast.Name(arg, ast.Load())
        case "LOAD_FAST_AND_CLEAR":
            return SavedVariable()
        case "LOAD_ATTR":
            return ast.Attribute(stack.pop(), arg, ast.Load())
        case "LOAD_SUPER_ATTR":
            (name, has_arguments), (function, *arguments) = arg, stack.take(3)
            parent = ast.Call(function, arguments if has_arguments else [], [])
            return ast.Attribute(parent, name, ast.Load())
        case "BINARY_SUBSCR" | "BINARY_SLICE":
            return subscript(stack, op, ast.Load())
        case "BUILD_SLICE":
            return _slice(stack.take(arg))
        case "BINARY_OP":
            left, right = stack.take(2)
            operator = _BINARY[arg.removesuffix("=")]()
            return InPlace(operator, right) if arg[-1] == "=" else ast.BinOp(left, operator, right)
        case _ if op in _UNARY:
            return ast.UnaryOp(_UNARY[op](), stack.pop())
        case "TO_BOOL":
            return ast.UnaryOp(ast.Not(), ast.UnaryOp(ast.Not(), stack.pop()))
        case "COMPARE_OP" | "IS_OP" | "CONTAINS_OP":
            return _compare(stack, _COMPARISONS[op, arg]())
        case "CHAIN":
            return Chain(_compare(stack, _COMPARISONS[arg]()))
        case "YIELD_VALUE":
            return ast.Yield(stack.pop())
        case "YIELD_FROM":
            return ast.YieldFrom(stack.pop())
    return None


def _literal(value: Any) -> ast.expr:
    """Return a constant as the source would have it. CPython folds it again."""
    match value:
        case CodeType():
            return Code(value)
        case tuple():
            return ast.Tuple([_literal(item) for item in value], ast.Load())
        case frozenset():
            return ast.Set([_literal(item) for item in value])
        case slice():
            return _slice([_literal(part) for part in (value.start, value.stop, value.step)])
        case int() if value < 0:
            return ast.UnaryOp(ast.USub(), ast.Constant(-value))
        case float() if copysign(1, value) < 0:
            return ast.UnaryOp(ast.USub(), ast.Constant(-value))
    return ast.Constant(value)


def is_none(value: ast.expr | None) -> bool:
    return isinstance(value, ast.Constant) and value.value is None


def subscript(stack: Stack, op: str, context: ast.expr_context) -> ast.Subscript:
    index = _slice(stack.take(2)) if op.endswith("SLICE") else stack.pop()
    return ast.Subscript(stack.pop(), index, context)


def _slice(parts: list[ast.expr]) -> ast.Slice:
    lower, upper, step = (None if is_none(part) else part for part in [*parts, None][:3])
    return ast.Slice(lower, upper, step)


def _compare(stack: Stack, op: ast.cmpop) -> ast.Compare:
    left, right = stack.take(2)
    if isinstance(left, Chain):
        start = left.compare
        return ast.Compare(start.left, [*start.ops, op], [*start.comparators, right])
    return ast.Compare(left, [op], [right])
