"""The element rules of the ufuncs, for bools, integers and floats."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.convert import is_finite, is_inf, is_nan, truth
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import Scalar, Value
from tilery.frontend.library.scalars.comparison import RELATIONS
from tilery.frontend.library.scalars.intrinsics import bits_of, from_bits
from tilery.frontend.library.scalars.ufuncs import kernel_rule, rule, scalar_rule
from tilery.ir import build
from tilery.ir.build import FALSE, TRUE, const
from tilery.ir.expressions import Bitcast, Const, Expr, Math, Op, Unary, UnaryOp
from tilery.ir.types import FLOAT64, Type

_BINARY: list[tuple[np.ufunc, str, Op]] = [
    (np.add, "iuf", Op.ADD),
    (np.add, "b", Op.OR),
    (np.subtract, "iuf", Op.SUB),
    (np.multiply, "iuf", Op.MUL),
    (np.multiply, "b", Op.AND),
    (np.floor_divide, "iu", Op.FLOORDIV),
    (np.remainder, "iu", Op.MOD),
    (np.bitwise_and, "biu", Op.AND),
    (np.bitwise_or, "biu", Op.OR),
    (np.bitwise_xor, "biu", Op.XOR),
    (np.left_shift, "iu", Op.SHL),
    (np.right_shift, "iu", Op.SHR),
    (np.copysign, "f", Op.COPYSIGN),
    (np.minimum, "f", Op.MINIMUM),
    (np.maximum, "f", Op.MAXIMUM),
    *((ufunc, "iu", Op.MIN) for ufunc in (np.minimum, np.fmin)),
    *((ufunc, "iu", Op.MAX) for ufunc in (np.maximum, np.fmax)),
    *((ufunc, "b", Op.AND) for ufunc in (np.minimum, np.fmin)),
    *((ufunc, "b", Op.OR) for ufunc in (np.maximum, np.fmax)),
]
_UNARY: list[tuple[np.ufunc, str, UnaryOp]] = [
    (np.negative, "iuf", UnaryOp.NEG),
    (np.invert, "biu", UnaryOp.NOT),
    (np.absolute, "if", UnaryOp.ABS),
    (np.fabs, "f", UnaryOp.ABS),
    (np.sqrt, "f", UnaryOp.SQRT),
    (np.floor, "f", UnaryOp.FLOOR),
    (np.ceil, "f", UnaryOp.CEIL),
    (np.trunc, "f", UnaryOp.TRUNC),
    (np.rint, "f", UnaryOp.RINT),
]
_MATH_H = "exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan sinh cosh tanh hypot fmod nextafter"
_INVERSES = "sin cos tan tan2 sinh cosh tanh"
_LIBM = {getattr(np, name): name for name in _MATH_H.split()} | {
    getattr(np, f"arc{name}"): f"a{name}" for name in _INVERSES.split()
}


def _ignoring_builder(function: Callable[..., Expr]) -> Callable[..., Expr]:
    return lambda b, *operands: function(*operands)


for _ufunc, _kinds, _op in _BINARY:
    rule(_ufunc, _kinds)(partial(lambda op, b, x, y: b.arithmetic(op, x, y), _op))
for _ufunc, _kinds, _unary in _UNARY:
    rule(_ufunc, _kinds)(_ignoring_builder(partial(Unary, _unary)))
for _ufunc, _name in _LIBM.items():
    rule(_ufunc, "f")(partial(lambda name, b, *operands: Math(name, operands), _name))
for _ufunc, _relation in RELATIONS.items():
    rule(_ufunc, "biuf")(_ignoring_builder(_relation))
for _ufunc, _test in ((np.isnan, is_nan), (np.isinf, is_inf), (np.isfinite, is_finite)):
    rule(_ufunc, "f")(_ignoring_builder(_test))

rule([np.isnan, np.isinf], "biu")(lambda b, x: FALSE)
rule(np.isfinite, "biu")(lambda b, x: TRUE)
rule([np.positive, np.conjugate], "iuf")(lambda b, x: x)
rule([np.floor, np.ceil, np.trunc], "biu")(lambda b, x: x)
rule(np.absolute, "bu")(lambda b, x: x)
rule(np.square, "iuf")(lambda b, x: b.arithmetic(Op.MUL, x, x))
rule(np.reciprocal, "f")(lambda b, x: b.arithmetic(Op.DIV, const(1, x.type), x))
rule(np.signbit, "f")(lambda b, x: build.lt(Bitcast(x, type=Type("int", x.type.bits)), 0))
rule(np.bitwise_count, "u")(lambda b, x: Unary(UnaryOp.POPCOUNT, x))
rule(np.bitwise_count, "i")(lambda b, x: Unary(UnaryOp.POPCOUNT, build.abs_(x)))
scalar_rule(np.logical_and, "biufc")(lambda b, x, y: expr_builders.and_(truth(b, x), truth(b, y)))
scalar_rule(np.logical_or, "biufc")(lambda b, x, y: expr_builders.or_(truth(b, x), truth(b, y)))
scalar_rule(np.logical_xor, "biufc")(lambda b, x, y: build.xor(truth(b, x), truth(b, y)))
scalar_rule(np.logical_not, "biufc")(lambda b, x: expr_builders.not_(truth(b, x)))


@rule(np.divide, "f")
def divide(b: Builder, x: Expr, y: Expr) -> Expr:
    """Return a quotient. One of two logarithms is a logarithm to a base, which may be whole."""
    quotient = b.arithmetic(Op.DIV, x, y)
    match b.definition(x), b.definition(y):
        case Math("log" | "log2" | "log10" as name, (power,)), Math(other, (base,)):
            if name == other and x.type == FLOAT64:
                return Math(f"{name}_ratio", (quotient, power, base))
    return quotient


def by_squaring(base: Any, exponent: int, multiply: Callable[[Any, Any], Any]) -> Any:
    """Return a positive power."""
    result = base
    for bit in bin(exponent)[3:]:
        result = multiply(result, result)
        if bit == "1":
            result = multiply(result, base)
    return result


@rule([np.power, np.float_power], "f")
def float_power(b: Builder, x: Expr, y: Expr) -> Expr:
    """Return a power. Common exponents take a few operations, within the error allowed to `pow`."""

    def multiply(p: Expr, q: Expr) -> Expr:
        return b.let(b.arithmetic(Op.MUL, p, q))

    exponent = y.value if isinstance(y, Const) else None
    if exponent == 0:
        return const(1, x.type)
    if exponent in (1, 2, 3, 4):
        power: Expr = by_squaring(x, int(exponent or 0), multiply)
        return power
    if exponent == -1:
        return b.arithmetic(Op.DIV, const(1, x.type), x)
    if exponent in (0.5, -0.5, 1.5):
        is_lowest = build.eq(x, -math.inf)
        root = b.let(build.select(is_lowest, math.inf, build.abs_(Unary(UnaryOp.SQRT, x))))
        if exponent == 1.5:
            return multiply(root, build.abs_(x))
        return root if exponent == 0.5 else build.div(1, root)
    return Math("pow", (x, y))


@rule(np.power, "iu")
def _integer_power(b: Builder, x: Expr, y: Expr) -> Expr | Value:
    b.check(
        expr_builders.le(0, y), ValueError, "Integers to negative integer powers are not allowed."
    )
    if not isinstance(y, Const):
        return call(b, power_by_squaring, Scalar.numpy(x), Scalar.numpy(y))
    if not y.value:
        return const(1, x.type)
    power: Expr = by_squaring(x, int(y.value), lambda p, q: b.let(build.mul(p, q)))
    return power


def power_by_squaring(base: Any, exponent: Any) -> Any:
    result = type(base)(1)
    while exponent > 0:
        if exponent & 1:
            result *= base
        exponent >>= 1
        if exponent > 0:  # One square too many could overflow.
            base *= base
    return result


@kernel_rule(np.remainder, "f")
def float_remainder(x: Any, y: Any) -> Any:
    rest = np.fmod(x, y)
    return np.copysign(rest, y) if rest == 0 else rest + y if (rest < 0) != (y < 0) else rest


@kernel_rule(np.floor_divide, "f")
def float_floor_divide(x: Any, y: Any) -> Any:
    rest = np.fmod(x, y)
    quotient = (x - rest) / y
    quotient = quotient - 1 if rest != 0 and (rest < 0) != (y < 0) else quotient
    whole = np.floor(quotient)
    whole = whole + 1 if quotient - whole > 0.5 else whole
    return x / y if y == 0 else np.copysign(quotient, x / y) if quotient == 0 else whole


@kernel_rule(np.divmod, "iuf")
def _divmod(x: Any, y: Any) -> Any:
    return x // y, x % y


@kernel_rule(np.fmod, "iu")
def _integer_fmod(x: Any, y: Any) -> Any:
    rest = x % y
    return rest - y if rest != 0 and (x < 0) != (y < 0) else rest


@kernel_rule(np.sign, "iuf")
def _sign(x: Any) -> Any:
    return type(x)(x > 0) - type(x)(x < 0) if x == x else x


@kernel_rule(np.fmin, "fc")
def _fmin(x: Any, y: Any) -> Any:
    return x if x <= y or y != y else y


@kernel_rule(np.fmax, "fc")
def _fmax(x: Any, y: Any) -> Any:
    return x if x >= y or y != y else y


@kernel_rule(np.nextafter, "e")
def _next_half(x: Any, y: Any) -> Any:
    step = np.int16(1 if x == 0 or (x < y) == (x > 0) else -1)
    following = ((np.copysign(x, y) if x == 0 else x).view(np.int16) + step).view(np.float16)
    return x + y if x != x or y != y else x if x == y else following


@kernel_rule(np.spacing, "f")
def _spacing(x: Any) -> Any:
    far = type(x)(-math.inf if x < 0 else math.inf)
    return np.nextafter(x, far) - x


@kernel_rule(np.spacing, "e")
def _half_spacing(x: Any) -> Any:
    return np.nextafter(x, np.float16(math.inf)) - x if np.isfinite(x) else np.float16(math.nan)


@kernel_rule(np.heaviside, "f")
def _heaviside(x: Any, at_zero: Any) -> Any:
    return x if x != x else at_zero if x == 0 else type(x)(x > 0)


@kernel_rule([np.degrees, np.rad2deg], "f")
def _degrees(x: Any) -> Any:
    return x * (180 / type(x)(math.pi))


@kernel_rule([np.radians, np.deg2rad], "f")
def _radians(x: Any) -> Any:
    return x * (type(x)(math.pi) / 180)


@kernel_rule(np.logaddexp, "f")
def _logaddexp(x: Any, y: Any) -> Any:
    total = np.maximum(x, y) + np.log1p(np.exp(-abs(x - y)))
    return x + 0.6931471805599453 if x == y else total


@kernel_rule(np.logaddexp2, "f")
def _logaddexp2(x: Any, y: Any) -> Any:
    total = np.maximum(x, y) + 1.4426950408889634 * np.log1p(np.exp2(-abs(x - y)))
    return x + 1 if x == y else total


@kernel_rule(np.gcd, "iu")
def gcd(x: Any, y: Any) -> Any:
    while y != 0:
        x, y = y, x % y
    return abs(x)


@kernel_rule(np.lcm, "iu")
def lcm(x: Any, y: Any) -> Any:
    divisor = gcd(x, y)
    return abs(x) // divisor * abs(y) if divisor != 0 else divisor


@kernel_rule(np.modf, "f")
def modf(x: Any) -> Any:
    whole = np.trunc(x)
    return np.copysign(type(x)(0) if np.isinf(x) else x - whole, x), whole


def power_of_two(exponent: Any) -> Any:
    """Return 2 to the power of an exponent that a normal float64 can have."""
    return from_bits((exponent + 1023) << 52)


@kernel_rule(np.frexp, "f")
def frexp(x: Any) -> Any:
    tiny = abs(np.float64(x)) < 2.0**-1022
    bits = bits_of(np.float64(x) * (2.0**54 if tiny else 1.0))
    exponent = ((bits >> 52) & 0x7FF) - (1076 if tiny else 1022)
    fraction = from_bits((bits & ~(0x7FF << 52)) | (1022 << 52))
    is_special = x == 0 or not np.isfinite(x)
    return (np.float64(x), np.int64(0)) if is_special else (fraction, exponent)


@kernel_rule(np.ldexp, "f")
def ldexp(x: Any, exponent: Any) -> Any:
    """Scale by a power of two, in steps of which only the last can round."""
    fraction, own = frexp(x)
    total = np.minimum(np.maximum(np.int64(exponent), -2200), 2200) + own
    total = np.minimum(np.maximum(total, -1100), 1100)
    return fraction * power_of_two(total >> 1) * power_of_two(total - (total >> 1))
