"""Writes to whole arrays. Whatever may overlap the target is read first."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.rules import rules_of
from tilery.frontend.core.type_sets import choose
from tilery.frontend.core.values import Scalar, Value
from tilery.frontend.library.arrays.conversion import (
    as_array,
    is_sequence,
    may_not_fit,
    write_items,
)
from tilery.frontend.library.arrays.nests import Element, Indices, copy, fill, nest
from tilery.frontend.library.arrays.shapes import equal, reader, require_broadcast, same
from tilery.frontend.library.numpy_traits import ONE_ELEMENT_IS_A_NUMBER
from tilery.frontend.objects.array import Array, DType, Shape
from tilery.ir.build import TRUE
from tilery.ir.expressions import Const, Expr


def require_writeable(b: Builder, array: Array) -> None:
    rules_of(b.mode.dialect).check_store(b, array)
    if not array.writeable:
        b.fail(ValueError, "assignment destination is read-only")


def is_same_view(b: Builder, x: Array, y: Array) -> bool:
    def layout(array: Array) -> list[Expr]:
        moves = [(i, *move) for i, axis in enumerate(array.axes) for move in axis.moves]
        steps = [part for i, along, step in moves for part in (Const(i), Const(along), step)]
        return [*array.origin, *array.shape, *steps]

    if (x.buffer, x.dtype, x.rank) != (y.buffer, y.dtype, y.rank):
        return False
    first, second = layout(x), layout(y)
    return len(first) == len(second) and all(map(lambda p, q: same(b, p, q), first, second))


def apart_from(b: Builder, source: Array, target: Array) -> Array:
    """Return the source, or a copy of it, which writes to the target leave alone."""
    return copy(b, source) if source.may_overlap(target) else source


def in_step_with(b: Builder, source: Value, *targets: Array) -> Value:
    """Do as `apart_from`, for a nest that reads each element just before it writes the same one."""
    for target in targets:
        if isinstance(source, Array) and (target.may_repeat or not is_same_view(b, source, target)):
            source = apart_from(b, source, target)
    return source


def assigned(b: Builder, value: Value, dtype: DType, shape: Shape, *, picks: bool = False) -> Value:
    """Return the right side of an assignment, as a number of the dtype or an array that fits the
    shape.
    """
    if is_sequence(value):
        value = as_array(b, value, dtype)
        with b.paraphrasing(picks or value.rank > len(shape)):
            require_broadcast(b, value.shape, shape)
    if not isinstance(value, Array):
        return b.share(convert.element(b, value, dtype))
    spare = max(value.rank - len(shape), 0)
    leading: list[Expr] = [expr_builders.ONE] * spare
    if picks and spare:  # NumPy reshapes the spare axes away, which any empty array allows.
        is_empty = expr_builders.any_of(expr_builders.eq(n, 0) for n in value.shape[spare:])
        leading = [expr_builders.select(is_empty, n, 1) for n in value.shape[:spare]]
    with b.paraphrasing(picks or spare > 0):
        require_broadcast(b, value.shape, (*leading, *shape))
    return value.view(value.axes[spare:])


def elements_of(b: Builder, source: Value, dtype: DType, shape: Shape) -> Element:
    read = reader(b, source, shape)
    return lambda at: convert.cast(convert.scalar(read(at)), dtype)


def assign(b: Builder, target: Array, value: Value) -> None:
    """Emit `target[...] = value`. A union must be one of numbers."""
    require_writeable(b, target)
    if isinstance(value, Array) and is_same_view(b, value, target):
        return
    source = in_step_with(b, assigned(b, value, target.dtype, target.shape), target)
    fill(b, target, elements_of(b, source, target.dtype, target.shape))


def fill_where(
    b: Builder, target: Array, is_picked: Callable[[Indices], Expr], new: Element
) -> None:
    """Store the picked elements. Only in an array of its own may a kernel rewrite the others.

    Elsewhere that could undo another thread's store.
    """
    with nest(b, target.shape, target.order) as at:
        if target.is_allocated:
            choices = [(is_picked(at), new(at)), (TRUE, target.load(b, at))]
            target.store(b, at, convert.scalar(choose(b, choices)))
        else:
            with b.when(is_picked(at)):
                target.store(b, at, new(at))


def assign_where(b: Builder, target: Array, source: Array, mask: Array) -> None:
    """Do as `assign`, for the elements that a broadcast mask picks."""
    require_writeable(b, target)
    with b.paraphrasing():
        require_broadcast(b, mask.shape, target.shape)
    fitted = assigned(b, source, target.dtype, target.shape)
    new, picks = (
        elements_of(b, in_step_with(b, x, target), dtype, target.shape)
        for x, dtype in ((fitted, target.dtype), (mask, mask.dtype))
    )
    fill_where(b, target, lambda at: picks(at).expr, new)


def as_number(b: Builder, array: Array, error: type[Exception], message: str) -> Scalar:
    """Return the array's one element, and fail if NumPy does not take the array for a number."""
    if array.rank and not ONE_ELEMENT_IS_A_NUMBER:
        b.fail(error, message)
    b.check(expr_builders.eq(array.size, 1), error, message)
    return convert.scalar(array.load(b, [expr_builders.ZERO] * array.rank))


def as_element(b: Builder, array: Array, dtype: DType) -> Scalar:
    """Return what an element of this dtype becomes when an array is assigned to it."""
    error = TypeError if dtype.kind == "c" else ValueError
    message = "setting an array element with a sequence."
    if array.dtype.kind == "c" and dtype.kind != "c":
        b.fail(error, message)
    return convert.cast(as_number(b, array, error, message), dtype)


def assign_to_slice(b: Builder, target: Array, value: Value) -> None:
    """Do as `assign`. But where a sequence has the target's shape, NumPy stores each item at once.

    That shows if a later item does not fit the dtype.
    """
    if not is_sequence(value) or not may_not_fit(b, value, target.dtype):
        return assign(b, target, value)
    shape = as_array(b, value, np.dtype(bool)).shape  # A ragged sequence fails before any store.
    if len(shape) != target.rank:
        return assign(b, target, value)
    is_same = expr_builders.all_of(
        equal(b, *pair) for pair in zip(shape, target.shape, strict=True)
    )
    with b.when(expr_builders.not_(is_same)):
        assign(b, target, value)
    with b.when(is_same):
        write_items(b, target, value)
    return None
