"""An array: a buffer, and an affine map from the array's subscripts to the buffer's."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from tilery.frontend import folding
from tilery.frontend.builder import Builder
from tilery.frontend.forms import Key, Option
from tilery.frontend.values import Scalar, Value
from tilery.ir.expressions import AddressOf, Buffer, Const, Expr, Load, OwnerOf, Unary, UnaryOp
from tilery.ir.statements import Allocate, Bind, Store
from tilery.ir.types import ADDRESS, INDEX, OWNER, Type, of_dtype
from tilery.signature import ScalarSig

DType = np.dtype[Any]


@dataclass(frozen=True)
class Axis:
    extent: Expr
    along: int | None  # the buffer's axis on which it moves; None if it repeats one element
    step: int = 1


@dataclass(frozen=True)
class Array(Value):
    precedence = 4

    buffer: Buffer  # the halves of complex numbers lie along one more axis, the last
    buffer_strides: tuple[Expr, ...]  # in bytes
    dtype: DType  # with its byte order
    origin: tuple[Expr, ...]  # the first element's indices in the buffer
    axes: tuple[Axis, ...]
    order: tuple[int, ...]  # the axes, from outermost in memory to innermost
    writeable: bool = True

    @property
    def cls(self) -> type:
        return np.ndarray

    def describe(self) -> str:
        return f"{self.rank}-dimensional array of {self.dtype}"

    @property
    def rank(self) -> int:
        return len(self.axes)

    @property
    def shape(self) -> tuple[Expr, ...]:
        return tuple(axis.extent for axis in self.axes)

    @property
    def size(self) -> Expr:
        return reduce(folding.mul, self.shape, folding.ONE)

    @property
    def kind(self) -> ScalarSig:
        """Of its elements, once they are loaded."""
        return ScalarSig(self.dtype.newbyteorder("="))

    @property
    def strides(self) -> tuple[Expr, ...]:
        return tuple(
            Const(0) if a.along is None else folding.mul(self.buffer_strides[a.along], a.step)
            for a in self.axes
        )

    @property
    def owner(self) -> Expr:
        return OwnerOf(self.buffer)

    @property
    def address(self) -> Expr:
        pairs = zip(self.origin, self.buffer_strides, strict=True)
        offsets = [folding.mul(index, stride) for index, stride in pairs if index != Const(0)]
        if not offsets:
            return AddressOf(self.buffer)
        base = folding.cast(AddressOf(self.buffer), INDEX)
        return folding.cast(reduce(folding.add, offsets, base), ADDRESS)

    def position(self, indices: Sequence[Expr]) -> tuple[Expr, ...]:
        """The indices in the buffer of an element, or of its real half."""
        position = list(self.origin)
        for axis, index in zip(self.axes, indices, strict=True):
            if axis.along is not None:
                moved = folding.mul(index, axis.step)
                position[axis.along] = folding.add(position[axis.along], moved)
        return tuple(position)

    def _part_positions(self, indices: Sequence[Expr]) -> list[tuple[Expr, ...]]:
        real = self.position(indices)
        return [real, (*real[:-1], Const(1))] if self.dtype.kind == "c" else [real]

    def _reordered(self, part: Expr) -> Expr:
        return part if self.dtype.isnative else Unary(UnaryOp.BYTESWAP, part)

    def load(self, b: Builder, indices: Sequence[Expr]) -> Scalar:
        """The caller has seen to it that the indices are in range."""
        parts = (Load(self.buffer, position) for position in self._part_positions(indices))
        return Scalar(self.kind, tuple(b.let(self._reordered(part)) for part in parts))

    def store(self, b: Builder, indices: Sequence[Expr], element: Scalar) -> None:
        """As for `load`; the element has the array's dtype, and the array is writeable."""
        for position, part in zip(self._part_positions(indices), element.exprs, strict=True):
            b.emit(Store(self.buffer, position, self._reordered(part)))

    def option(self) -> Descriptor:
        return Descriptor(self.dtype, self.order, self.writeable, (*self.shape, *self.strides))


