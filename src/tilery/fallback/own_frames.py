"""Make a traceback look as it would have, had the interpreter run the whole function."""

from __future__ import annotations

import os
from itertools import islice
from types import TracebackType

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def without_own_frames(entry: TracebackType | None) -> TracebackType | None:
    while entry and entry.tb_frame.f_code.co_filename.startswith(_PACKAGE):
        entry = entry.tb_next
    return entry


def merged(head: TracebackType) -> TracebackType:
    """Return a traceback with one entry for the function's frame and its region's line."""
    frame, inner = head.tb_frame, without_own_frames(head.tb_next)
    code, inner_code = frame.f_code, inner.tb_frame.f_code if inner else None
    if not (inner and inner_code) or (
        (inner_code.co_filename, inner_code.co_name) != (code.co_filename, code.co_name)
    ):
        return TracebackType(inner, frame, head.tb_lasti, head.tb_lineno)
    # The function still has the region's statements, and so an instruction with the right carets.
    wanted = next(islice(inner_code.co_positions(), inner.tb_lasti // 2, None))
    candidates = [
        (position != wanted, position[2] != wanted[2], 2 * index)
        for index, position in enumerate(code.co_positions())
        if position[0] == inner.tb_lineno
    ]
    if not candidates:
        return TracebackType(inner, frame, head.tb_lasti, head.tb_lineno)
    return TracebackType(inner.tb_next, frame, min(candidates)[-1], inner.tb_lineno)
