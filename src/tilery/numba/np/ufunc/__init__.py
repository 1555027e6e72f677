"""Numba's ufuncs."""

from tilery.numba.np.ufunc.decorators import guvectorize, vectorize

__all__ = ["guvectorize", "vectorize"]
