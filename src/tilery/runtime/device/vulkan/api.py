"""Import the `vulkan` package, and translate its errors into DeviceError."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from tilery.errors import DeviceError, DeviceMemoryError
from tilery.runtime.device.interface import DeviceLostError

NO_DRIVER = (
    "no Vulkan driver was found. Install your GPU's driver and the Vulkan loader (libvulkan1 on "
    "Debian; MoltenVK on macOS), or leave out target= to run on the CPU"
)


@cache
def vulkan() -> Any:
    try:
        import vulkan as package
    except ImportError:
        raise DeviceError('target="vulkan" needs the extra "gpu": pip install ".[gpu]"') from None
    except OSError:
        raise DeviceError(NO_DRIVER) from None
    return package


def word_of(handle: Any) -> int:
    """Return a handle or a pointer of the package's as native code takes it."""
    return int(vulkan().ffi.cast("int64_t", handle))


@contextmanager
def translated_errors(doing: str) -> Iterator[None]:
    vk = vulkan()
    try:
        yield
    except vk.VkErrorDeviceLost:
        raise DeviceLostError(
            f"the device was lost while {doing}. The system resets a GPU that faults, or on which "
            "one dispatch runs for too long. Arrays on it are gone; the next call opens it again"
        ) from None
    except (vk.VkErrorOutOfDeviceMemory, vk.VkErrorOutOfHostMemory, vk.VkErrorTooManyObjects):
        raise DeviceMemoryError(f"the device ran out of memory while {doing}") from None
    except vk.VkErrorIncompatibleDriver:
        raise DeviceError(NO_DRIVER) from None
    except (vk.VkError, vk.VkException) as error:
        raise DeviceError(f"the driver gave {type(error).__name__} while {doing}") from None
