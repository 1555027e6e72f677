"""Move the small statements between grids to the device too, so that the host need not wait.

    grid: total += a[i]                 grid: total += a[i]
    mean = total / n            ->      grid of one invocation: cell = total / n
    grid: a[i] -= mean                  grid: a[i] -= cell

Each run of such statements becomes one grid. A let or a cell that only the device needs stays
there, and what needs only values that the host has read stays on the host.
"""

from __future__ import annotations

from collections.abc import Iterable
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
from tilery.ir.visit import Node, children, free_vars, statements
from tilery.passes.versions import map_fast_blocks
from tilery.remarks import Remark, Topic
from tilery.schedule.gpu.shader_support import fits_registers, has_little_work, obstacle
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
    placer = _placer_for(function, target)
    return drop_stale_variables(replace(function, body=placer.block(function.body)))


def _placer_for(function: Function, target: GpuTarget) -> _Placer:
    """Move to the device the small buffers that meet its values, unless the host uses them."""
    resident, found = resident_buffers(function), effects(function.body)
    movable = {
        buffer
        for buffer, declared in found.declares.items()
        if isinstance(declared, Allocate) and fits_registers(declared, target.limits)
        if buffer.rank or buffer not in found.escapes
    }
    moved: set[Buffer] = set()
    placer = _Placer(target, resident, function.body)
    # It is better to copy the small buffers of a loop than the device's arrays.
    kept = placer.wanted_by_loops & movable
    while wanted := placer.wanted & movable:
        moved |= wanted
        movable -= wanted
        placer = _Placer(target, resident | moved, function.body)
        kept |= placer.wanted_by_loops & movable
    while unwanted := moved & placer.host_buffers - kept:
        moved -= unwanted
        placer = _Placer(target, resident | moved, function.body)
    return _Placer(target, resident | moved, function.body, placer.host_names)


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
    def __init__(
        self, target: GpuTarget, resident: set[Buffer], body: Block, host_names: Iterable[str] = ()
    ) -> None:
        self._target = target
        self._resident = resident
        self._device_lets: dict[str, list[Let]] = {}  # These use the device's data.
        self.host_names = set(host_names)  # The host needs these values.
        self._moved: set[int] = set()  # These are the `id`s of statements.
        self._cells: Scope[str, Buffer] = Scope()
        self._known_to_host = frozenset(host_names)
        self.host_buffers: set[Buffer] = set()  # The host's statements use these.
        self.wanted: set[Buffer] = set()  # Only these keep some statement on the host.
        self.wanted_by_loops: set[Buffer] = set()  # Of those, loops over arrays use these.
        self._visit(body)
        waiting = list(self.host_names)
        while waiting:
            for let in self._device_lets.get(waiting.pop(), ()):
                waiting += (new := free_vars(let).keys() - self.host_names)
                self.host_names |= new
                self.host_buffers.update(effects(let).uses)

    def _needed_on_host(self, *code: Node) -> None:
        self.host_names.update(free_vars(*code))
        self.host_buffers.update(effects(*code).uses)

    def _visit(self, stmt: Stmt) -> None:
        if isinstance(stmt, Grid):
            self._needed_on_host(*stmt.groups)
        elif self._belongs_on_device(stmt):
            self._moved.add(id(stmt))
            if isinstance(stmt, Let):
                self._device_lets.setdefault(stmt.var.name, []).append(stmt)
        elif not stmt.substatements or (isinstance(stmt, For | While) and not has_grid(stmt)):
            self._needed_on_host(stmt)
        else:
            for child in children(stmt):
                if isinstance(child, Expr):
                    self._needed_on_host(child)
                elif not _is_guard(stmt) or child is _fast(stmt):
                    self._visit(child)

    def _belongs_on_device(self, stmt: Stmt) -> bool:
        if isinstance(stmt, Allocate | Bind | Free) or has_grid(stmt) or _is_guard(stmt):
            return False
        if isinstance(stmt, Let) and stmt.var.name in self._known_to_host:
            return False
        if any(isinstance(x, While) for x in statements(stmt)) or not has_little_work(
            stmt, self._target.policy
        ):
            return False
        found = effects(stmt)
        outside = found.uses.keys() - found.declares.keys()
        missing = {x for x in outside - self._resident if x.rank or x in found.writes}
        uses_device = self._resident & outside or self._device_lets.keys() & free_vars(stmt)
        if not uses_device or found.jumps or obstacle(stmt, self._target.limits):
            return False
        if isinstance(stmt, For) and any(buffer.rank for buffer in outside - missing):
            self.wanted_by_loops |= missing
        elif any(buffer.rank for buffer in missing):
            return False
        self.wanted |= missing
        return not missing

    def block(self, body: Block) -> Block:
        out: list[Stmt] = []
        run: list[Stmt] = []

        def flush() -> None:
            if run:
                out.append(self._with_lets(_serial_grid(*run)))
            run.clear()

        with self._cells.nested():
            for stmt in body.body:
                if id(stmt) not in self._moved and _may_go_first(stmt):
                    out.append(stmt)
                elif isinstance(stmt, Let) and stmt.var.name in self.host_names:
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
        if isinstance(changed, If) and changed.guard:  # Only the fallback waits for its values.
            return replace(changed, otherwise=self._after_lets(changed.otherwise))
        return changed

    def _with_lets(self, grid: Grid) -> Grid:
        return replace(grid, body=self._after_lets(grid.body))

    def _after_lets(self, body: Block) -> Block:
        used = free_vars(body).values()
        lets = [Let(var, Load(cell)) for var in used if (cell := self._cells.get(var.name))]
        return replace(body, body=(*lets, *body.body))


def _may_go_first(stmt: Stmt) -> bool:
    """Return whether the host may run it ahead of the device's statements, and not part those."""
    is_cell = isinstance(stmt, Allocate) and not stmt.shape
    return is_cell or (isinstance(stmt, Let) and not effects(stmt).uses)


def _is_guard(stmt: Stmt) -> bool:
    return isinstance(stmt, If) and stmt.guard


def _fast(stmt: Stmt) -> Block | None:
    return stmt.then if isinstance(stmt, If) else None
