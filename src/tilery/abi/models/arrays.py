"""NumPy's arrays.

The slots are the owner, the address of the first element, the extents, and the strides in bytes.
A result that may be a view has one more, its token: an empty block that stands for the view's
Python object. The token is null if the result is the owner's own array.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from mmap import mmap
from typing import Any

import numpy as np

from tilery.abi.layouts import as_records, canonical, granule_of, is_encoded, is_text
from tilery.abi.models.scalars import NUMPY_SCALARS
from tilery.abi.native.language import WORD, Words, c, machine, runtime_function
from tilery.abi.native.records import (
    BASES_ONLY,
    EXTERNAL,
    FINAL,
    Array,
    Converter,
    Descr,
    ExternalOwner,
    Holdings,
    Object,
    Owner,
)
from tilery.abi.native.writer import RecordWriter, RuntimeFunction
from tilery.abi.signature import (
    AS_ARRAY,
    Sig,
    UnsupportedTypeError,
    describes,
)
from tilery.ir.types import ADDRESS, INDEX, OWNER, Type

MAX_EXTENT = 1 << 48  # No array has more elements, along an axis or in all.
# Other subclasses, such as masked arrays and matrices, give the operators their own meaning.
ARRAY_CLASSES = (np.ndarray, np.memmap)
# Memory that an array gets from one of these may be a map of a file.
MAP_CLASSES = (mmap, memoryview, type(np.lib.stride_tricks.as_strided(np.empty(1)).base))
MAP_CLASS_COUNT = len(MAP_CLASSES)

C_CONTIGUOUS = 0x1  # This is NPY_ARRAY_C_CONTIGUOUS.
OWNDATA = 0x4  # This is NPY_ARRAY_OWNDATA.
WRITEABLE = 0x400  # This is NPY_ARRAY_WRITEABLE. Reading `flags.writeable` can warn.
NPY_UBYTE = np.dtype(np.ubyte).num
NPY_KEEPORDER = 2
STRUCTURED = ord("V")  # This is the kind of such a dtype.
OUTERMOST = (1 << 63) - 1


class ArrayConverter(Converter):
    axis_order: Words
    unit_stride: int
    # It says of each axis whether its length must be 1, or is null if any length will do.
    short_axes: Words
    still_axes: int  # It has a bit for each of those axes.
    writeable: int
    may_repeat: int
    map_classes: Words  # These are the `MAP_CLASSES`.
    granule: int  # This is `granule_of` a structured dtype or of strings, and 0 for any other.
    owner_slot: int  # This is where `match` builds the array's `Owner`.
    is_moved: Words  # This is the writer's `moves_arrays`.


@dataclass(frozen=True)
class ArraySig(Sig):
    dtype: np.dtype[Any]  # It includes the byte order.
    # These are the axes by falling absolute stride, in C order wherever that fits.
    order: tuple[int, ...]
    # Elements are adjacent along the last axis of `order`, or it has at most one.
    unit_stride: bool
    writeable: bool = True
    short_axes: tuple[int, ...] | None = None  # Just these have length 1; None leaves that open.
    # None admits both classes. Such a result has the class of the array that it is a view of.
    is_memmap: bool | None = False
    may_repeat: bool = False  # It may be written, though its elements may overlap one another.
    is_recarray: bool = False
    item_class: type | None = None  # Dtypes of `np.void` and of `np.record` compare equal.
    # Just these axes repeat one element, and so have no say in the memory order of a result.
    still_axes: tuple[int, ...] = ()

    @property
    def rank(self) -> int:
        return len(self.order)

    @property
    def slots(self) -> tuple[Type, ...]:
        return (OWNER, ADDRESS) + (INDEX,) * (2 * self.rank)

    def slot_names(self, name: str) -> list[str]:
        axes = (f"{role}{axis}" for role in ("n", "stride") for axis in range(self.rank))
        return [f"{name}_{role}" for role in ("owner", "data", *axes)]

    def generalised(self) -> Sig:
        return replace(self, short_axes=None)

    def converter(self, writer: RecordWriter, slot: int) -> int:
        return self._converter(writer, slot, box_array)

    def _converter(self, writer: RecordWriter, slot: int, box: RuntimeFunction) -> int:
        short = self.short_axes
        classes = (np.recarray, np.recarray) if self.is_recarray else ARRAY_CLASSES
        records = as_records(self.dtype)
        return writer.record(
            ArrayConverter,
            match=match_array,
            box=box,
            slot=slot,
            cls=writer.object(classes[self.is_memmap is True]),
            other_cls=writer.object(classes[self.is_memmap is not False]),
            constant=writer.object(canonical(self.dtype)),
            granule=0 if records.names is None else granule_of(records),
            item_size=self.dtype.itemsize,
            count=self.rank,
            axis_order=writer.words(self.order),
            unit_stride=self.unit_stride,
            short_axes=0 if short is None else writer.words(i in short for i in range(self.rank)),
            still_axes=sum(1 << axis for axis in self.still_axes),
            writeable=WRITEABLE * self.writeable,
            may_repeat=self.may_repeat,
            map_classes=writer.words(map(writer.object, MAP_CLASSES)),
            owner_slot=writer.scratch(Owner.WORDS),
            is_moved=writer.moves_arrays,
        )


@dataclass(frozen=True)
class ViewSig(ArraySig):
    """A result that has a token."""

    @property
    def slots(self) -> tuple[Type, ...]:
        return (*super().slots, OWNER)

    def converter(self, writer: RecordWriter, slot: int) -> int:
        return self._converter(writer, slot, box_view)


@describes(np.ndarray)
def _describe(array: np.ndarray[Any, Any]) -> ArraySig:
    dtype = array.dtype
    is_recarray = type(array) is np.recarray and dtype.type is np.record
    if type(array) not in ARRAY_CLASSES and not is_recarray:
        raise UnsupportedTypeError(
            f"of type {type(array).__name__}, which has rules of its own",
            AS_ARRAY,
        )
    is_wrapped = is_encoded(dtype) or is_text(dtype)
    if dtype.type not in NUMPY_SCALARS and not (is_wrapped and dtype.itemsize):
        raise UnsupportedTypeError(
            f"an array of {array.dtype}",
            "If float64 or complex128 is precise enough, convert it with astype(...)."
            if dtype.kind in "fc"
            else "Pass its tolist(), if the kernel only reads its items.",
        )
    if max((array.size, *array.shape)) > MAX_EXTENT:
        raise UnsupportedTypeError(
            f"an array of shape {array.shape}", f"The limit is {MAX_EXTENT:,} elements."
        )
    order = _axis_order(array)
    unit_stride = (
        array.flags.c_contiguous
        or array.shape[order[-1]] == 1
        or array.strides[order[-1]] == array.itemsize
    )
    short = tuple(i for i, n in enumerate(array.shape) if n == 1) if array.ndim > 1 else None
    writeable = array.flags.num & WRITEABLE > 0
    is_memmap = type(array) is np.memmap
    fields = order, unit_stride, writeable, short, is_memmap
    may_repeat = writeable and _may_repeat(array, order)
    item_class = dtype.type if is_wrapped else None
    axes = range(array.ndim if array.ndim > 1 and not array.flags.c_contiguous else 0)
    still = tuple(i for i in axes if array.shape[i] > 1 and not array.strides[i])
    return ArraySig(canonical(dtype), *fields, may_repeat, is_recarray, item_class, still)


def _may_repeat(array: np.ndarray[Any, Any], order: Sequence[int]) -> bool:
    """Return whether a step along some axis fails to clear all that the inner axes cover."""
    covered = array.itemsize
    for axis in () if array.flags.c_contiguous else reversed(order):
        if array.shape[axis] > 1 and abs(array.strides[axis]) < covered:
            return True
        covered += abs(array.strides[axis]) * (array.shape[axis] - 1)
    return False


def _axis_order(array: np.ndarray[Any, Any]) -> tuple[int, ...]:
    """Return the axes from outermost to innermost.

    Axes that never move in memory fit anywhere, as they do for NumPy's ufuncs.
    """
    axes = range(array.ndim)
    steps = [abs(array.strides[axis]) * (array.shape[axis] > 1) for axis in axes]

    def fits(order: Sequence[int]) -> bool:
        return all(a >= b for a, b in pairwise(steps[axis] for axis in order if steps[axis]))

    if array.flags.c_contiguous or fits(axes):
        return tuple(axes)
    if fits(axes[::-1]):
        return tuple(axes[::-1])
    return tuple(sorted(axes, key=lambda axis: (steps[axis] != 0, -steps[axis])))


@runtime_function
def match_array(converter: ArrayConverter, value: Object, slots: Words, kept: Holdings) -> int:
    if value.ob_type != converter.cls and value.ob_type != converter.other_cls:
        return False
    array = Array(value)
    rank = converter.count
    if machine.int32(array.nd) != rank or array.flags & WRITEABLE != converter.writeable:
        return False
    if not _has_dtype(array, converter) or not _has_layout(array, converter):
        return False
    owner = Owner(machine.address(slots[converter.owner_slot]))
    owner.references = -1
    owner.array = array
    owner.start = array.data
    owner.capacity = converter.granule
    slots[converter.slot] = owner
    slots[converter.slot + 1] = array.data
    is_moved = converter.is_moved and converter.is_moved[0]
    if is_moved or (not array.flags & OWNDATA and _may_be_mapped(array, converter)):
        owner.allocation = machine.address(slots[converter.slot + 1])
        owner.next_spare = kept.mapped
        kept.mapped = owner
    size = 1
    for axis in range(rank):
        extent = array.dimensions[axis]
        if extent > MAX_EXTENT or (
            converter.short_axes and converter.short_axes[axis] != (extent == 1)
        ):
            return False
        size *= extent
        slots[converter.slot + 2 + axis] = extent
        slots[converter.slot + 2 + rank + axis] = array.strides[axis]
    return size <= MAX_EXTENT


@runtime_function
def _may_be_mapped(array: Array, converter: ArrayConverter) -> int:
    base = Array(array.base)
    while base and (
        base.ob_type == c.PyArray_Type
        or machine.int32(c.PyType_IsSubtype(base.ob_type, c.PyArray_Type))
    ):
        base = Array(base.base)
    for index in range(MAP_CLASS_COUNT if base else 0):
        if base.ob_type == converter.map_classes[index]:
            return True
    return False


@runtime_function
def _has_dtype(array: Array, converter: ArrayConverter) -> int:
    if (
        converter.granule
        and Descr(array.descr).scalar_type != Descr(converter.constant).scalar_type
    ):
        return False
    # NumPy finds `M8[1000ms]` equivalent to `M8[s]`, though not the other way round.
    return array.descr == converter.constant or (
        c.PyArray_EquivTypes(array.descr, converter.constant) & 0xFF
        and c.PyArray_EquivTypes(converter.constant, array.descr) & 0xFF
    )


@runtime_function
def _has_layout(array: Array, converter: ArrayConverter) -> int:
    rank = converter.count
    order = converter.axis_order
    contiguous = array.flags & C_CONTIGUOUS
    if contiguous or _fits(array, 0, 1):
        for position in range(rank):
            if order[position] != position:
                return False
    elif _fits(array, rank - 1, -1):
        for position in range(rank):
            if order[position] != rank - 1 - position:
                return False
    else:
        for position in range(rank - 1):
            outer = _step(array, order[position]) or OUTERMOST
            inner = _step(array, order[position + 1]) or OUTERMOST
            if outer < inner or (outer == inner and order[position] > order[position + 1]):
                return False
    if contiguous:
        return converter.unit_stride and not (converter.may_repeat or converter.still_axes)
    for axis in range(rank if rank > 1 else 0):
        is_still = array.dimensions[axis] > 1 and not array.strides[axis]
        if is_still != converter.still_axes >> axis & 1:
            return False
    if converter.writeable and _repeats(array, converter) != converter.may_repeat:
        return False
    last = order[rank - 1]
    unit_stride: int = array.dimensions[last] == 1 or array.strides[last] == converter.item_size
    return unit_stride == converter.unit_stride


@runtime_function
def _repeats(array: Array, converter: ArrayConverter) -> int:
    """Return what `_may_repeat` returns."""
    covered = converter.item_size
    for position in range(converter.count):
        axis = converter.axis_order[converter.count - 1 - position]
        if array.dimensions[axis] > 1 and _step(array, axis) < covered:
            return True
        covered += _step(array, axis) * (array.dimensions[axis] - 1)
    return False


@runtime_function
def _fits(array: Array, first: int, direction: int) -> int:
    """Return whether the steps never grow from axis to axis, among the axes that move."""
    previous = OUTERMOST
    for position in range(machine.int32(array.nd)):
        step = _step(array, first + position * direction)
        if step > previous:
            return False
        previous = step or previous
    return True


@runtime_function
def _step(array: Array, axis: int) -> int:
    stride: int = array.strides[axis] if array.dimensions[axis] > 1 else 0
    return stride if stride > 0 else -stride


@runtime_function
def box_array(converter: ArrayConverter, slots: Words, stage: int) -> Any:
    return _box(converter, slots, stage, True)


@runtime_function
def box_view(converter: ArrayConverter, slots: Words, stage: int) -> Any:
    token = Owner(slots[converter.slot + 2 + 2 * converter.count])
    if token and stage == BASES_ONLY:
        return c.PyBool_FromLong(0)
    if not token or stage != FINAL:
        return _box(converter, slots, stage, not token)
    token.returned_as = token.returned_as or _box(converter, slots, stage, False)
    c.Py_IncRef(token.returned_as)
    return token.returned_as


@runtime_function
def box_bases_first(converter: Converter, slots: Words, stage: int) -> Any:
    """Box the converter's one item, which holds views and may hold their bases too."""
    item = Converter(converter.items[0])
    if stage != FINAL:
        return item.box(item, slots, stage)
    bases = item.box(item, slots, BASES_ONLY)
    c.Py_DecRef(bases)
    return bases and item.box(item, slots, stage)


