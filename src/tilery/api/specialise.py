"""Gets loaded code for a function and its argument types, from the cache or from the compiler.

The compiler is imported only when it is needed.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import lru_cache, partial
from types import FunctionType

from tilery.abi.signature import Sig
from tilery.errors import CompileError
from tilery.location import Location
from tilery.options import Options
from tilery.runtime.artifact import Artifact
from tilery.runtime.cache import store
from tilery.runtime.cache.identity import toolchain
from tilery.runtime.cache.kernels import CacheSlot
from tilery.runtime.entries import Entry
from tilery.runtime.library import Library

# Neither isl nor LLVM may be entered twice at once, or be left half-way by a fork.
COMPILER_LOCK = threading.RLock()
os.register_at_fork(
    before=COMPILER_LOCK.acquire,
    after_in_parent=COMPILER_LOCK.release,
    after_in_child=COMPILER_LOCK.release,
)

_EXTRA_FRAMES = 4000

_library: Library | None = None


def specialise(
    function: FunctionType, arguments: tuple[Sig, ...], options: Options, *, cache: bool
) -> Entry:
    with COMPILER_LOCK:
        slot = CacheSlot(function, arguments, options, disk=cache)
        if not (artifact := slot.load()):
            artifact = _compile(function, arguments, options, cache)
            slot.save(artifact)
        return Entry(artifact, library(cache=cache), function.__qualname__)


def library(*, cache: bool = False) -> Library:
    global _library
    with COMPILER_LOCK:
        _library = _library or Library(_library_code(cache))
        return _library


def _compile(
    function: FunctionType, arguments: tuple[Sig, ...], options: Options, cache: bool
) -> Artifact:
    from tilery.backends import llvm

    # LLVM needs no GIL, so it can compile the library while Python works on the first kernel.
    with room_to_recur(function):
        with nullcontext() if _library else _meanwhile(partial(_library_code, cache)):
            from tilery import pipeline

            program, _ = pipeline.lower(function, arguments, options)
        return llvm.compile_program(options.target.compile_shaders(program), options.cpu)


@contextmanager
def room_to_recur(function: FunctionType) -> Iterator[None]:
    """The compiler follows the nesting of the code, and each `elif` is one level more."""
    limit, code = sys.getrecursionlimit(), function.__code__
    sys.setrecursionlimit(limit + _EXTRA_FRAMES)
    try:
        yield
    except RecursionError:
        raise CompileError(
            f"'{code.co_name}' is nested too deeply to compile",
            Location(code.co_filename, code.co_firstlineno),
            "Split its longest expression or chain of branches into several statements.",
        ) from None
    finally:
        sys.setrecursionlimit(limit)


@contextmanager
def _meanwhile(work: Callable[[], object]) -> Iterator[None]:
    """Does the work on another thread, if one can be started."""
    thread = threading.Thread(target=work, name="tilery-compile")
    with suppress(RuntimeError):
        thread.start()
    try:
        yield
    finally:
        if thread.ident:
            thread.join()


@lru_cache
def _library_code(cache: bool) -> bytes:
    key = store.digest(toolchain())
    for path, code in store.read(key) if cache else ():
        store.mark_used(path)
        return code
    from tilery.backends import llvm

    code = llvm.compile_library()
    if cache:
        store.write(key, key, "library", code)
    return code
