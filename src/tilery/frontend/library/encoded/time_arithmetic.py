"""Ufuncs and operators on times. NumPy chooses their units, and a rule gives each element."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tilery.abi.layouts import is_time
from tilery.frontend.core import convert
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.expr_builders import (
    add,
    and_,
    any_of,
    cast,
    eq,
    floordiv,
    le,
    lt,
    max_,
    min_,
    mod,
    mul,
    ne,
    not_,
    or_,
    select,
    sub,
)
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import NONE, Scalar, Tuple, Value, boolean, constant
from tilery.frontend.library.arrays.assignment import require_writeable
from tilery.frontend.library.arrays.conversion import is_sequence
from tilery.frontend.library.arrays.elementwise import map_elements
from tilery.frontend.library.encoded.dispatch import for_times, refuse, rule_out_none, tried
from tilery.frontend.library.encoded.time_conversion import new_times
from tilery.frontend.library.encoded.time_units import check_range, is_nat, rescaled
from tilery.frontend.library.numpy_traits import TIME_SUMS_WRAP
from tilery.frontend.library.scalars.operators import IN_PLACE, UFUNCS
from tilery.frontend.objects.array import Array, DType
from tilery.frontend.objects.encoded import Encoded
from tilery.frontend.objects.structured import as_item
from tilery.frontend.objects.times import NAT, TICKS, Time, TimeArray, as_time
from tilery.ir import build
from tilery.ir.expressions import Binary, Expr, Op
from tilery.ir.types import FLOAT64, INT64

Rule = Callable[..., Expr]  # It takes the builder, whether a time is NaT, and the operands.


def _sum(op: Callable[..., Expr], fits: Op, b: Builder, missing: Expr, x: Expr, y: Expr) -> Expr:
    if not TIME_SUMS_WRAP:
        check_range(b, or_(missing, and_(Binary(fits, x, y), not_(is_nat(op(x, y))))))
    return select(missing, NAT, op(x, y))


def _truncated(b: Builder, missing: Expr, x: Expr) -> Expr:
    x = b.let(x)
    missing = b.let(or_(missing, not_(convert.is_finite(x))))
    x = b.let(select(missing, 0.0, x))
    check_range(b, build.lt(build.abs_(x), 2.0**63))
    return select(missing, NAT, cast(x, INT64))


def _product(b: Builder, missing: Expr, x: Expr, y: Expr) -> Expr:
    if FLOAT64 in (x.type, y.type):
        return _truncated(b, missing, build.mul(cast(x, FLOAT64), cast(y, FLOAT64)))
    check_range(b, or_(missing, and_(Binary(Op.MUL_FITS, x, y), not_(is_nat(mul(x, y))))))
    return select(missing, NAT, mul(x, y))


def _share(b: Builder, missing: Expr, x: Expr, y: Expr) -> Expr:
    """Divide a span by a number. Both of NumPy's divisions round this toward zero."""
    if y.type == FLOAT64:
        return _truncated(b, missing, Binary(Op.DIV, cast(x, FLOAT64), y))
    rounded_down = and_(ne(mod(x, y), 0), ne(lt(x, 0), lt(y, 0)))
    return select(or_(missing, eq(y, 0)), NAT, add(floordiv(x, y), cast(rounded_down, INT64)))


def _ratio(b: Builder, missing: Expr, x: Expr, y: Expr) -> Expr:
    return select(missing, math.nan, Binary(Op.DIV, cast(x, FLOAT64), cast(y, FLOAT64)))


def _unless_missing(choose: Callable[..., Expr]) -> Rule:
    return lambda b, missing, x, y: select(is_nat(x), y, select(is_nat(y), x, choose(x, y)))


