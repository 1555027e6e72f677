"""Builds run-time tests that buffers share no memory. Those that interleave may fail them.

A test repeats the operands of a declaration, so these must not load from memory.
"""

from __future__ import annotations

from functools import reduce

from tilery.ir.build import abs_, add, all_of, cast, eq, le, lt, max_, min_, mul, or_, select, sub
from tilery.ir.expressions import AddressOf, Const, Expr
from tilery.ir.statements import Allocate, Bind
from tilery.ir.types import INDEX


def apart(a: Allocate | Bind, b: Allocate | Bind) -> Expr:
    """Return a test that no byte belongs to both. An allocation escapes by it."""
    (a_start, a_stop), (b_start, b_stop) = _span(a), _span(b)
    disjoint = or_(le(a_stop, b_start), le(b_stop, a_start))
    if isinstance(a, Bind) and isinstance(b, Bind) and _has_gaps(a) and _has_gaps(b):
        return or_(disjoint, or_(_is_earlier_field(a, b), _is_earlier_field(b, a)))
    return disjoint


def _has_gaps(view: Bind) -> bool:
    return len(view.strides) == 1 and view.strides[0] != Const(view.buffer.type.size)


def _is_earlier_field(a: Bind, b: Bind) -> Expr:
    """Return a test that each element of `b` lies in the gap behind one of `a`."""
    offset = sub(cast(b.address, INDEX), cast(a.address, INDEX))
    fits = le(add(offset, b.buffer.type.size), abs_(a.strides[0]))
    return all_of([eq(a.strides[0], b.strides[0]), le(a.buffer.type.size, offset), fits])


def apart_or_same(a: Bind, b: Bind) -> Expr:
    """Return a test that two views share memory only at equal subscripts."""
    same = map(eq, (a.address, *a.strides), (b.address, *b.strides))
    return or_(apart(a, b), all_of(same))


def elements_apart(view: Bind) -> Expr:
    """Return a test that different subscripts name different memory, which `as_strided` can undo.

    They do if a step along each axis clears all that the axes of shorter steps cover together.
    """
    size, axes = view.buffer.type.size, dict(enumerate(view.strides))
    finest: Expr = Const(size)
    if Const(size) in view.strides:  # Such an axis is the finest, and needs no test of its own.
        dense = view.strides.index(Const(size))
        finest = mul(view.shape[dense], size)
        del axes[dense]
    steps = {axis: abs_(stride) for axis, stride in axes.items()}
    tests = []
    for axis, step in steps.items():
        covered = finest
        for other, other_step in steps.items():
            if other != axis:
                finer = (le if other > axis else lt)(other_step, step)
                reach = mul(sub(view.shape[other], 1), other_step)
                covered = add(covered, select(finer, reach, 0))
        tests.append(or_(le(view.shape[axis], 1), le(covered, step)))
    return all_of(tests)


def _span(declaration: Allocate | Bind) -> tuple[Expr, Expr]:
    """Return the first byte and the one after the last. For an empty buffer, any will do."""
    size: Expr = Const(declaration.buffer.type.size)
    if isinstance(declaration, Allocate):
        start = cast(AddressOf(declaration.buffer), INDEX)
        return start, add(start, reduce(mul, declaration.shape, size))
    start = cast(declaration.address, INDEX)
    stop = add(start, size)
    for extent, stride in zip(declaration.shape, declaration.strides, strict=True):
        reach = mul(sub(extent, 1), stride)
        if isinstance(stride, Const) and stride.value >= 0:
            stop = add(stop, reach)
        else:
            start, stop = add(start, min_(reach, 0)), add(stop, max_(reach, 0))
    return start, stop
