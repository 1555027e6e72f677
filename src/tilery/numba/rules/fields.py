"""Reads and assigns the declared fields of jitclasses, structrefs and records."""

from __future__ import annotations

import operator
from typing import Any, cast

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import query
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.values import UNBOUND, Static, Value, constant, is_constant, python_object
from tilery.frontend.objects.forms import FIELD_FORMS
from tilery.frontend.objects.models import Object, family_of, models
from tilery.frontend.objects.object_attributes import or_else
from tilery.frontend.objects.struct_construction import new_struct
from tilery.frontend.objects.structured import Structured
from tilery.numba.core import types
from tilery.numba.core.casting import DType
from tilery.numba.experimental import structref
from tilery.numba.experimental.jitclass import describe_spec, instance_type_of
from tilery.numba.rules.object_types import DeclaredObject, declared_type
from tilery.numba.rules.overloads import ask, is_extended
from tilery.numba.rules.stored_values import stored
from tilery.numba.rules.value_types import type_of
from tilery.numba.stored_values import dtype_of, slot_of, zero_of


class StructRefValue(DeclaredObject):
    pass


FIELD_FORMS[StructRefValue] = FIELD_FORMS[Object]


@models(structref.StructRefProxy, kind=StructRefValue, constructs=False)
class _StructRef:
    """Its methods are all overloads."""


def _fields(b: Builder, value: Value) -> dict[str, types.Type] | None:
    """Return the declared fields of a value, or None if it is of another kind."""
    if isinstance(value, StructRefValue):
        type_ = declared_type(b, value)
        return type_.field_dict if isinstance(type_, types.StructRef) else None
    if isinstance(value, Object) and (instance := instance_type_of(value.cls)):
        query(b, describe_spec, value.cls)
        return instance.struct
    return None


def load_field(b: Builder, value: Value, name: str) -> Value | None:
    """Return a declared field, or None if the value has none of this name."""
    if (type_ := (_fields(b, value) or {}).get(name)) is None:
        return None
    assert isinstance(value, Object)

    def unassigned() -> Value:
        if dtype_of(type_) is None and not isinstance(type_, types.Optional):
            b.fail(AttributeError, f"the field '{name}' is read before it is assigned")
        return constant(zero_of(type_))

    return or_else(b, value.get(b, slot_of(name)), unassigned)


def record_field_dtype(records: Structured, key: Value) -> DType | None:
    """Return the dtype of the numbers in the field that a key names, or None if there are none."""
    names = records.dtype.names or ()
    name = python_object(key) if is_constant(key) else None
    is_position = records.is_element and type(name) is int and name in range(len(names))
    if not (is_position or (isinstance(name, str) and name in names)):
        return None
    dtype: DType = records.dtype[cast(Any, name)].base
    return dtype if dtype.kind in "biufc" else None


def store_field(b: Builder, owner: Value, name: str, value: Value) -> bool:
    """Assign to a declared field, and return whether the owner has one of this name."""
    if isinstance(owner, Structured) and record_field_dtype(owner, Static(name)) is not None:
        if is_field := owner.is_element or not hasattr(owner.cls, name):
            call(b, operator.setitem, owner, Static(name), value)
        return is_field
    if (fields := _fields(b, owner)) is None:
        return False
    assert isinstance(owner, Object)
    if name not in fields:
        if isinstance(owner, StructRefValue) or not hasattr(owner.cls, name):
            hint = "Declare it with the others."
            b.refuse(f"{owner.describe()} has no field '{name}' to assign to", hint)
        return False
    if value == UNBOUND:
        b.refuse("a declared field cannot be deleted", "Remove the `del`.")
    owner.store(b, slot_of(name), stored(b, value, fields[name], is_item=False))
    return True


@implements(structref.new)
def _new(b: Builder, struct_type: Value) -> Value:
    if not (isinstance(struct_type, Static) and isinstance(struct_type.value, types.StructRef)):
        b.refuse("structref.new() takes the type of a struct", "Pass an instance of StructRef.")
    return _struct(b, struct_type.value, {})


def _struct(b: Builder, type_: types.StructRef, values: dict[str, Value]) -> Value:
    proxy = python_object(ask(b, structref.proxy_of, type(type_)))
    declared = type_.field_dict
    fields = {slot_of(x): stored(b, y, declared[x], is_item=False) for x, y in values.items()}
    return new_struct(b, family_of(proxy), _type=Static(type_), **fields)


def construct(
    b: Builder, cls: Any, args: tuple[Value, ...], kwargs: dict[str, Value]
) -> Value | None:
    """Return the struct that a call makes, or None if the callee is no constructor of structs."""
    if not (isinstance(cls, type) and is_extended(b, cls)):
        return None
    if not (found := python_object(ask(b, structref.constructor_of, cls))):
        return None
    kind, names = found
    try:
        given = structref.bound_fields(names, args, kwargs)
    except TypeError as error:
        b.refuse(f"{cls.__name__}(): {error}", f"Its fields are {', '.join(names)}.")
    return _struct(b, kind([(name, type_of(value)) for name, value in given.items()]), given)
