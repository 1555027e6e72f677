"""Isolates a forked child from its parent's files and shared memory, and from the system."""

from __future__ import annotations

import ctypes
import fcntl
import mmap
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from ctypes import c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from tilery.abi.shared_memory import spans_of
from tilery.tools.checking.arguments import Array

_C = ctypes.CDLL(None)
_MAP_FIXED = 0x10
_SHARED_MAPPING = re.compile(rb"^(\w+)-(\w+) rw.s (.*)", re.MULTILINE)
_EXTERNAL_EVENT_NAMES = """
    os.chmod os.chown os.exec os.fork os.forkpty os.kill os.killpg os.link os.mkdir os.posix_spawn
    os.remove os.rename os.rmdir os.symlink os.system os.truncate os.utime subprocess.Popen
    socket.bind socket.connect socket.sendmsg socket.sendto sqlite3.connect
"""
_EXTERNAL_EVENTS = frozenset(_EXTERNAL_EVENT_NAMES.split())


def detach_files(keep: int) -> None:
    """Replace every open file but `keep`, so that the child cannot disturb its parent's.

    A regular file reads on from a position of its own. Output is dropped. Any other use fails.
    """
    descriptors = set(map(int, os.listdir("/dev/fd"))) - {keep}
    for descriptor in descriptors:
        with suppress(OSError):  # The listing's own descriptor is closed by now.
            replacement = _replacement(descriptor)
            os.dup2(replacement, descriptor)
            os.close(replacement)


def _replacement(descriptor: int) -> int:
    mode = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
    if descriptor <= 2 or mode == os.O_WRONLY:
        return os.open(os.devnull, mode)
    if stat.S_ISREG(os.fstat(descriptor).st_mode):
        with suppress(OSError):
            reopened = os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY)
            os.lseek(reopened, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
            return reopened
    return os.open("/", os.O_RDONLY)  # A folder can be neither read nor written.


def detach_memory(arrays: Iterable[Array]) -> None:
    """Copy the arrays that lie in mapped files or shared memory, which a fork leaves shared.

    The arrays' pages become private, at the same addresses. Other shared pages become read-only.
    """
    spans = spans_of(filter(_may_be_shared, arrays))
    for start, end in _shared_mappings() if spans or sys.platform == "linux" else ():
        _C.mprotect(c_void_p(start), c_size_t(end - start), mmap.PROT_READ)
        for span in spans:
            if (low := max(start, span.low)) < (high := min(end, span.high)):
                _make_private(low - low % mmap.PAGESIZE, high + -high % mmap.PAGESIZE)


def _shared_mappings() -> Iterator[tuple[int, int]]:
    """Yield the bounds of each writeable shared mapping, except those that hold semaphores."""
    for start, end, rest in _SHARED_MAPPING.findall(Path("/proc/self/maps").read_bytes()):
        if b"/dev/shm/sem." not in rest:
            yield int(start, 16), int(end, 16)


def _may_be_shared(owner: Any) -> bool:
    while isinstance(owner, np.ndarray | memoryview):
        if isinstance(owner, np.ndarray) and owner.flags.owndata:
            return False
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    return not isinstance(owner, bytes | bytearray)


def _make_private(low: int, high: int) -> None:
    size = high - low
    contents = (ctypes.c_char * size).from_address(low).raw
    access = mmap.PROT_READ | mmap.PROT_WRITE
    flags = _MAP_FIXED | mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    _C.mmap.restype = c_void_p
    if _C.mmap(c_void_p(low), c_size_t(size), access, flags, -1, c_size_t(0)) != low:
        raise MemoryError("there is no room for a copy of a mapped array")
    ctypes.memmove(low, contents, size)


class SideEffectBlocker:
    """Stops Python code that would act outside the process. It cannot be uninstalled."""

    def __init__(self) -> None:
        self.attempt: str | None = None
        self._is_suspended = False
        sys.dont_write_bytecode = True
        sys.addaudithook(self._audit)

    @contextmanager
    def suspended(self) -> Iterator[None]:
        before, self._is_suspended = self._is_suspended, True
        try:
            yield
        finally:
            self._is_suspended = before

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if not self._is_suspended and (
            event in _EXTERNAL_EVENTS or (event == "open" and _writes(*args))
        ):
            self.attempt = f"writes {args[0]!r}" if event == "open" else f"calls {event}"
            raise PermissionError(f"{event} is not allowed during a check")


def _writes(path: object, mode: object, flags: int) -> bool:
    changes = flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC)
    return bool(changes) and not isinstance(path, int) and path != os.devnull
