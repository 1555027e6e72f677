"""Refers to the user's functions without keeping them, or their closures, alive."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Callable, Iterable
from types import BuiltinMethodType, MethodType
from typing import Any, TypeVar

from tilery.abi.decorated import Decorated
from tilery.abi.models.constants import ConstantSig
from tilery.abi.signature import Sig, all_parts
from tilery.types import Declared

T = TypeVar("T")


def functions_in(sigs: Iterable[Sig]) -> dict[int, object]:
    """Return, by identity, the callables that a value must be or hold to match these `Sig`s."""
    parts = (part for sig in sigs for part in (sig, *all_parts(sig)))
    values = [part.value for part in parts if isinstance(part, ConstantSig)]
    values += [value.py_func for value in values if isinstance(value, Decorated)]
    return {id(value): value for value in values if _is_mortal(value)}


def _is_mortal(value: object) -> bool:
    is_compared_by_value = isinstance(value, MethodType | BuiltinMethodType)
    is_function = callable(value) and not (
        isinstance(value, type | Declared) or is_compared_by_value
    )
    return is_function and bool(type(value).__weakrefoffset__)


def weakly(value: T, functions: dict[int, object]) -> Callable[[], T]:
    """Return a function that gives the value back, or raises ReferenceError once it cannot.

    It refers weakly to those of the functions that are in the value's tuples and dataclasses.
    """
    return _rebuilder(value, functions) or (lambda: value)


def _rebuilder(value: Any, functions: dict[int, object]) -> Callable[[], Any] | None:
    """Do as `weakly`, but return None if the value holds none of the functions."""
    if id(value) in functions:
        return _strong(weakref.ref(value))
    is_record = dataclasses.is_dataclass(value) and not isinstance(value, type)
    if type(value) is not tuple and not is_record:
        return None
    names = [x.name for x in dataclasses.fields(value)] if is_record else ()
    parts = {x: getattr(value, x) for x in names} if is_record else dict(enumerate(value))
    weak = {key: found for key, part in parts.items() if (found := _rebuilder(part, functions))}
    if not weak:
        return None
    rest = parts | dict.fromkeys(weak)
    return _builder(type(value), rest, weak)


def _builder(
    cls: type, parts: dict[Any, object], weak: dict[Any, Callable[[], object]]
) -> Callable[[], Any]:
    def build() -> Any:
        whole = parts | {key: part() for key, part in weak.items()}
        return tuple(whole.values()) if cls is tuple else cls(**whole)

    return build


def _strong(reference: Callable[[], object]) -> Callable[[], object]:
    def strong() -> object:
        if (found := reference()) is None:
            raise ReferenceError
        return found

    return strong
