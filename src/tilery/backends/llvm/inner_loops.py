"""Emits the calls of ufuncs' inner loops. `ir.inner_loops` says what their arguments are."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tilery.abi.inner_loops import InnerLoop
from tilery.abi.models.scalars import ScalarSig
from tilery.abi.native.language import OFFSETS, WORD
from tilery.backends.llvm.arithmetic import from_memory, to_memory
from tilery.backends.llvm.expressions import THREAD, Expressions, Term
from tilery.backends.llvm.frame import StackFrame
from tilery.backends.llvm.ssa import SsaValue, memory_type, word
from tilery.backends.llvm.writer import FunctionWriter
from tilery.ir.inner_loops import LoopArguments
from tilery.ir.statements import Call
from tilery.ir.types import INDEX, of_dtype
from tilery.runtime.artifact import Callback
from tilery.runtime.inner_loops import raise_from_loop
from tilery.runtime.native import inner_loops

_NUMBER_WORDS = 2  # This is room for a complex128.


def emit_inner_loop(frame: StackFrame, x: Expressions, call: Call, loop: InnerLoop) -> None:
    b, emit = frame.b, _on_arrays if call.sections else _on_numbers
    status = emit(frame, x, call, loop)
    with b.rarely_unless(b.compare("ule", status, word(inner_loops.MAX_FLAGS))):
        frame.fail_unless(b.compare("ne", status, word(inner_loops.STOPPED)))
        site = Callback(raise_from_loop, (ScalarSig(np.dtype(np.int64)),), call.loc)
        frame.call_host(site, [INDEX], [status])
        b.jump(frame.failure)
    x.variables[call.results[0].name] = Term(status)


def _on_arrays(frame: StackFrame, x: Expressions, call: Call, loop: InnerLoop) -> SsaValue:
    b, given = frame.b, LoopArguments.of(call)
    fields = {
        "placement": x.value(given.placement),
        "item_work": x.value(given.item_work),
        "size_count": word(len(given.core_sizes)),
        "step_count": word(len(given.core_steps)),
        "stack_rank": word(len(given.stack_shape)),
    }
    for name in ("core_sizes", "core_steps", "stack_shape", "stack_strides", "first_items"):
        fields[name] = _words(b, x.values(getattr(given, name)))
    record = b.alloca(f"[{inner_loops.LoopCall.WORDS} x i64]")
    for name, value in fields.items():
        b.store(value, b.offset(record, OFFSETS[name]))
    site = frame.unit.site(loop)
    return frame.runtime(inner_loops.run_inner_loop, THREAD, site, record, result="i64")


def _on_numbers(frame: StackFrame, x: Expressions, call: Call, loop: InnerLoop) -> SsaValue:
    b, dtypes = frame.b, loop.dtypes
    numbers = [b.alloca(f"[{_NUMBER_WORDS} x i64]", _NUMBER_WORDS * WORD) for _ in dtypes]
    parts = [
        b.offset(number, offset)
        for number, dtype in zip(numbers, dtypes, strict=True)
        for offset in range(0, dtype.itemsize, of_dtype(dtype).size)
    ]
    for argument, place in zip(call.args, parts, strict=False):
        b.store(to_memory(b, x.value(argument), argument.type), place)
    arrays = _words(b, numbers), _words(b, [word(dtype.itemsize) for dtype in dtypes])
    site = frame.unit.site(loop)
    status = frame.runtime(inner_loops.run_inner_loop_once, THREAD, site, *arrays, result="i64")
    for var, place in zip(call.results[1:], parts[len(call.args) :], strict=True):
        x.variables[var.name] = Term(from_memory(b, b.load(memory_type(var.type), place), var.type))
    return status


def _words(b: FunctionWriter, values: Sequence[SsaValue]) -> SsaValue:
    """Return an array on the stack that holds these integers or pointers."""
    array = b.alloca(f"[{len(values)} x i64]")
    for position, value in enumerate(values):
        b.store(value, b.offset(array, position * WORD))
    return array
