"""Gives one address to each byte of a file, or of a block of shared memory, that is mapped twice.

Compiled code tells overlap by addresses. So a call's arrays that overlap in a file are moved, for
that call, to a map that covers them all.
"""

from __future__ import annotations

import ctypes
import mmap
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tilery.abi.shared_memory import Array

_MREMAP_MAYMOVE_FIXED = 3


class _FileMap(NamedTuple):
    """A shared map of the bytes of a file from `start` to `stop`."""

    file: tuple[object, int]  # These are the device and the inode.
    origin: int  # This is the address that the file's first byte would have.
    start: int
    stop: int
    is_writeable: bool


class _Use(NamedTuple):
    """The bytes of a file within which the array at a position lies."""

    start: int
    stop: int
    position: int
    map: _FileMap


_known: WeakKeyDictionary[mmap.mmap, tuple[int, _FileMap | None]] = WeakKeyDictionary()


def shifts_of(arrays: list[Array]) -> list[object] | None:
    """Return by how many bytes each array must move, or None if none must.

    The list ends with any new maps, which the caller keeps. Raises OSError if one cannot be made.
    """
    maps = list(map(_map_of, arrays))
    distinct = set(filter(None, maps))
    if len({found.file for found in distinct}) == len(distinct):
        return None
    shifts: list[object] = [0] * len(arrays)
    for group in _overlapping(arrays, maps):
        start, stop = group[0].start, max(use.stop for use in group)
        writes = any(use.map.is_writeable for use in group)
        if not writes or len({use.map.origin for use in group}) == 1:
            continue
        wide = (x.map for x in group if x.map.start <= start and stop <= x.map.stop)
        if not (origin := next((found.origin for found in wide if found.is_writeable), 0)):
            origin, joined = _joined({use.map for use in group})
            shifts.append(joined)
        for use in group:
            shifts[use.position] = origin - use.map.origin
    return shifts


def _overlapping(arrays: Sequence[Array], maps: Sequence[_FileMap | None]) -> Iterator[list[_Use]]:
    """Yield the groups of arrays whose bytes in one file meet, each in the file's order."""
    files: dict[object, list[_Use]] = {}
    for position, (array, found) in enumerate(zip(arrays, maps, strict=True)):
        if found and array.size:
            low, high = np.lib.array_utils.byte_bounds(array)
            use = _Use(low - found.origin, high - found.origin, position, found)
            files.setdefault(found.file, []).append(use)
    for uses in files.values():
        group: list[_Use] = []
        stop = 0
        for use in sorted(uses):
            if group and use.start >= stop:
                yield group
                group = []
            group.append(use)
            stop = max(stop, use.stop)
        yield group


def _map_of(array: Array) -> _FileMap | None:
    holder: Any = array
    outermost = array
    while holder is not None and not isinstance(holder, mmap.mmap):
        outermost = holder if isinstance(holder, np.ndarray) else outermost
        holder = holder.obj if type(holder) is memoryview else getattr(holder, "base", None)
    if holder is None or holder.closed:
        return None
    size, found = _known.get(holder, (-1, None))
    if size != len(holder):  # Resizing may move it.
        start = np.frombuffer(holder, np.uint8).ctypes.data
        found = _describe(start, len(holder), outermost)
        _known[holder] = len(holder), found
    return found


def _describe(address: int, size: int, outermost: Array) -> _FileMap | None:
    """Return what is mapped at an address, unless it is private to the map."""
    file: tuple[object, int]
    with suppress(OSError), open("/proc/self/maps", "rb") as lines:
        for line in lines:
            span, access, offset, device, inode, *_ = line.split()
            low, high = (int(end, 16) for end in span.split(b"-"))
            if low <= address < high:
                origin = low - int(offset, 16)
                start, file = address - origin, (device, int(inode))
                is_shared = access.endswith(b"s")
                return (
                    _FileMap(file, origin, start, start + size, b"w" in access)
                    if is_shared
                    else None
                )
    if isinstance(outermost, np.memmap) and outermost.filename and outermost.mode != "c":
        with suppress(OSError):
            status, origin = os.stat(outermost.filename), outermost.ctypes.data - outermost.offset
            start, file = address - origin, (status.st_dev, status.st_ino)
            return _FileMap(file, origin, start, start + size, outermost.mode != "r")
    return None


def _joined(maps: set[_FileMap]) -> tuple[int, mmap.mmap]:
    """Map the pages of several maps side by side. Return the file's origin there, and the map."""
    if not (remap := getattr(ctypes.CDLL(None, use_errno=True), "mremap", None)):
        raise OSError("arguments overlap in a file, and no writeable map covers them; use one map")
    remap.restype, remap.argtypes = ctypes.c_ssize_t, [ctypes.c_size_t] * 5
    start = min(found.start for found in maps)
    joined = mmap.mmap(
        -1, max(found.stop for found in maps) - start, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ
    )
    origin = np.frombuffer(joined, np.uint8).ctypes.data - start
    for found in sorted(maps, key=lambda found: found.is_writeable):
        # An old size of 0 asks for a second map of the same pages.
        old, new, size = found.origin + found.start, origin + found.start, found.stop - found.start
        if remap(old, 0, size, _MREMAP_MAYMOVE_FIXED, new) != new:
            raise OSError(ctypes.get_errno(), "cannot join two maps of one file")
    return origin, joined
