"""Numba's `jit` and `njit`."""

from __future__ import annotations

from dataclasses import replace
from types import FunctionType
from typing import Any

from tilery.api.kernel import Kernel
from tilery.api.keywords import decorate
from tilery.numba.dialect import NUMBA
from tilery.options import Options


def _kernel(function: FunctionType, options: Options, /, *, cache: bool) -> Kernel:
    return Kernel(function, replace(options, dialect=NUMBA), cache=cache)


def jit(first: object = None, /, **options: Any) -> Any:
    """Compile a function with Numba's rules."""
    return decorate(_kernel, first, options)


njit = jit
