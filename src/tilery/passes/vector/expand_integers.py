"""Give vector code to the integer operations that processors do one lane at a time.

    q = a // b        q = int64(floor(float64(a) / float64(b)))
                 ->   if any lane is large:
                          q = a // b

Most integers are small enough for float64 to hold, and it has the instructions.
"""

from __future__ import annotations

from functools import partial

from tilery.analysis.effects import effects
from tilery.ir.expressions import Binary, Bitcast, Broadcast, Cast, Const, Expr, Op
from tilery.ir.statements import Function
from tilery.ir.types import FLOAT64, INT32, INT64, Type
from tilery.mathlib.expansion import Recipe, expand
from tilery.mathlib.values import Symbolic, rarely, where
from tilery.targets.cpu import Cpu

_SMALL_BITS = 51
_ROUNDER, _ROUNDER_BITS = 1.5 * 2**52, 0x4338 << 48  # The last bit of this float64 is worth 1.


def expand_integers(function: Function, cpu: Cpu) -> Function:
    if not effects(function.body).has_vectors:
        return function
    # They came with AVX-512.
    lacks_conversions = cpu.architecture == "x86_64" and not cpu.fast_masks

    def recipe_for(node: Expr) -> Recipe | None:
        if node.type.lanes == 1:
            return None
        match node:
            case Binary(Op.FLOORDIV | Op.MOD as op, a, b) if not _is_constant(b):
                if a.type.scalar == INT64:
                    return partial(_divide_long, op)
                return partial(_divide_short, op) if a.type.limits[1] < 1 << 31 else None
            case Binary(Op.MUL_FITS, a, b) if a.type.scalar == INT64:
                return _product_fits
            case Cast(value) if lacks_conversions:
                if value.type.is_float and node.type.scalar == INT64:
                    return _to_integer
                if value.type.scalar == INT64 and node.type.is_float:
                    return partial(_to_float, node.type)
        return None

    return expand(function, recipe_for, cpu.fma)


def _is_constant(value: Expr) -> bool:
    """Return whether it is a divisor for which LLVM uses a multiplication."""
    return isinstance(value.value if isinstance(value, Broadcast) else value, Const)


def _exceeds(bits: int, *values: Symbolic) -> Symbolic:
    """Return whether any of the values lies outside `range(-2**bits, 2**bits)`."""
    first, *others = (value + (1 << bits) for value in values)
    for other in others:
        first = first | other
    return (first & -(2 << bits)).differs(0)


def _small_to_float(x: Symbolic) -> Symbolic:
    return (x + _ROUNDER_BITS).as_float() - _ROUNDER


def _whole_to_integer(x: Symbolic) -> Symbolic:
    bits = Bitcast((x + _ROUNDER).expr, type=INT64.with_lanes(x.type.lanes))
    return x.code.let(bits) - _ROUNDER_BITS


def _to_float(type_: Type, x: Symbolic) -> Symbolic:
    usual = _small_to_float(x).cast(type_)
    return rarely(_exceeds(_SMALL_BITS, x), [usual], lambda: [x.cast(type_)])[0]


def _to_integer(x: Symbolic) -> Symbolic:
    usual = _whole_to_integer(x.trunc().cast(FLOAT64))
    return rarely(~(abs(x) < 2.0**_SMALL_BITS), [usual], lambda: [x.cast(INT64)])[0]


def _divide(op: Op, a: Symbolic, b: Symbolic) -> Symbolic:
    """Divide in floats. A quotient of small integers cannot round up to the next whole number."""
    quotient = (a / b).floor()
    return where(b.equals(0), 0, quotient if op is Op.FLOORDIV else a - quotient * b)


def _divide_short(op: Op, a: Symbolic, b: Symbolic) -> Symbolic:
    result = _divide(op, a.cast(FLOAT64), b.cast(FLOAT64))
    # The quotient -2**31 // -1 wraps.
    return where(result < 2.0**31, result, -result).cast(INT32).cast(a.type)


def _divide_long(op: Op, a: Symbolic, b: Symbolic) -> Symbolic:
    usual = _whole_to_integer(_divide(op, _small_to_float(a), _small_to_float(b)))
    large = _exceeds(_SMALL_BITS - 1, a, b)
    return rarely(large, [usual], lambda: [a.code.let(Binary(op, a.expr, b.expr))])[0]


def _product_fits(a: Symbolic, b: Symbolic) -> Symbolic:
    for value, factor in (a, b.expr), (b, a.expr):
        if isinstance(factor, Const) and (by := int(factor.value)) > 0:
            least, greatest = INT64.limits
            return (value >= -(-least // by)) & (value <= greatest // by)
    large = _exceeds(31, a, b)
    return rarely(large, [~large], lambda: [a.code.let(Binary(Op.MUL_FITS, a.expr, b.expr))])[0]
