"""Loads the run-time library, and lets Python call it."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from tilery.abi.native.language import symbol
from tilery.abi.native.records import keep
from tilery.runtime import errstate, object_routines
from tilery.runtime.artifact import Artifact
from tilery.runtime.linker import Image, python_api
from tilery.runtime.native import (
    calls,
    captures,
    handover,
    heap,
    inner_loops,
    memory,
    pool,
    shadows,
    state,
    undo,
    undo_call,
)
from tilery.runtime.threads import get_num_threads, limits

# Kernels and the `object_routines` call these.
_EXPORTS: tuple[Callable[..., object], ...] = (
    calls.call_host,
    calls.watch_interrupts,
    calls.limit_stack,
    calls.prepare_calls,
    calls.poll,
    handover.attach_links,
    handover.count_company,
    handover.ensure_gil,
    handover.hold_link,
    handover.hold_random,
    handover.release_gil,
    handover.stop,
    handover.take_gil,
    inner_loops.run_inner_loop,
    inner_loops.run_inner_loop_once,
    keep,
    memory.allocate,
    memory.allocate_alone,
    memory.allocate_in_heap,
    memory.allocate_in_numpy,
    memory.allocate_result,
    memory.assign,
    memory.copy_column,
    memory.destroy,
    memory.release,
    memory.release_all,
    memory.retain,
    pool.run_parallel,
    undo.forget_saved,
    undo.recover,
    undo.save_box,
    undo_call.save_for_call,
)
_OBJECT_MODULES = {f"tilery.runtime.native.{name}" for name in object_routines.MODULES}
_METH_FASTCALL_KEYWORDS = 0x82


class Library:
    """The loaded library. A process has only one."""

    def __init__(self, code: bytes, object_code: Callable[[], bytes]) -> None:
        """`object_code` gives the code of the `object_routines`, once a program needs them."""
        self._object_code = object_code
        self._objects: Image | None = None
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
        self._methods = {  # Each is a PyMethodDef.
            routine: (ctypes.c_int64 * 4)(
                ctypes.addressof(self._name), self.address(routine), _METH_FASTCALL_KEYWORDS
            )
            for routine in (calls.dispatch, calls.call_on_loan)
        }
        # Builtins point into this object until the process ends.
        python_api("Py_IncRef", None, ctypes.py_object)(self)

    def address(self, routine: Callable[..., object]) -> int:
        is_core = routine.__module__ not in _OBJECT_MODULES
        return (self._image if is_core else self._load_objects()).address(symbol(routine.__name__))

    def load(self, artifact: Artifact, name: str) -> Image:
        """Load a program's code, after the routines that it calls."""
        if artifact.uses_objects:
            self._load_objects()
        return Image(artifact.code, name)

    def _load_objects(self) -> Image:
        if not self._objects:
            image = Image(self._object_code(), "tilery objects")
            image.never_unload()
            for name in object_routines.EXPORTS:
                image.export(symbol(name))
            self._objects = image
        return self._objects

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
        """Return `calls.dispatch` or `calls.call_on_loan` as a Python function over a table."""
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
