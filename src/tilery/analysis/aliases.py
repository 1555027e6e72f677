"""Which buffers may share memory."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations

from tilery.analysis.effects import Effects
from tilery.analysis.overlap import apart, elements_apart
from tilery.ir.expressions import Buffer, Expr
from tilery.ir.statements import Allocate, Bind

Declarations = Mapping[Buffer, Allocate | Bind]


def alias_sets(found: Effects, declarations: Declarations) -> list[list[Buffer]]:
    """Groups of buffers, linked by pairs that may overlap and of which one is written."""
    groups: list[set[Buffer]] = []
    for a, b in _suspects(found, declarations):
        touched = [group for group in groups if a.buffer in group or b.buffer in group]
        groups = [group for group in groups if group not in touched]
        groups.append({a.buffer, b.buffer}.union(*touched))
    return [[buffer for buffer in declarations if buffer in group] for group in groups]


def no_overlap(found: Effects, declarations: Declarations) -> list[Expr]:
    """Tests that every element that is written has one name."""
    written = [declarations.get(buffer) for buffer in found.writes]
    return [
        *(elements_apart(view) for view in written if isinstance(view, Bind)),
        *(apart(a, b) for a, b in _suspects(found, declarations)),
    ]


def _suspects(found: Effects, declarations: Declarations) -> list[tuple[Allocate | Bind, Bind]]:
    """Fresh memory overlaps nothing that was declared before it, and a cell nothing at all."""
    uses = found.uses
    used = [
        declaration
        for buffer, declaration in declarations.items()
        if buffer in uses and (isinstance(declaration, Bind) or _may_be_viewed(declaration))
    ]
    return [
        (earlier, later)
        for earlier, later in combinations(used, 2)
        if isinstance(later, Bind)
        and (earlier.buffer in found.writes or later.buffer in found.writes)
    ]


def _may_be_viewed(allocation: Allocate) -> bool:
    return allocation.buffer.rank > 0 or allocation.dtype is not None
