"""The few of Numba's utilities that libraries borrow."""

from functools import cached_property
from inspect import signature as pysignature

from tilery.numba.core.config import MACHINE_BITS, PYVERSION

__all__ = ["MACHINE_BITS", "PYVERSION", "cached_property", "pysignature"]
