"""Tuples, whose lengths are known at compile time, and unpacking."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from tilery.abi.introspection import defaults_of, is_overridden, overrides_of
from tilery.abi.models.long_tuples import LongTupleSig
from tilery.abi.models.tuples import TupleSig
from tilery.abi.references import Lookup, Query, Reference
from tilery.errors import CompileError, UnsupportedValueError
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.boundary import received_items, receiver
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import capture, known_int, query
from tilery.frontend.core.control import branch
from tilery.frontend.core.drafts import Draft
from tilery.frontend.core.iteration import Generator, Indexed, Rolling, iterator
from tilery.frontend.core.open_tuples import OpenTuple
from tilery.frontend.core.registry import (
    SUBSCRIPTED,
    call,
    implements,
    method,
    method_alias,
    refuse_own_method,
)
from tilery.frontend.core.translation import VaryingLengthError
from tilery.frontend.core.type_sets import TypeSet
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import (
    NONE,
    RandomSource,
    Scalar,
    Slice,
    Static,
    Tuple,
    Value,
    check_tuple_length,
    constant,
    is_constant,
)
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.hashing import is_or_equals
from tilery.frontend.objects.list_storage import List
from tilery.frontend.objects.open_tuples import joined, repeated
from tilery.frontend.objects.raising import is_caught
from tilery.frontend.objects.sequences import count_of, index_of
from tilery.ir.expressions import Buffer, Const, Expr, Load, Var
from tilery.ir.statements import Allocate, Bind, Let, Store
from tilery.ir.types import INDEX, OWNER, to_dtype
from tilery.runtime.draws import StandIn

MAX_UNROLLED = 32  # Past so many copies of a body, a tuple of one type always gets a real loop.
_SHORT_RANGE = 5  # The optimiser unrolls a loop of up to so many iterations.
_NO_LENGTH = "is not known at compile time"
_MAX_LENGTHS = 8  # A `+` that gives more is taken to grow a tuple without end.
_SMALL_INT = 1 << 15  # No product of four of these passes 64 bits.
_MAX_SELECTED = 16  # More numbers than this are looked up in a table.
_MAX_STORED = (
    256  # A longer table of constants is a hidden argument, since stores are slow to compile.
)


def item_at(b: Builder, items: Sequence[Value], index: Expr) -> Value:
    """Return the item at an index that is in range."""
    if isinstance(index, Const):
        return items[int(index.value)]
    if all(item == items[0] for item in items):
        return items[0]
    types = TypeSet.of(*items)
    rows = [types.pack(item) for item in items]
    slots = {}
    for key in types.slots():
        filler = next(row[key] for row in rows if key in row)
        slots[key] = _slot_at(b, tuple(row.get(key, filler) for row in rows), index)
    return b.share(types.unpack(b, slots, "t"))


def _slot_at(b: Builder, column: tuple[Expr, ...], index: Expr) -> Expr:
    if (step := _common_difference(column)) is not None:
        return b.let(expr_builders.add(column[0], expr_builders.mul(index, step)))
    if b.translation.has_device:  # A table would have to be copied to the GPU.
        return _selected(b, column, index, 0)
    if table := b.tables.get(column):
        return b.load(table, index)
    is_fixed = all(isinstance(x, Const) or (isinstance(x, Var) and b.is_lasting(x)) for x in column)
    if len(column) <= _MAX_SELECTED or not is_fixed or column[0].type == OWNER:
        return _selected(b, column, index, 0)
    values = [x.value for x in column if isinstance(x, Const)]
    if len(values) == len(column) > _MAX_STORED:
        data = np.array(values, to_dtype(column[0].type))
        array = capture(
            b, Reference(Query(np.frombuffer, (data.tobytes(), data.dtype)), Lookup.QUERY)
        )
        assert isinstance(array, Array)
        return array.load(b, [index]).expr
    b.tables[column] = table = Buffer("tuple", column[0].type, 1)
    with b.inside(b.prologue):
        b.source_variables = ()
        b.emit(Allocate(table, (Const(len(column)),)))
        for position, slot in enumerate(column):
            b.emit(Store(table, (Const(position),), slot))
    return b.load(table, index)


def _of_class(b: Builder, items: tuple[Value, ...], cls: type) -> Tuple:
    """Return a tuple. Each call checks which members a named one's class overrides."""
    value = Tuple(items, cls)
    if cls is not tuple:
        query(b, overrides_of, cls, name=cls.__name__)
    return value


