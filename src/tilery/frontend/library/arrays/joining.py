"""`concatenate`, the stacks, and `split`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.iteration import Indexed, iterator
from tilery.frontend.core.registry import call
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import Scalar, Tuple, Union, Value, alternatives, constant
from tilery.frontend.library.arrays.conversion import as_array, is_sequence, sample_item
from tilery.frontend.library.arrays.definitions import Axes, NDArray, Out, kernel, native
from tilery.frontend.library.arrays.elementwise import promoted
from tilery.frontend.library.arrays.intrinsics import normal_axis
from tilery.frontend.library.arrays.nests import copy, fill
from tilery.frontend.library.arrays.reshaping import flat_view
from tilery.frontend.library.arrays.result_orders import allocate_result
from tilery.frontend.library.arrays.shapes import axis_index, require_shape
from tilery.frontend.library.arrays.views import at_least, part
from tilery.frontend.library.numpy_traits import CONCATENATE_WRAPS
from tilery.frontend.objects.array import NEW_AXIS, Array, DType
from tilery.ir.expressions import Expr
from tilery.ir.statements import Store

Prepare = Callable[[Array], Array]
Step = Callable[[Expr, Array], Expr]


def _parts(
    b: Builder, sequence: Value, prepare: Prepare
) -> tuple[list[Array], Callable[[Step], Expr]]:
    """Return the arrays (of a list, only the first), and a way to fold an offset over them all."""
    if not (is_sequence(sequence) or isinstance(sequence, Array)):
        b.fail(TypeError, "the arrays must be passed as a sequence")
    items = iterator(b, sequence)
    assert isinstance(items, Indexed)
    b.check(expr_builders.lt(0, items.count), ValueError, "need at least one array to concatenate")

    def prepared(item: Value) -> Array:
        if isinstance(item, Union):  # Arrays of different memory orders become one type.
            item = each(b, lambda case: _in_c_order(b, as_array(b, case)), item)
        return prepare(as_array(b, item))

    if isinstance(sequence, Tuple):
        arrays = [prepared(item) for item in sequence.items]
        return arrays, lambda step: reduce(step, arrays, expr_builders.ZERO)

    def fold(step: Step) -> Expr:
        offset = b.cell("offset", expr_builders.ZERO)
        with b.loop(items.stop, items.start) as k:
            b.emit(Store(offset, (), step(b.load(offset), prepared(items.item(k)))))
        return b.load(offset)

    return [prepared(items.item(items.start))], fold


def _in_c_order(b: Builder, a: Array) -> Array:
    return copy(b, a, order=tuple(range(a.rank)))


def _adapted(b: Builder, items: Sequence[Value], dtype: DType | None) -> Tuple:
    """Give Python's numbers the dtype of the result."""
    operands = [x if isinstance(x, Scalar) else as_array(b, x) for x in items]
    common = dtype or promoted(b, *operands)

    def adapted(x: Scalar | Array) -> Value:
        is_weak = isinstance(x, Scalar) and x.kind.python
        if is_weak and np.result_type(x.cls(), common) == common.newbyteorder("="):
            if not CONCATENATE_WRAPS:
                return convert.operand(b, x, common)
            return convert.cast(convert.scalar(x), common)
        return x

    return Tuple(tuple(map(adapted, operands)))


def _join(
    b: Builder,
    sequence: Value,
    prepare: Prepare,
    axis: Callable[[int], int],
    dtype: DType | None,
    weak_numbers: bool = False,
) -> Value:
    """Concatenate the prepared arrays. `axis` is given their rank."""
    items = sequence.items if isinstance(sequence, Tuple) else ()
    if union := next((item for item in items if isinstance(item, Union)), None):

        def with_case(case: Value) -> Value:
            plain = Tuple(tuple(case if item is union else item for item in items))
            return _join(b, plain, prepare, axis, dtype, weak_numbers)

        return each(b, with_case, union)
    if weak_numbers and items:
        sequence = _adapted(b, items, dtype)
    arrays, fold = _parts(b, sequence, prepare)
    first = arrays[0]
    if not first.rank:
        b.fail(ValueError, "zero-dimensional arrays cannot be concatenated")
    along = axis_index(b, axis(first.rank), first.rank)

    def measure(total: Expr, a: Array) -> Expr:
        wanted = (*first.shape[:along], *a.shape[along : along + 1], *first.shape[along + 1 :])
        if a.rank != first.rank:
            wanted = first.shape
        require_shape(b, a.shape, wanted, "an array of shape %s cannot be joined; it must have %s")
        return b.let(expr_builders.add(total, a.shape[along]))

    shape = (*first.shape[:along], fold(measure), *first.shape[along + 1 :])
    dtype = dtype or np.result_type(*(a.kind.dtype for a in arrays))
    if not all(np.can_cast(a.dtype, dtype, "same_kind") for a in arrays):
        b.fail(TypeError, f"an array cannot be cast to {dtype} by the rule 'same_kind'")
    joined = allocate_result(b, dtype, shape, arrays, is_join=True)

    def write(offset: Expr, a: Array) -> Expr:
        fill(b, part(joined, along, offset, a.shape[along]), lambda at: a.load(b, at))
        return b.let(expr_builders.add(offset, a.shape[along]))

    fold(write)
    return joined