_RULES: dict[np.ufunc, Rule] = {
    np.add: partial(_sum, add, Op.ADD_FITS),
    np.subtract: partial(_sum, sub, Op.SUB_FITS),
    np.multiply: _product,
    np.divide: _ratio,
    np.floor_divide: lambda b, missing, x, y: select(missing, 0, floordiv(x, y)),
    np.remainder: lambda b, missing, x, y: select(or_(missing, eq(y, 0)), NAT, mod(x, y)),
    np.negative: lambda b, missing, x: sub(0, x),  # NaT wraps around to itself.
    np.positive: lambda b, missing, x: x,
    np.absolute: lambda b, missing, x: select(lt(x, 0), sub(0, x), x),
    np.minimum: lambda b, missing, x, y: min_(x, y),
    np.maximum: lambda b, missing, x, y: select(missing, NAT, max_(x, y)),
    np.fmin: _unless_missing(min_),
    np.fmax: _unless_missing(max_),
    np.equal: lambda b, missing, x, y: and_(not_(missing), eq(x, y)),
    np.not_equal: lambda b, missing, x, y: or_(missing, ne(x, y)),
    np.less: lambda b, missing, x, y: and_(not_(missing), lt(x, y)),
    np.less_equal: lambda b, missing, x, y: and_(not_(missing), le(x, y)),
    np.greater: lambda b, missing, x, y: and_(not_(missing), lt(y, x)),
    np.greater_equal: lambda b, missing, x, y: and_(not_(missing), le(y, x)),
    np.isnat: lambda b, missing, x: missing,
    np.isnan: lambda b, missing, x: missing,
    np.isfinite: lambda b, missing, x: not_(missing),
}
_DIVISIONS = (np.divide, np.floor_divide, np.remainder)


def _operand(b: Builder, value: Value) -> Value:
    if not is_sequence(value):
        return convert.plain(value)
    return call(b, np.array, value)


def _sample(value: Any) -> Any:
    if isinstance(value, Scalar):
        return value.cls(1)
    return np.ones(1, TICKS).view(value.dtype) if is_time(value.dtype) else np.ones(1, value.dtype)


def _loop(ufunc: np.ufunc, operands: Sequence[Any]) -> tuple[DType, ...]:
    return ufunc.resolve_dtypes((*(x.dtype for x in operands), None))


@for_times(*_RULES)
def apply_to_times(b: Builder, ufunc: Any, /, *given: Value, out: Value = NONE) -> Value:
    if NONE in given and all(isinstance(x, Time) or x == NONE for x in given):
        tried(b, ufunc, *(None if x == NONE else _sample(x) for x in given))
    rule_out_none(b, *given)
    operands: list[Any] = [_operand(b, x) for x in given]
    are_known = all(isinstance(x, Time | TimeArray | Scalar | Array) for x in operands)
    if len(given) != ufunc.nin or not are_known:
        refuse(b, ufunc, *given)
    target: Any = None if out == NONE else out
    if not isinstance(target, TimeArray | Array | None):
        refuse(b, ufunc, *given, out)
    tried(b, ufunc, *map(_sample, operands), out=target and _sample(target))
    *inputs, output = _loop(ufunc, operands)
    if not any(map(is_time, inputs)) or (target and is_time(output) != is_time(target.dtype)):
        refuse(b, ufunc, *given, out)
    rule = _share if ufunc in _DIVISIONS and not is_time(inputs[1]) else _RULES[ufunc]

    def converted(x: Any, number: Scalar, dtype: DType) -> Scalar:
        if is_time(x.dtype):
            return Scalar.numpy(rescaled(b, number.expr, x.dtype, dtype))
        return b.share(convert.cast(number, TICKS if is_time(dtype) else dtype))

    raws: list[Any] = [x.raw if isinstance(x, Encoded) else x for x in operands]
    triples = list(zip(operands, raws, inputs, strict=True))
    raws = [raw if isinstance(raw, Array) else converted(x, raw, to) for x, raw, to in triples]

    def element(*numbers: Scalar) -> Scalar:
        parts = [
            (converted(x, number, to) if isinstance(raw, Array) else number).expr
            for (x, raw, to), number in zip(triples, numbers, strict=True)
        ]
        times = (part for part, dtype in zip(parts, inputs, strict=True) if is_time(dtype))
        missing = b.let(any_of(map(is_nat, times)))
        if b.mode.handled_errors and ufunc in (*_DIVISIONS, np.multiply):
            is_whole = FLOAT64 not in (part.type for part in parts)
            b.check_float_error(and_(not_(missing), ne(parts[1], 0)) if is_whole else build.FALSE)
        found = b.let(rule(b, missing, *parts))
        if target and is_time(output):
            found = rescaled(b, found, output, target.dtype)
        return Scalar.numpy(found)

    if target:
        raw_target = target.raw if isinstance(target, TimeArray) else target
        require_writeable(b, raw_target)
        map_elements(b, element, raws, [raw_target])
        return out
    if not any(isinstance(raw, Array) for raw in raws):
        found = element(*raws)
        return as_time(output, found) if is_time(output) else found
    mark = b.mark()
    (array,) = map_elements(b, element, raws, [TICKS if is_time(output) else output])
    if is_time(output):
        return each(b, partial(as_item, b), new_times(b, output, array, mark))
    return as_item(b, array)