@runtime_function
def _box(converter: ArrayConverter, slots: Words, stage: int, may_be_base: int) -> Any:
    owner = Owner(slots[converter.slot])
    data = slots[converter.slot + 1]
    shape = Words(machine.address(slots[converter.slot + 2]))
    strides = Words(shape + converter.count * WORD)
    if not owner or not (owner.array or stage):
        return _copy(converter, data, shape, strides)
    if not owner.array and not _hand_to_numpy(owner, converter, data, shape, strides):
        return 0
    base = owner.array
    data += base.data - owner.start
    c.Py_IncRef(base)
    cls = converter.other_cls if base.ob_type == converter.other_cls else converter.cls
    if may_be_base and cls == base.ob_type and _is_whole(base, converter, data, shape, strides):
        return base
    flags = converter.writeable & base.flags
    dtype = own_dtype(converter.constant)
    view = dtype and c.PyArray_NewFromDescr(
        cls, dtype, converter.count, shape, strides, data, flags, base
    )
    if not view:
        c.Py_DecRef(base)
    elif machine.int32(c.PyArray_SetBaseObject(view, base)) < 0:
        c.Py_DecRef(view)
        return 0
    return view


@runtime_function
def _copy(converter: ArrayConverter, data: int, shape: Words, strides: Words) -> Any:
    view = new_array(converter.constant, converter.count, shape, strides, data, 0)
    if not view:
        return 0
    copy = c.PyArray_NewCopy(view, NPY_KEEPORDER)
    c.Py_DecRef(view)
    return copy


