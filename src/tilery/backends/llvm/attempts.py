"""Emits what lets a failed attempt or call be undone: logs, saves, and the way to `otherwise`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tilery.abi.native.language import OFFSETS, WORD
from tilery.analysis.effects import effects
from tilery.backends.llvm.access import alias_tag
from tilery.backends.llvm.expressions import THREAD, Expressions
from tilery.backends.llvm.frame import StackFrame
from tilery.backends.llvm.ssa import NULL, SsaValue, word
from tilery.backends.llvm.unit import store_slots
from tilery.errors import LimitError
from tilery.ir.build import add, sub
from tilery.ir.statements import Block, Save
from tilery.ir.types import INDEX
from tilery.ir.visit import statements
from tilery.runtime.artifact import Failure
from tilery.runtime.native import undo, undo_call


@contextmanager
def attempt(frame: StackFrame, x: Expressions, body: Block, otherwise: str) -> Iterator[None]:
    """Let a failure in the code of the body, which is emitted meanwhile, jump to a label."""
    b, found = frame.b, effects(body)
    cells = [cell for cell in found.outer(found.writes) if x.buffers[cell].is_register]
    before = [b.load(x.cell_type(cell.type), x.buffers[cell].address) for cell in cells]
    saves = any(isinstance(stmt, Save) and not stmt.for_call for stmt in statements(body))
    outer_log, frame.log = frame.log, _new_log(frame) if saves else NULL
    with frame.catching() as (failed, release):
        yield
    if saves:
        frame.runtime(undo.forget_saved, THREAD, frame.log)
    b.jump(done := b.label())
    b.start(failed)
    recovered = frame.runtime(undo.recover, THREAD, frame.log, result="i64", attributes="cold")
    frame.log = outer_log
    frame.fail_unless(recovered)
    release()
    for cell, value in zip(cells, before, strict=True):
        b.store(value, x.buffers[cell].address)
    b.jump(otherwise)
    b.start(done)


def _new_log(frame: StackFrame) -> SsaValue:
    """Return an empty log. In a task, which cannot recover, return null."""
    b = frame.b
    log = b.alloca(f"[{undo.UndoLog.WORDS} x i64]")
    for number in range(undo.UndoLog.WORDS):
        b.store(word(0), b.offset(log, number * WORD))
    in_task = b.load("i64", b.offset(THREAD, OFFSETS["in_task"]))
    return b.select(b.compare("eq", in_task, word(0)), log, NULL)


def save(frame: StackFrame, x: Expressions, stmt: Save) -> None:
    if stmt.for_call:
        _save_for_call(frame, x, stmt)
    else:
        _save_box(frame, x, stmt, undo.save_box, frame.log, MemoryError)


def _save_for_call(frame: StackFrame, x: Expressions, stmt: Save) -> None:
    """Emit a save that, for one element of an array that has been copied whole, sets its mark."""
    b, owner = frame.b, x.buffers[stmt.buffer].owner
    tag, done = alias_tag(b, "saved"), b.label()
    b.leave_unless(b.compare("ne", owner, NULL), done, likely=True)
    state = b.load("i64", b.offset(owner, OFFSETS["references"]), tag)
    with b.conditional():
        if all(stop == add(start, 1) for start, stop in zip(stmt.starts, stmt.stops, strict=True)):
            shift, other = stmt.buffer.type.size.bit_length() - 1, b.label()
            is_marking = b.compare("eq", state, word(undo_call.MARKING - shift))
            b.leave_unless(is_marking, other, likely=True)
            with b.conditional():
                marks = b.load("ptr", b.offset(owner, OFFSETS["marks"]), tag)
                place = x.access(stmt.buffer, stmt.starts).scalar_pointer()
                number = b.op("ashr", b.convert("ptrtoint", place, "i64"), word(shift))
                b.store(SsaValue("i8", "1"), b.offset(marks, number), alias_tag(b, "marks"))
            b.jump(done)
            b.start(other)
        b.leave_unless(b.compare("slt", state, word(0)), done)
        _save_box(frame, x, stmt, undo_call.save_for_call, owner, LimitError)
    b.start(done)


def _save_box(
    frame: StackFrame,
    x: Expressions,
    stmt: Save,
    routine: Callable[..., int],
    keeper: SsaValue,
    failure: type[Exception],
) -> None:
    b, rank = frame.b, stmt.buffer.rank
    shape = x.values(tuple(map(sub, stmt.stops, stmt.starts)))
    layout = b.shared_alloca(f"[{2 * rank} x i64]")
    store_slots(b, layout, (INDEX,) * (2 * rank), [*shape, *x.buffers[stmt.buffer].strides])
    origin = x.access(stmt.buffer, stmt.starts).scalar_pointer()
    box = origin, word(stmt.buffer.type.size), word(rank), layout, b.offset(layout, rank * WORD)
    saved = frame.runtime(routine, THREAD, keeper, *box, result="i64")
    with b.rarely_unless(b.compare("ne", saved, word(0))):
        frame.fail(Failure(failure, "cannot keep a copy of an array", (), stmt.loc))
