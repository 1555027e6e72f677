"""Does work in a forked child, so that a crash, a hang or a side effect stays there."""

from __future__ import annotations

import faulthandler
import gc
import os
import pickle
import random
import resource
import signal
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO, NoReturn, TypeVar

from tilery.tools.checking.isolation import detach_files

T = TypeVar("T")

TIMED_OUT = (-signal.SIGPROF, -signal.SIGALRM)
_WALL_TIME_FACTOR = 20  # A child may take this many times its CPU limit in wall time.


def limit_time(seconds: float) -> None:
    """End this child after that much more CPU time, even in native code. 0 lifts the limit."""
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_REAL, seconds and _WALL_TIME_FACTOR * (seconds + 1))


def result_of(work: Callable[[], T]) -> tuple[T | None, int]:
    """Run `work` in a child, and return its result and the child's exit code.

    The result is None if `work` did not return. The code is negative if a signal ended the child.
    """
    reading, writing = os.pipe()
    drawn = random.getstate()
    with open(reading, "rb") as source, open(writing, "wb") as sink:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = os.fork()  # Tilery's thread pool survives a fork.
        if not child:
            random.setstate(drawn)  # A fork reseeds the generator.
            _serve(work, sink)
        result = None
        try:
            sink.close()
            with suppress(EOFError, pickle.UnpicklingError):
                result = pickle.load(source)
        except BaseException:
            os.kill(child, signal.SIGKILL)
            raise
        finally:
            status = os.waitpid(child, 0)[1]
    return result, os.waitstatus_to_exitcode(status)


def _serve(work: Callable[[], object], sink: BinaryIO) -> NoReturn:
    status = 1
    try:
        gc.freeze()  # A collection would copy all of the parent's pages.
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for code in TIMED_OUT:
            signal.signal(-code, signal.SIG_DFL)
        detach_files(keep=sink.fileno())
        pickle.dump(work(), sink, pickle.HIGHEST_PROTOCOL)
        sink.flush()
        status = 0
    finally:
        os._exit(status)