@receiver(TupleSig)
def _receive(b: Builder, sig: TupleSig, name: str, slots: tuple[Expr, ...]) -> Value:
    items = received_items(b, sig.items, [f"{name}_{i}" for i in range(len(sig.items))], slots)
    return RandomSource(items) if sig.cls is StandIn else _of_class(b, items, sig.cls)


@receiver(LongTupleSig)
def _receive_long(b: Builder, sig: LongTupleSig, name: str, slots: tuple[Expr, ...]) -> Value:
    """Each item gets a load, which is dropped unless that very item is used."""
    table = Buffer(name, sig.item.slots[0], 1)
    b.emit(Bind(table, Const(0, type=OWNER), slots[0], (Const(sig.length),), (Const(INDEX.size),)))
    items = tuple(b.fresh(f"{name}_{k}", table.type, lasting=True) for k in range(sig.length))
    for k, item in enumerate(items):
        b.emit(Let(item, Load(table, (Const(k),))))
    b.tables[items] = table
    return Tuple(tuple(Scalar(sig.item, (item,)) for item in items))


def _common_difference(column: Sequence[Expr]) -> int | None:
    """Return the step between constant ints that are evenly spaced, or else None."""
    numbers = [int(x.value) for x in column if isinstance(x, Const) and x.type == INDEX]
    steps = {second - first for first, second in pairwise(numbers)}
    is_range = len(numbers) == len(column) and len(steps) == 1 and 0 not in steps
    return steps.pop() if is_range and max(map(abs, numbers)) < 1 << 62 else None


def _selected(b: Builder, column: Sequence[Expr], index: Expr, first: int) -> Expr:
    if all(slot == column[0] for slot in column):
        return column[0]
    half = len(column) // 2
    lower = _selected(b, column[:half], index, first)
    upper = _selected(b, column[half:], index, first + half)
    return b.let(expr_builders.select(expr_builders.lt(index, first + half), lower, upper))


def _known_count(b: Builder, count: Value, what: str) -> int:
    try:
        return known_int(b, count, what)
    except CompileError as error:
        raise VaryingLengthError(error.message, error.loc, error.hint) from None


def _may_vary(b: Builder, *counts: Value) -> bool:
    return b.loc in b.translation.varying_lengths and not all(map(is_constant, counts))


@implements(operator.getitem, on=Tuple, first=True)
def _get(b: Builder, sequence: Tuple, subscript: Value, /) -> Value:
    items = sequence.items
    if isinstance(subscript, Slice):
        if _may_vary(b, *subscript.items):
            return OpenTuple(call(b, operator.getitem, call(b, list, sequence), subscript))
        what = "a bound of a tuple's slice"
        bounds = [None if x == NONE else _known_count(b, x, what) for x in subscript.items]
        if bounds[2] == 0:
            b.fail(ValueError, "slice step cannot be zero")
        return Tuple(items[slice(*bounds)])
    length = Const(len(items))
    index = b.let(expr_builders.wrap(convert.index(b, subscript), length))
    if not items:
        b.fail(IndexError, "tuple index out of range")
    b.check(expr_builders.in_range(index, length), IndexError, "tuple index out of range")
    return item_at(b, items, index)


@implements(operator.getitem)
def _get_from_other(b: Builder, container: Value, subscript: Value, /) -> Value:
    if isinstance(container, Static) and container in SUBSCRIPTED:
        return SUBSCRIPTED[container](b, subscript)
    is_numpy = isinstance(container, Scalar) and not container.kind.python
    if is_numpy and subscript == Tuple(()):
        return container
    if not is_numpy:
        refuse_own_method(b, container, "__getitem__")
    if container.cls is type:
        b.refuse("a class cannot be subscripted here", "Do that outside the kernel.")
    b.fail(IndexError if is_numpy else TypeError, f"'{container.describe()}' is not subscriptable")


