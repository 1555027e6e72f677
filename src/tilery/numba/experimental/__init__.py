"""Classes and structs whose fields have declared types."""

from tilery.numba.experimental import structref
from tilery.numba.experimental.jitclass import jitclass

__all__ = ["jitclass", "structref"]
