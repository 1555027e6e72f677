"""Compiles numerical Python to tiled, vectorised, threaded code that gives Python's own bits."""

from tilery.decorators import jit, njit
from tilery.errors import CompileError, UnsupportedValueError
from tilery.ranges import prange

__all__ = ["CompileError", "UnsupportedValueError", "jit", "njit", "prange"]
