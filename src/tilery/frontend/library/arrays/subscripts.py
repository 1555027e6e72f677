"""`a[...]`, read and written, and iteration."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.iteration import Indexed
from tilery.frontend.core.registry import implements
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import (
    NONE,
    Scalar,
    Slice,
    Static,
    Tuple,
    Union,
    Value,
    alternatives,
)
from tilery.frontend.library.arrays.assignment import as_element, assign_to_slice, require_writeable
from tilery.frontend.library.arrays.conversion import as_array, is_number, is_sequence, row
from tilery.frontend.library.arrays.nests import unwrapped
from tilery.frontend.library.arrays.selections import Pick, Selection, checked_index, selection
from tilery.frontend.library.arrays.slices import sliced
from tilery.frontend.objects.array import NEW_AXIS, Array, Axis
from tilery.ir.expressions import Expr

_ELLIPSIS, _ALL = Static(...), Slice((NONE, NONE, NONE))


def _is_mask(item: Value) -> bool:
    return isinstance(item, Array) and item.dtype.kind == "b"


def _items(subscript: Value) -> tuple[Value, ...]:
    return subscript.items if isinstance(subscript, Tuple) else (subscript,)


def _needs_cases(item: Value) -> bool:
    is_integer = all(isinstance(x, Scalar) and x.dtype.kind != "b" for x in alternatives(item))
    return isinstance(item, Union) and not is_integer


def _normalised(b: Builder, item: Value) -> Value:
    if is_sequence(item):
        return as_array(b, item, np.dtype(np.intp) if item == Tuple(()) else None)
    if isinstance(item, Scalar) and item.dtype.kind == "b":
        return as_array(b, item)
    if isinstance(item, Array) and item.dtype.kind not in "biu":
        b.fail(IndexError, "arrays used as indices must be of integer (or boolean) type")
    return item


def _axes_taken(item: Value) -> int:
    if isinstance(item, Array) and _is_mask(item):
        return item.rank
    return item not in (NONE, _ELLIPSIS)


def locate(b: Builder, array: Array, items: Sequence[Value]) -> tuple[Array | Selection, bool]:
    """Return what a subscript names, and whether that is one element rather than an array of it."""
    items = [_normalised(b, item) for item in items]
    taken = sum(map(_axes_taken, items))
    if items.count(_ELLIPSIS) > 1:
        b.fail(IndexError, "an index can only have a single ellipsis ('...')")
    if taken > array.rank:
        b.fail(IndexError, f"too many indices for a {array.rank}-dimensional array")
    arrays = [item for item in items if isinstance(item, Array)]
    is_advanced = any(item.rank or _is_mask(item) for item in arrays)
    may_be_element = _ELLIPSIS not in items

    first: list[Expr] = []
    axes: list[Axis] = []
    picks: list[Pick] = []
    # This is where each stands in the subscript, and in the view.
    advanced: list[tuple[int, int]] = []
    for place, item in enumerate([*items, *[_ELLIPSIS] * may_be_element]):
        rest = array.axes[len(first) :]
        if item == NONE:
            axes.append(NEW_AXIS)
        elif item in (_ELLIPSIS, _ALL):
            count = 1 if item == _ALL else array.rank - taken
            axes += rest[:count]
            first += [expr_builders.ZERO] * count
        elif isinstance(item, Slice):
            start, axis = sliced(b, rest[0], item)
            first.append(start)
            axes.append(axis)
        elif isinstance(item, Array) and (item.rank or _is_mask(item)):
            advanced.append((place, len(axes)))
            picks.append(Pick(item, len(axes), len(first)))
            axes += rest[: _axes_taken(item)] or [NEW_AXIS]
            first += [expr_builders.ZERO] * _axes_taken(item)
        else:
            advanced.append((place, len(axes)))
            first.append(checked_index(b, item, rest[0].extent, len(first)))
    view = array.view(axes, first)
    view = replace(view, origin=tuple(map(b.let, view.origin)))
    if not is_advanced:
        return view, may_be_element and not axes
    are_adjacent = advanced[-1][0] - advanced[0][0] == len(advanced) - 1
    return selection(b, view, picks, advanced[0][1] if are_adjacent else 0), False


@implements(operator.getitem, on=Array, first=True, unions=True)
def _get(b: Builder, array: Array, subscript: Value, /) -> Value:
    items = _items(subscript)
    if any(map(_needs_cases, items)):
        if isinstance(subscript, Union):
            return each(b, lambda case: _get(b, array, case), subscript)
        return each(b, lambda *cases: _get(b, array, Tuple(cases)), *items)
    found, is_element = locate(b, array, items)
    if isinstance(found, Selection):
        # Unless the picked axes come first, NumPy gives a view, which no operator writes over.
        return replace(found.read(b), is_new=not found.place)
    if is_element:
        return found.load(b, ())
    # An array without axes counts as an integer, but the result is a copy.
    return Selection.whole(found).read(b) if any(isinstance(x, Array) for x in items) else found


@implements(operator.getitem, on=Scalar, first=True)
def _get_from_number(b: Builder, number: Scalar, subscript: Value, /) -> Value:
    if number.kind.python:
        b.fail(TypeError, f"'{number.describe()}' object is not subscriptable")
    return number if subscript == Tuple(()) else _get(b, as_array(b, number), subscript)


@implements(operator.setitem, on=Array, first=True, unions=True)
def _set(b: Builder, array: Array, subscript: Value, value: Value, /) -> Value | None:
    items = _items(subscript)
    if any(map(_needs_cases, items)) or (isinstance(value, Union) and not is_number(value)):
        if isinstance(subscript, Union):
            return each(b, lambda case, new: _set(b, array, case, new), subscript, value)
        return each(b, lambda new, *cases: _set(b, array, Tuple(cases), new), value, *items)
    require_writeable(b, array)
    found, is_element = locate(b, array, items)
    if isinstance(found, Selection):
        found.write(b, value)
    elif not is_element or (isinstance(value, Array) and not value.rank):
        assign_to_slice(b, found, value)
    elif isinstance(value, Array) and array.dtype.kind == "b":
        found.store(b, (), Scalar.numpy(convert.truth(b, value)))
    elif isinstance(value, Array):
        found.store(b, (), as_element(b, value, array.dtype))
    else:
        found.store(b, (), convert.element(b, value, array.dtype))
    return None


@implements(operator.delitem, on=Array, first=True)
def _delete(b: Builder, array: Array, subscript: Value, /) -> None:
    b.fail(ValueError, "cannot delete array elements")


@implements(iter, on=Array)
def _iter(b: Builder, array: Array, /) -> Value:
    if not array.rank:
        b.fail(TypeError, "iteration over a 0-d array")
    return Indexed(array.shape[0], lambda k: unwrapped(b, row(array, k)))
