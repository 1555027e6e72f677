"""Emits the intrinsics that work on strings."""

from __future__ import annotations

from tilery.backends.llvm.expressions import THREAD
from tilery.backends.llvm.frame import StackFrame
from tilery.backends.llvm.ssa import NULL, SsaValue, word
from tilery.ir.intrinsics import Intrinsic
from tilery.ir.statements import Call
from tilery.runtime.artifact import Failure
from tilery.runtime.native import texts

_ONLY_READS = "memory(read) willreturn nounwind"  # So a key that is used twice is hashed once.


def emit_text_call(frame: StackFrame, call: Call, args: list[SsaValue]) -> list[SsaValue]:
    """Emit one of `ON_TEXTS`, and return its results."""
    b = frame.b
    match call.function:
        case Intrinsic.COPY_BYTES:
            b.call("void", "llvm.memcpy.p0.p0.i64", *args, SsaValue("i1", "0"))
            return [word(0)]
        case Intrinsic.FIND_BYTE:
            found = b.call(
                "ptr",
                "memchr",
                args[0],
                b.convert("trunc", args[1], "i32"),
                args[2],
                attributes=_ONLY_READS,
            )
            return [b.convert("ptrtoint", found, "i64")]
        case Intrinsic.APPEND_TEXT:
            address = b.shared_alloca("i64")
            owner = frame.runtime(texts.append_text, THREAD, *args, address, result="ptr")
            with b.rarely_unless(b.compare("ne", owner, NULL)):
                frame.fail(Failure(MemoryError, "", (), call.loc))
            b.store(owner, frame.place(owner))
            return [owner, b.load("i64", address)]
    attributes = "" if call.function is Intrinsic.COPY_TEXT else _ONLY_READS
    return [
        frame.runtime(getattr(texts, call.function), *args, result="i64", attributes=attributes)
    ]