@implements(operator.setitem, operator.delitem)
def _change(b: Builder, container: Value, /, *rest: Value) -> None:
    refuse_own_method(b, container, "__setitem__", "__delitem__")
    b.fail(TypeError, f"'{container.describe()}' object does not support item assignment")


@implements(iter, on=Tuple)
def _iter(b: Builder, sequence: Tuple, /) -> Value:
    items = sequence.items
    unrolled = len(items) * b.copies <= MAX_UNROLLED or not (
        all(isinstance(item, Scalar) for item in items) or len(TypeSet.of(*items).members) == 1
    )
    item = partial(item_at, b, items)
    return Indexed(Const(len(items)), item, unrolled=unrolled, rolling=_rolling(items))


def _rolling(items: Sequence[Value]) -> Rolling:
    """Return when a loop over these items is a real loop.

    Only numbers of one type, and tuples of those, lose nothing by being chosen at run time.
    """
    numbers = [item for item in items if isinstance(item, Scalar)]
    tuples = [item for item in items if isinstance(item, Tuple)]
    if len(numbers) == len(items) > 1 and len({x.kind for x in numbers}) == 1:
        if any(x.cls is int and abs(x.constant or 0) >= _SMALL_INT for x in numbers):
            return Rolling.NEVER  # Arithmetic on constant ints has no limit of 64 bits.
        is_range = _common_difference([x.expr for x in numbers]) is not None
        return Rolling.ALWAYS if is_range and len(items) <= _SHORT_RANGE else Rolling.IF_LARGE
    if len(tuples) == len(items) > 1 and len({(x.of, len(x.items)) for x in tuples}) == 1:
        columns = zip(*(item.items for item in tuples), strict=True)
        return min([Rolling.IF_LARGE, *map(_rolling, columns)])
    return Rolling.NEVER


implements(len, on=Tuple)(lambda b, sequence: constant(len(sequence.items)))
implements(operator.truth, on=Tuple)(lambda b, sequence: constant(bool(sequence.items)))


def spread(b: Builder, iterable: Value) -> tuple[Value, ...]:
    """Return the items of something whose length is known at compile time."""

    def collect(one: Value) -> Value:
        if isinstance(one, Tuple):
            return Tuple(one.items)
        items = iterator(b, one)
        if isinstance(one, List) and (length := one.known_length(b)) is not None:
            # Another name for the list may have been used to resize it.
            is_same = expr_builders.eq(one.length(b), length)
            b.check(is_same, UnsupportedValueError, "this list has changed its length")
            return Tuple(tuple(b.share(one.load(b, Const(k))) for k in range(length)))
        if isinstance(items, Indexed) and isinstance(count := items.count, Const):
            check_tuple_length(int(count.value))
            indices = (expr_builders.add(items.start, k) for k in range(int(count.value)))
            return Tuple(tuple(b.share(items.item(index)) for index in indices))
        if isinstance(items, Generator):
            return _collect_straight(b, items)
        return NONE

    found = each(b, collect, iterable)
    if not isinstance(found, Tuple):
        b.refuse(
            f"the length of this {iterable.describe()} {_NO_LENGTH}",
            "Unpack it first, as in `x, y, z = items`, and then pass each name.",
        )
    return found.items


def _collect_straight(b: Builder, items: Generator) -> Value:
    """Return the items as a tuple, or None if a loop or a filter is left to run time."""
    found, outer = [], b.draft
    limit, b.unroll_up_to = b.unroll_up_to, MAX_UNROLLED
    try:
        items.run(b, lambda item: found.append((item, b.placeholder())), "k")
    finally:
        b.unroll_up_to = limit
    if all(place.is_kept and _is_unconditional(place, outer) for _, place in found):
        return Tuple(tuple(item for item, _ in found))
    return NONE


