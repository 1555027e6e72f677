"""Loads the run-time library, and lets Python call it."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable, Sequence
from enum import StrEnum
from functools import cached_property
from typing import Any

from tilery.abi.models.arrays import new_array
from tilery.abi.native.language import symbol
from tilery.abi.native.records import keep
from tilery.runtime import device_routines, errstate, object_routines
from tilery.runtime.artifact import Artifact
from tilery.runtime.linker import Image, python_api
from tilery.runtime.native import (
    calls,
    captures,
    handover,
    heap,
    inner_loops,
    memory,
    polls,
    pool,
    shadows,
    stack_limits,
    state,
    undo,
    undo_call,
)
from tilery.runtime.threads import get_num_threads, limits

# Kernels and the other parts call these.
_EXPORTS: tuple[Callable[..., object], ...] = (
    calls.begin_run,
    calls.call_host,
    calls.drop_match,
    calls.match_call,
    calls.raise_error,
    calls.release_outputs,
    calls.run_entry,
    calls.start_call,
    calls.unify_maps,
    polls.watch_interrupts,
    stack_limits.limit_stack,
    stack_limits.prepare_calls,
    polls.poll,
    calls.try_entries,
    handover.attach_links,
    handover.count_company,
    handover.ensure_gil,
    handover.hold_link,
    handover.hold_random,
    handover.offer_gil,
    handover.release_gil,
    handover.stop,
    handover.take_gil,
    heap.adopt_chunks,
    heap.free_chunks,
    inner_loops.run_inner_loop,
    inner_loops.run_inner_loop_once,
    keep,
    new_array,
    memory.allocate,
    memory.allocate_alone,
    memory.allocate_in_heap,
    memory.allocate_in_numpy,
    memory.allocate_result,
    memory.assign,
    memory.copy_column,
    memory.destroy,
    memory.end_memory,
    memory.free_spares,
    memory.release,
    memory.release_all,
    memory.retain,
    pool.run_parallel,
    undo.forget_saved,
    undo.recover,
    undo.save_box,
    undo_call.save_for_call,
)
_METH_FASTCALL_KEYWORDS = 0x82


class Part(StrEnum):
    """Each part of the library is compiled and loaded when a program first needs it."""

    CORE = "core"
    OBJECTS = "objects"
    DEVICES = "devices"


PART_MODULES = {
    Part.OBJECTS: [f"tilery.runtime.native.{name}" for name in object_routines.MODULES],
    Part.DEVICES: [f"tilery.runtime.device.{name}" for name in device_routines.MODULES],
}
_PART_EXPORTS = {Part.OBJECTS: object_routines.EXPORTS, Part.DEVICES: device_routines.EXPORTS}
_PART_OF_MODULE = {module: part for part, modules in PART_MODULES.items() for module in modules}


class Library:
    """The loaded library. A process has only one."""

    def __init__(self, code: bytes, code_of: Callable[[Part], bytes]) -> None:
        """`code` is the core's. `code_of` gives another part's, once a program needs that."""
        self._code_of = code_of
        self._parts: dict[Part, Image] = {}
        threads = limits()
        self._image = Image(code, "tilery runtime")
        self._image.never_unload()
        for routine in _EXPORTS:
            self._image.export(symbol(routine.__name__))
        self._workers = self._started = 0
        self._grow = self._grow_pool
        self._call(state.initialise, threads.process_address, threads.key, id(self._grow))
        self._call(captures.name_attributes, *map(id, captures.ATTRIBUTES))
        self._call(state.watch_errstate, id(errstate.VARIABLE))
        self._call(state.set_main_thread, threading.main_thread().ident or 0)
        self._probe = Exception()
        self._call(inner_loops.start_inner_loops, id(self._probe))
        os.register_at_fork(after_in_child=self._after_fork)
        self._name = ctypes.create_string_buffer(b"kernel")
        self._methods: dict[object, Any] = {}  # Each is the PyMethodDef of a routine.
        # Builtins point into this object until the process ends.
        python_api("Py_IncRef", None, ctypes.py_object)(self)

    def address(self, routine: Callable[..., object]) -> int:
        part = _PART_OF_MODULE.get(routine.__module__)
        return (self._loaded(part) if part else self._image).address(symbol(routine.__name__))

    def load(self, artifact: Artifact, name: str, *, has_device: bool = False) -> Image:
        """Load a program's code, after the routines that it calls."""
        if artifact.uses_objects:
            self._loaded(Part.OBJECTS)
        if has_device:
            self._loaded(Part.DEVICES)
        return Image(artifact.code, name)

    def _loaded(self, part: Part) -> Image:
        if part not in self._parts:
            image = Image(self._code_of(part), f"tilery {part}")
            image.never_unload()
            # Of two threads that get here, only the first one's code and variables are ever used.
            if self._parts.setdefault(part, image) is image:
                for name in _PART_EXPORTS[part]:
                    image.export(symbol(name))
        return self._parts[part]

    @property
    def leaked_blocks(self) -> int:
        """How many small blocks have still had a reference when their calls ended."""
        counter = ctypes.PYFUNCTYPE(ctypes.c_int64)(self.address(heap.leak_counter))()
        return ctypes.c_int64.from_address(counter).value

    @cached_property
    def copied_values(self) -> ctypes.c_int64:
        """It counts the objects and the items that have been copied to shadows or from them."""
        counter = ctypes.PYFUNCTYPE(ctypes.c_int64)(self.address(shadows.copy_counter))()
        return ctypes.c_int64.from_address(counter)

    def builtin(
        self, routine: Callable[..., object], table: Sequence[object]
    ) -> Callable[..., Any]:
        """Return a routine such as `calls.dispatch` as a Python function over a table."""
        if routine not in self._methods:
            words = ctypes.addressof(self._name), self.address(routine), _METH_FASTCALL_KEYWORDS
            self._methods.setdefault(routine, (ctypes.c_int64 * 4)(*words))
        params = (ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p, ctypes.c_void_p)
        new = python_api("PyCMethod_New", ctypes.py_object, *params)
        function: Callable[..., Any] = new(self._methods[routine], tuple(table), None, None)
        return function

    def _call(self, routine: Callable[..., object], *words: int) -> None:
        ctypes.PYFUNCTYPE(None, *[ctypes.c_int64] * len(words))(self.address(routine))(*words)

    def start_workers(self) -> None:
        """Start the pool ahead of a call that must let no other thread run while it does so."""
        self._grow_pool(get_num_threads() - 1)
        self._call(pool.note_workers, self._workers)

    def _grow_pool(self, workers: int) -> None:
        # Such a call drops the GIL.
        work = ctypes.CFUNCTYPE(None, ctypes.c_int64)(self.address(pool.work))
        while self._workers < workers:
            index = self._workers
            thread = threading.Thread(
                target=work, args=[index], name=f"tilery-{index}", daemon=True
            )
            # This comes first, so that no interruption can give two workers one number.
            self._workers += 1
            try:
                thread.start()
            except RuntimeError:  # The system has no more threads, and any number will do.
                return
            self._started += 1
            self._call(state.set_started_workers, self._started)

    def _after_fork(self) -> None:
        self._call(pool.forget_workers)
        self._call(inner_loops.start_inner_loops, id(self._probe))
        self._call(state.set_main_thread, threading.get_ident())
        self._call(state.set_started_workers, 0)
        self._workers = self._started = 0
