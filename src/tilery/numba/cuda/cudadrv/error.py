"""The exception that any use of Numba's CUDA raises."""

from typing import NoReturn

_MESSAGE = (
    "numba.cuda is not available under Tilery. "
    'To use a GPU, give a function with plain loops to tilery.njit(target="cuda").'
)


class CudaSupportError(ImportError):
    def __init__(self, message: str = _MESSAGE) -> None:
        super().__init__(message)


def not_available() -> NoReturn:
    raise CudaSupportError
