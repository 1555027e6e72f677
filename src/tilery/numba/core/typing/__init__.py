"""Signatures, and the types of Python's objects."""

from tilery.numba.core.typing.templates import Signature, signature
from tilery.numba.submodules import on_demand

__all__ = ["Signature", "signature"]
__getattr__ = on_demand(__name__)
