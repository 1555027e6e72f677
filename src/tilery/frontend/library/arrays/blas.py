"""Hands products to BLAS, through `np.matmul`'s own loop, at the shapes where that beats a nest.

    einsum("bij,bjkl->bikl", x, y)   ->   for each b: x[i, j] @ y[j, (k, l)]

The loop reaches `gemm`, `gemv` and, for a matrix times its own transpose, `syrk`.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from tilery.abi.inner_loops import InnerLoop
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.expr_builders import ONE, ZERO, all_of, not_
from tilery.frontend.core.values import Value
from tilery.frontend.library.arrays.definitions import native
from tilery.frontend.library.arrays.inner_loops import (
    Strided,
    Traits,
    core_sizes,
    cores_of,
    emit_call,
    is_aligned,
    new_results,
    run_loop,
    stack_of,
)
from tilery.frontend.library.arrays.nests import nest
from tilery.frontend.library.arrays.shapes import equal, same, stretched
from tilery.frontend.library.scalars.inner_loops import loop_for, obey_errstate
from tilery.frontend.objects.array import Array, DType, allocate, product
from tilery.ir import build
from tilery.ir.build import FALSE, TRUE
from tilery.ir.expressions import Const, Expr
from tilery.runtime.native.inner_loops import ON_CALLER, ON_OWN_THREADS, ON_POOL

Labels = Sequence[Hashable]  # There is one for each axis, and all differ.
Labelled = tuple[Array, Labels]

_MATMUL = ("numpy", "matmul")
_CALL_WORK = 250.0
# A volume is the number of multiplications in one product. These are by the dtype's kind.
_MAX_TINY_VOLUME = {"f": 64, "c": 64}  # A call would cost more than the arithmetic.
_MAX_UNTHREADED_VOLUME = {"f": 64**3, "c": 32**3}  # OpenBLAS starts threads for more,
_MAX_UNTHREADED_VECTOR_VOLUME = {"f": 460_000, "c": 4000}  # or than this, if a side is 1.
# OpenBLAS takes one lock for each product. Threads that shared smaller ones would queue for it.
_MAX_LOCKING_VOLUME = {"f": 16**3, "c": 10**3}
_MIN_REAL_VECTOR_VOLUME = 1024
# The pool shares a stack or a loop of such products better than BLAS's threads share each.
_MIN_MEDIUM_SIDE, _MAX_MEDIUM_VOLUME = 32, 160**3
_MAX_SIDE = 2**20  # Longer sides count as this in a volume, which then cannot overflow.


def _volume(*sides: Expr) -> Expr:
    def counted(side: Expr) -> Expr:
        if isinstance(side, Const):
            return Const(min(max(int(side.value), 1), _MAX_SIDE))
        return build.min_(build.max_(side, 1), _MAX_SIDE)

    return product(map(counted, sides))


def _traits(dtype: DType) -> Traits:
    def work(*sides: Expr) -> Expr:
        return build.add(reduce(build.mul, sides), _CALL_WORK)

    def placement(n: Expr, k: Expr, m: Expr) -> Expr:
        volume, is_vector = _volume(n, k, m), build.eq(build.min_(n, m), 1)
        limits = _MAX_UNTHREADED_VECTOR_VOLUME[kind], _MAX_UNTHREADED_VOLUME[kind]
        most = build.select(is_vector, *limits)
        is_locking = build.and_(build.not_(is_vector), build.le(volume, _MAX_LOCKING_VOLUME[kind]))
        shared = build.select(is_locking, ON_CALLER, ON_POOL)
        return build.select(build.le(volume, most), shared, ON_OWN_THREADS)

    kind = dtype.kind
    return Traits(work, uses_blas=True, placement=placement) if kind in "fc" else Traits(work)


def blas_product(x: Any, y: Any) -> Any:
    """Return the product of two matrices, or of two stacks, with the bits of `np.matmul`."""


@native(blas_product)
def _blas_product(b: Builder, x: Array, y: Array) -> Value:
    dtype = np.result_type(x.kind.dtype, y.kind.dtype)
    loop = loop_for(b, _MATMUL, [dtype] * 3)
    cores = cores_of(loop)
    results = new_results(b, loop, stack_of(b, (x, y), cores), core_sizes(b, (x, y), cores), 2)
    obey_errstate(b, run_loop(b, loop, (x, y), results, _traits(dtype)))
    return results[0]


@dataclass(frozen=True)
class MatrixProduct:
    """A contraction of two arrays, with its labels sorted by their part in a product of stacks."""

    loop: InnerLoop
    left: Labelled
    right: Labelled
    result: Labelled  # It is a fresh array.
    extents: Mapping[Hashable, Expr]
    stack: Labels
    rows: Labels
    summed: Labels
    columns: Labels

    @property
    def dtype(self) -> DType:
        return self.result[0].dtype

    @property
    def sides(self) -> list[Expr]:
        groups = self.rows, self.summed, self.columns
        return [product(self.extents[label] for label in group) for group in groups]

    def needs_tiles(self, b: Builder) -> bool:
        """Return whether the nest beside the call may have to run more than a tiny product."""
        repeats = bool(self.stack or b.loop_depth)
        return not (self.rows and self.columns) or (repeats and self.dtype.kind == "f")

    def pays(self, b: Builder) -> Expr:
        """Return the test for shapes at which BLAS is faster than the nest."""
        sides, kind = [b.let(side) for side in self.sides], self.dtype.kind
        volume = b.let(_volume(*sides))
        is_large = expr_builders.lt(_MAX_TINY_VOLUME[kind], volume)
        if not (self.rows and self.columns):
            return expr_builders.and_(is_large, self._pays_for_vector(b, volume))
        if not self.needs_tiles(b):
            return is_large
        is_medium = all_of(
            [
                expr_builders.lt(_MAX_UNTHREADED_VOLUME[kind], volume),
                expr_builders.le(volume, _MAX_MEDIUM_VOLUME),
                *(expr_builders.le(_MIN_MEDIUM_SIDE, side) for side in sides),
            ]
        )
        return all_of([is_large, not_(is_medium), expr_builders.ne(sides[1], 1)])

    def _pays_for_vector(self, b: Builder, volume: Expr) -> Expr:
        """A copy of the matrix would cost more than the product, so it must do as it lies."""
        matrix, free = (self.left, self.rows) if self.rows else (self.right, self.columns)
        moved = [along for axis in matrix[0].axes for along, _ in axis.moves]
        if len(set(moved)) < len(moved):
            return FALSE  # Windows overlap.
        if self.dtype.kind == "c":
            return self._fits(b, matrix, free, self.summed)
        # The nest fuses with what computes its matrix, and the loops around it may join its tiles.
        if b.loop_depth or matrix[0].is_allocated:
            return FALSE
        is_large = expr_builders.le(_MIN_REAL_VECTOR_VOLUME, volume)
        return expr_builders.and_(is_large, self._fits(b, matrix, free, self.summed))

    def emit(self, b: Builder) -> None:
        """Fill the result."""
        operands = (
            self._prepared(b, self.left, self.rows, self.summed),
            self._prepared(b, self.right, self.summed, self.columns),
        )
        result = self._strided(self.result, self.rows, self.columns, written=True)
        order = tuple(range(len(self.stack)))
        emit_call(b, self.loop, [*operands, result], order, _traits(self.dtype))

    def _strided(self, operand: Labelled, *groups: Labels, written: bool = False) -> Strided:
        """Describe an array as a stack of matrices, if each group's axes can be taken as one."""
        array, labels = operand
        shape, strides = (dict(zip(labels, x, strict=True)) for x in (array.shape, array.strides))
        groups = (*([label] if label in labels else [] for label in self.stack), *groups)
        return Strided(
            array.address,
            tuple(product(shape[label] for label in group) for group in groups),
            tuple(strides[group[-1]] if group else ZERO for group in groups),
            (array.section(0, written),),
        )

    def _fits(self, b: Builder, operand: Labelled, *groups: Labels) -> Expr:
        """Return a test that BLAS can read the operand where it lies."""
        array, labels = operand
        if array.dtype != self.dtype:
            return FALSE
        shape, strides = (dict(zip(labels, x, strict=True)) for x in (array.shape, array.strides))
        tests = [is_aligned(array), *(equal(b, shape[k], self.extents[k]) for k in self.summed)]
        for outer, inner in (pair for group in groups for pair in pairwise(group)):
            tests.append(equal(b, strides[outer], expr_builders.mul(strides[inner], shape[inner])))
        found, item = self._strided(operand, *groups), Const(self.dtype.itemsize)
        (n, m), (down, across) = found.shape[-2:], found.strides[-2:]
        if not all(groups):
            return all_of([*tests, expr_builders.lt(0, down if groups[0] else across)])

        def has_dense_rows(length: Expr, along: Expr, between: Expr) -> Expr:
            row = expr_builders.mul(item, length)
            is_apart = TRUE if same(b, row, between) else expr_builders.le(row, between)
            return expr_builders.and_(equal(b, along, item), is_apart)

        either = has_dense_rows(m, across, down), has_dense_rows(n, down, across)
        return all_of([*tests, expr_builders.any_of(either)])

    def _prepared(self, b: Builder, operand: Labelled, *groups: Labels) -> Strided:
        """Return the operand where it lies, or else a copy that BLAS can read."""
        array, labels = operand
        fits, own = b.let(self._fits(b, operand, *groups)), self._strided(operand, *groups)
        if fits == TRUE:
            return own
        depth = {label: array.order.index(axis) for axis, label in enumerate(labels)}
        blocks = sorted(groups, key=lambda group: max(map(depth.__getitem__, group), default=0))
        merged = [*blocks[0], *blocks[1]]
        stack = [label for label in self.stack if label in labels]
        kept = [*stack, *merged]
        source = array.view(array.axes[labels.index(label)] for label in kept)
        shape = [*source.shape[: len(stack)], *(self.extents[k] for k in merged)]
        within = stretched(b, source.shape, tuple(shape))
        shape[0] = expr_builders.select(fits, ZERO, shape[0])  # It is empty unless it is needed.
        copy = allocate(b, self.dtype, shape, name="operand")
        # Few plain matrices need the copy, so no time is spent on scheduling it.
        is_rare = fits != FALSE and all(len(group) < 2 for group in groups)
        with nest(b, copy.shape, is_brief=is_rare) as at:
            copy.store(b, at, convert.cast(source.load(b, within(at)), self.dtype))
        other = self._strided((copy, kept), *groups)
        if fits == FALSE:
            return other

        def chosen(*pair: Expr) -> Expr:
            return b.let(expr_builders.select(fits, *pair))

        return Strided(
            chosen(own.address, other.address),
            tuple(map(chosen, own.shape, other.shape)),
            tuple(map(chosen, own.strides, other.strides)),
            own.sections + other.sections,
        )


