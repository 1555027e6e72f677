"""Scalar expansion: a private buffer gets an element, or a row, for each iteration."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilery.analysis.integers.boxes import box_of, tidy
from tilery.ir.build import max_, sub
from tilery.ir.expressions import Buffer, Expr, Load
from tilery.ir.statements import Allocate, Block, For, Stmt, Store
from tilery.ir.visit import Node, rewrite
from tilery.polyhedral.scop import Private
from tilery.remarks import Topic
from tilery.schedule.site import Nest


@dataclass(frozen=True)
class Expansion:
    allocation: Allocate
    copy: tuple[Expr, ...]  # the subscripts that pick an iteration's own part


def expansion(
    nest: Nest, private: Private, loops: Sequence[For], innermost: bool = False
) -> Expansion:
    """With `innermost`, neighbouring iterations' elements lie side by side."""
    old, box = private.allocation, box_of(loops)
    buffer = Buffer(old.buffer.name, old.buffer.type, old.buffer.rank + len(loops))
    new = list(range(len(loops)))
    kept = [len(loops) + axis for axis in old.order or range(old.buffer.rank)]
    shape = (*(max_(span.length, 0) for span in box.values()), *old.shape)
    order = (*kept, *new) if innermost else (*new, *kept)
    nest.site.remark(
        Topic.SCALAR_EXPANSION,
        old.loc or nest.loop.loc,
        f"each iteration has its own '{buffer.name}'",
    )
    copy = tuple(tidy(sub(counter, span.start)) for counter, span in box.items())
    return Expansion(Allocate(buffer, shape, order, loc=old.loc), copy)


def expanded(
    body: Sequence[Stmt], expansions: dict[Buffer, Expansion], in_place: bool
) -> tuple[Stmt, ...]:
    """The new allocations take the old ones' places, or else are left to the caller."""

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
