"""Axis numbers, shapes and broadcasting."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import zip_longest

from numpy.exceptions import AxisError

from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.expr_builders import ONE, ZERO
from tilery.frontend.core.values import Scalar, Value, alternatives
from tilery.frontend.library.arrays.nests import Indices
from tilery.frontend.objects.array import Array, Order, Shape
from tilery.frontend.objects.short_axes import specialise
from tilery.frontend.objects.tuples import spread
from tilery.ir.build import TRUE
from tilery.ir.expressions import Binary, Const, Expr, Select

_DEPTH_COMPARED = 8


def axis_index(b: Builder, axis: object, rank: int) -> int:
    if type(axis) is not int:
        b.fail(TypeError, f"an axis must be an integer, not {type(axis).__name__}")
    if not -rank <= axis < rank:
        b.fail(AxisError, f"axis {axis} is out of bounds for array of dimension {rank}")
    return axis % rank


def axis_indices(b: Builder, axes: object, rank: int) -> tuple[int, ...]:
    """Return the indices of one axis, of a tuple of them, or for None of all."""
    if axes is None:
        return tuple(range(rank))
    found = tuple(axis_index(b, x, rank) for x in (axes if isinstance(axes, tuple) else (axes,)))
    if len(set(found)) < len(found):
        b.fail(ValueError, "repeated axis")
    return found


def integers(b: Builder, value: Value) -> Shape:
    """Return the integers of an argument that is one integer or a sequence of them."""
    is_one = not value.rank if isinstance(value, Array) else hasattr(value.cls, "__index__")
    is_one = is_one or isinstance(value, Scalar)
    items = (value,) if is_one else spread(b, value)
    # A few of NumPy's functions take floats, so these are not sure to fail.
    if value.cls is list and any(x.cls is float for item in items for x in alternatives(item)):
        b.refuse("a list of sizes may hold only ints", "Convert each with int(...).")
    return tuple(convert.index(b, item) for item in items)


def shape_of(b: Builder, shape: Value) -> Shape:
    extents = integers(b, shape)
    for extent in extents:
        if extent not in b.extents:
            b.check(expr_builders.le(0, extent), ValueError, "negative dimensions are not allowed")
    return extents


def order_of(b: Builder, order: str | None, rank: int, like: Array | None = None) -> Order:
    """Return what an `order=` argument means."""
    axes = tuple(range(rank))
    letter = (order or ("K" if like else "C")).upper()
    if letter not in (("C", "F", "K", "A") if like else ("C", "F")):
        b.fail(ValueError, f"the order {order!r} is not allowed here")
    if letter == "A":
        b.refuse(
            "order='A' cannot be compiled",
            "Write 'F' for an array in Fortran's order, or else 'C'.",
        )
    if letter == "K" and like and like.rank == rank:
        return like.order
    return axes[::-1] if letter == "F" else axes


def simple_order(like: Array) -> Order:
    """Return f order for an array that has it, and C order for any other."""
    axes = tuple(range(like.rank))
    return axes[::-1] if like.order == axes[::-1] else axes


def same(b: Builder, x: Expr, y: Expr, depth: int = _DEPTH_COMPARED) -> bool:
    """Return whether two integers are plainly equal, because they were worked out alike."""
    if x == y or not depth:
        return x == y
    match b.definition(x), b.definition(y):
        case Binary(op, p, q), Binary(other, r, s) if op is other:
            return same(b, p, r, depth - 1) and same(b, q, s, depth - 1)
        case Select(c, p, q), Select(d, r, s):
            return all(same(b, *pair, depth - 1) for pair in ((c, d), (p, r), (q, s)))
        case first, second:
            return first == second


def equal(b: Builder, x: Expr, y: Expr) -> Expr:
    return TRUE if same(b, x, y) else expr_builders.eq(x, y)


def spelled(shape: Sequence[Expr]) -> str:
    """Return the format of a shape in the message of a check, whose values are its extents."""
    return "({},)" if len(shape) == 1 else f"({','.join(['{}'] * len(shape))})"


def require_shape(b: Builder, shape: Shape, wanted: Shape, message: str) -> None:
    """Check that two shapes are equal. The message has a `%s` for each."""
    pairs = zip(shape, wanted, strict=False)
    holds = [expr_builders.eq(len(shape), len(wanted)), *(equal(b, x, y) for x, y in pairs)]
    for condition in holds:
        b.check(condition, ValueError, message % (spelled(shape), spelled(wanted)), *shape, *wanted)


def mismatch_of(shapes: Sequence[Shape]) -> tuple[str, list[Expr]]:
    """Return the message of a ufunc whose operands do not broadcast, and its values."""
    listed = "".join(f"{spelled(shape)} " for shape in shapes)
    message = f"operands could not be broadcast together with shapes {listed}"
    return message, [n for shape in shapes for n in shape]


def broadcast_shape(
    b: Builder, shapes: Iterable[Shape], exception: type[Exception] = ValueError
) -> Shape:
    shapes = list(shapes)
    message, values = mismatch_of(shapes)
    if exception is IndexError:
        message = message.replace("operands", "shape mismatch: indexing arrays")

    def pair(first: Shape, second: Shape) -> Shape:
        def extent(n: Expr, m: Expr) -> Expr:
            if ONE in (n, m) or same(b, n, m):
                return m if n == ONE else n
            specialise(b, n, m)
            agree = expr_builders.any_of(
                [expr_builders.eq(n, m), expr_builders.eq(n, 1), expr_builders.eq(m, 1)]
            )
            b.check(agree, exception, message, *values)
            return (
                m
                if isinstance(m, Const)
                else b.let(expr_builders.select(expr_builders.eq(n, 1), m, n))
            )

        pairs = zip_longest(reversed(first), reversed(second), fillvalue=ONE)
        return tuple(reversed([extent(n, m) for n, m in pairs]))

    return reduce(pair, shapes, ())


def require_broadcast(
    b: Builder, shape: Shape, target: Shape, operands: Sequence[Shape] = ()
) -> None:
    """Check that the shape stretches to the target, which itself stays as it is.

    The message is that of an assignment, or of a ufunc if its `operands` are given.
    """
    message = f"could not broadcast input array from shape {spelled(shape)} into shape "
    message, values = (
        mismatch_of(operands) if operands else (message + spelled(target), [*shape, *target])
    )
    b.check(expr_builders.le(len(shape), len(target)), ValueError, message, *values)
    for n, m in zip(reversed(shape), reversed(target), strict=False):
        if not same(b, n, m):
            specialise(b, n)
        b.check(
            expr_builders.or_(equal(b, n, m), expr_builders.eq(n, 1)),
            ValueError,
            message,
            *values,
        )


def stretched(b: Builder, shape: Shape, target: Shape) -> Callable[[Indices], Indices]:
    """Return a map from indices within the target to those within a shape that broadcasts to it."""
    skipped = len(target) - len(shape)
    pairs = zip(shape, target[skipped:], strict=True)
    repeats = [None if same(b, n, m) else b.let(expr_builders.eq(n, 1)) for n, m in pairs]

    def indices(at: Indices) -> Indices:
        pairs = zip(repeats, at[skipped:], strict=True)
        return [
            i if repeat is None else expr_builders.select(repeat, ZERO, i) for repeat, i in pairs
        ]

    return indices


def reader(b: Builder, operand: Value, target: Shape) -> Callable[[Indices], Value]:
    """Return a function that reads the elements of an array or a number, once it is broadcast."""
    if not isinstance(operand, Array):
        return lambda at: operand
    within = stretched(b, operand.shape, target)
    return lambda at: operand.load(b, within(at))
