"""Looks up `value.name`."""

from __future__ import annotations

import inspect
import sys
from dataclasses import replace
from enum import Enum, EnumType
from types import FunctionType, ModuleType

import numpy as np

from tilery.frontend.builder import Builder
from tilery.frontend.captures import capture, is_fixed
from tilery.frontend.registry import ATTRIBUTES, METHODS, SEE_DOCS, call, implements
from tilery.frontend.unions import each
from tilery.frontend.values import Method, Static, Tuple, Union, Value, alternatives, constant

_OF_MEMORY_MAPS = ("filename", "flush", "mode", "offset", "_mmap")
_IMMUTABLE = (np.dtype, np.finfo, np.iinfo, np.ufunc, Enum, EnumType, type(sys.float_info))


def get_attribute(b: Builder, value: Value, name: str) -> Value:
    if isinstance(value, Union):
        found = (METHODS.get((type(case), name)) for case in alternatives(value))
        if any(found):
            return Method(_call_method, Tuple((value, Static(name))))
    return b.share(each(b, lambda plain: _attribute(b, plain, name), value))


def _attribute(b: Builder, value: Value, name: str) -> Value:
    if getter := ATTRIBUTES.get((type(value), name)):
        if hasattr(value.cls, name):
            return getter(b, value)
    elif (function := METHODS.get((type(value), name))) and hasattr(value.cls, name):
        return Method(function, value)
    if isinstance(value, Tuple) and name in getattr(value.of, "_fields", ()):
        return value.items[getattr(value.of, "_fields", ()).index(name)]
    if isinstance(value, Tuple) and not name.startswith("_"):
        member = inspect.getattr_static(value.of, name, None)
        if isinstance(member, property):
            return call(b, member.fget, value)
        if isinstance(member, FunctionType):
            return Method(member, value)
    if isinstance(value, Static) and value.value is not None:
        return _static_attribute(b, value, name)
    if value.cls is np.ndarray and name in _OF_MEMORY_MAPS:
        b.refuse(f"'{name}' of a memory map cannot be compiled", "Use it outside the kernel.")
    if not hasattr(value.cls, name):
        b.fail(AttributeError, f"'{value.describe()}' object has no attribute '{name}'")
    b.refuse(f"{value.describe()}.{name} cannot be compiled", SEE_DOCS)


def _static_attribute(b: Builder, value: Static, name: str) -> Value:
    owner = value.value
    if isinstance(owner, _IMMUTABLE) or (isinstance(owner, ModuleType) and is_fixed(owner)):
        if not hasattr(owner, name):
            b.refuse(f"{owner!r} has no attribute '{name}'", "Check its spelling.")
        return constant(getattr(owner, name))
    if value.reference is None or isinstance(owner, str):
        b.refuse(
            f"the attribute '{name}' of a {value.describe()} cannot be compiled here",
            "Look it up outside the kernel, and pass the value itself.",
        )
    attributes = (*value.reference.attributes, name)
    return capture(b, replace(value.reference, attributes=attributes))


def _call_method(b: Builder, target: Tuple, /, *args: Value, **kwargs: Value) -> Value:
    """Calls a method of a value whose type is known only at run time."""
    receiver, name = target.items
    assert isinstance(name, Static)
    return each(b, lambda one: call(b, _attribute(b, one, name.value), *args, **kwargs), receiver)


implements(_call_method, unions=True)(_call_method)
