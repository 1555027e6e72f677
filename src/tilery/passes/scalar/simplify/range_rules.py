"""Rewrites integer operations by what is known of their operands' ranges."""

from __future__ import annotations

from collections.abc import Callable

from tilery.analysis.integers.bounds import Bounds, is_bounded
from tilery.ir.build import add, le, lt, sub
from tilery.ir.expressions import PREDICATES, Binary, Const, Expr, Op, Select, Unary, UnaryOp

_REWRITTEN = (Op.WRAP, Op.MIN, Op.MAX, Op.MOD, Op.FLOORDIV)


def by_ranges(node: Expr, bounds: Bounds, definition: Callable[[Expr], Expr]) -> Expr | None:
    """Return a simpler node, or None. `definition` gives the operation that a variable names."""
    if node.type.is_float:
        return None
    match node:
        case Binary(op, a) if op in PREDICATES and is_bounded(a.type):
            truth = bounds.decide(node)
            return None if truth is None else Const(int(truth), type=node.type)
        case Unary(UnaryOp.NOT, value):
            match definition(value):
                case Binary(Op.LT | Op.LE as op, a, b) if is_bounded(a.type):
                    return le(b, a) if op is Op.LT else lt(b, a)
    if not node.type.is_integer or (isinstance(node, Binary) and node.op not in _REWRITTEN):
        return None
    zero = Const(0, type=node.type)
    match node:
        case Binary(Op.WRAP, index, extent):
            if bounds.at_most(zero, index):
                return index
            if bounds.at_most(index, zero, gap=1):
                return add(index, extent)
        case Binary(Op.MIN | Op.MAX as op, a, b):
            if ordered := bounds.order(a, b):
                return ordered[op is Op.MAX]
        case Binary(Op.MOD | Op.FLOORDIV as op, a, b):
            if bounds.at_most(zero, a) and bounds.at_most(a, b, gap=1):
                return a if op is Op.MOD else zero
            is_past = bounds.at_most(zero, b) and bounds.at_most(b, a)
            if is_past and bounds.at_most(sub(a, b), b, gap=1):
                return sub(a, b) if op is Op.MOD else Const(1, type=node.type)
        case Unary(UnaryOp.ABS, value) if bounds.at_most(zero, value):
            return value
        case Select(condition, then, otherwise) if node.type.lanes == 1:
            # Such as `select(n == 1, 0, i)` where `0 <= i < n`.
            if isinstance(test := definition(condition), Binary) and test.op is Op.EQ:
                with bounds.nested():
                    bounds.assume(test)
                    if bounds.at_most(then, otherwise) and bounds.at_most(otherwise, then):
                        return otherwise
    return None