def operate_on_times(function: Any, b: Builder, *operands: Value) -> Value:
    if function in (operator.eq, operator.ne):
        if NONE in operands and any(isinstance(x, Time) for x in operands):
            return constant(function is operator.ne)
        dtypes = [getattr(x, "dtype", TICKS) for x in operands]
        are_spans = all(np.can_cast(dtype, TICKS) or dtype.kind == "m" for dtype in dtypes)
        if not are_spans and dtypes[0].kind != dtypes[1].kind:
            # The operator has an answer where the ufunc has none.
            if all(isinstance(x, Time | Scalar) for x in operands):
                return constant(np.bool_(function is operator.ne))
            refuse(b, function, *operands)
    if UFUNCS[function] not in _RULES:
        refuse(b, function, *operands)
    return apply_to_times(b, UFUNCS[function], *operands)


def _update(plain: Any, b: Builder, x: Value, y: Value, /) -> Value:
    if isinstance(x, Array | TimeArray) and UFUNCS.get(plain) in _RULES:
        return apply_to_times(b, UFUNCS[plain], x, y, out=x)
    if issubclass(x.cls, np.ndarray):
        refuse(b, plain, x, y)
    return call(b, plain, x, y)


def _is_arithmetic(b: Builder, operands: tuple[Value, ...]) -> bool:
    """Return whether there is a time, and the first operand does not just format or hold it."""
    has_time = any(isinstance(x, Time | TimeArray) for x in operands)
    return has_time and operands[0].cls not in (str, list)


for _function in UFUNCS:
    for _cls in (Time, TimeArray):
        implements(_function, on=_cls, when=_is_arithmetic)(partial(operate_on_times, _function))
for _in_place, _plain in IN_PLACE.items():
    for _cls in (Time, TimeArray):
        implements(_in_place, on=_cls, when=_is_arithmetic)(partial(_update, _plain))


@for_times(np.divmod)
def _divmod(b: Builder, function: Any, x: Value, y: Value, /) -> Value:
    remainder = apply_to_times(b, np.remainder, x, y)
    return Tuple((apply_to_times(b, np.floor_divide, x, y), remainder))


@implements(operator.truth, on=Time)
def _truth(b: Builder, time: Time, /) -> Value:
    return boolean(convert.truth(b, time.raw))


@implements(int, on=Time)
def _int(b: Builder, time: Time, /) -> Value:
    """Convert a time that is too fine for Python's `datetime` objects, or a span of months."""
    if not isinstance(_sample(time).item(), int):
        refuse(b, int, time)
    b.check(not_(is_nat(time.raw.expr)), TypeError, "NaT cannot be converted to an int")
    return call(b, int, time.raw)
