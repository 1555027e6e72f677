"""Looks up `value.name`."""

from __future__ import annotations

import operator
import sys
from dataclasses import dataclass, replace
from enum import Enum, EnumType
from types import ModuleType, NoneType
from typing import NoReturn

import numpy as np

from tilery.abi import introspection
from tilery.abi.classes import MemberKind, is_written_in_python, obstacle_of, owner_of
from tilery.abi.crossing import kind_of_class
from tilery.abi.decorated import Decorated
from tilery.abi.introspection import getter_of, is_fixed, is_overridden
from tilery.abi.references import Reference
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import capture, current, is_global_object, member, query
from tilery.frontend.core.latest import latest
from tilery.frontend.core.registry import (
    ATTRIBUTES,
    METHODS,
    SEE_DOCS,
    call,
    implements,
    is_implemented,
)
from tilery.frontend.core.texts import Textual
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import (
    UNBOUND,
    Instance,
    Method,
    Scalar,
    SingletonType,
    Static,
    Tuple,
    TupleWithOperators,
    Union,
    Value,
    alternatives,
    constant,
)
from tilery.frontend.objects.exception_objects import ExceptionObject, instance_of
from tilery.frontend.objects.field_paths import at_path
from tilery.frontend.objects.held import Held
from tilery.frontend.objects.instances import attribute_of
from tilery.frontend.objects.members import find_in_class
from tilery.frontend.objects.models import Object, model_for
from tilery.frontend.objects.object_attributes import (
    Super,
    class_attribute,
    object_attribute,
    set_object_attribute,
    super_attribute,
)
from tilery.frontend.objects.opaque import Opaque, refuse_use
from tilery.frontend.objects.outer_variables import assign_outer
from tilery.frontend.objects.string_fields import StringScalar
from tilery.frontend.objects.structs import Struct
from tilery.frontend.objects.structured import Structured

_OF_MEMORY_MAPS = ("filename", "flush", "mode", "offset", "_mmap")
_IMMUTABLE = (np.dtype, np.finfo, np.iinfo, np.ufunc, type(sys.float_info))
_WITHOUT_FIELDS = (NoneType, str, bytes, tuple, list)


@dataclass(frozen=True)
class GlobalObject(Value):
    """A global object that has no model, such as one with settings.

    Only its attributes can be used.
    """

    reference: Reference
    of: type

    @staticmethod
    def at(b: Builder, reference: Reference) -> GlobalObject:
        capture(b, _extended(reference, "__class__"))
        return GlobalObject(reference, type(current(b, reference)))

    @property
    def cls(self) -> type:
        return self.of

    def value_type(self) -> SingletonType:
        return SingletonType(self)


def _extended(reference: Reference, name: str) -> Reference:
    return replace(reference, attributes=(*reference.attributes, name))


def get_attribute(b: Builder, value: Value, name: str, *, is_library: bool = False) -> Value:
    """Return `value.name`. Code that `is_library` sees the private members of models too."""
    if isinstance(value, Union):
        found = (METHODS.get((_kind(case), name)) for case in alternatives(value))
        if any(found):
            return Method(_call_method, Tuple((value, Static(name))))
    return b.share(each(b, lambda plain: _attribute(b, plain, name, is_library), value))


def _kind(value: Value) -> type[Value]:
    if isinstance(value, TupleWithOperators):
        return Tuple
    return Textual if isinstance(value, Textual) else type(value)


def _attribute(b: Builder, value: Value, name: str, is_library: bool = False) -> Value:
    if not is_library and (own := b.rules.attribute(b, value, name)):
        return own
    if isinstance(value, Tuple) and (fields := getattr(value.of, "_fields", None)) is not None:
        if is_overridden(value.of, name):
            return _defined_by_class(b, value, name) or _missing(b, value, name)
        if name in fields:
            return value.items[int(fields.index(name))]
    if isinstance(value, StringScalar) and name in dir(value.text.cls) and name[0] != "_":
        value = value.text
    if isinstance(value, Held):
        return call(b, getattr, value, Static(name))
    if isinstance(value, Structured) and value.has_attribute(b, name):
        return value.field(b, name)
    kind = _kind(value)
    if getter := ATTRIBUTES.get((kind, name)):
        if hasattr(value.cls, name):
            return getter(b, value)
    elif (function := METHODS.get((kind, name))) and hasattr(value.cls, name):
        return Method(function, value)
    if isinstance(value, ExceptionObject) and isinstance(value.state, Object):
        value = value.state
    if isinstance(value, Object):
        return object_attribute(b, value, name, is_library=is_library)
    if isinstance(value, Opaque):
        refuse_use(b, value)
    if isinstance(value, Method):
        b.refuse(f"the attribute '{name}' of a bound method cannot be compiled", SEE_DOCS)
    if isinstance(value, Super):
        return super_attribute(b, value, name)
    if isinstance(value, Instance) and (found := attribute_of(b, value, name)):
        return found
    if found := _defined_by_class(b, value, name):
        return found
    if isinstance(value, Struct) and not owner_of(value.cls, name):
        return value.load(b, name)
    if isinstance(value, GlobalObject):
        inner = _extended(value.reference, name)
        has_model = kind_of_class(type(current(b, inner)))
        is_bare = is_global_object(b, inner) and not has_model
        return GlobalObject.at(b, inner) if is_bare else at_path(latest(b, inner), inner)
    if isinstance(value, Static) and value.value is not None:
        return _static_attribute(b, value, name)
    if value.cls is np.ndarray and name in _OF_MEMORY_MAPS:
        b.refuse(f"'{name}' of a memory map cannot be compiled", "Use it outside the kernel.")
    _missing(b, value, name)


