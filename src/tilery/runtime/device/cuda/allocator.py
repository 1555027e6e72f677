"""Device memory, from `cuMemAlloc`. That waits for the device, so blocks are kept and reused."""

from __future__ import annotations

from collections.abc import Callable

from tilery.errors import DeviceMemoryError
from tilery.runtime.device.cuda.adapters import Adapter
from tilery.runtime.device.cuda.api import checked
from tilery.runtime.device.cuda.context import Context
from tilery.runtime.device.interface import Allocation
from tilery.runtime.device.pool import Pool


class CachingAllocator(Pool):
    def __init__(self, adapter: Adapter, context: Context, finish: Callable[[], None]) -> None:
        super().__init__(adapter.memory, adapter.memory, finish)
        self._name, self._context = adapter.name, context

    def _create(self, size: int) -> Allocation:
        with self._context as driver:
            try:
                pointer = checked(driver.cuMemAlloc(size), f"allocating {size:,} bytes")
            except DeviceMemoryError:
                _, free, total = driver.cuMemGetInfo()
                raise DeviceMemoryError(
                    f"{self._name} has no room for an array of {size:,} bytes: {free:,} of its "
                    f"{total:,} are free, and Tilery's arrays take {self.held:,}"
                ) from None
        return Allocation(int(pointer), size, pointer)

    def _destroy(self, block: Allocation) -> None:
        with self._context as driver:
            checked(driver.cuMemFree(block.handle), "freeing memory")
