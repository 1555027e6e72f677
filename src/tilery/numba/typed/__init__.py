"""Containers whose items have one declared type."""

from tilery.numba.submodules import on_demand
from tilery.numba.typed.typeddict import Dict
from tilery.numba.typed.typedlist import List

__all__ = ["Dict", "List"]
__getattr__ = on_demand(__name__)
