"""Take out of a tile of a recurrence the terms of a reduction that finished tiles give.

    for i, j in tile:                       for i, j in tile:
        for k in range(i, j):                   for k in range(a, b): p[i, j] = min(p[i, j], f(k))
            c[i, j] = min(c[i, j], f(k))    for i, j in tile:
                                      ->        (the terms from i to a)
                                                c[i, j] = min(c[i, j], p[i, j])
                                                (the terms from b to j)

The range from `a` to `b` is the same for every point of the tile, so the first nest is a
contraction. The terms keep their order, and it is enough that the operator is associative.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.integers.boxes import Span, box_of, tidy
from tilery.analysis.reductions import identity
from tilery.ir.build import block, lt, max_, min_, sub, when
from tilery.ir.expressions import Binary, Buffer, Load
from tilery.ir.statements import Allocate, For, Stmt, Store
from tilery.ir.visit import rewrite_statements
from tilery.remarks import Topic
from tilery.schedule.applier import apply_separately, transform
from tilery.schedule.directives import Schedule, SplitReduction
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.reductions import associative_update


@transform.register
def split_reduction(directive: SplitReduction, tile: Nest, rest: Schedule) -> Stmt:
    stmt = tile.scop.statements[directive.statement]
    reduction = associative_update(stmt)
    assert reduction
    rows, columns, depth = (loop.node for loop in stmt.loops)
    box, common = box_of([rows, columns]), Span(directive.start, directive.stop)
    type_ = reduction.term.type
    partial = Buffer("partial", type_, 2)
    element = Load(partial, tuple(tidy(sub(var, span.start)) for var, span in box.items()))

    def around(inner: Stmt) -> For:
        """Return the statement within the loops and branches around the reduction's loop."""
        (loop,) = tile.scop.assemble(
            [replace(stmt, body=(inner,), controls=stmt.controls[:-1], accesses=())]
        )
        assert isinstance(loop, For)
        return loop

    update = Store(
        partial, element.indices, Binary(reduction.op, element, reduction.term), loc=stmt.loc
    )
    terms = around(
        replace(depth, start=common.start, stop=common.stop, body=block(*stmt.body[:-1], update))
    )
    allocation = Allocate(
        partial, tuple(max_(span.length, 0) for span in box.values()), loc=depth.loc
    )

    def rule(node: Stmt) -> Stmt:
        if node is not depth:
            return node
        store = reduction.store
        combined = replace(
            store, value=Binary(reduction.op, Load(store.buffer, store.indices), element)
        )
        head = replace(depth, stop=min_(depth.stop, common.start))
        return block(
            head,
            when(lt(common.start, common.stop), combined),
            replace(depth, start=max_(common.start, common.stop)),
        )

    tile.remark(Topic.SPLITTING, "the terms that finished tiles give are combined first")
    start = around(Store(partial, element.indices, identity(reduction.op, type_)))
    others = rewrite_statements(tile.loop, rule)
    return apply_separately(rest, [allocation, start, terms, others], tile.context)
