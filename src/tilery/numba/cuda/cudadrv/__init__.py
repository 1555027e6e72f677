"""The paths by which libraries ask whether there is a CUDA driver."""

from tilery.numba.submodules import on_demand

__getattr__ = on_demand(__name__)
