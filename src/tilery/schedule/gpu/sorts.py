"""Write out the calls of `Intrinsic.SORT_ALONG`.

A sort becomes grids of its own, unless it lies in a loop whose iterations become invocations, or
in code for the CPU. There it becomes Shell's sort, which needs no other memory.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

from tilery.ir.build import add, block, floordiv, le, lt, mod, mul, not_, sub, when
from tilery.ir.expressions import Const, Expr, Load
from tilery.ir.grids import Grid
from tilery.ir.intrinsics import Intrinsic, is_intrinsic
from tilery.ir.names import Names
from tilery.ir.statements import Block, Call, Exit, For, Function, Label, Labelled, Section, Stmt
from tilery.ir.variables import with_body
from tilery.ir.visit import rewrite_statements, statements
from tilery.passes.versions import map_fast_blocks
from tilery.remarks import Remark, Topic
from tilery.schedule.gpu.merge_sort import Rows, merge_sort, precedes
from tilery.schedule.gpu.writer import Writer, at
from tilery.targets.gpu import GpuLimits, GpuPolicy

Scheduling = Callable[[Function, list[Remark]], Function]


def schedule_with_sorts(
    function: Function,
    schedule: Scheduling,
    limits: GpuLimits,
    policy: GpuPolicy,
    remarks: list[Remark],
) -> Function:
    """Schedule the function's loops and its sorts. A trial shows which loops keep their sorts."""
    names, loops = Names(function), (x for x in statements(function.body) if isinstance(x, For))
    serial = {id(call): _shell_sort(call, names) for call in _sorts(*loops)}
    made: list[Remark] = []
    mapped = schedule(_replaced(function, serial), made)
    if serial:
        grids = (x for x in statements(mapped.body) if isinstance(x, Grid))
        labels = {x.label for x in statements(*grids) if isinstance(x, Labelled)}
        kept = {call: code for call, code in serial.items() if code.label in labels}
        if len(kept) < len(serial):
            made.clear()
            mapped = schedule(_replaced(function, kept), made)
    remarks += made
    if not _sorts(mapped.body):
        return mapped
    names = Names(mapped)

    def in_grids(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Call) and is_intrinsic(stmt, Intrinsic.SORT_ALONG):
            code = Writer(names, stmt.loc)
            merge_sort(code, _rows(stmt), limits, policy)
            message = "tiles are sorted in shared memory, and then merged in pairs"
            remarks.append(Remark(Topic.DEVICE, True, stmt.loc, message))
            return code.finish()
        changed: Stmt = inside(stmt) if isinstance(stmt, Block) else map_fast_blocks(stmt, inside)
        return changed

    def inside(body: Block) -> Block:
        return replace(body, body=tuple(in_grids(x) if _sorts(x) else x for x in body.body))

    return with_body(mapped, inside(mapped.body))


def with_serial_sorts(function: Function) -> Function:
    """Return the function with Shell's sort in place of each call that is left."""
    if not (calls := _sorts(function.body)):
        return function
    names = Names(function)
    return _replaced(function, {id(call): _shell_sort(call, names) for call in calls})


def _sorts(*code: Stmt) -> list[Call]:
    calls = (stmt for stmt in statements(*code) if isinstance(stmt, Call))
    return [call for call in calls if is_intrinsic(call, Intrinsic.SORT_ALONG)]


def _replaced(function: Function, code: dict[int, Labelled]) -> Function:
    if not code:
        return function
    return with_body(function, rewrite_statements(function.body, lambda x: code.get(id(x), x)))


def _rows(call: Call) -> Rows:
    keys, along, *shape = call.args
    assert isinstance(keys, Const) and isinstance(along, Const)
    columns = [x.buffer for x in call.sections if isinstance(x, Section) and x.buffer]
    assert len(columns) == len(call.sections)
    length = shape.pop(axis := int(along.value))

    def item(row: Expr, place: Expr) -> list[Load]:
        indices: list[Expr] = []
        for extent in reversed(shape[1:]):
            indices.insert(0, mod(row, extent))
            row = floordiv(row, extent)
        indices = [row, *indices] if shape else []
        return at(columns, *indices[:axis], place, *indices[axis:])

    count = reduce(mul, shape) if shape else Const(1)
    return Rows(count, length, [column.type for column in columns], int(keys.value), item)


def _shell_sort(call: Call, names: Names) -> Labelled:
    """Return a sort by all the columns, of which the last breaks ties as a stable sort does."""
    code, rows = Writer(names, call.loc), _rows(call)
    with code.loop("row", rows.count) as row:
        gap = code.cell("gap", rows.length)
        with code.repeat() as ordered:
            code.emit(when(le(gap, 1), Exit(ordered)))
            code.assign(gap, add(floordiv(gap, 3), 1))
            with code.loop("i", rows.length, code.let("first", gap)) as i:
                own, place = [code.let("item", x) for x in rows.item(row, i)], code.cell("j", i)
                with code.repeat() as placed:
                    code.emit(when(lt(place, gap), Exit(placed)))
                    earlier = [code.let("earlier", x) for x in rows.item(row, sub(place, gap))]
                    code.emit(when(not_(precedes(own, earlier)), Exit(placed)))
                    code.assign_all(rows.item(row, place), earlier)
                    code.assign(place, sub(place, gap))
                code.assign_all(rows.item(row, place), own)
    return Labelled(Label("sort"), block(code.finish()), loc=call.loc)
