"""The state of one call on a device: the memory that it can reach, and its outcome."""

from __future__ import annotations

import operator
import struct
import weakref
from bisect import bisect_right, insort
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import numpy as np

from tilery.abi.shared_memory import spans_of
from tilery.errors import CallUndone, LimitError
from tilery.ir.types import to_dtype
from tilery.location import Location
from tilery.runtime.artifact import Failure
from tilery.runtime.device.array import DeviceArray, mirror_of
from tilery.runtime.device.interface import Device, Shader
from tilery.runtime.device.mirrors import ArgumentMirror, Array, Contents, Mirror
from tilery.runtime.tracebacks import traceback_at
from tilery.targets.gpu import GpuTarget

_LOW = attrgetter("low")
_PLAIN = (tuple, list, np.ndarray, np.generic, int, float, complex, str)


class ShaderFailed(Exception):
    """Stops the host's code. `Session.failure` then gives the user's exception."""


class Session:
    def __init__(
        self, target: GpuTarget, device: Device, arrays: Iterable[Any], *, cache: bool, undo: bool
    ) -> None:
        self._target = target
        self._device, self._queue, self._cache = device, device.queue, cache
        given = list(arrays)
        resident = {mirror_of(x, device) for x in given if isinstance(x, DeviceArray) and x.size}
        self._may_undo, self._writes_before = undo, {x: x.writes for x in resident}
        spans = spans_of(x for x in given if isinstance(x, np.ndarray))
        self._arguments = [ArgumentMirror(self._device, x.low, x.high, x.arrays) for x in spans]
        self._mirrors: list[Mirror] = sorted([*self._arguments, *resident], key=_LOW)
        self._allocated: dict[weakref.ref[Array], Mirror] = {}
        self._keeps_results = any(isinstance(x, DeviceArray) for x in given)
        self.cpu_parts: dict[Location | None, str] = {}  # Each maps to its reason.
        self._queue.failure = None

    def mirror_at(self, address: int) -> Mirror | None:
        """Return the mirror that holds a host address. Only an empty array has none."""
        position = bisect_right(self._mirrors, address, key=_LOW)
        mirror = self._mirrors[position - 1] if position else None
        return mirror if mirror and address < mirror.high else None

    def adopt(self, array: Array, contents: Contents) -> None:
        """Mirror an array that the kernel has allocated, for as long as the array lives."""
        low = array.ctypes.data
        mirror = Mirror(self._device, low, low + array.nbytes, contents)
        insort(self._mirrors, mirror, key=_LOW)
        self._allocated[_Reference(array, self._drop)] = mirror

    def _drop(self, reference: weakref.ref[Array]) -> None:
        self._mirrors.remove(self._allocated.pop(reference))

    def launch(self, shader: Shader, groups: tuple[int, ...], words: list[int]) -> None:
        """Queue a dispatch. Its first words are host addresses, which are translated here."""
        if self._queue.failure:
            raise ShaderFailed
        loaded = self._device.load(shader, cache=self._cache)
        for position, write in enumerate(shader.writes):
            mirror = self.mirror_at(words[position])
            address = mirror.for_device(words[position], write) if mirror else 0
            words[position] = address - (address >> 63 << 64)
        self._queue.dispatch(shader, loaded, groups, struct.pack(f"{len(words)}q", *words))

    def synchronise(self) -> None:
        """Wait for the checks of the queued shaders. Raises ShaderFailed if one has failed."""
        if self._queue.may_fail:
            self._queue.finish()
        if self._queue.failure:
            raise ShaderFailed

    def all_to_host(self, write: bool) -> None:
        for mirror in list(self._mirrors):
            mirror.for_host(write)

    def finish(self, result: object) -> object:
        """Copy the results back, and return `result` as the caller should see it.

        Nothing is stored in the arguments until all that can fail has been done. If a shader has
        failed, its other invocations have run on, so the arguments get their first values back.
        """
        self._queue.finish()
        if self._queue.failure:
            self.undo()
            return None
        images = [
            (mirror, mirror.snapshot()) for mirror in self._arguments if not mirror.is_on_host
        ]
        # The arrays in a dict or an object are NumPy's, whatever the arguments were.
        if not self._keeps_results or _has_objects(result):
            for mirror in list(self._allocated.values()):
                mirror.for_host(write=False)
        if self._keeps_results:
            result = self._on_device(result, {})
        for mirror, image in images:
            mirror.store(image)
        return result

    def keep_backups(self) -> None:
        """Have each array that lives on the device copied there, before it is first written."""
        for mirror in self._writes_before:
            mirror.wants_backup = True

    def undo_at_limit(self, on_host: Failure | None = None) -> None:
        """Raise CallUndone, if the first failure is a limit and the call can be undone."""
        self._queue.finish()
        first = self._queue.failure[0] if self._queue.failure else on_host
        is_intact = all(x.backup or x.writes == n for x, n in self._writes_before.items())
        if first and issubclass(first.exception, LimitError) and self._may_undo and is_intact:
            self._queue.failure = None
            self.undo()
            for mirror in self._writes_before:
                mirror.restore()
            raise CallUndone(first)

    def undo(self) -> None:
        for mirror in self._arguments:
            mirror.undo()

    def close(self) -> None:
        self._allocated.clear()
        self._mirrors.clear()
        self._arguments.clear()
        for mirror in self._writes_before:
            mirror.drop_backup()
        self._writes_before.clear()

    def failure(self) -> BaseException | None:
        """Return the exception for a check that failed in a shader, and clear the failure."""
        if not self._queue.failure:
            return None
        check, words = self._queue.failure
        self._queue.failure = None
        values = (
            np.array([word], np.uint64).view(to_dtype(type_))[0]
            for type_, word in zip(check.types, words, strict=False)
        )
        return check.error(*values).with_traceback(traceback_at(check.loc, None))

    def _on_device(self, value: object, done: dict[int, object]) -> object:
        """Return a result with its arrays on the device. `done` keeps one object for each."""
        if id(value) not in done:
            done[id(value)] = self._moved(value, done)
        return done[id(value)]

    def _moved(self, value: object, done: dict[int, object]) -> object:
        if isinstance(value, tuple | list):
            items = [self._on_device(item, done) for item in value]
            if all(map(operator.is_, items, value)):  # It may be the caller's own list.
                return value
            return items if isinstance(value, list) else tuple.__new__(type(value), items)
        if not isinstance(value, np.ndarray):
            return value
        mirror = self.mirror_at(value.ctypes.data) if value.size else None
        stays = isinstance(mirror, ArgumentMirror) or (value.size and not mirror)
        return value if stays else DeviceArray(value, mirror, self._target)


def _has_objects(result: object) -> bool:
    """Return whether a result has any part but arrays, numbers, and tuples and lists of those."""
    pending, seen = [result], set()
    for part in pending:
        if isinstance(part, tuple | list) and id(part) not in seen:
            seen.add(id(part))
            pending += part
    return not all(x is None or isinstance(x, _PLAIN) for x in pending)


class _Reference(weakref.ref[Array]):
    """A weak reference that is hashed by identity, since arrays cannot be hashed."""

    __hash__ = object.__hash__
    __eq__ = object.__eq__
