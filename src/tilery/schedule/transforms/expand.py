"""Scalar expansion: give a private buffer an element, or a row, for each iteration.

    for i in range(n):                allocate t[n]
        allocate t                    for i in range(n):
        t[] = x[i]            ->          t[i] = x[i]
        y[i] = t[]                        y[i] = t[i]

The statements that use the buffer may then run in separate loops.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilery.analysis.integers.boxes import box_of, tidy
from tilery.analysis.strides import mentions
from tilery.ir.build import max_, sub
from tilery.ir.expressions import Buffer, Expr, Load
from tilery.ir.statements import Allocate, Block, For, Stmt, Store
from tilery.ir.visit import Node, rewrite
from tilery.polyhedral.scop import Private, loops_of
from tilery.remarks import Topic
from tilery.schedule.applier import rewrite_nest
from tilery.schedule.directives import Expand
from tilery.schedule.nest import Nest, Rewritten


@dataclass(frozen=True)
class Expansion:
    allocation: Allocate
    copy: tuple[Expr, ...]  # These subscripts pick an iteration's own part.


@rewrite_nest.register
def expand(directive: Expand, nest: Nest) -> Rewritten:
    expansions = {}
    for private in nest.scop.privates:
        loops = [loop.node for loop in loops_of(private.controls)]
        outer, inner = loops[: directive.shared_loops], loops[directive.shared_loops :]
        if any(mentions(a.var, b.start, b.stop) for a in outer for b in inner):
            inner = loops  # The shape would depend on an outer counter.
        expansions[private.allocation.buffer] = expansion(nest, private, inner)
    if not expansions:
        return Rewritten(nest)
    allocations = [new.allocation for new in expansions.values()]
    (loop,) = expanded([nest.loop], expansions, in_place=False)
    assert isinstance(loop, For)
    return Rewritten(Nest(loop, nest.context.after(allocations)), allocations)


def expansion(
    nest: Nest, private: Private, loops: Sequence[For], innermost: bool = False
) -> Expansion:
    """Return a buffer that has a copy of the private one for each iteration of the loops.

    With `innermost`, neighbouring iterations' elements lie side by side.
    """
    old, box = private.allocation, box_of(loops)
    buffer = Buffer(old.buffer.name, old.buffer.type, old.buffer.rank + len(loops))
    new = list(range(len(loops)))
    kept = [len(loops) + axis for axis in old.order or range(old.buffer.rank)]
    shape = (*(max_(span.length, 0) for span in box.values()), *old.shape)
    order = (*kept, *new) if innermost else (*new, *kept)
    nest.context.remark(
        Topic.SCALAR_EXPANSION,
        old.loc or nest.loop.loc,
        f"each iteration has its own '{buffer.name}'",
    )
    copy = tuple(tidy(sub(counter, span.start)) for counter, span in box.items())
    return Expansion(Allocate(buffer, shape, order, loc=nest.loop.loc or old.loc), copy)


def expanded(
    body: Sequence[Stmt], expansions: dict[Buffer, Expansion], in_place: bool
) -> tuple[Stmt, ...]:
    """Return the code with expanded buffers. Unless `in_place`, the caller allocates those."""

    def rule(node: Node) -> Node:
        if isinstance(node, Load | Store) and (new := expansions.get(node.buffer)):
            return replace(node, buffer=new.allocation.buffer, indices=(*new.copy, *node.indices))
        if isinstance(node, Block):
            kept: list[Stmt] = []
            for stmt in node.body:
                new = expansions.get(stmt.buffer) if isinstance(stmt, Allocate) else None
                kept += [stmt] if new is None else [new.allocation] if in_place else []
            return replace(node, body=tuple(kept))
        return node

    return rewrite(Block(tuple(body)), rule).body
