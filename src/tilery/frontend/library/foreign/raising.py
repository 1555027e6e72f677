"""Turns straight-line LLVM code into expressions, which can be folded and run in vector lanes.

%h = bitcast i16 %x to half        ->       float32(bitcast(x, float16))
%f = fpext half %h to float
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.expr_builders import cast, not_
from tilery.ir.build import const
from tilery.ir.expressions import Binary, Bitcast, Expr, Math, Op, Select, Unary, UnaryOp
from tilery.ir.types import ADDRESS, BOOL, FLOAT16, FLOAT32, FLOAT64, INDEX, Type

_TYPES = {"i1": BOOL, "half": FLOAT16, "float": FLOAT32, "double": FLOAT64, "ptr": ADDRESS}
_TYPES |= {f"i{bits}": Type("int", bits) for bits in (8, 16, 32, 64)}
_BITWISE = {"and": Op.AND, "or": Op.OR, "xor": Op.XOR}
_SIGNED = {"add": Op.ADD, "sub": Op.SUB, "mul": Op.MUL, "ashr": Op.SHR}
_SIGNED |= {"smin": Op.MIN, "smax": Op.MAX}
_UNSIGNED = {"shl": Op.SHL, "lshr": Op.SHR, "umin": Op.MIN, "umax": Op.MAX}
_OF_FLOATS = {"fadd": Op.ADD, "fsub": Op.SUB, "fmul": Op.MUL, "fdiv": Op.DIV}
_OF_FLOATS |= {"copysign": Op.COPYSIGN}
_UNARY = {"fneg": UnaryOp.NEG, "fabs": UnaryOp.ABS, "sqrt": UnaryOp.SQRT, "floor": UnaryOp.FLOOR}
_UNARY |= {"ceil": UnaryOp.CEIL, "rint": UnaryOp.RINT, "bswap": UnaryOp.BYTESWAP}
_COUNTS = {"ctpop": UnaryOp.POPCOUNT, "ctlz": UnaryOp.LEADING_ZEROS}
# Each has an operator, and says whether its operands change places.
_COMPARISONS = {"eq": (Op.EQ, False), "ne": (Op.NE, False), "lt": (Op.LT, False)}
_COMPARISONS |= {"le": (Op.LE, False), "gt": (Op.LT, True), "ge": (Op.LE, True)}


class _Operand(NamedTuple):
    name: str
    type: Type | None
    value: int | float | None  # It is set for a constant number.


class Instruction(NamedTuple):
    name: str
    opcode: str
    type: Type | None  # None stands for any type that the IR lacks.
    operands: tuple[_Operand, ...]
    text: str


class _Unsupported(Exception):
    """The IR has no such operation."""


def instructions_of(function: Any) -> tuple[Instruction, ...]:
    """Describe a function's instructions, after giving each value a name."""
    code = [x for block in function.blocks for x in block.instructions]
    for number, value in enumerate((*function.arguments, *code)):
        if str(value.type) != "void":
            value.name = f"value.{number}"
    return tuple(
        Instruction(
            x.name, x.opcode, _TYPES.get(str(x.type)), tuple(map(_operand, x.operands)), str(x)
        )
        for x in code
    )


def _operand(value: Any) -> _Operand:
    type_ = _TYPES.get(str(value.type))
    is_number = type_ and value.value_kind.name in ("constant_int", "constant_fp")
    return _Operand(value.name, type_, value.get_constant_value() if is_number else None)


def raised(
    b: Builder, code: Sequence[Instruction], args: Mapping[str, Expr], results: Sequence[Type]
) -> list[Expr] | None:
    """Return the results of a pure function of one block, or None if the IR cannot express it."""
    values, fields = dict(args), {}
    try:
        for x in code:
            if x.opcode == "insertvalue":
                fields[int(x.text.rpartition(",")[2])] = _value(x.operands[1], values)
            elif x.opcode != "ret":
                values[x.name] = b.let(_expression(x, values))
            elif len(results) == 1:
                fields[0] = _value(x.operands[0], values)
    except _Unsupported:
        return None
    if len(fields) < len(results):
        return None
    return [_as(fields[n], type_) for n, type_ in enumerate(results)]


