"""Gets loaded code for a function and its argument types, from the cache or from the compiler.

The compiler is imported only when it is needed.
"""

from __future__ import annotations

import gc
import importlib
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING

import numpy as np

from tilery import progress
from tilery.abi.patches import without_patches
from tilery.abi.signature import Sig
from tilery.errors import CompileError
from tilery.location import Location
from tilery.options import Options
from tilery.runtime.artifact import Artifact
from tilery.runtime.background import Job
from tilery.runtime.cache import store
from tilery.runtime.cache.identity import toolchain
from tilery.runtime.cache.kernels import CacheSlot
from tilery.runtime.entries import Entry
from tilery.runtime.library import Library, Part

if TYPE_CHECKING:
    from tilery.ir.statements import Program

# Neither isl nor LLVM may be entered twice at once, or be left half-way by a fork.
COMPILER_LOCK = threading.RLock()
os.register_at_fork(
    before=COMPILER_LOCK.acquire,
    after_in_parent=COMPILER_LOCK.release,
    after_in_child=COMPILER_LOCK.release,
)

_EXTRA_FRAMES = 4000
# The compiler makes many objects and few cycles, so frequent collections only cost it time.
# With so many, most whole programs need only the one that runs beside LLVM.
_OBJECTS_PER_COLLECTION = 2_000_000

_library: Library | None = None
_library_jobs: dict[Part, Job[bytes]] = {}


def specialise(
    function: FunctionType, arguments: tuple[Sig, ...], options: Options, *, cache: bool
) -> Entry:
    """Return loaded code for these kinds of argument. Raise CompileError if there can be none."""
    with COMPILER_LOCK:
        options = replace(options, target=options.target.fitted())
        slot = CacheSlot(function, arguments, options, disk=cache)
        if not (artifact := slot.load()):
            artifact = _compile(function, arguments, options, cache)
            slot.save(artifact)
        if artifact.uses_objects:
            _start_library(cache, Part.OBJECTS)
        if options.target.has_device:
            _start_library(cache, Part.DEVICES)
        return Entry(
            artifact,
            library(cache=cache),
            function.__qualname__,
            undo=options.undo,
            has_device=options.target.has_device,
            handled_errors=options.handled_errors,
        )


def library(*, cache: bool = False) -> Library:
    """Return the run-time library, which the first call loads."""
    global _library
    with COMPILER_LOCK:
        if not _library:
            _library = Library(_library_part(cache, Part.CORE), partial(_library_part, False))
        return _library


def library_for_devices() -> Library:
    """Return the run-time library, for a device that may be opened before any kernel is loaded."""
    with COMPILER_LOCK:
        _start_library(True, Part.DEVICES)
        return library(cache=True)


@contextmanager
def compiling(function: FunctionType) -> Iterator[None]:
    """Surround any use of the compiler: take its lock, report its progress and let it recur.

    The compiler follows the nesting of the code, in which each `elif` is one level more. Raise
    CompileError if even the higher recursion limit is reached.
    """
    code = function.__code__
    with (
        COMPILER_LOCK,
        without_patches(),
        np.errstate(all="ignore"),
        progress.reported(function.__qualname__),
    ):
        limit, thresholds = sys.getrecursionlimit(), gc.get_threshold()
        try:
            gc.set_threshold(thresholds[0] and max(thresholds[0], _OBJECTS_PER_COLLECTION))
            sys.setrecursionlimit(limit + _EXTRA_FRAMES)
            yield
        except RecursionError:
            raise CompileError(
                f"'{code.co_name}' is nested too deeply to compile",
                Location(code.co_filename, code.co_firstlineno),
                "Split its longest expression or chain of branches into several statements.",
            ) from None
        finally:
            sys.setrecursionlimit(limit)
            gc.set_threshold(*thresholds)


def _compile(
    function: FunctionType, arguments: tuple[Sig, ...], options: Options, cache: bool
) -> Artifact:
    with compiling(function):
        progress.begin_stage("importing the compiler")
        _importing("tilery.backends.llvm").result()
        # LLVM needs no GIL, so it can compile the library while Python works on the first kernel.
        _start_library(cache, Part.CORE)
        if options.target.has_device:
            _start_library(cache, Part.DEVICES)
        _importing("tilery.pipeline").result()
        _importing("tilery.schedule.cpu.scheduler").result()
        from tilery import pipeline
        from tilery.backends import llvm

        def foresee(stage: str, program: Program) -> None:
            if stage == "frontend" and llvm.may_use_objects(program):
                _start_library(cache, Part.OBJECTS)

        program, _ = pipeline.lower(function, arguments, options, foresee)
        progress.begin_stage("generating machine code")
        return llvm.compile_program(options.target.compile_shaders(program), options.cpu)


@lru_cache
def _importing(module: str) -> Job[ModuleType]:
    """Import a module where Ctrl-C cannot reach. In the midst of islpy, that aborts the process."""
    return Job(partial(importlib.import_module, module))


def _start_library(cache: bool, part: Part) -> None:
    if part not in _library_jobs:
        _library_jobs[part] = Job(partial(_library_code, cache, part))


def _library_part(cache: bool, part: Part) -> bytes:
    with COMPILER_LOCK:
        _start_library(cache, part)
        try:
            return _library_jobs[part].result()
        except Exception:
            del _library_jobs[part]  # The next call tries again.
            raise


def _library_code(cache: bool, part: Part) -> bytes:
    key = store.digest((toolchain(), part.value))
    for path, code in store.read(key) if cache else ():
        store.mark_used(path)
        return code
    _importing("tilery.backends.llvm").result()
    from tilery.backends import llvm

    code = llvm.compile_library(part)
    if cache:
        store.write(key, key, "library", code)
    return code