def _is_unconditional(place: Draft, outer: Draft) -> bool:
    while place is not outer:
        if not place.parent or not any(item is place for item in place.parent.items):
            return False
        place = place.parent
    return True


@implements(tuple)
def _tuple(b: Builder, iterable: Value | None = None, /) -> Value:
    if iterable is None:
        return Tuple(())
    if b.loc in b.translation.open_tuples:
        return OpenTuple(call(b, list, iterable))
    return Tuple(_spread_or_open(b, iterable))


def _spread_or_open(b: Builder, iterable: Value) -> tuple[Value, ...]:
    """Return the items, or start again and leave their number to run time at this place."""
    try:
        return spread(b, iterable)
    except CompileError as error:
        if _NO_LENGTH not in error.message or b.translation.is_stale:
            raise
        b.translation.open_tuples_at(b.loc)


def unpack(b: Builder, value: Value, count: int, star: int | None) -> tuple[Value, ...]:
    """Return the values for `count` targets, of which one may be starred."""

    def split(one: Value) -> Value:
        items = iterator(b, one)
        if isinstance(items, Indexed) and star is None:
            message = f"expected {count} values to unpack, but got {{}}"
            length = b.let(expr_builders.max_(items.count, 0))
            if is_caught(b, ValueError):  # Python's two messages take one more check.
                b.check(expr_builders.le(count, length), ValueError, _too_few(count, False), length)
                message = _too_many(count, one.cls)
            b.check(expr_builders.eq(length, count), ValueError, message, length)
            indices = (expr_builders.add(items.start, k) for k in range(count))
            return Tuple(tuple(b.share(items.item(index)) for index in indices))
        if b.loc in b.translation.open_tuples and not isinstance(one, Tuple):
            return _split_open(b, items, count, star)
        found = _spread_or_open(b, items)
        if len(found) != count if star is None else len(found) < count - 1:
            message = (
                _too_few(count, star is not None)
                if len(found) < count
                else _too_many(count, one.cls)
            )
            b.fail(ValueError, message.format(len(found)))
        if star is None:
            return Tuple(found)
        end = len(found) - (count - 1 - star)
        return Tuple((*found[:star], call(b, list, Tuple(found[star:end])), *found[end:]))

    result = each(b, split, value)
    assert isinstance(result, Tuple)
    return result.items


def _too_few(count: int, has_star: bool) -> str:
    expected = f"at least {count - 1}" if has_star else count
    return f"not enough values to unpack (expected {expected}, got {{}})"


def _too_many(count: int, cls: type) -> str:
    is_counted = sys.version_info >= (3, 14) and cls in (list, tuple, dict)
    return f"too many values to unpack (expected {count}{', got {}' * is_counted})"


def _split_open(b: Builder, iterable: Value, count: int, star: int | None) -> Tuple:
    items = call(b, _unpacked, iterable, constant(count), constant(star is not None))
    places: list[object] = list(range(count))
    if star is not None:
        after = range(star + 1 - count, 0)
        places[star:] = slice(star, after.start or None), *after
    return Tuple(tuple(call(b, operator.getitem, items, _subscript(x)) for x in places))


def _subscript(place: object) -> Value:
    if isinstance(place, slice):
        return Slice((constant(place.start), constant(place.stop), NONE))
    return constant(place)


def _unpacked(iterable: Any, count: int, has_star: bool) -> list[Any]:
    items = []
    for item in iterable:
        items.append(item)
        if not has_star and len(items) > count:
            raise ValueError(f"too many values to unpack (expected {count})")
    if len(items) < count - has_star:
        expected = f"{'at least ' if has_star else ''}{count - has_star}"
        raise ValueError(f"not enough values to unpack (expected {expected}, got {len(items)})")
    return items