def _value(operand: _Operand, values: Mapping[str, Expr]) -> Expr:
    if operand.type and operand.value is not None:
        is_integer = operand.type.is_integer
        return const(operand.value, Type("uint", operand.type.bits) if is_integer else operand.type)
    if operand.name not in values or not operand.type:
        raise _Unsupported
    return _as(values[operand.name], operand.type)


def _as(value: Expr, type_: Type) -> Expr:
    """Return the same bits as a type of the same size."""
    if value.type.is_float == type_.is_float:
        return cast(value, type_)
    return Bitcast(value, type=type_)


def _integer(value: Expr, *, signed: bool) -> Expr:
    if not value.type.is_integer:
        raise _Unsupported
    return cast(value, Type("int" if signed else "uint", value.type.bits))


def _expression(x: Instruction, values: Mapping[str, Expr]) -> Expr:
    opcode, operands, type_ = x.opcode, x.operands, x.type
    if opcode == "call" and operands[-1].name.startswith("llvm."):
        opcode, operands = operands[-1].name.split(".")[1], operands[:-1]
        opcode = "round_to_zero" if opcode == "trunc" else opcode
    if not (type_ and operands):
        raise _Unsupported
    args = [_value(operand, values) for operand in operands]
    first = args[0]
    if opcode in _BITWISE:
        return Binary(_BITWISE[opcode], _as(first, type_), _as(args[1], type_))
    if op := _SIGNED.get(opcode) or _UNSIGNED.get(opcode):
        left, right = (_integer(arg, signed=opcode in _SIGNED) for arg in args)
        return Binary(op, left, right)
    if opcode in _OF_FLOATS:
        return Binary(_OF_FLOATS[opcode], first, args[1])
    if opcode in _UNARY:
        return Unary(_UNARY[opcode], first)
    if opcode in _COUNTS:
        return Unary(_COUNTS[opcode], _integer(first, signed=False))
    match opcode:
        case "cttz":
            bits = _integer(first, signed=False)
            below = Binary(Op.SUB, bits, const(1, bits.type))
            return Unary(UnaryOp.POPCOUNT, Binary(Op.AND, Unary(UnaryOp.NOT, bits), below))
        case "round_to_zero":
            return Unary(UnaryOp.TRUNC, first)
        case "fma" if type_ is not FLOAT16:
            return Math("fma", tuple(args))
        case "icmp" | "fcmp":
            return _comparison(x.text.partition(",")[0].split(), *args)
        case "select":
            return Select(first, _as(args[1], type_), _as(args[2], type_))
        case "freeze" | "bitcast":
            return _as(first, type_)
        case "zext" | "uitofp":
            return cast(first if first.type == BOOL else _integer(first, signed=False), type_)
        case "sext" | "sitofp" | "trunc" if type_ != BOOL:
            return cast(_integer(first, signed=True), type_)
        case "fpext" | "fptrunc" | "fptosi" if type_ != BOOL:
            return cast(first, type_)
        case "ptrtoint" | "inttoptr" if first.type.bits == type_.bits:
            return cast(cast(first, INDEX), type_)
    raise _Unsupported


def _comparison(words: Sequence[str], x: Expr, y: Expr) -> Expr:
    predicate = next(
        (word for word in words[3:] if word[-2:] in _COMPARISONS and len(word) < 4), ""
    )
    if words[2] == "icmp":
        x, y = (_integer(operand, signed=predicate[0] == "s") for operand in (x, y))
    elif predicate == "une":
        return not_(Binary(Op.EQ, x, y))
    elif predicate in ("", "one") or predicate[0] != "o":
        raise _Unsupported
    op, swaps = _COMPARISONS[predicate[-2:]]
    return Binary(op, y, x) if swaps else Binary(op, x, y)
