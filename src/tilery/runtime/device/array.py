"""Arrays that stay on the device between calls."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.abi.values import OnDevice, UnsupportedTypeError, sig_of
from tilery.errors import DeviceError
from tilery.runtime.device.connection import Device, exclusive
from tilery.runtime.device.regions import Array, Contents, Region


class DeviceArray(OnDevice):
    """What `tilery.to_device` gives. Pass it to kernels; `np.asarray` copies it back."""

    __module__ = "tilery"

    def __init__(self, shadow: Array, region: Region | None) -> None:
        self._shadow = shadow  # its shape, its dtype and its place in the host's addresses
        self._region = region  # None if it is empty

    shape = property(lambda self: self._shadow.shape)
    dtype = property(lambda self: self._shadow.dtype)
    ndim = property(lambda self: self._shadow.ndim)
    size = property(lambda self: self._shadow.size)
    nbytes = property(lambda self: self._shadow.nbytes)

    def __len__(self) -> int:
        return len(self._shadow)

    def __repr__(self) -> str:
        return f"<tilery.DeviceArray of shape {self.shape} and dtype {self.dtype}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return to_device, (np.asarray(self),)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("an array on the device cannot be given to NumPy without a copy")
        shadow = self._shadow
        if not shadow.size:
            return np.array(shadow, dtype)
        low, high = np.lib.array_utils.byte_bounds(shadow)
        image = np.empty(high - low, np.uint8)
        with exclusive() as device:
            region_of(self, device).read(low, image)
        offset = shadow.ctypes.data - low
        array: Array = np.ndarray(shadow.shape, shadow.dtype, image, offset, shadow.strides)
        return np.array(array, dtype, copy=None if image.size == array.nbytes else True)


def region_of(array: DeviceArray, device: Device) -> Region:
    """Of an array that is not empty."""
    assert array._region
    if array._region.queue is not device.queue:
        raise DeviceError(
            "this array was on a device that has been lost, or that belongs to the parent process"
        )
    return array._region


def to_device(array: Any, /) -> DeviceArray:
    """Copy an array to the GPU, where kernels with `target="vulkan"` use it without more copies."""
    if isinstance(array, DeviceArray):
        return array
    source = np.asanyarray(array)
    try:
        sig_of(source)
    except UnsupportedTypeError as error:
        raise TypeError(f"the array is {error.description}. {error.hint}") from None
    shadow = np.empty_like(source, subok=False)
    if source.strides != shadow.strides:
        source = np.array(source, order="K")
        shadow = np.empty_like(source)
    with exclusive() as device:
        if not shadow.size:
            return DeviceArray(shadow, None)
        region = Region(device.queue, *np.lib.array_utils.byte_bounds(shadow), Contents.UNSET)
        region.fill(np.asarray(source).ravel("K").view(np.uint8))
        device.queue.finish()
    return DeviceArray(shadow, region)
