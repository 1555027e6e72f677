"""Makes and assigns records. They are copied field by field, and never with their objects."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from tilery.abi.layouts import Field, fields_of, is_time
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import Scalar, Static, Tuple, Value, alternatives
from tilery.frontend.library.arrays.assignment import require_writeable
from tilery.frontend.library.arrays.conversion import indexed_items, row, sample_item
from tilery.frontend.library.arrays.nests import Indices, fill, nest
from tilery.frontend.library.arrays.shapes import require_broadcast, require_shape, stretched
from tilery.frontend.library.encoded.dispatch import HINT, require_no_objects, rule_out_none
from tilery.frontend.library.encoded.time_units import is_generic, rescaled
from tilery.frontend.objects.array import Array, DType, Order, Shape, allocate
from tilery.frontend.objects.structured import (
    RecArray,
    Structured,
    StructuredArray,
    Void,
    array_class,
    is_compiled,
)
from tilery.ir.expressions import Const, Expr

_RAGGED = "setting an array element with a sequence: the shapes %s and %s differ"


def new_records(
    b: Builder,
    dtype: DType,
    shape: Sequence[Expr],
    order: Order | None = None,
    *,
    like: Structured | None = None,
    zeroed: bool = False,
) -> StructuredArray:
    """Return a fresh array, of the class of the one that it is `like`."""
    require_no_objects(b, dtype)
    is_padded = sum(x.dtype.itemsize for x in fields_of(dtype).values()) != dtype.itemsize
    raw = allocate(b, dtype, shape, order, zeroed=zeroed or is_padded)
    if like and like.raw.is_memmap:
        raw = raw.of_class(like.raw)
    is_recarray = isinstance(like, RecArray) and dtype.type is like.dtype.type
    return (RecArray if is_recarray else StructuredArray).over(b, dtype, raw)


def record_at(records: Structured, at: Indices) -> Void:
    return records.element(records.raw.view((), at))


def paired_fields(
    b: Builder, x: Structured, y: Structured
) -> Iterator[tuple[DType, Array, DType, Array]]:
    """Yield the dtype and the column of each field of two structures, paired by position."""
    require_no_objects(b, x)
    require_no_objects(b, y)
    first, second = fields_of(x.dtype), fields_of(y.dtype)
    if len(first) != len(second):
        b.fail(TypeError, f"cannot cast records from {y.dtype} to {x.dtype}")
    for (p, own), (q, other) in zip(first.items(), second.items(), strict=True):
        if own.dtype.base.names is not None and own.dtype.shape == other.dtype.shape:
            inner = x.field_array(b, p), y.field_array(b, q)
            if isinstance(inner[0], Structured) and isinstance(inner[1], Structured):
                yield from paired_fields(b, inner[0], inner[1])
                continue
        if not _are_alike(own, other):
            b.refuse(f"a field of {other.dtype} cannot be paired with one of {own.dtype}", HINT)
        yield own.dtype.base, x.column(own), other.dtype.base, y.column(other)


def _are_alike(target: Field, source: Field) -> bool:
    to, of = target.dtype.base, source.dtype.base
    if target.dtype == source.dtype:
        return True
    if target.dtype.shape != source.dtype.shape or not (is_compiled(to) and is_compiled(of)):
        return False
    return to.kind == of.kind and not is_generic(to) if is_time(to) else not is_time(of)


def copy_record(b: Builder, target: Void, source: Void) -> None:
    """Copy a record to one that is the same or lies apart from it."""

    def element(to: DType, of: DType, column: Array, at: Indices) -> Scalar:
        number = column.load(b, at)
        return Scalar.numpy(rescaled(b, number.expr, of, to)) if is_time(to) else number

    for to, written, of, column in paired_fields(b, target, source):
        fill(b, written, partial(element, to, of, column))


def copy_of(
    b: Builder, source: Structured, dtype: DType | None = None, order: Order | None = None
) -> StructuredArray:
    raw = source.raw
    copy = new_records(b, dtype or source.dtype, raw.shape, order or raw.order, like=source)
    with nest(b, raw.shape, copy.raw.order) as at:
        copy_record(b, record_at(copy, at), record_at(source, at))
    return copy


def reader(b: Builder, value: Value, target: Structured, shape: Shape) -> Callable[[Indices], Void]:
    """Return what reads the right side of an assignment, which writes to the target leave alone."""
    if not isinstance(value, Structured):
        value = from_items(b, value, target.dtype)
    elif value.raw.may_overlap(target.raw):
        value = copy_of(b, value)
    require_broadcast(b, value.raw.shape, shape)
    within = stretched(b, value.raw.shape, shape)
    return lambda at: record_at(value, within(at))


def assign(b: Builder, target: Structured, value: Value) -> None:
    """Emit `target[...] = value`."""
    raw = target.raw
    require_writeable(b, raw)
    if isinstance(value, Structured) and _is_same_view(value, target):
        return
    if not raw.rank and isinstance(value, Tuple) and not value.is_display:
        _set_fields(b, target, value)
    elif not raw.rank and isinstance(value, Void) and value.dtype == target.dtype:
        copy_record(b, record_at(target, ()), value)
    else:
        read = reader(b, value, target, raw.shape)
        with nest(b, raw.shape, raw.order) as at:
            copy_record(b, record_at(target, at), read(at))


def _is_same_view(x: Structured, y: Structured) -> bool:
    places = [(v.dtype, v.raw.buffer, v.raw.origin, v.raw.axes) for v in (x, y)]
    return places[0] == places[1]


def set_field(b: Builder, records: Structured, name: str, value: Value) -> None:
    """Emit `records[name] = value`."""
    target = records.field_array(b, name)
    is_one = not records.raw.rank and not fields_of(records.dtype)[name].dtype.shape
    call(b, operator.setitem, target, Tuple(()) if is_one else Static(...), value)


def _set_fields(b: Builder, record: Structured, items: Tuple) -> None:
    names = list(fields_of(record.dtype))
    if len(items.items) != len(names):
        message = f"could not assign tuple of length {len(items.items)} to structure"
        b.fail(ValueError, f"{message} with {len(names)} fields.")
    for name, item in zip(names, items.items, strict=True):
        with b.within(name):
            set_field(b, record, name, item)


def from_items(b: Builder, value: Value, dtype: DType) -> StructuredArray:
    """Return a new array of nested lists, whose items are tuples, records or Python's numbers."""
    array = new_records(b, dtype, _shape(b, value))
    _write_items(b, array, value)
    return array


