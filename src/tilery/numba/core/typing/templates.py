"""A function's signature, in Numba's types."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from tilery import types as declared
from tilery.numba.core import types


class Signature(declared.Signature):
    result: types.Type | None
    params: tuple[types.Type, ...]

    def __init__(
        self, return_type: types.Type | None, args: Iterable[types.Type], recvr: None = None
    ) -> None:
        super().__init__(return_type, tuple(args))

    @property
    def return_type(self) -> Any:
        return self.result

    @property
    def args(self) -> tuple[types.Type, ...]:
        return self.params

    def replace(self, **changes: Any) -> Signature:
        return Signature(changes.get("return_type", self.result), changes.get("args", self.params))

    def as_type(self) -> types.FunctionType:
        return types.FunctionType(self)

    def __repr__(self) -> str:
        return f"{self.params} -> {self.result}"


class AbstractTemplate:
    """Libraries subclass the templates for their lowerings. None is used: see `low_level`."""


class ConcreteTemplate:
    pass


class CallableTemplate:
    pass


class AttributeTemplate:
    pass


def infer_global(val: object, *args: object, **keywords: object) -> Callable[[type], type]:
    return lambda template: template


def signature(return_type: types.Type | None, *args: types.Type) -> Signature:
    return Signature(return_type, args)
