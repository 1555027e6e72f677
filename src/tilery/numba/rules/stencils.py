"""Applies a stencil: one plain nest over the elements whose neighbours are all in the array."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from tilery.abi.references import Lookup, Reference
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import capture
from tilery.frontend.core.emitter import Unreachable
from tilery.frontend.core.expr_builders import ZERO
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.values import NONE, Method, Scalar, Static, Tuple, Value
from tilery.frontend.interpreter.frame import Routine
from tilery.frontend.library.arrays.assignment import require_writeable
from tilery.frontend.library.arrays.definitions import known
from tilery.frontend.library.arrays.nests import Indices, fill, nest
from tilery.frontend.objects.array import Array, DType, allocate
from tilery.frontend.objects.tuples import spread
from tilery.ir.expressions import Const, Expr
from tilery.numba.rules import conversions
from tilery.numba.rules.relative_subscripts import Centred, centred, parameters
from tilery.numba.stencils.stencil import stencil

Margins = list[tuple[Expr, Expr]]  # So many elements are left out at each end of each axis.


@implements(stencil)
def _stencil(
    b: Builder,
    func_or_mode: Value,
    *,
    neighborhood: Value = NONE,
    cval: Value = NONE,
    standard_indexing: Value = NONE,
) -> Value:
    return Method(_apply, Tuple((func_or_mode, neighborhood, cval, standard_indexing)))


def _apply(
    b: Builder, made: Tuple, /, *args: Value, out: Value = NONE, neighborhood: Value = NONE
) -> Value:
    kernel, reach, cval, standard_indexing = made.items
    routine, standard = _routine(b, kernel), known(b, standard_indexing, "standard_indexing") or ()
    names = parameters(routine.node)
    if not (args and isinstance(primary := args[0], Array)):
        _reject(b, "The first argument to a stencil kernel must be the primary input array.")
    if not set(standard) <= set(names[1:]):
        _reject(b, "Standard indexing is only for a stencil kernel's parameters after the first.")
    rewritten = centred(routine.node, primary.rank, tuple(standard))
    if rewritten.assigns:
        _reject(b, "Assignments to arrays passed to stencil kernels is not allowed.")
    margins = _margins(b, rewritten, neighborhood if reach == NONE else reach, primary.rank)
    for name, other in zip(names[1:], args[1:], strict=False):
        if name in rewritten.arrays and isinstance(other, Array):
            _check_covers(b, other, primary)

    def element(at: Indices) -> Scalar:
        b.loop_depth += 1
        try:
            centre = (conversions.number(index) for index in at)
            result = call(b, operator.call, replace(routine, node=rewritten.node), *centre, *args)
        finally:
            b.loop_depth -= 1
        return conversions.as_number(result) or _reject(b, "A stencil kernel must return a scalar.")

    result = _output(b, out, primary) if out != NONE else None
    if result is None:
        dtype: DType = np.dtype(bool)  # Any type will do for a function that always fails.
        with b.inside() as trial, suppress(Unreachable):  # It only finds the type.
            dtype = element([b.fresh("centre") for _ in margins]).dtype
        trial.abandoned = True
        result = allocate(b, dtype, primary.shape)
        _fill_margins(b, result, margins, _border(b, cval, dtype))
    elif cval != NONE:
        border = _border(b, cval, result.kind.dtype)
        fill(b, result, lambda at: border)
    pairs = zip(primary.shape, margins, strict=True)
    inner = [b.let(expr_builders.sub(n, expr_builders.add(*ends))) for n, ends in pairs]
    with nest(b, inner) as steps:
        at = [b.let(expr_builders.add(i, ends[0])) for i, ends in zip(steps, margins, strict=True)]
        number = conversions.assignable(b, element(at), result.kind.dtype)
        result.store(b, at, convert.cast(number, result.dtype))
    return result


implements(_apply)(_apply)


def _reject(b: Builder, message: str) -> NoReturn:
    b.refuse(message, "docs/user/numba.md says what a stencil may do.")


def _routine(b: Builder, kernel: Value) -> Routine:
    if isinstance(kernel, Routine):
        return kernel
    if not (isinstance(kernel, Static) and hasattr(kernel.value, "__code__")):
        _reject(b, f"stencil() takes a function, not a {kernel.describe()}")
    function = getattr(kernel.value, "py_func", kernel.value)
    capture(b, Reference(function, Lookup.CODE))
    return Routine.of(function, b.loc)


def _margins(b: Builder, kernel: Centred, neighborhood: Value, rank: int) -> Margins:
    if neighborhood == NONE:
        reach: list[tuple[Expr, ...]] = [
            tuple(map(Const, ends)) for ends in _reach(b, kernel.offsets, rank)
        ]
    else:
        axes = spread(b, neighborhood)
        reach = [tuple(convert.index(b, end) for end in spread(b, axis)) for axis in axes]
    if len(reach) != rank or any(len(ends) != 2 for ends in reach):
        _reject(
            b, f"{len(reach)} dimensional neighborhood specified for {rank} dimensional input array"
        )
    return [
        (
            b.let(expr_builders.max_(expr_builders.sub(0, low), 0)),
            b.let(expr_builders.max_(high, 0)),
        )
        for low, high in reach
    ]


def _reach(b: Builder, offsets: Sequence[Any], rank: int) -> list[tuple[int, int]]:
    """Return the least and the greatest offset along each axis."""
    points = [x if isinstance(x, tuple) else (x,) for x in offsets]
    if not points:
        _reject(b, "Stencil kernel with no accesses to relatively indexed arrays.")
    if not all(isinstance(x, int) for point in points for x in point):
        _reject(b, "stencil kernel index is not constant, 'neighborhood' option required")
    if any(len(point) != rank for point in points):
        _reject(b, "Stencil index does not match array dimensionality.")
    return [(min(along), max(along)) for along in zip(*points, strict=True)]


def _check_covers(b: Builder, other: Array, primary: Array, role: str = "secondary") -> None:
    message = f"a stencil's {role} array must have the rank of the first input, and be no smaller"
    if other.rank != primary.rank:
        b.fail(ValueError, message)
    b.check(
        expr_builders.all_of(map(expr_builders.le, primary.shape, other.shape)), ValueError, message
    )


def _output(b: Builder, out: Value, primary: Array) -> Array:
    if not isinstance(out, Array):
        _reject(b, f"the output of a stencil must be an array, not a {out.describe()}")
    require_writeable(b, out)
    _check_covers(b, out, primary, "output")
    return out


def _border(b: Builder, cval: Value, dtype: DType) -> Scalar:
    number = conversions.number(ZERO) if cval == NONE else conversions.as_number(cval)
    if not number or (number.is_complex and dtype.kind != "c"):
        _reject(b, "cval type does not match stencil return type.")
    return convert.scalar(b.share(conversions.cast(number, dtype)))


def _fill_margins(b: Builder, array: Array, margins: Margins, border: Scalar) -> None:
    for axis, (length, (before, after)) in enumerate(zip(array.shape, margins, strict=True)):
        first, last = (b.let(expr_builders.min_(x, length)) for x in (before, after))
        for start, count in (ZERO, first), (expr_builders.sub(length, last), last):
            with nest(b, [count if n == axis else x for n, x in enumerate(array.shape)]) as at:
                at[axis] = expr_builders.add(at[axis], start)
                array.store(b, at, convert.cast(border, array.dtype))
