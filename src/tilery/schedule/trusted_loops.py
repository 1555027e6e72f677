"""Thread the loops for which the user answers, where no analysis could show that to be safe.

    for i in range(n):  # trusted         parallel for task in range(count):
        s += f(a, i)                ->        own = 0
                                              for i in piece(task): own += f(a, i)
                                              partial[task] = own
                                          for task in range(count): s += partial[task]

A loop whose subscripts the model can follow is left to the planner, which has better schedules.
One whose iterations are certain to conflict keeps its order: an update of a whole array is a
reduction that the user may count on, and two threads that grow one list would corrupt memory.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.abi.table_routines import TableRoutine
from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import box_of
from tilery.analysis.work import work
from tilery.ir.build import block, lt, min_, mul
from tilery.ir.expressions import Binary, Buffer, Const, Expr, Load, Op, ThreadCount, Unary, UnaryOp
from tilery.ir.intrinsics import Intrinsic
from tilery.ir.statements import (
    Allocate,
    Bind,
    Call,
    For,
    Function,
    Let,
    LoopKind,
    Section,
    Stmt,
    Store,
    While,
)
from tilery.ir.types import OWNER
from tilery.ir.variables import with_body
from tilery.ir.visit import Node, map_children, rewrite_statements, statements
from tilery.passes.vector.vectorise.obstacles import accumulators
from tilery.polyhedral.detect import rejection
from tilery.remarks import Topic
from tilery.schedule.nest import NestContext
from tilery.schedule.tasks import TaskAxis, task_count
from tilery.schedule.transforms.parallel_reduce import in_pieces

_MAX_PIECES = 256
_PIECES_PER_THREAD = 16
_REORDERED = (Op.ADD, Op.MUL, Op.MIN, Op.MAX)


def has_trusted_loops(function: Function) -> bool:
    return any(isinstance(x, For) and x.is_trusted for x in statements(function.body))


def share_trusted_loops(function: Function, context: NestContext) -> Function:
    def visit(node: Node) -> Node:
        if not isinstance(node, Stmt) or not effects(node).has_loop:
            return node
        if not isinstance(node, For) or not (node.is_trusted or node.kind is LoopKind.PARALLEL):
            return map_children(node, visit)
        if node.kind is not LoopKind.SERIAL or node.step != 1:
            return node
        loop = _with_relaxed_reductions(node)
        if _is_regular(loop):
            return loop
        if reason := _obstacle(loop):
            context.remark(Topic.THREADING, loop.loc, f"it keeps its order: {reason}", False)
            return map_children(_untrusted(node), visit)
        return _in_tasks(_untrusted(loop), context)

    body = visit(function.body)
    assert isinstance(body, Stmt)
    return with_body(function, block(body))


def _untrusted(loop: For) -> For:
    return replace(loop, is_trusted=False, assume_independent=False)


def _with_relaxed_reductions(loop: For) -> For:
    """Return the loop, in which the cells that only accumulate may do so in any order."""
    outer = set(effects(loop).outer(effects(loop).writes))

    def relaxed(cells: set[Buffer]) -> For:
        def rule(stmt: Stmt) -> Stmt:
            match stmt:
                case Store(cell, (), Binary() as value) if cell in cells:
                    if value.op is Op.SUB and value.a == Load(cell):
                        value = Binary(Op.ADD, value.a, Unary(UnaryOp.NEG, value.b))
                    if cell.type.is_float and value.op in _REORDERED:
                        value = replace(value, relaxed=True)
                    return stmt if value is stmt.value else replace(stmt, value=value)
            return stmt

        return replace(loop, body=rewrite_statements(loop.body, rule))

    return relaxed(set(accumulators(relaxed(outer).body)))


def _is_regular(loop: For) -> bool:
    """Return whether no subscript and no count of iterations in it depends on data."""
    found = effects(loop)
    if rejection(loop) or any(isinstance(x, While) for x in statements(loop)):
        return False
    return not found.checks or not (
        found.has_exit or any(x.rank and not x.type.is_float for x in found.reads)
    )


def _obstacle(loop: For) -> str | None:
    found, sums = effects(loop), accumulators(loop.body)
    if found.jumps:
        return "it may be left early"
    if found.needs_gil:
        return "it calls back into Python"
    if found.shares_generator:
        return "it draws from a generator that all threads would share"
    for cell in found.outer(found.writes):
        if cell.rank or cell in sums:
            continue
        if cell in found.reads or cell.type == OWNER:
            return f"one iteration passes '{cell.name}' to the next"
        return f"the last value of '{cell.name}' is used afterwards"
    own = _Own(loop)
    for stmt in statements(loop.body):
        if isinstance(stmt, Store) and stmt.buffer not in sums and own.conflicts(stmt):
            return f"each iteration updates the same part of '{stmt.buffer.name}'"
        if isinstance(stmt, Call) and own.may_share_containers(stmt):
            return "it may change a container that all threads would share"
    return None


class _Own:
    """Finds the variables and the buffers that differ between iterations."""

    def __init__(self, loop: For) -> None:
        self._own: set[str | Buffer] = {loop.var.name}
        body, known = list(statements(loop.body)), 0
        while known < (known := len(self._own)):
            for stmt in body:
                self._own.update(self._made_by(stmt))
        # A container's field has a new view at each access, so its reads are another view's.
        self._views = {x.buffer for x in body if isinstance(x, Bind)}
        self._reads = effects(loop).reads

    def _made_by(self, stmt: Stmt) -> list[str | Buffer]:
        match stmt:
            case Let(var, value) if self._varies(value):
                return [var.name]
            case For(var, start, stop) if self._varies(start, stop):
                return [var.name]
            case Allocate(buffer, shape) if shape:
                return [buffer]
            case Bind() if self._varies(stmt.address):
                return [stmt.buffer]
            case Store(cell, (), value) if self._varies(value):
                return [cell]
            case Call(results) if stmt.callee.draws or stmt.callee.allocates:
                return [var.name for var in results]
            case Call(results) if stmt.snippet or stmt.callee.external:  # It may count its calls.
                return [var.name for var in results]
            case Call(results, args=args) if self._varies(*args):
                return [var.name for var in results]
        return []

    def _varies(self, *values: Expr) -> bool:
        found = effects(*values)
        return not (self._own.isdisjoint(found.names) and self._own.isdisjoint(found.uses))

    def conflicts(self, store: Store) -> bool:
        """Return whether every iteration changes the same element, and its value matters."""
        if not store.indices or store.buffer in self._own or self._varies(*store.indices):
            return False
        is_view = store.buffer in self._views
        return is_view or store.buffer in self._reads or store.buffer.type == OWNER

    def may_share_containers(self, call: Call) -> bool:
        if isinstance(call.function, TableRoutine):
            return bool(effects(call).writes) and not self._varies(call.args[0])
        if call.foreign or not effects(call).clobbers:
            return effects(call).clobbers and isinstance(call.function, Intrinsic)
        arrays = {x.argument for x in call.sections if isinstance(x, Section)}
        others = (x for n, x in enumerate(call.args) if x.type == OWNER and n not in arrays)
        return not all(map(self._varies, others))


def _in_tasks(loop: For, context: NestContext) -> Stmt:
    out: list[Stmt] = []
    amount, inside = context.let(out, "work", work(loop)), effects(loop.body)
    # The estimate may be far too low where inner loops depend on data.
    if inside.has_loop or any(isinstance(x, Call) and not x.foreign for x in statements(loop)):
        # Neighbouring pieces run at once, and short ones would write to the same cache lines. But
        # the order of a reduction must not depend on the threads.
        few = min_(mul(ThreadCount(), _PIECES_PER_THREAD), _MAX_PIECES)
        wanted: Expr = Const(_MAX_PIECES) if accumulators(loop.body) else few
        threaded_if = lt(1, ThreadCount())
    else:
        wanted = context.let(out, "wanted", task_count(context, amount, Const(_MAX_PIECES)))
        threaded_if = context.repays_threads(amount)
    axis = TaskAxis(box_of([loop])[loop.var])
    code = in_pieces(loop, context, axis, wanted, _MAX_PIECES, threaded_if, lambda part, _: part)
    return block(*out, code)
