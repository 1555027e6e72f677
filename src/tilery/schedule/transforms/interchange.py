"""Changes the order of loops, so that the innermost walks along memory."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tilery.analysis.integers.boxes import constant_trips
from tilery.analysis.integers.linear import Linear
from tilery.analysis.strides import mentions
from tilery.ir.expressions import Const, Var
from tilery.ir.statements import Block, For, Stmt
from tilery.ir.visit import map_children
from tilery.polyhedral.generate import Piece, generate, source_time
from tilery.polyhedral.hyperplanes import Hyperplane, permutable_band
from tilery.polyhedral.scop import Branch, Control, Loop, Statement
from tilery.remarks import Topic
from tilery.schedule.site import Nest, Site
from tilery.schedule.transforms.detach import detach
from tilery.schedule.transforms.distribute import each_optimised
from tilery.schedule.transforms.expand import expanded, expansion

SHORT = 16  # a loop of at most this many iterations stays where it is
_MAX_SCHEDULED_STATEMENTS = 6


def is_short(loop: Loop) -> bool:
    return (trips := constant_trips(loop.node)) is not None and trips <= SHORT


def jumps(nest: Nest, statements: Iterable[Statement], counter: Var) -> int:
    """How badly the counter would do as the innermost; a scattered write counts double."""
    return sum(
        1 + access.write
        for stmt in statements
        for access in stmt.accesses
        if nest.layout.jumps(access.buffer, access.subscripts, counter)
    )


def memory_order(nest: Nest) -> list[Loop] | None:
    """A better order for a perfect nest of parallel loops, if there is one."""
    loops = nest.perfect_loops
    if len(loops) < max(nest.scop.depth, 2) or is_short(loops[-1]):
        return None

    def outwardness(loop: Loop) -> tuple[int, int]:
        accesses = (access for stmt in nest.deepest for access in stmt.accesses)
        levels = (nest.layout.level(a.buffer, a.subscripts, loop.var) for a in accesses)
        return jumps(nest, nest.deepest, loop.var), sum(levels)

    order = sorted(loops, key=outwardness, reverse=True)
    if outwardness(order[-1])[0] == outwardness(loops[-1])[0] or is_short(order[-1]):
        return None
    return order if nest.parallel_band == loops else None


def in_memory_order(stmt: Stmt, site: Site) -> Stmt:
    """Reorder the stages of a time loop or a pipeline, so that their outer loops run over rows."""
    if not isinstance(stmt, For) or not (nest := Nest(stmt, site)).scop.loops:
        return stmt
    if (order := memory_order(nest)) and _is_rectangular(order):
        return permuted(nest, order)[0]
    inner = site.inside(stmt).after(stmt.body.body)
    stages = map_children(stmt.body, lambda stage: in_memory_order(stage, inner))
    return stmt if stages is stmt.body else replace(stmt, body=stages)


def _is_rectangular(loops: Sequence[Loop]) -> bool:
    return not any(mentions(a.var, b.node.start, b.node.stop) for a in loops for b in loops)


def permuted(nest: Nest, order: Sequence[Loop]) -> list[Stmt]:
    """The nest with its outer perfect loops in another order, which the caller knows is legal."""
    nest.remark(Topic.INTERCHANGE, f"loops run in the order {', '.join(x.name for x in order)}")
    body = nest.perfect_loops[len(order) - 1].node.body
    if _is_rectangular(order):
        for loop in reversed(order):
            body = Block((replace(loop.node, body=body),))
        return list(body.body)
    # isl works out the new bounds, around a statement that stands for the whole body.
    whole = Statement(0, body.body, tuple(nest.perfect_loops[: len(order)]), ())
    return generate(nest.dependences, [Piece(whole, tuple(x.var for x in order))], nest.site.names)


def streams_across(nest: Nest) -> bool:
    """Whether inner loops run down the columns of an array whose rows the outer loop follows."""
    layout, root = nest.layout, nest.scop.root
    if is_short(root):
        return False
    for stmt in nest.deepest:
        for access in stmt.accesses:
            buffer, subscripts = access.buffer, access.subscripts
            if not mentions(root.var, *subscripts) or layout.jumps(buffer, subscripts, root.var):
                continue
            inner = stmt.loops[-1]
            window = any(
                mentions(inner.var, s) and not nest.site.counters.isdisjoint(Linear.of(s).terms)
                for s in subscripts
            )
            if layout.jumps(buffer, subscripts, inner.var) and not is_short(inner) and not window:
                return jumps(nest, [stmt], root.var) < jumps(nest, [stmt], inner.var)
    return False


def can_sink(nest: Nest) -> bool:
    shapes = (private.allocation.shape for private in nest.scop.privates)
    sizes = (
        math.prod(n.value if isinstance(n, Const) else math.inf for n in shape) for shape in shapes
    )
    small = all(size <= SHORT for size in sizes)  # each is repeated for a whole strip
    return small and all(_sunk(stmt.controls) is not None for stmt in nest.scop.statements)


def sunk(nest: Nest) -> tuple[Stmt, ...]:
    """A detached nest with its outer loop, which is parallel, inside all the others."""
    scop = nest.scop
    statements = [replace(stmt, controls=_sunk(stmt.controls) or ()) for stmt in scop.statements]
    # A private that moves outside the loop needs a copy for each of its iterations.
    expansions, placed = {}, {}
    for private in scop.privates:
        controls = _sunk(private.controls) or ()
        outside = controls[: controls.index(scop.root)]
        placed[private] = replace(private, controls=outside)
        expansions[private.allocation.buffer] = expansion(
            nest, private, [nest.loop], innermost=True
        )
    statements = [
        replace(
            s,
            accesses=tuple(
                replace(a, private=placed.get(a.private)) for a in s.accesses if a.private
            ),
        )
        for s in statements
    ]
    nest.remark(Topic.INTERCHANGE, f"the loop over {nest.scop.root.name} runs innermost, in strips")
    body = replace(scop, privates=tuple(placed.values())).assemble(statements)
    return expanded(body, expansions, in_place=True)


def _sunk(controls: Sequence[Control]) -> tuple[Control, ...] | None:
    """The outer loop after the last of the others, if their bounds allow."""
    root, *others = controls
    assert isinstance(root, Loop)
    depth = len(others)
    while depth and isinstance(others[depth - 1], Branch):
        depth -= 1
    outside, inside = others[:depth], others[depth:]
    if any(mentions(root.var, *control.conditions) for control in outside):
        return None
    return (*outside, root, *inside)


def reschedule(nest: Nest) -> Stmt | None:
    """Find a parallel loop to put outermost, or a better one to put innermost."""
    if nest.scop.depth < 2 or not _could_gain(nest):
        return None
    free = detach(nest)
    if free is None or free.scop.privates or not (band := scheduled_band(free)):
        return None
    main = free.deepest[0]
    loops = [plane.loop_of(main) for plane in band]
    plain = [(plane, loop) for plane, loop in zip(band, loops, strict=True) if loop]
    order = [plane for plane, loop in plain if plane.parallel and not is_short(loop)][:1]
    if not order and len(plain) == len(main.loops):
        ranked = sorted(plain, key=lambda pair: -jumps(free, free.deepest, pair[1].var))
        if jumps(free, free.deepest, ranked[-1][1].var) < jumps(
            free, free.deepest, main.counters[-1]
        ):
            order = [plane for plane, _ in ranked]
    if not order:
        return None
    pieces = [
        Piece(stmt, (*(plane.values[stmt] for plane in order), *source_time(free.scop, stmt)))
        for stmt in free.scop.statements
    ]
    names = ", ".join(loop.name for plane in order if (loop := plane.loop_of(main)))
    nest.remark(Topic.INTERCHANGE, f"the outermost loops are now {names}")
    return each_optimised(
        generate(free.dependences, pieces, nest.site.names), nest.site.without(reschedule)
    )


def _could_gain(nest: Nest) -> bool:
    """A quick look, which spares most nests the scheduler."""
    main = nest.deepest[0]
    inner = [loop for loop in main.loops[1:] if not is_short(loop)]
    if jumps(nest, [main], main.counters[-1]) > min(jumps(nest, [main], c) for c in main.counters):
        return True
    own = [
        found
        for found in nest.dependences.carried_by(nest.scop.root)
        if found.source is found.target is main
    ]
    return any(
        nest.is_parallel(loop)
        and all(nest.dependences.distances(found, loop.var).reach == 0 for found in own)
        for loop in inner
    )


def scheduled_band(nest: Nest, max_skew: int = 0) -> list[Hyperplane]:
    if len(nest.scop.statements) > _MAX_SCHEDULED_STATEMENTS:
        return []
    return permutable_band(nest.dependences, nest.deepest[0], max_skew)
