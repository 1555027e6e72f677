"""The driver's names that libraries use to report that there is none."""

from tilery.numba.cuda.cudadrv.error import CudaSupportError, not_available

__all__ = ["CudaAPIError", "CudaSupportError"]

_raise_driver_not_found = not_available


class CudaAPIError(Exception):
    pass
