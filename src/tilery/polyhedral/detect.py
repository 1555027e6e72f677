"""Finds the maximal runs of statements that the model can describe."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

from tilery.analysis.aliasing import Declarations
from tilery.analysis.effects import effects
from tilery.ir.build import max_
from tilery.ir.expressions import AddressOf, Buffer, OwnerOf
from tilery.ir.statements import (
    Allocate,
    Bind,
    Call,
    Exit,
    For,
    Free,
    HostCall,
    If,
    Labelled,
    Let,
    LoopKind,
    Return,
    Stmt,
    While,
)
from tilery.ir.visit import children, free_vars, statements, walk
from tilery.location import Location

MAX_NODES = 6000  # in one part; a larger nest is searched for smaller ones
MAX_DEPTH = 10
_MAX_NESTS = 12  # in one part, since one failed assumption slows them all


class Reason(Enum):
    WHILE = "it is a while loop, whose number of iterations is not known ahead"
    EARLY_EXIT = "it may be left early"
    CALL = "it calls a function that is not inlined"
    DEPENDENT_CALLS = "it calls a function, and one iteration may depend on another"
    FAILING_CALL = "it calls a function that may fail for some values of the counter"
    DRAW = "it draws random numbers, whose order is Python's"
    HOST_CALL = "it calls back into Python"
    REBINDING = "it rebinds an array or a list"
    TOO_LARGE = f"it has more than {MAX_NODES} operations"
    TOO_DEEP = f"it nests more than {MAX_DEPTH} loops"
    SCHEDULED = "it has a schedule already"
    OVER_BUDGET = "isl could not analyse it within its budget"


@dataclass(frozen=True)
class Rejection:
    reason: Reason
    loc: Location | None  # of the construct to blame

    def __str__(self) -> str:
        return self.reason.value + (f" (line {self.loc.line})" if self.loc else "")


@dataclass(frozen=True)
class Region:
    """Loop nests and what lies between them. Its declarations are used nowhere else."""

    body: tuple[Stmt, ...]


def rejection(stmt: Stmt, *, allows_calls: bool = False) -> Rejection | None:
    """Why the statement cannot be part of a region."""
    if isinstance(stmt, While):
        return Rejection(Reason.WHILE, stmt.loc)
    labels = set()
    for count, node in enumerate(walk(stmt)):
        match node:
            case Labelled(label):
                labels.add(label)
            case Exit(label) if label not in labels:
                return Rejection(Reason.EARLY_EXIT, node.loc)
            case Return():
                return Rejection(Reason.EARLY_EXIT, node.loc)
            case Call(callee=callee) if callee.draws and not callee.opaque:
                return Rejection(Reason.DRAW, node.loc)
            case Call(callee=callee) if callee.needs_gil and allows_calls:
                return Rejection(Reason.HOST_CALL, node.loc)
            case Call() if allows_calls and not effects(node).opaque:
                pass
            case AddressOf() | OwnerOf() if allows_calls:
                pass
            case Call():
                return Rejection(Reason.CALL, node.loc)
            case HostCall():
                return Rejection(Reason.HOST_CALL, node.loc)
            case Bind() | AddressOf() | OwnerOf():
                return Rejection(Reason.REBINDING, node.loc or stmt.loc)
            case For(kind=kind) if kind is not LoopKind.SERIAL:
                return Rejection(Reason.SCHEDULED, node.loc)
        if count > MAX_NODES:
            return Rejection(Reason.TOO_LARGE, stmt.loc)
    return Rejection(Reason.TOO_DEEP, stmt.loc) if _depth(stmt) > MAX_DEPTH else None


def _depth(stmt: Stmt) -> int:
    inner = (_depth(child) for child in children(stmt) if isinstance(child, Stmt))
    return isinstance(stmt, For) + max(inner, default=0)


def regions(body: Sequence[Stmt], declarations: Declarations) -> list[Stmt | Region]:
    """The block again, with regions in place of their statements.

    Declarations that are needed after a region move ahead of it, and buffers that only a region
    uses move into it.
    """
    first_use: dict[str | Buffer, int] = {}
    last_use: dict[str | Buffer, int] = {}
    for position, stmt in enumerate(body):
        for name in _names_used(stmt):
            first_use.setdefault(name, position)
            last_use[name] = position
    local = {b for b, declaration in declarations.items() if isinstance(declaration, Allocate)}
    local.update(stmt.buffer for stmt in body if isinstance(stmt, Allocate))
    out: list[Stmt | Region] = []
    owned: set[Buffer] = set()  # a region's end frees these
    position = 0
    while position < len(body):
        stmt = body[position]
        if not isinstance(stmt, For) or rejection(stmt):
            if not (isinstance(stmt, Free) and stmt.buffer in owned):
                out.append(stmt)
            position += 1
            continue
        for stop in reversed(_possible_stops(body, position)):
            needed_later = {name for name, last in last_use.items() if last >= stop}
            if parts := _close(body[position:stop], needed_later, local):
                break
        assert parts, "a loop on its own declares nothing"
        before, inside, after = parts
        temporaries = [
            earlier
            for earlier in out
            if isinstance(earlier, Allocate) and earlier.shape
            if position <= first_use.get(earlier.buffer, -1) and earlier.buffer not in needed_later
        ]
        inside = [*temporaries, *inside]
        owned.update(inner.buffer for inner in inside if isinstance(inner, Allocate))
        out = [earlier for earlier in out if not any(earlier is moved for moved in temporaries)]
        after = [free for free in after if free.buffer not in owned]
        out += [*before, Region(tuple(inside)), *after]
        position = stop
    return out


def _names_used(stmt: Stmt) -> list[str | Buffer]:
    """A free is no use. Source variables are, since they too must stay in scope."""
    shown = [value for inner in statements(stmt) for _, value in inner.variables]
    return [*free_vars(stmt, *shown), *effects(stmt, *shown).uses]


def _possible_stops(body: Sequence[Stmt], start: int) -> list[int]:
    stops, size = [start + 1], body[start].node_count
    for position in range(start + 1, len(body)):
        stmt = body[position]
        size += stmt.node_count
        guarded = isinstance(stmt, If) and stmt.guard
        if size > MAX_NODES or len(stops) == _MAX_NESTS or guarded or rejection(stmt):
            break
        if isinstance(stmt, For):
            stops.append(position + 1)
    return stops


def _close(
    run: Sequence[Stmt], needed_later: set[str | Buffer], local: set[Buffer]
) -> tuple[list[Stmt], list[Stmt], list[Free]] | None:
    """What goes before, inside and after; None if a declaration is needed later and cannot move."""
    before: list[Stmt] = []
    inside: list[Stmt] = []
    after: list[Free] = []
    stuck: set[str] = set()
    own: set[Buffer] = set()
    seen_from_outside = False  # whether a MemoryError may no longer come early
    for stmt in run:
        movable = isinstance(stmt, Let | Allocate) and not effects(stmt).reads
        movable = movable and stuck.isdisjoint(free_vars(stmt))
        match stmt:
            case Let(var) if movable and var.name not in effects(*inside).binds:
                before.append(stmt)
                continue
            case Let(var):
                if var.name in needed_later:
                    return None
                stuck.add(var.name)
            case Allocate(buffer, shape) if buffer in needed_later:
                if not movable or (seen_from_outside and shape):
                    return None
                # The check that no extent is negative stays where it was.
                before.append(replace(stmt, shape=tuple(max_(extent, 0) for extent in shape)))
                continue
            case Allocate(buffer):
                own.add(buffer)
            case Free(buffer) if buffer not in own:
                after.append(stmt)
                continue
        found = effects(stmt)
        seen_from_outside |= not set(found.writes) <= local | set(found.declares)
        inside.append(stmt)
    return before, inside, after