@runtime_function
def _hand_to_numpy(
    owner: Owner, converter: ArrayConverter, data: int, shape: Words, strides: Words
) -> int:
    """Copy a block into a NumPy array, which has the view's shape if that is the whole block."""
    if data == owner.start and _dense_size(converter, shape, strides) == owner.size:
        steps = strides if owner.size else 0
        owner.array = _array_of_block(owner, converter.constant, converter.count, shape, steps)
    else:
        dtype = c.PyArray_DescrFromType(NPY_UBYTE)
        owner.array = _array_of_block(owner, dtype, 1, machine.address(owner.size), 0)
        c.Py_DecRef(dtype)
    return owner.array


@runtime_function
def _array_of_block(owner: Owner, dtype: int, rank: int, shape: int, strides: int) -> Array:
    if owner.allocation == EXTERNAL:
        return ExternalOwner(owner).make_array(ExternalOwner(owner), dtype, rank, shape, strides)
    array = new_array(dtype, rank, shape, strides, 0, 0)
    if array:
        c.memcpy(array.data, owner.start, owner.size)
    return array


@runtime_function
def _dense_size(converter: ArrayConverter, shape: Words, strides: Words) -> int:
    """Return a view's size in bytes, or -1 if it has gaps or repeats or runs backward."""
    size = converter.item_size
    span = size
    for axis in range(converter.count):
        if shape[axis] == 0:
            return 0
    for axis in range(converter.count):
        if shape[axis] > 1 and strides[axis] <= 0:
            return -1
        size *= shape[axis]
        span += (shape[axis] - 1) * strides[axis]
    return size if size == span else -1


