"""Explains the dependences that a scan may have through arrays."""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.effects import effects
from tilery.analysis.integers.linear import Linear
from tilery.ir.build import all_of, block, const, in_range, sub, when
from tilery.ir.expressions import Buffer, Expr, Load
from tilery.ir.statements import Allocate, Let, Stmt, Store
from tilery.ir.types import INDEX
from tilery.ir.visit import flattened, free_vars, rewrite, substitute
from tilery.schedule.gpu.cases import cases_of, holds, resolved, tests_in
from tilery.schedule.gpu.recurrences import Recurrence, is_known
from tilery.schedule.gpu.sweeps import Sweep


def with_previous_in_cells(sweep: Sweep) -> Sweep:
    """Keep in a cell the element that each iteration leaves for the next.

                                            last = a[0]
    for i in range(1, n):                   for i in range(1, n):
        a[i] = a[i - 1] + x[i]      ->          previous = last
                                                last = previous + x[i]; a[i] = last
    """
    for buffer in sweep.carried if len(sweep.loops) == 1 else ():
        sweep = _with_cell(sweep, buffer) or sweep
    return sweep


def _with_cell(sweep: Sweep, buffer: Buffer) -> Sweep | None:
    (loop,), found, body = sweep.loops, effects(sweep.body), list(flattened(sweep.body))
    stores = [x for x in body if isinstance(x, Store) and x.buffer is buffer]
    if len(stores) != 1 or len(found.writes[buffer]) != 1 or found.has_exit:
        return None
    (store,) = stores
    own = [Linear.of(index) for index in store.indices]
    others = [term for index in own for term in index.terms if term != loop.var]
    if effects(*others).reads or not {loop.var.name, *found.binds}.isdisjoint(free_vars(*others)):
        return None
    if not any(abs(index.coefficient(loop.var)) == 1 for index in own):
        return None

    def before(counter: Expr) -> tuple[Expr, ...]:
        return tuple(substitute(x, {loop.var.name: sub(counter, 1)}) for x in store.indices)

    earlier = [*map(Linear.of, before(loop.var))]
    if any([*map(Linear.of, x)] not in (own, earlier) for x in found.reads.get(buffer, ())):
        return None
    cell = Buffer(buffer.name, buffer.type)
    previous = sweep.context.names.fresh("previous", buffer.type)

    def rule(node: Expr | Stmt) -> Expr | Stmt:
        if not isinstance(node, Load) or node.buffer is not buffer:
            return node
        return previous if [*map(Linear.of, node.indices)] == earlier else node

    position = body.index(store)
    body[position : position + 1] = Store(cell, (), store.value), replace(store, value=Load(cell))
    first, shape = before(loop.start), sweep.context.around.declarations[buffer].shape
    load = when(all_of(map(in_range, first, shape)), Store(cell, (), Load(buffer, first)))
    return replace(
        sweep,
        body=block(Let(previous, Load(cell)), *(rewrite(stmt, rule) for stmt in body)),
        before=(*sweep.before, Allocate(cell), Store(cell, (), const(0, cell.type)), load),
        carried=tuple(cell if x is buffer else x for x in sweep.carried),
    )


def is_numbered(buffer: Buffer, sweep: Sweep, recurrence: Recurrence) -> bool:
    """Return whether a rising counter gives each iteration elements of its own to write."""
    counters = [cell for cell in sweep.cells if cell.type == INDEX]
    return buffer not in effects(sweep.body).reads and any(
        _numbers(counter, buffer, axis, recurrence)
        for counter in counters
        for axis in range(buffer.rank)
    )


def _numbers(counter: Buffer, buffer: Buffer, axis: int, recurrence: Recurrence) -> bool:
    """Return whether each store's index lies among those that its iteration counts past."""
    stores = [(x, y.indices[axis]) for x, y in recurrence.stores if y.buffer is buffer]
    update, old = recurrence.update(counter), Load(counter)
    parts = [update, *(part for store in stores for part in store)]
    tests = dict.fromkeys(test for part in parts for test in tests_in(recurrence, part))
    if not all(map(is_known, parts)) or not (cases := cases_of(list(tests))):
        return False
    places: list[tuple[Linear, int]] = []
    for case in cases:
        step = Linear.of(sub(resolved(recurrence, update, case), old))
        if step.terms or step.constant < 0:
            return False
        reached = (index for path, index in stores if holds(recurrence, path, case))
        places += ((Linear.of(resolved(recurrence, x, case)), step.constant) for x in reached)
    if not places:
        return True
    terms, least = places[0][0].terms, min(place.constant for place, _ in places)
    return all(x == old or recurrence.is_invariant(x) for x in terms) and all(
        place.terms == terms and place.constant - least < step * abs(terms.get(old, 0))
        for place, step in places
    )
