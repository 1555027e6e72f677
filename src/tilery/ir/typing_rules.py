"""Checks the types of one expression, given that its operands are well typed."""

from __future__ import annotations

from tilery.ir import expressions as e
from tilery.ir.build import const
from tilery.ir.expressions import Op, UnaryOp
from tilery.ir.types import BOOL, INDEX, Type

_FLOAT, _INTEGER = {"float"}, {"int", "uint"}
_BITS = _INTEGER | {"bool"}
_NUMBER = _BITS | _FLOAT

_OPERAND_KINDS: dict[Op | UnaryOp, set[str]] = {
    **dict.fromkeys((UnaryOp.NEG, UnaryOp.ABS, UnaryOp.BYTESWAP), _INTEGER | _FLOAT),
    **dict.fromkeys((UnaryOp.SQRT, UnaryOp.FLOOR, UnaryOp.CEIL), _FLOAT),
    **dict.fromkeys((UnaryOp.TRUNC, UnaryOp.RINT), _FLOAT),
    **dict.fromkeys((UnaryOp.POPCOUNT, UnaryOp.LEADING_ZEROS), _INTEGER),
    **dict.fromkeys((UnaryOp.NOT, Op.AND, Op.OR, Op.XOR), _BITS),
    **dict.fromkeys((Op.ADD, Op.SUB, Op.MUL), _INTEGER | _FLOAT),
    **dict.fromkeys((Op.DIV, Op.MINIMUM, Op.MAXIMUM, Op.COPYSIGN), _FLOAT),
    **dict.fromkeys((Op.FLOORDIV, Op.MOD, Op.SHL, Op.SHR, Op.WRAP, Op.IN_RANGE), _INTEGER),
    Op.MUL_HIGH: {"uint"},
    **dict.fromkeys((Op.ADD_FITS, Op.SUB_FITS, Op.MUL_FITS), _INTEGER),
    **dict.fromkeys((Op.MIN, Op.MAX, Op.LT, Op.LE), _NUMBER),
    **dict.fromkeys((Op.EQ, Op.NE), _NUMBER | {"address", "owner"}),
}


def type_error(node: e.Expr) -> str | None:
    """Return what is wrong with the expression, or None."""
    match node:
        case e.Const(value) if not _holds(node.type, value):
            return f"{node.type} does not hold {value!r}"
        case e.Binary(_, a, b) | e.Select(_, a, b) if a.type != b.type:
            return f"operands of {a.type} and {b.type}"
        case e.Unary(op, value) | e.Binary(op, value) | e.Reduce(op, value):
            if value.type.kind not in _OPERAND_KINDS[op]:
                return f"'{op.value}' of {value.type}"
        case e.Select(condition) if condition.type not in (BOOL, BOOL.with_lanes(node.type.lanes)):
            return f"a condition of {condition.type}"
        case e.Cast(value) if not _converts(value.type, node.type):
            return f"a cast from {value.type} to {node.type}"
        case e.Bitcast(value) if value.type.size != node.type.size:
            return f"a bitcast from {value.type} to {node.type}"
        case e.Math(_, args) if not node.type.is_float or any(a.type != node.type for a in args):
            return "operands that are not floats of one type"
        case e.Wide(_, inputs, fits):
            lanes = node.type.lanes
            if any(x.type != INDEX.with_lanes(lanes) for x in inputs) or fits.type.kind != "bool":
                return "inputs that are not int64, or a condition that is not a bool"
        case e.Load():
            return _access_error(node)
        case e.Ramp(base, stride) if base.type != stride.type or base.type.lanes != 1:
            return f"a ramp of {base.type} and {stride.type}"
        case e.Broadcast(value) if value.type.lanes != 1:
            return "a broadcast of a vector"
        case e.MaskBits(value) if value.type.kind != "bool" or value.type.lanes > node.type.bits:
            return f"the bits of {value.type}"
        case e.Shuffle(a, b, picks):
            lanes = a.type.lanes + b.type.lanes
            if a.type.scalar != b.type.scalar or not all(0 <= pick < lanes for pick in picks):
                return f"lanes {picks} of {a.type} and {b.type}"
    return None


def _holds(type_: Type, value: int | float) -> bool:
    if type_.is_float:
        return value != value or const(value, type_).value == value
    least, greatest = type_.limits
    return isinstance(value, int) and least <= value <= greatest


def _converts(source: Type, target: Type) -> bool:
    kinds = {source.kind, target.kind}
    is_pointer_arithmetic = "address" in kinds and INDEX in (source.scalar, target.scalar)
    return source.lanes == target.lanes and (kinds <= _NUMBER or is_pointer_arithmetic)


def _access_error(access: e.Load) -> str | None:
    lanes = access.type.lanes
    if len(access.indices) != access.buffer.rank:
        return f"{len(access.indices)} indices into a buffer of rank {access.buffer.rank}"
    for index in access.indices:
        if index.type not in (INDEX, INDEX.with_lanes(lanes)):
            return f"an index of {index.type}"
    if access.mask is not None and access.mask.type != BOOL.with_lanes(lanes):
        return f"a mask of {access.mask.type} on {lanes} lanes"
    return None
