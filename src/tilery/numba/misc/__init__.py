"""The paths under `numba.misc` that libraries import."""

from tilery.numba.submodules import on_demand

__getattr__ = on_demand(__name__)
