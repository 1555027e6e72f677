"""Containers whose items have one declared type."""

from tilery.numba.typed.typeddict import Dict
from tilery.numba.typed.typedlist import List

__all__ = ["Dict", "List"]
