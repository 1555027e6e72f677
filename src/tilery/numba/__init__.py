"""Numba's names and rules, for code that was written for Numba."""

from tilery.numba.decorators import jit, njit
from tilery.numba.np.ufunc import guvectorize, vectorize
from tilery.runtime.prange import prange

__all__ = ["guvectorize", "jit", "njit", "prange", "vectorize"]
