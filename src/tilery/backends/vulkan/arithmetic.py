"""The IR's operators. None uses an instruction on operands for which Vulkan leaves it undefined.

The float controls do not cover GLSL's functions, so a driver may assume that those see no NaN,
infinity or -0.0. Such values are therefore found, and kept, by their bits.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from tilery.backends.vulkan.shader_module import ShaderModule
from tilery.ir.expressions import Op, UnaryOp
from tilery.ir.types import BOOL, INT32, INT64, UINT32, UINT64, Type
from tilery.spirv import Id

_ON_FLOATS = {Op.ADD: "FAdd", Op.SUB: "FSub", Op.MUL: "FMul", Op.DIV: "FDiv"}
_FLOAT_TESTS = {
    Op.LT: "FOrdLessThan",
    Op.LE: "FOrdLessThanEqual",
    Op.EQ: "FOrdEqual",
    Op.NE: "FUnordNotEqual",
}
_ON_INTEGERS = {
    **{Op.ADD: "IAdd", Op.SUB: "ISub", Op.MUL: "IMul"},
    **{Op.AND: "BitwiseAnd", Op.OR: "BitwiseOr", Op.XOR: "BitwiseXor"},
}
_INTEGER_TESTS = {Op.EQ: "IEqual", Op.NE: "INotEqual", Op.IN_RANGE: "ULessThan"}
_ON_BOOLS = {
    **dict.fromkeys((Op.AND, Op.MUL, Op.MIN), "LogicalAnd"),
    **dict.fromkeys((Op.OR, Op.MAX), "LogicalOr"),
    **dict.fromkeys((Op.XOR, Op.NE, Op.ADD, Op.SUB), "LogicalNotEqual"),
    Op.EQ: "LogicalEqual",
}
_ROUNDINGS = {
    UnaryOp.FLOOR: "Floor",
    UnaryOp.CEIL: "Ceil",
    UnaryOp.TRUNC: "Trunc",
    UnaryOp.RINT: "RoundEven",
}


def unary(c: ShaderModule, op: UnaryOp, type_: Type, x: Id) -> Id:
    if type_ == BOOL:
        return c.op("LogicalNot", BOOL, x) if op is UnaryOp.NOT else x
    match op:
        case UnaryOp.NEG:
            return c.op("FNegate" if type_.is_float else "SNegate", type_, x)
        case UnaryOp.NOT:
            return c.op("Not", type_, x)
        case UnaryOp.ABS if type_.kind == "uint":
            return x
        case UnaryOp.ABS if type_.is_float:
            return bitcast(c, _magnitude_bits(c, type_, x), Type("uint", type_.bits), type_)
        case UnaryOp.ABS:
            return c.glsl("SAbs", type_, x)
        case UnaryOp.SQRT:
            return _square_root(c, type_, x)
        case UnaryOp.BYTESWAP:
            return _byteswap(c, type_, x)
        case UnaryOp.POPCOUNT | UnaryOp.LEADING_ZEROS:
            return c.resize(_count_bits(c, op, type_.bits, x), UINT32, type_)
        case UnaryOp.TRUNC | UnaryOp.RINT if type_.bits == 64:
            rounded = _round_magnitude(c, op, type_, unary(c, UnaryOp.ABS, type_, x))
        case _:
            rounded = c.glsl(_ROUNDINGS[op], type_, x)
    is_finite = compare_magnitude(c, Op.LT, type_, x, math.inf)
    return c.select(type_, is_finite, _copysign(c, type_, rounded, x), x)


def compare_magnitude(c: ShaderModule, op: Op, type_: Type, x: Id, limit: float) -> Id:
    """Return `abs(x) op limit`, for a limit from 0 up. The bits of a NaN exceed all others'."""
    bits = Type("uint", type_.bits)
    bound = c.constant(_bits_of(limit, type_), bits)
    return binary(c, op, bits, _magnitude_bits(c, type_, x), bound)


def _bits_of(number: float, type_: Type) -> int:
    return int(np.array(number, f"f{type_.size}").view(f"u{type_.size}"))


def _magnitude_bits(c: ShaderModule, type_: Type, x: Id) -> Id:
    bits = Type("uint", type_.bits)
    mask = c.constant((1 << type_.bits - 1) - 1, bits)
    return c.op("BitwiseAnd", bits, bitcast(c, x, type_, bits), mask)


def _square_root(c: ShaderModule, type_: Type, x: Id) -> Id:
    bits = Type("uint", type_.bits)
    do, raw = partial(_do, c, bits), bitcast(c, x, type_, bits)
    one, infinity = c.constant(1, bits), c.constant(_bits_of(math.inf, type_), bits)
    is_ordinary = do(Op.LT, do(Op.SUB, raw, one), do(Op.SUB, infinity, one))
    # Zeros, NaNs and +inf are their own roots. All that has more bits than -0.0 gives NaN.
    is_negative = do(Op.LT, c.constant(_bits_of(-0.0, type_), bits), raw)
    special = c.select(bits, is_negative, c.constant(_bits_of(math.nan, type_), bits), raw)
    return c.select(type_, is_ordinary, c.glsl("Sqrt", type_, x), bitcast(c, special, bits, type_))


