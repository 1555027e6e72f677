"""Gets loaded code for a function and its argument types. The compiler is imported on demand."""

from __future__ import annotations

import os
import threading
from functools import cache
from types import FunctionType

from tilery.options import Options
from tilery.runtime.entries import Entry
from tilery.runtime.library import Library
from tilery.signature import Sig

# Neither isl nor LLVM may be entered twice at once, or be left half-way by a fork.
COMPILER_LOCK = threading.RLock()
os.register_at_fork(
    before=COMPILER_LOCK.acquire,
    after_in_parent=COMPILER_LOCK.release,
    after_in_child=COMPILER_LOCK.release,
)


def specialise(function: FunctionType, arguments: tuple[Sig, ...], options: Options) -> Entry:
    from tilery import pipeline
    from tilery.backends import llvm

    with COMPILER_LOCK:
        program, _ = pipeline.lower(function, arguments, options)
        return Entry(llvm.compile_program(program, options.cpu), library())


def library() -> Library:
    with COMPILER_LOCK:
        return _load_library()


@cache
def _load_library() -> Library:
    from tilery.backends import llvm

    return Library(llvm.compile_library())
