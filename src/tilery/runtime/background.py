"""Runs work on another thread, so that the caller can go on, or can hear Ctrl-C while it waits.

A call into LLVM cannot be interrupted. After Ctrl-C it runs on to its end, and its result is
dropped. A fork or a normal exit waits for that, since neither may find LLVM half-way.
"""

from __future__ import annotations

import atexit
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

T = TypeVar("T")

_SECONDS_BETWEEN_SIGNALS = 0.1  # A signal that another thread receives does not end a wait.
_unfinished: set[threading.Event] = set()


class Job(Generic[T]):
    """Starts the work at once. If no thread can be started, the work is done here."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work = work
        self._error: BaseException | None = None
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._run, name="tilery-compile", daemon=True)
        if not sys.is_finalizing():  # A thread that starts then never runs.
            with suppress(RuntimeError):
                self._thread.start()
        if not self._thread.ident:
            self._run()

    def result(self) -> T:
        """Wait for the work and return its result. Raise whatever it raised."""
        while not self._done.wait(_SECONDS_BETWEEN_SIGNALS):
            pass
        if self._thread.ident:
            self._thread.join()
        if self._error:
            raise self._error
        return self._result

    def _run(self) -> None:
        _unfinished.add(self._done)
        try:
            self._result = self._work()
        except BaseException as error:
            self._error = error
        finally:
            self._done.set()
            _unfinished.discard(self._done)


def _wait_for_all() -> None:
    for done in list(_unfinished):
        done.wait()


@atexit.register
def _wait_unless_interrupted() -> None:
    """After an uncaught KeyboardInterrupt, a script ends by a signal and runs no C++ destructor.

    An interactive session, which has `ps1`, goes on and ends normally.
    """
    if hasattr(sys, "ps1") or not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        _wait_for_all()


os.register_at_fork(before=_wait_for_all)
