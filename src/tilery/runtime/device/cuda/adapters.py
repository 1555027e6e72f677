"""Find NVIDIA's GPUs and what each can do, and choose one."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from typing import Any

from tilery.errors import DeviceError
from tilery.runtime.device.choice import allowed
from tilery.runtime.device.cuda.api import address_of, checked, cuda, error_for, initialise
from tilery.runtime.device.cuda.commands import DEVICE_ORDINAL
from tilery.runtime.device.cuda.layout import OLDEST_CAPABILITY

_LONGEST_NAME = 256


@dataclass(frozen=True)
class Adapter:
    """A GPU, before it is opened."""

    handle: Any
    number: int  # CuPy, PyTorch and DLPack give it the same one.
    name: str
    driver: str
    capability: tuple[int, int]
    multiprocessors: int
    memory: int
    max_groups: tuple[int, ...]  # One launch may have so many workgroups along each axis.
    multiprocessor_threads: int
    max_workgroup_size: int
    shared_bytes: int  # A workgroup has so much without asking.

    @property
    def problem(self) -> str:
        """Why it cannot be used, or "" if it can."""
        if self.capability >= OLDEST_CAPABILITY:
            return ""
        has, needs = ("{}.{}".format(*x) for x in (self.capability, OLDEST_CAPABILITY))
        return f"its compute capability is {has}, and kernels need {needs}"


def adapters() -> list[Adapter]:
    """Return the GPUs that this process may use. Raises DeviceError if there is none."""
    initialise()
    count = checked(cuda().cuDeviceGetCount(), "listing the devices")
    if not count:
        raise DeviceError("the CUDA driver finds no GPU")
    return [_describe(number) for number in range(count)]


def choose(found: list[Adapter], number: int | None = None) -> Adapter:
    """Return the adapter of this number, or else the first that TILERY_DEVICE allows.

    Raises DeviceError if there is none, or if it cannot be used.
    """
    if number is not None and number not in range(len(found)):
        raise DeviceError(f"there is no CUDA device {number}: the driver finds {len(found)}")
    candidates = allowed(found) if number is None else [found[number]]
    best = min(candidates, key=lambda adapter: bool(adapter.problem))
    if best.problem:
        raise DeviceError(f"{best.name} cannot be used: {best.problem}")
    return best


def number_at(address: int) -> int:
    """Return the number of the GPU that has some memory. Raises DeviceError if none has."""
    initialise()
    ordinal = ctypes.c_int()
    signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.c_uint64)
    ask = signature(address_of("cuPointerGetAttribute"))
    if status := ask(ctypes.byref(ordinal), DEVICE_ORDINAL, address):
        raise error_for(status, f"looking for the device of an array at {address:#x}")
    return ordinal.value


def _describe(number: int) -> Adapter:
    driver, doing = cuda(), f"asking about device {number}"
    handle = checked(driver.cuDeviceGet(number), doing)

    def attribute(name: str) -> int:
        which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(checked(driver.cuDeviceGetAttribute(which, handle), doing))

    name = checked(driver.cuDeviceGetName(_LONGEST_NAME, handle), doing).partition(b"\0")[0]
    version = checked(driver.cuDriverGetVersion(), doing)
    return Adapter(
        handle,
        number,
        name.decode(errors="replace"),
        f"CUDA {version // 1000}.{version % 1000 // 10}",
        (attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")),
        attribute("MULTIPROCESSOR_COUNT"),
        checked(driver.cuDeviceTotalMem(handle), doing),
        tuple(attribute(f"MAX_GRID_DIM_{axis}") for axis in "XYZ"),
        attribute("MAX_THREADS_PER_MULTIPROCESSOR"),
        attribute("MAX_THREADS_PER_BLOCK"),
        attribute("MAX_SHARED_MEMORY_PER_BLOCK"),
    )
