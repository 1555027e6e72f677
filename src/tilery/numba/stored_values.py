"""Converts what Python puts into a typed container or a field, and what it reads from one.

A number is kept as NumPy's scalar of the declared type, unless Python has that very type. So
compiled code finds just what was declared. Python reads its own numbers, as it does from Numba.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from tilery.abi.models.scalars import PYTHON_CLASSES
from tilery.numba.core import types
from tilery.numba.core.errors import TypingError
from tilery.numba.core.specimens import NoSpecimen, specimen
from tilery.numba.core.typing.typeof import typeof
from tilery.numba.np.numpy_support import NUMBER_CLASSES, as_dtype

Converter = Callable[[Any], Any]

_INT64 = range(-(2**63), 2**63)
TEXT_TYPES = (types.UnicodeType, types.UnicodeCharSeq)


def dtype_of(type_: object) -> np.dtype[Any] | None:
    """Return the dtype of a type of number, or None for any other type."""
    if not isinstance(type_, NUMBER_CLASSES):
        return None
    return as_dtype(types.unliteral(type_))


def slot_of(field: str) -> str:
    """Return the attribute that holds a declared field. Its own name is left to a property."""
    return f"_field_{field}"


def may_store(given: np.dtype[Any], declared: np.dtype[Any], *, is_item: bool) -> bool:
    """Return whether a number may be cast. A field takes more than an item of a container does."""
    if given.kind == "c" or not is_item:
        return given.kind != "c" or declared.kind == "c"
    if declared.kind == "c":
        return np.can_cast(given, declared)
    return given.kind != "f" or declared.kind in "fb"


def mismatch(given: object, declared: object) -> str:
    return f"cannot safely cast {given} to {declared}. Please cast explicitly."


def _refuse(value: object, type_: object) -> Any:
    try:
        given: object = typeof(value)
    except (TypeError, ValueError):
        given = type(value).__name__
    raise TypingError(mismatch(given, type_))


@cache
def writer(type_: Any, is_item: bool = True) -> Converter:
    """Return what gives a value as a type keeps it, or raises TypingError."""
    if isinstance(type_, types.DeferredType):
        return lambda value: writer(type_.get(), is_item)(value)
    if isinstance(type_, types.Optional):
        inner = writer(type_.type, is_item)
        return lambda value: None if value is None else inner(value)
    if (dtype := dtype_of(type_)) is not None:
        return partial(_number, type_, dtype, PYTHON_CLASSES.get(dtype, dtype.type), is_item)
    if isinstance(type_, TEXT_TYPES):
        return lambda value: str(value) if isinstance(value, str) else _refuse(value, type_)
    if isinstance(type_, types.BaseTuple):
        return partial(_tuple, type_, [writer(item, is_item) for item in type_.types])
    if isinstance(type_, types.Array):
        return partial(_array, type_)
    return partial(_other, type_)


def _number(type_: Any, dtype: np.dtype[Any], cls: type, is_item: bool, value: Any) -> Any:
    if type(value) is cls and (cls is not int or value in _INT64):
        return value
    given = np.asarray(value) if isinstance(value, int | float | complex | np.generic) else None
    if given is None or given.dtype.kind not in "biufc":
        _refuse(value, type_)
    assert given is not None
    if not may_store(given.dtype, dtype, is_item=is_item):
        _refuse(value, type_)
    with np.errstate(all="ignore"):
        return cls(given.astype(dtype)[()])


def _tuple(type_: Any, writers: list[Converter], value: Any) -> Any:
    if not isinstance(value, tuple) or len(value) != len(writers):
        _refuse(value, type_)
    items = [write(item) for write, item in zip(writers, value, strict=True)]
    return tuple.__new__(getattr(type_, "instance_class", tuple), items)


def _array(type_: Any, value: Any) -> Any:
    given: Any = typeof(value) if isinstance(value, np.ndarray) else _refuse(value, type_)
    has_layout = type_.layout == "A" or value.flags[type_.layout]
    is_alike = (given.dtype, given.ndim) == (type_.dtype, type_.ndim)
    if not (is_alike and has_layout and (given.mutable or not type_.mutable)):
        _refuse(value, type_)
    return value


def _other(type_: Any, value: Any) -> Any:
    if isinstance(type_, types.FunctionType) and callable(value):
        return value
    return value if typeof(value) == type_ else _refuse(value, type_)


@cache
def reader(type_: Any) -> Converter | None:
    """Return what makes Python's numbers of the NumPy scalars in a value, if it may have any."""
    if isinstance(type_, types.Optional):
        inner = reader(type_.type)
        return inner and (lambda value: None if value is None else inner(value))
    if (dtype := dtype_of(type_)) is not None:
        return None if dtype in PYTHON_CLASSES else _plain
    is_tuple = isinstance(type_, types.BaseTuple)
    return _plain if is_tuple and any(map(reader, type_.types)) else None


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_plain, value))
    return value.item() if isinstance(value, np.number) else value


def read(type_: Any, value: Any) -> Any:
    """Return a stored value as Python sees it."""
    convert = reader(type_)
    return convert(value) if convert else value


@cache
def usual_items(type_: Any) -> Any:
    """Return a plain list or dict that shows the compiler what a typed one would hold."""
    is_list = isinstance(type_, types.ListType)
    try:
        if is_list:
            return [specimen(type_.item_type)]
        value = True if isinstance(type_, types.SetType) else specimen(type_.value_type)
        return {specimen(type_.key_type): value}
    except (NoSpecimen, TypeError):
        return [] if is_list else {}


def zero_of(type_: Any) -> Any:
    """Return what a field has before it is assigned. Raise AttributeError if it has nothing."""
    if isinstance(type_, types.Optional):
        return None
    if dtype_of(type_) is None:
        raise AttributeError(f"a field of type {type_} is read before it is assigned")
    return writer(type_)(False)
