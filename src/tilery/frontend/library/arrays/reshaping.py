"""`reshape`, `ravel` and `view`, which share memory just when NumPy's do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, pairwise

import numpy as np

from tilery.errors import UnsupportedValueError
from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import MAX_TYPES, Path, branch
from tilery.frontend.core.expr_builders import ONE
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import Tuple, Value, boolean
from tilery.frontend.library.arrays.definitions import Sizes, Viewed, native
from tilery.frontend.library.arrays.nests import fill
from tilery.frontend.library.arrays.shapes import equal, integers, order_of, same, spelled
from tilery.frontend.objects.array import (
    NEW_AXIS,
    Array,
    DType,
    Order,
    Shape,
    allocate,
    bind,
    dense_strides,
    product,
)
from tilery.frontend.objects.identity import NewView
from tilery.frontend.objects.short_axes import is_short
from tilery.ir.build import FALSE, TRUE
from tilery.ir.expressions import Binary, Const, Expr, Op

_MAX_ORDERS = MAX_TYPES - 1  # Each order of a view is a type of its own, and C's is one more.


def _c_order(shape: Shape) -> Order:
    return tuple(range(len(shape)))


def is_contiguous(b: Builder, a: Array, order: Order) -> Expr:
    """Return the condition for NumPy's flag.

    The strides of empty arrays and short axes do not matter.
    """
    dense = dense_strides(b, Const(a.dtype.itemsize), a.shape, order)
    triples = zip(a.shape, a.strides, dense, strict=True)
    fits = (
        expr_builders.or_(equal(b, own, wanted), expr_builders.eq(n, 1))
        for n, own, wanted in triples
    )
    return b.let(expr_builders.or_(expr_builders.all_of(fits), expr_builders.eq(a.size, 0)))


def rebound(b: Builder, a: Array, shape: Shape, strides: list[Expr], order: Order) -> Array:
    """Return a view of the same first element, with any shape and strides."""
    view = bind(b, a.buffer.name, a.dtype, a.owner, a.address, shape, strides, order, a.writeable)
    return b.share(
        replace(view, identity=NewView(), is_memmap=a.is_memmap, may_repeat=a.may_repeat)
    )


def as_dense(b: Builder, a: Array, shape: Shape, order: Order) -> Array:
    """Return the memory of a contiguous array, in any shape of its size."""
    return rebound(b, a, shape, dense_strides(b, Const(a.dtype.itemsize), shape, order), order)


def flat_copy(b: Builder, a: Array) -> Array:
    """Return a copy of the elements in C order."""
    flat = allocate(b, a.dtype, [a.size])
    steps = dense_strides(b, ONE, a.shape, _c_order(a.shape))
    axes = [flat.axes[0].stepped(n, step) for n, step in zip(a.shape, steps, strict=True)]
    fill(b, flat.view(axes), lambda at: a.load(b, at))
    return flat.of_class(a)


def flat_view(b: Builder, a: Array) -> Array:
    """Return the elements in C order, only to be read.

    It is a copy unless a view is plain to see.
    """
    long = [axis for axis in a.axes if axis.extent != ONE]
    return a.view(long or [NEW_AXIS]) if len(long) < 2 else flat_copy(b, a)


@native(np.isfortran)
def _isfortran(b: Builder, a: Array) -> Value:
    in_c, in_f = (is_contiguous(b, a, _c_order(a.shape)[::step]) for step in (1, -1))
    return boolean(expr_builders.and_(in_f, expr_builders.not_(in_c)))


def _resolved(b: Builder, a: Array, wanted: Shape) -> Shape:
    """Return the shape, with the length that was left open worked out."""
    message = f"cannot reshape array of size {{}} into shape {spelled(wanted)}"
    size = b.let(a.size)
    is_open = [FALSE if n in b.extents else b.let(expr_builders.lt(n, 0)) for n in wanted]
    given: Expr = ONE
    opened: Expr = FALSE
    for n, unknown in zip(wanted, is_open, strict=True):
        b.check(
            expr_builders.not_(expr_builders.and_(opened, unknown)),
            ValueError,
            message,
            size,
            *wanted,
        )
        factor = expr_builders.select(unknown, 1, n)
        if ONE not in (given, factor):
            b.check(Binary(Op.MUL_FITS, given, factor), ValueError, message, size, *wanted)
        given, opened = b.let(expr_builders.mul(given, factor)), expr_builders.or_(opened, unknown)
    divides = expr_builders.and_(
        expr_builders.ne(given, 0), expr_builders.eq(expr_builders.mod(size, given), 0)
    )
    fits = expr_builders.select(opened, TRUE if given == ONE else divides, equal(b, given, size))
    b.check(fits, ValueError, message, size, *wanted)
    rest = expr_builders.floordiv(size, given)
    return tuple(
        b.let(expr_builders.select(x, rest, n)) for n, x in zip(wanted, is_open, strict=True)
    )


def _by_index_map(b: Builder, a: Array, shape: Shape) -> Array | None:
    """Return a view if axes of length 1 come or go, or an axis is cut into rows of fixed length."""
    old = [axis for axis in a.axes if axis.extent != ONE]
    new = [n for n in shape if n != ONE]
    if len(old) == 1 and all(isinstance(n, Const) for n in new[1:]):
        steps = dense_strides(b, ONE, shape, _c_order(shape))
        parts = (old[0].stepped(n, step) for n, step in zip(shape, steps, strict=True))
        return a.view(replace(x, depth=k) if x.moves else x for k, x in enumerate(parts))
    if len(old) == len(new) and all(same(b, x.extent, n) for x, n in zip(old, new, strict=True)):
        return a.view([NEW_AXIS if n == ONE else old.pop(0) for n in shape])
    return None


def _restrided(b: Builder, a: Array, shape: Shape) -> tuple[Expr, list[Expr]]:
    """Return whether the elements, in C order, can take this shape where they lie; and the strides
    then.

    They can if each gap between the old axes falls between two of the new.
    """
    old_blocks = dense_strides(b, ONE, a.shape, _c_order(a.shape))
    new_blocks = dense_strides(b, ONE, shape, _c_order(shape))
    strides = dense_strides(b, Const(a.dtype.itemsize), shape, _c_order(shape))
    possible: Expr = TRUE
    seamless: Expr = (
        expr_builders.ZERO
    )  # This is the stride that would go on from the inner axes without a gap.
    for n, stride, block in reversed(list(zip(a.shape, a.strides, old_blocks, strict=True))):
        short = is_short(b, n)
        is_between = b.let(expr_builders.any_of(expr_builders.eq(block, new) for new in new_blocks))
        is_fine = expr_builders.any_of([short, expr_builders.eq(stride, seamless), is_between])
        possible = expr_builders.and_(possible, is_fine)
        seamless = b.let(expr_builders.select(short, seamless, expr_builders.mul(stride, n)))
        for j, new in enumerate(new_blocks):
            reaches = expr_builders.all_of(
                [expr_builders.not_(short), is_between, expr_builders.le(block, new)]
            )
            own = expr_builders.mul(stride, expr_builders.floordiv(new, block))
            strides[j] = b.let(expr_builders.select(reaches, own, strides[j]))
    return b.let(expr_builders.or_(possible, expr_builders.eq(a.size, 0))), strides


def _orders_of_views(b: Builder, a: Array, shape: Shape) -> list[tuple[Order, Expr]]:
    """Return each order but C's that a view of this shape may have, with the test that it does.

    Neighbouring axes that are neighbours in memory too form a run. A view cuts up each run.
    """
    old, new = ([i for i, n in enumerate(x) if n != ONE] for x in (a.shape, shape))
    depth = {axis: k for k, axis in enumerate(axis for axis in a.order if axis in old)}
    ends = [i for i, j in pairwise(old) if depth[j] != depth[i] + 1]
    if not ends or not all(a.axes[i].moves for i in old):
        return []
    runs = sorted(range(len(ends) + 1), key=lambda k: depth[[*ends, old[-1]][k]])
    found = []
    for cuts in combinations(new[:-1], len(ends)):
        bounds, pairs = [0, *(j + 1 for j in cuts), len(shape)], zip(ends, cuts, strict=True)
        fits = (equal(b, product(a.shape[i + 1 :]), product(shape[j + 1 :])) for i, j in pairs)
        order = tuple(axis for k in runs for axis in range(bounds[k], bounds[k + 1]))
        found.append((order, b.let(expr_builders.all_of(fits))))
    return [(order, holds) for order, holds in found if holds != FALSE]


def reshaped(b: Builder, a: Array, wanted: Shape, if_copied: Path | None = None) -> Value:
    """Return a view if the strides allow one. Otherwise return a copy, or follow the path."""
    shape = _resolved(b, a, wanted)
    order = _c_order(shape)
    if found := _by_index_map(b, a, shape):
        return found
    if a.rank == 1:
        return rebound(b, a, shape, dense_strides(b, a.strides[0], shape, order), order)
    if is_contiguous(b, a, _c_order(a.shape)) == TRUE:
        return as_dense(b, a, shape, order)
    possible, strides = _restrided(b, a, shape)
    possible_orders = _orders_of_views(b, a, shape)

    def view_in(orders: Sequence[tuple[Order, Expr]]) -> Value:
        if not orders:
            message = "reshape() gives a view whose axes are in a rare order; reshape a copy"
            for _, is_rare in possible_orders[_MAX_ORDERS:]:
                b.check(expr_builders.not_(is_rare), UnsupportedValueError, message)
            return rebound(b, a, shape, strides, order)
        (own, holds), *rest = orders
        first = partial(rebound, b, a, shape, strides, own)
        return branch(b, holds, first, partial(view_in, rest))

    view = partial(view_in, possible_orders[:_MAX_ORDERS])
    return branch(
        b, possible, view, if_copied or (lambda: as_dense(b, flat_copy(b, a), shape, order))
    )


@native(np.reshape)
def _reshape(
    b: Builder, a: Viewed, /, shape: Sizes, order: str | None = "C", *, copy: bool | None = None
) -> Value:
    def in_c_order(source: Array, wanted: Shape) -> Value:
        if copy:
            return reshaped(b, flat_copy(b, source), wanted)
        failure = partial(b.fail, ValueError, "Unable to avoid creating a copy while reshaping.")
        return reshaped(b, source, wanted, None if copy is None else failure)

    if order_of(b, order, 2) == (0, 1):
        return in_c_order(a, integers(b, shape))
    found = in_c_order(a.view(reversed(a.axes)), integers(b, shape)[::-1])
    return each(b, lambda array: array.view(reversed(array.axes)), found)


@native("reshape")
def _reshape_method(
    b: Builder, a: Viewed, /, *shape: Sizes, order: str | None = "C", copy: bool | None = None
) -> Value:
    return _reshape(b, a, shape[0] if len(shape) == 1 else Tuple(shape), order, copy=copy)


@native(np.ravel, "ravel")
def _ravel(b: Builder, a: Array, order: str | None = "C") -> Value:
    a = a.transposed(order_of(b, order or "C", a.rank, a))
    is_dense = is_contiguous(b, a, _c_order(a.shape))
    if is_dense == TRUE and (found := _by_index_map(b, a, (b.let(a.size),))):
        return found
    return branch(b, is_dense, lambda: as_dense(b, a, (a.size,), (0,)), lambda: flat_copy(b, a))


@native("flatten")
def _flatten(b: Builder, a: Array, /, order: str | None = "C") -> Value:
    return flat_copy(b, a.transposed(order_of(b, order or "C", a.rank, a)))


@native("view")
def view_as(b: Builder, a: Array, /, dtype: DType | None = None) -> Array:
    if dtype is None or dtype == a.dtype:
        return a.view(a.axes)
    shape, strides, size = list(a.shape), list(a.strides), a.dtype.itemsize
    if dtype.itemsize != size:
        if not a.rank:
            b.fail(ValueError, "a 0-d array can only be viewed as a dtype of the same size")
        spans = (
            expr_builders.eq(strides[-1], size),
            expr_builders.eq(shape[-1], 1),
            expr_builders.eq(a.size, 0),
        )
        b.check(expr_builders.any_of(spans), ValueError, "the last axis must be contiguous")
        length = expr_builders.mul(shape[-1], size)
        is_whole = expr_builders.eq(expr_builders.mod(length, dtype.itemsize), 0)
        b.check(is_whole, ValueError, f"the last axis does not hold a whole number of {dtype}")
        shape[-1], strides[-1] = (
            expr_builders.floordiv(length, dtype.itemsize),
            Const(dtype.itemsize),
        )
    return rebound(b, replace(a, dtype=dtype), tuple(shape), strides, a.order)