def _assignable(b: Builder, owner: Value, name: str) -> Reference | None:
    """Return where a module has an attribute, or a class a plain one of its own."""
    if not isinstance(owner, Static):
        return None
    holder = owner.value
    if type(holder) is ModuleType and owner.reference and not is_fixed(holder):
        return _extended(owner.reference, name)
    if not (isinstance(holder, type) and is_written_in_python(holder) and not obstacle_of(holder)):
        return None
    found = find_in_class(b, holder, name)
    is_own = found and found.kind is MemberKind.VALUE and found.owner is holder
    return found.reference() if found and is_own and not name.startswith("__") else None


def set_attribute(
    b: Builder, owner: Value, name: str, value: Value, *, is_library: bool = False
) -> None:
    """Emit `owner.name = value`, or `del owner.name` if the value is `UNBOUND`."""

    def store(one: Value) -> None:
        if b.rules.store_attribute(b, one, name, value):
            return
        if isinstance(one, ExceptionObject):
            one = instance_of(b, one)
        is_plain = one.cls in _WITHOUT_FIELDS or isinstance(one, Scalar)
        if is_plain and not hasattr(one.cls, name):
            b.fail(AttributeError, f"'{one.cls.__name__}' object has no attribute '{name}'")
        if isinstance(one, Object):
            set_object_attribute(b, one, name, value, is_library=is_library)
        elif isinstance(one, Structured) and one.has_attribute(b, name) and value != UNBOUND:
            call(b, operator.setitem, one, Static(name), value)
        elif isinstance(one, Struct):
            if value == UNBOUND:
                one.load(b, name)
            one.store(b, name, value)
        elif value != UNBOUND and (place := _assignable(b, one, name)):
            assign_outer(b, place, value)
        elif isinstance(one, Static) and isinstance(one.value, type):
            b.refuse(
                f"assigning to an attribute of the class {one.value.__name__} cannot be compiled",
                f"Give '{name}' its first value in the body of that very class.",
            )
        else:
            b.refuse(
                "assigning to an attribute cannot be compiled",
                "Keep the value in a variable or an array.",
            )

    each(b, store, owner)


def _defined_by_class(b: Builder, value: Value, name: str) -> Value | None:
    """Return the value of a property, or a named tuple's member, or None if there is neither."""
    if isinstance(value, Tuple | Static | GlobalObject) and getter_of(value.cls, name):
        return call(b, query(b, getter_of, value.cls, name), value)
    if isinstance(value, Tuple) and _is_added(value.cls, name):
        found = find_in_class(b, value.cls, name)
        return found.bound(b, value, value.cls) if found else None
    return None


def _is_added(cls: type, name: str) -> bool:
    """Return whether it is a named tuple whose class may have this member from the user."""
    is_named = issubclass(cls, tuple) and hasattr(cls, "_fields")
    is_standard = name in ("_asdict", "_make", "_replace", "__new__")
    return is_named and not is_standard and owner_of(cls, name) not in (None, tuple, object)


def _missing(b: Builder, value: Value, name: str) -> NoReturn:
    if query(b, hasattr, value.cls, name) == constant(False):
        b.fail(AttributeError, f"'{value.describe()}' object has no attribute '{name}'")
    b.refuse(f"{value.describe()}.{name} cannot be compiled", SEE_DOCS)


def _static_attribute(b: Builder, value: Static, name: str) -> Value:
    owner = value.value
    if isinstance(owner, ModuleType) and is_fixed(owner):
        return member(b, owner, name)
    if introspection.is_logger(owner) and introspection.unbound_method(owner, name):
        found = query(b, introspection.unbound_method, owner, name)
        if isinstance(found, Static) and is_implemented(found.value):
            return Method(found.value, value)
    is_ufunc = isinstance(owner, Decorated) and owner.layout
    if is_ufunc and (function := METHODS.get((Static, f"ufunc.{name}"))):
        return Method(function, value)
    is_class_name = name == "__name__" and isinstance(owner, type) and not _has_plain_members(owner)
    if (
        is_class_name
        or owner is str
        or owner is bytes
        or isinstance(owner, (Enum, EnumType, *_IMMUTABLE))
    ):
        cls = owner if isinstance(owner, type) else type(owner)
        try:
            return query(b, getattr, owner, name, name=f"{cls.__name__}.{name}")
        except AttributeError as error:
            b.fail(AttributeError, str(error))
    if isinstance(owner, type) and (_has_plain_members(owner) or _is_added(owner, name)):
        return class_attribute(b, owner, name)
    if isinstance(owner, str | bytes):
        _missing(b, value, name)
    if value.reference is None:
        b.refuse(
            f"the attribute '{name}' of a {value.describe()} cannot be compiled here",
            "If it is data, look it up outside the kernel and pass it in. Otherwise use jit.",
        )
    return latest(b, _extended(value.reference, name))


def _has_plain_members(cls: type) -> bool:
    is_users = is_written_in_python(cls) and not obstacle_of(cls)
    is_ours = introspection.is_library(cls.__module__) or model_for(cls) is not None
    return is_users or is_ours or cls is object


def _call_method(b: Builder, target: Tuple, /, *args: Value, **kwargs: Value) -> Value:
    """Call a method of a value whose type is known only at run time."""
    receiver, name = target.items
    assert isinstance(name, Static)
    return each(b, lambda one: call(b, _attribute(b, one, name.value), *args, **kwargs), receiver)


implements(_call_method, unions=True)(_call_method)
