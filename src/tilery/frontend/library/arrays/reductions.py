"""Reductions by a ufunc, and the search for an extreme's place."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial, reduce
from typing import Any

import numpy as np

from tilery.analysis.reductions import identity
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import branch
from tilery.frontend.core.registry import call
from tilery.frontend.core.type_sets import choose
from tilery.frontend.core.unions import Operation
from tilery.frontend.core.values import Scalar, Value, constant
from tilery.frontend.library.arrays.definitions import Axes, Operand, Out, native
from tilery.frontend.library.arrays.elementwise import ALL_UFUNCS
from tilery.frontend.library.arrays.nests import Indices, copy, nest, result
from tilery.frontend.library.arrays.shapes import (
    axis_index,
    axis_indices,
    reader,
    require_broadcast,
)
from tilery.frontend.library.arrays.summing import float_sum, in_order_test
from tilery.frontend.library.scalars import ufuncs
from tilery.frontend.library.scalars.dtypes import supported, working_dtype
from tilery.frontend.library.scalars.float_errors import check_total
from tilery.frontend.objects.array import Array, DType, product
from tilery.ir import build
from tilery.ir.expressions import Binary, Expr, Load, Op
from tilery.ir.statements import Store

BOOL, INTP = np.dtype(bool), np.dtype(np.intp)

# By ufunc and kind of dtype: the operator that joins a term to the total, part by part.
_OPERATORS: dict[tuple[np.ufunc, str], Op] = {
    (ufunc, kind): op
    for ufuncs_, kinds, op in (
        ([np.add], "iufc", Op.ADD),
        ([np.multiply], "iuf", Op.MUL),
        ([np.minimum], "f", Op.MINIMUM),
        ([np.maximum], "f", Op.MAXIMUM),
        ([np.minimum, np.fmin], "iu", Op.MIN),
        ([np.maximum, np.fmax], "iu", Op.MAX),
        ([np.logical_and, np.multiply, np.minimum, np.fmin], "b", Op.AND),
        ([np.logical_or, np.add, np.maximum, np.fmax], "b", Op.OR),
        ([np.bitwise_and], "biu", Op.AND),
        ([np.bitwise_or], "biu", Op.OR),
        ([np.bitwise_xor, np.logical_xor], "biu", Op.XOR),
    )
    for ufunc in ufuncs_
    for kind in kinds
}
_HALF, _ARITHMETIC = np.dtype(np.float16), (np.add, np.subtract, np.multiply, np.divide)
_EXTREMES = (np.minimum, np.maximum, np.fmin, np.fmax)


class Accumulator:
    """A number that is kept in cells."""

    def __init__(self, b: Builder, initial: Scalar) -> None:
        self._b, self.dtype = b, initial.dtype
        self._cells = [b.cell("total", part) for part in initial.exprs]

    def get(self) -> Scalar:
        return Scalar.numpy(*map(self._b.load, self._cells))

    def set(self, value: Value) -> None:
        number = self._b.share(convert.cast(convert.scalar(value), self.dtype))
        for cell, part in zip(self._cells, number.exprs, strict=True):
            self._b.emit(Store(cell, (), part))

    def unless_beaten(self, ufunc: np.ufunc, term: Scalar) -> AbstractContextManager[None]:
        """Skip the long comparison of a complex term that loses by its real part."""
        if self.dtype.kind != "c" or ufunc not in (np.minimum, np.maximum):
            return nullcontext()
        (real, imag), best = term.exprs, self._b.load(self._cells[0])
        is_beaten = build.lt(best, real) if ufunc is np.minimum else build.lt(real, best)
        return self._b.when(build.or_(build.not_(is_beaten), build.ne(imag, imag)), rare=True)

    def combine(self, ufunc: np.ufunc, term: Scalar) -> None:
        """Take in a term, in whatever order the optimiser likes if the ufunc allows that."""
        term, op = convert.cast(term, self.dtype), _OPERATORS.get((ufunc, self.dtype.kind))
        if op is None or (op is Op.MUL and self._b.mode.handled_errors):
            with self.unless_beaten(ufunc, term):
                self.set(ufuncs.apply(self._b, ufunc, self.get(), term, dtypes=[self.dtype] * 3))
            return
        relaxed = term.type.is_float and op in (Op.ADD, Op.MUL)
        for cell, part in zip(self._cells, term.exprs, strict=True):
            self._b.emit(Store(cell, (), Binary(op, Load(cell), part, relaxed=relaxed)))


class _NumberAccumulator(Accumulator):
    """Keeps the least or greatest float that is no NaN. It takes its terms in any order."""

    def __init__(self, b: Builder, initial: Scalar, ufunc: np.ufunc) -> None:
        self._op = Op.MIN if ufunc is np.fmin else Op.MAX
        is_number = b.let(build.eq(initial.expr, initial.expr))
        first = build.select(is_number, initial.expr, identity(self._op, initial.type))
        super().__init__(b, Scalar.numpy(first))
        self._has_number = b.cell("has_number", is_number)

    def get(self) -> Scalar:
        found = build.select(Load(self._has_number), Load(self._cells[0]), math.nan)
        return Scalar.numpy(self._b.let(found))

    def combine(self, ufunc: np.ufunc, term: Scalar) -> None:
        (cell,), flag, x = self._cells, self._has_number, self._b.let(term.expr)
        self._b.emit(Store(cell, (), Binary(self._op, Load(cell), x, relaxed=True)))
        self._b.emit(Store(flag, (), build.or_(Load(flag), build.eq(x, x))))


def number(value: complex, dtype: DType) -> Scalar:
    return convert.cast(convert.scalar(constant(value)), dtype)


def _neutral(ufunc: np.ufunc, dtype: DType) -> Scalar | None:
    if ufunc not in _EXTREMES:
        return None if ufunc.identity is None else number(ufunc.identity, dtype)
    is_least = ufunc in (np.minimum, np.fmin)
    if dtype.kind in "biu":
        limits = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return convert.scalar(constant(dtype.type(limits[is_least])))
    far = math.nan if ufunc in (np.fmin, np.fmax) else math.inf if is_least else -math.inf
    return number(complex(far, far), dtype)


def reduction_dtype(b: Builder, ufunc: np.ufunc, of: DType, wanted: DType | None) -> DType:
    try:
        signature = (wanted and wanted.newbyteorder("="), None, None)
        loop = ufunc.resolve_dtypes(
            (None, of, None), signature=signature, reduction=True, casting="unsafe"
        )
    except TypeError as error:
        b.fail(TypeError, str(error))
    return supported(b, loop[0])


def over_axes(
    b: Builder,
    a: Array,
    axes: Sequence[int],
    keepdims: bool,
    dtype: DType,
    total: Callable[[Callable[[Indices], Indices]], Scalar],
    *,
    keeps_order: bool = True,
) -> Value:
    """Return an element for each place along the other axes.

    `total` is given a function that completes indices along the reduced axes with that place.
    """
    kept = [i for i in range(a.rank) if keepdims or i not in axes]
    shape = [expr_builders.ONE if i in axes else a.shape[i] for i in kept]

    def element(outer: Indices) -> Scalar:
        place = {i: index for i, index in zip(kept, outer, strict=True) if i not in axes}
        return total(lambda inner: [place.get(i, index) for i, index in enumerate(inner)])

    return result(b, dtype, shape, element, a.transposed(kept).order if keeps_order else None)


def reduced_axes(b: Builder, a: Array, axis: Axes) -> tuple[int, ...]:
    return () if not a.rank and axis in (0, -1) else axis_indices(b, axis, a.rank)


def reduce_by(
    b: Builder,
    ufunc: np.ufunc,
    a: Array,
    axis: Axes = 0,
    dtype: DType | None = None,
    keepdims: bool = False,
    initial: Value | None = None,
    where: Array | None = None,
) -> Value:
    axes, dtype = reduced_axes(b, a, axis), reduction_dtype(b, ufunc, a.kind.dtype, dtype)
    name, neutral = ufunc.__name__, _neutral(ufunc, dtype)
    start = b.share(convert.element(b, initial, dtype)) if initial else neutral
    if neutral is None and len(axes) > 1:
        b.fail(ValueError, f"reduction operation '{name}' is not reorderable")
    if where:
        if where.dtype.kind != "b":
            b.fail(TypeError, f"'where' must be an array of bool, not of {where.dtype}")
        with b.paraphrasing():
            require_broadcast(b, where.shape, a.shape)
    if ufunc.identity is None and not initial:
        if where:
            b.fail(ValueError, f"reduction operation '{name}' needs 'initial' with 'where'")
        message = f"zero-size array to reduction operation {name} which has no identity"
        b.check(
            expr_builders.all_of(expr_builders.lt(0, a.shape[i]) for i in axes), ValueError, message
        )
    selected = where and reader(b, where, a.shape)
    shape = [expr_builders.sub(n, 1) if start is None else n for n in a.shape]
    in_order = in_order_test(b, a, axes, dtype) if ufunc is np.add and not where else None

    def total(place: Callable[[Indices], Indices]) -> Scalar:
        first = start
        # Of complex numbers that all have a NaN, `fmin` and `fmax` keep the first as it is.
        if not first or (ufunc in (np.fmin, np.fmax) and dtype.kind == "c" and not initial):
            first = convert.cast(a.load(b, place([expr_builders.ZERO] * a.rank)), dtype)
        if in_order:
            return float_sum(
                b, a, axes, first, in_order, lambda at: convert.cast(a.load(b, place(at)), dtype)
            )
        skips_nan = ufunc in (np.fmin, np.fmax) and dtype.kind == "f"
        accumulator = _NumberAccumulator(b, first, ufunc) if skips_nan else Accumulator(b, first)
        if start is None and not axes:
            return first
        with nest(b, shape, tuple(i for i in a.order if i in axes)) as inner:
            at = place([expr_builders.add(i, 1) for i in inner] if start is None else inner)
            term = convert.cast(a.load(b, at), dtype)
            if selected and neutral:
                choices = [(convert.truth(b, selected(at)), term), (build.TRUE, neutral)]
                accumulator.combine(ufunc, convert.scalar(choose(b, choices)))
            else:
                with b.when(convert.truth(b, selected(at)) if selected else build.TRUE):
                    accumulator.combine(ufunc, term)
        return accumulator.get()

    found = over_axes(b, a, axes, keepdims, dtype, total)
    if ufunc is np.add:
        check_totals(b, found)
    return found


def check_totals(b: Builder, totals: Value) -> None:
    """Emit the checks of sums for `np.errstate`. In the nest, they would fix its order."""
    if isinstance(totals, Scalar):
        check_total(b, totals)
    elif isinstance(totals, Array) and b.mode.handled_errors:
        with nest(b, totals.shape, totals.order) as at:
            check_total(b, totals.load(b, at))


def _reduce(
    ufunc: np.ufunc,
    b: Builder,
    a: Array,
    axis: Axes = None,
    dtype: DType | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Array | None = None,
) -> Value:
    plain = partial(reduce_by, b, ufunc, a, axis, dtype, keepdims, initial, where)
    if ufunc not in _ARITHMETIC or (dtype or a.dtype).type is not np.float16:
        return plain()

    # Along the innermost axis, NumPy keeps a float32 total. Along another, it rounds each row.
    def in_float32() -> Value:
        terms = a if a.dtype.type is np.float16 else copy(b, a, _HALF)
        start = initial and convert.element(b, initial, _HALF)
        found = reduce_by(b, ufunc, terms, axis, working_dtype(_HALF), keepdims, start, where)
        return call(b, np.astype, found, constant(_HALF))

    by_rows = in_order_test(b, a, reduced_axes(b, a, axis), _HALF)
    return branch(b, by_rows or build.FALSE, plain, in_float32)


def _adapted(ufunc: np.ufunc, *, without: Sequence[str] = (), axis: Axes = None) -> Operation:
    """Return `_reduce` with fewer parameters, or with another default axis."""
    full = inspect.signature(partial(_reduce, ufunc))
    kept = (p for p in full.parameters.values() if p.name not in without)
    own = full.replace(
        parameters=[p.replace(default=axis) if p.name == "axis" else p for p in kept]
    )

    def run(*args: Any, **kwargs: Any) -> Value:
        return _reduce(ufunc, **{"axis": axis, **own.bind(*args, **kwargs).arguments})

    vars(run)["__signature__"] = own
    return run


native(np.sum, "sum")(_adapted(np.add))
native(np.prod, "prod")(_adapted(np.multiply))
native(np.min, np.amin, "min")(_adapted(np.minimum, without=["dtype"]))
native(np.max, np.amax, "max")(_adapted(np.maximum, without=["dtype"]))
native(np.nanmin)(_adapted(np.fmin, without=["dtype"]))
native(np.nanmax)(_adapted(np.fmax, without=["dtype"]))
native(np.any, "any")(_adapted(np.logical_or, without=["dtype", "initial"]))
native(np.all, "all")(_adapted(np.logical_and, without=["dtype", "initial"]))
BINARY_UFUNCS = [ufunc for ufunc in ALL_UFUNCS if (ufunc.nin, ufunc.nout) == (2, 1)]
for _ufunc in BINARY_UFUNCS:
    native(_ufunc.reduce)(_adapted(_ufunc, axis=0))


def _place_of(
    extreme: np.ufunc,
    b: Builder,
    a: Array,
    axis: Axes = None,
    out: Out = None,
    *,
    keepdims: bool = False,
) -> Value:
    """Return the position of an extreme. The first NaN wins."""
    if axis is not None:
        axis = axis_index(b, axis, a.rank or 1)
    axes, dtype = reduced_axes(b, a, axis), a.kind.dtype
    message = f"attempt to get arg{extreme.__name__[:3]} of an empty sequence"
    b.check(expr_builders.lt(0, product(a.shape[i] for i in axes)), ValueError, message)
    beats, worst = np.less if extreme is np.minimum else np.greater, _neutral(extreme, dtype)
    assert worst

    def test(ufunc: np.ufunc, *operands: Scalar) -> Expr:
        return convert.truth(b, ufuncs.apply(b, ufunc, *operands))

    def flat(inner: Indices) -> Expr:
        return reduce(
            lambda k, i: expr_builders.add(expr_builders.mul(k, a.shape[i]), inner[i]),
            axes[1:],
            inner[axes[0]] if axes else expr_builders.ZERO,
        )

    def search_along_memory(place: Callable[[Indices], Indices]) -> Scalar:
        """Find the extreme, and then the least of its positions. Neither has an order."""
        best = convert.scalar(reduce_by(b, extreme, a, axes))
        last = b.let(expr_builders.sub(a.size, 1))
        found = b.cell("place", last)
        with nest(b, a.shape, a.order) as inner:
            x = a.load(b, inner)
            is_best = expr_builders.or_(test(np.equal, x, best), test(np.isnan, x))
            position = build.select(is_best, flat(inner), last)
            b.emit(Store(found, (), build.min_(Load(found), position)))
        return Scalar.numpy(b.load(found))

    def search(place: Callable[[Indices], Indices]) -> Scalar:
        best, found = Accumulator(b, worst), b.cell("place", expr_builders.ZERO)
        with nest(b, a.shape, axes) as inner:
            x = a.load(b, place(inner))
            with best.unless_beaten(extreme, x):
                old = best.get()
                is_first_nan = expr_builders.and_(
                    test(np.isnan, x), expr_builders.not_(test(np.isnan, old))
                )
                wins = b.let(expr_builders.or_(test(beats, x, old), is_first_nan))
                best.set(choose(b, [(wins, x), (build.TRUE, old)]))
                b.emit(Store(found, (), build.select(wins, flat(inner), Load(found))))
        return Scalar.numpy(b.load(found))

    crosses_memory = len(axes) > 1 and a.order != tuple(axes) and dtype.kind != "c"
    total = search_along_memory if crosses_memory else search
    return over_axes(b, a, axes, keepdims, INTP, total, keeps_order=False)


native(np.argmin, "argmin")(partial(_place_of, np.minimum))
native(np.argmax, "argmax")(partial(_place_of, np.maximum))
