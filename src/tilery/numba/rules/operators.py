"""The operators on numbers. Each has a table of signatures, of which the nearest is used.

Integers are widened to 64 bits and then wrap. A division by zero raises for every type.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import pin
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import Scalar, Tuple, Value
from tilery.frontend.library.scalars import ufuncs
from tilery.frontend.library.scalars.comparison import RELATIONS, compare_exactly
from tilery.frontend.library.scalars.complex_rules import python_quotient
from tilery.frontend.library.scalars.operators import IN_PLACE, UFUNCS, Operator
from tilery.ir import build, types
from tilery.ir.expressions import Const
from tilery.numba.core.casting import (
    BOOL,
    COMPLEX128,
    COMPLEXES,
    FLOAT64,
    INT32,
    INT64,
    REALS,
    SIGNED,
    UINT64,
    UNSIGNED,
    Case,
    DType,
)
from tilery.numba.rules.branches import hidden
from tilery.numba.rules.conversions import as_numbers, cast, matched, number, operand
from tilery.numba.rules.powers import power
from tilery.numba.rules.table import RULES

Emit = Callable[[Builder, Operator, Case, Sequence[Scalar]], Value]

_RING = (operator.add, operator.sub, operator.mul)


class Template(NamedTuple):
    cases: tuple[Case, ...]
    emit: Emit
    unsafe: bool = True  # An operand may be narrowed to fit a case.


def pairs(*dtypes: DType) -> tuple[Case, ...]:
    return tuple((dtype, dtype) for dtype in dtypes)


def singles(*dtypes: DType) -> tuple[Case, ...]:
    return tuple((dtype,) for dtype in dtypes)


def _common(case: Case) -> DType:
    """Return the type in which a case computes. Integers of mixed signs give a signed one."""
    return INT64 if INT64 in case and UINT64 in case else case[0]


def _widened(dtype: DType) -> DType:
    return {"b": INT64, "i": INT64, "u": UINT64}.get(dtype.kind, dtype)


def _in_dtype(b: Builder, function: Operator, dtype: DType, given: Sequence[Scalar]) -> Scalar:
    """Apply the ufunc that stands for an operator, to operands that are cast to one type."""
    ufunc, operands = UFUNCS[function], [operand(b, x, dtype) for x in given]
    result = np.finfo(dtype).dtype if ufunc is np.absolute and dtype.kind == "c" else dtype
    dtypes = [*[dtype] * len(operands), BOOL if ufunc in RELATIONS else result]
    return number(*convert.scalar(ufuncs.apply(b, ufunc, *operands, dtypes=dtypes)).exprs)


def _arithmetic(b: Builder, function: Operator, case: Case, given: Sequence[Scalar]) -> Scalar:
    if case[0] == COMPLEX128:  # Numba follows the running CPython where a part is infinite.
        return convert.scalar(call(b, function, *(cast(x, COMPLEX128) for x in given)))
    if case == (UINT64, UINT64) and function in _RING:
        # The bits are the same, and an unsigned subscript is then affine.
        return cast(_in_dtype(b, function, INT64, given), UINT64)
    return _in_dtype(b, function, _common(case), given)


def _check_divisor(b: Builder, divisor: Scalar, message: str) -> None:
    """The code after a division by a constant zero still has its say in the types."""
    holds = convert.truth(b, divisor)
    b.check_math(hidden(b, holds) if holds == build.FALSE else holds, ZeroDivisionError, message)


def _true_divide(b: Builder, function: Operator, case: Case, given: Sequence[Scalar]) -> Scalar:
    dtype = FLOAT64 if case[0].kind in "iu" else case[0]
    if dtype.kind != "c":
        _check_divisor(b, given[1], "division by zero")
        return _in_dtype(b, function, dtype, given)
    b.check(convert.truth(b, given[1]), ZeroDivisionError, "complex division by zero")
    quotient = call(b, python_quotient, *(operand(b, x, dtype) for x in given))
    return cast(convert.scalar(quotient), dtype)


def _floor_divide(b: Builder, function: Operator, case: Case, given: Sequence[Scalar]) -> Scalar:
    dtype = _common(case)
    x, y = (operand(b, z, dtype) for z in given)
    name = "division" if function is operator.floordiv else "modulo"
    message = f"{name} by zero" if dtype.kind == "f" else f"integer {name} by zero"
    _check_divisor(b, y, message)
    result = _in_dtype(b, function, dtype, (x, y))
    if function is operator.mod or dtype != INT64 or types.INT32 in given[0].exact_types:
        return result
    is_least = expr_builders.eq(x.expr, types.INT64.limits[0])
    overflows = expr_builders.and_(is_least, expr_builders.eq(y.expr, -1))
    return number(expr_builders.select(overflows, 0, result.expr))


def _divmod(b: Builder, function: Operator, case: Case, given: Sequence[Scalar]) -> Tuple:
    return Tuple(tuple(_floor_divide(b, f, case, given) for f in (operator.floordiv, operator.mod)))


def _power(b: Builder, function: Operator, case: Case, given: Sequence[Scalar]) -> Scalar:
    pin(b, given[1])  # Numba takes a global for a constant, and so needs no loop.
    return power(b, cast(given[0], _common(case)), cast(given[1], case[1]))


def _shift(b: Builder, function: Operator, case: Case, given: Sequence[Scalar]) -> Scalar:
    dtype = _widened(case[0])
    count = cast(given[1], dtype).expr
    # Numba leaves other counts undefined. They then do what its machine code does.
    count = count if isinstance(count, Const) else build.and_(count, 63)
    return _in_dtype(b, function, dtype, (given[0], number(count)))


def _compare(b: Builder, function: Operator, case: Case, given: Sequence[Scalar]) -> Scalar:
    dtype, exact = case[0], [x for x in given if types.of_dtype(case[0]) in x.exact_types]
    # No rounding takes an integer past a number that is too small for that to be rounded.
    is_decided = (
        dtype == FLOAT64 and all(x.is_integral for x in given) and any(map(_is_small, exact))
    )
    if dtype.kind != "c" and (len(exact) == len(given) or is_decided):
        return number(compare_exactly(b, RELATIONS[UFUNCS[function]], *given))
    return _in_dtype(b, function, dtype, given)


def _is_small(x: Scalar) -> bool:
    return x.constant is None or abs(int(x.constant)) < 1 << 53


def _unary(b: Builder, function: Operator, case: Case, given: Sequence[Scalar]) -> Scalar:
    """Operate in the operand's own type, and only then widen: `-uint8(1)` is 255."""
    if case[0] == BOOL:
        return _in_dtype(b, function, BOOL if function is operator.invert else INT64, given)
    return cast(_in_dtype(b, function, case[0], given), _widened(case[0]))


