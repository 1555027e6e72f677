"""Emits the calls of the routines that reshape hash tables."""

from __future__ import annotations

from tilery.abi.native.language import symbol
from tilery.backends.llvm.expressions import THREAD, Expressions, Term
from tilery.backends.llvm.writer import FunctionWriter
from tilery.ir.statements import Call
from tilery.ir.types import OWNER
from tilery.runtime.native.heap import HEADER


def emit_table_call(b: FunctionWriter, x: Expressions, call: Call) -> None:
    """A table is passed by its owner, so that no header is put on the stack with its references."""
    given = zip(call.args, x.values(call.args), strict=True)
    args = [b.offset(value, HEADER) if arg.type == OWNER else value for arg, value in given]
    result = b.call("i64", symbol(call.function), THREAD, *args, attributes="nounwind")
    x.variables[call.results[0].name] = Term(result)
