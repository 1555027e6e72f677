"""Reductions that have no order: each invocation gathers a share, and a tree joins the shares."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import box_of
from tilery.analysis.reductions import as_reduction, identity
from tilery.ir.build import (
    add,
    all_of,
    and_,
    block,
    ceildiv,
    eq,
    in_range,
    lt,
    max_,
    min_,
    mul,
    shl,
    shr,
    sub,
    when,
)
from tilery.ir.expressions import Binary, Buffer, Const, Expr, Load
from tilery.ir.grids import LOCAL, Barrier, Fallible, Grid, Shared
from tilery.ir.statements import Allocate, For, If, Label, Let, Stmt, Store
from tilery.ir.visit import bound_names, flattened, free_vars, statements, walk
from tilery.polyhedral.scop import Loop
from tilery.remarks import Topic
from tilery.schedule.gpu.cover import (
    GROUP_BITS,
    GROUP_SIZE,
    along_memory,
    bits_for,
    low_bits,
    volume,
)
from tilery.schedule.gpu.obstacles import obstacle
from tilery.schedule.gpu.spread import cover_of, mapping, within
from tilery.schedule.nest import Nest, NestContext
from tilery.schedule.patterns.locality import is_short, jumps
from tilery.schedule.transforms.promote import into_cells

_MAX_GROUPS = 1024
_MAX_SUMS = 12  # each takes a kibibyte of shared memory, of the 16 that every device has
_BUSY_BITS = 16  # about so many invocations keep a large GPU busy


@dataclass(frozen=True)
class Sum:
    """An element that a loop only accumulates into."""

    element: Load
    update: Binary
    share: Buffer  # an invocation's own

    def joined(self, a: Expr, b: Expr) -> Expr:
        return replace(self.update, a=a, b=b)

    def started(self) -> list[Stmt]:
        nothing = identity(self.update.op, self.share.type)
        return [Allocate(self.share), Store(self.share, (), nothing)]

    def finished(self, context: NestContext) -> Stmt:
        """The element need not exist if the loop never reached it."""
        buffer, indices = self.element.buffer, self.element.indices
        shape = context.around.declarations[buffer].shape if indices else ()
        total = Store(buffer, indices, self.joined(self.element, Load(self.share)))
        return when(all_of(map(in_range, indices, shape)), total)


def reduce_whole(nest: Nest) -> Stmt | None:
    """One dispatch leaves a result for each workgroup, and a second joins those."""
    context, loc = nest.context, nest.loop.loc
    sums = _sums(nest.loop)
    targets = {x.element.buffer for x in sums}
    loops: list[Loop] = []
    for loop in nest.perfect_loops:
        if any(found.buffer not in targets for found in nest.dependences.carried_by(loop)):
            break
        loops.append(loop)
    if not sums or not loops or obstacle(nest.loop):
        return None
    cover = cover_of(nest, loops)
    cover.limit(Const(3 if context.options.tuning.small_tiles else _MAX_GROUPS))
    count = context.let(cover.before, "groups", cover.group_count)
    partials = [Buffer(x.share.name, x.share.type, 1) for x in sums]
    start = [stmt for x in sums for stmt in x.started()]

    def grid(groups: tuple[Expr, ...], gather: Stmt, *finish: Stmt) -> Grid:
        first = If(eq(LOCAL, 0), block(*finish))
        body = block(*start, gather, *_tree(sums, LOCAL, Const(GROUP_SIZE)), first)
        return Grid(groups, GROUP_SIZE, body, loc=loc)

    pairs = list(zip(sums, partials, strict=True))
    own = Fallible(Label("share"), block(cover.each_point(_into_shares(loops[-1].node.body, sums))))
    kept = (Store(part, (cover.group_number,), Load(x.share)) for x, part in pairs)
    number = context.names.fresh("group")
    joins = (
        Store(x.share, (), x.joined(Load(x.share), Load(part, (number,)))) for x, part in pairs
    )
    joining = _in_lanes(
        context, For(number, Const(0), count, block(*joins)), LOCAL, Const(GROUP_SIZE)
    )
    nest.remark(Topic.DEVICE, f"an invocation for each {mapping(nest, loops)}")
    nest.remark(
        Topic.TREE_REDUCTION, "each workgroup joins its shares, and a last one joins theirs"
    )
    return block(
        *cover.before,
        *(Allocate(part, (count,), loc=loc) for part in partials),
        grid(cover.groups, own, *kept),
        grid((min_(count, 1), Const(1), Const(1)), joining, *(x.finished(context) for x in sums)),
    )


def reduce_rows(nest: Nest) -> Stmt | None:
    """Several invocations share the reduction inside each independent iteration."""
    if not (band := nest.parallel_band) or obstacle(nest.loop):
        return None
    context, body = within(nest, band), flattened(band[-1].node.body)
    loops = [loop for loop in nest.scop.loops if any(loop.node is stmt for stmt in body)]
    if len(loops) != 1 or is_short(nest, loop := loops[0]) or not (sums := _sums(loop.node)):
        return None
    position = body.index(loop.node)
    before, after, inside = body[:position], body[position + 1 :], effects(loop.node)
    if (lets := _lets_for(loop.node, before, sums)) is None or inside.checks:
        return None
    if set(inside.writes) - set(inside.declares) != {x.element.buffer for x in sums}:
        return None
    out: list[Stmt] = []
    box = box_of(x.node for x in (*band, loop))
    bits = min_(bits_for(box[loop.var].length), GROUP_BITS)
    if jumps(nest, nest.deepest, along_memory(nest, band).var) < jumps(
        nest, nest.deepest, loop.var
    ):
        points = volume([x.var for x in band], box)  # these run along memory, if there are enough
        bits = min_(
            bits,
            max_(
                sub((5 if context.options.tuning.small_tiles else _BUSY_BITS), bits_for(points)), 0
            ),
        )
    bits = context.let(out, "bits", bits)
    cover = cover_of(nest, band, sub(GROUP_BITS, bits))
    lane, lanes, point = low_bits(LOCAL, bits), shl(1, bits), shr(LOCAL, bits)
    gather = _in_lanes(context, _into_shares(loop.node, sums), lane, lanes)
    finish = (x.finished(context.after(before)) for x in sums)
    code = block(
        *cover.counters(local=point),
        *(stmt for x in sums for stmt in x.started()),
        If(cover.inside(point), block(*lets, gather)),
        *_tree(sums, lane, lanes),
        If(and_(cover.inside(point), eq(lane, 0)), block(*before, *finish, *after)),
    )
    nest.remark(Topic.DEVICE, f"up to {GROUP_SIZE} invocations for each {mapping(nest, band)}")
    context.remark(
        Topic.TREE_REDUCTION, loop.node.loc, "its invocations join their shares in a tree"
    )
    return block(*out, *cover.before, Grid(cover.groups, GROUP_SIZE, code, loc=nest.loop.loc))


def _sums(loop: For) -> list[Sum]:
    inner, private = bound_names(loop), effects(loop).declares
    stores: dict[Buffer, list[Store]] = {}
    for stmt in statements(loop):
        if isinstance(stmt, Store) and stmt.buffer not in private:
            stores.setdefault(stmt.buffer, []).append(stmt)
    reads = Counter(node.buffer for node in walk(loop) if isinstance(node, Load))
    sums = {}
    for buffer, updates in stores.items():
        ops = {found and found.op for found in map(as_reduction, updates)}
        indices = [index for update in updates for index in update.indices]
        is_fixed = inner.isdisjoint(free_vars(*indices)) and not effects(*indices).reads
        if len(ops) == 1 and None not in ops and reads[buffer] == len(updates) and is_fixed:
            for update in updates:
                assert isinstance(update.value, Binary)
                element = Load(buffer, update.indices)
                sums[element] = Sum(element, update.value, Buffer(buffer.name, buffer.type))
    return list(sums.values()) if len(sums) <= _MAX_SUMS else []


def _into_shares(code: Stmt, sums: Sequence[Sum]) -> Stmt:
    return into_cells(code, {(x.element.buffer, x.element.indices): x.share for x in sums})


def _lets_for(loop: For, before: Sequence[Stmt], sums: Sequence[Sum]) -> list[Stmt] | None:
    """What lets the loop run ahead of the statements before it, or None if it needs them all."""
    lets: list[Stmt] = []
    for stmt in reversed(before):
        if isinstance(stmt, Let) and stmt.var.name in free_vars(block(*lets, loop)):
            lets.insert(0, stmt)
    earlier = effects(*before)
    read = effects(*lets, _into_shares(loop, sums)).reads
    is_free = not earlier.checks and read.keys().isdisjoint({**earlier.writes, **earlier.declares})
    return lets if is_free else None


def _in_lanes(context: NestContext, loop: Stmt, lane: Expr, lanes: Expr) -> Stmt:
    """The iterations that fall to one of so many invocations."""
    assert isinstance(loop, For)
    turn, first = context.names.fresh("turn"), add(loop.start, lane)
    body = block(Let(loop.var, add(first, mul(turn, lanes))), *loop.body.body)
    return For(turn, Const(0), ceildiv(sub(loop.stop, first), lanes), body, loc=loop.loc)


def _tree(sums: Sequence[Sum], lane: Expr, lanes: Expr) -> list[Stmt]:
    """Leaves the total of each run of so many invocations in the first one's share."""
    tables = [(x, Buffer("shares", x.share.type, 1)) for x in sums]
    code: list[Stmt] = [Shared(table, (Const(GROUP_SIZE),)) for _, table in tables]
    code += (Store(table, (LOCAL,), Load(x.share)) for x, table in tables)
    for distance in (1 << level for level in reversed(range(GROUP_BITS))):
        joins: list[Stmt] = []
        for x, table in tables:
            other = Load(table, (add(LOCAL, distance),))
            joins.append(Store(x.share, (), x.joined(Load(x.share), other)))
            joins.append(Store(table, (LOCAL,), Load(x.share)))
        code += Barrier(), If(and_(lt(lane, distance), lt(distance, lanes)), block(*joins))
    return code
