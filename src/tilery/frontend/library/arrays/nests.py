"""The loop nests that whole-array operations are made of."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from tilery.frontend.core import convert
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.expr_builders import ONE, ZERO
from tilery.frontend.core.values import Scalar, Value
from tilery.frontend.objects.array import Array, Axis, DType, Order, allocate
from tilery.ir.expressions import Expr

Indices = Sequence[Expr]
Element = Callable[[Indices], Scalar]


@contextmanager
def nest(
    b: Builder, shape: Sequence[Expr], order: Order | None = None, *, is_brief: bool = False
) -> Iterator[list[Expr]]:
    """Emit loops over the axes of `order`, by default all in C order. Other indices are 0."""
    indices: list[Expr] = [ZERO] * len(shape)
    with ExitStack() as loops:
        for axis in range(len(shape)) if order is None else order:
            if shape[axis] != ONE:
                loop = b.loop(shape[axis], name=f"i{axis}", is_brief=is_brief)
                indices[axis] = loops.enter_context(loop)
        yield indices


def fill(b: Builder, array: Array, element: Element) -> Array:
    with nest(b, array.shape, array.order) as indices:
        array.store(b, indices, convert.cast(element(indices), array.dtype))
    return array


def tabulate(
    b: Builder, dtype: DType, shape: Sequence[Expr], element: Element, order: Order | None = None
) -> Array:
    """Return a new array, of the element that each set of indices gives."""
    return fill(b, allocate(b, dtype, shape, order), element)


def copy(b: Builder, array: Array, dtype: DType | None = None, order: Order | None = None) -> Array:
    """Return a copy, by default of the same dtype and in the same order."""
    dtype = array.dtype if dtype is None else dtype
    return tabulate(b, dtype, array.shape, lambda at: array.load(b, at), order or array.order)


def result(
    b: Builder, dtype: DType, shape: Sequence[Expr], element: Element, order: Order | None = None
) -> Value:
    """Do as `tabulate`, but return a scalar if there are no axes, as most functions do."""
    return tabulate(b, dtype, shape, element, order) if shape else convert.cast(element(()), dtype)


def unwrapped(b: Builder, array: Array) -> Value:
    return array if array.rank else array.load(b, ())


def common_order(rank: int, operands: Iterable[Sequence[Axis]]) -> Order:
    """Return the order of a ufunc's result: the operands' own if they agree, or else C order.

    An operand's axes are the last of the result's.
    """
    depths = [
        {
            i: x.depth
            for i, x in enumerate(axes, rank - len(axes))
            if x.moves and x.extent != ONE and not x.is_single
        }
        for axes in operands
    ]
    order: list[int] = []
    for axis in reversed(range(rank)):
        place = 0
        for position, other in enumerate(order):
            votes = [depth[axis] > depth[other] for depth in depths if {axis, other} <= set(depth)]
            if not all(votes):
                break
            place = position + 1 if votes else place
        order.insert(place, axis)
    return tuple(order)
