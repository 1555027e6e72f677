"""Holds the one table of what operations cost. Its unit is a vector addition.

`cost` weighs a branch or a second copy of some code. `work` counts iterations too, and the CPU
scheduler adds its model of memory.
"""

from __future__ import annotations

from tilery.ir.expressions import Binary, Const, Load, Math, Op, Unary, UnaryOp, Var
from tilery.ir.statements import Block, For, Let, Stmt, While
from tilery.ir.visit import Node, walk

EXPENSIVE = 10  # A division or a square root costs this much.
_FUNCTION = 30  # This stands for a library function, and for a loop of unknown length.
_DIVISION_BY_CONSTANT = 6  # It takes a wide multiplication, which vectors lack.
_PREPARED_DIVISION = 2  # Vectors have the product that this takes, up to 32 bits.
_EMULATED_MULTIPLICATION = 6  # Without AVX-512, a product of 64 bits takes three of 32 bits.
_CHECKED_MULTIPLICATION = 5  # The test in vector lanes has no overflow flag to use.

_OF_NODES: dict[type, int] = {
    **dict.fromkeys((Const, Var, Block, Let), 0),
    **dict.fromkeys((Math, For, While), _FUNCTION),
}
_OF_OPERATORS: dict[Op | UnaryOp, int] = {
    Op.DIV: EXPENSIVE,
    UnaryOp.SQRT: EXPENSIVE,
    Op.FLOORDIV: _FUNCTION,
    Op.MOD: _FUNCTION,
}


def cost(*code: Stmt) -> int:
    """Return the cost of running each statement once."""
    return sum(map(own_cost, walk(*code)))


def prepared_cost(division: Binary) -> int:
    """Return the own cost of `//` or `%` by a value that its loop does not change."""
    return EXPENSIVE if division.type.bits == 64 else _PREPARED_DIVISION


def own_cost(node: Node, lanes: int = 1, *, has_wide_multiply: bool = True) -> int:
    """Return the cost of a node without its operands, if it is to run in so many lanes."""
    if isinstance(node, Binary):
        op = node.op
        if (op is Op.FLOORDIV or op is Op.MOD) and isinstance(node.b, Const):
            return 1 if int(node.b.value).bit_count() == 1 else _DIVISION_BY_CONSTANT * lanes
        if lanes > 1 and op is Op.MUL_FITS:
            return _CHECKED_MULTIPLICATION
        if lanes > 1 and op is Op.MUL and node.type.is_integer and node.type.bits == 64:
            return 2 if has_wide_multiply else _EMULATED_MULTIPLICATION
        return _OF_OPERATORS.get(op, 1)
    if isinstance(node, Unary):
        return _OF_OPERATORS.get(node.op, 1)
    if isinstance(node, Load):
        return 1 if node.indices else 0
    return _OF_NODES.get(type(node), 1)
