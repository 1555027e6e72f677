"""Counts the work of one call or one loop in the interpreter, where its text cannot tell.

A search of a large tree and a pass over all of it look alike, and cost the same to copy in.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from tilery.location import is_ours

_NODES_PER_LINE = 8


class Probe:
    """Counts the lines that run in a file and its callees, until they amount to `enough` work."""

    def __init__(self, file: str, enough: int) -> None:
        self._file, self._enough = file, enough
        self._lines = range(0)
        self.work = 0

    @property
    def has_enough(self) -> bool:
        return self.work >= self._enough

    @contextmanager
    def counting(self) -> Iterator[None]:
        self._start()
        try:
            yield
        finally:
            self._stop()

    def count_while_in(self, frame: FrameType, lines: range) -> None:
        """Count until a running frame leaves these lines."""
        if self._start():
            self._lines, frame.f_trace = lines, self._trace_frame

    def _start(self) -> bool:
        if sys.gettrace():  # A debugger or a measure of coverage comes first.
            self.work = self._enough
            return False
        sys.settrace(self._trace)
        return True

    def _stop(self) -> None:
        if sys.gettrace() == self._trace:
            sys.settrace(None)

    def _trace(self, frame: FrameType, event: str, argument: object) -> Any:
        file, caller = frame.f_code.co_filename, frame.f_back
        if file != self._file and (is_ours(file) or not (caller and caller.f_trace)):
            return None
        self.work += _NODES_PER_LINE
        if self.has_enough:
            self._stop()
        return self._trace

    def _trace_frame(self, frame: FrameType, event: str, argument: object) -> None:
        self.work += _NODES_PER_LINE
        if self.has_enough or event == "return" or frame.f_lineno not in self._lines:
            frame.f_trace = None
            self._stop()
