"""Counts references inline, for code that follows pointers and never runs in a task.

Only a positive count changes. A null reference counts on a word of the thread that stays 0.
"""

from __future__ import annotations

from tilery.abi.native.language import OFFSETS, symbol
from tilery.backends.llvm.access import alias_tag
from tilery.backends.llvm.expressions import THREAD
from tilery.backends.llvm.ssa import NULL, SsaValue, word
from tilery.backends.llvm.writer import FunctionWriter
from tilery.runtime.native import memory


def retain(b: FunctionWriter, owner: SsaValue) -> None:
    _step(b, owner, "add")


def release(b: FunctionWriter, owner: SsaValue) -> None:
    count = _step(b, owner, "sub")
    with b.rarely_unless(b.compare("ne", count, word(1))):
        b.call("void", symbol(memory.destroy.__name__), THREAD, owner, attributes="nounwind")


def _step(b: FunctionWriter, owner: SsaValue, operation: str) -> SsaValue:
    """Change the count by one, and return what it was."""
    assert not OFFSETS["references"]
    place = b.select(b.compare("eq", owner, NULL), b.offset(THREAD, OFFSETS["null_count"]), owner)
    count = b.load("i64", place, tag := alias_tag(b, "counts"))
    is_counted = b.convert("zext", b.compare("sgt", count, word(0)), "i64")
    b.store(b.op(operation, count, is_counted), place, tag)
    return count
