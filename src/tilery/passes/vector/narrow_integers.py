"""Compute integer vectors in the narrowest type that is sure to hold them.

    int64(a) + int64(b), of bytes   ->   int64(int16(a) + int16(b))

Python's integers have 64 bits, but a sum of eight bytes needs 16, which takes a quarter of the
registers. Each operation is narrowed on its own, between casts, and LLVM cancels those that meet.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.effects import effects
from tilery.analysis.integers.bounds import Bounds, is_bounded
from tilery.ir.build import cast
from tilery.ir.expressions import (
    Binary,
    Broadcast,
    Cast,
    Const,
    Expr,
    Op,
    Ramp,
    Select,
    Unary,
    UnaryOp,
    Var,
)
from tilery.ir.statements import Block, For, Function, Let, Stmt
from tilery.ir.types import INT8, INT16, INT32, UINT8, UINT16, Type
from tilery.ir.variables import with_body
from tilery.ir.visit import Node, map_children

_NARROW_TYPES = (INT8, UINT8, INT16, UINT16, INT32)
_DEPENDS_ON_WIDTH = (Op.ADD_FITS, Op.SUB_FITS, Op.MUL_FITS, Op.IN_RANGE, Op.WRAP)


def narrow_integers(function: Function) -> Function:
    """Rewrite a function in which nothing shadows."""
    if not effects(function.body).has_vectors:
        return function
    return with_body(function, _Narrower(function).visit(function.body))


def _operands(node: Expr) -> tuple[Expr, ...]:
    """Return the operands, if they are integer vectors and any type that holds them will do."""
    operands: tuple[Expr, ...]
    match node:
        case Binary(op, a, b) if op not in _DEPENDS_ON_WIDTH:
            operands = a, b
        case Select(_, a, b):
            operands = a, b
        case Unary(UnaryOp.NEG | UnaryOp.ABS, a):
            operands = (a,)
        case Cast(a) if node.type.is_float:
            operands = (a,)
        case _:
            return ()
    return operands if a.type.is_integer and a.type.lanes > 1 and a.type.bits > 8 else ()


class _Narrower:
    def __init__(self, function: Function) -> None:
        self._bounds = Bounds(function)
        self._widened: set[Var] = set()  # These hold a cast of something narrower.

    def visit(self, node: Node) -> Node:
        if isinstance(node, Expr):
            return self._expression(node)
        if not isinstance(node, Let) and not effects(node).has_vectors:
            return node
        if not isinstance(node, Block | For):
            return self._statement(node)
        with self._bounds.nested():
            if isinstance(node, Block):
                return map_children(node, self.visit)
            self._bounds.enter_loop(node.var, node.start, node.stop)
            return map_children(node, lambda part: self.visit(part) if part is node.body else part)

    def _statement(self, stmt: Stmt) -> Stmt:
        result = stmt.map_children(self.visit) if effects(stmt).has_vectors else stmt
        if isinstance(stmt, Let) and isinstance(result, Let):
            self._bounds.define(stmt.var, stmt.value)
            if self._is_free_to_narrow(result.value):
                self._widened.add(stmt.var)
        return result

    def _expression(self, original: Expr) -> Expr:
        if not original.children:
            return original
        node = original.map_children(self._expression)
        if node.type.lanes == 1 or not (operands := _operands(node)):
            return node
        is_free = all(map(self._is_free_to_narrow, operands))
        if not is_free and not isinstance(node, Cast):
            return node
        values = [*_operands(original), *[original] * original.type.is_integer]
        ends = [end for value in values for end in self._bounds.interval(value)]
        fitting = [t for t in _NARROW_TYPES if t.limits[0] <= min(ends) <= max(ends) <= t.limits[1]]
        wide = operands[0].type
        if fitting and fitting[0].bits < wide.bits:
            return _in_type(node, fitting[0].with_lanes(wide.lanes))
        return node

    def _is_free_to_narrow(self, value: Expr) -> bool:
        if isinstance(value, Cast):
            return is_bounded(value.value.type) and value.value.type.bits < value.type.bits
        if isinstance(value, Var):
            return value in self._widened
        return isinstance(value, Const | Broadcast | Ramp)


def _in_type(node: Expr, type_: Type) -> Expr:
    def narrowed(operand: Expr) -> Expr:
        match operand:
            case _ if not operand.type.is_integer:
                return operand
            case Const(value):
                return Const(value, type=type_)
            case Broadcast(value):
                return replace(operand, value=cast(value, type_.scalar))
            case Ramp():
                return map_children(operand, lambda part: cast(part, type_.scalar))
        return cast(operand, type_)

    return cast(map_children(node, narrowed), node.type)