def _whole(
    name: str,
    dtype: DType,
    shape: Sequence[Expr],
    strides: Sequence[Expr],
    order: tuple[int, ...],
    writeable: bool,
) -> tuple[Array, tuple[Expr, ...]]:
    """An array that is all of a new buffer, and that buffer's shape."""
    type_, halves = of_dtype(dtype), dtype.kind == "c"
    buffer = Buffer(name, type_, len(shape) + halves)
    axes = tuple(Axis(extent, axis) for axis, extent in enumerate(shape))
    buffer_strides = (*strides, *[Const(type_.size)] * halves)
    array = Array(buffer, buffer_strides, dtype, (Const(0),) * buffer.rank, axes, order, writeable)
    return array, (*shape, *[Const(2)] * halves)


def bind(
    b: Builder,
    name: str,
    dtype: DType,
    owner: Expr,
    address: Expr,
    shape: Sequence[Expr],
    strides: Sequence[Expr],
    order: tuple[int, ...],
    writeable: bool = True,
) -> Array:
    """An array over memory that exists."""
    shape, strides = [b.let(x) for x in shape], [b.let(x) for x in strides]
    array, extents = _whole(name, dtype, shape, strides, order, writeable)
    b.emit(Bind(array.buffer, owner, address, extents, array.buffer_strides))
    return array


def allocate(
    b: Builder,
    dtype: DType,
    shape: Sequence[Expr],
    order: tuple[int, ...] | None = None,
    *,
    zeroed: bool = False,
    name: str = "array",
) -> Array:
    """A fresh array, in C order by default. No extent is negative."""
    shape = [b.let(extent) for extent in shape]
    order = order or tuple(range(len(shape)))
    strides: list[Expr] = [Const(dtype.itemsize)] * len(shape)
    for inner, outer in zip(order[:0:-1], order[-2::-1], strict=True):
        strides[outer] = b.let(folding.mul(strides[inner], shape[inner]))
    array, extents = _whole(name, dtype, shape, strides, order, True)
    buffer_order = (*order, *range(len(order), len(extents)))
    is_c_order = buffer_order == tuple(range(len(extents)))
    b.emit(Allocate(array.buffer, extents, None if is_c_order else buffer_order, zeroed, dtype))
    return array


@dataclass(frozen=True)
class Descriptor(Option):
    """An array that is chosen at run time. Extents and strides that never vary are not stored."""

    dtype: DType
    order: tuple[int, ...]
    writeable: bool
    geometry: tuple[Expr | None, ...]  # the extents, then the strides

    @property
    def key(self) -> Hashable:
        return self.dtype.str, self.order, self.writeable

    @property
    def declares_buffers(self) -> bool:
        return True

    def join(self, other: Descriptor) -> Descriptor:
        pairs = zip(self.geometry, other.geometry, strict=True)
        return replace(self, geometry=tuple(a if a == b else None for a, b in pairs))

    def restrict(self, is_visible: Callable[[Expr], bool]) -> Descriptor:
        kept = (expr if expr and is_visible(expr) else None for expr in self.geometry)
        return replace(self, geometry=tuple(kept))

    def general(self) -> Descriptor:
        return self.restrict(lambda expr: isinstance(expr, Const))

    def slots(self) -> dict[Key, Type]:
        varying: dict[Key, Type] = {(i,): INDEX for i, x in enumerate(self.geometry) if not x}
        return {("owner",): OWNER, ("address",): ADDRESS, **varying}

    def pack(self, value: Array) -> dict[Key, Expr]:
        every: dict[Key, Expr] = {("owner",): value.owner, ("address",): value.address}
        every |= {(i,): expr for i, expr in enumerate((*value.shape, *value.strides))}
        return {key: every[key] for key in self.slots()}

    def unpack(self, b: Builder, slots: Mapping[Key, Expr], name: str) -> Array:
        geometry = [expr or slots[i,] for i, expr in enumerate(self.geometry)]
        shape, strides = geometry[: len(self.order)], geometry[len(self.order) :]
        owner, address = slots["owner",], slots["address",]
        return bind(b, name, self.dtype, owner, address, shape, strides, self.order, self.writeable)
