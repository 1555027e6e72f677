"""Questions about the user's classes and objects, which a cached call may have to ask again."""

from __future__ import annotations

import importlib
import sys
from collections import namedtuple
from collections.abc import Callable, Iterator
from enum import property as enum_property
from functools import partial
from types import DynamicClassAttribute, FunctionType, ModuleType
from typing import Any, TypeGuard

from tilery.abi.decorated import Decorated

# What these hold is compiled in, so `np.pi` is a constant where `settings.DT` is not.
_FIXED_PACKAGES = {"builtins", "cmath", "math", "numpy", "operator", "sys", "tilery"}
FIXED_CLASSES: set[type] = set()  # These are the classes that records model.
_PROPERTIES = (property, enum_property, DynamicClassAttribute)
_LIBRARY_PACKAGES = (
    "tilery.frontend.",
    "tilery.abi.models.",
    "tilery.numba.rules.",
    "tilery.numba.np.extensions",
    "tilery.numba.cpython.unsafe.",
)
_HARMLESS = {
    *("__new__", "__repr__", "__str__", "__format__", "__hash__", "__getnewargs__"),
    *("__replace__", "__annotate_func__"),
}
_Plain = namedtuple("_Plain", "field")
_Field: Any = type(_Plain.field)


def is_tuple(value: object) -> TypeGuard[tuple[Any, ...]]:
    """Return whether it is a plain tuple or a named one."""
    return type(value) is tuple or (isinstance(value, tuple) and hasattr(value, "_fields"))


def is_logger(value: object) -> TypeGuard[Any]:
    """Return whether it is a logger, and of no subclass. This does not import `logging`."""
    cls = type(value)
    return cls.__module__ == "logging" and cls.__name__ in ("Logger", "RootLogger")


def unbound_method(holder: object, name: str) -> FunctionType | None:
    """Return the method of an object's class, unless the object itself has such an attribute."""
    return None if name in vars(holder) else method_of(type(holder), name)


def is_library(module: str) -> bool:
    """Return whether a module of this name holds Tilery's own code in the compiled subset."""
    return str(module).startswith(_LIBRARY_PACKAGES)


def is_fixed(module: object) -> bool:
    """Return whether the members of a module, or of the module of this name, are compiled in."""
    name = module.__name__ if isinstance(module, ModuleType) else module
    return isinstance(name, str) and name.partition(".")[0] in _FIXED_PACKAGES


def imported(name: str) -> ModuleType | None:
    """Return the module of this name, or None if it cannot be imported."""
    try:
        return sys.modules.get(name) or importlib.import_module(name)
    except ImportError:
        return None


def changeable_parts(value: object) -> Iterator[object]:
    """Yield the objects in a constant that may behave otherwise in a later call or process."""
    if is_tuple(value):
        for part in (type(value), *value):
            yield from changeable_parts(part)
        return
    definition = value if isinstance(value, type | FunctionType) else type(value)
    if definition in FIXED_CLASSES:
        return
    if not is_fixed(definition.__module__) or isinstance(value, list | dict | set | Decorated):
        yield value


def class_member(cls: type, name: str) -> Any:
    """Return what a class defines or inherits under a name, or None. No descriptor is run."""
    for base in cls.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return None


def method_of(cls: type, name: str) -> FunctionType | None:
    member = class_member(cls, name)
    return member if isinstance(member, FunctionType) else None


def getter_of(cls: type, name: str) -> FunctionType | None:
    """Return the function behind a property, unless it only reads what is stored."""
    member = class_member(cls, name)
    if type(member) not in _PROPERTIES or not isinstance(getter := member.fget, FunctionType):
        return None
    return None if getter.__module__ == "enum" or is_fixed(getter.__module__) else getter


def operators_of(named_tuple: type) -> tuple[str, ...]:
    """Return the names of the special methods that make it act otherwise than a tuple."""
    bases = named_tuple.__mro__[: named_tuple.__mro__.index(tuple)]
    members = (member for base in bases for member in vars(base).items())
    special = (name for name, member in members if name.startswith("__") and callable(member))
    return tuple(name for name in special if name not in _HARMLESS)


def is_overridden(named_tuple: Any, name: str) -> bool:
    """Return whether a member that all named tuples with its fields have is now the user's own."""
    member = class_member(named_tuple, name)
    if name in named_tuple._fields:
        position = named_tuple._fields.index(name)
        return type(member) is not _Field or member.__reduce__()[1][0] != position
    if name == "__new__":
        return not str(getattr(named_tuple.__new__, "__module__", "")).startswith("namedtuple_")
    if name == "_replace":
        return getattr(member, "__code__", None) is not _Plain._replace.__code__
    return name in ("count", "index") and member is not vars(tuple)[name]


def overrides_of(named_tuple: Any) -> str:
    """Return the names of all the members that are not those of a plain named tuple."""
    names = (*named_tuple._fields, "__new__", "_replace", "count", "index")
    own = [name for name in names if is_overridden(named_tuple, name)]
    return " ".join((*operators_of(named_tuple), *own))


def defaults_of(named_tuple: type) -> object:
    return named_tuple.__new__.__defaults__


def failure_of(function: Callable[..., object], *arguments: object) -> str | None:
    """Return the `repr` of what a call raises, or None if it succeeds."""
    try:
        function(*arguments)
    except Exception as error:
        return repr(error)
    return None


def recipe_of(function: Any) -> tuple[tuple[Any, ...], tuple[str, ...], tuple[Any, ...]]:
    """Return the arguments, keywords and their values that make a `partial` or a getter anew."""
    if isinstance(function, partial):
        named = function.keywords
        return (function.func, *function.args), tuple(named), tuple(named.values())
    return function.__reduce__()[1], (), ()
