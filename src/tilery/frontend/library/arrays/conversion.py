"""Makes arrays of numbers and of nested sequences, as `np.asarray` does."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce

import numpy as np

from tilery.errors import UnsupportedValueError
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import branch
from tilery.frontend.core.emitter import Unreachable
from tilery.frontend.core.iteration import Indexed, iterator
from tilery.frontend.core.registry import SEE_DOCS
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import Scalar, Static, Tuple, Union, Value, alternatives, integer
from tilery.frontend.library.arrays.nests import fill
from tilery.frontend.library.arrays.shapes import require_shape
from tilery.frontend.objects.array import Array, DType, Order, Shape, allocate
from tilery.frontend.objects.structs import Struct
from tilery.ir.expressions import Const, Expr
from tilery.ir.statements import Store

_FLOAT64 = np.dtype(np.float64)
_NO_DTYPE = -1


def is_sequence(value: Value) -> bool:
    return issubclass(value.cls, tuple | list | range | deque)


def is_number(value: Value) -> bool:
    return all(isinstance(case, Scalar) for case in alternatives(value))


def as_array(b: Builder, value: Value, dtype: DType | None = None) -> Array:
    """Return the value as an array. An array is left as it is, whatever its dtype."""
    array = value if isinstance(value, Array) else new_array(b, value, dtype)
    if not isinstance(array, Array):
        b.refuse(
            f"the dtype of this {value.describe()} is known only at run time",
            "Convert it with np.array(...) first.",
        )
    return array


def as_operand(b: Builder, value: Value) -> Value:
    """Return an array or a number. A number keeps its weak type."""
    return as_array(b, value) if is_sequence(value) else convert.plain(value)


def exact_array(b: Builder, value: Value, dtype: DType | None, order: str | None) -> Value:
    """Do as `new_array`, but the items of an empty list or range decide no rank or dtype."""
    sample = sample_item(b, value) if is_sequence(value) and not isinstance(value, Tuple) else None
    cases = alternatives(sample) if sample else []
    if all(isinstance(x, Scalar) and (dtype or x.dtype == _FLOAT64) for x in cases):
        return new_array(b, value, dtype, order)
    return branch(
        b,
        expr_builders.lt(0, indexed_items(b, value).count),
        lambda: new_array(b, value, dtype, order),
        lambda: allocate(b, dtype or _FLOAT64, [expr_builders.ZERO]),
    )


def new_array(b: Builder, value: Value, dtype: DType | None, order: str | None = None) -> Value:
    """Return a new array, or a union of arrays if the types of the items leave the dtype open."""
    if dtype is None:
        possible = _possible_dtypes(b, value)
        if len(possible) > 1:
            return _by_cases(b, value, order)
        (dtype,) = possible
    shape = _shape(b, value)
    axes: Order = tuple(range(len(shape)))
    array = allocate(b, dtype, shape, axes[::-1] if order == "F" else axes)
    if isinstance(value, Scalar):
        array.store(b, (), convert.construct(b, value, dtype))
    else:
        write_items(b, array, value)
    return array


def may_not_fit(b: Builder, sequence: Value, dtype: DType) -> bool:
    """Return whether a nested sequence holds only numbers, and one may fail to become the dtype."""
    leaves = [case for leaf in _leaves(b, sequence) for case in alternatives(leaf)]
    numbers = [leaf for leaf in leaves if isinstance(leaf, Scalar)]
    is_safe = dtype.kind not in "iu" or all(np.can_cast(x.dtype, dtype) for x in numbers)
    return len(numbers) == len(leaves) and not is_safe


def holds_numbers(b: Builder, value: Value) -> bool:
    """Return whether it is a nested sequence of nothing but numbers."""
    return is_sequence(value) and all(map(is_number, _leaves(b, value)))


def has_open_dtype(b: Builder, value: Value) -> bool:
    """Return whether it is a sequence of numbers whose array's dtype is known only at run time."""
    return holds_numbers(b, value) and len(_possible_dtypes(b, value)) > 1


def _possible_dtypes(b: Builder, value: Value) -> set[DType]:
    options = [{_dtype(b, case) for case in alternatives(x)} for x in _leaves(b, value)]
    return reduce(_promotions, options) if options else {_FLOAT64}


def _promotions(first: set[DType], second: set[DType]) -> set[DType]:
    return {np.promote_types(x, y) for x in first for y in second}


def _by_cases(b: Builder, value: Value, order: str | None) -> Value:
    union = next(leaf for leaf in _leaves(b, value) if isinstance(leaf, Union))

    def substituted(item: Value, case: Value) -> Value:
        if isinstance(item, Tuple):
            return Tuple(tuple(substituted(x, case) for x in item.items))
        return case if item is union else item

    if substituted(value, union.cases[0][1]) == substituted(value, union):
        return _by_promotion(b, value, order)
    return each(b, lambda case: new_array(b, substituted(value, case), None, order), union)


