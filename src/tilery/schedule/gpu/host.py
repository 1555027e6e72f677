"""Make the host's code launch the grids, and tell the run time what memory it will touch.

    b = allocate(n)                 b = allocate(n), mirrored
    grid: b[i] = 2 * a[i]           launch(shader, &a, &b, n)
    x = b[0]                ->      x = peek(&b[0])
    for i in range(n):              to_host(&b, write=True)
        b[i] += random()            for i in range(n):
                                        b[i] += random()

The calls are those of `runtime/device/hooks.py`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce

from tilery.analysis.effects import effects
from tilery.analysis.strides import byte_strides
from tilery.analysis.work import work
from tilery.ir.build import add, const, lt, mul, when
from tilery.ir.expressions import Buffer, Const, Expr, Load
from tilery.ir.grids import Grid
from tilery.ir.statements import (
    Allocate,
    Bind,
    Block,
    Call,
    For,
    Function,
    HostCall,
    If,
    Stmt,
    While,
)
from tilery.ir.types import ADDRESS, FLOAT64, OWNER
from tilery.ir.variables import drop_stale_variables
from tilery.ir.visit import Node, children, map_children, rewrite, rewrite_statements, statements
from tilery.location import Location
from tilery.polyhedral.detect import Rejection
from tilery.remarks import Remark, Topic
from tilery.runtime.device import hooks
from tilery.schedule.gpu.dispatches import address_of, host_call, outline
from tilery.schedule.gpu.placement import has_grid, resident_buffers
from tilery.schedule.gpu.remark_text import array_names, is_in_source
from tilery.schedule.gpu.shader_support import has_little_work, obstacle
from tilery.targets.gpu import GpuTarget

_GUARD_FAILED = (
    "the device's version assumes arrays that are aligned, do not overlap, and are not broadcast "
    "or wrapped around in an unusual way; explain shows what these arguments fail"
)


def start_grids(function: Function, target: GpuTarget, remarks: list[Remark]) -> Function:
    host = _HostRewriter(function, target, remarks)
    return drop_stale_variables(replace(function, body=host.block(function.body)))


def adopt_allocations(function: Function, target: GpuTarget) -> Function:
    """Register the arrays that a callee returns. It runs on the CPU, but they may reach a grid."""
    return replace(function, body=_HostRewriter(function, target, []).adopting(function.body))


class _HostRewriter:
    def __init__(self, function: Function, target: GpuTarget, remarks: list[Remark]) -> None:
        self._limits, self._policy = target.limits, target.policy
        self._resident, self._escapes = resident_buffers(function), effects(function.body).escapes
        self._remarks = remarks
        self._declarations: dict[Buffer, Allocate | Bind] = {}

    def block(self, body: Block) -> Block:
        return replace(body, body=tuple(new for stmt in body.body for new in self._statement(stmt)))

    def _statement(self, stmt: Stmt) -> Iterator[Stmt]:
        if isinstance(stmt, Grid):
            yield from outline(stmt, self._declarations, self._resident)
        elif isinstance(stmt, Block):
            yield self.block(stmt)
        elif isinstance(stmt, For | While) and not has_grid(stmt):
            yield from self._on_cpu(stmt)
        else:
            before: list[Stmt] = []
            stmt = map_children(stmt, partial(self._with_peeks, before=before, loc=stmt.loc))
            yield from before
            if isinstance(stmt, If) and stmt.guard:
                yield from self._synchronised(stmt.condition, loc=stmt.loc)
                general = self._on_cpu(
                    stmt.otherwise, _GUARD_FAILED * has_grid(stmt.then), stmt.loc
                )
                yield replace(stmt, then=self.block(stmt.then), otherwise=Block(tuple(general)))
            elif any(isinstance(child, Stmt) for child in children(stmt)):
                own = (child for child in children(stmt) if isinstance(child, Expr))
                yield from self._synchronised(*own, loc=stmt.loc)
                yield map_children(stmt, lambda x: self.block(x) if isinstance(x, Block) else x)
            else:
                yield from self._simple(stmt)

    def _simple(self, stmt: Stmt) -> Iterator[Stmt]:
        if isinstance(stmt, Allocate | Bind):
            yield from self._synchronised(*children(stmt), loc=stmt.loc)
            self._declarations[stmt.buffer] = stmt
        else:
            yield from self._synchronised(stmt, loc=stmt.loc)
        if isinstance(stmt, Allocate) and self._is_mirrored(stmt.buffer):
            yield replace(stmt, is_mirrored=True)
        else:
            yield stmt

    def _is_mirrored(self, buffer: Buffer) -> bool:
        return buffer in self._resident or self._may_escape(buffer)

    def _with_peeks(self, node: Node, before: list[Stmt], loc: Location | None) -> Node:
        """Replace each load from the device's memory by a copy of that one element."""

        def rule(load: Node) -> Node:
            if not isinstance(load, Load) or load.buffer not in self._resident:
                return load
            steps = map(mul, load.indices, byte_strides(self._declarations[load.buffer]))
            address, cell = reduce(add, steps, address_of(load.buffer)), Buffer("peeked", load.type)
            words = address, Const(load.type.size), address_of(cell)
            before.extend(self._synchronised(*load.indices, loc=loc))
            self._remark_transfer(
                loc, f"the CPU waits for the device here, to read {array_names(load.buffer)}"
            )
            before.extend([Allocate(cell, loc=loc), host_call(hooks.peek, loc, *words)])
            return Load(cell)

        return rewrite(node, rule) if isinstance(node, Expr) else node

    def _remark_transfer(self, loc: Location | None, message: str) -> None:
        self._remarks.append(Remark(Topic.TRANSFER, True, loc, message))

    def _synchronised(self, *code: Node, loc: Location | None) -> Iterator[Stmt]:
        """Yield the calls that bring up to date the memory that this code will use on the host."""
        found = effects(*code)
        stmts = list(statements(*(part for part in code if isinstance(part, Stmt))))
        views = {x for x, declared in found.declares.items() if isinstance(declared, Bind)}
        calls = any(isinstance(stmt, Call) and not stmt.foreign for stmt in stmts)
        if calls or views & found.uses.keys() or any(map(_exposes_memory, stmts)):
            yield host_call(
                hooks.all_to_host, loc, Const(int(calls or bool(views & found.writes.keys())))
            )
        written = found.writes | (found.escapes if found.calls else {})
        touched = [x for x in found.reads | written if x not in found.declares]
        for buffer in touched:
            if self._is_mirrored(buffer) or isinstance(self._declarations.get(buffer), Bind):
                write = Const(int(buffer in written))
                yield host_call(hooks.to_host, loc, address_of(buffer), write)
        if self._resident and (found.calls or any(buffer.rank for buffer in touched)):
            yield host_call(hooks.synchronise, loc)

    def _on_cpu(
        self, code: Stmt, reason: str | None = None, loc: Location | None = None
    ) -> Iterator[Stmt]:
        """Yield code that stays on the host, after its warning and its transfers."""
        loc = loc or code.loc
        if reason is None and not has_little_work(code, self._policy) and not _copies_owners(code):
            reason = self._why_on_cpu(code)
            self._remarks.append(Remark(Topic.DEVICE, False, loc, reason, code))
            if shared := array_names(*(x for x in effects(code).uses if x in self._resident)):
                self._remark_transfer(
                    loc, f"the CPU and the device both use {shared}, so it is copied to and fro"
                )
        if reason and effects(code).has_loop:
            warning = host_call(partial(hooks.ran_on_cpu, loc, reason), loc)
            yield when(lt(const(self._policy.negligible_work, FLOAT64), work(code)), warning)
        yield from self._synchronised(code, loc=loc)
        yield self.adopting(Block((code,)))

    def _why_on_cpu(self, loop: Stmt) -> str:
        if isinstance(loop, For) and (reason := obstacle(loop, self._limits, has_scratch=True)):
            return reason
        for remark in self._remarks:
            is_cause = remark.topic is Topic.DEVICE or isinstance(remark.detail, Rejection)
            if is_cause and remark.loc == loop.loc and not remark.done:
                return remark.message.removeprefix("left as written: ")
        if isinstance(loop, While):
            return "it is a while loop"
        return obstacle(loop, self._limits) or "its bounds, or its step, are not known ahead"

    def adopting(self, body: Block) -> Block:
        """Register the escaping arrays of code that runs wholly on the host."""

        def rule(stmt: Stmt) -> Stmt:
            if not isinstance(stmt, Block):
                return stmt
            out: list[Stmt] = []
            for inner in stmt.body:
                if isinstance(inner, Allocate) and self._may_escape(inner.buffer):
                    out.append(replace(inner, is_mirrored=True))
                    out.append(host_call(hooks.adopt, inner.loc, address_of(inner.buffer)))
                else:
                    out.append(inner)
            return replace(stmt, body=tuple(out))

        return rewrite_statements(body, rule)

    def _may_escape(self, buffer: Buffer) -> bool:
        return buffer in self._escapes and buffer.type not in (OWNER, ADDRESS)


def _exposes_memory(stmt: Stmt) -> bool:
    return isinstance(stmt, HostCall) and any(arg.type == ADDRESS for arg in stmt.args)


def _copies_owners(loop: Stmt) -> bool:
    """Return whether it is a loop of the frontend's that only hands on the arrays of a list."""
    is_own = isinstance(loop, For) and not is_in_source(loop)
    return is_own and any(buffer.type == OWNER for buffer in effects(loop).writes)