@runtime_function
def _is_whole(
    array: Array, converter: ArrayConverter, data: int, shape: Words, strides: Words
) -> int:
    if data != array.data or machine.int32(array.nd) != converter.count:
        return False
    same_strides = True
    empty = False
    for axis in range(converter.count):
        if array.dimensions[axis] != shape[axis]:
            return False
        empty = empty or shape[axis] == 0
        same_strides = same_strides and (shape[axis] == 1 or array.strides[axis] == strides[axis])
    if array.flags & WRITEABLE and not converter.writeable:
        return False
    return (same_strides or empty) and _has_dtype(array, converter)


@runtime_function
def own_dtype(dtype: int) -> Any:
    """Return a new reference. A structure is copied, since the user may rename its fields."""
    if not _is_structured(dtype):
        c.Py_IncRef(dtype)
        return dtype
    own = Descr(c.PyArray_DescrNew(dtype))
    if own and own.subarray:
        shared = own.subarray[0]
        base = own_dtype(shared)
        if not base:
            c.Py_DecRef(own)
            return 0
        own.subarray[0] = base
        c.Py_DecRef(shared)
    elif own and own.descr_fields and not _copy_nested(own):
        c.Py_DecRef(own)
        return 0
    return own


@runtime_function
def _is_structured(dtype: int) -> int:
    return Descr(dtype).type_codes & 0xFF == STRUCTURED


