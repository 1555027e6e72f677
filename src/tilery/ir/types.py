"""Defines the machine types. What is particular to Python's numbers stays in the frontend."""

from __future__ import annotations

from functools import cache
from typing import Any, Literal

import numpy as np

Kind = Literal["bool", "int", "uint", "float", "address", "owner"]

_TYPES: dict[tuple[Kind, int, int], Type] = {}


class Type:
    """A scalar or vector type. Equal types are the same object, so they compare quickly."""

    __slots__ = ("bits", "is_float", "is_integer", "kind", "lanes", "scalar", "size")
    __match_args__ = ("kind", "bits", "lanes")

    kind: Kind
    bits: int
    lanes: int
    is_integer: bool
    is_float: bool
    size: int  # It is the number of bytes in memory.
    scalar: Type

    def __new__(cls, kind: Kind, bits: int, lanes: int = 1) -> Type:
        if known := _TYPES.get((kind, bits, lanes)):
            return known
        made = super().__new__(cls)
        made.kind, made.bits, made.lanes = kind, int(bits), int(lanes)
        made.is_integer, made.is_float = kind in ("int", "uint"), kind == "float"
        made.size = made.bits // 8 * made.lanes
        made.scalar = made if lanes == 1 else Type(kind, bits)
        return _TYPES.setdefault((kind, bits, lanes), made)

    def __reduce__(self) -> tuple[Any, ...]:
        return Type, (self.kind, self.bits, self.lanes)

    @property
    def limits(self) -> tuple[int, int]:
        """Return the least and greatest value of an integer or bool type."""
        if self.kind == "int":
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        return 0, 1 if self.kind == "bool" else (1 << self.bits) - 1

    def with_lanes(self, lanes: int) -> Type:
        return self if lanes == self.lanes else Type(self.kind, self.bits, lanes)

    def __repr__(self) -> str:
        return f"Type({self.kind!r}, {self.bits}, {self.lanes})"

    def __str__(self) -> str:
        name = f"{self.kind}{self.bits}" if self.is_integer or self.is_float else self.kind
        return name if self.lanes == 1 else f"{name}x{self.lanes}"


BOOL = Type("bool", 8)  # It takes a byte in memory, and any byte but 0 loads as true.
INT8, INT16, INT32, INT64 = (Type("int", bits) for bits in (8, 16, 32, 64))
UINT8, UINT16, UINT32, UINT64 = (Type("uint", bits) for bits in (8, 16, 32, 64))
FLOAT32, FLOAT64 = Type("float", 32), Type("float", 64)
FLOAT16 = Type("float", 16)  # Each operation on it is that of float32, rounded.
INDEX = INT64
ADDRESS = Type("address", 64)  # `Cast` takes it to and from INDEX for arithmetic.

# An owner is a counted reference that keeps memory alive, or 0 for none. References are held by an
# `Allocate` and a `Bind` until their scope ends, by each element of a buffer of this type, and by
# the results of a `Call` or `Return`. Parameters and lets only borrow.
OWNER = Type("owner", 64)

_KINDS: dict[str, Kind] = {"b": "bool", "i": "int", "u": "uint", "f": "float"}


@cache
def of_dtype(dtype: np.dtype[Any]) -> Type:
    """Return the type that holds a dtype's values, or each half of a complex one."""
    if dtype.kind == "c":
        return Type("float", dtype.itemsize * 4)
    return Type(_KINDS[dtype.kind], dtype.itemsize * 8)


@cache
def to_dtype(type_: Type) -> np.dtype[Any]:
    return np.dtype(str(type_.scalar))