def make_named_tuple(
    b: Builder, cls: Any, args: tuple[Value, ...], kwargs: Mapping[str, Value]
) -> Value:
    _of_class(b, (), cls)
    if is_overridden(cls, "__new__"):
        b.refuse(f"{cls.__name__} has a __new__ of its own", "Make it outside the kernel.")
    try:
        items = cls(*args, **kwargs)
    except TypeError as error:
        b.fail(TypeError, str(error))
    if all(isinstance(item, Value) for item in items):
        return Tuple(tuple(items), cls)
    defaults = query(b, defaults_of, cls, name=f"{cls.__name__}._field_defaults")
    assert isinstance(defaults, Tuple)
    ends = enumerate(items, -len(items))
    return Tuple(tuple(x if isinstance(x, Value) else defaults.items[n] for n, x in ends), cls)


@method(Tuple, "_replace", unions=True)
def _replace(b: Builder, record: Tuple, /, **changes: Value) -> Value:
    fields = dict(zip(getattr(record.of, "_fields", ()), record.items, strict=True))
    if unknown := [name for name in changes if name not in fields]:
        b.fail(ValueError, f"Got unexpected field names: {unknown}")
    return Tuple(tuple((fields | changes).values()), record.of)


def refuse_with_numpy(b: Builder, *operands: Value) -> None:
    if any(issubclass(operand.cls, np.generic) for operand in operands):
        message = "NumPy would make an array of this sequence"
        if b.open_cases:  # The items of a mixed list are seldom compared in every combination.
            b.fail(UnsupportedValueError, message)
        b.refuse(message, "Convert the sequence with np.array(...) yourself.")


@implements(operator.add, on=Tuple)
def _concatenate(b: Builder, x: Value, y: Value, /) -> Value:
    refuse_with_numpy(b, x, y)
    if not (isinstance(x, Tuple) and isinstance(y, Tuple)):
        b.fail(TypeError, "can only concatenate tuple to tuple")
    place = replace(b.loc, caller=None)  # A recursive function may grow a tuple too.
    if place in b.translation.open_tuples:
        return joined(b, x, y)
    lengths = b.translation.tuple_lengths.setdefault(place, set())
    lengths.add(len(x.items) + len(y.items))
    if len(lengths) > _MAX_LENGTHS and b.copies == 1:
        b.translation.open_tuples_at(place)
    return Tuple(x.items + y.items)


@implements(operator.mul, on=Tuple)
def _repeat(b: Builder, x: Value, y: Value, /) -> Value:
    sequence, count = (x, y) if isinstance(x, Tuple) else (y, x)
    assert isinstance(sequence, Tuple)
    if not isinstance(count, Scalar) or count.dtype.kind not in "biu":
        count = call(b, operator.index, count)
    if _may_vary(b, count):
        return repeated(b, sequence, count)
    times = _known_count(b, count, "the number of a tuple's repeats")
    check_tuple_length(times * len(sequence.items))
    return Tuple(sequence.items * times)


def _compare(relation: Callable[..., Any], b: Builder, x: Value, y: Value, /) -> Value:
    refuse_with_numpy(b, x, y)
    is_equality = relation in (operator.eq, operator.ne)
    if not (isinstance(x, Tuple) and isinstance(y, Tuple)):
        if not is_equality:
            b.fail(TypeError, f"'{x.describe()}' and '{y.describe()}' cannot be ordered")
        return constant(relation is operator.ne)
    if not (x.items and y.items):
        return constant(relation(len(x.items), len(y.items)))
    firsts, rests = (x.items[0], y.items[0]), (Tuple(x.items[1:]), Tuple(y.items[1:]))
    are_numbers = all(isinstance(first, Scalar) for first in firsts)
    return branch(
        b,
        convert.truth(b, call(b, operator.eq if are_numbers else is_or_equals, *firsts)),
        lambda: _compare(relation, b, *rests),
        lambda: constant(relation is operator.ne) if is_equality else call(b, relation, *firsts),
    )


for _relation in (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge):
    implements(_relation, on=Tuple)(partial(_compare, _relation))


method_alias(Tuple, "index", index_of)
method_alias(Tuple, "count", count_of)
