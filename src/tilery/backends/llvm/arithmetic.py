"""Emits the IR's operators, on scalars and vectors alike. No fast-math flag is ever set."""

from __future__ import annotations

import platform
from collections.abc import Sequence

from tilery.backends.llvm.halves import narrow, widen
from tilery.backends.llvm.ssa import SsaValue, constant, like, memory_type, register_type, vector_of
from tilery.backends.llvm.writer import FunctionWriter
from tilery.ir.expressions import PREDICATES, Op, UnaryOp
from tilery.ir.types import FLOAT16, FLOAT32, Type

_FLOAT_INSTRUCTIONS = {Op.ADD: "fadd", Op.SUB: "fsub", Op.MUL: "fmul", Op.DIV: "fdiv"}
_FLOAT_PREDICATES = {Op.LT: "olt", Op.LE: "ole", Op.EQ: "oeq", Op.NE: "une"}
_INSTRUCTIONS = {Op.SUB: "sub", Op.AND: "and", Op.OR: "or", Op.XOR: "xor"}
_PREDICATES = {Op.EQ: "eq", Op.NE: "ne", Op.IN_RANGE: "ult"}
_FITS = {Op.ADD_FITS: "add", Op.SUB_FITS: "sub", Op.MUL_FITS: "mul"}
# LLVM must not fold these calls with its own library.
_LIBM = "nobuiltin nounwind willreturn memory(none)"
_PACKS_COMPLEX_FLOATS = platform.machine() == "x86_64"  # Both parts travel in one register.


def unary(b: FunctionWriter, op: UnaryOp, type_: Type, x: SsaValue) -> SsaValue:
    if type_.scalar is FLOAT16 and op is not UnaryOp.BYTESWAP:
        return narrow(b, unary(b, op, FLOAT32, widen(b, x)))
    match op:
        case UnaryOp.NEG:
            return b.pure(x.type, f"fneg {x}", x) if type_.is_float else b.op("sub", like(x, 0), x)
        case UnaryOp.NOT:
            return b.op("xor", x, like(x, -1))
        case UnaryOp.ABS if type_.is_float:
            return b.intrinsic("fabs", x)
        case UnaryOp.ABS:
            return b.intrinsic("abs", x, SsaValue("i1", "false")) if type_.kind == "int" else x
        case UnaryOp.BYTESWAP if type_.bits == 8:
            return x
        case UnaryOp.BYTESWAP:
            bits = b.convert("bitcast", x, vector_of(f"i{type_.bits}", x.lanes))
            return b.convert("bitcast", b.intrinsic("bswap", bits), x.type)
        case UnaryOp.POPCOUNT:
            return b.intrinsic("ctpop", x)
        case UnaryOp.LEADING_ZEROS:
            return b.intrinsic("ctlz", x, SsaValue("i1", "false"))
    return b.intrinsic(op.value, x)


def binary(b: FunctionWriter, op: Op, type_: Type, x: SsaValue, y: SsaValue) -> SsaValue:
    """Return the result of an operator. `type_` is that of the operands, with any lanes."""
    if op in (Op.MIN, Op.MAX):
        if type_.is_integer:
            return b.intrinsic("us"[type_.kind == "int"] + op.value, x, y)
        less = (y, x) if op is Op.MIN else (x, y)
        return b.select(binary(b, Op.LT, type_, *less), y, x)
    if type_.scalar is FLOAT16:
        result = _on_floats(b, op, widen(b, x), widen(b, y))
        return result if op in PREDICATES else narrow(b, result)
    return _on_floats(b, op, x, y) if type_.is_float else _on_integers(b, op, type_, x, y)


def _on_floats(b: FunctionWriter, op: Op, x: SsaValue, y: SsaValue) -> SsaValue:
    if op in _FLOAT_INSTRUCTIONS:
        return b.op(_FLOAT_INSTRUCTIONS[op], x, y)
    if op in _FLOAT_PREDICATES:
        return b.compare(_FLOAT_PREDICATES[op], x, y)
    if op is Op.COPYSIGN:
        return b.intrinsic("copysign", x, y)
    chosen = b.select(b.compare("olt" if op is Op.MINIMUM else "ogt", x, y), x, y)
    return b.select(b.compare("uno", x, x), x, chosen)


