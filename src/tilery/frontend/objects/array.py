"""An array: a buffer, and an affine map from the array's subscripts to the buffer's."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from tilery.abi.models.arrays import ArraySig, ViewSig
from tilery.abi.models.scalars import ScalarSig
from tilery.frontend.core import expr_builders
from tilery.frontend.core.boundary import Sent, sender
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.emitter import Emitter
from tilery.frontend.core.registry import implements
from tilery.frontend.core.type_sets import TypeSet
from tilery.frontend.core.values import Key, Scalar, Value, ValueType, boolean, constant
from tilery.frontend.objects.identity import (
    NO_TOKEN,
    Identity,
    NewView,
    Tracking,
    held_token,
    new_token,
    object_key,
    token_of,
    tracking_of,
)
from tilery.frontend.objects.short_axes import is_at_most_one
from tilery.ir.build import TRUE, const
from tilery.ir.expressions import (
    AddressOf,
    Buffer,
    Const,
    Expr,
    FieldOf,
    Load,
    OwnerOf,
    Unary,
    UnaryOp,
)
from tilery.ir.statements import Allocate, Bind, Section, Store
from tilery.ir.types import ADDRESS, INDEX, OWNER, UINT8, Type, of_dtype

DType = np.dtype[Any]
Shape = tuple[Expr, ...]
Order = tuple[int, ...]  # These are the axes, from outermost in memory to innermost.


@dataclass(frozen=True)
class Axis:
    extent: Expr
    # How far one step goes along which of the buffer's axes. With none, it repeats one element.
    moves: tuple[tuple[int, Expr], ...] = ()
    depth: float = math.inf  # An axis of greater depth has a shorter stride.
    is_single: bool = False  # It has at most one element, and so no place in a memory order.
    may_be_still: bool = False  # Its stride may turn out to be 0, which has no say in one either.

    def stepped(self, extent: Expr, step: Expr) -> Axis:
        moves = tuple((along, expr_builders.mul(old, step)) for along, old in self.moves)
        return replace(self, extent=extent, moves=moves)

    def along_with(self, other: Axis, extent: Expr) -> Axis:
        """Return the diagonal of the two."""
        return Axis(extent, self.moves + other.moves, min(self.depth, other.depth))


NEW_AXIS = Axis(expr_builders.ONE)


def product(extents: Iterable[Expr]) -> Expr:
    return reduce(expr_builders.mul, extents, expr_builders.ONE)


@dataclass(frozen=True)
class Array(Value):
    precedence = 4

    # The halves of complex numbers lie along one more axis, the last. So do the bytes of records.
    buffer: Buffer
    buffer_shape: Shape
    buffer_strides: tuple[Expr, ...]  # They are in bytes.
    dtype: DType  # It includes the byte order.
    origin: tuple[Expr, ...]  # These are the first element's indices in the buffer.
    axes: tuple[Axis, ...]
    declared: int  # This is the builder's mark where the buffer was declared.
    writeable: bool = True
    is_allocated: bool = False  # The buffer is new memory, not a view of other memory.
    identity: Identity = Tracking.OWN
    is_memmap: bool | None = False  # None says that it has the class of its owner's array.
    is_new: bool = False  # Compiled code made the memory, and has not taken the array from a list.
    may_repeat: bool = False  # It may be written, though several of its elements may be one.

    @property
    def cls(self) -> type:
        return np.ndarray

    def describe(self) -> str:
        return f"{self.rank}-dimensional array of {self.dtype}"

    @property
    def rank(self) -> int:
        return len(self.axes)

    @property
    def shape(self) -> Shape:
        return tuple(axis.extent for axis in self.axes)

    @property
    def order(self) -> Order:
        """The axes from outermost to innermost. Those of length 1 keep their places."""
        long = [i for i, axis in enumerate(self.axes) if axis.extent != expr_builders.ONE]
        by_depth = iter(sorted(long, key=lambda i: self.axes[i].depth))
        return tuple(next(by_depth) if i in long else i for i in range(self.rank))

    @property
    def size(self) -> Expr:
        return product(self.shape)

    @property
    def kind(self) -> ScalarSig:
        """The type of its elements, once they are loaded."""
        return ScalarSig(self.dtype.newbyteorder("="))

    @property
    def strides(self) -> tuple[Expr, ...]:
        def stride(axis: Axis) -> Expr:
            parts = (
                expr_builders.mul(self.buffer_strides[along], step) for along, step in axis.moves
            )
            return reduce(expr_builders.add, parts, expr_builders.ZERO)

        return tuple(map(stride, self.axes))

    @property
    def owner(self) -> Expr:
        return OwnerOf(self.buffer)

    @property
    def address(self) -> Expr:
        pairs = zip(self.origin, self.buffer_strides, strict=True)
        offsets = [expr_builders.mul(index, stride) for index, stride in pairs if index != Const(0)]
        if not offsets:
            return AddressOf(self.buffer)
        base = expr_builders.cast(AddressOf(self.buffer), INDEX)
        return expr_builders.cast(reduce(expr_builders.add, offsets, base), ADDRESS)

    def position(self, indices: Sequence[Expr]) -> tuple[Expr, ...]:
        """Return the indices in the buffer of an element, or of its real half."""
        position = list(self.origin)
        for axis, index in zip(self.axes, indices, strict=True):
            for along, step in axis.moves if index != expr_builders.ZERO else ():
                position[along] = expr_builders.add(position[along], expr_builders.mul(index, step))
        return tuple(position)

    def view(self, axes: Iterable[Axis], first: Sequence[Expr] | None = None) -> Array:
        """Return other axes over the same buffer, from the element at the indices `first`."""
        origin = self.origin if first is None else self.position(first)
        return replace(self, origin=origin, axes=tuple(axes), identity=NewView())

    def with_still_axes(self, still: Sequence[int]) -> Array:
        """Return the array itself, of which these axes are known to have the stride 0."""
        axes = (Axis(x.extent) if i in still else x for i, x in enumerate(self.axes))
        return replace(self, axes=tuple(axes)) if still else self

    def with_open_strides(self) -> Array:
        """Return the array itself, of which any stride but a constant one may turn out to be 0."""
        pairs = zip(self.axes, self.strides, strict=True)
        axes = (replace(x, may_be_still=not (isinstance(s, Const) and s.value)) for x, s in pairs)
        return replace(self, axes=tuple(axes))

    def as_ndarray(self) -> Array:
        """Return the array itself, or a plain view of it if it is a memory map."""
        if self.is_memmap:
            return replace(self.view(self.axes), is_memmap=False)
        return self if self.is_memmap is False else replace(self, is_memmap=False)

    def of_class(self, other: Array) -> Array:
        """Return a fresh array as a memory map if the other is one, as NumPy's copies are."""
        return replace(self.view(self.axes), is_memmap=True) if other.is_memmap else self

    def with_tokens(self, b: Builder) -> Array:
        is_new = isinstance(self.identity, NewView)
        return replace(self, identity=new_token(b)) if is_new else self

    def in_numpys_order(self, b: Builder, mark: int, *, is_users: bool = False) -> Value:
        is_fresh = self.declared > mark and self.identity is Tracking.OWN
        settle = b.unsettled_orders.pop(self.buffer, None) if is_fresh else None
        return settle(is_users) if settle else self

    def transposed(self, axes: Iterable[int]) -> Array:
        return self.view(self.axes[axis] for axis in axes)

    def section(self, owner_position: int, written: bool = True) -> Section:
        """Return the part of its buffer that the array covers, for a call that takes it."""
        spanned = {along for axis in self.axes for along, _ in axis.moves}
        if self.dtype.kind in "cV":
            spanned.add(self.buffer.rank - 1)
        indices = tuple(Const(0) if n in spanned else x for n, x in enumerate(self.origin))
        return Section(AddressOf(self.buffer), indices, frozenset(spanned), owner_position, written)

    def may_overlap(self, other: Array) -> bool:
        """Return whether the two may share memory. New memory overlaps no earlier buffer."""
        if self.buffer.is_apart_from(other.buffer):
            return False
        newer = max(self, other, key=lambda array: array.declared)
        return self.buffer is other.buffer or not newer.is_allocated

    def _part_positions(self, indices: Sequence[Expr]) -> list[tuple[Expr, ...]]:
        real = self.position(indices)
        return [real, (*real[:-1], Const(1))] if self.dtype.kind == "c" else [real]

    def _reordered(self, part: Expr) -> Expr:
        return part if self.dtype.isnative else Unary(UnaryOp.BYTESWAP, part)

    def load(self, b: Builder, indices: Sequence[Expr]) -> Scalar:
        """Return an element. The caller has seen to it that the indices are in range."""
        parts = (Load(self.buffer, position) for position in self._part_positions(indices))
        return Scalar(self.kind, tuple(b.let(self._reordered(part)) for part in parts))

    def store(self, b: Builder, indices: Sequence[Expr], element: Scalar) -> None:
        """Store an element of the array's dtype.

        The indices are in range, and the array is writeable.
        """
        for position, part in zip(self._part_positions(indices), element.exprs, strict=True):
            b.emit(Store(self.buffer, position, self._reordered(part)))

    def value_type(self) -> ArrayType:
        geometry, tracking = (*self.shape, *self.strides), tracking_of(self.identity)
        fields = self.dtype, self.order, self.writeable, geometry, tracking, self.is_memmap
        return ArrayType(
            *fields, self.is_new, self.may_repeat, any(x.may_be_still for x in self.axes)
        )


