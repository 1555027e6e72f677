"""Finds how an access moves through memory as a loop counts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce

from tilery.analysis.aliasing import Declarations
from tilery.analysis.effects import effects
from tilery.analysis.integers.linear import Linear
from tilery.ir.build import mul
from tilery.ir.expressions import Binary, Broadcast, Buffer, Const, Expr, Load, Op, Ramp, Unary, Var
from tilery.ir.statements import Allocate, Bind, For, Let, Stmt, Store
from tilery.ir.visit import children, free_vars, walk


def mentions(counter: Var, *exprs: Expr) -> bool:
    return any(counter.name in _names_in(expr) for expr in exprs)


@lru_cache(4096)  # The scheduler asks about the same subscripts again and again.
def _names_in(expr: Expr) -> frozenset[str]:
    return frozenset(free_vars(expr))


@lru_cache(4096)
def slope(subscript: Expr, counter: Var) -> int | None:
    """Return the counter's coefficient, or None if the subscript is not linear in it."""
    terms = Linear.of(subscript).terms
    if any(term != counter and mentions(counter, term) for term in terms):
        return None
    return terms.get(counter, 0)


def byte_strides(declaration: Allocate | Bind) -> tuple[Expr, ...]:
    if isinstance(declaration, Bind):
        return declaration.strides
    strides: dict[int, Expr] = {}
    stride: Expr = Const(declaration.buffer.type.size)
    for axis in reversed(declaration.order or range(declaration.buffer.rank)):
        strides[axis], stride = stride, mul(stride, declaration.shape[axis])
    return tuple(strides[axis] for axis in sorted(strides))


@dataclass(frozen=True)
class Layout:
    declarations: Declarations

    def strides(self, buffer: Buffer) -> list[int | None]:
        """Return the strides in elements, with None for those that are not constants."""
        declaration = self.declarations.get(buffer)
        if declaration is None:
            return [None] * (buffer.rank - 1) + [1]
        if isinstance(declaration, Bind):
            size = buffer.type.size
            return [
                int(s.value) // size if isinstance(s, Const) else None for s in declaration.strides
            ]
        order = list(declaration.order or range(buffer.rank))
        strides: list[int | None] = []
        for axis in range(buffer.rank):
            inner = [declaration.shape[other] for other in order[order.index(axis) + 1 :]]
            known = [int(extent.value) for extent in inner if isinstance(extent, Const)]
            strides.append(math.prod(known) if len(known) == len(inner) else None)
        return strides

    def step(self, buffer: Buffer, subscripts: Sequence[Expr], counter: Var) -> int | None:
        """Return how many elements the access moves for each count, if that is known."""
        total = 0
        for subscript, stride in zip(subscripts, self.strides(buffer), strict=False):
            if (factor := slope(subscript, counter)) != 0:
                if factor is None or stride is None:
                    return None
                total += factor * stride
        return total

    def fine_axis(self, buffer: Buffer, subscripts: Sequence[Expr]) -> int:
        """Return the axis with the shortest stride, of those whose subscript is not a constant."""
        strides = self.strides(buffer)
        moving = [axis for axis, index in enumerate(subscripts) if not isinstance(index, Const)]
        return min(moving, key=lambda axis: (abs(strides[axis] or math.inf), -axis), default=-1)

    def jumps(self, buffer: Buffer, subscripts: Sequence[Expr], counter: Var) -> bool:
        """Return whether each count is likely to take the access to another cache line."""
        fine = self.fine_axis(buffer, subscripts)
        step = self.step(buffer, subscripts, counter)
        coarse = (index for axis, index in enumerate(subscripts) if axis != fine)
        return (step is None or abs(step) > 8) and mentions(counter, *coarse)

    def level(self, buffer: Buffer, subscripts: Sequence[Expr], counter: Var) -> int:
        """Return how many axes are likely to lie inside the outermost one that the counter moves
        along.
        """
        fine = self.fine_axis(buffer, subscripts)
        moved = (axis for axis, index in enumerate(subscripts) if mentions(counter, index))
        return max((abs(axis - fine) for axis in moved), default=0)

    def slice_bytes(self, buffer: Buffer, axis: int) -> Expr:
        """Return the size of what one subscript on the axis selects."""
        others = [n for other, n in enumerate(self.declarations[buffer].shape) if other != axis]
        return reduce(mul, [Const(buffer.type.size), *others])


def may_grow(buffer: Buffer, loop: Stmt) -> bool:
    """Return whether the buffer may be longer in each iteration, as a list's items may."""
    inside = effects(loop)
    return inside.allocates and isinstance(inside.declares.get(buffer), Bind)


def walks_memory(loop: For) -> bool:
    """Return whether a subscript moves with the counter, which bounds the loop's length."""
    moving, walked = {loop.var.name}, []

    def moves(node: object) -> bool:
        match node:
            case Var(name):
                return name in moving
            case Binary(Op.ADD | Op.SUB | Op.MUL | Op.WRAP) | Ramp() | Broadcast() | Unary():
                return any(map(moves, children(node)))
        return False

    for node in walk(loop.body):
        if isinstance(node, Let) and moves(node.value):
            moving.add(node.var.name)
        elif isinstance(node, Load | Store) and any(map(moves, node.indices)):
            walked.append(node.buffer)
    return not all(may_grow(buffer, loop) for buffer in walked)
