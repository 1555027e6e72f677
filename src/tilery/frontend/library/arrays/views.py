"""Functions that only rearrange an array's axes."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tilery.abi.models.arrays import MAX_EXTENT
from tilery.errors import UnsupportedValueError
from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import branch
from tilery.frontend.core.expr_builders import ONE, ZERO
from tilery.frontend.core.registry import attribute, call
from tilery.frontend.core.values import Scalar, Tuple, Value, extent
from tilery.frontend.library.arrays.definitions import Axes, Ints, Sizes, Viewed, native
from tilery.frontend.library.arrays.nests import unwrapped
from tilery.frontend.library.arrays.shapes import (
    axis_index,
    axis_indices,
    broadcast_shape,
    equal,
    integers,
    require_broadcast,
    same,
    shape_of,
)
from tilery.frontend.objects.array import NEW_AXIS, Array, Axis
from tilery.frontend.objects.short_axes import is_short
from tilery.ir import build
from tilery.ir.expressions import Const, Expr
from tilery.ir.types import FLOAT64


def with_rank(a: Array, rank: int) -> Array:
    """Return the array, or a view with as many new leading axes as this rank takes."""
    return a.view([*[NEW_AXIS] * (rank - a.rank), *a.axes]) if a.rank < rank else a


def part(a: Array, axis: int, start: Expr, length: Expr) -> Array:
    """Return a run along one axis, which lies within it."""
    axes = [x.stepped(length, ONE) if i == axis else x for i, x in enumerate(a.axes)]
    return a.view(axes, [start if i == axis else ZERO for i in range(a.rank)])


@native(np.transpose)
def _transpose(b: Builder, a: Viewed, axes: Ints = None) -> Array:
    if axes is None:
        return a.view(reversed(a.axes))
    if len(axes if isinstance(axes, tuple) else [axes]) != a.rank:
        b.fail(ValueError, "axes don't match array")
    return a.transposed(axis_indices(b, axes, a.rank))


@native("transpose")
def _transpose_method(b: Builder, a: Viewed, /, *axes: Ints) -> Array:
    return _transpose(b, a, axes[0] if len(axes) == 1 else axes or None)


@native(np.swapaxes, "swapaxes")
def _swapaxes(b: Builder, a: Array, axis1: int, axis2: int) -> Array:
    i, j = (axis_index(b, axis, a.rank) for axis in (axis1, axis2))
    return a.transposed({i: j, j: i}.get(axis, axis) for axis in range(a.rank))


@native(np.matrix_transpose)
def _matrix_transpose(b: Builder, x: Array, /) -> Array:
    if x.rank < 2:
        b.fail(ValueError, "matrix transpose with ndim < 2 is undefined")
    return _swapaxes(b, x, -1, -2)


attribute(Array, "T")(_transpose)
attribute(Scalar, "T")(lambda b, number: number)
attribute(Array, "mT")(_matrix_transpose)


@native(np.moveaxis)
def _moveaxis(b: Builder, a: Viewed, source: Ints, destination: Ints) -> Array:
    old, new = (axis_indices(b, axes, a.rank) for axes in (source, destination))
    if len(old) != len(new):
        b.fail(ValueError, "`source` and `destination` must have the same number of elements")
    moved, rest = dict(zip(new, old, strict=True)), (i for i in range(a.rank) if i not in old)
    return a.transposed([moved[i] if i in moved else next(rest) for i in range(a.rank)])


@native(np.rollaxis)
def _rollaxis(b: Builder, a: Array, axis: int, start: int = 0) -> Array:
    old = axis_index(b, axis, a.rank)
    new = a.rank if start == a.rank else axis_index(b, start, a.rank)
    return _moveaxis(b, a, old, new - (old < new))


@native(np.unstack)
def _unstack(b: Builder, x: Array, /, *, axis: int = 0) -> Value:
    if not x.rank:
        b.fail(ValueError, "Input array must be at least 1-d.")
    return call(b, tuple, _moveaxis(b, x, axis, 0))


@native(np.expand_dims)
def _expand_dims(b: Builder, a: Array, axis: Ints) -> Array:
    rank = a.rank + (len(axis) if isinstance(axis, tuple) else 1)
    new, old = axis_indices(b, axis if isinstance(axis, tuple) else (axis,), rank), iter(a.axes)
    return a.view([NEW_AXIS if i in new else next(old) for i in range(rank)])


@native(np.squeeze, "squeeze")
def _squeeze(b: Builder, a: Viewed, axis: Axes = None) -> Value:
    if axis is not None:
        dropped = () if not a.rank and axis in (0, -1) else axis_indices(b, axis, a.rank)
        are_short = expr_builders.all_of(expr_builders.eq(a.shape[i], 1) for i in dropped)
        b.check(are_short, ValueError, "cannot squeeze out an axis whose size is not one")
        return a.view(x for i, x in enumerate(a.axes) if i not in dropped) if dropped else a

    def decided(kept: tuple[Axis, ...], rest: tuple[Axis, ...]) -> Value:
        if not rest:
            return b.share(a.view(kept)) if len(kept) < a.rank else a
        paths = (partial(decided, axes, rest[1:]) for axes in (kept, (*kept, rest[0])))
        return branch(b, is_short(b, rest[0].extent), *paths)

    return decided((), a.axes)


def at_least(rank: int, a: Array) -> Array:
    if rank == 3 and a.rank < 3:
        return a.view([*with_rank(a, 2).axes, NEW_AXIS])
    return with_rank(a, rank)


def _at_least(rank: int, b: Builder, *arys: Array) -> Value:
    raised = tuple(at_least(rank, a) for a in arys)
    return raised[0] if len(raised) == 1 else Tuple(raised)


for _rank, _function in enumerate((np.atleast_1d, np.atleast_2d, np.atleast_3d), 1):
    native(_function)(partial(_at_least, _rank))


@native(np.flip)
def _flip(b: Builder, m: Array, axis: Axes = None) -> Value:
    flipped = axis_indices(b, axis, m.rank)
    axes = [x.stepped(x.extent, Const(-1)) if i in flipped else x for i, x in enumerate(m.axes)]
    first = [expr_builders.sub(n, 1) if i in flipped else ZERO for i, n in enumerate(m.shape)]
    return unwrapped(b, m.view(axes, first))


def _flip_axis(axis: int, b: Builder, m: Array) -> Value:
    if m.rank <= axis:
        b.fail(ValueError, f"Input must be >= {axis + 1}-d.")
    return _flip(b, m, axis)


native(np.flipud)(partial(_flip_axis, 0))
native(np.fliplr)(partial(_flip_axis, 1))


@native(np.diagonal, "diagonal")
def _diagonal(b: Builder, a: Array, offset: Expr = ZERO, axis1: int = 0, axis2: int = 1) -> Array:
    if a.rank < 2:
        b.fail(ValueError, "diag requires an array of at least two dimensions")
    i, j = axis_indices(b, (axis1, axis2), a.rank)
    offset = b.let(
        expr_builders.max_(offset, expr_builders.sub(0, a.shape[i])) if offset != ZERO else offset
    )
    starts = {
        i: expr_builders.max_(expr_builders.sub(0, offset), 0),
        j: expr_builders.max_(offset, 0),
    }
    length = expr_builders.min_(
        *(expr_builders.sub(a.shape[k], start) for k, start in starts.items())
    )
    diagonal = a.axes[i].along_with(a.axes[j], b.let(expr_builders.max_(length, 0)))
    axes = [*(x for k, x in enumerate(a.axes) if k not in starts), diagonal]
    return replace(a.view(axes, [starts.get(k, ZERO) for k in range(a.rank)]), writeable=False)


def broadcast(b: Builder, a: Array, shape: tuple[Expr, ...]) -> Array:
    def repeated(axis: Axis, length: Expr) -> Axis:
        if axis.extent == ONE:
            return Axis(length)
        if same(b, axis.extent, length):
            return axis.stepped(length, ONE)
        return axis.stepped(
            length, b.let(expr_builders.select(expr_builders.eq(axis.extent, 1), 0, 1))
        )

    return replace(a.view(map(repeated, with_rank(a, len(shape)).axes, shape)), writeable=False)


@native(np.broadcast_to)
def _broadcast_to(b: Builder, array: Array, shape: Sizes) -> Array:
    extents = shape_of(b, shape)
    with b.paraphrasing():
        require_broadcast(b, array.shape, extents)
    size: Expr = Const(1.0, type=FLOAT64)
    for n in extents:
        size = build.mul(size, expr_builders.cast(expr_builders.max_(n, 1), FLOAT64))
    b.check(build.lt(size, 2.0**63 / array.dtype.itemsize), ValueError, "array is too big")
    message = f"an array holds at most {MAX_EXTENT} elements in compiled code"
    b.check(build.le(size, MAX_EXTENT), UnsupportedValueError, message)
    return broadcast(b, array, extents).as_ndarray()


@native(np.broadcast_arrays)
def _broadcast_arrays(b: Builder, *args: Array) -> Value:
    with b.paraphrasing():
        shape = broadcast_shape(b, (a.shape for a in args))

    def stretched(a: Array) -> Value:
        def view() -> Value:
            return b.share(
                replace(broadcast(b, a, shape), writeable=a.writeable, may_repeat=a.writeable)
            )

        if a.rank < len(shape):
            return view()
        fits = expr_builders.all_of(map(partial(equal, b), a.shape, shape))
        return branch(b, fits, lambda: a, view)

    return Tuple(tuple(stretched(a.as_ndarray()) for a in args))


@native(np.broadcast_shapes)
def _broadcast_shapes(b: Builder, *args: Value) -> Value:
    with b.paraphrasing():
        return Tuple(tuple(map(extent, broadcast_shape(b, [shape_of(b, x) for x in args]))))


@native(sliding_window_view)
def _sliding_window_view(b: Builder, x: Array, window_shape: Value, axis: Ints = None) -> Array:
    widths, axes = integers(b, window_shape), list(x.axes)
    along = range(x.rank) if axis is None else axis if isinstance(axis, tuple) else [axis]
    if len(along) != len(widths):
        b.fail(ValueError, "window_shape must have one length for each axis")
    for i, width in zip([axis_index(b, i, x.rank) for i in along], widths, strict=True):
        fits = expr_builders.and_(
            expr_builders.le(0, width), expr_builders.le(width, axes[i].extent)
        )
        b.check(
            fits, ValueError, "a window of {} does not fit an axis of {}", width, axes[i].extent
        )
        axes[i] = axes[i].stepped(
            b.let(expr_builders.add(expr_builders.sub(axes[i].extent, width), 1)), ONE
        )
        axes.append(axes[i].stepped(width, ONE))
    return replace(x.view(axes), writeable=False, is_memmap=False)


def _half(which: int, b: Builder, val: Array) -> Value:
    if val.dtype.kind != "c":
        zeros = call(b, np.zeros_like, val) if which else None
        return replace(zeros, writeable=False) if isinstance(zeros, Array) else val
    dtype = np.dtype(f"{val.dtype.byteorder}f{val.dtype.itemsize // 2}")
    origin = (*val.origin[:-1], Const(which))
    return replace(val.view(val.axes), dtype=np.dtype(dtype.str), origin=origin)


for _which, _name in enumerate(("real", "imag")):
    attribute(Array, _name)(partial(_half, _which))
    native(getattr(np, _name))(partial(_half, _which))
