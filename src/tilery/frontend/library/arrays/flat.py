"""`a.flat` and `np.ndenumerate`: an array's elements in C order."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilery.errors import UnsupportedValueError
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.expr_builders import ONE, ZERO
from tilery.frontend.core.iteration import Body, Generator, Indexed, Nest, for_each
from tilery.frontend.core.registry import attribute, call, implements
from tilery.frontend.core.values import NONE, Scalar, Slice, Static, Tuple, Value, extent
from tilery.frontend.library.arrays.assignment import apart_from, require_writeable
from tilery.frontend.library.arrays.conversion import as_array, is_sequence
from tilery.frontend.library.arrays.definitions import NDArray, kernel, native
from tilery.frontend.library.arrays.intrinsics import flattened
from tilery.frontend.library.arrays.nests import Indices, fill
from tilery.frontend.library.arrays.reshaping import as_dense, flat_view, is_contiguous
from tilery.frontend.library.arrays.selections import checked_index
from tilery.frontend.library.arrays.slices import sliced
from tilery.frontend.objects.array import Array, Axis, Shape, allocate, product
from tilery.ir.build import FALSE, TRUE
from tilery.ir.expressions import Expr

_ALL = Slice((NONE, NONE, NONE))


@dataclass(frozen=True)
class Flat(Value):
    precedence = 3
    is_single_use = True

    array: Array

    @property
    def cls(self) -> type:
        return np.flatiter

    def unravelled(self, b: Builder, position: Expr) -> Indices:
        indices = []
        for length in self.array.shape[:0:-1]:
            indices.append(b.let(expr_builders.mod(position, length)))
            position = b.let(expr_builders.floordiv(position, length))
        return [position, *reversed(indices)][: self.array.rank]

    def checked(self, b: Builder, index: Value) -> Indices:
        return self.unravelled(b, checked_index(b, index, b.let(self.array.size), 0))

    def by_layout(self, b: Builder, emit: Callable[[Flat], object]) -> None:
        """Emit code for contiguous elements, which needs no division, and for any others."""
        a = self.array
        is_dense = is_contiguous(b, a, tuple(range(a.rank))) if a.rank > 1 else FALSE
        if is_dense != FALSE:
            with b.when(is_dense):
                emit(Flat(as_dense(b, a, (a.size,), (0,))))
        if is_dense != TRUE:
            with b.when(expr_builders.not_(is_dense)):
                emit(self)


attribute(Array, "flat")(lambda b, array: Flat(array))
implements(len, on=Flat)(lambda b, flat: extent(flat.array.size))


@implements(iter, on=Flat)
def _iter(b: Builder, flat: Flat, /) -> Value:
    array, size = flat.array, b.let(flat.array.size)
    places: dict[Expr, Indices] = {}

    def item(k: Expr) -> Value:
        return array.load(b, places.get(k) or flat.unravelled(b, k))

    def by_axes(visit: Callable[[Expr], None]) -> None:
        """Run a loop for each axis, so that no position need be divided."""

        def step(at: Value) -> None:
            assert isinstance(at, Tuple)
            indices, position = [convert.index(b, x) for x in at.items], ZERO
            for index, length in zip(indices, array.shape, strict=True):
                position = expr_builders.add(expr_builders.mul(position, length), index)
            places[k := b.let(position)] = indices
            try:
                visit(k)
            finally:
                del places[k]

        for_each(b, _indices_of(b, array), step)

    return Indexed(size, item, nest=Nest(size, by_axes) if array.rank > 1 else None)


def _indices_of(b: Builder, array: Array) -> Value:
    return call(b, np.ndindex, Tuple(tuple(map(extent, array.shape))))


def _normalised(b: Builder, flat: Flat, subscript: Value) -> Value:
    """Return an integer, a slice, or an array of integers that has axes."""
    if isinstance(subscript, Tuple) and len(subscript.items) == 1:
        subscript = subscript.items[0]
    elif isinstance(subscript, Tuple):
        b.refuse("`flat` takes one subscript", "Subscript the array itself instead.")
    if subscript == Static(...) or isinstance(subscript, Slice):
        return subscript if isinstance(subscript, Slice) else _ALL
    given = as_array(b, subscript) if is_sequence(subscript) else subscript
    if isinstance(subscript, Array) and subscript.dtype.kind == "b" and subscript.rank == 1:
        # What NumPy makes of another length depends on its version.
        message = "a mask for `flat` must have one element for each of the array's"
        b.check(expr_builders.eq(subscript.size, flat.array.size), UnsupportedValueError, message)
        return call(b, np.flatnonzero, subscript)
    if not isinstance(given, Array | Scalar) or given.dtype.kind not in "iu":
        b.refuse(
            f"a {subscript.describe()} cannot subscript `flat`",
            "Use an integer, a slice, an array of integers, or a vector of bools.",
        )
    return given.load(b, ()) if isinstance(given, Array) and not given.rank else given


def _places(
    b: Builder, flat: Flat, subscript: Value
) -> tuple[Shape, Callable[[Flat, Expr], Indices]]:
    """Return the shape of what a subscript names, and a map from its k-th place to indices."""
    if isinstance(subscript, Slice):
        first, axis = sliced(b, Axis(b.let(flat.array.size), ((0, ONE),)), subscript)
        ((_, step),) = axis.moves

        def stepped(walked: Flat, k: Expr) -> Indices:
            return walked.unravelled(b, b.let(expr_builders.add(first, expr_builders.mul(k, step))))

        return (axis.extent,), stepped
    assert isinstance(subscript, Array)
    places = flat_view(b, subscript)
    return subscript.shape, lambda walked, k: walked.checked(
        b, convert.cast(places.load(b, [k]), np.dtype(np.intp))
    )


@implements(operator.getitem, on=Flat, first=True)
def _get(b: Builder, flat: Flat, subscript: Value, /) -> Value:
    subscript = _normalised(b, flat, subscript)
    if isinstance(subscript, Scalar):
        return flat.array.load(b, flat.checked(b, subscript))
    shape, place = _places(b, flat, subscript)
    result = allocate(b, flat.array.dtype, [product(shape)])
    flat.by_layout(b, lambda x: fill(b, result, lambda at: x.array.load(b, place(x, at[0]))))
    shaped = result if len(shape) == 1 else as_dense(b, result, shape, tuple(range(len(shape))))
    return shaped.of_class(flat.array)


@implements(operator.setitem, on=Flat, first=True)
def _set(b: Builder, flat: Flat, subscript: Value, value: Value, /) -> None:
    array = flat.array
    require_writeable(b, array)
    subscript = _normalised(b, flat, subscript)
    if isinstance(subscript, Scalar):
        array.store(b, flat.checked(b, subscript), convert.element(b, value, array.dtype))
        return
    shape, place = _places(
        b, flat, apart_from(b, subscript, array) if isinstance(subscript, Array) else subscript
    )
    given = value.array if isinstance(value, Flat) else as_array(b, value, array.dtype)
    values = apart_from(b, flat_view(b, given), array)
    count, period = b.let(product(shape)), b.let(values.size)
    # Values that are too few are repeated.
    repeats = expr_builders.lt(period, count)

    def write(walked: Flat) -> None:
        with b.loop(count) as k:
            source = (
                ZERO
                if period == ONE
                else expr_builders.select(repeats, expr_builders.mod(k, period), k)
            )
            new = convert.cast(values.load(b, [source]), array.dtype)
            walked.array.store(b, place(walked, k), new)

    with b.when(expr_builders.lt(0, period)):
        flat.by_layout(b, write)


@kernel(np.place)
def _place(arr: Any, mask: NDArray, vals: Any) -> None:
    if not isinstance(arr, np.ndarray):
        raise TypeError("argument 1 must be numpy.ndarray")
    if mask.size != arr.size:
        raise ValueError("place: mask and data must be the same size")
    if isinstance(vals, np.ndarray) and not np.can_cast(vals.dtype, arr.dtype):
        raise TypeError("the values cannot be safely cast to the array's dtype")
    places, values = np.flatnonzero(mask), flattened(np.array(vals, arr.dtype))
    if len(places) and not len(values):
        raise ValueError("Cannot insert from an empty array!")
    arr.flat[places] = values


@native(np.ndenumerate)
def _ndenumerate(b: Builder, arr: Array) -> Value:
    def produce(body: Body) -> None:
        places = _indices_of(b, arr)
        for_each(b, places, lambda at: body(Tuple((at, call(b, operator.getitem, arr, at)))))

    return Generator(produce)
