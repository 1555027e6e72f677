"""Values that are compiled in: None, enums, functions, modules, dtypes and loggers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from types import BuiltinMethodType, EllipsisType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any

import numpy as np

from tilery.abi.crossing import kind_of_class
from tilery.abi.introspection import is_logger
from tilery.abi.layouts import canonical
from tilery.abi.models.arrays import own_dtype
from tilery.abi.native.language import Words, c, machine, runtime_function
from tilery.abi.native.records import Converter, Holdings, Object
from tilery.abi.native.writer import RecordWriter
from tilery.abi.signature import (
    Sig,
    describes,
)
from tilery.ir.types import Type

PY_EQ = 2

# NumPy's objects that exist only to be subscripted.
INDEX_TRICKS = {
    name: getattr(np, name) for name in ("mgrid", "ogrid", "r_", "c_", "s_", "index_exp")
}
_CLASSES = (NoneType, EllipsisType, type(NotImplemented), str, Enum, ModuleType, np.dtype)
# Each look-up of a method makes a new object.
_COMPARED_BY_VALUE = (str, bytes, int, np.dtype, MethodType, BuiltinMethodType)


@dataclass(frozen=True, eq=False)
class ConstantSig(Sig):
    value: object

    def _identity(self) -> object:
        by_value = isinstance(self.value, str | bytes | int | np.dtype)
        return (type(self.value), self.value) if by_value else id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ConstantSig) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    @property
    def slots(self) -> tuple[Type, ...]:
        return ()

    def key(self, identify: Callable[[object], object]) -> object:
        return identify(self.value)

    def converter(self, writer: RecordWriter, slot: int) -> int:
        return writer.record(
            Converter,
            match=match_equal if isinstance(self.value, _COMPARED_BY_VALUE) else match_identical,
            box=box_dtype if isinstance(self.value, np.dtype) else box_constant,
            cls=writer.object(type(self.value)),
            constant=writer.object(self.value),
        )


@describes(object, type, NoneType, ModuleType, FunctionType, BuiltinMethodType)
def _describe(value: object) -> Sig | None:
    if isinstance(value, np.dtype) and value.names is not None:
        return ConstantSig(canonical(value))
    is_function = callable(value) and not kind_of_class(type(value))
    is_constant = isinstance(value, _CLASSES) or is_function or index_trick_name(value)
    return ConstantSig(value) if is_constant or is_logger(value) else None


def index_trick_name(value: object) -> str | None:
    return next((name for name, trick in INDEX_TRICKS.items() if trick is value), None)


@runtime_function
def match_identical(converter: Converter, value: Object, slots: Words, kept: Holdings) -> int:
    return value == converter.constant


@runtime_function
def match_equal(converter: Converter, value: Object, slots: Words, kept: Holdings) -> int:
    if value.ob_type != converter.cls:
        return False
    equal = machine.int32(c.PyObject_RichCompareBool(value, converter.constant, PY_EQ))
    if equal < 0:
        c.PyErr_Clear()
    return equal > 0


@runtime_function
def box_dtype(converter: Converter, slots: Words, stage: int) -> Any:
    return own_dtype(converter.constant)


@runtime_function
def box_constant(converter: Converter, slots: Words, stage: int) -> Any:
    c.Py_IncRef(converter.constant)
    return converter.constant
