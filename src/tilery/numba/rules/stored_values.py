"""Casts what compiled code puts into a typed container or a field. See `numba.stored_values`."""

from __future__ import annotations

from functools import partial
from typing import Any

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import NONE, Scalar, Static, Tuple, Value
from tilery.frontend.objects.models import family_of
from tilery.frontend.objects.string_fields import StringScalar
from tilery.frontend.objects.struct_construction import new_struct
from tilery.numba.core import types
from tilery.numba.rules.conversions import cast, kind_of
from tilery.numba.rules.value_types import type_of
from tilery.numba.stored_values import TEXT_TYPES, dtype_of, may_store, mismatch
from tilery.numba.typed import Dict

_NOMINAL = (types.ListType, types.DictType, types.SetType, types.ClassInstanceType, types.StructRef)


def stored(b: Builder, value: Value, type_: Any, *, is_item: bool = True) -> Value:
    """Return a value as a type keeps it. Raise CompileError if it cannot be cast."""

    def convert(one: Value) -> Value:
        if one == NONE and b.open_cases and not isinstance(type_, types.Optional):
            b.fail(TypeError, f"expected {type_}, got None")
        return _converted(b, one, type_, is_item) or b.refuse(
            mismatch(type_of(one), type_), "Convert the value, or declare another type."
        )

    with b.in_library():
        return each(b, convert, value)


def _converted(b: Builder, value: Value, type_: Any, is_item: bool) -> Value | None:
    if isinstance(type_, types.DeferredType):
        return _converted(b, value, type_.get(), is_item)
    if isinstance(type_, types.Optional):
        return value if value == NONE else _converted(b, value, type_.type, is_item)
    if (dtype := dtype_of(type_)) is not None:
        if not (isinstance(value, Scalar) and may_store(value.dtype, dtype, is_item=is_item)):
            return None
        return Scalar(kind_of(dtype), cast(value, dtype).exprs)
    if isinstance(type_, TEXT_TYPES):
        text = value.text if isinstance(value, StringScalar) else value
        return text if text.cls is str else None
    if isinstance(type_, types.BaseTuple):
        if not (isinstance(value, Tuple) and len(value.items) == len(type_.types)):
            return None
        items = map(partial(stored, b, is_item=is_item), value.items, type_.types)
        return Tuple(tuple(items), getattr(type_, "instance_class", tuple))
    if isinstance(type_, types.Array):
        given = type_of(value)
        shape = (given.dtype, given.ndim) if isinstance(given, types.Array) else None
        return value if shape == (type_.dtype, type_.ndim) else None
    if isinstance(type_, types.DictType) and value.cls is dict:  # Numba's own dicts are typed.
        return _as_typed_dict(b, value, type_)
    if isinstance(type_, _NOMINAL):
        return value if _is_like(type_of(value), type_) else None
    return value


def _as_typed_dict(b: Builder, plain: Value, type_: types.DictType) -> Value:
    return new_struct(b, family_of(Dict), _items=plain, _type=Static(type_))


def _is_like(given: Any, declared: Any) -> bool:
    """Return whether two types agree, as far as they are known. Layouts are not always."""
    if isinstance(given, types.Undefined) or isinstance(declared, types.Undefined):
        return True
    match given, declared:
        case types.DeferredType(), _:
            return _is_like(given.get(), declared)
        case _, types.DeferredType():
            return _is_like(given, declared.get())
        case types.ListType(), types.ListType():
            return _is_like(given.item_type, declared.item_type)
        case types.DictType(), types.DictType():
            return all(map(_is_like, given.keyvalue_type, declared.keyvalue_type))
        case types.SetType(), types.SetType():
            return _is_like(given.key_type, declared.key_type)
        case types.Array(), types.Array():
            return (given.dtype, given.ndim) == (declared.dtype, declared.ndim)
    return bool(given == declared)
