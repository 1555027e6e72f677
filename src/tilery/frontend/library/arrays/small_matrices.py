"""Factorises small matrices inline, where a call of LAPACK would cost more than the arithmetic.

    if n is small:
        for each matrix of the stack: eliminate, and note whether it is near singular
    if n is large, or a matrix was near singular:
        call LAPACK for all of them

The product of the pivots, against that of the columns' largest elements, bounds the condition
number. So a matrix that passes is one on which LAPACK succeeds too, and the results differ by
rounding alone. The library also decides all that is not finite, or is of an extreme scale.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from tilery.errors import FloatLimitError
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.expr_builders import ONE, ZERO
from tilery.frontend.core.translation import LapackCalls
from tilery.frontend.core.values import Scalar, Value, constant
from tilery.frontend.library.arrays.definitions import native
from tilery.frontend.library.arrays.inner_loops import core_sizes, stack_of
from tilery.frontend.library.arrays.lapack import check_routine, run_routine
from tilery.frontend.library.arrays.nests import Indices, copy, fill, nest, unwrapped
from tilery.frontend.library.arrays.shapes import stretched
from tilery.frontend.library.scalars import ufuncs
from tilery.frontend.objects.array import NEW_AXIS, Array, DType, allocate
from tilery.ir import build
from tilery.ir.build import FALSE, TRUE
from tilery.ir.expressions import Buffer, Const, Expr, Load
from tilery.ir.statements import Allocate, Store
from tilery.ir.types import FLOAT64, INDEX
from tilery.options import FloatErrors

MAX_SIDE = 24
_MAX_SINGLE_SIDE = 8  # Outside loops and stacks, one call of LAPACK costs little.
_MAX_UNROLLED = 4
_COMMON_SIDES = (2, 3, 4)  # In a loop or a stack, each of these gets straight code of its own.
_MIN_PIVOT_RATIO = 1e-6
_MAX_SCALE = 2.0**60
_MAX_EXPONENT = 960  # A product of one scale for each column stays below this power of 2.

_CORES = {
    "solve": ("mm", "mn", "mn"),
    "solve1": ("mm", "m", "m"),
    "inv": ("mm", "mm"),
    "det": ("mm", ""),
    "cholesky_lo": ("mm", "mm"),
    "cholesky_up": ("mm", "mm"),
}


def factorised(name: str, repeats: bool, *operands: Any) -> Any:
    """Return what `lapack` does, but for rounding. The first operand is square."""


def in_loop() -> Any:
    """Return whether the code at hand may repeat. The answer is a constant."""


@native(in_loop)
def _in_loop(b: Builder) -> Value:
    return constant(b.loop_depth > 0)


@native(factorised)
def _factorised(b: Builder, name: str, repeats: bool, *operands: Array) -> Value:
    cores = _CORES[name]
    stack, sizes = stack_of(b, operands, cores), core_sizes(b, operands, cores)
    dtype = np.result_type(np.float64, *(x.kind.dtype for x in operands))
    shape, depth = (*stack.shape, *(sizes[x] for x in cores[-1])), len(stack.shape)
    result = allocate(b, dtype, shape, (*stack.order, *range(depth, len(shape))))
    is_done, side = b.cell("is_done", FALSE), sizes["m"]
    pairs = [(x, x.rank - len(core)) for x, core in zip((*operands, result), cores, strict=True)]
    places = [stretched(b, x.shape[:split], stack.shape) for x, split in pairs]

    def inline(n: Expr) -> None:
        b.emit(Store(is_done, (), TRUE))
        with b.handling(FloatErrors.NONE), nest(b, stack.shape, stack.order) as at:
            matrices = [
                x.view(x.axes[split:], [*place(at), *[ZERO] * (x.rank - split)])
                for (x, split), place in zip(pairs, places, strict=True)
            ]
            is_sound = _INLINE[name](_Matrix(b, dtype, n), *matrices)
            b.emit(Store(is_done, (), build.and_(b.load(is_done), is_sound)))

    # Unlike the others, `det` reports its floating-point errors.
    if not (name == "det" and b.mode.handled_errors):
        repeats = repeats or depth > 0 or not _may_call_lapack(b, side)
        limit = MAX_SIDE if repeats else _MAX_SINGLE_SIDE
        _for_small_sides(b, side, limit, _COMMON_SIDES * (repeats and dtype.kind == "f"), inline)
    if not _may_call_lapack(b, side):
        b.check(b.load(is_done), FloatLimitError, "only LAPACK can factorise this matrix")
        return unwrapped(b, result)
    with b.when(expr_builders.not_(b.load(is_done)), rare=isinstance(side, Const)):
        if isinstance(result.size, Const) and isinstance(side, Const):
            # An array whose address is taken could not live in registers.
            (found,), flags = run_routine(b, name, [copy(b, x) for x in operands])
            fill(b, result, partial(found.load, b))
        else:
            _, flags = run_routine(b, name, list(operands), [result])
        check_routine(b, name, flags)
    return unwrapped(b, result)


def _may_call_lapack(b: Builder, side: Expr) -> bool:
    calls = b.translation.lapack_calls
    if calls is LapackCalls.ANYWHERE or (isinstance(side, Const) and side.value > MAX_SIDE):
        return True
    return calls is LapackCalls.OUTSIDE_LOOPS and not b.loop_depth


def _for_small_sides(
    b: Builder, side: Expr, limit: int, common: Sequence[int], emit: Callable[[Expr], None]
) -> None:
    """Emit a version for each common side, and one for the others up to the limit."""
    if isinstance(side, Const):
        if 0 < side.value <= limit:
            emit(side)
        return
    tests = [build.lt(0, side), build.le(side, limit)]
    for known in common:
        tests.append(build.ne(side, known))
        with b.when(build.eq(side, known)):
            emit(Const(known))
    with b.when(build.all_of(tests)):
        emit(side)


class _Matrix:
    """A square matrix on the stack, and the arithmetic on its elements."""

    def __init__(self, b: Builder, dtype: DType, side: Expr) -> None:
        self.b, self.dtype, self.side = b, dtype, side
        self._room = side if isinstance(side, Const) else Const(MAX_SIDE)
        self.is_unrolled = isinstance(side, Const) and side.value <= _MAX_UNROLLED
        self.elements = allocate(b, dtype, (self._room, self._room), name="factors")
        self._pivots = b.cell("pivots", build.const(1, FLOAT64))
        self._scales = b.cell("scales", build.const(1, FLOAT64))
        self._is_sound = b.cell("is_sound", TRUE)

    def vector(self, name: str) -> Array:
        return allocate(self.b, self.dtype, (self._room,), name=name)

    def index_vector(self, name: str) -> Buffer:
        self.b.emit(Allocate(buffer := Buffer(name, INDEX, 1), (self._room,)))
        return buffer

    def steps(self, start: Expr = ZERO, stop: Expr | None = None) -> Iterator[Expr]:
        """Yield each index of a short constant range, or else the counter of a loop over it."""
        stop = self.side if stop is None else stop
        is_constant = isinstance(start, Const) and isinstance(stop, Const)
        if self.is_unrolled and is_constant and _value(stop) <= _MAX_UNROLLED:
            yield from map(Const, range(_value(start), _value(stop)))
        else:
            with self.b.loop(stop, start, "step", is_brief=True) as counter:
                yield counter

    def __getitem__(self, at: Indices) -> Scalar:
        return self.elements.load(self.b, at)

    def __setitem__(self, at: Indices, value: Scalar) -> None:
        self.elements.store(self.b, at, value)

    def apply(self, ufunc: np.ufunc, *operands: Scalar) -> Scalar:
        return self.b.share(convert.scalar(ufuncs.apply(self.b, ufunc, *operands)))

    def minus_product(self, x: Scalar, y: Scalar, z: Scalar) -> Scalar:
        return self.apply(np.subtract, x, self.apply(np.multiply, y, z))

    def number(self, real: Expr) -> Scalar:
        return convert.cast(Scalar.numpy(real), self.dtype)

    def size(self, x: Scalar) -> Expr:
        return self.b.let(reduce(build.add, map(build.abs_, x.exprs)))

    def require(self, condition: Expr) -> None:
        self._update(self._is_sound, build.and_, condition)

    def note_pivot(self, size: Expr) -> None:
        self._update(self._pivots, build.mul, size)

    def note_scale(self, size: Expr) -> None:
        most = min(_MAX_SCALE, 2.0 ** (_MAX_EXPONENT // _value(self._room)))
        self.require(build.and_(build.lt(1 / most, size), build.lt(size, most)))
        self._update(self._scales, build.mul, size)

    def is_sound(self) -> Expr:
        """Return whether all that was required holds, and the pivots are large enough."""
        pivots, scales = self.b.load(self._pivots), self.b.load(self._scales)
        is_regular = build.lt(build.mul(scales, _MIN_PIVOT_RATIO), pivots)
        return self.b.let(build.and_(self.b.load(self._is_sound), is_regular))

    def _update(self, cell: Buffer, combine: Callable[[Expr, Expr], Expr], value: Expr) -> None:
        self.b.emit(Store(cell, (), combine(self.b.load(cell), value)))


def _value(index: Expr) -> int:
    assert isinstance(index, Const)
    return int(index.value)


def _after(index: Expr) -> Expr:
    return expr_builders.add(index, ONE)


def _chosen(b: Builder, condition: Expr, x: Scalar, y: Scalar) -> Scalar:
    parts = (b.let(build.select(condition, p, q)) for p, q in zip(x.exprs, y.exprs, strict=True))
    return Scalar(x.kind, tuple(parts))


def _eliminate(lu: _Matrix, a: Array) -> tuple[Buffer, Buffer]:
    """Factorise with partial pivoting. Return the rows' origins, and whether their order is odd."""
    b, origins, is_odd = lu.b, lu.index_vector("origins"), lu.b.cell("is_odd", FALSE)
    scales = lu.vector("scales")
    for j in lu.steps():
        largest = b.cell("largest", build.const(0, FLOAT64))
        for i in lu.steps():
            lu[i, j] = element = b.share(convert.cast(a.load(b, (i, j)), lu.dtype))
            b.emit(Store(largest, (), build.max_(b.load(largest), lu.size(element))))
        lu.note_scale(b.load(largest))
        scales.store(b, (j,), lu.number(b.load(largest)))
        b.emit(Store(origins, (j,), j))

    def swap(i: Expr, k: Expr, condition: Expr) -> None:
        for j in lu.steps():
            x, y = lu[i, j], lu[k, j]
            lu[i, j], lu[k, j] = _chosen(b, condition, y, x), _chosen(b, condition, x, y)
        p, q = b.load(origins, i), b.load(origins, k)
        b.emit(Store(origins, (i,), build.select(condition, q, p)))
        b.emit(Store(origins, (k,), build.select(condition, p, q)))
        b.emit(Store(is_odd, (), build.ne(b.load(is_odd), condition)))

    for k in lu.steps():
        if lu.is_unrolled:  # The subscripts stay constant, so that the matrix stays in registers.
            for i in lu.steps(_after(k)):
                swap(i, k, b.let(build.lt(lu.size(lu[k, k]), lu.size(lu[i, k]))))
        else:
            best = b.cell("best", k)
            for i in lu.steps(_after(k)):
                is_better = build.lt(lu.size(lu[b.load(best), k]), lu.size(lu[i, k]))
                b.emit(Store(best, (), build.select(is_better, i, Load(best))))
            with b.when(build.ne(row := b.load(best), k)):
                swap(row, k, TRUE)
        lu.note_pivot(size := lu.size(pivot := lu[k, k]))
        if not lu.is_unrolled:  # In a larger matrix, the other pivots may grow enough to hide one.
            lu.require(build.lt(build.mul(scales.load(b, (k,)).exprs[0], _MIN_PIVOT_RATIO), size))
        for i in lu.steps(_after(k)):
            lu[i, k] = factor = lu.apply(np.divide, lu[i, k], pivot)
            for j in lu.steps(_after(k)):
                lu[i, j] = lu.minus_product(lu[i, j], factor, lu[k, j])
    return origins, is_odd


