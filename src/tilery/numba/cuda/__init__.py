"""Says that Numba's CUDA is not available, so that libraries take their paths for the CPU.

A module that defines CUDA kernels can be imported. To launch one raises `CudaSupportError`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import update_wrapper
from typing import Any, NoReturn

from tilery.numba.cuda.cudadrv import devicearray
from tilery.numba.cuda.cudadrv.devices import gpus
from tilery.numba.cuda.cudadrv.error import CudaSupportError, not_available
from tilery.numba.submodules import on_demand

__all__ = ["CudaSupportError", "cuda_error", "detect", "devicearray", "gpus", "is_available", "jit"]

# These names exist, as a module may import them, but none can be used.
_NEED_A_DEVICE = frozenset(
    """
    to_device device_array device_array_like pinned_array pinned_array_like mapped_array
    managed_array pinned as_cuda_array from_cuda_array_interface stream default_stream event
    synchronize select_device get_current_device current_context list_devices close reduce
    grid gridsize threadIdx blockIdx blockDim gridDim warpsize laneid shared local const atomic
    syncthreads syncwarp threadfence libdevice declare_device defer_cleanup
    """.split()  # noqa: SIM905
)
_submodule = on_demand(__name__)


class _Unavailable:
    """A CUDA kernel, or a part of the interface to a device."""

    def __call__(self, *args: object, **keywords: object) -> NoReturn:
        not_available()

    __getitem__ = forall = __call__

    def __getattr__(self, name: str) -> _Unavailable:
        if name.startswith("_"):
            raise AttributeError(name)
        return _Unavailable()


def is_available() -> bool:
    return False


def detect() -> bool:
    print(cuda_error())
    return False


def cuda_error() -> str:
    return str(CudaSupportError())


def is_cuda_array(obj: object) -> bool:
    return hasattr(obj, "__cuda_array_interface__")


def jit(func_or_sig: object = None, *args: object, **options: object) -> Any:
    def decorate(function: Callable[..., Any]) -> Any:
        kernel: Any = update_wrapper(_Unavailable(), function)
        kernel.py_func = function
        return kernel

    return decorate(func_or_sig) if callable(func_or_sig) else decorate


def __getattr__(name: str) -> Any:
    return _Unavailable() if name in _NEED_A_DEVICE else _submodule(name)
