"""Move the small statements between grids to the device too, so that the host need not wait.

    grid: total += a[i]                 grid: total += a[i]
    mean = total / n            ->      grid of one invocation: cell = total / n
    grid: a[i] -= mean                  grid: a[i] -= cell

Each run of such statements becomes one grid. A let that only the device needs stays there.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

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
from tilery.schedule.gpu.shader_support import has_little_work, obstacle
from tilery.targets.gpu import GpuTarget


def has_grid(*code: Stmt) -> bool:
    return any(isinstance(stmt, Grid) for stmt in statements(*code))


def resident_buffers(function: Function) -> set[Buffer]:
    """Return the buffers in the device's memory. A cell that no grid writes is passed by value."""
    found = set()
    bound = {stmt.buffer for stmt in statements(function.body) if isinstance(stmt, Bind)}
    escapes = effects(function.body).escapes
    for grid in (stmt for stmt in statements(function.body) if isinstance(stmt, Grid)):
        used = effects(grid)
        for buffer in used.uses.keys() - used.declares.keys():
            if buffer.rank or buffer in used.writes or buffer in bound or buffer in escapes:
                found.add(buffer)
    return found


def place_small_statements(
    function: Function, target: GpuTarget, remarks: list[Remark]
) -> Function:
    if not has_grid(function.body):
        return function
    function = replace(function, body=_with_serial_grids(function.body, target, repeated=False))
    for grid in statements(function.body):
        if (
            isinstance(grid, Grid)
            and grid.size == 1
            and not has_little_work(grid.body, target.policy)
        ):
            message = "one invocation runs it all, to spare copying its arrays in each step"
            remarks.append(Remark(Topic.DEVICE, True, grid.loc, message))
    placer = _Placer(target, resident_buffers(function))
    placer.analyse(function.body)
    return drop_stale_variables(replace(function, body=placer.block(function.body)))


def _serial_grid(*body: Stmt) -> Grid:
    return Grid((Const(1),) * 3, 1, block(*body), loc=body[0].loc)


def _with_serial_grids(body: Block, target: GpuTarget, repeated: bool) -> Block:
    """Move flat loops among repeated dispatches: one invocation beats copying arrays each time."""

    def visit(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Grid):
            return stmt
        if isinstance(stmt, Block):
            return _with_serial_grids(stmt, target, repeated)
        if not isinstance(stmt, For | While) or has_grid(stmt):
            inside = repeated or isinstance(stmt, For | While)
            changed: Stmt = map_fast_blocks(
                stmt, partial(_with_serial_grids, target=target, repeated=inside)
            )
            return changed
        found = effects(stmt)
        is_flat = isinstance(stmt, For) and not any(
            isinstance(x, For | While) and not has_little_work(x, target.policy)
            for x in statements(stmt.body)
        )
        fits = any(buffer.rank for buffer in found.uses) and not found.jumps
        is_moved = repeated and is_flat and fits and not obstacle(stmt, target.limits)
        return _serial_grid(stmt) if is_moved else stmt

    return replace(body, body=tuple(map(visit, body.body)))


class _Placer:
    def __init__(self, target: GpuTarget, resident: set[Buffer]) -> None:
        self._target = target
        self._resident = resident
        self._device_lets: dict[str, list[Let]] = {}  # These use the device's data.
        self._host_names: set[str] = set()  # The host needs these values.
        self._moved: set[int] = set()  # These are the `id`s of statements.
        self._cells: Scope[str, Buffer] = Scope()

    def analyse(self, body: Block) -> None:
        self._visit(body)
        waiting = list(self._host_names)
        while waiting:
            for let in self._device_lets.get(waiting.pop(), ()):
                waiting += (new := free_vars(let).keys() - self._host_names)
                self._host_names |= new

    def _visit(self, stmt: Stmt) -> None:
        if isinstance(stmt, Grid):
            self._host_names.update(free_vars(*stmt.groups))
        elif self._belongs_on_device(stmt):
            self._moved.add(id(stmt))
            if isinstance(stmt, Let):
                self._device_lets.setdefault(stmt.var.name, []).append(stmt)
        elif isinstance(stmt, For | While) and not has_grid(stmt):
            self._host_names.update(free_vars(stmt))
        else:
            for child in children(stmt):
                if isinstance(child, Expr) or (_is_guard(stmt) and child is not _fast(stmt)):
                    self._host_names.update(free_vars(child))
                else:
                    self._visit(child)

    def _belongs_on_device(self, stmt: Stmt) -> bool:
        if isinstance(stmt, Allocate | Bind | Free) or has_grid(stmt) or _is_guard(stmt):
            return False
        if any(isinstance(x, While) for x in statements(stmt)) or not has_little_work(
            stmt, self._target.policy
        ):
            return False
        found = effects(stmt)
        outside = found.uses.keys() - found.declares.keys()
        if any(x not in self._resident for x in outside if x.rank or x in found.writes):
            return False
        uses_device = self._resident & outside or self._device_lets.keys() & free_vars(stmt)
        return bool(uses_device) and not found.jumps and not obstacle(stmt, self._target.limits)

    def block(self, body: Block) -> Block:
        out: list[Stmt] = []
        run: list[Stmt] = []

        def flush() -> None:
            if run:
                out.append(self._with_lets(_serial_grid(*run)))
            run.clear()

        with self._cells.nested():
            for stmt in body.body:
                if isinstance(stmt, Let) and stmt.var.name in self._host_names:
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
