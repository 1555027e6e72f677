"""Says what a loop's body may hold, if each iteration is to become a lane."""

from __future__ import annotations

import math

from tilery.analysis.effects import effects
from tilery.analysis.reductions import as_reduction
from tilery.ir.expressions import AddressOf, Binary, Buffer, Const, Expr, Load, OwnerOf
from tilery.ir.statements import (
    Allocate,
    Bind,
    Block,
    Call,
    For,
    HostCall,
    LoopKind,
    Return,
    Store,
)
from tilery.ir.visit import Node, statements, walk

MAX_PRIVATE_ELEMENTS = 64  # This limits an array of which each lane has its own copy.


def obstacle(loop: For) -> str | None:
    """Return why the body cannot be turned into lanes.

    Whether iterations are independent is not asked.
    """
    if loop.step != 1:
        return "its step is not 1"
    if reason := next(filter(None, map(_obstacle_in, walk(loop.body))), None):
        return reason
    found = effects(loop.body)
    if found.exits:
        return "it may be left early"
    accumulated = accumulators(loop.body)
    for buffer in found.writes:
        if buffer.rank == 0 and buffer not in found.declares and buffer not in accumulated:
            return f"it sets '{buffer.name}', which outlives an iteration"
    return None


def _obstacle_in(node: Node) -> str | None:
    match node:
        case Call(foreign=True, callee=callee) if callee.draws:
            return "it draws random numbers"
        case Call():
            return "it calls a function that is not inlined"
        case HostCall():
            return "it calls back into Python"
        case Return():
            return "it returns from the function"
        case Bind(buffer):
            return f"it makes '{buffer.name}' a view whose layout is known only at run time"
        case AddressOf(buffer) | OwnerOf(buffer):
            return f"it passes on a reference to '{buffer.name}'"
        case For(kind=LoopKind.PARALLEL | LoopKind.VECTOR as kind):
            return f"it holds a {kind.value} loop"
        case Load(mask=Expr()) | Store(mask=Expr()):
            return "it holds masked accesses already"
        case Allocate(buffer, shape):
            return _type_obstacle(Load(buffer)) or _size_obstacle(buffer, shape)
        case Expr():
            return _type_obstacle(node)
    return None


def _type_obstacle(value: Expr) -> str | None:
    if value.type.kind in ("owner", "address"):
        return "it handles references to arrays"
    return "it holds vector code already" if value.type.lanes > 1 else None


def _size_obstacle(buffer: Buffer, shape: tuple[Expr, ...]) -> str | None:
    extents = [extent.value for extent in shape if isinstance(extent, Const)]
    if len(extents) < len(shape):
        return f"it allocates '{buffer.name}', whose size is known only at run time"
    if math.prod(extents) > MAX_PRIVATE_ELEMENTS:
        return f"it allocates '{buffer.name}', which has over {MAX_PRIVATE_ELEMENTS} elements"
    return None


def accumulators(body: Block) -> dict[Buffer, Binary]:
    """Return the outer cells that the body only accumulates into, each with one of its updates."""
    private = effects(body).declares
    stores: dict[Buffer, list[Store]] = {}
    for stmt in statements(body):
        if isinstance(stmt, Store) and not stmt.indices and stmt.buffer not in private:
            stores.setdefault(stmt.buffer, []).append(stmt)
    if not stores:
        return {}
    reads = effects(body).reads
    found = {}
    for cell, updates in stores.items():
        ops = {reduction and reduction.op for reduction in map(as_reduction, updates)}
        if len(ops) == 1 and None not in ops and len(reads.get(cell, ())) == len(updates):
            assert isinstance(updates[0].value, Binary)
            found[cell] = updates[0].value
    return found