def _on_integers(b: FunctionWriter, op: Op, type_: Type, x: SsaValue, y: SsaValue) -> SsaValue:
    if op in _INSTRUCTIONS:
        return b.op(_INSTRUCTIONS[op], x, y)
    signed = type_.kind == "int"
    match op:
        case Op.ADD:
            return b.add(x, y)
        case Op.MUL:
            return b.mul(x, y)
        case Op.MUL_HIGH:
            # LLVM finds the instruction only if these stay in the block of the product.
            wide = vector_of(f"i{2 * type_.bits}", x.lanes)
            p, q = (b.let(wide, f"zext {z} to {wide}") for z in (x, y))
            return b.convert("trunc", b.op("lshr", b.op("mul", p, q), like(p, type_.bits)), x.type)
        case Op.LT | Op.LE:
            return b.compare("us"[signed] + op.name.lower(), x, y)
        case Op.FLOORDIV | Op.MOD:
            quotient, remainder = _divide(b, type_, x, y)
            return quotient if op is Op.FLOORDIV else remainder
        case Op.SHR if signed:
            return b.op("ashr", x, b.intrinsic("umin", y, like(y, type_.bits - 1)))
        case Op.SHL | Op.SHR:
            shifted = b.op("shl" if op is Op.SHL else "lshr", x, y)
            return b.select(b.compare("ult", y, like(y, type_.bits)), shifted, like(x, 0))
        case Op.WRAP:
            return b.select(b.compare("slt", x, like(x, 0)), b.add(x, y), x) if signed else x
        case Op.ADD_FITS | Op.SUB_FITS if signed and x.lanes > 1:  # Vectors have no overflow flag.
            result = b.op(_FITS[op], x, y)
            signs = (b.op("xor", result, x), b.op("xor", result if op is Op.ADD_FITS else x, y))
            return b.compare("sge", b.op("and", *signs), like(x, 0))
        case _ if op in _FITS:
            overflows = with_overflow(b, "us"[signed] + _FITS[op], x, y)[1]
            return b.op("xor", overflows, like(overflows, -1))
    return b.compare(_PREDICATES[op], x, y)


def with_overflow(
    b: FunctionWriter, name: str, x: SsaValue, y: SsaValue
) -> tuple[SsaValue, SsaValue]:
    """Return the wrapped result of an operation such as `smul`, and whether it overflowed."""
    flag = vector_of("i1", x.lanes)
    pair = b.intrinsic(f"{name}.with.overflow", x, y, result=f"{{{x.type}, {flag}}}")
    result = b.pure(x.type, f"extractvalue {pair}, 0", pair)
    return result, b.pure(flag, f"extractvalue {pair}, 1", pair)


def _divide(b: FunctionWriter, type_: Type, x: SsaValue, y: SsaValue) -> tuple[SsaValue, SsaValue]:
    """Return Python's quotient and remainder. LLVM drops the one that is not used."""
    signed, zero, known = type_.kind == "int", like(x, 0), y.literal or 0
    if known > 0 and known.bit_count() == 1:
        quotient = b.op("ashr" if signed else "lshr", x, like(x, known.bit_length() - 1))
        return quotient, b.op("and", x, like(x, known - 1))
    if known > 0 and signed:
        # For a negative x, x // y is ~(~x // y).
        sign = b.op("ashr", x, like(x, type_.bits - 1))
        quotient = b.op("xor", b.op("udiv", b.op("xor", x, sign), y), sign)
        return quotient, b.op("sub", x, b.mul(quotient, y))
    traps, safe = _safe_divisor(b, signed, y)
    quotient, remainder = (b.op("us"[signed] + name, x, safe) for name in ("div", "rem"))
    if signed:
        opposite = b.compare("slt", b.op("xor", remainder, y), zero)
        rounded_up = b.op("and", opposite, b.compare("ne", remainder, zero))
        quotient = b.add(quotient, b.convert("sext", rounded_up, x.type))
        remainder = b.add(remainder, b.select(rounded_up, y, zero))
    return b.select(traps, b.mul(x, y), quotient), remainder


def _safe_divisor(b: FunctionWriter, signed: bool, y: SsaValue) -> tuple[SsaValue, SsaValue]:
    """Return whether a division may trap, and a divisor that cannot.

    Dividing by 0 traps, and so does the least integer by -1. For both, x * y is the quotient.
    """
    traps = b.compare("ule", b.add(y, like(y, signed * 1)), like(y, signed * 1))
    return traps, b.select(traps, like(y, 1), y)


def truncated_remainder(b: FunctionWriter, x: SsaValue, y: SsaValue) -> SsaValue:
    """Return C's signed remainder. It is cheaper than Python's, and 0 just where that is."""
    return b.op("srem", x, _safe_divisor(b, True, y)[1])


