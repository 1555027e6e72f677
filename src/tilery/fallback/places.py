"""Values that a region reaches through an object, such as `self.grid` or `config["dt"]`.

Such a place becomes a variable of the kernel: read before it starts, and written when it ends.
That is sound only for plain storage, which runs no code, and that has no second name.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import Enum, EnumType
from types import FunctionType, MemberDescriptorType, ModuleType, NoneType, SimpleNamespace
from typing import Any, NamedTuple, cast

import numpy as np

from tilery.abi.models.scalars import PYTHON_SCALARS
from tilery.abi.references import Reference, resolve
from tilery.fallback.access_paths import AccessPath, PathStep
from tilery.fallback.bailout import Bailout
from tilery.runtime.draws import is_generator

# What the compiler has its own attributes and subscripts for.
_VALUES = (np.ndarray, np.generic, *PYTHON_SCALARS, tuple, str, NoneType, np.dtype, np.ufunc)
_OPAQUE = (*_VALUES, np.finfo, np.iinfo, Enum, EnumType)
_PLAIN_CLASSES = (object, SimpleNamespace, ModuleType)
_PLAIN_READS = {cls.__getattribute__ for cls in _PLAIN_CLASSES}
_PLAIN_WRITES = {cls.__setattr__ for cls in _PLAIN_CLASSES}


class Missing(Enum):
    """Stands for the value of a variable that is unbound, or that a kernel did not assign."""

    MISSING = 0


MISSING = Missing.MISSING


class Place(NamedTuple):
    """The end of as much of an access path as leads through plain storage."""

    # Each step has a holder, whether it is by attribute, and the key.
    steps: tuple[tuple[Any, bool, Any], ...]
    value: object


def follow(path: AccessPath, variables: Mapping[str, Any], *, writes: bool = False) -> Place:
    """Return the place that a path leads to. Raises Bailout if a step fails or would run code."""
    value = variables[path.root]
    taken: tuple[tuple[Any, bool, Any], ...] = ()
    for is_attribute, key, is_variable in path.steps:
        cls = type(value)
        key = variables[key] if is_variable else key
        if issubclass(cls, _OPAQUE) or is_generator(value):
            break
        if not (is_attribute or (cls in (dict, list) and type(key) in (str, int))):
            break
        if cls is list and type(key) is int and -len(value) <= key < 0:
            key += len(value)
        taken += ((value, is_attribute, key),)
        stores = writes and len(taken) == len(path.steps)
        try:
            value = _attribute(value, key, stores) if is_attribute else value[key]
        except (LookupError, TypeError):
            raise Bailout(f"'{path.prefix(len(taken))}' does not exist") from None
        except Bailout as bailout:
            raise Bailout(f"'{path.prefix(len(taken))}' {bailout}") from None
    return Place(taken, value)


def check_plain(reference: Reference) -> None:
    """Raise Bailout if a global's attributes could give another value at each use."""
    steps = tuple(PathStep(True, name) for name in reference.attributes if name != "__class__")
    with suppress(NameError, AttributeError):
        root = resolve(replace(reference, attributes=()))
        follow(AccessPath(reference.name, steps), {reference.name: root})


def _inherited(cls: type, name: str) -> object:
    for base in cls.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return MISSING


def _class_attribute(cls: type, name: str, stores: bool) -> object:
    value, metaclass = _inherited(cls, name), type(cls)
    is_plain = _inherited(metaclass, "__getattribute__") is type.__getattribute__
    if stores or value is MISSING or not is_plain or _inherited(metaclass, name) is not MISSING:
        raise Bailout("is not a plain constant of the class")
    if hasattr(type(value), "__get__") and type(value) not in (staticmethod, FunctionType):
        raise Bailout(f"is a method of {cls.__name__}, which cannot be compiled")
    return getattr(cls, name)


def _attribute(holder: object, name: str, stores: bool) -> object:
    cls: Any = type(holder)
    if issubclass(cls, type):
        return _class_attribute(cast(type, holder), name, stores)
    shared = _inherited(cls, name)
    is_stored = type(shared) in (MemberDescriptorType, staticmethod)
    is_slot = type(shared) is MemberDescriptorType
    if shared is not MISSING and not is_stored and hasattr(type(shared), "__get__"):
        if callable(shared) or isinstance(shared, classmethod):
            raise Bailout(f"is a method of {cls.__name__}, which cannot be compiled")
        if hasattr(type(shared), "__set__") or name not in getattr(holder, "__dict__", ()):
            raise Bailout("is a property, whose code must run at each use")
    if cls.__getattribute__ not in _PLAIN_READS or (
        stores and cls.__setattr__ not in _PLAIN_WRITES
    ):
        raise Bailout(f"belongs to a {cls.__name__}, which has its own way with attributes")
    if stores and not is_slot and (not cls.__dictoffset__ or hasattr(type(shared), "__set__")):
        raise Bailout("cannot be assigned in the plain way")
    try:
        return object.__getattribute__(holder, name)
    except AttributeError:
        if stores and not hasattr(cls, "__getattr__"):
            return MISSING
        raise Bailout(f"is not stored in the {cls.__name__}") from None


def store(place: Place, value: object) -> None:
    holder, is_attribute, key = place.steps[-1]
    if is_attribute:
        setattr(holder, key, value)
    else:
        holder[key] = value


def check_unaliased(paths: Sequence[AccessPath], places: Sequence[Place], written: int) -> None:
    """Raise Bailout if another path may lead to the place at `written`, or through it."""
    path, (holder, is_attribute, key) = paths[written], places[written].steps[-1]
    for other, place in zip(paths, places, strict=True):
        for its_holder, by_attribute, its_key in place.steps:
            # An attribute may also be an item of `__dict__`.
            is_same = its_key == key and (its_holder is holder or by_attribute != is_attribute)
            if is_same and (found := other.prefix(len(place.steps))) != path:
                raise Bailout(f"assigning to '{path}' may change '{found}' too")
