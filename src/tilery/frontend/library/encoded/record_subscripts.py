"""`a[...]` of a structured array or a record, read and written."""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from tilery.abi.layouts import fields_of
from tilery.frontend.core import convert
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import known_int
from tilery.frontend.core.iteration import Indexed
from tilery.frontend.core.registry import call, implements, method
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import Scalar, Static, Tuple, Union, Value, constant, is_constant
from tilery.frontend.library.arrays.assignment import apart_from, require_writeable
from tilery.frontend.library.arrays.nests import Indices
from tilery.frontend.library.arrays.selections import Selection
from tilery.frontend.library.arrays.subscripts import locate
from tilery.frontend.library.encoded.dispatch import HINT, leaves, refuse, tried
from tilery.frontend.library.encoded.record_copies import (
    assign,
    copy_of,
    copy_record,
    new_records,
    reader,
    record_at,
    set_field,
)
from tilery.frontend.library.scalars.operators import fold
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.encoded import Encoded
from tilery.frontend.objects.string_fields import StringScalar
from tilery.frontend.objects.structured import RecArray, Structured, StructuredArray, Void, as_item
from tilery.ir.expressions import Const, Expr


def _name(b: Builder, records: Structured, subscript: Value) -> str | None:
    """Return the field that a subscript names, if it does."""
    names = list(fields_of(records.dtype))
    if isinstance(subscript, Static) and isinstance(name := subscript.value, str):
        if name not in (records.dtype.fields or ()):
            b.fail(ValueError, f"no field of name {name}")
        if name not in names:
            b.refuse(f"the title '{name}' cannot be compiled", "Use the field's name.")
        return name
    if isinstance(records, Void) and isinstance(subscript, Scalar) and subscript.dtype.kind in "iu":
        position = known_int(b, subscript, "the position of a field")
        if not -len(names) <= position < len(names):
            b.fail(IndexError, f"invalid index ({position})")
        return names[position]
    return None


def _some_fields(b: Builder, records: Structured, subscript: Value) -> Structured | None:
    """Return the view that a list of names gives, if the subscript is one."""
    if not any(issubclass(leaf.cls, str) for leaf in leaves(b, subscript)):
        return None
    if not (isinstance(subscript, Tuple) and subscript.is_display and is_constant(subscript)):
        b.refuse("the names of fields must be known at compile time", "Write them out.")
    names = [item.value for item in subscript.items if isinstance(item, Static)]
    dtype = tried(b, operator.getitem, np.zeros(0, records.dtype), names).dtype
    if records.dtype.hasobject:
        b.refuse("several fields of records with objects cannot be viewed at once", HINT)
    if records.cls in (np.recarray, np.record):
        dtype = np.dtype((np.record, dtype))
    raw = replace(records.raw, dtype=dtype)
    return replace(records, dtype=dtype, raw=raw if records.is_element else raw.view(raw.axes))


def _locate(b: Builder, array: Structured, subscript: Value) -> tuple[Array | Selection, bool]:
    if isinstance(array, Void):
        refuse(b, operator.getitem, array, subscript)
    if isinstance(subscript, Tuple) and not subscript.is_display:
        return locate(b, array.raw, subscript.items)
    return locate(b, array.raw, [subscript])


def _by_cases(
    b: Builder, function: object, a: Value, subscript: Value, *rest: Value
) -> Value | None:
    """Apply the operator for each type that the items of a subscript may have, if they vary."""
    if not isinstance(subscript, Tuple) or subscript.is_display:
        return None
    if not any(isinstance(x, Union) for x in subscript.items):
        return None
    return each(b, lambda *items: call(b, function, a, Tuple(items), *rest), *subscript.items)


