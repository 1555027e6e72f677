"""Moves the small statements between grids to the device too, so that the host need not wait.

Each run of them becomes a grid of one invocation. A let that only the device needs is kept there,
in a cell.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.effects import effects
from tilery.ir.build import block
from tilery.ir.expressions import Buffer, Const, Expr, Load
from tilery.ir.grids import Grid
from tilery.ir.scope import Scope
from tilery.ir.statements import (
    Allocate,
    Bind,
    Block,
    For,
    Free,
    Function,
    If,
    Let,
    Stmt,
    Store,
    While,
)
from tilery.ir.variables import drop_stale_variables
from tilery.ir.visit import children, free_vars, statements
from tilery.passes.versions import map_fast_blocks
from tilery.remarks import Remark, Topic
from tilery.schedule.gpu.obstacles import obstacle
from tilery.schedule.gpu.planner import is_little


def has_grid(*code: Stmt) -> bool:
    return any(isinstance(stmt, Grid) for stmt in statements(*code))


def has_loop(*code: Stmt) -> bool:
    return any(isinstance(stmt, For | While) for stmt in statements(*code))


def resident_buffers(function: Function) -> set[Buffer]:
    """Those that lie in the device's memory. A cell that no grid writes is passed by value."""
    found = set()
    bound = {stmt.buffer for stmt in statements(function.body) if isinstance(stmt, Bind)}
    escapes = effects(function.body).escapes
    for grid in (stmt for stmt in statements(function.body) if isinstance(stmt, Grid)):
        used = effects(grid)
        for buffer in used.uses.keys() - used.declares.keys():
            if buffer.rank or buffer in used.writes or buffer in bound or buffer in escapes:
                found.add(buffer)
    return found


def place_small_statements(function: Function, remarks: list[Remark]) -> Function:
    if not has_grid(function.body):
        return function
    function = replace(function, body=_with_serial_grids(function.body, repeated=False))
    for grid in statements(function.body):
        if isinstance(grid, Grid) and grid.size == 1 and not is_little(grid.body):
            message = "one invocation runs it all, to spare copying its arrays in each step"
            remarks.append(Remark(Topic.DEVICE, True, grid.loc, message))
    placer = _Placer(resident_buffers(function))
    placer.survey(function.body)
    return drop_stale_variables(replace(function, body=placer.block(function.body)))


def _alone(*body: Stmt) -> Grid:
    return Grid((Const(1),) * 3, 1, block(*body), loc=body[0].loc)


def _with_serial_grids(body: Block, repeated: bool) -> Block:
    """Among dispatches that repeat, one slow invocation beats copying whole arrays to and fro."""

    def visit(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Grid):
            return stmt
        if isinstance(stmt, Block):
            return _with_serial_grids(stmt, repeated)
        if not isinstance(stmt, For | While) or has_grid(stmt):
            inside = repeated or isinstance(stmt, For | While)
            changed: Stmt = map_fast_blocks(stmt, lambda inner: _with_serial_grids(inner, inside))
            return changed
        found = effects(stmt)
        is_flat = isinstance(stmt, For) and not any(
            isinstance(x, For | While) and not is_little(x) for x in statements(stmt.body)
        )
        fits = any(buffer.rank for buffer in found.uses) and not found.jumps and not obstacle(stmt)
        return _alone(stmt) if repeated and is_flat and fits else stmt

    return replace(body, body=tuple(map(visit, body.body)))


class _Placer:
    def __init__(self, resident: set[Buffer]) -> None:
        self._resident = resident
        self._derived: dict[str, list[Let]] = {}  # from what lies on the device
        self._needed: set[str] = set()  # by the host
        self._moved: set[int] = set()  # statements, by identity
        self._cells: Scope[str, Buffer] = Scope()

    def survey(self, body: Block) -> None:
        self._visit(body)
        waiting = list(self._needed)
        while waiting:
            for let in self._derived.get(waiting.pop(), ()):
                waiting += (new := free_vars(let).keys() - self._needed)
                self._needed |= new

    def _visit(self, stmt: Stmt) -> None:
        if isinstance(stmt, Grid):
            self._needed.update(free_vars(*stmt.groups))
        elif self._belongs_on_device(stmt):
            self._moved.add(id(stmt))
            if isinstance(stmt, Let):
                self._derived.setdefault(stmt.var.name, []).append(stmt)
        elif isinstance(stmt, For | While) and not has_grid(stmt):
            self._needed.update(free_vars(stmt))
        else:
            for child in children(stmt):
                if isinstance(child, Expr) or (_is_guard(stmt) and child is not _fast(stmt)):
                    self._needed.update(free_vars(child))
                else:
                    self._visit(child)

    def _belongs_on_device(self, stmt: Stmt) -> bool:
        if isinstance(stmt, Allocate | Bind | Free) or has_grid(stmt) or _is_guard(stmt):
            return False
        if any(isinstance(x, While) for x in statements(stmt)) or not is_little(stmt):
            return False
        found = effects(stmt)
        outside = found.uses.keys() - found.declares.keys()
        if any(x not in self._resident for x in outside if x.rank or x in found.writes):
            return False
        is_drawn = self._resident & outside or self._derived.keys() & free_vars(stmt)
        return bool(is_drawn) and not found.jumps and not obstacle(stmt)

    def block(self, body: Block) -> Block:
        out: list[Stmt] = []
        run: list[Stmt] = []

        def flush() -> None:
            if run:
                out.append(self._with_lets(_alone(*run)))
            run.clear()

        with self._cells.nested():
            for stmt in body.body:
                if isinstance(stmt, Let) and stmt.var.name in self._needed:
                    flush()
                    out.append(stmt)
                elif id(stmt) in self._moved:
                    run.append(stmt)
                    if isinstance(stmt, Let):
                        self._cells[stmt.var.name] = cell = Buffer(stmt.var.name, stmt.var.type)
                        out.append(Allocate(cell, loc=stmt.loc))
                        run.append(Store(cell, (), stmt.var, loc=stmt.loc))
                else:
                    flush()
                    out.append(self._inside(stmt))
            flush()
        return replace(body, body=tuple(out))

    def _inside(self, stmt: Stmt) -> Stmt:
        if isinstance(stmt, Grid):
            return self._with_lets(stmt)
        if isinstance(stmt, Block):
            return self.block(stmt)
        if isinstance(stmt, For | While) and not has_grid(stmt):
            return stmt
        changed: Stmt = map_fast_blocks(stmt, self.block)
        return changed

    def _with_lets(self, grid: Grid) -> Grid:
        used = free_vars(grid.body).values()
        lets = [Let(var, Load(cell)) for var in used if (cell := self._cells.get(var.name))]
        return replace(grid, body=block(*lets, *grid.body.body))


def _is_guard(stmt: Stmt) -> bool:
    return isinstance(stmt, If) and stmt.guard


def _fast(stmt: Stmt) -> Block | None:
    return stmt.then if isinstance(stmt, If) else None
