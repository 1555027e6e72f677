"""Emits the calls of `ir.intrinsics`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tilery.abi.native.language import OFFSETS, WORD
from tilery.abi.sort_functions import SortFunction, sort_symbol
from tilery.backends.llvm.arithmetic import from_memory
from tilery.backends.llvm.expressions import THREAD, Expressions, Term
from tilery.backends.llvm.frame import StackFrame
from tilery.backends.llvm.ssa import NULL, SsaValue, memory_type, word
from tilery.backends.llvm.texts import emit_text_call
from tilery.backends.llvm.writer import FunctionWriter
from tilery.ir.expressions import Const
from tilery.ir.intrinsics import ON_TEXTS, Intrinsic
from tilery.ir.statements import Call
from tilery.runtime.artifact import Failure
from tilery.runtime.native import (
    copy_out,
    handover,
    memory,
    on_demand,
    polls,
    refreshing,
    shadows,
    timsort,
)


def emit_intrinsic(frame: StackFrame, x: Expressions, call: Call, depth: SsaValue) -> None:
    b, args = frame.b, x.values(call.args)

    def load(type_: str, address: SsaValue) -> SsaValue:
        return b.let(type_, f"load volatile {type_}, {address.text}, align 1")

    def load_result(address: SsaValue) -> None:
        (var,) = call.results
        x.variables[var.name] = Term(from_memory(b, load(memory_type(var.type), address), var.type))

    def follow(routine: Callable[..., object], is_due: SsaValue) -> None:
        """Call a routine that brings shadows up to date, in the rare case that this is due."""
        b.store(word(shadows.FOLLOWED), outcome := b.alloca("i64"))
        with b.rarely_unless(b.compare("eq", is_due, word(0))):
            found = frame.runtime(routine, THREAD, *args, result="i64")
            frame.fail_unless(b.compare("ne", found, word(shadows.FAILED)))
            b.store(found, outcome)
        x.variables[call.results[0].name] = Term(b.load("i64", outcome))

    match call.function:
        case Intrinsic.LOAD_VOLATILE:
            load_result(args[0])
            if call.callee.opaque:  # What was written before a flag is read after it.
                b.do("fence acquire")
        case Intrinsic.LOAD_INPUT:
            inputs = b.load("ptr", x.call_field("inputs"))
            load_result(b.offset(inputs, b.mul(args[0], word(WORD))))
        case Intrinsic.FREE_THREADS:
            is_free = b.compare("eq", b.load("i64", b.offset(THREAD, OFFSETS["in_task"])), word(0))
            threads = b.select(is_free, b.load("i64", x.call_field("threads")), word(1))
            x.variables[call.results[0].name] = Term(threads)
        case Intrinsic.SORT:
            function, code = (int(arg.value) for arg in call.args[:2] if isinstance(arg, Const))
            name = sort_symbol(SortFunction(function), np.dtype(chr(code)))
            x.variables[call.results[0].name] = Term(b.call("i32", name, *args[2:]))
        case Intrinsic.NEXT_COMPARISON:
            is_wanted = frame.runtime(timsort.next_comparison, *args, result="i64")
            x.variables[call.results[0].name] = Term(is_wanted)
        case Intrinsic.THIS_THREAD:
            x.variables[call.results[0].name] = Term(b.convert("ptrtoint", THREAD, "i64"))
        case Intrinsic.THREAD_NUMBER:
            number = b.load("i64", b.offset(THREAD, OFFSETS["thread_number"]))
            x.variables[call.results[0].name] = Term(number)
        case Intrinsic.EMIT_VALUE:
            frame.fail_unless(frame.runtime(copy_out.emit_value, THREAD, *args, result="i64"))
        case Intrinsic.REFRESH_SHADOWS:
            follow(refreshing.refresh_shadows, load("i64", x.call_field("is_refresh_due")))
        case Intrinsic.LOAD_PART | Intrinsic.LOAD_KEY | Intrinsic.LOG_KEY:
            graph = b.load("ptr", x.call_field("shadows"))
            count = "logging" if call.function is Intrinsic.LOG_KEY else "incomplete"
            routine = on_demand.load_part if call.function is Intrinsic.LOAD_PART else None
            follow(routine or on_demand.load_key, load("i64", b.offset(graph, OFFSETS[count])))
        case Intrinsic.COUNT_UNLOADED:
            found = frame.runtime(on_demand.count_unloaded, THREAD, *args, result="i64")
            x.variables[call.results[0].name] = Term(found)
        case Intrinsic.HOLD_RANDOM:
            lender = load("i64", b.offset(THREAD, OFFSETS["random_state"]))
            with b.rarely_unless(b.compare("ne", lender, word(0))):
                frame.runtime(handover.hold_random, THREAD, *args, attributes="cold")
        case Intrinsic.ATTACH_LINKS:
            frame.runtime(handover.attach_links, THREAD, *args)
        case Intrinsic.HOLD_LINK:
            frame.runtime(handover.hold_link, THREAD, *args, attributes="cold")
        case Intrinsic.IS_ALONE:
            field = x.call_field("company")
            with b.rarely_unless(b.compare("ne", b.load("i64", field), word(handover.UNCOUNTED))):
                frame.runtime(handover.count_company, THREAD, attributes="cold")
            is_alone = b.compare("eq", b.load("i64", field), word(handover.ALONE))
            x.variables[call.results[0].name] = Term(is_alone)
        case Intrinsic.WATCH_INTERRUPTS:
            frame.runtime(polls.watch_interrupts, THREAD, *args)
        case Intrinsic.TAKE_INTERRUPT:
            state = b.offset(THREAD, OFFSETS["interrupts"])
            is_pending = b.compare("eq", load("i64", state), word(polls.PENDING))
            with b.rarely_unless(b.op("xor", is_pending, SsaValue("i1", "true"))):
                b.store(word(polls.WATCHED), state)
            x.variables[call.results[0].name] = Term(is_pending)
        case Intrinsic.CALLS_LEFT:
            x.variables[call.results[0].name] = Term(depth)
        case Intrinsic.HAS_MEMORY:
            owner = frame.runtime(memory.allocate, THREAD, *args, word(0), result="ptr")
            frame.runtime(memory.release, THREAD, owner)
            x.variables[call.results[0].name] = Term(b.compare("ne", owner, NULL))
        case which if which in ON_TEXTS:
            for var, value in zip(call.results, emit_text_call(frame, call, args), strict=True):
                x.variables[var.name] = Term(value)
        case Intrinsic.MOVE_ROW:
            _move_row(b, *args)
        case Intrinsic.COPY_COLUMN:
            owner = frame.runtime(memory.copy_column, THREAD, *args, result="ptr")
            with b.rarely_unless(b.compare("ne", owner, NULL)):
                frame.fail(Failure(MemoryError, "cannot grow a list", (), call.loc))
            b.store(owner, frame.place(owner))
            _, before, _, _, size, *_ = args
            first = b.offset(b.load("ptr", b.offset(owner, OFFSETS["start"])), b.mul(before, size))
            for var, value in zip(call.results, (owner, first), strict=True):
                x.variables[var.name] = Term(value)


def _move_row(
    b: FunctionWriter, column: SsaValue, size: SsaValue, source: SsaValue, target: SsaValue
) -> None:
    def row(number: SsaValue) -> SsaValue:
        return b.offset(column, b.mul(number, size))

    moved = b.load(f"i{8 * int(size.ref)}", row(source), ", align 1")
    low, high = (b.intrinsic(name, source, target) for name in ("smin", "smax"))
    first, second, rises = row(low), row(b.add(low, word(1))), b.compare("slt", source, target)
    ends = b.select(rises, first, second), b.select(rises, second, first)
    length = b.mul(b.op("sub", high, low), size)
    b.call("void", "llvm.memmove.p0.p0.i64", *ends, length, SsaValue("i1", "0"))
    b.store(moved, row(target), ", align 1")
