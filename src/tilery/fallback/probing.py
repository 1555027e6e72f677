"""Counts the work of one call in the interpreter, where its text cannot tell.

A search of a large tree and a pass over all of it look alike, and cost the same to copy in.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_NODES_PER_LINE = 8


class Probe:
    """Counts the lines that run in a file, until they amount to `enough` work."""

    def __init__(self, file: str, enough: int) -> None:
        self._file, self._enough = file, enough
        self.work = 0

    @contextmanager
    def counting(self) -> Iterator[None]:
        if sys.gettrace():  # A debugger or a measure of coverage comes first.
            self.work = self._enough
        else:
            sys.settrace(self._trace)
        try:
            yield
        finally:
            if sys.gettrace() == self._trace:
                sys.settrace(None)

    def _trace(self, frame: FrameType, event: str, argument: object) -> Any:
        if frame.f_code.co_filename != self._file:
            return None
        self.work += _NODES_PER_LINE
        if self.work >= self._enough:
            sys.settrace(None)
        return self._trace
