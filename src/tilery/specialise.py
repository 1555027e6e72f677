"""Gets loaded code for a function and its argument types, from the cache or from the compiler.

The compiler is imported only when it is needed.
"""

from __future__ import annotations

import os
import threading
from types import FunctionType

from tilery.cache import store
from tilery.cache.identity import toolchain
from tilery.cache.kernels import CacheSlot
from tilery.options import Options
from tilery.runtime.artifact import Artifact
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

_library: Library | None = None


def specialise(
    function: FunctionType, arguments: tuple[Sig, ...], options: Options, *, cache: bool
) -> Entry:
    with COMPILER_LOCK:
        slot = CacheSlot(function, arguments, options) if cache else None
        artifact = slot.load() if slot else None
        if not artifact:
            artifact = _compile(function, arguments, options)
            if slot:
                slot.save(artifact)
        return Entry(artifact, library(cache=cache))


def library(*, cache: bool = False) -> Library:
    global _library
    with COMPILER_LOCK:
        _library = _library or Library(_cached_library() if cache else _compile_library())
        return _library


def _compile(function: FunctionType, arguments: tuple[Sig, ...], options: Options) -> Artifact:
    from tilery import pipeline
    from tilery.backends import llvm

    program, _ = pipeline.lower(function, arguments, options)
    return llvm.compile_program(program, options.cpu)


def _compile_library() -> bytes:
    from tilery.backends import llvm

    return llvm.compile_library()


def _cached_library() -> bytes:
    key = store.digest(toolchain())
    for path, code in store.read(key):
        store.mark_used(path)
        return code
    code = _compile_library()
    store.write(key, key, "library", code)
    return code
