"""Classes and structs whose fields have declared types."""

from tilery.numba.experimental import structref
from tilery.numba.experimental.jitclass import jitclass
from tilery.numba.submodules import on_demand

__all__ = ["jitclass", "structref"]
__getattr__ = on_demand(__name__)
