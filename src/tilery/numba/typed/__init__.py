"""Containers whose items have one declared type."""

from tilery.numba.submodules import on_demand
from tilery.numba.typed.typeddict import Dict
from tilery.numba.typed.typedlist import List
from tilery.numba.typed.typedset import Set

__all__ = ["Dict", "List", "Set"]
__getattr__ = on_demand(__name__)
