"""What code does to buffers and to control flow: the one meaning of "uses" for every pass."""

from __future__ import annotations

from dataclasses import dataclass, field

from tilery.ir.expressions import AddressOf, Buffer, Load, OwnerOf
from tilery.ir.statements import (
    Allocate,
    Bind,
    Call,
    Check,
    Exit,
    HostCall,
    Label,
    Labelled,
    Prefetch,
    Return,
    Store,
)
from tilery.ir.visit import Node, walk


@dataclass
class Effects:
    """Dictionaries serve as ordered sets, so that compilation is reproducible."""

    reads: dict[Buffer, None] = field(default_factory=dict)
    writes: dict[Buffer, None] = field(default_factory=dict)
    escapes: dict[Buffer, None] = field(default_factory=dict)  # address or owner is taken
    declares: dict[Buffer, Allocate | Bind] = field(default_factory=dict)
    exits: dict[Label, None] = field(default_factory=dict)  # to labels outside the code
    returns: bool = False
    checks: bool = False
    calls: bool = False  # anything may then happen to bound and escaped buffers

    @property
    def uses(self) -> dict[Buffer, None]:
        return self.reads | self.writes | self.escapes

    @property
    def jumps(self) -> bool:
        return self.returns or bool(self.exits)


def effects(*roots: Node) -> Effects:
    found = Effects()
    labels = set()
    for node in walk(*roots):
        if isinstance(node, Load | Prefetch):
            found.reads[node.buffer] = None
        elif isinstance(node, Store):
            found.writes[node.buffer] = None
        elif isinstance(node, AddressOf | OwnerOf):
            found.escapes[node.buffer] = None
        elif isinstance(node, Allocate | Bind):
            found.declares[node.buffer] = node
        elif isinstance(node, Labelled):
            labels.add(node.label)
        elif isinstance(node, Exit) and node.label not in labels:
            found.exits[node.label] = None
        elif isinstance(node, Return):
            found.returns = True
        elif isinstance(node, Check):
            found.checks = True
        elif isinstance(node, Call | HostCall):
            found.calls = True
    return found