def _round_magnitude(c: ShaderModule, op: UnaryOp, type_: Type, magnitude: Id) -> Id:
    """Round by `Floor`: without AVX-512, lavapipe's own `Trunc` and `RoundEven` are wrong."""
    below = c.glsl("Floor", type_, magnitude)
    if op is UnaryOp.TRUNC:
        return below
    do, half = partial(_do, c, type_), c.constant(0.5, type_)
    fraction, halved = do(Op.SUB, magnitude, below), do(Op.MUL, below, half)
    is_odd = do(Op.NE, halved, c.glsl("Floor", type_, halved))
    goes_up = c.select(BOOL, is_odd, do(Op.LE, half, fraction), do(Op.LT, half, fraction))
    return c.select(type_, goes_up, do(Op.ADD, below, c.constant(1, type_)), below)


def binary(c: ShaderModule, op: Op, type_: Type, x: Id, y: Id, relaxed: bool = False) -> Id:
    """Emit a binary operator on operands of `type_`."""
    if type_ == BOOL:
        if op in _ON_BOOLS:
            return c.op(_ON_BOOLS[op], BOOL, x, y)
        return binary(c, op, UINT32, cast(c, x, BOOL, UINT32), cast(c, y, BOOL, UINT32))
    if op in (Op.MIN, Op.MAX):
        less = (y, x) if op is Op.MIN else (x, y)
        return c.select(type_, binary(c, Op.LT, type_, *less), y, x)
    if not type_.is_float:
        return _on_integers(c, op, type_, x, y)
    if op in _ON_FLOATS:
        result = c.op(_ON_FLOATS[op], type_, x, y)
        if not relaxed:
            c.b.emit("OpDecorate", result, "NoContraction")
        return result
    if op in _FLOAT_TESTS:
        return c.op(_FLOAT_TESTS[op], BOOL, x, y)
    if op is Op.COPYSIGN:
        return _copysign(c, type_, x, y)
    wins = binary(c, Op.LT, type_, *((x, y) if op is Op.MINIMUM else (y, x)))
    return c.select(type_, c.op("LogicalOr", BOOL, wins, c.op("IsNan", BOOL, x)), x, y)


def _on_integers(c: ShaderModule, op: Op, type_: Type, x: Id, y: Id) -> Id:
    signed, number = type_.kind == "int", partial(c.constant, type_=type_)
    do = partial(_do, c, type_)
    match op:
        case Op.LT | Op.LE:
            return c.op(f"{'US'[signed]}LessThan{'Equal' * (op is Op.LE)}", BOOL, x, y)
        case Op.FLOORDIV | Op.MOD:
            return _divide(c, type_, x, y)[op is Op.MOD]
        case Op.SHL | Op.SHR:
            fits = do(Op.IN_RANGE, y, number(type_.bits))
            count = c.select(type_, fits, y, number(type_.bits - 1))
            if op is Op.SHR and signed:
                return c.op("ShiftRightArithmetic", type_, x, count)
            name = "ShiftLeftLogical" if op is Op.SHL else "ShiftRightLogical"
            return c.select(type_, fits, c.op(name, type_, x, count), number(0))
        case Op.WRAP:
            return c.select(type_, do(Op.LT, x, number(0)), do(Op.ADD, x, y), x)
        case Op.ADD_FITS if not signed:
            return do(Op.LE, x, do(Op.ADD, x, y))
        case Op.SUB_FITS if not signed:
            return do(Op.LE, y, x)
        case Op.ADD_FITS | Op.SUB_FITS:
            result = do(Op.ADD if op is Op.ADD_FITS else Op.SUB, x, y)
            signs = do(Op.XOR, result, x), do(Op.XOR, result if op is Op.ADD_FITS else x, y)
            return do(Op.LE, number(0), do(Op.AND, *signs))
        case Op.MUL_FITS | Op.MUL_HIGH:
            pair = c.b.emit("OpTypeStruct", c.type(type_), c.type(type_))
            product = c.b.emit(f"Op{'US'[signed]}MulExtended", pair, x, y)
            low, high = (c.op("CompositeExtract", type_, product, half) for half in (0, 1))
            if op is Op.MUL_HIGH:
                return high
            return do(Op.EQ, high, do(Op.SHR, low, number(type_.bits)))
        case _ if op in _INTEGER_TESTS:
            return c.op(_INTEGER_TESTS[op], BOOL, x, y)
    return c.op(_ON_INTEGERS[op], type_, x, y)


