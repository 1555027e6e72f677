"""What each statement touches, remembered so that a rewrite pays only for what it changed."""

from __future__ import annotations

from dataclasses import dataclass, field

from tilery.ir.expressions import AddressOf, Buffer, Expr, Load, OwnerOf, Var
from tilery.ir.statements import (
    Allocate,
    Bind,
    Call,
    Check,
    Exit,
    For,
    Free,
    HostCall,
    Return,
    Stmt,
    Store,
)
from tilery.ir.visit import children, declared_vars, walk

Subscripts = tuple[Expr, ...]


@dataclass
class Footprint:
    loads: dict[Buffer, list[Subscripts]] = field(default_factory=dict)
    stores: dict[Buffer, list[Subscripts]] = field(default_factory=dict)
    mentions: set[Buffer | str] = field(default_factory=set)  # buffers and variables
    declares: set[Buffer | str] = field(default_factory=set)
    frees: set[Buffer] = field(default_factory=set)
    checks: bool = False
    calls: bool = False
    jumps: bool = False  # even to a label of its own

    @property
    def is_barrier(self) -> bool:
        return self.calls or self.jumps

    def accesses(self, buffer: Buffer) -> list[Subscripts]:
        return self.loads.get(buffer, []) + self.stores.get(buffer, [])

    def outer(self, buffers: dict[Buffer, list[Subscripts]]) -> list[Buffer]:
        """Those that are declared elsewhere."""
        return [buffer for buffer in buffers if buffer not in self.declares]

    def include(self, other: Footprint) -> None:
        for mine, theirs in ((self.loads, other.loads), (self.stores, other.stores)):
            for buffer, subscripts in theirs.items():
                mine.setdefault(buffer, []).extend(subscripts)
        self.mentions |= other.mentions
        self.declares |= other.declares
        self.frees |= other.frees
        self.checks |= other.checks
        self.calls |= other.calls
        self.jumps |= other.jumps


class Footprints:
    def __init__(self) -> None:
        self._known: dict[int, tuple[Stmt, Footprint]] = {}

    def __getitem__(self, stmt: Stmt) -> Footprint:
        if id(stmt) not in self._known:
            self._known[id(stmt)] = stmt, self._measure(stmt)
        return self._known[id(stmt)][1]

    def _measure(self, stmt: Stmt) -> Footprint:
        found = Footprint()
        parts = children(stmt)
        for node in walk(*(part for part in parts if isinstance(part, Expr))):
            if isinstance(node, Var):
                found.mentions.add(node.name)
            elif isinstance(node, Load | AddressOf | OwnerOf):
                found.mentions.add(node.buffer)
                if isinstance(node, Load):
                    found.loads.setdefault(node.buffer, []).append(node.indices)
        for part in parts:
            if isinstance(part, Stmt):
                found.include(self[part])
        found.declares.update(var.name for var in declared_vars(stmt))
        match stmt:
            case Store(buffer, indices):
                found.stores[buffer] = [indices]
                found.mentions.add(buffer)
            case Free(buffer):
                found.frees.add(buffer)
            case Allocate(buffer) | Bind(buffer):
                found.declares.add(buffer)
            case For(var):
                found.declares.add(var.name)
            case Check():
                found.checks = True
            case Call() | HostCall():
                found.calls = True
            case Exit() | Return():
                found.jumps = True
        return found
