"""Where a slice starts on an axis, and how many elements it takes."""

from __future__ import annotations

from tilery.frontend import folding
from tilery.frontend.arrays.array import Axis
from tilery.frontend.builder import Builder
from tilery.frontend.folding import ONE, ZERO
from tilery.frontend.scalars import convert
from tilery.frontend.unions import each
from tilery.frontend.values import NONE, Slice, Static, Value, constant, integer
from tilery.ir.build import FALSE, TRUE
from tilery.ir.expressions import Const, Expr
from tilery.signature import MAX_EXTENT

_BEYOND = 2 * MAX_EXTENT  # further than any axis goes, but far from overflow


def _bound(b: Builder, value: Value, default: Expr | None = None) -> Expr:
    def convert_one(one: Value) -> Value:
        if one == NONE and default is not None:
            return integer(default)
        if isinstance(one, Static) and convert.is_big_int(one):
            return constant(_BEYOND if one.value > 0 else -_BEYOND)
        return integer(convert.index(b, one))

    return b.let(convert.scalar(each(b, convert_one, value)).expr)


def _clamped(index: Expr, low: Expr, high: Expr) -> Expr:
    return folding.min_(folding.max_(index, low), high)


def _forwards(b: Builder, start: Value, stop: Value, n: Expr) -> tuple[Expr, Expr]:
    """The first index and the distance. The former may lie past the end of an empty slice."""
    first = _bound(b, start, ZERO)
    if not (isinstance(first, Const) and first.value >= 0):
        first = b.let(folding.max_(folding.wrap(first, n), 0))
    last = n if stop == NONE else _bound(b, stop, Const(_BEYOND))
    if isinstance(last, Const) and stop != NONE:
        last = (
            folding.add(n, max(last.value, -_BEYOND)) if last.value < 0 else folding.min_(n, last)
        )
        if isinstance(first, Const):
            first = folding.min_(first, _BEYOND)
        else:
            last = folding.max_(last, 0)
    elif stop != NONE:
        last = _clamped(folding.wrap(last, n), ZERO, n)
    return first, n if (first, last) == (ZERO, n) else folding.max_(folding.sub(last, first), 0)


def _backwards(b: Builder, start: Value, stop: Value, n: Expr) -> tuple[Expr, Expr]:
    before, final = Const(-1), folding.sub(n, 1)

    def position(value: Value, default: int) -> Expr:
        return b.let(_clamped(folding.wrap(_bound(b, value, Const(default)), n), before, final))

    if (start, stop) == (NONE, NONE):
        return final, n
    first = final if start == NONE else position(start, _BEYOND)
    last = before if stop == NONE else position(stop, -_BEYOND)
    return first, folding.max_(folding.sub(first, last), 0)


def sliced(b: Builder, axis: Axis, cut: Slice) -> tuple[Expr, Axis]:
    """The first index, and the new axis."""
    start, stop, given = cut.items
    step = _bound(b, given, ONE)
    b.check(folding.ne(step, 0), ValueError, "slice step cannot be zero")
    step = b.let(_clamped(step, Const(-_BEYOND), Const(_BEYOND)))
    is_forwards = folding.lt(0, step)
    directions = [_forwards] * (is_forwards != FALSE)
    directions += [_backwards] * (is_forwards != TRUE)
    found = [direction(b, start, stop, axis.extent) for direction in directions]
    first, distance = (
        folding.select(is_forwards, *x) for x in zip(found[0], found[-1], strict=True)
    )
    stride = folding.select(is_forwards, step, folding.sub(0, step))
    if stride != ONE:
        distance = folding.floordiv(folding.add(distance, folding.sub(stride, 1)), stride)
    return b.let(first), axis.stepped(b.let(distance), step)
