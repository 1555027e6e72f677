"""Sums of floats, which add in NumPy's order.

NumPy walks an array along its memory. If the innermost loop of that walk runs over terms of one
sum, it adds them pairwise. Otherwise it adds whole rows, and so each sum's terms in order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.expr_builders import ONE, ZERO
from tilery.frontend.core.values import Scalar
from tilery.frontend.library.arrays.nests import Indices
from tilery.frontend.objects.array import Array, DType
from tilery.frontend.objects.short_axes import is_short
from tilery.ir import build
from tilery.ir.expressions import Const, Expr, Load
from tilery.ir.statements import LoopKind, Store


def in_order_test(b: Builder, a: Array, axes: Sequence[int], dtype: DType) -> Expr | None:
    """Return the test that NumPy adds a sum's terms in order, and not pairwise.

    Return None if the sum may take any order.
    """
    if dtype.kind != "f" or b.mode.fastmath or b.translation.has_device:
        return None
    order = [axis for axis in a.order if a.shape[axis] != ONE]
    summed = [axis for axis in order if axis in axes]
    inner = [axis for axis in order[order.index(summed[0]) :] if axis not in axes] if summed else []
    if inner and len(summed) > 1:
        return None
    # NumPy's walk skips an axis of length 1.
    return expr_builders.not_(expr_builders.all_of(is_short(b, a.shape[axis]) for axis in inner))


def float_sum(
    b: Builder,
    a: Array,
    axes: Sequence[int],
    start: Scalar,
    in_order: Expr,
    term: Callable[[Indices], Scalar],
) -> Scalar:
    """Return `start` plus the terms, which are given indices that are 0 along the other axes."""
    is_zero = isinstance(start.expr, Const) and not start.expr.value
    first = start.expr if is_zero else b.let(build.select(in_order, start.expr, -0.0))
    total, indices = b.cell("total", first), list[Expr]([ZERO] * a.rank)
    fields = {
        "kind": LoopKind.PAIRWISE,
        "in_order_if": None if in_order == build.FALSE else in_order,
        "sums_elements": not (a.is_allocated and a.dtype.isnative) and a.kind == start.kind,
    }
    with ExitStack() as loops:
        for axis in a.order:
            if axis in axes and a.shape[axis] != ONE:
                loop = b.loop(a.shape[axis], None, f"i{axis}", **fields)
                indices[axis] = loops.enter_context(loop)
        b.emit(Store(total, (), build.add(Load(total), term(indices).expr)))
    result = b.load(total)
    if not is_zero:
        result = b.let(build.select(in_order, result, build.add(start.expr, result)))
    return Scalar.numpy(result)
