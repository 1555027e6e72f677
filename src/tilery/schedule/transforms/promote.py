"""Scalar replacement: keep in a cell an element that stays the same throughout a nest.

    for k in range(n):                 if 0 < n: c[] = y[i]
        y[i] += a[i, k]        ->      for k in range(n):
                                           c[] += a[i, k]
                                       if 0 < n: y[i] = c[]

LLVM puts the cells in registers.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace

from tilery.analysis.effects import effects
from tilery.ir.build import all_of, block, const, in_range, when
from tilery.ir.expressions import Buffer, Expr, Load
from tilery.ir.statements import Allocate, Block, For, Let, LoopKind, Stmt, Store
from tilery.ir.visit import N, Node, map_children, rewrite
from tilery.polyhedral.scop import Access, Element, Statement
from tilery.remarks import Topic
from tilery.schedule.applier import rewrite_nest
from tilery.schedule.directives import Promote
from tilery.schedule.nest import Duty, Nest, NestContext, Rewritten
from tilery.schedule.rewrites import differs, rewritten_buffers

_Use = tuple[Statement, Access]


@rewrite_nest.register
def promote(directive: Promote, nest: Nest) -> Rewritten:
    result = promoted(nest, directive.for_lanes)
    if not directive.for_lanes:
        return result
    loop, context = result.nest.loop, result.nest.context
    body = promoted_within(loop.body, context.inside(loop))
    assert isinstance(body, Block)
    return (
        result
        if body is loop.body
        else replace(result, nest=Nest(replace(loop, body=body), context))
    )


def promoted(
    nest: Nest, reordered: bool, wanted: Callable[[Element], bool] = lambda element: True
) -> Rewritten:
    """Return the nest with cells for elements.

    A nest keeps writing to memory where a failure or Ctrl-C would show that it has not, unless it
    is `reordered`: the applier has then seen to those.
    """
    if nest.context.options.debug:  # The debugger reads memory.
        return Rewritten(nest)
    may_fail = effects(nest.loop).checks
    before: list[Stmt] = []
    after: list[Stmt] = []
    cells: dict[Element, Buffer] = {}
    candidates = [item for item in _unshared_elements(nest).items() if wanted(item[0])]
    elements = dict(candidates[: nest.policy.max_promoted])
    watched = [] if reordered else _watched(nest, elements)
    rewritten, is_visible = rewritten_buffers(nest.loop), nest.context.failures.is_visible
    for (buffer, subscripts), uses in elements.items():
        writers = [stmt for stmt, access in uses if access.write]
        if writers and buffer in watched:
            continue
        if nest.context.assume_independent and any(
            access.write and not access.certain for _, access in uses
        ):
            continue  # Another iteration may store to it meanwhile.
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
            is_sure = any(access.write and access.certain for _, access in uses)
            if (not is_sure or buffer in rewritten) and is_visible(
                buffer, nest.layout.declarations
            ):
                # Writing the old value back could undo another thread's store.
                first = nest.context.names.fresh("first", cell.type)
                before.append(Let(first, Load(cell)))
                written = all_of([written, differs(Load(cell), first)])
            after.append(when(written, Store(buffer, subscripts, Load(cell), loc=nest.loop.loc)))
    if not cells:
        return Rewritten(nest)
    names = ", ".join(dict.fromkeys(f"'{cell.name}'" for cell in cells.values()))
    nest.remark(Topic.SCALAR_REPLACEMENT, f"elements of {names} stay in registers")
    return Rewritten(Nest(into_cells(nest.loop, cells), nest.context.after(before)), before, after)


def _watched(nest: Nest, elements: Collection[Element]) -> list[Buffer]:
    """Return the buffers whose stores may not wait for the end of the nest.

    After Ctrl-C, a time loop's clock may not lag behind the arrays that its steps have written.
    """
    context, found = nest.context, effects(nest.loop)
    if not any(buffer in found.writes for buffer, _ in elements):
        return []
    if found.checks:
        return list(found.writes)
    visible = context.failures.visible_writes(nest.loop, context.around.declarations)
    may_be_time = Duty.STEPS in context.duties and (nest.scop.depth > 1 or not context.in_loop)
    stores = ((buffer, at) for buffer in visible for at in found.writes[buffer])
    return visible if may_be_time and any(x not in elements for x in stores) else []


def promoted_within(node: Stmt, context: NestContext) -> Stmt:
    """Return the body of a vector loop with scalar replacement done for each loop in it."""
    if not effects(node).has_loop:
        return node
    if isinstance(node, For):
        static = context.around.is_static(node.start) and context.around.is_static(node.stop)
        if static and node.step == 1 and node.kind is LoopKind.SERIAL and not effects(node).jumps:
            result = promoted(Nest(node, context), reordered=True)
            inner = result.nest.context.inside(node)
            loop = _map_statements(result.nest.loop, inner)
            return block(*result.before, loop, *result.after) if result.before else loop
    return _map_statements(node, context.after(node.body) if isinstance(node, Block) else context)


def _map_statements(node: Stmt, context: NestContext) -> Stmt:
    return map_children(node, lambda c: promoted_within(c, context) if isinstance(c, Stmt) else c)


def into_cells(node: N, cells: dict[Element, Buffer]) -> N:
    def rule(node: Node) -> Node:
        if isinstance(node, Load | Store) and (cell := cells.get((node.buffer, node.indices))):
            return replace(node, buffer=cell, indices=())
        return node

    return rewrite(node, rule)


def _unshared_elements(nest: Nest) -> dict[Element, list[_Use]]:
    """Return the fixed elements that no access with other subscripts disturbs or observes."""
    uses = [(stmt, access) for stmt in nest.scop.statements for access in stmt.accesses]
    elements: dict[Element, list[_Use]] = {}
    for stmt, access in uses:
        invariant = all(map(nest.context.around.is_static, access.subscripts))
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