def _whole(
    b: Emitter,
    name: str,
    dtype: DType,
    shape: Shape,
    strides: Sequence[Expr],
    order: Order,
    field_of: FieldOf | None = None,
) -> tuple[Array, Shape]:
    """Return an array that is all of a new buffer, and that buffer's shape."""
    type_, has_parts = UINT8 if dtype.kind == "V" else of_dtype(dtype), dtype.kind in "cV"
    b.fresh("buffer")  # No two buffers may have the same mark.
    buffer = Buffer(name, type_, len(shape) + has_parts, field_of=field_of)
    axes = tuple(
        Axis(n, ((i, expr_builders.ONE),), order.index(i), is_at_most_one(b, n))
        for i, n in enumerate(shape)
    )
    buffer_strides = (*strides, *[Const(type_.size)] * has_parts)
    extents = (*shape, *[Const(dtype.itemsize // type_.size)] * has_parts)
    origin = (Const(0),) * buffer.rank
    return Array(buffer, extents, buffer_strides, dtype, origin, axes, b.mark()), extents


def bind(
    b: Emitter,
    name: str,
    dtype: DType,
    owner: Expr,
    address: Expr,
    shape: Sequence[Expr],
    strides: Sequence[Expr],
    order: Order,
    writeable: bool = True,
    exists: Expr = TRUE,
    field_of: FieldOf | None = None,
) -> Array:
    """Return an array over memory that exists, or that is used only where it `exists`."""
    shape, strides = tuple(map(b.let, shape)), tuple(map(b.let, strides))
    array, extents = _whole(b, name, dtype, shape, strides, order, field_of)
    # Passes may read ahead of a branch whatever lies within a buffer's shape.
    if exists != TRUE and extents:
        extents = (b.let(expr_builders.select(exists, extents[0], 0)), *extents[1:])
    elif exists != TRUE:
        stand_in = b.cell("absent", const(0, array.buffer.type))
        owner = b.let(expr_builders.select(exists, owner, OwnerOf(stand_in)))
        address = b.let(expr_builders.select(exists, address, AddressOf(stand_in)))
    b.emit(Bind(array.buffer, owner, address, extents, array.buffer_strides))
    return replace(array, writeable=writeable)


def dense_strides(b: Builder, step: Expr, shape: Sequence[Expr], order: Order) -> list[Expr]:
    """Return the strides of an array without gaps, whose innermost axis has this step."""
    strides = [step] * len(shape)
    for inner, outer in pairwise(reversed(order)):
        strides[outer] = b.let(expr_builders.mul(strides[inner], shape[inner]))
    return strides


def allocate(
    b: Builder,
    dtype: DType,
    shape: Sequence[Expr],
    order: Order | None = None,
    *,
    zeroed: bool = False,
    name: str = "array",
) -> Array:
    """Return a fresh array, in C order by default. No extent is negative."""
    shape = tuple(map(b.let, shape))
    order = order or tuple(range(len(shape)))
    strides = dense_strides(b, Const(dtype.itemsize), shape, order)
    array, extents = _whole(b, name, dtype, shape, strides, order)
    buffer_order = (*order, *range(len(order), len(extents)))
    is_c_order = buffer_order == tuple(range(len(extents)))
    b.emit(Allocate(array.buffer, extents, None if is_c_order else buffer_order, zeroed, dtype))
    return replace(array, is_allocated=True, is_new=True)


@dataclass(frozen=True)
class ArrayType(ValueType):
    """An array that is chosen at run time. Extents and strides that never vary are not stored."""

    dtype: DType
    order: Order
    writeable: bool
    geometry: tuple[Expr | None, ...]  # These are the extents and then the strides.
    tracking: Tracking
    is_memmap: bool | None
    is_new: bool
    may_repeat: bool
    may_be_still: bool = False  # See `Axis`.

    @property
    def key(self) -> Hashable:
        return self.dtype.str, self.order, self.writeable

    @property
    def declares_buffers(self) -> bool:
        return True

    def join(self, other: ArrayType) -> ArrayType:
        pairs = zip(self.geometry, other.geometry, strict=True)
        return replace(
            self,
            geometry=tuple(a if a == b else None for a, b in pairs),
            tracking=max(self.tracking, other.tracking),
            is_memmap=self.is_memmap if self.is_memmap == other.is_memmap else None,
            is_new=self.is_new and other.is_new,
            may_repeat=self.may_repeat or other.may_repeat,
            may_be_still=self.may_be_still or other.may_be_still,
        )

    def restrict(self, is_visible: Callable[[Expr], bool]) -> ArrayType:
        kept = (expr if expr and is_visible(expr) else None for expr in self.geometry)
        return replace(self, geometry=tuple(kept))

    def general(self) -> ArrayType:
        return replace(self.restrict(lambda expr: isinstance(expr, Const)), is_new=False)

    def slots(self) -> dict[Key, Type]:
        varying: dict[Key, Type] = {(i,): INDEX for i, x in enumerate(self.geometry) if not x}
        if self.tracking is Tracking.TOKEN:
            varying["token",] = OWNER
        return {("owner",): OWNER, ("address",): ADDRESS, **varying}

    def pack(self, value: Array) -> dict[Key, Expr]:
        every: dict[Key, Expr] = {("owner",): value.owner, ("address",): value.address}
        every |= {(i,): expr for i, expr in enumerate((*value.shape, *value.strides))}
        every["token",] = value.identity if isinstance(value.identity, Expr) else NO_TOKEN
        return {key: every[key] for key in self.slots()}

    def unpack(self, b: Emitter, slots: Mapping[Key, Expr], name: str, held: Expr) -> Array:
        geometry = [expr or slots[i,] for i, expr in enumerate(self.geometry)]
        shape, strides = geometry[: len(self.order)], geometry[len(self.order) :]
        owner, address = slots["owner",], slots["address",]
        array = bind(
            b, name, self.dtype, owner, address, shape, strides, self.order, self.writeable, held
        )
        token = slots.get(("token",))
        identity = held_token(b, token) if token else self.tracking
        array = replace(array, is_new=self.is_new, may_repeat=self.may_repeat)
        if self.may_be_still:
            array = array.with_open_strides()
        return replace(array, identity=identity, is_memmap=self.is_memmap)


@sender(Array)
def _send(b: Builder, array: Array, exact: bool, held: Expr) -> Sent:
    fields = array.dtype, array.order, False, array.writeable, None, array.is_memmap
    slots = (array.owner, array.address, *array.shape, *array.strides)
    token = token_of(b, array.identity) if b.translation.result else NO_TOKEN
    return (ArraySig(*fields), slots) if token == NO_TOKEN else (ViewSig(*fields), (*slots, token))


@implements(operator.is_, on=Array)
def _is(b: Builder, x: Value, y: Value, /) -> Value:
    if not (isinstance(x, Array) and isinstance(y, Array)) or x is y:
        return constant(x is y)
    if isinstance(x.identity, NewView) or isinstance(y.identity, NewView):
        for array in (x, y):  # The view may have passed a join as well.
            if array.identity is Tracking.LOST:
                token_of(b, array.identity)
        return constant(x.identity is y.identity)
    return boolean(expr_builders.eq(*(object_key(b, a.identity, a.owner) for a in (x, y))))


def extent_slots(types: TypeSet) -> set[Key]:
    """Return the slots that may hold the length of an axis of one of these types."""
    arrays = (member for member in types.members.values() if isinstance(member, ArrayType))
    return {(array.key, axis) for array in arrays for axis in range(len(array.order))}
