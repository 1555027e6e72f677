"""Takes the bulk out of a minimum, or the like, that each point of a recurrence's tile computes.

Most of the terms of such a reduction come from tiles that are finished. That part is the same
range for every point of the tile, and so is a contraction, which runs first.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import Span, box_of, greatest, least, tidy
from tilery.analysis.reductions import Reduction, as_reduction, identity
from tilery.analysis.strides import mentions
from tilery.ir.build import block, lt, max_, min_, sub, when
from tilery.ir.expressions import Binary, Buffer, Load, Op
from tilery.ir.statements import Allocate, For, Let, Stmt, Store
from tilery.ir.visit import rewrite_statements
from tilery.polyhedral.scop import Statement
from tilery.remarks import Topic
from tilery.schedule.site import Nest
from tilery.schedule.transforms.detach import detach
from tilery.schedule.transforms.distribute import each_optimised


def with_bulk_first(tile: Nest) -> Stmt | None:
    """The tile is two perfect loops with short ranges."""
    if tile.scop.depth != 3 or effects(tile.loop).checks or (free := detach(tile)) is None:
        return None
    for stmt in free.deepest:
        reduction = _reduction(stmt) if len(free.scop.inside(stmt.loops[2])) == 1 else None
        if reduction and (code := _split(free, stmt, reduction)):
            return code
    return None


def _reduction(stmt: Statement) -> Reduction | None:
    """The order of the terms is kept, so it is enough that the operator is associative."""
    *lets, store = stmt.body
    if not isinstance(store, Store) or not all(isinstance(let, Let) for let in lets):
        return None
    if mentions(stmt.counters[2], *store.indices) or stmt.controls[-1] is not stmt.loops[2]:
        return None
    match store.value:
        case Binary(Op.MIN | Op.MAX as op, own, term) if own == Load(store.buffer, store.indices):
            return Reduction(store, op, term)
    return None if store.value.type.is_float else as_reduction(store)


def _split(tile: Nest, stmt: Statement, reduction: Reduction) -> Stmt | None:
    rows, columns, depth = (loop.node for loop in stmt.loops)
    box = box_of([rows, columns])
    bulk = Span(greatest(depth.start, box), least(depth.stop, box))
    type_ = reduction.term.type
    partial = Buffer("bulk", type_, 2)
    element = Load(partial, tuple(tidy(sub(var, span.start)) for var, span in box.items()))

    def around(inner: Stmt) -> For:
        """The tile's loops and branches down to the reduction's loop."""
        (loop,) = tile.scop.assemble(
            [replace(stmt, body=(inner,), controls=stmt.controls[:-1], accesses=())]
        )
        assert isinstance(loop, For)
        return loop

    update = Store(
        partial, element.indices, Binary(reduction.op, element, reduction.term), loc=stmt.loc
    )
    terms = around(
        replace(depth, start=bulk.start, stop=bulk.stop, body=block(*stmt.body[:-1], update))
    )
    allocation = Allocate(partial, tuple(max_(span.length, 0) for span in box.values()))
    site = tile.site.after([allocation])
    if not _reads_only_the_past(Nest(terms, site), tile):
        return None

    def rule(node: Stmt) -> Stmt:
        if node is not depth:
            return node
        store = reduction.store
        combined = replace(
            store, value=Binary(reduction.op, Load(store.buffer, store.indices), element)
        )
        head = replace(depth, stop=min_(depth.stop, bulk.start))
        return block(
            head,
            when(lt(bulk.start, bulk.stop), combined),
            replace(depth, start=max_(bulk.start, bulk.stop)),
        )

    tile.remark(Topic.SPLITTING, "the terms that finished tiles give are combined first")
    start = around(Store(partial, element.indices, identity(reduction.op, type_)))
    rest = rewrite_statements(tile.loop, rule)
    return each_optimised([allocation, start, terms, rest], tile.site)


def _reads_only_the_past(terms: Nest, tile: Nest) -> bool:
    (early,) = terms.scop.statements
    private = {
        access.buffer for stmt in tile.scop.statements for access in stmt.accesses if access.private
    }
    written = [
        (stmt, access) for stmt in tile.scop.statements for access in stmt.accesses if access.write
    ]
    return not any(
        access.buffer in private
        or not all(access.affine)
        or tile.dependences.may_meet((early, access), write)
        for access in early.accesses
        for write in written
    )
