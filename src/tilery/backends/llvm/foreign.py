"""Emits calls of C functions and of snippets."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.backends.llvm.ssa import SsaValue, listed, register_type
from tilery.backends.llvm.writer import FunctionWriter
from tilery.ir.snippets import Snippet
from tilery.ir.types import Type


def call_address(
    b: FunctionWriter, address: SsaValue, args: Sequence[SsaValue], results: Sequence[Type]
) -> list[SsaValue]:
    """Call a C function, which has at most one result."""
    function = b.convert("inttoptr", address, "ptr")
    if not results:
        b.do(f"call void {function.ref}({listed(args)})")
        return []
    (type_,) = map(register_type, results)
    return [b.let(type_, f"call {type_} {function.ref}({listed(args)})")]


def call_snippet(b: FunctionWriter, snippet: Snippet, args: Sequence[SsaValue]) -> list[SsaValue]:
    """Call a snippet, and return its results."""
    b.module.linked[snippet.name], b.module.inlines = snippet.text, True
    types = [register_type(type_) for type_ in snippet.results]
    if len(types) < 2:
        return [b.call(types[0] if types else "void", snippet.name, *args)][: len(types)]
    packed = b.call(f"{{{listed(types)}}}", snippet.name, *args)
    return [b.let(type_, f"extractvalue {packed}, {n}") for n, type_ in enumerate(types)]


def snippet_value(
    b: FunctionWriter, snippet: Snippet, args: Sequence[SsaValue], number: int
) -> SsaValue:
    """Return one result of a pure snippet, which is called for each lane of vectors."""
    lanes = range(args[0].lanes if args else 1)
    return b.pack([call_snippet(b, snippet, [b.lane(x, n) for x in args])[number] for n in lanes])
