"""Parses and applies rewrite rules written as text, such as `x + 0 -> x`.

A name stands for any operand, and a number for a constant of whatever type belongs there. Operators
are spelt as the printer spells them.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass

from tilery.ir.build import const
from tilery.ir.expressions import Binary, Const, Expr, Op, Select, Unary, UnaryOp
from tilery.ir.types import Type

Head = Op | UnaryOp | type[Select]


@dataclass(frozen=True)
class Operation:
    head: Head
    operands: tuple[Pattern, ...]


Pattern = Operation | str | float

_SYMBOLS: dict[type, Head] = {
    **{ast.Add: Op.ADD, ast.Sub: Op.SUB, ast.Mult: Op.MUL, ast.Div: Op.DIV},
    **{ast.FloorDiv: Op.FLOORDIV, ast.Mod: Op.MOD, ast.LShift: Op.SHL, ast.RShift: Op.SHR},
    **{ast.BitAnd: Op.AND, ast.BitOr: Op.OR, ast.BitXor: Op.XOR},
    **{ast.Lt: Op.LT, ast.LtE: Op.LE, ast.Eq: Op.EQ, ast.NotEq: Op.NE},
    **{ast.USub: UnaryOp.NEG, ast.Invert: UnaryOp.NOT},
}
_NAMES: dict[str, Head] = {"select": Select} | {op.value: op for op in (*Op, *UnaryOp)}


def head_of(node: Expr) -> Head | None:
    if isinstance(node, (Binary, Unary)):
        return node.op
    return Select if isinstance(node, Select) else None


@dataclass(frozen=True)
class Rule:
    text: str
    before: Operation
    after: Pattern

    @staticmethod
    def parse(text: str) -> Rule:
        before, after = (_parse(ast.parse(side, mode="eval").body) for side in text.split(" -> "))
        assert isinstance(before, Operation)
        return Rule(text, before, after)

    def apply(self, node: Expr, definition: Callable[[Expr], Expr]) -> Expr | None:
        """Return the rewrite of a node that has this rule's head, or None if it does not match.

        `definition` looks through a variable to the operation that it names.
        """
        bound: dict[str, Expr] = {}
        for pattern, operand in zip(self.before.operands, node.children, strict=True):
            if not _matches(pattern, operand, bound, definition):
                return None
        return instantiate(self.after, bound, node.type)


def _parse(node: ast.expr) -> Pattern:
    match node:
        case ast.Name(name):
            return name
        case ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant()):
            return float(ast.literal_eval(node))
        case ast.UnaryOp(op, value):
            return Operation(_SYMBOLS[type(op)], (_parse(value),))
        case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]):
            return Operation(_SYMBOLS[type(op)], (_parse(a), _parse(b)))
        case ast.Call(ast.Name(name), arguments):
            return Operation(_NAMES[name], tuple(map(_parse, arguments)))
    raise ValueError(f"not a pattern: {ast.unparse(node)}")


def _matches(
    pattern: Pattern, node: Expr, bound: dict[str, Expr], definition: Callable[[Expr], Expr]
) -> bool:
    if isinstance(pattern, str):
        return (earlier := bound.setdefault(pattern, node)) is node or earlier == node
    if isinstance(pattern, float):
        return isinstance(node, Const) and float(node.value).hex() == pattern.hex()
    node = definition(node)
    if head_of(node) is not pattern.head:
        return False
    for inner, operand in zip(pattern.operands, node.children, strict=True):
        if not _matches(inner, operand, bound, definition):
            return False
    return True


def instantiate(pattern: Pattern, bound: dict[str, Expr], type_: Type) -> Expr:
    """Return the expression for a pattern. Its numbers take the given type."""
    if isinstance(pattern, str):
        return bound[pattern]
    if isinstance(pattern, float):
        return const(pattern, type_)
    operands = [instantiate(operand, bound, type_) for operand in pattern.operands]
    if isinstance(pattern.head, Op):
        return Binary(pattern.head, operands[0], operands[1])
    if isinstance(pattern.head, UnaryOp):
        return Unary(pattern.head, operands[0])
    return Select(*operands)
