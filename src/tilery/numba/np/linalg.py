"""LAPACK's routines, as Numba's private `_LAPACK` gives them to compiled code. They are SciPy's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NoReturn

from tilery.numba.core import types
from tilery.numba.core.errors import NumbaTypeError

_KINDS: dict[types.Type, str] = {
    types.float32: "s",
    types.float64: "d",
    types.complex64: "c",
    types.complex128: "z",
}
# A parameter is an integer, a character, or a pointer to elements or to pivots.
_ROUTINES = {
    "numba_xgesv": ("gesv", "iieipei"),
    "numba_xxgetrf": ("getrf", "iieip"),
    "numba_xxpotrf": ("potrf", "ciei"),
}


@dataclass(frozen=True)
class LapackRoutine:
    """It takes the code of its kind and then Fortran's arguments, and returns `info`."""

    name: str
    params: str
    dtype: types.Type

    def __call__(self, *args: object) -> NoReturn:
        raise NotImplementedError(f"{self.name} can be called only by compiled code")

    def cache_identity(self) -> object:
        return self.name


def get_blas_kind(dtype: types.Type, func_name: str = "<BLAS function>") -> str:
    if dtype not in _KINDS:
        raise NumbaTypeError(f"unsupported dtype for {func_name}()")
    return _KINDS[dtype]


def ensure_lapack() -> None:
    """Raise ImportError unless SciPy is installed."""
    __import__("scipy.linalg.cython_lapack")


class _LAPACK:
    def __init__(self) -> None:
        ensure_lapack()

    def __getattr__(self, name: str) -> Any:
        if name not in _ROUTINES:
            raise AttributeError(f"Tilery, which stands in for Numba, has no _LAPACK.{name}")
        stem, params = _ROUTINES[name]
        return lambda dtype: LapackRoutine(get_blas_kind(dtype, name) + stem, params, dtype)