def _is_axis(value: Value) -> bool:
    return value.cls is list or (isinstance(value, Tuple) and value.is_display)


def _shape(b: Builder, value: Value) -> Shape:
    if isinstance(value, Structured):
        return value.raw.shape
    if not _is_axis(value):
        return ()
    if isinstance(value, Tuple):
        return (Const(len(value.items)), *(_shape(b, value.items[0]) if value.items else ()))
    sample = sample_item(b, value)
    if sample and any(_is_axis(x) or isinstance(x, StructuredArray) for x in alternatives(sample)):
        b.refuse("a structured array cannot be made of nested lists here", "Use np.zeros().")
    return (b.let(expr_builders.max_(indexed_items(b, value).count, 0)),)


def _write_items(b: Builder, target: Structured, value: Value) -> None:
    def part(index: Expr) -> Structured:
        return array_class(target)(target.dtype, row(target.raw, index), columns=target.columns)

    def write(one: Value) -> None:
        shape = target.raw.shape
        if isinstance(one, Structured):
            require_shape(b, one.raw.shape, shape, _RAGGED)
            with nest(b, shape) as at:
                copy_record(b, record_at(target, at), record_at(one, at))
        elif not _is_axis(one):
            require_shape(b, (), shape, _RAGGED)
            _set_fields(b, target, _as_fields(b, one, target.dtype))
        elif isinstance(one, Tuple):
            require_shape(b, (Const(len(one.items)),), shape[:1], _RAGGED)
            for k, item in enumerate(one.items):
                _write_items(b, part(Const(k)), item)
        else:
            items = indexed_items(b, one)
            require_shape(b, (b.let(items.count),), shape[:1], _RAGGED)
            with b.loop(shape[0]) as i:
                _write_items(b, part(i), items.item(expr_builders.add(items.start, i)))

    each(b, write, value)


def _as_fields(b: Builder, value: Value, dtype: DType) -> Tuple:
    if isinstance(value, Tuple):
        return value
    rule_out_none(b, value)
    number = convert.plain(value)
    if not (isinstance(number, Scalar) and number.kind.python):
        b.refuse(f"a {value.describe()} cannot be converted to records", HINT)
    return Tuple((number,) * len(fields_of(dtype)))