def _absolute(b: Builder, function: Operator, case: Case, given: Sequence[Scalar]) -> Scalar:
    return _in_dtype(b, function, case[0], given)


_WORDS: tuple[Case, ...] = tuple(product((INT64, UINT64), repeat=2))
_REAL = _WORDS + pairs(*REALS)
_ANY = _REAL + pairs(*COMPLEXES)
_ORDERED = pairs(BOOL, *SIGNED, *UNSIGNED, *REALS)
_POWERS = (*_WORDS, *product(REALS, (INT32, INT64, UINT64)), *pairs(*REALS, *COMPLEXES))
_SHIFTS = tuple(product((*SIGNED, *UNSIGNED), (UINT64, INT64)))

_GROUPS: dict[tuple[Any, ...], Template] = {
    _RING: Template(_ANY, _arithmetic),
    (operator.truediv,): Template(_ANY, _true_divide),
    (operator.floordiv, operator.mod): Template(_REAL, _floor_divide),
    (divmod,): Template(pairs(INT64, UINT64, *REALS), _divmod),
    (operator.pow, pow): Template(_POWERS, _power),
    (operator.lshift, operator.rshift): Template(_SHIFTS, _shift, unsafe=False),
    (operator.and_, operator.or_, operator.xor): Template(
        pairs(BOOL) + _WORDS, _arithmetic, unsafe=False
    ),
    (operator.lt, operator.le, operator.gt, operator.ge): Template(_ORDERED, _compare),
    (operator.eq, operator.ne): Template(_ORDERED + pairs(*COMPLEXES), _compare),
    (operator.neg, operator.pos): Template(
        singles(*UNSIGNED, *SIGNED, *REALS, *COMPLEXES, BOOL), _unary
    ),
    (operator.invert,): Template(singles(BOOL, *UNSIGNED, *SIGNED), _unary, unsafe=False),
    (abs, operator.abs): Template(singles(*SIGNED, *UNSIGNED, *REALS, *COMPLEXES), _absolute),
}
TEMPLATES = {function: template for group, template in _GROUPS.items() for function in group}


def operate(function: Operator, b: Builder, /, *operands: Value) -> Value | None:
    """Return an operator's result, or None unless its operands are numbers."""
    cases, emit, unsafe = TEMPLATES[function]
    if len(given := as_numbers(operands)) != len(cases[0]):
        return None
    case = matched(b, function.__name__.rstrip("_"), cases, given, unsafe=unsafe)
    return emit(b, function, case, given)


for _function in TEMPLATES:
    RULES.replaces(_function)(partial(operate, _function))
for _in_place, _plain in IN_PLACE.items():
    if _plain in TEMPLATES:
        RULES.replaces(_in_place)(partial(operate, _plain))