@native(np.concatenate)
def concatenate(
    b: Builder,
    arrays: Value,
    /,
    axis: int | None = 0,
    out: Out = None,
    *,
    dtype: DType | None = None,
) -> Value:
    prepare: Prepare = partial(flat_view, b) if axis is None else lambda a: a
    return _join(b, arrays, prepare, lambda rank: axis or 0, dtype, weak_numbers=axis is None)


@native(np.stack)
def _stack(
    b: Builder, arrays: Value, axis: int = 0, out: Out = None, *, dtype: DType | None = None
) -> Value:
    def expanded(a: Array) -> Array:
        at = axis_index(b, axis, a.rank + 1)
        return a.view([*a.axes[:at], NEW_AXIS, *a.axes[at:]])

    return _join(b, arrays, expanded, lambda rank: axis, dtype)


def _stacked(
    prepare: Prepare, axis: int, b: Builder, tup: Value, *, dtype: DType | None = None
) -> Value:
    return _join(b, tup, prepare, lambda rank: min(axis, rank - 1), dtype)


def _column(a: Array) -> Array:
    return a if a.rank > 1 else at_least(2, a).transposed((1, 0))


def _stacked_plainly(prepare: Prepare, axis: int, b: Builder, tup: Value) -> Value:
    return _stacked(prepare, axis, b, tup)


native(np.vstack)(partial(_stacked, partial(at_least, 2), 0))
native(np.hstack)(partial(_stacked, partial(at_least, 1), 1))
native(np.dstack)(partial(_stacked_plainly, partial(at_least, 3), 2))
native(np.column_stack)(partial(_stacked_plainly, _column, 1))


@kernel(np.append)
def _append(arr: NDArray, values: NDArray, axis: int | None = None) -> Any:
    return np.concatenate((arr, values), axis)


def cut(a: Any, axis: int, start: Any, stop: Any) -> Any:
    return a[(slice(None),) * axis + (slice(start, stop),)]


@kernel(np.array_split)
def _array_split(ary: NDArray, indices_or_sections: Any, axis: Axes = 0) -> Any:
    along, length = normal_axis(ary, axis), ary.shape[axis]
    if np.ndim(indices_or_sections):
        ends = np.concatenate(([0], np.asarray(indices_or_sections, np.intp), [length]))
    elif (sections := int(indices_or_sections)) > 0:
        counts = np.arange(sections + 1)
        ends = counts * (length // sections) + np.minimum(counts, length % sections)
    else:
        raise ValueError("number sections must be larger than 0.")
    return [cut(ary, along, ends[k], ends[k + 1]) for k in range(len(ends) - 1)]


@kernel(np.split)
def _split(ary: NDArray, indices_or_sections: Any, axis: Axes = 0) -> Any:
    if not np.ndim(indices_or_sections) and ary.shape[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return np.array_split(ary, indices_or_sections, axis)


@kernel(np.hsplit)
def _hsplit(ary: NDArray, indices_or_sections: Any) -> Any:
    if not ary.ndim:
        raise ValueError("hsplit only works on arrays of 1 or more dimensions")
    return np.split(ary, indices_or_sections, 1 if ary.ndim > 1 else 0)


@kernel(np.vsplit)
def _vsplit(ary: NDArray, indices_or_sections: Any) -> Any:
    if ary.ndim < 2:
        raise ValueError("vsplit only works on arrays of 2 or more dimensions")
    return np.split(ary, indices_or_sections)


@kernel(np.dsplit)
def _dsplit(ary: NDArray, indices_or_sections: Any) -> Any:
    if ary.ndim < 3:
        raise ValueError("dsplit only works on arrays of 3 or more dimensions")
    return np.split(ary, indices_or_sections, 2)


def _nesting(b: Builder, blocks: Value) -> tuple[int, int]:
    """Return how deeply the sequences are nested, and the greatest rank of what they hold."""
    if not issubclass(blocks.cls, tuple | list):
        return 0, blocks.rank if isinstance(blocks, Array) else 0
    items = blocks.items if isinstance(blocks, Tuple) else filter(None, [sample_item(b, blocks)])
    found = [_nesting(b, case) for item in items for case in alternatives(item)]
    if len({depth for depth, _ in found}) != 1:
        b.fail(ValueError, "the lists must be nested equally deeply, and none may be empty")
    return found[0][0] + 1, max(rank for _, rank in found)


def _assembled(blocks: Any, axes: tuple[int, ...], rank: int) -> Any:
    """Return one array. Each level of nesting is joined along one of the axes."""
    if not axes:
        return np.array(blocks, copy=None, ndmin=rank)
    if isinstance(blocks, tuple):
        return np.concatenate(tuple(_assembled(x, axes[1:], rank) for x in blocks), axes[0])
    return np.concatenate([_assembled(x, axes[1:], rank) for x in blocks], axes[0])


@native(np.block)
def _block(b: Builder, arrays: Value) -> Value:
    depth, rank = _nesting(b, arrays)
    if not depth:
        return _in_c_order(b, as_array(b, arrays))
    axes = constant(tuple(range(-depth, 0)))
    return call(b, _assembled, arrays, axes, constant(max(depth, rank)))
