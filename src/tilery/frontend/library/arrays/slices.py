"""Where a slice starts on an axis, and how many elements it takes."""

from __future__ import annotations

from dataclasses import replace

from tilery.abi.models.arrays import MAX_EXTENT
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.expr_builders import ONE, ZERO
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import NONE, Scalar, Slice, Static, Value, constant, integer
from tilery.frontend.objects.array import Axis
from tilery.ir.build import FALSE, TRUE
from tilery.ir.expressions import Binary, Const, Expr, Op
from tilery.ir.types import INDEX

_BEYOND = 2 * MAX_EXTENT  # This is further than any axis goes, but far from overflow.


def _bound(b: Builder, value: Value, default: Expr | None = None) -> Expr:
    def convert_one(one: Value) -> Value:
        if one == NONE and default is not None:
            return integer(default)
        if isinstance(one, Static) and convert.is_big_int(one):
            return constant(_BEYOND if one.value > 0 else -_BEYOND)
        return integer(convert.index(b, one))

    return b.let(convert.scalar(each(b, convert_one, value)).expr)


def _clamped(index: Expr, low: Expr, high: Expr) -> Expr:
    return expr_builders.min_(expr_builders.max_(index, low), high)


def _forwards(b: Builder, start: Value, stop: Value, n: Expr) -> tuple[Expr, Expr]:
    """Return the first index and the distance. The index may lie past the end of an empty slice."""
    first = _bound(b, start, ZERO)
    if not (isinstance(first, Const) and first.value >= 0):
        first = b.let(expr_builders.max_(expr_builders.wrap(first, n), 0))
    last = n if stop == NONE else _bound(b, stop, Const(_BEYOND))
    if isinstance(last, Const) and stop != NONE:
        last = (
            expr_builders.add(n, max(last.value, -_BEYOND))
            if last.value < 0
            else expr_builders.min_(n, last)
        )
        if isinstance(first, Const):
            first = expr_builders.min_(first, _BEYOND)
        else:
            last = expr_builders.max_(last, 0)
    elif stop != NONE:
        last = _clamped(expr_builders.wrap(last, n), ZERO, n)
    return first, n if (first, last) == (ZERO, n) else expr_builders.max_(
        expr_builders.sub(last, first), 0
    )


def _backwards(b: Builder, start: Value, stop: Value, n: Expr) -> tuple[Expr, Expr]:
    before, final = Const(-1), expr_builders.sub(n, 1)

    def position(value: Value, default: int) -> Expr:
        return b.let(
            _clamped(expr_builders.wrap(_bound(b, value, Const(default)), n), before, final)
        )

    if (start, stop) == (NONE, NONE):
        return final, n
    first = final if start == NONE else position(start, _BEYOND)
    last = before if stop == NONE else position(stop, -_BEYOND)
    return first, expr_builders.max_(expr_builders.sub(first, last), 0)


def sliced(b: Builder, axis: Axis, cut: Slice) -> tuple[Expr, Axis]:
    """Return the first index, and the new axis."""
    start, stop, given = cut.items
    step = _bound(b, given, ONE)
    b.check(expr_builders.ne(step, 0), ValueError, "slice step cannot be zero")
    step = b.let(_clamped(step, Const(-_BEYOND), Const(_BEYOND)))
    is_forwards = expr_builders.lt(0, step)
    directions = [_forwards] * (is_forwards != FALSE)
    directions += [_backwards] * (is_forwards != TRUE)
    found = [direction(b, start, stop, axis.extent) for direction in directions]
    first, distance = (
        expr_builders.select(is_forwards, *x) for x in zip(found[0], found[-1], strict=True)
    )
    stride = expr_builders.select(is_forwards, step, expr_builders.sub(0, step))
    if stride != ONE:
        distance = expr_builders.floordiv(
            expr_builders.add(distance, expr_builders.sub(stride, 1)), stride
        )
    if step == ONE and _are_adjacent(b, start, stop):
        # The minimum changes nothing, but tells the arrays that are made in this shape.
        distance, axis = expr_builders.min_(distance, 1), replace(axis, is_single=True)
    return b.let(first), axis.stepped(b.let(distance), step)


def _are_adjacent(b: Builder, start: Value, stop: Value) -> bool:
    """Return whether the bounds are like those of `:1`, `-1:`, `i : i + 1` or `i - 1 : i`."""
    if stop == NONE:
        return start == constant(-1)
    start = constant(0) if start == NONE else start
    if not (isinstance(start, Scalar) and isinstance(stop, Scalar) and start.type == INDEX):
        return False
    (low, below), (high, above) = (_with_offset(b, x.expr) for x in (start, stop))
    return low == high and above == below + 1


def _with_offset(b: Builder, bound: Expr) -> tuple[Expr, int]:
    """Return a bound as the sum of an expression and a constant."""
    match b.definition(bound):
        case Const(value):
            return ZERO, int(value)
        case Binary(Op.ADD | Op.SUB as op, rest, Const(value)):
            return rest, int(value) if op is Op.ADD else -int(value)
    return bound, 0
