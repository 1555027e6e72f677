"""Copies in which elements move or repeat."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.expr_builders import ONE, ZERO
from tilery.frontend.core.values import Tuple, Value, alternatives, constant
from tilery.frontend.library.arrays.assignment import assign
from tilery.frontend.library.arrays.conversion import as_array, is_sequence
from tilery.frontend.library.arrays.definitions import (
    Axes,
    Integers,
    Ints,
    NDArray,
    Sizes,
    kernel,
    native,
)
from tilery.frontend.library.arrays.intrinsics import flattened, normal_axis
from tilery.frontend.library.arrays.nests import Indices, copy, fill, tabulate
from tilery.frontend.library.arrays.reshaping import as_dense, flat_view
from tilery.frontend.library.arrays.shapes import axis_index, integers, shape_of, simple_order
from tilery.frontend.library.arrays.views import part, with_rank
from tilery.frontend.library.numpy_traits import REPEAT_TAKES_UINT64
from tilery.frontend.objects.array import (
    NEW_AXIS,
    Array,
    Axis,
    Order,
    Shape,
    allocate,
)
from tilery.frontend.objects.tuples import spread
from tilery.ir.expressions import Binary, Const, Expr, Op

# It maps an index of the result to one of the operand, on one axis.
Source = Callable[[Expr], Expr]
_ZERO = constant(0)


def _remapped(
    b: Builder, a: Array, shape: Shape, sources: Mapping[int, Source], order: Order | None
) -> Array:
    def indices(at: Indices) -> Indices:
        return [b.let(sources[axis](i)) if axis in sources else i for axis, i in enumerate(at)]

    return tabulate(b, a.dtype, shape, lambda at: a.load(b, indices(at)), order)


def _rolled(b: Builder, length: Expr, shift: Expr) -> Source:
    if isinstance(shift, Const) and abs(shift.value) < 1 << 32:
        return lambda i: expr_builders.mod(expr_builders.sub(i, shift), length)
    within = b.let(expr_builders.mod(shift, length))
    return lambda i: expr_builders.wrap(expr_builders.sub(i, within), length)


@native(np.roll)
def _roll(b: Builder, a: Array, shift: Value, axis: Ints = None) -> Array:
    if axis is None:
        flat = _roll(b, flat_view(b, a), shift, 0)
        return flat if a.rank == 1 else as_dense(b, flat, a.shape, tuple(range(a.rank)))
    shifts, axes = integers(b, shift), axis if isinstance(axis, tuple) else (axis,)
    count = max(len(shifts), len(axes))
    if not {len(shifts), len(axes)} <= {1, count}:
        b.fail(ValueError, "'shift' and 'axis' should be scalars or sequences of one length")
    totals: dict[int, Expr] = {}
    for k in range(count):
        along = axis_index(b, axes[k % len(axes)], a.rank)
        totals[along] = expr_builders.add(totals.get(along, ZERO), shifts[k % len(shifts)])
    sources = {i: _rolled(b, a.shape[i], total) for i, total in totals.items()}
    return _remapped(b, a, a.shape, sources, a.order)


def _repeated(b: Builder, a: Array, times: Shape, *, whole: bool) -> Array:
    """Return a copy that repeats, along each axis, the whole run or each element so many times."""
    for length, count in zip(a.shape, times, strict=True):
        if count != ONE:
            b.check(Binary(Op.MUL_FITS, length, count), ValueError, "the array is too big")
    result = allocate(b, a.dtype, list(map(expr_builders.mul, a.shape, times)))
    axes: list[Axis] = []
    for axis, length, count in zip(result.axes, a.shape, times, strict=True):
        outer, inner = (count, length) if whole else (length, count)
        axes += axis.stepped(outer, inner), axis.stepped(inner, ONE)
    fill(b, result.view(axes), lambda at: a.load(b, at[whole::2]))
    return result


@native(np.tile)
def _tile(b: Builder, A: Array, reps: Sizes) -> Array:
    times = shape_of(b, reps)
    if set(times) <= {ONE}:
        return with_rank(copy(b, A), len(times))
    times = (*[ONE] * (A.rank - len(times)), *times)
    return _repeated(b, with_rank(A, len(times)), times, whole=True)


def _repeat_evenly(a: Any, times: Any, axis: Any) -> Any:
    """Return `np.repeat`, with one count for all."""


@native(_repeat_evenly)
def _evenly(b: Builder, a: Array, times: Value, axis: int) -> Array:
    (count,) = shape_of(b, times)
    return _repeated(b, a, tuple(count if i == axis else ONE for i in range(a.rank)), whole=False)


@kernel(np.repeat, "repeat")
def _repeat(a: NDArray, repeats: Integers, axis: Axes = None) -> Any:
    if not np.can_cast(repeats.dtype, np.intp, "same_kind" if REPEAT_TAKES_UINT64 else "safe"):
        raise TypeError("the repeats cannot be cast to intp by the rule 'safe'")
    if axis is None or not a.ndim:
        a, axis = flattened(a), axis or 0
    along = normal_axis(a, axis)
    if not repeats.ndim:
        return _repeat_evenly(a, int(repeats), along)
    counts = np.broadcast_to(repeats, a.shape[along]).astype(np.intp)
    if counts.min(initial=0) < 0:
        raise ValueError("repeats may not contain negative values.")
    places, start = np.empty(sum(int(count) for count in counts), np.intp), 0
    for place, count in enumerate(counts):
        places[start : start + count] = place
        start += int(count)
    return np.take(a, places, along)


def _mirrored(overlap: int, i: Expr, length: Expr) -> Expr:
    """Return a reflected index. With an overlap of 1, the element at the edge is not repeated."""
    period = expr_builders.max_(expr_builders.mul(expr_builders.sub(length, overlap), 2), 1)
    within = expr_builders.mod(i, period)
    return expr_builders.min_(
        within, expr_builders.sub(expr_builders.sub(period, 1 - overlap), within)
    )


_PAD_MODES: dict[str, Callable[[Expr, Expr], Expr]] = {
    "edge": lambda i, length: expr_builders.min_(
        expr_builders.max_(i, 0), expr_builders.sub(length, 1)
    ),
    "wrap": expr_builders.mod,
    "reflect": partial(_mirrored, 1),
    "symmetric": partial(_mirrored, 0),
}


def _pad_widths(b: Builder, widths: Value, rank: int) -> list[Shape]:
    items = spread(b, widths) if is_sequence(widths) else ()
    is_nested = any(is_sequence(case) for item in items for case in alternatives(item))
    rows = [shape_of(b, x) for x in (items if is_nested else [widths])]
    if len(rows) not in (1, rank) or any(len(row) not in (1, 2) for row in rows):
        b.fail(ValueError, "pad_width must give one or two widths for each axis")
    return [(rows[i % len(rows)][0], rows[i % len(rows)][-1]) for i in range(rank)]


@native(np.pad)
def _pad(
    b: Builder,
    array: Array,
    pad_width: Value,
    mode: str = "constant",
    *,
    constant_values: Value = _ZERO,
) -> Array:
    widths = _pad_widths(b, pad_width, array.rank)
    shape = tuple(
        b.let(expr_builders.add(n, expr_builders.add(*w)))
        for n, w in zip(array.shape, widths, strict=True)
    )
    for length, own in zip(shape, array.shape, strict=True):
        b.check(expr_builders.le(own, length), ValueError, "the array is too big")
    order = simple_order(array)
    if mode == "constant" and not (value := as_array(b, constant_values)).rank:
        padded = inner = allocate(b, array.dtype, shape, order)
        assign(b, padded, value.load(b, ()))
        for axis, (before, _) in enumerate(widths):
            inner = part(inner, axis, before, array.shape[axis])
        assign(b, inner, array)
        return padded
    if mode not in _PAD_MODES or constant_values is not _ZERO:
        b.refuse(
            "this kind of padding cannot be compiled",
            f"What compiles is one constant, and the modes {', '.join(map(repr, _PAD_MODES))}.",
        )
    for length, own in zip(shape, array.shape, strict=True):
        has_edge = expr_builders.or_(expr_builders.lt(0, own), expr_builders.eq(length, 0))
        b.check(has_edge, ValueError, "can't extend an empty axis, except by a constant")

    def source(axis: int, i: Expr) -> Expr:
        return _PAD_MODES[mode](expr_builders.sub(i, widths[axis][0]), array.shape[axis])

    return _remapped(b, array, shape, {i: partial(source, i) for i in range(array.rank)}, order)


@native(np.meshgrid)
def _meshgrid(b: Builder, *xi: Array, sparse: bool = False, indexing: str = "xy") -> Value:
    if indexing not in ("xy", "ij"):
        b.fail(ValueError, "Valid values for `indexing` are 'xy' and 'ij'.")
    vectors, axes = [flat_view(b, x) for x in xi], list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]

    def grid(k: int) -> Array:
        others = (NEW_AXIS if sparse else Axis(vectors[i].shape[0]) for i in axes)
        spread = [
            vectors[k].axes[0] if i == k else other for i, other in zip(axes, others, strict=True)
        ]
        return copy(b, vectors[k].view(spread), order=tuple(range(len(xi))))

    return Tuple(tuple(map(grid, range(len(xi)))))


@kernel(np.diag)
def _diag(v: NDArray, k: Any = 0) -> Any:
    if v.ndim == 2:
        return np.diagonal(v, k)
    if v.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    square = np.zeros((len(v) + abs(k),) * 2, v.dtype)
    for i in range(len(v)):
        square[i + max(-k, 0), i + max(k, 0)] = v[i]
    return square


@kernel(np.diagflat)
def _diagflat(v: NDArray, k: Any = 0) -> Any:
    return np.diag(flattened(v), k)


@kernel(np.resize)
def _resize(a: NDArray, new_shape: Sizes) -> Any:
    resized = np.zeros(new_shape, a.dtype)
    resized.flat[:] = a
    return resized.astype(a.dtype.type, copy=False) if a.size and resized.size else resized


@kernel(np.rot90)
def _rot90(m: NDArray, k: Any = 1, axes: Ints = (0, 1)) -> Any:
    if len(axes) != 2 or not -m.ndim <= min(axes) <= max(axes) < m.ndim:
        raise ValueError("there must be two axes, both within the array's dimensions")
    first, second = axes
    if first % m.ndim == second % m.ndim:
        raise ValueError("Axes must be different.")
    if k % 2 == 0:
        return m[:] if k % 4 == 0 else np.flip(m, axes)
    return np.swapaxes(np.flip(m, second) if k % 4 == 1 else np.flip(m, first), first, second)
