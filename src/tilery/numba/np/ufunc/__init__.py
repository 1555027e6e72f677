"""Numba's ufuncs."""

from tilery.numba import threads
from tilery.numba.np.ufunc.decorators import guvectorize, vectorize
from tilery.numba.submodules import on_demand

__all__ = ["guvectorize", "vectorize"]
__getattr__ = on_demand(__name__, **dict.fromkeys(threads.__all__, "parallel"))