def _substitute(
    lu: _Matrix, origins: Buffer, given: Callable[[Expr, Expr], Scalar], x: Array, columns: Expr
) -> None:
    """Solve for each column of a right side, whose elements are `given`."""
    b = lu.b
    for j in lu.steps(ZERO, columns):
        y = lu.vector("solution")

        def subtract(i: Expr, indices: Iterator[Expr], y: Array = y) -> None:
            for k in indices:
                y.store(b, (i,), lu.minus_product(y.load(b, (i,)), lu[i, k], y.load(b, (k,))))

        for i in lu.steps():
            y.store(b, (i,), convert.cast(given(b.load(origins, i), j), lu.dtype))
            subtract(i, lu.steps(ZERO, i))
        for done in lu.steps():
            i = b.let(expr_builders.sub(lu.side, _after(done)))
            subtract(i, lu.steps(_after(i)))
            y.store(b, (i,), found := lu.apply(np.divide, y.load(b, (i,)), lu[i, i]))
            x.store(b, (i, j), found)
            lu.require(build.lt(lu.size(found), _MAX_SCALE**2))


def _solve(lu: _Matrix, a: Array, right: Array, x: Array) -> Expr:
    if right.rank == 1:
        right, x = (vector.view([*vector.axes, NEW_AXIS]) for vector in (right, x))
    origins, _ = _eliminate(lu, a)
    _substitute(lu, origins, lambda *at: right.load(lu.b, at), x, x.shape[1])
    return lu.is_sound()