def _do(c: ShaderModule, type_: Type, op: Op, x: Id, y: Id) -> Id:
    return binary(c, op, type_, x, y)


def _divide(c: ShaderModule, type_: Type, x: Id, y: Id) -> tuple[Id, Id]:
    """Return Python's quotient and remainder."""
    signed, do = type_.kind == "int", partial(_do, c, type_)
    zero, one = c.constant(0, type_), c.constant(1, type_)
    # Dividing by 0 is undefined, and so is the least integer by -1. For both, x * y will do.
    is_special = do(Op.IN_RANGE, do(Op.ADD, y, one) if signed else y, c.constant(1 + signed, type_))
    safe = c.select(type_, is_special, one, y)
    quotient = c.op(f"{'US'[signed]}Div", type_, x, safe)
    remainder = do(Op.SUB, x, do(Op.MUL, quotient, safe))
    if signed:
        opposite = do(Op.LT, do(Op.XOR, remainder, y), zero)
        rounded_up = c.op("LogicalAnd", BOOL, opposite, do(Op.NE, remainder, zero))
        quotient = do(Op.SUB, quotient, c.select(type_, rounded_up, one, zero))
        remainder = do(Op.ADD, remainder, c.select(type_, rounded_up, y, zero))
    return c.select(type_, is_special, do(Op.MUL, x, y), quotient), remainder


def _copysign(c: ShaderModule, type_: Type, x: Id, y: Id) -> Id:
    bits, sign = Type("uint", type_.bits), 1 << type_.bits - 1
    parts = (
        c.op("BitwiseAnd", bits, bitcast(c, value, type_, bits), c.constant(mask, bits))
        for value, mask in ((x, sign - 1), (y, sign))
    )
    return bitcast(c, c.op("BitwiseOr", bits, *parts), bits, type_)


def _byteswap(c: ShaderModule, type_: Type, x: Id) -> Id:
    bits = Type("uint", type_.bits)
    do, number = partial(_do, c, bits), partial(c.constant, type_=bits)
    x, swapped = bitcast(c, x, type_, bits), number(0)
    for shift in range(0, bits.bits, 8):
        byte = do(Op.AND, do(Op.SHR, x, number(shift)), number(0xFF))
        swapped = do(Op.OR, swapped, do(Op.SHL, byte, number(bits.bits - 8 - shift)))
    return bitcast(c, swapped, bits, type_)


def _count_bits(c: ShaderModule, op: UnaryOp, bits: int, x: Id) -> Id:
    """Count ones or leading zeros, in the halves of 32 bits that Vulkan allows."""
    do = partial(_do, c, UINT32)
    low = c.resize(x, Type("uint", bits), UINT32)
    if bits < 64:
        if op is UnaryOp.POPCOUNT:
            return c.op("BitCount", UINT32, low)
        return do(Op.SUB, c.constant(bits - 1), c.glsl("FindUMsb", UINT32, low))
    high = c.resize(binary(c, Op.SHR, UINT64, x, c.constant(32, UINT64)), UINT64, UINT32)
    upper, lower = (_count_bits(c, op, 32, half) for half in (high, low))
    both = do(Op.ADD, upper, lower)
    if op is UnaryOp.POPCOUNT:
        return both
    return c.select(UINT32, do(Op.EQ, high, c.constant(0)), both, upper)


def bitcast(c: ShaderModule, x: Id, source: Type, target: Type) -> Id:
    return x if c.type(source) == c.type(target) else c.op("Bitcast", target, x)


def cast(c: ShaderModule, x: Id, source: Type, target: Type) -> Id:
    if source == target:
        return x
    if target == BOOL:
        return binary(c, Op.NE, source, x, c.constant(0, source))
    if source == BOOL:
        return c.select(target, x, c.constant(1, target), c.constant(0, target))
    if source.is_float:
        return c.op("FConvert", target, x) if target.is_float else _truncate(c, x, source, target)
    if target.is_float:
        return c.op("ConvertSToF" if source.kind == "int" else "ConvertUToF", target, x)
    return c.resize(x, source, target)


def _truncate(c: ShaderModule, x: Id, source: Type, target: Type) -> Id:
    """Convert to an integer. An overflow gives one fixed value, so that a check of it holds."""

    def convert(name: str, type_: Type) -> tuple[Id, Id]:
        fits = compare_magnitude(c, Op.LT, source, x, float(type_.limits[1] + 1))
        return fits, c.op(name, type_, x)

    wide = INT32 if target.limits[1] < 1 << 31 else INT64
    outside = c.constant(wide.limits[0], wide)
    if target == UINT64:
        unsigned = c.select(wide, *convert("ConvertFToU", UINT64), c.constant(0, wide))
        positive = binary(c, Op.LT, source, c.constant(0, source), x)
        outside = c.select(wide, positive, unsigned, outside)
    return c.resize(c.select(wide, *convert("ConvertFToS", wide), outside), wide, target)
