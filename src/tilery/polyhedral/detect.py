"""Finds the maximal runs of statements that the model can describe."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache

from tilery.analysis.aliasing import Declarations
from tilery.analysis.effects import effects
from tilery.ir.build import max_
from tilery.ir.expressions import AddressOf, Binary, Buffer, Const, Op, OwnerOf, Var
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
from tilery.ir.visit import free_vars, statements, walk
from tilery.location import Location
from tilery.polyhedral.difficulty import is_too_difficult

MAX_NODES = 6000  # A larger nest is searched for smaller ones.
MAX_DEPTH = 10
_MAX_NESTS = 12  # A part has few, since one failed assumption slows them all.


class Reason(Enum):
    WHILE = "it is a while loop, whose number of iterations is not known ahead"
    EARLY_EXIT = "it may be left early"
    CALL = "it calls a function that is not inlined"
    DEPENDENT_CALLS = "it calls a function, and one iteration may depend on another"
    DRAW = "it draws random numbers, whose order is Python's"
    HOST_CALL = "it calls back into Python"
    REBINDING = "it rebinds an array or a list"
    TOO_LARGE = f"it has more than {MAX_NODES} operations"
    TOO_DEEP = f"it nests more than {MAX_DEPTH} loops"
    TOO_DIFFICULT = "its bounds and subscripts have too many divisions"
    SCHEDULED = "it has a schedule already"
    OVER_BUDGET = "isl could not analyse it within its budget"


@dataclass(frozen=True)
class Rejection:
    reason: Reason
    loc: Location | None  # This is the construct to blame.

    def __str__(self) -> str:
        return self.reason.value + (f" (line {self.loc.line})" if self.loc else "")


@dataclass(frozen=True)
class Region:
    """The code of one static control part. Its declarations are used nowhere else."""

    body: tuple[Stmt, ...]


def rejection(
    stmt: Stmt, *, allows_calls: bool = False, allows_difficult: bool = False
) -> Rejection | None:
    """Return why the statement cannot be part of a region, or None if it can."""
    if isinstance(stmt, While):
        return Rejection(Reason.WHILE, stmt.loc)
    labels, divides = set(), False
    for count, node in enumerate(walk(stmt)):
        match node:
            case Binary():
                divides = divides or node.op is Op.FLOORDIV or node.op is Op.MOD
            case Var() | Const():
                pass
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
            case For(kind=LoopKind.PARALLEL | LoopKind.VECTOR):
                return Rejection(Reason.SCHEDULED, node.loc)
        if count > MAX_NODES:
            return Rejection(Reason.TOO_LARGE, stmt.loc)
    if _depth(stmt) > MAX_DEPTH:
        return Rejection(Reason.TOO_DEEP, stmt.loc)
    if divides and not allows_difficult and is_too_difficult(stmt):
        return Rejection(Reason.TOO_DIFFICULT, stmt.loc)
    return None


def _depth(stmt: Stmt) -> int:
    return isinstance(stmt, For) + max(map(_depth, stmt.substatements), default=0)


def regions(
    body: Sequence[Stmt], declarations: Declarations, *, allows_difficult: bool = False
) -> list[Stmt | Region]:
    """Return the block with regions in place of their statements.

    Declarations that are needed after a region move ahead of it, and buffers that only a region
    uses move into it.
    """
    if len(body) == 1 and isinstance(only := body[0], For):
        return [only if rejection(only, allows_difficult=allows_difficult) else Region((only,))]
    last_use: dict[str | Buffer, int] = {}
    first_uses: list[list[str | Buffer]] = []
    for position, stmt in enumerate(body):
        names = _names_used(stmt)
        first_uses.append([name for name in names if name not in last_use])
        last_use.update(dict.fromkeys(names, position))
    own = {stmt.buffer for stmt in body if isinstance(stmt, Allocate)}

    def is_local(buffer: Buffer) -> bool:
        return buffer in own or isinstance(declarations.get(buffer), Allocate)

    @cache
    def is_rejected(position: int) -> bool:
        return bool(rejection(body[position], allows_difficult=allows_difficult))

    out: list[Stmt | Region | None] = []
    arrays: dict[str | Buffer, tuple[int, Allocate]] = {}  # These are allocated in `out`.
    owned: set[Buffer] = set()  # A region's end frees these.

    def emit(stmt: Stmt) -> None:
        if isinstance(stmt, Allocate) and stmt.shape:
            arrays[stmt.buffer] = len(out), stmt
        if not (isinstance(stmt, Free) and stmt.buffer in owned):
            out.append(stmt)

    position = 0
    while position < len(body):
        if not isinstance(body[position], For) or is_rejected(position):
            emit(body[position])
            position += 1
            continue
        for stop in reversed(_possible_stops(body, position, is_rejected)):
            if parts := _close(body[position:stop], last_use, stop, is_local):
                break
        assert parts, "a loop on its own declares nothing"
        before, inside, after = parts
        used = (name for names in first_uses[position:stop] for name in names)
        temporaries = dict(arrays.pop(x) for x in used if x in arrays and last_use[x] < stop)
        for place in temporaries:
            out[place] = None
        inside = [*(temporaries[place] for place in sorted(temporaries)), *inside]
        owned.update(inner.buffer for inner in inside if isinstance(inner, Allocate))
        for stmt in before:
            emit(stmt)
        out.append(Region(tuple(inside)))
        for stmt in after:
            emit(stmt)
        position = stop
    return [item for item in out if item is not None]


def _names_used(stmt: Stmt) -> list[str | Buffer]:
    """Return the variables and buffers that must be in scope, source variables included."""
    shown = [value for inner in statements(stmt) for _, value in inner.variables]
    return [*free_vars(stmt, *shown), *effects(stmt, *shown).uses]


def _possible_stops(
    body: Sequence[Stmt], start: int, is_rejected: Callable[[int], bool]
) -> list[int]:
    stops, size = [start + 1], body[start].node_count
    for position in range(start + 1, len(body)):
        stmt = body[position]
        size += stmt.node_count
        guarded = isinstance(stmt, If) and stmt.guard
        if size > MAX_NODES or len(stops) == _MAX_NESTS or guarded or is_rejected(position):
            break
        if isinstance(stmt, For):
            stops.append(position + 1)
    return stops


def _close(
    run: Sequence[Stmt],
    last_use: Mapping[str | Buffer, int],
    stop: int,
    is_local: Callable[[Buffer], bool],
) -> tuple[list[Stmt], list[Stmt], list[Free]] | None:
    """Return what goes before, inside and after the region that ends at `stop`.

    Return None if a declaration is needed later and cannot move.
    """
    before: list[Stmt] = []
    inside: list[Stmt] = []
    after: list[Free] = []
    stuck: set[str] = set()
    own: set[Buffer] = set()
    seen_from_outside = False  # After that, a MemoryError may no longer come early.
    for stmt in run:
        movable = isinstance(stmt, Let | Allocate) and not effects(stmt).reads
        movable = movable and stuck.isdisjoint(free_vars(stmt))
        match stmt:
            case Let(var) if movable and not any(var.name in effects(x).binds for x in inside):
                before.append(stmt)
                continue
            case Let(var):
                if last_use.get(var.name, -1) >= stop:
                    return None
                stuck.add(var.name)
            case Allocate(buffer, shape) if last_use.get(buffer, -1) >= stop:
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
        seen_from_outside |= not all(map(is_local, found.outer(found.writes)))
        inside.append(stmt)
    return before, inside, after
