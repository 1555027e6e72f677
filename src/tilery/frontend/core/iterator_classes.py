"""Which real class a generator of the library's stands for, should the user's code ask."""

from __future__ import annotations

from collections.abc import Callable
from types import GeneratorType
from typing import Any, TypeVar

from tilery.abi.introspection import is_library

F = TypeVar("F", bound=Callable[..., Any])

# An iterator with no mark has this class. CPython has one for each container.
SOME_ITERATOR = type(iter(()))
_CLASSES: dict[object, type] = {}


def stands_for(cls: Any) -> Callable[[F], F]:
    """Mark a generator function, or a function that returns a generator expression."""

    def register(function: F) -> F:
        _CLASSES[function] = cls
        return function

    return register


def class_of_generators_in(function: Callable[..., Any]) -> type:
    if not is_library(function.__module__ or ""):
        return GeneratorType
    return _CLASSES.get(function, SOME_ITERATOR)
