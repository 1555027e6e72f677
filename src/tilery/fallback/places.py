"""Values that a region reaches through an object, such as `self.grid` or `config["dt"]`.

Such a place becomes a variable of the kernel, which `links` keeps in step with it if it must.
That is sound only for plain storage, which runs no code, and that has no second name.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import Enum, EnumType
from types import FunctionType, MemberDescriptorType, ModuleType, NoneType, SimpleNamespace
from typing import Any, NamedTuple, cast

import numpy as np

from tilery.abi.crossing import kind_of_class
from tilery.abi.exit_tests import holds, references_in
from tilery.abi.introspection import is_logger
from tilery.abi.lookup_log import is_undefined, peek
from tilery.abi.models.scalars import PYTHON_SCALARS
from tilery.abi.references import Lookup, Query, Reference, resolve
from tilery.fallback.access_paths import AccessPath, PathStep
from tilery.fallback.bailout import Bailout, NeedsObjects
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
CELL_KEY = "cell_contents"

Step = tuple[Any, bool, Any]  # It has a holder, whether it is by attribute, and the key.


class Place(NamedTuple):
    """The end of as much of an access path as leads through plain storage."""

    steps: tuple[Step, ...]
    value: object


def follow(path: AccessPath, variables: Mapping[str, Any], *, writes: bool = False) -> Place:
    """Return the place that a path leads to. Raises Bailout if a step fails or would run code."""
    value = variables[path.root]
    taken: tuple[Step, ...] = ()
    for is_attribute, key, is_variable in path.steps:
        cls = type(value)
        key = variables[key] if is_variable else key
        if issubclass(cls, _OPAQUE) or is_generator(value) or is_logger(value):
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
            raise Bailout(
                f"'{path.prefix(len(taken))}' does not exist", subject=str(path)
            ) from None
        except Bailout as bailout:
            error = NeedsObjects if kind_of_class(cls) else Bailout
            raise error(f"'{path.prefix(len(taken))}' {bailout}", subject=str(path)) from None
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


def restore(place: Place) -> None:
    """Give a place the value that it had when it was found, or none."""
    holder, is_attribute, key = place.steps[-1]
    if place.value is not MISSING:
        store(place, place.value)
    elif is_attribute:
        delattr(holder, key)
    else:
        del holder[key]


def load(place: Place) -> object:
    holder, is_attribute, key = place.steps[-1]
    return getattr(holder, key) if is_attribute else holder[key]


def steps_of(reference: Reference) -> Iterator[Step]:
    """Yield the look-ups by which compiled code finds a global, a cell or a default."""
    source, name = reference.source, reference.name
    if isinstance(source, Query):
        if source.function is getattr:
            yield source.arguments[0], True, source.arguments[1]
        for inner in _references_behind(source):
            yield from steps_of(inner)
    elif reference.kind is Lookup.GLOBAL:
        yield from ((scope, False, name) for scope in (source.__globals__, vars(builtins)))
    elif reference.kind is Lookup.CELL:
        yield (source.__closure__ or ())[source.__code__.co_freevars.index(name)], True, CELL_KEY
    elif reference.kind is Lookup.DEFAULT:
        yield source.__kwdefaults__, False, name
    for depth, attribute in enumerate(reference.attributes):
        yield peek(replace(reference, attributes=reference.attributes[:depth])), True, attribute


def _references_behind(query: Query) -> Iterable[Reference]:
    """Return the references that a query resolves for itself."""
    arguments: Any = query.arguments
    if query.function is is_undefined:
        return [Reference(arguments[0], Lookup[arguments[1]], *arguments[2:])]
    return references_in(arguments[0], ast.parse(arguments[1])) if query.function is holds else ()


def is_same_storage(first: Step, second: Step) -> bool:
    """Return whether two steps may reach one value. An attribute may be an item of `__dict__`."""
    (holder, by_attribute, key), (other, other_by_attribute, other_key) = first, second
    if key != other_key:
        return False
    if by_attribute == other_by_attribute:
        return holder is other
    instance, table = (holder, other) if by_attribute else (other, holder)
    return bool(type(instance).__dictoffset__) and vars(instance) is table


def check_unaliased(paths: Sequence[AccessPath], places: Sequence[Place], written: int) -> None:
    """Raise Bailout if another path may lead to the place at `written`, or through it."""
    path, last = paths[written], places[written].steps[-1]
    for other, place in zip(paths, places, strict=True):
        for step in place.steps if other is not path else place.steps[:-1]:
            if is_same_storage(last, step):
                found = other.prefix(len(place.steps))
                if found != path or step is not place.steps[-1]:
                    raise NeedsObjects(f"assigning to '{path}' may change '{found}' too")