@runtime_function
def _copy_nested(own: Descr) -> int:
    """Give a shallow copy its own structures as fields. Return 0 if a Python error is set."""
    shared = own.descr_fields  # The original keeps it alive.
    cursor = machine.stack(3)
    cursor[0] = 0
    while machine.int32(c.PyDict_Next(shared, cursor, cursor + WORD, cursor + 2 * WORD)):
        if _is_structured(c.PyTuple_GetItem(cursor[2], 0)):
            if own.descr_fields == shared:
                own.descr_fields = c.PyDict_Copy(shared)
                c.Py_DecRef(shared)
            parts = own.descr_fields and c.PySequence_List(cursor[2])
            nested = parts and own_dtype(c.PyList_GetItem(parts, 0))
            field = nested and not machine.int32(c.PyList_SetItem(parts, 0, nested))
            field = field and c.PyList_AsTuple(parts)
            failed = not field or machine.int32(
                c.PyDict_SetItem(own.descr_fields, cursor[1], field)
            )
            c.Py_DecRef(parts)
            c.Py_DecRef(field)
            if failed:
                return False
    return True


@runtime_function
def new_array(dtype: int, rank: int, shape: int, strides: int, data: int, flags: int) -> Array:
    own = own_dtype(dtype)
    return Array(
        own and c.PyArray_NewFromDescr(c.PyArray_Type, own, rank, shape, strides, data, flags, 0)
    )
