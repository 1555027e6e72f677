"""The host's part of a program: it starts the grids, and tells the run time what it will touch."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise

import numpy as np

from tilery.abi.models.arrays import ArraySig
from tilery.analysis.effects import effects
from tilery.analysis.work import work
from tilery.ir.build import add, const, lt, mul, when
from tilery.ir.expressions import AddressOf, Buffer, Const, Expr, Load, OwnerOf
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
    Return,
    Stmt,
    While,
)
from tilery.ir.types import ADDRESS, FLOAT64, OWNER, to_dtype
from tilery.ir.variables import drop_stale_variables
from tilery.ir.visit import Node, children, map_children, rewrite, rewrite_statements, statements
from tilery.location import Location
from tilery.polyhedral.detect import Rejection
from tilery.remarks import Remark, Topic
from tilery.runtime.device import hooks
from tilery.runtime.device.mirrors import Contents
from tilery.schedule.gpu.obstacles import obstacle
from tilery.schedule.gpu.outline import WORD, address_of, host_call, outline, strides_of
from tilery.schedule.gpu.placement import has_grid, has_loop, resident_buffers
from tilery.schedule.gpu.planner import is_little
from tilery.schedule.gpu.words import is_in_source, named

_BYTES = ArraySig(np.dtype(np.uint8), (0,), unit_stride=True)
_NO_WORK = 32  # operations, as around a loop that is empty
_GENERAL = (
    "the device's version assumes arrays that are aligned, do not overlap, and are not broadcast "
    "or wrapped around in an unusual way; explain shows what these arguments fail"
)


def start_grids(function: Function, remarks: list[Remark]) -> Function:
    host = _Host(function, remarks)
    return drop_stale_variables(replace(function, body=host.block(function.body)))


def adopt_allocations(function: Function) -> Function:
    """For a function that is called, and so runs on the CPU. Its results may reach a grid."""
    return replace(function, body=_Host(function, []).adopting(function.body))


class _Host:
    def __init__(self, function: Function, remarks: list[Remark]) -> None:
        self._resident, self._escapes = resident_buffers(function), effects(function.body).escapes
        self._remarks = remarks
        # A list's slots begin so. Its items are read as it is returned, and an array's are not.
        self._returns_lists = (OWNER, OWNER) in pairwise(function.results)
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
                yield from self._announced(stmt.condition, loc=stmt.loc)
                general = self._on_cpu(stmt.otherwise, _GENERAL * has_grid(stmt.then), stmt.loc)
                yield replace(stmt, then=self.block(stmt.then), otherwise=Block(tuple(general)))
            elif any(isinstance(child, Stmt) for child in children(stmt)):
                own = (child for child in children(stmt) if isinstance(child, Expr))
                yield from self._announced(*own, loc=stmt.loc)
                yield map_children(stmt, lambda x: self.block(x) if isinstance(x, Block) else x)
            else:
                yield from self._simple(stmt)

    def _simple(self, stmt: Stmt) -> Iterator[Stmt]:
        if isinstance(stmt, Allocate | Bind):
            yield from self._announced(*children(stmt), loc=stmt.loc)
            self._declarations[stmt.buffer] = stmt
        else:
            yield from self._announced(stmt, loc=stmt.loc)
        if isinstance(stmt, Allocate) and self._is_mirrored(stmt.buffer):
            yield from _adopted(stmt, Contents.ZEROS if stmt.zeroed else Contents.UNSET)
        else:
            yield stmt

    def _is_mirrored(self, buffer: Buffer) -> bool:
        return buffer in self._resident or self._may_outlast(buffer)

    def _with_peeks(self, node: Node, before: list[Stmt], loc: Location | None) -> Node:
        """An element of an array on the device is fetched alone."""

        def rule(load: Node) -> Node:
            if not isinstance(load, Load) or load.buffer not in self._resident:
                return load
            steps = map(mul, load.indices, strides_of(self._declarations[load.buffer]))
            address, cell = reduce(add, steps, address_of(load.buffer)), Buffer("peeked", load.type)
            words = address, Const(load.type.size), address_of(cell)
            before.extend(self._announced(*load.indices, loc=loc))
            self._say(loc, f"the CPU waits for the device here, to read {named(load.buffer)}")
            before.extend([Allocate(cell, loc=loc), host_call(hooks.peek, loc, *words)])
            return Load(cell)

        return rewrite(node, rule) if isinstance(node, Expr) else node

    def _say(self, loc: Location | None, message: str) -> None:
        self._remarks.append(Remark(Topic.TRANSFER, True, loc, message))

    def _announced(self, *code: Node, loc: Location | None) -> Iterator[Stmt]:
        """What must come before the host runs this code."""
        found = effects(*code)
        stmts = list(statements(*(part for part in code if isinstance(part, Stmt))))
        views = {x for x, declared in found.declares.items() if isinstance(declared, Bind)}
        calls = any(isinstance(stmt, Call) and not stmt.foreign for stmt in stmts)
        if calls or views & found.uses.keys() or any(map(self._shows_memory, stmts)):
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

    def _shows_memory(self, stmt: Stmt) -> bool:
        if isinstance(stmt, HostCall):
            return any(arg.type == ADDRESS for arg in stmt.args)
        return isinstance(stmt, Return) and self._returns_lists

    def _on_cpu(
        self, code: Stmt, reason: str | None = None, loc: Location | None = None
    ) -> Iterator[Stmt]:
        loc = loc or code.loc
        if reason is None and not is_little(code) and not _lists_arrays(code):
            reason = self._why_on_cpu(code)
            self._remarks.append(Remark(Topic.DEVICE, False, loc, reason, code))
            if shared := named(*(x for x in effects(code).uses if x in self._resident)):
                self._say(
                    loc, f"the CPU and the device both use {shared}, so it is copied to and fro"
                )
        if reason and has_loop(code):
            warning = host_call(partial(hooks.ran_on_cpu, loc, reason), loc)
            yield when(lt(const(_NO_WORK, FLOAT64), work(code)), warning)
        yield from self._announced(code, loc=loc)
        yield self.adopting(Block((code,)))

    def _why_on_cpu(self, loop: Stmt) -> str:
        if isinstance(loop, For) and (reason := obstacle(loop, has_scratch=True)):
            return reason
        for remark in self._remarks:
            is_cause = remark.topic is Topic.DEVICE or isinstance(remark.detail, Rejection)
            if is_cause and remark.loc == loop.loc and not remark.done:
                return remark.message.removeprefix("left as written: ")
        if isinstance(loop, While):
            return "it is a while loop"
        return obstacle(loop) or "its bounds, or its step, are not known ahead"

    def adopting(self, body: Block) -> Block:
        """In code that announces nothing, whose arrays may outlast it."""

        def rule(stmt: Stmt) -> Stmt:
            if not isinstance(stmt, Block):
                return stmt
            out: list[Stmt] = []
            for inner in stmt.body:
                if isinstance(inner, Allocate) and self._may_outlast(inner.buffer):
                    out += _adopted(inner, Contents.DATA)
                else:
                    out.append(inner)
            return replace(stmt, body=tuple(out))

        return rewrite_statements(body, rule)

    def _may_outlast(self, buffer: Buffer) -> bool:
        return buffer in self._escapes and buffer.type not in (OWNER, ADDRESS)


def _lists_arrays(loop: Stmt) -> bool:
    """Whether it is the frontend's own, and only hands on the arrays of a list."""
    is_own = isinstance(loop, For) and not is_in_source(loop)
    return is_own and any(buffer.type == OWNER for buffer in effects(loop).writes)


def _adopted(allocation: Allocate, contents: Contents) -> list[Stmt]:
    """As a NumPy array, so that the run time can see when it goes."""
    buffer, dtype = allocation.buffer, allocation.dtype
    view = OwnerOf(buffer), AddressOf(buffer), Const(0), Const(1)
    return [
        replace(allocation, dtype=to_dtype(buffer.type) if dtype is None else dtype, in_numpy=True),
        HostCall(hooks.adopt, (_BYTES, WORD), (*view, Const(int(contents))), loc=allocation.loc),
    ]
