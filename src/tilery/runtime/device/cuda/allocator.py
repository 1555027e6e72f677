"""Device memory, from `cuMemAlloc`."""

from __future__ import annotations

from tilery.errors import DeviceMemoryError
from tilery.runtime.device.cuda.adapters import Adapter
from tilery.runtime.device.cuda.api import checked, cuda
from tilery.runtime.device.interface import Allocation


class DriverAllocator:
    """Implements `interface.Allocator`."""

    def __init__(self, adapter: Adapter) -> None:
        self._name = adapter.name
        self.memory = self.largest = adapter.memory
        self._sizes: dict[int, int] = {}  # The key is a block's address.

    @property
    def held(self) -> int:
        return sum(self._sizes.values())

    def allocate(self, size: int) -> Allocation:
        try:
            address = int(checked(cuda().cuMemAlloc(size), f"allocating {size:,} bytes"))
        except DeviceMemoryError:
            _, free, total = cuda().cuMemGetInfo()
            raise DeviceMemoryError(
                f"{self._name} has no room for an array of {size:,} bytes: {free:,} of its "
                f"{total:,} are free, and Tilery's arrays take {self.held:,}"
            ) from None
        self._sizes[address] = size
        return Allocation(address)

    def free(self, address: int) -> None:
        del self._sizes[address]
        checked(cuda().cuMemFree(address), "freeing memory")
