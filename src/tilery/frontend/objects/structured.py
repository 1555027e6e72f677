"""Structured arrays, and their records.

The plain value is an array over the records' bytes, which gives the shape and takes the subscripts
but is never read. Each field is bound beside it, as a buffer with the same axes. So a field of any
view or record is an affine view of that field's one buffer:

    a[i + 1]["x"]    ->    a_x[i + 1]
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from tilery.abi.layouts import Field, as_records, fields_of, has_disjoint_fields, is_time, leaves_of
from tilery.abi.models.scalars import NUMPY_SCALARS
from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.emitter import Emitter
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import Tuple, Value
from tilery.frontend.objects.array import Array, Axis, DType, bind
from tilery.frontend.objects.encoded import Encoded
from tilery.frontend.objects.identity import NewView, Tracking
from tilery.frontend.objects.string_fields import StringArray
from tilery.frontend.objects.times import TimeArray, as_time, ticks_dtype
from tilery.ir.build import TRUE
from tilery.ir.expressions import AddressOf, Const, Expr, FieldOf
from tilery.ir.types import ADDRESS, INDEX

BYTE = np.dtype(np.uint8)


@dataclass(frozen=True)
class Structured(Encoded):
    raw: Array
    # These are the whole buffers of the fields, by their places in the whole buffer's records.
    columns: Mapping[Field, Array] = field(compare=False, repr=False, kw_only=True)

    @classmethod
    def over(cls, b: Emitter, dtype: DType, raw: Array, exists: Expr = TRUE) -> Self:
        are_apart = has_disjoint_fields(dtype) and not raw.may_repeat
        records, start, columns = object(), _start(raw), {}
        for name, (leaf, offset) in zip(_leaf_names(dtype), leaves_of(dtype), strict=True):
            if not leaf.hasobject:
                place = Field(leaf, start + offset)
                tag = FieldOf(records, place.offset) if are_apart else None
                columns[place] = _bind_column(b, raw, name, place, tag, exists)
        return cls(dtype, raw, columns=columns)

    def viewed(self, b: Builder, raw: Value) -> StructuredArray:
        """Return an array of the same class and dtype, over other records."""
        assert isinstance(raw, Array)
        make = array_class(self)
        if raw.buffer is self.raw.buffer:
            return make(self.dtype, raw, columns=self.columns)
        return make.over(b, self.dtype, raw)

    def element(self, raw: Array) -> Void:
        """Return the record that a view without axes stands for."""
        raw = replace(raw, identity=Tracking.OWN, is_memmap=False)
        return Void(self.dtype, raw, columns=self.columns)

    def column(self, leaf: Field) -> Array:
        """Return the view of a field: its numbers, its ticks, or else rows of its bytes."""
        whole = self.columns[Field(leaf.dtype, _start(self.raw) + leaf.offset)]
        raw, rank = self.raw, self.raw.buffer.rank - 1
        view = replace(whole, origin=(*raw.origin[:rank], *whole.origin[rank:]))
        view = replace(view, writeable=raw.writeable, may_repeat=raw.may_repeat)
        view = replace(view, is_memmap=raw.is_memmap, identity=NewView())
        return replace(view, axes=(*raw.axes, *whole.axes[rank:]))

    def field_array(self, b: Builder, name: str) -> Array | Encoded:
        """Return the view of a field as an array, even if this is one record."""
        dtype, offset = place = fields_of(self.dtype)[name]
        if dtype.base.names is not None:
            return self._nested(b, dtype, offset)
        if dtype.kind in "SU" and dtype.itemsize:
            return StringArray(dtype, self._part(as_records(dtype), offset))
        if not is_compiled(dtype.base):
            b.refuse(
                f"the field '{name}', of dtype {dtype.base}, cannot be compiled",
                "Use only the fields that hold numbers, times or one string.",
            )
        column = self.column(place)
        return as_time(dtype.base, column) if is_time(dtype.base) else column

    def field(self, b: Builder, name: str) -> Value:
        """Return `self[name]`."""
        found = self.field_array(b, name)
        return as_item(b, found) if self.is_element else found

    def has_attribute(self, b: Builder, name: str) -> bool:
        """Return whether `self.name` is a field, as it may be in an `np.recarray`."""
        if b.rules.has_field_attributes and name in fields_of(self.dtype):
            return self.is_element or not hasattr(self.cls, name)
        has_fields = self.cls in (np.recarray, np.record) and name in fields_of(self.dtype)
        return has_fields and not hasattr(self.cls, name)

    def characters(self, b: Builder, leaf: Field) -> Array:
        """Return a string's code points, or the bytes of any other field, along one more axis."""
        item = np.dtype(f"{leaf.dtype.str[0]}u4") if leaf.dtype.kind == "U" else BYTE
        raw, address = self.raw, self.column(leaf).address
        shape = (*raw.shape, Const(leaf.dtype.itemsize // item.itemsize))
        strides, order = (*raw.strides, Const(item.itemsize)), (*raw.order, raw.rank)
        return bind(b, "codes", item, raw.owner, address, shape, strides, order, raw.writeable)

    def _part(self, dtype: DType, offset: int) -> Array:
        """Return a view of the records of this dtype that lie at an offset in its own."""
        raw = self.raw
        origin = (*raw.origin[:-1], Const(_start(raw) + offset))
        return replace(raw.view(raw.axes), dtype=dtype, origin=origin)

    def _nested(self, b: Builder, dtype: DType, offset: int) -> Structured:
        raw, base, make = self.raw, dtype.base, array_class(self)
        if self.dtype.type is np.record:
            base = np.dtype((np.record, base))
        view = self._part(base, offset)
        if not dtype.shape:
            return make(base, view, columns=self.columns)
        shape = (*raw.shape, *map(Const, dtype.shape))
        strides = (*raw.strides, *_dense_strides(base, dtype.shape))
        order = (*raw.order, *range(raw.rank, len(shape)))
        view = bind(b, raw.buffer.name, base, raw.owner, view.address, shape, strides, order)
        view = replace(view, writeable=raw.writeable, may_repeat=raw.may_repeat)
        return make.over(b, base, replace(view, identity=NewView(), is_memmap=raw.is_memmap))


@dataclass(frozen=True)
class StructuredArray(Structured):
    pass


@dataclass(frozen=True)
class RecArray(StructuredArray):
    @property
    def cls(self) -> type:
        return np.recarray


@dataclass(frozen=True)
class Void(Structured):
    """One record. As in NumPy, it is a view."""

    @property
    def cls(self) -> type:
        return self.dtype.type


def array_class(value: Structured) -> type[StructuredArray]:
    return RecArray if isinstance(value, RecArray) else StructuredArray


def is_compiled(dtype: DType) -> bool:
    return dtype.type in NUMPY_SCALARS or is_time(dtype)


def as_item(b: Builder, array: Array | Encoded) -> Value:
    """Return the element of an array without axes, and any other array as it is."""
    raw = array.raw if isinstance(array, Encoded) else array
    if not isinstance(raw, Array) or raw.rank:
        return array
    if isinstance(array, Structured):
        return array.element(raw)
    if isinstance(array, StringArray):
        return call(b, operator.getitem, array, Tuple(()))
    number = raw.load(b, ())
    return as_time(array.dtype, number) if isinstance(array, TimeArray) else number


def _start(raw: Array) -> int:
    """Return the offset of a nested structure in the buffer's records."""
    start = raw.origin[-1]
    assert isinstance(start, Const)
    return int(start.value)


def _leaf_names(dtype: DType) -> Iterator[str]:
    for name, (inner, _) in fields_of(dtype).items():
        yield from [name] if inner.names is None else _leaf_names(inner)


def _dense_strides(item: DType, shape: tuple[int, ...]) -> list[Expr]:
    return [Const(item.itemsize * int(np.prod(shape[k + 1 :]))) for k in range(len(shape))]


def _bind_column(
    b: Emitter, raw: Array, name: str, leaf: Field, tag: FieldOf | None, exists: Expr
) -> Array:
    item, inner = leaf.dtype.base, leaf.dtype.shape
    if is_time(item):
        item = ticks_dtype(item)
    elif not is_compiled(item):
        item, inner = BYTE, (leaf.dtype.itemsize,)
    base = expr_builders.cast(AddressOf(raw.buffer), INDEX)
    address = expr_builders.cast(expr_builders.add(base, leaf.offset), ADDRESS)
    shape = (*raw.buffer_shape[:-1], *map(Const, inner))
    strides = (*raw.buffer_strides[:-1], *_dense_strides(item, inner))
    name = f"{raw.buffer.name}_{name}" if name.isidentifier() else raw.buffer.name
    place = raw.owner, address, shape, strides, tuple(range(len(shape)))
    column = bind(b, name, np.dtype(item.str), *place, exists=exists, field_of=tag)
    # A subarray's axes lie inside those of any view of the records.
    axes = (Axis(x.extent, x.moves, np.inf, x.is_single) for x in column.axes)
    return replace(column, axes=tuple(axes))
