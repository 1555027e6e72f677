"""Operators whose result NumPy writes over a large operand that nothing else refers to.

The result then has that operand's memory order and byte order, whatever the other operand has. So
`f * 2 + c` is in the order of `f` if it is large, and in C order if it is small.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import branch
from tilery.frontend.core.expr_builders import ONE
from tilery.frontend.core.registry import call
from tilery.frontend.core.size_versions import decided, in_terms_of_arguments
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import Record, Scalar, Value, alternatives, constant
from tilery.frontend.library.arrays.elementwise import apply_ufunc, resolve_loop
from tilery.frontend.library.arrays.nests import common_order, copy
from tilery.frontend.library.numpy_traits import LEAST_REUSED_BYTES, reuses_temporaries
from tilery.frontend.library.scalars.operators import UFUNCS
from tilery.frontend.objects.array import Array, allocate, product
from tilery.frontend.objects.identity import Tracking
from tilery.frontend.objects.short_axes import is_short
from tilery.ir.build import FALSE, TRUE
from tilery.ir.expressions import Expr
from tilery.ir.types import INDEX

Operator = Callable[..., Any]
# For each operand, this is the builder's mark from before it was evaluated, or None for a name.
Marks = tuple[int | None, ...]

_COMMUTATIVE = (operator.add, operator.mul, operator.and_, operator.or_, operator.xor)
_OTHERS = (operator.sub, operator.truediv, operator.floordiv, operator.lshift, operator.rshift)
_UNARY = (operator.neg, operator.pos, operator.invert, abs)


def may_reuse(function: Operator, operands: tuple[Value, ...], marks: Marks) -> bool:
    """Return whether an operator's result may show that NumPy has reused an operand."""
    if function not in (*_COMMUTATIVE, *_OTHERS, *_UNARY, operator.pow) or not operands:
        return False
    cases = itertools.product(*map(alternatives, operands))
    return any(_reused(function, case, marks) for case in cases) and reuses_temporaries()


def reusing(
    b: Builder,
    function: Operator,
    given: tuple[Value, ...],
    marks: Marks,
    usual: Callable[..., Value],
) -> Value:
    """Return an operator's result, in the layout that the sizes give it."""

    def operate(*operands: Value) -> Value:
        if not (found := _reused(function, operands, marks)):
            return usual(*operands)
        temporary, other = found

        def in_its_layout() -> Value:
            if function not in (*_COMMUTATIVE, *_OTHERS):
                result = call(b, function, *operands)
                return each(b, lambda x: copy(b, x, temporary.dtype), result)
            out = allocate(b, temporary.dtype, temporary.shape, temporary.order)
            return apply_ufunc(b, UFUNCS[function], operands, [out])

        fits = decided(b, _is_large_and_fits(b, temporary, other))
        is_reused = b.let(expr_builders.and_(fits, _is_unshared(b, temporary)))
        return branch(b, is_reused, in_its_layout, lambda: usual(*operands))

    return b.share(each(b, operate, *given))


def _reused(
    function: Operator, operands: tuple[Value, ...], marks: Marks
) -> tuple[Array, Array | Scalar] | None:
    """Return the operand that NumPy reuses if it is large, and the other, where that would show."""
    if function in (*_UNARY, operator.pow):
        return _reused_alone(function, operands, marks[0])
    for side in range(1 + (function in _COMMUTATIVE)):
        own, other, mark = operands[side], operands[1 - side], marks[side]
        if not (isinstance(own, Array) and isinstance(other, Array | Scalar)):
            continue
        if not _is_temporary(own, mark):
            continue
        axes = other.axes if isinstance(other, Array) else ()
        is_plain = isinstance(other, Scalar) or not other.is_memmap
        if not (is_plain and len(axes) in (0, own.rank) and np.can_cast(other.dtype, own.dtype)):
            continue
        if own.dtype.isnative and _has_order(own, common_order(own.rank, [own.axes, axes])):
            return None
        loop = resolve_loop(UFUNCS[function], [own.kind, other.kind], outs=[None])
        return (own, other) if loop[-1] == own.kind.dtype and not isinstance(loop, str) else None
    return None


def _reused_alone(
    function: Operator, operands: tuple[Value, ...], mark: int | None
) -> tuple[Array, Array] | None:
    """Do as `_reused` for a unary operator, or a power that is one. Only the byte order shows."""
    own, *rest = operands
    if not isinstance(own, Array) or own.dtype.isnative or not _is_temporary(own, mark):
        return None
    if function is operator.pow:
        inexact = [constant(-1), constant(0.5)] if own.dtype.kind in "fc" else []
        return (own, own) if rest[0] in (constant(2), *inexact) else None
    kinds = "iuf" if function is abs else "iu" if function is operator.invert else "iufc"
    return (own, own) if own.dtype.kind in kinds and not rest else None


def _is_temporary(array: Value, mark: int | None) -> bool:
    """Return whether it is an array that was made since the mark, and that owns its data."""
    if not isinstance(array, Array) or mark is None or array.declared <= mark:
        return False
    is_plain = array.is_new and array.writeable and not array.is_memmap
    return is_plain and array.rank > 0 and array.identity is Tracking.OWN


def _has_order(array: Array, order: tuple[int, ...]) -> bool:
    long = [axis for axis in order if array.shape[axis] != ONE]
    return long == [axis for axis in array.order if axis in long]


def _is_large_and_fits(b: Builder, temporary: Array, other: Array | Scalar) -> Expr:
    """Return the test that the temporary is large, and that neither operand is broadcast."""
    shape = [in_terms_of_arguments(b, n) for n in temporary.shape]
    least = LEAST_REUSED_BYTES // temporary.dtype.itemsize
    # Sorting the factors gives an array and its transpose one test.
    tests = [expr_builders.le(least, product(sorted(shape, key=repr)))]
    for n, given in zip(shape, other.shape if isinstance(other, Array) else (), strict=False):
        m = in_terms_of_arguments(b, given)
        first, second = is_short(b, n), is_short(b, m)
        if first != second:  # Other lengths that differ raise, whichever array is written.
            tests.append(FALSE if {first, second} == {TRUE, FALSE} else expr_builders.eq(n, m))
    return expr_builders.all_of(tests)


def _is_unshared(b: Builder, temporary: Array) -> Expr:
    """Return the test that no variable holds an array that has come out of a call or a branch."""
    if temporary.is_allocated:
        return TRUE
    values = [binding.value for binding in b.bindings.values() if binding.value]
    own = expr_builders.cast(temporary.address, INDEX)
    return expr_builders.all_of(
        expr_builders.ne(own, expr_builders.cast(array.address, INDEX))
        for value in values
        for array in _arrays_in(value)
        if array.is_new and (array.dtype, array.order) == (temporary.dtype, temporary.order)
    )


def _arrays_in(value: Value) -> Iterator[Array]:
    for case in alternatives(value):
        if isinstance(case, Array):
            yield case
        for item in case.items if isinstance(case, Record) else ():
            yield from _arrays_in(item)
