"""Arrays that stay on the device between calls."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.abi.models.device_arrays import OnDevice
from tilery.abi.signature import UnsupportedTypeError, sig_of
from tilery.errors import DeviceError
from tilery.runtime.device.connection import exclusive
from tilery.runtime.device.interface import Device
from tilery.runtime.device.mirrors import Array, Contents, Mirror
from tilery.targets.gpu import GpuTarget
from tilery.targets.vulkan import VULKAN


class DeviceArray(OnDevice):
    """What `tilery.to_device` gives. Pass it to kernels; `np.asarray` copies it back."""

    __module__ = "tilery"

    def __init__(self, shadow: Array, mirror: Mirror | None, target: GpuTarget) -> None:
        # This gives its shape, its dtype and its place in the host's addresses.
        self._shadow = shadow
        self._mirror = mirror  # None if it is empty
        self._target = target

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
        return upload, (np.asarray(self), self._target)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("an array on the device cannot be given to NumPy without a copy")
        shadow = self._shadow
        if not shadow.size:
            return np.array(shadow, dtype)
        low, high = np.lib.array_utils.byte_bounds(shadow)
        image = np.empty(high - low, np.uint8)
        with exclusive(self._target) as device:
            mirror_of(self, device).read(low, image)
        offset = shadow.ctypes.data - low
        array: Array = np.ndarray(shadow.shape, shadow.dtype, image, offset, shadow.strides)
        return np.array(array, dtype, copy=None if image.size == array.nbytes else True)


def mirror_of(array: DeviceArray, device: Device) -> Mirror:
    """Return the mirror of an array that is not empty. Raises DeviceError on another device."""
    assert array._mirror
    if array._mirror.device is not device:
        raise DeviceError(
            "this array is on a device that has been lost, or that belongs to the parent process "
            "or to another target"
        )
    return array._mirror


def to_device(array: Any, /) -> DeviceArray:
    """Copy an array to the GPU, where kernels with `target="vulkan"` use it without more copies."""
    return array if isinstance(array, DeviceArray) else upload(array, VULKAN)


def upload(array: Any, target: GpuTarget) -> DeviceArray:
    """Copy an array to a target's device. Raises TypeError if no kernel could take it."""
    source = np.asanyarray(array)
    try:
        sig_of(source)
    except UnsupportedTypeError as error:
        raise TypeError(f"the array is {error.description}. {error.hint}") from None
    shadow = np.empty_like(source, subok=False)
    if source.strides != shadow.strides:
        source = np.array(source, order="K")
        shadow = np.empty_like(source)
    with exclusive(target) as device:
        if not shadow.size:
            return DeviceArray(shadow, None, target)
        mirror = Mirror(device, *np.lib.array_utils.byte_bounds(shadow), Contents.UNSET)
        mirror.fill(np.asarray(source).ravel("K").view(np.uint8))
        device.queue.finish()
    return DeviceArray(shadow, mirror, target)
