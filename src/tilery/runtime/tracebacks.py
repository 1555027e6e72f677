"""Makes traceback entries for lines that the interpreter never ran."""

from __future__ import annotations

import ast
import ctypes
import linecache
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FrameType, FunctionType, TracebackType

from tilery.location import Location


def callers(record: int) -> Iterator[int]:
    """Yield the site of each call that is in progress, from the latest one's record outwards.

    A record lies in its caller's stack frame. It has two words: the record before it, and the site.
    """
    while record:
        record, site = (ctypes.c_int64 * 2).from_address(record)
        yield site


def traceback_at(loc: Location | None, inner: TracebackType | None) -> TracebackType | None:
    """Return `inner` behind an entry for the place, and one for each inlined call around it."""
    while loc:
        frame, offset = _frame_at(loc)
        inner = TracebackType(inner, frame, offset, loc.line)
        loc = loc.caller
    return inner


def compiled_part(entries: TracebackType | None) -> TracebackType | None:
    """Return a traceback from its first entry that `traceback_at` has made."""
    while entries and entries.tb_frame.f_globals:
        entries = entries.tb_next
    return entries


@lru_cache(maxsize=256)
def _frame_at(loc: Location) -> tuple[FrameType, int]:
    """Return a frame and an instruction's offset in it. A generator's frame refers to no caller."""
    text = linecache.getline(loc.file, loc.line).rstrip()
    start, end = (loc.column, loc.end_column) if loc.end_column > loc.column else (0, len(text))
    span = (loc.line, loc.line, len(text[:start].encode()), len(text[:end].encode()))
    tree = ast.parse("lambda: (yield)", mode="eval")
    for node in ast.walk(tree):
        if isinstance(node, ast.expr):
            node.lineno, node.end_lineno, node.col_offset, node.end_col_offset = span
    code = next(c for c in compile(tree, "", "eval").co_consts if isinstance(c, CodeType))
    name = loc.function or "<kernel>"
    code = code.replace(co_filename=loc.file, co_name=name, co_qualname=name)
    offset = 2 * list(code.co_positions()).index(span)
    return FunctionType(code, {})().gi_frame, offset
