"""What a call returns to Python: numbers of one type for all `return`s, boxed as Python's own."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from tilery.abi.models.scalars import PYTHON_CLASSES, WidenedSig
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.iteration import Iterator, for_each
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.type_sets import NumberType, RecordType, TypeSet
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import Scalar, Tuple, Union, Value, alternatives
from tilery.frontend.objects.list_storage import List, ListType, new_list
from tilery.numba.core.casting import BOOL, COMPLEX128, FLOAT64, INT64, UINT64
from tilery.numba.rules.conversions import as_number, cast, unified_kind

_ITEM = "item"  # It is part of the place of whatever a list holds.
_BOXED_AS = {"b": BOOL, "i": INT64, "u": INT64, "f": FLOAT64, "c": COMPLEX128}


def result(b: Builder, value: Value, place: tuple[Hashable, ...] = ("result",)) -> Value:
    """Return a result, or the part of one at some place, as Python is to get it."""
    match value:
        case Scalar():
            b.translation.widen(place, TypeSet.of(cast(value, value.dtype)).unified(unified_kind))
            (member,) = b.translation.type_set(place).members.values()
            assert isinstance(member, NumberType)
            return _widened(cast(value, member.kind.dtype), is_item=_ITEM in place)
        case Union() if any(_is_copied(b, case) for case in alternatives(value)):
            with b.in_library():
                return each(b, lambda case: result(b, case, place), value)
        case Union(found):
            return Union(tuple((when, _case(b, x, place)) for when, x in found))
        case Tuple(items):
            parts = (result(b, x, (*place, len(items), n)) for n, x in enumerate(items))
            return replace(value, items=tuple(parts))
        case List() if _is_copied(b, value):
            with b.within(place), b.in_library():
                copy, inner = new_list(b), (*place, _ITEM, b.site)
                for_each(b, value, lambda item: copy.append(b, result(b, item, inner)))
            return copy
    return result(b, x, place) if value.cls is int and (x := as_number(value)) else value


def boxed(b: Builder, value: Value) -> Value:
    """Return a value with Python's own numbers, for compiled code that stands in for Python."""

    def plain(one: Value) -> Value:
        match one:
            case Scalar() if not one.kind.python:
                return call(b, PYTHON_CLASSES[_BOXED_AS[one.dtype.kind]], one)
            case Tuple(items):
                return replace(one, items=tuple(boxed(b, x) for x in items))
            case List() if _is_copied(b, one):
                with b.within(("boxed", one.reference.site)):
                    copy = new_list(b)
                    for_each(b, one, lambda item: copy.append(b, boxed(b, item)))
                return copy
            case Iterator():
                return call(b, _box_each, one)
        return one

    with b.in_library():
        return each(b, plain, value)


def _box(item: Any) -> Any:
    """Do as `boxed`."""


implements(_box, unions=True)(boxed)


def _box_each(items: Any) -> Any:
    for item in items:
        yield _box(item)


def _case(b: Builder, value: Value, place: tuple[Hashable, ...]) -> Value:
    """Do as `result`, for a value that may not be the one that is held, and so cannot be read."""
    if isinstance(value, Tuple):
        parts = (_case(b, x, (*place, len(value.items), n)) for n, x in enumerate(value.items))
        return replace(value, items=tuple(parts))
    return result(b, value, place) if isinstance(value, Scalar) else value


def _widened(x: Scalar, *, is_item: bool) -> Scalar:
    if x.dtype == UINT64:
        return Scalar(replace(x.kind, python=True), x.parts)
    wide = cast(x, _BOXED_AS[x.dtype.kind])
    if is_item or wide.dtype == x.dtype:
        return wide
    return replace(wide, kind=WidenedSig(wide.dtype, python=True, original=x.dtype))


def _is_copied(b: Builder, value: Value) -> bool:
    return isinstance(value, List) and _needs_copy(b, value.reference)


def _needs_copy(b: Builder, items: ListType) -> bool:
    """Return whether a list has NumPy's numbers at any depth. The caller's own is left as it is."""
    is_own = type(items) is ListType and not b.translation.has_shadows_at(items.site)
    return is_own and _has_numpys(b, items.type_set)


def _has_numpys(b: Builder, types: TypeSet) -> bool:
    return any(
        (isinstance(x, NumberType) and not x.kind.python)
        or (isinstance(x, RecordType) and any(_has_numpys(b, item) for item in x.items))
        or (isinstance(x, ListType) and _needs_copy(b, x))
        for x in types.members.values()
    )
