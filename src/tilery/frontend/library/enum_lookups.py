"""Finds a member of an enum by its value: `Colour(3)`."""

from __future__ import annotations

from enum import Enum, EnumType, Flag
from typing import Any

from tilery.abi.introspection import class_member
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import query
from tilery.frontend.core.registry import SEE_DOCS, call
from tilery.frontend.core.values import Static, Value, constant


def call_enum(b: Builder, cls: EnumType, args: tuple[Value, ...], named: dict[str, Value]) -> Value:
    is_usual = class_member(cls, "_missing_") is vars(Enum)["_missing_"] and type(cls) is EnumType
    if named or len(args) != 1 or issubclass(cls, Flag) or not is_usual:
        b.refuse(f"this call of {cls.__name__} cannot be compiled", SEE_DOCS)
    name = constant(cls.__qualname__)
    return call(b, _member_with, Static(cls), name, query(b, tuple, cls), args[0])


def _member_with(cls: Any, name: str, members: Any, value: Any) -> Any:
    if type(value) is cls:
        return value
    for member in members:
        if member._value_ == value:
            return member
    raise ValueError(f"{value!r} is not a valid {name}")
