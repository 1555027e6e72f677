"""Keeps each block of a device's memory that is released, for the next request of its size."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable

from tilery.errors import DeviceMemoryError
from tilery.runtime.device.interface import Allocation

_SMALLEST = 256
_MAX_SPARE_BLOCKS = 256  # A Vulkan driver need not allow more than 4,096 in all.
_MAX_SPARE_SHARE = 1 / 4  # This is a share of the device's memory.


class Pool(ABC):
    """Commands run in order, so a block is reused at once. Only an idle one is destroyed."""

    def __init__(self, memory: int, largest: int, finish: Callable[[], None]) -> None:
        self._memory, self._largest, self._finish = memory, largest, finish
        self._spares: defaultdict[int, list[Allocation]] = defaultdict(list)
        self._returned: deque[Allocation] = deque()
        self.held = 0  # This counts bytes, those of spare blocks included.

    @abstractmethod
    def _create(self, size: int) -> Allocation:
        """Return a block from the driver. Raises DeviceMemoryError if it has none."""

    @abstractmethod
    def _destroy(self, block: Allocation) -> None:
        """Give an idle block back to the driver."""

    def allocate(self, size: int) -> Allocation:
        step = max(_SMALLEST, 1 << size.bit_length() >> 4)
        rounded = max(size, min(-(-size // step) * step, self._largest))
        self._collect()
        if self._spares[rounded]:
            return self._spares[rounded].pop()
        try:
            block = self._create(rounded)
        except DeviceMemoryError:
            self._finish()
            self._destroy_spares()
            block = self._create(rounded)
        self.held += block.size
        return block

    def release(self, block: Allocation) -> None:
        self._returned.append(block)

    def trim(self) -> None:
        self._collect()
        spares = [block.size for blocks in self._spares.values() for block in blocks]
        if len(spares) > _MAX_SPARE_BLOCKS or sum(spares) > self._memory * _MAX_SPARE_SHARE:
            self._destroy_spares()

    def _collect(self) -> None:
        while self._returned:
            block = self._returned.popleft()
            self._spares[block.size].append(block)

    def _destroy_spares(self) -> None:
        self._collect()
        while self._spares:
            for block in self._spares.popitem()[1]:
                self._destroy(block)
                self.held -= block.size
