"""Gets memory from the driver for the mirrors of `native/spares.py`, and gives the surplus back."""

from __future__ import annotations

import ctypes
from typing import Any

from tilery.abi.native.writer import fields_of
from tilery.errors import DeviceMemoryError
from tilery.runtime.device.interface import Device
from tilery.runtime.device.native import records, spares
from tilery.runtime.device.native.records import ALIGNMENT
from tilery.runtime.device.routines import native

MirrorFields = Any
_MAX_SPARE_SHARE = 1 / 4  # This is a share of the device's memory.
# Blocks that other streams have used are reused only after a wait for all streams. One wait serves
# so many of them, or fewer if they take such a share of the memory.
_MAX_EXPOSED, _MAX_EXPOSED_SHARE = 32, 1 / 32


def mirror_fields(address: int) -> MirrorFields:
    return fields_of(records.Mirror).from_address(address)


class Pool:
    def __init__(self, device: Device, state: Any) -> None:
        self._device, self._state, self._address = device, state, ctypes.addressof(state)
        self._lists = (ctypes.c_int64 * (2 * spares.SIZE_CLASSES))()
        state.spare_lists = ctypes.addressof(self._lists)
        state.max_spare_bytes = int(device.allocator.memory * _MAX_SPARE_SHARE)

    def take(self, size: int) -> MirrorFields:
        """Return a mirror of so many unset bytes, with one lease."""
        if address := native(spares.take_mirror)(self._address, size, False):
            return mirror_fields(address)
        raise MemoryError(f"the host has no room for the addresses of {size:,} bytes")

    def place(self, mirror: MirrorFields) -> None:
        """See that a mirror has memory on the device. Raises DeviceMemoryError if that is full."""
        if mirror.device_start:
            return
        offset = mirror.start % ALIGNMENT
        if (needed := offset + mirror.size) > mirror.block_size:
            self._give_block(mirror, needed)
        mirror.device_start = mirror.own_block + offset

    def trim(self) -> None:
        """Give the spare memory back, if there is too much."""
        if native(spares.has_surplus)(self._address):
            self._free_spares()

    def _give_block(self, mirror: MirrorFields, needed: int) -> None:
        allocator, exposed = self._device.allocator, self._exposed()
        held = sum(found.block_size for found in exposed)
        if len(exposed) >= _MAX_EXPOSED or held > allocator.memory * _MAX_EXPOSED_SHARE:
            self._reclaim_exposed()
            spare = self.take(mirror.capacity)
            for name in ("own_block", "block_handle", "block_size"):
                own = getattr(mirror, name)
                setattr(mirror, name, getattr(spare, name))
                setattr(spare, name, own)
            native(spares.drop_lease)(ctypes.addressof(spare))
        if needed <= mirror.block_size:
            return
        # If it has a block, that is the largest, and this fails.
        size = max(needed, min(mirror.capacity, allocator.largest))
        try:
            block = allocator.allocate(size)
        except DeviceMemoryError:
            self._free_spares()
            block = allocator.allocate(size)
        mirror.own_block, mirror.block_handle, mirror.block_size = *block, size

    def _exposed(self) -> list[MirrorFields]:
        native(spares.collect_returned)(self._address)
        found, address = [], self._state.exposed_mirrors
        while address:
            found.append(mirror_fields(address))
            address = found[-1].next_mirror
        return found

    def _reclaim_exposed(self) -> None:
        if (exposed := self._exposed()) and self._device.sharing:
            self._device.sharing.finish_all()
            self._state.exposed_mirrors = 0
            for mirror in exposed:
                native(spares.keep_spare)(self._address, ctypes.addressof(mirror))

    def _free_spares(self) -> None:
        self._device.queue.finish()
        self._reclaim_exposed()
        while block := native(spares.free_spare)(self._address):
            self._device.allocator.free(block)
