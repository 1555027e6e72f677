"""Summarises what code does to buffers, variables and control flow, for every pass alike.

The IR is immutable, so a statement's summary is computed once and kept on the statement. After a
rewrite, only the statements that are new are summarised again.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from tilery.ir import statements as s
from tilery.ir.expressions import AddressOf, Buffer, Const, Expr, Load, Math, OwnerOf, Var, Wide
from tilery.ir.statements import Allocate, Bind, Label, Stmt
from tilery.ir.visit import Node, walk

Subscripts = tuple[Expr, ...]


@dataclass(eq=False)
class Effects:
    """Summarises some code. It is shared, so nobody may change it.

    Dictionaries serve as ordered sets, so that compilation is reproducible.
    """

    # These give the subscripts of each access. Those of a call or a save are not listed.
    reads: dict[Buffer, list[Subscripts]] = field(default_factory=dict)
    writes: dict[Buffer, list[Subscripts]] = field(default_factory=dict)
    escapes: dict[Buffer, None] = field(default_factory=dict)  # Their address or owner is taken.
    declares: dict[Buffer, Allocate | Bind] = field(default_factory=dict)
    frees: set[Buffer] = field(default_factory=set)
    names: set[str] = field(default_factory=set)  # These variables are used.
    binds: set[str] = field(default_factory=set)  # These are declared, counters included.
    exits: dict[Label, None] = field(default_factory=dict)  # These labels lie outside the code.
    falls_through: bool = True  # The next statement may run after this code.
    returns: bool = False
    has_exit: bool = False  # Its label may lie inside the code or outside it.
    has_loop: bool = False
    has_vectors: bool = False
    has_masks: bool = False
    has_math: bool = False  # It has a `Math` or a `Wide`.
    checks: bool = False
    allocates: bool = False  # Only arrays count, and not cells.
    calls: bool = False
    opaque: bool = False  # A call may read or write any buffer that is bound or has escaped.
    clobbers: bool = False  # It may write one, and not just read it.
    draws: bool = False  # It draws random numbers, whose order matters.
    shares_generator: bool = False
    needs_gil: bool = False
    external: bool = False  # `CallSummary` explains it.
    call_may_fail: bool = False

    @cached_property
    def uses(self) -> dict[Buffer, None]:
        """Return the buffers that are read, written or escape."""
        return dict.fromkeys((*self.reads, *self.writes, *self.escapes))

    @property
    def jumps(self) -> bool:
        """Return whether control may leave the code by an `Exit` or a `Return`."""
        return self.returns or bool(self.exits)

    @property
    def may_fail(self) -> bool:
        return self.checks or self.allocates or self.needs_gil or self.call_may_fail

    @property
    def is_barrier(self) -> bool:
        """Return whether the listed accesses are not all that the code does, or may be skipped."""
        return self.calls or self.returns or self.has_exit

    def accesses(self, buffer: Buffer) -> list[Subscripts]:
        """Return the subscripts of every load and store of a buffer."""
        return self.reads.get(buffer, []) + self.writes.get(buffer, [])

    def outer(self, buffers: Iterable[Buffer]) -> list[Buffer]:
        """Return those of the buffers that are declared outside the code."""
        return [buffer for buffer in buffers if buffer not in self.declares]


def effects(*roots: Node) -> Effects:
    """Return the summary of some expressions, or of statements that run in this order."""
    if len(roots) == 1 and isinstance(roots[0], Stmt):
        return _summary(roots[0])
    found = Effects()
    _add_nodes(found, roots)
    return found


def reads_memory(*values: Expr) -> bool:
    """Return whether the same expressions may have other values in another place."""
    return any(isinstance(node, Load) for node in walk(*values))


def _summary(stmt: Stmt) -> Effects:
    found: Effects | None = getattr(stmt, "summary", None)
    if found is None:
        found = Effects()
        _add_own(found, stmt)
        _add_nodes(found, stmt.children)
        _add_control(found, stmt)
        object.__setattr__(stmt, "summary", found)
    return found


def _add_own(found: Effects, stmt: Stmt) -> None:
    """Add what a statement does, apart from its operands and the statements inside it."""
    match stmt:
        case s.Let():
            found.binds.add(stmt.var.name)
        case s.Store():
            found.writes[stmt.buffer] = [stmt.indices]
            found.has_masks = stmt.mask is not None
        case s.Check():
            found.checks = True
        case s.For(var):
            found.binds.add(var.name)
            found.has_loop |= not stmt.is_brief
        case s.While():
            found.has_loop = True
        case Allocate(buffer, shape):
            found.declares[buffer] = stmt
            found.allocates = bool(shape)
        case Bind(buffer):
            found.declares[buffer] = stmt
        case s.Free(buffer):
            found.frees.add(buffer)
        case s.Prefetch(buffer, indices):
            found.reads[buffer] = [indices]
        case s.Save(buffer):
            found.reads[buffer] = []
        case s.Exit(label):
            found.exits[label] = None
            found.has_exit = True
        case s.Return():
            found.returns = True
        case s.Call():
            _add_call(found, stmt)
        case s.HostCall():
            found.calls = found.opaque = found.clobbers = found.needs_gil = True


def _add_call(found: Effects, call: s.Call) -> None:
    callee = call.callee
    found.binds.update(var.name for var in call.results)
    found.calls, found.call_may_fail = True, callee.may_fail
    found.allocates, found.draws = callee.allocates, callee.draws
    found.shares_generator = callee.shares_generator
    found.needs_gil, found.opaque = callee.needs_gil, callee.opaque
    found.external = callee.external
    found.clobbers = callee.opaque and not callee.only_reads
    for section in call.sections:
        if not isinstance(section, s.Section) or section.buffer is None:
            found.opaque = found.clobbers = True
            continue
        found.reads[section.buffer] = []
        if section.written:
            found.writes[section.buffer] = []


def _add_control(found: Effects, stmt: Stmt) -> None:
    """Correct the flow of control, where it is not that of the children run in order."""
    match stmt:
        case s.Return() | s.Exit() | s.While() | s.Check(Const(0)):
            found.falls_through = False
        case s.If(_, then, otherwise):
            found.falls_through = _summary(then).falls_through or _summary(otherwise).falls_through
        case s.Labelled(label):
            found.falls_through |= label in found.exits
            found.exits.pop(label, None)
        case s.Block():
            pass
        case _:
            found.falls_through = True


def _add_nodes(found: Effects, nodes: Iterable[Node]) -> None:
    for node in nodes:
        if isinstance(node, Var):
            found.names.add(node.name)
        elif isinstance(node, Stmt):
            _include(found, _summary(node))
        elif not isinstance(node, Const):
            if node.type.lanes > 1:
                found.has_vectors = True
            if isinstance(node, Load):
                found.reads.setdefault(node.buffer, []).append(node.indices)
                found.has_masks |= node.mask is not None
            elif isinstance(node, (Math, Wide)):
                found.has_math = True
            elif isinstance(node, (AddressOf, OwnerOf)):
                found.escapes[node.buffer] = None
            _add_nodes(found, node.children)


def _include(found: Effects, other: Effects) -> None:
    for buffer, subscripts in other.reads.items():
        found.reads.setdefault(buffer, []).extend(subscripts)
    for buffer, subscripts in other.writes.items():
        found.writes.setdefault(buffer, []).extend(subscripts)
    found.escapes |= other.escapes
    found.declares |= other.declares
    found.frees |= other.frees
    found.names |= other.names
    found.binds |= other.binds
    found.exits |= other.exits
    found.falls_through &= other.falls_through
    found.returns |= other.returns
    found.has_exit |= other.has_exit
    found.has_loop |= other.has_loop
    found.has_vectors |= other.has_vectors
    found.has_masks |= other.has_masks
    found.has_math |= other.has_math
    found.checks |= other.checks
    found.allocates |= other.allocates
    found.calls |= other.calls
    found.opaque |= other.opaque
    found.clobbers |= other.clobbers
    found.draws |= other.draws
    found.shares_generator |= other.shares_generator
    found.needs_gil |= other.needs_gil
    found.external |= other.external
    found.call_may_fail |= other.call_may_fail
