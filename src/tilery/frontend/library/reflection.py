"""`getattr`, `hasattr`, `setattr`, `delattr` and `issubclass`, and `operator.methodcaller`."""

from __future__ import annotations

import operator
from collections import Counter
from types import MethodType
from typing import Any

from tilery.abi.classes import MemberKind, owner_of
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import query
from tilery.frontend.core.registry import SEE_DOCS, call, implements
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import (
    UNBOUND,
    Method,
    Static,
    Tuple,
    Value,
    constant,
    is_constant,
    python_object,
)
from tilery.frontend.objects.attributes import get_attribute, set_attribute
from tilery.frontend.objects.members import find_in_class
from tilery.frontend.objects.models import Object, is_public_field, models
from tilery.frontend.objects.object_attributes import constant_name, or_else
from tilery.frontend.objects.structs import Struct

_MAY_RAISE = (MemberKind.PROPERTY, MemberKind.CACHED_PROPERTY)
_KINDS_OF_METHOD: tuple[object, ...] = ([].append, [].__len__, Counter().most_common)


def _runs_code(b: Builder, value: Value, name: str) -> bool:
    """Return whether the user's code may decide if the value has this attribute."""
    if isinstance(value, Object) and value.family.model:
        return False
    member = find_in_class(b, value.cls, name) if isinstance(value, Object | Tuple) else None
    has_fallback = isinstance(value, Object) and find_in_class(b, value.cls, "__getattr__")
    return bool(has_fallback or (member and member.kind in _MAY_RAISE))


def _is_there(b: Builder, value: Value, name: str) -> Value:
    """Return whether it has an attribute that runs no code. The result may be a union."""
    if isinstance(value, Static):
        return query(b, hasattr, value.value, name)
    if isinstance(value, Method):
        if value.cls is MethodType:
            is_own = hasattr(_KINDS_OF_METHOD[-1], name)
            return constant(True) if is_own else query(b, hasattr, value.function, name)
        if len({hasattr(method, name) for method in _KINDS_OF_METHOD}) > 1:
            b.refuse(f"whether this method has '{name}' is not known", "Ask outside the kernel.")
        return constant(hasattr(_KINDS_OF_METHOD[0], name))
    if isinstance(value, Object) and is_public_field(value, name):
        return constant(True)
    member = find_in_class(b, value.cls, name)
    if isinstance(value, Struct) and not value.family.model:
        if member and member.kind is MemberKind.UNKNOWN and not name.startswith("__"):
            member.refuse(b)
        if member is None or member.kind is MemberKind.SLOT:
            return each(b, lambda field: constant(field != UNBOUND), value.get(b, name))
    elif (
        member is None and owner_of(value.cls, "__dict__") and not isinstance(value, Struct | Tuple)
    ):
        b.refuse(f"hasattr() of a {value.describe()} cannot be compiled", SEE_DOCS)
    return constant(member is not None)


def _or_default(value: Any, name: str, default: Any) -> Any:
    try:
        return getattr(value, name)
    except AttributeError:
        return default


def _can_be_read(value: Any, name: str) -> bool:
    try:
        getattr(value, name)
    except AttributeError:
        return False
    return True


@implements(hasattr)
def _hasattr(b: Builder, value: Value, name: Value, /) -> Value:
    if _runs_code(b, value, text := constant_name(b, name)):
        return call(b, _can_be_read, value, name)
    return _is_there(b, value, text)


@implements(getattr)
def _getattr(b: Builder, value: Value, name: Value, default: Value | None = None, /) -> Value:
    text = constant_name(b, name)
    if default is None:
        return get_attribute(b, value, text)
    if _runs_code(b, value, text):
        return call(b, _or_default, value, name, default)
    if isinstance(value, Struct) and not value.family.model:
        member = find_in_class(b, value.cls, text)
        if member is None or member.kind is MemberKind.SLOT:
            return or_else(b, value.get(b, text), lambda: default)
    return (
        default if _is_there(b, value, text) == constant(False) else get_attribute(b, value, text)
    )


@implements(setattr)
def _setattr(b: Builder, owner: Value, name: Value, value: Value, /) -> None:
    set_attribute(b, owner, constant_name(b, name), value)


@implements(delattr)
def _delattr(b: Builder, owner: Value, name: Value, /) -> None:
    set_attribute(b, owner, constant_name(b, name), UNBOUND)


@implements(issubclass)
def _issubclass(b: Builder, cls: Value, classes: Value, /) -> Value:
    try:
        wanted: Any = python_object(classes) if is_constant(classes) else None
        return query(b, issubclass, cls.value if isinstance(cls, Static) else None, wanted)
    except TypeError as error:
        b.fail(TypeError, str(error))


@models(operator.methodcaller)
class _MethodCaller:
    def __init__(self, name: str, /, *args: Any) -> None:
        self._name, self._args = name, args

    def __call__(self, value: Any, /) -> Any:
        return getattr(value, self._name)(*self._args)
