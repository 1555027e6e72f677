"""The types of numbers, times and members of enums."""

from __future__ import annotations

import typing
from functools import total_ordering

import numpy as np

from tilery import types as _declared
from tilery.numba.core.types.abstract import Dummy, Hashable, Literal, Number, Type

# Numba numbers the units as NumPy does, which has left a gap.
_UNITS = ("Y", "M", "W", None, "D", "h", "m", "s", "ms", "us", "ns", "ps", "fs", "as", "")


class _Scalar(Type):
    """A type that has the name of NumPy's."""

    def plain(self) -> _declared.Number:
        return _declared.Number(np.dtype(self.name))

    def cast_python_value(self, value: typing.Any) -> typing.Any:
        return self.plain().dtype.type(value)


@total_ordering
class _Number(_Scalar, Number):
    """Those of one kind are ordered by their widths."""

    def __lt__(self, other: typing.Any) -> bool:
        if type(self) is not type(other) or self.plain().dtype.kind != other.plain().dtype.kind:
            return NotImplemented
        return bool(self.bitwidth < other.bitwidth)


class Boolean(_Scalar, Hashable):
    def cast_python_value(self, value: typing.Any) -> bool:
        return bool(value)


class Integer(_Number):
    def __init__(self, name: str, bitwidth: int | None = None, signed: bool | None = None) -> None:
        super().__init__(name)
        self.signed = name.startswith("int") if signed is None else signed
        self.bitwidth = bitwidth or int(name.rpartition("int")[2])

    @classmethod
    def from_bitwidth(cls, bitwidth: int, signed: bool = True) -> Integer:
        return cls(f"{'' if signed else 'u'}int{bitwidth}")

    @property
    def minval(self) -> int:
        return -(1 << self.bitwidth - 1) if self.signed else 0

    @property
    def maxval(self) -> int:
        return self.minval + (1 << self.bitwidth) - 1


class Float(_Number):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.bitwidth = int(name.removeprefix("float"))


class Complex(_Number):
    def __init__(self, name: str, underlying_float: Float) -> None:
        super().__init__(name)
        self.underlying_float = underlying_float
        self.bitwidth = 2 * underlying_float.bitwidth


class IntegerLiteral(Literal, Integer):
    def __init__(self, value: int) -> None:
        super().__init__(value)
        self.bitwidth, self.signed = 64, value < 1 << 63

    def plain(self) -> _declared.Number:
        return _declared.int64 if self.signed else _declared.uint64


class BooleanLiteral(Literal, Boolean):
    def plain(self) -> _declared.Number:
        return _declared.boolean


class _Time(Type):
    type_name: typing.ClassVar[str]

    def __init__(self, unit: str) -> None:
        super().__init__(f"{self.type_name}[{unit}]")
        self.unit, self.unit_code = unit, _UNITS.index(unit)

    def cast_python_value(self, value: typing.Any) -> typing.Any:
        make = getattr(np, self.type_name)
        return make(value, self.unit) if self.unit else make(value)


class NPDatetime(_Time):
    type_name = "datetime64"


class NPTimedelta(_Time):
    type_name = "timedelta64"


class _OfEnum(Type):
    basename: typing.ClassVar[str]

    def __init__(self, cls: type, dtype: Type) -> None:
        self.instance_class, self.dtype = cls, dtype
        super().__init__(f"{self.basename}<{dtype}>({cls.__name__})")

    @property
    def key(self) -> object:
        return self.instance_class


class EnumClass(_OfEnum, Dummy):
    basename = "Enum class"


class IntEnumClass(EnumClass):
    basename = "IntEnum class"


class EnumMember(_OfEnum):
    basename = "Enum"


class IntEnumMember(EnumMember):
    basename = "IntEnum"
