"""Prints for compiled code, and keeps an undone call's text from being printed twice.

Text cannot be taken back. So the writes to each file are counted, and as many are dropped when
Python makes the call again. A logger counts as a file, and each record that it handles as a write.
So do `warnings`, and each warning that it would show again.
"""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from types import FrameType
from typing import Any

from tilery.abi.introspection import is_logger
from tilery.errors import CallUndone
from tilery.runtime import logs
from tilery.runtime.callbacks import arguments

# What these modules write is no part of the call that is made again.
_BYSTANDERS = frozenset({"warnings", "_py_warnings", "tilery.progress"})


@dataclass(eq=False)
class _Printed:
    file: Any
    writes: int = 0
    frame: FrameType | None = None  # The call is made again under this frame, on this thread.
    thread: int = 0


_COUNTS: ContextVar[dict[int, _Printed]] = ContextVar("printed")  # The key is the file's `id`.
_FILTERS: dict[int, _Filter] = {}
_LOCK = threading.RLock()


class Several(tuple[Any, ...]):
    """The arguments of `print(*items)`."""


def write(recipe: tuple[Any, ...]) -> None:
    """Carry out the recipe of a call of `print`, or of `logs.log`."""
    args, keywords = arguments(recipe)
    args = list(args[0]) if args and isinstance(args[0], Several) else args
    recipe[0](*args, **keywords)
    if recipe[0] is logs.log:
        file, writes = args[0], 1
    else:  # Each argument is written, and then either the separator or the end.
        file = sys.stdout if keywords.get("file") is None else keywords["file"]
        writes = max(2 * len(args), 1)
    count(file, writes)


def count(file: object, writes: int) -> None:
    if (counts := _COUNTS.get(None)) is not None and file is not None:
        counts.setdefault(id(file), _Printed(file)).writes += writes


def has_written_to(file: object) -> bool:
    """Return whether the running call, which must be `counted`, has printed to a file."""
    return id(file) in _COUNTS.get({})


def counted(run: Callable[..., Any]) -> Callable[..., Any]:
    """Return `run`, made to note on a `CallUndone` what the call has printed."""

    def run_counting(*values: object) -> Any:
        __tracebackhide__ = True
        counts: dict[int, _Printed] = {}
        token = _COUNTS.set(counts)
        try:
            return run(*values)
        except CallUndone as undone:
            undone.printed = tuple(counts.values())
            raise
        finally:
            _COUNTS.reset(token)

    return run_counting


def skip_printed(undone: CallUndone, frame: FrameType) -> None:
    """Drop what the call has printed, when it is written again by a frame or its callees."""
    with _LOCK:
        for printed in undone.printed:
            printed.frame, printed.thread = frame, threading.get_ident()
            with suppress(TypeError):  # Nothing can stand in for the `write` of such a file.
                key = id(printed.file)
                _FILTERS[key] = _FILTERS.get(key) or _Filter(printed.file)
                _FILTERS[key].pending.append(printed)


def _writer_of(file: object) -> str:
    return "_showwarnmsg" if file is warnings else "handle" if is_logger(file) else "write"


class _Filter:
    """Stands in for a file's `write`, for as long as some writes are to be dropped."""

    def __init__(self, file: Any) -> None:
        self.pending: list[_Printed] = []
        self._name = name = _writer_of(file)
        self._file, self._write = file, getattr(file, name)
        self._holder = holder = file if hasattr(file, "__dict__") else type(file)
        self._replaced = vars(holder).get(name)
        if holder is file:
            vars(file)[name] = self._filter
        else:
            original = holder.write
            holder.write = property(lambda x: self._filter if x is file else original.__get__(x))

    def _filter(self, text: str) -> Any:
        caller = sys._getframe(1)
        if self._file is warnings or caller.f_globals.get("__name__") not in _BYSTANDERS:
            with _LOCK:
                if self._drops(caller):
                    return len(text) if self._name == "write" else None
        return self._write(text)

    def _drops(self, caller: FrameType | None) -> bool:
        frames = set()
        while caller:
            frames.add(caller)
            caller = caller.f_back
        thread = threading.get_ident()
        # A frame that has left this thread's stack was interrupted.
        self.pending = [x for x in self.pending if x.thread != thread or x.frame in frames]
        if own := [x for x in self.pending if x.thread == thread]:
            own[-1].writes -= 1
        self.pending = [x for x in self.pending if x.writes]
        if not self.pending and _FILTERS.get(id(self._file)) is self:
            del _FILTERS[id(self._file)]
            if self._replaced is None:
                delattr(self._holder, self._name)
            else:
                setattr(self._holder, self._name, self._replaced)
        return bool(own)
