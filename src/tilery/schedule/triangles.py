"""Count a slice that shrinks from its start in the array's own indices.

    for i in range(n):                           for i in range(n):
        allocate t[n - i]                            allocate t[n]
        for j in range(n - i):           ->          for j in range(i, n):
            t[j] = a[k, i] * a[k, i + j]                 t[j - i] = a[k, i] * a[k, j]

An operand of `a[:, i:]` then no longer moves with `i`, so the nest shows the same contraction as
one that is written in loops. It takes guarded code, whose affine arithmetic cannot overflow.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import box_of, greatest, tidy
from tilery.analysis.integers.linear import Linear
from tilery.analysis.strides import mentions, slope, walks_memory
from tilery.ir.build import max_
from tilery.ir.expressions import Binary, Const, Expr, Load, Op
from tilery.ir.statements import Allocate, For, LoopKind, Stmt, Store
from tilery.ir.visit import map_children, rewrite, substitute
from tilery.polyhedral.surroundings import Surroundings


def align_triangles(body: Sequence[Stmt], around: Surroundings) -> tuple[Stmt, ...]:
    def visit(node: Any, loops: tuple[For, ...]) -> Any:
        if not isinstance(node, Stmt):
            return node
        counters = [loop.var for loop in loops]

        def is_affine(*values: Expr) -> bool:
            return all(around.is_static(value, counters) for value in values)

        if isinstance(node, Allocate) and not node.zeroed and is_affine(*node.shape):
            return _with_fixed_length(node, loops)
        if isinstance(node, For) and node.step == 1 and is_affine(node.start, node.stop):
            node = _aligned(node, loops) if loops else node
            loops = (*loops, node)
        return map_children(node, lambda child: visit(child, loops))

    return tuple(visit(stmt, ()) for stmt in body)


def _aligned(loop: For, loops: Sequence[For]) -> For:
    """Return the loop shifted so that its stop is fixed, if that frees its subscripts too."""
    if loop.kind is not LoopKind.SERIAL or loop.start != Const(0):
        return loop
    stop = Linear.of(_unclamped(loop.stop))
    counters = [outer.var for outer in loops]
    shift = Linear({x: 1 for x in counters if stop.coefficient(x) == -1}, 0)
    found, local = effects(loop), effects(loops[0]).declares
    indices = [
        Linear.of(index)
        for buffer in found.uses
        if buffer not in local
        for subscripts in found.accesses(buffer)
        for index in subscripts
        if mentions(loop.var, index)
    ]
    terms = (loop.var, *shift.terms)
    is_shifted = all(index.coefficient(term) == 1 for index in indices for term in terms)
    if not (shift.terms and indices and is_shifted):
        return loop
    shift += Linear({}, min(index.constant for index in indices))
    body = substitute(loop.body, {loop.var.name: (Linear.of(loop.var) - shift).expr()})
    return replace(
        loop, start=shift.expr(), stop=(stop + shift).expr(), body=rewrite(body, _with_tidy_indices)
    )


def _unclamped(length: Expr) -> Expr:
    match length:
        case Binary(Op.MAX, value, Const(0)):
            return value
    return length


def _with_tidy_indices(node: Any) -> Any:
    if isinstance(node, Load | Store):
        return replace(node, indices=tuple(map(tidy, node.indices)))
    return node


def _with_fixed_length(array: Allocate, loops: Sequence[For]) -> Allocate:
    """Return a vector as long as the longest row of its triangle, so that it can be expanded.

    Any other array stays as it is, since one for a block of rows must not grow to hold them all.
    """
    if len(array.shape) != 1:
        return array
    (length,) = array.shape
    moving = [loop for loop in loops if mentions(loop.var, length)]
    if len(moving) != 1 or slope(_unclamped(length), moving[0].var) not in (1, -1):
        return array
    if not walks_memory(moving[0]):  # Otherwise no array need be as long as the loop.
        return array
    return replace(array, shape=(max_(greatest(length, box_of(loops)), 0),))