def _by_promotion(b: Builder, value: Value, order: str | None) -> Value:
    """Return an array of the dtype to which the items promote, one after another, at run time."""
    reached = own = {_dtype(b, case) for x in _leaves(b, value) for case in alternatives(x)}
    while (wider := _promotions(reached, own) | reached) != reached:
        reached = wider
    dtypes = sorted(reached, key=str)
    promoted = b.cell("dtype", Const(_NO_DTYPE))  # It is a position in `dtypes`.

    def promote(item: Value) -> None:
        if isinstance(item, Union):
            each(b, promote, item)
        elif isinstance(item, Tuple):
            for part in item.items:
                promote(part)
        elif is_sequence(item):
            items = indexed_items(b, item)
            with b.loop(_length(b, items)) as i:
                promote(items.item(expr_builders.add(items.start, i)))
        else:
            dtype, before = _dtype(b, item), b.load(promoted)
            after: Expr = Const(dtypes.index(dtype))
            for n, other in enumerate(dtypes):
                both = dtypes.index(np.promote_types(other, dtype))
                after = expr_builders.select(expr_builders.eq(before, n), both, after)
            b.emit(Store(promoted, (), after))

    def among(candidates: Sequence[DType]) -> Value:
        first, *rest = candidates
        make = partial(new_array, b, value, first, order)
        holds = expr_builders.eq(found, dtypes.index(first))
        return branch(b, holds, make, partial(among, rest)) if rest else make()

    promote(value)
    found = b.load(promoted)
    if _FLOAT64 not in dtypes:
        message = "an empty list gives an array of another dtype"
        b.check(expr_builders.ne(found, _NO_DTYPE), UnsupportedValueError, message)
    return among(sorted(dtypes, key=lambda dtype: dtype == _FLOAT64))  # That of no items is last.


def indexed_items(b: Builder, sequence: Value) -> Indexed:
    items = iterator(b, sequence.load(b, "_items") if isinstance(sequence, Struct) else sequence)
    assert isinstance(items, Indexed)
    return items


def sample_item(b: Builder, sequence: Value) -> Value | None:
    """Return an item of a list or a range, for its type alone, or None if it never has one."""
    item = None
    with b.inside() as draft, suppress(Unreachable):
        items = indexed_items(b, sequence)
        item = items.item(items.start)
    draft.abandoned = True
    return item


def _leaves(b: Builder, value: Value) -> Iterator[Value]:
    if not is_sequence(value):
        yield value
    elif isinstance(value, Tuple):
        for item in value.items:
            yield from _leaves(b, item)
    elif sample := sample_item(b, value):
        yield from _leaves(b, sample)


def _dtype(b: Builder, leaf: Value) -> DType:
    leaf = convert.plain(leaf)
    if isinstance(leaf, Scalar | Array):
        return leaf.kind.dtype
    if isinstance(leaf, Static) and convert.is_big_int(leaf) and 0 <= leaf.value < 1 << 64:
        return np.dtype(np.uint64)
    if issubclass(leaf.cls, np.ndarray | np.generic):
        b.refuse(f"this cannot be compiled for a {leaf.describe()}", "Use arrays of numbers.")
    b.refuse(f"an array of {leaf.describe()} objects cannot be compiled", SEE_DOCS)


def _length(b: Builder, items: Indexed) -> Expr:
    return b.let(expr_builders.max_(items.count, 0))


def _shape(b: Builder, value: Value) -> Shape:
    """Return the shape of a nested sequence, as its first items have it."""
    if isinstance(value, Union):
        return _agreed(b, each(b, lambda case: _as_tuple(_shape(b, case)), value))
    if isinstance(value, Array):
        return value.shape
    if not is_sequence(value):
        return ()
    if isinstance(value, Tuple):
        return (Const(len(value.items)), *(_shape(b, value.items[0]) if value.items else ()))
    items, sample = indexed_items(b, value), sample_item(b, value)
    length = _length(b, items)
    if sample is None or is_number(sample):
        return (length,)

    def without_items() -> None:
        b.fail(UnsupportedValueError, "an empty list gives an array of another rank")

    def first() -> Value:
        return _as_tuple(_shape(b, items.item(items.start)))

    return (length, *_agreed(b, branch(b, expr_builders.lt(0, length), first, without_items)))


def _as_tuple(shape: Sequence[Expr]) -> Tuple:
    return Tuple(tuple(map(integer, shape)))


def _agreed(b: Builder, shape: Value) -> Shape:
    if not isinstance(shape, Tuple):
        b.refuse("the rank of this array is known only at run time", "Give its items one rank.")
    return tuple(convert.index(b, extent) for extent in shape.items)


def write_items(b: Builder, target: Array, value: Value) -> None:
    """Convert and store the items of a nested sequence one by one. It has the target's shape."""
    if isinstance(value, Union) and not is_number(value):
        each(b, lambda case: write_items(b, target, case), value)
        return
    ragged = "setting an array element with a sequence: the shapes %s and %s differ"
    if isinstance(value, Array):
        require_shape(b, value.shape, target.shape, ragged)
        fill(b, target, lambda at: value.load(b, at))
    elif not is_sequence(value):
        require_shape(b, (), target.shape, ragged)
        target.store(b, (), convert.element(b, value, target.dtype))
    elif isinstance(value, Tuple):
        require_shape(b, (Const(len(value.items)),), target.shape[:1], ragged)
        for k, item in enumerate(value.items):
            write_items(b, row(target, Const(k)), item)
    else:
        items = indexed_items(b, value)
        require_shape(b, (_length(b, items),), target.shape[:1], ragged)
        with b.loop(target.shape[0]) as i:
            write_items(b, row(target, i), items.item(expr_builders.add(items.start, i)))


def row(array: Array, index: Expr) -> Array:
    """Return the view at an index of the first axis that is in range."""
    return array.view(array.axes[1:], [index, *[expr_builders.ZERO] * (array.rank - 1)])
