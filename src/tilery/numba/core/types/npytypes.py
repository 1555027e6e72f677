"""The types of NumPy's arrays, records and dtypes."""

from __future__ import annotations

import math
import typing

import numpy as np

from tilery import types as _declared
from tilery.numba.core.errors import NumbaTypeError, NumbaValueError
from tilery.numba.core.types.abstract import ArrayCompatible, DTypeSpec, IterableType, Opaque, Type


class Buffer(IterableType, ArrayCompatible):
    """Memory with elements of one type. Its layout is "C", "F" or "A", which stands for any."""

    aligned = True

    def __init__(
        self, dtype: Type, ndim: int, layout: str, readonly: bool = False, name: str | None = None
    ) -> None:
        if isinstance(dtype, Buffer):
            raise NumbaTypeError(f"the elements of an array cannot be of type {dtype}")
        if layout not in ("C", "F", "CS", "FS", "A"):
            raise NumbaValueError(f"Invalid layout '{layout}'")
        self.dtype, self.ndim, self.layout, self.mutable = dtype, ndim, layout, not readonly
        kind = "readonly " * readonly + type(self).__name__.lower()
        super().__init__(name or f"{kind}({dtype}, {ndim}d, {layout})")

    @property
    def key(self) -> object:
        return self.dtype, self.ndim, self.layout, self.mutable, self.aligned

    @property
    def as_array(self) -> Buffer:
        return self

    @property
    def is_c_contig(self) -> bool:
        return self.layout == "C" or (self.ndim <= 1 and self.layout == "F")

    @property
    def is_f_contig(self) -> bool:
        return self.layout == "F" or (self.ndim <= 1 and self.layout == "C")

    @property
    def is_contig(self) -> bool:
        return self.layout in ("C", "F")


class Array(Buffer):
    def __init__(
        self,
        dtype: Type,
        ndim: int,
        layout: str,
        readonly: bool = False,
        name: str | None = None,
        aligned: bool = True,
    ) -> None:
        self.aligned = aligned and (not isinstance(dtype, Record) or dtype.aligned)
        dtype, ndim = _without_nesting(dtype, ndim)
        kind = "unaligned " * (not self.aligned) + "readonly " * readonly + "array"
        name = name or f"{kind}({dtype}, {ndim}d, {layout})"
        super().__init__(dtype, ndim, layout, readonly, name)

    def copy(
        self,
        dtype: Type | None = None,
        ndim: int | None = None,
        layout: str | None = None,
        readonly: bool | None = None,
    ) -> Array:
        return Array(
            self.dtype if dtype is None else dtype,
            self.ndim if ndim is None else ndim,
            layout or self.layout,
            not self.mutable if readonly is None else readonly,
            aligned=self.aligned,
        )

    def plain(self) -> _declared.Declared:
        item = self.dtype.plain()
        return _declared.Array(item, self.ndim) if isinstance(item, _declared.Number) else self

    def __repr__(self) -> str:
        facts = f"{self.dtype!r}, {self.ndim}, {self.layout!r}, {not self.mutable}"
        return f"Array({facts}, aligned={self.aligned})"


class NestedArray(Array):
    """An array that is a field of a record."""

    def __init__(self, dtype: Type, shape: tuple[int, ...]) -> None:
        if isinstance(dtype, NestedArray):
            shape, dtype = (*shape, *dtype.shape), dtype.dtype
        self.shape: tuple[int, ...] = tuple(shape)
        self.nitems = math.prod(shape)
        super().__init__(dtype, len(shape), "C", name=f"nestedarray({dtype}, {self.shape})")

    @property
    def key(self) -> object:
        return self.dtype, self.shape

    def __repr__(self) -> str:
        return f"NestedArray({self.dtype!r}, {self.shape})"


def _without_nesting(dtype: Type, ndim: int) -> tuple[Type, int]:
    return (dtype.dtype, ndim + dtype.ndim) if isinstance(dtype, NestedArray) else (dtype, ndim)


class CharSeq(Type):
    """The type of NumPy's `S` strings."""

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"[char x {count}]")


class UnicodeCharSeq(Type):
    """The type of NumPy's `U` strings."""

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"[unichr x {count}]")

    def __repr__(self) -> str:
        return f"UnicodeCharSeq({self.count})"


class _Field(typing.NamedTuple):
    type: Type
    offset: int
    alignment: int | None = None
    title: str | None = None


class Record(Type):
    """An element of a structured array."""

    mutable = True

    def __init__(
        self, fields: typing.Iterable[tuple[str, dict[str, typing.Any]]], size: int, aligned: bool
    ) -> None:
        ordered = sorted(fields, key=lambda field: (field[1]["offset"], field[0]))
        self.fields = {name: _Field(**facts) for name, facts in ordered}
        self.size, self.aligned, self.bitwidth = size, aligned, 8 * size
        listed = (f"{name}[type={x.type};offset={x.offset}]" for name, x in self.fields.items())
        super().__init__(f"Record({','.join(listed)};{size};{aligned})")

    @classmethod
    def make_c_struct(cls, name_types: typing.Iterable[tuple[str, Type]]) -> Type:
        """Return the record that has these fields where a C compiler would put them."""
        from tilery.numba.np.numpy_support import as_dtype, from_dtype

        return from_dtype(np.dtype([(name, as_dtype(t)) for name, t in name_types], align=True))

    def __len__(self) -> int:
        return len(self.fields)

    def offset(self, name: str) -> int:
        return self.fields[name].offset

    def typeof(self, name: str) -> Type:
        return self.fields[name].type

    @property
    def members(self) -> list[tuple[str, Type]]:
        return [(name, field.type) for name, field in self.fields.items()]

    @property
    def dtype(self) -> np.dtype[typing.Any]:
        from tilery.numba.np.numpy_support import as_dtype

        return as_dtype(self)


class DType(DTypeSpec, Opaque):
    """The type of a `np.dtype`."""

    def __init__(self, dtype: Type) -> None:
        self.dtype = dtype
        super().__init__(f"dtype({dtype})")

    def __getitem__(self, axes: typing.Any) -> Array:
        return self.dtype[axes]


class ArrayCTypes(Type):
    """The type of an array's `ctypes`."""

    def __init__(self, arytype: Array) -> None:
        self.dtype, self.ndim = arytype.dtype, arytype.ndim
        super().__init__(f"ArrayCTypes(dtype={self.dtype}, ndim={self.ndim})")


class NumPyRandomGeneratorType(Type):
    def __init__(self, name: str = "") -> None:
        super().__init__("NumPyRandomGeneratorType")


class NumPyRandomBitGeneratorType(Type):
    def __init__(self, name: str = "") -> None:
        super().__init__("NumPyRandomBitGeneratorType")
