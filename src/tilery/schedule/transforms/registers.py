"""Scalar replacement: an element that stays the same throughout a nest is kept in a cell."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tilery.analysis.effects import effects
from tilery.ir.build import all_of, block, const, in_range, when
from tilery.ir.expressions import Buffer, Expr, Load
from tilery.ir.statements import Allocate, Block, For, LoopKind, Stmt, Store
from tilery.ir.visit import N, Node, map_children, rewrite
from tilery.polyhedral.scop import Access, Statement
from tilery.remarks import Topic
from tilery.schedule.site import Nest, Site

Element = tuple[Buffer, tuple[Expr, ...]]
_Use = tuple[Statement, Access]
_MAX_CELLS = 24


@dataclass(frozen=True)
class Held:
    before: list[Stmt]
    nest: Nest
    after: list[Stmt]

    def around(self, loop: Stmt) -> Stmt:
        return block(*self.before, loop, *self.after) if self.before else loop


def hold_in_cells(nest: Nest, reordered: bool = False) -> Held:
    """Unless the order is lost anyway, a nest that can fail keeps writing to memory."""
    if nest.site.options.debug:  # the debugger reads memory
        return Held([], nest, [])
    may_fail = effects(nest.loop).checks
    before: list[Stmt] = []
    after: list[Stmt] = []
    cells: dict[Element, Buffer] = {}
    for (buffer, subscripts), uses in list(_unshared_elements(nest).items())[:_MAX_CELLS]:
        writers = [stmt for stmt, access in uses if access.write]
        if writers and may_fail and not reordered:
            continue
        if nest.site.vouched and any(access.write and not access.certain for _, access in uses):
            continue  # writing the old value back could undo another thread's store
        cells[buffer, subscripts] = cell = Buffer(buffer.name, buffer.type)
        exists: list[Expr] = []
        if may_fail or not all(access.certain for _, access in uses):
            shape = nest.layout.declarations[buffer].shape
            exists = [in_range(*pair) for pair in zip(subscripts, shape, strict=True)]
        read = all_of([nest.dependences.reached(stmt for stmt, _ in uses), *exists])
        before += Allocate(cell), Store(cell, (), const(0, cell.type))
        before.append(when(read, Store(cell, (), Load(buffer, subscripts), loc=nest.loop.loc)))
        if writers:
            written = all_of([nest.dependences.reached(writers), *exists])
            after.append(when(written, Store(buffer, subscripts, Load(cell), loc=nest.loop.loc)))
    if not cells:
        return Held([], nest, [])
    names = ", ".join(dict.fromkeys(f"'{cell.name}'" for cell in cells.values()))
    nest.remark(Topic.SCALAR_REPLACEMENT, f"elements of {names} stay in registers")
    return Held(before, Nest(into_cells(nest.loop, cells), nest.site.after(before)), after)


def hold_within(node: Stmt, site: Site) -> Stmt:
    """Scalar replacement for each loop in the body of a vector loop."""
    if isinstance(node, For):
        static = site.around.is_static(node.start) and site.around.is_static(node.stop)
        if static and node.step == 1 and node.kind is LoopKind.SERIAL and not effects(node).jumps:
            held = hold_in_cells(Nest(node, site), reordered=True)
            inner = held.nest.site.inside(node)
            return held.around(_map_statements(held.nest.loop, inner))
    return _map_statements(node, site.after(node.body) if isinstance(node, Block) else site)


def _map_statements(node: Stmt, site: Site) -> Stmt:
    return map_children(node, lambda c: hold_within(c, site) if isinstance(c, Stmt) else c)


def into_cells(node: N, cells: dict[Element, Buffer]) -> N:
    def rule(node: Node) -> Node:
        if isinstance(node, Load | Store) and (cell := cells.get((node.buffer, node.indices))):
            return replace(node, buffer=cell, indices=())
        return node

    return rewrite(node, rule)


def _unshared_elements(nest: Nest) -> dict[Element, list[_Use]]:
    """Those that no access with other subscripts disturbs or observes."""
    uses = [(stmt, access) for stmt in nest.scop.statements for access in stmt.accesses]
    elements: dict[Element, list[_Use]] = {}
    for stmt, access in uses:
        invariant = all(map(nest.site.around.is_static, access.subscripts))
        if access.subscripts and invariant and not access.private:
            elements.setdefault((access.buffer, access.subscripts), []).append((stmt, access))
    return {
        element: own
        for element, own in elements.items()
        if not any(
            nest.dependences.may_meet(use, other)
            for other in uses
            if other[1].buffer is element[0] and other[1].subscripts != element[1]
            if other[1].write or any(access.write for _, access in own)
            for use in own
        )
    }
