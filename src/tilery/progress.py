"""Tells a user at a terminal what a long compilation is doing."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

QUIET_SECONDS = 3.0
_SECONDS_BETWEEN_UPDATES = 0.25

_stage = ""  # A process runs one compilation at a time.


def begin_stage(description: str) -> None:
    """Record what the compiler is about to do."""
    global _stage
    _stage = description


@contextmanager
def reported(function: str) -> Iterator[None]:
    """Keep one line up to date on standard error, if it is a terminal and the work takes long."""
    stream, finished = sys.stderr, threading.Event()
    reporter = threading.Thread(
        target=_report, args=(stream, function, finished), name="tilery-progress", daemon=True
    )
    try:
        # The stream may be missing or closed, and the system may have no thread to give.
        with suppress(AttributeError, ValueError, OSError, RuntimeError):
            if stream.isatty():
                reporter.start()
        yield
    finally:
        finished.set()
        if reporter.is_alive():
            reporter.join()


def _report(stream: TextIO, function: str, finished: threading.Event) -> None:
    start, shown = time.monotonic(), 0
    if finished.wait(QUIET_SECONDS):
        return
    with suppress(OSError, ValueError):
        while True:
            line = f"tilery: compiling {function!r} for {time.monotonic() - start:.0f} s: {_stage}"
            line = line[: _columns(stream) - 1].ljust(shown)  # A line that wraps cannot be erased.
            print(f"\r{line}", end="", file=stream, flush=True)
            shown = len(line)
            if finished.wait(_SECONDS_BETWEEN_UPDATES):
                break
        print(f"\r{'':{shown}}\r", end="", file=stream, flush=True)


def _columns(stream: TextIO) -> int:
    with suppress(AttributeError, OSError, ValueError):
        return os.get_terminal_size(stream.fileno()).columns or 80
    return 80