@implements(operator.getitem, on=Structured, first=True)
def _get(b: Builder, array: Structured, subscript: Value, /) -> Value:
    subscript = convert.plain(subscript)
    if isinstance(array, Void) and isinstance(subscript, Scalar) and subscript.constant is None:
        return call(b, operator.getitem, call(b, tuple, array), subscript)
    if (name := _name(b, array, subscript)) is not None:
        return array.field(b, name)
    if found := _some_fields(b, array, subscript) or _by_cases(
        b, operator.getitem, array, subscript
    ):
        return found
    place, is_element = _locate(b, array, subscript)
    if is_element:
        assert isinstance(place, Array)
        return array.element(place)
    if isinstance(place, Selection):
        return gathered(b, array, place)
    view = array.viewed(b, place)
    is_copied = any(isinstance(x, Array) for x in leaves(b, subscript))
    return copy_of(b, view) if is_copied else view


def gathered(b: Builder, array: Structured, selection: Selection) -> StructuredArray:
    shape, order, visit_each = selection.checked(b)
    like = None if array.raw.is_memmap else array
    result = new_records(b, array.dtype, shape, order, like=like)
    source = array.viewed(b, selection.view)
    visit_each(lambda at, place: copy_record(b, record_at(result, at), record_at(source, place)))
    return result


@implements(operator.setitem, on=Structured, first=True)
def _set(b: Builder, array: Structured, subscript: Value, value: Value, /) -> None:
    require_writeable(b, array.raw)
    subscript = convert.plain(subscript)
    if (name := _name(b, array, subscript)) is not None:
        set_field(b, array, name, value)
    elif some := _some_fields(b, array, subscript):
        assign(b, some, value)
    elif not _by_cases(b, operator.setitem, array, subscript, value):
        place, is_element = _locate(b, array, subscript)
        if isinstance(place, Selection):
            _scatter(b, array, place, value)
        elif is_element and issubclass(value.cls, list | np.ndarray):
            refuse(b, operator.setitem, array, subscript, value)
        else:
            assign(b, array.viewed(b, place), value)


def _scatter(b: Builder, array: Structured, selection: Selection, value: Value) -> None:
    picks = (replace(x, array=apart_from(b, x.array, array.raw)) for x in selection.picks)
    shape, _, visit_each = replace(selection, picks=tuple(picks)).checked(b)
    target = array.viewed(b, selection.view)
    read = reader(b, value, target, shape)

    def write(at: Indices, place: list[Expr]) -> None:
        copy_record(b, record_at(target, place), read(at))

    visit_each(write)


@implements(iter, on=Void)
def _iter_fields(b: Builder, record: Void, /) -> Value:
    names = list(fields_of(record.dtype))

    def item(k: Expr) -> Value:
        if isinstance(k, Const):
            return record.field(b, names[int(k.value)])
        fields = Tuple(tuple(record.field(b, name) for name in names))
        return call(b, operator.getitem, fields, Scalar.numpy(k))

    return Indexed(Const(len(names)), item, unrolled=True)


implements(len, on=Void)(lambda b, record: constant(len(fields_of(record.dtype))))


@method(Void, "item", "tolist")
def _item(b: Builder, record: Void, /) -> Value:
    def as_python(name: str) -> Value:
        found = as_item(b, record.field_array(b, name))
        if isinstance(found, Void):
            return _item(b, found)
        if isinstance(found, StringScalar):
            return found.text
        if not isinstance(found, Scalar):
            b.refuse(f"item() of a record with a {found.describe()} cannot be compiled", HINT)
        return call(b, type(found.dtype.type().item()), found)

    return Tuple(tuple(map(as_python, fields_of(record.dtype))))


@method(StructuredArray, "tolist")
@method(RecArray, "tolist")
def _tolist(b: Builder, array: StructuredArray, /) -> Value:
    return call(b, _items, array)


def _items(array: Any) -> Any:
    return array[()].item() if array.ndim == 0 else [part.tolist() for part in array]


def _is_of_dtype(b: Builder, args: tuple[Value, ...]) -> bool:
    return issubclass(args[0].cls, np.dtype) and all(map(is_constant, args))


implements(operator.getitem, on=Encoded, when=_is_of_dtype)(
    lambda b, *args: fold(b, operator.getitem, *args)
)