def as_matrix_product(
    b: Builder, operands: Sequence[Labelled], result: Labelled, extents: Mapping[Hashable, Expr]
) -> MatrixProduct | None:
    """Return a contraction as a product that BLAS could compute, or None."""
    dtype = result[0].dtype
    if b.translation.needs_plain_nests or len(operands) != 2 or dtype.char not in "fdFD":
        return None
    loop = InnerLoop(_MATMUL, f"{dtype.char * 2}->{dtype.char}")
    left, right, result = map(_squeezed, (*operands, result))
    output = _in_memory_order(result)
    if not (output and loop.addresses()):
        return None
    if output[-1] not in right[1]:  # BLAS writes along rows, so this is the transposed product.
        left, right = right, left
    rows = _last_run([label for label in output if label not in right[1]], output)
    columns = _last_run([label for label in output if label not in left[1]], output)
    if not rows:  # The matrix of a product with a vector is never copied.
        columns = _last_run(columns, _in_memory_order(right))
    stack = [label for label in output if label not in (*rows, *columns)]
    summed = [label for label in _in_memory_order(left) if label not in output]
    if not summed or set(summed) != set(right[1]) - set(output) or output[-1] in stack:
        return None
    return MatrixProduct(loop, left, right, result, extents, stack, rows, summed, columns)


def _last_run(labels: Labels, order: Labels) -> Labels:
    """Return the last of these labels that follow each other in an order, and so may be merged."""
    places = [order.index(label) for label in labels]
    starts = (n for n in range(1, len(labels)) if places[n - 1] + 1 != places[n])
    return labels[max(starts, default=0) :]


def _squeezed(operand: Labelled) -> Labelled:
    array, labels = operand
    long = [axis for axis, extent in enumerate(array.shape) if extent != ONE]
    return array.transposed(long), [labels[axis] for axis in long]


def _in_memory_order(operand: Labelled) -> list[Hashable]:
    return [operand[1][axis] for axis in operand[0].order]
