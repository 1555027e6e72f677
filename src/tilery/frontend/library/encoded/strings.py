"""Fields of strings. An item is copied to a plain string, and an array is treated as records."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tilery.abi.layouts import TEXT, fields_of, is_text
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call, implements, method
from tilery.frontend.core.texts import Textual
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import NONE, Static, Tuple, Value
from tilery.frontend.library.arrays.intrinsics import peek, poke
from tilery.frontend.library.encoded.dispatch import (
    HINT,
    any_dtype,
    for_strings,
    map_leaves,
    refuse,
    rule_out_none,
)
from tilery.frontend.library.encoded.record_copies import new_records, record_at
from tilery.frontend.library.text.primitives import blank, code, put, steps
from tilery.frontend.objects.encoded import Encoded
from tilery.frontend.objects.hashing import key_hash, same_key
from tilery.frontend.objects.string_fields import StringArray, StringScalar
from tilery.frontend.objects.structured import Structured, StructuredArray, Void

_WIDEST = chr(0x10FFFF)


def _read(codes: Any, like: Any) -> Any:
    """Return the string of these codes, without the zeros that pad it."""
    length = len(codes)
    while length and peek(codes, length - 1) == 0:
        length -= 1
    text = blank(like, length)
    for k in steps(length):
        put(text, k, peek(codes, k))
    return text


def _write(codes: Any, text: Any) -> None:
    for k in steps(len(codes)):
        poke(codes, k, code(text, k) if k < len(text) else 0)


def _codes(b: Builder, record: Structured) -> Value:
    return record.characters(b, fields_of(record.dtype)[TEXT])


def _as_records(b: Builder, value: Value) -> Value:
    if isinstance(value, StringArray):
        return StructuredArray.over(b, value.raw.dtype, value.raw)
    return value


def _as_strings(b: Builder, value: Value) -> Value:
    """Return the strings for records that have only the one field."""
    if not isinstance(value, Void):
        return value.field(b, TEXT) if isinstance(value, Structured) else value
    cls = value.dtype[TEXT].type
    like = Static(_WIDEST if cls is np.str_ else b"")
    return StringScalar((call(b, _read, _codes(b, value), like),), cls)


def _plain(value: Value) -> Value:
    return value.text if isinstance(value, StringScalar) else value


def _text_for(b: Builder, array: StringArray, value: Value) -> Value:
    """Return a string of the class that the array holds."""
    rule_out_none(b, value)
    text, cls = _plain(value), str if array.dtype.kind == "U" else bytes
    if not isinstance(text, Textual):
        b.refuse(f"a {value.describe()} cannot be taken as {array.dtype} here", HINT)
    return text if text.cls is cls else call(b, _recoded, text)


def _recoded(text: Any) -> Any:
    return text.encode("ascii") if isinstance(text, str) else text.decode("ascii")


@implements(operator.getitem, on=StringArray, first=True)
def _get(b: Builder, array: StringArray, subscript: Value, /) -> Value:
    if issubclass(subscript.cls, str):
        refuse(b, operator.getitem, array, subscript)
    found = call(b, operator.getitem, _as_records(b, array), subscript)
    return each(b, partial(_as_strings, b), found)


@implements(operator.setitem, on=StringArray, first=True)
def _set(b: Builder, array: StringArray, subscript: Value, value: Value, /) -> None:
    records = StructuredArray.over(b, array.raw.dtype, array.raw)
    if issubclass(subscript.cls, str):
        refuse(b, operator.setitem, array, subscript, value)
    if isinstance(value, StringArray):
        call(b, operator.setitem, records, subscript, _as_records(b, value))
        return
    text = _text_for(b, array, value)
    if not array.raw.rank and array.raw.writeable and subscript == Tuple(()):
        call(b, _write, _codes(b, records), text)
        return
    one = record_at(new_records(b, records.dtype, ()), ())
    call(b, _write, _codes(b, one), text)
    call(b, operator.setitem, records, subscript, one)


@for_strings(np.copy, np.ndarray.copy, np.sort, np.argsort, np.unique, np.concatenate, np.take)
@for_strings(np.ndarray.sort, np.reshape, np.ndarray.reshape, np.ravel, np.ndarray.flatten)
@for_strings(np.transpose, np.ndarray.transpose, np.swapaxes, np.moveaxis, np.expand_dims, np.flip)
@for_strings(np.delete, np.repeat, np.roll, np.tile, as_strided)
def _through_records(b: Builder, function: Any, a: Value, /, *args: Value, **kw: Value) -> Value:
    if "order" in kw or not isinstance(a, StringArray | Tuple):
        refuse(b, function, a, *args)
    found = call(b, function, map_leaves(b, partial(_as_records, b), a), *args, **kw)
    return map_leaves(b, partial(_as_strings, b), found)


@for_strings(np.shape, np.ndim, np.size)
def _measure(b: Builder, function: Any, a: Value, /, *axis: Value) -> Value:
    if not isinstance(a, StringArray):
        refuse(b, function, a)
    return call(b, function, a.raw, *axis)


def _record_dtype(b: Builder, function: Any, dtype: Value) -> Value:
    found = any_dtype(b, dtype)
    if not (is_text(found) and found.itemsize and found.isnative):
        refuse(b, function, dtype)
    return Static(np.dtype([(TEXT, found)]))


@for_strings(np.empty, np.zeros)
def _new(b: Builder, function: Any, shape: Value, dtype: Value = NONE) -> Value:
    """Even an empty array is zeroed, since not every code is a character."""
    return _as_strings(b, call(b, np.zeros, shape, _record_dtype(b, function, dtype)))


@for_strings(np.empty_like, np.zeros_like)
def _new_like(b: Builder, function: Any, a: Value, /) -> Value:
    if not isinstance(a, StringArray):
        refuse(b, function, a)
    return _as_strings(b, call(b, np.zeros_like, _as_records(b, a)))


@for_strings(np.full)
def _full(b: Builder, function: Any, shape: Value, fill_value: Value, dtype: Value = NONE) -> Value:
    array = _new(b, function, shape, dtype)
    call(b, operator.setitem, array, Static(...), fill_value)
    return array


@for_strings(np.ndarray.fill)
def _fill(b: Builder, function: Any, a: Value, value: Value, /) -> None:
    if not isinstance(a, StringArray) or isinstance(value, Encoded):
        refuse(b, function, a, value)
    call(b, operator.setitem, a, Static(...), value)


def _compare(function: Any, b: Builder, x: Value, y: Value, /) -> Value:
    if isinstance(x, StringArray) and isinstance(y, StringArray):
        return call(b, function, _as_records(b, x), _as_records(b, y))
    array, text = (x, _plain(y)) if isinstance(x, StringArray) else (y, _plain(x))
    assert isinstance(array, StringArray)
    rule_out_none(b, text)
    if not isinstance(text, Textual) or (text.cls is str) != (array.dtype.kind == "U"):
        refuse(b, function, x, y)
    records = StructuredArray.over(b, array.raw.dtype, array.raw)
    codes = records.characters(b, fields_of(records.dtype)[TEXT])
    found = call(b, _match_each, codes, text)
    return found if function is operator.eq else call(b, np.logical_not, found)


def _match_each(codes: Any, text: Any) -> Any:
    """NumPy pads the shorter of two strings with zeros."""
    width = codes.shape[-1]
    found = np.empty(codes.shape[:-1], bool)
    wanted = np.empty(width, codes.dtype)
    _write(wanted, text)
    fits = True
    for k in steps(len(text) - width):
        fits &= code(text, width + k) == 0
    for at in np.ndindex(found.shape):
        same = fits
        for k in steps(width):
            same &= peek(codes, *at, k) == peek(wanted, k)
        poke(found, *at, same)
    return found if found.ndim else found[()]


_function: Any
for _function in (operator.eq, operator.ne):
    implements(_function, on=StringArray)(partial(_compare, _function))


def _has_scalar(b: Builder, args: tuple[Value, ...]) -> bool:
    has_array = any(issubclass(x.cls, np.ndarray) for x in args)
    return not has_array and any(isinstance(x, StringScalar) for x in args)


def _on_plain(function: Any, b: Builder, /, *args: Value) -> Value:
    return call(b, function, *map(_plain, args))


_RELATIONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_ARITHMETIC = (operator.add, operator.mul)
for _function in (*_RELATIONS, *_ARITHMETIC, operator.truth, len, iter, hash, key_hash, same_key):
    implements(_function, on=StringScalar, when=_has_scalar)(partial(_on_plain, _function))
for _function in (operator.getitem, operator.contains, operator.mod, int, float, ord):
    implements(_function, on=StringScalar, first=True)(partial(_on_plain, _function))


@implements(str, on=StringScalar, first=True)
def _str(b: Builder, value: StringScalar, /, *codec: Value) -> Value:
    return call(b, str, value.text, *codec)


@method(StringArray, "tolist")
def _tolist(b: Builder, array: StringArray, /) -> Value:
    if array.raw.rank != 1:
        refuse(b, np.ndarray.tolist, array)
    return map_leaves(b, _plain, call(b, list, array))
