"""Blocks that are still being written.

What a join needs is known only once all its paths have been translated, so code has to be added to
places that were passed long ago.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from tilery.frontend.core.flags import sink_flags
from tilery.ir.expressions import AddressOf, Buffer, Expr, Load, OwnerOf, Var
from tilery.ir.statements import Allocate, Bind, Block, For, Let, Stmt, Store
from tilery.ir.visit import children, walk


@dataclass(eq=False)
class Draft:
    parent: Draft | None = None
    # Otherwise its statements are spliced into the parent, and its declarations outlast it.
    is_block: bool = False
    items: list[Stmt | Draft | Compound] = field(default_factory=list)
    cells: list[Allocate] = field(default_factory=list)
    abandoned: bool = False

    def lineage(self) -> Iterator[Draft]:
        draft: Draft | None = self
        while draft:
            yield draft
            draft = draft.parent

    @property
    def is_kept(self) -> bool:
        return not any(draft.abandoned for draft in self.lineage())

    @property
    def block(self) -> Draft:
        return next(draft for draft in self.lineage() if draft.is_block)

    def common_ancestor(self, other: Draft) -> Draft:
        ancestors = set(self.lineage())
        return next(draft for draft in other.lineage() if draft in ancestors)

    def spliced(self) -> Iterator[Stmt | Compound]:
        stack: list[Stmt | Draft | Compound] = [self]
        while stack:
            item = stack.pop()
            if isinstance(item, Draft):
                stack += [*reversed(item.items), *reversed(item.cells)]
            else:
                yield item

    def statements(self) -> Iterator[Stmt]:
        """Yield its statements at any depth. A compound one is yielded without its bodies."""
        drafts = [self]
        while drafts:
            for item in drafts.pop().spliced():
                if isinstance(item, Compound):
                    drafts += item.bodies.values()
                    item = item.head
                yield item

    def straight_line(self) -> list[Stmt] | None:
        """Return its statements, if none of them has a body."""
        items = list(self.spliced())
        simple = [item for item in items if isinstance(item, Stmt)]
        return simple if len(simple) == len(items) else None


@dataclass(eq=False)
class Compound:
    """A statement whose blocks, by field name, are drafts."""

    head: Stmt
    bodies: dict[str, Draft]


def finish(draft: Draft) -> Block:
    """Return the block, less the lets and cells on which nothing depends, such as unread type
    flags.
    """
    unused = _unused(draft)
    cells: set[Buffer] = set()

    def is_defined(value: Expr) -> bool:
        return not (isinstance(value, Var) and value.name in unused)

    def block(draft: Draft) -> Block:
        body = []
        for item in draft.spliced():
            if isinstance(item, Compound):
                bodies: dict[str, Any] = {name: block(d) for name, d in item.bodies.items()}
                item = replace(item.head, **bodies)
            elif _defined(item) in unused:
                continue
            variables = tuple(pair for pair in item.variables if is_defined(pair[1]))
            same = len(variables) == len(item.variables)
            stmt = item if same else replace(item, variables=variables)
            if isinstance(stmt, Allocate) and stmt.dtype is None:
                cells.add(stmt.buffer)
            body += sink_flags(stmt, cells) if isinstance(stmt, For) else [stmt]
        return Block(tuple(body))

    return block(draft)


def _defined(stmt: Stmt) -> str | Buffer | None:
    if isinstance(stmt, Let):
        return stmt.var.name
    return stmt.buffer if isinstance(stmt, Store | Allocate | Bind) else None


def _unused(root: Draft) -> set[str | Buffer]:
    statements = list(root.statements())
    optional: set[str | Buffer] = set()
    for stmt in statements:
        if isinstance(stmt, Let):
            optional.add(stmt.var.name)
        elif isinstance(stmt, Allocate) and stmt.dtype is None and not stmt.shape:
            optional.add(stmt.buffer)

    pending: list[Stmt] = []
    definitions: dict[str | Buffer | None, list[Stmt]] = defaultdict(list)
    for stmt in statements:
        (definitions[_defined(stmt)] if _defined(stmt) in optional else pending).append(stmt)
    while pending:
        for node in walk(*children(pending.pop())):
            if isinstance(node, Var | Load | AddressOf | OwnerOf):
                used = node.name if isinstance(node, Var) else node.buffer
                optional.discard(used)
                pending += definitions.pop(used, ())
    return optional
