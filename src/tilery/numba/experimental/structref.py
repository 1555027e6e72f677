"""Mutable structs that are passed by reference. `rules.fields` has them for compiled code."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar

from tilery.abi.classes import about_members
from tilery.abi.crossing import Wrapper
from tilery.numba.core import types
from tilery.numba.core.decorators import njit
from tilery.numba.core.typing.typeof import typeof
from tilery.numba.overloads import note_extended
from tilery.numba.stored_values import slot_of, writer

T = TypeVar("T", bound=type)

_CONSTRUCTORS: dict[type, tuple[type, tuple[str, ...]]] = {}
_PROXIES: dict[type, type] = {}


class StructRefProxy(Wrapper):
    """What Python has of a struct. Only compiled code reaches the fields by their names."""

    _type: types.StructRef

    def __new__(cls: Any, *args: object) -> Any:
        if cls not in _CONSTRUCTORS:
            return _overloaded_constructor(cls)(*args)
        kind, names = _CONSTRUCTORS[cls]
        given = bound_fields(names, args, {})
        self: Any = object.__new__(_PROXIES.get(kind, cls))
        self._type = kind([(name, typeof(value)) for name, value in given.items()])
        for name, type_ in self._type.field_dict.items():
            setattr(self, slot_of(name), writer(type_, False)(given[name]))
        return self

    @property
    def _numba_type_(self) -> types.StructRef:
        return self._type


@cache
def _overloaded_constructor(cls: Any) -> Any:
    def construct(*args: object) -> object:
        return cls(*args)

    return njit(construct)


def bound_fields(names: Sequence[str], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Return a constructor's arguments by their fields' names. Raise TypeError if they differ."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(name, kind) for name in names])
    return signature.bind(*args, **kwargs).arguments


def register(struct_type: T) -> T:
    """Return a subclass of `types.StructRef`, all of which compiled code can use."""
    if struct_type is types.StructRef:
        raise ValueError(f"cannot register {types.StructRef}")
    return struct_type


def define_attributes(struct_typeclass: type) -> None:
    """Do nothing, since compiled code reaches the fields of every struct."""


def define_constructor(py_class: type, struct_typeclass: type, fields: Sequence[str]) -> None:
    """Make a call of a class give a struct that has its arguments as these fields."""
    _CONSTRUCTORS[py_class] = struct_typeclass, tuple(fields)
    note_extended(py_class)


def define_boxing(struct_type: type, obj_class: type) -> None:
    """Make Python get an instance of a subclass of `StructRefProxy` for each such struct."""
    if struct_type is types.StructRef:
        raise ValueError(f"cannot register {types.StructRef}")
    _PROXIES[struct_type] = obj_class
    note_extended(struct_type)


def define_proxy(py_class: type, struct_typeclass: type, fields: Sequence[str]) -> None:
    """Do as `define_constructor` and `define_boxing`."""
    define_constructor(py_class, struct_typeclass, fields)
    define_boxing(struct_typeclass, py_class)


def new(struct_type: types.StructRef) -> Any:
    """Return a struct whose fields are yet to be assigned. Only compiled code can."""
    raise NotImplementedError("structref.new() can only be called from compiled code")


@about_members
def constructor_of(_: type, py_class: type) -> tuple[type, tuple[str, ...]] | None:
    return _CONSTRUCTORS.get(py_class)


@about_members
def proxy_of(_: type, struct_typeclass: type) -> type:
    return _PROXIES.get(struct_typeclass, StructRefProxy)
