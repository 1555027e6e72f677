"""One call's stay on the device: the memory that it can reach, and how it ends."""

from __future__ import annotations

import struct
import weakref
from bisect import bisect_right, insort
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import numpy as np

from tilery.abi.shared_memory import spans_of
from tilery.ir.types import to_dtype
from tilery.location import Location
from tilery.runtime.device.array import DeviceArray, region_of
from tilery.runtime.device.connection import Device
from tilery.runtime.device.regions import Array, Contents, Region, UserRegion
from tilery.runtime.device.shader import Shader
from tilery.runtime.tracebacks import traceback_at

_LOW = attrgetter("low")


class ShaderFailed(Exception):
    """Stops the host's code. `Visit.failure` then gives the user's exception."""


class Visit:
    def __init__(self, device: Device, arrays: Iterable[Any], *, cache: bool) -> None:
        self._device, self._queue, self._cache = device, device.queue, cache
        given = list(arrays)
        resident = {region_of(x, device) for x in given if isinstance(x, DeviceArray) and x.size}
        spans = spans_of(x for x in given if isinstance(x, np.ndarray))
        self._users = [UserRegion(self._queue, x.low, x.high, x.arrays) for x in spans]
        self._regions: list[Region] = sorted([*self._users, *resident], key=_LOW)
        self._made: dict[weakref.ref[Array], Region] = {}
        self._keeps_results = any(isinstance(x, DeviceArray) for x in given)
        self.cpu_parts: dict[Location | None, str] = {}  # each with its reason
        self._queue.failure = None

    def region_at(self, address: int) -> Region | None:
        """None only for an array without elements."""
        position = bisect_right(self._regions, address, key=_LOW)
        region = self._regions[position - 1] if position else None
        return region if region and address < region.high else None

    def adopt(self, array: Array, contents: Contents) -> None:
        """The kernel has allocated it. Its copy on the device goes when it does."""
        low = array.ctypes.data
        region = Region(self._queue, low, low + array.nbytes, contents)
        insort(self._regions, region, key=_LOW)
        self._made[_Reference(array, self._drop)] = region

    def _drop(self, reference: weakref.ref[Array]) -> None:
        self._regions.remove(self._made.pop(reference))

    def launch(self, shader: Shader, groups: tuple[int, ...], words: list[int]) -> None:
        if self._queue.failure:
            raise ShaderFailed
        pipeline = self._device.pipelines.of(shader, cache=self._cache)
        for position, write in enumerate(shader.writes):
            region = self.region_at(words[position])
            address = region.for_device(words[position], write) if region else 0
            words[position] = address - (address >> 63 << 64)
        self._queue.dispatch(shader, pipeline, groups, struct.pack(f"{len(words)}q", *words))

    def settle(self) -> None:
        """The host is about to do what must not happen after a failure, or relies on a check."""
        if self._queue.may_fail:
            self._queue.finish()
        if self._queue.failure:
            raise ShaderFailed

    def all_to_host(self, write: bool) -> None:
        for region in list(self._regions):
            region.for_host(write)

    def finish(self, result: object) -> object:
        """Nothing is stored in the user's arrays until all that can fail has been done."""
        self._queue.finish()
        images = [(region, region.fetched()) for region in self._users if not region.is_on_host]
        if self._keeps_results:
            result = self._on_device(result)
        elif not self._queue.failure:
            for region in list(self._made.values()):
                region.for_host(write=False)
        for region, image in images:
            region.store(image)
        return result

    def undo(self) -> None:
        for region in self._users:
            region.undo()

    def close(self) -> None:
        self._made.clear()
        self._regions.clear()
        self._users.clear()

    def failure(self) -> BaseException | None:
        if not self._queue.failure:
            return None
        site, words = self._queue.failure
        self._queue.failure = None
        values = (
            np.array([word], np.uint64).view(to_dtype(type_))[0]
            for type_, word in zip(site.types, words, strict=False)
        )
        return site.error(*values).with_traceback(traceback_at(site.loc, None))

    def _on_device(self, value: object) -> object:
        if isinstance(value, tuple):
            return tuple.__new__(type(value), map(self._on_device, value))
        if isinstance(value, list):
            return list(map(self._on_device, value))
        if not isinstance(value, np.ndarray):
            return value
        region = self.region_at(value.ctypes.data) if value.size else None
        stays = isinstance(region, UserRegion) or (value.size and not region)
        return value if stays else DeviceArray(value, region)


class _Reference(weakref.ref[Array]):
    """Arrays cannot be hashed."""

    __hash__ = object.__hash__
    __eq__ = object.__eq__