def _invert(lu: _Matrix, a: Array, x: Array) -> Expr:
    origins, _ = _eliminate(lu, a)
    _substitute(lu, origins, lambda i, j: Scalar.numpy(build.eq(i, j)), x, lu.side)
    return lu.is_sound()


def _determinant(lu: _Matrix, a: Array, x: Array) -> Expr:
    b, (_, is_odd) = lu.b, _eliminate(lu, a)
    total = allocate(b, lu.dtype, (), name="determinant")
    signs: Sequence[Expr] = [build.const(sign, FLOAT64) for sign in (-1, 1)]
    total.store(b, (), lu.number(build.select(b.load(is_odd), *signs)))
    for k in lu.steps():
        total.store(b, (), lu.apply(np.multiply, total.load(b, ()), lu[k, k]))
    x.store(b, (), total.load(b, ()))
    return lu.is_sound()


def _cholesky(lower: _Matrix, a: Array, x: Array) -> Expr:
    b, zero = lower.b, lower.number(build.const(0, FLOAT64))

    def remainder(i: Expr, j: Expr) -> Scalar:
        lower[i, j] = convert.cast(a.load(b, (i, j)), lower.dtype)
        for k in lower.steps(ZERO, j):
            other = lower.apply(np.conjugate, lower[j, k])
            lower[i, j] = lower.minus_product(lower[i, j], lower[i, k], other)
        return lower[i, j]

    for j in lower.steps():
        diagonal = convert.cast(a.load(b, (j, j)), lower.dtype)
        lower.note_scale(b.let(diagonal.exprs[0]))
        lower.require(build.lt(lower.size(diagonal), _MAX_SCALE))
        square = remainder(j, j).exprs[0]
        lower.require(build.lt(0.0, square))
        lower.note_pivot(square)
        root = lower.apply(np.sqrt, Scalar.numpy(square)).expr
        x.store(b, (j, j), lower.number(root))
        for i in lower.steps(_after(j)):
            rest = remainder(i, j)
            element = Scalar(rest.kind, tuple(b.let(build.div(part, root)) for part in rest.exprs))
            lower[i, j] = element
            x.store(b, (i, j), element)
            x.store(b, (j, i), zero)
    return lower.is_sound()


_INLINE: dict[str, Callable[..., Expr]] = {
    "solve": _solve,
    "solve1": _solve,
    "inv": _invert,
    "det": _determinant,
    "cholesky_lo": _cholesky,
    "cholesky_up": lambda lower, a, x: _cholesky(lower, a.transposed((1, 0)), x.transposed((1, 0))),
}
