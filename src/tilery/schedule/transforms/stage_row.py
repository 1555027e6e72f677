"""Give lanes that each reread their own row a transposed copy, which loads as whole vectors.

    for i in range(a, b):                  for i in range(a, b):
        for j in range(n):                     for k in range(m): t[k, i - a] = x[i, k]
            for k in range(m):     ->      for i in range(a, b):
                f(x[i, k])                     for j in range(n):
                                                   for k in range(m): f(t[k, i - a])

Loads come from the copy, and stores go to both.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from tilery.analysis.integers.boxes import Span, box_of, greatest, least
from tilery.ir.build import add, all_of, block, in_range, max_, min_, sub, when
from tilery.ir.expressions import Buffer, Const, Load
from tilery.ir.statements import Allocate, For, Let, Stmt, Store
from tilery.ir.visit import Node, rewrite
from tilery.schedule.applier import rewrite_nest
from tilery.schedule.directives import StageRow
from tilery.schedule.nest import Nest, Rewritten
from tilery.schedule.patterns.rows import row_uses
from tilery.schedule.rewrites import differs


@rewrite_nest.register
def stage_row(directive: StageRow, nest: Nest) -> Rewritten:
    context, loop, row = nest.context, nest.loop, directive.row
    out: list[Stmt] = []
    shape = nest.layout.declarations[row.buffer].shape
    spans = dict.fromkeys(
        Span(least(index, box), add(greatest(index, box), 1))
        for stmt, access in row_uses(nest, row, own=True)
        for index, box in [(access.subscripts[row.axis], box_of(x.node for x in stmt.loops))]
    )
    # Unlike `hull`, this stays affine, as the subscripts of the copy must.
    touched = Span(reduce(min_, (x.start for x in spans)), reduce(max_, (x.stop for x in spans)))
    start = max_(touched.start, 0)
    length = context.let(out, "length", max_(sub(min_(touched.stop, shape[row.axis]), start), 0))
    copy, lane = Buffer(row.buffer.name, row.buffer.type, 2), sub(loop.var, loop.start)
    out.append(Allocate(copy, (length, sub(loop.stop, loop.start)), loc=loop.loc))

    position = context.names.fresh("position")
    element = (*row.others[: row.axis], add(start, position), *row.others[row.axis :])
    fill = For(
        position, Const(0), length, block(Store(copy, (position, lane), Load(row.buffer, element)))
    )
    pairs = enumerate(zip(element, shape, strict=True))
    exists = all_of(in_range(*pair) for axis, pair in pairs if axis != row.axis)
    out.append(replace(loop, body=block(when(exists, fill))))

    def rule(node: Node) -> Node:
        if not isinstance(node, Load | Store) or not row.holds(node.buffer, node.indices):
            return node
        indices = sub(node.indices[row.axis], start), lane
        if isinstance(node, Load):
            return Load(copy, indices, loc=node.loc)
        value = context.names.fresh("value", node.value.type)
        staged = Store(copy, indices, value, loc=node.loc)
        store: Stmt = replace(node, value=value, rewrites=False)
        if node.rewrites:
            store = when(differs(value, Load(copy, indices)), store)
        return block(Let(value, node.value, loc=node.loc), store, staged)

    return Rewritten(Nest(rewrite(loop, rule), context.after(out)), out)
