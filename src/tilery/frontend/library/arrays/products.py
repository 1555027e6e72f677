"""`@`, `dot`, `einsum` and their like: sums of products over labelled axes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial, reduce
from itertools import combinations
from typing import Any

import numpy as np

from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import branch
from tilery.frontend.core.operations import operation
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.values import Scalar, Value
from tilery.frontend.library.arrays.assignment import assign, require_writeable
from tilery.frontend.library.arrays.blas import Labels, MatrixProduct, as_matrix_product
from tilery.frontend.library.arrays.conversion import as_array
from tilery.frontend.library.arrays.definitions import Ints, Out, native
from tilery.frontend.library.arrays.nests import Indices, common_order, nest, unwrapped
from tilery.frontend.library.arrays.reductions import Accumulator, check_totals, number
from tilery.frontend.library.arrays.shapes import (
    axis_indices,
    broadcast_shape,
    equal,
    require_shape,
    spelled,
    stretched,
)
from tilery.frontend.library.scalars import ufuncs
from tilery.frontend.library.scalars.dtypes import working_dtype
from tilery.frontend.library.scalars.float_errors import check_factor
from tilery.frontend.objects.array import Array, Axis, DType, Order, allocate
from tilery.ir.expressions import Const, Expr
from tilery.options import FloatErrors

_COMMON_SIDES = (2, 3, 4)  # A stack or a loop of such square matrices gets straight code.
_MAX_OPERATIONS = 50  # After so many, a loop goes without, as that code is slow to compile.


def _times(b: Builder, x: Scalar, y: Scalar) -> Scalar:
    outer, b.mode = b.mode, b.mode._replace(fastmath=True)  # NumPy fixes no order, and may fuse.
    try:
        return convert.scalar(ufuncs.apply(b, np.multiply, x, y))
    finally:
        b.mode = outer


def contract(
    b: Builder,
    operands: Sequence[tuple[Array, Labels]],
    output: Labels,
    dtype: DType | None = None,
    order: Order | None = None,
) -> Value:
    """Sum over the labels that the output lacks. Axes of one label broadcast."""
    common = dtype or np.result_type(*(array.kind.dtype for array, _ in operands))
    lengths: dict[Hashable, list[tuple[Expr]]] = {}
    for array, labels in operands:
        for label, extent in zip(labels, array.shape, strict=True):
            lengths.setdefault(label, []).append((extent,))
    with b.paraphrasing():
        extents = {label: broadcast_shape(b, found)[0] for label, found in lengths.items()}
    summed = [label for label in extents if label not in output]
    within = [stretched(b, x.shape, tuple(extents[k] for k in labels)) for x, labels in operands]

    def element(outer: Indices, sizes: Mapping[Hashable, Expr], is_brief: bool) -> Scalar:
        total = Accumulator(b, number(0, working_dtype(common)))
        with nest(b, [sizes[label] for label in summed], is_brief=is_brief) as inner:
            at = dict(zip((*output, *summed), (*outer, *inner), strict=True))
            factors = [
                convert.cast(array.load(b, indices([at[label] for label in labels])), common)
                for (array, labels), indices in zip(operands, within, strict=True)
            ]
            factors = [convert.cast(factor, total.dtype) for factor in factors]
            total.combine(np.add, reduce(lambda x, y: _times(b, x, y), factors))
        return convert.cast(total.get(), common)

    def by_nest(found: Array, known: Mapping[Hashable, Expr], is_brief: bool) -> None:
        sizes = {**extents, **known}
        with nest(b, [sizes[label] for label in output], found.order, is_brief=is_brief) as at:
            found.store(b, at, element(at, sizes, is_brief))

    found: Value
    with b.handling(FloatErrors.NONE):  # A check in the nest would keep it from being tiled.
        if not output:
            found = element((), extents, False)
        else:
            found = allocate(b, common, [extents[label] for label in output], order)
            if product := as_matrix_product(b, operands, (found, output), extents):
                _choose_by_shapes(b, product, partial(by_nest, found))
            else:
                by_nest(found, {}, False)
    if common.kind in "fc" and FloatErrors.UNDER in b.mode.handled_errors:
        for array, _ in operands:
            with nest(b, array.shape, array.order) as at:
                check_factor(b, convert.cast(array.load(b, at), common), len(operands))
    check_totals(b, found)
    return found


def _choose_by_shapes(
    b: Builder, product: MatrixProduct, by_nest: Callable[[Mapping[Hashable, Expr], bool], None]
) -> None:
    """Emit nests for some known extents, a call of BLAS, and a nest for what that leaves."""
    groups, needs_tiles = (product.rows, product.summed, product.columns), product.needs_tiles(b)
    has_room = product.stack or b.mark() < _MAX_OPERATIONS
    cases: list[dict[Hashable, Expr]] = []
    if not needs_tiles:  # NumPy's loop is slow for an outer product.
        cases.append(dict.fromkeys(product.summed, expr_builders.ONE))
    elif has_room and product.dtype.kind == "f" and all(len(x) == 1 for x in groups):
        cases += [{label: Const(side) for (label,) in groups} for side in _COMMON_SIDES]

    def first_of(rest: Sequence[dict[Hashable, Expr]]) -> Value:
        if not rest:
            general = partial(by_nest, {}, not (needs_tiles or product.stack))
            return branch(b, b.let(product.pays(b)), partial(product.emit, b), general)
        tests = (expr_builders.eq(product.extents[label], n) for label, n in rest[0].items())
        special = partial(by_nest, rest[0], False)
        return branch(b, expr_builders.all_of(tests), special, partial(first_of, rest[1:]))

    first_of(cases)


_Complaint = Callable[[Array, Array, int, int], tuple[str, Sequence[Expr]]]


def _as_dot(x: Array, y: Array, i: int, j: int) -> tuple[str, Sequence[Expr]]:
    shapes = f"shapes {spelled(x.shape)} and {spelled(y.shape)}"
    message = f"{shapes} not aligned: {{}} (dim {i}) != {{}} (dim {j})"
    return message, (*x.shape, *y.shape, x.shape[i], y.shape[j])


def _as_inner(x: Array, y: Array, i: int, j: int) -> tuple[str, Sequence[Expr]]:
    """NumPy takes the `dot` with `y`, whose last two axes it has swapped."""
    axes = range(y.rank)
    return _as_dot(x, y.transposed((*axes[:-2], *axes[-2:][::-1])), i, max(j - 1, 0))


def _as_tensordot(x: Array, y: Array, i: int, j: int) -> tuple[str, Sequence[Expr]]:
    return "shape-mismatch for sum", ()


def _as_matmul(x: Array, y: Array, i: int, j: int) -> tuple[str, Sequence[Expr]]:
    message = (
        "matmul: Input operand 1 has a mismatch in its core dimension 0, with gufunc signature "
        "(n?,k),(k,m?)->(n?,m?) (size {} is different from {})"
    )
    return message, (y.shape[j], x.shape[i])


def _aligned(
    b: Builder,
    x: Array,
    y: Array,
    pairs: Sequence[tuple[int, int]],
    complaint: _Complaint = _as_dot,
) -> Array:
    """Return `y`, once these axes of the two are known to be equally long."""
    axes = list(y.axes)
    for i, j in pairs:
        message, values = complaint(x, y, i, j)
        b.check(equal(b, x.shape[i], y.shape[j]), ValueError, message, *values)
        axes[j] = axes[j].stepped(x.shape[i], expr_builders.ONE)
    return y.view(axes)


def stacked_product(x1: Any, x2: Any) -> Any:
    """Return `x1 @ x2`, with no named operation."""


@operation(inlined_up_to=6)
def matmul(x1: Any, x2: Any) -> Any:
    return stacked_product(x1, x2)


@native(np.matmul)
def _matmul(b: Builder, x1: Array, x2: Array, /, out: Out = None) -> Value:
    return call(b, matmul if x1.rank == x2.rank == 2 else stacked_product, x1, x2)


@native(stacked_product)
def _stacked_product(b: Builder, x1: Array, x2: Array) -> Value:
    if not (x1.rank and x2.rank):
        b.fail(ValueError, "matmul: an operand does not have enough dimensions")
    x2 = _aligned(b, x1, x2, [(-1, -min(x2.rank, 2))], _as_matmul)
    rows, columns = ["row"] * (x1.rank > 1), ["column"] * (x2.rank > 1)
    left, right = [*range(2 - x1.rank, 0), *rows, "k"], [*range(2 - x2.rank, 0), "k", *columns]
    stacked = range(2 - max(x1.rank, x2.rank), 0)
    output = [*stacked, *rows, *columns]
    order = common_order(len(stacked), [x1.axes[:-2], x2.axes[:-2]])
    order += tuple(range(len(stacked), len(output)))
    return contract(b, [(x1, left), (x2, right)], output, order=order)


implements(operator.matmul, on=Array)(lambda b, x, y: call(b, np.matmul, x, y))


@implements(operator.imatmul, on=Array, first=True)
def _matmul_in_place(b: Builder, x: Array, y: Value, /) -> Value:
    require_writeable(b, x)
    product = call(b, np.matmul, x, y)
    if not isinstance(product, Array) or not np.can_cast(product.dtype, x.dtype, "same_kind"):
        b.fail(TypeError if isinstance(product, Array) else ValueError, "the product does not fit")
    require_shape(b, product.shape, x.shape, "a product of shape %s cannot replace one of %s")
    assign(b, x, product)
    return x


def _tensor_product(
    b: Builder,
    x: Array,
    y: Array,
    pairs: Sequence[tuple[int, int]],
    complaint: _Complaint = _as_dot,
) -> Value:
    shared = {j: i for i, j in pairs}
    left, right = range(x.rank), [shared.get(j, x.rank + j) for j in range(y.rank)]
    output = [label for label in (*left, *right) if label not in shared.values()]
    return contract(b, [(x, left), (_aligned(b, x, y, pairs, complaint), right)], output)


@native(np.dot, "dot")
def _dot(builder: Builder, a: Array, b: Array, out: Out = None) -> Value:
    if not (a.rank and b.rank):
        return call(builder, np.multiply, a, b)
    return _tensor_product(builder, a, b, [(a.rank - 1, max(b.rank - 2, 0))])


@native(np.inner)
def _inner(b: Builder, x: Array, y: Array, /) -> Value:
    if not (x.rank and y.rank):
        return call(b, np.multiply, x, y)
    return _tensor_product(b, x, y, [(x.rank - 1, y.rank - 1)], _as_inner)


@native(np.tensordot)
def _tensordot(builder: Builder, a: Array, b: Array, axes: Ints = 2) -> Value:
    given = (tuple(range(-axes, 0)), tuple(range(axes))) if isinstance(axes, int) else axes
    first, second = (axis_indices(builder, k, x.rank) for k, x in zip(given, (a, b), strict=True))
    if len(first) != len(second):
        builder.fail(ValueError, "shape-mismatch for sum")
    product = _tensor_product(builder, a, b, list(zip(first, second, strict=True)), _as_tensordot)
    return call(builder, np.asarray, product)


def _labels(b: Builder, text: str, rank: int) -> list[Hashable]:
    """Return an operand's labels. An ellipsis gives negative ones, so that last axes line up."""
    before, dots, after = text.partition("...")
    spare = rank - len(before + after)
    if not all(c.isascii() and c.isalpha() for c in before + after):
        b.fail(ValueError, f"invalid subscripts {text!r} in einsum")
    if spare < 0 or (spare and not dots):
        b.fail(ValueError, f"the subscripts {text!r} do not fit {rank} dimensions")
    return [*before, *range(-spare, 0), *after]


