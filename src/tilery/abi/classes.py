"""What the compiler asks about a class of the user's. A cached call asks it again."""

from __future__ import annotations

import sys
from abc import ABC, ABCMeta
from dataclasses import MISSING
from enum import Enum, auto
from functools import cached_property
from types import FunctionType, MemberDescriptorType
from typing import Any, Generic, Protocol, TypeVar

from tilery.abi.decorated import Decorated
from tilery.abi.introspection import is_fixed
from tilery.abi.scipy_members import is_scipys

F = TypeVar("F")

_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8  # These are bits of `type.__flags__`.
_EMPTY_BASES: tuple[object, ...] = (object, ABC, Generic, Protocol)
_NOT_MODELLED = ("__del__", "__getattribute__", "__new__", "__class__")
# `copy` and `pickle` add the first to a class, and reading the annotations adds the others.
_CACHES = ("__slotnames__", "__annotations__", "__annotations_cache__", "__annotate_func__")


class MemberKind(Enum):
    METHOD = auto()
    CLASS_METHOD = auto()
    STATIC_METHOD = auto()
    PROPERTY = auto()
    CACHED_PROPERTY = auto()
    SLOT = auto()
    VALUE = auto()  # It is no descriptor.
    OF_OBJECT = auto()  # It is `object`'s own.
    GENERATED = auto()  # `dataclass` wrote this method.
    UNKNOWN = auto()  # It is a descriptor that is not modelled.


_WRAPPERS: dict[type, MemberKind] = {
    classmethod: MemberKind.CLASS_METHOD,
    staticmethod: MemberKind.STATIC_METHOD,
    property: MemberKind.PROPERTY,
    cached_property: MemberKind.CACHED_PROPERTY,
}


def is_written_in_python(cls: type) -> bool:
    """Return whether the class and its bases come from `class` statements of the user's."""
    bases = [base for base in cls.__mro__ if base not in _EMPTY_BASES]
    return bool(bases) and all(
        base.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE
        and not (is_fixed(base.__module__) or is_scipys(base.__module__))
        for base in bases
    )


def obstacle_of(cls: type) -> str | None:
    """Return why the instances of a class that is written in Python are no plain objects."""
    if type(cls) not in (type, ABCMeta, type(Protocol)):
        return f"the metaclass {type(cls).__name__}"
    bases = (base for base in cls.__mro__ if base not in _EMPTY_BASES)
    return next((name for base in bases for name in _NOT_MODELLED if name in vars(base)), None)


def owner_of(cls: type, name: str, after: type | None = None) -> type | None:
    """Return the first base that defines a name. With `after`, search as `super` does."""
    bases = cls.__mro__[cls.__mro__.index(after) + 1 :] if after else cls.__mro__
    return next((base for base in bases if name in vars(base)), None)


def kind_of(owner: type, name: str) -> MemberKind:
    member = vars(owner)[name]
    if owner is object:
        return MemberKind.OF_OBJECT
    if not any(hasattr(type(member), x) for x in ("__get__", "__set__", "__delete__")):
        return MemberKind.VALUE
    if type(member) is MemberDescriptorType:
        is_own = member.__name__ == name and member.__objclass__ is owner
        return MemberKind.SLOT if is_own else MemberKind.UNKNOWN
    if isinstance(member, FunctionType | Decorated):
        return MemberKind.GENERATED if _is_generated(owner, name) else MemberKind.METHOD
    if type(member) is cached_property and member.attrname != name:
        return MemberKind.UNKNOWN
    if type(member) is classmethod and not isinstance(member.__func__, FunctionType | Decorated):
        return MemberKind.UNKNOWN
    return _WRAPPERS.get(type(member), MemberKind.UNKNOWN)


def _is_generated(owner: type, name: str) -> bool:
    """Return whether `dataclass` wrote a method for just this class and this name."""
    member = vars(owner)[name]
    if "__dataclass_fields__" not in vars(owner) or not isinstance(member, FunctionType):
        return False
    code = (
        getattr(member, "__wrapped__", member).__code__ if name == "__repr__" else member.__code__
    )
    # With `slots=True`, the class was made a second time, and may have had another qualified name.
    is_named = member.__qualname__.split(".")[-2:] == [owner.__name__, name]
    return is_named and code.co_filename == "<string>" and "__create_fn__" in code.co_qualname


def outline_of(cls: type) -> str:
    """Return all that is true of a class, short of its members' values, as one text."""
    parts = [type(cls).__name__, *sorted(getattr(cls, "__abstractmethods__", ()))]
    for base in cls.__mro__[:-1]:
        names = (name for name in vars(base) if name not in _CACHES)
        parts += [f"| {base.__name__}", *(f"{x}:{kind_of(base, x).value}" for x in names)]
    return sys.intern(" ".join(parts))  # Equal texts are then compared by their addresses.


def functions_of(cls: type, name: str, after: type | None = None) -> Any:
    """Return the function behind a member, or the three of a property."""
    owner = owner_of(cls, name, after)
    member = vars(owner)[name] if owner else None
    if type(member) is property:
        return member.fget, member.fset, member.fdel
    if type(member) is cached_property:
        return member.func
    return member.__func__ if isinstance(member, classmethod | staticmethod) else member


def describe_fields(cls: Any) -> str:
    """Return what the functions of `dataclasses` ask about the fields of a class."""
    fields = cls.__dataclass_fields__.values()
    facts = ((x.name, x.init, x._field_type.name, x.default is MISSING) for x in fields)
    return sys.intern(repr(list(facts)))


def qualified_name(cls: type) -> str:
    return cls.__qualname__


def has_type_flag(cls: type, flag: int) -> bool:
    return bool(cls.__flags__ & flag)


def match_args_of(cls: type) -> object:
    owner = owner_of(cls, "__match_args__")
    return vars(owner)["__match_args__"] if owner else None


def base_at(cls: type, position: int) -> type:
    return cls.__mro__[position]


# Each depends only on the members of its first argument, and is repeated only if those change.
CLASS_QUERIES: set[object] = {outline_of, functions_of, describe_fields, base_at, match_args_of}


def about_members(question: F) -> F:
    """Add a function to `CLASS_QUERIES`."""
    CLASS_QUERIES.add(question)
    return question