def cast(b: FunctionWriter, x: SsaValue, source: Type, target: Type) -> SsaValue:
    to = register_type(target)
    if source.kind == target.kind and source.bits == target.bits:
        return x
    if source.scalar is FLOAT16:
        return cast(b, widen(b, x), FLOAT32.with_lanes(x.lanes), target)
    if target.scalar is FLOAT16:  # An integer that a float32 rounds is too large in any case.
        return narrow(b, x if source.is_float else cast(b, x, source, FLOAT32.with_lanes(x.lanes)))
    if "address" in (source.kind, target.kind):
        return b.convert("ptrtoint" if target.is_integer else "inttoptr", x, to)
    if target.kind == "bool":
        return b.compare("une" if source.is_float else "ne", x, SsaValue(x.type, "zeroinitializer"))
    if source.is_float and target.is_float:
        return b.convert("fpext" if target.bits > source.bits else "fptrunc", x, to)
    if source.is_float:
        return _float_to_integer(b, x, source, target)
    if target.is_float:
        return b.convert("sitofp" if source.kind == "int" else "uitofp", x, to)
    if target.bits < source.bits:
        return b.convert("trunc", x, to)
    return b.convert("sext" if source.kind == "int" else "zext", x, to)


def _float_to_integer(b: FunctionWriter, x: SsaValue, source: Type, target: Type) -> SsaValue:
    """Convert through a signed type, as C does, so that what does not fit is as in NumPy."""
    bits = 32 if target.limits[1] < 1 << 31 else 64

    def signed(value: SsaValue) -> SsaValue:
        wide = b.convert("fptosi", value, vector_of(f"i{bits}", x.lanes))
        return b.pure(wide.type, f"freeze {wide}", wide)

    if target.limits[1] < 1 << 63:
        return b.convert("trunc", signed(x), register_type(target))
    top_bit = constant(2.0**63, source)
    is_high = b.compare("oge", x, top_bit)
    low = signed(b.select(is_high, b.op("fsub", x, top_bit), x))
    return b.select(is_high, b.op("xor", low, like(low, -(1 << 63))), low)


def to_memory(b: FunctionWriter, x: SsaValue, type_: Type) -> SsaValue:
    return b.convert("zext", x, memory_type(type_))


def from_memory(b: FunctionWriter, x: SsaValue, type_: Type) -> SsaValue:
    return b.compare("ne", x, like(x, 0)) if type_.kind == "bool" else x


def math_call(b: FunctionWriter, name: str, args: Sequence[SsaValue]) -> SsaValue:
    """Call a function of the C library, one lane at a time."""
    if name == "fma":
        return b.intrinsic("fma", *args)
    element = args[0].element
    name, _, part = name.removeprefix("libm.").partition(".")
    name += "f" * (element == "float")
    lanes = ([b.lane(arg, lane) for arg in args] for lane in range(args[0].lanes))
    if part:
        return b.pack([_complex_call(b, name, scalars, int(part == "imag")) for scalars in lanes])
    return b.pack([b.call(element, name, *scalars, attributes=_LIBM) for scalars in lanes])


def _complex_call(b: FunctionWriter, name: str, parts: Sequence[SsaValue], which: int) -> SsaValue:
    """Return one part of the result of a function of complex.h. LLVM merges the two calls."""
    element = parts[0].type
    if element == "float" and _PACKS_COMPLEX_FLOATS:
        pairs = [b.pack(parts[k : k + 2]) for k in range(0, len(parts), 2)]
        return b.lane(b.call(pairs[0].type, name, *pairs, attributes=_LIBM), which)
    result = b.call(f"{{{element}, {element}}}", name, *parts, attributes=_LIBM)
    return b.let(element, f"extractvalue {result}, {which}")


def mask_bits(b: FunctionWriter, mask: SsaValue) -> SsaValue:
    return b.convert("bitcast", mask, f"i{mask.lanes}")


def reduce(b: FunctionWriter, op: Op, type_: Type, x: SsaValue) -> SsaValue:
    """Combine a vector's lanes. Of an odd number, the last is set aside and joins at the end."""
    if type_.kind == "bool" and op is not Op.XOR:
        bits = mask_bits(b, x)
        if op in (Op.OR, Op.MAX):
            return b.compare("ne", bits, like(bits, 0))
        return b.compare("eq", bits, like(bits, -1))
    if x.lanes == 1:
        return x
    half = x.lanes // 2
    lower, upper = (b.shuffle(x, x, range(start, start + half)) for start in (0, half))
    folded = reduce(b, op, type_, binary(b, op, type_, lower, upper))
    return binary(b, op, type_, folded, b.lane(x, x.lanes - 1)) if x.lanes % 2 else folded
