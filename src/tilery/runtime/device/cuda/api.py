"""Import NVIDIA's `cuda-bindings`, and translate the driver's statuses into DeviceError."""

from __future__ import annotations

from functools import cache
from typing import Any

from tilery.errors import DeviceError, DeviceMemoryError
from tilery.runtime.device.interface import DeviceLostError, ForkedError

NO_DRIVER = (
    "no CUDA driver was found. Install NVIDIA's driver (no toolkit is needed), or leave out "
    "target= to run on the CPU"
)
_API_VERSION = 12000  # `address_of` gives each function as CUDA 12.0 declares it.
# After one of these, the driver refuses all work of this process.
_STICKY = {
    *("ILLEGAL_ADDRESS", "MISALIGNED_ADDRESS", "INVALID_ADDRESS_SPACE", "ILLEGAL_INSTRUCTION"),
    *("INVALID_PC", "HARDWARE_STACK_ERROR", "ASSERT", "LAUNCH_FAILED", "LAUNCH_TIMEOUT"),
    *("ECC_UNCORRECTABLE", "CONTAINED"),
}
_CAUSES = {
    "NO_DEVICE": "The driver finds no GPU, or CUDA_VISIBLE_DEVICES hides them all",
    "STUB_LIBRARY": "The libcuda that was found is the toolkit's stub, and not a driver",
    "NOT_INITIALIZED": (
        "CUDA cannot be used in the child of a fork once the parent has used it. Start the "
        'process with multiprocessing\'s method "spawn"'
    ),
    "SYSTEM_DRIVER_MISMATCH": "The driver's library and its kernel module differ in version",
    "DEVICE_UNAVAILABLE": "Another process has the GPU to itself",
    "UNSUPPORTED_PTX_VERSION": "The driver is too old for this kernel",
    "JIT_COMPILER_NOT_FOUND": "The driver's libnvidia-ptxjitcompiler is missing",
}


@cache
def cuda() -> Any:
    """Return the module `cuda.bindings.driver`. Raises DeviceError if it is not installed."""
    try:
        from cuda.bindings import driver
    except ImportError:
        raise DeviceError('target="cuda" needs the extra "cuda": pip install ".[cuda]"') from None
    return driver


def initialise() -> None:
    """Start the driver, unless it runs already. Raises DeviceError if there is none."""
    driver = cuda()
    try:
        outcome = driver.cuInit(0)
    except (RuntimeError, OSError):  # The bindings load the library at the first call.
        raise DeviceError(NO_DRIVER) from None
    checked(outcome, "starting the driver")


def checked(outcome: tuple[Any, ...], doing: str) -> Any:
    """Return the last result of a call of the bindings, whose first is its status."""
    if outcome[0]:
        raise error_for(outcome[0], doing)
    return outcome[-1]


def error_for(status: int, doing: str) -> DeviceError:
    """Return the exception for a `CUresult` other than success."""
    try:
        name = cuda().CUresult(status).name
    except ValueError:  # The driver is newer than the bindings.
        name = f"error {status}"
    kind, message = name.removeprefix("CUDA_ERROR_"), f"the driver gave {name} while {doing}"
    if kind == "OUT_OF_MEMORY":
        return DeviceMemoryError(f"the device ran out of memory while {doing}")
    if kind in _STICKY:
        return DeviceLostError(
            f"the device was lost: {message}. A kernel of this process faulted, or ran for too "
            "long on a GPU that drives a screen. Arrays on it are gone, and CUDA cannot be used "
            "again until the process restarts"
        )
    cls = ForkedError if kind == "NOT_INITIALIZED" else DeviceError
    return cls(f"{message}. {_CAUSES[kind]}" if kind in _CAUSES else message)


def address_of(name: str) -> int:
    """Return the address of one of the driver's functions, for native code to call."""
    status, address, _ = cuda().cuGetProcAddress(name.encode(), _API_VERSION, 0)
    if status or not address:
        raise DeviceError(f"the CUDA driver has no {name}: it must be for CUDA 12 or later")
    return int(address)