def _diagonal(b: Builder, array: Array, labels: Labels) -> tuple[Array, Labels]:
    """Return a view that has one axis for each label."""
    axes: dict[Hashable, Axis] = {}
    for label, axis in zip(labels, array.axes, strict=True):
        if other := axes.get(label):
            message = f"the dimensions labelled {label!r} differ ({{}} != {{}})"
            b.check(
                equal(b, other.extent, axis.extent), ValueError, message, other.extent, axis.extent
            )
            axis = other.along_with(axis, other.extent)
        axes[label] = axis
    return array.view(axes.values()), list(axes)


@native(np.einsum)
def _einsum(
    b: Builder,
    subscripts: str,
    /,
    *arrays: Array,
    out: Out = None,
    dtype: DType | None = None,
    optimize: Ints = False,
) -> Value:
    inputs, arrow, written = subscripts.replace(" ", "").partition("->")
    if len(terms := inputs.split(",")) != len(arrays):
        b.fail(ValueError, f"einsum has {len(terms)} terms, but {len(arrays)} operands")
    labelled = [(x, _labels(b, term, x.rank)) for x, term in zip(arrays, terms, strict=True)]
    every = [label for _, labels in labelled for label in labels]
    spare = len({label for label in every if isinstance(label, int)})
    if not arrow:
        written = "..." + "".join(sorted(c for c in inputs if every.count(c) == 1))
    output = _labels(b, written, len(written.replace("...", "")) + spare)
    if len(set(output) & set(every)) < len(output):
        b.fail(ValueError, "an output subscript of einsum is repeated, or is in no input")
    if dtype and not all(np.can_cast(x.dtype, dtype) for x in arrays):
        b.fail(TypeError, f"an operand of einsum cannot be safely cast to {dtype}")

    operands = [_diagonal(b, *operand) for operand in labelled]
    (array, labels), *others = operands
    if not others and len(labels) == len(output):
        return unwrapped(b, array.transposed(map(labels.index, output)))
    dtype = dtype or np.result_type(*(x.kind.dtype for x in arrays))
    while optimize and len(operands) > 2:
        operands = _contract_a_pair(b, operands, output, dtype)
    # NumPy orders the summed axes too, which may link two of the result's.
    walked = [*output, *sorted({k for _, own in operands for k in own} - set(output), key=str)]
    spread = [
        [x.axes[own.index(k)] if k in own else Axis(expr_builders.ONE) for k in walked]
        for x, own in operands
    ]
    order = tuple(axis for axis in common_order(len(walked), spread) if axis < len(output))
    return contract(b, operands, output, dtype, order)


def _contract_a_pair(
    b: Builder, operands: list[tuple[Array, Labels]], output: Labels, dtype: DType
) -> list[tuple[Array, Labels]]:
    """Contract the pair that leaves the fewest axes, since their lengths are not known."""

    def needed(pair: tuple[int, int]) -> list[Hashable]:
        rest = {k for i, (_, labels) in enumerate(operands) if i not in pair for k in labels}
        own = dict.fromkeys(k for i in pair for k in operands[i][1])
        return [k for k in own if k in rest or k in output]

    pair = min(combinations(range(len(operands)), 2), key=lambda pair: len(needed(pair)))
    product = as_array(b, contract(b, [operands[i] for i in pair], needed(pair), dtype))
    return [*(x for i, x in enumerate(operands) if i not in pair), (product, needed(pair))]
